"""Ratings as a centre plus the weighted mean of what neighbours' ratings leave of theirs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Floats, Integers, Mask
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.overlaps import Overlaps, Vote
from recsys_accel.matrices import rows_of
from recsys_accel.models.ratings.centers import Center
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.scorers import Reasons, Scorer


class Voters(NamedTuple):
    """Queries: each user's row of the vote, and their term of the centre."""

    rows: sparse.csr_array
    terms: Doubles


class VoteScorer(Scorer):
    """Scores by a ``Vote`` between users' rows and a matrix with a column for each item.

    One of the two holds standardised residuals, and the other the neighbours' weights.
    """

    def __init__(
        self,
        backend: Backend,
        center: Center,
        sides: tuple[sparse.csr_array, sparse.csr_array],
        from_residuals: Callable[[sparse.csr_array], sparse.csr_array] | None,
        damping: float,
    ) -> None:
        """Without ``from_residuals``, which gives new users' weights, the rows are residuals."""
        self._backend, self._center, self._from_residuals = backend, center, from_residuals
        self._users, self._matrix = sides
        self._vote = Vote(
            from_residuals is not None,
            damping,
            (center.items / center.scale.spread).astype(np.float32),
        )

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self._backend, self._matrix)

    def known(self, users: Integers) -> Voters:
        return Voters(rows_of(self._users, users), self._center.users[users])

    def fold_in(self, evidence: Ratings) -> Voters:
        terms = self._center.new_users(evidence)
        rows = evidence.holding(self._center.residuals(evidence, terms))
        return Voters(rows if self._from_residuals is None else self._from_residuals(rows), terms)

    def top_k(self, queries: Voters, k: int, excluded: Lists, allowed: Mask | None) -> TopK:
        best = self._overlaps.top_votes(queries.rows, self._vote, k, excluded, allowed)
        return TopK(best.items, self._in_scale(best.scores, queries.terms[:, None]))

    def pairs(self, queries: Voters, rows: Integers, items: Integers) -> Floats:
        return self.votes(queries, rows, items)[0]

    def votes(self, queries: Voters, rows: Integers, items: Integers) -> tuple[Floats, Integers]:
        """Return the scores of ``pairs``, and the number of neighbours behind each."""
        scores, voters = self._overlaps.votes_at(queries.rows, self._vote, rows, items)
        return self._in_scale(scores, queries.terms[rows]), voters

    def explain(self, query: Voters, evidence: Any, item: int) -> Reasons:
        row, by_users = query.rows, self._vote.queries_weigh
        column = self._matrix[row.indices][:, [item]].tocoo()
        own = row.data[column.row].astype(np.float64)
        total = self._vote.damping + (own if by_users else column.data).sum()
        parts = self._center.scale.spread * own * column.data / (total or 1)
        return Reasons(
            row.indices[column.row],
            parts,
            self._center.terms(float(query.terms[0]), item),
            by_users,
        )

    def _in_scale(self, scores: Floats, terms: Doubles) -> Floats:
        return np.asarray(
            self._center.mean + terms + self._center.scale.spread * scores, np.float32
        )

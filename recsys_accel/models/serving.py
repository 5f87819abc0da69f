"""Answering requests with a fitted model: ids, filters, fall-backs and blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.problems import NOTHING, Floats, Integers, Lists, TopK
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.data.ids import ABSENT, IdIndex, Ids, as_list
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import SettingError
from recsys_accel.models.filters import ItemFilter, Offer, is_log
from recsys_accel.models.histories import Histories
from recsys_accel.models.scorers import Scorer, popularity_scorer

MOST_RESULTS = 1_000_000_000
"""Users times ``k`` in one call. As ``Recommendations``, this many take 28 GB."""

_BLOCK_USERS = 1 << 15
_BLOCK_CANDIDATES = 1 << 22


@dataclass(frozen=True)
class Audience:
    """The users of one request."""

    ids: NDArray[Any]
    rows: Integers
    """Each one's row in ``histories``, or ``ABSENT``."""
    histories: Histories
    trained: bool
    """Whether ``histories`` are the model's own, rather than ones to fold in."""

    def take(self, some: NDArray[Any]) -> "Audience":
        """Choose some of the users."""
        return Audience(self.ids[some], self.rows[some], self.histories, self.trained)

    def seen(self) -> Lists:
        """Return each user's seen items."""
        return self.histories.seen.take(self.rows)


class Server:
    """A fitted model, ready for requests. Nothing in it changes, so threads can share it.

    A user without any preference tells a model nothing, and is served by popularity.
    """

    def __init__(
        self, data: Interactions, histories: Histories, scorer: Scorer, backend: Backend
    ) -> None:
        self.data, self._histories, self._scorer, self.backend = data, histories, scorer, backend

    @cached_property
    def _fallback(self) -> Scorer:
        return popularity_scorer(self.backend, self._histories.popularity(), len(self.data.users))

    def known_users(self, users: Ids | None, unknown: str = "error") -> Audience:
        """Look training users up; ``None`` is all of them."""
        check_choice("unknown", unknown, ["error", "fallback"])
        index = self.data.users
        if users is None:
            return Audience(index.ids, np.arange(len(index)), self._histories, trained=True)
        rows = index.find(users := as_list(users), required=unknown == "error")
        ids = index.ids[rows]
        if unknown == "fallback" and (rows == ABSENT).any():
            ids = np.array(users, dtype=object)
        return Audience(ids, rows, self._histories, trained=True)

    def new_users(self, history: Any) -> Audience:
        """Take users to fold in from a log, or one nameless user from a basket of item ids."""
        items = self.data.items
        if is_log(history):
            log = as_interactions(history).onto(items).including_seen()
        else:
            found = items.find(history)
            codes = np.sort(found[found != ABSENT]).astype(np.int32)
            log = Interactions(
                IdIndex(np.array([None]), "user"), items, np.zeros_like(codes), codes
            )
        return Audience(
            log.user_ids, np.arange(len(log.users)), Histories(log.matrix()), trained=False
        )

    def rank(
        self,
        audience: Audience,
        k: int,
        exclude_seen: bool,
        candidates: ItemFilter,
        exclude: ItemFilter,
    ) -> TopK:
        """Return each user's best ``k`` items, or as many as the catalogue has."""
        check_integer("k", k)
        check_choice("exclude_seen", exclude_seen, [True, False])
        seen = audience.seen()
        if not exclude_seen:
            seen = seen._replace(stops=seen.starts)
        offer = Offer.of(audience.ids, self.data.items, seen, candidates, exclude)
        count, block = len(audience.ids), _BLOCK_USERS
        most = len(self.data.items) if offer.allowed is None else int(offer.allowed.sum())
        if offer.candidates is not None:
            most = int((offer.candidates.stops - offer.candidates.starts).max(initial=0))
            block = min(block, _BLOCK_CANDIDATES // max(most, 1) + 1)
        k = max(1, min(int(k), most))
        if count * k > MOST_RESULTS:
            raise SettingError(
                f"{count:,} users times k={k:,} is more than the {MOST_RESULTS:,} results that one "
                "call "
                "returns. Lower k, or ask for fewer users at a time."
            )
        best = TopK(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
        for scorer, queries, places in self._queries(audience, block):
            if offer.candidates is None:
                found = scorer.top_k(queries, k, offer.ruled_out(places), offer.allowed)
            else:
                rows, items = offer.open_candidates(offer.candidates, places)
                found = _best_pairs(rows, items, scorer.pairs(queries, rows, items), len(places), k)
            if len(places) == count:
                return found
            best.items[places], best.scores[places] = found
        return best

    def score(self, users: Ids, items: Ids, unknown: str) -> Floats:
        """Score pairs. One user, or one item, goes with every one of the other side."""
        rows = self.known_users(users, unknown).rows
        codes = self.data.items.find(items, required=unknown == "error")
        if len(rows) != len(codes) and 1 not in (len(rows), len(codes)):
            raise SettingError(
                f"Pairs need as many users as items, not {len(rows):,} and {len(codes):,}."
            )
        rows, codes = np.broadcast_arrays(rows, codes)
        scores = np.zeros(len(rows), np.float32)
        pairs = np.flatnonzero(codes != ABSENT)
        audience = Audience(pairs, rows[pairs], self._histories, trained=True)
        for scorer, queries, places in self._queries(audience, _BLOCK_USERS):
            scores[pairs[places]] = scorer.pairs(
                queries, np.arange(len(places)), codes[pairs[places]]
            )
        return scores

    def _queries(self, audience: Audience, block: int) -> Iterator[tuple[Scorer, Any, Integers]]:
        """Yield blocks of the audience: their scorer, their queries and their places."""
        for first in range(0, len(audience.rows), block):
            personal = audience.histories.has_preferences[audience.rows[first : first + block]]
            places = personal.nonzero()[0] + first
            if len(places) < len(personal):
                others = np.flatnonzero(~personal) + first
                yield self._fallback, self._fallback.known(np.zeros_like(others)), others
            if len(places) and audience.trained:
                yield self._scorer, self._scorer.known(audience.rows[places]), places
            elif len(places):
                preferences = audience.histories.preferences
                if len(audience.rows) > 1 or preferences.shape[0] > 1:
                    preferences = preferences[audience.rows[places]]
                yield self._scorer, self._scorer.fold_in(preferences), places


def _best_pairs(rows: Integers, items: Integers, scores: Floats, users: int, k: int) -> TopK:
    """Keep each row's best ``k`` of scored pairs, which come ordered by row and item."""
    order = np.lexsort((-scores, rows))
    places = np.arange(len(rows)) - np.searchsorted(rows, np.arange(users))[rows]
    kept = places < k
    best = TopK(np.full((users, k), NOTHING, np.int32), np.full((users, k), -np.inf, np.float32))
    best.items[rows[kept], places[kept]] = items[order[kept]]
    best.scores[rows[kept], places[kept]] = scores[order[kept]]
    return best

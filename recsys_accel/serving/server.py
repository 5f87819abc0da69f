"""Answering requests with a fitted model: ids, filters, fall-backs and blocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.threads import at_most
from recsys_accel.backends.types import Floats, Integers
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.data.ids import ABSENT, IdIndex, Ids, as_list
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.errors import SettingError
from recsys_accel.kernels.lists import NOTHING, Lists, TopK
from recsys_accel.machine import require_memory
from recsys_accel.matrices import one_row
from recsys_accel.serving.alike import Finder
from recsys_accel.serving.filters import ItemFilter, Offer, is_log
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.scorers import ProductScorer, Reasons, Scorer, popularity_scorer

MOST_RESULTS = 1_000_000_000
"""Users times ``k`` in one call. As ``Recommendations``, this many take 28 GB."""

_RESULT_BYTES = 40
_BLOCK_CANDIDATES = 1 << 22


@dataclass(frozen=True)
class Audience:
    """The users of one request."""

    ids: NDArray[Any]
    rows: Integers
    """Each one's row in ``histories``, or ``ABSENT``."""
    histories: Any
    """``Histories`` or ``Ratings``."""
    trained: bool
    """Whether ``histories`` are the model's own, rather than ones to fold in."""

    def take(self, some: NDArray[Any]) -> "Audience":
        """Choose some of the users."""
        return Audience(self.ids[some], self.rows[some], self.histories, self.trained)

    def seen(self) -> Lists:
        """Return each user's seen items."""
        seen: Lists = self.histories.seen
        return seen.take(self.rows)


class Server:
    """A fitted model, ready for requests. Nothing in it changes, so threads can share it.

    A user without any preference tells a model nothing, and is served by popularity.
    """

    feedback = "implicit"

    def __init__(
        self,
        log: TrainingLog,
        histories: Any,
        scorer: Scorer,
        backend: Backend,
        finders: Callable[[str], Finder] | None,
    ) -> None:
        """``finders`` makes the finder of ``"user"`` or ``"item"``, if the model compares them."""
        self.log, self.data = log, log.data
        self.histories, self._scorer, self.backend = histories, scorer, backend
        self._finders = finders and cache(finders)

    @property
    def compares(self) -> bool:
        """Whether ``similar`` has a meaning."""
        return self._finders is not None

    @cached_property
    def item_shares(self) -> NDArray[np.float64]:
        """The share of the training users who have each item, counting at least one."""
        return np.asarray(np.maximum(self.histories.popularity(), 1), np.float64) / len(
            self.data.users
        )

    @cached_property
    def _fallback(self) -> Scorer:
        return popularity_scorer(self.backend, self.histories.popularity(), len(self.data.users))

    def known_users(self, users: Ids | None, unknown: str = "error") -> Audience:
        """Look training users up; ``None`` is all of them."""
        check_choice("unknown", unknown, ["error", "fallback"])
        index = self.data.users
        if users is None:
            return Audience(index.ids, np.arange(len(index)), self.histories, trained=True)
        users = users if isinstance(users, np.ndarray) else as_list(users)
        rows = index.find(users, required=unknown == "error")
        ids = index.ids[rows]
        if unknown == "fallback" and (rows == ABSENT).any():
            ids = np.array(as_list(users), dtype=object)
        return Audience(ids, rows, self.histories, trained=True)

    def new_users(self, history: Any) -> Audience:
        """Take users to fold in from a log, or one nameless user from a basket of item ids."""
        if is_log(history):
            with at_most(self.backend.threads):
                log = self.log.history(history)
                histories = self._histories_of(log)
            return Audience(log.user_ids, np.arange(len(log.users)), histories, trained=False)
        found = self.data.items.find(history)
        codes = np.sort(found[found != ABSENT]).astype(np.int32)
        return Audience(
            np.array([None]), np.zeros(1, np.intp), self._basket_of(codes), trained=False
        )

    def _histories_of(self, log: Interactions) -> Any:
        return Histories.of(log)

    def _basket_of(self, codes: NDArray[np.int32]) -> Any:
        """Return the histories of one user with these ascending items, which may repeat."""
        counts: NDArray[Any] = np.ones(len(codes), np.float32)
        if (codes[1:] == codes[:-1]).any():
            codes, counts = np.unique(codes, return_counts=True)
        return Histories(one_row(codes, counts.astype(np.float32), len(self.data.items)))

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
        offer = self._offer(audience, exclude_seen, candidates, exclude)
        count, block = len(audience.ids), self.backend.block_users
        most = len(self.data.items) if offer.allowed is None else int(offer.allowed.sum())
        if offer.candidates is not None:
            most = int((offer.candidates.stops - offer.candidates.starts).max(initial=0))
            block = min(block, _BLOCK_CANDIDATES // max(most, 1) + 1)
        k = max(1, min(int(k), most))
        best = _empty_lists(count, k)
        for scorer, queries, places in self._queries(audience, block, offer.candidates is None):
            if offer.candidates is None:
                found = scorer.top_k(queries, k, offer.ruled_out(places), offer.allowed)
            else:
                rows, items = offer.open_candidates(offer.candidates, places)
                found = _best_pairs(rows, items, scorer.pairs(queries, rows, items), len(places), k)
            if len(places) == count:
                return found
            best.items[places], best.scores[places] = found
        return best

    def _offer(
        self, audience: Audience, exclude_seen: bool, candidates: ItemFilter, exclude: ItemFilter
    ) -> Offer:
        check_choice("exclude_seen", exclude_seen, [True, False])
        seen = audience.seen()
        if not exclude_seen:
            seen = seen._replace(stops=seen.starts)
        return Offer.of(audience.ids, self.data.items, seen, candidates, exclude)

    def all_scores(
        self, audience: Audience, exclude_seen: bool, candidates: ItemFilter
    ) -> Iterator[tuple[Integers, Floats]]:
        """Yield places in the audience, and their rows of scores: infinite where not on offer."""
        offer, items = self._offer(audience, exclude_seen, candidates, None), len(self.data.items)
        for scorer, queries, places in self._queries(audience, _BLOCK_CANDIDATES // items + 1):
            scores = scorer.all_scores(queries, len(places), items)
            scores[~offer.mask(places, items)] = np.inf
            yield places, scores

    def similar(
        self, index: IdIndex, ids: Ids | None, k: int, candidates: ItemFilter, exclude: ItemFilter
    ) -> tuple[NDArray[Any], TopK]:
        """Return the users or items that were asked about, and the most similar to each."""
        if self._finders is None:
            raise SettingError(f"This model has no measure of how similar two {index.role}s are.")
        check_integer("k", k)
        rows = np.arange(len(index)) if ids is None else index.find(ids, required=True)
        places, k, find = np.arange(len(rows)), min(int(k), len(index)), self._finders(index.role)
        offer = Offer.of(
            index.ids[rows], index, Lists(places, places + 1, rows), candidates, exclude
        )
        best = _empty_lists(len(rows), k)
        for some in spans(len(rows), self.backend.block_users if offer.candidates is None else 1):
            allowed = (
                offer.allowed
                if offer.candidates is None
                else offer.mask(places[some], len(index))[0]
            )
            best.items[some], best.scores[some] = find(
                rows[some], k, offer.ruled_out(places[some]), allowed
            )
        return index.ids[rows], best

    def explain(self, audience: Audience, item: int) -> tuple[float, Reasons]:
        """Return the score of an audience of one, and its parts."""
        ((scorer, query, _),) = self._queries(audience, 1)
        score = float(scorer.pairs(query, np.zeros(1, np.intp), np.array([item]))[0])
        return score, scorer.explain(query, audience.histories.evidence(audience.rows), item)

    def products(self) -> ProductScorer:
        """Return the scorer, if it has vectors."""
        if not isinstance(self._scorer, ProductScorer):
            raise SettingError(
                "This model has no vectors. A factor model, such as ImplicitALS, has."
            )
        return self._scorer

    def user_vectors(self, audience: Audience) -> Floats:
        """Return the queries of ``products``, with zeros for users who get the fall-back."""
        own = self.products()
        vectors = np.zeros(
            (len(audience.rows), own.known(np.zeros(0, np.intp)).shape[1]), np.float32
        )
        for scorer, queries, places in self._queries(audience, self.backend.block_users):
            if scorer is own:
                vectors[places] = queries
        return vectors

    def score(self, users: Ids, items: Ids, times: Any, unknown: str) -> Floats:
        """Score pairs. Only a model of ratings can know of times."""
        return self._scores_at(self.known_users([]), *self.find_pairs(users, items, unknown))

    def find_pairs(self, users: Ids, items: Ids, unknown: str) -> tuple[Integers, Integers]:
        """Look pairs up. One user, or one item, goes with every one of the other side."""
        check_choice("unknown", unknown, ["error", "fallback"])
        rows = self.data.users.find(users, required=unknown == "error")
        codes = self.data.items.find(items, required=unknown == "error")
        if len(rows) != len(codes) and 1 not in (len(rows), len(codes)):
            raise SettingError(
                f"Pairs need as many users as items, not {len(rows):,} and {len(codes):,}."
            )
        rows, codes = np.broadcast_arrays(rows, codes)
        return rows, codes

    def _scores_at(self, audience: Audience, rows: Integers, codes: Integers) -> Floats:
        """Score rows of the audience's histories with items. An absent item scores 0."""
        is_plain = audience.trained and audience.histories.informative[rows].all()
        if is_plain and isinstance(self._scorer, ProductScorer):
            return np.where(codes == ABSENT, np.float32(0), self._scorer.known_pairs(rows, codes))
        scores = np.zeros(len(rows), np.float32)
        for scorer, queries, which, pairs in self._pair_queries(audience, rows, codes):
            scores[pairs] = scorer.pairs(queries, which, codes[pairs])
        return scores

    def _pair_queries(
        self, audience: Audience, rows: Integers, codes: Integers
    ) -> Iterator[tuple[Scorer, Any, Integers, Integers]]:
        """Yield blocks of pairs: the scorer, a query a user, each pair's query, and the pairs."""
        pairs = np.flatnonzero(codes != ABSENT)
        if (np.diff(rows) < 0).any():
            pairs = pairs[np.argsort(rows[pairs])]
        edges = np.flatnonzero(np.diff(rows[pairs], prepend=ABSENT - 1, append=ABSENT - 1))
        users, lists = rows[pairs[edges[:-1]]], Lists(edges[:-1], edges[1:], pairs)
        for scorer, queries, places in self._queries(
            replace(audience, ids=users, rows=users), self.backend.block_users
        ):
            which, positions = lists.take(places).positions()
            yield scorer, queries, which, pairs[positions]

    def _queries(
        self, audience: Audience, block: int, to_rank: bool = False
    ) -> Iterator[tuple[Scorer, Any, Integers]]:
        """Yield blocks of the audience: their scorer, their queries and their places."""
        for first in range(0, len(audience.rows), block):
            personal = audience.histories.informative[audience.rows[first : first + block]]
            places = personal.nonzero()[0] + first
            if len(places) < len(personal):
                others = np.flatnonzero(~personal) + first
                yield self._fallback, self._fallback.known(np.zeros_like(others)), others
            if len(places) and audience.trained:
                known = self._scorer.known_to_rank if to_rank else self._scorer.known
                yield self._scorer, known(audience.rows[places]), places
            elif len(places):
                evidence = audience.histories.evidence(audience.rows[places])
                with at_most(self.backend.threads):
                    queries = self._scorer.fold_in(evidence)
                yield self._scorer, queries, places


def _empty_lists(count: int, k: int) -> TopK:
    if count * k > MOST_RESULTS:
        raise SettingError(
            f"{count:,} lists times k={k:,} is more than the {MOST_RESULTS:,} results that one "
            "call returns. Lower k, or ask for fewer at a time."
        )
    job = f"Making {count:,} lists of k={k:,}"
    require_memory(_RESULT_BYTES * count * k, job, "Lower k, or ask for fewer at a time.")
    return TopK.empty(count, k)


def _best_pairs(rows: Integers, items: Integers, scores: Floats, users: int, k: int) -> TopK:
    """Keep each row's best ``k`` of scored pairs, which come ordered by row and item."""
    order = np.lexsort((-scores, rows))
    places = np.arange(len(rows)) - np.searchsorted(rows, np.arange(users))[rows]
    kept = places < k
    best = TopK(np.full((users, k), NOTHING, np.int32), np.full((users, k), -np.inf, np.float32))
    best.items[rows[kept], places[kept]] = items[order[kept]]
    best.scores[rows[kept], places[kept]] = scores[order[kept]]
    return best

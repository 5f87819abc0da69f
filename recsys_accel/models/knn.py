"""Nearest neighbours among items, or among users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Integers
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.data.ids import Ids
from recsys_accel.errors import SettingError, TooLargeError
from recsys_accel.matrices import with_values
from recsys_accel.models.core.progress import History, counting
from recsys_accel.models.ratings.centers import Center, fit_center
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.ratings.neighbors import VoteScorer
from recsys_accel.models.ratings.serving import RatingServer
from recsys_accel.models.storage import Parameters, pack_sparse, unpack_sparse
from recsys_accel.serving.alike import Finder, by_space
from recsys_accel.serving.histories import Histories, amounts
from recsys_accel.serving.ratings import Ratings
from recsys_accel.serving.scorers import Scorer, WeightsScorer
from recsys_accel.serving.similarity import Likeness, Space

_BLOCK_ROWS = 8192
_LARGEST_HUB = 500_000  # Its pairs alone take minutes.
_SIMILARITIES = {"implicit": ["cosine", "jaccard", "bm25"], "ratings": ["cosine", "pearson"]}


@dataclass
class _Neighbors(RatingModel):
    neighbors: int = 100
    similarity: str = "cosine"
    shrinkage: float | str = "auto"
    normalize: bool = True
    weighted: bool = False
    feedback: str = "implicit"
    center: str = "baseline"
    amplification: float = 2.0
    damping: float = 0.2

    _of_items: ClassVar[bool]

    def check_settings(self) -> None:
        super().check_settings()
        check_integer("neighbors", self.neighbors)
        check_choice("feedback", self.feedback, _SIMILARITIES)
        check_choice("similarity", self.similarity, dict.fromkeys(chain(*_SIMILARITIES.values())))
        check_choice(
            f"With feedback={self.feedback!r}, similarity",
            self.similarity,
            _SIMILARITIES[self.feedback],
        )
        check_number("shrinkage", self.shrinkage, 0, 1e20, or_auto=True)
        check_choice("normalize", self.normalize, [True, False])
        check_choice("weighted", self.weighted, [False, True])
        check_choice("center", self.center, ["baseline", "mean"])
        check_number("amplification", self.amplification, 0, 5)
        check_number("damping", self.damping, 0, 1000)
        self._refuse_unused(
            normalize="implicit",
            weighted="implicit",
            center="ratings",
            amplification="ratings",
            damping="ratings",
        )

    @property
    def similarities_(self) -> sparse.csr_array:
        """A row for each item or user, in the order of the ids, with its neighbours' weights."""
        return unpack_sparse(self.parameters_)

    @explaining_exhaustion
    def support(self, users: Ids, items: Ids, *, unknown: str = "error") -> Integers:
        """Count the neighbours behind each predicted rating. Where none is, it is the centre."""
        server = self.server_
        if not isinstance(server, RatingServer):
            raise SettingError("support needs a model that was fitted with feedback='ratings'.")
        pairs = server.find_pairs(users, items, unknown)
        return np.asarray(server.estimate(server.known_users([]), *pairs, None)[1])

    def _likeness(self) -> Likeness:
        rated = self.feedback == "ratings"
        usual = 100 if self.similarity == "pearson" else 20
        shrinkage = usual if isinstance(self.shrinkage, str) else self.shrinkage
        return Likeness(
            self.neighbors, self.similarity, shrinkage, self.normalize and not rated, signed=rated
        )

    def _learn(
        self, histories: Histories | Ratings, backend: Backend
    ) -> tuple[Parameters, History]:
        if isinstance(histories, Ratings):
            mean = "item-mean" if self._of_items else "user-mean"
            parameters = fit_center(histories, mean if self.center == "mean" else "baseline")
        else:
            parameters = {}
        rows = self._user_rows(parameters, histories)
        return parameters | self._link(rows.T if self._of_items else rows, backend), {}

    def _user_rows(
        self, parameters: Parameters, histories: Histories | Ratings
    ) -> sparse.csr_array:
        """Return what is compared: preferences, or what the centre leaves of ratings."""
        if isinstance(histories, Ratings):
            center = Center.of(parameters, histories)
            return histories.holding(center.residuals(histories, center.users))
        return amounts(histories.preferences, self.weighted)

    def _finders(
        self, parameters: Parameters, histories: Any, backend: Backend
    ) -> Callable[[str], Finder]:
        def finder(side: str) -> Finder:
            rows = self._user_rows(parameters, histories)
            return by_space(Space(self._likeness(), rows.T if side == "item" else rows, backend))

        return finder

    def _amplified(self, similarities: sparse.csr_array) -> sparse.csr_array:
        weights = similarities.data ** np.float32(self.amplification)
        return with_values(similarities, weights)

    def _prior_weight(self) -> float:
        return float(self.damping) ** self.amplification if self.damping else 0.0

    def _refuse_hub(self, rows: Any) -> None:
        """Refuse data in which nearly all the work is one user's, or one item's."""
        lengths = np.diff(rows.indptr) if rows.format == "csc" else np.bincount(rows.indices)
        most = int(lengths.max(initial=0))
        if most > _LARGEST_HUB and most**2 > 0.9 * np.square(lengths, dtype=np.float64).sum():
            one, many = ("user", "items") if self._of_items else ("item", "users")
            raise TooLargeError(
                f"One {one} has {most:,} {many}, all pairs of which {type(self).__name__} would "
                f"compare. Its limit for such a {one} is {_LARGEST_HUB:,}. Leave that {one} out, "
                "or use ImplicitALS."
            )

    def _link(self, rows: Any, backend: Backend) -> Parameters:
        name, count = type(self).__name__, rows.shape[0]
        kept = count * min(self.neighbors, count)
        backend.require_memory(16 * kept, f"{name} with {kept:,} weights", "Lower neighbors.")
        self._refuse_hub(rows)
        space, blocks = Space(self._likeness(), rows, backend), []
        with counting(name, count, "row", self.progress) as advance:
            for some in spans(count, _BLOCK_ROWS):
                blocks.append(space.nearest(space.rows[some], some.start))
                advance(some.stop - some.start)
        return pack_sparse(sparse.vstack(blocks, format="csr"))


@dataclass
class ItemKNN(_Neighbors):
    """Each item that a user prefers votes for its nearest items, by their similarity.

    Items are compared as vectors ``a`` and ``b`` over the users. Only positive similarities count.

    With ``feedback="ratings"``, the vectors hold what a centre leaves of the ratings, in standard
    deviations. A prediction is the centre plus a weighted mean of those residuals, over the item's
    neighbours that the user has rated.

    Args:
        neighbors: How many to keep for each item.
        similarity: ``"cosine"``, ``a @ b / (|a| * |b| + shrinkage)``; ``"jaccard"``,
            ``a @ b / (|a|**2 + |b|**2 - a @ b + shrinkage)``; or ``"bm25"``, the cosine after
            BM25's weighting, under which a user with few items counts for more. For ratings,
            ``"cosine"`` or ``"pearson"``: the cosine over only the ``n`` users who rated both,
            times ``(n - 1) / (n - 1 + shrinkage)``.
        shrinkage: Lowers the similarities that rest on few users. ``"auto"`` is 20, and 100
            for Pearson's.
        normalize: Whether each item's weights are scaled to sum to one.
        weighted: Whether the vectors hold summed values, rather than ones.
        feedback: ``"implicit"``, to which ``normalize`` and ``weighted`` belong, or ``"ratings"``,
            to which the rest do.
        center: ``"baseline"``, or each item's ``"mean"``.
        amplification: A neighbour's weight is its similarity to this power.
        damping: The similarity of one more neighbour, who always votes for the centre.

    References:
        Koren, Factor in the Neighbors, 2010, for ratings.
        Deshpande and Karypis, Item-Based Top-N Recommendation Algorithms, 2004.

    >>> orders = {"user": [1, 1, 2, 3], "item": ["tea", "jam", "tea", "oat"]}
    >>> ItemKNN().fit(orders).recommend(2, k=1).item.tolist()
    ['jam']
    """

    _of_items = True

    def _scorer(
        self, parameters: Parameters, histories: Histories | Ratings, backend: Backend
    ) -> Scorer:
        if isinstance(histories, Ratings):
            center = Center.of(parameters, histories)
            sides = (
                self._user_rows(parameters, histories),
                self._amplified(unpack_sparse(parameters)).T.tocsr(),
            )
            return VoteScorer(backend, center, sides, None, self._prior_weight())
        rows = partial(amounts, weighted=self.weighted)
        return WeightsScorer(backend, rows(histories.preferences), unpack_sparse(parameters), rows)


@dataclass
class UserKNN(_Neighbors):
    """A user's nearest users vote for the items that they prefer, by their similarity.

    The settings are those of ``ItemKNN``, with users compared as vectors over the items.

    >>> orders = {"user": [1, 1, 2, 3], "item": ["tea", "jam", "tea", "oat"]}
    >>> UserKNN().fit(orders).recommend(2, k=1).item.tolist()
    ['jam']
    """

    _of_items = False

    def _scorer(
        self, parameters: Parameters, histories: Histories | Ratings, backend: Backend
    ) -> Scorer:
        similarities = unpack_sparse(parameters)
        space = cache(lambda: Space(self._likeness(), votes, backend))

        def nearest(rows: sparse.csr_array) -> sparse.csr_array:
            return space().nearest(space().weigh(rows), None)

        if isinstance(histories, Ratings):
            center = Center.of(parameters, histories)
            votes = self._user_rows(parameters, histories)
            sides = self._amplified(similarities), votes
            return VoteScorer(
                backend,
                center,
                sides,
                lambda new: self._amplified(nearest(new)),
                self._prior_weight(),
            )
        votes = amounts(histories.preferences, self.weighted)
        return WeightsScorer(
            backend,
            similarities,
            votes,
            lambda new: nearest(amounts(new, self.weighted)),
            of_users=True,
        )

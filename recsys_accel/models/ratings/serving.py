"""Answering requests with a model of ratings: biases as the fall-back, times and clipping."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Floats, Integers
from recsys_accel.data.ids import ABSENT, Ids
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.errors import SettingError
from recsys_accel.kernels.lists import NOTHING, TopK
from recsys_accel.matrices import with_values
from recsys_accel.models.ratings.centers import Center, fit_center
from recsys_accel.models.ratings.factors import CenteredScorer
from recsys_accel.models.ratings.neighbors import VoteScorer
from recsys_accel.models.ratings.time_terms import Times, TimeTerms
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.alike import Finder
from recsys_accel.serving.filters import ItemFilter
from recsys_accel.serving.ratings import Ratings
from recsys_accel.serving.scorers import Scorer
from recsys_accel.serving.server import Audience, Server


class RatingServer(Server):
    """Where the user or the item is unknown, a rating is the mean plus the other's bias."""

    feedback = "ratings"

    def __init__(
        self,
        log: TrainingLog,
        ratings: Ratings,
        scorer: Scorer,
        backend: Backend,
        finders: Callable[[str], Finder] | None,
        parameters: Parameters,
    ) -> None:
        super().__init__(log, ratings, scorer, backend, finders)
        self._ratings, self._parameters = ratings, parameters
        self._in_time = TimeTerms(parameters, len(log.items))

    @cached_property
    def _biases(self) -> Center:
        """The model's own or, if it has none, those of ``Baseline``."""
        own = "user_bias_penalty" in self._parameters
        return Center.of(
            self._parameters if own else fit_center(self._ratings, "baseline"), self._ratings
        )

    @cached_property
    def _fallback(self) -> Scorer:
        return CenteredScorer(self.backend, replace(self._biases, users=np.zeros(1)))

    def _histories_of(self, log: Interactions) -> Ratings:
        return Ratings.of(log)

    def _basket_of(self, codes: NDArray[np.int32]) -> Ratings:
        seen = super()._basket_of(codes)
        return Ratings(
            with_values(seen.sums, np.full(seen.sums.nnz, self._ratings.scale.high)),
            None,
            None,
            seen.seen,
        )

    def rank(
        self,
        audience: Audience,
        k: int,
        exclude_seen: bool,
        candidates: ItemFilter,
        exclude: ItemFilter,
    ) -> TopK:
        return _without_false_ties(super().rank(audience, k, exclude_seen, candidates, exclude))

    def score(self, users: Ids, items: Ids, times: Any, unknown: str) -> Floats:
        rows, codes = self.find_pairs(users, items, unknown)
        if times is not None and self._in_time:
            from recsys_accel.data.reading.frames import as_times

            times = as_times(times)
            if len(times) != len(rows) and 1 not in (len(times), len(rows)):
                raise SettingError(
                    f"{len(rows):,} pairs need one time, or one each, not {len(times):,}."
                )
            rows, codes, times = np.broadcast_arrays(rows, codes, times)
        return self.estimate(self.known_users([]), rows, codes, times)[0]

    def estimate(
        self, audience: Audience, rows: Integers, codes: Integers, times: Times | None
    ) -> tuple[Floats, Integers | None]:
        """Predict ratings within the training scale. ``rows`` are those of the histories.

        A model with neighbours also counts those that vote on each pair.
        """
        voters = None
        if isinstance(self._scorer, VoteScorer):
            estimates, voters = self._votes(audience, rows, codes)
        else:
            estimates = self._scores_at(audience, rows, codes).astype(np.float64)
        known = (codes != ABSENT) & audience.histories.informative[rows]
        if times is not None and self._in_time:
            users = rows[known] if audience.trained else np.full(known.sum(), ABSENT)
            estimates[known] += self._in_time.change(users, codes[known], times[known])
        if (new := codes == ABSENT).any():
            biases = self._biases
            terms = biases.users if audience.trained else biases.new_users(audience.histories)
            estimates[new] = biases.mean + np.append(terms, 0)[rows[new]]
        scale = self._ratings.scale
        return estimates.clip(scale.low, scale.high).astype(np.float32), voters

    def _votes(self, audience: Audience, rows: Integers, codes: Integers) -> tuple[Any, Integers]:
        scores, voters = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
        for scorer, queries, which, pairs in self._pair_queries(audience, rows, codes):
            if isinstance(scorer, VoteScorer):
                scores[pairs], voters[pairs] = scorer.votes(queries, which, codes[pairs])
            else:
                scores[pairs] = scorer.pairs(queries, which, codes[pairs])
        return scores, voters


def _without_false_ties(best: TopK) -> TopK:
    """Lower by one step of float32 each score that ties with that of a higher id before it.

    Items are ranked before the mean and the user's bias are added, which can round two scores to
    one. Sorting those again would not do: a short list would no longer start a long one.
    """
    items, scores = best
    descends = (items[:, 1:] < items[:, :-1]) & (items[:, 1:] != NOTHING)
    rows = np.flatnonzero((descends & (scores[:, 1:] == scores[:, :-1])).any(axis=1))
    if not len(rows):
        return best
    scores = scores.copy()
    for place in range(1, scores.shape[1]):
        before = scores[rows, place - 1]
        most = np.where(descends[rows, place - 1], np.nextafter(before, -np.inf), before)
        scores[rows, place] = np.minimum(scores[rows, place], most)
    return TopK(items, scores)

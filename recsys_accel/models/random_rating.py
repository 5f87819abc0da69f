"""Guessing, as the floor of a leaderboard."""

import math
from dataclasses import dataclass

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Floats
from recsys_accel.models.core.progress import History
from recsys_accel.models.ratings.centers import Center, fit_center
from recsys_accel.models.ratings.factors import CenteredScorer
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.ratings.signals import shares
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.scorers import Scorer

_WIDTH = 31  # With the items' term of the centre, a whole number of cache lines.


@dataclass
class RandomRating(RatingModel):
    """Draws each pair's rating from a normal distribution with the ratings' mean and variance.

    A draw is the product of a user's vector of normal numbers and an item's random direction. So a
    pair always gets the same one, and nothing is stored for pairs.

    >>> from recsys_accel import datasets
    >>> model = RandomRating().fit(datasets.load("cinema"))
    >>> model.predict(3, 7) == model.predict([3, 4], 7)[0]
    array([ True])
    """

    def _learn(self, ratings: Ratings, backend: Backend) -> tuple[Parameters, History]:
        rng, (users, items) = np.random.default_rng(self.seed), ratings.matrix.shape
        unit = math.sqrt(ratings.scale.spread) * (ratings.scale.low < ratings.scale.high)
        draws = (
            unit * rng.standard_normal((rows, _WIDTH), np.float32) for rows in (users, items, items)
        )
        vectors = dict(zip(("user_factors", "item_factors", "item_keys"), draws, strict=True))
        vectors["item_factors"] *= unit / (
            np.linalg.norm(vectors["item_factors"], axis=1, keepdims=True) + 1e-30
        )
        return fit_center(ratings, "global-mean") | vectors, {}

    def _scorer(self, parameters: Parameters, ratings: Ratings, backend: Backend) -> Scorer:
        def fold_in(new: Ratings) -> tuple[Floats, Doubles]:
            return shares(new) @ parameters["item_keys"], np.zeros(new.matrix.shape[0])

        factors = parameters["user_factors"], parameters["item_factors"]
        return CenteredScorer(backend, Center.of(parameters, ratings), factors, fold_in)

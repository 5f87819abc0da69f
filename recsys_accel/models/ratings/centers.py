"""What a model expects of a rating before it looks at the match of the user and the item."""

import math
from dataclasses import dataclass

import numpy as np

from recsys_accel.models.ratings.biases import SIDES, BiasFit, Term, shrunk_means
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings, Scale

KINDS = ("baseline", "zero", "global-mean", "user-mean", "item-mean")
SWEEPS = 10


def fit_center(ratings: Ratings, kind: str) -> Parameters:
    """Return the parameters of one of ``KINDS``."""
    if kind == "zero":
        return {"mean": np.zeros(1)}
    if kind == "baseline":
        fit = BiasFit(ratings, dict.fromkeys(SIDES, "auto"))
        for _ in range(SWEEPS):
            fit.sweep()
        return fit.parameters()
    found = {"mean": np.array([ratings.scale.mean])}
    if (side := kind.removesuffix("-mean")) in SIDES:
        fit = BiasFit(ratings, {side: 0})
        fit.sweep()
        found[f"{side}_offsets"] = fit.biases[side] * ratings.scale.spread
    return found


@dataclass(frozen=True)
class Center:
    """``mean + users[u] + items[i]``, in the ratings' own units."""

    mean: float
    users: Doubles
    items: Doubles
    user_penalty: float
    """What shrinks a new user's term. It is infinite if users have none."""
    scale: Scale

    @classmethod
    def of(cls, parameters: Parameters, ratings: Ratings) -> "Center":
        """Take a model's biases, or its plain means as offsets. What it lacks is zero."""
        users, items = (
            parameters.get(f"{side}_biases", parameters.get(f"{side}_offsets", np.zeros(count)))
            for side, count in zip(("user", "item"), ratings.matrix.shape, strict=True)
        )
        penalty = (
            0
            if "user_offsets" in parameters
            else parameters.get("user_bias_penalty", [math.inf])[0]
        )
        return cls(float(parameters["mean"][0]), users, items, float(penalty), ratings.scale)

    def terms(self, user: float, item: int) -> dict[str, float]:
        """Name the parts of one pair's centre, given the user's term."""
        terms = {
            "mean": self.mean,
            "user bias": user * bool(self.users.any() or math.isfinite(self.user_penalty)),
            "item bias": float(self.items[item]),
        }
        return {name: term for name, term in terms.items() if term}

    def new_users(self, ratings: Ratings) -> Doubles:
        """Return the terms of users who were not in training."""
        term, weights = Term(ratings.users, ratings.matrix.shape[0]), ratings.confidence(self.scale)
        rest = ratings.matrix.data - self.mean - self.items[ratings.items]
        return shrunk_means(term.sums(weights * rest), term.sums(weights), self.user_penalty)

    def residuals(self, ratings: Ratings, users: Doubles) -> Doubles:
        """Return what is left of the ratings of users with these terms, in standard deviations."""
        rest: Doubles = (
            ratings.matrix.data - self.mean - users[ratings.users] - self.items[ratings.items]
        )
        rest /= self.scale.spread
        rest[np.abs(rest) < 1e-9] = 0  # Rounding errors would correlate as well as anything.
        return rest

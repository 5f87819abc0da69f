"""An epoch of stochastic gradient descent on ratings, as in FunkSVD."""

from recsys_accel.kernels.rating_sgd.arrays import RatingSGD
from recsys_accel.kernels.rating_sgd.problem import Pulls, RatingProblem, RatingState

__all__ = ["Pulls", "RatingProblem", "RatingSGD", "RatingState"]

"""The recommenders, one a file, on a base that serves, folds in and saves."""

from recsys_accel.models.base import Recommender, load
from recsys_accel.models.implicit_als import ImplicitALS
from recsys_accel.models.popular import Popular
from recsys_accel.models.recommendations import Recommendations

__all__ = ["ImplicitALS", "Popular", "Recommendations", "Recommender", "load"]

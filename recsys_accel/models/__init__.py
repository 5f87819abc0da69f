"""The recommenders, one a file, on a base that serves, folds in and saves."""

from recsys_accel.models.baseline import Baseline
from recsys_accel.models.bpr import BPR
from recsys_accel.models.buy_again import BuyAgain
from recsys_accel.models.core.base import Recommender, load
from recsys_accel.models.ease import EASE
from recsys_accel.models.explicit_als import ExplicitALS
from recsys_accel.models.funk_svd import FunkSVD
from recsys_accel.models.implicit_als import ImplicitALS
from recsys_accel.models.knn import ItemKNN, UserKNN
from recsys_accel.models.popular import Popular
from recsys_accel.models.random_rating import RandomRating
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.truncated_svd import TruncatedSVD

__all__ = [
    "BPR",
    "EASE",
    "Baseline",
    "BuyAgain",
    "ExplicitALS",
    "FunkSVD",
    "ImplicitALS",
    "ItemKNN",
    "Popular",
    "RandomRating",
    "RatingModel",
    "Recommender",
    "TruncatedSVD",
    "UserKNN",
    "load",
]

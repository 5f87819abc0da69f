"""Collaborative filtering, written once and run on NumPy, JAX or CuPy.

>>> import recsys_accel as ra
>>> train, test = ra.split.by_user(ra.datasets.load("cinema"))
>>> model = ra.ImplicitALS().fit(train)
>>> len(model.recommend(17, k=10))
10
"""

from recsys_accel.data import datasets, split
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import (
    BackendError,
    DataError,
    DataWarning,
    ModelFileError,
    NotFittedError,
    RecsysError,
    SettingError,
    TooLargeError,
    UnknownIdError,
)
from recsys_accel.evaluation import Evaluation, evaluate
from recsys_accel.models import (
    BPR,
    EASE,
    Baseline,
    ExplicitALS,
    FunkSVD,
    ImplicitALS,
    ItemKNN,
    Popular,
    RandomRating,
    Recommendations,
    Recommender,
    TruncatedSVD,
    UserKNN,
    load,
)

__version__ = "0.1.0"

__all__ = [
    "BPR",
    "EASE",
    "BackendError",
    "Baseline",
    "DataError",
    "DataWarning",
    "Evaluation",
    "ExplicitALS",
    "FunkSVD",
    "ImplicitALS",
    "Interactions",
    "ItemKNN",
    "ModelFileError",
    "NotFittedError",
    "Popular",
    "RandomRating",
    "Recommendations",
    "Recommender",
    "RecsysError",
    "SettingError",
    "TooLargeError",
    "TruncatedSVD",
    "UnknownIdError",
    "UserKNN",
    "datasets",
    "evaluate",
    "liking_threshold",
    "load",
    "read",
    "split",
]

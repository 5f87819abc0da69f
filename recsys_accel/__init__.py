"""Collaborative filtering, written once and run on NumPy, JAX or CuPy.

>>> import recsys_accel as ra
>>> train, test = ra.split.by_user(ra.datasets.load("cinema"))
>>> model = ra.ImplicitALS().fit(train)
>>> len(model.recommend(17, k=10))
10
"""

from recsys_accel import plots
from recsys_accel.data import datasets, split
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.ratings import liking_threshold
from recsys_accel.data.reading import read
from recsys_accel.errors import (
    BackendError,
    ClusterError,
    DataError,
    DataWarning,
    KernelWarning,
    MissingExtraError,
    ModelFileError,
    NotebookError,
    NotFittedError,
    RecsysError,
    SettingError,
    TooLargeError,
    UnknownIdError,
)
from recsys_accel.evaluation import (
    Evaluation,
    Leaderboard,
    Race,
    Range,
    Tuning,
    available_backends,
    benchmark,
    compare,
    evaluate,
    tune,
)
from recsys_accel.models import (
    BPR,
    EASE,
    Baseline,
    BuyAgain,
    ExplicitALS,
    FunkSVD,
    ImplicitALS,
    ItemKNN,
    Popular,
    RandomRating,
    RatingModel,
    Recommender,
    TruncatedSVD,
    UserKNN,
    load,
)
from recsys_accel.serving.results import Explanation, Recommendations, SimilarItems, SimilarUsers
from recsys_accel.serving.vectors import Vectors

__version__ = "0.1.0"

__all__ = [
    "BPR",
    "EASE",
    "BackendError",
    "Baseline",
    "BuyAgain",
    "ClusterError",
    "DataError",
    "DataWarning",
    "Evaluation",
    "Explanation",
    "ExplicitALS",
    "FunkSVD",
    "ImplicitALS",
    "Interactions",
    "ItemKNN",
    "KernelWarning",
    "Leaderboard",
    "MissingExtraError",
    "ModelFileError",
    "NotFittedError",
    "NotebookError",
    "Popular",
    "Race",
    "RandomRating",
    "Range",
    "RatingModel",
    "Recommendations",
    "Recommender",
    "RecsysError",
    "SettingError",
    "SimilarItems",
    "SimilarUsers",
    "TooLargeError",
    "TruncatedSVD",
    "Tuning",
    "UnknownIdError",
    "UserKNN",
    "Vectors",
    "available_backends",
    "benchmark",
    "compare",
    "datasets",
    "evaluate",
    "liking_threshold",
    "load",
    "plots",
    "read",
    "split",
    "tune",
]

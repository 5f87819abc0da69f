"""Measuring, comparing and tuning models on what was held out."""

from recsys_accel.evaluation.benchmark import Race, available_backends, benchmark
from recsys_accel.evaluation.compare import Leaderboard, compare
from recsys_accel.evaluation.evaluate import evaluate
from recsys_accel.evaluation.spaces import Range
from recsys_accel.evaluation.tune import Tuning, tune
from recsys_accel.metrics.results import Evaluation

__all__ = [
    "Evaluation",
    "Leaderboard",
    "Race",
    "Range",
    "Tuning",
    "available_backends",
    "benchmark",
    "compare",
    "evaluate",
    "tune",
]

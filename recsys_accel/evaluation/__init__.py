"""Measuring a model on what was held out."""

from recsys_accel.evaluation.evaluate import evaluate
from recsys_accel.evaluation.results import Evaluation

__all__ = ["Evaluation", "evaluate"]

"""The notebooks: what their cells share, and how they are copied, run and published."""

from recsys_accel.course.props import (
    corner,
    costs,
    generate,
    likes,
    log_of,
    names,
    ratings,
    scores,
    serving_costs,
    threshold,
)
from recsys_accel.course.stage import check_parameters, finish, start

__all__ = [
    "check_parameters",
    "corner",
    "costs",
    "finish",
    "generate",
    "likes",
    "log_of",
    "names",
    "ratings",
    "scores",
    "serving_costs",
    "start",
    "threshold",
]

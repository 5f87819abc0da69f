"""The settings that a search may try."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from recsys_accel.checks import check_number
from recsys_accel.errors import SettingError
from recsys_accel.models import Recommender

Settings = dict[str, Any]

MOST_TRIALS = 100_000


@dataclass(frozen=True)
class Range:
    """Numbers from ``low`` to ``high``: whole ones if both are, and with ``log`` even in ratio."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        check_number("low", self.low, 0 if self.log else -math.inf, strict=True)
        check_number("high", self.high, self.low)

    @property
    def is_whole(self) -> bool:
        """Whether only integers are drawn."""
        return isinstance(self.low, Integral) and isinstance(self.high, Integral)

    def rvs(self, random_state: np.random.Generator) -> float:
        """Draw a number, as SciPy's distributions do."""
        ends = np.array([self.low, self.high + self.is_whole], float)
        drawn = (
            np.exp(random_state.uniform(*np.log(ends))) if self.log else random_state.uniform(*ends)
        )
        drawn = min(max(float(drawn), self.low), self.high)
        return math.floor(drawn) if self.is_whole else float(drawn)


_KNN = {"neighbors": [30, 100, 300], "shrinkage": [0, 20, 100]}
_USUAL: dict[tuple[str, str], dict[str, list[Any]]] = {
    ("ImplicitALS", "implicit"): {"factors": [32, 64, 128], "alpha": [2, 8, 32], "epochs": [5, 15]},
    ("BPR", "implicit"): {
        "factors": [32, 128],
        "regularization": [0.01, 0.04, 0.08],
        "candidates": [2, 8],
    },
    ("EASE", "implicit"): {"regularization": ["auto", 10, 30, 100, 300, 1000, 3000]},
    ("ItemKNN", "implicit"): _KNN | {"similarity": ["cosine", "bm25"]},
    ("UserKNN", "implicit"): _KNN | {"similarity": ["cosine", "bm25"]},
    ("TruncatedSVD", "implicit"): {"factors": [8, 16, 32, 64, 128]},
    ("FunkSVD", "ratings"): {
        "regularization": ["auto", 0.05, 0.1],
        "implicit": [False, True],
        "epochs": [20, 40, 60],
    },
    ("ExplicitALS", "ratings"): {"factors": [16, 64], "regularization": ["auto", 5, 10, 20]},
    ("Baseline", "ratings"): {"regularization": ["auto", 1, 3, 10, 30]},
    ("ItemKNN", "ratings"): {
        "neighbors": [100, 300],
        "similarity": ["cosine", "pearson"],
        "damping": [0.1, 0.2],
    },
    ("UserKNN", "ratings"): {
        "neighbors": [100, 300],
        "similarity": ["cosine", "pearson"],
        "damping": [0.1, 0.2],
    },
    ("TruncatedSVD", "ratings"): {"factors": [4, 8, 16, 32, 64]},
}


def spaces_of(model: Recommender, grid: Any) -> list[Settings]:
    """Return grids whose every entry is a list of choices, or has ``rvs``."""
    if grid is None:
        if (usual := _USUAL.get((type(model).__name__, model.feedback))) is None:
            raise SettingError(f"{type(model).__name__} has no usual grid. Give one.")
        defaults = {field.name: field.default for field in fields(model)}
        grid = {name: one for name, one in usual.items() if getattr(model, name) == defaults[name]}
    grids = list(grid) if isinstance(grid, list | tuple) else [grid]
    if not grids or not all(isinstance(one, Mapping) for one in grids):
        raise SettingError("grid takes a dict, such as {'factors': [32, 64]}, or a list of them.")
    for one in grids:
        replace(model).set_params(**one)  # Names a misspelt setting.
    return [{name: _choices(name, given) for name, given in one.items()} for one in grids]


def _choices(name: str, given: Any) -> Any:
    if hasattr(given, "rvs"):
        return given
    several = isinstance(given, Iterable) and not isinstance(given, str)
    if not (choices := [_plain(one) for one in (given if several else [given])]):
        raise SettingError(f"The grid has no value for {name}.")
    return choices


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def size_of(space: Settings) -> float:
    """Count a grid's combinations."""
    return math.prod(len(one) if isinstance(one, list) else math.inf for one in space.values())


def every_setting(spaces: list[Settings]) -> list[Settings]:
    """List all combinations."""
    if (size := sum(map(size_of, spaces))) > MOST_TRIALS:
        has = "a range" if math.isinf(size) else f"{size:,} combinations"
        raise SettingError(
            f"The grid has {has}, which is too much to try whole. "
            "Use search='random' or search='optuna'."
        )
    return [
        dict(zip(space, one, strict=True)) for space in spaces for one in product(*space.values())
    ]


def random_settings(spaces: list[Settings], count: int, seed: int) -> list[Settings]:
    """Draw up to ``count`` distinct combinations."""
    rng = np.random.default_rng(seed)
    if sum(map(size_of, spaces)) <= MOST_TRIALS:
        every = every_setting(spaces)
        return [every[at] for at in rng.permutation(len(every))[:count]]

    def draw(given: Any) -> Any:
        return (
            given[rng.integers(len(given))]
            if isinstance(given, list)
            else _plain(given.rvs(random_state=rng))
        )

    drawn = (
        {name: draw(given) for name, given in spaces[rng.integers(len(spaces))].items()}
        for _ in range(count)
    )
    return list({repr(one): one for one in drawn}.values())

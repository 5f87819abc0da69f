"""The GPU check's races, by importance, and one contestant's run in one of them."""

import math
from dataclasses import dataclass, replace
from importlib.util import find_spec

from bench import cases
from bench.data import matrix_files
from bench.race import Row, Setup

UNFUSED = "ours-cupy-arrays"
"""``ours-cupy`` with its fused kernels turned off."""


@dataclass(frozen=True)
class Race:
    """A call of a function of ``bench.cases``."""

    title: str
    function: str
    data: str
    arguments: dict[str, object]
    rivals: tuple[str, ...] = ("ours-numpy",)
    """The contestants beside our GPU backends."""
    seconds: float = 60
    """Each contestant's time limit."""

    @property
    def case(self) -> str:
        return f"{self.title}, {self.data}"

    def small(self) -> "Race":
        """Return the same race on small data, which compiles most of the same kernels."""
        return replace(self, data="small-ratings" if self.function == "rater" else "small")


_IMPLICIT = ("implicit", "ours-numpy")


def _als(factors: int, epochs: int, data: str = "large") -> Race:
    settings: dict[str, object] = {"factors": factors, "epochs": epochs}
    return Race(f"ALS, {factors} factors", "als", data, settings, _IMPLICIT)


def _ranker(model: str, *peers: str) -> Race:
    return Race(model, "ranker", "large", {"model": model}, (*peers, "ours-numpy"))


def _rater(model: str) -> Race:
    return Race(model, "rater", "large-ratings", {"model": model})


HEADLINE = [
    _als(64, 10),
    Race("Top 10", "top_k", "large", {"users": 1_000_000}, _IMPLICIT),
    _ranker("EASE", "textbook"),
    _ranker("BPR", "implicit"),
    _rater("FunkSVD"),
]
OTHERS = [
    _als(128, 5),
    _rater("ExplicitALS"),
    _als(256, 5),
    _ranker("ItemKNN"),
    _ranker("TruncatedSVD"),
    _ranker("UserKNN"),
    Race("Top 10 for one user", "top_k", "large", {"users": 500, "singly": True}, _IMPLICIT),
    _rater("SVD++"),
    _rater("ItemKNN"),
]
EXTREMES = [
    *(race.small() for race in (*HEADLINE, *OTHERS)),
    *(replace(_als(factors, 5, "huge"), seconds=300) for factors in (64, 128, 256)),
    replace(_rater("FunkSVD, 128 factors"), data="huge-ratings", rivals=(), seconds=300),
    replace(_ranker("EASE"), data="100000-items", rivals=(), seconds=300),
]
"""These show from which size a GPU pays, and what one card can hold."""


def is_installed(contestant: str) -> bool:
    """Tell whether a contestant's library is here, without importing it."""
    return contestant != "implicit" or find_spec("implicit") is not None


def prepare(data: str, serving: bool, setup: Setup) -> Row:
    """Make a data set's files and, for races of ``serving``, the model that all of them load."""
    matrix_files(data, setup.folder)
    if serving:
        cases.saved_als(setup, data)
    return {}


def run(race: Race, contestant: str, setup: Setup) -> Row:
    """Time one contestant in this process, and then judge what it gave."""
    name = "ours-cupy" if contestant == UNFUSED else contestant
    function = getattr(cases, race.function)
    try:
        (row,) = function(replace(setup, isolated=False), [name], data=race.data, **race.arguments)
    except ImportError as error:
        if name.startswith("ours-"):
            raise
        return {"status": "missing", "reason": str(error)}
    del row["contestant"]
    timed = row.pop("case")
    if not all(math.isfinite(figure) for figure in row.values() if figure is not None):
        raise ArithmeticError(f"A figure is not finite: {row}")
    return {"timed": timed, **row}


def warm_up(race: Race, contestant: str, setup: Setup) -> Row:
    """Run a contestant only to fill the compilers' caches on disk."""
    row = run(race, contestant, setup)
    return row if "status" in row else {}

"""How a check tells the GPU check when and where to run it."""

from collections.abc import Callable
from dataclasses import dataclass

from recsys_accel.backends import Backend


@dataclass(frozen=True)
class Check:
    """Wraps an entry of ``verify.CHECKS`` that needs more than the defaults."""

    run: Callable[[Backend, int], float]
    in_doubt: bool = False
    """Run it before all else."""
    only: str | None = None
    """The one backend that it is for."""
    gigabytes: float | None = None
    """The GPU memory to set aside, in a process of its own. With ``math.inf`` it runs alone."""
    seconds: float = 120
    """Its time limit."""

    def __call__(self, backend: Backend, rows: int) -> float:
        return self.run(backend, rows)

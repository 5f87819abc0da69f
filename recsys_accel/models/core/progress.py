"""The record of a fit's epochs, and its progress bar."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

type History = dict[str, list[float]]
"""Columns with an entry an epoch: ``epoch``, ``seconds`` and the model's own, such as ``loss``."""


class EpochLog:
    """Collects what each epoch reports."""

    def __init__(self, bar: Any, earlier: History) -> None:
        self.history = {name: list(column) for name, column in earlier.items()}
        self._bar = bar
        self._started = time.perf_counter()

    def add(self, **figures: float) -> None:
        """Record that an epoch has ended."""
        now = time.perf_counter()
        epoch = len(self.history.get("epoch", ())) + 1
        for name, figure in {"epoch": epoch, "seconds": now - self._started, **figures}.items():
            self.history.setdefault(name, []).append(figure)
        self._started = now
        if self._bar is not None:
            self._bar.set_postfix(figures, refresh=False)
            self._bar.update()

    def amend(self, **figures: float) -> None:
        """Add to the last epoch's record, and leave the time that this took out of the next's."""
        for name, figure in figures.items():
            self.history.setdefault(name, []).append(figure)
        self.resume()

    def resume(self) -> None:
        """Start the next epoch's clock now."""
        self._started = time.perf_counter()


def _in_notebook() -> bool:
    """Whether a kernel runs this code. A program may import Jupyter's modules without one."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _bar(name: str, total: int | None, unit: str, progress: bool | None) -> Iterator[Any]:
    """Yield a bar or ``None``. By default it shows after a second, in a terminal or a notebook."""
    in_notebook = _in_notebook()
    stream = sys.stdout if in_notebook else sys.stderr  # Notebooks paint standard error red.
    watched = in_notebook or (stream is not None and stream.isatty())
    if not (progress or (progress is None and watched)):
        yield None
        return
    from tqdm import tqdm  # Its notebook widget would need ipywidgets.

    delay = 0 if progress else 1
    with tqdm(
        total=total, desc=name, unit=unit, file=stream, delay=delay, leave=bool(progress)
    ) as bar:
        yield bar


@contextmanager
def logging_epochs(
    name: str, epochs: int, progress: bool | None, earlier: History | None = None
) -> Iterator[EpochLog]:
    """Log a fit's epochs, after any ``earlier`` ones."""
    earlier = earlier or {}
    with _bar(name, epochs - len(earlier.get("epoch", ())), "epoch", progress) as bar:
        yield EpochLog(bar, earlier)


@contextmanager
def counting(
    name: str, total: int | None, unit: str, progress: bool | None
) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each number of finished units, for work without epochs."""
    with _bar(name, total, unit, progress) as bar:
        yield (lambda _: None) if bar is None else bar.update

"""What a model may ask of a backend.

Models own the mathematics and the epoch loop. A backend owns memory and a few coarse kernels,
each of which covers at least half an epoch, so that data stays on the device between calls.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array in a backend's own library, on its device."""

Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]

NOTHING = -1
"""Fills the places of a top-k list for which no item is left."""


class Lists(NamedTuple):
    """Ascending lists of item numbers: list ``n`` is ``items[starts[n]:stops[n]]``."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    items: Integers

    def take(self, rows: Integers | slice) -> "Lists":
        """Choose some of the lists, without copying their items."""
        return Lists(self.starts[rows], self.stops[rows], self.items)

    def positions(self) -> tuple[Integers, Integers]:
        """Return, for every entry in turn, its list's number and its position in ``items``."""
        lengths = self.stops - self.starts
        shifts = np.repeat(self.stops - np.cumsum(lengths), lengths)
        return np.repeat(np.arange(len(lengths)), lengths), np.arange(len(shifts)) + shifts


class TopK(NamedTuple):
    """The best items of each user, ``(users, k)``: best first, ties to the lower item number."""

    items: NDArray[np.int32]
    scores: Floats


@dataclass(frozen=True)
class RowProblems:
    """One least-squares problem for each row of a CSR pattern.

    With ``s = fixed[indices[n]] @ x``, row ``r`` minimises, over its entries ``n``::

        sum(weights[n] * s**2 - 2 * targets[n] * s) + sum((spectrum + ridge[r]) * x**2)

    ``fixed`` and ``spectrum`` change between sweeps, and so are given to ``solve_rows``.
    """

    indptr: Integers
    indices: Integers
    weights: Floats
    targets: Floats
    ridge: Floats
    steps: int | None
    """Conjugate-gradient steps from the current solution, or ``None`` to solve exactly."""


class Backend(ABC):
    """An array library on one device.

    A *table* is a float32 matrix of factors on the device. A backend may pad it with columns of
    zeros, and a method that returns a table may consume the one that it was given.
    """

    name: ClassVar[str]
    device: str
    """``"cpu"`` or ``"gpu"``."""
    xp: Any
    """The library's own array namespace."""

    @abstractmethod
    def describe(self) -> str:
        """Name the library's version and the device."""

    def working(self) -> AbstractContextManager[None]:
        """Return the context in which a fit, its arithmetic on the host included, should run."""
        return nullcontext()

    @abstractmethod
    def to_device(self, array: NDArray[Any]) -> Array:
        """Move a NumPy array to the device."""

    @abstractmethod
    def to_host(self, array: Array) -> NDArray[Any]:
        """Move an array to NumPy."""

    @abstractmethod
    def synchronize(self, array: Array) -> None:
        """Wait until ``array`` has been computed."""

    @abstractmethod
    def table(self, factors: Floats) -> Array:
        """Copy ``(rows, factors)`` numbers into a new table."""

    @abstractmethod
    def gram(self, table: Array, scales: Floats | None = None) -> NDArray[np.float64]:
        """Return ``table.T @ table`` on the host, with each row first multiplied by its scale."""

    @abstractmethod
    def rotate(self, table: Array, basis: Floats) -> Array:
        """Return ``table @ basis``, for a ``(factors, factors)`` basis on the host."""

    @abstractmethod
    def prepare_rows(self, problems: RowProblems, factors: int) -> Any:
        """Lay problems out on the device, once, for ``solve_rows``."""

    @abstractmethod
    def solve_rows(
        self, prepared: Any, fixed: Array, spectrum: Floats, current: Array
    ) -> tuple[Array, float]:
        """Return the table ``current`` with every row solved, and the sum of their objectives.

        ``spectrum`` is positive. A row without entries becomes zero.
        """

    @abstractmethod
    def prepare_items(self, items: Floats) -> Any:
        """Lay ``(items, factors)`` vectors out on the device, once, for ``top_k``."""

    @abstractmethod
    def top_k(
        self, prepared: Any, users: Floats, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        """Find the ``k`` items with the largest product with each of ``(users, factors)`` vectors.

        A user gets no item on their list in ``excluded``, and only items that are ``allowed``.
        ``k`` is at most the number of items. Memory does not grow with users times items.
        """

"""The base of the factor models, their first vectors, and solving for new users."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.threads import in_parts
from recsys_accel.backends.types import Array, Floats
from recsys_accel.checks import check_integer
from recsys_accel.kernels.row_solves import RequestSolver, RowProblems
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.factors.bases import Basis, diagonalizing
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.alike import Finder, by_vectors

MOST_FACTORS = 2048


class Footprint(NamedTuple):
    """The memory of a fit at its peak."""

    copies: float
    """Of the users' and the items' tables."""
    for_a_pair: float
    """Bytes, as is ``for_an_item``."""
    for_an_item: float = 0


@dataclass
class FactorModel(Recommender):
    """A model whose scores are ``user_factors_ @ item_factors_.T``."""

    factors: int = 64
    epochs: int = 15

    def check_settings(self) -> None:
        super().check_settings()
        check_integer("factors", self._columns, most=MOST_FACTORS)
        check_integer("epochs", self.epochs)

    @property
    def _columns(self) -> int:
        """The number that ``factors`` stands for."""
        return self.factors

    def _footprint(self) -> Footprint:
        """Return what a fit was measured to add to its prepared data."""
        return Footprint(2, 20)

    def _require_memory(self, histories: Any, backend: Backend) -> None:
        (users, items), entries = histories.matrix.shape, histories.matrix.nnz
        table = 4 * (self._columns + -self._columns % 16)
        copies, for_a_pair, for_an_item = self._footprint()
        backend.require_memory(
            copies * table * (users + items) + for_a_pair * entries + for_an_item * items,
            f"{type(self).__name__} with {self._columns:,} factors for {users:,} users, "
            f"{items:,} items and {entries:,} pairs",
            "Lower factors, or drop rare items with filter(min_item_count=).",
        )

    @property
    def user_factors_(self) -> Floats:
        """``(users, factors)``, in the order of ``user_ids_``."""
        return self.parameters_["user_factors"]

    @property
    def item_factors_(self) -> Floats:
        """``(items, factors)``, in the order of ``item_ids_``."""
        return self.parameters_["item_factors"]

    def _finders(
        self, parameters: Parameters, histories: Any, backend: Backend
    ) -> Callable[[str], Finder]:
        return lambda side: by_vectors(backend, parameters[f"{side}_factors"][:, : self.factors])


def random_vectors(rng: np.random.Generator, rows: int, factors: int, length: float) -> Floats:
    """Draw vectors of about this length. Each thread skips ahead to its part of the stream."""
    numbers, state = np.empty(rows * factors, np.float32), rng.bit_generator.state
    waiting = state["has_uint32"]  # A step of the generator gives two numbers.

    def draw(some: slice) -> None:
        bits: Any = np.random.PCG64(0)
        bits.state = state
        own = np.random.Generator(bits)
        if some.start:
            steps, odd = divmod(some.start - waiting, 2)
            bits.advance(steps)
            own.random(odd, np.float32)
        part = own.random(dtype=np.float32, out=numbers[some])
        part -= 0.5
        part *= length * math.sqrt(12 / factors)
        if some.stop == len(numbers):
            rng.bit_generator.state = bits.state

    in_parts(draw, len(numbers))
    return numbers.reshape(rows, factors)


def unpadded(table: Array, factors: int) -> Array:
    """Return a table's factors, where they are."""
    return table if table.shape[1] == factors else table[:, :factors]


def range_of(backend: Backend, factors: Array) -> float:
    """Return the distance between the least and the greatest entry."""
    return float(backend.to_host(factors.max())) - float(backend.to_host(factors.min()))


def influences(
    vectors: Any, weights: Any, targets: Any, shared: Any, item: Floats
) -> NDArray[np.float64]:
    """Split a least-squares user's product with ``item`` among the entries of their problem.

    The user is ``inv(system) @ vectors.T @ targets``, which is linear in the targets. ``shared``
    is the part of the system that does not come from the entries.
    """
    wide = vectors.astype(np.float64)
    return np.asarray(targets * (wide @ np.linalg.solve(shared + wide.T * weights @ wide, item)))


class NewUsers:
    """Solves for new users' vectors, against fixed items and ``scale`` times their Gram matrix."""

    def __init__(self, backend: Backend, items: Floats, scale: float = 1.0) -> None:
        self._backend, self._items, self._scale = backend, items, scale
        self._solve = RequestSolver(backend)

    @cached_property
    def _diagonal_items(self) -> tuple[Array, Basis]:
        backend, factors = self._backend, self._items.shape[1]
        with backend.working():
            table = backend.table(self._items)
            basis = diagonalizing(self._scale * backend.gram(table)[:factors, :factors])
            return backend.rotate(table, basis.for_fixed), basis

    def solve(self, problems: RowProblems) -> Floats:
        """Return a vector for each row."""
        items, basis = self._diagonal_items
        return self._solve(problems, items, basis.spectrum) @ basis.for_fixed.T

    def influences(self, problem: RowProblems, item: int) -> NDArray[np.float64]:
        """Split the product of one row's solution with an item among the row's entries."""
        _, basis = self._diagonal_items
        vectors, shared = (
            self._items[np.append(problem.indices, item)] @ basis.for_fixed,
            np.diag(basis.spectrum + problem.ridge[0]),
        )
        return influences(vectors[:-1], problem.weights, problem.targets, shared, vectors[-1])

"""What the JAX and CuPy backends share: everything but the loops around the array code."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.contract import (
    NOTHING,
    Array,
    Backend,
    Floats,
    Integers,
    Lists,
    Mask,
    RowProblems,
    TopK,
)
from recsys_accel.backends.portable.buckets import buckets
from recsys_accel.backends.portable.least_squares import PaddedRows


@dataclass(frozen=True)
class Buckets:
    """``RowProblems`` on the device."""

    parts: list[PaddedRows]
    steps: int | None


class ArrayBackend(Backend):
    """A backend that runs the portable kernels on batches."""

    shape_cost: ClassVar[int]
    """What one more shape of ``solve_rows`` costs in a sweep, in padded entries."""
    batch_floats: int
    """The size of the largest temporary of a batch of rows."""
    block_scores: int
    """The scores that ``top_k`` holds at once."""

    @abstractmethod
    def product(self, left: Array, right: Array) -> Array:
        """Multiply two matrices in full float32 precision."""

    @abstractmethod
    def place_bucket(self, bucket: PaddedRows, batch: int, rows: int) -> list[PaddedRows]:
        """Move a bucket of a ``rows``-row table to the device, to be solved ``batch`` at a time."""

    @abstractmethod
    def solve_buckets(
        self, prepared: Buckets, fixed: Array, spectrum: Array, current: Array
    ) -> tuple[Array, list[Array]]:
        """Return a new table, zero outside the buckets, and arrays of the rows' objectives."""

    @abstractmethod
    def top_block(
        self,
        items: Array,
        users: Floats,
        k: int,
        excluded: tuple[Integers, Integers],
        allowed: Array,
    ) -> tuple[NDArray[np.int32], Floats]:
        """Rank for a block of users. What is ruled out scores minus infinity."""

    def table(self, factors: Floats) -> Array:
        return self.to_device(np.array(factors, dtype=np.float32, order="C"))

    def gram(self, table: Array, scales: Floats | None = None) -> NDArray[np.float64]:
        if scales is not None:
            table = table * self.to_device(scales[:, None])
        return self.to_host(self.product(table.T, table)).astype(np.float64)

    def rotate(self, table: Array, basis: Floats) -> Array:
        return self.product(table, self.to_device(basis))

    def prepare_rows(self, problems: RowProblems, factors: int) -> Buckets:
        parts = []
        for bucket in buckets(problems, self.shape_cost):
            length = bucket.indices.shape[1] + (0 if problems.steps else factors)
            batch = max(1, min(len(bucket.rows), self.batch_floats // (length * factors)))
            parts += self.place_bucket(bucket, batch, len(problems.ridge))
        return Buckets(parts, problems.steps)

    def solve_rows(
        self, prepared: Buckets, fixed: Array, spectrum: Floats, current: Array
    ) -> tuple[Array, float]:
        solved, objectives = self.solve_buckets(prepared, fixed, self.to_device(spectrum), current)
        return solved, sum(float(self.to_host(part).sum(dtype=np.float64)) for part in objectives)

    def prepare_items(self, items: Floats) -> Array:
        return self.table(items)

    def top_k(
        self, prepared: Array, users: Floats, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        count = len(prepared)
        mask = self.to_device(np.ones(count, dtype=bool) if allowed is None else allowed)
        best = TopK(np.empty((len(users), k), np.int32), np.empty((len(users), k), np.float32))
        block = 1 << (max(1, self.block_scores // count).bit_length() - 1)
        for first in range(0, len(users), block):
            some = slice(first, first + block)
            rows, positions = excluded.take(some).positions()
            pairs = (rows, excluded.items[positions])
            best.items[some], best.scores[some] = self.top_block(
                prepared, users[some], k, pairs, mask
            )
        best.items[best.scores == -np.inf] = NOTHING
        return best

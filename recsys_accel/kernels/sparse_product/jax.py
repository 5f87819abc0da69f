"""The loop over chunks as one program, on entries that are padded to a few lengths."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from recsys_accel.backends import Backend
from recsys_accel.backends.jax.shapes import round_up
from recsys_accel.backends.types import Array
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product.arrays import SparseProduct

_LONGEST_CHUNK = 1 << 16
# For sorted rows, XLA's GPU code unrolls a whole row. At 100,000 columns that compiles for minutes.
_WIDEST_SORTED = 2048

Entries = tuple[Array, ...]
"""Rows, columns and values. Padding has a row past the last."""
Window = tuple[int, int, int]
"""The first row that is wanted, its chunk, and the chunk after the last row's."""


class JaxSparseProduct(SparseProduct):
    """All windows of one height share a program."""

    def __init__(self, backend: Backend, matrix: SparseMatrix, /) -> None:
        self.backend, self.shape, self._indptr = backend, matrix.shape, matrix.indptr
        length = round_up(max(matrix.nnz, 256), 2)
        if length > _LONGEST_CHUNK:  # A few lengths to each doubling.
            length = matrix.nnz + -matrix.nnz % max(_LONGEST_CHUNK, length // 16)
        pad = partial(matrix.backend.xp.pad, pad_width=(0, length - matrix.nnz))
        rows = pad(matrix.rows(), constant_values=self.shape[0])
        self._entries = tuple(map(backend.to_device, (rows, pad(matrix.indices), pad(matrix.data))))

    def __call__(self, dense: Array, rows: slice | None = None) -> Array:
        chunk = round_up(self.backend.batch_floats // dense.shape[1], 2)
        return multiply(self._entries, dense, *self._window(rows, chunk))

    def dense_transpose(self, rows: slice | None = None) -> Array:
        return write_out(self._entries, self.shape[1], *self._window(rows, _LONGEST_CHUNK))

    def _window(self, rows: slice | None, chunk: int) -> tuple[Window, int, int]:
        """Return the window, its height and the length of a chunk."""
        rows = rows or slice(0, self.shape[0])
        chunk = min(chunk, len(self._entries[0]), _LONGEST_CHUNK)
        first, last = self._indptr[[rows.start, rows.stop]].tolist()
        return (rows.start, first // chunk, -(-last // chunk)), rows.stop - rows.start, chunk


def _over_chunks(
    add: Callable[..., Array], result: Array, entries: Entries, window: Window, chunk: int
) -> Array:
    top, first, last = window

    def step(number: Array, result: Array) -> Array:
        rows, columns, values = (one.reshape(-1, chunk)[number] for one in entries)
        # A negative row would wrap around. Those past the window's end are dropped.
        return add(result, jnp.maximum(rows - top, 0), columns, jnp.where(rows < top, 0, values))

    return jax.lax.fori_loop(first, last, step, result)


@partial(jax.jit, static_argnames=("height", "chunk"))
def multiply(entries: Entries, dense: Array, window: Window, height: int, chunk: int) -> Array:
    """Multiply ``height`` rows by a dense matrix."""

    def add(result: Array, rows: Array, columns: Array, values: Array) -> Array:
        return result.at[rows].add(
            values[:, None] * dense[columns],
            mode="drop",
            indices_are_sorted=dense.shape[1] <= _WIDEST_SORTED,
        )

    zeros = jnp.zeros((height, dense.shape[1]), dense.dtype)
    return _over_chunks(add, zeros, entries, window, chunk)


@partial(jax.jit, static_argnames=("width", "height", "chunk"))
def write_out(entries: Entries, width: int, window: Window, height: int, chunk: int) -> Array:
    """Return the dense transpose of ``height`` rows."""

    def add(result: Array, rows: Array, columns: Array, values: Array) -> Array:
        return result.at[columns, rows].add(values, mode="drop")

    return _over_chunks(add, jnp.zeros((width, height), entries[2].dtype), entries, window, chunk)

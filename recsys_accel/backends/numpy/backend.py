"""The ``numpy`` backend: cuts each kernel's work into tasks for the threads.

Tasks depend on the data alone, so results do not depend on the number of threads.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from recsys_accel.backends.contract import Backend
from recsys_accel.backends.numpy import (
    pairwise,
    products,
    rating_runs,
    top_k,
    transposing,
    weighted_pairs,
    weighted_top_k,
)
from recsys_accel.backends.numpy.blas import serial_blas, subtract_product
from recsys_accel.backends.numpy.least_squares import solve_cg, solve_exact
from recsys_accel.backends.numpy.memory import Csr, aligned_zeros, csr_of, frozen
from recsys_accel.backends.numpy.overlaps import CompiledOverlaps
from recsys_accel.backends.numpy.simd import LANES, lanes_of
from recsys_accel.backends.numpy.top_k import Catalogue
from recsys_accel.backends.portable.inverse import sweep_inverse
from recsys_accel.backends.problems import (
    Array,
    Denominator,
    Floats,
    Integers,
    Lists,
    Mask,
    Observed,
    PairFigures,
    PairProblem,
    Pulls,
    RatingProblem,
    RatingState,
    RowProblems,
    TopK,
)
from recsys_accel.backends.spans import even_spans, lower_tiles, spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.machine import usable_cores

_TABLE_ROWS = 2048  # Rows of a table in one matrix product.
_TILES = (512, 2048)  # The least and the most rows of the inverse in one task.
_TASK_ENTRIES = 1 << 15  # Entries in one task of `solve_rows`: a millisecond or so.
_HEAVY = 1000  # The largest weight bounds the condition number; past this, solve in float64.
_GATHERED_ROWS = 48  # Rows that the exact solver adds to its system at once.


@dataclass(frozen=True)
class _Rows:
    arrays: tuple[NDArray[Any], ...]
    steps: int | None
    reach: float
    tasks: list[tuple[int, int]]
    heavy: bool


def _blocks(table: NDArray[Any]) -> list[slice]:
    return spans(len(table), _TABLE_ROWS)


class NumpyBackend(Backend):
    """NumPy arrays, with Numba kernels on ``threads`` threads."""

    name = "numpy"
    device = "cpu"
    xp = np

    def __init__(self, threads: int | None) -> None:
        self.threads = threads or usable_cores()

    def describe(self) -> str:
        return f"NumPy {np.__version__}, Numba {numba.__version__}, {self.threads} threads"

    def working(self) -> AbstractContextManager[None]:
        return serial_blas()  # Idle BLAS threads spin, and would take cores from ours.

    def to_device(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def to_host(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def transposed(self, matrix: sparse.csr_array) -> sparse.csr_array:
        return transposing.transposed(matrix, self.threads)

    def zeros(self, shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros(shape, dtype)

    def product(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((len(left), right.shape[1]), left.dtype)
        run_tasks(
            lambda rows: np.matmul(left[rows], right, out=result[rows]), _blocks(left), self.threads
        )
        return result

    def table(self, factors: Floats) -> Floats:
        rows, columns = factors.shape
        table = aligned_zeros((rows, columns + -columns % LANES), np.float32)
        table[:, :columns] = factors
        return table

    def gram(self, table: Floats, scales: Floats | None = None) -> NDArray[np.float64]:
        def gram_of(rows: slice) -> NDArray[Any]:
            block = table[rows] if scales is None else table[rows] * scales[rows, None]
            return block.T @ block

        parts = run_tasks(gram_of, _blocks(table), self.threads)
        return sum(parts, np.zeros(parts[0].shape))

    def rotate(self, table: Floats, basis: Floats) -> Floats:
        def rotate_block(rows: slice) -> None:
            block = table[rows, : len(basis)]
            block[:] = block @ basis

        run_tasks(rotate_block, _blocks(table), self.threads)
        return table

    def prepare_rows(self, problems: RowProblems, factors: int) -> _Rows:
        indptr = frozen(problems.indptr, np.int64)
        numbers = (problems.weights, problems.targets, problems.ridge)
        arrays = (
            indptr,
            frozen(problems.indices, np.int32),
            *(frozen(one, np.float32) for one in numbers),
        )
        # In units of one entry's CG: a row costs a few more, and an exact solve far more.
        entry, row = (1, 4) if problems.steps else (1 + factors // 32, factors**2 // 32)
        work = (
            indptr[:1] if len(indptr) == 2 else (entry * indptr + row * np.arange(len(indptr)))[:-1]
        )
        tasks = even_spans(work, _TASK_ENTRIES)
        heavy = not problems.steps and bool(problems.weights.max(initial=0) > _HEAVY)
        return _Rows(arrays, problems.steps, float(problems.reach), tasks, heavy)

    def solve_rows(
        self,
        prepared: _Rows,
        fixed: Floats,
        spectrum: Floats,
        current: Floats,
        observed: Observed | None = None,
    ) -> tuple[Floats, float]:
        width = fixed.shape[1]
        padded, extras = np.ones(width, np.float32), None
        padded[: len(spectrum)] = spectrum
        if observed is not None:
            extras = frozen(observed.offsets, np.float32), self.table(observed.mean_squares[None])

        def solve(rows: tuple[int, int]) -> Any:
            arguments = (prepared.arrays, fixed, padded, extras, current, *rows)
            if prepared.steps:
                return solve_cg(*arguments, int(prepared.steps), prepared.reach, lanes_of(width))
            precision = np.float64 if prepared.heavy else np.float32
            scratch = aligned_zeros((width + 1 + 2 * _GATHERED_ROWS, width), precision)
            return solve_exact(*arguments, scratch, lanes_of(width))

        return current, sum(run_tasks(solve, prepared.tasks, self.threads))

    def solve_once(self, problems: RowProblems, fixed: Floats, spectrum: Floats) -> Floats:
        rows = np.empty((len(problems.ridge), fixed.shape[1]), np.float32)
        self.solve_rows(self.prepare_rows(problems, len(spectrum)), fixed, spectrum, rows)
        return rows[:, : len(spectrum)]

    def prepare_items(self, items: Floats) -> Catalogue:
        return Catalogue.of(items)

    def top_k(
        self, prepared: Catalogue, users: Floats, k: int, excluded: Lists, allowed: Mask | None
    ) -> TopK:
        return top_k.rank(prepared, users, k, excluded, allowed, self.threads)

    def prepare_sparse(self, matrix: sparse.csr_array) -> Csr:
        return csr_of(matrix)

    def sparse_product(self, prepared: Csr, dense: NDArray[Any]) -> NDArray[Any]:
        return products.sparse_product(prepared, dense, self.threads)

    def cooccurrence(self, matrix: sparse.csr_array) -> NDArray[Any]:
        return products.cooccurrence(matrix, self.threads)

    def spd_inverse(self, matrix: NDArray[Any], advance: Callable[[int], object]) -> Array:
        def subtract_outer(matrix: NDArray[Any], half: NDArray[Any]) -> NDArray[Any]:
            def update(tile: tuple[slice, slice]) -> None:
                rows, columns = tile
                subtract_product(
                    matrix[tile], half[rows], None if rows == columns else half[columns]
                )

            side = int(np.clip(len(matrix) // 512 * 64, *_TILES))
            run_tasks(update, lower_tiles(len(matrix), side), self.threads)
            return matrix

        return sweep_inverse(self, matrix, np.linalg.cholesky, subtract_outer, advance)

    def prepare_weights(self, weights: Array | sparse.csr_array) -> weighted_top_k.Weights:
        return weighted_top_k.Weights.of(weights)

    def top_k_weighted(
        self,
        prepared: weighted_top_k.Weights,
        queries: sparse.csr_array,
        k: int,
        excluded: Lists,
        allowed: Mask | None,
        denominator: Denominator | None = None,
    ) -> TopK:
        return weighted_top_k.rank(
            prepared, queries, k, excluded, allowed, denominator, self.threads
        )

    def weighted_pairs(
        self,
        prepared: weighted_top_k.Weights,
        queries: sparse.csr_array,
        rows: Integers,
        columns: Integers,
    ) -> Floats:
        return weighted_pairs.score(prepared, queries, rows, columns, self.threads)

    def overlaps(self, matrix: sparse.csr_array) -> CompiledOverlaps:
        return CompiledOverlaps(matrix, self.threads)

    def prepare_pairs(self, problem: PairProblem) -> pairwise.Pairs:
        return pairwise.Pairs(problem, self.threads)

    def pairwise_epoch(
        self,
        prepared: pairwise.Pairs,
        users: Floats,
        items: Floats,
        learning_rate: float,
        seed: int,
    ) -> tuple[Floats, Floats, PairFigures]:
        return users, items, prepared.run_epoch(users, items, learning_rate, seed)

    def prepare_ratings(self, problem: RatingProblem) -> rating_runs.Runs:
        return rating_runs.Runs(problem, self.threads)

    def rating_epoch(
        self,
        prepared: rating_runs.Runs,
        state: RatingState,
        pulls: Pulls,
        learning_rate: float,
        seed: int,
    ) -> tuple[RatingState, float]:
        return state, prepared.run_epoch(state, pulls, learning_rate, seed)

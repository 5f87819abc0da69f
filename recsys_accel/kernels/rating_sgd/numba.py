"""The CPU's version: a few ratings at a time, on several threads and yet reproducible.

The users and the items are each cut into as many ranges as there are threads. In a round, every
thread has one range of either, so no two touch the same row. Within such a block, an epoch visits
short *runs* of one user's ratings in a random order, so the user's vector stays at hand.
"""

from functools import partial
from typing import Any

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.draws import below, new_state
from recsys_accel.backends.numpy.memory import csr_of, frozen
from recsys_accel.backends.numpy.simd import lanes_of
from recsys_accel.backends.threads import run_tasks
from recsys_accel.kernels.rating_sgd.arrays import RatingSGD
from recsys_accel.kernels.rating_sgd.numba_steps import descend
from recsys_accel.kernels.rating_sgd.problem import Pulls, RatingProblem, RatingState

_RUN = 32
_BLOCK_RATINGS = 25_000  # The least that is worth a task.
_TASK_RUNS = 1 << 16  # Between chances to notice an interrupt.


class CompiledRatingSGD(RatingSGD):
    """Changes the state in place."""

    def __init__(self, backend: Backend, problem: RatingProblem, factors: int, /) -> None:
        self.backend, self._problem = backend, problem
        matrix, threads = problem.targets, backend.threads
        self._groups = groups = max(1, min(threads, int((matrix.nnz / _BLOCK_RATINGS) ** 0.5)))
        starts, items, targets = csr_of(matrix)
        self._ratings = items, targets, frozen(problem.weights, np.float32)
        # As tuples, whose length is compiled in.
        features = tuple(frozen(column, np.int32).view(np.uint32) for column in problem.features.T)
        coefficients = tuple(frozen(column, np.float32) for column in problem.coefficients.T)
        self._terms = (features, coefficients) if features else None
        shares = np.arange(groups + 1) * matrix.nnz // groups
        user_cuts = np.searchsorted(matrix.indptr, shares).tolist()
        sample = np.sort(items[:: matrix.nnz // 100_000 + 1])
        item_cuts = [
            0,
            *sample[np.arange(1, groups) * len(sample) // groups].tolist(),
            matrix.shape[1],
        ]
        self._blocks = {}
        for row in range(groups):
            first, last = user_cuts[row : row + 2]
            room = np.empty(
                (last - first + int(starts[last] - starts[first]) // _RUN, 3), np.uint64
            )
            for column in range(groups):
                count = _cut_runs(starts, items, first, last, *item_cuts[column : column + 2], room)
                self._blocks[row, column] = room[:count].copy()

    def __call__(
        self, state: RatingState, pulls: Pulls, learning_rate: float, seed: int
    ) -> tuple[RatingState, float]:
        problem, groups, rng = self._problem, self._groups, np.random.default_rng(seed)
        rate = np.float32(learning_rate)
        bias_rates = rate * problem.bias_gains
        decays = (
            rate * problem.user_penalties,
            rate * problem.item_penalties,
            bias_rates * problem.bias_penalties,
        )
        rules = (*decays, bias_rates, rate)
        passes = max(map(len, self._blocks.values())) // _TASK_RUNS + 1
        model = (
            self._ratings,
            self._terms,
            rules,
            tuple(state),
            *pulls,
            lanes_of(state.users.shape[1]),
        )

        blocks = {place: runs.copy() for place, runs in self._blocks.items()}  # To shuffle.

        def visit(part: int, turn: int, seed: int, row: int) -> Any:
            runs = blocks[row, (row + turn) % groups]
            first, last = (len(runs) * edge // passes for edge in (part, part + 1))
            _shuffle(runs, first, last, new_state(seed + row))
            return descend(runs[first:last], *model)

        return state, float(
            sum(
                sum(
                    run_tasks(
                        partial(visit, part, turn, int(rng.integers(2**62))), range(groups), groups
                    )
                )
                for part in range(passes)
                for turn in rng.permutation(groups).tolist()
            )
        )


@kernel
def _shuffle(runs: Any, first: int, last: int, state: Any) -> None:
    """Fill places ``first`` to ``last`` with a random choice of the runs from ``first`` on."""
    for at in range(first, last):
        other = at + np.int64(below(state, len(runs) - at))
        for field in range(3):
            runs[at, field], runs[other, field] = runs[other, field], runs[at, field]


@kernel
def _cut_runs(
    starts: Any, items: Any, first: int, last: int, low: int, high: int, runs: Any
) -> int:
    """List the user, start and stop of each run within a block, and return their number."""
    count = 0
    for user in range(first, last):
        start = stop = np.int64(starts[user])
        for n in range(starts[user], starts[user + 1]):
            start += items[n] < low
            stop += items[n] < high
        for at in range(start, stop, _RUN):
            runs[count, 0], runs[count, 1], runs[count, 2] = user, at, min(at + _RUN, stop)
            count += 1
    return count

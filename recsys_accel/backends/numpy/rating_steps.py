"""Stochastic gradient descent on a ``RatingProblem``, on several threads and yet reproducible.

The users and the items are each cut into as many ranges as there are threads. In a round, every
thread has one range of either, so no two touch the same row. Within such a block, an epoch visits
short *runs* of one user's ratings in a random order, and the user's vector stays in registers.
"""

from functools import partial
from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import csr_of, frozen
from recsys_accel.backends.numpy.simd import (
    LANES,
    forget_loads,
    lanes_of,
    load,
    prefetch,
    store,
    total,
)
from recsys_accel.backends.problems import Pulls, RatingProblem, RatingState
from recsys_accel.backends.threads import run_tasks

_RUN = 32
_BLOCK_RATINGS = 15_000  # The least that is worth a task.
_TASK_RUNS = 1 << 16  # Between chances to notice an interrupt.
_AHEAD = np.uint64(3)  # Ratings between the prefetch of an item and its use.


class Runs:
    """A problem, ready for epochs."""

    def __init__(self, problem: RatingProblem, threads: int) -> None:
        self._problem, matrix = problem, problem.targets
        self._groups = groups = max(1, min(threads, int((matrix.nnz / _BLOCK_RATINGS) ** 0.5)))
        starts, items, targets = csr_of(matrix)
        self._ratings = (
            items,
            targets,
            frozen(problem.weights, np.float32),
            frozen(problem.features, np.int32).view(np.uint32),
            frozen(problem.coefficients, np.float32),
        )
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

    def run_epoch(self, state: RatingState, pulls: Pulls, learning_rate: float, seed: int) -> float:
        """Change the state in place."""
        problem, groups, rng = self._problem, self._groups, np.random.default_rng(seed)
        penalties = (
            problem.user_penalties,
            problem.item_penalties,
            problem.bias_penalties,
            problem.bias_gains,
        )
        rules = (*(frozen(one, np.float32) for one in penalties), np.float32(learning_rate))
        orders = {place: rng.permutation(len(runs)) for place, runs in self._blocks.items()}
        passes = max(map(len, orders.values())) // _TASK_RUNS + 1

        def visit(part: int, turn: int, row: int) -> Any:
            place = row, (row + turn) % groups
            runs = self._blocks[place].take(orders[place][part::passes], axis=0)
            return _descend(
                runs, self._ratings, rules, *state, *pulls, lanes_of(state.users.shape[1])
            )

        return float(
            sum(
                sum(run_tasks(partial(visit, part, turn), range(groups), groups))
                for part in range(passes)
                for turn in rng.permutation(groups).tolist()
            )
        )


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


@kernel
def _descend(
    runs: Any,
    ratings: Any,
    rules: Any,
    users: Any,
    items: Any,
    biases: Any,
    user_pulls: Any,
    item_pulls: Any,
    lanes: Any,
) -> float:
    """Step on each rating of the runs, and return the sum of their weighted squared errors."""
    rated, targets, weights, features, coefficients = ratings
    user_penalties, item_penalties, bias_penalties, gains, rate = rules
    one, first_item, loss = np.float32(1), np.uint64(len(users)), 0.0
    for run in range(len(runs)):
        user, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        later = min(run + 2, len(runs) - 1)
        line, following = runs[later, 1] // np.uint64(LANES), runs[min(run + 1, len(runs) - 1), 1]
        prefetch(users, runs[later, 0], lanes)
        prefetch(rated, line // np.uint64(2), (0, 0))
        prefetch(targets, line // np.uint64(2), (0, 0))
        prefetch(weights, line // np.uint64(2), (0, 0))
        p, user_bias = load(users, user, lanes), biases[user]
        user_keeps, squares = one - rate * user_penalties[user], np.float32(0)
        for n in range(start, stop):
            ahead = n + _AHEAD if n + _AHEAD < stop else following + (n + _AHEAD - stop)
            prefetch(items, rated[min(ahead, np.uint64(len(rated) - 1))], lanes)
            item = rated[n]
            own = first_item + item
            error = targets[n] - biases[own] - user_bias
            for term in range(features.shape[1]):
                error -= coefficients[n, term] * biases[features[n, term]]
            error -= total(p * load(items, item, lanes))
            pull = weights[n] * error
            squares += pull * error

            forget_loads()
            q, step = load(items, item, lanes), rate * pull
            changed = (one - rate * item_penalties[item]) * q + step * p
            p = user_keeps * p + step * q
            if item_pulls is not None:
                changed += rate * load(item_pulls, item, lanes)
            if user_pulls is not None:
                p += rate * load(user_pulls, user, lanes)
            store(items, item, changed)
            user_bias += rate * gains[user] * (pull - bias_penalties[user] * user_bias)
            biases[own] += rate * gains[own] * (pull - bias_penalties[own] * biases[own])
            for term in range(features.shape[1]):
                at = features[n, term]
                biases[at] += (
                    rate
                    * gains[at]
                    * (coefficients[n, term] * pull - bias_penalties[at] * biases[at])
                )
        store(users, user, p)
        biases[user] = user_bias
        loss += float(squares)
    return loss

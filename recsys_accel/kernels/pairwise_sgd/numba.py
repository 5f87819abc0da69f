"""The CPU's version: triple by triple, on several threads and yet reproducible.

Each epoch deals the users and the items at random into as many groups as there are threads. In
a round, every thread has one group of users and one of items, from which its negatives come too,
so no two threads touch the same row. Over the rounds, each group of users meets each of items.

Triples are drawn a buffer ahead of their steps, so that their rows can be prefetched.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend
from recsys_accel.backends.numpy.compiler import inlined, kernel
from recsys_accel.backends.numpy.draws import below, new_state
from recsys_accel.backends.numpy.memory import csr_of, frozen
from recsys_accel.backends.numpy.simd import LANES, lanes_of, prefetch
from recsys_accel.backends.spans import even_spans
from recsys_accel.backends.threads import run_tasks
from recsys_accel.backends.types import Floats
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.pairwise_sgd.arrays import PairwiseSGD
from recsys_accel.kernels.pairwise_sgd.numba_steps import descend, new_figures
from recsys_accel.kernels.pairwise_sgd.problem import PairFigures, PairProblem
from recsys_accel.kernels.selection.numba import is_listed

_BUFFER = 4096
_RUN = 16  # Items dealt together, so that hardware prefetching does not take another thread's rows.
_TRIES = 1024  # Draws of a negative before a search for one.
_TASK_WORK = 1 << 22  # Items scored between chances to notice an interrupt.
_GROUP_ITEMS, _GROUP_ENTRIES = 256, 50_000  # The least that is worth a group.


class CompiledPairwiseSGD(PairwiseSGD):
    """Changes both tables in place."""

    def __init__(self, backend: Backend, problem: PairProblem, /) -> None:
        self.backend, self._problem = backend, problem
        threads, items = backend.threads, problem.seen.shape[1]
        self._liked, self._seen = csr_of(problem.preferences)[:2], csr_of(problem.seen)[:2]
        self._lengths = np.diff(problem.preferences.indptr)
        self._groups = max(
            1, min(threads, items // _GROUP_ITEMS, problem.preferences.nnz // _GROUP_ENTRIES)
        )
        if problem.bootstrap:
            self._owners = np.repeat(np.arange(len(self._lengths), dtype=np.uint32), self._lengths)
            lists = Lists.of(problem.seen)
            self._lists = (lists.starts, lists.stops, frozen(lists.items, np.int32))
            self._whole_pool = self._pool(np.arange(items))

    def __call__(
        self, users: Floats, items: Floats, learning_rate: float, seed: int
    ) -> tuple[Floats, Floats, PairFigures]:
        problem, rng = self._problem, np.random.default_rng(seed)
        trainable = np.zeros(users.shape[1], np.float32)
        trainable[: len(problem.trainable)] = problem.trainable
        rates = np.array([1, *problem.penalties], np.float32) * np.float32(learning_rate)
        model = (users, items, rates, trainable, lanes_of(users.shape[1]))
        run = self._bootstrap if problem.bootstrap else self._sweep
        return users, items, PairFigures(*np.sum(run(model, rng), axis=0)[:3])

    def _buffer(self) -> NDArray[np.uint32]:
        """Make room for triples: a user, a preferred item and the candidates."""
        return np.empty((_BUFFER, 2 + self._problem.candidates), np.uint32)

    def _pool(self, items: NDArray[Any]) -> NDArray[np.uint32]:
        return np.repeat(items.astype(np.uint32), self._problem.shares[items])

    def _bootstrap(self, model: Any, rng: np.random.Generator) -> list[NDArray[np.float64]]:
        pool, lists, triples = self._whole_pool, self._lists, self._buffer()
        figures, state = new_figures(), new_state(int(rng.integers(2**63)))
        for first in range(0, count := len(self._owners), _BUFFER):
            entries = rng.integers(count, size=min(_BUFFER, count - first))
            drawn = _draw(
                entries,
                self._owners,
                self._liked[1],
                lists,
                pool,
                len(self._problem.shares),
                state,
                triples,
            )
            descend(triples, drawn, model, figures)
        return [figures]

    def _sweep(self, model: Any, rng: np.random.Generator) -> list[NDArray[np.float64]]:
        groups, (users, items) = self._groups, self._problem.seen.shape
        group_of = (
            (rng.permutation(items // _RUN + 1) % groups).astype(np.int16).repeat(_RUN)[:items]
        )
        members = [np.flatnonzero(group_of == group) for group in range(groups)]
        pools = list(map(self._pool, members))
        order = rng.permutation(users).astype(np.uint32)
        work = np.append(0, self._lengths[order].cumsum()[:-1]) * (2 + self._problem.candidates)

        def visit(turn: int, task: tuple[int, NDArray[np.uint32], int]) -> NDArray[np.float64]:
            thread, some, seed = task
            group, figures = (thread + turn) % groups, new_figures()
            stock = (group_of == group, len(members[group]), pools[group])
            scratch = (self._buffer(), np.zeros(items, np.uint8), np.empty(items + 1, np.uint32))
            _visit(
                some,
                self._liked,
                self._seen,
                stock,
                new_state(seed),
                scratch,
                model,
                figures,
            )
            return figures

        results = []
        for first, last in even_spans(work, _TASK_WORK * groups):
            before = work[first:last] - work[first]
            parts = np.split(
                order[first:last],
                np.searchsorted(before, before[-1] * np.arange(1, groups) / groups),
            )
            for turn in range(groups):
                tasks = list(
                    zip(
                        range(groups), parts, rng.integers(2**63, size=groups).tolist(), strict=True
                    )
                )
                results += run_tasks(partial(visit, turn), tasks, groups)
        return results


@inlined
def _next_slot(slot: int, tries: int, size: int, state: Any) -> Any:
    """Draw a place in the pool. After many seen items, search on from the last instead."""
    return np.int64(below(state, size)) if tries < _TRIES else (slot + 1) % size


@kernel
def _draw(
    entries: Any,
    owners: Any,
    liked: Any,
    seen: Any,
    pool: Any,
    items: int,
    state: Any,
    triples: Any,
) -> int:
    """Fill ``triples`` for some preferences, and return their number."""
    count = 0
    for entry in entries:
        user = owners[entry]
        if seen[1][user] - seen[0][user] == items:
            continue
        triples[count, 0], triples[count, 1] = user, liked[entry]
        for place in range(2, triples.shape[1]):
            slot, tries = np.int64(below(state, len(pool))), 0
            while is_listed(seen, user, pool[slot]):
                tries += 1
                slot = _next_slot(slot, tries, len(pool), state)
            triples[count, place] = pool[slot]
        count += 1
    return count


@kernel
def _visit(
    users: Any,
    liked: Any,
    seen: Any,
    stock: Any,
    state: Any,
    scratch: Any,
    model: Any,
    figures: Any,
) -> None:
    """Step once on each of the users' preferences within one group of items."""
    in_group, group_size, pool = stock
    triples, is_seen, chosen = scratch
    count = 0
    for number, user in enumerate(users):
        prefetch(
            seen[1], seen[0][users[min(number + 2, len(users) - 1)]] // np.uint64(LANES), (0, 0, 0)
        )
        unseen, length = group_size, 0
        for n in range(seen[0][user], seen[0][user + 1]):
            is_seen[seen[1][n]] = 1
            unseen -= in_group[seen[1][n]]
        for n in range(liked[0][user], liked[0][user + 1]):
            chosen[length] = liked[1][n]
            length += in_group[liked[1][n]]
        for left in range(length if unseen else 0, 0, -1):
            at = below(state, left)
            triples[count, 0], triples[count, 1] = user, chosen[at]
            chosen[at] = chosen[left - 1]
            for place in range(2, triples.shape[1]):
                slot, tries = np.int64(below(state, len(pool))), 0
                while is_seen[pool[slot]]:
                    tries += 1
                    slot = _next_slot(slot, tries, len(pool), state)
                triples[count, place] = pool[slot]
            count += 1
            if count == len(triples):
                descend(triples, count, model, figures)
                count = 0
        for n in range(seen[0][user], seen[0][user + 1]):
            is_seen[seen[1][n]] = 0
    descend(triples, count, model, figures)

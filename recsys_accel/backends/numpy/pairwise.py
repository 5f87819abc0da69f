"""Stochastic gradient descent on a ``PairProblem``, on several threads and yet reproducible.

Each epoch deals the users and the items at random into as many groups as there are threads. In
a round, every thread has one group of users and one of items, from which its negatives come too,
so no two threads touch the same row. Over the rounds, each group of users meets each of items.

Triples are drawn a buffer ahead of their steps, so that their rows can be prefetched.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.heaps import is_listed
from recsys_accel.backends.numpy.memory import aligned_zeros, csr_of, frozen
from recsys_accel.backends.numpy.simd import LANES, ONE, lanes_of, load, prefetch, store, total
from recsys_accel.backends.problems import Floats, PairFigures, PairProblem
from recsys_accel.backends.threads import even_spans, run_tasks

_BUFFER = 4096
_RUN = 16  # Items dealt together, so that hardware prefetching does not take another thread's rows.
_STREAMS = 8
_SURE = 30.0  # Past this margin, the sigmoid is 0 or 1 in float32.
_TRIES = 1024  # Draws of a negative before a search for one.
_TASK_WORK = 1 << 22  # Items scored between chances to notice an interrupt.
_GROUP_ITEMS, _GROUP_ENTRIES = 256, 50_000  # The least that is worth a group.


class Pairs:
    """A problem, ready for epochs."""

    def __init__(self, problem: PairProblem, threads: int) -> None:
        self._problem, (_, items) = problem, problem.seen.shape
        self._liked, self._seen = csr_of(problem.preferences)[:2], csr_of(problem.seen)[:2]
        self._lengths = np.diff(problem.preferences.indptr)
        self._groups = max(
            1, min(threads, items // _GROUP_ITEMS, problem.preferences.nnz // _GROUP_ENTRIES)
        )
        if problem.bootstrap:
            self._owners = np.repeat(np.arange(len(self._lengths), dtype=np.uint32), self._lengths)

    def run_epoch(
        self, users: Floats, items: Floats, learning_rate: float, seed: int
    ) -> PairFigures:
        """Change both tables in place."""
        problem, rng = self._problem, np.random.default_rng(seed)
        trainable = np.zeros(users.shape[1], np.float32)
        trainable[: len(problem.trainable)] = problem.trainable
        rates = np.array([1, *problem.penalties], np.float32) * np.float32(learning_rate)
        model = (users, items, rates, trainable, lanes_of(users.shape[1]))
        run = self._bootstrap if problem.bootstrap else self._sweep
        return PairFigures(*np.sum(run(model, rng), axis=0)[:3])

    def _buffer(self) -> NDArray[np.uint32]:
        """Make room for triples: a user, a preferred item and the candidates."""
        return np.empty((_BUFFER, 2 + self._problem.candidates), np.uint32)

    def _pool(self, items: NDArray[Any]) -> NDArray[np.uint32]:
        return np.repeat(items.astype(np.uint32), self._problem.shares[items])

    def _bootstrap(self, model: Any, rng: np.random.Generator) -> list[NDArray[np.float64]]:
        seen, pool = self._problem.seen, self._pool(np.arange(len(self._problem.shares)))
        starts = seen.indptr.astype(np.int64)
        lists, triples = (starts[:-1], starts[1:], frozen(seen.indices, np.int32)), self._buffer()
        figures, state = _figures(), _state(int(rng.integers(2**63)))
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
            group, figures = (thread + turn) % groups, _figures()
            stock = (group_of == group, len(members[group]), pools[group])
            scratch = (self._buffer(), np.zeros(items, np.uint8), np.empty(items + 1, np.uint32))
            _visit(
                some,
                self._liked,
                self._seen,
                stock,
                _state(seed),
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


def _figures() -> NDArray[np.float64]:
    return aligned_zeros((3 + _STREAMS,), np.float64)


def _state(seed: int) -> NDArray[np.uint64]:
    """Give a generator's state cache lines of its own: threads would fight over a shared one."""
    state = aligned_zeros((32,), np.uint64)
    state[16] = seed
    return state[16:17]


@kernel
def _below(state: Any, bound: int) -> Any:
    """Draw from ``range(bound)``, by the high bits of Knuth's 64-bit linear congruence."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((state[0] >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32)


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
            slot, tries = np.int64(_below(state, len(pool))), 0
            while is_listed(seen, user, pool[slot]):
                tries += 1
                slot = (
                    np.int64(_below(state, len(pool))) if tries < _TRIES else (slot + 1) % len(pool)
                )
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
            at = _below(state, left)
            triples[count, 0], triples[count, 1] = user, chosen[at]
            chosen[at] = chosen[left - 1]
            for place in range(2, triples.shape[1]):
                slot, tries = np.int64(_below(state, len(pool))), 0
                while is_seen[pool[slot]]:
                    tries += 1
                    slot = (
                        np.int64(_below(state, len(pool)))
                        if tries < _TRIES
                        else (slot + 1) % len(pool)
                    )
                triples[count, place] = pool[slot]
            count += 1
            if count == len(triples):
                descend(triples, count, model, figures)
                count = 0
        for n in range(seen[0][user], seen[0][user + 1]):
            is_seen[seen[1][n]] = 0
    descend(triples, count, model, figures)


@kernel
def descend(triples: Any, count: int, model: Any, figures: Any) -> None:
    """Step on the first ``count`` triples. ``figures`` gets their ``PairFigures``, then is scratch.

    The buffer is cut into streams, mostly of different users. One triple of each goes through
    every stage together, so that the processor has work while a product or an exponential is due.
    """
    users, items, rates, trainable, lanes = model
    rate, user_decay, pieces = rates[0], rates[1], len(lanes)
    liked_keeps, other_keeps = np.float32(1) - rates[2], np.float32(1) - rates[3]
    length, columns, pending = (count + _STREAMS - 1) // _STREAMS, triples.shape[1], figures[3:]
    likelihood, loss, ordered = 1.0, 0.0, 0
    for turn in range(length):
        streams = (count - turn + length - 1) // length
        for stream in range(streams):
            at = np.uint64(stream * length + turn)
            ahead = np.uint64(min(stream * length + turn + 1, count - 1))
            prefetch(users, triples[ahead, 0], lanes)
            for place in range(2, columns):
                prefetch(items, triples[ahead, place], lanes)
            user, j = load(users, triples[at, 0], lanes), triples[at, 2]
            margin = total(user * (load(items, triples[at, 1], lanes) - load(items, j, lanes)))
            ordered += margin > 0
            if columns > 3:
                highest = first = total(user * load(items, j, lanes))
                for place in range(3, columns):
                    score = total(user * load(items, triples[at, place], lanes))
                    j = triples[at, place] if score > highest else j
                    highest = max(highest, score)
                triples[at, 2], margin = j, margin - (highest - first)
            pending[stream] = margin

        for stream in range(streams):
            prefetch(
                items, triples[np.uint64(min(stream * length + turn + 1, count - 1)), 1], lanes
            )
            gap = np.float32(pending[stream])
            odds = np.exp(min(-gap, np.float32(_SURE)))
            pending[stream] = rate * odds / (np.float32(1) + odds)
            likelihood *= 1 + odds  # One logarithm serves many triples.
            loss += max(-gap - _SURE, 0)
        if not likelihood < 1e150:
            loss, likelihood = loss + np.log(likelihood), 1.0

        for stream in range(streams):
            at, pull = np.uint64(stream * length + turn), np.float32(pending[stream])
            u, i, k = triples[at, 0] * pieces, triples[at, 1] * pieces, triples[at, 2] * pieces
            for piece in range(pieces):  # Three whole vectors would not fit in the registers.
                part, liked, other = (
                    load(users, u + piece, ONE),
                    load(items, i + piece, ONE),
                    load(items, k + piece, ONE),
                )
                change = pull * (liked - other) - user_decay * part
                store(users, u + piece, part + load(trainable, piece, ONE) * change)
                store(items, i + piece, liked_keeps * liked + pull * part)
                store(items, k + piece, other_keeps * other - pull * part)
    figures[0] += count
    figures[1] += loss + np.log(likelihood)
    figures[2] += ordered

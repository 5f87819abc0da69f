"""The gradient steps of a ``PairProblem``, on triples that have been drawn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.numpy.memory import aligned_zeros
from recsys_accel.backends.numpy.simd import ONE, load, prefetch, store, total

_STREAMS = 8
_SURE = 30.0  # Past this margin, the sigmoid is 0 or 1 in float32.


def new_figures() -> NDArray[np.float64]:
    """Return the ``figures`` argument of ``descend``."""
    return aligned_zeros((3 + _STREAMS,), np.float64)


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
            loss += max(-float(gap) - _SURE, 0.0)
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

"""The gradient steps of a ``RatingProblem``, on runs of one user's ratings.

Four ratings are met with the same user's vector, which then takes their four steps at once. Their
products overlap in the processor, and the user's vector is read and written a quarter as often.
"""

from typing import Any

import numpy as np

from recsys_accel.backends.numpy.compiler import inlined, kernel
from recsys_accel.backends.numpy.simd import (
    LANES,
    ONE,
    forget_loads,
    load,
    prefetch,
    store,
    total,
    zeros,
)

_AT_ONCE = np.uint64(4)


@kernel
def descend(
    runs: Any,
    ratings: Any,
    terms: Any,
    rules: Any,
    state: Any,
    user_pulls: Any,
    item_pulls: Any,
    lanes: Any,
) -> float:
    """Step on each rating of the runs, and return the sum of their weighted squared errors."""
    (users, items, biases), rated, loss = state, ratings[0], 0.0
    user_decays, _, bias_decays, bias_rates, rate = rules
    pieces, one = np.uint64(len(lanes)), np.uint64(1)
    for run in range(len(runs)):
        user, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        later, following = min(run + 2, len(runs) - 1), min(run + 1, len(runs) - 1)
        prefetch(users, runs[later, 0], lanes)
        for line in range(
            runs[later, 1] // np.uint64(LANES), runs[later, 2] // np.uint64(LANES) + one
        ):
            prefetch(rated, line, ONE)
            prefetch(ratings[1], line, ONE)
            prefetch(ratings[2], line, ONE)
        bias, squares = biases[user], np.float32(0)
        for n0 in range(start, stop, _AT_ONCE):
            n1, n2, n3 = _next_three(n0, stop)
            i0, i1, i2, i3 = (
                rated[n0] * pieces,
                rated[n1] * pieces,
                rated[n2] * pieces,
                rated[n3] * pieces,
            )
            s0 = s1 = s2 = s3 = zeros(ONE)
            for piece in range(pieces):
                p = load(users, user * pieces + piece, ONE)
                s0 += p * load(items, i0 + piece, ONE)
                s1 += p * load(items, i1 + piece, ONE)
                s2 += p * load(items, i2 + piece, ONE)
                s3 += p * load(items, i3 + piece, ONE)
            a = _meet(n0, True, bias + total(s0), ratings, terms, rules, state)
            b = _meet(n1, n1 > n0, bias + total(s1), ratings, terms, rules, state)
            c = _meet(n2, n2 > n1, bias + total(s2), ratings, terms, rules, state)
            d = _meet(n3, n3 > n2, bias + total(s3), ratings, terms, rules, state)
            count = np.float32(n3 - n0 + one)
            squares += a[0] + b[0] + c[0] + d[0]
            bias += (
                bias_rates[user] * (a[1] + b[1] + c[1] + d[1]) - count * bias_decays[user] * bias
            )
            keep = np.float32(1) - count * user_decays[user]
            m0, end = (
                (n0 + _AT_ONCE, stop)
                if n0 + _AT_ONCE < stop
                else (runs[following, 1], runs[following, 2])
            )
            m1, m2, m3 = _next_three(m0, end)
            j0, j1, j2, j3 = (
                rated[m0] * pieces,
                rated[m1] * pieces,
                rated[m2] * pieces,
                rated[m3] * pieces,
            )
            forget_loads()
            for piece in range(pieces):
                prefetch(items, j0 + piece, ONE)
                prefetch(items, j1 + piece, ONE)
                prefetch(items, j2 + piece, ONE)
                prefetch(items, j3 + piece, ONE)
                at = user * pieces + piece
                p = load(users, at, ONE)
                moved = keep * p
                moved += _move(items, i0 + piece, p, a, item_pulls)
                moved += _move(items, i1 + piece, p, b, item_pulls)
                moved += _move(items, i2 + piece, p, c, item_pulls)
                moved += _move(items, i3 + piece, p, d, item_pulls)
                if user_pulls is not None:
                    moved += (count * rate) * load(user_pulls, at, ONE)
                store(users, at, moved)
        biases[user] = bias
        loss += float(squares)
    return loss


@inlined
def _next_three(n: Any, stop: Any) -> Any:
    """Return the ratings after ``n``. The last of a run fills the places beyond it."""
    last = stop - np.uint64(1)
    return min(n + np.uint64(1), last), min(n + np.uint64(2), last), min(n + np.uint64(3), last)


@inlined
def _meet(
    n: int, counts: bool, estimate: float, ratings: Any, terms: Any, rules: Any, state: Any
) -> Any:
    """Step on rating ``n``'s biases, but the user's, unless it only fills a place.

    Return its weighted squared error, its weighted error, and what ``_move`` needs.
    """
    (rated, targets, weights), (users, _, biases), share = ratings, state, np.float32(counts)
    _, item_decays, bias_decays, bias_rates, rate = rules
    own = np.uint64(len(users)) + rated[n]
    error = targets[n] - biases[own] - estimate
    if terms is not None:
        for term in range(len(terms[0])):
            error -= terms[1][term][n] * biases[terms[0][term][n]]
    pull = share * weights[n] * error
    biases[own] += bias_rates[own] * pull - share * bias_decays[own] * biases[own]
    if terms is not None:
        for term in range(len(terms[0])):
            at = terms[0][term][n]
            biases[at] += (
                bias_rates[at] * terms[1][term][n] * pull - share * bias_decays[at] * biases[at]
            )
    return (
        pull * error,
        pull,
        rate * pull,
        np.float32(1) - share * item_decays[rated[n]],
        share * rate,
    )


@inlined
def _move(items: Any, at: int, user: Any, met: Any, item_pulls: Any) -> Any:
    """Step on a piece of an item's vector, and return the step of the user's piece."""
    _, _, step, keep, rate = met
    item = load(items, at, ONE)
    moved = keep * item + step * user
    if item_pulls is not None:
        moved += rate * load(item_pulls, at, ONE)
    store(items, at, moved)
    return step * item

"""The ``jax`` backend's programs, traced in the shapes that large jobs give them on a GPU."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from recsys_accel.backends.jax.backend import inner_products, product, put
from recsys_accel.kernels.inverse.jax import symmetric_columns
from recsys_accel.kernels.pairwise_sgd import jax as pairwise
from recsys_accel.kernels.pairwise_sgd.arrays import Deal, PairArrays, PairPlan
from recsys_accel.kernels.rating_sgd import Pulls, RatingState
from recsys_accel.kernels.rating_sgd import jax as ratings
from recsys_accel.kernels.rating_sgd.arrays import RatingBatches, RatingRules
from recsys_accel.kernels.row_solves import Observed
from recsys_accel.kernels.row_solves.jax import collect, solve_bucket
from recsys_accel.kernels.row_solves.solvers import PaddedRows
from recsys_accel.kernels.selection.jax import select
from recsys_accel.kernels.sparse_product.jax import multiply, write_out

USERS, ITEMS, PAIRS, FACTORS = 10**7, 2 * 10**6, 10**8, 128
EASE_ITEMS = 100_000
_BATCH, _BATCHES = 1 << 16, 1526


def traced_programs(sharding: Any = None) -> Iterator[tuple[str, Any]]:
    """Yield each program's name and trace. No array is made."""

    def floats(*shape: int, kind: str = "f4") -> Any:
        return jax.ShapeDtypeStruct(shape, np.dtype(kind), sharding=sharding)

    def ints(*shape: int) -> Any:
        return floats(*shape, kind="i4")

    users, items, spectrum = floats(USERS, FACTORS), floats(ITEMS, FACTORS), floats(FACTORS)
    for solver, steps in (("cg", 2), ("exact", None)):
        for length in (8, 1024, 100_000):
            rows = (2, (1 << 27) // (FACTORS * (length + (0 if steps else FACTORS))))
            entries = floats(*rows, length)
            bucket = PaddedRows(ints(*rows), ints(*rows, length), entries, entries, floats(*rows))
            observed = Observed(floats(ITEMS), spectrum) if length == 1024 else None
            yield (
                f"ALS, {solver}, rows of {length:,}",
                solve_bucket.trace(bucket, items, spectrum, users, steps, observed, 1.0),
            )
    yield "ALS, collecting", collect.trace(users, [ints(USERS)], [users])
    rows = (1 << 26) // FACTORS - 1, FACTORS
    yield "Gram matrix", product.trace(floats(*rows[::-1]), floats(*rows))
    yield "Change of basis", product.trace(users, floats(FACTORS, FACTORS))

    indices = map(ints, (PAIRS, PAIRS, ITEMS, USERS + 1, PAIRS, PAIRS, USERS))
    pairs = PairArrays._make([*indices, *map(floats, (USERS, ITEMS, 3, FACTORS))])
    deal = Deal(ints(_BATCHES), ints(), floats(kind="u4"))
    for name, loss in (("BPR", None), ("BPR, own loss", lambda p, a, b: (1 - p @ (a - b)) ** 2)):
        plan = PairPlan(_BATCH, _BATCHES, 4, False, 14, loss)
        yield name, pairwise.epoch.trace(pairs, plan, (users, items), deal, 0.1)

    ids, numbers = ints(_BATCHES, _BATCH), floats(_BATCHES, _BATCH)
    terms = ints(_BATCHES, _BATCH, 5), floats(_BATCHES, _BATCH, 5)
    batches = RatingBatches(ids, ids, numbers, numbers, *terms, numbers)
    rule = RatingState(*map(floats, (USERS, ITEMS, USERS + ITEMS)))
    state, rules = RatingState(users, items, rule.biases), RatingRules(rule, rule)
    yield (
        "FunkSVD",
        ratings.epoch.trace(batches, rules, state, Pulls(users, items), 0.1, ints(_BATCHES)),
    )

    weights, block = floats(EASE_ITEMS, EASE_ITEMS), (ints(1 << 18), ints(1 << 18), floats(1 << 18))
    yield "EASE, reading columns", symmetric_columns.trace(weights, 0, 256)
    yield "EASE, writing columns", put.trace(weights, 0, 0, floats(EASE_ITEMS, 256))
    yield "EASE, scores", multiply.trace(block, weights, (0, 0, 9), 512, 2048)
    yield "kNN, dense queries", write_out.trace(block, ITEMS, (0, 0, 4), 32, 1 << 16)
    yield "Scores of vectors", inner_products.trace(floats(32, FACTORS), items)
    for k in (16, 128):
        scores, allowed = floats(32, ITEMS), floats(ITEMS, kind="?")
        yield f"Top {k}", select.trace(scores, k, (ints(32), ints(32), block[0]), allowed)

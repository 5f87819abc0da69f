"""Scoring a model's predictions against the ratings of a test part."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recsys_accel.backends.types import Integers
from recsys_accel.data.ids import ABSENT
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import DataError, warn_of_data
from recsys_accel.metrics.audiences import audiences_of
from recsys_accel.metrics.definitions import Error
from recsys_accel.metrics.results import Measured
from recsys_accel.serving.ratings import Doubles, Ratings
from recsys_accel.serving.server import Audience

_SAMPLE = 100  # Test ratings that are looked for among the model's own.
_FEW = 20  # So few may be the same by chance.


def measure_errors(
    server: Any, test: Interactions, parsed: Mapping[str, Error], history: Any
) -> tuple[dict[str, Measured], dict[str, int]]:
    """Return each metric's values for the test users, and the counts, from a ``RatingServer``."""
    ratings = Ratings.of(replace(test, weights=None))
    if not len(ratings):
        raise DataError("Nobody can be scored: the test part has no rating.")
    codes = server.data.items.match(test.item_ids)[ratings.items]
    groups, _ = audiences_of(server, test, history)
    unmet = np.ones(len(test.users), dtype=bool)
    for users, _ in groups:
        unmet[users] = False
    strangers = np.flatnonzero(unmet)
    groups.append((strangers, replace(groups[-1][1], rows=np.full(len(strangers), ABSENT))))

    if unmet.all() and (codes == ABSENT).all():
        warn_of_data(
            "The model knows no user and no item of the test part, so it predicts only the mean. "
            "Check the ids."
        )

    errors, uncovered = -ratings.matrix.data, []
    for users, audience in (group for group in groups if len(group[0])):
        which, pairs = ratings.seen.take(users).positions()
        rows, times = audience.rows[which], None if ratings.times is None else ratings.times[pairs]
        _refuse_known(audience, rows, codes[pairs], ratings.matrix.data[pairs])
        estimates, voters = server.estimate(audience, rows, codes[pairs], times)
        errors[pairs] += estimates
        if voters is not None:
            uncovered.append(int((voters == 0).sum()))
    scored, sizes = np.flatnonzero(ratings.user_counts), ratings.user_counts
    counts = {
        "scored_ratings": len(ratings),
        "unknown_user_ratings": int(sizes[strangers].sum()),
        "unknown_item_ratings": int((codes == ABSENT).sum()),
        **({"uncovered_ratings": sum(uncovered)} if uncovered else {}),
    }
    measures = {}
    for name, (power,) in parsed.items():
        means = np.bincount(ratings.users, np.abs(errors) ** power)[scored] / sizes[scored]
        measures[name] = Measured(
            scored, means ** (1 / power), sizes[scored].astype(np.float64), power
        )
    return measures, counts


def _refuse_known(audience: Audience, rows: Integers, codes: Integers, values: Doubles) -> None:
    """Raise if a test part was not held out. The whole training log gives the training error."""
    held = audience.histories.matrix
    if len(rows) < _FEW or (audience.trained and len(rows) >= held.nnz):
        return
    some = slice(None, None, len(rows) // _SAMPLE + 1)
    known = 0
    for row, code, value in zip(rows[some], codes[some], values[some], strict=True):
        own = slice(held.indptr[row], held.indptr[row + 1])  # Empty for ``ABSENT``.
        at = own.start + held.indices[own].searchsorted(code)
        known += at < own.stop and held.indices[at] == code and held.data[at] == value
    if known > 0.9 * len(rows[some]):
        source = "training log" if audience.trained else "history"
        raise DataError(
            f"Nearly all test ratings are in the {source} too, so their error would flatter the "
            "model. Split the data first, and give the model only the other part. For the "
            "training error, evaluate on the whole training log."
        )

"""Scoring a model's lists against the preferences of a test part."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recsys_accel.backends.problems import NOTHING, Lists
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import DataError
from recsys_accel.evaluation.audiences import audiences_of
from recsys_accel.evaluation.metrics import Metric
from recsys_accel.evaluation.results import Measured
from recsys_accel.models.filters import ItemFilter, contains, keys_of
from recsys_accel.models.histories import Histories
from recsys_accel.models.serving import Server


def measure_lists(
    server: Server,
    test: Interactions,
    parsed: Mapping[str, Metric],
    history: Any,
    candidates: ItemFilter,
    exclude_seen: bool,
    min_value: float | None,
) -> tuple[dict[str, Measured], dict[str, int]]:
    """Return each metric's values for the test users, and the counts. See ``evaluate``."""
    if min_value is not None:
        test = replace(test, times=None).binarize(min_value)
    # All relevant items count towards a user's total; only those that the model knows can be hit.
    relevant = np.diff(Histories(test.matrix()).preferences.indptr).astype(np.int64)
    findable = Lists.of(Histories(test.onto(server.data.items).matrix()).preferences)
    unknown_items = relevant - (findable.stops - findable.starts)[:-1]

    k = max(metric.k for metric in parsed.values())
    groups, untested = audiences_of(server, test, history)
    counts = {
        "unknown_users": len(test.users),
        "users_without_test_items": untested,
        "repeated_pairs": 0,
    }
    scored, values = [], []
    for rows, audience in groups:
        repeats = (
            _overlaps(findable.take(rows), audience.seen()) if exclude_seen else np.zeros_like(rows)
        )
        left = relevant[rows] - repeats
        counts["unknown_users"] -= len(rows)
        counts["users_without_test_items"] += int((left == 0).sum())
        counts["repeated_pairs"] += int(repeats.sum())
        if left.any():
            items = server.rank(audience.take(left > 0), k, exclude_seen, candidates, None).items
            listed = np.arange(len(items))[:, None] << 32 | items
            found = contains(keys_of(findable.take(rows[left > 0])), listed) & (items != NOTHING)
            scored.append(rows[left > 0])
            values.append([metric(found, left[left > 0]) for metric in parsed.values()])
    if not scored:
        raise DataError(
            f"Nobody can be scored. Of {len(test.users):,} test users, "
            f"{counts['unknown_users']:,} are unknown "
            f"to the model, and the others have no relevant item ({counts['repeated_pairs']:,} "
            "pairs were "
            "already seen). Check the ids, min_value and exclude_seen."
        )
    rows = np.concatenate(scored)
    counts = {
        "scored_users": len(rows),
        **counts,
        "unknown_item_pairs": int(unknown_items[rows].sum()),
    }
    measures = zip(parsed, np.concatenate(values, axis=1), strict=True)
    return {name: Measured(rows, one, np.ones(len(rows)), most=1) for name, one in measures}, counts


def _overlaps(some: Lists, others: Lists) -> Any:
    """Count the items that each list shares with its counterpart."""
    keys = keys_of(some)
    return np.bincount(keys[contains(keys_of(others), keys)] >> 32, minlength=len(some.starts))

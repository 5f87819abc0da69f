"""Scoring a model's lists against the preferences of a test part."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends.types import Integers
from recsys_accel.data.interactions import Interactions
from recsys_accel.errors import DataError
from recsys_accel.kernels.lists import NOTHING, Lists
from recsys_accel.metrics.auc import areas
from recsys_accel.metrics.audiences import audiences_of
from recsys_accel.metrics.definitions import Auc, Hits, Metric, coverage
from recsys_accel.metrics.results import Measured
from recsys_accel.metrics.rules import Rules
from recsys_accel.serving.filters import contains, keys_of
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.server import Audience, Server


class _Group(NamedTuple):
    """Test users who can be scored, and who are served in one way."""

    rows: Integers
    audience: Audience
    findable: Lists
    """Their relevant items that the model knows."""
    relevant: Integers
    """How many relevant items each has, known or not."""


def measure_lists(
    server: Server, test: Interactions, parsed: Mapping[str, Metric | Auc], rules: Rules
) -> tuple[dict[str, Measured], dict[str, int]]:
    """Return each metric's values for the test users, and the counts. See ``evaluate``."""
    groups, counts = _groups(server, test, rules)
    rows, measures = np.concatenate([group.rows for group in groups]), {}
    if k := max(metric.k for metric in parsed.values()):
        hits = _hits(server, groups, k, rules)
    for name, metric in parsed.items():
        if isinstance(metric, Auc):
            values = np.concatenate([areas(server, *group[1:], rules) for group in groups])
            if not (defined := ~np.isnan(values)).any():
                raise DataError("AUC needs a user with an item on offer that is not relevant.")
            measures[name] = Measured(
                rows[defined], values[defined], np.ones(defined.sum()), most=1
            )
        elif metric.measure is coverage:
            measures[name] = Measured(rows, metric(hits), None)
        else:
            measures[name] = Measured(rows, metric(hits), np.ones(len(rows)), most=metric.most)
    return measures, counts


def _groups(
    server: Server, test: Interactions, rules: Rules
) -> tuple[list[_Group], dict[str, int]]:
    rules.check(test)
    test = server.log.relevant(test, rules.min_value)
    # All relevant items count towards a user's total; only those that the model knows can be hit.
    relevant = np.diff(Histories(test.matrix()).preferences.indptr).astype(np.int64)
    findable = Lists.of(Histories(test.onto(server.data.items).matrix()).preferences)
    unknown_items = relevant - (findable.stops - findable.starts)[:-1]

    audiences, untested = audiences_of(server, test, rules.history)
    groups, unknown_users, repeated = [], len(test.users), 0
    for rows, audience in audiences:
        repeats = (
            _overlaps(findable.take(rows), audience.seen()) if rules.exclude_seen else 0 * rows
        )
        left = relevant[rows] - repeats
        unknown_users, repeated = unknown_users - len(rows), repeated + int(repeats.sum())
        untested += int((left == 0).sum())
        if (kept := left > 0).any():
            groups.append(
                _Group(rows[kept], audience.take(kept), findable.take(rows[kept]), left[kept])
            )
    if not groups:
        raise DataError(
            f"Nobody can be scored. Of {len(test.users):,} test users, {unknown_users:,} are "
            f"unknown to the model, and the others have no relevant item ({repeated:,} pairs were "
            "already seen). Check the ids, min_value and exclude_seen."
        )
    return groups, {
        "scored_users": sum(len(group.rows) for group in groups),
        "unknown_users": unknown_users,
        "users_without_test_items": untested,
        "repeated_pairs": repeated,
        "unknown_item_pairs": sum(int(unknown_items[group.rows].sum()) for group in groups),
    }


def _hits(server: Server, groups: list[_Group], k: int, rules: Rules) -> Hits:
    lists, found = [], []
    for group in groups:
        items = server.rank(group.audience, k, rules.exclude_seen, rules.candidates, None).items
        listed = np.arange(len(items))[:, None] << 32 | items
        lists.append(items)
        found.append(contains(keys_of(group.findable), listed) & (items != NOTHING))

    def stacked(parts: list[Any], filler: Any) -> Any:
        width = max(part.shape[1] for part in parts)
        return np.vstack(
            [
                np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=filler)
                for part in parts
            ]
        )

    relevant = np.concatenate([group.relevant for group in groups])
    return Hits(stacked(found, False), relevant, k, stacked(lists, NOTHING), server.item_shares)


def _overlaps(some: Lists, others: Lists) -> Any:
    """Count the items that each list shares with its counterpart."""
    keys = keys_of(some)
    return np.bincount(keys[contains(keys_of(others), keys)] >> 32, minlength=len(some.starts))

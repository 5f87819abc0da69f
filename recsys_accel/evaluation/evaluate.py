"""Scoring a fitted model's lists against a test part."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from recsys_accel.backends.problems import NOTHING, Lists
from recsys_accel.data.ids import ABSENT
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import DataError, SettingError
from recsys_accel.evaluation.metrics import parse_metric
from recsys_accel.evaluation.results import Evaluation
from recsys_accel.models import Recommender
from recsys_accel.models.filters import ItemFilter, contains, keys_of
from recsys_accel.models.histories import Histories, lists_of
from recsys_accel.models.serving import Audience, Server

DEFAULT_METRICS = ("ndcg@10", "recall@10", "precision@10", "hit_rate@10")


def evaluate(
    model: Recommender,
    test: Any,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    *,
    history: Any = None,
    candidates: ItemFilter = None,
    exclude_seen: bool = True,
    min_value: float | None = None,
) -> Evaluation:
    """Rank items for the test users, and measure how well the lists find their preferences.

    A test pair counts once, and is relevant if its values sum to more than 0. An item that the
    model does not know is a miss. Users whom it does not know, and users with no relevant item,
    are left out and counted.

    Args:
        model: A fitted model.
        test: ``Interactions``, a data frame or a SciPy matrix. Ids meet the model's by their text.
        metrics: Names with a cut-off, such as ``"ndcg@10"``: ``precision``, ``recall``,
            ``capped_recall``, ``ndcg``, ``hit_rate``, ``map`` and ``mrr``.
        history: Events from which to fold users in, as ``recommend_for`` does.
        candidates: The only items to rank, as in ``recommend``.
        exclude_seen: Whether seen items are kept off the lists. If so, test pairs that repeat
            them are dropped and counted.
        min_value: The least value, such as a number of stars, that makes a pair relevant.

    >>> from recsys_accel import Popular
    >>> model = Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]})
    >>> evaluate(model, {"user": [1], "item": ["jam"]}, ["precision@5", "recall@5"])
    {'precision@5': 0.2, 'recall@5': 1.0}
    """
    parsed = {
        name: parse_metric(name) for name in ([metrics] if isinstance(metrics, str) else metrics)
    }
    if not parsed:
        raise SettingError("Give at least one metric, such as 'ndcg@10'.")
    server, test = model.server_, as_interactions(test)
    if min_value is not None:
        test = replace(test, times=None).binarize(min_value)
    # All relevant items count towards a user's total; only those that the model knows can be hit.
    relevant = np.diff(Histories(test.matrix()).preferences.indptr).astype(np.int64)
    findable = lists_of(Histories(test.onto(server.data.items).matrix()).preferences)
    unknown_items = relevant - (findable.stops - findable.starts)[:-1]

    k = max(metric.k for metric in parsed.values())
    groups, untested = _audiences(server, test, history)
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
    order = np.argsort(rows)
    per_user = dict(zip(parsed, np.concatenate(values, axis=1)[:, order], strict=True))
    return Evaluation(test.user_ids[rows[order]], per_user, counts)


def _audiences(
    server: Server, test: Interactions, history: Any
) -> tuple[list[tuple[Any, Audience]], int]:
    """Group the test users, by row, into folded-in and trained. Count who is not in the test."""
    trained = server.known_users(None)
    audiences = (
        [trained] if history is None else [server.new_users(as_interactions(history)), trained]
    )
    waiting = np.ones(len(test.users), dtype=bool)
    groups = []
    for audience in audiences:
        rows = test.users.match(audience.ids)
        here = (rows != ABSENT) & np.append(waiting, False)[rows]
        waiting[rows[here]] = False
        groups.append((rows[here], audience.take(here)))
    return groups, len(audiences[0].ids) - len(groups[0][0])


def _overlaps(some: Lists, others: Lists) -> Any:
    """Count the items that each list shares with its counterpart."""
    keys = keys_of(some)
    return np.bincount(keys[contains(keys_of(others), keys)] >> 32, minlength=len(some.starts))

"""Adding new events to those that a model holds."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.data.interactions import EVENT_DEFAULTS, Interactions

Positions = NDArray[np.intp]


def merge(old: Interactions, new: Interactions) -> Interactions:
    """Join two logs, whose ids meet by their text. New titles replace old ones.

    An event that the old log has already is left out. See ``_held_already``.
    """
    users, old_users, new_users = old.users.union(new.users)
    items, old_items, new_items = old.items.union(new.items)
    events: dict[str, Any] = {
        "user_codes": np.append(old_users[old.user_codes], new_users[new.user_codes]),
        "item_codes": np.append(old_items[old.item_codes], new_items[new.item_codes]),
    }
    for name in EVENT_DEFAULTS:
        if any(getattr(log, name) is not None for log in (old, new) if len(log)):
            events[name] = np.append(old.column(name), new.column(name))
    titles = None
    for log, places in ((old, old_items), (new, new_items)):
        if log.titles is not None:
            titles = np.full(len(items), None, object) if titles is None else titles
            titles[places[log.titles.astype(bool)]] = log.titles[log.titles.astype(bool)]
    joined = Interactions(users, items, titles=titles, **events)
    if len(held := _held_already(joined, len(old))):
        events = {name: np.delete(one, held) for name, one in events.items()}
        return replace(joined, **events)
    return joined


def with_mean_weights(*logs: Interactions) -> list[Interactions]:
    """Give a log without weights the mean of the other's, which a model of ratings counts as 1."""
    weights = next((log.weights for log in logs if log.weights is not None), None)
    if weights is None or not weights.any():
        return list(logs)
    usual = weights[weights > 0].mean()
    return [
        log if log.weights is not None else replace(log, weights=np.full(len(log), usual))
        for log in logs
    ]


def _held_already(log: Interactions, old: int) -> Positions:
    """Locate the events, from position ``old`` on, that repeat one before it.

    Two events are the same if user, item, time, value, flags and order id are. Where one of them
    has no order id, the rest must do, and without a time too nothing tells that they are the same.
    Identical events count one by one, so an order's two equal lines stay two.
    """
    if old == len(log) or (log.times is None and log.orders is None):
        return np.empty(0, np.intp)
    rows = _suspects(log, old)
    some = replace(log, **log.events(rows))
    is_old, times, orders = rows < old, some.column("times"), some.column("orders")
    # As float32, so that a value meets itself whichever precision each log has.
    values = some.column("values").astype(np.float32).view(np.int32)
    keys: list[NDArray[Any]] = [some.user_codes, some.item_codes, times.view(np.int64), values]
    keys += [flags for flags in (some.seen, some.hits) if flags is not None]

    has_order, is_dated = orders != 0, ~np.isnat(times)
    matched = _matches([*keys, orders], is_old, has_order)
    matched |= _matches(keys, is_old, ~matched & is_dated & ~(is_old & has_order))
    matched |= _matches(keys, is_old, ~matched & is_dated & (is_old == has_order))
    return rows[matched & ~is_old]


def _suspects(log: Interactions, old: int) -> Positions:
    """Locate the new events, and the old ones that share a user, an item and a period with some."""
    suspect = np.ones(len(log), dtype=bool)
    for index, codes in ((log.users, log.user_codes), (log.items, log.item_codes)):
        suspect &= (np.bincount(codes[old:], minlength=len(index)) > 0)[codes]
    if log.times is not None:
        suspect &= ~(log.times < np.fmin.reduce(log.times[old:]))
    return np.flatnonzero(suspect)


def _matches(keys: list[NDArray[Any]], is_old: Any, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Pair old and new events of equal keys one by one, and mark those that have a partner."""
    matched, rows = np.zeros(len(among), dtype=bool), np.flatnonzero(among)
    if is_old[rows].all() or not is_old[rows].any():
        return matched
    rows = rows[np.lexsort([key[rows] for key in keys])]
    starts = np.append(True, np.any([key[rows][1:] != key[rows][:-1] for key in keys], axis=0))
    group, is_old = starts.cumsum() - 1, is_old[rows]
    olds, news = np.bincount(group, is_old)[group], np.bincount(group, ~is_old)[group]
    place = np.arange(len(rows)) - np.flatnonzero(starts)[group]  # The old come first in a group.
    matched[rows] = np.where(is_old, place < news, place < 2 * olds)
    return matched

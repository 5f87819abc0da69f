"""Adding new events to a log."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.interactions import EVENT_DEFAULTS, Interactions

Positions = NDArray[np.int64]


class Merged(NamedTuple):
    """A joined log, and where the first log's users and items are in it."""

    log: Interactions
    users: Positions
    items: Positions


def merge(old: Interactions, new: Interactions) -> Merged:
    """Join two logs, whose ids meet by their text. New titles replace old ones.

    An event is left out if it has a time, and the old log has it with the same user, item, time
    and value. Identical events count one by one, so an order's two equal lines stay two.
    """
    (users, old_users, new_users), (items, old_items, new_items) = (
        _union(old.users, new.users),
        _union(old.items, new.items),
    )
    events: dict[str, Any] = {
        "user_codes": np.append(old_users[old.user_codes], new_users[new.user_codes]).astype(
            np.int32
        ),
        "item_codes": np.append(old_items[old.item_codes], new_items[new.item_codes]).astype(
            np.int32
        ),
    }
    for name in EVENT_DEFAULTS:
        if any(getattr(log, name) is not None for log in (old, new) if len(log)):
            events[name] = np.append(old.column(name), new.column(name))
    titles = None
    for log, places in ((old, old_items), (new, new_items)):
        if log.titles is not None:
            titles = np.full(len(items), None, object) if titles is None else titles
            titles[places[log.titles.astype(bool)]] = log.titles[log.titles.astype(bool)]
    joined = Interactions(users, items, titles=titles, also_seen=new.also_seen, **events)
    if len(held := _held_already(joined, len(old))):
        events = {name: np.delete(one, held) for name, one in events.items()}
        joined = replace(joined, **events)
    return Merged(joined, old_users, old_items)


def _union(old: IdIndex, new: IdIndex) -> tuple[IdIndex, Positions, Positions]:
    """Return all ids, and the places of both sets. They are integers only if all can be."""
    found = old.match(new.ids)
    added = [old.respell(one) for one in new.ids[found == ABSENT].tolist()]
    ids = old.ids.tolist() + added
    if old.is_text or any(isinstance(one, str) for one in added) or min(ids) < 0 < max(ids) >> 63:
        every = np.array(list(map(str, ids)), dtype=object)
    else:
        every = np.array(ids, np.uint64 if max(ids) >> 63 > 0 else np.int64)
    ordered, places = np.unique(every, return_inverse=True)
    found[found == ABSENT] = len(old) + np.arange(len(added))
    return IdIndex(ordered, old.role), places[: len(old)], places[found]


def _held_already(log: Interactions, old: int) -> Positions:
    """Locate the events, from position ``old`` on, that repeat one before it."""
    if log.times is None or not (dated := ~np.isnat(log.times))[old:].any():
        return np.empty(0, np.int64)
    rows = np.flatnonzero(dated & (log.times >= log.times[old:][dated[old:]].min()))
    # As float32, so that a value meets itself whichever precision each log has.
    keys = [
        one[rows]
        for one in (log.column("values"), log.times.view(np.int64), log.item_codes, log.user_codes)
    ]
    keys[0] = keys[0].astype(np.float32)
    order = np.lexsort(keys)
    rows, starts = (
        rows[order],
        np.append(True, np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)),
    )
    group = starts.cumsum() - 1
    earlier = np.bincount(group, rows < old)[group]  # They come first in their group.
    place = np.arange(len(rows)) - np.flatnonzero(starts)[group]
    return np.asarray(rows[(rows >= old) & (place < 2 * earlier)])

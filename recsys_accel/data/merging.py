"""Adding events to a log: new ones, and those that were only seen."""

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
    is_new: bool
    """Whether there is anything to learn, beside titles and what is seen of unknown ids."""


def merge(old: Interactions, new: Interactions, *, relative_weights: bool = False) -> Merged:
    """Join a model's log and a new one, whose ids meet by their text. New titles replace old ones.

    An event is left out if it has a time, and the old log has it with the same user, item, time,
    value and flags. Identical events count one by one, so an order's two equal lines stay two. If
    the old log was binarised, so are the new one and the result. With ``relative_weights``, a log
    without weights gets the mean of the other's, rather than 1.
    """
    weights = new.weights if old.weights is None else old.weights
    if relative_weights and weights is not None and weights.any():
        usual = weights[weights > 0].mean()
        old, new = (
            log if log.weights is not None else replace(log, weights=np.full(len(log), usual))
            for log in (old, new)
        )
    if old.binarized is not None and new.binarized is None:
        new = new.binarize(old.binarized if old.binarized > -np.inf and _has_ratings(new) else None)
    log, users, items = _join(old, new)
    if old.binarized is not None:
        log = replace(log.binarize(), binarized=old.binarized)
        if _is_rated(new):  # A new rating replaces the old one.
            values = log.column("values").copy()
            values[np.searchsorted(_keys(log), _keys_in(log, new))] = new.column("values")
            log = replace(log, values=values)
    seen = _all_seen(old, new)
    if seen is not None:  # A pair that has an event needs no other to be seen.
        seen = seen.take(~np.isin(_keys_in(log, seen), _keys(log)))
    is_new = (len(log), len(log.users), len(log.items)) != (
        len(old),
        len(old.users),
        len(old.items),
    )
    is_new |= seen is not None and bool((_keys_in(log, seen) >= 0).any())
    if old.binarized is not None and not is_new:
        before = old.by_pair()
        is_new = any((log.column(name) != before.column(name)).any() for name in ("values", "seen"))
    log = log if is_new else replace(old, titles=log.titles)
    return Merged(replace(log, also_seen=seen if seen else None), users, items, is_new)


def with_seen(log: Interactions, value: float) -> Interactions:
    """Add ``also_seen`` as events of this value. Those of unknown ids stay there, for an update."""
    if (seen := _all_seen(log)) is None:
        return log
    waiting = replace(seen.take(_keys_in(log, seen) < 0), titles=None, source=None)
    return replace(
        replace(log, also_seen=seen).including_seen(value), also_seen=waiting if waiting else None
    )


def _has_ratings(log: Interactions) -> bool:
    """Whether values are still to be held against a threshold, rather than already 0 and 1."""
    return log.values is not None and (_is_rated(log) or not np.isin(log.values, (0, 1)).all())


def _is_rated(log: Interactions) -> bool:
    return log.source is not None and log.source.has_ratings


def _all_seen(*logs: Interactions) -> Interactions | None:
    """Return what the logs have only seen, through any number of filters, as one log."""
    found = None
    for log in logs:
        while log.also_seen is not None:
            log = log.also_seen
            found = replace(log, also_seen=None) if not found else _join(found, log)[0]
    return found


def _keys(log: Interactions) -> Positions:
    return np.asarray(log.user_codes.astype(np.int64) << 32 | log.item_codes)


def _keys_in(log: Interactions, other: Interactions) -> Positions:
    """Return a number for each of another log's pairs under these ids; negative if it has none."""
    return (
        log.users.match(other.user_ids)[other.user_codes] << 32
        | log.items.match(other.item_ids)[other.item_codes]
    )


def _join(old: Interactions, new: Interactions) -> tuple[Interactions, Positions, Positions]:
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
    joined = Interactions(users, items, titles=titles, **events)
    if len(held := _held_already(joined, len(old))):
        events = {name: np.delete(one, held) for name, one in events.items()}
        joined = replace(joined, **events)
    return joined, old_users, old_items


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
    columns = [
        log.column("values").astype(np.float32),
        log.seen,
        log.hits,
        log.times.view(np.int64),
        _keys(log),
    ]
    keys = [one[rows] for one in columns if one is not None]
    order = np.lexsort(keys)
    rows, starts = (
        rows[order],
        np.append(True, np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)),
    )
    group = starts.cumsum() - 1
    earlier = np.bincount(group, rows < old)[group]  # They come first in their group.
    place = np.arange(len(rows)) - np.flatnonzero(starts)[group]
    return np.asarray(rows[(rows >= old) & (place < 2 * earlier)])

"""The steps that reduce a log's events to preferences, and the trail that they leave.

A reduced log remembers its ``Origin``, so that a model can keep the events themselves and take the
same steps again when more arrive.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import DataError

if TYPE_CHECKING:
    from recsys_accel.data.interactions import Interactions

type Mask = NDArray[np.bool_]
type Places = NDArray[np.signedinteger[Any]]
"""For each event, the row of a reduced log that stands for it, or one of the marks below."""

SEEN = -1
"""Its pair has no row, but the item stays off the user's lists."""
IGNORED = -2
"""Its pair has no row, and counts for nothing."""
DROPPED = -3
"""Neither of those, so a part of the reduced log has no need of it."""
_JOINS: dict[str, np.ufunc] = {"times": np.fmin, "seen": np.logical_or, "hits": np.logical_or}


@dataclass(frozen=True)
class Binarize:
    """One event a pair: 1 for a preference, and else 0. See ``Interactions.binarize``."""

    min_value: float | None = None

    def apply(self, log: "Interactions") -> tuple["Interactions", Places]:
        """Return the reduced log, and the places of this one's events."""
        order, last = log.pair_order()
        is_single = bool(last.all())
        pairs = log.events(order if is_single else _chosen(order, last))
        # Each pair is first judged by one event. Only repeated ones need more work and memory.
        liked = self._liked(replace(log, **pairs), np.ones(len(pairs["user_codes"]), dtype=bool))
        pairs |= {"values": None, "weights": None, "orders": None}
        if not is_single:
            repeated = ~(last & np.append(True, last[:-1]))
            some = replace(log, **log.events(_chosen(order, repeated)))
            ends, rows = last[repeated], repeated[last]
            liked[rows] = self._liked(some, ends)
            for name in _JOINS.keys() & pairs.keys():
                pairs[name] = pairs[name].copy()
                pairs[name][rows] = _by_pair(_JOINS[name], getattr(some, name), ends)
        places = _numbers(len(log), DROPPED)
        places[order] = np.cumsum(last, dtype=places.dtype) - last
        pairs["values"] = liked.astype(np.float32)
        return replace(log, **pairs), places

    def _liked(self, ordered: "Interactions", last: Mask) -> Mask:
        """Judge each pair of a log that is in the order of pairs."""
        if ordered.has_ratings and not last.all():
            ordered, last = replace(ordered, **ordered.events(ordered.latest())), last[last]
        liked = (ordered.amounts() if last.all() else ordered.matrix().data) > 0
        if self.min_value is not None:
            liked &= _by_pair(np.logical_or, _reaches(ordered, self.min_value), last)
        return np.asarray(liked)


@dataclass(frozen=True)
class AtLeast:
    """Only the events of at least a value, which they keep. ``None`` keeps all."""

    min_value: float | None = None
    keep_seen: bool = True

    def apply(self, log: "Interactions") -> tuple["Interactions", Places]:
        """Return the reduced log, and the places of this one's events."""
        if self.min_value is None:
            return log, new_rows(slice(None), len(log))
        reached = _reaches(log, self.min_value)
        pair = log.pairs()[1]
        if log.has_ratings:  # A later rating withdraws a like.
            reached &= reached[log.latest()][pair]
        return log.take(reached), _marked(reached, pair, SEEN if self.keep_seen else IGNORED)


@dataclass(frozen=True)
class Core:
    """Only users and items with enough distinct pairs, dropped in turn until both counts hold."""

    min_user_count: int
    min_item_count: int

    def apply(self, log: "Interactions") -> tuple["Interactions", Places]:
        """Return the reduced log, and the places of this one's events."""
        users, items = log.matrix().tocoo().coords
        while True:
            active = np.bincount(users, minlength=len(log.users)) >= self.min_user_count
            common = np.bincount(items, minlength=len(log.items)) >= self.min_item_count
            kept = active[users] & common[items]
            if kept.all():
                rows = active[log.user_codes] & common[log.item_codes]
                return log.take(rows), new_rows(rows, len(log))
            users, items = users[kept], items[kept]


@dataclass(frozen=True)
class WithValues:
    """Only the events whose value is not NaN, which marks an item that was only seen."""

    def apply(self, log: "Interactions") -> tuple["Interactions", Places]:
        """Return the reduced log, and the places of this one's events."""
        valued = ~np.isnan(log.column("values"))
        return log.take(valued), _marked(valued, log.pairs()[1], SEEN)


type Step = Binarize | AtLeast | Core | WithValues


def on_values(steps: tuple[Step, ...]) -> tuple[Binarize | AtLeast, ...]:
    """Return the steps that judge values."""
    return tuple(step for step in steps if isinstance(step, Binarize | AtLeast))


def threshold_of(steps: tuple[Step, ...]) -> float | None:
    """Return the least value of an event that passes. After ``Binarize``, values are its own."""
    least = []
    for step in on_values(steps):
        if step.min_value is not None:
            least.append(step.min_value)
        if isinstance(step, Binarize):
            break
    return max(least, default=None)


class Origin(NamedTuple):
    """The events that a log was reduced from, and how."""

    events: "Interactions"
    steps: tuple[Step, ...]
    places: Places

    @property
    def has_seen(self) -> bool:
        """Whether some events are ``SEEN``."""
        may_have = any(isinstance(step, AtLeast | WithValues) for step in self.steps)
        return may_have and bool((self.places == SEEN).any())

    def then(self, places: Places) -> "Origin":
        """Follow the reduced log's rows to their next places."""
        marks = np.array([DROPPED, IGNORED, SEEN], places.dtype)  # A mark indexes itself.
        return self._replace(places=np.append(places, marks)[self.places])

    def part(self, chosen: Places) -> "Origin":
        """Return the origin of some of the reduced log's rows, from their places among those.

        Least counts held for the whole and need not hold for a part, so they end here.
        """
        places = self.then(chosen).places
        kept = places != DROPPED
        steps = tuple(step for step in self.steps if not isinstance(step, Core))
        return Origin(self.events.take(kept), steps, places[kept])

    def without(self, unwanted: Mask) -> "Origin":
        """Drop those of the events without a row that a mask marks."""
        return self._replace(places=np.where(unwanted & (self.places < 0), DROPPED, self.places))

    def forgetting_seen(self) -> "Origin":
        """Let nothing that a step took out count as seen."""
        steps = tuple(
            replace(step, keep_seen=False) if isinstance(step, AtLeast) else step
            for step in self.steps
        )
        return Origin(self.events, steps, np.where(self.places == SEEN, IGNORED, self.places))


def new_rows(rows: NDArray[Any] | slice, count: int) -> Places:
    """Return the places of ``count`` events among those chosen by mask or position."""
    places = _numbers(count, DROPPED)
    places[rows] = np.arange(len(places[rows]), dtype=places.dtype)
    return places


def _numbers(count: int, filler: int) -> Places:
    return np.full(count, filler, np.int32 if count < 2**31 else np.int64)


def _marked(kept: Mask, pair: NDArray[np.intp], mark: int) -> Places:
    """Return the places of the events that are kept, and a mark for pairs that keep none."""
    places = new_rows(kept, len(kept))
    survives = np.zeros(len(kept), dtype=bool)
    survives[pair[kept]] = True
    places[~survives[pair]] = mark
    return places


def _chosen(order: NDArray[Any] | slice, mask: Mask) -> NDArray[Any]:
    """Return those rows of an order that a mask marks. A slice is the log's own order."""
    return mask if isinstance(order, slice) else order[mask]


def _by_pair(join: np.ufunc, column: NDArray[Any], last: Mask) -> Any:
    """Join the entries of each pair, in a column in the order of pairs."""
    if last.all():
        return column
    return join.reduceat(column, np.flatnonzero(np.append(True, last[:-1])))


def _reaches(log: "Interactions", min_value: float) -> Mask:
    if log.values is None:
        raise DataError(
            "min_value needs values, and this data has none. Name their column with value=."
        )
    # A 0.7 that was once float32 lies a little under the float64 one.
    with np.errstate(over="ignore"):
        return np.asarray(log.values >= min(min_value, float(np.float32(min_value))))

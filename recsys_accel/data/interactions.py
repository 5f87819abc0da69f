"""The log of who did what, which every model trains on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.threads import copied, extent, map_blocks
from recsys_accel.checks import check_integer, check_number
from recsys_accel.data.columns import Column
from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.pairs import are_rising, order_of_pairs, places_of, row_starts, summed
from recsys_accel.data.reductions import AtLeast, Binarize, Core, Origin, Step, new_rows, on_values
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError
from recsys_accel.files import Guards
from recsys_accel.machine import require_memory

if TYPE_CHECKING:
    import pandas as pd

MOST_IDS = 2**31 - 1
_ID_BYTES = 48  # For the id, and for the offsets and counts that any model keeps of it.
EVENT_DEFAULTS = {
    "values": np.float32(1),
    "times": np.datetime64("NaT", "us"),
    "weights": np.float32(1),
    "seen": np.True_,
    "hits": np.True_,
    "orders": np.uint64(0),
}
"""What an event counts as in a log without the field."""
EVENT_FIELDS = ("user_codes", "item_codes", *EVENT_DEFAULTS)
"""The fields with one entry an event."""
_KIND = "recsys_accel_values"
"""In the ``attrs`` of a pandas frame, says whether its column ``value`` has ratings or likes."""


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """An immutable log of user, item and optional value, time and weight, under your own ids.

    Make one with ``read``, ``from_frame`` or ``from_sparse``.

    >>> data = Interactions.from_frame({"user": ["a", "a", "b"], "item": [7, 7, 9]})
    >>> len(data), data.item_ids.tolist(), data.to_sparse().toarray().tolist()
    (3, [7, 9], [[2.0, 0.0], [0.0, 1.0]])
    """

    users: IdIndex
    items: IdIndex
    user_codes: NDArray[np.int32]
    """Each event's position in ``users``."""
    item_codes: NDArray[np.int32]
    values: NDArray[np.floating[Any]] | None = None
    times: NDArray[np.datetime64] | None = None
    """In microseconds, UTC."""
    weights: NDArray[np.floating[Any]] | None = None
    titles: NDArray[np.object_] | None = None
    """A string or ``None`` for each of ``item_ids``."""
    source: Source | None = None
    seen: NDArray[np.bool_] | None = None
    """Whether each event keeps its item off the user's lists. By default all do."""
    hits: NDArray[np.bool_] | None = None
    """Whether each event, in a test part, can make its pair relevant. By default all can."""
    orders: NDArray[np.uint64] | None = None
    """A hash of each event's order or event id, which tells it from a like one. 0 for none."""
    hides_repeats: bool = False
    """Whether this is a test part that no repeat of a training pair could get into."""
    origin: Origin | None = field(default=None, init=False)
    """After ``filter`` or ``binarize``. A copy by ``replace`` is a log of its own, and has none."""

    def __post_init__(self) -> None:
        for one in fields(self):
            if isinstance(array := getattr(self, one.name), np.ndarray):
                array.flags.writeable = False

    @staticmethod
    def from_frame(
        frame: Any,
        user: Column | None = None,
        item: Column | None = None,
        value: Column | None = None,
        time: Column | None = None,
        weight: Column | None = None,
        *,
        title: Column | None = None,
        order: Column | None = None,
        layout: str = "events",
        missing: float | None = None,
        time_format: str | None = None,
        decimal: str | None = None,
        event: Column | None = None,
        event_weights: Mapping[Any, float] | None = None,
        seen_events: str | Collection[Any] | None = None,
        hit_events: str | Collection[Any] | None = None,
    ) -> "Interactions":
        """Take a pandas, Polars or Arrow frame, or a dict of columns, with ``read``'s options."""
        options = dict(locals())
        from recsys_accel.data.reading.frames import from_frame
        from recsys_accel.data.reading.options import Options

        return _as_noted(from_frame(frame, Options.of(options)), frame)

    @staticmethod
    def from_sparse(matrix: Any) -> "Interactions":
        """Copy a SciPy matrix of users by items. The ids are all its row and column numbers."""
        if not sparse.issparse(matrix) or matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise DataError(
                f"Expected a SciPy sparse matrix of users by items, not {matrix!r:.80}."
            )
        if max(matrix.shape) > MOST_IDS:
            raise DataError(
                f"A matrix has at most {MOST_IDS:,} rows or columns, not {matrix.shape}."
            )
        require_memory(
            _ID_BYTES * sum(matrix.shape),
            f"A matrix of the shape {matrix.shape}, whose every row and column is an id,",
            "If most are empty, give a frame of its entries' rows and columns instead.",
        )
        matrix = matrix if matrix.format == "csr" else matrix.tocoo(copy=False)
        rows, columns = places_of(matrix)
        kind = np.float32 if matrix.dtype == np.float32 else np.float64
        values = copied(matrix.data[: len(rows)], kind)
        if not np.isfinite(extent(values)).all():
            at = np.isfinite(values).argmin()
            raise DataError(f"The matrix holds {values[at]} at ({rows[at]}, {columns[at]}).")
        return Interactions(
            IdIndex(np.arange(matrix.shape[0]), "user"),
            IdIndex(np.arange(matrix.shape[1]), "item"),
            rows,
            columns,
            values,
        )

    def __len__(self) -> int:
        return len(self.user_codes)

    def __repr__(self) -> str:
        extras = [
            name
            for name in ("values", "times", "weights", "titles")
            if getattr(self, name) is not None
        ]
        counts = f"{len(self):,} events, {len(self.users):,} users, {len(self.items):,} items"
        return f"Interactions({counts}{'; with ' * bool(extras)}{', '.join(extras)})"

    @property
    def user_ids(self) -> NDArray[Any]:
        """The distinct users, ascending: the rows of ``to_sparse``."""
        return self.users.ids

    @property
    def item_ids(self) -> NDArray[Any]:
        """The distinct items, ascending: the columns of ``to_sparse``."""
        return self.items.ids

    @property
    def has_ratings(self) -> bool:
        """Whether the values are ratings, of which a pair's latest replaces the others."""
        return self.values is not None and self.source is not None and self.source.has_ratings

    @cached_property
    def has_only_marks(self) -> bool:
        """Whether the values say no more than yes or no."""
        values = self.values
        return values is None or not ((values != 0) & (values != 1) & (values == values)).any()

    @property
    def guards(self) -> Guards:
        """What keeps other users from the file that the log was read from."""
        return frozenset() if self.source is None else self.source.guards

    @property
    def steps(self) -> tuple[Step, ...]:
        """The reductions that led to this log."""
        return () if self.origin is None else self.origin.steps

    def to_pandas(self) -> "pd.DataFrame":
        """Return ``user``, ``item`` and any of ``value``, ``time``, ``weight`` and ``title``.

        The frame's ``attrs`` say if the values are ratings or likes, so that they remain those.
        """
        import pandas as pd

        columns = {
            "user": self.user_ids[self.user_codes],
            "item": self.item_ids[self.item_codes],
            "value": self.values,
            "time": self.times,
            "weight": self.weights,
            "title": None if self.titles is None else self.titles[self.item_codes],
        }
        frame = pd.DataFrame({name: one for name, one in columns.items() if one is not None})
        if any(isinstance(step, Binarize) for step in self.steps):
            frame.attrs[_KIND] = "likes"
        elif self.has_ratings and not on_values(self.steps):
            frame.attrs[_KIND] = "ratings"
        return frame

    def to_sparse(self) -> sparse.csr_array:
        """Return a new matrix of users by items, with each pair's sum of value times weight.

        An event without a value counts 1. A sum of 0 is stored.
        """
        return self.matrix().astype(np.float64, copy=True)

    def column(self, name: str) -> NDArray[Any]:
        """Return one of the events' optional fields or, if the log lacks it, its default."""
        own = getattr(self, name)
        return np.full(len(self), EVENT_DEFAULTS[name]) if own is None else np.asarray(own)

    def amounts(self) -> NDArray[Any]:
        """Return each event's value times its weight."""
        values = self.column("values")
        return values if self.weights is None else values * self.weights

    def onto(self, items: IdIndex, users: IdIndex | None = None) -> "Interactions":
        """Return the log under a model's items, and any such users, without events of others."""
        users = self.users if users is None else users
        codes: dict[str, Any] = {
            name: index.match(own.ids).astype(np.int32)[getattr(self, name)]
            for name, own, index in (
                ("user_codes", self.users, users),
                ("item_codes", self.items, items),
            )
            if not index.equals(own)
        }
        titles = self.titles
        if titles is not None and "item_codes" in codes:
            known, titles = items.match(self.item_ids), np.full(len(items), None, object)
            titles[known[known != ABSENT]] = np.asarray(self.titles)[known != ABSENT]
        log = replace(self, users=users, items=items, titles=titles, **codes)
        kept = np.logical_and.reduce([one != ABSENT for one in codes.values()])
        return log if kept.all() else replace(log, **log.events(kept))

    def matrix(self) -> sparse.csr_array:
        """Return ``to_sparse`` for reading only: it may share this log's memory."""
        users, codes = self.user_codes, self.item_codes
        shape = (len(self.users), len(self.items))
        if not are_rising(users, codes):
            is_plain = self.values is None and self.weights is None
            return summed(None if is_plain else self.amounts(), users, codes, shape)
        return sparse.csr_array((self.amounts(), codes, row_starts(users, shape[0])), shape)

    def pairs(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Number the distinct pairs in the matrix's order. Return their users, and each event's."""
        order, last = self.pair_order()
        numbers = np.empty(len(self), np.intp)
        numbers[order] = np.cumsum(last) - last
        return self.user_codes[order][last].astype(np.int64), numbers

    def latest(self) -> NDArray[Any] | slice:
        """Locate each pair's last event, by time and then by row, in the matrix's order."""
        order, last = self.pair_order()
        if last.all():
            return order
        order = np.arange(len(self)) if isinstance(order, slice) else order
        if self.times is not None:
            repeated = np.flatnonzero(~(last & np.append(True, last[:-1])))
            events, numbers = order[repeated], np.flatnonzero(last).searchsorted(repeated)
            ranks = np.unique(self.times.view(np.int64)[events], return_inverse=True)[1]
            keys = numbers * len(events) + ranks
            # An event without a time comes after the rows above it.
            keys = np.where(np.isnat(self.times[events]), np.maximum.accumulate(keys), keys)
            order[repeated] = events[np.argsort(keys, kind="stable")]
        return order[last]

    def pair_order(self) -> tuple[NDArray[Any] | slice, NDArray[np.bool_]]:
        """Return the rows by user, item and position. In that order, mark each pair's last."""
        return order_of_pairs(self.user_codes, self.item_codes, (len(self.users), len(self.items)))

    def by_pair(self) -> "Interactions":
        """Return the events in the matrix's order, in which later work on them is quicker."""
        if isinstance(order := self.pair_order()[0], slice):
            return self
        origin = self.origin and self.origin.then(new_rows(order, len(self)))
        return replace(self, **self.events(order)).coming_from(origin)

    def take(self, rows: NDArray[Any]) -> "Interactions":
        """Return some events, by mask or position, under only the ids that they use."""
        events = self.events(rows)
        users, events["user_codes"], _ = self.users.compact(events["user_codes"])
        items, events["item_codes"], kept = self.items.compact(events["item_codes"])
        titles = None if self.titles is None else self.titles[kept]
        part = replace(self, users=users, items=items, titles=titles, **events)
        if self.origin is None:
            return part
        chosen = new_rows(rows, len(self))
        if np.count_nonzero(chosen >= 0) < len(part):  # No reduction gives a row twice.
            return part.reduced(AtLeast()) if on_values(self.steps) else part
        return part.coming_from(self.origin.part(chosen))

    def filter(
        self,
        min_value: float | None = None,
        min_user_count: int | None = None,
        min_item_count: int | None = None,
        *,
        keep_seen: bool = True,
    ) -> "Interactions":
        """Keep events of at least ``min_value``, then users and items with enough distinct pairs.

        Users and items are dropped in turn until both counts hold. What a user rated under
        ``min_value`` still counts as seen, unless ``keep_seen`` is false.
        """
        data = self
        if min_value is not None:
            check_number("min_value", min_value)
            data = data.reduced(AtLeast(float(min_value)))
        if not keep_seen and data.origin is not None:
            data = data.coming_from(data.origin.forgetting_seen())
        if min_user_count is None and min_item_count is None:
            return data
        users, items = (1 if one is None else one for one in (min_user_count, min_item_count))
        check_integer("min_user_count", users, least=0)
        check_integer("min_item_count", items, least=0)
        return data.reduced(Core(int(users), int(items)))

    def binarize(self, min_value: float | None = None) -> "Interactions":
        """Return one event a pair, at its first time: 1 for a preference, 0 for one only seen.

        A preference sums to more than 0 and, with ``min_value``, has an event of at least that.
        Of ratings, only the latest counts.
        """
        if min_value is not None:
            check_number("min_value", min_value)
        return self.reduced(Binarize(None if min_value is None else float(min_value)))

    def reduced(self, *steps: Step) -> "Interactions":
        """Take some steps, and remember where the log came from."""
        log = self
        for step in steps:
            result, places = step.apply(log.coming_from(None))
            origin = Origin(log, (), places) if log.origin is None else log.origin.then(places)
            log = result.coming_from(origin._replace(steps=(*origin.steps, step)))
        return log

    def coming_from(self, origin: Origin | None) -> "Interactions":
        """Return these events with an origin, or with none."""
        log = replace(self)
        object.__setattr__(log, "origin", origin)
        return log

    def unreduced(self) -> "Interactions":
        """Return the events as they were before any ``filter`` or ``binarize``."""
        return self if self.origin is None else self.origin.events

    def has_the_events_of(self, other: "Interactions") -> bool:
        """Whether two logs are equal, row by row, but for their titles."""
        mine, theirs = self.events(), other.events()
        return (
            self.users.equals(other.users)
            and self.items.equals(other.items)
            and len(self) == len(other)
            and all(
                np.array_equal(self.column(name), other.column(name), equal_nan=True)
                for name in mine | theirs
            )
        )

    def events(self, rows: NDArray[Any] | slice = slice(None)) -> dict[str, Any]:
        """Return the fields that have an entry an event, for some events or all."""
        columns = {name: one for name in EVENT_FIELDS if (one := getattr(self, name)) is not None}
        if isinstance(rows, slice) or rows.dtype == bool:
            return {name: one[rows] for name, one in columns.items()}
        return {name: map_blocks(one.take, rows, one.dtype) for name, one in columns.items()}


def _as_noted(log: Interactions, frame: Any) -> Interactions:
    """Keep the kind of values that ``to_pandas`` noted in a frame."""
    if log.source is None or log.source.columns.get("value") != "value":
        return log
    if _kind_of(frame) != "ratings" or "event" in log.source.columns:
        return log
    return replace(log, source=replace(log.source, has_ratings=True))


def holds_likes(frame: Any) -> bool:
    """Whether a frame came from ``to_pandas`` of a binarised log."""
    return bool(_kind_of(frame) == "likes")


def _kind_of(frame: Any) -> Any:
    notes = getattr(frame, "attrs", None)
    return notes.get(_KIND) if isinstance(notes, dict) else None


def as_interactions(data: Any) -> Interactions:
    """Accept ``Interactions``, a SciPy matrix or a data frame."""
    if isinstance(data, Interactions):
        return data
    return (
        Interactions.from_sparse(data) if sparse.issparse(data) else Interactions.from_frame(data)
    )

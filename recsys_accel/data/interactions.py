"""The log of who did what, which every model trains on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends.threads import copied, extent
from recsys_accel.checks import check_integer, check_number
from recsys_accel.data.columns import Column
from recsys_accel.data.ids import ABSENT, IdIndex
from recsys_accel.data.pairs import are_rising, places_of, row_starts, sort_pairs, summed
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError

if TYPE_CHECKING:
    import pandas as pd
from recsys_accel.machine import require_memory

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
    also_seen: "Interactions | None" = None
    """Events that ``filter(min_value=)`` took out. Ranking models do not recommend them."""
    source: Source | None = None
    seen: NDArray[np.bool_] | None = None
    """Whether each event keeps its item off the user's lists. By default all do."""
    hits: NDArray[np.bool_] | None = None
    """Whether each event, in a test part, can make its pair relevant. By default all can."""
    orders: NDArray[np.uint64] | None = None
    """A hash of each event's order or event id, which tells it from a like one. 0 for none."""
    binarized: float | None = None
    """After ``binarize``, its ``min_value`` or minus infinity, so that updates can do the same."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(array := getattr(self, field.name), np.ndarray):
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

        return from_frame(frame, Options.of(options))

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

    def to_pandas(self) -> "pd.DataFrame":
        """Return ``user``, ``item`` and any of ``value``, ``time``, ``weight`` and ``title``."""
        import pandas as pd

        columns = {
            "user": self.user_ids[self.user_codes],
            "item": self.item_ids[self.item_codes],
            "value": self.values,
            "time": self.times,
            "weight": self.weights,
            "title": None if self.titles is None else self.titles[self.item_codes],
        }
        return pd.DataFrame({name: one for name, one in columns.items() if one is not None})

    def to_sparse(self) -> sparse.csr_array:
        """Return a new matrix of users by items, with each pair's sum of value times weight.

        An event without a value counts 1. A sum of 0 is stored.
        """
        return self.matrix().astype(np.float64, copy=True)

    def column(self, name: str) -> NDArray[Any]:
        """Return one of the events' optional fields or, if the log lacks it, its default."""
        own = getattr(self, name)
        return np.full(len(self), EVENT_DEFAULTS[name]) if own is None else np.asarray(own)

    def onto(self, items: IdIndex) -> "Interactions":
        """Return the log under a model's items, without events of others. All users stay."""
        codes = items.match(self.item_ids).astype(np.int32)[self.item_codes]
        events = self.events(codes != ABSENT) | {"item_codes": codes[codes != ABSENT]}
        return replace(self, items=items, titles=None, **events)

    def matrix(self) -> sparse.csr_array:
        """Return ``to_sparse`` for reading only: it may share this log's memory."""
        users, codes, amounts = self.user_codes, self.item_codes, self.values
        if self.weights is not None:
            amounts = self.column("values") * self.weights
        shape = (len(self.users), len(self.items))
        if not are_rising(users, codes):
            return summed(amounts, users, codes, shape)
        amounts = self.column("values") if amounts is None else amounts
        return sparse.csr_array((amounts, codes, row_starts(users, shape[0])), shape)

    def pairs(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Number the distinct pairs in the matrix's order. Return their users, and each event's."""
        order, last = self._by_pair()
        numbers = np.empty(len(self), np.intp)
        numbers[order] = np.cumsum(last) - last
        return self.user_codes[order[last]].astype(np.int64), numbers

    def latest(self) -> NDArray[Any] | slice:
        """Locate each pair's last event, by time and then by row, in the matrix's order."""
        if are_rising(self.user_codes, self.item_codes):
            return slice(None)
        order, last = self._by_pair()
        if self.times is not None and not last.all():
            repeated = np.flatnonzero(~(last & np.append(True, last[:-1])))
            events, numbers = order[repeated], np.flatnonzero(last).searchsorted(repeated)
            ranks = np.unique(self.times.view(np.int64)[events], return_inverse=True)[1]
            keys = numbers * len(events) + ranks
            # An event without a time comes after the rows above it.
            keys = np.where(np.isnat(self.times[events]), np.maximum.accumulate(keys), keys)
            order[repeated] = events[np.argsort(keys, kind="stable")]
        return order[last]

    def by_pair(self) -> "Interactions":
        """Return the events in the matrix's order, in which later work on them is quicker."""
        return replace(self, **self.events(self._by_pair()[0]))

    def _by_pair(self) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        shape = (len(self.users), len(self.items))
        events, last = sort_pairs(self.user_codes, self.item_codes, shape)
        return events.data, last

    def take(self, rows: NDArray[Any]) -> "Interactions":
        """Return some events, by mask or position, under only the ids that they use."""
        events = self.events(rows)
        users, events["user_codes"], _ = self.users.compact(events["user_codes"])
        items, events["item_codes"], kept = self.items.compact(events["item_codes"])
        titles = None if self.titles is None else self.titles[kept]
        return replace(self, users=users, items=items, titles=titles, **events)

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
        data = self if keep_seen else replace(self, also_seen=None)
        if min_value is not None:
            reached = self._reaches(min_value)
            if keep_seen and not reached.all():
                users, pair = self.pairs()
                kept = np.bincount(pair[reached], minlength=len(users)) > 0
                data = replace(data, also_seen=self.take(~kept[pair]))
            data = data.take(reached)
        if min_user_count is None and min_item_count is None:
            return data
        return data._core(
            *(1 if count is None else count for count in (min_user_count, min_item_count))
        )

    def binarize(self, min_value: float | None = None) -> "Interactions":
        """Return one event a pair, at its first time: 1 for a preference, 0 for one only seen.

        A preference sums to more than 0 and, with ``min_value``, has an event of at least that.
        In a column of ratings, that must be the latest.
        """
        pairs = self.matrix().tocoo()
        liked, times = pairs.data > 0, None
        flags: dict[str, Any] = {
            name: one for name in ("seen", "hits") if (one := getattr(self, name)) is not None
        }
        if min_value is not None or self.times is not None or flags:
            _, pair = self.pairs()
            flags = {
                name: np.bincount(pair[one], minlength=len(liked)) > 0
                for name, one in flags.items()
            }
            if min_value is not None:
                liked &= np.bincount(pair[self._reaches(min_value)], minlength=len(liked)) > 0
            if self.times is not None:
                times = np.full(len(liked), "NaT", self.times.dtype)
                times[pair] = self.times
                repeated = (np.bincount(pair) > 1)[pair]  # `at` is slow on dates.
                np.fmin.at(times, pair[repeated], self.times[repeated])
        return replace(
            self,
            user_codes=pairs.row.astype(np.int32),
            item_codes=pairs.col.astype(np.int32),
            values=liked.astype(np.float32),
            times=times,
            weights=None,
            orders=None,
            binarized=max(
                -np.inf if one is None else float(one) for one in (min_value, self.binarized)
            ),
            **flags,
        )

    def including_seen(self, value: float = 0.0) -> "Interactions":
        """Return the log with ``also_seen`` added as events of this value, within the same ids."""
        if self.also_seen is None:
            return self
        seen = self.also_seen.including_seen()
        users = self.users.match(seen.user_ids).astype(np.int32)[seen.user_codes]
        items = self.items.match(seen.item_ids).astype(np.int32)[seen.item_codes]
        added: dict[str, Any] = {
            "user_codes": users,
            "item_codes": items,
            "values": np.full(len(seen), value),
        }
        known = (users != ABSENT) & (items != ABSENT)
        events: dict[str, Any] = {
            name: np.concatenate(
                [own, (added[name] if name in added else seen.column(name))[known]]
            )
            for name, own in self.events().items()
        }
        return replace(self, also_seen=None, **events)

    def events(self, rows: NDArray[Any] | slice = slice(None)) -> dict[str, Any]:
        """Return the fields that have an entry an event, for some events or all."""
        return {
            name: one[rows] for name in EVENT_FIELDS if (one := getattr(self, name)) is not None
        }

    def _reaches(self, min_value: float) -> NDArray[np.bool_]:
        check_number("min_value", min_value)
        if self.values is None:
            raise DataError(
                "min_value needs values, and this data has none. Name their column with value=."
            )
        reached = self.values >= float(min_value)
        if self.source is not None and self.source.has_ratings:  # A later rating withdraws a like.
            latest = reached[self.latest()]
            return reached if len(latest) == len(self) else reached & latest[self.pairs()[1]]
        return reached

    def _core(self, min_user_count: int, min_item_count: int) -> "Interactions":
        check_integer("min_user_count", min_user_count, least=0)
        check_integer("min_item_count", min_item_count, least=0)
        users, items = self.matrix().tocoo().coords
        while True:
            active = np.bincount(users, minlength=len(self.users)) >= min_user_count
            common = np.bincount(items, minlength=len(self.items)) >= min_item_count
            kept = active[users] & common[items]
            if kept.all():
                return self.take(active[self.user_codes] & common[self.item_codes])
            users, items = users[kept], items[kept]


def as_interactions(data: Any) -> Interactions:
    """Accept ``Interactions``, a SciPy matrix or a data frame."""
    if isinstance(data, Interactions):
        return data
    return (
        Interactions.from_sparse(data) if sparse.issparse(data) else Interactions.from_frame(data)
    )

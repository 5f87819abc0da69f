"""Ways to divide a log into a training part and a test part.

The parts add up to the whole, and each has only the ids that it uses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import DataError

__all__ = ["by_time", "by_user", "held_out_users", "k_fold", "leave_last", "random"]

Parts = tuple[Interactions, Interactions]


def random(data: Any, test_fraction: float = 0.2, seed: int = 0) -> Parts:
    """Hold out a random share of all pairs, which may take all of a user's or an item's.

    A repeated pair stays on one side. The order of the rows makes no difference.
    """
    data = as_interactions(data)
    check_number("test_fraction", test_fraction, 0, 1, strict=True)
    lots, pairs = _lots(data, seed)
    return _divide(
        data,
        lots < min(round(pairs * test_fraction), pairs - 1),
        f"too few pairs ({pairs:,}) for test_fraction={test_fraction:g}",
    )


def k_fold(data: Any, folds: int = 5, seed: int = 0) -> Sequence[Parts]:
    """Deal the pairs at random into ``folds`` test parts, each with the rest for training.

    A repeated pair stays in one part. A fold is made when it is asked for, to spare memory.
    """
    data = as_interactions(data)
    check_integer("folds", folds, least=2)
    lots, pairs = _lots(data, seed)
    if pairs < folds:
        raise DataError(f"{folds:,} folds need as many pairs, and the data has {pairs:,}.")
    return _Folds(data, lots % int(folds), int(folds))


@dataclass(frozen=True, eq=False, repr=False)
class _Folds(Sequence[Parts]):
    _data: Interactions
    _fold_of: NDArray[np.int64]
    _count: int

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"{self._count} folds of {self._data}"

    def __getitem__(self, at: Any) -> Any:
        if isinstance(chosen := range(self._count)[at], range):
            return [self[one] for one in chosen]
        return _divide(self._data, self._fold_of == chosen, "the fold is empty")


def by_user(data: Any, test_fraction: float = 0.2, seed: int = 0) -> Parts:
    """Hold out a random share of each user's items, rounded to the nearest count.

    A repeated pair stays on one side. Every user keeps an item for training, so those with too
    few stay there whole. The order of the rows makes no difference.
    """
    data = as_interactions(data)
    check_number("test_fraction", test_fraction, 0, 1, strict=True)
    check_integer("seed", seed, least=0)
    users, pair = data.pairs()
    lots = np.random.default_rng(seed).integers(2**32, size=len(users))
    from_end, lengths = _places(users, np.argsort(users << 32 | lots, kind="stable"))
    held = from_end < _held_counts(lengths, test_fraction)
    return _divide(data, held[pair], "no user has enough items")


def held_out_users(
    data: Any, users: float = 0.2, test_fraction: float = 0.2, seed: int = 0
) -> tuple[Interactions, Interactions, Interactions]:
    """Keep some users out of training altogether, and return ``(train, history, test)``.

    ``users`` is their share, or as an integer their number. They are drawn from those with enough
    items for ``by_user`` to divide into a history, from which they are folded in, and a test part.
    """
    data = as_interactions(data)
    check_number("test_fraction", test_fraction, 0, 1, strict=True)
    check_integer("seed", seed, least=0)
    if isinstance(users, Integral):
        check_integer("users", users)
    else:
        check_number("users", users, 0, 1, strict=True)
    count = int(users) if isinstance(users, Integral) else max(1, round(users * len(data.users)))
    eligible = np.flatnonzero(_held_counts(np.bincount(data.pairs()[0]), test_fraction) > 0)
    if count > min(len(eligible), len(data.users) - 1):
        raise DataError(
            f"Cannot hold out {count:,} of {len(data.users):,} users: "
            f"{len(eligible):,} have enough items to divide, and one must stay for training."
        )
    held = np.isin(
        data.user_codes, np.random.default_rng(seed).choice(eligible, count, replace=False)
    )
    return data.take(~held), *by_user(data.take(held), test_fraction, seed)


def leave_last(data: Any, count: int = 1, ties: str = "together") -> Parts:
    """Hold out each user's ``count`` latest events. Users who would keep none stay in training.

    Events of one moment stay ``"together"``, since the rest of a basket would give its last item
    away. With ``"row"``, as in some published protocols, the later row counts as the later event.
    """
    data = as_interactions(data)
    check_integer("count", count)
    check_choice("ties", ties, ["together", "row"])
    users, times, never = data.user_codes, _times(data), np.iinfo(np.int64).max
    held = _places(users, np.lexsort((times, users)))[0] < count
    ends = np.full(len(data.users), never)
    np.minimum.at(ends, users[held], times[held])
    if ties == "together":
        held = times >= ends[users]
    keeps_some = np.bincount(users[~held], minlength=len(ends)) > 0
    return _divide(
        data,
        held & keeps_some[users],
        "no user has enough events at different times"
        if ties == "together"
        else "no user has enough events",
        np.where(keeps_some, ends, never),
    )


def by_time(data: Any, test_fraction: float = 0.2) -> Parts:
    """Hold out everything after the moment that leaves about ``test_fraction`` of the events."""
    data = as_interactions(data)
    check_number("test_fraction", test_fraction, 0, 1, strict=True)
    times = _times(data)
    last = max(len(times) - 1 - round(len(times) * test_fraction), 0)
    moment = np.partition(times, last)[last]
    ends = np.full(len(data.users), moment + 1)
    return _divide(data, times > moment, "too many events share the last time", ends)


def _held_counts(lengths: NDArray[np.intp], fraction: float) -> NDArray[Any]:
    return np.asarray(np.minimum(np.floor(lengths * fraction + 0.5), lengths - 1))


def _lots(data: Interactions, seed: int) -> tuple[NDArray[np.int64], int]:
    """Return each event's place in a random order of the pairs, and their number."""
    check_integer("seed", seed, least=0)
    users, pair = data.pairs()
    return np.random.default_rng(seed).permutation(len(users))[pair], len(users)


def _times(data: Interactions) -> NDArray[np.int64]:
    if data.times is None or not len(data):
        raise DataError(
            "This split needs times, and the data has none. Name their column with time=."
        )
    if missing := int(np.isnat(data.times).sum()):
        raise DataError(f"This split needs a time for every event, and {missing:,} have none.")
    return data.times.view(np.int64)


def _places(
    users: NDArray[Any], order: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return how many of its user's entries follow each entry in ``order``, and their total."""
    lengths = np.bincount(users)
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return (np.cumsum(lengths) - 1)[users] - positions, lengths[users]


def _divide(
    data: Interactions, held: NDArray[np.bool_], cause: str, ends: NDArray[np.int64] | None = None
) -> Parts:
    """Return the parts. A split by time gives the moment at which each user's training ``ends``."""
    if not held.any():
        raise DataError(f"Nothing can be held out for testing: {cause}.")
    train = test = data
    if (origin := data.origin) is not None:  # What a filter took out also goes to one part.
        late = _is_late(origin.events, data.users, ends)
        train, test = (data.coming_from(origin.without(other)) for other in (late, ~late))
    test = test.take(held)
    if (hides := _hides_repeats(data, keeps_pairs=ends is None)) != test.hides_repeats:
        test = replace(test, hides_repeats=hides).coming_from(test.origin)
    return train.take(~held), test


def _is_late(events: Interactions, users: IdIndex, ends: NDArray[np.int64] | None) -> Any:
    """Mark the events of pairs that begin when their user's training has ended."""
    if ends is None or events.times is None:
        return np.zeros(len(events), dtype=bool)
    early = events.times.view(np.int64) < ends[users.match(events.user_ids)][events.user_codes]
    pair = events.pairs()[1]
    return np.bincount(pair, early)[pair] == 0


def _hides_repeats(data: Interactions, *, keeps_pairs: bool) -> bool:
    """Whether the log has repeated pairs, all of whose events will be on one side."""
    if data.origin is not None and np.count_nonzero(data.origin.places >= 0) > len(data):
        return True
    return keeps_pairs and not data.pair_order()[1].all()

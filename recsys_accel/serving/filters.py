"""Which items each user may be offered."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Integers, Mask
from recsys_accel.data.ids import ABSENT, IdIndex, Ids
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import SettingError
from recsys_accel.kernels.lists import Lists

type ItemFilter = Ids | Interactions | None
"""Item ids for everyone, or ``Interactions`` that list items for each user."""


def is_log(given: Any) -> bool:
    """Whether an argument is a table of users and items, rather than item ids."""
    return isinstance(given, Interactions | dict) or len(getattr(given, "shape", ())) == 2


def keys_of(lists: Lists) -> NDArray[np.int64]:
    """Return one ascending number for each entry: the list's number, then the item, in 32 bits."""
    rows, positions = lists.positions()
    return rows.astype(np.int64) << 32 | lists.items[positions]


def contains(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> Mask:
    """Whether each of ``wanted`` is among the ascending ``keys``."""
    if not len(keys):
        return np.zeros(wanted.shape, dtype=bool)
    found: Mask = keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted
    return found


@dataclass(frozen=True)
class Offer:
    """The limits on what some users get. Each ``Lists`` has a list for each of those users."""

    seen: Lists
    allowed: Mask | None = None
    """For everyone."""
    excluded: Lists | None = None
    candidates: Lists | None = None

    @classmethod
    def of(
        cls,
        users: NDArray[Any],
        items: IdIndex,
        seen: Lists,
        candidates: ItemFilter,
        exclude: ItemFilter,
    ) -> "Offer":
        """Translate the arguments of ``recommend``. Unknown items in them are skipped."""
        allowed, personal = None, {}
        given: Any
        for name, given, wanted in (("candidates", candidates, True), ("excluded", exclude, False)):
            if given is None:
                continue
            if is_log(given):
                personal[name] = _lists_for(users, items, as_interactions(given))
                continue
            positions = items.find(given)
            mask = np.full(len(items), not wanted)
            mask[positions[positions != ABSENT]] = wanted
            allowed = mask if allowed is None else allowed & mask
        return cls(seen, allowed, **personal)

    def ruled_out(self, rows: Integers) -> Lists:
        """Return what is seen or excluded for some of the users."""
        if self.excluded is None:
            return self.seen.take(rows)
        keys = np.sort(np.append(keys_of(self.seen.take(rows)), keys_of(self.excluded.take(rows))))
        starts = np.searchsorted(keys, np.arange(len(rows) + 1) << 32)
        return Lists(starts[:-1], starts[1:], keys.astype(np.int32))

    def mask(self, rows: Integers, items: int) -> Mask:
        """Return, for some of the users, whether each item is on offer."""
        is_open = np.full((len(rows), items), self.candidates is None)
        for lists, value in ((self.candidates, True), (self.seen, False), (self.excluded, False)):
            if lists is not None:
                places, positions = lists.take(rows).positions()
                is_open[places, lists.items[positions]] = value
        return is_open if self.allowed is None else is_open & self.allowed

    def open_candidates(self, candidates: Lists, rows: Integers) -> tuple[Integers, Integers]:
        """Return the candidates that some users may get, as places in ``rows`` and items."""
        keys = keys_of(candidates.take(rows))
        keys = keys[~contains(keys_of(self.ruled_out(rows)), keys)]
        if self.allowed is not None:
            keys = keys[self.allowed[keys.astype(np.int32)]]
        return keys >> 32, keys.astype(np.int32)


def _lists_for(users: NDArray[Any], items: IdIndex, log: Interactions) -> Lists:
    if len(users) and users[0] is None:
        raise SettingError(
            "A basket has no user, so give its candidates and exclusions as item ids."
        )
    return Lists.of(log.onto(items).matrix()).take(log.users.match(users))

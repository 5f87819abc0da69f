"""The map between a user's own ids and the row numbers that models work with."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import UnknownIdError

type Id = int | str
type Ids = Id | Iterable[Any]
"""One id, or several in a list, an array or a series."""

ABSENT = -1
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(E[-+][0-9]{1,3})?")
_ID_TYPES = int | str | float | Decimal | UUID | None


def as_integer(text: str, end: int = 2**63) -> int | None:
    """Return the 64-bit integer that prints as exactly ``text``. ``"007"`` has none."""
    try:
        number = int(text)
    except ValueError:
        return None
    return number if str(number) == text and -(2**63) <= number < end else None


def is_single(cells: Any) -> bool:
    """Whether something is one cell, as a string is, rather than a column of them."""
    return isinstance(cells, str | bytes) or not hasattr(cells, "__len__")


def as_list(ids: Ids) -> list[Any]:
    """Return ``ids`` as a list of plain Python values. A string is one id."""
    if type(ids) in (int, str):
        return [ids]
    if type(ids) is list and set(map(type, ids)) <= {int, str}:
        return ids
    if hasattr(ids, "to_pylist"):
        ids = ids.to_pylist()
    elif hasattr(ids, "tolist"):
        ids = ids.tolist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [ids]
    return [one.item() if isinstance(one, np.generic) else one for one in ids]


class IdIndex:
    """Distinct ids in ascending order, all integers or all text.

    Sorting makes positions, and so models and ties, independent of the order of a log's rows.
    """

    def __init__(self, ids: NDArray[Any], role: str, *, was_integers: bool = False) -> None:
        self.ids = ids
        self.ids.flags.writeable = False
        self.role = role
        self.was_integers = was_integers
        """Whether ``union`` has turned integers into text. They are still found as integers."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_text(self) -> bool:
        """Whether the ids are strings."""
        return self.ids.dtype.kind == "O"

    def equals(self, other: "IdIndex") -> bool:
        """Whether both hold the same ids."""
        return self is other or (
            self.ids.dtype == other.ids.dtype and np.array_equal(self.ids, other.ids)
        )

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self.ids.tolist(), range(len(self)), strict=True))

    @cached_property
    def _decimals(self) -> dict[Decimal, str]:
        """Find text by its number, since a column gives all its decimals equally many places."""
        return {Decimal(text): text for text in self.ids.tolist() if _DECIMAL.fullmatch(text)}

    def _look_up(self, ids: list[Any]) -> NDArray[np.int64]:
        try:
            return np.fromiter(map(self._positions.get, ids, repeat(ABSENT)), np.int64, len(ids))
        except TypeError as error:
            raise UnknownIdError(f"Give {self.role} ids as a flat list ({error}).") from None

    def _search(self, ids: Any) -> NDArray[np.int64] | None:
        """Look up an array or a series of integers, all at once. Else return ``None``."""
        kind = getattr(ids, "dtype", None)
        if (
            self.is_text
            or not len(self)
            or not isinstance(kind, np.dtype)
            or kind.kind not in "iu"
            or np.ndim(ids) != 1
        ):
            return None
        # In one type, since NumPy would sort signed and unsigned integers together as floats.
        given, low, high = np.asarray(ids), self.ids[0], self.ids[-1]
        wanted = given.astype(self.ids.dtype, copy=False)
        if (span := int(high) - int(low)) < 4 * len(wanted):
            table = np.full(span + 1, ABSENT)
            table[self.ids - low] = np.arange(len(self))
            positions = table[wanted.clip(low, high) - low]
        else:
            positions = np.searchsorted(self.ids, wanted).clip(max=len(self) - 1)
        return np.where(self.ids[positions] == given, positions, ABSENT)

    def respell(self, one: Any) -> Any:
        """Return the id of this index's type that has the same text as ``one``, else ``one``."""
        if self.is_text:
            return str(one)
        text = str(one).removesuffix(".0")
        number = as_integer(text, end=2**64 if self.ids.dtype.kind == "u" else 2**63)
        return one if number is None else number

    def find(self, ids: Ids, *, required: bool = False) -> NDArray[np.int64]:
        """Return the position of each id, or ``ABSENT`` unless ``required``.

        An id of which only the type is wrong always raises: skipping it would hide the slip.
        """
        if (positions := self._search(ids)) is not None and not (
            required and (positions == ABSENT).any()
        ):
            return positions
        wanted = as_list(ids)
        if wanted and type(wanted[0]) is bool:  # True would pass for the id 1.
            raise UnknownIdError(
                f"Give {self.role} ids, not a mask of booleans. For a mask, "
                f"give {self.role}_ids_[mask]."
            )
        positions = self._look_up(wanted)
        absent = (positions == ABSENT).nonzero()[0].tolist()
        if absent and self.is_text:
            positions[absent] = self._look_up([self._as_read(wanted[at]) for at in absent])
        unknown = [wanted[at] for at in absent if positions[at] == ABSENT]
        for one in unknown:
            if not isinstance(one, _ID_TYPES) and str(one) not in self._positions:
                raise UnknownIdError(
                    f"A {type(one).__name__} is no {self.role} id. Give integers or text."
                )
            if self.respell(one) in self._positions:
                raise UnknownIdError(
                    f"Unknown {self.role} {one!r} of type {type(one).__name__}: the {self.role} "
                    f"ids are {'text (str)' if self.is_text else 'integers (int)'}. "
                    f"Ask for {self.respell(one)!r}."
                )
        if unknown and required:
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise UnknownIdError(
                f"Unknown {self.role} {unknown[0]!r}{others}: it is not in the training data, "
                f"whose {self.role} ids look like {self.ids[:1].tolist()[0]!r}."
            )
        return positions

    def _as_read(self, one: Any) -> Any:
        """Return the text that an id of another type became in this index, else the id itself."""
        if isinstance(one, Decimal) and one.is_finite():
            return self._decimals.get(one, one)
        if isinstance(one, UUID):
            return str(one)
        if self.was_integers and isinstance(one, int | float):
            return str(one).removesuffix(".0")
        return one

    def match(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        """Return the position here of another set's ids, compared by text, or ``ABSENT``."""
        if (positions := self._search(ids)) is not None:
            return positions
        if self.is_text == (ids.dtype.kind == "O"):
            return self._look_up(ids.tolist())
        return self._look_up([self.respell(one) for one in ids.tolist()])

    def union(self, other: "IdIndex") -> tuple["IdIndex", NDArray[np.int32], NDArray[np.int32]]:
        """Return all ids, and the places of both sets. They are integers only if all can be."""
        found = self.match(other.ids)
        added = [self.respell(one) for one in other.ids[found == ABSENT].tolist()]
        if not added:
            return self, np.arange(len(self), dtype=np.int32), found.astype(np.int32)
        ids = self.ids.tolist() + added
        has_text = self.is_text or any(isinstance(one, str) for one in added)
        if has_text or (min(ids) < 0 and max(ids) >= 2**63):
            every = np.array(list(map(str, ids)), dtype=object)
        else:
            every = np.array(ids, np.uint64 if max(ids) >= 2**63 else np.int64)
        ordered, places = np.unique(every, return_inverse=True)
        found[found == ABSENT] = len(self) + np.arange(len(added))
        was_integers = every.dtype == object and (self.was_integers or not self.is_text)
        index = IdIndex(ordered, self.role, was_integers=was_integers)
        return index, places[: len(self)].astype(np.int32), places[found].astype(np.int32)

    def compact(
        self, codes: NDArray[np.int32]
    ) -> tuple["IdIndex", NDArray[np.int32], NDArray[np.bool_]]:
        """Keep only the ids that ``codes`` use. Return their index, the new codes and the mask."""
        used = np.zeros(len(self), dtype=bool)
        used[codes] = True
        if used.all():
            return self, codes, used
        return (
            IdIndex(self.ids[used], self.role, was_integers=self.was_integers),
            (np.cumsum(used, dtype=np.int32) - 1)[codes],
            used,
        )

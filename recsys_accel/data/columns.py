"""Which column of a log holds the user, the item, the value and so on."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import DataError

type Column = str | int
"""A column's name, its position from 0, or ``False`` for none."""

type Named = Mapping[str, Column | None]
"""The columns that the caller chose, by role. ``None`` leaves a role to be recognised."""

type Chooser = Callable[[Sequence[str]], dict[str, int]]
"""From the names of columns to each role's position."""


class Preferred(str):
    """The name that a role's column had in an earlier log. Without it, the role is recognised."""


def _ids_of(nouns: str) -> list[set[str]]:
    """Name ids before bare nouns: beside ``product_id``, ``product`` is a title."""
    endings = ("id", "ids", "idx", "code", "no", "number", "key", "uuid")
    words = nouns.split()
    return [
        {noun + end for noun in words for end in endings},
        {*words, *(f"{noun}s" for noun in words)},
    ]


_USERS = _ids_of(
    "user customer client visitor member account buyer reviewer listener reader player"
)
_THINGS = "item product movie film artist track song book article video game business anime recipe"
_ITEMS = _ids_of(f"{_THINGS} stock")
_RATINGS = {
    "rating",
    "ratings",
    "stars",
    "score",
    "bookrating",
    "userrating",
    "reviewrating",
    "starrating",
    "overall",
}
_AMOUNTS = {"value", "quantity", "qty", "count", "plays", "playcount", "clicks", "views", "listens"}
_MOMENTS = {
    start + end
    for start in (
        "",
        "event",
        "order",
        "invoice",
        "purchase",
        "transaction",
        "review",
        "unixreview",
    )
    for end in ("time", "timestamp", "date", "datetime")
}

# For each role, groups of names. The first group that matches any column must match only one.
_USUAL = {
    "user": [_USERS[0] | {"uid"}, _USERS[1] | {"username"}],
    "item": [_ITEMS[0] | {"iid", "sku", "asin", "isbn"}, _ITEMS[1] - {"stock", "stocks"}],
    "value": [_RATINGS | _AMOUNTS, {"weight"}],
    "time": [_MOMENTS | {"ts", "createdat", "ratedat"}],
    "weight": [],
    "event": [
        {
            start + end
            for start in ("event", "action", "interaction", "behavior", "behaviour", "activity")
            for end in ("", "type", "name")
        },
        {"type"},
    ],
    "title": [
        {"title"},
        {noun + end for noun in _THINGS.split() for end in ("title", "name")},
        {"description"},
    ],
}


def plain(name: object) -> str:
    """Drop case, spaces and punctuation: ``Customer ID`` and ``customer_id`` are one name."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def names_ratings(column: Column) -> bool:
    """Whether a column's name says that it holds ratings."""
    return plain(column) in _RATINGS or bool(
        re.search(r"(?<![a-zA-Z])(rating|RATING)|Rating", str(column))
    )


def holds_ratings(column: Column, values: NDArray[Any]) -> bool:
    """Tell by the name or, without one, by values that end at 5 or 10 and lie mostly above 2."""
    if isinstance(column, str):
        return names_ratings(column)
    return bool(
        len(values) and values.min() >= 0 and values.max() in (5, 10) and np.median(values) > 2
    )


def event_column(names: Sequence[str]) -> str | None:
    """Return the first name that is a usual one for types of event."""
    return next((name for name in names if plain(name) in _USUAL["event"][0]), None)


def count_roles(cells: Sequence[str], named: Named) -> int:
    """Count the roles that a line would name, were it a header."""
    names = set(map(plain, cells))
    return sum(
        any(
            names & group
            for group in [*_USUAL[role], {plain(choice)} if isinstance(choice, str) else set()]
        )
        for role, choice in named.items()
    )


def find_columns(names: Sequence[str], named: Named) -> dict[str, int]:
    """Return the position of each role's column. The user, item and any event must have one."""
    present = set(map(plain, names))
    named = {
        role: None if isinstance(choice, Preferred) and plain(choice) not in present else choice
        for role, choice in named.items()
    }
    found = {
        role: _position(names, role, choice)
        for role, choice in named.items()
        if choice is not None and choice is not False
    }
    for role in (role for role, choice in named.items() if choice is None):
        for group in _USUAL[role]:
            matches = [
                at
                for at, name in enumerate(names)
                if plain(name) in group and at not in found.values()
            ]
            if len(matches) > 1 and role != "title":
                listed = " or ".join(repr(names[at]) for at in matches)
                raise DataError(f"The {role} column could be {listed}. Choose one with {role}=.")
            if matches:
                found[role] = matches[0]
                break
    for role in ("user", "item", "event"):
        if role in named and role not in found:
            raise DataError(f"Found no {role} column among {_listed(names)}. Name it with {role}=.")
    if found["user"] == found["item"]:
        raise DataError(f"The user and the item cannot both be column {names[found['user']]!r}.")
    return {role: found[role] for role in named if role in found}


def find_title_columns(names: Sequence[str]) -> list[int]:
    """Return the positions of the id and the title in a catalogue: by name, else the first two."""
    found: list[int] = []
    for groups in (
        [_USUAL["item"][0], {"id"}, _USUAL["item"][1]],
        [*_USUAL["title"][:2], {"name"}, *_USUAL["title"][2:]],
    ):
        matches = [at for group in groups for at, name in enumerate(names) if plain(name) in group]
        found.append(next(at for at in [*matches, 0, 1] if at not in found))
    return found


def _position(names: Sequence[str], role: str, choice: Column) -> int:
    if isinstance(choice, str):
        matches = [at for at, name in enumerate(names) if name == choice] or [
            at for at, name in enumerate(names) if plain(name) == plain(choice)
        ]
        if len(matches) > 1:
            raise DataError(
                f"Several columns are called {choice!r}. Give {role}= a position, from 0."
            )
        if matches:
            return matches[0]
    elif choice is not True and choice in range(len(names)):
        return choice
    raise DataError(f"There is no {role} column {choice!r}. The columns are {_listed(names)}.")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"{name!r:.40}" for name in names[:30]) + ", ..." * (len(names) > 30)

"""Giving columns their roles. A name or a position proposes one, and the cells must bear it out."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.data import columns
from recsys_accel.data.columns import Column, Named, Preferred, listed, words
from recsys_accel.errors import DataError

type Sample = Callable[[int], list[str]]
"""From a column's position to its first cells, as text. A missing cell is empty."""

MISSING = {"NA", "N/A", "#N/A", "<NA>", "NULL", "NAN", "NAT", "NONE", "\\N"}
"""How exports spell a missing cell, in upper case."""

NO_IDS = {"(not set)", "NULL", "\\N", "#N/A", "<NA>", "Grand Total"}
"""What exports write in place of an id, and nobody is called."""
NO_NUMERIC_ID = re.compile(
    r"(?i)\W+|[(<\[]\D+[)>\]]|unknown|undefined|anonymous|missing|nil|(\d+ |grand |sub)?total"
)
"""What stands for nobody only among ids that are numbers."""

SUMS = {"", "All", "Total", "total", "TOTAL", "Grand Total", "Grand total"}
"""What a pivot table's column or last row of sums is called."""

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")

_YEAR, _DAY = r"(19|20)\d\d", r"[0-3]?\d"
_DATE = re.compile(
    rf"{_YEAR}([-./]){_DAY}\2{_DAY}([ T].*)?|{_DAY}([-./]){_DAY}\4({_YEAR}|\d\d)([ ,].*)?"
    rf"|(?i:.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -]\d.*\d\d.*)"
)
_UNIX_TIME = re.compile(r"([6-9]|1\d)\d{8}(\d{3}){0,3}([.,]\d+)?")  # From 1989 to 2033.
_DIGITS_OF_DATE = re.compile(rf"{_YEAR}(0[1-9]|1[0-2])[0-3]\d(\d{{4}}|\d{{6}})?")
_FRACTION = re.compile(r"-?\d{1,3}\.\d*[1-9]")
_NO_VALUES = columns.ID_WORDS | columns.word_set(
    "price cost amount total revenue sales spend paid discount tax usd eur gbp age gender sex year "
    "month week weekday day hour date timestamp rank position index row unnamed level seq step zip "
    "lat latitude lon longitude category genre type store country region group session fold split "
    "part kg grams lb lbs oz size height width amt gmv fee profit margin msrp prix preis precio "
    "dislike disliked skip skipped returned refunded cancelled canceled deleted reordered"
)
"""Words of numeric columns that say nothing of a preference, or its opposite."""
_AMOUNTS = columns.AMOUNT_WORDS | columns.word_set(
    "weight confidence cnt num n times frequency units purchases visits hours minutes seconds "
    "time duration playtime"
)
_OTHER_LAYOUTS = (
    "For one user a line, with their items, give layout='lists'; "
    "for a table of users by items, layout='wide'."
)
_FEW = 4  # Cells that show no pattern yet.


def find_columns(
    names: Sequence[str], sample: Sample, named: Named, *, has_header: bool = True
) -> dict[str, int]:
    """Return the position of each role's column. The user, item and any event must have one."""
    optional = {role for role, choice in named.items() if isinstance(choice, Preferred)}
    named = {
        role: None if role in optional and not columns.called(names, choice) else choice
        for role, choice in named.items()
    }
    if not has_header and any(isinstance(choice, str) for choice in named.values()):
        raise DataError(
            f"There is no header, so give columns by position, from 0. {_first_rows(names, sample)}"
        )
    found = {
        role: columns.position(names, role, choice)
        for role, choice in named.items()
        if choice is not None and choice is not False
    }
    unnamed = [role for role, choice in named.items() if choice is None]
    by_name = has_header and not is_numbered(names)
    (_by_name if by_name else _by_position)(names, sample, unnamed, found)
    for role in ["user", "item", *({"event"} & named.keys() - optional)]:
        if role not in found:
            advice = f"Name it with {role}=."
            if role != "event":
                advice += f" If a text file has no header, give header=False. {_OTHER_LAYOUTS}"
            raise DataError(f"Found no {role} column among {listed(names)}. {advice}")
    if found["user"] == found["item"]:
        raise DataError(f"The user and the item cannot both be column {names[found['user']]!r}.")
    return {role: found[role] for role in named if role in found}


def is_numbered(names: Sequence[str]) -> bool:
    """Whether a header is what pandas or R writes for an index and columns without names."""
    numbers = range(len(names) - 1)
    spellings = ([*map(str, numbers)], [f"V{at + 1}" for at in numbers])
    return len(names) > 2 and not _says_more(names[0]) and list(names[1:]) in spellings


def are_positions(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first line of 0, 1, 2 is pandas's header.

    It is if the next is more than small integers, or if users have several rows but 0 has no other.
    """
    users = [row[0] for row in rest]
    is_alike = all(re.fullmatch(r"\d{0,8}", cell) for cell in rest[0])
    is_stray = "0" not in users and len(users) > 2 * max(len(set(users)), _FEW)
    return first == [*map(str, range(len(rest[0])))] and (is_stray or not is_alike)


def _by_name(
    names: Sequence[str], sample: Sample, roles: Sequence[str], found: dict[str, int]
) -> None:
    """Add the roles that names show. A lone other column may be the time or the value."""
    for role in roles:
        for group, is_sure in columns.candidates(names, role):
            free = [at for at in group if at not in found.values()]
            fitting = [at for at in free if is_sure or _mostly_fits(role, filled(sample(at)))]
            if role == "time" and len(fitting) > 1:  # One moment, written in two ways.
                exactness = {at: _exactness(filled(sample(at))) for at in fitting}
                fitting = [at for at in fitting if exactness[at] == max(exactness.values())]
            if len(fitting) > 1 and role not in ("title", "order"):
                choices = " or ".join(repr(names[at]) for at in fitting)
                raise DataError(f"The {role} column could be {choices}. Choose one with {role}=.")
            if fitting:
                found[role] = fitting[0]
                break
    others = [at for at, name in enumerate(names) if at not in found.values() and _says_more(name)]
    if len(others) == 1 and (cells := filled(sample(others[0]))) and not _counts_rows(cells):
        role = "time" if _mostly_fits("time", cells) else "value"
        if role in roles and _mostly_fits(role, cells) and _could_be(role, names[others[0]]):
            found.setdefault(role, others[0])


def _says_more(name: str) -> bool:
    """Whether a column is more than the index that a frame was saved with."""
    return bool(words(name)) and words(name)[0] not in ("unnamed", "index")


def _could_be(role: str, name: str) -> bool:
    is_id = columns.plain(name).endswith("id") or not columns.ID_WORDS.isdisjoint(words(name))
    is_id = is_id or (role == "value" and bool(columns.roles_in([name], {"user": 0, "item": 0})))
    if is_id or not columns.OTHER_SUBJECTS.isdisjoint(words(name)):
        return False
    return role == "time" or (_NO_VALUES.isdisjoint(words(name)) and "price" not in name.lower())


def _by_position(
    names: Sequence[str], sample: Sample, roles: Sequence[str], found: dict[str, int]
) -> None:
    """Add the roles of a log without names: user, item, then value and time."""
    first = int(is_numbered(names))
    width = len(names) - first - (len(names) > 4 and not any(sample(len(names) - 1)))
    if width > 4:
        if "user" in roles or "item" in roles:
            raise DataError(
                f"There are {width} columns and no header. {_first_rows(names, sample)} "
                f"{_OTHER_LAYOUTS} For one event a row, give positions with user= and item=."
            )
        return
    for at in range(first, first + width):
        cells = filled(sample(at))
        if at in found.values():
            continue
        if at - first < 2 and ("user", "item")[at - first] in roles:
            found[("user", "item")[at - first]] = at
        elif cells and (_fits("time", cells[:1]) or (at - first == 3 and "value" in found)):
            if "time" in roles:
                found.setdefault("time", at)
        elif cells and at - first >= 2 and "value" in roles:
            found.setdefault("value", at)


def check_ids(
    names: Sequence[str], sample: Sample, named: Named, found: dict[str, int], *, has_header: bool
) -> None:
    """Refuse a column that was taken for the user or the item, and whose cells are no ids."""
    has_times = "time" in found and _fits("time", filled(sample(found["time"])))
    for role in ("user", "item"):
        cells = filled(sample(found[role]))
        if named[role] is not None or len(cells) < 2:
            continue
        if _are_lists(cells, is_plural=columns.plain(names[found[role]]).endswith("s")):
            problem, advice = "lists", _OTHER_LAYOUTS
        elif has_header and not is_numbered(names):
            continue
        elif _all(_DATE, cells) or (not has_times and len(cells) > _FEW and _fits("time", cells)):
            problem, advice = "times", "Give positions, from 0, with user= and item=."
        elif _all(NUMBER, cells) and any(map(_FRACTION.fullmatch, cells)):
            problem, advice = "fractions", _OTHER_LAYOUTS
        elif role == "user" and _is_index(sample, found):
            problem, advice = "row numbers", "Give positions, from 0, with user= and item=."
        else:
            continue
        raise DataError(
            f"Column {names[found[role]]} holds {problem}, not {role} ids. "
            f"{_first_rows(names, sample)} {advice} If they are ids, name the column with {role}=."
        )


def _is_index(sample: Sample, found: dict[str, int]) -> bool:
    """Tell row numbers, before a user and an item, from a test part with one row for each user."""
    if "value" not in found or not _counts_rows(sample(found["user"])):
        return False
    seconds, thirds = sample(found["item"]), sample(found["value"])
    has_runs = 2 * sum(one == other for one, other in pairwise(seconds)) > len(seconds)
    has_more = "time" in found and not _fits("time", filled(sample(found["time"])))
    return has_runs or has_more or len(set(thirds)) > 11  # A scale from 0 to 10 has 11.


def find_title(
    names: Sequence[str], sample: Sample, key: int, choice: Column | None, *, has_header: bool
) -> int:
    """Return a catalogue's column of titles: as chosen, by name, or else the only or first text."""
    if choice is not None:
        return columns.position(names, "title", choice)
    others = [at for at in range(len(names)) if at != key]
    if not others:
        raise DataError("It has one column. A file of titles has ids and titles.")
    named = columns.likeliest([names[at] for at in others], "name")
    if named is not None:
        return others[named]
    texts = [
        at
        for at in others
        if _could_be("title", names[at]) and not _all(NUMBER, filled(sample(at)))
    ]
    if texts and (len(texts) == 1 or not has_header):
        return texts[0]
    raise DataError(
        f"Found no column of titles among {listed(names)}. {_first_rows(names, sample)} "
        "Choose one with title=."
    )


def filled(cells: list[str]) -> list[str]:
    """Return the cells that are not missing."""
    return [cell for cell in cells if cell and cell.upper() not in MISSING]


def _all(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return all(pattern.fullmatch(cell[:100]) for cell in cells)


def _fits(role: str, cells: list[str]) -> bool:
    """Whether cells could have a role."""
    if role == "time":
        return _all(_DATE, cells) or _all(_UNIX_TIME, cells) or _all(_DIGITS_OF_DATE, cells)
    numbers = [cell for cell in cells if cell.lower() not in ("true", "false", "yes", "no")]
    return role != "value" or _all(NUMBER, numbers)


def _mostly_fits(role: str, cells: list[str]) -> bool:
    """Whether all but a few cells could. Those are slips to be named, and hide no column."""
    return 10 * sum(not _fits(role, [cell]) for cell in cells) <= len(cells)


def _exactness(cells: list[str]) -> int:
    """Rank ways to write a time: a number since 1970, a date with a clock, a date, anything."""
    if not cells or not _fits("time", cells):
        return 0
    return 3 if _all(_UNIX_TIME, cells) else 1 + any(re.search("[1-9]:|:0?[1-9]", c) for c in cells)


def _counts_rows(cells: list[str]) -> bool:
    counts = ([str(start + at) for at in range(len(cells))] for start in (0, 1))
    return len(cells) > 2 * _FEW and cells in counts


def _are_lists(cells: list[str], *, is_plural: bool) -> bool:
    """Whether most cells hold several codes, and not always as many, as a compound id would."""
    if all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) and "," in "".join(cells):
        return True
    parts = [re.split(r"[\s,;|]+", cell) for cell in cells]
    lengths = [len(some) for some in parts if all(re.search(r"\d", one) for one in some)]
    marks = r"[,;|]" if is_plural else r"\|"  # One title may have commas too.
    lengths = lengths or [len(re.split(marks, cell)) for cell in cells]
    several = [length for length in lengths if length > 1]
    return 2 * len(several) > len(cells) and (max(several) > 3 or len(set(several)) > 1)


def _first_rows(names: Sequence[str], sample: Sample) -> str:
    rows = zip(*(sample(at)[:2] for at in range(min(len(names), 9))), strict=True)
    return f"The first rows are {' and '.join(f'[{listed(row, 8)}]' for row in rows)}."


def holds_ratings(column: Column, values: NDArray[Any]) -> bool:
    """Tell ratings from amounts by the column's name or, where that is silent, by their spread.

    Counts pile up at 1 and thin out. Ratings lie mostly above 2, on a scale with a usual end or
    with half steps; or they are fractions from -10 to 10.
    """
    own = words(str(column))
    if columns.plain(column) in columns.RATINGS or not columns.RATING_WORDS.isdisjoint(own):
        return "count" not in own
    if columns.plain(column) in _AMOUNTS or not _AMOUNTS.isdisjoint(own):
        return False
    some = np.sort(values[:: 1 + len(values) // 100_000])
    some = some[~np.isnan(some)]
    if not len(some):
        return False
    if len(some) > 20:
        some = _without_slips(some)
    low, middle, high = some[0], np.median(some), some[-1]
    has_fractions = (some % 1).any()
    if low < 0:
        return bool(low >= -10 and 1 < high <= 10 and has_fractions)
    has_halves = has_fractions and not (some % 0.5).any()
    return bool(middle > 2 and (high in (4, 5, 10) or (has_halves and high < 10)))


def _without_slips(ordered: NDArray[Any]) -> NDArray[Any]:
    """Drop what lies far past the rest, as 55 for 5 does, or past an end where many values stop."""
    some = ordered[ordered <= max(2 * ordered[len(ordered) * 95 // 100], ordered[0])]
    for top in (5, 10):
        if 10 * ((some < 0) | (some > top)).sum() < (some == top).sum():
            return np.asarray(some[(some >= 0) & (some <= top)])
    return np.asarray(some)

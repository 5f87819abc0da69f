"""What the names of a log's columns say: which is the user, the item, the value and so on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from recsys_accel.errors import DataError

type Column = str | int
"""A column's name, its position from 0, or ``False`` for none."""

type Named = Mapping[str, Column | None]
"""The columns that the caller chose, by role. ``None`` leaves a role to be recognised."""


class Preferred(str):
    """The name that a role's column had in an earlier log.

    In a log without that column the role is recognised, and only a user and an item are required.
    """


class Names(NamedTuple):
    """Usual names for a role, without case, spaces or punctuation."""

    spellings: set[str]
    as_ending: bool = False
    """Whether other words may come first, as in ``review_score``. That is less certain."""


def word_set(text: str) -> set[str]:
    """Return the words of a text."""
    return set(text.split())


def _joined(firsts: set[str], lasts: set[str]) -> set[str]:
    return {first + last for first in firsts for last in lasts}


def _ids_of(nouns: set[str]) -> set[str]:
    return _joined(nouns, ID_WORDS) | _joined({"id"}, nouns)


ID_WORDS = word_set("id ids idx code no number key uuid")
_PEOPLE = word_set(
    "user customer client visitor member account buyer reviewer listener reader player"
)
_OTHER_PEOPLE = word_set("household shopper subscriber viewer student learner person profile cust")
_THINGS = word_set(
    "item product movie film artist track song book article video game business anime"
)
_THINGS |= {"recipe"}
_OTHER_THINGS = word_set(
    "lineitem variant prod joke beer wine app course news post content show album"
)
_OTHER_THINGS |= word_set("venue poi place restaurant hotel listing offer job paper")
_USER_IDS = _ids_of(_PEOPLE) | {"uid"}
_ITEM_IDS = _ids_of(_THINGS | {"stock"}) | word_set("iid sku asin isbn")
_TITLES = _joined(_THINGS | _OTHER_THINGS, {"title", "name"})

RATING_WORDS = word_set("rating ratings stars score overall")
RATINGS = RATING_WORDS | _joined(word_set("book user review star"), {"rating"})
AMOUNT_WORDS = word_set("value quantity qty count plays playcount clicks views listens")
_COUNTS = _joined(word_set("play click view listen purchase visit"), {"count", "cnt"})
_VERDICTS = word_set("feedback label like liked click clicked recommended relevance")
_CLOCKS = word_set("time timestamp date datetime")
_OCCASIONS = word_set("event order invoice purchase transaction review")
_MOMENTS = _CLOCKS | _joined(_OCCASIONS, _CLOCKS) | word_set("ts createdat ratedat unixreviewtime")
_ACTIONS = word_set("event action interaction behavior behaviour activity")
_ORDERS = word_set("order invoice transaction basket receipt")

# The likeliest come first. Ids stand before nouns: beside `product_id`, `product` is a title.
_USUAL = {
    "user": [
        Names(_USER_IDS),
        Names(_joined(_PEOPLE, {"", "s"}) | {"username"}),
        Names(_USER_IDS | _ids_of(_OTHER_PEOPLE), as_ending=True),
        Names(_OTHER_PEOPLE),
        Names(word_set("email emailaddress"), as_ending=True),
        Names(_joined(_PEOPLE, {"name"})),
        Names(_ids_of({"session"}) | {"session", "usersession"}),
    ],
    "item": [
        Names(_ITEM_IDS),
        Names(_joined(_THINGS, {"", "s"})),
        Names(_ITEM_IDS | word_set("upc ean gtin barcode isbn13"), as_ending=True),
        Names(_ids_of(_OTHER_THINGS), as_ending=True),
        Names(_OTHER_THINGS),
    ],
    "value": [
        Names(RATINGS | AMOUNT_WORDS),
        Names({"weight"}),
        Names(RATING_WORDS | _joined({"rating", "score"}, {"value", "given"}), as_ending=True),
        Names(AMOUNT_WORDS - {"value", "count"} | _COUNTS | {"quantityordered"}, as_ending=True),
        Names(_VERDICTS, as_ending=True),
    ],
    "time": [
        Names(_MOMENTS),
        Names(_MOMENTS - _CLOCKS | word_set("created dateadded"), as_ending=True),
        Names(_CLOCKS | word_set("dat dt at on day"), as_ending=True),
    ],
    "weight": [],
    "event": [Names(_joined(_ACTIONS, {"", "type", "name"})), Names({"type"})],
    "title": [Names({"title"}), Names(_TITLES), Names({"description"})],
    "order": [
        Names(_ids_of({"event", "interaction"})),
        Names(_ids_of(_ORDERS), as_ending=True),
        Names(_ORDERS),
    ],
    # In a catalogue:
    "id": [Names(_ITEM_IDS), Names({"id"})],
    "name": [Names({"title"}), Names(_TITLES), Names({"name"}), Names({"title"}, as_ending=True)],
}
_USUAL["id"] += _USUAL["item"][1:]
_USUAL["item"] += [Names(_TITLES | _joined(_THINGS, {"description"}))]  # In a log without ids.
_USUAL["name"] += [Names({"description"}, as_ending=True)]

_FORM_WORDS = word_set("unique hashed pseudo raw utc local unix epoch ms")
"""Words that say how a column is written, and nothing of what it holds."""
OTHER_SUBJECTS = word_set(
    "avg average mean max min imdb credit risk stock birth release published signup registration "
    "joined first last end expiry due ship shipping shipped delivery delivered updated modified"
)
"""Words by which a name, such as ``release_date``, is about something other than the event."""


def plain(name: object) -> str:
    """Drop case, spaces and punctuation: ``Customer ID`` and ``customer_id`` are one name."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


@lru_cache(maxsize=1024)
def words(name: str) -> tuple[str, ...]:
    """Cut a name into words, without a type (``user_id:token``) or a remark (``Rating (1-5)``)."""
    bare = re.sub(r"(?<=\w):[a-z_]+$|(?<=\w) ?\([^()]*\)$", "", name[:200])
    parts = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", bare)
    return tuple(word for word in map(str.casefold, parts) if word and word not in _FORM_WORDS)


def _is_among(name: str, usual: Names) -> bool:
    own = words(name)
    starts = range(len(own) if usual.as_ending and OTHER_SUBJECTS.isdisjoint(own) else 1)
    return plain(name) in usual.spellings or any(
        "".join(own[start:]) in usual.spellings for start in starts
    )


def candidates(names: Sequence[str], role: str) -> Iterator[tuple[list[int], bool]]:
    """Yield groups of columns that may have a role, likeliest first, and whether that is sure."""
    for usual in _USUAL[role]:
        if group := [at for at, name in enumerate(names) if _is_among(name, usual)]:
            exact = [at for at in group if plain(names[at]) in usual.spellings]
            yield exact or group, not usual.as_ending


def likeliest(names: Sequence[str], role: str) -> int | None:
    """Return the first of the likeliest columns for a role."""
    return next((group[0] for group, _ in candidates(names, role)), None)


def roles_in(names: Sequence[str], named: Named) -> set[str]:
    """Return the roles that have a column among these names: a usual one, or the chosen one."""
    return {
        role
        for role, choice in named.items()
        if likeliest(names, role) is not None or called(names, choice)
    }


def called(names: Sequence[str], choice: Any) -> list[int]:
    """Return the columns of a name: in its exact spelling, or else in any."""
    if not isinstance(choice, str):
        return []
    return [at for at, name in enumerate(names) if name == choice] or [
        at for at, name in enumerate(names) if plain(choice) in (plain(name), "".join(words(name)))
    ]


def position(names: Sequence[str], role: str, choice: Column) -> int:
    """Find the column that the caller chose."""
    matches = called(names, choice)
    if len(matches) > 1:
        raise DataError(f"Several columns are called {choice!r}. Give {role}= a position, from 0.")
    if matches:
        return matches[0]
    if choice is not True and choice in range(len(names)):
        return int(choice)
    raise DataError(f"There is no {role} column {choice!r}. The columns are {listed(names)}.")


def listed(names: Sequence[Column], most: int = 30) -> str:
    """Quote the first few names, or cells, for a message."""
    shown = [
        f"{one[:37]}..." if type(one) is str and len(one) > 40 else one for one in names[:most]
    ]
    return ", ".join(map(repr, shown)) + (", ..." if len(names) > most else "")

"""What the caller says of a log."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from recsys_accel.checks import check_choice, check_number
from recsys_accel.data.columns import Named
from recsys_accel.data.reading.events import event_options
from recsys_accel.errors import SettingError

_ROLES = ("user", "item", "value", "time", "weight", "title", "order")


@dataclass(frozen=True)
class Options:
    """The arguments of ``read`` or ``from_frame``, checked."""

    named: Named
    given: Mapping[str, Any] = field(default_factory=dict)
    """For ``Source.options``."""
    layout: str = "events"
    """Beside those of ``read``, ``"titles"`` and ``"items"`` stand for the two catalogues."""
    missing: float | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Check the arguments, of which any may be absent."""
        given = {name: one for name, one in arguments.items() if one is not None}
        get, layout = given.get, given.get("layout", "events")
        check_choice("decimal", get("decimal"), [None, ".", ","])
        check_choice("layout", layout, ["events", "lists", "wide"])
        check_number("missing", get("missing", 0))
        if get("separator") == "" or set(get("separator", "")) & set('\r\n"'):
            raise SettingError(f"separator={get('separator')!r} cannot stand between cells.")
        if "titles" in given and get("title") is not False:  # It is then a column of that file.
            given.pop("title", None)
        if layout == "events":
            given.pop("layout", None)
        named, types = {role: get(role) for role in _ROLES}, event_options(given)
        if types or get("event", False) is not False:  # A column of values then has to be named.
            named |= {"event": get("event"), "value": get("value", False)}
        shared = (*_ROLES, "event", "time_format", "decimal", "layout", "missing")
        recorded = {name: given[name] for name in shared if name in given} | types
        others = {one.name: given[one.name] for one in fields(cls) if one.name in given}
        return cls(named, recorded, **others)

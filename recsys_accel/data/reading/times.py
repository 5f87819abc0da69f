"""From a column of dates, in any usual spelling, to UTC microseconds."""

import contextlib
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys_accel.data.reading.cells import (
    MISSING,
    NUMBER,
    CellError,
    distinct,
    is_text,
    read_numbers,
    tidy,
    to_numpy,
)
from recsys_accel.errors import DataError, SettingError

Times = NDArray[np.datetime64]

ORDERS = {"day-first": "dmy", "month-first": "mdy"}

_MICROSECONDS = "datetime64[us]"
_NOT_A_TIME = np.iinfo(np.int64).min
_MOST_SPELLINGS = 8
_SPREADSHEET_1970 = 25_569  # Spreadsheets count days from the end of 1899.
_CLOCK = re.compile(
    r"(?i),?[ T]\d\d?([:.]\d\d){1,2}([.,]\d+)? ?([AP]M)? ?([-+]\d\d:?\d\d|Z|UTC|GMT)?$"
)
_ADVICE = (
    "Give the format with time_format=, such as 'day-first', 'month-first' or '%d/%m/%Y %H:%M', "
    "or do without times (time=False)."
)


def read_times(column: pa.Array, time_format: str | None, settled: dict[str, str]) -> Times:
    """Read dates, text or numbers since 1970. A missing cell becomes NaT.

    ``time_format`` may be one of ``ORDERS``. ``settled`` gets what the cells had to decide,
    under the names of ``Source``.
    """
    orders, time_format = (
        ([time_format], None) if time_format in ORDERS else (list(ORDERS), time_format)
    )
    if time_format is not None and not pa.types.is_temporal(column.type):
        return _parse_dates(column.cast(pa.large_string()), time_format, (), settled)
    if is_text(column):
        for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with contextlib.suppress(pa.ArrowInvalid):
                column[:100].cast(kind)  # A cast that fails is slow on a whole column.
                column = column.cast(kind)
                break
        else:
            return _parse_dates(column, None, orders, settled)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        moments = pc.cast(column, pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return to_numpy(moments.cast(pa.int64()), _NOT_A_TIME).view(_MICROSECONDS)
    if pa.types.is_temporal(column.type):
        raise DataError(
            f"The time column holds {column.type}, not dates. Choose another with time=."
        )
    return _from_numbers(read_numbers(column, "time"), settled)


def _from_numbers(numbers: NDArray[np.float64], settled: dict[str, str]) -> Times:
    """Read 20240131 and 45322 as dates, and the rest in a unit that puts them before year 5000."""
    present = ~np.isnan(numbers)
    times = np.full(len(numbers), "NaT", _MICROSECONDS)
    known = numbers[present]
    if not len(known):
        return times
    for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 19 * 10 ** (digits - 2) < known.min() <= known.max() < 21 * 10 ** (digits - 2):
            with contextlib.suppress(CellError):
                times[present] = _parse_dates(
                    pa.array(known.astype(np.int64).astype(str)), spelling, (), {}
                )
                settled["time_numbers"] = spelling
                return times
    settled["time_numbers"] = "units since 1970"
    if (
        _SPREADSHEET_1970 + 7305 < known.min() <= known.max() < _SPREADSHEET_1970 + 36_525
    ):  # 1990 to 2070.
        settled["time_numbers"] = "spreadsheet days"
        known = np.rint((known - _SPREADSHEET_1970) * 86_400)
    size = np.abs(known)
    if size.max() >= 9e18:
        raise CellError(
            int(np.nanargmax(np.abs(numbers))), f"this is too large for a time. {_ADVICE}"
        )
    # By cell, since logs change their unit midway. Dates of before March 1973 must be in seconds.
    scale = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    times[present] = np.rint(known * scale).astype(np.int64).view(_MICROSECONDS)
    return times


def _parse_dates(
    column: pa.Array,
    time_format: str | None,
    orders: Sequence[str],
    settled: dict[str, str],
) -> Times:
    """Read text with the day first and with the month first; only one may fit, or both agree."""
    cells, codes = distinct(column)
    tidied = [
        None if (text := tidy(cell)) is None or text.upper() in MISSING else text for cell in cells
    ]
    if time_format is None and all(text is None or NUMBER.fullmatch(text) for text in tidied):
        return _from_numbers(read_numbers(column, "time"), settled)
    texts = np.array(tidied, dtype=object)
    present = texts.astype(bool)
    if time_format is None:
        readings = [_read_in_order(texts, ORDERS[order]) for order in orders]
    else:
        readings = [_read_as(texts, time_format)]
    fitting = [times for times in readings if not np.isnat(times[present]).any()]
    if fitting and len(readings) > 1 and re.match(r"(\d\d[-./]){2}\d\d\b", texts[present][0]):
        # Most such dates also read year first, but then they spread over decades.
        times = _read_in_order(texts, "ymd")
        if np.ptp(times[present]) < np.ptp(fitting[0][present]):
            fitting.append(times)
    if not fitting:
        at = max(int((np.isnat(times) & present).argmax()) for times in readings)
        problem = f"the time {texts[at]!r:.60} is not a date, or not spelt like the others"
    elif (differing := (fitting[0] != fitting[-1]) & present).any():
        at = int(differing.argmax())
        problem = f"the date {texts[at]!r} is ambiguous: the order of day, month and year is open"
    else:
        if len(fitting) == 1 < len(readings):
            settled["date_order"] = orders[fitting[0] is readings[1]]
        return fitting[0][codes]
    raise CellError(int(np.argmax(codes == at)), f"{problem}. {_ADVICE}")


def _read_in_order(texts: NDArray[Any], order: str) -> Times:
    """Read a few spellings at once: spreadsheets drop the time of day at midnight."""
    times = np.full(len(texts), "NaT", _MICROSECONDS)
    for _ in range(_MOST_SPELLINGS):
        unread = np.flatnonzero(np.isnat(times) & texts.astype(bool))
        spelling = _spelling(texts[unread[0]], order) if len(unread) else None
        if spelling is None:
            break
        times[unread] = _read_as(texts[unread], spelling)
    return times


def _spelling(text: str, order: str) -> str | None:
    """Return a date's format. pandas guesses neither two-digit years nor every clock."""
    from pandas.tseries.api import guess_datetime_format

    if re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:[-+:.\dZ ]+)?", text):
        return "ISO8601"
    date, clock = text, ""
    if found := _CLOCK.search(text):
        date, clock = text[: found.start()], found[0]
        for pattern, code in (
            (r"[-+]\d\d:?\d\d$|Z$", "%z"),
            (r"(?i)[AP]M", "%p"),
            (r"\d\d?", "%I" if re.search(r"(?i)[AP]M", clock) else "%H"),
            (r"\d\d", "%M"),
            (r"\d\d", "%S"),
            (r"\d+", "%f"),
        ):
            clock = re.sub(pattern, code, clock, count=1)
    if numeric := re.fullmatch(r"\d\d?([-./])\d\d?\1(\d\d|\d{4})", date):
        parts = order.replace("y", "Y") if len(numeric[2]) == 4 else order
        return numeric[1].join(f"%{part}" for part in parts) + clock
    with warnings.catch_warnings(action="ignore"):
        spelling = guess_datetime_format(date)
        return spelling + clock if spelling else guess_datetime_format(text)  # type: ignore[no-any-return]


def _read_as(texts: NDArray[Any], spelling: str) -> Times:
    import pandas as pd

    try:
        moments = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
    except ValueError as error:
        raise SettingError(f"{spelling!r} is not a time format: {error}") from None
    return np.array(moments.tz_localize(None), dtype=_MICROSECONDS)

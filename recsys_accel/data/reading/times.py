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

from recsys_accel.data.guesses import MISSING, NUMBER
from recsys_accel.data.reading import cells
from recsys_accel.errors import SettingError

Times = NDArray[np.datetime64]

ORDERS = {"day-first": "dmy", "month-first": "mdy"}

_MICROSECONDS = "datetime64[us]"
_NOT_A_TIME = np.iinfo(np.int64).min
_MOST_SPELLINGS = 8
_UNITS = (1e6, 1e3, 1.0, 1e-3)  # From seconds to nanoseconds, in microseconds.
_SPREADSHEET_1970 = 25_569  # Spreadsheets count days from the end of 1899.
_CLOCK = re.compile(
    r"(?i),?[ T]\d\d?([:.]\d\d){1,2}([.,]\d+)? ?([AP]M)? ?([-+]\d\d:?\d\d|Z|UTC|GMT)?$"
)
_ADVICE = (
    "Give the format with time_format=, such as 'day-first', 'month-first' or '%d/%m/%Y %H:%M', "
    "or do without times (time=False)."
)


def read_times(column: Any, time_format: str | None, settled: dict[str, str]) -> Times:
    """Read dates, text or numbers since 1970. A missing cell becomes NaT.

    ``time_format`` may be one of ``ORDERS``. ``settled`` gets what the cells had to decide,
    under the names of ``Source``.
    """
    column, orders = cells.plain_cells(column), list(ORDERS)
    if time_format in ORDERS:
        orders, time_format = [time_format], None
    if time_format is not None and not pa.types.is_temporal(column.type):
        return _parse_dates(column, time_format, (), settled)
    if cells.is_text(column):
        for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with contextlib.suppress(pa.ArrowInvalid):
                column[:100].cast(kind)  # A cast that fails is slow on a whole column.
                column = column.cast(kind)
                break
        else:
            return _parse_dates(column, None, orders, settled)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        moments = pc.cast(column, pa.timestamp("us", getattr(column.type, "tz", None)), safe=False)
        return cells.to_numpy(moments.cast(pa.int64()), _NOT_A_TIME).view(_MICROSECONDS)
    return _from_numbers(cells.read_numbers(column, "time"), settled)


def _from_numbers(numbers: NDArray[np.floating[Any]], settled: dict[str, str]) -> Times:
    """Read 20240131 and 45322 as dates, and other numbers as seconds or less since 1970."""
    if np.isnan(low := np.fmin.reduce(numbers, initial=np.nan)):
        return numbers.astype(_MICROSECONDS)
    numbers, high = np.asarray(numbers, np.float64), np.fmax.reduce(numbers)
    for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 19 * 10 ** (digits - 2) < low <= high < 21 * 10 ** (digits - 2):
            with contextlib.suppress(cells.CellError):
                times = _parse_dates(pa.chunked_array([cells.to_arrow(numbers)]), spelling, (), {})
                settled["time_numbers"] = spelling
                return times
    settled["time_numbers"] = "units since 1970"
    if _SPREADSHEET_1970 + 7305 < low <= high < _SPREADSHEET_1970 + 36_525:  # 1990 to 2070.
        settled["time_numbers"] = "spreadsheet days"
        return (np.rint((numbers - _SPREADSHEET_1970) * 86_400) * 1e6).astype(_MICROSECONDS)
    # The column's unit puts its median before the year 2286. Only a cell that another unit puts
    # between 1989 and 2033 has its own: logs do change midway.
    median = np.nanmedian(np.append(numbers[:: 1 + len(numbers) // 10_000], low))
    usual = next((one for one in _UNITS if abs(median) * one < 1e16), _UNITS[-1])
    scale: Any = usual
    for unit in _UNITS:
        if unit != usual and low < 2e15 / unit and high > 6e14 / unit:
            scale = np.where((numbers > 6e14 / unit) & (numbers < 2e15 / unit), unit, scale)
    np.rint(np.multiply(numbers, scale, out=numbers), out=numbers)
    if (too_large := (numbers > 9e18) | (numbers < -9e18)).any():
        raise cells.CellError(too_large, f"this is too large for a time. {_ADVICE}")
    return numbers.astype(_MICROSECONDS)


def _parse_dates(
    column: Any, time_format: str | None, orders: Sequence[str], settled: dict[str, str]
) -> Times:
    """Read text with the day first and with the month first; only one may fit, or both agree."""
    spelt, codes = cells.distinct(cells.as_texts(column))
    tidied = [None if str(text).upper() in MISSING else text for text in map(cells.tidy, spelt)]
    if time_format is None and all(text is None or NUMBER.fullmatch(text) for text in tidied):
        return _from_numbers(cells.read_numbers(column, "time"), settled)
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
    raise cells.CellError(codes == at, f"{problem}. {_ADVICE}")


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

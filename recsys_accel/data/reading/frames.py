"""From a data frame of any library to ``Interactions``."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from recsys_accel.data.columns import find_columns
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading.assembly import Conversion, RawLog, assemble
from recsys_accel.data.reading.cells import CellError, to_arrow
from recsys_accel.data.reading.times import Times, read_times
from recsys_accel.errors import DataError


def from_frame(frame: Any, how: Conversion) -> Interactions:
    """Convert only the columns that have a role."""
    named = how.named
    columns = dict(frame) if isinstance(frame, Mapping) else _native_columns(frame)
    names, cells = list(map(str, columns)), list(columns.values())
    # A number is a label before it is a position, as in pandas.
    labelled = {
        role: str(one) for role, one in named.items() if type(one) is int and one in columns
    }
    found = find_columns(names, {**named, **labelled})
    arrays = {role: to_arrow(cells[at]) for role, at in found.items()}
    lengths = {names[found[role]]: len(array) for role, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise DataError(f"The columns differ in length: {lengths}.")
    if not len(arrays["user"]):
        nothing = np.empty(0, np.int32)
        return Interactions(
            IdIndex(np.arange(0), "user"), IdIndex(np.arange(0), "item"), nothing, nothing
        )
    raw = RawLog(
        pa.table(arrays),
        {role: names[at] for role, at in found.items()},
        locate=lambda row: f"Row {row} of the frame, counted from 0",
        from_text=False,
        names=names,
        is_borrowed=True,
    )
    return assemble(raw, how)


def as_times(times: Any) -> Times:
    """Read one time or several, in any form that a frame's time column may have."""
    if isinstance(times, str) or not hasattr(times, "__len__"):
        times = np.array([times]) if isinstance(times, np.generic) else [times]
    if isinstance(times, np.ndarray) and times.dtype.kind == "M":
        return times.astype("datetime64[us]").ravel()
    try:
        return read_times(pa.table({"time": to_arrow(times)})["time"].combine_chunks(), None, {})
    except CellError as error:
        raise DataError(f"Time {error.row} of those given, counted from 0: {error}") from None


def _native_columns(frame: Any) -> dict[Any, Any]:
    try:
        wrapped = nw.from_native(frame, eager_only=True)
    except TypeError:
        raise DataError(
            "Expected Interactions, a data frame or a SciPy sparse matrix, "
            f"not {type(frame).__name__}. "
            "Use read() for a file, and collect a lazy frame first."
        ) from None
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The frame's columns need distinct names. {error}") from None
    return {name: wrapped.get_column(name) for name in wrapped.columns}

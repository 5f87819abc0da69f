"""From a data frame of any library, an Arrow stream or a dense array to ``Interactions``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from recsys_accel.data.ids import is_single
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading.assembly import assemble
from recsys_accel.data.reading.cells import CellError, to_arrow
from recsys_accel.data.reading.layouts import events_in
from recsys_accel.data.reading.options import Options
from recsys_accel.data.reading.tables import SAMPLE_ROWS, Cells, Table, sample_of
from recsys_accel.data.reading.times import Times, read_times
from recsys_accel.errors import DataError


def from_frame(frame: Any, options: Options) -> Interactions:
    """Convert only the columns that have a role."""
    columns = _columns(frame, options.layout)
    names, cells = [*map(str, columns)], [[c] if is_single(c) else c for c in columns.values()]

    def load(roles: Mapping[str, int]) -> Cells:
        arrays = {role: to_arrow(cells[at]) for role, at in roles.items()}
        lengths = {names[roles[role]]: len(array) for role, array in arrays.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(f"The columns differ in length: {lengths}.")
        return dict(zip(arrays, pa.table(arrays).columns, strict=True))

    def sample(at: int) -> list[str]:
        return sample_of(to_arrow(cells[at][:SAMPLE_ROWS]))

    table = Table(names, sample, load, "Row {} of the frame, counted from 0".format)
    # A number is a label before it is a position, as in pandas.
    named = {r: str(c) if type(c) is int and c in columns else c for r, c in options.named.items()}
    return assemble(events_in(table, replace(options, named=named)), options)


def as_times(times: Any) -> Times:
    """Read one time or several, in any form that a frame's time column may have."""
    if is_single(times):
        times = np.array([times]) if isinstance(times, np.generic) else [times]
    if isinstance(times, np.ndarray) and times.dtype.kind == "M":
        return times.astype("datetime64[us]").ravel()
    try:
        return read_times(pa.table({"time": to_arrow(times)})["time"], None, {})
    except CellError as error:
        raise DataError(f"Time {error.row} of those given, counted from 0: {error}") from None


def _columns(frame: Any, layout: str) -> dict[Any, Any]:
    """Return the columns by their labels. In a wide table, an index comes first, as the users."""
    if isinstance(frame, Mapping):
        return {name: getattr(one, "array", one) for name, one in frame.items()}
    if isinstance(frame, np.ndarray) and frame.ndim == 2 and layout == "wide":
        return {"user": np.arange(len(frame)), **dict(enumerate(np.asarray(frame).T))}
    try:
        wrapped = nw.from_native(frame, eager_only=True, pass_through=True)
        if not isinstance(wrapped, nw.DataFrame):
            wrapped = nw.from_native(pa.table(pa.RecordBatchReader.from_stream(frame)))
    except (TypeError, pa.ArrowInvalid):
        raise DataError(
            "Expected Interactions, a data frame, an Arrow stream or a SciPy sparse matrix, not "
            f"{type(frame).__name__}. Use read() for a file, and collect a lazy frame first. For "
            "an array of users by items, use Interactions.from_frame(array, layout='wide')."
        ) from None
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The frame's columns need distinct names. {error}") from None
    columns = {name: wrapped.get_column(name) for name in wrapped.columns}
    index = nw.maybe_get_index(wrapped) if layout == "wide" else None
    return columns if index is None else {str(index.name or ""): index.array, **columns}

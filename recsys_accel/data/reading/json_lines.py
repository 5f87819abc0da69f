"""Opening a file of JSON objects: one a line, or one array of them."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from recsys_accel.data.reading.cells import as_text, to_arrow
from recsys_accel.data.reading.contents import Bytes, line_at, stream_of
from recsys_accel.data.reading.tables import SAMPLE_ROWS, Cells, NoRowsError, Table
from recsys_accel.errors import DataError

_SAMPLE = 10_000  # Lines, spread over the file, that show its fields and their likely types.
_TYPES = {str: pa.large_string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}


def open_json(path: Path, data: Bytes) -> Table:
    """Find the fields. Only those that are asked for are kept, and they keep their types."""
    is_array = re.match(rb"\s*\[", data) is not None
    some = [record for _, record in _records(path, data, is_array, len(data) // _SAMPLE)]
    names = list(dict.fromkeys(name for record in some for name in record))
    if not names:
        raise NoRowsError(f"{path} is empty.")

    def sample(at: int) -> list[str]:
        cells = (record[names[at]] for record in some if record.get(names[at]) is not None)
        return [*map(as_text, islice(cells, SAMPLE_ROWS))]

    def load(roles: Mapping[str, int]) -> Cells:
        wanted = [names[at] for at in set(roles.values())]
        table = None if is_array else _by_arrow(stream_of(data, path), some, wanted)
        if table is None:
            records = some if is_array else (one for _, one in _records(path, data, is_array))
            columns = zip(*([*map(record.get, wanted)] for record in records), strict=True)
            table = pa.table([to_arrow(list(column)) for column in columns], wanted)
        return {role: table[names[at]] for role, at in roles.items()}

    def locate(row: int) -> str:
        offset, _ = next(islice(_records(path, data, is_array), row, None))
        return f"{path}, object {row + 1}" if is_array else f"{path}, line {line_at(data, offset)}"

    return Table(names, sample, load, locate)


def _by_arrow(stream: Any, some: list[dict[str, Any]], wanted: list[str]) -> pa.Table | None:
    """Parse quickly, or return ``None`` if a line is broken or a field has several types."""
    with suppress(pa.ArrowInvalid, StopIteration):
        seen = {name: {type(record.get(name)) for record in some} for name in wanted}
        types = {name: next(_TYPES[one] for one in _TYPES if one in seen[name]) for name in wanted}
        parsing = arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore")
        return arrow_json.read_json(stream, parse_options=parsing)
    return None


def _records(
    path: Path, data: Bytes, is_array: bool, stride: int = 0
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield objects, slowly, with their lines' offsets. After a line, skip ``stride`` bytes."""
    start = 0
    while start < len(data):
        end = len(data) if is_array else data.find(b"\n", start) + 1 or len(data)
        try:
            parsed = json.loads(line) if (line := data[start:end].rstrip()) else []
        except (ValueError, RecursionError) as error:
            place = f"{path}, line {line_at(data, start) + getattr(error, 'lineno', 1) - 1}"
            raise DataError(f"{place}: this is not JSON. Correct or delete that line.") from None
        for record in parsed if is_array or not line else [parsed]:
            if not isinstance(record, dict):
                place = f"{path}, line {line_at(data, start)}"
                raise DataError(f"{place}: expected an object, not {record!r:.60}.")
            yield start, record
        start = max(end, data.find(b"\n", start + stride) + 1)

"""Reading a log of JSON objects: one a line, or one array of them."""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from recsys_accel.data.columns import Chooser
from recsys_accel.data.reading.assembly import RawLog
from recsys_accel.data.reading.cells import to_arrow
from recsys_accel.data.reading.delimited import TextFile
from recsys_accel.errors import DataError

JSON = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)

_SAMPLE = 1000  # Lines from which the types of the columns are guessed, for speed alone.


def read_json(path: Path, choose: Chooser, encoding: str) -> RawLog:
    """Return the fields that have a role. Numbers stay numbers, and text stays text."""
    data = TextFile(path, encoding, delimited=False).data
    is_array = re.match(rb"\s*\[", data) is not None
    table = None if is_array else _by_arrow(path, data)
    records = [] if table is not None else list(_records(path, data, is_array))
    names = (
        table.column_names
        if table is not None
        else list(dict.fromkeys(name for _, one in records for name in one))
    )
    if not names:
        return RawLog(pa.table({}), {}, str, from_text=False)
    try:
        columns = {role: names[at] for role, at in choose(names).items()}
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    cells = {
        role: table[name] if table is not None else to_arrow([one.get(name) for _, one in records])
        for role, name in columns.items()
    }

    def locate(row: int) -> str:
        return f"{path}, {next(islice(_records(path, data, is_array), row, None))[0]}"

    return RawLog(pa.table(cells), columns, locate, from_text=False, names=names)


def _by_arrow(path: Path, data: memoryview) -> Any:
    """Parse quickly, or return ``None`` if a line is broken or a field changes its type."""
    kinds: dict[str, set[type]] = {}
    for _, record in islice(_records(path, data, is_array=False), _SAMPLE):
        for name, cell in record.items():
            kinds.setdefault(name, set()).add(type(cell))
    # Left to itself, Arrow would take text that looks like a date for one.
    texts = pa.schema([(name, pa.large_string()) for name, found in kinds.items() if str in found])
    with contextlib.suppress(pa.ArrowInvalid):
        table = arrow_json.read_json(
            pa.BufferReader(data), parse_options=arrow_json.ParseOptions(explicit_schema=texts)
        )
        # It also rounds integers beyond 64 bits, and those that share a column with a fraction.
        if not any(
            int in kinds.get(field.name, ())
            and field.type == pa.float64()
            and _is_vast(table[field.name])
            for field in table.schema
        ):
            return table.select(
                [*kinds, *(name for name in table.column_names if name not in kinds)]
            )
    return None


def _is_vast(column: Any) -> bool:
    return bool(pc.max(pc.abs(column)).as_py() >= 2**53)


def _records(path: Path, data: memoryview, is_array: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object, slowly, with the name of its place."""
    lines = [(1, bytes(data))] if is_array else enumerate(io.BytesIO(data), 1)
    for number, line in lines:
        if not line.strip():
            continue
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", 1) if is_array else number
            raise DataError(
                f"{path}, line {where}: this is not JSON ({getattr(error, 'msg', error)}). "
                "Correct or delete that line."
            ) from None
        for at, record in enumerate(parsed if is_array else [parsed], 1):
            place = f"object {at}" if is_array else f"line {number}"
            if not isinstance(record, dict):
                raise DataError(
                    f"{path}, {place}: expected an object with a user and an item, "
                    f"not {record!r:.60}."
                )
            yield place, record

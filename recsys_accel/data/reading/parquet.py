"""Getting the cells of a log out of Parquet files: all rows, or one share of them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from recsys_accel.data.columns import Chooser
from recsys_accel.data.reading.assembly import RawLog, require_room
from recsys_accel.errors import DataError

PARQUET = re.compile(r"\.(parquet|pq)(\.gz)?$", re.IGNORECASE)


def count_rows(path: Path) -> int:
    """Read only the footer."""
    with _opened(path) as file:
        return int(file.metadata.num_rows)


def read_parquet(path: Path, choose: Chooser, rows: range | None = None) -> RawLog:
    """Read the chosen columns of the row groups that hold ``rows``, by default all."""
    with _opened(path) as file:
        names, footer = file.schema_arrow.names, file.metadata
        columns = {role: names[at] for role, at in choose(names).items()}
        wanted = range(footer.num_rows) if rows is None else rows
        require_room(len(wanted), len(columns), path)
        edges = [0, *accumulate(footer.row_group(n).num_rows for n in range(file.num_row_groups))]
        groups = [
            number
            for number, (first, last) in enumerate(pairwise(edges))
            if first < wanted.stop and wanted.start < last
        ]
        table = file.read_row_groups(groups, list(set(columns.values())))
    table = table.slice(wanted.start - edges[groups[0]], len(wanted)) if groups else table
    return RawLog(
        pa.Table.from_arrays([table[name] for name in columns.values()], list(columns)),
        columns,
        lambda row: f"{path}, row {wanted.start + row + 1}",
        from_text=False,
        names=names,
    )


def read_share(paths: Sequence[Path], choose: Chooser, number: int, shares: int) -> list[RawLog]:
    """Cut the files' rows, end to end, into equal shares, and read one."""
    edges = [0, *accumulate(map(count_rows, paths))]
    if edges[-1] < shares:
        raise DataError(
            f"The files have {edges[-1]} rows, which is too few for {shares} processes."
        )
    start, stop = (edges[-1] * at // shares for at in (number, number + 1))
    return [
        read_parquet(path, choose, rows)
        for path, (first, last) in zip(paths, pairwise(edges), strict=True)
        if (rows := range(max(start, first) - first, min(stop, last) - first))
    ]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from pyarrow import parquet

    try:
        with pa.input_stream(path, compression=None) as stream:
            is_whole = stream.read(4) == b"PAR1"  # Some call a file .gz for its columns' codec.
        with parquet.ParquetFile(path if is_whole else _unpacked(path)) as file:
            yield file
    except (pa.ArrowException, OSError, DataError) as error:
        raise DataError(f"{path}: {error}") from None


def _unpacked(path: Path) -> Any:
    with pa.input_stream(path) as stream:
        return pa.BufferReader(stream.read_buffer())

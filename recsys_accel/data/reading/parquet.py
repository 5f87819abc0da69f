"""Opening a Parquet file: all its rows, or some."""

from collections.abc import Mapping
from functools import cache, partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from pyarrow.parquet import ParquetFile

from recsys_accel.data.reading.tables import SAMPLE_ROWS, Cells, Table, require_room, sample_of


def open_parquet(path: Path, source: Any, rows: range | None = None) -> Table:
    """Open a path, or a buffer that it unpacks to. Only the groups with ``rows`` are read."""
    footer = ParquetFile(source).metadata
    # In nanoseconds, Spark's and Hive's times would wrap around after the year 2262.
    opened = partial(ParquetFile, source, metadata=footer, coerce_int96_timestamp_unit="us")
    names, wanted = opened().schema_arrow.names, range(footer.num_rows) if rows is None else rows
    edges = [0, *accumulate(footer.row_group(at).num_rows for at in range(footer.num_row_groups))]
    spans = enumerate(pairwise(edges))
    groups = [at for at, (first, last) in spans if first < wanted.stop and wanted.start < last]

    @cache
    def sample(at: int) -> list[str]:
        file = opened(buffer_size=1 << 16, pre_buffer=False)
        batch = next(file.iter_batches(SAMPLE_ROWS, columns=[names[at]]), None)
        return [] if batch is None else sample_of(batch[0])

    def load(roles: Mapping[str, int]) -> Cells:
        require_room(len(wanted), len(roles), path)
        table = opened().read_row_groups(groups, [names[at] for at in set(roles.values())])
        table = table.slice(wanted.start - edges[groups[0]], len(wanted)) if groups else table
        return {role: table[names[at]] for role, at in roles.items()}

    return Table(names, sample, load, lambda row: f"{path}, row {wanted[row] + 1}")

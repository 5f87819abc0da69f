"""Where a command's messages and results go."""

import csv
import json
import re
import sys
from pathlib import Path
from typing import Any

from recsys_accel.errors import SettingError
from recsys_accel.files import check_writable, replacing
from recsys_accel.models import Recommendations
from recsys_accel.tables import format_cell

FORMATS = (".csv", ".json", ".parquet")

_FORMULA = re.compile(r"\s*[-=+@](?!\d+$)|[\t\r]")
_BLOCK_ROWS = 1 << 16


def say(message: str) -> None:
    """Print a line for the person, not the program, who runs the command."""
    print(format_cell(message), file=sys.stderr)


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input."""
    target = check_writable(output)
    for source in (path.expanduser() for path in inputs if path is not None):
        if target.exists() and source.exists() and target.samefile(source):
            raise SettingError(f"--output {output} is also an input, and would be overwritten.")


def write_recommendations(found: Recommendations, path: Path) -> None:
    """Write a file in the format that its ending names."""
    ending = path.suffix.lower()
    with replacing(path) as draft:
        if ending == ".parquet":
            import pyarrow as pa
            from pyarrow import parquet

            parquet.write_table(pa.table(found.columns(titles=True)), draft)
        elif ending == ".json":
            draft.write_text(json.dumps(found.to_records(titles=True)), encoding="utf-8")
        else:
            _write_csv(found, draft)


def _write_csv(found: Recommendations, path: Path) -> None:
    columns = found.columns(titles=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for first in range(0, len(found), _BLOCK_ROWS):
            block = (_cells(column[first : first + _BLOCK_ROWS]) for column in columns.values())
            writer.writerows(zip(*block, strict=True))


def _cells(column: Any) -> Any:
    """Prepare a column. An apostrophe keeps a spreadsheet from running text as a formula."""
    cells = column.tolist()
    if column.dtype.kind == "f":
        return [f"{cell:.8g}" for cell in cells]
    if column.dtype.kind != "O":
        return cells
    risky = {cell for cell in set(cells) if isinstance(cell, str) and _FORMULA.match(cell)}
    return [f"'{cell}" if cell in risky else cell for cell in cells] if risky else cells

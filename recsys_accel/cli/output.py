"""Where a command's messages and results go."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from recsys_accel.errors import SettingError
from recsys_accel.files import check_writable, replacing
from recsys_accel.models import Recommendations
from recsys_accel.tables import format_cell

FORMATS = (".csv", ".json", ".parquet")

_FORMULA = r"^(\s*[=@]|\s*[-+]\d*\D|[\t\r])"  # A signed whole number is harmless.


def say(message: str) -> None:
    """Print a line for the person, not the program, who runs the command."""
    print(format_cell(message), file=sys.stderr)


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that is an input."""
    target = check_writable(output)
    for source in (path.expanduser() for path in inputs if path is not None):
        if source.resolve() in target.parents:
            raise SettingError(
                f"--output {output} is in the input folder, where it would be read as data."
            )
        if target.exists() and source.exists() and target.samefile(source):
            raise SettingError(f"--output {output} is also an input, and would be overwritten.")


def write_recommendations(found: Recommendations, path: Path) -> None:
    """Write a file in the format that its ending names."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    ending, columns = path.suffix.lower(), found.columns(titles=True)
    if found.user.dtype.kind == "O":  # Unknown users can be text among integer ids.
        columns["user"] = np.frompyfunc(str, 1, 1)(found.user)
    with replacing(path) as draft:
        if ending == ".json":
            draft.write_text(json.dumps(found.to_records(titles=True)), encoding="utf-8")
        elif ending == ".parquet":
            parquet.write_table(pa.table(columns), draft)
        else:
            table = pa.table({name: _inert(pa.array(one)) for name, one in columns.items()})
            with draft.open("wb") as file:
                file.write(",".join(columns).encode() + b"\n")
                csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _inert(column: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    import pyarrow.compute as pc

    if column.type != "string":
        return column
    encoded = column.dictionary_encode()
    texts = pc.replace_substring_regex(encoded.dictionary, _FORMULA, r"'\0", max_replacements=1)
    if texts.equals(encoded.dictionary):
        return column
    say(
        "Note: text that starts like a formula has an apostrophe before it. "
        "JSON and Parquet need none."
    )
    return texts.take(encoded.indices)

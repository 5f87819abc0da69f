"""From Arrow columns to text and numbers.

Arrow's own ``to_numpy`` and ``scalar`` import pandas, which takes longer than reading and fitting
a small file, so neither is used on the way of a clean one.
"""

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys_accel.data.guesses import MISSING
from recsys_accel.errors import DataError

_LARGEST = np.finfo(np.float32).max


class CellError(DataError):
    """A fault in the first of some rows, which the caller knows how to name."""

    def __init__(self, is_faulty: NDArray[np.bool_], message: str) -> None:
        super().__init__(message)
        self.row = int(is_faulty.argmax())


def is_text(column: pa.ChunkedArray) -> bool:
    """Whether a column holds strings."""
    return column.type in (pa.string(), pa.large_string())


def to_numpy(column: pa.ChunkedArray, null: Any) -> NDArray[Any]:
    """Copy a numeric column, with ``null`` in its empty cells."""
    chunks = (column.fill_null(null) if column.null_count else column).chunks
    return np.concatenate([np.from_dlpack(one) for one in chunks or [column.combine_chunks()]])


def to_arrow(column: Any) -> Any:
    """Convert a column of any library, or a list."""
    try:
        if hasattr(column, "to_arrow"):
            return column.to_arrow()
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        # Spreadsheets give columns that mix numbers and text. As text, they lose nothing.
        import pandas as pd

        cells = np.fromiter(column, object)
        return pa.array([as_text(cell) for cell in cells], mask=pd.isna(cells))


def plain_cells(column: Any) -> Any:
    """Decode categories, and give text a type that all of Arrow's functions take."""
    if column.type == pa.uuid():
        return _spelt_by_python(column)
    if isinstance(column.type, pa.BaseExtensionType):  # A period of pandas is stored as a number.
        raise DataError(f"A column holds {column.type.extension_name}. Convert it to a plain type.")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_other_text = column.type in (pa.string_view(), pa.null())
    return column.cast(pa.large_string()) if is_other_text else column


def distinct(column: Any) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's distinct cells, then ``None``, and each row's position among them."""
    is_encoded = column.type == pa.dictionary(pa.int32(), pa.string())
    column = column.unify_dictionaries() if is_encoded else plain_cells(column)
    encoded = column.dictionary_encode().chunks  # They share the last one's dictionary.
    cells = encoded[-1].dictionary.to_pylist() if encoded else []
    codes = pa.chunked_array([chunk.indices for chunk in encoded], pa.int32())
    return [*cells, None], to_numpy(codes, len(cells))


def as_text(cell: Any) -> str:
    """Spell an id of any type. Bytes stay distinct, and a whole float is its integer."""
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_texts(column: Any) -> Any:
    """Spell a column as ``as_text`` does."""
    column = plain_cells(column)
    if pa.types.is_floating(column.type):  # Arrow would write 1e+10.
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        return _spelt_by_python(column)


def _spelt_by_python(column: Any) -> Any:
    texts = [one if one is None else as_text(one) for one in column.to_pylist()]
    return pa.chunked_array([texts], pa.large_string())


def tidy(cell: str | None) -> str | None:
    """Strip a cell of spaces around it, and of quotes that those hid from the parser."""
    if cell is None:
        return None
    bare = cell.strip()
    if cell[:1] == " " and len(bare) > 1 and bare[0] == bare[-1] == '"':
        bare = bare[1:-1].strip()
    return bare or None


def without_point_zero(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo pandas's ``17850.0``, if every id in a file's column is written so."""
    whole = r"^\s*(0|-?[1-9]\d{0,14})\.0\s*$"
    for part in (column[:100], column):
        text = part.cast(pa.large_string())
        if pc.all(pc.match_substring_regex(text, whole)).as_py() is False:
            return column
    return pc.replace_substring_regex(text, whole, r"\1")


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping} '\u00a0\u202f]\d{{3}})+"
    return re.compile(rf"[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?")


_SPELLINGS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "inf": np.inf, "-inf": -np.inf}


def read_numbers(
    column: Any, role: str, decimal: str | None = None, usual: str | None = "."
) -> NDArray[np.float64]:
    """Return a column as floats, with NaN for missing cells.

    Without a ``decimal`` mark, text is read in the spelling that fits every cell. ``1.234`` fits
    both, and needs the file's format to make one ``usual``.
    """
    if is_text(column := plain_cells(column)):
        numbers = _parse_numbers(column, role, decimal, usual)
    elif pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise DataError(f"The {role} column holds {column.type}. Choose another with {role}=.")
    elif column.type == pa.float32():  # Widened, its 0.7 would fall short of min_value=0.7.
        numbers = to_numpy(column, np.nan)
    else:
        numbers = to_numpy(pc.cast(column, pa.float64(), safe=False), np.nan)
    if (too_large := (numbers > _LARGEST) | (numbers < -_LARGEST)).any():
        raise CellError(too_large, f"the {role} {numbers[too_large][0]} is infinite, or too large.")
    if role == "weight" and (numbers < 0).any():
        raise CellError(numbers < 0, "a weight cannot be negative.")
    return numbers


def _parse_numbers(
    column: Any, role: str, decimal: str | None, usual: str | None
) -> NDArray[np.float64]:
    if (decimal or usual) == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return to_numpy(column.cast(pa.float64()), np.nan)
    cells, codes = distinct(column)
    texts = [(tidy(cell) or "nan").lower().replace("\u2212", "-") for cell in cells]
    readings = {mark: [_parse_number(text, mark) for text in texts] for mark in decimal or ".,"}
    fitting = [np.array(numbers) for numbers in readings.values() if None not in numbers]
    if not fitting:
        at = max(numbers.index(None) for numbers in readings.values())
        raise CellError(
            codes == at,
            f"the {role} {cells[at]!r:.60} is not a number, or not spelt like the others. "
            f"Correct it, or choose another column with {role}=.",
        )
    differing = np.abs(fitting[0] - fitting[-1]) > 0
    if differing.any() and (usual is None or any("," in text for text in texts)):
        at = int(differing.argmax())
        raise CellError(
            codes == at,
            f"the {role} {cells[at]!r} could be {fitting[0][at]:g} or {fitting[1][at]:g}. "
            "Give the decimal mark, '.' or ',', with decimal=.",
        )
    return fitting[0].take(codes)


def _parse_number(text: str, decimal: str) -> float | None:
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)  # Ledgers write -12 as (12) or 12-.
    if _SPELLINGS[decimal].fullmatch(text):
        return float(re.sub(rf"[^-+\de{decimal}]", "", text).replace(decimal, "."))
    return np.nan if text.upper() in MISSING else _WORDS.get(text)

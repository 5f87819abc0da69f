"""From Arrow columns to ids and numbers.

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

from recsys_accel.backends.threads import map_blocks
from recsys_accel.data.ids import ABSENT, IdIndex, as_integer
from recsys_accel.errors import DataError

MISSING = {"NA", "N/A", "#N/A", "<NA>", "NULL", "NAN", "NAT", "NONE", "\\N"}
"""How exports spell a missing cell, in upper case."""

_LARGEST = np.finfo(np.float32).max

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


class CellError(DataError):
    """A fault in one row, which the caller knows how to name."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def is_text(column: pa.Array) -> bool:
    """Whether a column holds strings."""
    return column.type in (pa.string(), pa.large_string())


def to_numpy(column: pa.Array, null: Any) -> NDArray[Any]:
    """Return a numeric column, with ``null`` in its empty cells. It may share their memory."""
    if not column.null_count:
        return np.from_dlpack(column)
    present = np.from_dlpack(column.drop_null())
    numbers = np.full(len(column), null, dtype=present.dtype)
    numbers[np.from_dlpack(column.is_valid().cast(pa.uint8())).view(bool)] = present
    return numbers


def to_arrow(column: Any) -> Any:
    """Convert a column of any library, or a list."""
    try:
        return (
            column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
        )
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # Spreadsheets give columns that mix numbers and text. As text, they lose nothing.
        import pandas as pd

        cells = np.array(list(column), dtype=object)
        return pa.array([as_text(cell) for cell in cells], mask=pd.isna(cells))


def distinct(column: Any) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's distinct cells, then ``None``, and each row's position among them."""
    encoded = column.dictionary_encode()
    chunks = getattr(encoded, "chunks", [encoded])  # They share the last one's dictionary.
    cells = chunks[-1].dictionary.to_pylist() if chunks else []
    codes = [to_numpy(chunk.indices, len(cells)) for chunk in chunks] or [np.empty(0, np.int32)]
    return [*cells, None], codes[0] if len(codes) == 1 else np.concatenate(codes)


def _offsets(column: Any) -> tuple[list[Any], NDArray[np.int32]] | None:
    """Do without hashing where integers lie close together. Some of the cells may be unused."""
    if column.null_count or not len(column):
        return None
    chunks: list[Any] = [
        np.from_dlpack(one) for one in getattr(column, "chunks", [column]) if len(one)
    ]
    low, high = min(int(one.min()) for one in chunks), max(int(one.max()) for one in chunks)
    if high - low > min(len(column) // 8, np.iinfo(chunks[0].dtype).max):
        return None
    codes = np.empty(len(column), np.int32)
    parts = np.split(codes, np.cumsum([len(one) for one in chunks])[:-1])
    for chunk, part in zip(chunks, parts, strict=True):
        np.subtract(chunk, low, out=part, casting="unsafe")
    return [*range(low, high + 1), None], codes


def as_text(cell: Any) -> str:
    """Spell an id of any type. Bytes stay distinct, and a whole float is its integer."""
    if isinstance(cell, bytes):
        return cell.decode("utf-8", "backslashreplace")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def tidy(cell: str | None) -> str | None:
    """Strip a cell of spaces around it, and of quotes that those hid from the parser."""
    if cell is None:
        return None
    bare = cell.strip()
    if cell[:1] == " " and len(bare) > 1 and bare[0] == bare[-1] == '"':
        bare = bare[1:-1].strip()
    if bare[:1] == "'" and bare[1:2] in tuple("=+-@"):  # How formulas are kept as text.
        return bare[1:]
    return bare or None


def without_point_zero(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo pandas's ``17850.0``, if every id in a file's column is written so."""
    whole = r"^\s*(0|-?[1-9]\d{0,14})\.0\s*$"
    for part in (column[:100], column):
        if (
            pc.all(pc.match_substring_regex(text := part.cast(pa.large_string()), whole)).as_py()
            is False
        ):
            return column
    return pc.replace_substring_regex(text, whole, r"\1")


def read_ids(
    column: pa.Array, role: str, *, from_text: bool
) -> tuple[list[Any], NDArray[np.int32]]:
    """Return ``distinct`` of a column of ids, with ``None`` for each that is missing."""
    if pa.types.is_integer(column.type):
        return _offsets(column) or distinct(column)
    cells, codes = distinct(column)
    if pa.types.is_floating(column.type):
        exact = 2 ** (np.finfo(f"float{column.type.bit_width}").nmant + 1)
        for at, cell in enumerate(cells):
            if cell is None or np.isnan(cell):
                cells[at] = None
            elif cell.is_integer() and abs(cell) < exact:
                cells[at] = int(cell)
            else:
                problem = f"the {role} id {cell!r} is a float that stands for no exact integer"
                raise CellError(
                    int(np.argmax(codes == at)), f"{problem}. Load this column as text."
                )
        return cells, codes
    texts = [cell if cell is None else as_text(cell) for cell in cells]
    texts = [
        tidy(text) if from_text else (text if text and text.strip() else None) for text in texts
    ]
    return texts, codes


def in_use(cells: list[Any], codes: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return the positions of the cells that ``codes`` use."""
    used = np.zeros(len(cells), dtype=bool)
    used[codes] = True
    return np.flatnonzero(used)


def drop_markers(cells: list[Any], codes: NDArray[np.int32]) -> list[Any]:
    """Blank ``NULL`` and its like, if the other ids that ``codes`` use are all numbers."""
    if str not in map(type, cells) or MISSING.isdisjoint(
        map(str.upper, map(str, filter(None, cells)))
    ):
        return cells
    used = (cells[at] for at in in_use(cells, codes).tolist())
    if not all(
        isinstance(one, str) and (NUMBER.fullmatch(one) or one.upper() in MISSING) for one in used
    ):
        return cells
    return [None if cell is None or str(cell).upper() in MISSING else cell for cell in cells]


def index_ids(
    cells: list[Any], codes: NDArray[np.int32], role: str, *, from_text: bool
) -> tuple[IdIndex, NDArray[np.int32]]:
    """Index the ids that ``codes`` use, none of which is missing."""
    used = in_use(cells, codes)
    ids = [cells[at] for at in used.tolist()]
    if from_text and all(as_integer(one) is not None for one in ids):
        ids = list(map(int, ids))
    positions = np.full(len(cells), ABSENT, dtype=np.int32)
    if ids and isinstance(ids[0], str):
        order = np.array(
            sorted(range(len(ids)), key=ids.__getitem__)
        )  # NumPy sorts objects slowly.
        ordered = np.array(ids, dtype=object)[order]
        is_new = np.append(True, ordered[1:] != ordered[:-1])
        ordered, positions[used[order]] = ordered[is_new], is_new.cumsum() - 1
    else:
        kind = np.int64 if max(ids, default=0) < 2**63 else np.uint64
        ordered, positions[used] = np.unique(np.array(ids, dtype=kind), return_inverse=True)
    is_own = codes.flags.writeable  # Arrow's memory is not, and may be the caller's.
    is_same = is_own and np.array_equal(positions[:-1], np.arange(len(cells) - 1))
    return IdIndex(ordered, role), codes if is_same else map_blocks(positions.take, codes, np.int32)


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{grouping} '\u00a0\u202f]\d{{3}})+"
    return re.compile(rf"[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?")


_SPELLINGS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "inf": np.inf, "-inf": -np.inf}


def read_numbers(
    column: pa.Array, role: str, decimal: str | None = None, usual: str | None = "."
) -> NDArray[np.float64]:
    """Return a column as floats, with NaN for missing cells.

    Without a ``decimal`` mark, text is read in the spelling that fits every cell. ``1.234`` fits
    both, and needs the file's format to make one ``usual``.
    """
    if is_text(column):
        numbers = _parse_numbers(column, role, decimal, usual)
    elif pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        raise DataError(
            f"The {role} column holds {column.type}, not numbers. Choose another with {role}=."
        )
    elif column.type == pa.float32():  # Widened, its 0.7 would fall short of min_value=0.7.
        numbers = to_numpy(column, np.nan)
    else:
        numbers = to_numpy(pc.cast(column, pa.float64(), safe=False), np.nan)
    too_large = (numbers > _LARGEST) | (numbers < -_LARGEST)
    if too_large.any():
        row = int(too_large.argmax())
        raise CellError(
            row, f"the {role} {numbers[row]} is infinite, or too large to compute with."
        )
    return numbers


def _parse_numbers(
    column: pa.Array, role: str, decimal: str | None, usual: str | None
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
            int(np.argmax(codes == at)),
            f"the {role} {cells[at]!r:.60} is not a number, or not spelt like the others. "
            f"Correct it, or choose another column with {role}=.",
        )
    differing = np.abs(fitting[0] - fitting[-1]) > 0
    if differing.any() and (usual is None or any("," in text for text in texts)):
        at = int(differing.argmax())
        raise CellError(
            int(np.argmax(codes == at)),
            f"the {role} {cells[at]!r} could be {fitting[0][at]:g} or {fitting[1][at]:g}. "
            "Give the decimal mark, '.' or ',', with decimal=.",
        )
    numbers: NDArray[np.float64] = fitting[0][codes]
    return numbers


def _parse_number(text: str, decimal: str) -> float | None:
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text)  # Ledgers write -12 as (12) or 12-.
    if _SPELLINGS[decimal].fullmatch(text):
        return float(re.sub(rf"[^-+\de{decimal}]", "", text).replace(decimal, "."))
    return np.nan if text.upper() in MISSING else _WORDS.get(text)

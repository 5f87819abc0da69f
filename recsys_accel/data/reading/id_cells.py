"""From Arrow columns to the ids of users, items and orders."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys_accel.backends.threads import in_parts, map_blocks
from recsys_accel.data.guesses import MISSING, NO_IDS, NO_NUMERIC_ID, NUMBER
from recsys_accel.data.ids import ABSENT, IdIndex, as_integer
from recsys_accel.data.reading.cells import CellError, as_text, as_texts, distinct, tidy, to_numpy

_MOST_MARKERS = 20
_LEAST_CROWD = 20
_HASH_ROWS = 1 << 20


def read_ids(column: Any, role: str, *, from_text: bool) -> tuple[list[Any], NDArray[np.int32]]:
    """Return ``distinct`` of a column of ids, with ``None`` for each that is missing."""
    if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
        least, most = pc.min_max(column).as_py().values()
        if least >= 0 and most < len(column) // 20:  # They can be their own codes, without hashing.
            return [*range(most + 1), None], to_numpy(column.cast(pa.int32(), safe=False), 0)
    cells, codes = distinct(column)
    kind = getattr(column.type, "value_type", column.type)  # Of categories, too.
    if pa.types.is_integer(kind):
        return cells, codes
    if pa.types.is_floating(kind):
        exact = 2 ** (np.finfo(f"float{kind.bit_width}").nmant + 1)
        for at, cell in enumerate(cells):
            is_missing = cell is None or np.isnan(cell)
            if not (is_missing or (cell.is_integer() and abs(cell) < exact)):
                problem = f"the {role} id {cell!r} is a float that stands for no exact integer"
                raise CellError(codes == at, f"{problem}. Load this column as text.")
            cells[at] = None if is_missing else int(cell)
        return cells, codes
    texts = [cell if cell is None else as_text(cell) for cell in cells]
    if from_text:
        return [*map(tidy, texts)], codes
    return [text if text and text.strip() else None for text in texts], codes


def drop_markers(cells: list[Any], role: str, count: Callable[[], NDArray[Any]]) -> bool:
    """Blank the ids that stand for nobody, given a way to count their rows. Say if there were any.

    Among numbers, those are ``NULL`` and its like, and a user such as ``guest`` who has far more
    rows than any other. Among text, only what no person or product is called is.
    """
    texts = (at for at, one in enumerate(cells) if type(one) is str and not NUMBER.fullmatch(one))
    markers = list(islice(texts, _MOST_MARKERS + 1))
    are_markers = 0 < len(markers) <= _MOST_MARKERS
    if are_markers:
        counts = count()
        crowd = max(2 * np.delete(counts, markers).max(initial=0) or np.inf, _LEAST_CROWD)
        markers = [at for at in markers if counts[at]]
        others = [cells[at] for at in markers if role != "user" or counts[at] < crowd]
        are_markers = all(one.upper() in MISSING or NO_NUMERIC_ID.fullmatch(one) for one in others)
    if not are_markers:
        markers = [cells.index(one) for one in NO_IDS.intersection(cells)]
    for at in markers:
        cells[at] = None
    return bool(markers)


def index_ids(
    cells: list[Any], codes: NDArray[np.int32], role: str, *, from_text: bool
) -> tuple[IdIndex, NDArray[np.int32]]:
    """Index the ids that ``codes`` use, none of which is missing."""
    is_used = np.zeros(len(cells), dtype=bool)
    in_parts(lambda some: is_used.put(codes[some], True), len(codes))
    used = np.flatnonzero(is_used)
    ids = [cells[at] for at in used.tolist()]
    if from_text and all(as_integer(one) is not None for one in ids):
        ids = list(map(int, ids))
    positions = np.full(len(cells), ABSENT, dtype=np.int32)
    if ids and isinstance(ids[0], str):
        order = np.array(sorted(range(len(ids)), key=ids.__getitem__))  # NumPy's sort is slower.
        ordered = np.array(ids, dtype=object)[order]
        is_new = np.append(True, ordered[1:] != ordered[:-1])
        ordered, positions[used[order]] = ordered[is_new], is_new.cumsum() - 1
    else:
        kind = np.int64 if max(ids, default=0) < 2**63 else np.uint64
        ordered, positions[used] = np.unique(np.array(ids, dtype=kind), return_inverse=True)
    return IdIndex(ordered, role), map_blocks(positions.take, codes, np.int32)


def hash_ids(column: Any) -> NDArray[np.uint64]:
    """Hash each id's text, or give 0 for none. Saved models hold these, so they must not change."""
    from pandas.util import hash_array

    hashes = np.empty(len(column), np.uint64)
    for start in range(0, len(column), _HASH_ROWS):
        texts = pc.utf8_trim_whitespace(as_texts(column[start : start + _HASH_ROWS])).fill_null("")
        encoded = texts.combine_chunks().dictionary_encode()
        is_missing = pc.is_in(pc.utf8_upper(encoded.dictionary), pa.array(["", *MISSING]))
        hashed = np.where(is_missing, 0, hash_array(np.array(encoded.dictionary), categorize=False))
        hashes[start : start + _HASH_ROWS] = hashed[encoded.indices]
    return hashes

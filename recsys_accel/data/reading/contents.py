"""From a path to bytes of UTF-8: through compression, an archive, a pipe or a workbook."""

import codecs
import csv
import io
import mmap
import zipfile
from collections import deque
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from recsys_accel.data.columns import listed
from recsys_accel.data.reading.cells import as_text
from recsys_accel.errors import DataError, SettingError
from recsys_accel.machine import require_memory

type Bytes = bytes | bytearray | mmap.mmap

CODECS = {".gz": "gzip", ".bz2": "bz2", ".lz4": "lz4", ".zst": "zstd"}
_PIECE, _CACHED = 1 << 24, 1 << 16


def is_data(path: PurePath) -> bool:
    """Whether a file in a folder or an archive is neither hidden nor its README."""
    return path.stem.lower() != "readme" and not any(part[0] in "._" for part in path.parts)


def unpack(path: Path) -> tuple[str, Bytes]:
    """Return the name and the bytes of what a file holds."""
    name, ending = path.name, path.suffix.lower()
    with ExitStack() as stack:
        stream: Any = (file := stack.enter_context(path.open("rb")))
        size = path.stat().st_size if path.is_file() else 0
        if ending == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(file))
            names = [one for one in archive.namelist() if one[-1] != "/" and is_data(PurePath(one))]
            if len(names) != 1:
                raise DataError(f"{path} holds {len(names)} files, not one: {listed(names)}.")
            name, stream = names[0], stack.enter_context(archive.open(names[0]))
        elif ending in CODECS:
            name, stream = path.stem, pa.input_stream(file, CODECS[ending])
        elif size > _PIECE:  # Mapping a large file spares a copy of it.
            return name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data = bytearray()
        while piece := stream.read(_PIECE):
            data += piece
            expected = len(data) * size / file.tell() if size else len(data)
            require_memory(expected, f"Unpacking {path}", "Split it, or convert it to Parquet.")
        return name, data


def as_utf8(data: Bytes, path: Path, encoding: str) -> Bytes:
    """Decode text, and drop any byte-order mark."""
    pieces = (bytes(data[at : at + _CACHED]) for at in range(0, len(data), _CACHED))
    try:
        if codecs.lookup(encoding).name == "utf-8":
            deque(codecs.iterdecode(pieces, encoding), maxlen=0)  # A check, which keeps no copy.
        else:
            data = str(data, encoding).encode()
        if b"\0" in data[:100]:
            raise UnicodeError("it has bytes of zero")
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding} text ({error}). Give its encoding with encoding=, such as "
            "'cp1252' for a Western Windows export or 'utf-16'. If it is no text, use Parquet."
        ) from None
    except LookupError:
        raise SettingError(f"encoding={encoding!r} is not an encoding that Python knows.") from None
    return data[3:] if data[:3] == codecs.BOM_UTF8 else data


def sheet_as_csv(data: Bytes, path: Path, sheet: str | int | None) -> bytes:
    """Return a workbook's only sheet, or the chosen one. A line is a row of the sheet."""
    from python_calamine import CalamineError, load_workbook

    try:
        book = load_workbook(io.BytesIO(data))
        names = [name for at, name in enumerate(book.sheet_names) if sheet in (None, at, name)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise DataError(f"Cannot read {path}: {error}") from None
    if len(sheets := [one for one in sheets if one.width > 1] or sheets[:1]) != 1:
        raise DataError(f"{path} has the sheets {listed(book.sheet_names)}. Choose with sheet=.")
    text, rows = io.StringIO(), sheets[0].to_python()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return b"\n" * (sheets[0].start or [0])[0] + text.getvalue().encode()


def stream_of(data: Bytes, path: Path) -> Any:
    """Open bytes for Arrow. A mapped file leaves memory, and is read again piece by piece."""
    if not isinstance(data, mmap.mmap) or not hasattr(data, "madvise"):
        return pa.BufferReader(pa.py_buffer(data))
    data.madvise(mmap.MADV_DONTNEED)
    return pa.OSFile(str(path))


def line_at(data: Bytes, offset: int) -> int:
    """Return the number of the line that holds a byte."""
    mark = b"\n" if data.find(b"\n") >= 0 else b"\r"
    starts = range(0, offset, _PIECE)
    return 1 + sum(data[at : min(at + _PIECE, offset)].count(mark) for at in starts)

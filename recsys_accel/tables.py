"""Plain-text tables for people."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_cell(cell: Any) -> str:
    """Print a value on one line. Control characters, which a terminal would obey, are spelt out."""
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 1000 else f"{cell:.4f}"
    return "" if cell is None else _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(cell))


def format_table(columns: Mapping[str, Sequence[Any]]) -> str:
    """Align columns under their names: numbers to the right, text to the left."""
    aligned = []
    for name, cells in columns.items():
        texts = [name, *map(format_cell, cells)]
        width = max(map(len, texts))
        numeric = any(isinstance(cell, int | float) for cell in cells)
        aligned.append([text.rjust(width) if numeric else text.ljust(width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))

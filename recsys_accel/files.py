"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from recsys_accel.errors import SettingError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Return the real path of an output file, or raise if no file can stand there."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise SettingError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {target.parent} is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of ``path`` only if all goes well.

    A file that is replaced keeps its permissions, so a private one stays private.
    """
    target = check_writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        draft.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        else:
            draft.chmod(mode)  # A writer may have swapped in a file of its own.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")

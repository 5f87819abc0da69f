"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recsys_accel.errors import SettingError

type PathLike = str | os.PathLike[str]
type Guards = frozenset[Path]
"""The files and folders whose modes keep other users from some data."""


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


def guards_of(path: PathLike) -> Guards:
    """Find what keeps others from a file, a folder, or something in that folder."""
    waiting, visited, guards = [Path(path).expanduser()], set(), set()
    while waiting:
        with suppress(OSError):  # Whoever reads the path says what is wrong with it.
            mode = (one := waiting.pop()).stat().st_mode
            if (real := one.resolve()) not in visited:  # The reader follows links too.
                visited.add(real)
                if not mode & stat.S_IROTH:
                    guards.add(real)
                waiting += one.iterdir() if one.is_dir() else []
    for folder in {above for one in visited for above in one.parents}:
        with suppress(OSError):
            if not folder.stat().st_mode & stat.S_IXOTH:
                guards.add(folder)
    return frozenset(guards)


def is_exposed(path: PathLike, guards: Guards) -> bool:
    """Whether a file at this path would lie outside any of the guards."""
    return not guards <= set(Path(path).expanduser().resolve().parents)


@contextmanager
def replacing(path: PathLike, *, guards: Guards = frozenset()) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of ``path`` only if all goes well.

    A file that is replaced keeps its owner and its permissions, so a private one stays private.
    A new one outside the ``guards`` of its data is its user's alone.
    """
    target = check_writable(path)
    # A folder also catches the temporary files of a writer that is killed.
    folder = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(8)}.draft")
    folder.mkdir(0o700 if os.name == "posix" else 0o777)  # On Windows, that would outlive a move.
    try:
        (draft := folder / "draft").touch(0o600 if is_exposed(target, guards) else 0o666)
        earlier = (target if target.exists() else draft).stat()
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        _hand_over(draft, earlier)
        draft.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _hand_over(draft: Path, earlier: os.stat_result) -> None:
    """Give a file another's group, owner and mode, as far as this user may."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    mode = earlier.st_mode
    if draft.stat().st_gid != earlier.st_gid:  # Its new group gets only what anyone had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    draft.chmod(mode)


@contextmanager
def locked(path: PathLike) -> Iterator[Callable[[], None]]:
    """Wait until no other process has locked a file, and lock it.

    The holder may replace the file. Whoever waited then locks the new one. Not every writer and
    not every system has locks, so this yields a check that raises if the file has been replaced.
    """
    target = Path(path).expanduser()
    with ExitStack() as stack:
        held = _lock(target, stack) if target.is_file() else None

        def check_unchanged() -> None:
            if held is not None and not os.path.samestat(held, target.stat()):
                raise OSError(f"Another program has replaced {path} meanwhile. Try again.")

        yield check_unchanged


def _lock(target: Path, stack: ExitStack) -> os.stat_result:
    """Lock what is at a path until ``stack`` closes, and say which file that is."""
    if sys.platform == "win32":  # An open file could not be replaced.
        return target.stat()
    import fcntl

    while True:
        file = stack.enter_context(target.open("rb"))
        with suppress(OSError):  # Some network file systems refuse.
            fcntl.flock(file, fcntl.LOCK_EX)
        if os.path.samestat(held := os.fstat(file.fileno()), target.stat()):
            return held
        file.close()


def remove_drafts(target: Path) -> None:
    """Delete what killed writers have left beside a file, which no other process is writing."""
    for folder in target.parent.glob(f"{_draft_prefix(target)}*.draft"):
        shutil.rmtree(folder, ignore_errors=True)


def _draft_prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")

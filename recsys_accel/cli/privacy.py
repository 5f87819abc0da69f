"""Keeping what a command writes as private as what it reads."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any

_OWNER_ONLY = 0o077


def as_private_as_its_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command's new files its user's alone, unless everyone may read all its inputs.

    The mask of the process also reaches the processes that it starts, such as a notebook's.
    """

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        paths = [
            one for name, one in arguments.items() if isinstance(one, Path) and name != "output"
        ]
        if not any(map(_is_private, paths)):
            return command(**arguments)
        usual = os.umask(_OWNER_ONLY)
        try:
            return command(**arguments)
        finally:
            os.umask(usual)

    return guarded


def _is_private(path: Path) -> bool:
    """Whether others may not read a file, a folder, or something in that folder."""
    path = path.expanduser()
    for one in chain([path], path.rglob("*")):
        with suppress(OSError):  # The command itself says what is wrong with a path.
            if not one.stat().st_mode & stat.S_IROTH:
                return True
    return False

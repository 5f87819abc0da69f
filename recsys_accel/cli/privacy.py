"""Keeping what a command writes as private as what it reads."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from recsys_accel.files import guards_of, is_exposed

_OWNER_ONLY = 0o077


def as_private_as_its_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command's new files its user's alone, unless everyone may read all its inputs.

    The mask of the process also reaches the processes that it starts, such as a notebook's.
    """

    @wraps(command)
    def guarded(**arguments: Any) -> None:
        paths = {name: one for name, one in arguments.items() if isinstance(one, Path)}
        inputs = (one for name, one in paths.items() if name not in ("output", "plot"))
        guards = frozenset[Path]().union(*map(guards_of, inputs))
        # Any of the paths may be one that the command writes.
        if not any(is_exposed(one, guards) for one in paths.values()):
            return command(**arguments)
        usual = os.umask(_OWNER_ONLY)
        try:
            return command(**arguments)
        finally:
            os.umask(usual)

    return guarded

"""Importing what only an extra installs."""

from importlib import import_module
from typing import Any

from recsys_accel.errors import MissingExtraError


def require(module: str, feature: str, extra: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs {module.partition('.')[0]} ({error}). "
            f'In a clone of recsys-accel, run: pip install ".[{extra}]"'
        ) from None

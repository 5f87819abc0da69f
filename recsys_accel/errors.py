"""The errors that a user's input, settings or machine can cause."""

import inspect
import warnings
from pathlib import Path


class RecsysError(Exception):
    """Base of every error that this library raises on purpose."""


class DataError(RecsysError, ValueError):
    """The data cannot be read, or cannot be used for what was asked."""


class SettingError(RecsysError, ValueError):
    """A setting or an argument has an impossible value."""


class UnknownIdError(RecsysError, KeyError, ValueError):
    """A user or an item is not in the model."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes.


class NotFittedError(RecsysError, ValueError, AttributeError):
    """A model was used before ``fit``."""


class BackendError(RecsysError, RuntimeError):
    """A backend or a device is missing or does not work."""


class ClusterError(RecsysError, RuntimeError):
    """Another process of a job was lost or failed, or a cluster cannot be reached."""


class MissingExtraError(RecsysError, ImportError):
    """A feature needs a library that only an extra installs."""


class NotebookError(RecsysError, RuntimeError):
    """A cell of a lesson or of the report failed."""


class TooLargeError(RecsysError, MemoryError):
    """A job would not fit in memory, and was not started."""


class ModelFileError(RecsysError, ValueError):
    """A file is not a model that this release can open."""


class DataWarning(UserWarning):
    """Some rows were left out."""


class KernelWarning(RuntimeWarning):
    """A fused kernel does not work on this GPU, so a slower version runs."""


def warn_of_data(message: str) -> None:
    """Give a ``DataWarning``."""
    _warn(message, DataWarning)


def warn_of_kernel(message: str) -> None:
    """Give a ``KernelWarning``."""
    _warn(message, KernelWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own call, so that each one warns."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

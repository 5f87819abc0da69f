"""Refusing a job that cannot fit, before it starts."""

from recsys_accel.backends import Backend
from recsys_accel.errors import TooLargeError


def require_memory(backend: Backend, needed: float, job: str, advice: str) -> None:
    """Raise unless the backend's device has ``needed`` bytes free."""
    free = backend.free_bytes()
    if needed > free:
        raise TooLargeError(
            f"{job} needs {needed / 1e9:,.1f} GB of memory, and the {backend.device.upper()} has "
            f"{free / 1e9:,.1f} GB free. {advice}"
        )

"""Choosing a kernel's version."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self, cast

from recsys_accel.backends import Backend


class Kernel:
    """The base of all kernels. Like ``pathlib.Path``, building one may give a subclass."""

    def __new__(cls, backend: Backend, *arguments: Any) -> Self:
        """Take the first of the backend's versions that suits the arguments."""
        for version in _versions(cls, backend.versions):  # type: ignore[arg-type]
            if version.suits(backend, *arguments):
                return super().__new__(cast("type[Self]", version))
        return super().__new__(cls)

    def __init__(self, backend: Backend, /) -> None:
        self.backend = backend

    @classmethod
    def suits(cls, backend: Any, /, *arguments: Any) -> bool:
        """Whether this version can be built from these arguments."""
        return True


@cache
def _versions(kernel: type[Kernel], names: tuple[str, ...]) -> list[type[Kernel]]:
    """Import those of the named modules that the kernel's folder has, and find their subclasses."""
    folder = kernel.__module__.rpartition(".")[0]
    modules = [import_module(f"{folder}.{name}") for name in names if find_spec(f"{folder}.{name}")]
    return [
        one
        for module in modules
        for one in vars(module).values()
        if isinstance(one, type) and issubclass(one, kernel) and one.__module__ == module.__name__
    ]

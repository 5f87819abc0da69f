"""A model's settings: the fields of a dataclass, handled as scikit-learn handles them."""

import inspect
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from recsys_accel.checks import check_choice, check_integer
from recsys_accel.errors import SettingError


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """Those that every model has.

    Args:
        backend: ``"auto"``, ``"numpy"``, ``"jax"`` or ``"cupy"``.
        device: ``"cpu"``, ``"gpu"``, or ``None`` for the backend's default.
        threads: Of the ``numpy`` backend; by default one for each usable core.
        seed: Of every random choice.
        progress: Whether to show a bar. By default, long fits do in a terminal or a notebook.
    """

    backend: str = "auto"
    device: str | None = None
    threads: int | None = None
    seed: int = 0
    progress: bool | None = None

    _machine_settings: ClassVar[tuple[str, ...]] = ("backend", "device", "threads", "progress")
    """Those that a model file leaves to whoever opens it."""

    def __init_subclass__(cls) -> None:
        # A plain @dataclass leaves a class's own methods alone. Its own would make two fitted
        # models equal by their settings, and print the defaults too.
        for name in ("__eq__", "__hash__", "__repr__"):
            setattr(cls, name, getattr(cls, name))

    def check_settings(self) -> None:
        """Raise ``SettingError`` if a setting is impossible. ``fit`` does this first."""
        kind = type(self)
        if "__dataclass_fields__" not in vars(kind) and (
            "__init__" in vars(kind) or inspect.get_annotations(kind).keys() - {"feedback"}
        ):
            raise SettingError(f"Declare {kind.__name__}'s settings as fields, under @dataclass.")
        check_integer("seed", self.seed, least=0)
        check_choice("progress", self.progress, [None, True, False])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, as scikit-learn's estimators do."""
        ordered = sorted(
            fields(self), key=lambda field: bool(field.kw_only)
        )  # The model's own first.
        return {field.name: getattr(self, field.name) for field in ordered}

    def _model_settings(self) -> dict[str, Any]:
        """Return the settings that do not only concern the machine."""
        apart = self._machine_settings
        return {name: one for name, one in self.get_params().items() if name not in apart}

    def set_params(self, **settings: Any) -> Self:
        """Change settings for the next ``fit``, and return the model."""
        known = self.get_params()
        if unknown := [name for name in settings if name not in known]:
            raise SettingError(
                f"{type(self).__name__} has no setting {unknown[0]!r}. It has: {', '.join(known)}."
            )
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults = {field.name: field.default for field in fields(self)}
        changed = (
            f"{name}={one!r}" for name, one in self.get_params().items() if one != defaults[name]
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def name_of(function: Any) -> str:
    """Name a setting that is a function, or an object that acts as one."""
    return str(getattr(function, "__name__", type(function).__name__))

"""What the two kinds of alternating least squares share."""

import math
from dataclasses import dataclass, field

from recsys_accel.backends import Backend, get_mesh
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.models.core.iterative import Iterative
from recsys_accel.models.factors.model import MOST_FACTORS, FactorModel


@dataclass
class Alternating(FactorModel, Iterative):
    """Rows are solved for independently, so several devices or hosts can each take some.

    A subclass's sums over entries go through its backend's ``team``.

    Args:
        devices: How many of JAX's devices to train on, or ``"all"``. By default, one.
    """

    devices: int | str | None = field(default=None, kw_only=True)

    _machine_settings = (*FactorModel._machine_settings, "devices")

    def check_settings(self) -> None:
        super().check_settings()
        settings = self.get_params()
        check_choice("solver", settings["solver"], ["cg", "exact"])
        if settings["cg_steps"] != "auto":
            check_integer("cg_steps", settings["cg_steps"], most=MOST_FACTORS)
        if self.devices not in (None, "all"):
            check_integer("Unless it is 'all', devices", self.devices)

    def _steps(self, confidence: float = 1.0) -> int | None:
        """Return the ``steps`` of ``RowProblems`` whose entries have this mean confidence.

        A system's condition number grows with the confidence, and the steps with its square root.
        """
        settings = self.get_params()
        if settings["solver"] != "cg":
            return None
        if settings["cg_steps"] == "auto":
            return min(max(round(math.sqrt(confidence) / 3), 2), 16)
        return int(settings["cg_steps"])

    def _training_backend(self) -> Backend:
        if self.devices is None:
            return super()._training_backend()
        return get_mesh(self.backend, self.device, self.devices, self.threads)

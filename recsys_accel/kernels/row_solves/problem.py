"""What the kernel is given."""

from dataclasses import dataclass
from typing import NamedTuple

from recsys_accel.backends.types import Array, Floats, Integers


@dataclass(frozen=True)
class RowProblems:
    """One least-squares problem for each row of a CSR pattern.

    With ``s = fixed[indices[n]] @ x``, row ``r`` minimises, over its entries ``n``::

        sum(weights[n] * s**2 - 2 * targets[n] * s) + sum((spectrum + ridge[r]) * x**2)

    ``fixed`` and ``spectrum`` change between sweeps, and so are given at each call. ``indptr``
    and ``ridge`` are on the host. The entries' arrays are all there, or all on the device.
    """

    indptr: Integers
    indices: Array
    weights: Array
    targets: Array
    ridge: Floats
    steps: int | None
    """Conjugate-gradient steps from the current solution, or ``None`` to solve exactly."""
    reach: float = 1.0
    """What the steps' change to a solution is multiplied by. Below 2, no objective rises."""


class Observed(NamedTuple):
    """What a sweep over ``RowProblems`` may add where the entries, not ``spectrum``, weigh most."""

    offsets: Array
    """On the device. ``targets[n]`` is lowered by ``weights[n] * offsets[indices[n]]``."""
    mean_squares: Floats
    """Of each column of ``fixed``, over the entries. They precondition the conjugate gradients."""

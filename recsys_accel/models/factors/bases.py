"""Changes of basis that leave every score ``users @ items.T`` as it is.

All of this is ``factors`` by ``factors`` arithmetic, in float64 on the host.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Floats

Square = NDArray[np.float64]


class Basis(NamedTuple):
    """A matrix for each side, which makes the fixed side's Gram matrix ``diag(spectrum)``."""

    for_fixed: Floats
    for_moving: Floats
    spectrum: Floats


def diagonalizing(gram: Square, penalties: tuple[Square, Square] | None = None) -> Basis:
    """Return the eigenbasis of the fixed side, whose Gram matrix is ``gram``.

    There the Gram matrix's product costs ``factors``, not ``factors**2``, and its diagonal is a
    good preconditioner for free. With the ``penalties`` of the fixed and the moving side, each
    ``table.T @ diag(ridge) @ table``, the sides are first balanced.
    """
    fixed = moving = np.eye(len(gram))
    if penalties is not None and min(map(np.trace, penalties)) > 1e-20:
        fixed, moving = _balancing(*penalties)
        gram = fixed.T @ gram @ fixed
    spectrum, axes = np.linalg.eigh(gram)
    # Eigenvalues under float32's resolution are noise. A floor keeps each system definite.
    spectrum = np.maximum(spectrum, max(1e-7 * spectrum[-1], 1e-20))
    return Basis(*(one.astype(np.float32) for one in (fixed @ axes, moving @ axes, spectrum)))


def _balancing(fixed: Square, moving: Square) -> tuple[Square, Square]:
    """Return the ``T`` and ``inv(T).T`` that minimise the sum of the two penalties.

    One side can grow as the other shrinks, at no change to the scores. Alternating solves creep
    along that valley for dozens of epochs; at its bottom the two penalty matrices are equal.
    """
    # The floor leaves alone the directions that neither side uses, and keeps T well conditioned.
    fixed, moving = (side + 1e-5 * np.trace(side) * np.eye(len(side)) for side in (fixed, moving))
    root = np.linalg.cholesky(moving)
    squares, axes = np.linalg.eigh(root.T @ fixed @ root)
    transform = root @ axes / squares**0.25
    return transform, np.linalg.inv(transform).T

"""Array solvers for ``RowProblems``: one row, or any batch of rows of one padded length."""

from typing import Any, NamedTuple

from recsys_accel.backends.types import Array
from recsys_accel.kernels.row_solves.problem import Observed

TINY = 1e-30
"""A squared residual below this counts as zero, and ends a row's conjugate gradients."""


class PaddedRows(NamedTuple):
    """Problems of one length. Padding has a weight and a target of zero."""

    rows: Array
    """``(...)`` row numbers."""
    indices: Array
    """``(..., length)``, as are ``weights`` and ``targets``."""
    weights: Array
    targets: Array
    ridge: Array
    """``(...)``."""


def solve_padded(
    xp: Any,
    problems: PaddedRows,
    fixed: Array,
    spectrum: Array,
    start: Array,
    steps: int | None,
    observed: Observed | None,
    reach: float = 1.0,
) -> tuple[Array, Array]:
    """Return the solutions ``(..., factors)`` and their objectives ``(...)``."""
    gathered = fixed[problems.indices]
    diagonal = spectrum + problems.ridge[..., None]
    weights, targets, guess = problems.weights, problems.targets, diagonal
    if observed is not None:
        targets = targets - weights * observed.offsets[problems.indices]
        guess = diagonal + weights.sum(axis=-1, keepdims=True) * observed.mean_squares
    if steps is None:
        return _exact(xp, gathered, weights, targets, diagonal)
    x, before, gain = _conjugate_gradients(
        xp, gathered, weights, targets, diagonal, guess, start, steps
    )
    return x + (reach - 1) * (x - start), (before - reach * (2 - reach) * gain)[..., 0]


def _dot(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=-1, keepdims=True)


def _scores(gathered: Array, x: Array) -> Array:
    return (gathered @ x[..., None])[..., 0]


def _combine(amounts: Array, gathered: Array) -> Array:
    return (amounts[..., None, :] @ gathered)[..., 0, :]


def _conjugate_gradients(
    xp: Any,
    gathered: Array,
    weights: Array,
    targets: Array,
    diagonal: Array,
    guess: Array,
    x: Array,
    steps: int,
) -> tuple[Array, Array, Array]:
    """Return the solutions, the objectives before the steps, and by how much those fell."""
    scores = _scores(gathered, x)
    pull = targets - weights * scores
    residual = _combine(pull, gathered) - diagonal * x
    objective = _dot(diagonal * x, x) - _dot(scores, targets + pull)
    direction = residual / guess
    size, gain = _dot(residual, direction), 0
    for remaining in reversed(range(steps)):
        scores = _scores(gathered, direction)
        pull = weights * scores
        curvature = _dot(diagonal * direction, direction) + _dot(pull, scores)
        step = xp.where(size < TINY, 0, size / xp.maximum(curvature, TINY))
        x = x + step * direction
        gain = gain + step * size
        if remaining:  # The last step needs only the curvature.
            residual = residual - step * (diagonal * direction + _combine(pull, gathered))
            scaled = residual / guess
            previous, size = size, _dot(residual, scaled)
            direction = scaled + size / xp.maximum(previous, TINY) * direction
    return x, objective, gain


def _exact(
    xp: Any, gathered: Array, weights: Array, targets: Array, diagonal: Array
) -> tuple[Array, Array]:
    system = xp.swapaxes(gathered * weights[..., None], -1, -2) @ gathered
    system = system + diagonal[..., None] * xp.eye(diagonal.shape[-1], dtype=diagonal.dtype)
    right = _combine(targets, gathered)
    # LU, because rounding can make a float32 Cholesky factorisation fail on heavy weights.
    x = xp.linalg.solve(system, right[..., None])[..., 0]
    scores = _scores(gathered, x)
    return x, (_dot(diagonal * x, x) + _dot(scores, weights * scores - 2 * targets))[..., 0]

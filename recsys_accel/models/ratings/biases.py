"""Ridge regression on biases: numbers that each belong to a user, an item, a day or the like."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import PLAIN, Backend, get_backend
from recsys_accel.backends.types import Array
from recsys_accel.checks import check_number
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings

Penalty = float | str

# What "auto" assumes of standardised ratings, and how many observations that is worth.
_NOISE, _VARIANCE, _PRIOR = 0.75, 0.15, 20
_MOST_PENALTY = 1000


SIDES = ("item", "user")
"""In the order in which their biases are fitted."""


def check_penalty(name: str, penalty: object) -> None:
    """Require ``"auto"`` or a number."""
    check_number(name, penalty, 0, 1e20, or_auto=True)


@dataclass(frozen=True)
class Term:
    """One kind of bias. Rating ``n`` gets ``coefficients[n]``, or 1, times bias ``index[n]``."""

    index: Array
    size: int
    coefficients: Array | None = None
    most_penalty: float = _MOST_PENALTY
    """The limit of ``"auto"``."""
    backend: Backend = PLAIN
    """Where the ratings' arrays are. Those with a number for each bias are on the host."""

    def on(self, backend: Backend) -> "Term":
        """Move the term to a backend."""
        moved = None if self.coefficients is None else backend.to_device(self.coefficients)
        return replace(
            self, index=backend.to_device(self.index), coefficients=moved, backend=backend
        )

    @property
    def counts(self) -> NDArray[np.int64]:
        """The number of each bias's ratings."""
        return self.backend.totals(self.index, 1.0, self.size).astype(np.int64)

    def sums(self, values: Array, power: int = 1) -> Doubles:
        """Add up each bias's ratings' values, times a power of their coefficients."""
        values = values if self.coefficients is None else values * self.coefficients**power
        return self.backend.totals(self.index, values, self.size)

    def effect(self, biases: Doubles) -> Array:
        """Return what each rating gets."""
        gathered = self.backend.to_device(biases)[self.index]
        return gathered if self.coefficients is None else gathered * self.coefficients


class OwnTerm:
    """The users' or the items' own biases, as a ``Term`` without coefficients or an index."""

    most_penalty = _MOST_PENALTY

    def __init__(self, matrix: SparseMatrix, side: str) -> None:
        self._matrix, self._of_users = matrix, side == "user"
        self.size = matrix.shape[0 if self._of_users else 1]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return self._matrix.row_counts() if self._of_users else self._matrix.column_counts()

    def sums(self, values: Array, power: int = 1, opposite: Doubles | None = None) -> Doubles:
        """Add up each bias's ratings' values, perhaps times the other side's numbers."""
        matrix = self._matrix.with_values(values)
        return matrix.row_sums(opposite) if self._of_users else matrix.column_sums(opposite)

    def effect(self, biases: Doubles) -> Array:
        return (self._matrix.by_row if self._of_users else self._matrix.by_column)(biases)


class BiasFit:
    """Minimises ``sum(weight * residual**2) + sum(penalty * bias**2)``, one term at a time.

    It works in float64, which on JAX's devices needs ``allowing_float64``.

    Args:
        ratings: They are sent once to where ``backend`` prepares its data; by default, nowhere.
        penalties: Those of the terms to fit, in order: ``"item"``, ``"user"`` or one of ``others``.
    """

    def __init__(
        self,
        ratings: Ratings,
        penalties: Mapping[str, Penalty],
        backend: Backend | None = None,
        others: Mapping[str, Term] | None = None,
    ) -> None:
        self._ratings, self._total, scale = ratings, ratings.team.total, ratings.scale
        self.matrix = matrix = SparseMatrix.pattern(backend or get_backend("numpy"), ratings.matrix)
        backend = matrix.backend
        self.sides = {side: OwnTerm(matrix, side) for side in SIDES}
        self.others = {name: term.on(backend) for name, term in (others or {}).items()}
        known: dict[str, Term | OwnTerm] = {**self.sides, **self.others}
        self.terms = terms = {name: known[name] for name in penalties}

        self.targets = (backend.to_device(ratings.matrix.data) - scale.mean) / scale.spread
        if ratings.weights is None:
            self.weights, weighted = backend.xp.ones(matrix.nnz, np.float64), self.targets
        else:
            self.weights = backend.to_device(ratings.weights) / scale.weight
            weighted = self.weights * self.targets
        self.squared_errors = float(self._total(float(backend.to_host(weighted @ self.targets))))
        """The objective without its penalties, as the sweeps leave it."""
        self._weighted = weighted
        self.masses: dict[str, Doubles] = {}
        self.sums: dict[str, Doubles] = {}
        self.add_up(terms)
        self.biases: dict[str, Doubles] = {
            name: np.zeros(term.size) for name, term in terms.items()
        }
        self.penalties: dict[str, Any] = dict(penalties)

    def add_up(self, names: Iterable[str]) -> None:
        """Find the ``masses`` and the weighted ``sums`` of the targets, for terms or sides."""
        for name in (one for one in names if one not in self.masses):
            term = self.sides.get(name) or self.others[name]
            self.masses[name] = self._total(term.sums(self.weights, 2))
            self.sums[name] = self._total(term.sums(self._weighted))

    def sweep(self) -> None:
        """Solve for each term in turn. The first sweep also settles the automatic penalties."""
        for name, term in self.terms.items():
            mass, old, sums = self.masses[name], self.biases[name], self.sums[name]
            for other, biases in self.biases.items():
                if other != name and biases.any():
                    sums = sums - self._total(self._spread(other, name))
            if self.penalties[name] == "auto":
                count = self._total(len(self.targets))
                noise, variance = _variances(sums, mass, self.squared_errors, count)
                self.penalties[name] = noise / max(variance, noise / term.most_penalty)
            self.biases[name] = new = shrunk_means(sums, mass, self.penalties[name])
            change = float((new - old) @ (mass * (new + old) - 2 * sums))
            self.squared_errors = max(self.squared_errors + change, 0.0)

    def _spread(self, source: str, onto: str) -> Any:
        """Return ``sums`` of one term's weighted effect, for another."""
        if source in self.sides and onto in self.sides:  # One quick pass.
            return self.sides[onto].sums(self.weights, opposite=self.biases[source])
        return self.terms[onto].sums(self.weights * self.terms[source].effect(self.biases[source]))

    def release(self) -> None:
        """Free all that has a number for each rating. There can be no more sweeps."""
        del (
            self.matrix,
            self.targets,
            self.weights,
            self._weighted,
            self.sides,
            self.others,
            self.terms,
        )

    def loss(self) -> float:
        """Return the objective."""
        penalty = sum(
            self.penalties[name] * biases @ biases for name, biases in self.biases.items()
        )
        return float(self.squared_errors + penalty)

    def parameters(self) -> Parameters:
        """Return the mean and the biases, in the ratings' own units."""
        scale = self._ratings.scale
        found = {f"{name}_biases": biases * scale.spread for name, biases in self.biases.items()}
        if "user" in self.biases:
            found["user_bias_penalty"] = np.array([float(self.penalties["user"])])
        return {"mean": np.array([scale.mean]), **found}


def shrunk_means(sums: Doubles, mass: Doubles, penalty: float) -> Doubles:
    """Return the best biases. One without ratings is 0."""
    return sums / np.where(mass > 0, mass + penalty, np.inf)


def _variances(sums: Doubles, mass: Doubles, squares: float, count: int) -> tuple[float, float]:
    """Estimate the variances of the noise and of the biases, whose ratio is the best penalty.

    A bias's ``sums**2 / mass`` is on average the noise plus ``mass`` times the biases' variance.
    """
    used = mass > 0
    groups, between = used.sum(), (sums[used] ** 2 / mass[used]).sum()
    noise = (squares - between + _PRIOR * _NOISE) / (count - groups + _PRIOR)
    variance = (between - groups * noise + _PRIOR * _VARIANCE) / (mass.sum() + _PRIOR)
    return float(noise), float(variance)

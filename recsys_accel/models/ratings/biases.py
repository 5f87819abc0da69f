"""Ridge regression on biases: numbers that each belong to a user, an item, a day or the like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.checks import check_number
from recsys_accel.matrices import with_values
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings

Penalty = float | str

# What "auto" assumes of standardised ratings, and how many observations that is worth.
_NOISE, _VARIANCE, _PRIOR = 0.75, 0.15, 20


def check_penalty(name: str, penalty: object) -> None:
    """Require ``"auto"`` or a number."""
    check_number(name, penalty, 0, 1e20, or_auto=True)


@dataclass(frozen=True)
class Term:
    """One kind of bias. Rating ``n`` gets ``coefficients[n]``, or 1, times bias ``index[n]``."""

    index: NDArray[np.intp]
    size: int
    coefficients: Doubles | None = None
    most_penalty: float = 1000
    """The limit of ``"auto"``."""

    def sums(self, values: Doubles, power: int = 1) -> Doubles:
        """Add up each bias's ratings' values, times a power of their coefficients."""
        values = values if self.coefficients is None else values * self.coefficients**power
        return np.bincount(self.index, values, self.size).astype(np.float64, copy=False)

    def effect(self, biases: Doubles) -> Doubles:
        """Return what each rating gets."""
        return (
            biases[self.index]
            if self.coefficients is None
            else biases[self.index] * self.coefficients
        )


def plain_terms(ratings: Ratings) -> dict[str, Term]:
    """Return the items' and the users' own biases, in the order in which they are fitted."""
    users, items = ratings.matrix.shape
    return {"item": Term(ratings.items, items), "user": Term(ratings.users, users)}


class BiasFit:
    """Minimises ``sum(weight * residual**2) + sum(penalty * bias**2)``, one term at a time."""

    def __init__(
        self, ratings: Ratings, terms: dict[str, Term], penalties: Sequence[Penalty]
    ) -> None:
        self.terms, self._ratings, self._total = terms, ratings, ratings.team.total
        self.targets = ratings.standardized(ratings.scale)
        self.weights = ratings.confidence(ratings.scale)
        weighted = self.targets if ratings.weights is None else self.weights * self.targets
        self.squared_errors = float(self._total(weighted @ self.targets))
        """The objective without its penalties, as the sweeps leave it."""
        self.masses = {
            name: self._total(term.sums(self.weights, 2)) for name, term in terms.items()
        }
        self._sums = {name: self._total(term.sums(weighted)) for name, term in terms.items()}
        self.biases: dict[str, Doubles] = {
            name: np.zeros(term.size) for name, term in terms.items()
        }
        self.penalties: dict[str, Any] = dict(zip(terms, penalties, strict=True))

    def sweep(self) -> None:
        """Solve for each term in turn. The first sweep also settles the automatic penalties."""
        for name, term in self.terms.items():
            mass, old, sums = self.masses[name], self.biases[name], self._sums[name]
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
        if {source, onto} != {"user", "item"}:
            return self.terms[onto].sums(
                self.weights * self.terms[source].effect(self.biases[source])
            )
        matrix = with_values(self._ratings.matrix, self.weights)  # One quick pass.
        return (matrix if onto == "user" else matrix.T) @ self.biases[source]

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
        if "user" in self.terms:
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

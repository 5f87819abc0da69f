"""The prepared numbers that kernels take and give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = Any
"""An array in a backend's own library, on its device."""

Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]

NOTHING = -1
"""Fills the places of a top-k list for which no item is left."""


class Lists(NamedTuple):
    """Ascending lists of item numbers: list ``n`` is ``items[starts[n]:stops[n]]``."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    items: Integers

    def take(self, rows: Integers | slice) -> "Lists":
        """Choose some of the lists, without copying their items."""
        return Lists(self.starts[rows], self.stops[rows], self.items)

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Lists":
        """Return the columns of each row, then one empty list, which is that of row -1."""
        starts = matrix.indptr.astype(np.int64)
        return cls(starts, np.concatenate([starts[1:], starts[-1:]]), matrix.indices)

    def positions(self) -> tuple[Integers, Integers]:
        """Return, for every entry in turn, its list's number and its position in ``items``."""
        lengths = self.stops - self.starts
        shifts = np.repeat(self.stops - np.cumsum(lengths), lengths)
        return np.repeat(np.arange(len(lengths)), lengths), np.arange(len(shifts)) + shifts


class TopK(NamedTuple):
    """The best items of each user, ``(users, k)``: best first, ties to the lower item number."""

    items: NDArray[np.int32]
    scores: Floats


@dataclass(frozen=True)
class RowProblems:
    """One least-squares problem for each row of a CSR pattern.

    With ``s = fixed[indices[n]] @ x``, row ``r`` minimises, over its entries ``n``::

        sum(weights[n] * s**2 - 2 * targets[n] * s) + sum((spectrum + ridge[r]) * x**2)

    ``fixed`` and ``spectrum`` change between sweeps, and so are given to ``solve_rows``.
    """

    indptr: Integers
    indices: Integers
    weights: Floats
    targets: Floats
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


class Vote(NamedTuple):
    """Scores column ``c`` by ``offsets[c] + sum(a * b) / (damping + sum(weights))``."""

    queries_weigh: bool
    """Whether the positive weights are a query's entries ``a``, rather than the matrix's ``b``."""
    damping: float
    offsets: Floats


class Denominator(NamedTuple):
    """Turns the product ``p`` of row ``r`` and column ``c`` into a similarity.

    That is ``p`` divided by::

        row_scale[r] * column_scale[c] + row_term[r] + column_term[c] - overlap * p
    """

    row_scale: Floats
    column_scale: Floats
    row_term: Floats
    column_term: Floats
    overlap: float


@dataclass(frozen=True)
class PairProblem:
    """Triples of a user, an item that they prefer and one that they have not seen.

    With their vectors ``p``, ``a`` and ``b``, a step descends::

        log(1 + exp(-p @ (a - b))) + (penalties @ [|p|**2, |a|**2, |b|**2]) / 2
    """

    preferences: sparse.csr_array
    seen: sparse.csr_array
    shares: Integers
    """Negatives are drawn in proportion to these positive counts, one for each item."""
    candidates: int
    """Negatives drawn for a triple, of which the highest-scored is used."""
    bootstrap: bool
    """Whether preferences are drawn with replacement, rather than each visited once."""
    penalties: tuple[float, float, float]
    trainable: Floats
    """For each column of the users' vectors, 1 if it is learned and 0 if it is fixed."""
    learning_rate: float
    """The largest that will be used."""
    loss: Callable[[Array, Array, Array], Array] | None = None
    """Of ``p``, ``a`` and ``b``, in the first term's place. It needs a differentiating backend."""


class PairFigures(NamedTuple):
    """Sums over an epoch's triples, each taken before its step."""

    triples: float
    loss: float
    """Without the penalties."""
    ordered: float
    """Triples whose preferred item outscored the first negative drawn."""


@dataclass(frozen=True)
class RatingProblem:
    """Ratings to fit by steps, each of which has a user's vector ``p`` and an item's ``q``.

    A rating's estimate is ``p @ q`` plus some entries of one vector of biases: its user's, its
    item's, and ``coefficients[n] @ biases[features[n]]``. With ``b`` for those entries, and the
    penalties of the rows and entries concerned, a step descends::

        (weight * (target - estimate)**2 + penalties @ [|p|**2, |q|**2, *b**2]) / 2
            - user_pull @ p - item_pull @ q
    """

    targets: sparse.csr_array
    """Users by items. Every stored entry is a rating."""
    weights: Floats
    features: Integers
    """``(ratings, terms)``, as are ``coefficients``. An entry belongs to one user or one item."""
    coefficients: Floats
    user_penalties: Floats
    item_penalties: Floats
    bias_penalties: Floats
    """The users' entries come first, then the items'."""
    bias_gains: Floats
    """Each entry's multiple of the learning rate."""
    learning_rate: float
    """The largest that will be used."""


class RatingState(NamedTuple):
    """What the steps of a ``RatingProblem`` change, on the device."""

    users: Array
    items: Array
    biases: Array


class Pulls(NamedTuple):
    """A ``RatingProblem``'s linear terms: for each side, a table or ``None``."""

    users: Array | None = None
    items: Array | None = None

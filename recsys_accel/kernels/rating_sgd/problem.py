"""What the kernel is given, and what it changes."""

from dataclasses import dataclass
from typing import NamedTuple

from recsys_accel.backends.types import Array, Floats
from recsys_accel.kernels.sparse_matrix import SparseMatrix


@dataclass(frozen=True)
class RatingProblem:
    """Ratings to fit by steps, each of which has a user's vector ``p`` and an item's ``q``.

    A rating's estimate is ``p @ q`` plus some entries of one vector of biases: its user's, its
    item's, and ``coefficients[n] @ biases[features[n]]``. With ``b`` for those entries, and the
    penalties of the rows and entries concerned, a step descends::

        (weight * (target - estimate)**2 + penalties @ [|p|**2, |q|**2, *b**2]) / 2
            - user_pull @ p - item_pull @ q
    """

    targets: SparseMatrix
    """Users by items. Every stored entry is a rating, and the next three arrays are beside it."""
    weights: Array
    features: Array
    """``(ratings, terms)``, as are ``coefficients``. An entry belongs to one user or one item."""
    coefficients: Array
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

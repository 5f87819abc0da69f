"""What the kernel is given, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from scipy import sparse

from recsys_accel.backends.types import Array, Floats, Integers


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

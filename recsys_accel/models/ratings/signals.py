"""SVD++: a user's vector as their own part plus a sum over the items that they rated.

The steps work on the whole vector. The items' signals follow once an epoch, from the gradient
that the steps met, so they cost two sparse products however long the histories are.
"""

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.sparse_product import SparseProduct
from recsys_accel.models.ratings.biases import BiasFit
from recsys_accel.serving.ratings import Doubles, Ratings


def shares(ratings: Ratings) -> sparse.csr_array:
    """Return the matrix that sums a user's items' signals."""
    return ratings.holding(_share(ratings.user_counts)[ratings.users])


def _share(counts: Integers) -> Floats:
    """Return what a signal counts for, among this many."""
    return (np.maximum(counts, 1) ** -0.5).astype(np.float32)


class Signals:
    """The items' signals, and ``sums``, their part of each user's vector, on the device."""

    def __init__(self, backend: Backend, fit: BiasFit, first: Floats, penalties: Doubles) -> None:
        self._backend, users, items = backend, fit.sides["user"], fit.sides["item"]
        matrix = fit.matrix.with_values(fit.matrix.by_row(_share(users.counts)))
        self._forward = SparseProduct(backend, matrix)
        self._back = SparseProduct(backend, matrix.transposed())
        self.items = backend.table(first)
        self.sums = self._forward(self.items)
        item_shares = np.sqrt(items.sums(fit.weights) / matrix.nnz)
        self._item_shares = backend.to_device(item_shares.astype(np.float32))
        self._user_masses, self._item_counts, self._penalties = (
            backend.to_device(one[:, None].astype(np.float32))
            for one in (users.sums(fit.weights), items.counts, penalties)
        )

    def follow(self, descent: Array, items: Array, rate: float) -> Array:
        """Step along ``descent``, minus the errors' gradient for the users. Return their change.

        A plain step on a whole epoch's gradient would overshoot where many users share an item.
        This one stops, in each column, at the minimum of a parabola above the objective.
        """
        backend = self._backend
        # Doubled, because the users' own parts have already answered the same errors.
        curvature = 2 * float(np.linalg.eigvalsh(backend.gram(items, self._item_shares))[-1])
        slope = self._back(descent) - self._penalties * self.items
        stiffness = self._penalties + 1 / rate
        direction = slope / (curvature * self._item_counts + stiffness)
        change = self._forward(direction)
        bend = curvature * (self._user_masses * change * change).sum(axis=0) + (
            stiffness * direction * direction
        ).sum(axis=0)
        length = (slope * direction).sum(axis=0) / (bend + 1e-30)
        change *= length
        self.items += length * direction
        self.sums += change
        return change

"""EASE, a linear model from items to items with a closed form."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.spans import spans
from recsys_accel.backends.types import Array
from recsys_accel.checks import check_choice, check_integer, check_number
from recsys_accel.errors import SettingError
from recsys_accel.kernels.cooccurrence import Cooccurrence
from recsys_accel.kernels.inverse import Inverse
from recsys_accel.kernels.lists import Lists, TopK
from recsys_accel.kernels.selection import Selection
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from recsys_accel.models.core.base import Recommender
from recsys_accel.models.core.progress import History, counting
from recsys_accel.models.storage import Parameters, pack_sparse, unpack_sparse
from recsys_accel.serving.alike import Finder, by_space, by_weights
from recsys_accel.serving.histories import Histories, amounts, amounts_on
from recsys_accel.serving.scorers import Scorer, WeightsScorer, sparse_of
from recsys_accel.serving.similarity import Likeness, Space

_ERROR = 1e-4
"""The rounding error of a weight that is accepted, by an estimate."""


class _InaccurateError(Exception):
    """The precision in use cannot tell the regularised matrix from a singular one."""


@dataclass
class EASE(Recommender):
    """Predicts each item from a user's other items: the scores are ``X @ B``.

    ``B`` minimises ``|X - X @ B|**2 + regularization * |B|**2`` with a diagonal of zeros, so with
    ``P = inv(X.T @ X + regularization * I)``, ``B[i, j] = -P[i, j] / P[j, j]``.

    The fit holds one float32 matrix of items by items, and takes time cubic in the items, or in
    the users if they are fewer. If rounding would spoil the weights, as with duplicate items,
    many users and a small penalty, it is done again in float64.

    Args:
        regularization: The weight of the penalty. ``"auto"`` scales it to the data.
        neighbors: Keep only this many weights from each item, the largest in size, for a small
            and quick model. ``None`` keeps all.
        weighted: Whether ``X`` holds summed values, rather than ones.

    References:
        Steck, Embarrassingly Shallow Autoencoders for Sparse Data, 2019.

    >>> orders = {"user": [1, 1, 2], "item": ["jam", "tea", "jam"]}
    >>> print(EASE(regularization=1).fit(orders).weights_.round(3) + 0)
    [[0.    0.333]
     [0.5   0.   ]]
    """

    regularization: float | str = "auto"
    neighbors: int | None = None
    weighted: bool = False

    def check_settings(self) -> None:
        super().check_settings()
        check_number("regularization", self.regularization, 0, 1e30, strict=True, or_auto=True)
        if self.neighbors is not None:
            check_integer("neighbors", self.neighbors)
        check_choice("weighted", self.weighted, [False, True])

    @property
    def weights_(self) -> Any:
        """``B``, from the row's item to the column's: an array or, with ``neighbors``, sparse."""
        return _weights_of(self.parameters_)

    @property
    def regularization_(self) -> float:
        """The weight of the penalty that was used, which ``"auto"`` leaves to the data."""
        return float(self._require_fit()[0].parameters["regularization"][0])

    def _learn(self, histories: Histories, backend: Backend) -> tuple[Parameters, History]:
        matrix = amounts_on(backend, histories.preferences, self.weighted)
        ridge = self._regularization(matrix)
        weights = self._solve_accurately(histories, matrix, ridge, backend)
        kept = (
            {"weights": weights}
            if self.neighbors is None
            else pack_sparse(_largest(weights, self.neighbors, backend))
        )
        return {**kept, "regularization": np.array([ridge])}, {}

    def _scorer(self, parameters: Parameters, histories: Histories, backend: Backend) -> Scorer:
        rows = partial(amounts, weighted=self.weighted)
        return WeightsScorer(backend, rows(histories.preferences), _weights_of(parameters), rows)

    def _finders(
        self, parameters: Parameters, histories: Any, backend: Backend
    ) -> Callable[[str], Finder]:
        def finder(side: str) -> Finder:
            if side == "item":
                return by_weights(backend, _weights_of(parameters))
            cosine = Likeness(1, "cosine", 0, normalize=False, signed=False)
            return by_space(Space(cosine, amounts(histories.preferences, self.weighted), backend))

        return finder

    def _regularization(self, matrix: SparseMatrix) -> float:
        """Return the setting or a multiple, chosen on validation data, of the noise's variance."""
        if not isinstance(self.regularization, str):
            return float(self.regularization)
        total: float = matrix.nnz
        if self.weighted:
            with matrix.backend.allowing_float64():
                total = matrix.with_values(matrix.data.astype(np.float64) ** 2).total()
        sizes = (np.count_nonzero(matrix.row_counts()), matrix.shape[1])
        return 2 * sum(math.sqrt(total / size) for size in sizes) ** 2

    def _solve_accurately(
        self, histories: Histories, matrix: SparseMatrix, ridge: float, backend: Backend
    ) -> Array:
        """Return ``B`` in float32, by the cheapest way that rounding does not spoil."""
        by_users, shared = matrix.shape[0] < matrix.shape[1], histories.shared
        with suppress(_InaccurateError):
            return self._solve(matrix, ridge, by_users, backend, shared)
        for side in dict.fromkeys([by_users, False]):
            with suppress(_InaccurateError), backend.allowing_float64():
                matrix = amounts_on(backend, histories.preferences, self.weighted, np.float64)
                return self._solve(matrix, ridge, side, backend, shared).astype(np.float32)
        raise SettingError(f"regularization={ridge:g} is too small for this data. Raise it.")

    def _solve(
        self,
        matrix: SparseMatrix,
        ridge: float,
        by_users: bool,
        backend: Backend,
        shared: dict[Any, Any] | None,
    ) -> Array:
        """Return ``B`` in the precision of ``matrix``."""
        (users, items), size = matrix.shape, matrix.data.dtype.itemsize
        needed = (
            (1.05 if size == 4 else 1.55) * size * items**2
        )  # float64 ends with a float32 copy.
        backend.require_memory(
            needed,
            f"EASE on {items:,} "
            f"items{' in float64, which a penalty this small calls for,' * (size == 8)}",
            "Drop rare items with filter(min_item_count=), or use ItemKNN or ImplicitALS.",
        )
        if by_users and needed + size * users**2 < backend.free_bytes():
            by_item = matrix.transposed()
            inverse, growth = self._invert(self._gram(by_item, backend, shared), ridge, backend)
            inverse = _through_users(by_item, inverse, backend)
            least = float(backend.to_host(inverse.diagonal().min()))
            growth = max(growth, 1 / least) if least > 0 else math.inf
        else:
            inverse, growth = self._invert(self._gram(matrix, backend, shared), ridge, backend)
        if not growth * float(np.finfo(matrix.data.dtype).eps) < _ERROR:
            raise _InaccurateError
        weights = backend.in_place(operator.imul, inverse, -1 / inverse.diagonal())
        return backend.put_at(weights, _diagonal(weights, backend), 0)

    def _gram(self, matrix: SparseMatrix, backend: Backend, shared: dict[Any, Any] | None) -> Array:
        """Return ``matrix.T @ matrix`` to work in. If there is room, a copy stays for others."""
        key = ("gram", matrix.shape, matrix.data.dtype, self.weighted, backend.describe())
        if shared is not None and key in shared:
            return shared[key].copy()
        gram = Cooccurrence(backend)(matrix)
        if (
            shared is not None
            and 4 * matrix.data.dtype.itemsize * matrix.shape[1] ** 2 < backend.free_bytes()
        ):
            shared[key] = gram.copy()
        return gram

    def _invert(self, gram: Array, ridge: float, backend: Backend) -> tuple[Array, float]:
        """Return ``inv(gram + ridge * I)``, and how much it magnifies rounding."""
        gram = backend.add_at(gram, _diagonal(gram, backend), ridge)
        diagonal = gram.diagonal().copy()
        try:
            with counting("EASE", len(gram), "row", self.progress) as advance:
                inverse = Inverse(backend)(gram, advance)
        except np.linalg.LinAlgError:
            raise _InaccurateError from None
        return inverse, float(backend.to_host(abs(diagonal * inverse.diagonal()).max()))


def _weights_of(parameters: Parameters) -> Any:
    return parameters["weights"] if "weights" in parameters else unpack_sparse(parameters)


def _diagonal(square: Array, backend: Backend) -> tuple[Array, Array]:
    places = backend.xp.arange(len(square))
    return places, places


def _strips(size: int, backend: Backend) -> list[slice]:
    """Cut a square matrix into blocks of rows or columns, each small beside it."""
    return spans(size, max(256, min(backend.block_rows(size), size // 32)))


def _through_users(by_item: SparseMatrix, user_inverse: Array, backend: Backend) -> Array:
    """Return ``ridge * P``, which by Woodbury's identity is ``I - X.T @ user_inverse @ X``."""
    multiply, items = SparseProduct(backend, by_item), by_item.shape[0]
    result, strips = backend.zeros((items, items), by_item.data.dtype), _strips(items, backend)
    for strip in strips:
        some = slice(strip.stop - strips[0].stop, strip.stop)  # Each other width would compile.
        half = multiply(user_inverse, some)
        result = backend.put(result, 0, some.start, multiply(-half.T))
    return backend.add_at(result, _diagonal(result, backend), 1.0)


def _largest(weights: Array, count: int, backend: Backend) -> sparse.csr_array:
    count, blocks = min(count, len(weights)), []
    for rows in _strips(len(weights), backend):
        strip = weights[rows]
        columns = Selection(backend)(abs(strip), count, Lists.empty(len(strip)), None).items
        kept = backend.entries(strip, np.arange(len(strip)).repeat(count), columns.ravel())
        blocks.append(sparse_of(TopK(columns, kept.reshape(columns.shape)), len(weights)))
    return sparse.vstack(blocks, format="csr")

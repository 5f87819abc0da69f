"""The truncated singular value decomposition of a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats
from recsys_accel.checks import check_choice
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from recsys_accel.models.core.progress import History, logging_epochs
from recsys_accel.models.factors.model import FactorModel, Footprint, random_vectors, unpadded
from recsys_accel.models.ratings.centers import KINDS, Center, fit_center
from recsys_accel.models.ratings.factors import CenteredScorer
from recsys_accel.models.ratings.model import RatingModel
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.alike import Finder, by_vectors
from recsys_accel.serving.histories import Histories, amounts
from recsys_accel.serving.ratings import Ratings
from recsys_accel.serving.scorers import ProductScorer, Reasons, Scorer

_RESOLVED = 1e-5  # The least ratio of squared singular values that float32 can be trusted with.
_USUAL = 16
_SMALL = 256  # A matrix with no more rows or columns is decomposed whole, and so exactly.


@dataclass
class TruncatedSVD(FactorModel, RatingModel):
    """The best approximation of the preference matrix of rank ``factors``: ``U @ S @ V.T``.

    ``user_factors_`` is ``U @ S`` and ``item_factors_`` is ``V``. The matrix is never made dense:
    a random subspace, somewhat wider than ``factors``, is multiplied by it until it settles.
    If the singular values span too wide a range for float32, the CPU does the work again in
    float64. Components beyond the matrix's rank are zero.

    With ``feedback="ratings"``, missing ratings are imputed, and the imputation is subtracted from
    the whole matrix, which leaves a sparse one to decompose. A prediction adds it again.

    Args:
        factors: The rank. ``"auto"`` is 16, of which a ranking model keeps at most half of the
            matrix's own rank. With all of that, it would score every unseen item 0.
        epochs: Multiplications by the matrix and its transpose. The leading components settle
            first; more epochs make the last ones exact too.
        weighted: Whether the matrix holds summed values, rather than ones. Not for ratings.
        feedback: ``"implicit"`` or ``"ratings"``.
        imputation: ``"baseline"``, ``"zero"``, ``"global-mean"``, ``"user-mean"`` or
            ``"item-mean"``.

    References:
        Cremonesi, Koren and Turrin, Performance of Recommender Algorithms on Top-N
        Recommendation Tasks, 2010.

    >>> orders = {"user": [1, 1, 2, 2, 3], "item": ["tea", "jam", "tea", "jam", "oat"]}
    >>> TruncatedSVD(factors=2).fit(orders).singular_values_.round(3).tolist()
    [2.0, 1.0]
    """

    factors: int | str = "auto"  # type: ignore[assignment]
    epochs: int = 6
    weighted: bool = False
    feedback: str = "implicit"
    imputation: str = "baseline"

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("weighted", self.weighted, [False, True])
        check_choice("feedback", self.feedback, ["implicit", "ratings"])
        check_choice("imputation", self.imputation, KINDS)
        self._refuse_unused(weighted="implicit", imputation="ratings")

    @property
    def singular_values_(self) -> Floats:
        """The diagonal of ``S``, largest first."""
        return self.parameters_["singular_values"]

    @property
    def _columns(self) -> int:
        return _USUAL if self.factors == "auto" else cast("int", self.factors)

    def _footprint(self) -> Footprint:
        return Footprint(3.8, 30 if self.feedback == "ratings" else 12)

    def _learn(
        self, histories: Histories | Ratings, backend: Backend
    ) -> tuple[Parameters, History]:
        if not isinstance(histories, Ratings):
            return self._decompose(amounts(histories.preferences, self.weighted), 1.0, backend)
        imputed = fit_center(histories, self.imputation)
        center = Center.of(imputed, histories)
        residuals = histories.holding(center.residuals(histories, center.users))
        parameters, history = self._decompose(residuals, center.scale.spread, backend)
        return imputed | parameters, history

    def _decompose(
        self, matrix: sparse.csr_array, unit: float, backend: Backend
    ) -> tuple[Parameters, History]:
        """Decompose ``unit`` times the matrix, whose values this changes."""
        scale = float(np.abs(matrix.data).max())  # An epoch takes the values to their fourth power.
        if not scale:
            users, items = (np.zeros((rows, 0)) for rows in matrix.shape)
            return _padded(users, np.zeros(0), items, self._columns), {}
        matrix.data /= scale
        scale *= unit
        placed = SparseMatrix.of(backend, matrix)
        forward, back = (SparseProduct(backend, one) for one in (placed, placed.transposed()))
        smaller = min(matrix.shape)
        width = (
            smaller if smaller <= _SMALL else min(smaller, (self._columns * 9 // 8 + 23) // 16 * 16)
        )
        rng = np.random.default_rng(self.seed)
        start = backend.table(random_vectors(rng, matrix.shape[0], width, 1.0))
        items = _orthonormal(backend, back(start), width)
        needed = min(self.epochs, 2) if width == smaller else self.epochs  # All of it is spanned.
        with logging_epochs("TruncatedSVD", self.epochs, self.progress) as log:
            for epoch in range(1, self.epochs + 1):
                if epoch <= needed:
                    users = forward(items)
                    rising, vectors = np.linalg.eigh(backend.gram(users)[:width, :width])
                    squares, axes = rising[::-1].clip(0), vectors[:, ::-1].astype(np.float32)
                if epoch < needed:
                    # Centring the unwanted part of the spectrum on zero makes it fade faster.
                    items = back(users) - float(squares[-1] / 2) * items
                    items = _orthonormal(backend, backend.rotate(items, axes), width)
                log.add(captured=float(squares[: self._columns].sum()) * scale**2)

        kept = min(self._columns, width)
        if squares[kept - 1] > _RESOLVED * squares[0]:
            singular = np.sqrt(squares[:kept])
            users, items = (
                backend.to_host(unpadded(backend.rotate(side, axes), kept))
                for side in (users, items)
            )
        else:
            users, singular, items = _in_float64(matrix, kept, rng)
        if (self.factors, self.feedback) == ("auto", "implicit"):
            rank = smaller if singular.all() else np.count_nonzero(singular)
            half = slice(max(1, rank // 2))
            users, singular, items = users[:, half], singular[half], items[:, half]
        return _padded(users * scale, singular * scale, items, self._columns), log.history

    def _scorer(
        self, parameters: Parameters, histories: Histories | Ratings, backend: Backend
    ) -> Scorer:
        users, items = parameters["user_factors"], parameters["item_factors"]
        center = Center.of(parameters, histories) if isinstance(histories, Ratings) else None

        def rows(new: Any) -> sparse.csr_array:
            if center is None:
                return amounts(new, self.weighted)
            return new.holding(center.scale.spread * center.residuals(new, center.new_users(new)))

        def explain(evidence: Any, item: int) -> Reasons:
            row = rows(evidence)
            return Reasons(row.indices, row.data * (items[row.indices] @ items[item]))

        if center is None:
            return ProductScorer(backend, users, items, lambda new: rows(new) @ items, explain)
        return CenteredScorer(
            backend,
            center,
            (users, items),
            lambda new: (rows(new) @ items, center.new_users(new)),
            explain,
        )

    def _finders(
        self, parameters: Parameters, histories: Any, backend: Backend
    ) -> Callable[[str], Finder]:
        # Both sides are weighted by the singular values, as the matrix's own rows and columns are.
        scales = {"user": np.float32(1), "item": parameters["singular_values"]}
        return lambda side: by_vectors(backend, parameters[f"{side}_factors"] * scales[side])


def _padded(
    users: NDArray[Any], singular: NDArray[Any], items: NDArray[Any], rank: int
) -> Parameters:
    """Name the parts, with components of zero up to ``rank``."""
    arrays = {"user_factors": users, "item_factors": items, "singular_values": singular}
    return {
        name: np.pad(
            array.astype(np.float32, copy=False),
            [(0, 0)] * (array.ndim - 1) + [(0, rank - len(singular))],
        )
        for name, array in arrays.items()
    }


def _in_float64(
    matrix: sparse.csr_array, rank: int, rng: np.random.Generator
) -> tuple[Any, Any, Any]:
    """Return ``U @ S``, ``S`` and ``V`` by ARPACK, where one component dwarfs another."""
    from scipy.sparse.linalg import svds

    (users, items), padded = matrix.shape, matrix.astype(np.float64)
    padded.resize(max(users, rank + 1), max(items, rank + 1))  # ARPACK leaves one component out.
    left, singular, right = svds(padded, rank, rng=rng)
    order = np.argsort(-singular)  # `svds` promises none.
    real = singular[order] > 1e-10 * singular.max()  # The others are rounding.
    singular = singular[order] * real
    return left[:users, order] * singular, singular, right.T[:items, order] * real


def _orthonormal(backend: Backend, table: Array, width: int) -> Array:
    """Return orthonormal columns with the same span. The second pass mends the first's rounding."""
    for floor in (1e-6, 1e-3):
        gram = backend.gram(table)[:width, :width]
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-30))
        squares, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
        basis = axes / lengths[:, None] / np.sqrt(np.maximum(squares, floor))
        table = backend.rotate(table, basis.astype(np.float32))
        if squares[0] > 1e-2:
            break
    return table

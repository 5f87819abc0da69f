"""Checks at a device's limits: 32-bit offsets, its memory, and sharing it.

Each takes a backend and a size, and returns its largest relative error. At a size of 20,000 the
large arrays have more than 2**31 entries.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

import recsys_accel as ra
from recsys_accel.backends import Backend
from recsys_accel.kernels.row_solves import RowSolver
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from tests import reference


def relative_error(found: Any, right: Any) -> float:
    """Return the largest error, over the size of the right answer."""
    return float(np.abs(found - right).max() / np.abs(right).max())


def _side(rows: int) -> int:
    return rows * 47 // 20


def long_table(backend: Backend, rows: int) -> float:
    """Read only the last rows of a table, by each kernel that gathers or sums rows."""
    end = np.random.default_rng(0).normal(size=(300, 64)).astype(np.float32)
    first = _side(rows) ** 2 // 64
    table = backend.put(backend.zeros((first + 300, 64), "f4"), first, 0, backend.table(end))

    problems, matrix = (
        reference.random_problems(40, 300, 2, 99),
        reference.random_matrix(40, 300, 0.1),
    )
    spectrum, start = np.full(64, 50, np.float32), np.zeros((40, 64), np.float32)
    solve = RowSolver(backend, replace(problems, indices=problems.indices + first), 64)
    solved, _ = solve(table, spectrum, backend.table(start))
    shifted = sparse.hstack([sparse.csr_array((40, first)), matrix], "csr", np.float32)
    product = SparseProduct(backend, SparseMatrix.of(backend, shifted))(table)
    return max(
        relative_error(backend.gram(table), end.T.astype(float) @ end),
        relative_error(backend.to_host(product), matrix @ end),
        relative_error(
            backend.to_host(solved), reference.solve_rows(problems, end, spectrum, start)[0]
        ),
    )


def wide_ease(backend: Backend, rows: int) -> float:
    """Fit many shops that share nothing. The last one's users must get what it alone gives."""
    shop = (reference.random_matrix(300, 235, 0.1) != 0).astype(np.float32)
    shops = sparse.block_diag([shop] * (_side(rows) // 235), "csr")
    model = ra.EASE(20, backend=backend.name, device=backend.device, progress=False).fit(shops)
    found = model.recommend(model.user_ids_[-300:], 3)
    return relative_error(found.score, ra.EASE(20, progress=False).fit(shop).recommend(k=3).score)


@dataclass
class _Greedy(ra.Popular):
    def _learn(self, histories: Any, backend: Backend) -> Any:
        backend.synchronize(backend.zeros((1 << 24, 1 << 24), np.float32))


def exhaustion(backend: Backend, rows: int) -> float:
    """Ask for a petabyte within a fit, and then go on working."""
    data = ra.datasets.generate(rows // 2, rows // 5, rows * 10)
    try:
        _Greedy(backend=backend.name, device=backend.device).fit(data)
    except ra.TooLargeError:
        return _against_numpy(ra.ImplicitALS(backend=backend.name, device=backend.device), data)
    return np.inf


def all_devices(backend: Backend, rows: int) -> float:
    """Share ALS among JAX's devices. Under CuPy's checks, both libraries then hold the GPU."""
    data = ra.datasets.generate(rows // 2, rows // 5, rows * 10)
    own = ra.ImplicitALS(backend=backend.name, device=backend.device)
    models = own, ra.ImplicitALS(device=backend.device, devices="all"), own
    return max(_against_numpy(model, data) for model in models)


def _against_numpy(model: ra.ImplicitALS, data: ra.Interactions) -> float:
    found, right = (
        one.set_params(epochs=3, progress=False).fit(data).recommend().score
        for one in (model, ra.ImplicitALS())
    )
    return relative_error(found, right)

"""Checks of every kernel and model on one backend, at sizes that fill a device.

Each check returns its largest error, relative to the size of the right answer.
"""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import recsys_accel as ra
from bench import limits
from bench.check import Check
from bench.limits import relative_error
from bench.race import Row
from recsys_accel.backends import Backend, get_backend
from recsys_accel.kernels.cooccurrence import Cooccurrence
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.fused import Fused, fused_kernels
from recsys_accel.kernels.inverse import Inverse
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.row_solves import RowSolver
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from tests import reference

TOLERANCE = 1e-4
"""Ten-bit products, a GPU's default in JAX, err by several times this."""


def _vectors(rows: int, factors: int = 50) -> Any:
    return np.random.default_rng(rows).normal(size=(rows, factors)).astype(np.float32)


def _launch(kernel: type[Fused], backend: Backend, rows: int) -> float:
    """Run a fused kernel's own trial. In the other checks, a kernel that fails it is replaced."""
    if fault := kernel.fault(backend, kernel.usual):
        raise RuntimeError(fault)
    return 0.0


def _gram(backend: Backend, rows: int) -> float:
    table = _vectors(rows)
    return relative_error(
        backend.gram(backend.table(table))[:50, :50], table.T.astype(float) @ table
    )


def _rotate(backend: Backend, rows: int) -> float:
    table, basis = _vectors(rows), _vectors(50)
    turned = backend.to_host(backend.rotate(backend.table(table), basis))
    return relative_error(turned[:, :50], table.astype(float) @ basis)


def _solve_rows(steps: int | None, backend: Backend, rows: int) -> float:
    problems = reference.random_problems(rows // 10, rows, steps, longest=rows // 2)
    fixed, start, spectrum = (
        _vectors(rows),
        _vectors(rows // 10),
        np.linspace(20, 90, 50, dtype="f4"),
    )
    solved, objective = RowSolver(backend, problems, 50)(
        backend.table(fixed), spectrum, backend.table(start)
    )
    right, right_objective = reference.solve_rows(problems, fixed, spectrum, start)
    return max(
        relative_error(backend.to_host(solved)[:, :50], right),
        relative_error(objective, right_objective),
    )


def _top_k(backend: Backend, rows: int) -> float:
    """Use small whole numbers, whose products are exact, so that ties must break alike."""
    users, items = np.rint(_vectors(300)), np.rint(_vectors(rows))
    seen, allowed = reference.random_matrix(300, rows, 0.02), np.arange(rows) % 7 > 0
    found = FactorTopK(backend, items)(users, 20, Lists.of(seen).take(slice(-1)), allowed)
    right = reference.top_k(users.astype(float) @ items.T, 20, (seen.toarray() == 0) & allowed)
    return float((found.items != right).mean())


def _close_scores(backend: Backend, rows: int) -> float:
    """Use vectors that differ only in bits that tensor cores drop. Their products are exact."""
    users, items = np.abs(np.rint(_vectors(300))), 1 + np.rint(8 * np.abs(_vectors(rows))) / 2**15
    found = FactorTopK(backend, items)(users, 20, Lists.empty(300), None)
    right = reference.top_k(users.astype(float) @ items.T, 20, np.ones((300, rows), bool))
    return float((found.items != right).mean())


def _inverse(backend: Backend, rows: int) -> float:
    matrix = reference.random_matrix(rows // 2, rows // 8, 0.05)
    gram = Cooccurrence(backend)(SparseMatrix.of(backend, matrix.astype("f4")))
    inverse = Inverse(backend)(gram, lambda _: None)
    return relative_error(backend.to_host(inverse), np.linalg.inv((matrix.T @ matrix).toarray()))


def _sparse_product(backend: Backend, rows: int) -> float:
    matrix, dense = reference.random_matrix(300, rows, 0.05), _vectors(rows)
    found = SparseProduct(backend, SparseMatrix.of(backend, matrix.astype("f4")))(
        backend.to_device(dense)
    )
    return relative_error(backend.to_host(found), matrix @ dense)


def _bpr(backend: Backend, rows: int) -> float:
    """Colliding updates and the sampler show in the quality, which may fall 3% short."""
    train, test = ra.split.by_user(ra.datasets.generate(rows, rows // 5, rows * 30))

    def quality(name: str, device: str) -> float:
        """Take the mean of a few seeds, since on small data one alone varies by over 1%."""
        models = (
            ra.BPR(32, 30, seed=seed, backend=name, device=device, progress=False)
            for seed in range(4)
        )
        return statistics.mean(ra.evaluate(one.fit(train), test)["ndcg@10"] for one in models)

    here, on_cpu = quality(backend.name, backend.device), quality("numpy", "cpu")
    return max(0.0, 0.97 - here / on_cpu)


def _funk_svd(settings: dict[str, Any], backend: Backend, rows: int) -> float:
    """Colliding updates show in the RMSE, which may be 1% higher."""
    train, test = ra.split.random(ra.datasets.generate(rows, rows // 5, rows * 30))
    here, on_cpu = (
        ra.evaluate(
            ra.FunkSVD(32, **settings, backend=name, device=device, progress=False).fit(train), test
        )["rmse"]
        for name, device in ((backend.name, backend.device), ("numpy", "cpu"))
    )
    return max(0.0, here / on_cpu - 1.01)


def _model(make: Callable[..., ra.Recommender], backend: Backend, rows: int) -> float:
    """Fit, serve, fold in, and open on the CPU, beside the ``numpy`` backend."""
    data = ra.datasets.generate(rows // 2, rows // 5, rows * 10)
    model = make(backend=backend.name, device=backend.device, progress=False).fit(data)
    on_cpu = make(backend="numpy", progress=False).fit(data)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model")
        opened = ra.load(Path(folder) / "model")
    return max(
        max(
            relative_error(one.recommend().score, on_cpu.recommend().score),
            relative_error(
                one.recommend_for([1, 2, 3]).score, on_cpu.recommend_for([1, 2, 3]).score
            ),
        )
        for one in (model, opened)
    )


def _validation(make: Callable[..., ra.Recommender], backend: Backend, rows: int) -> float:
    """Score each epoch from the tables on the device, beside the ``numpy`` backend."""
    train, test = ra.split.random(ra.datasets.generate(rows // 2, rows // 5, rows * 10))
    here, on_cpu = (
        make(8, 3, backend=name, device=device, progress=False).fit(train, test).history_
        for name, device in ((backend.name, backend.device), ("numpy", "cpu"))
    )
    # One swap of two nearly tied items may move a ranking metric by this much.
    return max(0.0, relative_error(np.array(here["validation"]), on_cpu["validation"]) - 2e-3)


def _serving(make: Callable[..., ra.Recommender], backend: Backend, rows: int) -> float:
    """Update, find similar items, explain and measure the AUC, beside the ``numpy`` backend."""
    train, test = ra.split.by_time(ra.datasets.generate(rows // 2, rows // 5, rows * 10))
    found = []
    for name, device in ((backend.name, backend.device), ("numpy", "cpu")):
        model = make(backend=name, device=device, progress=False).fit(train)
        auc, model = ra.evaluate(model, test, "auc")["auc"], model.update(test)
        found.append(
            [np.array(auc), model.similar_items(k=3).score, model.explain(1, 2).contribution]
        )
    return max(map(relative_error, *found))


CHECKS: dict[str, Callable[[Backend, int], float]] = {
    **{
        f"launch, {kernel.title}": Check(partial(_launch, kernel), in_doubt=True, only="cupy")
        for kernel in (fused_kernels() if find_spec("triton") else [])
    },
    "RowSolver, cg": Check(partial(_solve_rows, 2), in_doubt=True),
    "FactorTopK": Check(_top_k, in_doubt=True),
    "FactorTopK, close scores": Check(_close_scores, in_doubt=True),
    "Cooccurrence and Inverse": Check(_inverse, in_doubt=True),
    "BPR, colliding steps": Check(_bpr, in_doubt=True),
    "FunkSVD, colliding steps": Check(partial(_funk_svd, {}), in_doubt=True),
    "gram": _gram,
    "rotate": _rotate,
    "RowSolver, exact": partial(_solve_rows, None),
    "SparseProduct": _sparse_product,
    "ImplicitALS, validation": partial(_validation, ra.ImplicitALS),
    "ExplicitALS, validation": partial(_validation, ra.ExplicitALS),
    "EASE, pruned": partial(_model, partial(ra.EASE, neighbors=10**6)),
    "EASE, dense weights": partial(_model, ra.EASE),
    # Jaccard's counts are exact, so every backend keeps the same of two tied neighbours.
    "ItemKNN, sparse weights": partial(_model, partial(ra.ItemKNN, similarity="jaccard")),
    "UserKNN": partial(_model, partial(ra.UserKNN, similarity="jaccard")),
    "TruncatedSVD": partial(_model, partial(ra.TruncatedSVD, 8)),
    "FunkSVD, all techniques": partial(
        _funk_svd, {"implicit": True, "temporal": True, "penalty": "l1"}
    ),
    "ExplicitALS": partial(_model, partial(ra.ExplicitALS, 16, 3)),
    "Baseline": partial(_model, ra.Baseline),
    "RandomRating": partial(_model, ra.RandomRating),
    "TruncatedSVD, ratings": partial(_model, partial(ra.TruncatedSVD, 8, feedback="ratings")),
    # With every neighbour kept, rounding cannot choose between two.
    "ItemKNN, overlaps": partial(_model, partial(ra.ItemKNN, 10**6, "pearson", feedback="ratings")),
    "UserKNN, overlaps": partial(_model, partial(ra.UserKNN, 10**6, feedback="ratings")),
    "BuyAgain": partial(_model, ra.BuyAgain),
    "EASE, serving": partial(_serving, ra.EASE),
    "ImplicitALS, serving": partial(_serving, partial(ra.ImplicitALS, 8, 3, 3.0, solver="exact")),
    "Popular": partial(_model, ra.Popular),
    "ImplicitALS, cg": partial(_model, partial(ra.ImplicitALS, epochs=3)),
    "ImplicitALS, exact": partial(_model, partial(ra.ImplicitALS, epochs=3, solver="exact")),
    "several devices, beside JAX": limits.all_devices,
    "past 2**31 entries, a table": Check(limits.long_table, gigabytes=16),
    "past 2**31 entries, EASE": Check(limits.wide_ease, gigabytes=16),
    "out of memory": Check(limits.exhaustion, gigabytes=np.inf),
}


def verify(check: str, name: str, device: str, rows: int) -> Row:
    """Run one check on the backend of this ``name``."""
    backend = get_backend(name, device)
    error = float(CHECKS[check](backend, rows))
    # A kernel's fault shows at a later call, which must not be the next check's.
    backend.to_host(backend.zeros((1, 1), "float32"))
    status = "passed" if error <= TOLERANCE else "failed"
    return {"status": status, "relative_error": f"{error:.1e}"}

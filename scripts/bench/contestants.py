"""Each library's public call for the same job, set to the same objective.

A function imports its library itself, so that a process holds no other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from scipy import sparse
from threadpoolctl import threadpool_limits

ALPHA = 4.0
"""A preference has confidence ``1 + ALPHA``."""
REGULARIZATION = 10.0
PEER_CG_STEPS = 3
"""The default of implicit, irspack and cmfrec; rusket's 5 would only slow it."""

Factors = tuple[Any, Any]


@dataclass(frozen=True)
class AlsJob:
    """One fit of implicit ALS on a binary matrix."""

    factors: int
    epochs: int
    threads: int
    device: str
    exact: bool = False


def our_als(job: AlsJob, backend: str) -> Any:
    """Return our model, unfitted."""
    import recsys_accel as ra

    return ra.ImplicitALS(
        job.factors,
        job.epochs,
        REGULARIZATION,
        ALPHA,
        confidence="linear",
        solver="exact" if job.exact else "cg",
        backend=backend,
        device="cpu" if backend == "numpy" else job.device,
        threads=job.threads,
        progress=False,
    )


def import_implicit(device: str) -> Any:
    """Import implicit, which by itself does not find the CUDA libraries that pip installs."""
    if device == "gpu":
        for library in ("cudart", "cublas", "curand"):
            import_module("cuda.pathfinder").load_nvidia_dynamic_lib(library)
    implicit = import_module("implicit")
    if device == "gpu" and not implicit.gpu.HAS_CUDA:
        raise ImportError("implicit cannot use the GPU. It needs the group gpu-peers.")
    return implicit


def implicit_als(job: AlsJob) -> Any:
    """Return implicit's model, unfitted."""
    implicit = import_implicit(job.device)
    with threadpool_limits(1, "blas"):
        return implicit.als.AlternatingLeastSquares(
            job.factors,
            REGULARIZATION,
            alpha=1 + ALPHA if job.device == "cpu" else 1.0,
            use_cg=not job.exact,
            use_gpu=job.device == "gpu",
            iterations=job.epochs,
            num_threads=job.threads,
            random_state=0,
        )


def _ours(backend: str, matrix: sparse.csr_matrix, job: AlsJob) -> Factors:
    model = our_als(job, backend).fit(matrix)
    return model.user_factors_, model.item_factors_


def _implicit(matrix: sparse.csr_matrix, job: AlsJob) -> Factors:
    model = implicit_als(job)
    with threadpool_limits(1, "blas"):  # As its documentation asks.
        # Its GPU fit ignores alpha.
        model.fit(matrix * (1 + ALPHA) if job.device == "gpu" else matrix, show_progress=False)
    if job.device == "gpu":
        model = model.to_cpu()
    return model.user_factors, model.item_factors


def _rusket(matrix: sparse.csr_matrix, job: AlsJob) -> Factors:
    import rusket

    model = rusket.ALS(
        job.factors,
        REGULARIZATION,
        ALPHA,
        job.epochs,
        cg_iters=PEER_CG_STEPS,
        use_cholesky=job.exact,
        use_cuda=False,
    ).fit(matrix)
    return model.user_factors, model.item_factors


def _irspack(matrix: sparse.csr_matrix, job: AlsJob) -> Factors:
    import fastprogress.fastprogress
    import irspack

    fastprogress.fastprogress.NO_BAR = True
    model = irspack.IALSRecommender(
        matrix * ALPHA,
        job.factors,
        alpha0=1,
        reg=REGULARIZATION,
        nu=0,
        loss_type="ORIGINAL",
        solver_type="CHOLESKY" if job.exact else "CG",
        max_cg_steps=PEER_CG_STEPS,
        n_threads=job.threads,
        train_epochs=job.epochs,
    ).learn()
    return model.get_user_embedding(), model.get_item_embedding()


def _cmfrec(matrix: sparse.csr_matrix, job: AlsJob) -> Factors:
    import cmfrec

    model = cmfrec.CMF_implicit(
        job.factors,
        REGULARIZATION,
        ALPHA,
        use_cg=not job.exact,
        niter=job.epochs,
        max_cg_steps=PEER_CG_STEPS,
        precompute_for_predictions=False,
        nthreads=job.threads,
    ).fit(matrix.tocoo())
    return model.A_, model.B_


ALS: dict[str, Callable[[sparse.csr_matrix, AlsJob], Factors]] = {
    **{f"ours-{backend}": partial(_ours, backend) for backend in ("numpy", "jax", "cupy")},
    "implicit": _implicit,
    "rusket": _rusket,
    "irspack": _irspack,
    "cmfrec": _cmfrec,
}

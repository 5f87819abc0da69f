"""Every version of a kernel faces the same tests, against float64."""

import numpy as np
import pytest

from recsys_accel.backends import Backend, get_backend
from tests.conftest import has_gpu

ENGINES = ["arrays", "numpy", "jax", "jax-on-device", "cupy", "triton"]


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    """Give a backend: with no version of its own, or with those of one library."""
    if request.param == "arrays":
        return Backend(1)
    if request.param == "triton":
        request.getfixturevalue("fused")
        return get_backend("cupy")
    request.getfixturevalue("any_cupy")
    monkeypatch.setenv("RECSYS_ACCEL_FUSED", "0")
    if request.param == "jax-on-device":
        request.getfixturevalue("jax_prepares")
    return get_backend(request.param.partition("-")[0])


def only(*engines):
    return pytest.mark.parametrize("engine", engines, indirect=True)


def scaled(engine, usual, interpreted):
    """Choose a size. The interpreter takes a thousand steps a second."""
    return interpreted if "triton" in engine.versions and not has_gpu() else usual


def vectors(rows, factors, seed=0):
    return np.random.default_rng([rows, seed]).normal(size=(rows, factors)).astype(np.float32)

"""A device that runs out of memory."""

import weakref

import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.backends import get_backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.evaluation.benchmark import _working
from tests import cupy_stand_in
from tests.conftest import has_gpu

DATA = ra.datasets.generate(40, 30, 400)
NEWS = {"user": [1000, 1000], "item": [1, 2], "value": [5, 4]}


@pytest.fixture(params=["jax", "cupy"])
def name(request, any_cupy):
    return request.param


def overask(monkeypatch, name, direction="to_device"):
    """Make each transfer ask the library for a petabyte. Return references to what it held."""
    held = []

    def transfer(backend, _):
        array = backend.zeros((8, 8), np.float32)
        held.append(weakref.ref(array))
        backend.synchronize(backend.zeros((1 << 24, 1 << 24), np.float32))

    monkeypatch.setattr(type(get_backend(name)), direction, transfer)
    return held


CALLS = {
    "fit": lambda model: model.fit(DATA),
    "update": lambda model: model.update(NEWS),
    "snapshots": lambda model: list(model.snapshots(DATA, [1])),
    "recommend": lambda model: model.recommend(),
    "recommend_for": lambda model: model.recommend_for([1, 2]),
    "similar_items": lambda model: model.similar_items(),
    "similar_users": lambda model: model.similar_users(),
    "explain": lambda model: model.explain(1, 2),
    "user_vectors": lambda model: model.user_vectors(history=[1, 2]),
    "evaluate": lambda model: ra.evaluate(model, DATA, exclude_seen=False),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_error_is_clear_holds_no_array_and_spares_the_model(name, call, monkeypatch):
    model = ra.ImplicitALS(4, 1, backend=name).fit(DATA)
    before = model.user_factors_.copy()
    with monkeypatch.context() as patch:
        held = overask(patch, name)
        with pytest.raises(ra.TooLargeError, match=r"ran out of memory \(.+\)\. Use") as caught:
            CALLS[call](model)
    assert caught.value.__context__ is None
    assert [one() for one in held] == [None]
    assert (model.user_factors_ == before).all()
    assert len(model.recommend(1, k=3)) == 3


def test_opening_and_predicting(name, monkeypatch, tmp_path):
    model = ra.EASE(backend=name).fit(DATA)
    model.save(tmp_path / "a.model")
    overask(monkeypatch, name)
    for call in (lambda: ra.load(tmp_path / "a.model", name), lambda: model.predict(1, 2)):
        with pytest.raises(ra.TooLargeError, match="ran out of memory"):
            call()


def test_a_command_says_it_in_one_line(name, monkeypatch, run, tmp_path):
    DATA.to_pandas().to_csv(log := tmp_path / "log.csv", index=False)
    overask(monkeypatch, name)
    said = run("train", log, "--backend", name, "--output", tmp_path / "a.model", status=1)
    assert said.err.splitlines()[-1].endswith("or try --backend numpy.")


def test_a_full_gpu_leaves_the_other_backends(any_cupy, monkeypatch):
    cupy = get_backend("cupy").xp
    monkeypatch.setattr(cupy, "ones", lambda *_, **__: cupy.zeros((1 << 24, 1 << 24), np.float32))
    with pytest.raises(ra.TooLargeError):
        get_backend("cupy")
    assert ("numpy", "cpu") in (places := _working())
    assert ("cupy", "gpu") not in places


def fail(error):
    raise error


@pytest.mark.parametrize(
    "text",
    [
        "cudaErrorMemoryAllocation: out of memory",
        "CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "CUBLAS_STATUS_ALLOC_FAILED",
    ],
)
def test_the_words_of_cuda_count(text):
    with pytest.raises(ra.TooLargeError, match=text):
        explaining_exhaustion(fail)(RuntimeError(text))


@pytest.mark.parametrize(
    "error", [RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED"), ra.UnknownIdError("'Out of memory'")]
)
def test_other_errors_pass(error):
    with pytest.raises(type(error)) as caught:
        explaining_exhaustion(fail)(error)
    assert caught.value is error


def test_the_limit_of_cupys_pool_counts(any_cupy, monkeypatch):
    if has_gpu():
        pytest.skip("the pool is a real one")
    monkeypatch.setattr(cupy_stand_in.pool, "get_limit", lambda: 5000)
    monkeypatch.setattr(cupy_stand_in.pool, "used_bytes", lambda: 2000)
    assert get_backend("cupy").free_bytes() == 3000
    with pytest.raises(ra.TooLargeError, match="the GPU has"):
        ra.EASE(backend="cupy").fit(DATA)

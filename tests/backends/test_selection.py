import sys

import pytest

import recsys_accel as ra
from recsys_accel.backends import get_backend
from recsys_accel.machine import usable_cores
from tests.conftest import has_gpu, run_python


def test_auto_is_numpy_unless_a_gpu_is_asked_for(any_cupy):
    assert get_backend().name == "numpy"
    assert get_backend(device="gpu").name == "cupy"


@pytest.fixture
def long_fits(any_cupy, monkeypatch):
    """Count a fit of 100,000 steps on a factor as long, on a card that has fused kernels."""
    monkeypatch.setattr("recsys_accel.backends.choice.START_SECONDS", 1e-4 / usable_cores())
    gpu = get_backend("cupy")
    gpu.versions = ("triton", "cupy")
    monkeypatch.setattr("recsys_accel.backends.choice.get_backend", lambda *_, **__: gpu)
    return gpu


def chosen(model):
    return model._begin(ra.datasets.generate(400, 300, 4000))[2].name


def test_auto_takes_the_gpu_for_long_fits_only(long_fits):
    for model in (ra.ImplicitALS(16, 8), ra.ExplicitALS(16, 8), ra.BPR(16, 8), ra.FunkSVD(16, 8)):
        assert chosen(model) == "cupy"
        assert chosen(model.set_params(epochs=1)) == "numpy"
    assert chosen(ra.EASE()) == "cupy"
    assert chosen(ra.Popular()) == "numpy"


@pytest.mark.parametrize("setting", [{"backend": "numpy"}, {"device": "cpu"}, {"threads": 1}])
def test_a_setting_for_the_cpu_keeps_a_long_fit_there(long_fits, setting):
    assert chosen(ra.ImplicitALS(**setting)) == "numpy"


def test_auto_stays_on_the_cpu_beside_a_full_or_slow_gpu(long_fits, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(long_fits, "free_bytes", lambda: 10**9)
        assert chosen(ra.ImplicitALS()) == "numpy"
    long_fits.versions = ("cupy",)
    assert chosen(ra.ImplicitALS()) == "numpy"


def test_auto_stays_on_the_cpu_without_cupy(monkeypatch):
    monkeypatch.setattr("recsys_accel.backends.choice.START_SECONDS", 0)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert chosen(ra.ImplicitALS()) == "numpy"


@pytest.mark.parametrize(("name", "extra"), [("jax", "jax"), ("cupy", "cuda13")])
def test_a_missing_library_gets_its_install_command(monkeypatch, name, extra):
    monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "recsys_accel.backends.jax", raising=False)
    with pytest.raises(ra.BackendError, match=rf'{name} backend.*pip install "\.\[{extra}\]"'):
        get_backend(name)


@pytest.mark.parametrize("name", ["auto", "jax", "cupy"])
def test_a_missing_gpu_is_never_replaced_by_the_cpu(name):
    if has_gpu():
        pytest.skip("there is a GPU")
    with pytest.raises(ra.BackendError, match="cuda13"):
        get_backend(name, "gpu")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["torch"], "backend must be one of"),
        (["numpy", "tpu"], "device must be one of"),
        (["numpy", "gpu"], "cannot run on a GPU"),
        (["cupy", "cpu"], "cannot run on a CPU"),
        (["numpy", None, 0], "threads"),
    ],
)
def test_impossible_choices(arguments, cause):
    with pytest.raises(ra.RecsysError, match=cause):
        get_backend(*arguments)


def test_heavy_libraries_load_only_where_they_are_used(write):
    path = write("user,item,rating,timestamp\n1,2,3,900000000\n2,3,4.5,900000001\n")
    code = f"""
import sys, recsys_accel as ra
heavy = lambda: sorted({{"jax", "cupy", "numba", "pandas", "pyarrow"}} & set(sys.modules))
print(heavy())
ra.ImplicitALS().fit(ra.datasets.generate(30, 20, 100)).recommend()
print(heavy())
ra.read({str(path)!r})
print(heavy())
"""
    assert run_python(code).splitlines() == ["[]", "['numba']", "['numba', 'pyarrow']"]

import sys

import pytest

import recsys_accel as ra
from recsys_accel.backends import get_backend
from tests.conftest import has_gpu, run_python


def test_auto_is_numpy_unless_a_gpu_is_asked_for(any_cupy):
    assert get_backend().name == "numpy"
    assert get_backend(device="gpu").name == "cupy"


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

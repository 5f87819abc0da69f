import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

import recsys_accel as ra
from recsys_accel.backends import BACKENDS, get_backend
from recsys_accel.cli import main
from tests import cupy_stand_in

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Leave CuPy some of a GPU.
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
slow = pytest.mark.skipif("RECSYS_ACCEL_SLOW" not in os.environ, reason="set RECSYS_ACCEL_SLOW")
on_one_backend = pytest.mark.parametrize("backend", ["numpy"])
"""For a test of code that runs on the host, whichever the backend."""


@cache
def has_gpu():
    try:
        get_backend("cupy")
    except (ra.BackendError, ra.TooLargeError):
        return False
    return True


on_real_backends = pytest.mark.parametrize(
    "backend", ["numpy", "jax", pytest.param("cupy", marks=() if has_gpu() else slow)]
)
"""For a long fit by SGD. On the stand-in, CuPy would take the steps that JAX does, slowly."""


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no core waits for them at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_scripts.py", "test_check_gpu.py"))


def pytest_configure():
    if has_gpu():
        return
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported, by any test.
    # The tests' programs take far longer to compile than to run, and LLVM takes much of that.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture
def optimised_jax(monkeypatch):
    """Let the processes that a test starts compile as a user's do, for programs that run long."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)


@pytest.fixture
def any_cupy(monkeypatch):
    """Make ``backend="cupy"`` work: on the GPU if there is one, else on the stand-in."""
    if not has_gpu():
        monkeypatch.setattr("recsys_accel.backends.cupy.import_module", cupy_stand_in.MODULES.get)
        monkeypatch.setenv("RECSYS_ACCEL_FUSED", "0")  # The interpreter is too slow for most tests.


@pytest.fixture
def fused(any_cupy, monkeypatch):
    """Give ``cupy`` its fused kernels: on the GPU if there is one, else in Triton's interpreter."""
    if not find_spec("triton"):
        pytest.skip("Triton is not installed")
    monkeypatch.delenv("RECSYS_ACCEL_FUSED", raising=False)
    if not has_gpu():
        from tests.triton_interpreter import INTERPRETER

        monkeypatch.setattr("recsys_accel.backends.cupy._launcher", lambda _: INTERPRETER)
    launcher = get_backend("cupy").launch
    yield launcher
    assert not any(launcher.verdicts.values())


@pytest.fixture
def jax_prepares(monkeypatch):
    """Make JAX on the CPU prepare its data as it does on a GPU."""
    preparing = property(lambda backend: backend)
    monkeypatch.setattr("recsys_accel.backends.jax.backend.JaxBackend.preparing", preparing)


@pytest.fixture(params=list(BACKENDS))
def backend(request, any_cupy):
    return request.param


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("RECSYS_ACCEL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RECSYS_ACCEL_TEST_DATA does not name the folder of public data sets")
    return Path(folder)


@pytest.fixture
def cluster_key(tmp_path, monkeypatch):
    """Keep the key of the test's clusters out of the user's home."""
    monkeypatch.setenv("RECSYS_ACCEL_CLUSTER_KEY", str(path := tmp_path / "keys/cluster.pem"))
    return path


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


def run_python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def log_of(*events, columns=("user", "item", "value", "time"), **options):
    return ra.Interactions.from_frame(
        dict(zip(columns, map(list, zip(*events, strict=True)), strict=False)), **options
    )


def events_of(data):
    return list(data.to_pandas().itertuples(index=False, name=None))


@pytest.fixture
def run(capsys):
    """Run a command, and return what it printed. Any exception but an exit fails the test."""

    def run_command(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run_command

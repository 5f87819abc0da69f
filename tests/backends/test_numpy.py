"""Threads, interrupts, caches and offsets of the compiled backend."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core import caching
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import recsys_accel as ra
from recsys_accel.backends.numpy.compiler import kernel
from recsys_accel.backends.threads import run_tasks
from tests.conftest import run_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or sparse files")


def fitted_factors(threads=2):
    return (
        ra.ImplicitALS(8, 2, threads=threads)
        .fit(ra.datasets.generate(5000, 300, 90_000))
        .user_factors_
    )


def test_the_number_of_threads_changes_nothing():
    assert_array_equal(fitted_factors(1), fitted_factors(3))


def test_concurrent_fits_agree_and_give_blas_its_threads_back():
    right, before = fitted_factors(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for factors in pool.map(fitted_factors, [2] * 4):
            assert_array_equal(factors, right)
    assert threadpool_info() == before


@posix_only
def test_a_forked_worker_can_fit():
    code = """
import multiprocessing, recsys_accel as ra
def fit(_):
    return ra.ImplicitALS(8, 2, threads=2).fit(ra.datasets.load()).history_["loss"]
with_threads = fit(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(fit, [0]).get(100) == with_threads)
"""
    assert run_python(code) == "True"


def test_an_interrupt_drops_the_waiting_tasks():
    started = []

    def work(task):
        started.append(task)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        run_tasks(work, range(1000), threads=3)
    assert len(started) < 500


def test_a_helper_thread_s_error_reaches_the_caller():
    def work(task):
        time.sleep(0.01)
        return 1 / (threading.current_thread() is threading.main_thread())

    with pytest.raises(ZeroDivisionError):
        run_tasks(work, range(50), threads=2)


@posix_only
@pytest.mark.parametrize("name", ["numpy", "jax"])
def test_ctrl_c_ends_an_endless_fit(name):
    code = f"""
import signal, recsys_accel as ra
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ra.ImplicitALS(8, 10**9, backend={name!r}, progress=True)
try:
    model.fit(ra.datasets.load())
except KeyboardInterrupt:
    print("stopped", hasattr(model, "user_ids_"))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        try:
            next(line for line in process.stderr if "loss" in line)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0].strip() == "stopped False"
        finally:
            process.kill()


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    compiled = kernel(lambda number: np.isnan(number))
    assert compiled.stats.cache_path is None
    assert compiled(np.nan)  # Full fast maths would say no.


@posix_only
def test_a_cache_that_is_full_or_damaged_stops_nothing(tmp_path):
    code = """
import resource, signal, numpy as np
from recsys_accel.kernels.selection.numba import place_of
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))
print(place_of(np.arange(9), 0, 9, 4), sum(place_of.stats.cache_hits.values()))
"""

    def found_and_hits(most_bytes=2**30):
        return run_python(code.format(most_bytes), NUMBA_CACHE_DIR=str(tmp_path))

    assert [found_and_hits(100), found_and_hits(), found_and_hits()] == ["4 0", "4 0", "4 1"]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert [found_and_hits(), found_and_hits()] == ["4 0", "4 1"]


def test_a_cache_whose_index_names_another_signatures_code_is_not_believed(tmp_path):
    code = """
import numpy as np
from recsys_accel.kernels.selection.numba import place_of
print([place_of(np.arange(9, dtype=kind), 0, 9, 4) for kind in {}])
"""
    assert run_python(code.format(["i4", "i8"]), NUMBA_CACHE_DIR=str(tmp_path)) == "[4, 4]"
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert run_python(code.format(["i4"]), NUMBA_CACHE_DIR=str(tmp_path)) == "[4]"

"""Crashes, full disks, locked folders, forks, threads and long lives."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import recsys_accel as ra
from tests.conftest import ROOT, run_python

DATA = ra.datasets.load("cinema")
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, limits or permissions")

SAVES = """
import recsys_accel as ra
model = ra.load({path!r})
print(flush=True)
while True:
    model.save({path!r})
"""


def test_a_kill_during_a_save_loses_nothing(tmp_path):
    model = ra.EASE().fit(DATA)
    model.save(path := tmp_path / "a.model")
    code = SAVES.format(path=str(path))
    for delay in (0.003, 0.011, 0.02, 0.047):
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            time.sleep(delay)
            process.kill()
        assert (ra.load(path).weights_ == model.weights_).all()


FILLS = """
import resource, warnings, recsys_accel as ra
data = ra.datasets.load("cinema")
ra.ImplicitALS(epochs=1).fit(data)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with warnings.catch_warnings(record=True) as caught:
    model = ra.ImplicitALS(epochs=2).fit(data, checkpoint={path!r} + ".state", checkpoint_seconds=0)
print(len(model.history_["loss"]), caught[0].message)
try:
    model.save({path!r})
except OSError as error:
    print(error)
"""


@posix
def test_a_full_disk_loses_neither_the_old_file_nor_the_fit(tmp_path):
    ra.Popular().fit(DATA).save(path := tmp_path / "a.model")
    before = path.read_bytes()
    fit, save = run_python(FILLS.format(path=str(path))).splitlines()
    assert fit.startswith("2 No new checkpoint")
    assert save.startswith(f"Cannot write {path}")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@posix
def test_no_folder_needs_to_be_writable(tmp_path):
    """A file stands where each cache folder would, which stops root too."""
    package = tmp_path / "site" / "recsys_accel"
    shutil.copytree(ROOT / "recsys_accel", package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    code = f"""import sys; sys.path.insert(0, {str(package.parent)!r}); import recsys_accel as ra
print(ra.__file__, len(ra.ImplicitALS().fit(ra.datasets.load("cinema")).recommend(3)))"""
    printed = run_python(code, HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR="")
    assert printed == f"{package / '__init__.py'} 10"
    assert not list(tmp_path.rglob("*.nbi"))


FORKS = """
import multiprocessing, recsys_accel as ra
data = ra.datasets.load("cinema")
model, frame = ra.ImplicitALS(8, 2).fit(data).warm_up(), data.to_pandas()
def work(_):
    return [one.recommend().item.tolist() for one in (model, ra.ImplicitALS(8, 2).fit(frame))]
expected = work(0)
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    print(pool.map_async(work, range(6), 1).get(120) == [expected] * 6)
"""


@posix
def test_workers_forked_after_threads_have_run_fit_and_serve():
    assert run_python(FORKS) == "True"


@pytest.mark.parametrize("kind", [ra.ImplicitALS, ra.EASE, ra.UserKNN, ra.FunkSVD])
def test_eight_threads_share_a_model_from_its_first_request(kind):
    def requests(model, user):
        found = [model.recommend(user), model.recommend_for([user, 5]), model.similar_items(user)]
        scores = [*(one.score for one in found), model.explain(user, 7).score]
        return np.hstack([*(one.item for one in found), *scores])

    alone, shared = kind().fit(DATA), kind().fit(DATA)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda user: requests(shared, user), range(200)))
    right = [requests(alone, user) for user in range(200)]
    np.testing.assert_allclose(np.hstack(found), np.hstack(right), 1e-5, 1e-7)  # BLAS's last bit.


LIVES = """
import gc, json, numpy as np, psutil, recsys_accel as ra
from scipy import sparse
from numba.core.dispatcher import Dispatcher
rng = np.random.default_rng(0)
kinds = [ra.ImplicitALS, ra.BPR, ra.FunkSVD, ra.ExplicitALS, ra.TruncatedSVD, ra.EASE, ra.ItemKNN]
def live(rounds):
    for number in range(rounds):
        shape, kind = tuple(rng.integers(260, 500, 2)), kinds[number % 7]
        data = sparse.random_array(shape, density=rng.uniform(0.005, 0.1), rng=rng)
        model = kind(int(rng.integers(1, 8)), 2) if number % 7 < 5 else kind()
        model.fit(data).recommend(range(rng.integers(1, 20)), int(rng.integers(1, 50)))
        model.recommend_for(rng.integers(20, size=rng.integers(1, 30)))
    kernels = [one for one in gc.get_objects() if type(one).__base__ is Dispatcher]
    return psutil.Process().memory_info().rss / 1e6, sum(len(one.signatures) for one in kernels)
print(json.dumps([live(150), live(1000)]))
"""


def test_a_thousand_fits_neither_grow_nor_compile():
    (early, compiled), (late, compiled_late) = json.loads(run_python(LIVES))
    assert 0 < compiled == compiled_late
    assert late < early + 25


SERVES = """
import json, jax, numpy as np, recsys_accel as ra
from recsys_accel.backends.jax import shapes
rng, client = np.random.default_rng(0), jax.devices()[0].client
data, kinds = ra.datasets.generate(300, 200, 9000), [ra.ImplicitALS, ra.ExplicitALS, ra.EASE]
models = [kind(backend="jax").fit(data) for kind in (*kinds, ra.ItemKNN)]
def serve(rounds):
    for number in range(rounds):
        model, users = models[number % 4], rng.integers(300, size=rng.integers(1, 9))
        model.recommend(users, int(rng.integers(1, 17)))
        model.predict(users, 3)
        model.recommend_for(data.take(np.isin(data.user_codes, users)))
    return len(client.live_executables())
counts = [serve(500), serve(500)]
shapes.MOST_PROGRAMS = 20
for size in range(12):
    ra.ImplicitALS(4, 1, backend="jax").fit(ra.datasets.generate(50 + size, 40 + size, 500))
    counts.append(len(client.live_executables()))
print(json.dumps(counts))
"""


def test_jax_stops_compiling_for_requests_and_forgets_old_fits():
    early, late, *after_fits = json.loads(run_python(SERVES))
    assert late <= early + 4
    assert max(after_fits) < 45

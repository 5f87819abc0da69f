import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from types import SimpleNamespace

import joblib
import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.evaluation.cluster_key import make_key, security
from recsys_accel.evaluation.workers import workers_at
from tests.cluster.conftest import family, free_port, listening

Client = pytest.importorskip("distributed").Client

DATA = ra.datasets.generate(1500, 600, 200_000)  # Enough for SGD to depend on its threads.


@pytest.fixture
def cluster(start, cluster_key):
    process = start("cluster", "--port", 0, "--jobs", 1)
    return process, process.stdout.readline().strip()


def scores(tuning):
    return [(trial.settings, trial.scores, str(trial.error)) for trial in tuning.trials]


def test_a_cluster_gives_the_results_of_one_machine(cluster, start, run, tmp_path):
    process, address = cluster
    joined = start("cluster", "--join", address, "--jobs", 2)
    assert joined.stdout.readline().strip() == address
    assert listening(process) == listening(joined) == {"127.0.0.1"}

    model, grid = ra.FunkSVD(8), {"epochs": [2, 3], "learning_rate": [0.01, 50]}
    alone = ra.tune(model, grid, DATA, split=2)
    assert scores(ra.tune(model, grid, DATA, split=2, cluster=address)) == scores(alone)
    assert "diverged" in scores(alone)[-1][-1]
    with Client(address, security=security()), joblib.parallel_config("dask"):
        assert scores(ra.tune(model, grid, DATA, split=2)) == scores(alone)

    models, parts = [ra.BPR(8, 2), ra.EASE(), ra.EASE(-1)], ra.split.by_user(DATA)
    here, there = (ra.compare(models, *parts, likes=4, cluster=one) for one in (None, address))
    assert (there.evaluations, list(there.failures)) == (here.evaluations, list(here.failures))
    assert np.array_equal(there.models["BPR"].item_factors_, here.models["BPR"].item_factors_)
    assert repr(there.models["BPR"]) == repr(here.models["BPR"])

    DATA.to_pandas()[:20_000].to_parquet(path := tmp_path / "log.parquet")
    search = ["tune", path, "--model", "svd", "--search", "optuna", "--trials", 3, "--json"]
    found = [json.loads(run(*search, *more).out) for more in ([], ["--cluster", address])]
    assert found[0]["best_score"] == found[1]["best_score"]
    joined.terminate()
    assert joined.wait(60) == 0


def test_trials_run_there_and_a_dying_worker_is_an_error(cluster):
    @dataclass
    class Where(ra.Recommender):
        dies: bool = False

        def learn(self, matrix):
            return os._exit(1) if self.dies else {"process": os.getpid()}

        def score(self, parameters, matrix):
            return np.arange(matrix.shape[1])

    process, address = cluster
    parts = ra.split.by_user(ra.datasets.generate(50, 50, 500))
    found = ra.compare([Where()], *parts, cluster=address).models["Where"].parameters_["process/"]
    assert found[0] in [member.pid for member in family(process)]
    with pytest.raises(ra.ClusterError, match="KilledWorker"):
        ra.compare([Where(dies=True)], *parts, cluster=address)


def test_only_the_key_opens_a_cluster(cluster, cluster_key, monkeypatch, run, tmp_path):
    monkeypatch.setattr("recsys_accel.evaluation.workers._PATIENCE", 2)
    (process, address), parts = cluster, ra.split.by_user(ra.datasets.generate(50, 50, 500))
    assert address.startswith("tls://127.0.0.1:")
    assert [one.stat().st_mode & 0o777 for one in cluster_key.parent.iterdir()] == [0o600]

    plain = address.replace("tls", "tcp")
    assert "tls://" in run("cluster", "--join", plain, status=1).err
    with pytest.raises(ra.ClusterError, match="Cannot use"):
        ra.compare([ra.Popular()], *parts, cluster=plain)
    with monkeypatch.context() as stranger:
        stranger.setenv("RECSYS_ACCEL_CLUSTER_KEY", str(tmp_path / "other.pem"))
        assert "There is no key" in run("cluster", "--join", address, status=1).err
        make_key()
        with pytest.raises(ra.ClusterError, match="Cannot use"):
            ra.compare([ra.Popular()], *parts, cluster=address)
        trusting = security()  # The certificate is public, so a stranger may trust it.
        trusting.tls_ca_file = str(cluster_key)
        with pytest.raises(OSError):  # noqa: PT011 - The words depend on the handshake's timing.
            Client(address, security=trusting, timeout=2)
    assert process.poll() is None
    assert ra.compare([ra.Popular()], *parts, cluster=address).best == "Popular"


@pytest.mark.parametrize("use", [lambda one: one.recv(1), lambda one: one.send(b"x")])
def test_a_broken_connection_leaves_the_others_alone(cluster_key, use):
    make_key()
    calling = security().get_connection_args("client")["ssl_context"]
    listening = security().get_listen_args("scheduler")["ssl_context"]
    with ExitStack() as stack, ThreadPoolExecutor(1) as other_thread:

        def connect():
            far, near = socket.socketpair()
            called = other_thread.submit(calling.wrap_socket, far)
            near = stack.enter_context(listening.wrap_socket(near, server_side=True))
            near.setblocking(False)
            return stack.enter_context(called.result()), near

        (gone, broken), (_, sound) = connect(), connect()
        gone.close()
        for _ in range(2):
            with suppress(OSError):
                use(broken)
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)


def test_a_key_that_is_exposed_expired_or_damaged_is_refused(cluster_key, monkeypatch):
    make_key()
    first = cluster_key.read_bytes()
    make_key()
    assert cluster_key.read_bytes() == first
    cluster_key.chmod(0o644)
    with pytest.raises(ra.ClusterError, match="chmod 600"):
        security()
    cluster_key.chmod(0o600)
    later = SimpleNamespace(now=lambda _: datetime(9999, 1, 1, tzinfo=UTC))
    monkeypatch.setattr("recsys_accel.evaluation.cluster_key.datetime", later)
    with pytest.raises(ra.ClusterError, match="expired on"):
        security()
    cluster_key.write_bytes(first[:100])
    with pytest.raises(ra.ClusterError, match="not a cluster's key"):
        security()


def test_a_missing_cluster_is_named(monkeypatch):
    monkeypatch.setattr("recsys_accel.evaluation.workers._PATIENCE", 1)
    with pytest.raises(ra.ClusterError, match="Start one with"):
        ra.tune(ra.EASE(), None, DATA, cluster=f"tcp://127.0.0.1:{free_port()}")


def test_a_cluster_that_loses_its_last_worker_ends_the_search(monkeypatch):
    monkeypatch.setattr("recsys_accel.evaluation.workers._PATIENCE", 1)
    with Client(
        processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as client:
        wait = client.wait_for_workers
        monkeypatch.setattr(
            client, "wait_for_workers", lambda *_: (wait(1), client.cluster.scale(0))
        )
        with pytest.raises(ra.ClusterError, match="no worker for 1 seconds"):
            ra.tune(ra.BPR(), {"seed": range(99)}, DATA, cluster=client)


@pytest.mark.parametrize("backend", ["multiprocessing", "loky"])
def test_other_backends_of_joblib_work_within_their_jobs(backend):
    with joblib.parallel_config(backend, n_jobs=1), workers_at(None, 1, []) as workers:
        assert list(workers.map(os.getpid, [(), ()])) == [os.getpid()] * 2

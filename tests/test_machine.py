"""Limits of containers, on copies of the files that Linux shows."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import recsys_accel as ra
from recsys_accel import machine
from recsys_accel.backends import Backend

MB = 10**6


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(membership, mounts, files):
        mounts = [f"1 1 0:1 {root} {tmp_path}/{rest}" for root, rest in mounts]
        for name, text in {"cgroup": membership, "mountinfo": "\n".join(mounts), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(machine, "PROCESS", tmp_path)

    return enter


def version_2(folder, limit, used, cached=0):
    return {
        f"{folder}/memory.max": limit,
        f"{folder}/memory.current": used,
        f"{folder}/memory.stat": f"anon 5\ninactive_file {cached}\nactive_file 0",
    }


UNIFIED = [("/", "fs rw shared:9 - cgroup2 cgroup2 rw")]


def test_the_tightest_group_decides_and_cached_files_make_way(container):
    files = version_2("fs/pod/job", "max", MB) | version_2("fs/pod", 500 * MB, 400 * MB, 50 * MB)
    container("0::/pod/job", UNIFIED, files | {"fs/pod/cpu.max": "50000 100000"})
    assert (machine.free_memory(), machine.usable_cores()) == (150 * MB, 1)


def test_version_1_as_docker_mounts_it(container):
    mounts = [
        ("/docker/a1", "memory rw - cgroup cgroup rw,memory"),
        ("/docker/a1", "cpu rw - cgroup cgroup rw,cpu,cpuacct"),
    ]
    files = {
        "memory/memory.limit_in_bytes": 300 * MB,
        "memory/memory.usage_in_bytes": 100 * MB,
        "memory/memory.stat": f"total_inactive_file {MB}\ntotal_active_file {2 * MB}",
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100_000,
    }
    cores = machine.usable_cores()
    container("4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1", mounts, files)
    assert machine.free_memory() == 203 * MB
    assert machine.usable_cores() >= cores


WIDE = sparse.random_array((20_000, 30_000), density=1e-4, rng=0, format="csr")


@pytest.mark.parametrize(
    "model",
    [
        ra.ImplicitALS(1024),
        ra.ExplicitALS(1024),
        ra.BPR(1024),
        ra.FunkSVD(1024),
        ra.TruncatedSVD(1024),
        ra.EASE(),
        ra.ItemKNN(1000),
        ra.UserKNN(1000),
    ],
    ids=repr,
)
def test_a_fit_past_the_limit_is_refused(container, model):
    container("0::/", UNIFIED, version_2("fs", 200 * MB, 100 * MB))
    with pytest.raises(ra.TooLargeError, match=r"needs .*B of memory.* 100 MB free\. (Lower|Drop)"):
        model.fit(WIDE)


def test_so_are_reading_loading_and_long_lists(container, tmp_path):
    model = ra.ImplicitALS(400, 1).fit(WIDE)
    model.save(tmp_path / "a.model")
    (tmp_path / "log.csv").write_bytes(b"user,item\n" + b"1,2\n" * 3_000_000)
    ra.Interactions.from_sparse(sparse.csr_array(np.ones((3000, 1000)))).to_pandas().to_parquet(
        tmp_path / "log.parquet"
    )
    container("0::/", UNIFIED, version_2("fs", 50 * MB, 0))
    for work in (
        lambda: ra.load(tmp_path / "a.model"),
        lambda: ra.read(tmp_path / "log.csv"),
        lambda: ra.read(tmp_path / "log.parquet"),
        lambda: model.recommend(k=1000),
        lambda: model.similar_items(k=1000),
    ):
        with pytest.raises(ra.TooLargeError, match="50 MB free"):
            work()


@pytest.mark.parametrize(
    "model",
    [
        ra.ImplicitALS(64, 1),
        ra.BPR(64, 1),
        ra.ExplicitALS(64, 1),
        ra.TruncatedSVD(64, 2),
        ra.FunkSVD(64, 2, penalty="l1"),
        ra.FunkSVD(64, 2, implicit=True, temporal=True),
    ],
    ids=repr,
)
def test_the_stated_need_is_near_the_measured_one(model, monkeypatch):
    data, stated = ra.datasets.generate(9000, 14_000, 300_000), []
    prepared = replace(model).fit(data).prepare(data)
    monkeypatch.setattr(Backend, "require_memory", lambda _, needed, *__: stated.append(needed))
    tracemalloc.start()
    model.fit(prepared)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stated[0] == pytest.approx(peak, rel=0.25)

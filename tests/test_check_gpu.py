"""The GPU check's runner, on the CPU. No time is judged here."""

import json
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from importlib import import_module

import psutil
import pytest

from recsys_accel.models.names import MODELS
from tests.conftest import ROOT, has_gpu

SCRIPT, PLANTED = ROOT / "scripts/check_gpu.py", ROOT / "tests/planted_gpu_check.py"
on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs process groups")


def start(script, folder, *arguments):
    command = [sys.executable, script, "--json", "out.json", *arguments]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def saved(folder):
    return json.loads((folder / "out.json").read_bytes())["rows"]


def rows_of(script, folder, *arguments, status):
    process = start(script, folder, *arguments)
    printed = process.communicate()[0]
    assert process.returncode == status, printed
    rows = saved(folder)
    assert all(f"{row['case']}: {row['name']}" in printed for row in rows)
    return rows


def assert_no_process_is_left(folder):
    for pid in map(int, (folder / "pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            wait_until(lambda pid=pid: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return lambda name: import_module(f"bench.{name}")


def test_the_rehearsal_covers_every_model_and_passes(tmp_path, optimised_jax):
    only = "Checks|Bandwidth|ALS, 64|Tests, jax.*test_popular|Tests, triton.*test_cooccurrence"
    rows = rows_of(SCRIPT, tmp_path, "--rehearse", "--only", only, status=0)
    passed = {row["name"].split(",")[0] for row in rows if row["status"] == "passed"}
    assert {model.__name__ for model in MODELS.values()} <= passed
    assert any(name.startswith("tests/") for name in passed)
    assert any(row.get("gigabytes_per_second") for row in rows)
    losses = {row["name"]: row["loss"] for row in rows if "loss" in row}
    assert losses["ours-jax"] == pytest.approx(losses["ours-numpy"], rel=1e-4)


def test_it_fails_without_a_gpu(tmp_path):
    if has_gpu():
        pytest.skip("there is a GPU")
    rows = rows_of(SCRIPT, tmp_path, status=1)
    assert ["not available on a GPU" in row["error"] for row in rows] == [True, True]


@on_posix
def test_a_failure_loses_only_itself(tmp_path):
    only = "planted|ALS, 64.*: ours"
    rows = rows_of(PLANTED, tmp_path, "--rehearse", "--only", only, status=1)
    found = {row["name"]: row for row in rows}
    names = [name for name in found if name.startswith(("planted", "ours"))]
    assert names[:2] == ["planted in doubt", "ours-numpy"]
    assert {name: found[name]["status"] for name in names} == {
        "ours-numpy": "done",
        "ours-jax": "failed",
        **{f"planted {name}": "passed" for name in ("in doubt", "fine", "reader")},
        **{f"planted {name}": "failed" for name in ("poison", "crash", "exit", "hang", "nan")},
    }
    assert "illegal memory access" in found["planted poison"]["error"]
    assert "Segmentation fault" in found["planted crash"]["error"]
    assert "limit of 2 s" in found["planted hang"]["error"]
    assert "status 7" in found["ours-jax"]["error"]
    assert_no_process_is_left(tmp_path)


@on_posix
def test_a_killed_run_leaves_its_results_and_no_process(tmp_path):
    process = start(PLANTED, tmp_path, "--rehearse", "--only", "endless|planted fine")
    pids = tmp_path / "pids"
    try:
        wait_until(lambda: pids.exists() and pids.read_text())
    finally:
        process.kill()
    process.communicate()
    assert [row["status"] for row in saved(tmp_path)] == ["done", "not run", "not run"]
    assert_no_process_is_left(tmp_path)


def test_what_time_did_not_allow_is_not_run(bench, tmp_path):
    pool, results = bench("pool"), bench("results").Results(tmp_path / "out.json", {})
    jobs = [pool.Job("Checks", name, partial(time.sleep, 600), 600) for name in "ab"]
    results.expect(jobs)
    pool.run_jobs(jobs, results.record, deadline=time.monotonic() + 0.1)
    assert [row["status"] for row in saved(tmp_path)] == ["not run", "not run"]
    assert results.exit_status() == 3


def test_a_process_is_used_again_only_by_its_like_and_never_after_a_failure(bench):
    pool, rows = bench("pool"), []
    # `eval` needs no import in the worker, which cannot import this module.
    work = partial(eval, "dict((os := __import__('os')).environ, pid=os.getpid())")
    job = partial(pool.Job, "Checks", work=work, group="one")
    jobs = [
        job("first"),
        job("same process"),
        job("fails", work=partial(dict, status="failed")),
        job("after the failure"),
        job("other environment", environment={"PLANTED": "1"}),
    ]
    pool.run_jobs(jobs, lambda _, row: rows.append(row))
    first, same, _, after, other = rows
    assert first["pid"] == same["pid"] != after["pid"] != other["pid"]
    assert (after.get("PLANTED"), other["PLANTED"]) == (None, "1")


def test_jobs_start_only_where_their_memory_fits(bench):
    pool = bench("pool")
    alone, large, other, small = (
        pool.Job("Checks", str(size), dict, gigabytes=size) for size in (math.inf, 16, 15, 4)
    )
    assert pool._fitting([alone, small], [], 16, 24) == [alone]
    assert pool._fitting([small], [alone], 16, 24) == []
    assert pool._fitting([alone, other, small], [large], 16, 24) == [small]
    assert pool._fitting([small], [large], 1, 24) == []


def test_the_order_on_a_gpu(bench, tmp_path, monkeypatch):
    check = bench("check").Check(max, in_doubt=True, only="cupy")
    monkeypatch.setitem(bench("verify").CHECKS, "a launch", check)
    plan = bench("plan").Plan(bench("race").Setup(tmp_path, 16, "gpu"), ["cupy", "jax"])
    stages = plan.stages(["a[jax]", "b[cupy]", "c[triton]"])
    listed = [job for stage in stages for job in stage.jobs if job.case != "Data"]
    jobs = {f"{job.case}: {job.name}": job for job in listed}
    assert len(jobs) == len(listed)
    expected = [
        "Checks, cupy: a launch",
        "Compiling: FunkSVD, large-ratings, ours-cupy",
        "ALS, 64 factors, large: ours-cupy",
        "FunkSVD, large-ratings: ours-cupy-arrays",
        "Checks, cupy: Popular",
        "Tests, triton: c[triton]",
        "Checks, jax: Popular",
        "ALS, 64 factors, large: ours-jax",
        "Tests, cupy: b[cupy]",
        "Tests, jax: a[jax]",
        "SVD++, large-ratings: ours-cupy",
        "SVD++, large-ratings: ours-jax",
    ]
    assert [name for name in jobs if name in expected] == expected
    assert "Checks, jax: a launch" not in jobs
    for name, job in jobs.items():
        assert ("RECSYS_ACCEL_FUSED" in job.environment) == name.endswith("ours-cupy-arrays")
    for stage in stages:
        assert stage.timed or not any(job.name.startswith("ours-") for job in stage.jobs)

"""Real processes on this machine's loopback address."""

import socket
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import recsys_accel as ra
from tests.cluster.conftest import family, free_port, listening


def write_folder(frame, folder):
    """Write files, and row groups, whose sizes fit no number of processes."""
    folder.mkdir()
    for name, (first, last) in enumerate([(0, 17), (17, 7001), (7001, len(frame))]):
        frame[first:last].to_parquet(folder / f"{name}.parquet", row_group_size=1111, index=False)
    return folder


@pytest.fixture
def team(start):
    def start_all(size, *arguments, own=(), **environment):
        place = ["--processes", size, "--coordinator", f"127.0.0.1:{free_port()}"]
        return [
            start("train", *arguments, *place, "--process-id", at, *own * at, **environment)
            for at in range(size)
        ]

    return start_all


def finish(processes, status=0):
    printed = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), printed
    assert not any(out or "Traceback" in err for out, err in printed), printed
    return [err for _, err in printed]


def assert_same_model(path, other):
    found, expected = ra.load(path), ra.load(other)
    logs = [
        one.server_.data.to_pandas().sort_values(["user", "item"], kind="stable", ignore_index=True)
        for one in (found, expected)
    ]
    pd.testing.assert_frame_equal(*logs)
    assert (found.get_params(), found.notes_) == (expected.get_params(), expected.notes_)
    users, items = (one.ravel() for one in np.meshgrid(found.user_ids_, found.item_ids_))
    assert_allclose(found.predict(users, items), expected.predict(users, items), atol=3e-4)
    assert_allclose(found.history_["loss"], expected.history_["loss"], rtol=1e-4)


@pytest.mark.parametrize(
    ("size", "devices", "options"),
    [
        (2, 1, ["--model", "als", "--set", "frequency_scaling=0.5"]),
        (3, 2, ["--model", "explicit-als", "--weight-column", "confidence"]),
    ],
)
def test_processes_give_the_model_of_one(team, run, skewed, tmp_path, size, devices, options):
    frame = skewed.astype({"user": str})
    frame.loc[[5, 9000], "user"] = ["NULL", None]
    frame.loc[5, "item"] = "only beside NULL"
    options = [write_folder(frame, tmp_path / "log"), *options, "--set", "factors=6"]
    alone = run("train", *options, "-o", tmp_path / "one.model").err
    printed = finish(
        team(size, *options, "-o", tmp_path / "all.model", JAX_NUM_CPU_DEVICES=str(devices))
    )
    assert_same_model(tmp_path / "all.model", tmp_path / "one.model")
    assert "Left out 2 of 10,204" in alone
    assert all("Left out 2 of 10,204" in one and f"x {size * devices}" in one for one in printed)
    held = [int(one.partition("process holds ")[2].split()[0].replace(",", "")) for one in printed]
    assert sum(held) == 10_202
    assert max(held) < 1.35 * sum(held) / size


def wait_for(path, processes):
    deadline = time.monotonic() + 200
    while not path.exists():
        assert time.monotonic() < deadline
        assert all(process.poll() is None for process in processes), finish(processes)
        time.sleep(0.01)


@pytest.mark.parametrize(("victim", "fate"), [(1, "kill"), (0, "suspend")])
def test_a_lost_process_ends_the_job_which_then_resumes(team, run, skewed, tmp_path, victim, fate):
    options = [write_folder(skewed, tmp_path / "log"), "--set", "factors=6", "--set", "epochs=60"]
    saving = ["--checkpoint", checkpoint := tmp_path / "state", "--checkpoint-seconds", 0]
    output = ["-o", tmp_path / "all.model"]
    processes = team(2, *options, *saving, *output, "--timeout", 15)
    wait_for(checkpoint, processes)
    addresses = listening(processes[0]) | listening(processes[1])
    for member in family(processes[victim]):
        getattr(member, fate)()
    assert addresses == {"127.0.0.1"}
    (printed,) = finish([processes[1 - victim]], status=1)
    assert "Error: Another process of the job was lost" in printed
    assert "is connected" not in printed  # Gloo's greeting is no cause.
    assert not (tmp_path / "all.model").exists()
    if fate == "kill":
        finish(team(3, *options, *saving, *output))
        run("train", *options, "-o", tmp_path / "one.model")
        assert_same_model(tmp_path / "all.model", tmp_path / "one.model")
        assert not checkpoint.exists()


def test_processes_that_differ_are_refused(team, skewed, tmp_path):
    folder = write_folder(skewed, tmp_path / "log")
    printed = finish(team(2, folder, "-o", tmp_path / "a.model", own=("--set", "alpha=3")), 1)
    assert all("differ in alpha: 0 has 8.0, and 1 has 3" in one for one in printed)


def test_a_fault_in_one_share_is_told_to_all(team, skewed, tmp_path):
    frame = skewed.copy()
    frame.loc[9000, "rating"] = np.inf
    printed = finish(team(2, write_folder(frame, tmp_path / "log"), "-o", tmp_path / "a.model"), 1)
    assert all("2.parquet, row 2000: the value inf" in one for one in printed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--processes", 2], "needs both"),
        (["--process-id", 0], "needs both"),
        (["--processes", 2, "--process-id", 0, "--model", "bpr"], "Only --model als"),
        (["--processes", 2, "--process-id", 0, "--coordinator", "here"], "ADDRESS:PORT"),
        (["--processes", 2, "--process-id", 0, "--min-user-count", 2], "do not go with"),
    ],
)
def test_impossible_jobs_start_no_process(run, tmp_path, options, message):
    assert message in run("train", "log", "-o", tmp_path / "a.model", *options, status=1).err


def test_files_that_differ_in_form_read_as_on_one_host(team, run, skewed, tmp_path):
    (folder := tmp_path / "log").mkdir()
    first = skewed[:5102].assign(time="03/04/2020").astype({"rating": "float32"})
    first.to_parquet(folder / "0.parquet")
    second = skewed[5102:].assign(time="25/04/2020").rename(columns={"rating": "quantity"})
    second.astype({"user": str}).to_parquet(folder / "1.parquet")
    options = [folder, "--set", "factors=4", "--set", "epochs=3", "-o"]
    run("train", *options, tmp_path / "one.model")
    finish(team(2, *options, tmp_path / "all.model"))
    assert_same_model(tmp_path / "all.model", tmp_path / "one.model")


def test_a_place_where_it_cannot_listen_is_named(start, tmp_path):
    command = ["train", "log", "-o", tmp_path / "a.model", "--processes", 2, "--process-id", 0]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process = start(*command, "--coordinator", f"127.0.0.1:{taken.getsockname()[1]}")
        assert "--coordinator takes an address of this machine" in finish([process], 1)[0]

import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest


@pytest.fixture(scope="session")
def skewed():
    """1,003 users and 211 items. One user has nearly all items, and one item all users."""
    rng = np.random.default_rng(0)
    users = np.r_[rng.zipf(1.3, 9001) % 1003, np.full(200, 7), np.arange(1003)]
    items = np.r_[rng.zipf(1.2, 9001) % 211, np.arange(200), np.full(1003, 3)]
    frame = pd.DataFrame({"user": users * 3 + 10, "item": [f"i{item}" for item in items]})
    frame["rating"] = np.clip(
        np.rint(3 + np.sin(users * items) + rng.normal(size=len(users))), 0, 5
    )
    frame["confidence"] = rng.integers(0, 4, len(frame))
    frame["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        rng.integers(0, 5, len(frame)), "D"
    )
    frame["title"] = "The " + frame["item"]
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def listening(process):
    """Return the addresses on which a command and its children listen."""
    return {
        connection.laddr.ip.removeprefix("::ffff:")
        for member in family(process)
        for connection in member.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }


@pytest.fixture
def start():
    """Start commands, none of which outlives the test."""
    started = []

    def start_command(*arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, "-m", "recsys_accel", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        )
        started.append(process)
        return process

    yield start_command
    for process in started:
        for member in family(process) if process.poll() is None else []:
            member.kill()
        process.communicate()

"""The benchmarks still run. Their times are not judged here."""

import json
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def rows_of(script, *arguments, folder):
    command = [sys.executable, ROOT / "scripts" / script, *arguments, "--json", folder / "out.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "out.json").read_bytes())["rows"]


def test_benchmark(tmp_path):
    fit, top = rows_of(
        "benchmark.py", "als-small", "top-small", "--only", "ours-numpy", folder=tmp_path
    )
    assert 0 < fit["loss"] < 0.5 * 5 * 90_000  # Factors of zero would lose all the confidence.
    assert top["same_lists"] > 0.995


def test_the_protocol_of_the_ease_paper_on_ml_1m(public_data):
    script, ratings = ROOT / "scripts/ease_paper.py", public_data / "ml-1m-ratings/ratings.csv.gz"
    command = [sys.executable, script, ratings, "--users", "600", "--regularization", "5", "500"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (found["regularization"], found["unknown_item_pairs"], found["unknown_users"]) == (
        500,
        0,
        0,
    )
    assert 590 <= found["scored_users"] <= 600
    assert list(found["test"].values()) == pytest.approx([0.349, 0.454, 0.428], abs=0.003)

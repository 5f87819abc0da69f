"""The benchmarks still run. Their times are not judged here."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.conftest import ROOT

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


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


@needs_triton
def test_the_fused_kernels_compile_without_a_spill_and_match_their_launches(tmp_path):
    rows = rows_of("compile_kernels.py", folder=tmp_path)
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("recsys_accel/kernels/**/*.py"))
    launched = set(re.findall(r"launch(?:\(|_rounds\(\s+backend,)\s*(\w+),", source)) - {"kernel"}
    for card in ("sm_80", "sm_90"):
        assert {row["kernel"] for row in rows if row["card"] == card} == launched
    assert {row["variant"].split(",")[0] for row in rows} >= {"64", "128"}
    assert not any(row["spilled_bytes"] or row["faults"] for row in rows)
    assert {row["kernel"] for row in rows if row["tensor_cores"]} == {"bound_products"}
    assert all(row["wide_loads"] for row in rows if row["variant"])


@needs_triton
def test_large_jobs_keep_within_their_counted_limits(tmp_path):
    only = "^ALS epoch, 64|ALS epoch$|BPR epoch|SVD epoch$|EASE fit|Top 10 for all, ALS"
    rows = rows_of("count_launches.py", "--only", only, "--rounds", "1", folder=tmp_path)
    assert [row["over_its_limit"] for row in rows] == [""] * 6
    assert all(row["launches"] >= 9 for row in rows)
    assert all(row["bytes_over_least"] > 0.9 for row in rows[:2])

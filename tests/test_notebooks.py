"""The lessons, run by Papermill in this very interpreter."""

import json
import sys

import nbformat
import papermill
import pytest

import recsys_accel as ra
from tests.conftest import ROOT

QUICK_START = ROOT / "notebooks/00-quick-start.ipynb"


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """An installed kernel could belong to another environment, so this one makes its own."""
    (tmp_path / "kernels/here").mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": "here", "language": "python"}
    (tmp_path / "kernels/here/kernel.json").write_text(json.dumps(spec), encoding="utf-8")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))

    def run_notebook(path, **parameters):
        parameters["figures_file"] = str(tmp_path / "figures.json")
        assert set(parameters) <= set(papermill.inspect_notebook(path))  # Papermill only warns.
        notebook = papermill.execute_notebook(
            path, None, parameters, kernel_name="here", execution_timeout=300, progress_bar=False
        )
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output for output in outputs if output.get("name") == "stderr"] == []
        return json.loads((tmp_path / "figures.json").read_bytes())

    return run_notebook


@pytest.mark.parametrize("name", ["numpy", "jax"])
def test_quick_start(execute, name):
    figures = execute(QUICK_START, backend=name)
    assert figures["backend"] == name
    assert figures["ImplicitALS"]["ndcg@10"] == pytest.approx(0.25, abs=0.025)
    assert figures["Popular"]["ndcg@10"] == pytest.approx(0.16, abs=0.025)
    assert figures["shared_with_newcomer"] >= 6


def test_quick_start_on_a_file_of_clicks(execute, tmp_path):
    clicks = ra.datasets.load().to_pandas()[["user", "item"]]
    clicks.astype(str).radd("id-").to_csv(tmp_path / "clicks.csv", index=False)
    figures = execute(QUICK_START, file=str(tmp_path / "clicks.csv"))
    assert figures["ImplicitALS"]["ndcg@10"] > 1.15 * figures["Popular"]["ndcg@10"]


def test_lessons_are_committed_without_outputs():
    for path in QUICK_START.parent.glob("*.ipynb"):
        assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells), path

"""The lessons, run by Papermill. Each also asserts that its own NumPy equals the library."""

import pytest

import recsys_accel as ra
from recsys_accel.course import notebooks, pages
from tests.conftest import slow

nbformat = pytest.importorskip("nbformat")
pytestmark = pytest.mark.usefixtures("optimised_jax")

SIZE = 25_000

# Each tolerance is well under the model's lead over its baseline.
EXPECTED = {
    0: {
        "ImplicitALS": pytest.approx({"ndcg@10": 0.286, "recall@10": 0.306}, abs=0.015),
        "Popular": pytest.approx({"ndcg@10": 0.202, "recall@10": 0.216}, abs=0.002),
        "shared_with_newcomer": pytest.approx(9, abs=2),
    },
    1: {
        "rmse": pytest.approx({"UserKNN": 0.708, "ItemKNN": 0.711, "Baseline": 0.788}, abs=0.003),
        "ndcg": pytest.approx({"ItemKNN": 0.220, "Popular": 0.202}, abs=0.004),
    },
    2: {
        "rmse": pytest.approx(
            {
                "SVD, baseline": 0.752,
                "Baseline": 0.788,
                "SVD, user-mean": 0.814,
                "SVD, item-mean": 0.820,
                "SVD, global-mean": 0.867,
                "SVD, zero": 2.272,
            },
            rel=0.01,
        )
    },
    3: {
        "rmse": pytest.approx(
            {"FunkSVD": 0.691, "FunkSVD, L1": 0.706, "UserKNN": 0.708, "Baseline": 0.788}, abs=0.015
        ),
        "zeros_L2": 0,
        "zeros_L1": pytest.approx(0.83, abs=0.15),
    },
    4: {
        "rmse": pytest.approx(
            {
                "Plain": 0.723,
                "With biases": 0.695,
                "And implicit signals": 0.687,
                "And time": 0.640,
                "Baseline": 0.788,
            },
            abs=0.012,
        ),
        "noisy": pytest.approx({"All alike": 0.794, "Weighted": 0.721}, abs=0.015),
    },
    5: {
        "rmse": pytest.approx(
            {"SGD": 0.695, "ALS": 0.700, "Baseline": 0.788, "ALS, λ = 0.5": 0.992}, rel=0.02
        )
    },
    6: {
        "ndcg": pytest.approx({"ImplicitALS": 0.286, "Popular": 0.202}, abs=0.015),
        "strangers": pytest.approx({"Folded in": 0.223, "Trained on": 0.232}, abs=0.02),
        "observed_only": pytest.approx(0.01, abs=0.02),
    },
    7: {
        "auc": pytest.approx([0.943, 0.947], abs=0.01),
        "swept": pytest.approx([0.705, 0.902], abs=0.02),
        "lengths": pytest.approx({"Maximum likelihood": 3.8, "MAP": 2.0}, rel=0.15),
    },
    8: {
        "ndcg": pytest.approx(
            {"ImplicitALS": 0.286, "EASE": 0.266, "ItemKNN": 0.220, "Popular": 0.202}, abs=0.008
        ),
        "already_liked": pytest.approx(0.527, abs=0.02),
    },
    9: {
        "rmse": pytest.approx({"FunkSVD": 0.709, "Baseline": 0.808}, abs=0.012),
        "leak": pytest.approx({"By row": 0.349, "By pair": 0.821}, abs=0.04),
        "tuned": pytest.approx(0.703, abs=0.012),
    },
    11: {
        "curve": pytest.approx([0.201, 0.206, 0.204, 0.191, 0.140, 0.038], abs=0.005),
        "squared": pytest.approx(0.217, abs=0.04),
    },
}


@pytest.fixture
def execute(tmp_path):
    def run_lesson(number, **parameters):
        notebook, figures = notebooks.execute(
            notebooks.lessons()[number], {"size": SIZE, **parameters}, tmp_path / "kept.ipynb", 600
        )
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert [output for output in outputs if output.get("name") == "stderr"] == []
        return figures

    return run_lesson


@pytest.mark.parametrize(
    ("number", "name"),
    [
        *((number, "numpy") for number in EXPECTED),
        *((number, "jax") for number in (0, 2, 7)),
        *(pytest.param(number, "jax", marks=slow) for number in (1, 3, 4, 5, 6, 8)),
    ],
)
def test_figures(execute, number, name):
    figures = execute(number, backend=name)
    assert {key: figures[key] for key in EXPECTED[number]} == EXPECTED[number]


def test_the_race_has_equal_quality_on_each_backend(execute):
    figures = execute(10)
    assert figures["versions"] == ["Loop", "Batched", "vmap", "jit and vmap"]
    scores = {row["backend"]: row["score"] for row in figures["race"] if row["events"] == 20_012}
    assert [scores["numpy"], scores["jax"]] == pytest.approx([0.285, 0.285], abs=0.01)


def test_quick_start_on_a_file_of_clicks(execute, tmp_path):
    clicks = ra.datasets.load().to_pandas()[["user", "item"]]
    clicks.astype(str).radd("id-").to_csv(tmp_path / "clicks.csv", index=False)
    figures = execute(0, file=str(tmp_path / "clicks.csv"))
    assert figures["ImplicitALS"]["ndcg@10"] > 1.15 * figures["Popular"]["ndcg@10"]


@pytest.mark.parametrize("path", [*notebooks.lessons(), notebooks.REPORT], ids=lambda one: one.stem)
def test_a_notebook_as_committed(path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert [cell.metadata.get("tags") for cell in notebook.cells].count(["parameters"]) == 1
    page = pages.page_of(notebook, {}, code=False).partition("<body>")[2]
    assert "$" not in page  # Every formula became MathML.
    assert "\\" not in page

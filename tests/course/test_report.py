import json
import re
from html import escape

import pytest

import recsys_accel as ra
from recsys_accel.course import generate, notebooks

nbformat = pytest.importorskip("nbformat")
papermill = pytest.importorskip("papermill")

MARKUP = '<script>alert("x")</script> $a$ {{7*7}} \'; raise SystemExit'


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = generate(25_000).to_pandas().rename(columns={"value": "rating"})
    frame.to_csv("log.csv", index=False)
    return frame


def test_a_report_on_rankings_keeps_text_as_text(run, log, tmp_path):
    name = "it's {a} <b> & \"+__import__('os').abort()+\".csv"
    (tmp_path / "log.csv").rename(tmp_path / name)
    titles = log[["item"]].drop_duplicates().assign(title=MARKUP)
    titles.to_csv("titles.csv", index=False)
    (tmp_path / "report.json").write_text("mine", "utf-8")
    run("report", name, "--titles", "titles.csv")

    page = (tmp_path / "report.html").read_text("utf-8")
    figures = json.loads((tmp_path / "report.figures.json").read_bytes())
    (inner,) = re.findall(r"<script[^>]*>(.*?)</script>", page, re.DOTALL)
    assert json.loads(inner) == figures
    assert escape(MARKUP, quote=False) in page
    assert escape(name, quote=False) in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert "output_stderr" not in page

    assert (tmp_path / "report.json").read_text("utf-8") == "mine"
    assert figures["file"] == name
    assert figures["data"]["events"] == len(log)
    assert figures["data"]["likes"] == (log["rating"] >= 4).sum()
    results = {row["model"]: row for row in figures["results"]}
    assert results["als"]["metrics"]["ndcg@10"] == pytest.approx(0.286, abs=0.015)
    assert results["popular"]["metrics"]["ndcg@10"] == pytest.approx(0.202, abs=0.002)
    lead, low, high = results["als"]["vs_baseline"]
    assert 0 < low < lead < high
    assert lead == pytest.approx(0.084, abs=0.015)
    assert [len(sample["list"]) for sample in figures["samples"]] == [5, 5, 5]


@pytest.mark.parametrize("asked", [False, True])
def test_a_report_names_users_only_if_asked_and_is_as_private_as_the_log(run, log, tmp_path, asked):
    log.assign(user="client" + log.user.astype(str)).to_csv("log.csv", index=False)
    (tmp_path / "log.csv").chmod(0o600)
    said = run("report", "log.csv", "--model", "user-knn", *["--user-ids"] * asked).err
    assert f"item: {log.item[0]}, " in said
    assert ("user: 'client" in said) == asked
    for path in (tmp_path / "report.html", tmp_path / "report.figures.json"):
        text = path.read_text("utf-8")
        assert (len(set(re.findall(r"client\d+", text))) > 3) == asked
        assert bool(re.search(r"client\d", text)) != ("similar users" in text)
        assert path.stat().st_mode == (tmp_path / "log.csv").stat().st_mode


def test_a_report_on_ratings_skips_what_cannot_fit(run, log, tmp_path):
    log.drop(columns="time").to_csv("log.csv", index=False)
    models = ["--model", "funk-svd", "--model", "explicit-als", "--set", "temporal=true"]
    printed = run("report", "log.csv", "--feedback", "ratings", *models, "--json", status=1)
    figures = json.loads(printed.out)
    rmse = {row["model"]: row["metrics"]["rmse"] for row in figures["results"]}
    assert rmse == pytest.approx({"explicit-als": 0.717, "baseline": 0.808}, abs=0.01)
    assert "time" in figures["skipped"]["funk-svd"]
    assert "Skipped funk-svd" in (tmp_path / "report.html").read_text("utf-8")


def test_a_failure_keeps_the_notebook_and_the_earlier_page(run, write, tmp_path):
    page = write("earlier", "out.html")
    printed = run("report", write("user,item\n"), "--output", page, status=1)
    assert "out.failed.ipynb" in printed.err
    assert page.read_text("utf-8") == "earlier"
    cells = nbformat.read(tmp_path / "out.failed.ipynb", 4).cells
    errors = [one.ename for cell in cells for one in cell.get("outputs", []) if "ename" in one]
    assert errors == ["NoRowsError"]


def test_plain_papermill(tmp_path):
    def run_plainly(**parameters):
        with notebooks._own_kernel():
            papermill.execute_notebook(notebooks.REPORT, None, parameters, progress_bar=False)

    run_plainly(size=25_000, models="ease", figures_file=str(tmp_path / "figures.json"))
    best = json.loads((tmp_path / "figures.json").read_bytes())["results"][0]
    assert (best["model"], best["metrics"]["ndcg@10"]) == ("ease", pytest.approx(0.266, abs=0.003))
    with pytest.raises(papermill.PapermillExecutionError, match="not 'splt'"):
        run_plainly(splt="time")


def test_a_misspelt_parameter_is_refused_before_any_cell_runs(tmp_path):
    with pytest.raises(ra.SettingError, match="not 'splt'"):
        notebooks.execute(notebooks.REPORT, {"splt": "time"}, tmp_path / "kept.ipynb")

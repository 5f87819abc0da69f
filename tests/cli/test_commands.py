import csv
import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

import recsys_accel as ra

RATINGS = """user,item,rating,title
007,10,5,Tea
007,20,1,Jam
7,10,4,Tea
7,20,5,Jam
7,30,4,=1+1
@cy,10,2,Tea
@cy,40,2,"Oats, rolled"
"""


@pytest.fixture
def model(run, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("train", write(RATINGS), "--model", "popular", "--output", "shop.model")
    return "shop.model"


def items(printed):
    return [row["item"] for row in json.loads(printed.out)]


def test_train_says_what_it_used(run, write, tmp_path, backend):
    printed = run(
        "train",
        write(RATINGS),
        "-o",
        tmp_path / "m",
        "--set",
        "factors=3",
        "--set",
        "alpha=.5",
        "--backend",
        backend,
    )
    assert printed.out == ""
    for fact in (
        "user=user, item=item, value=rating",
        "7 (3 users, 4 items)",
        "4 and up",
        f"on {backend} (",
    ):
        assert fact in printed.err
    assert (ra.load(tmp_path / "m").factors, ra.load(tmp_path / "m").alpha) == (3, 0.5)


def test_low_ratings_are_seen_but_not_liked(run, model):
    rows = json.loads(run("recommend", model, "--user", "007", "--json").out)
    assert [(row["user"], row["item"], row["score"]) for row in rows] == [
        ("007", 30, 1),
        ("007", 40, 0),
    ]
    run("train", "log.csv", "--model", "popular", "--min-value", "none", "-o", model)
    assert ra.load(model).predict("7", 40) == [1]


def test_a_table_for_people(run, model):
    assert run("recommend", model, "--user", "7").out.splitlines() == [
        "user  item   score  rank  title",
        "7       40  0.0000     1  Oats, rolled",
    ]


def test_files_for_programs_and_spreadsheets(run, model, tmp_path):
    right = json.loads(run("recommend", model, "--json").out)
    for name in ("top.json", "top.parquet", "top.csv"):
        run("recommend", model, "--output", name)
    assert json.loads((tmp_path / "top.json").read_bytes()) == right
    assert pd.read_parquet("top.parquet").to_dict("records") == right
    rows = list(csv.reader((tmp_path / "top.csv").read_text("utf-8").splitlines()))
    assert rows[1] == ["007", "30", "1", "1", "'=1+1"]
    assert rows[-1] == ["'@cy", "30", "1", "2", "'=1+1"]
    assert items(run("recommend", model, "--json", "--exclude-file", "top.csv")) == []


@pytest.mark.parametrize(
    ("content", "left"),
    [
        ("30\n", [40]),
        ("30\nunknown\n40\n", []),
        ("Item ID\r\n30\r\n", [40]),
        ("name;sku\nx;40\n", [30]),
        ("user,item\n007,40\n7,30\n", [30]),
        ("007,40\n7,30\n", [30]),
        ("30\nbook\nTea; green\n", [40]),
        ("user,item\n", [30, 40]),
        ("", [30, 40]),
    ],
)
def test_exclude_file(run, model, write, content, left):
    path = write(content, "gone.csv")
    assert items(run("recommend", model, "--user", "007", "--json", "--exclude-file", path)) == left


def test_other_options_of_recommend(run, model, write):
    assert items(
        run("recommend", model, "--user", "zed", "--unknown", "fallback", "-k", 1, "--json")
    ) == [10]
    stock = write("20\n", "stock.txt")
    assert items(
        run(
            "recommend",
            model,
            "--user",
            "7",
            "--include-seen",
            "--candidates-file",
            stock,
            "--json",
        )
    ) == [20]


@pytest.mark.parametrize("split", ["user", "time", "last"])
def test_evaluate_gives_the_library_s_figures(run, tmp_path, split):
    data = ra.datasets.generate(200, 100, 4000)
    data.to_pandas().rename(columns={"value": "stars"}).to_csv(tmp_path / "log.csv", index=False)
    options = ("--model", "als", "--model", "popular", "--set", "factors=8", "--metric", "ndcg@5")
    report = json.loads(
        run("evaluate", tmp_path / "log.csv", *options, "--split", split, "--json").out
    )
    splits = {"user": ra.split.by_user, "time": ra.split.by_time, "last": ra.split.leave_last}
    train, test = splits[split](data)
    for result, model in zip(report["results"], (ra.ImplicitALS(8), ra.Popular()), strict=True):
        assert result["metrics"] == ra.evaluate(
            model.fit(train.binarize(4)), test, "ndcg@5", min_value=4
        )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nothing.csv -o m", "nothing.csv"),
        ("train empty.csv -o m", "empty.csv is empty"),
        ("train odd.csv -o m", "Name it with --user-column."),
        ("train log.csv -o m --item-column sku", "no item column 'sku'"),
        ("train log.csv -o m --set factors=0", "factors must"),
        ("train log.csv -o m --set factor=3", "no setting 'factor'"),
        ("train log.csv -o m --set factors", "NAME=VALUE"),
        ("train log.csv -o m --model deep", "'als', 'bpr'"),
        ("train log.csv -o m --backend cupy", "pip install"),
        ("train log.csv -o m --min-value high", "--min-value"),
        ("train log.csv -o m --min-value 6", "nothing to learn"),
        ("train log.csv -o m --encoding klingon", "klingon"),
        ("train log.csv -o log.csv", "also an input"),
        ("train . -o m", "in the input folder"),
        ("train log.csv -o no/m", "does not exist"),
        ("recommend nothing", "No such model file"),
        ("recommend log.csv", "not a model file"),
        ("recommend shop.model --user 07", "Unknown user '07'"),
        ("recommend shop.model -k 0", "k must"),
        ("recommend shop.model -o top.xlsx", "'.csv'"),
        ("evaluate log.csv --metric speed", "Unknown metric"),
        ("evaluate log.csv --split time", "--time-column"),
        ("evaluate log.csv --split sideways", "--split"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(
    run, model, write, tmp_path, monkeypatch, command, cause
):
    monkeypatch.setitem(sys.modules, "cupy", None)
    write("", "empty.csv"), write("who,what\n1,2\n", "odd.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    last = run(*command.split(), status=1).err.splitlines()[-1]
    assert last.startswith("Error: ")
    assert cause in last
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_doctor(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    checks = {
        (one["backend"], one["device"]): one for one in json.loads(run("doctor", "--json").out)
    }
    assert [
        checks[key]["works"] for key in [("numpy", "cpu"), ("jax", "cpu"), ("cupy", "gpu")]
    ] == [True, True, False]
    assert 'pip install ".[cuda13]"' in run("doctor").out


def test_demo(run):
    lines = run("demo").out.splitlines()
    ndcg = {line.split()[0]: float(line.split()[1]) for line in lines[1:5]}
    assert list(ndcg)[-1] == "popular"
    assert ndcg["als"] > 1.3 * ndcg["popular"]
    assert lines[-1].split()[:2] == ["10", "The"]


def test_a_model_of_ratings_learns_from_all_of_them(run, write, tmp_path):
    log = write("user,item,rating,trust\n1,a,5,3\n1,b,0,1\n2,a,5,1\n")
    printed = run(
        "train", log, "--model", "baseline", "--weight-column", "trust", "-o", tmp_path / "m"
    )
    assert "Likes" not in printed.err
    assert ra.load(tmp_path / "m").mean_ == 4
    assert items(run("recommend", tmp_path / "m", "--user", 2, "--json")) == ["b"]
    assert (
        "--min-value concerns rankings"
        in run(
            "train", log, "--model", "baseline", "--min-value", 4, "-o", tmp_path / "m", status=1
        ).err
    )


def test_evaluating_ratings(run, tmp_path):
    data = ra.datasets.generate(300, 200, 9000)
    data.to_pandas().rename(columns={"value": "rating"}).to_csv(
        log := tmp_path / "log.csv", index=False
    )
    table = run(
        "evaluate",
        log,
        "--model=random",
        "--model=item-knn",
        "--set=feedback=ratings",
        "--split=random",
    )
    assert [line.split()[0] for line in table.out.splitlines()[:3]] == [
        "model",
        "item-knn",
        "random",
    ]
    assert table.out.split()[1:3] == ["rmse", "mae"]
    assert "item-knn: no neighbour covers" in table.err

    results = json.loads(run("evaluate", log, "--metric=rmse", "--metric=ndcg@5", "--json").out)[
        "results"
    ]
    train, test = ra.split.by_user(data)
    right = ra.evaluate(ra.Baseline().fit(train), test, ["rmse", "ndcg@5"], min_value=4)
    assert (results[1]["model"], results[1]["metrics"]) == ("baseline", pytest.approx(right))
    assert (
        "--set feedback=ratings"
        in run("evaluate", log, "--model=svd", "--metric=mae", status=1).err
    )


def test_nothing_depends_on_the_locale(write, tmp_path):
    log, saved = write("user,item,title\n1,1,Tea\n2,2,\u8336\n"), tmp_path / "a.model"
    strict = [sys.executable, "-X", "warn_default_encoding"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for command in (
        ["train", log, "-o", saved],
        ["recommend", saved, "-o", tmp_path / "top.csv"],
        ["recommend", saved],
    ):
        done = subprocess.run(
            [*strict, "-m", "recsys_accel", *command], env=ascii_only, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert not re.search(rb"recsys_accel.*EncodingWarning", done.stderr)
    assert rb"\u8336" in done.stdout
    assert "\u8336" in (tmp_path / "top.csv").read_text("utf-8")

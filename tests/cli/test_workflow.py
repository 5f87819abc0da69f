"""From a log to a model that is tuned, kept current and explained."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import recsys_accel as ra
from recsys_accel.cli.app import app


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = (
        ra.datasets.generate(300, 200, 9000)
        .to_pandas()
        .rename(columns={"value": "rating", "user": "who"})
    )
    frame["title"] = "=" + frame["title"]
    late = frame["time"] > frame["time"].quantile(0.8)
    frame[~late].to_csv("old.csv", index=False)
    frame[late].to_csv("new.csv", index=False)
    return frame


@pytest.fixture
def ask(run):
    return lambda command, **more: json.loads(run(*command.split(), "--json", **more).out)


def test_compare_tune_update_and_explain(run, ask, logs):
    read = "old.csv --user-column who --min-value 3 --split time"
    board = ask(
        f"evaluate {read} --model all --metric ndcg@10 --metric auc -o board.csv --plot board.svg"
    )
    assert [row["model"] for row in board["results"]] == [
        "als",
        "bpr",
        "ease",
        "item-knn",
        "user-knn",
        "svd",
        "popular",
    ]
    assert pd.read_csv("board.csv")["ndcg@10"].is_monotonic_decreasing
    assert all(row["vs_best_low"] <= row["vs_best"] <= 0 for row in board["results"])

    tuned = ask(
        f"tune {read} --model ease --grid regularization=1,auto,-1 -o m --table trials.parquet"
    )
    ease = next(row for row in board["results"] if row["model"] == "ease")
    assert (tuned["best_params"], tuned["best_score"]) == (
        {"regularization": "auto"},
        ease["metrics"]["ndcg@10"],
    )
    assert pd.read_parquet("trials.parquet")["regularization"].tolist() == ["auto", "1", "-1"]

    assert (
        "Added 1,800 events" in run("update", "m", "new.csv", "-o", "m").err
    )  # Read as old.csv was.
    assert "already held 1,800" in run("update", "m", "new.csv", "-o", "m").err
    right = ra.EASE().fit(ra.Interactions.from_frame(logs, user="who").binarize(3))
    (first,) = ask("recommend m --user 5 -k 1")
    assert first == pytest.approx(right.recommend(5, 1).to_records(titles=True)[0])

    why = ask("explain m --user 5")
    assert (why["item"], why["terms"]) == (first["item"], {})
    assert sum(row["contribution"] for row in why["contributions"]) == pytest.approx(
        first["score"], rel=1e-5
    )
    assert run("explain", "m", "--basket", 3, "--item", 4).out.splitlines()[-1].startswith("Score ")

    run("similar", "m", "--item", 4, "-o", "similar.csv")
    found = pd.read_csv("similar.csv")
    assert found["item"].tolist() == right.similar_items(4).item.tolist()
    assert found["title"].str.startswith("'=").all()
    assert ask("similar m --user 5") == right.similar_users(5).to_records()
    assert [row["item"] for row in ask("recommend m --basket 3 --basket 9")] == right.recommend_for(
        [3, 9]
    ).item.tolist()
    assert {row["user"] for row in ask("recommend m --history new.csv -k 1")} == set(
        pd.read_csv("new.csv")["who"]
    )


def test_folds_a_search_and_held_out_users(ask):
    tuned = ask(
        "tune old.csv --user-column who --model baseline --split 3 --search random --trials 4 "
        "--grid regularization=log:1.0..50"
    )
    assert [1 <= row["regularization"] <= 50 and row["std"] > 0 for row in tuned["trials"]] == [
        True
    ] * 4
    results = ask(
        "evaluate old.csv --user-column who --split new-users --model ease --include-seen"
    )["results"]
    assert [(row["model"], row["counts"]["unknown_users"]) for row in results] == [
        ("ease", 0),
        ("buy-again", 0),
    ]


def test_a_named_model_that_fails_sets_the_status_and_loses_no_other(ask):
    found = ask(
        "evaluate old.csv --user-column who --model bpr --model popular --set learning_rate=1e9",
        status=1,
    )
    assert [row["model"] for row in found["results"]] == ["popular"]
    assert "diverged" in found["failures"]["bpr"]


def test_early_stopping_counts_and_export(run, tmp_path):
    options = "--user-column who --validation new.csv --min-item-count 20 --set epochs=50"
    assert (
        "Kept epoch" in run("train", "old.csv", *options.split(), "--plot=curve.png", "-o", "m").err
    )
    model = ra.load("m")
    assert len(model.history_["validation"]) < 50
    assert np.bincount(model.server_.data.item_codes).min() >= 20
    run("export", "m", "--items", "i.parquet", "--users", "u.parquet", "--plot", "map.png")
    users, items = (
        np.stack(pd.read_parquet(name)["vector"]) for name in ("u.parquet", "i.parquet")
    )
    assert users[3] @ items[2] == pytest.approx(
        model.predict(model.user_ids_[3], model.item_ids_[2])[0], abs=1e-6
    )
    assert {(tmp_path / name).read_bytes()[1:4] for name in ("curve.png", "map.png")} == {b"PNG"}


def test_types_of_event_are_remembered(run, write, ask):
    options = "--model popular --event-weight view=1 --event-weight buy=5 --seen-event buy -o m"
    run("train", write("user,item,event\n1,x,buy\n1,y,view\n2,z,view\n"), *options.split())
    run("update", "m", write("user,item,event\n1,y,buy\n1,z,view\n"), "-o", "m")
    assert [row["item"] for row in ask("recommend m --user 1")] == ["z"]
    assert (
        "'cart' has no weight. Give --event-weight"
        in run("update", "m", write("user,item,event\n1,y,cart\n"), "-o", "m", status=1).err
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("update m new.csv --min-value 3 -o m", "trained with --min-value 4"),
        ("update m new.csv -o new.csv", "also an input"),
        ("tune old.csv -o x.csv --table x.csv", "another output"),
        ("tune old.csv --grid factor=1", "no setting 'factor'"),
        ("tune old.csv --grid alpha=a..b", "finite number"),
        ("evaluate old.csv --plot a.txt", "ending of --plot"),
        ("explain m", "either --user or --basket"),
        ("similar m", "no measure"),
        ("export m", "Give --items"),
        ("recommend m --user 1 --basket 2", "only one"),
    ],
)
def test_slips(run, logs, command, cause):
    ra.Popular().fit(ra.Interactions.from_frame(logs, user="who")).save("m")
    assert cause in run(*command.split(), status=1).err


def test_what_an_update_remembers_and_refuses(run, write, ask):
    first = write(
        "user,item,event,date\n1,a,view,25/01/2024\n2,b,view,01/02/2024\n2,a,view,01/02/2024\n",
        "1.csv",
    )
    options = "--model popular --event-weight view=1 --event-weight buy=1 --seen-event buy -o m"
    run("train", first, *options.split())
    later = write("user,item,event,date\n2,a,buy,01/02/2024\n2,c,wish,02/02/2024\n", "2.csv")
    assert "Added 2 events" in run("update", "m", later, "--event-weight", "wish=2", "-o", "m").err
    assert [row["item"] for row in ask("recommend m --user 2")] == ["b", "c"]
    assert "Added 0 events" in run("update", "m", write("user,item,event,date\n"), "-o", "m").err
    assert (
        "trained with --event-weight view=1"
        in run("update", "m", later, "--event-weight", "View=2", "-o", "m", status=1).err
    )
    write("user,item\n9,a\n", "h.csv")
    assert len(ask("recommend m --history h.csv --event-column none")) == 2

    ra.load("m").save("m", {})  # The meaning is no part of the notes.
    assert "already held 2" in run("update", "m", later, "-o", "m").err
    ra.Popular().fit(ra.load("m").server_.data.to_sparse()).save("m")
    said = run("update", "m", later, "--time-format=day-first", "-o", "m", status=1).err
    assert "does not say what the types" in said


def test_a_new_low_rating_withdraws_a_like(run, write, ask):
    old = "user,item,rating,date\n1,a,5,2024-01-01\n2,b,1,2024-01-01\n2,c,5,2024-01-01\n"
    run("train", write(old), "--model", "popular", "-o", "m")
    run("update", "m", both := write(old + "1,a,1,2024-02-01\n"), "-o", "m")
    assert ra.load("m").predict(2, ["a", "c"]).tolist() == [0, 1]
    assert ra.read(both).binarize(4).values.tolist() == [0, 0, 1]
    assert ra.read(both).filter(min_value=4).item_ids.tolist() == ["c"]
    write("user,item\n9,a\n", "h.csv")
    assert ask("recommend m --history h.csv -k 1")[0]["item"] == "c"


def test_commands_and_python_agree(run, ask, logs):
    data = ra.read("old.csv", user="who")
    for option, log in (([], data), (["--min-value", "none"], data.filter(min_value=0))):
        run("train", "old.csv", "--user-column", "who", "--model", "popular", *option, "-o", "m")
        right = ra.Popular().fit(log)
        assert ask("recommend m --user 5") == right.recommend(5).to_records(titles=True)
        right.save("python")
        run("update", "python", "new.csv", "-o", "python")
        ra.load("m").update(pd.read_csv("new.csv")).save("m")
        assert ask("recommend m") == ask("recommend python")
        (found,) = ask(f"evaluate old.csv --user-column who --model popular {' '.join(option)}")[
            "results"
        ]
        train, test = ra.split.by_user(log)
        assert found["metrics"] == ra.evaluate(ra.Popular().fit(train), test)


def test_a_slip_is_named_once(run, write):
    rows = "".join(f"{at},{at % 7},{55 if at == 9 else 1 + at % 5}\n" for at in range(40))
    said = run("train", write("user,item,rating\n" + rows), "--model", "popular", "-o", "m").err
    assert said.count("such as 55") == said.count("Likes: values of 4 and up") == 1


def test_a_retried_update_without_times_counts_once(run, write):
    first, later = write("user;item\n1;a\n2;b\n", "1.csv"), write("user;item\n1;b\n", "2.csv")
    run("train", first, "--model", "popular", "-o", "m")
    assert "Added 1 events" in run("update", "m", later, "-o", "m").err
    for file in (first, later):
        assert "--again" in run("update", "m", file, "-o", "m").err
    assert len(ra.load("m").server_.data) == 3
    assert "Added 1 events" in run("update", "m", later, "--again", "-o", "m").err


@pytest.mark.skipif(os.name != "posix", reason="needs file locks")
def test_updates_at_once_lose_nothing(run, write, monkeypatch):
    run("train", write("user,item\n0,a\n"), "--model", "popular", "-o", "m")
    update = ra.Popular.update

    def slow_update(*arguments):
        time.sleep(0.1)  # For the others to open the file, if they may.
        return update(*arguments)

    def command(user):
        file = write(f"user,item\n{user},a\n", f"{user}.csv")
        app(["update", "m", str(file), "-o", "m"], standalone_mode=False)

    monkeypatch.setattr(ra.Popular, "update", slow_update)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(command, [1, 2, 3]))
    assert ra.load("m").user_ids_.tolist() == [0, 1, 2, 3]


def test_an_update_fails_if_a_program_replaces_the_model_meanwhile(run, write, monkeypatch):
    run("train", write("user,item\n0,a\n"), "--model", "popular", "-o", "m")
    update = ra.Popular.update

    def overtaken_update(model, *arguments):
        update(model, {"user": [1], "item": ["a"]}).save("m")
        return update(model, *arguments)

    monkeypatch.setattr(ra.Popular, "update", overtaken_update)
    said = run("update", "m", write("user,item\n2,a\n"), "-o", "m", status=1).err
    assert "has replaced m" in said
    assert ra.load("m").user_ids_.tolist() == [0, 1]


def test_repeats_are_counted_on_a_split_by_time(run, write, ask):
    rows = "".join(
        f"{user},{user % 3},2024-01-0{day}\n" for user in range(9) for day in range(1, 7)
    )
    write("user,item,date\n9,0,2024-01-01\n9,1,2024-01-01\n9,2,2024-01-01\n" + rows, "again.csv")
    command = "evaluate again.csv --model popular --metric hit_rate@1 --include-seen"
    found = ask(command)
    assert (found["split"], found["results"][1]["metrics"]) == ("time", {"hit_rate@1": 1})
    assert "no repeat could be a hit" in run(*command.split(), "--split", "user", status=1).err

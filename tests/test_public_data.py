"""Figures on public data sets. They skip without ``RECSYS_ACCEL_TEST_DATA``."""

import gzip
import json

import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.models.names import MODELS
from tests.conftest import slow


@pytest.mark.parametrize(
    ("file", "user", "rows", "least"),
    [
        ("lastfm-2k/user_artists.dat", 2, 92_834, 0.22),
        ("online-retail/orders.csv.gz", 17850, 103_523, 0.18),
        ("ml-100k/u.data", 196, 100_000, 0.36),
        ("ml-latest-small/ratings.csv", 1, 100_836, 0.24),
    ],
)
def test_from_the_raw_file_to_recommendations(run, public_data, tmp_path, file, user, rows, least):
    report = json.loads(run("evaluate", public_data / file, "--model=all", "--json").out)
    ndcg = {result["model"]: result["metrics"]["ndcg@10"] for result in report["results"]}
    popular = ndcg.pop("popular")
    assert report["rows"] == rows
    assert ndcg["als"] > least
    assert min(ndcg.values()) > 1.2 * popular

    run("train", public_data / file, "--output", tmp_path / "model")
    found = json.loads(run("recommend", tmp_path / "model", "--user", user, "--json").out)
    log = ra.load(tmp_path / "model").server_.data.to_pandas()
    assert [row["user"] for row in found] == [user] * 10
    assert {row["item"] for row in found} <= set(log["item"]) - set(
        log["item"][log["user"] == user]
    )


def test_the_figures_of_rendle_et_al_on_ml_1m(public_data):
    train = ra.read(public_data / "ml-1m-ncf/train.rating.gz").binarize()
    with gzip.open(public_data / "ml-1m-ncf/test.negative.gz", "rt") as file:
        lines = np.array(
            [line.translate(str.maketrans("(,)", "   ")).split() for line in file], int
        )
    test = {"user": lines[:, 0], "item": lines[:, 1]}
    candidates = ra.Interactions.from_frame(
        {"user": lines[:, 0].repeat(100), "item": lines[:, 1:].ravel()}
    )
    model = ra.ImplicitALS(64, 12, 0.0091, alpha=10 / 3, confidence="linear", frequency_scaling=1)
    scores = ra.evaluate(model.fit(train), test, ["hit_rate@10", "ndcg@10"], candidates=candidates)
    print(scores)
    assert scores.counts["scored_users"] == 6040
    assert scores["hit_rate@10"] == pytest.approx(0.722, abs=0.005)
    assert scores["ndcg@10"] == pytest.approx(0.445, abs=0.007)


def test_one_star_is_no_hit_on_ml_100k(public_data):
    train, test = ra.split.by_user(ra.read(public_data / "ml-100k/u.data"))
    for log in (train, train.binarize(4)):
        assert ra.evaluate(ra.EASE().fit(log), test)["ndcg@10"] == pytest.approx(0.371, abs=0.001)


def test_repeat_purchases_on_online_retail(public_data):
    with pytest.warns(ra.DataWarning, match="Left out"):
        parts = ra.split.by_time(ra.read(public_data / "online-retail/orders.csv.gz"))
    board = ra.compare([ra.Popular()], *parts, "ndcg@10", exclude_seen=False)
    assert board.evaluations["BuyAgain"]["ndcg@10"] == pytest.approx(0.336, abs=0.002)
    assert "298 test users" in str(board)


def test_a_basket_does_not_give_its_last_item_away_on_online_retail(public_data):
    with pytest.warns(ra.DataWarning, match="Left out"):
        orders = ra.read(public_data / "online-retail/orders.csv.gz")
    leaking, last_items = ra.split.leave_last(orders, ties="row")
    for train, right in ((leaking, 0.196), (ra.split.leave_last(orders)[0], 0.061)):
        scores = ra.evaluate(ra.EASE().fit(train), last_items, "hit_rate@10")
        assert scores["hit_rate@10"] == pytest.approx(right, abs=0.003)


@pytest.fixture(scope="module")
def gowalla(public_data):
    parts = [
        ra.read(public_data / f"gowalla/{name}.txt.gz", layout="lists")
        for name in ("train", "test")
    ]

    def score(model):
        scores = ra.evaluate(model.fit(parts[0]), parts[1], ["recall@20", "ndcg@20"])
        print(model, scores)
        return np.array(list(scores.values()))

    return score


@pytest.mark.parametrize("name", ["als", "bpr", "item-knn", "user-knn", "svd"])
def test_defaults_beat_popular_on_gowalla(gowalla, name):
    assert (gowalla(MODELS[name]()) > 1.5 * gowalla(ra.Popular())).all()


@slow
def test_bpr_reaches_the_figures_of_bars_on_gowalla(gowalla):
    assert (gowalla(ra.BPR(64, 150, 0.05, 0.04, candidates=16, threads=2)) > [0.160, 0.135]).all()


def test_item_knn_reaches_the_figures_of_bars_on_gowalla(gowalla):
    assert (gowalla(ra.ItemKNN(100, "cosine", shrinkage=100)) > [0.160, 0.130]).all()


@slow
def test_ease_matches_the_figures_of_bars_on_gowalla(gowalla):
    assert gowalla(ra.EASE(80)) == pytest.approx([0.176493, 0.146657], abs=2e-4)


def test_als_converges_on_play_counts_as_linear_confidences(public_data):
    train, test = ra.split.by_user(ra.read(public_data / "lastfm-2k/user_artists.dat"), 0.2)
    model = ra.ImplicitALS(64, 15, 0.05, 2.0, "linear").fit(train)
    assert ra.evaluate(model, test)["ndcg@10"] > 0.125  # Two steps reach 0.06, and implicit 0.112.

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import recsys_accel as ra
from tests.conftest import on_real_backends
from tests.models.ratings.suite import (
    LOG,
    MEAN,
    RATED,
    SPREAD,
    RatingModelSuite,
    factor_scores,
    ridge_fold_in,
)
from tests.models.suite import MATRIX, VALUES, all_scores


def shares(values):
    return (values != 0) / np.sqrt((values != 0).sum(1, keepdims=True))


class TestFunkSVD(RatingModelSuite):
    model_class = ra.FunkSVD
    explains = 1
    samples = True
    settings = (("factors", 3), ("epochs", 5), ("learning_rate", 0.04), ("regularization", 0.1))
    changes = (
        ("factors", 4),
        ("epochs", 6),
        ("learning_rate", 0.02),
        ("regularization", "auto"),
        ("penalty", "l1"),
        ("biases", False),
        ("bias_regularization", 1.0),
        ("implicit", True),
        ("schedule", "linear"),
    )
    elsewhere = ("implicit_regularization", "temporal", "periods", "drift_exponent")

    def reference_scores(self, model, values):
        return factor_scores(model)

    def reference_fold_in(self, model, values):
        return ridge_fold_in(model, values, lambda count: 0.1 * count + 1 / (5 * 0.04))


class TestImplicitSignals(TestFunkSVD):
    settings = (*TestFunkSVD.settings, ("implicit", True))
    changes = (*TestFunkSVD.changes[:-2], ("implicit", False), ("implicit_regularization", 0.1))
    elsewhere = (*TestFunkSVD.elsewhere, "schedule")

    def reference_fold_in(self, model, values):
        start = shares(values) @ model.implicit_factors_
        return ridge_fold_in(model, values, lambda count: 0.1 * count + 1 / (5 * 0.04), start)


@pytest.fixture(scope="module")
def cinema():
    return ra.split.random(ra.datasets.load("cinema"))


def rmse(model, parts):
    return ra.evaluate(model.fit(parts[0]), parts[1])["rmse"]


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_it_ends_at_a_minimum_of_its_objective(implicit, penalty):
    weights = np.zeros(VALUES.shape)
    weights[RATED] = np.random.default_rng(0).uniform(0.5, 1.5, len(LOG))
    strength = {"l2": 0.1, "l1": 0.04}[penalty]
    model = ra.FunkSVD(
        3, 6000, 0.01, strength, penalty, True, 2.0, implicit, 0.2, schedule="linear"
    )
    model.fit(replace(LOG, weights=weights[RATED]))

    weights /= weights[RATED].mean()
    spread = np.sqrt(np.average((VALUES - model.mean_) ** 2, weights=weights))
    users, items = (
        side.astype(float) / spread**0.5 for side in (model.user_factors_, model.item_factors_)
    )
    pulls = weights * (VALUES - factor_scores(model) + MEAN - model.mean_) / spread
    assert_allclose(pulls.sum(1), 2 * model.user_biases_ / spread, atol=0.03)
    assert_allclose(pulls.sum(0), 2 * model.item_biases_ / spread, atol=0.03)
    own = users
    if implicit:
        signals = model.implicit_factors_ / spread**0.5
        assert_allclose(
            shares(VALUES).T @ pulls @ items, 0.2 * RATED.sum(0)[:, None] * signals, atol=0.03
        )
        own = (users - shares(VALUES) @ signals).round(4)
    for vectors, descent, counts in (
        (own, pulls @ items, RATED.sum(1)),
        (items, pulls.T @ users, RATED.sum(0)),
    ):
        ratio, used = descent / (strength * counts[:, None]), vectors != 0
        if penalty == "l2":
            assert np.abs(ratio - vectors).mean() < 0.015
        else:
            assert 0.1 < used.mean() < 0.9
            assert np.abs(ratio - np.sign(vectors))[used].mean() < 0.05
            assert np.abs(ratio[~used]).max() < 1.1


@on_real_backends
def test_each_technique_lowers_the_error(backend, cinema):
    steps = [{"biases": False}, {}, {"implicit": True}, {"implicit": True, "temporal": True}]
    errors = [rmse(ra.FunkSVD(32, **step, backend=backend), cinema) for step in steps]
    assert all(before - after > 0.004 for before, after in pairwise(errors))
    assert_allclose(errors, [rmse(ra.FunkSVD(32, **step), cinema) for step in steps], atol=0.004)


@on_real_backends
def test_l1_gives_exact_zeros_and_combines_with_the_rest(backend, cinema):
    model = ra.FunkSVD(32, penalty="l1", implicit=True, temporal=True, backend=backend)
    assert rmse(model, cinema) < 0.67
    assert (model.item_factors_ == 0).mean() > 0.5


@on_real_backends
def test_weights_tell_trusted_ratings_from_noise(backend, cinema):
    (train, test), rng = cinema, np.random.default_rng(0)
    noisy = rng.random(len(train)) < 0.4
    train = replace(train, values=np.where(noisy, rng.integers(1, 6, len(train)), train.values))
    plain, weighted, rescaled = (
        rmse(ra.FunkSVD(32, backend=backend), (replace(train, weights=weights), test))
        for weights in (None, np.where(noisy, 0.05, 1), np.where(noisy, 50, 1000))
    )
    assert weighted < plain - 0.05
    assert weighted == pytest.approx(rescaled, abs=1e-4)


@on_real_backends
def test_wildly_uneven_weights_do_not_diverge(backend, cinema):
    weights = np.random.default_rng(0).lognormal(0, 3, len(cinema[0]))
    assert (
        rmse(ra.FunkSVD(32, backend=backend), (replace(cinema[0], weights=weights), cinema[1])) < 1
    )


@pytest.mark.parametrize("settings", [{}, {"epochs": 1}, {"implicit": True, "penalty": "l1"}])
@pytest.mark.parametrize("rate", [5, 1e6])
def test_divergence_names_the_setting(backend, cinema, settings, rate):
    with pytest.raises(ra.SettingError, match="diverged with learning_rate="):
        ra.FunkSVD(32, learning_rate=rate, **settings, backend=backend).fit(cinema[0])


def test_a_huge_penalty_leaves_the_mean(backend):
    model = ra.FunkSVD(3, regularization=1e9, bias_regularization=1e9, backend=backend).fit(MATRIX)
    assert_allclose(all_scores(model), MEAN, atol=1e-3 * SPREAD)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_threads_are_reproducible_and_a_long_run_contains_a_short_one(threads, monkeypatch):
    monkeypatch.setattr("recsys_accel.kernels.rating_sgd.numba._TASK_RUNS", 200)
    data = ra.datasets.generate(2000, 500, 230_000)
    short, again, long = (ra.FunkSVD(8, epochs, threads=threads).fit(data) for epochs in (3, 3, 4))
    assert_array_equal(short.item_factors_, again.item_factors_)
    assert short.history_["loss"] == long.history_["loss"][:3]


class TestTime:
    @pytest.fixture(scope="class")
    @staticmethod
    def model(cinema):
        return ra.FunkSVD(8, 10, temporal=True).fit(cinema[0])

    def test_the_formula(self, model, cinema):
        (train, test), learned = (part.to_pandas() for part in cinema), model.parameters_
        for frame in (train, test):
            frame["day"] = (frame["time"] - pd.Timestamp(0)).dt.days
        test = test[test["user"].isin(train["user"]) & test["item"].isin(train["item"])][:400]
        days = train.groupby("user")["day"].agg(["min", "mean", "max"])
        typical = np.sqrt(
            ((train["day"] - days["mean"][train["user"]].to_numpy()).abs() ** 0.8).mean()
        )
        moods = dict(
            zip(
                sorted(set(zip(train["user"], train["day"], strict=True))),
                learned["day_biases"],
                strict=True,
            )
        )
        right = []
        for user, item, day in test[["user", "item", "day"]].itertuples(index=False):
            u, i = model.user_ids_.searchsorted(user), model.item_ids_.searchsorted(item)
            since = np.clip(day, days["min"][user], days["max"][user]) - days["mean"][user]
            right.append(
                train["value"].mean()
                + model.user_biases_[u]
                + model.item_biases_[i]
                + model.user_factors_[u] @ model.item_factors_[i]
                + learned["period_biases"].reshape(-1, 30)[
                    i, (learned["period_starts"] <= day).sum()
                ]
                + learned["drift_biases"][u] * np.sign(since) * abs(since) ** 0.4 / typical
                + moods.get((user, day), 0)
            )
        assert_allclose(
            model.predict(test["user"], test["item"], test["time"]), np.clip(right, 1, 5), atol=1e-5
        )

    def test_nothing_is_extrapolated(self, model, tmp_path):
        model.save(tmp_path / "model")
        found = ra.load(tmp_path / "model").recommend(k=3)
        for later in (None, "2024-01-01", "2200-01-01", [None]):
            assert_allclose(
                model.predict(found.user, found.item, later), found.score.clip(1, 5), atol=1e-5
            )
        assert_array_equal(
            model.predict(found.user, 3, "1950-01-01"), model.predict(found.user, 3, "2017-01-01")
        )

    def test_every_spelling_of_a_time(self, model):
        moment = pd.Timestamp("2020-03-14 12:00")
        right = model.predict([1, 2], 3, np.array([moment, moment], "datetime64[s]"))
        assert (right != model.predict([1, 2], 3)).all()
        for form in (
            moment,
            moment.date(),
            moment.to_pydatetime(),
            moment.to_datetime64(),
            moment.tz_localize("UTC"),
            "14 March 2020",
            ["2020-03-14"] * 2,
            int(moment.timestamp()),
            np.full(2, moment.timestamp() * 1000),
            pd.Series([moment] * 2),
        ):
            assert_array_equal(model.predict([1, 2], 3, form), right)
        assert len(model.predict(1, 3, ["2019-01-01", "2021-01-01"])) == 2
        with pytest.raises(ra.SettingError, match="one time, or one each"):
            model.predict([1, 2], 3, [moment] * 3)
        with pytest.raises(ra.DataError, match=r"Time 1 of those given.*soon"):
            model.predict([1, 2], 3, ["2020-03-14", "soon"])

    def test_it_helps_on_the_future_too(self):
        parts = ra.split.by_time(ra.datasets.load("cinema"))
        assert rmse(ra.FunkSVD(16, temporal=True), parts) < rmse(ra.FunkSVD(16), parts) - 0.02

    def test_each_term_and_its_setting_matter(self, backend, cinema):
        choices = [
            {},
            {"temporal": "period"},
            {"temporal": "period", "periods": 4},
            {"temporal": "drift"},
            {"temporal": "drift", "drift_exponent": 1},
            {"temporal": "day"},
            {"temporal": ["day", "drift"]},
        ]
        errors = [rmse(ra.FunkSVD(4, 3, **one, backend=backend), cinema) for one in choices]
        assert max(errors[1:]) < errors[0]
        assert np.diff(np.sort(errors)).min() > 1e-5
        assert rmse(
            ra.FunkSVD(4, 3, temporal="day, drift", backend=backend), cinema
        ) == pytest.approx(errors[-1], abs=1e-6)

    def test_times_are_needed_but_not_for_every_rating(self, cinema):
        train, never = cinema[0], np.datetime64("NaT", "us")
        for times in (None, np.full(len(train), never)):
            with pytest.raises(ra.DataError, match=r"needs times.*time="):
                ra.FunkSVD(temporal=True).fit(replace(train, times=times))
        some = replace(train, times=np.where(train.user_codes % 5, train.times, never))
        assert (
            rmse(ra.FunkSVD(16, temporal=True), (some, cinema[1]))
            < rmse(ra.FunkSVD(16), cinema) - 0.03
        )

    @pytest.mark.parametrize("wrong", ["week", ["day", True], 3, None])
    def test_unknown_terms(self, wrong):
        with pytest.raises(ra.SettingError, match="temporal must be one of 'period'"):
            ra.FunkSVD(temporal=wrong).check_settings()


@pytest.mark.parametrize("implicit", [False, True])
@on_real_backends
def test_a_wild_rating_or_a_heavy_tail_does_not_upset_the_defaults(backend, cinema, implicit):
    train, model = cinema[0], ra.FunkSVD(32, implicit=implicit, backend=backend)
    for values in (
        np.where(np.arange(len(train)) == 7, 999, train.values),
        np.random.default_rng(0).pareto(1.2, len(train)),
    ):
        losses = model.fit(replace(train, values=values)).history_["loss"]
        assert losses[-1] < losses[0]

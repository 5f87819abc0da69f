"""Early stopping, snapshots and updates."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import recsys_accel as ra
from tests.conftest import events_of, log_of
from tests.models.suite import MATRIX, all_scores

MODELS = [
    ra.ImplicitALS(16),
    ra.BPR(16, schedule="constant"),
    ra.FunkSVD(16, implicit=True),
    ra.ExplicitALS(16),
    ra.Baseline(),
]


@pytest.fixture(scope="module")
def cinema():
    return ra.datasets.load("cinema")


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_snapshots_are_the_shorter_fits(model, backend):
    model = replace(model, backend=backend)
    for epochs, found in zip((2, 3), list(model.snapshots(MATRIX, [3, 2, 3])), strict=True):
        right = replace(model, epochs=epochs).fit(MATRIX)
        assert found.get_params() == right.get_params()
        assert_allclose(all_scores(found), all_scores(right), atol=1e-5)
        assert_allclose(found.history_["loss"], right.history_["loss"], rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "best"),
    [
        (ra.FunkSVD(32, 60, 0.02, 0), {}, np.argmin),
        (ra.ImplicitALS(64, 60, 0.1), {"metric": "recall@20", "min_value": 4}, np.argmax),
    ],
    ids=["ratings", "lists"],
)
def test_early_stopping_keeps_the_best_epoch(cinema, model, options, best, tmp_path):
    train, held = ra.split.by_user(cinema)
    model.fit(train, held, patience=3, **options).save(tmp_path / "model")
    scores = model.history_["validation"]
    assert ra.load(tmp_path / "model").best_epoch_ == best(scores) + 1 == len(scores) - 3 < 50
    metric = options.pop("metric", "rmse")
    assert ra.evaluate(model, held, metric, **options)[metric] == scores[best(scores)]
    assert_array_equal(
        model.item_factors_, replace(model, epochs=model.best_epoch_).fit(train).item_factors_
    )


def test_validation_s_options():
    assert (
        len(
            ra.BPR(4, 9)
            .fit(MATRIX, MATRIX, patience=None, exclude_seen=False)
            .history_["validation"]
        )
        == 9
    )
    assert ra.EASE().fit(MATRIX, MATRIX).history_ == {}
    for options, cause in [
        ({"min_value": 4}, "none was given"),
        ({"minvalue": 4}, "minvalue"),
        ({"metric": "rmse"}, "only ranks"),
    ]:
        with pytest.raises(ra.SettingError, match=cause):
            ra.BPR().fit(MATRIX, **options)


@pytest.mark.parametrize(
    "model",
    [ra.ImplicitALS(), ra.BPR(), ra.FunkSVD(temporal=True, implicit=True), ra.ExplicitALS()],
    ids=repr,
)
def test_many_updates_end_as_well_as_a_refit(cinema, model):
    known, test = ra.split.by_user(cinema if model.feedback == "ratings" else cinema.binarize(4))
    week = np.searchsorted(
        np.quantile(known.times.view(np.int64), np.linspace(0.6, 1, 9)), known.times.view(np.int64)
    )
    updated = replace(model).fit(known.take(week == 0))
    for number in range(1, 9):
        updated = updated.update(known.take(week == number))
    found, right = (
        next(iter(ra.evaluate(one, test).values())) for one in (updated, model.fit(known))
    )
    print(found, right)
    assert found == pytest.approx(right, rel=0.01 if model.feedback == "ratings" else 0.04)


class TestWhatAnUpdateAdds:
    def added(self, old, new):
        model = ra.Popular().fit(old)
        return events_of(model.update(new).server_.data)[len(old) :]

    def test_identical_lines_count_one_by_one(self):
        line, other = (1, "x", 2.0, "2024-01-01"), (1, "x", 3.0, "2024-01-01")
        assert [
            one[2] for one in self.added(log_of(line, line), log_of(other, line, line, line))
        ] == [3, 2]

    def test_events_without_a_time_always_count(self):
        assert (
            len(self.added(log_of((1, "x", 1, None), (2, "x", 1, 5000)), log_of((1, "x", 1, None))))
            == 1
        )
        assert self.added(
            log_of((1, "x")),
            log_of(
                (1, "x"),
                (
                    2,
                    "y",
                ),
            ),
        ) == [(1, "x"), (2, "y")]

    def test_a_field_that_one_log_lacks(self):
        model = ra.BuyAgain().fit(log_of((1, "x"))).update(log_of((1, "x", 4, "2024-01-01")))
        assert model.server_.data.to_sparse().toarray().tolist() == [[5]]
        with pytest.raises(ra.DataError, match="needs ratings"):
            ra.Baseline().fit(log_of((1, "x", 3))).update(log_of((2, "x")))

    def test_ids_meet_by_their_text(self):
        model = ra.ImplicitALS(2, regularization=0.01).fit(log_of((2, "7"), (10, "007"), (10, "a")))
        same = model.update(log_of(("2", 7), ("11", 8)))
        assert (same.user_ids_.tolist(), same.item_ids_.tolist()) == (
            [2, 10, 11],
            ["007", "7", "8", "a"],
        )
        texts = model.update(log_of(("guest", "a")), epochs=1)
        assert texts.user_ids_.tolist() == ["10", "2", "guest"]
        assert_allclose(texts.predict("2", ["7", "007"]), [1, 0], atol=0.05)

    def test_titles_and_low_ratings(self):
        columns = ("user", "item", "value", "title")
        model = ra.Popular().fit(log_of((1, "x", 5, "Old"), (2, "y", 5, "Why"), columns=columns))
        new = log_of((3, "x", 5, "New"), (1, "y", 1, None), columns=columns).filter(min_value=4)
        updated = model.update(new)
        assert updated.server_.data.titles.tolist() == ["New", "Why"]
        assert len(updated.recommend(1)) == 0

    def test_nothing(self):
        model = ra.BPR(4, 2).fit(MATRIX)
        assert_array_equal(all_scores(model.update({"user": [], "item": []})), all_scores(model))

    def test_a_rating_without_a_time_replaces_the_old_one(self):
        model = (
            ra.Baseline()
            .fit(log_of((1, "x", 5, 9000), (1, "y", 3, 9000)))
            .update(log_of((1, "x", 1)))
        )
        assert model.mean_ == 2
        assert model.update(log_of((1, "x", 4, 9500))).mean_ == 3.5

    def test_filtered_data_counts_once_and_erases_nothing(self, cinema, tmp_path):
        likes = cinema.filter(min_value=4)
        ra.BPR(4, 1).fit(likes).save(tmp_path / "model")
        model = ra.load(tmp_path / "model")
        again = model.update(likes).update(likes)
        assert_array_equal(again.item_factors_, model.item_factors_)
        assert len(again.server_.log.events) == len(cinema)
        assert ra.Baseline().fit(cinema).update(likes).mean_ == pytest.approx(cinema.values.mean())

    def test_a_dislike_waits_for_its_item(self, tmp_path):
        ra.Popular().fit(
            log_of((1, "x", 5), (1, "bad", 1)).filter(min_value=2).filter(min_value=4)
        ).save(tmp_path / "model")
        assert len(ra.load(tmp_path / "model").update(log_of((2, "bad", 5))).recommend(1)) == 0

    def test_a_binarised_log_stays_so(self, tmp_path):
        days = [
            (1, "x", 5, 1000),
            (1, "x", 4, 2000),
            (1, "y", 2, 2000),
            (1, "y", 4, 3000),
            (2, "y", 3, 3000),
        ]
        ra.Popular().fit(log_of(*days[:3]).binarize(4)).save(tmp_path / "model")
        model = ra.load(tmp_path / "model")
        for new in (
            log_of(*days[1:]),
            log_of(*days[1:]).binarize(4),
            log_of(*days[1:]).binarize(4).to_pandas(),
        ):
            assert events_of(model.update(new).server_.data) == events_of(log_of(*days).binarize(4))
        assert model.update(log_of(days[3])).predict(1, "y") == 1
        assert model.update({"user": [3], "item": ["x"], "rating": [1]}).predict(1, "x") == 1


def test_an_update_and_fold_in_respect_early_stopping(cinema):
    train, held = ra.split.by_user(cinema)
    stopped = ra.FunkSVD(16, 200, 0.02, 0.01).fit(train, held, patience=2)
    short = replace(stopped, epochs=stopped.best_epoch_).fit(train)
    assert_array_equal(stopped.recommend_for([1, 2]).score, short.recommend_for([1, 2]).score)
    for new in ra.split.random(held):
        stopped, short = stopped.update(new), short.update(new)
        assert_array_equal(stopped.item_factors_, short.item_factors_)


@pytest.mark.parametrize("weight", [1, 100])
def test_a_new_rating_without_a_weight_has_the_mean_one(weight):
    log = log_of(
        (1, "x", 5, weight), (2, "x", 5, weight), columns=("user", "item", "value", "w"), weight="w"
    )
    assert ra.Baseline().fit(log).update(log_of((3, "x", 2))).mean_ == 4

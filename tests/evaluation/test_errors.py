import math
import pickle

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

import recsys_accel as ra
from tests.conftest import log_of


@pytest.fixture(scope="module")
def model():
    """The mean is 3. Ann and item x are one above it, Bo and y one below."""
    return ra.Baseline(0).fit(
        log_of(("ann", "x", 5), ("ann", "y", 3), ("bo", "x", 3), ("bo", "y", 1))
    )


def test_by_hand_with_unknown_ids_a_zero_and_a_repeat(model):
    test = log_of(
        ("ann", "x", 1), ("ann", "x", 4), ("ann", "new", 4), ("cy", "y", 0), ("cy", "new", 3)
    )
    scores = ra.evaluate(model, test)
    assert scores == pytest.approx({"rmse": math.sqrt(5 / 4), "mae": 3 / 4})
    assert scores.counts == {
        "scored_ratings": 4,
        "unknown_user_ratings": 2,
        "unknown_item_ratings": 2,
    }
    assert scores.users.tolist() == ["ann", "cy"]
    assert scores.per_user["mae"].tolist() == [0.5, 1]
    assert pickle.loads(pickle.dumps(scores)).interval("mae") == pytest.approx(
        (0.75 - 0.49, 0.75 + 0.49), abs=1e-3
    )


def test_users_in_the_history_are_folded_in(model):
    test = log_of(("cy", "y", 1), ("cy", "new", 2), ("ann", "y", 3))
    scores = ra.evaluate(model, test, "RMSE", history=log_of(("cy", "x", 3)))
    assert scores == pytest.approx({"RMSE": 0}, abs=1e-6)
    assert scores.counts["unknown_user_ratings"] == 0


def test_both_kinds_of_metric_at_once(model):
    test = log_of(("bo", "x", 5), ("cy", "x", 5))
    scores = ra.evaluate(model, test, ["hit_rate@1", "mae"], exclude_seen=False, min_value=4)
    assert list(scores.items()) == [("hit_rate@1", 1), ("mae", 1.5)]
    np.testing.assert_array_equal(scores.per_user["hit_rate@1"], [1, np.nan])


def test_against_scikit_learn_at_the_test_times():
    train, test = ra.split.random(ra.datasets.load("cinema"))
    model, frame = ra.FunkSVD(4, 2, temporal=True).fit(train), test.to_pandas()
    found = model.predict(frame["user"], frame["item"], frame["time"], unknown="fallback")
    right = [
        measure(frame["value"], found) for measure in (root_mean_squared_error, mean_absolute_error)
    ]
    scores = ra.evaluate(model, test)
    assert list(scores.values()) == pytest.approx(right)
    low, high = scores.interval("rmse")
    assert low < scores["rmse"] < high < low + 0.03


def test_what_cannot_be_scored(model):
    with pytest.raises(ra.DataError, match="needs ratings"):
        ra.evaluate(model, log_of(("ann", "x")))
    with pytest.raises(ra.DataError, match="Nobody can be scored"):
        ra.evaluate(model, {"user": [], "item": []})
    with pytest.warns(ra.DataWarning, match="no user and no item"):
        ra.evaluate(model, log_of((1, 2, 3)))
    log = log_of((1, 1, 1), (2, 2, 2))
    with pytest.raises(ra.SettingError, match=r"only ranks.*feedback='ratings'"):
        ra.evaluate(ra.ItemKNN().fit(log), log, "rmse")


def test_a_test_part_that_was_not_held_out_is_refused():
    data = ra.datasets.generate(60, 40, 900)
    train, test = ra.split.random(data)
    model = ra.Baseline().fit(data)
    with pytest.raises(ra.DataError, match="in the training log too"):
        ra.evaluate(model, test)
    with pytest.raises(ra.DataError, match="in the training log too"):
        ra.FunkSVD(2, 2).fit(data, test)
    with pytest.raises(ra.DataError, match="in the history too"):
        ra.evaluate(ra.Baseline().fit(train), test, history=data)
    errors = model.predict(data.user_ids[data.user_codes], data.item_ids[data.item_codes])
    assert ra.evaluate(model, data)["mae"] == pytest.approx(abs(errors - data.values).mean(), 1e-5)

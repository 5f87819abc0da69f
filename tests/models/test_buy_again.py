import numpy as np
import pytest

import recsys_accel as ra
from tests.conftest import log_of
from tests.models.suite import VALUES, ModelSuite

COLUMNS = ("user", "item", "quantity", "date")
FUEL_AND_MILK = (
    (1, "fuel", 20, "2024-01-01"),
    (1, "fuel", 20, "2024-01-01"),
    (1, "fuel", 20, "2024-01-01"),
    (1, "milk", 1, "2024-01-02"),
    (1, "milk", 1, "2024-01-09"),
    (1, "vase", 1, "2024-01-03"),
    (1, "vase", -1, "2024-01-04"),
    (2, "tea", 1, "2024-01-05"),
)


class TestBuyAgain(ModelSuite):
    model_class = ra.BuyAgain
    elsewhere = ("weighted",)

    def reference_scores(self, model, values):
        return (values > 0) + np.log1p(values) + 0.001 * (VALUES > 0).mean(axis=0)

    reference_fold_in = reference_scores


@pytest.mark.parametrize(
    ("weighted", "right"), [(False, ["milk", "fuel", "tea"]), (True, ["fuel", "milk", "tea"])]
)
def test_occasions_count_and_quantities_do_not(weighted, right, tmp_path):
    log = log_of(*FUEL_AND_MILK, columns=COLUMNS)
    ra.BuyAgain(weighted=weighted).fit(log).save(tmp_path / "model")
    model = ra.load(tmp_path / "model")
    assert model.recommend(1, k=3, exclude_seen=False).item.tolist() == right
    assert model.recommend_for(log, k=3, exclude_seen=False).item.tolist()[:3] == right


def test_without_times_each_row_is_an_occasion():
    log = log_of((1, "fuel", 60), (1, "milk", 1), (1, "milk", 1), columns=COLUMNS)
    found = ra.BuyAgain().fit(log).recommend(1, exclude_seen=False)
    assert found.item.tolist() == ["milk", "fuel"]

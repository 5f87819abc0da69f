"""Explanations by hand, vectors on disk, and a warm start. Each model's suite has the rest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import recsys_accel as ra
from tests.conftest import log_of, run_python
from tests.models.suite import MATRIX, VALUES


def test_the_contributions_of_als_are_those_of_hu_koren_and_volinsky():
    model = ra.ImplicitALS(4, 3, 2.0, 3.0, "linear", solver="exact").fit(MATRIX)
    items, confidence = model.item_factors_.astype(float), 1 + 3 * VALUES[5]
    right = (
        items[9]
        @ np.linalg.inv(items.T * confidence @ items + 2 * np.eye(4))
        @ items.T
        * confidence
    )
    found = model.explain(5, 9)
    assert sorted(found.item) == np.flatnonzero(VALUES[5]).tolist()
    assert_allclose(found.contribution, right[found.item], atol=1e-5)


def test_ease_by_hand_with_titles_that_stay_text():
    data = log_of(
        (1, "a", "<b>Tea"), (1, "b", "Jam"), (2, "a", None), columns=("user", "item", "title")
    )
    model = ra.EASE(1).fit(data)
    for found in (model.explain(2, "b"), model.explain(None, "b", history=["a"])):
        assert found.to_records(titles=True) == [
            {"item": "a", "contribution": pytest.approx(1 / 3), "title": "<b>Tea"}
        ]
    assert repr(found).endswith("Score 0.3333 = contributions 0.3333")
    assert "<b>" not in found._repr_html_()
    assert model.similar_items("b").to_pandas(titles=True).to_dict("list") == {
        "query": ["b"],
        "item": ["a"],
        "score": [pytest.approx(0.5)],
        "rank": [1],
        "title": ["<b>Tea"],
    }


def test_other_terms():
    data = log_of((1, "x", 5), (1, "y", 3), (2, "x", 3), (2, "y", 1), (3, "x", 0))
    assert ra.EASE().fit(data).explain(3, "y").terms == {"popularity": 2}
    assert ra.UserKNN().fit(data).explain(1, "y").user.tolist() == [2]
    terms = ra.Baseline(0).fit(data.take(np.arange(4))).explain(1, "y").terms
    assert terms == pytest.approx({"mean": 3, "user bias": 1, "item bias": -1})


def test_what_was_never_preferred_is_like_nothing():
    model = ra.ImplicitALS(2).fit(
        log_of((1, "x", 1), (1, "y", 1), (2, "y", 1), (2, "z", -1), (3, "z", 0))
    )
    assert model.similar_items().to_pandas()[["query", "item"]].to_numpy().tolist() == [
        ["x", "y"],
        ["y", "x"],
    ]
    assert not model.user_vectors(3).vectors.any()


def test_vectors_as_parquet(tmp_path):
    model = ra.FunkSVD(3, 1).fit(ra.datasets.generate(30, 20, 200))
    model.item_vectors().save(tmp_path / "items.parquet")
    frame = pd.read_parquet(tmp_path / "items.parquet")
    assert list(frame) == ["id", "vector", "title"]
    assert frame["id"].tolist() == model.item_ids_.tolist()
    best = (np.stack(frame["vector"]) @ model.user_vectors(4).vectors[0]).argmax()
    assert frame["id"][best] == model.recommend(4, 1, exclude_seen=False).item[0]
    with pytest.raises(ra.SettingError, match="no vectors"):
        ra.EASE().fit(MATRIX).item_vectors()


def test_after_warming_up_no_request_loads_a_kernel_or_a_module(tmp_path):
    data = ra.datasets.generate(200, 100, 4000)
    rated = {"feedback": "ratings"}
    for at, model in enumerate(
        [
            ra.ImplicitALS(16),
            ra.EASE(),
            ra.BPR(16),
            ra.UserKNN(),
            ra.FunkSVD(8),
            ra.ItemKNN(similarity="pearson", **rated),
        ]
    ):
        model.fit(data).save(tmp_path / str(at))
    code = f"""
import gc, sys, numba, recsys_accel as ra
from pathlib import Path
def loaded():
    kernels = [one for one in gc.get_objects() if isinstance(one, numba.core.dispatcher.Dispatcher)]
    return sum(len(one.signatures) for one in kernels), set(sys.modules)
for path in sorted(Path({str(tmp_path)!r}).iterdir()):
    model = ra.load(path).warm_up()
    before = loaded()
    model.recommend([3, 999], 50, False, exclude=[1], unknown="fallback").to_records()
    model.recommend(7), model.recommend_for([5, 6], 3), model.predict(1, 2), model.explain(9, 9)
    model.similar_items([1, 2], 3, candidates=[4, 5]), model.similar_users(4)
    model.recommend_for({{"user": [1], "item": [2], "rating": [3]}})
    print(loaded()[0] - before[0], *loaded()[1] - before[1])
"""
    assert run_python(code).split() == ["0"] * 6

"""Logs with one vast dimension. Each model serves them, or refuses them by name."""

from functools import cache

import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.models.names import MODELS

SMALL = {"factors": 4, "epochs": 2, "neighbors": 3}


@cache
def log(shape):
    rng = np.random.default_rng(0)
    users, items = {
        "busy user": (np.zeros(10**6, int), np.arange(10**6)),
        "common item": (np.arange(600_000), np.zeros(600_000, int)),
        "long catalogue": (np.arange(2 * 10**6) // 20, np.arange(2 * 10**6)),
    }[shape]
    users, items = (np.r_[one, rng.integers(300, size=9000)] for one in (users, items))
    return ra.Interactions.from_frame(
        {"user": users, "item": items, "value": rng.integers(1, 6, len(users))}
    )


REFUSED = {
    ("busy user", "ease"): "EASE on 1,000,000 items needs",
    ("long catalogue", "ease"): "EASE on 2,000,000 items needs",
    ("busy user", "item-knn"): "One user has 1,000,000 items",
    ("common item", "user-knn"): "One item has 600,000 users",
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", ["busy user", "common item", "long catalogue"])
def test_every_model(shape, name):
    data, model = log(shape), MODELS[name]()
    model.set_params(**{key: one for key, one in SMALL.items() if key in model.get_params()})
    if (shape, name) in REFUSED:
        with pytest.raises(ra.TooLargeError, match=REFUSED[shape, name]):
            model.fit(data)
        return
    found = model.fit(data).recommend([0, 7], 5, exclude_seen=False)
    scores = found.score if model.feedback == "implicit" else found.score.clip(1, 5)
    assert len(found) == 10
    np.testing.assert_allclose(model.predict(found.user, found.item), scores, 1e-4, 1e-6)
    own = data.take(data.user_codes == 0)
    folded = model.recommend_for(own, 5)
    assert len(folded) == min(5, len(data.items) - len(own.items))
    assert np.isfinite(folded.score).all()
    assert not np.isin(folded.item, own.item_ids).any()

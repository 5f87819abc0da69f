"""``threads`` holds for all of a model's work, the sorting of its log included."""

import numpy as np
import pytest

import recsys_accel as ra
from recsys_accel.backends import threads


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    columns = {"user": 3000, "item": 900, "value": 5}
    return ra.Interactions.from_frame(
        {name: 1 + rng.integers(count, size=1_100_000) for name, count in columns.items()}
    )


@pytest.mark.parametrize("place", [{"device": "gpu"}, {"devices": "all"}, {"backend": "jax"}])
def test_it_reaches_every_backend(any_cupy, place):
    model = ra.ImplicitALS(2, 1, threads=3, **place).fit(ra.datasets.generate(20, 10, 60))
    assert model.server_.backend.threads == 3


@pytest.mark.parametrize(
    "model",
    [ra.ImplicitALS(16, 1, threads=1), ra.FunkSVD(16, 1, implicit=True, threads=1)],
    ids=["als", "svd++"],
)
def test_one_thread_asks_for_no_other(log, model, monkeypatch, tmp_path):
    matrix = log.to_sparse()
    monkeypatch.setattr(threads, "_pool", lambda _: pytest.fail("A second thread was asked for."))
    model.fit(matrix)
    model.fit(log).update(log, epochs=1).save(tmp_path / "a.model")
    opened = ra.load(tmp_path / "a.model", threads=1)
    assert len(opened.recommend_for(log, k=100)) == 300_000
    assert len(opened.predict(np.ones(100_000, int), 1)) == 100_000

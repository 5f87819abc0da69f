import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import recsys_accel as ra
from tests import reference
from tests.models.suite import MATRIX, VALUES, RankingModelSuite, positive


def similarities(model, rows, new=None):
    """All of them, from ``new`` rows, or from each of ``rows`` to the others."""
    rows, left = (
        np.asarray(one if model.weighted else one > 0, float)
        for one in (rows, rows if new is None else new)
    )
    if model.similarity == "bm25":
        counts = (rows > 0).sum(axis=0)
        rarity = np.log(1 + (len(rows) - counts + 0.5) / (counts + 0.5))
        rarity /= (rarity * counts).sum() / counts.sum()
        mean = rows.sum(axis=1).mean()
        damping = [1.2 * (0.25 + 0.75 * one.sum(1)[:, None] / mean) for one in (rows, left)]
        rows, left = (
            rarity * (1 + d) * one / (one + d) for one, d in zip((rows, left), damping, strict=True)
        )
    products, a, b = left @ rows.T, (left**2).sum(axis=1)[:, None], (rows**2).sum(axis=1)
    below = (a + b - products if model.similarity == "jaccard" else np.sqrt(a * b)) + (
        20 if model.shrinkage == "auto" else model.shrinkage
    )
    found = products / np.maximum(below, 1e-30)
    return found - np.diag(found.diagonal()) if new is None else found


def weights(model, rows, new=None):
    found = similarities(model, rows, new)
    found *= np.argsort(np.argsort(-found.round(9), kind="stable")) < model.neighbors
    return found / np.maximum(found.sum(axis=1, keepdims=True), 1e-30) if model.normalize else found


class TestItemKNN(RankingModelSuite):
    model_class = ra.ItemKNN
    settings = (("neighbors", 5), ("shrinkage", 2.0))
    elsewhere = ("feedback", "center", "amplification", "damping")
    changes = (
        ("neighbors", 6),
        ("similarity", "jaccard"),
        ("similarity", "bm25"),
        ("shrinkage", 9.0),
        ("normalize", False),
        ("weighted", True),
    )

    def reference_similarity(self, model, side):
        return positive(similarities(model, VALUES.T if side == "item" else VALUES))

    def reference_scores(self, model, values):
        return (values > 0) @ weights(model, VALUES.T)

    reference_fold_in = reference_scores


class TestUserKNN(TestItemKNN):
    model_class = ra.UserKNN

    def reference_scores(self, model, values):
        return weights(model, VALUES) @ (VALUES > 0)

    def reference_fold_in(self, model, values):
        return weights(model, VALUES, values) @ (VALUES > 0)


@pytest.mark.parametrize("similarity", ["cosine", "jaccard", "bm25"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("density", [0.005, 0.1])
def test_the_nearest_are_kept_across_blocks(backend, similarity, weighted, density, monkeypatch):
    monkeypatch.setattr("recsys_accel.models.knn._BLOCK_ROWS", 256)
    matrix = reference.random_matrix(200, 512, density)
    model = ra.ItemKNN(7, similarity, 0.0, False, weighted, backend=backend).fit(matrix)
    found, right = model.similarities_.toarray(), similarities(model, matrix.toarray().T)
    assert_allclose(found, np.where(found > 0, right, 0), atol=1e-5)
    assert_allclose(np.sort(found)[:, -8:], np.sort(right)[:, -8:] * (np.arange(8) > 0), atol=1e-5)


def test_new_users_are_weighed_by_the_training_statistics(backend):
    model = ra.UserKNN(4, "bm25", weighted=True, backend=backend).fit(MATRIX)
    new = reference.random_matrix(3, 23, 0.4, seed=3)
    found = model.recommend_for(new, exclude_seen=False)
    assert_allclose(
        found.score,
        (weights(model, VALUES, new.toarray()) @ VALUES)[found.user, found.item],
        atol=1e-5,
    )


def test_200_cooccurrences_do_not_wrap(backend):
    model = ra.ItemKNN(shrinkage=200, normalize=False, backend=backend)
    assert_allclose(
        model.fit(sparse.csr_array(np.ones((200, 2), np.int8))).similarities_.toarray(),
        [[0, 0.5], [0.5, 0]],
        rtol=1e-6,
    )


def test_150_000_users_go_in_blocks():
    model = ra.UserKNN(5).fit(ra.datasets.generate(150_000, 50_000, 200_000))
    assert np.diff(model.similarities_.indptr).max() == 5


def test_keeping_all_pairs_of_many_users_is_refused():
    with pytest.raises(ra.TooLargeError, match="Lower neighbors"):
        ra.UserKNN(10**6).fit(sparse.eye_array(10**6, 3))


@pytest.mark.parametrize(
    ("name", "value"), [("neighbors", 0), ("similarity", "l2"), ("shrinkage", -1)]
)
def test_impossible_settings(name, value):
    with pytest.raises(ra.SettingError, match=f"^{name} must"):
        ra.ItemKNN(**{name: value}).fit(MATRIX)

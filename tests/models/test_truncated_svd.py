import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import recsys_accel as ra
from tests import reference
from tests.models.suite import MATRIX, VALUES, RankingModelSuite, all_scores, cosines


class TestTruncatedSVD(RankingModelSuite):
    model_class = ra.TruncatedSVD
    settings = (("factors", 5),)
    elsewhere = ("feedback", "imputation")
    changes = (("factors", 6), ("weighted", True))

    def reference_similarity(self, model, side):
        return cosines(
            model.user_factors_ if side == "user" else model.item_factors_ * model.singular_values_
        )

    def reference_scores(self, model, values):
        axes = np.linalg.svd(VALUES > 0)[2][:5]
        return (values > 0) @ axes.T @ axes

    reference_fold_in = reference_scores


@pytest.fixture(scope="module")
def cinema():
    matrix = ra.datasets.load().to_sparse()
    return matrix, np.linalg.svd(matrix.toarray() > 0, full_matrices=False)


def test_it_settles_on_the_exact_decomposition(backend, cinema):
    matrix, (left, singular, right) = cinema
    quick, settled = (
        ra.TruncatedSVD(20, epochs, backend=backend).fit(matrix) for epochs in (6, 40)
    )
    assert_allclose(quick.singular_values_, singular[:20], rtol=0.01)
    assert_allclose(settled.singular_values_, singular[:20], rtol=1e-5)
    assert_allclose(
        settled.user_factors_ @ settled.item_factors_.T,
        left[:, :20] * singular[:20] @ right[:20],
        atol=1e-3,
    )
    assert_allclose(quick.item_factors_.T @ quick.item_factors_, np.eye(20), atol=1e-4)
    on_numpy = ra.TruncatedSVD(20, 6).fit(matrix)
    assert_allclose(quick.predict(5, range(1200)), on_numpy.predict(5, range(1200)), atol=1e-3)
    assert quick.history_["captured"][-1] == pytest.approx(
        (quick.singular_values_**2).sum(), rel=1e-5
    )


@pytest.mark.parametrize("transpose", [False, True])
def test_components_beyond_the_rank_are_zero(backend, transpose):
    values = np.tile(VALUES[:3], (4, 1)).T if transpose else np.tile(VALUES[:3], (4, 1))
    model = ra.TruncatedSVD(40, weighted=True, backend=backend).fit(sparse.csr_array(values))
    assert_allclose(model.singular_values_[:3], np.linalg.svd(values)[1][:3], rtol=1e-5)
    assert not model.singular_values_[3:].any()
    assert not model.item_factors_[:, 3:].any()
    assert_allclose(model.user_factors_ @ model.item_factors_.T, values, atol=1e-3)


def test_the_scale_of_the_values_is_harmless(backend):
    small, large = (
        ra.TruncatedSVD(5, weighted=True, backend=backend).fit(MATRIX * scale) for scale in (1, 1e7)
    )
    assert_allclose(all_scores(large) / 1e7, all_scores(small), atol=1e-3)


@pytest.mark.parametrize("outlier", [3e4, 1e7])
def test_one_huge_play_count_does_not_erase_the_other_components(backend, outlier):
    values = reference.random_matrix(400, 300, 0.05).toarray()
    values[0, 0] = outlier
    model = ra.TruncatedSVD(8, weighted=True, backend=backend).fit(sparse.csr_array(values))
    assert_allclose(model.singular_values_, np.linalg.svd(values)[1][:8], rtol=1e-4)


@pytest.mark.parametrize("copies", [1, 100])
def test_the_default_ranks_a_matrix_that_it_could_reproduce(copies):
    liked = [[0], [0, 1], [0, 1], [0, 1], [4, 5], [4, 5], [2, 3]] * copies
    pairs = [(user, item) for user, items in enumerate(liked) for item in items]
    found = ra.TruncatedSVD().fit(dict(zip(("user", "item"), np.transpose(pairs), strict=True)))
    best = found.recommend(0, k=2)
    assert best.item[0] == 1
    # The leading eigenvector of [[4, 3], [3, 3]] has entries whose product is 3 / sqrt(37).
    assert_allclose(best.score, [3 / 37**0.5, 0], atol=1e-5)

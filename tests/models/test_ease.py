import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import recsys_accel as ra
from tests import reference
from tests.models.suite import MATRIX, VALUES, RankingModelSuite, cosines, positive


def closed_form(matrix, ridge):
    matrix = sparse.csr_array(matrix).astype(float)
    inverse = np.linalg.inv((matrix.T @ matrix).toarray() + ridge * np.eye(matrix.shape[1]))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


class TestEASE(RankingModelSuite):
    model_class = ra.EASE
    settings = (("regularization", 5.0),)
    changes = (("regularization", 9.0), ("neighbors", 3), ("weighted", True))
    large = (60_000, 2000, 200_000)

    def reference_similarity(self, model, side):
        if side == "user":
            return positive(cosines(VALUES > 0))
        return positive(self.reference_fold_in(model, np.eye(23)))

    def reference_scores(self, model, values):
        return (values > 0) @ closed_form(VALUES > 0, 5)

    reference_fold_in = reference_scores


class TestPrunedEASE(TestEASE):
    settings = (("regularization", 5.0), ("neighbors", 6))

    def reference_scores(self, model, values):
        weights = closed_form(VALUES > 0, 5)
        return (values > 0) @ (weights * (np.abs(weights) >= np.sort(np.abs(weights))[:, -6, None]))

    reference_fold_in = reference_scores


def test_by_hand(backend):
    model = ra.EASE(1, backend=backend).fit(sparse.csr_array([[1, 1], [1, 0]]))
    assert_allclose(model.weights_, [[0, 1 / 3], [1 / 2, 0]], rtol=1e-6)


@pytest.mark.parametrize("shape", [(900, 600), (300, 600)], ids=["item side", "user side"])
@pytest.mark.parametrize("weighted", [False, True])
def test_several_blocks_on_either_side(backend, shape, weighted):
    matrix = reference.random_matrix(*shape, 0.05)
    model = ra.EASE(20, weighted=weighted, backend=backend).fit(matrix)
    assert model.weights_.dtype == np.float32
    assert not model.weights_.diagonal().any()
    assert_allclose(model.weights_, closed_form(matrix if weighted else matrix > 0, 20), atol=1e-5)


@pytest.mark.parametrize("ridge", [1e-3, 1, 100])
def test_a_million_users_and_duplicate_items(backend, ridge):
    columns = np.random.default_rng(0).random((1_000_000, 4)) < [0.9, 0.3, 0.1, 0.01]
    matrix = sparse.csr_array(columns[:, [0, 0, 1, 1, 2, 3]])
    assert_allclose(
        ra.EASE(ridge, backend=backend).fit(matrix).weights_, closed_form(matrix, ridge), atol=1e-4
    )


def test_a_small_penalty_on_the_user_side(backend):
    matrix = sparse.csr_array(np.hstack([np.eye(23), VALUES.T > 0])[[0, *range(23)]])
    assert_allclose(
        ra.EASE(1e-4, backend=backend).fit(matrix).weights_, closed_form(matrix, 1e-4), atol=1e-4
    )


def test_a_huge_value_falls_back_to_the_item_side(backend):
    values = VALUES.T.copy()
    values[0, 0] = 1e7
    model = ra.EASE(10, weighted=True, backend=backend).fit(sparse.csr_array(values))
    assert_allclose(model.weights_, closed_form(values, 10), rtol=1e-4, atol=1e-5)


def test_a_penalty_below_float64_is_refused(backend):
    with pytest.raises(ra.SettingError, match="regularization=1e-20"):
        ra.EASE(1e-20, backend=backend).fit(MATRIX[:, [0, 0, 1]])


def test_a_catalogue_that_cannot_fit_is_refused_before_any_work(backend):
    with pytest.raises(
        ra.TooLargeError, match=r"2,000,000 items needs 16,800.0 GB.*min_item_count"
    ):
        ra.EASE(backend=backend).fit(sparse.eye_array(3, 2_000_000))


def test_the_fit_holds_one_matrix():
    data = ra.datasets.generate(5000, 4000, 50_000)
    ra.EASE().fit(MATRIX)
    tracemalloc.start()
    ra.EASE(threads=1).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * 4 * 4000**2


@pytest.mark.parametrize(
    ("name", "value"), [("regularization", 0), ("neighbors", 0), ("weighted", "yes")]
)
def test_impossible_settings(name, value):
    with pytest.raises(ra.SettingError, match=f"^{name} must"):
        ra.EASE(**{name: value}).fit(MATRIX)


def test_the_automatic_penalty_survives_values_whose_squares_float32_cannot_hold():
    matrix = ra.datasets.generate(40, 20, 300).to_sparse()
    usual, tiny = (ra.EASE(weighted=True).fit(matrix * unit) for unit in (1, 1e-25))
    assert tiny.regularization_ == pytest.approx(1e-50 * usual.regularization_, rel=1e-6, abs=0)

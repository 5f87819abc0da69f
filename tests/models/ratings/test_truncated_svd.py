import numpy as np
import pytest
from numpy.testing import assert_allclose

import recsys_accel as ra
from tests.models.ratings.suite import MEAN, RATED, RatingModelSuite, new_biases
from tests.models.suite import MATRIX, VALUES, cosines


def approximate(imputed, rank, values=VALUES, training=None):
    """Project the residuals of ``values`` on the leading axes of the training residuals."""
    axes = np.linalg.svd(RATED * (VALUES - (imputed if training is None else training)))[2][:rank]
    return imputed + (values != 0) * (values - imputed) @ axes.T @ axes


class TestTruncatedSVD(RatingModelSuite):
    model_class = ra.TruncatedSVD
    settings = (("feedback", "ratings"), ("factors", 3))
    changes = (("factors", 4), ("imputation", "user-mean"))
    elsewhere = ("feedback", "weighted")

    def reference_similarity(self, model, side):
        return cosines(
            model.user_factors_ if side == "user" else model.item_factors_ * model.singular_values_
        )

    def reference_scores(self, model, values):
        return approximate(MEAN + model.user_biases_[:, None] + model.item_biases_, 3)

    def reference_fold_in(self, model, values):
        new, old = (
            MEAN + users[:, None] + model.item_biases_
            for users in (new_biases(model, values), model.user_biases_)
        )
        return approximate(new, 3, values, old)


@pytest.mark.parametrize(
    ("imputation", "imputed"),
    [
        ("zero", 0),
        ("global-mean", MEAN),
        ("user-mean", (VALUES.sum(1) / RATED.sum(1))[:, None]),
        ("item-mean", VALUES.sum(0) / RATED.sum(0)),
    ],
)
def test_imputations(backend, imputation, imputed):
    model = ra.TruncatedSVD(3, feedback="ratings", imputation=imputation, backend=backend).fit(
        MATRIX
    )
    for found in (model.recommend(k=23), model.recommend_for(MATRIX, k=23)):
        assert_allclose(found.score, approximate(imputed, 3)[found.user, found.item], atol=1e-4)
    assert_allclose(
        model.singular_values_, np.linalg.svd(RATED * (VALUES - imputed))[1][:3], rtol=1e-4
    )

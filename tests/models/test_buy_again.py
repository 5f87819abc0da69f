import numpy as np

import recsys_accel as ra
from tests.models.suite import VALUES, ModelSuite


class TestBuyAgain(ModelSuite):
    model_class = ra.BuyAgain

    def reference_scores(self, model, values):
        return (values > 0) + np.log1p(values) + 0.001 * (VALUES > 0).mean(axis=0)

    reference_fold_in = reference_scores

import numpy as np
from scipy import sparse

import recsys_accel as ra
from tests.conftest import log_of
from tests.models.suite import VALUES, RankingModelSuite


class TestPopular(RankingModelSuite):
    model_class = ra.Popular

    def reference_scores(self, model, values):
        return np.tile((VALUES > 0).sum(axis=0, dtype=float), (len(values), 1))

    reference_fold_in = reference_scores


def test_counts_distinct_users_not_values():
    model = ra.Popular().fit(log_of((1, "x", 900), (1, "x", 900), (2, "y", 1), (3, "y", 1)))
    assert model.predict(1, ["x", "y"]).tolist() == [1, 2]


def test_small_integers_do_not_wrap():
    assert ra.Popular().fit(sparse.csr_array(np.ones((200, 3), np.int8))).predict(0, 0) == [200]

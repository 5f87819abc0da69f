"""Every metric against other libraries, or by hand."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import recsys_accel as ra
from tests import reference
from tests.conftest import log_of, run_python
from tests.models.suite import MATRIX, VALUES, all_scores, lists

TEST = (reference.random_matrix(37, 23, 0.3, seed=9).toarray() > 0) & (VALUES == 0)


@pytest.mark.skipif(not find_spec("ranx"), reason="ranx is not installed")
def test_against_ranx(tmp_path):
    model = ra.EASE().fit(MATRIX)
    names = [f"{name}@5" for name in ("precision", "recall", "ndcg", "hit_rate", "map", "mrr")]
    relevant = {
        str(user): dict.fromkeys(map(str, np.flatnonzero(row)), 1)
        for user, row in enumerate(TEST)
        if row.any()
    }
    ranked = {
        str(user): {str(item): -float(at) for at, item in enumerate(items)}
        for user, items in lists(model.recommend(list(map(int, relevant)), k=8)).items()
    }
    code = f"from ranx import *; found = evaluate(Qrels({relevant}), Run({ranked}), {names})\n"
    code += "import json; print(json.dumps(found))"
    # Compiling ranx would take a minute, and importing it makes folders.
    right = json.loads(run_python(code, NUMBA_DISABLE_JIT="1", IR_DATASETS_HOME=str(tmp_path)))
    assert ra.evaluate(model, sparse.csr_array(TEST), names) == pytest.approx(right)


@pytest.mark.parametrize(
    "model",
    [ra.Popular(), ra.EASE(), ra.ItemKNN(3), ra.Baseline(), ra.ItemKNN(feedback="ratings")],
    ids=repr,
)
@pytest.mark.parametrize("some", [False, True])
def test_auc_against_scikit_learn(model, some, backend):
    model = model.set_params(backend=backend).fit(MATRIX)
    offered = (VALUES == 0) & (TEST | (np.arange(23) % 3 > 0) | (not some))
    scores = ra.evaluate(
        model, sparse.csr_array(TEST), "auc", candidates=sparse.csr_array(offered) if some else None
    )
    right = [
        roc_auc_score(TEST[user, offered[user]], all_scores(model)[user, offered[user]])
        for user in scores.users
    ]
    assert scores.per_user["auc"] == pytest.approx(right)


def test_auc_coverage_and_novelty_by_hand():
    events = [(user, item) for item, users in enumerate(("abcd", "ab", "a", "a")) for user in users]
    model = ra.Popular().fit(log_of(*events))
    scores = ra.evaluate(
        model, log_of(("c", 2), ("c", 99), ("b", 2), ("b", 3)), ["auc", "coverage@1", "novelty@2"]
    )
    # For c, item 2 loses to 1 and ties with 3, and the unknown item loses to both. b has no other.
    assert scores == pytest.approx(
        {"auc": 0.25 / 2, "coverage@1": 2 / 4, "novelty@2": (1.5 + 2) / 2}
    )
    with pytest.raises(ra.SettingError, match="no interval"):
        scores.interval("coverage@1")


def test_a_paired_difference():
    first, second = (
        ra.evaluate(one.fit(MATRIX), sparse.csr_array(TEST)) for one in (ra.EASE(), ra.Popular())
    )
    gaps = first.per_user["ndcg@10"] - second.per_user["ndcg@10"]
    right = (gaps.mean(), *stats.norm.interval(0.9, gaps.mean(), stats.sem(gaps)))
    assert first.difference(second, "ndcg@10", 0.9) == pytest.approx(right)
    fewer = ra.evaluate(ra.Popular().fit(MATRIX), sparse.csr_array(TEST[:9]))
    with pytest.raises(ra.SettingError, match="same users"):
        first.difference(fewer, "ndcg@10")


def test_the_interval_of_rmse_is_that_of_a_bootstrap_over_users():
    train, test = ra.split.random(ra.datasets.load("cinema"))
    scores = ra.evaluate(ra.Baseline().fit(train), test)
    counts = np.bincount(test.user_codes)
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    errors = np.sqrt((scores.per_user["rmse"] ** 2 * counts)[draws].sum(1) / counts[draws].sum(1))
    assert scores.interval("rmse") == pytest.approx(np.quantile(errors, [0.025, 0.975]), abs=7e-4)

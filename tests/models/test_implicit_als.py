import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import recsys_accel as ra
from recsys_accel.models.factors.bases import diagonalizing
from tests.models.suite import MATRIX, VALUES, RankingModelSuite, all_scores
from tests.reference import AlsObjective


class TestImplicitALS(RankingModelSuite):
    model_class = ra.ImplicitALS
    settings = (("factors", 6), ("epochs", 4), ("regularization", 3.0))
    changes = (
        ("factors", 7),
        ("epochs", 5),
        ("regularization", 6.0),
        ("alpha", 2.0),
        ("confidence", "linear"),
        ("frequency_scaling", 0.2),
        ("solver", "exact"),
        ("cg_steps", 1),
        ("seed", 1),
    )

    def reference_scores(self, model, values):
        return model.user_factors_.astype(float) @ model.item_factors_.T

    def reference_fold_in(self, model, values):
        return AlsObjective(values, model).best_users(model.item_factors_) @ model.item_factors_.T


@pytest.mark.parametrize("solver", ["cg", "exact"])
@pytest.mark.parametrize(("confidence", "scaling"), [("log", 0), ("linear", 0.5), ("log", 1)])
def test_the_history_is_the_falling_loss_over_all_pairs(backend, solver, confidence, scaling):
    model = ra.ImplicitALS(
        6, 8, confidence=confidence, frequency_scaling=scaling, solver=solver, backend=backend
    )
    losses = model.fit(MATRIX).history_["loss"]
    right = AlsObjective(VALUES, model).loss(model.user_factors_, model.item_factors_)
    assert_allclose(losses[-1], right, rtol=1e-5)
    assert (np.diff(losses) < 0).all()
    assert model.history_["epoch"] == list(range(1, 9))


@pytest.mark.parametrize("solver", ["cg", "exact"])
def test_it_converges_to_the_normal_equations_of_both_sides(backend, solver):
    model = ra.ImplicitALS(6, 200, 0.2, frequency_scaling=1, solver=solver, backend=backend).fit(
        MATRIX
    )
    objective = AlsObjective(VALUES, model)
    assert np.abs(model.user_factors_).max() > 0.1
    assert_allclose(model.user_factors_, objective.best_users(model.item_factors_), atol=1e-4)
    assert_allclose(model.item_factors_, objective.best_items(model.user_factors_), atol=5e-4)


def test_with_equal_confidence_it_is_the_soft_thresholded_svd(backend):
    model = ra.ImplicitALS(6, 150, regularization=1.5, alpha=0, backend=backend).fit(MATRIX)
    left, singular, right = np.linalg.svd(VALUES > 0)
    assert_allclose(all_scores(model), left[:, :6] * (singular[:6] - 1.5) @ right[:6], atol=1e-3)


@pytest.mark.parametrize("solver", ["cg", "exact"])
@pytest.mark.parametrize("regularization", ["auto", 0.01, 0])
def test_identity_with_more_factors_than_rows(backend, solver, regularization):
    model = ra.ImplicitALS(8, 100, regularization, solver=solver, backend=backend)
    scores = all_scores(model.fit(sparse.eye_array(4)))
    assert_allclose(scores, np.eye(4) * (0.5 if regularization == "auto" else 1), atol=0.01)


@pytest.mark.parametrize("scale", [1, 300_000])
def test_defaults_find_a_checkerboard_in_clicks_and_in_play_counts(backend, scale):
    board = np.add.outer(np.arange(50), np.arange(40)) % 2 == 0
    missing = np.arange(50) % 40
    counts = board * np.ceil(scale ** np.random.default_rng(0).random(board.shape))
    counts[np.arange(50), missing] = 0
    model = ra.ImplicitALS(backend=backend).fit(sparse.csr_array(counts))
    assert model.recommend(k=1).item.tolist() == missing.tolist()


@pytest.mark.parametrize("solver", ["cg", "exact"])
def test_linear_confidence_in_the_millions_still_descends(backend, solver):
    plays = sparse.csr_array(np.where(VALUES > 0, 5.0**VALUES, 0))
    model = ra.ImplicitALS(6, 10, 1.0, 40, "linear", solver=solver, backend=backend).fit(plays)
    loss = AlsObjective(plays.toarray(), model).loss(model.user_factors_, model.item_factors_)
    assert_allclose(model.history_["loss"][-1], loss, rtol=0.01)
    assert (np.diff(model.history_["loss"]) < 0).all()


def test_a_penalty_that_erases_everything_stays_finite(backend):
    model = ra.ImplicitALS(6, 40, 1e6, backend=backend).fit(MATRIX)
    assert np.abs(all_scores(model)).max() < 1e-12


@pytest.mark.parametrize("value", [1e30, 1e38])
def test_overflow_names_the_setting(backend, value):
    with pytest.raises(ra.SettingError, match=r"alpha=8\.0 and confidence='linear'"):
        ra.ImplicitALS(6, 4, 3.0, confidence="linear", backend=backend).fit(MATRIX * value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("factors", 0),
        ("factors", 2.5),
        ("factors", 10**9),
        ("epochs", -1),
        ("epochs", True),
        ("regularization", -1),
        ("regularization", "strong"),
        ("alpha", float("nan")),
        ("confidence", "square"),
        ("frequency_scaling", 2),
        ("solver", "lu"),
        ("cg_steps", 0),
        ("seed", -1),
        ("progress", "yes"),
    ],
)
def test_impossible_settings(name, value):
    with pytest.raises(ra.SettingError, match=f"^{name} must"):
        ra.ImplicitALS(**{name: value}).fit(MATRIX)


def test_balancing_keeps_the_scores_and_minimises_the_penalty():
    rng = np.random.default_rng(0)
    users, items = rng.normal(size=(30, 4)) * [9, 5, 3, 1], rng.normal(size=(20, 4)) / 7
    basis = diagonalizing(users.T @ users, (users.T @ users, items.T @ items))
    new_users, new_items = users @ basis.for_fixed, items @ basis.for_moving
    assert_allclose(new_users @ new_items.T, users @ items.T, atol=1e-5)
    assert_allclose(new_users.T @ new_users, np.diag(basis.spectrum), atol=1e-4)
    least = 2 * np.linalg.norm(users @ items.T, "nuc")
    assert_allclose((new_users**2).sum() + (new_items**2).sum(), least, rtol=1e-5)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_progress_stays_out_of_logs_unless_asked(capsys, progress, shown):
    pytest.importorskip("ipykernel")  # As running a report does. That makes no notebook of this.

    ra.ImplicitALS(4, 3, progress=progress).fit(MATRIX)
    printed = capsys.readouterr()
    assert (printed.out, "3/3" in printed.err) == ("", shown)

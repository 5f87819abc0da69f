from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import recsys_accel as ra
from tests import reference
from tests.conftest import log_of
from tests.models.ratings.suite import MEAN, RatingModelSuite, new_biases
from tests.models.suite import MATRIX, VALUES, all_scores, positive


def weights(model, left, right, own):
    """Compare rows of residuals, in which NaN is missing, and keep each left one's nearest."""
    found = np.zeros((len(left), len(right)))
    for (row, column), _ in np.ndenumerate(found):
        a, b = left[row], right[column]
        both = ~np.isnan(a + b)
        product, count = a[both] @ b[both], both.sum()
        if (own and row == column) or product <= 1e-12:
            continue
        if model.similarity == "cosine":
            found[row, column] = product / (
                np.sqrt(np.nansum(a**2) * np.nansum(b**2)) + model.shrinkage
            )
        else:
            norms = np.linalg.norm(a[both]) * np.linalg.norm(b[both])
            found[row, column] = product / norms * (count - 1) / (count - 1 + model.shrinkage)
    found *= np.argsort(np.argsort(-found.round(9), kind="stable")) < model.neighbors
    return found**model.amplification


def centred(model, values, new, training):
    """Return the centres and the standardised residuals of dense ratings."""
    missing, of_items = np.where(values != 0, values, np.nan), isinstance(model, ra.ItemKNN)
    if model.center == "baseline":
        users = new_biases(model, values) if new else model.user_biases_
        centres = MEAN + users[:, None] + model.item_biases_
    elif of_items:
        centres = 0 * values + training.sum(0) / (training != 0).sum(0)
    else:
        centres = 0 * values + np.nanmean(missing, 1, keepdims=True)
    return centres, (missing - centres) / training[training != 0].std()


def votes(model, values, new=False, training=VALUES):
    """Return the scores, and the numbers of voters."""
    trained = centred(model, training, False, training)[1]
    centres, rest = centred(model, values, new, training)
    if isinstance(model, ra.ItemKNN):
        near = weights(model, trained.T, trained.T, own=True).T
        sums = [np.nan_to_num(rest) @ near, (values != 0) @ near, 1 * (values != 0) @ (near > 0)]
    else:
        near = weights(model, rest, trained, own=not new)
        sums = [
            near @ np.nan_to_num(trained),
            near @ (training != 0),
            1 * (near > 0) @ (training != 0),
        ]
    shifts = sums[0] / (sums[1] + model.damping**model.amplification + 1e-300)
    return centres + training[training != 0].std() * shifts, sums[2]


class TestItemKNN(RatingModelSuite):
    model_class = ra.ItemKNN
    settings = (("feedback", "ratings"), ("neighbors", 5), ("shrinkage", 2.0))
    changes = (
        ("neighbors", 6),
        ("similarity", "pearson"),
        ("shrinkage", 9.0),
        ("center", "mean"),
        ("amplification", 1),
        ("damping", 0),
    )
    elsewhere = ("feedback", "normalize", "weighted")

    def reference_similarity(self, model, side):
        rest = centred(model, VALUES, False, VALUES)[1]
        rows = rest.T if side == "item" else rest
        return positive(
            weights(replace(model, neighbors=99, amplification=1), rows, rows, own=True)
        )

    def reference_scores(self, model, values):
        return votes(model, values)[0]

    def reference_fold_in(self, model, values):
        return votes(model, values, new=True)[0]


class TestUserKNN(TestItemKNN):
    model_class = ra.UserKNN
    settings = (*TestItemKNN.settings, ("similarity", "pearson"))
    changes = (*TestItemKNN.changes[2:], ("neighbors", 6), ("similarity", "cosine"))


@pytest.mark.parametrize("model_class", [ra.ItemKNN, ra.UserKNN])
@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
@pytest.mark.parametrize("center", ["baseline", "mean"])
def test_every_kind_and_its_support(backend, model_class, similarity, center):
    model = model_class(
        40, similarity, 3.0, feedback="ratings", center=center, backend=backend
    ).fit(MATRIX)
    scores, voters = votes(model, VALUES)
    assert_allclose(all_scores(model), scores.clip(1, 8), atol=1e-4)
    users, items = np.indices(VALUES.shape).reshape(2, -1)
    assert_array_equal(model.support(users, items), voters.ravel())
    new = reference.random_matrix(6, 23, 0.4, seed=5)
    found = model.recommend_for(new, k=23)
    assert_allclose(
        found.score, votes(model, new.toarray(), new=True)[0][found.user, found.item], atol=1e-4
    )


def test_sparse_rows_have_no_negative_neighbours_across_blocks(backend, monkeypatch):
    monkeypatch.setattr("recsys_accel.models.knn._BLOCK_ROWS", 64)
    values = reference.random_matrix(150, 300, 0.015).toarray()
    values = values[values.any(1)]
    model = ra.UserKNN(shrinkage=1.0, feedback="ratings", center="mean", backend=backend)
    model.fit(ra.Interactions.from_sparse(sparse.csr_array(values)))
    rest = centred(model, values, False, values)[1]
    assert_allclose(model.similarities_.toarray() ** 2, weights(model, rest, rest, True), atol=1e-5)
    assert model.similarities_.data.min() > 0


def test_by_hand_and_where_no_neighbour_covers(backend):
    data = log_of(
        ("ann", "x", 5),
        ("ann", "y", 3),
        ("bo", "x", 4),
        ("bo", "y", 1),
        ("bo", "z", 1),
        ("cy", "x", 1),
        ("cy", "y", 5),
        ("cy", "w", 3),
    )
    model = ra.UserKNN(
        9, "pearson", 0, feedback="ratings", center="mean", damping=0, backend=backend
    ).fit(data)
    # Bo agrees with Ann, and has z one under his mean. Cy, the only one with w, disagrees.
    assert_allclose(model.predict("ann", ["z", "w"]), [4 - 1, 4], atol=1e-5)
    assert model.support(["ann", "ann", "new"], ["z", "w", "z"], unknown="fallback").tolist() == [
        1,
        0,
        0,
    ]
    assert (
        ra.evaluate(model, log_of(("ann", "z", 3), ("ann", "w", 3))).counts["uncovered_ratings"]
        == 1
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ra.ItemKNN(similarity="pearson"), "feedback='implicit', similarity"),
        (ra.ItemKNN(similarity="bm25", feedback="ratings"), "'cosine', 'pearson'"),
        (ra.UserKNN(center="mean"), "only with feedback='ratings'"),
        (ra.UserKNN(weighted=True, feedback="ratings"), "only with feedback='implicit'"),
        (ra.TruncatedSVD(imputation="zero"), "only with feedback='ratings'"),
        (ra.TruncatedSVD(feedback="explicit"), "feedback must be one of"),
    ],
)
def test_settings_of_the_other_feedback_are_refused(model, cause):
    with pytest.raises(ra.SettingError, match=cause):
        model.fit(MATRIX)


def test_a_ranking_model_has_no_support():
    with pytest.raises(ra.SettingError, match="feedback='ratings'"):
        ra.ItemKNN().fit(MATRIX).support(1, 2)

"""What a fit sends to the device and brings back, and that preparing there changes no result."""

import gc
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import recsys_accel as ra
from recsys_accel.backends import get_backend
from recsys_accel.backends.cupy.backend import CupyBackend

LOG = ra.datasets.generate(301, 203, 20_000).filter(min_value=0)  # Every rating is a preference.
TRAIN, TEST = ra.split.random(LOG)
PAIRS = TRAIN.to_sparse().nnz


@pytest.fixture
def moved(any_cupy, monkeypatch):
    """Collect the shapes of the arrays that go ``up`` to the device, and that come ``down``."""
    shapes = {"up": [], "down": []}

    def watch(way, move):
        def watched(backend, array):
            if (result := move(backend, array)) is not array:
                shapes[way].append(array.shape)
            return result

        return watched

    monkeypatch.setenv("RECSYS_ACCEL_FUSED", "0")  # A trial has transfers of its own.
    monkeypatch.setattr(CupyBackend, "to_device", watch("up", CupyBackend.to_device))
    monkeypatch.setattr(CupyBackend, "to_host", watch("down", CupyBackend.to_host))
    return shapes


def large(shapes):
    """Keep those with more than a few numbers for each user or item."""
    return [shape for shape in shapes if np.prod(shape) > 4 * (301 + 203)]


@pytest.mark.parametrize(
    ("model", "uploads"),
    [
        (ra.ImplicitALS(9, 2, frequency_scaling=0.5), 2),
        (ra.ExplicitALS(9, 2), 2),
        (ra.BPR(9, 2), 1),
        (ra.FunkSVD(9, 2, implicit=True, penalty="l1"), 2),
        (ra.TruncatedSVD(9), 2),
        (ra.EASE(), 1),
        (ra.EASE(weighted=True), 2),
    ],
    ids=repr,
)
def test_a_fit_on_cupy_sends_the_columns_and_the_values_once(moved, model, uploads):
    replace(model, backend="cupy").fit(TRAIN)
    assert [shape for shape in moved["up"] if np.prod(shape) > PAIRS / 2 and shape[0] > 301] == [
        (PAIRS,)
    ] * uploads
    assert not [shape for shape in moved["down"] if PAIRS in shape]


@pytest.mark.parametrize("matrix", [TRAIN.to_sparse(), TRAIN.to_sparse().T], ids=["tall", "wide"])
def test_ease_on_cupy_brings_back_only_numbers_counts_and_lists(moved, matrix):
    model = ra.EASE(backend="cupy").fit(matrix)
    assert set(moved["down"]) <= {(), (301,), (203,)}
    moved["down"].clear()
    model.recommend(k=7)
    assert set(moved["down"]) == {(matrix.shape[0], 7)}
    ra.EASE(neighbors=5, backend="cupy").fit(matrix)
    assert not large(one for one in moved["down"] if one[-1:] != (7,))


def test_triton_keeps_what_large_requests_need_on_the_device(fused, monkeypatch):
    monkeypatch.setattr("recsys_accel.kernels.lists.MANY_USERS", 5)
    monkeypatch.setattr("recsys_accel.serving.scorers.MANY_USERS", 5)
    on_cpu = ra.ImplicitALS(9, 2, backend="numpy").fit(TRAIN)
    model = copy(copy(on_cpu).set_params(backend="cupy"))  # The second copy opens it there.
    users, sent, send = on_cpu.user_ids_[:6], [], CupyBackend.to_device
    model.recommend(on_cpu.user_ids_[-5:], k=1)

    def watched(backend, array):
        sent.append(array.size * isinstance(array, np.ndarray))
        return send(backend, array)

    monkeypatch.setattr(CupyBackend, "to_device", watched)
    assert_array_equal(model.recommend(users, k=2).item, on_cpu.recommend(users, k=2).item)
    assert max(sent) < 10
    best = on_cpu.recommend(users, k=1)
    other = ra.Interactions.from_frame({"user": best.user, "item": best.item})
    found, right = (one.recommend(users, k=2, exclude=other).item for one in (model, on_cpu))
    assert_array_equal(found, right)


@pytest.mark.parametrize("make", [ra.ImplicitALS, ra.BPR, ra.ExplicitALS, ra.FunkSVD])
def test_validation_on_cupy_leaves_the_tables_on_the_device(moved, make):
    model = make(21, 4, backend="cupy").fit(TRAIN, TEST, patience=None)
    assert [shape for shape in moved["down"] if shape[0:] and shape[-1] in (21, 22, 23)] == [
        (301, 21),
        (203, 21),
    ]
    assert len([shape for shape in moved["up"] if shape in ((301, 21), (301, 22), (301, 23))]) == 1
    assert type(model.user_factors_) is np.ndarray


def test_validation_on_cupy_moves_to_the_host_where_the_card_is_full(moved, monkeypatch):
    model = ra.ImplicitALS(21, 3, backend="cupy")
    roomy = model.fit(TRAIN, TEST).history_["validation"]
    monkeypatch.setattr(CupyBackend, "require_memory", lambda *_: None)
    monkeypatch.setattr(CupyBackend, "free_bytes", lambda _: 100_000)
    moved["down"].clear()
    assert_allclose(model.fit(TRAIN, TEST).history_["validation"], roomy, atol=1e-3)
    assert moved["down"].count((301, 21)) == 3


@pytest.mark.parametrize("model", [ra.ExplicitALS(4, 2), ra.FunkSVD(4, 2, temporal=True)], ids=repr)
def test_the_float64_ratings_leave_cupy_before_the_epochs(any_cupy, monkeypatch, model):
    kind, found = get_backend("cupy").xp.ndarray, []

    def look(*_, **__):
        gc.collect()
        arrays = [one for one in gc.get_objects() if type(one) is kind and one.size >= PAIRS]
        found.append([one.shape for one in arrays if one.dtype == np.float64])

    monkeypatch.setattr("recsys_accel.models.core.progress.EpochLog.add", look)
    replace(model, backend="cupy").fit(TRAIN)
    assert found == [[], []]


@pytest.mark.parametrize(
    "model",
    [
        ra.ImplicitALS(4, 2, frequency_scaling=0.5),
        ra.ExplicitALS(4, 2),
        ra.BPR(4, 2, negatives="popularity"),
        ra.FunkSVD(4, 2, implicit=True, temporal=True),
        ra.TruncatedSVD(4),
        ra.EASE(neighbors=9, weighted=True),
    ],
    ids=repr,
)
def test_jax_learns_the_same_where_it_prepares_and_validates_on_its_device(request, model):
    # Far from zero, only float64 can tell these ratings apart.
    shift = 1e9 * (model.feedback == "ratings")
    train, test = (replace(one, values=one.values.astype(float) + shift) for one in (TRAIN, TEST))
    usual = replace(model, backend="jax").fit(train, test, metric="ndcg@10")
    request.getfixturevalue("jax_prepares")
    found = replace(model, backend="jax").fit(train, test, metric="ndcg@10")
    for name, right in usual.parameters_.items():
        assert found.parameters_[name].dtype == right.dtype
        assert_allclose(np.abs(found.parameters_[name]), np.abs(right), rtol=1e-6, atol=2e-4)
    assert_allclose(*(one.history_.get("validation", []) for one in (found, usual)), atol=1e-3)

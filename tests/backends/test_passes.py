"""Passes that threads share give what one plain pass would, wherever the parts are cut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import recsys_accel as ra
from recsys_accel.backends.threads import extent
from recsys_accel.data.pairs import are_rising, row_starts
from recsys_accel.models.factors.model import random_vectors


@pytest.fixture(autouse=True, params=[1, 4, 7])
def _small_parts(request, monkeypatch):
    monkeypatch.setattr("recsys_accel.backends.threads._PART", request.param)
    monkeypatch.setattr("recsys_accel.data.pairs._GLANCE", 2)


def matrix_with_empty_rows():
    dense = np.random.default_rng(0).integers(-1, 4, (12, 9)).clip(0)
    dense[[0, 4, 5, 11]] = 0
    return sparse.csr_array(dense)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_matrix_comes_back_from_its_log(layout):
    given = matrix_with_empty_rows()
    found = ra.Interactions.from_sparse(given.asformat(layout)).to_sparse()
    assert_array_equal(found.toarray(), given.toarray())
    assert_array_equal(found.indptr, given.indptr)


def test_any_pair_out_of_order_is_noticed():
    users, items = matrix_with_empty_rows().tocoo().coords
    assert are_rising(users, items)
    assert_array_equal(row_starts(users[:0], 3), [0, 0, 0, 0])
    for at in range(1, len(users)):
        order = np.arange(len(users))
        order[[at - 1, at]] = at, at - 1
        assert not are_rising(users[order], items[order])


def test_the_extent_is_that_of_all_parts():
    numbers = np.array([3, 1, 4, 1, 5, -9, 2, 6, 5.0])
    assert extent(numbers) == (-9, 6)
    assert np.isnan(extent(np.append(numbers, np.nan))).all()


def test_first_vectors_follow_one_stream():
    ours, plain = np.random.default_rng(3), np.random.default_rng(3)
    for rows, factors in [(5, 3), (7, 3), (0, 3), (4, 3)]:  # An odd count leaves half a draw over.
        right = (plain.random((rows, factors), np.float32) - 0.5) * 2
        assert_array_equal(random_vectors(ours, rows, factors, 1.0), right)
    assert ours.integers(2**31) == plain.integers(2**31)


def test_lists_are_laid_out_alike():
    found = ra.Popular().fit({"user": list("aabbc"), "item": list("xyxzx")}).recommend(k=2)
    rows = list(zip(found.user, found.item, found.rank, strict=True))
    assert rows == [("a", "z", 1), ("b", "y", 1), ("c", "y", 1), ("c", "z", 2)]

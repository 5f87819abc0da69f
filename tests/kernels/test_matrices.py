"""Tables, sparse matrices, their products and the inverse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from recsys_accel.backends import get_backend
from recsys_accel.kernels.cooccurrence import Cooccurrence
from recsys_accel.kernels.inverse import Inverse
from recsys_accel.kernels.pair_products import PairProducts
from recsys_accel.kernels.sparse_matrix import SparseMatrix
from recsys_accel.kernels.sparse_product import SparseProduct
from tests import reference
from tests.kernels.conftest import only, scaled, vectors

unfused = only("arrays", "numpy", "jax", "jax-on-device", "cupy")


def with_empty_edges(matrix):
    """Give a matrix empty rows and columns: first, last, and two in a row."""
    dense = np.pad(matrix.toarray(), 1)
    dense[3:5] = dense[:, 3:5] = 0
    return sparse.csr_array(dense)


@unfused
def test_gram_and_rotate(engine, monkeypatch):
    monkeypatch.setattr("recsys_accel.backends.device._GRAM_FLOATS", 40_000)
    table, basis, scales = vectors(5000, 21), vectors(21, 21), vectors(5000, 1)[:, 0]
    exact = table.astype(float)
    assert_allclose(engine.gram(engine.table(table))[:21, :21], exact.T @ exact, atol=0.01)
    found = engine.gram(engine.table(table), scales)[:21, :21]
    assert_allclose(found, exact.T * scales**2 @ exact, atol=0.01)
    turned = engine.to_host(engine.rotate(engine.table(engine.to_device(table)), basis))
    assert_allclose(turned[:, :21], exact @ basis, atol=2e-5)
    assert not turned[:, 21:].any()
    assert_array_equal(table, exact)


@unfused
def test_a_matrix_is_counted_and_summed_in_float64(engine):
    given = with_empty_edges(reference.random_matrix(90, 70, 0.2))
    given.data += 1e-9
    dense, (by_row, by_column) = given.toarray(), (np.arange(size) / 3 for size in given.shape)
    with engine.allowing_float64():
        matrix = SparseMatrix.of(engine, given)
        assert_allclose(matrix.row_sums(), dense.sum(1), rtol=1e-13)
        assert_allclose(matrix.column_sums(), dense.sum(0), rtol=1e-13)
        assert_allclose(matrix.row_sums(by_column), dense @ by_column, rtol=1e-13)
        assert_allclose(matrix.column_sums(by_row), by_row @ dense, rtol=1e-13)
        assert_allclose(matrix.total(), dense.sum(), rtol=1e-13)
        halves = engine.to_host(matrix.mapped(lambda values: values / 2).data)
    assert_array_equal(halves, (given.data / 2).astype("f4"), strict=True)
    assert_array_equal(matrix.row_counts(), (dense != 0).sum(1))
    assert_array_equal(matrix.column_counts(), (dense != 0).sum(0))
    assert_array_equal(engine.to_host(matrix.rows()), given.tocoo().row)


@unfused
@pytest.mark.parametrize("paired", [False, True])
def test_the_transpose(engine, paired):
    given = with_empty_edges(reference.random_matrix(90, 70, 0.2)).astype("f4")
    matrix, right = SparseMatrix.of(engine, given), given.T.tocsr()
    if paired:
        matrix = matrix.with_values(matrix.backend.xp.stack([matrix.data, -matrix.data], axis=1))
    found = matrix.transposed()
    assert found.shape == right.shape
    assert_array_equal(found.indptr, right.indptr)
    assert_array_equal(engine.to_host(found.indices), right.indices)
    values = np.outer(right.data, [1, -1]) if paired else right.data
    assert_array_equal(engine.to_host(found.data), values)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_large_transpose_equals_scipys(threads, kind):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((3001, 907), density=0.2, rng=rng, format="csr", dtype=kind)
    matrix.resize((3010, 950))
    found = SparseMatrix.of(get_backend("numpy", threads=threads), matrix).transposed()
    right = matrix.T.tocsr()
    assert (found.shape, found.data.dtype) == (right.shape, right.dtype)
    for name in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(found, name), getattr(right, name))


@unfused
@pytest.mark.parametrize("rows", [None, slice(37, 61), slice(3, 5)], ids=str)
@pytest.mark.parametrize(("width", "dtype"), [(32, "f4"), (1100, "f4"), (5, "f8")])
def test_sparse_product(engine, width, dtype, rows):
    matrix = with_empty_edges(reference.random_matrix(90, 70, 0.1)).astype(dtype)
    dense, wanted = vectors(72, width).astype(dtype), matrix.toarray()[rows or slice(None)]
    with engine.allowing_float64():
        multiply = SparseProduct(engine, SparseMatrix.of(engine, matrix))
        found = engine.to_host(multiply(engine.to_device(dense), rows))
        assert_array_equal(engine.to_host(multiply.dense_transpose(rows)), wanted.T, strict=True)
    assert found.dtype == dtype
    assert_allclose(found, wanted @ dense.astype(float), atol=300 * np.finfo(dtype).eps)


@unfused
def test_pair_products(engine):
    engine.batch_floats, rng = 100, np.random.default_rng(0)
    left, right = vectors(30, 7), vectors(20, 7)
    rows, columns = rng.integers(30, size=45), rng.integers(20, size=45)
    found = PairProducts(engine)(engine.to_device(left), right, rows, columns)
    assert_allclose(found, (left.astype(float) @ right.T)[rows, columns], atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cooccurrence(engine, dtype):
    engine.block_scores = 1 << 14
    matrix = reference.random_matrix(scaled(engine, 500, 60), 301, 0.05)
    matrix = with_empty_edges(sparse.vstack([matrix, np.ones((1, 301))]))
    with engine.allowing_float64():
        found = engine.to_host(Cooccurrence(engine)(SparseMatrix.of(engine, matrix.astype(dtype))))
    assert found.dtype == dtype
    assert_array_equal(np.tril(found), np.tril((matrix.T @ matrix).toarray()))


@only("arrays", "numpy", "jax", "cupy")
def test_the_inverse_reads_only_the_lower_half(engine):
    engine.block_scores = 1 << 19
    matrix, finished = reference.random_matrix(2000, 1100, 0.05), []
    right = (matrix.T @ matrix).toarray()
    gram = np.where(np.tri(1100), right, 12345).astype("f4")
    inverse = engine.to_host(Inverse(engine)(engine.to_device(gram), finished.append))
    assert_allclose(inverse @ right, np.eye(1100), atol=2e-4)
    assert_array_equal(inverse, inverse.T)
    assert sum(finished) == 1100
    with pytest.raises(np.linalg.LinAlgError):
        Inverse(engine)(engine.to_device(-np.eye(3, dtype="f4")), finished.append)

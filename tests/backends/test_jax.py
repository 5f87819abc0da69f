"""What only the traced programs show on a CPU."""

import re

import jax
import numpy as np
import pytest

from recsys_accel.backends import get_backend
from recsys_accel.backends.jax import kernels
from recsys_accel.backends.problems import Lists
from tests import reference
from tests.conftest import run_python

TABLE = np.ones((20, 8), np.float32)


def assert_full_precision(traced):
    products = re.findall(r"dot_general.*", traced.lower().as_text())
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("steps", [2, None])
def test_solves_are_scanned_and_in_full_precision(steps):
    problems = reference.random_problems(20, 20, steps, longest=9)
    bucket = get_backend("jax").prepare_rows(problems, 8).parts[0]
    traced = kernels.solve_bucket.trace(bucket, TABLE, TABLE[0], TABLE, steps, None, 1.5)
    assert "scan" in str(traced.jaxpr)
    assert_full_precision(traced)


def test_scores_and_gram_matrices_are_in_full_precision():
    assert_full_precision(kernels.inner_products.trace(TABLE, TABLE))
    assert_full_precision(kernels.product.trace(TABLE.T, TABLE))


def test_requests_of_similar_sizes_share_a_program(caplog):
    backend = get_backend("jax")
    items, seen = (
        backend.prepare_items(np.ones((23, 8), "f4")),
        Lists.of(reference.random_matrix(16, 23, 0.3)),
    )
    with jax.log_compiles():
        for users in range(9, 17):
            backend.top_k(items, TABLE[:users], users - 4, seen.take(slice(users)), None)
    assert len(re.findall(r"Compiling \S*select", caplog.text)) == 1


def test_no_global_setting_changes():
    code = """
import jax
before = dict(jax.config.values)
import recsys_accel as ra
ra.ImplicitALS(4, 1, backend="jax").fit(ra.datasets.generate(30, 20, 100))
print([name for name, value in before.items() if jax.config.values[name] != value])
"""
    assert run_python(code) == "[]"

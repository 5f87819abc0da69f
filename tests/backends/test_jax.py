"""What only the traced programs show on a CPU."""

import re

import jax
import numpy as np
import pytest

from recsys_accel.backends import get_backend
from recsys_accel.kernels.factor_top_k import FactorTopK
from recsys_accel.kernels.inverse import Inverse
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.row_solves import RowSolver
from recsys_accel.kernels.row_solves.jax import solve_bucket
from recsys_accel.kernels.selection.jax import select
from recsys_accel.kernels.sparse_product.jax import multiply
from tests import reference
from tests.conftest import ROOT, run_python

TABLE = np.ones((20, 8), np.float32)


def test_every_product_lowered_for_cuda_has_full_precision(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from bench.programs import traced_programs

    products = {
        name: re.findall(r"dot_general.*", traced.lower(lowering_platforms=("cuda",)).as_text())
        for name, traced in traced_programs()
    }
    assert sum(map(bool, products.values())) == 10
    assert [
        name for name, found in products.items() if any("HIGHEST" not in x for x in found)
    ] == []


@pytest.mark.parametrize("steps", [2, None])
def test_solves_are_scanned(steps):
    problems = reference.random_problems(20, 20, steps, longest=9)
    bucket = RowSolver(get_backend("jax"), problems, 8)._parts[0]
    traced = solve_bucket.trace(bucket, TABLE, TABLE[0], TABLE, steps, None, 1.5)
    assert "scan" in str(traced.jaxpr)


def test_only_narrow_sparse_products_promise_sorted_rows():
    entries = np.zeros(8, "i4"), np.zeros(8, "i4"), np.zeros(8, "f4")
    for width, promise in ((64, True), (20_000, False)):
        traced = multiply.trace(entries, np.zeros((1, width), "f4"), (0, 0, 1), 1, 8)
        assert ("indices_are_sorted=True" in str(traced.jaxpr)) == promise


@pytest.mark.parametrize("k", [16, 128])
def test_no_whole_row_of_a_large_catalogue_is_ranked(k):
    lists = np.zeros(4, "i4"), np.zeros(4, "i4"), np.zeros(8, "i4")
    traced = select.trace(np.zeros((4, 20_000), "f4"), k, lists, np.ones(20_000, bool))
    ranked = [step for step in traced.jaxpr.eqns if step.primitive.name == "top_k"]
    assert [step.invars[0].aval.shape for step in ranked] == [(4, 625), (4, 32 * k)]


def test_the_steps_of_an_inverse_share_their_programs(caplog):
    backend, compiled = get_backend("jax"), []
    matrix = backend.table(np.eye(6 * 256))
    with jax.log_compiles():
        Inverse(backend)(matrix, lambda _: compiled.append(caplog.text.count("Compiling")))
    assert compiled[0] > 0
    assert compiled == compiled[:1] * 6


def test_requests_of_similar_sizes_share_a_program(caplog):
    backend = get_backend("jax")
    top_k, seen = (
        FactorTopK(backend, np.ones((23, 8), "f4")),
        Lists.of(reference.random_matrix(16, 23, 0.3)),
    )
    with jax.log_compiles():
        for users in range(9, 17):
            top_k(TABLE[:users], users - 4, seen.take(slice(users)), None)
    assert len(re.findall(r"Compiling \S*select", caplog.text)) == 1


def test_a_model_keeps_off_the_default_device_that_it_was_not_given():
    code = """
import jax
import recsys_accel as ra
jax.config.update("jax_default_device", jax.devices("cpu")[1])
jax.config.update("jax_transfer_guard_device_to_device", "disallow_explicit")
for make in (ra.EASE, ra.FunkSVD, ra.ItemKNN):
    model = make(backend="jax", device="cpu").fit(ra.datasets.generate(30, 20, 100))
    print(len(model.recommend(1, k=1)))
"""
    assert run_python(code, JAX_NUM_CPU_DEVICES="2").split() == ["1"] * 3


def test_no_global_setting_changes():
    code = """
import jax
before = dict(jax.config.values)
import recsys_accel as ra
ra.ImplicitALS(4, 1, backend="jax").fit(ra.datasets.generate(30, 20, 100))
print([name for name, value in before.items() if jax.config.values[name] != value])
"""
    assert run_python(code) == "[]"

"""Whole jobs through the fused kernels, their trials, and the interpreter's own checks."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import recsys_accel as ra
from recsys_accel.backends import get_backend
from recsys_accel.kernels.fused import fused_kernels
from recsys_accel.kernels.lists import Lists
from recsys_accel.kernels.row_solves import RowSolver
from recsys_accel.kernels.selection import Selection
from tests import reference
from tests.conftest import has_gpu
from tests.kernels.conftest import vectors

DATA = ra.datasets.generate(12, 20, 60)


@pytest.fixture
def launched(fused, monkeypatch):
    """Collect the names of the kernels that are launched outside trials."""
    backend, names, start = get_backend("cupy"), set(), fused.start

    def note(launch):
        if not backend.launch.trying._is_owned():
            names.add(launch.kernel.__name__)
        start(launch)

    monkeypatch.setattr(fused, "start", note)
    return names


@pytest.fixture
def untried(fused, monkeypatch):
    """Make the card a new one."""
    monkeypatch.setattr(fused, "verdicts", {})
    yield fused
    fused.verdicts.clear()


@pytest.mark.parametrize(
    ("model", "kernels"),
    [
        (["als", "--set", "epochs=3"], {"solve_whole_rows", "bound_products", "search_products"}),
        (["ease"], {"add_products", "bound_sums", "search_sums"}),
    ],
    ids=["als", "ease"],
)
def test_a_slice_of_ml_100k_gives_numpys_lists(
    public_data, launched, run, tmp_path, model, kernels
):
    lines = (public_data / "ml-100k/u.data").read_text("ascii").splitlines(keepends=True)
    kept = [line for line in lines if int(line.split()[0]) <= 50 and int(line.split()[1]) <= 100]
    (log := tmp_path / "u.data").write_text("".join(kept), "ascii")
    lists = []
    for name in ("cupy", "numpy"):
        saved, out = tmp_path / f"{name}.model", tmp_path / f"{name}.csv"
        run("train", log, "--model", *model, "--backend", name, "--output", saved)
        run("recommend", saved, "--backend", name, "--output", out)
        lists.append(pd.read_csv(out))
    assert len(lists[0]) >= 400
    assert_array_equal(lists[0].item, lists[1].item)
    assert_allclose(lists[0].score, lists[1].score, atol=1e-4)
    assert kernels <= launched


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (ra.ExplicitALS(16, 2), "solve_whole_rows"),
        (ra.ImplicitALS(5, 2, frequency_scaling=0.5), "solve_whole_rows"),
        (ra.BPR(7, 2, item_bias=True, negatives="popularity"), "step_on_triples"),
        (ra.BPR(7, 1, sampling="bootstrap"), "step_on_triples"),
        (ra.FunkSVD(7, 2, implicit=True, temporal=True, penalty="l1"), "step_on_ratings"),
        (ra.FunkSVD(16, 2, implicit=True, biases=False), "step_on_ratings"),
        (ra.EASE(neighbors=3), "search_scores"),
        (ra.ItemKNN(similarity="jaccard"), "search_scores"),
    ],
    ids=repr,
)
def test_a_model_learns_what_it_does_on_the_array_versions(launched, monkeypatch, model, kernel):
    """With so few events a batch is one step, so even stochastic gradient descent agrees."""
    found = model.set_params(backend="cupy").fit(DATA).recommend(k=3)
    assert kernel in launched
    launched.clear()
    monkeypatch.setenv("RECSYS_ACCEL_FUSED", "0")
    assert_allclose(found.score, model.fit(DATA).recommend(k=3).score, atol=2e-5)
    assert not launched


def test_every_kernel_passes_its_trial_and_doctor_says_so(fused, run):
    (check,) = (one for one in json.loads(run("doctor", "--json").out) if one["backend"] == "cupy")
    assert check["works"]
    assert check["fused_kernels"] == {kernel.title: "works" for kernel in fused_kernels()}
    assert len(check["fused_kernels"]) == 7


def test_a_trial_fails_if_any_of_its_launches_is_lost(untried, monkeypatch):
    if has_gpu():
        pytest.skip("a later kernel could read addresses that were never written")
    backend, start, started, lost = get_backend("cupy"), untried.start, set(), []

    def start_unless_lost(launch):
        started.add(launch.kernel)
        if launch.kernel not in lost:
            start(launch)

    monkeypatch.setattr(untried, "start", start_unless_lost)
    for version in fused_kernels():
        started.clear(), lost.clear()
        assert version.fault(backend, version.usual) is None
        for kernel in list(started):
            untried.verdicts.clear()
            lost[:] = [kernel]
            with pytest.warns(ra.KernelWarning):
                assert version.fault(backend, version.usual)


def fail(*_):
    raise RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available")


@pytest.mark.parametrize(
    ("start", "said"),
    [(fail, r"cannot run on this GPU \(.*NO_BINARY"), (lambda *_: None, "gives other results")],
    ids=["failing", "wrong"],
)
def test_the_array_version_runs_in_place_of_a_bad_kernel(untried, monkeypatch, run, start, said):
    monkeypatch.setattr(untried, "start", start)
    with pytest.warns(ra.KernelWarning, match=f"kernel for ALS {said}") as caught:
        model = ra.ImplicitALS(4, 2, backend="cupy").fit(DATA)
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert_allclose(model.user_factors_ @ model.item_factors_.T, scores_on_numpy(), atol=1e-4)
    ra.ImplicitALS(4, 2, backend="cupy").fit(DATA)  # It warns only once.
    printed = run("doctor")
    assert printed.out.count("Its slower array version runs") == 7
    assert not printed.err


def scores_on_numpy():
    model = ra.ImplicitALS(4, 2).fit(DATA)
    return model.user_factors_ @ model.item_factors_.T


@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError("Out of memory allocating")])
def test_an_interrupt_or_a_full_card_is_no_verdict(untried, monkeypatch, error):
    def interrupted(*_):
        raise error

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(untried, "start", interrupted) or Selection(get_backend("cupy"))
    assert type(Selection(get_backend("cupy"))).__name__ == "FusedSelection"


def test_without_triton_the_array_versions_run_in_silence(any_cupy, monkeypatch):
    monkeypatch.delenv("RECSYS_ACCEL_FUSED", raising=False)
    monkeypatch.setattr("recsys_accel.backends.cupy.find_spec", lambda _: None)
    assert "no fused kernels" in get_backend("cupy").describe()
    assert type(Selection(get_backend("cupy"))) is Selection


def test_a_launch_refuses_what_a_kernel_would_misread(fused, monkeypatch):
    array = get_backend("cupy").zeros((8, 8), np.float32)
    for argument in (array.T, array.reshape(-1)[1:], np.zeros(8, np.float32)):
        with pytest.raises(ValueError, match="contiguous, aligned"):
            fused(None, 1, (argument,), warps=1)
    with pytest.raises(OverflowError):
        fused(None, 1, 2**31, warps=1)
    monkeypatch.setattr(get_backend("cupy").xp.cuda.runtime, "getDevice", lambda: 99)
    with pytest.raises(ra.BackendError, match="another GPU"):
        fused(None, 1, array, warps=1)


@pytest.mark.parametrize("index", [-1, 20])
def test_the_interpreter_notices_an_index_just_out_of_bounds(fused, index):
    if has_gpu():
        pytest.skip("a card has compute-sanitizer for that")
    backend, problems = get_backend("cupy"), reference.problems_of(np.array([3]), 20, 1)
    problems.indices[1] = index
    tables = backend.table(vectors(22, 16))
    with pytest.raises(Exception, match="out of bounds"):
        RowSolver(backend, problems, 16)(tables[1:21], np.ones(16, "f4"), tables[:1])


def test_the_interpreter_rounds_like_tensor_cores(untried, monkeypatch):
    if has_gpu():
        pytest.skip("the constant is compiled in")
    import triton.language as tl

    from recsys_accel.kernels.factor_top_k import triton as version

    monkeypatch.setattr(version, "ROUNDING", tl.constexpr(0.0))
    with pytest.warns(ra.KernelWarning, match="top-k of factors gives other results"):
        kernel = version.FactorTopK(get_backend("cupy"), vectors(5, 3))
    assert len(kernel(vectors(2, 3), 1, Lists.empty(2), None).items) == 2

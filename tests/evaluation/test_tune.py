import _thread
import signal
import sys
import threading
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import recsys_accel as ra
from recsys_accel.kernels.cooccurrence.numba import CompiledCooccurrence
from recsys_accel.kernels.rating_sgd.numba import CompiledRatingSGD
from recsys_accel.models.names import MODELS

DATA = ra.datasets.generate(300, 200, 9000)


def by_hand(model, folds, metric, **options):
    return [
        ra.evaluate(replace(model).fit(train), test, metric, **options)[metric]
        for train, test in folds
    ]


def count_calls(monkeypatch, kernel):
    calls, real = [], kernel.__call__
    monkeypatch.setattr(kernel, "__call__", lambda *given: calls.append(kernel) or real(*given))
    return calls


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    ("model", "epochs"),
    [(ra.FunkSVD(4), 5), (ra.FunkSVD(4, schedule="linear"), 8), (ra.FunkSVD(4, penalty="l1"), 8)],
    ids=repr,
)
def test_scores_are_those_of_separate_fits_and_shared_epochs_run_once(
    model, epochs, jobs, monkeypatch
):
    monkeypatch.setattr("recsys_accel.kernels.rating_sgd.numba._BLOCK_RATINGS", 100)
    calls = count_calls(monkeypatch, CompiledRatingSGD)
    tuning = ra.tune(
        model, {"epochs": [5, 3], "learning_rate": np.array([0.01, 0.03])}, DATA, split=2, jobs=jobs
    )
    assert len(calls) == 2 * 2 * epochs + tuning.best_params["epochs"]
    for trial in tuning.trials:
        assert trial.scores == by_hand(
            replace(model, **trial.settings), ra.split.k_fold(DATA, 2), "rmse"
        )
    assert tuning.table["rmse"].is_monotonic_increasing
    assert tuning.best_model.get_params() == model.get_params() | tuning.best_params
    assert len(tuning.best_model.server_.data) == len(DATA)


def test_ease_builds_one_gram_matrix_for_each_fold(monkeypatch, backend):
    calls = count_calls(monkeypatch, CompiledCooccurrence)
    grid = {"regularization": [10, 100, 1000], "weighted": [False, True]}
    tuning = ra.tune(
        ra.EASE(backend=backend), grid, DATA, "recall@5", "time", refit=False, min_value=3
    )
    assert len(calls) == 2 * (backend == "numpy")
    for trial in tuning.trials:
        model = ra.EASE(**trial.settings, backend=backend)
        assert trial.scores == by_hand(model, [ra.split.by_time(DATA)], "recall@5", min_value=3)


@pytest.mark.parametrize("search", ["grid", "random", "optuna"])
def test_a_failed_trial_loses_no_other(search):
    if search == "optuna":
        pytest.importorskip("optuna")
    grid = {"learning_rate": [-1, 0.01, 50], "epochs": [2, 3]}
    tuning = ra.tune(ra.FunkSVD(4), grid, DATA, split=2, search=search)
    assert tuning.best_params["learning_rate"] == 0.01
    for row in tuning.to_records():
        cause = {-1: "learning_rate must be", 0.01: "", 50: "diverged"}[row["learning_rate"]]
        assert cause in (row["error"] or "")
        assert (row["rmse"] is None) == bool(cause)
    assert {row["learning_rate"] for row in tuning.to_records()} == {-1, 0.01, 50}
    with pytest.raises(ra.SettingError, match="diverged"):
        ra.tune(ra.FunkSVD(4), {"learning_rate": [50]}, DATA, search=search)


@pytest.mark.parametrize("search", ["random", "optuna"])
def test_ranges_are_searched_reproducibly(search):
    if search == "optuna":
        pytest.importorskip("optuna")
    grid = {"regularization": ra.Range(0.01, 1000.0, log=True), "epochs": ra.Range(2, 4)}
    first, again = (
        ra.tune(ra.Baseline(), grid, DATA, split="user", search=search, trials=25) for _ in range(2)
    )
    assert first.best_params == again.best_params
    assert 1.5 < first.best_params["regularization"] < 12
    assert set(first.table["epochs"]) == {2, 3, 4}


def test_a_distribution_and_a_list_of_grids():
    grid = [{"regularization": stats.uniform(5, 1)}, {"epochs": [1]}]
    table = ra.tune(ra.Baseline(), grid, DATA, search="random", trials=8).table
    assert table["regularization"].dropna().between(5, 6).all()
    assert table["epochs"].count() == 1


def test_every_form_of_split():
    train, test = ra.split.by_user(DATA)
    forms = [
        "user",
        (train, test),
        [(train, test)],
        ra.split.by_user,
        iter([(train.to_pandas(), test)]),
    ]
    assert len({ra.tune(ra.Popular(), {}, DATA, split=one).best_score for one in forms}) == 1
    train, history, test = ra.split.held_out_users(DATA)
    tuning = ra.tune(ra.EASE(), {}, DATA, split="new-users", likes=4)
    assert [tuning.best_score] == by_hand(
        ra.EASE(), [(train.binarize(4), test)], "ndcg@10", history=history.binarize(4), min_value=4
    )
    assert set(tuning.best_model.server_.data.values) == {0, 1}


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"popular", "buy-again", "random"}))
def test_the_usual_grids_run(name):
    model = MODELS[name]()
    for feedback in ["implicit", "ratings"] if "feedback" in model.get_params() else [None]:
        model.set_params(**{"feedback": feedback} if feedback else {})
        assert "error" not in ra.tune(model, None, DATA, split="user", refit=False).table


def test_a_usual_grid_leaves_a_changed_setting_alone():
    assert set(ra.tune(ra.ImplicitALS(4), None, DATA, split="user").best_params) == {
        "alpha",
        "epochs",
    }


@pytest.mark.parametrize(
    ("grid", "options", "cause"),
    [
        ({"regularisation": [1]}, {}, "no setting 'regularisation'"),
        ({"regularization": []}, {}, "no value"),
        ({"regularization": ra.Range(1, 2)}, {}, "search='random'"),
        ({"regularization": range(1000), "neighbors": range(1000)}, {}, "1,000,000 combinations"),
        ({}, {"trials": 3}, "tries everything"),
        ({}, {"split": 1}, "folds"),
        ({}, {"split": 0.2}, "split takes"),
        ({}, {"split": []}, "no folds"),
        ({}, {"min_values": 4}, "min_values"),
    ],
)
def test_impossible_requests(grid, options, cause):
    with pytest.raises(ra.SettingError, match=cause):
        ra.tune(ra.EASE(), grid, DATA, **options)


def test_without_optuna_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ra.MissingExtraError, match=r"\[tune\]"):
        ra.tune(ra.EASE(), None, DATA, search="optuna")


def test_a_failed_refit_loses_no_trial():
    @dataclass
    class Small(ra.Recommender):
        def learn(self, matrix):
            if matrix.nnz == (DATA.values >= 4).sum():
                raise MemoryError("too much")
            return {}

        def score(self, parameters, matrix):
            return np.ones((1, matrix.shape[1]))

    tuning = ra.tune(Small(), {"seed": [0, 1]}, DATA)
    assert (len(tuning), repr(tuning).endswith("MemoryError: too much")) == (2, True)
    with pytest.raises(MemoryError):
        tuning.best_model  # noqa: B018


def test_an_interrupt_stops_the_fits_on_other_threads(monkeypatch, request):
    before = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # A background job ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    calls = count_calls(monkeypatch, CompiledRatingSGD)
    interrupt = threading.Timer(0.3, _thread.interrupt_main)
    interrupt.start()
    with pytest.raises(KeyboardInterrupt):
        ra.tune(ra.FunkSVD(4, 100_000), {"seed": [0, 1]}, DATA, jobs=2)
    made = len(calls)
    time.sleep(0.1)
    assert len(calls) <= made + 2

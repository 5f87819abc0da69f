"""The kinds of race. A new model or operation adds a function here, and rows that call it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import recsys_accel as ra
from bench import laps, workflow
from bench.contestants import AlsJob, our_als
from bench.data import matrix_files, public
from bench.judges import judge_als, judge_lists, judge_ranking, judge_ratings
from bench.race import Row, Setup, race


def als(
    setup: Setup, names: Sequence[str], data: str, factors: int, epochs: int, exact: bool = False
) -> list[Row]:
    """Race whole fits of implicit ALS."""
    train, test = matrix_files(data, setup.folder)
    job = AlsJob(factors, epochs, setup.threads, setup.device, exact)
    return race(
        f"{'Exact ' * exact}ALS, {data}, {factors} factors: an epoch of {epochs}",
        {name: partial(laps.fit_als, name, train, job) for name in names},
        partial(judge_als, sparse.load_npz(train), sparse.load_npz(test)),
        setup,
    )


def saved_als(setup: Setup, data: str) -> tuple[Path, AlsJob]:
    """Fit the one 64-factor model of a data set that all contestants serve."""
    saved, job = setup.folder / f"{data}.model", AlsJob(64, 15, setup.threads, setup.device)
    if not saved.exists():
        our_als(job, "numpy").fit(sparse.load_npz(matrix_files(data, setup.folder)[0])).save(saved)
    return saved, job


def top_k(
    setup: Setup, names: Sequence[str], data: str, users: int, singly: bool = False
) -> list[Row]:
    """Race the top 10 of one 64-factor model."""
    (train, _), (saved, job) = matrix_files(data, setup.folder), saved_als(setup, data)
    matrix = sparse.load_npz(train)
    users = min(users, matrix.shape[0])
    return race(
        f"Top 10, {data}: {'one user' if singly else f'{users:,} users'}",
        {name: partial(laps.recommend, name, train, saved, job, users, singly) for name in names},
        partial(judge_lists, matrix, ra.load(saved)),
        setup,
    )


def ranker(
    setup: Setup, names: Sequence[str], model: str, data: str, most_users: int = 10_000
) -> list[Row]:
    """Race whole fits of another ranking model."""
    train, test_file = matrix_files(data, setup.folder)
    test = sparse.load_npz(test_file)
    users = np.flatnonzero(np.diff(test.indptr))[:most_users]
    return race(
        f"{model}, {data}: a whole fit; top 10 for {len(users):,} users",
        {
            name: partial(laps.fit_and_rank, model, name, train, users, setup.threads, setup.device)
            for name in names
        },
        partial(judge_ranking, test[users]),
        setup,
    )


def rater(setup: Setup, names: Sequence[str], model: str, data: str) -> list[Row]:
    """Race whole fits of a model of ratings. A kNN can put work off, so its predictions count."""
    (train, test), together = matrix_files(data, setup.folder), model.endswith("KNN")
    return race(
        f"{model}, {data}: a whole fit{' and the test predictions' * together}",
        {
            name: partial(
                laps.fit_and_predict,
                model,
                name,
                train,
                test,
                setup.threads,
                setup.device,
                together,
            )
            for name in names
        },
        partial(judge_ratings, sparse.load_npz(test)),
        setup,
    )


def reading(setup: Setup, names: Sequence[str], rows: int) -> list[Row]:
    """Race from a CSV file to numbered ids."""
    workflow.write_log(path := setup.folder / "log.csv", rows)
    return race(
        f"Reading {rows:,} rows with text ids and dates",
        {name: partial(workflow.read, name, path) for name in names},
        lambda sizes: dict(zip(("rows", "users", "items"), sizes, strict=True)),
        setup,
    )


def evaluating(setup: Setup, names: Sequence[str], data: str) -> list[Row]:
    """Race the metrics of all users."""
    given = (*matrix_files(data, setup.folder), *saved_als(setup, data))
    contestants = {name: partial(workflow.evaluate, name, *given) for name in names}
    return race(f"Evaluating, {data}", contestants, lambda ndcg: {"ndcg@10": float(ndcg)}, setup)


def tuning(setup: Setup, names: Sequence[str]) -> list[Row]:
    """Race a grid search on ML-100K."""
    contestants = {
        name: partial(workflow.tune, name, public("ml-100k/u.data"), setup.threads)
        for name in names
    }
    return race(
        "24 settings of FunkSVD, 3 folds", contestants, lambda best: {"rmse": float(best)}, setup
    )


def folding_in(setup: Setup, names: Sequence[str], data: str, users: int) -> list[Row]:
    """Race one new user's top 10."""
    (train, _), (saved, job) = matrix_files(data, setup.folder), saved_als(setup, data)
    right = ra.load(saved).recommend_for(sparse.load_npz(train)[:users]).item.reshape(-1, 10)
    return race(
        f"Folding in, {data}: one user",
        {name: partial(workflow.fold_in, name, train, saved, job, users) for name in names},
        lambda lists: {"same_lists": float((lists == right).all(axis=1).mean())},
        setup,
    )


def updating(setup: Setup, names: Sequence[str], data: str) -> list[Row]:
    """Set eight updates in a row beside one new fit, by NDCG@10 or RMSE."""
    contestants = {name: partial(workflow.update, name, public(data), 8) for name in names}
    return race(f"The last of eight updates, {data}", contestants, dict, setup)


def start_up(setup: Setup) -> list[Row]:
    """Time whole processes: the import, then a default fit from the raw file of ML-100K."""
    imports = "import recsys_accel as ra"
    fits = f"{imports}; ra.ImplicitALS().fit(ra.read({str(public('ml-100k/u.data'))!r}))"
    processes = {
        "import": partial(laps.whole_process, imports, cold=False),
        "fit-warm-cache": partial(laps.whole_process, fits, cold=False),
        "fit-cold-cache": partial(laps.whole_process, fits, cold=True),
    }
    return race("Start-up, whole process", processes, lambda _: {}, setup)

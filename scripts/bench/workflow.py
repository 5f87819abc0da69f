"""Laps of the work around a fit: reading, evaluating, tuning and folding in."""

import statistics
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from bench.contestants import AlsJob
from bench.laps import implicit_model
from bench.race import Lap, peak_mb, timed
from bench.raters import surprise_data

GRID = {
    "factors": [20, 50, 100],
    "epochs": [20, 30],
    "learning_rate": [0.005, 0.01],
    "regularization": [0.02, 0.1],
}


def write_log(path: Path, rows: int) -> None:
    """Write a CSV file with text ids, ratings and dates, in the order of time."""
    import pyarrow as pa
    from pyarrow import csv

    import recsys_accel as ra

    data = ra.datasets.generate(137_000, 20_000, rows)
    order, rng = np.argsort(data.column("times"), kind="stable"), np.random.default_rng(0)
    users = pa.array([f"c-{one:012x}" for one in rng.integers(2**48, size=len(data.users))])
    items = pa.array([f"SKU-{one:06d}" for one in range(len(data.items))])
    columns = {
        "user": users.take(data.user_codes[order]),
        "item": items.take(data.item_codes[order]),
        "rating": data.column("values")[order],
        "time": data.column("times")[order].astype("datetime64[s]"),
    }
    csv.write_csv(
        pa.table(columns), path, csv.WriteOptions(quoting_style="none", quoting_header="none")
    )


def read(name: str, path: Path) -> Lap:
    """Time the way from the file to numbered ids, values and times."""
    import pandas as pd

    import recsys_accel as ra

    def ours() -> Any:
        data = ra.read(path)
        return len(data), len(data.users), len(data.items)

    def with_pandas(engine: Any) -> Any:
        frame = pd.read_csv(path, engine=engine, parse_dates=["time"])
        return len(frame), *(
            len(pd.factorize(frame[role], sort=True)[1]) for role in ("user", "item")
        )

    seconds, sizes = timed(
        ours if name == "ours" else partial(with_pandas, "pyarrow" if "arrow" in name else "c")
    )
    return Lap(seconds, sizes, peak_mb=peak_mb())


def evaluate(name: str, train: Path, test_file: Path, saved: Path, job: AlsJob) -> Lap:
    """Time NDCG@10 and three more metrics from the same factors, lists included."""
    import recsys_accel as ra

    matrix, test = (sparse.csr_matrix(sparse.load_npz(one)) for one in (train, test_file))
    if name == "implicit":
        from implicit.evaluation import ranking_metrics_at_k

        peer = implicit_model(saved, job)
        with threadpool_limits(1, "blas"):
            seconds, found = timed(
                lambda: ranking_metrics_at_k(peer, matrix, test, 10, False, job.threads)
            )
        return Lap(seconds, found["ndcg"], peak_mb=peak_mb())
    model, metrics = (
        ra.load(saved, threads=job.threads),
        ["ndcg@10", "map@10", "precision@10", "recall@10"],
    )
    measure = partial(_with_ranx if name == "ranx" else ra.evaluate, model)
    measure(test[:100], metrics)
    seconds, found = timed(partial(measure, test, metrics))
    return Lap(seconds, found["ndcg@10"], peak_mb=peak_mb())


def _with_ranx(model: Any, test: Any, metrics: list[str]) -> Any:
    """It has no model, so it gets our lists."""
    import ranx

    users = np.flatnonzero(np.diff(test.indptr))
    lists = model.recommend(users).item.reshape(-1, 10).astype(str).tolist()
    held = np.split(test.indices.astype(str), test.indptr[1:-1])
    relevant = {str(user): dict.fromkeys(held[user].tolist(), 1) for user in users}
    ranked = {
        str(user): dict(zip(items, range(10, 0, -1), strict=True))
        for user, items in zip(users, lists, strict=True)
    }
    return ranx.evaluate(ranx.Qrels(relevant), ranx.Run(ranked), metrics)


def tune(name: str, ratings: Path, threads: int) -> Lap:
    """Time a grid of FunkSVD over three folds. Neither library refits the best."""
    import recsys_accel as ra

    data = ra.read(ratings)
    if name == "surprise":
        import surprise
        from joblib.externals.loky import get_reusable_executor

        grid = dict(zip(("n_factors", "n_epochs", "lr_all", "reg_all"), GRID.values(), strict=True))
        search = surprise.model_selection.GridSearchCV(
            surprise.SVD, grid, ["rmse"], cv=3, n_jobs=threads
        )
        seconds, _ = timed(partial(search.fit, surprise_data(data.to_sparse())))
        get_reusable_executor().shutdown()  # Its idle workers would hold this process for minutes.
        return Lap(seconds, search.best_score["rmse"])
    model = ra.FunkSVD(threads=threads, progress=False)
    ra.tune(model, {"factors": GRID["factors"], "epochs": [1]}, data.take(np.arange(2000)))
    seconds, tuning = timed(partial(ra.tune, model, GRID, data, "rmse", 3, refit=False))
    return Lap(seconds, tuning.best_score)


def update(name: str, data: Path, weeks: int) -> Lap:
    """Time the updates that add the latest 40% of a log, and score them beside a new fit."""
    import recsys_accel as ra

    make = getattr(ra, name)
    with warnings.catch_warnings(action="ignore"):
        log = ra.read(data)
    likes = None if make.feedback == "ratings" else ra.liking_threshold(log)
    known, test = ra.split.by_user(log if likes is None else log.binarize(likes))
    times = known.column("times").view(np.int64)
    week = np.searchsorted(np.quantile(times, np.linspace(0.6, 1, weeks + 1)), times)
    model = make(progress=False).fit(known.take(week == 0))
    for number in range(1, weeks + 1):
        seconds, model = timed(partial(model.update, known.take(week == number)))
    refit_seconds, refit = timed(partial(make(progress=False).fit, known))
    updated, refitted = (next(iter(ra.evaluate(one, test).values())) for one in (model, refit))
    return Lap(
        seconds, {"updated": updated, "refitted": refitted}, {"refit_seconds": refit_seconds}
    )


def fold_in(name: str, train: Path, saved: Path, job: AlsJob, users: int) -> Lap:
    """Time the top 10 for one new user at a time, from the same item factors."""
    import recsys_accel as ra

    matrix = sparse.csr_matrix(sparse.load_npz(train))
    rows = [matrix[user] for user in range(users)]
    if name == "implicit":
        peer = implicit_model(saved, job)
        asks = [partial(peer.recommend, 0, row, 10, recalculate_user=True) for row in rows]
    else:
        model = ra.load(saved, threads=job.threads)
        asks = [partial(model.recommend_for, row.indices.tolist(), 10) for row in rows]
    medians = []
    for limit in (1, job.threads):  # The better of the two, for each library.
        with threadpool_limits(limit, "blas"):
            runs = list(map(timed, asks))
        medians.append(statistics.median(seconds for seconds, _ in runs))
    return Lap(
        min(medians),
        np.array([found[0] if name == "implicit" else found.item for _, found in runs]),
    )

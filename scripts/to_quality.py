"""Time the way from a data frame to a given NDCG@10, with each library at its quickest settings.

Both search one grid of ALS on a validation part. The goals are shares of the best that implicit
reaches there. Each library's quickest way to a goal is then timed whole, and scored on a test part.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from bench.race import in_fresh_process, timed
from scipy import sparse

EPOCHS, SCORED_USERS, SHARES = 10, 10_000, (0.95, 0.99)


class Choice(NamedTuple):
    """Settings of ALS. A preference has the confidence ``1 + alpha``."""

    factors: int
    alpha: float
    regularization: float
    epochs: int = EPOCHS


def ours(frame: Any, choice: Choice, hear: Callable[..., None] | None = None) -> tuple[Any, Any]:
    """Return the factors. ``hear`` gets each epoch's seconds and factors."""
    import recsys_accel as ra

    factors, alpha, regularization, epochs = choice
    model = ra.ImplicitALS(factors, epochs, regularization, alpha, "linear", progress=False)
    for one in model.snapshots(frame, range(1, epochs + 1)) if hear else [model.fit(frame)]:
        if hear:
            hear(one.history_["seconds"][-1], one.user_factors_, one.item_factors_)
    return one.user_factors_, one.item_factors_


def implicit(
    frame: Any, choice: Choice, hear: Callable[..., None] | None = None
) -> tuple[Any, Any]:
    """Do the same, with pandas and SciPy for the matrix."""
    import pandas as pd
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    rows, columns = (pd.factorize(frame[role], sort=True)[0] for role in ("user", "item"))
    matrix = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            choice.factors,
            choice.regularization,
            1 + choice.alpha,
            iterations=choice.epochs,
            random_state=0,
        )
        each = hear and (
            lambda _, seconds, __: hear(seconds, model.user_factors, model.item_factors)
        )
        model.fit(matrix, show_progress=False, callback=each)
    return model.user_factors, model.item_factors


def scorer(train: Any, test: Any) -> Callable[[Any, Any], float]:
    """Return the NDCG@10 of factors, for the first users."""
    from bench.judges import Given

    import recsys_accel as ra

    prepared, held = Given().prepare(train), test.take(test.user_codes < SCORED_USERS)
    return lambda *factors: ra.evaluate(Given(*factors).fit(prepared), held, "ndcg@10")["ndcg@10"]


def search(
    fit: Callable[..., Any], train: Any, grid: list[Choice]
) -> list[tuple[float, float, Choice]]:
    """Return the seconds of training and the validation score of every choice and epoch."""
    import recsys_accel as ra

    fitting, validation = ra.split.by_user(train, 0.1)
    frame, score, found = frame_of(fitting), scorer(fitting, validation), []
    for choice in grid:
        epochs: list[tuple[float, float]] = []
        fit(
            frame,
            choice,
            lambda seconds, *factors, to=epochs: to.append((seconds, score(*factors))),
        )
        pace = statistics.median(seconds for seconds, _ in epochs)
        found += [
            (at * pace, one[1], choice._replace(epochs=at)) for at, one in enumerate(epochs, 1)
        ]
    return found


def frame_of(log: Any) -> Any:
    """Return users and items in no order, as in a log."""
    return log.to_pandas()[["user", "item"]].sample(frac=1, random_state=0)


def lap(fit: Callable[..., Any], frame: Any, choice: Choice) -> tuple[float, Any]:
    """Time whole fits, after one that loads the library."""
    started, runs = time.perf_counter(), [timed(partial(fit, frame, choice._replace(epochs=1)))]
    while len(runs) < 4 and (len(runs) < 2 or time.perf_counter() - started < 20):
        runs.append(timed(partial(fit, frame, choice)))
    return statistics.median(seconds for seconds, _ in runs[1:]), runs[-1][1]


def main() -> None:
    """Search, and race."""
    from bench.data import public

    import recsys_accel as ra
    from recsys_accel.tables import Rows

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["large", "ml-1m"])
    factors: tuple[int, ...]
    if parser.parse_args().data == "large":
        data, factors = ra.datasets.generate(137_000, 20_000, 10_000_000), (64,)
    else:
        data, factors = ra.read(public("ml-1m-ncf/train.rating.gz")), (32, 64)
    grid = [Choice(*one) for one in product(factors, (1, 4), (10, 100))]
    train, test = ra.split.by_user(data.binarize(), 0.1)
    tried = {fit: search(fit, train, grid) for fit in (ours, implicit)}
    frame, score, rows = frame_of(train), scorer(train, test), []
    for share, fit in product(SHARES, tried):
        goal = share * max(found for _, found, _ in tried[implicit])
        _, _, choice = min(one for one in tried[fit] if one[1] >= goal)
        seconds, learned = in_fresh_process(partial(lap, fit, frame, choice))
        row = {"share": share, "library": fit.__name__, **choice._asdict(), "seconds": seconds}
        rows.append(row | {"test ndcg@10": score(*learned)})
    print(Rows(rows).to_text())


if __name__ == "__main__":
    main()

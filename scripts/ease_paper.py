"""Run the protocol of Steck's EASE paper (2019) on MovieLens.

Ratings of 4 and up are likes, and users with five or more are kept. Some users are held out for
validation and as many for the test. Of each one's likes among the training items, 80% are folded
in and the rest are to be found.

On ML-20M, with 10,000 users in each part and a penalty of 500, the paper reports capped
Recall@20 0.391, capped Recall@50 0.521 and NDCG@100 0.420. This script has not yet run on ML-20M.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import recsys_accel as ra

METRICS = ["capped_recall@20", "capped_recall@50", "ndcg@100"]
LEAST_LIKES = 5


def divide(
    ratings: ra.Interactions, users: int, seed: int
) -> tuple[ra.Interactions, list[ra.split.Parts]]:
    """Return the training likes, then the histories and test parts of validation and test."""
    likes = ratings.filter(min_value=4, min_user_count=LEAST_LIKES, keep_seen=False).binarize()
    if not 0 < 2 * users < len(likes.users):
        raise SystemExit(
            f"Two parts of {users:,} need more users than {len(likes.users):,}. Change --users."
        )
    part = np.random.default_rng(seed).permutation(len(likes.users))[likes.user_codes] // users
    train = likes.take(part >= 2)
    known = np.isin(likes.item_ids, train.item_ids)[likes.item_codes]
    held = (
        likes.take(known & (part == number)).filter(min_user_count=LEAST_LIKES) for number in (0, 1)
    )
    return train, [ra.split.by_user(one, 0.2, seed) for one in held]


def main() -> None:
    """Choose the penalty on the validation users, and print the test users' figures as JSON."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "data", nargs="?", default="ml-20m", help="a name for datasets.load, or a file"
    )
    parser.add_argument("--users", type=int, default=10_000, help="in each held-out part")
    parser.add_argument("--regularization", type=float, nargs="+", default=[500.0])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    ratings = (
        ra.read(options.data) if Path(options.data).exists() else ra.datasets.load(options.data)
    )
    train, (validation, (history, test)) = divide(ratings, options.users, options.seed)
    grid = {"regularization": options.regularization}
    tuning = ra.tune(ra.EASE(), grid, train, METRICS[-1], (train, *validation))
    scores = ra.evaluate(tuning.best_model, test, METRICS, history=history)
    intervals = {name: scores.interval(name) for name in METRICS}
    print(
        json.dumps(
            {**tuning.best_params, "test": scores, "intervals": intervals, **scores.counts},
            indent=2,
        )
    )


if __name__ == "__main__":
    main()

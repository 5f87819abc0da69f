"""Repeats are counted only on a split that can hold some."""

import pytest

import recsys_accel as ra
from tests.conftest import log_of

# Every day, each user buys their own two items again.
ORDERS = log_of(
    *(
        (user, (user + step) % 9, f"2024-01-0{day}")
        for user in range(9)
        for step in (0, 1)
        for day in range(1, 7)
    ),
    columns=("user", "item", "date"),
)
REPEATS = {"exclude_seen": False}
HIDING = {
    "user": lambda: ra.split.by_user(ORDERS, 0.5),
    "random": lambda: ra.split.random(ORDERS),
    "fold": lambda: ra.split.k_fold(ORDERS)[0],
    "new-users": lambda: ra.split.held_out_users(ORDERS, 2, 0.5)[::2],
    "binarized": lambda: ra.split.by_user(ORDERS.binarize(), 0.5),
}


@pytest.mark.parametrize("split", HIDING)
def test_a_split_that_keeps_pairs_together_is_refused(split):
    train, test = HIDING[split]()
    for measure in (
        lambda: ra.evaluate(ra.Popular().fit(train), test, **REPEATS),
        lambda: ra.evaluate(ra.Popular().fit(train), test.binarize(), **REPEATS),
        lambda: ra.compare([ra.Popular()], train, test, **REPEATS),
        lambda: ra.tune(ra.Popular(), {}, ORDERS, split=(train, test), **REPEATS),
        lambda: ra.ImplicitALS(2, 1).fit(train, test, **REPEATS),
    ):
        with pytest.raises(ra.SettingError, match="no repeat could be a hit"):
            measure()


@pytest.mark.parametrize("split", [None, "time", "last"])
def test_tune_counts_repeats_by_time(split):
    assert ra.tune(ra.BuyAgain(), {}, ORDERS, "recall@2", split, **REPEATS).best_score == 1


def test_a_log_without_repeats_hides_none():
    train, test = ra.split.by_user(ORDERS.take(ORDERS.times == ORDERS.times.min()), 0.5)
    assert ra.evaluate(ra.Popular().fit(train), test, **REPEATS).counts["scored_users"] == 9


def test_a_printed_leaderboard_says_who_was_left_out():
    train = log_of((1, "a"), (2, "a"), (2, "b"))
    board = ra.compare([ra.Popular()], train, log_of((1, "b"), (2, "b"), (3, "a"), (4, "a")))
    assert str(board).endswith(
        "Scored 1 users. Left out: 2 test users who are unknown to the model; "
        "1 users with nothing to find; 1 test pairs that were already seen."
    )

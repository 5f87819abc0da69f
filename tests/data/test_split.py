from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys_accel as ra
from tests.conftest import events_of, log_of

LONG = [(9, item, 1, 100 + item) for item in range(10)]
logs = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 6), st.integers(1, 5), st.integers(0, 9))
)


@pytest.mark.parametrize(
    "split", [ra.split.random, ra.split.by_user, ra.split.by_time, ra.split.leave_last]
)
@given(events=logs)
def test_the_parts_add_up_and_hold_only_their_own_ids(split, events):
    data = log_of(*events, *LONG)
    train, test = split(data)
    assert Counter(events_of(train)) + Counter(events_of(test)) == Counter(events_of(data))
    for part in (train, test):
        assert part.user_ids.tolist() == sorted({event[0] for event in events_of(part)})
        assert part.item_ids.tolist() == sorted({event[1] for event in events_of(part)})


@given(logs, st.floats(0.1, 0.99), st.integers(0, 9))
def test_by_user_keeps_pairs_whole_and_users_in_training_in_any_row_order(events, fraction, seed):
    data = log_of(*events, *LONG)
    train, test = ra.split.by_user(data, fraction, seed)
    assert not {event[:2] for event in events_of(train)} & {event[:2] for event in events_of(test)}
    assert train.user_ids.tolist() == data.user_ids.tolist()
    _, again = ra.split.by_user(log_of(*LONG, *events[::-1]), fraction, seed)
    assert sorted(events_of(again)) == sorted(events_of(test))


def test_by_user_holds_out_the_share_and_follows_the_seed():
    data = log_of(*LONG, (1, 1, 1, 1))
    tests = [events_of(ra.split.by_user(data, 0.3, seed)[1]) for seed in (0, 1)]
    assert [[event[0] for event in test] for test in tests] == [[9, 9, 9]] * 2
    assert tests[0] != tests[1]


def test_time_splits():
    data = log_of((1, "c", 1, 5), (1, "a", 1, 1), (1, "b", 1, 5), (2, "a", 1, 9), (3, "a", 1, 2))
    for ties, held in (("together", [(1, "c"), (1, "b")]), ("row", [(1, "b")])):
        assert [event[:2] for event in events_of(ra.split.leave_last(data, ties=ties)[1])] == held
    assert [event[:2] for event in events_of(ra.split.by_time(data, 0.4)[1])] == [(2, "a")]


@pytest.mark.parametrize(("count", "held"), [(1, "d"), (2, "bcd"), (3, "bcd")])
def test_leave_last_never_divides_a_basket(count, held):
    baskets = [(1, "a", 1, 1), (1, "b", 1, 2), (1, "c", 1, 2), (1, "d", 1, 3)]
    train, test = ra.split.leave_last(
        log_of(*baskets, *[(2, item, 1, 7) for item in "abcd"]), count
    )
    assert [event[:2] for event in events_of(test)] == [(1, item) for item in held]
    assert len(train) == 8 - len(held)


@pytest.mark.parametrize("split", [ra.split.by_time, ra.split.leave_last])
def test_low_ratings_from_the_future_do_not_count_as_seen(split):
    others = [(2, item, 5, 0) for item in "abcdef"] + [(2, "g", 5, 1), (2, "g", 5, 8)]
    own = [(1, "a", 5, 0), (1, "b", 1, 1), (1, "c", 5, 8), (1, "d", 1, 9)]
    train, _ = split(log_of(*others, *own).filter(min_value=4))
    assert set(ra.Popular().fit(train).recommend(1).item) - {"g"} == set("cdef")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ra.split.by_user(log_of(*LONG), 1), "test_fraction"),
        (lambda: ra.split.by_user(log_of((1, 1), (2, 2))), "no user has enough"),
        (lambda: ra.split.by_time(log_of((1, 1))), "needs times"),
        (lambda: ra.split.leave_last(log_of((1, 1, 1, None), (1, 2, 1, 3))), "1 have none"),
    ],
)
def test_impossible_splits(call, cause):
    with pytest.raises(ra.RecsysError, match=cause):
        call()


@given(events=logs)
def test_folds_test_each_pair_once_whatever_the_order(events):
    data, backwards = log_of(*events, *LONG), log_of(*LONG, *events[::-1])
    folds, tested = ra.split.k_fold(data, 3, seed=1), []
    for (train, test), (_, same) in zip(folds, ra.split.k_fold(backwards, 3, seed=1), strict=True):
        assert Counter(events_of(train) + events_of(test)) == Counter(events_of(data))
        assert Counter(events_of(test)) == Counter(events_of(same))
        tested.append({event[:2] for event in events_of(test)})
    assert sum(map(len, tested)) == len(set.union(*tested)) == data.to_sparse().nnz
    assert max(map(len, tested)) - min(map(len, tested)) <= 1
    assert events_of(folds[-1][1]) == events_of(folds[1:][1][1])


def test_a_random_share_of_the_pairs():
    data = log_of(*LONG, *LONG)
    train, test = ra.split.random(data, 0.3)
    assert (len(train.items), len(test.items), len(test)) == (7, 3, 6)
    assert events_of(test) != events_of(ra.split.random(data, 0.3, seed=1)[1])
    with pytest.raises(ra.DataError, match="too few pairs"):
        ra.split.random(log_of((1, 1)))
    with pytest.raises(ra.DataError, match="11 folds need"):
        ra.split.k_fold(data, 11)


@given(events=logs)
def test_held_out_users_are_in_no_training_and_have_both_parts(events):
    data = log_of(*events, *LONG, (8, 0, 1, 0))
    train, history, test = ra.split.held_out_users(data, users=1)
    assert Counter(events_of(train) + events_of(history) + events_of(test)) == Counter(
        events_of(data)
    )
    assert history.user_ids.tolist() == test.user_ids.tolist()
    assert test.user_ids.item() not in train.user_ids
    assert not set(history.item_ids) & set(test.item_ids)
    with pytest.raises(ra.DataError, match="Cannot hold out 7"):
        ra.split.held_out_users(data, users=7)

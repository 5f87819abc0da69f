import uuid
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recsys_accel as ra
from recsys_accel.data.ratings import liking_threshold
from tests.conftest import events_of, log_of

COLUMNS = {"UserId": ["2", "1", "2"], "sku": [30, 10, 30], "plays": [1, 2, 4]}

logs = st.lists(
    st.tuples(st.integers(0, 5), st.sampled_from("abcdefg"), st.integers(-2, 5)), min_size=1
)


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS, index=[7, 7, 3]),
        pd.DataFrame(COLUMNS).astype({"UserId": "category", "sku": float, "plays": "Int8"}),
        pa.table(COLUMNS),
    ],
)
def test_any_frame(frame):
    data = ra.Interactions.from_frame(frame)
    assert events_of(data) == [("2", 30, 1), ("1", 10, 2), ("2", 30, 4)]
    assert data.item_ids.dtype == np.int64
    assert data.to_sparse().toarray().tolist() == [[2, 0], [0, 5]]


@pytest.mark.parametrize("kind", ["String", "Categorical"])
def test_a_polars_frame(kind):
    pl = pytest.importorskip("polars")
    test_any_frame(pl.DataFrame(COLUMNS, schema_overrides={"UserId": getattr(pl, kind)}))


def test_blanks_and_mixed_columns_from_a_spreadsheet():
    frame = pd.DataFrame({"user": [17850.0, np.nan, 3.0, 3.0], "item": [71053, 5, "85123A", None]})
    with pytest.warns(ra.DataWarning, match="2 of 4"):
        assert events_of(ra.Interactions.from_frame(frame)) == [(17850, "71053"), (3, "85123A")]


def test_ids_of_other_types_become_text():
    frame = pd.DataFrame({"user": [uuid.UUID(int=1)] * 3, "item": [1, 1.0, b"g"]})
    data = ra.Interactions.from_frame(frame)
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == ([str(uuid.UUID(int=1))], ["1", "g"])


def test_a_number_is_a_label_before_it_is_a_position():
    frame = pd.DataFrame({1: [10], 2: [20], 3: [5]})
    assert events_of(ra.Interactions.from_frame(frame, 1, 2, value=False)) == [(10, 20)]


def test_rounding_makes_no_preference_and_loses_no_like():
    assert log_of((1, 1, 0.1), (1, 1, 0.2), (1, 1, -0.3)).binarize().values.tolist() == [0]
    frame = {"user": [1], "item": [1], "value": np.float32([0.7])}
    assert len(ra.Interactions.from_frame(frame).filter(min_value=0.7)) == 1


def test_large_ids_stay_distinct():
    frame = {"user": [2**53, 2**53 + 1], "item": np.array([2**64 - 1, 1], np.uint64)}
    assert events_of(ra.Interactions.from_frame(frame)) == [(2**53, 2**64 - 1), (2**53 + 1, 1)]


def test_numbered_columns_zones_and_weights():
    frame = pd.DataFrame([[1, 2, 3.0, pd.Timestamp("2024-01-01 01:00+01:00"), 0.5]])
    data = ra.Interactions.from_frame(frame, 0, 1, 2, 3, 4)
    assert events_of(data) == [(1, 2, 3, pd.Timestamp("2024-01-01"), 0.5)]
    assert data.to_sparse()[0, 0] == 1.5


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"user": [1.5], "item": [1]}, "1.5 is a float"),
        ({"user": [2.0**53], "item": [1]}, "no exact integer"),
        ({"user": [1, 2], "item": [1, 2], "value": [1, np.inf]}, "Row 1.*infinite"),
        ({"user": [1], "item": [[1, 2]]}, "one event a row"),
        ({"user": [1], "item": [1, 2]}, "differ in length"),
        ({"user": [], "item": []}, "empty"),
        (pd.DataFrame({"user": [1], "item": 1, "date": pd.Period("2024-01")}), "plain type"),
        ({"user": [1]}, "no item column"),
        ("log.csv", "read"),
        (np.ones((2, 3)), "not ndarray"),
        (sparse.csr_array([[0, np.nan]]), r"nan at \(0, 1\)"),
    ],
)
def test_bad_frames(frame, cause):
    with pytest.raises(ra.DataError, match=cause):
        ra.Popular().fit(frame)


def test_from_sparse_keeps_empty_rows_and_zeros_and_does_not_wrap():
    matrix = sparse.coo_array((np.int8([100, 100, 0]), ([0, 0, 1], [1, 1, 0])), shape=(3, 4))
    data = ra.Interactions.from_sparse(matrix)
    assert (data.user_ids.tolist(), data.item_ids.tolist()) == ([0, 1, 2], [0, 1, 2, 3])
    assert data.to_sparse().data.tolist() == [200, 0]


def test_nothing_shares_its_memory():
    matrix, values = sparse.csr_array(np.eye(2, 3, dtype="f4")), np.ones(2)
    both = (
        ra.Interactions.from_sparse(matrix),
        ra.Interactions.from_frame({"user": [0, 1], "item": [0, 1], "value": values}),
    )
    matrix.data[:] = matrix.indices[:] = values[:] = 2
    for data in both:
        data.to_sparse().data[:] = 7
        assert events_of(data) == [(0, 0, 1), (1, 1, 1)]
        with pytest.raises(ValueError, match="read-only"):
            data.user_ids[0] = 5
        with pytest.raises(FrozenInstanceError):
            data.values = None


@given(logs)
def test_the_matrix_and_binarize_agree_with_pandas(events):
    data = log_of(*events)
    groups = data.to_pandas().groupby(["user", "item"])["value"]
    assert (
        data.to_sparse().toarray().tolist()
        == groups.sum().unstack(fill_value=0).sort_index(axis=1).to_numpy().tolist()
    )
    assert events_of(data.binarize()) == [
        (*pair, total > 0) for pair, total in groups.sum().items()
    ]
    liked = (groups.sum() > 0) & (groups.max() >= 3)
    assert events_of(data.binarize(3)) == [(*pair, one) for pair, one in liked.items()]


def test_binarize_keeps_the_first_time():
    assert log_of((1, 1, 1, 9), (1, 1, 1, 4)).binarize().times.astype(int).tolist() == [4_000_000]


def test_filter_by_value_drops_unused_ids():
    data = log_of((1, "a", 5), (2, "b", 3)).filter(min_value=4)
    assert (events_of(data), data.user_ids.tolist(), data.item_ids.tolist()) == (
        [(1, "a", 5)],
        [1],
        ["a"],
    )
    with pytest.raises(ra.DataError, match="needs values"):
        log_of((1, "a")).filter(min_value=4)


def test_filter_by_counts_repeats_until_both_hold():
    core = [(1, "a"), (1, "b"), (2, "a"), (2, "b")]
    data = log_of(*core, (3, "b"), (3, "c"), (4, "a"), (4, "a"))
    assert events_of(data.filter(min_user_count=2, min_item_count=2)) == core


@pytest.mark.parametrize(
    ("header", "values", "threshold"),
    [
        ("rating", [1, 3, 5], 4),
        ("Stars", [0.5, 4.5], 4),
        ("rating", [0, 10], 7),
        ("score", [3, 98], 70),
        ("rating", [-10, 10], 4),
        ("rating", [1, 1], None),
        ("rating", [-1, 1], None),
        ("hours_operating", [3, 4, 5], None),
        ("userRating", [3, 4, 5], 4),
        ("quantity", [3, 4, 5], None),
        (None, [1, 4, 5], 4),
        (None, [1, 1, 1, 2, 5], None),
        (None, [3, 900], None),
    ],
)
def test_ratings_are_told_from_counts(write, header, values, threshold):
    content = (f"user,item,{header}\n" if header else "") + "".join(
        f"1,2,{value}\n" for value in values
    )
    assert liking_threshold(ra.read(write(content))) == threshold


@pytest.mark.parametrize("ids", [[3, 4, 6], [-(2**63), 0, 2**63 - 1]])
def test_arrays_of_integers_are_found_as_lists_are(ids):
    index = log_of(*((one, 0) for one in ids)).users
    wanted = [5, *ids[::-1], -7, 2**62]
    assert (
        index.find(np.array(wanted)).tolist()
        == index.find(wanted).tolist()
        == [-1, 2, 1, 0, -1, -1]
    )


@pytest.mark.parametrize("values", [True, False])
def test_a_large_log_in_no_order_sums_as_scipy_does(values):
    rng = np.random.default_rng(0)
    users, items = rng.integers(3000, size=1_100_000), rng.zipf(1.2, 1_100_000) % 5000
    amounts = rng.integers(-2, 9, len(users)) if values else np.ones(len(users))
    frame = {"user": users - 7, "item": items * 2} | ({"value": amounts} if values else {})
    right = sparse.csr_array((amounts, (users, np.unique(items, return_inverse=True)[1])))
    found = ra.Interactions.from_frame(frame).to_sparse()
    for name in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(found, name), getattr(right, name))


def test_a_matrix_of_billions_of_empty_rows_is_refused(monkeypatch):
    monkeypatch.setattr("recsys_accel.machine.free_memory", lambda: 24 * 10**9)
    matrix = sparse.coo_array(([1, 1, 1], ([0, 5, 1_900_000_000], [0, 1, 2])))
    for one in (matrix, matrix.T):
        with pytest.raises(ra.TooLargeError, match="give a frame"):
            ra.Popular().fit(one)


@pytest.mark.parametrize(("user", "item"), [("bo", "ab"), (1, 7)])
def test_a_dict_of_single_cells_is_one_event(user, item):
    assert events_of(ra.read({"user": user, "item": item, "rating": 5})) == [(user, item, 5)]

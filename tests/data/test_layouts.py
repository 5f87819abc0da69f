"""Logs with one user a line, and tables of users by items."""

import numpy as np
import pandas as pd
import pytest

import recsys_accel as ra
from tests.conftest import events_of

PAIRS = [(0, 3), (0, 4), (0, 5), (0, 6), (1, 4), (2, 3), (2, 5)]
RATINGS = [(1, "a", 5), (1, "b", 3), (2, "a", 4), (3, "c", 1.5)]
PIVOT = pd.DataFrame(RATINGS, columns=["user", "item", "stars"]).pivot(
    index="user", columns="item", values="stars"
)


@pytest.mark.parametrize(
    "content",
    [
        "0 3 4 5 6\n1 4\n2 3 5\n",
        "0 3 4 5 6 \r\n\r\n1 4 \r\n2 3 5 \r\n3\r\n",
        "Training part\n0 3 4 5 6\n1 4\n2 3 5",
        "0,3,4,5,6\n1,4,,,\n2,3,5,,\n",
        "0\t3 4 5 6\n1\t4\n2\t3 5\n",
        "0\t3,4,5,6\n1\t4\n2\t3,5\n",
        "0: 3 4 5 6\n1: 4\n2: 3 5\n",
        "user_id,items\n0,3 4 5 6\n1,4\n2,3 5\n",
        "items;user_id\n3|4|5|6;0\n4;1\n3|5;2\n",
        'user,items\n0,"[3, 4, 5, 6]"\n1,[4]\n2,"[3, 5]"\n3,[]\n',
        '{"user": 0, "items": [3, 4, 5, 6]}\n{"user": 1, "items": [4]}\n'
        '{"user": 2, "items": [3, 5]}\n',
        "4 3 4 5 6\n1 4\n2 3 5\n0\n",
    ],
)
def test_one_user_a_line(write, content):
    assert events_of(ra.read(write(content, "train.txt"), layout="lists")) == PAIRS


def test_lists_of_words_and_lists_in_a_frame(write):
    right = [("ann", "figs, dried"), ("ann", "green tea"), ("bo", "jam")]
    assert (
        events_of(ra.read(write('ann,"figs, dried",green tea\nbo,jam\n'), layout="lists")) == right
    )
    frame = pd.DataFrame({"user": ["ann", "bo"], "items": [["figs, dried", "green tea"], ["jam"]]})
    assert events_of(ra.Interactions.from_frame(frame, layout="lists")) == right


@pytest.mark.parametrize(
    "table",
    [PIVOT, PIVOT.fillna(0), PIVOT.reset_index(), PIVOT.rename_axis(None), PIVOT.T],
    ids=["gaps", "zeros", "user column", "nameless index", "items down"],
)
def test_a_table_of_users_by_items(write, table):
    assert sorted(events_of(ra.Interactions.from_frame(table, layout="wide"))) == RATINGS
    for content in (table.to_csv(), table.to_csv(sep=";", decimal=",")):
        assert sorted(events_of(ra.read(write(content), layout="wide"))) == RATINGS


def test_the_sums_of_a_pivot_table_are_no_events(write):
    path = write("user,a,b,Grand Total\n1,2,,2\n2,1,4,5\nGrand Total,3,4,7\n")
    assert events_of(ra.read(path, layout="wide")) == [(1, "a", 2), (2, "a", 1), (2, "b", 4)]
    table = pd.crosstab(pd.Series(["ann", "bo"]), pd.Series([7, 8]), margins=True)
    assert events_of(ra.read(table, layout="wide")) == [("ann", 7, 1), ("bo", 8, 1)]


def test_a_dense_array():
    data = ra.Interactions.from_frame(np.array([[0, 2, 0], [1, 0, 3]]), layout="wide")
    assert events_of(data) == [(0, 1, 2), (1, 0, 1), (1, 2, 3)]


def test_the_gaps_of_a_wide_table(write):
    def read(content, **options):
        return events_of(ra.read(write(content), layout="wide", **options))

    assert read("user,a,b\n1,0,\n2,,4\n") == [(1, "a", 0), (2, "b", 4)]
    assert read("user,a,b\n1,0,-1\n2,-1,4\n", missing=-1) == [(1, "a", 0), (2, "b", 4)]
    assert read("user,a,b\n1,0,99\n2,250,0\n") == [(1, "b", 99), (2, "a", 250)]
    jester = read("1,-3.5,99\n2,0,8\n1,99,2.5\n1,4,99\n")
    assert jester == [(0, 1, -3.5), (1, 1, 0), (1, 2, 8), (2, 2, 2.5), (3, 1, 4)]
    with pytest.raises(ra.DataError, match="line 3, column b: the value 'x'"):
        read("user,a,b\n1,1,2\n2,3,x\n")


@pytest.mark.parametrize(
    ("given", "layout"),
    [
        ("0 3 4 5 6 7\n1 4 5\n2 3 5 7 8\n", "lists"),
        ("0 3 4\n1 4 5\n2 3 5 7\n", "lists"),
        ("5,-3.5,8.0,99,8.0\n5,2.1,99,8.0,8.0\n", "wide"),
        (PIVOT.to_csv(), "wide"),
        (PIVOT, "wide"),
        (np.eye(3, 4), "wide"),
    ],
    ids=range(6),
)
def test_the_error_names_the_layout(write, given, layout):
    with pytest.raises(ra.DataError, match=f"layout='{layout}'"):
        ra.read(write(given) if isinstance(given, str) else given)


def test_gowalla_as_it_is_published(public_data):
    test = ra.read(public_data / "gowalla/test.txt.gz", layout="lists")
    assert (len(test), len(test.users), events_of(test)[0][0]) == (217_242, 29_858, 0)

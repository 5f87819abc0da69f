"""What is planted in the cinema can be found with plain statistics."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys_accel as ra


@pytest.fixture(scope="module")
def ratings():
    frame = ra.datasets.load("cinema").to_pandas()
    frame["rest"] = frame["value"] - frame.groupby("item")["value"].transform("mean")
    frame["rest"] -= frame.groupby("user")["rest"].transform("mean")
    return frame


@given(st.integers(1, 40), st.integers(1, 60), st.floats(0, 1), st.integers(0, 9))
def test_any_size_has_exactly_that_many_distinct_pairs(users, items, fullness, seed):
    count = users + int(fullness * users * (max(1, items // 2) - 1))
    data = ra.datasets.generate(users, items, count, seed)
    assert len(data) == data.to_sparse().nnz == count
    assert len(set(data.titles)) == items
    assert data.to_pandas().equals(ra.datasets.generate(users, items, count, seed).to_pandas())


def test_impossible_requests():
    with pytest.raises(ra.SettingError, match="interactions"):
        ra.datasets.generate(10, 10, 1000)
    with pytest.raises(ra.SettingError, match="cinema"):
        ra.datasets.load("theatre")


@pytest.mark.parametrize("side", ["user", "item"])
def test_long_tails_and_biases(ratings, side):
    groups = ratings.groupby(side)["value"]
    assert groups.size().nlargest(groups.ngroups // 10).sum() > 0.3 * len(ratings)
    assert groups.mean()[groups.size() > 50].std() > 0.3  # Noise alone would give 0.12.


@pytest.mark.parametrize("side", ["user", "item"])
def test_drift(ratings, side):
    busy = ratings[ratings.groupby(side)["value"].transform("size") > 200]
    late = busy["time"] > busy.groupby(side)["time"].transform("median")
    shuffled = np.random.default_rng(0).permutation(late)
    real, chance = (
        busy.groupby([side, half])["rest"].mean().unstack().diff(axis=1)[True].std()
        for half in (late, shuffled)
    )
    assert real > 2 * chance


def test_viewers_rate_the_genre_that_they_watch_most_higher(ratings):
    genre = ratings["title"].str.extract(r"\((\w+)\)$")[0]
    watched = ratings.groupby(["user", genre])["rest"].transform("size")
    favourite = watched == watched.groupby(ratings["user"]).transform("max")
    assert ratings["rest"][favourite].mean() > ratings["rest"][~favourite].mean() + 0.3

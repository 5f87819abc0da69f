"""Data sets by name, and generated ones of any size."""

import numpy as np

from recsys_accel.checks import check_choice, check_integer
from recsys_accel.data.datasets import movielens
from recsys_accel.data.datasets.cinema import Cinema
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import MOST_IDS, Interactions
from recsys_accel.data.source import Source

__all__ = ["generate", "load"]


def load(name: str = "cinema") -> Interactions:
    """Return a data set by name.

    ``"cinema"`` is built in: 100,000 generated ratings by 1,500 viewers of 1,200 invented films.
    ``"ml-100k"``, ``"ml-latest-small"``, ``"ml-1m"``, ``"ml-10m"`` and ``"ml-20m"`` are downloaded
    once from GroupLens, whose terms apply, into ``RECSYS_ACCEL_CACHE`` or the user's cache folder.

    >>> load("cinema")
    Interactions(100,000 events, 1,500 users, 1,200 items; with values, times, titles)
    """
    check_choice("name", name, ["cinema", *movielens.ARCHIVES])
    return generate() if name == "cinema" else movielens.load(name)


def generate(
    users: int = 1500, items: int = 1200, interactions: int = 100_000, seed: int = 0
) -> Interactions:
    """Generate one-to-five-star ratings of distinct pairs, with times and titles.

    Tastes, biases and drift over time are planted, and both activity and popularity have a long
    tail. Ids count from 0. Every user has a rating; in sparse data some items have none.
    """
    check_integer("users", users, most=MOST_IDS)
    check_integer("items", items, most=MOST_IDS)
    check_integer("interactions", interactions, users, min(MOST_IDS, users * max(1, items // 2)))
    check_integer("seed", seed, least=0)
    cinema = Cinema(users, items, seed)
    events = cinema.events(interactions)
    return Interactions(
        IdIndex(np.arange(users), "user"),
        IdIndex(np.arange(items), "item"),
        events.users,
        events.items,
        values=events.stars,
        times=events.times,
        titles=cinema.titles(),
        source=Source(
            {role: role for role in ("user", "item", "value", "time")}, 0, has_ratings=True
        ),
    )

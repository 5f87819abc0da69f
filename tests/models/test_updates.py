"""After any updates, a model's preferences are those of one fit on all the events."""

import numpy as np
import pandas as pd
import pytest

import recsys_accel as ra

EVENTS = 90
SEEDS = 2  # For each kind of log and each reduction.
TYPES = {"event_weights": {"view": 1, "buy": 5, "return": -5}, "seen_events": "buy"}
REDUCTIONS = {
    "none": lambda log: log,
    "binarize": lambda log: log.binarize(),
    "threshold": lambda log: log.binarize(3),
    "filter": lambda log: log.filter(min_value=3),
    "filter-unseen": lambda log: log.filter(min_value=3, keep_seen=False),
    "counts": lambda log: log.filter(min_user_count=3, min_item_count=2),
    "filter-counts": lambda log: log.filter(min_value=2, min_user_count=2, min_item_count=2),
    "counts-threshold": lambda log: log.filter(min_item_count=3).binarize(4),
    "filter-binarize": lambda log: log.filter(min_value=2).binarize(),
}


def random_events(kind, random):
    """Few users and items, so that pairs are rated again, bought again and returned."""
    frame = pd.DataFrame(
        {
            "user": random.integers(8, size=EVENTS),
            "item": random.choice(list("abcdefg"), EVENTS),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(EVENTS), "h"),
        }
    )
    if kind == "ratings":
        return frame.assign(rating=random.integers(1, 6, EVENTS))
    if kind == "types":
        return frame.assign(event=random.choice(["view", "buy", "buy", "return"], EVENTS))
    frame["quantity"] = random.choice([-4, -1, 1, 1, 3, 4], EVENTS)
    if kind == "orders":  # Only their ids tell a day's like orders apart.
        return frame.assign(time=frame["time"].dt.floor("2D"), order=np.arange(EVENTS))
    return frame


def exports(frame, random):
    """Deal the events out whatever their times, and repeat some in other exports."""
    home = np.maximum(random.integers(-2, 4, EVENTS), 0)
    parts = [frame[(home == number) | (random.random(EVENTS) < 0.15)] for number in range(4)]
    return [part.sample(frac=1, random_state=random) for part in [*parts, parts[0]]]


def entries(matrix, model):
    found = matrix.tocoo()
    pairs = zip(model.user_ids_[found.row], model.item_ids_[found.col], strict=True)
    return dict(zip(pairs, found.data.tolist(), strict=True))


def state(model):
    """The ids, what is learned from, and what is kept off each user's list."""
    offered = model.recommend(k=len(model.item_ids_))
    return (
        model.user_ids_.tolist(),
        model.item_ids_.tolist(),
        entries(model.server_.histories.matrix, model),
        set(zip(offered.user.tolist(), offered.item.tolist(), strict=True)),
    )


def check_updates(model_class, kind, reduction, seed, path):
    random = np.random.default_rng([seed, *f"{kind} {reduction}".encode()])
    reduce = REDUCTIONS[reduction]
    options = TYPES if kind == "types" else {"order": "order"} if kind == "orders" else {}

    def read(frame):
        return ra.Interactions.from_frame(frame, **options)

    first, *later = exports(random_events(kind, random), random)
    model, so_far = model_class().fit(reduce(read(first))), first
    for frame in later:
        if random.random() < 0.4:
            model.save(path)
            model = ra.load(path)
        forms = [frame, read(frame), reduce(read(frame))]
        model = model.update(forms[random.integers(len(forms))])
        so_far = pd.concat([so_far, frame]).drop_duplicates()
        assert state(model) == state(model_class().fit(reduce(read(so_far)))), seed


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("kind", ["ratings", "quantities", "types", "orders"])
def test_a_ranking_model(kind, reduction, tmp_path):
    for seed in range(SEEDS):
        check_updates(ra.Popular, kind, reduction, seed, tmp_path / "model")


@pytest.mark.parametrize("reduction", ["none", "filter", "filter-unseen", "filter-counts"])
def test_a_model_of_ratings(reduction, tmp_path):
    for seed in range(SEEDS):
        check_updates(ra.Baseline, "ratings", reduction, seed, tmp_path / "model")


def test_one_fit_has_the_preferences_of_the_definition():
    random = np.random.default_rng(0)
    ratings, orders = (random_events(kind, random) for kind in ("ratings", "quantities"))
    latest = ratings.groupby(["user", "item"])["rating"].last()
    sums = orders.groupby(["user", "item"])["quantity"].sum()
    for frame, right in (
        (ratings, dict.fromkeys(latest[latest >= 4].index, 1)),
        (orders, sums[sums > 0].to_dict()),
    ):
        assert state(ra.Popular().fit(frame.sample(frac=1, random_state=random)))[2] == right

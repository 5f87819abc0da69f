"""Scoring a fitted model against a test part."""

from collections.abc import Iterable
from typing import Any

from recsys_accel.data.interactions import as_interactions
from recsys_accel.errors import SettingError
from recsys_accel.evaluation.errors import measure_errors
from recsys_accel.evaluation.metrics import Error, Metric, parse_metric
from recsys_accel.evaluation.ranking import measure_lists
from recsys_accel.evaluation.results import Evaluation
from recsys_accel.models import Recommender
from recsys_accel.models.filters import ItemFilter
from recsys_accel.models.ratings.serving import RatingServer

RATING_METRICS = ("rmse", "mae")
RANKING_METRICS = ("ndcg@10", "recall@10", "precision@10", "hit_rate@10")


def evaluate(
    model: Recommender,
    test: Any,
    metrics: str | Iterable[str] | None = None,
    *,
    history: Any = None,
    candidates: ItemFilter = None,
    exclude_seen: bool = True,
    min_value: float | None = None,
) -> Evaluation:
    """Measure how well a model's lists find the test preferences, or how far its ratings err.

    For lists, a test pair counts once, and is relevant if its values sum to more than 0. An item
    that the model does not know is a miss. Users whom it does not know, and users with no relevant
    item, are left out and counted.

    For ratings, each pair's latest counts, at its time and whatever its weight. Unknown users and
    items get the biases, and are counted. The last three options concern only lists.

    Args:
        model: A fitted model.
        test: ``Interactions``, a data frame or a SciPy matrix. Ids meet the model's by their text.
        metrics: Names with a cut-off, such as ``"ndcg@10"``: ``precision``, ``recall``,
            ``capped_recall``, ``ndcg``, ``hit_rate``, ``map`` and ``mrr``. For a model of
            ratings also ``"rmse"`` and ``"mae"``, which are its default.
        history: Events from which to fold users in, as ``recommend_for`` does.
        candidates: The only items to rank, as in ``recommend``.
        exclude_seen: Whether seen items are kept off the lists. If so, test pairs that repeat
            them are dropped and counted.
        min_value: The least value, such as a number of stars, that makes a pair relevant.

    >>> from recsys_accel import Popular
    >>> model = Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]})
    >>> evaluate(model, {"user": [1], "item": ["jam"]}, ["precision@5", "recall@5"])
    {'precision@5': 0.2, 'recall@5': 1.0}
    """
    server, test = model.server_, as_interactions(test)
    if metrics is None:
        metrics = RATING_METRICS if isinstance(server, RatingServer) else RANKING_METRICS
    parsed = {
        name: parse_metric(name) for name in ([metrics] if isinstance(metrics, str) else metrics)
    }
    if not parsed:
        raise SettingError("Give at least one metric, such as 'ndcg@10' or 'rmse'.")
    of_ratings = {name: one for name, one in parsed.items() if isinstance(one, Error)}
    of_lists = {name: one for name, one in parsed.items() if isinstance(one, Metric)}
    parts = []
    if of_ratings:
        if not isinstance(server, RatingServer):
            raise cannot_rate(model, next(iter(of_ratings)))
        parts.append(measure_errors(server, test, of_ratings, history))
    if of_lists:
        parts.append(
            measure_lists(server, test, of_lists, history, candidates, exclude_seen, min_value)
        )
    measures = {name: one for found, _ in parts for name, one in found.items()}
    counts = {name: count for _, found in parts for name, count in found.items()}
    return Evaluation(test.user_ids, {name: measures[name] for name in parsed}, counts)


def cannot_rate(model: Recommender, metric: str) -> SettingError:
    """Return the error for a metric of ratings that was asked of a ranking model."""
    advice = (
        "Fit it with feedback='ratings'"
        if "feedback" in model.get_params()
        else "Use FunkSVD or another model of ratings"
    )
    return SettingError(
        f"{metric} measures predicted ratings, and this {type(model).__name__} only ranks. "
        f"{advice}, or ask for a metric such as 'ndcg@10'."
    )

"""Scoring a fitted model against a test part."""

from typing import Any

from recsys_accel.metrics.measure import Names, measure
from recsys_accel.metrics.results import Evaluation
from recsys_accel.metrics.rules import Rules
from recsys_accel.models import Recommender
from recsys_accel.serving.filters import ItemFilter


def evaluate(
    model: Recommender,
    test: Any,
    metrics: Names = None,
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
            ``capped_recall``, ``ndcg``, ``hit_rate``, ``map``, ``mrr``, ``coverage`` and
            ``novelty``. Without one ``"auc"`` and, for a model of ratings, its default ``"rmse"``
            and ``"mae"``.
        history: Events from which to fold users in, as ``recommend_for`` does.
        candidates: The only items to rank, as in ``recommend``.
        exclude_seen: Whether seen items are kept off the lists. If so, test pairs that repeat
            them are dropped and counted. If not, a split that keeps repeated pairs on one side
            is refused.
        min_value: The least value, such as a number of stars, that makes a pair relevant. By
            default the model's own threshold or, for a model of ratings, ``liking_threshold``.

    >>> from recsys_accel import Popular
    >>> model = Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]})
    >>> evaluate(model, {"user": [1], "item": ["jam"]}, ["precision@5", "recall@5"])
    {'precision@5': 0.2, 'recall@5': 1.0}
    """
    return measure(
        model.server_, test, metrics, Rules(history, candidates, exclude_seen, min_value)
    )

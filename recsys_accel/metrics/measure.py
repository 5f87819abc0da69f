"""From the names of metrics to their values."""

from collections.abc import Iterable
from typing import Any

from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.errors import SettingError
from recsys_accel.metrics.definitions import Error, is_of_ratings, parse_metric
from recsys_accel.metrics.errors import measure_errors
from recsys_accel.metrics.lists import measure_lists
from recsys_accel.metrics.results import Evaluation
from recsys_accel.metrics.rules import Rules
from recsys_accel.serving.server import Server

RATING_METRICS = ("rmse", "mae")
RANKING_METRICS = ("ndcg@10", "recall@10", "precision@10", "hit_rate@10")

Names = str | Iterable[str] | None


def metrics_for(feedback: str, names: Names) -> list[str]:
    """Return the names, or the usual ones, if they can measure a model with this feedback."""
    if names is None:
        return list(RATING_METRICS if feedback == "ratings" else RANKING_METRICS)
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise SettingError("Give at least one metric, such as 'ndcg@10' or 'rmse'.")
    for name in names:
        if is_of_ratings(name) and feedback != "ratings":
            raise SettingError(
                f"{name} measures predicted ratings, and this model only ranks. Use FunkSVD, give "
                "a kNN or the SVD feedback='ratings', or ask for a metric such as 'ndcg@10'."
            )
    return names


def one_metric(feedback: str, name: str | None) -> str:
    """Return the name, or the first of the usual ones."""
    if not isinstance(name, str | None):
        raise SettingError(f"metric takes one name, such as 'ndcg@10', not {name!r}.")
    return metrics_for(feedback, name)[0]


@explaining_exhaustion
def measure(server: Server, test: Any, names: Names, rules: Rules) -> Evaluation:
    """Do the work of ``evaluate``."""
    test, parts = server.log.meaning.read(test), []
    parsed = {name: parse_metric(name) for name in metrics_for(server.feedback, names)}
    if of_ratings := {name: one for name, one in parsed.items() if isinstance(one, Error)}:
        parts.append(measure_errors(server, test, of_ratings, rules.history))
    if of_lists := {name: one for name, one in parsed.items() if not isinstance(one, Error)}:
        parts.append(measure_lists(server, test, of_lists, rules))
    measures = {name: one for found, _ in parts for name, one in found.items()}
    counts = {name: count for _, found in parts for name, count in found.items()}
    return Evaluation(test.user_ids, {name: measures[name] for name in parsed}, counts)

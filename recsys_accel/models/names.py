"""The models under their short names, as commands and the report take them."""

from collections.abc import Iterable, Mapping
from typing import Any

from recsys_accel.checks import check_choice
from recsys_accel.models import (
    BPR,
    EASE,
    Baseline,
    BuyAgain,
    ExplicitALS,
    FunkSVD,
    ImplicitALS,
    ItemKNN,
    Popular,
    RandomRating,
    Recommender,
    TruncatedSVD,
    UserKNN,
)

MODELS: dict[str, type[Recommender]] = {
    "als": ImplicitALS,
    "bpr": BPR,
    "ease": EASE,
    "item-knn": ItemKNN,
    "user-knn": UserKNN,
    "svd": TruncatedSVD,
    "popular": Popular,
    "buy-again": BuyAgain,
    "funk-svd": FunkSVD,
    "explicit-als": ExplicitALS,
    "baseline": Baseline,
    "random": RandomRating,
}


def build_models(
    names: Iterable[str],
    settings: Mapping[str, Any],
    machine: Mapping[str, Any],
    feedback: str | None = None,
    *,
    adapt: bool = False,
) -> dict[str, Recommender]:
    """Make and check the models. A setting goes to each one that has it, and one must.

    With a ``feedback``, the name ``all`` stands for the models that can take it. With ``adapt``, a
    kNN or the SVD that is named takes it too.
    """
    models: dict[str, Recommender] = {}
    for name in map(str.lower, names):
        if name == "all" and feedback:
            every = {
                one: _make(one, machine, feedback)
                for one, kind in MODELS.items()
                if kind is not BuyAgain
            }
            models |= {one: model for one, model in every.items() if model.feedback == feedback}
        else:
            check_choice("--model", name, MODELS)
            models.setdefault(name, _make(name, machine, feedback if adapt else None))
    for name, value in settings.items():
        takers = [model for model in models.values() if name in model.get_params()]
        for model in takers or models.values():
            model.set_params(**{name: value})
    for model in models.values():
        model.check_settings()
    return models


def _make(name: str, machine: Mapping[str, Any], feedback: str | None) -> Recommender:
    model = MODELS[name](**machine)
    return (
        model.set_params(feedback=feedback)
        if feedback and "feedback" in model.get_params()
        else model
    )

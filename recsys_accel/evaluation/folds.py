"""One training part and one test part, shared by the models that are tried on them."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from threading import Lock
from typing import Any

from recsys_accel.checks import check_choice, check_number
from recsys_accel.data import split as splits
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.data.meaning import Meaning
from recsys_accel.errors import RecsysError, SettingError
from recsys_accel.metrics.measure import Names, measure
from recsys_accel.metrics.results import Evaluation
from recsys_accel.metrics.rules import Rules
from recsys_accel.models import Recommender
from recsys_accel.models.core.training import Prepared

SPLITS: dict[str, Callable[[Interactions, float, int], tuple[Interactions, ...]]] = {
    "user": splits.by_user,
    "random": splits.random,
    "time": lambda data, fraction, _: splits.by_time(data, fraction),
    "last": lambda data, *_: splits.leave_last(data),
    "last-row": lambda data, *_: splits.leave_last(data, ties="row"),
    "new-users": lambda data, fraction, seed: splits.held_out_users(data, fraction, seed=seed),
}
"""By name: from the data, the share to hold out and a seed."""
_USUAL_FOLDS = 3


def usual_split(data: Interactions, otherwise: Any, *, exclude_seen: bool) -> Any:
    """Return ``"time"`` where repeats are to count, since other splits keep a pair on one side."""
    has_repeats = not exclude_seen and not data.pair_order()[1].all()
    return "time" if has_repeats and data.times is not None else otherwise


def training_data(data: Interactions, model: Recommender, likes: float | None) -> Interactions:
    """Return all ratings for a model of ratings, and for any other the likes."""
    return data if likes is None or model.feedback == "ratings" else data.binarize(likes)


class Fold:
    """The training part is prepared once for each kind of feedback."""

    def __init__(self, train: Any, test: Any, rules: Rules, likes: float | None) -> None:
        if likes is not None:
            check_number("likes", likes)
            rules = replace(rules, min_value=likes if rules.min_value is None else rules.min_value)
        self.rules, self._likes = rules, likes
        self._train = as_interactions(train)
        self._test = Meaning.as_read(self._train).read(test).by_pair()
        rules.check(self._test)
        self._prepared: dict[str, Prepared] = {}
        self._preparing = Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}, "_preparing": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _preparing=Lock())

    def prepared_for(self, model: Recommender) -> Prepared:
        """Return what ``model.fit`` takes."""
        with self._preparing:
            if model.feedback not in self._prepared:
                data = training_data(self._train, model, self._likes)
                self._prepared[model.feedback] = model.prepare(data)
            return self._prepared[model.feedback]

    def evaluate(self, model: Recommender, metrics: Names) -> Evaluation:
        """Measure a model that was fitted here."""
        return measure(model.server_, self._test, metrics, self.rules)


def folds_of(
    data: Interactions, split: Any, seed: int, rules: Rules, likes: float | None
) -> Iterator[Fold]:
    """Yield the folds that ``tune``'s ``split`` stands for, each when it is needed."""
    if split is None:
        split = usual_split(data, _USUAL_FOLDS, exclude_seen=rules.exclude_seen)
    if isinstance(split, Integral):
        split = splits.k_fold(data, int(split), seed)
    elif isinstance(split, str):
        check_choice("Unless it is a number of folds, split", split, SPLITS)
        split = SPLITS[split](data, 0.2, seed)
    elif callable(split):
        split = split(data)
    if isinstance(split, tuple | list) and split and not isinstance(split[0], tuple | list):
        split = [split]
    for parts in split if isinstance(split, Iterable) else [split]:
        if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
            raise SettingError(
                "split takes a number of folds, a name such as 'time', (train, test), (train, "
                "history, test), or a list of those tuples."
            )
        yield Fold(
            parts[0],
            parts[-1],
            replace(rules, history=parts[1]) if len(parts) == 3 else rules,
            likes,
        )


def released(error: Exception) -> Exception:
    """Return an error that is to be kept, without the arrays that its frames hold."""
    traceback.clear_frames(error.__traceback__)
    return error


def describe_failure(error: Exception) -> str:
    """Put an error in one cell of a table."""
    return str(error) if isinstance(error, RecsysError) else f"{type(error).__name__}: {error}"

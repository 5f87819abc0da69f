"""A model's events and their meaning, from which all its preferences are derived."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from recsys_accel.backends.team import ALONE, Team
from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.meaning import Meaning
from recsys_accel.data.merging import merge, with_mean_weights
from recsys_accel.data.ratings import usual_likes
from recsys_accel.data.reductions import (
    SEEN,
    AtLeast,
    Core,
    Step,
    WithValues,
    on_values,
    threshold_of,
)


@dataclass(frozen=True, eq=False)
class TrainingLog:
    """After any updates, ``data`` is that of one fit on all the events.

    Every later log passes through here: an update, a history to fold in, and a test part.
    """

    events: Interactions
    """As they were before any reduction. A value of NaN stands for an item that was only seen."""
    meaning: Meaning
    users: IdIndex
    """The model's, which a filter may have made fewer than those of the events."""
    items: IdIndex

    @classmethod
    def of(cls, data: Interactions, feedback: str, team: Team = ALONE) -> Self:
        """Take a first log, or a team member's share of it."""
        meaning = Meaning.of(data, feedback, team)
        return cls._of_reduced(data.reduced(*meaning.all_steps[len(data.steps) :]), meaning)

    @classmethod
    def _of_reduced(cls, reduced: Interactions, meaning: Meaning) -> Self:
        log = cls(meaning.claim(reduced.unreduced()), meaning, reduced.users, reduced.items)
        vars(log)["data"] = log._with_seen(reduced, log.users, log.items)  # Spare deriving it.
        return log

    def __getstate__(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if name != "data"}

    @cached_property
    def data(self) -> Interactions:
        """What the model learns from and serves: the reduced events, and what is only seen."""
        reduced = _reduce(self.meaning.claim(self.events), self.meaning.all_steps)
        return self._with_seen(reduced, self.users, self.items)

    def updated(self, log: Interactions) -> Self:
        """Add a later log, which ``meaning.read`` gave. What is held already counts once."""
        both = [self.events, self._events_of(log)]
        events = merge(*(with_mean_weights(*both) if self.meaning.feedback == "ratings" else both))
        meaning = self.meaning.extended(log, events)
        events = meaning.claim(events)
        return self._of_reduced(_reduce(events, meaning.all_steps), meaning)

    def history(self, given: Any) -> Interactions:
        """Return a log like ``data``, to fold its users in. Least counts concern training alone."""
        log = self.meaning.read(given)
        events = self._claim(self._events_of(log), log)
        steps = on_values(self.meaning.all_steps) if events.values is not None else ()
        return self._with_seen(_reduce(events, steps), log.users, self.items)

    def relevant(self, test: Interactions, min_value: float | None) -> Interactions:
        """Return a test part, under its own ids, in which a relevant pair sums to more than 0."""
        if min_value is not None:
            test = self._claim(test, test).binarize(min_value)
        elif not on_values(test.steps) and test.values is not None:
            test = self._liked(test)
        if test.hits is None:
            return test
        test = test.binarize()
        return replace(test, values=test.column("values") * test.column("hits"))

    def _liked(self, test: Interactions) -> Interactions:
        """Hold a test part's values against the model's threshold or, failing that, their own."""
        meaning = self.meaning
        if on_values(meaning.all_steps) and self._is_on_scale(test):
            return self._claim(test, test).binarize(meaning.threshold)
        if meaning.has_ratings and self._is_on_scale(test):  # A model of ratings needed none.
            return self._claim(test, test).reduced(*usual_likes(self.events))
        return test.reduced(*usual_likes(test))

    def _claim(self, events: Interactions, log: Interactions) -> Interactions:
        """Give the events of a later log the kind of values that an update would."""
        return replace(self.meaning, has_ratings=self.meaning.takes_for_ratings(log)).claim(events)

    def _events_of(self, log: Interactions) -> Interactions:
        """Return a later log's events, on the scale of those that are held.

        A reduction that the model makes too is undone, to be made anew on all. Any other stands.
        """
        if not {step for step in log.steps if isinstance(step, Core)} <= set(self.meaning.steps):
            log = log.take(np.arange(len(log)))
        if _verdict(log.steps) in (None, _verdict(self.meaning.all_steps)):
            log = log.unreduced()
            if self._is_on_scale(log):
                return log
            log = log.reduced(*usual_likes(log))
        every = log.unreduced()
        return self._rescaled(_including_seen(log, np.nan, every.users, every.items))

    def _is_on_scale(self, log: Interactions) -> bool:
        """Whether a later log's values are of the held kind, and no mere list or marks of likes."""
        meaning = self.meaning
        if log.values is None:
            return False
        column = None if log.source is None else log.source.columns.get("value")
        is_same = column is not None and column == meaning.columns.get("value")
        if not meaning.judges_values:  # In a frame of to_pandas, "value" may hold either kind.
            is_amount = not log.has_ratings or (is_same and column != "value")
            return is_amount or not self.events.has_only_marks
        if log.has_ratings or is_same or type(column) is int or meaning.feedback == "ratings":
            return True
        return not log.has_only_marks

    def _rescaled(self, log: Interactions) -> Interactions:
        """Give likes and dislikes that are already judged values that the model judges alike."""
        held, like = self.events.values, self.meaning.threshold
        if held is None or self.meaning.feedback == "ratings":
            return log
        if like is None and self.meaning.has_ratings:
            like = np.fmin.reduce(held, where=held > 0, initial=np.inf)
        if like is None:
            return log
        values = log.column("values")
        return replace(log, values=np.where(values > 0, np.maximum(values, like), values))

    def _with_seen(self, reduced: Interactions, users: IdIndex, items: IdIndex) -> Interactions:
        only_seen = np.nan if self.meaning.feedback == "ratings" else 0.0
        return replace(_including_seen(reduced, only_seen, users, items), source=None)


def _reduce(events: Interactions, steps: tuple[Step, ...]) -> Interactions:
    if events.values is not None and np.isnan(events.values.max(initial=0)):
        events = events.reduced(WithValues())
    return events.reduced(*steps)


def _verdict(steps: tuple[Step, ...]) -> tuple[float | None, bool] | None:
    """Sum up what steps make of values, if anything: the threshold, and whether less is seen."""
    if not on_values(steps):
        return None
    return threshold_of(steps), all(step.keep_seen for step in steps if isinstance(step, AtLeast))


def _including_seen(
    reduced: Interactions, value: float, users: IdIndex, items: IdIndex
) -> Interactions:
    """Return a log under some ids, with what its reduction left as seen as events of a value."""
    log, origin = reduced.onto(items, users), reduced.origin
    if origin is None or not origin.has_seen:
        return log
    seen = replace(origin.events, titles=None, **origin.events.events(origin.places == SEEN))
    seen = seen.onto(items, users)
    seen = replace(seen, values=np.full(len(seen), value, log.column("values").dtype))
    names = {*log.events(), "values"}
    joined: dict[str, Any] = {
        name: np.append(log.column(name), seen.column(name)) for name in names
    }
    return replace(log, **joined)

"""What a model's events mean: the one description by which every later log is read."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from scipy import sparse

from recsys_accel.backends.team import ALONE, Team
from recsys_accel.data.columns import Column, Preferred
from recsys_accel.data.interactions import Interactions, as_interactions, holds_likes
from recsys_accel.data.ratings import scale_of
from recsys_accel.data.reductions import AtLeast, Binarize, Core, Step, on_values, threshold_of
from recsys_accel.data.source import Source
from recsys_accel.errors import DataError, SettingError, warn_of_data
from recsys_accel.files import Guards

_STEPS: dict[str, Any] = {kind.__name__: kind for kind in (AtLeast, Binarize, Core)}
_FIELDS_OF_ROLES = {"value": "values", "time": "times", "weight": "weights", "order": "orders"}
TYPE_OPTIONS = ("event_weights", "seen_events", "hit_events")
"""The arguments of ``read`` that say what each type of event means."""
_OF_LAYOUT = ("layout", "missing")


@dataclass(frozen=True)
class Meaning:
    """How a model's first log was read and reduced."""

    columns: Mapping[str, Column] = field(default_factory=dict)
    """Empty for a matrix."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Of ``read``, as far as they were given."""
    has_ratings: bool = False
    steps: tuple[Step, ...] = ()
    """The user's own reductions."""
    usual: Binarize | None = None
    """What makes likes of ratings for a ranking model, if none of those steps does."""
    feedback: str = "implicit"
    """The model's, which a file leaves to the model's class."""
    guards: Guards = frozenset()
    """Those of the files that the events came from. A model file has its own."""

    @classmethod
    def of(cls, data: Interactions, feedback: str, team: Team = ALONE) -> Self:
        """Describe a model's first log, or a team member's share of it."""
        events = data.unreduced()
        return replace(cls.as_read(data), feedback=feedback)._on_the_scale_of(events, events, team)

    @classmethod
    def as_read(cls, data: Interactions) -> Self:
        """Describe what is settled about a log before any model sees it."""
        source = _source_of(data)
        options = dict(source.options)
        if source.date_order is not None:
            options.setdefault("time_format", source.date_order)
        return cls(source.columns, options, data.has_ratings, data.steps, guards=data.guards)

    def extended(self, log: Interactions, events: Interactions) -> Self:
        """Return the meaning of all ``events``, which now include those of a later log."""
        meaning = replace(
            self,
            options=self.with_event_types(_source_of(log).options),
            has_ratings=self.takes_for_ratings(log),
            guards=self.guards | log.guards,
        )._on_the_scale_of(events, log.unreduced(), ALONE)
        if self.threshold not in (None, meaning.threshold):
            warn_of_data(
                f"The new ratings change the scale, so the least like is {meaning.threshold} and "
                f"no longer {self.threshold}, as in a fit on all of them."
            )
        return meaning

    def _on_the_scale_of(self, events: Interactions, new: Interactions, team: Team) -> Self:
        """Choose the ``usual`` step for all events, and name the slips among the new ones."""
        if self.feedback == "ratings" or on_values(self.steps):
            return self
        scale = scale_of(self.claim(events), team)
        if scale is not None and new.values is not None:
            scale.warn_of_slips(new.values, team)
        return replace(self, usual=None if scale is None else scale.likes)

    def as_json(self) -> dict[str, Any]:
        """Return what a model file holds, as plain values."""
        return {
            "columns": dict(self.columns),
            "options": dict(self.options),
            "has_ratings": self.has_ratings,
            "steps": [[type(step).__name__, asdict(step)] for step in self.steps],
            "usual": self.usual and asdict(self.usual),
        }

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> Self:
        """Undo ``as_json``."""
        steps = tuple(_STEPS[kind](**settings) for kind, settings in plain["steps"])
        usual = plain["usual"] and Binarize(**plain["usual"])
        return cls(plain["columns"], plain["options"], plain["has_ratings"], steps, usual)

    @property
    def all_steps(self) -> tuple[Step, ...]:
        """The way from the events to what the model learns from."""
        return self.steps if self.usual is None else (*self.steps, self.usual)

    @property
    def threshold(self) -> float | None:
        """The least value that is a like, if there is one."""
        return threshold_of(self.all_steps)

    @property
    def judges_values(self) -> bool:
        """Whether it is settled which values are likes, rather than each being an amount."""
        return self.has_ratings or self.feedback == "ratings" or bool(on_values(self.steps))

    def takes_for_ratings(self, log: Interactions) -> bool:
        """Whether a pair's latest value decides. After a nameless first log, a name settles it."""
        column = _source_of(log).columns.get("value")
        is_named = isinstance(column, str) and column != "value"
        if threshold_of(self.steps) is None or "value" in self.columns or not is_named:
            return self.has_ratings
        return log.has_ratings

    def claim(self, events: Interactions) -> Interactions:
        """Return events as a log of their own, whose values are of this kind."""
        source = Source(columns=self.columns, left_out=0, has_ratings=self.has_ratings)
        return replace(events, source=source, hides_repeats=False)

    def read(self, given: Any) -> Interactions:
        """Take a later log as the first was read. A frame gets its columns and options."""
        if not isinstance(given, Interactions) and not sparse.issparse(given):
            return self._read_frame(given)
        log = as_interactions(given)
        source = _source_of(log)
        lost = None if source.options.get("event") is False else source.ignored_events
        if lost and "event_weights" in self.options:
            raise DataError(
                f"The model weighs types of event, and this log was read without its column "
                f"{lost!r}. Read it with the same event_weights, or with event=False."
            )
        unwanted: dict[str, Any] = {
            name: None
            for role, name in _FIELDS_OF_ROLES.items()
            if self.options.get(role) is False
            and role in source.columns
            and role not in source.options
        }
        if not unwanted or on_values(log.steps):
            return log
        return replace(log.unreduced(), **unwanted).reduced(*log.steps)

    def _read_frame(self, frame: Any) -> Interactions:
        """Positions are left out, since they were those of a file. A frame may lack event types."""
        options = {
            name: one
            for name, one in self.read_options().items()
            if type(one) is not int and name not in _OF_LAYOUT
        }
        untyped = {
            name: one for name, one in options.items() if name not in ("event", *TYPE_OPTIONS)
        }
        if "event" in self.columns and self.columns["event"] not in _names_of(frame):
            log = Interactions.from_frame(frame, **untyped)
            if not _source_of(log).ignored_events:
                return log
        log = Interactions.from_frame(frame, **options)
        return log.binarize() if holds_likes(frame) and log.has_only_marks else log

    def read_options(self) -> dict[str, Any]:
        """Return the arguments of ``read`` for a later log. A column it lacks is recognised."""
        named = {role: Preferred(one) for role, one in self.columns.items() if type(one) is str}
        return dict(self.options) | named

    def with_event_types(self, later: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options, with the types of event that a later log's add. None may change."""
        options = dict(self.options)
        if "event_weights" not in options:
            return options
        weights = later.get("event_weights", {})
        for kind, weight in options["event_weights"].items():
            if weights.get(kind, weight) != weight:
                raise SettingError(
                    f"The model was trained with event_weights {kind}={weight:g}. "
                    "To change that, train it again."
                )
        options["event_weights"] = options["event_weights"] | weights
        for name in {"seen_events", "hit_events"} & options.keys() & later.keys():
            options[name] = sorted({*options[name], *later[name]})
        return options


def _source_of(log: Interactions) -> Source:
    return log.source or Source(columns={}, left_out=0)


def _names_of(frame: Any) -> list[str]:
    """Return the names of a dict's or a frame's columns."""
    if isinstance(frame, Mapping):
        return list(map(str, frame))
    return list(map(str, getattr(frame, "column_names", None) or getattr(frame, "columns", [])))

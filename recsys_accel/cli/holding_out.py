"""The options with which ``evaluate`` and ``tune`` hold data out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

from typer import Option

from recsys_accel.checks import check_choice
from recsys_accel.cli.inputs import Counts, describe
from recsys_accel.cli.output import say
from recsys_accel.data import split as splits
from recsys_accel.data.interactions import Interactions
from recsys_accel.evaluation.folds import SPLITS, usual_split
from recsys_accel.metrics.definitions import METRICS, UNCUT

METRIC_NAMES = f"NAME@K, from {', '.join(METRICS)}; or {', '.join(UNCUT)}"


@dataclass(frozen=True)
class HoldingOut:
    """What is held out, and what counts there."""

    split: Annotated[
        str,
        Option(
            help="What to hold out: a share of each user's items (user), of all pairs (random), or "
            "of the users (new-users); the latest share (time); each user's last event (last). "
            "tune also takes a number of folds. auto is user, or time if repeats are to count."
        ),
    ] = "auto"
    test_fraction: Annotated[float, Option(help="The share to hold out.")] = 0.2
    seed: Annotated[int, Option(help="Of a split or a search at random.")] = 0
    include_seen: Annotated[
        bool, Option("--include-seen", help="Offer seen items, and count repeats as hits.")
    ] = False

    def check(self, *, folds: bool) -> None:
        """Refuse an unknown split before the log is read."""
        if not (folds and self.split.isdecimal()):
            check_choice("--split", self.split, ["auto", *SPLITS])

    def on(self, data: Interactions) -> Self:
        """Return the options with the split that ``auto`` stands for on this log."""
        if self.split != "auto":
            return self
        return replace(self, split=usual_split(data, "user", exclude_seen=not self.include_seen))

    def parts(self, data: Interactions, counts: Counts) -> Iterator[tuple[Interactions, ...]]:
        """Yield each split, and describe it. Only training data decides who is too rare."""
        many = self.split.isdecimal()
        every = (
            splits.k_fold(data, int(self.split), self.seed)
            if many
            else [SPLITS[self.split](data, self.test_fraction, self.seed)]
        )
        for number, (train, *held) in enumerate(every, 1):
            name = f"fold {number} of {self.split}" if many else self.split
            if self.split == "time":
                name += f", after {train.column('times').max().astype('datetime64[s]')}"
            say(f"Split: {name}; training {describe(train)}, test {describe(held[-1])}")
            yield counts.apply(train), *held

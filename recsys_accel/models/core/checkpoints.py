"""Writing a fit's state now and then, and going on from it."""

import hashlib
import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends.spans import spans
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.checks import check_number
from recsys_accel.data.ids import as_list
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import SettingError
from recsys_accel.files import Guards, PathLike, check_writable, remove_drafts
from recsys_accel.metrics.rules import Rules
from recsys_accel.models.core.container import Arrays, Format, grouped
from recsys_accel.models.core.progress import History
from recsys_accel.serving.filters import is_log

_FORMAT = Format("recsys-accel checkpoint", 1, "checkpoint")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Stage(NamedTuple):
    """How far a fit has come."""

    history: History
    state: Arrays
    """What the next epoch needs."""
    best: Arrays
    """The parameters to keep so far, under validation or at the end."""
    finished: bool = False


class Checkpoint:
    """The file of one job. In a team, process 0 reads and writes it.

    Args:
        path: The file.
        seconds: The least time between two writes.
        job: Text for each thing that decides the result, under its name in messages.
        team: Who trains.
        guards: Those of the log.
    """

    def __init__(
        self,
        path: PathLike,
        seconds: float,
        job: dict[str, str],
        team: Team = ALONE,
        *,
        guards: Guards = frozenset(),
    ) -> None:
        check_number("checkpoint_seconds", seconds, 0)
        self._path, self._seconds, self._job, self._team = path, seconds, job, team
        self._guards, self._written = guards, time.monotonic()

    def read(self) -> Stage | None:
        """Return where this job stopped, if it had begun."""
        team = self._team
        with team.together():
            arrays, described = self._open() if team.number == 0 else ({}, None)
        if (described := team.value_of(0, described)) is None:
            return None
        forms = team.value_of(0, {name: (a.shape, a.dtype.str) for name, a in arrays.items()})
        arrays = {
            name: team.array_of(0, arrays[name] if team.number == 0 else np.empty(*form))
            for name, form in forms.items()
        }
        return Stage(
            described["history"],
            grouped(arrays, "state"),
            grouped(arrays, "best"),
            described["finished"],
        )

    def _open(self) -> tuple[Arrays, dict[str, Any] | None]:
        remove_drafts(target := check_writable(self._path))
        if not target.exists() or not target.stat().st_size:
            return {}, None
        arrays, described = _FORMAT.read(self._path)
        changed = [name for name, one in self._job.items() if described["job"].get(name) != one]
        if changed and not described["finished"]:
            raise SettingError(
                f"{self._path} is the checkpoint of an unfinished fit with other "
                f"{' and '.join(changed)}. Repeat that fit, delete the file, or name another."
            )
        # A function is known only by its name, so its finished fit may be another's.
        is_doubtful = described["finished"] and self._job["functions"]
        return ({}, None) if changed or is_doubtful else (arrays, described)

    @property
    def is_due(self) -> bool:
        """Whether this process should write now."""
        return self._team.number == 0 and time.monotonic() - self._written >= self._seconds

    def write(self, stage: Stage) -> None:
        """Replace the file. If that fails, the fit matters more, and goes on."""
        if self._team.number:
            return
        arrays = {
            f"{group}.{name}": one
            for group in ("state", "best")
            for name, one in getattr(stage, group).items()
        }
        described = {"job": self._job, "history": stage.history, "finished": stage.finished}
        try:
            _FORMAT.write(self._path, arrays, described, guards=self._guards)
        except OSError as error:
            warnings.warn(f"No new checkpoint; the fit goes on. {error}", stacklevel=2)
        self._written = time.monotonic()


def describe_validation(held: Interactions, rules: Rules) -> list[Any]:
    """Sum up all that decides an epoch's score, beside the metric."""
    given: list[Any] = [held, rules.history, rules.candidates]
    logs = [as_interactions(one) for one in given if is_log(one)]
    return [
        *(fingerprint(log, latest=latest) for log in logs for latest in (False, True)),
        *(is_log(one) or as_list(one) for one in given),
        rules.exclude_seen,
        rules.min_value,
    ]


def fingerprint(log: Interactions, team: Team = ALONE, *, latest: bool = False) -> str:
    """Sum up a log, whatever the order of its events and whichever members hold them.

    With ``latest``, take only each pair's last event, which can depend on that order.
    """
    log = replace(log, **log.events(log.latest())) if latest else log
    columns = log.events().values()
    total = np.zeros(1, np.uint64)
    for some in spans(len(log), 1 << 16):
        mixed = np.ones(some.stop - some.start, np.uint64)
        for column in (one[some] for one in columns):
            wide = column if column.itemsize == 8 else column.astype(np.float64)
            mixed = (mixed ^ (mixed >> 29) ^ wide.view(np.uint64)) * _MIXER
            mixed ^= mixed >> 32
        total += (mixed * _MIXER).sum(keepdims=True)
    ids = repr([log.user_ids.tolist(), log.item_ids.tolist(), team.total(total).tolist()])
    return hashlib.sha256(ids.encode()).hexdigest()

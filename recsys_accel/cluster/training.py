"""One process's part in a fit on several hosts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys_accel.backends import Backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.backends.team import Team
from recsys_accel.cluster.shares import collected
from recsys_accel.data.interactions import Interactions
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.errors import SettingError
from recsys_accel.models import storage
from recsys_accel.models.core.training import Plan
from recsys_accel.models.factors.alternating import Alternating


def agree(model: Alternating, options: dict[str, Any], team: Team) -> None:
    """Refuse a job whose members would do different things."""
    own = {"model": type(model).__name__}
    own |= model._model_settings() | options
    first, *others = team.gather(own)
    for member, other in enumerate(others, 1):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise SettingError(
                    f"The processes differ in {name}: 0 has {first.get(name)!r}, and {member} has "
                    f"{other.get(name)!r}. Give each the same command."
                )


@explaining_exhaustion
def train_share(
    model: Alternating,
    share: Interactions,
    backend: Backend,
    output: Path,
    notes: dict[str, Any],
    checkpoint: tuple[Path, float] | None,
) -> None:
    """Train with the backend's team. Process 0 writes the model file, and any checkpoint."""
    team = backend.team
    _, log, histories = model._prepare(TrainingLog.of(share, model.feedback, team), team)
    file = checkpoint and model._checkpoint(*checkpoint, log, repr(None), team)
    parameters, history = model._train(histories, backend, Plan(checkpoint=file))
    del histories
    with collected(log.events, team, output.parent) as whole, team.together():
        if team.number == 0:
            learned = model._saved_as, model._model_settings(), parameters, history
            storage.write(storage.Fitted(*learned, replace(log, events=whole), notes), output)
            if checkpoint is not None:
                checkpoint[0].expanduser().unlink(missing_ok=True)

"""Letting Optuna choose each trial from the results so far."""

from collections.abc import Callable
from typing import Any

from recsys_accel.errors import SettingError
from recsys_accel.evaluation.spaces import Range, Settings
from recsys_accel.evaluation.trials import Trial
from recsys_accel.extras import require


def search_with_optuna(
    spaces: list[Settings], count: int, seed: int, sign: int, run: Callable[[Trial], None]
) -> list[Trial]:
    """Ask for ``count`` settings, and return the distinct ones, which have been run."""
    optuna = require("optuna", "search='optuna'", "tune")
    if len(spaces) > 1 or not all(isinstance(one, list | Range) for one in spaces[0].values()):
        raise SettingError("search='optuna' takes one grid, of lists and Range(low, high).")
    done: dict[str, Trial] = {}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32, n_startup_trials=min(10, max(2, count // 3))
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for _ in range(count):
            asked = study.ask()
            trial = Trial({name: _suggest(asked, name, given) for name, given in spaces[0].items()})
            if done.setdefault(repr(asked.params), trial) is trial:
                run(trial)
            trial = done[repr(asked.params)]
            # As the worst of scores, a failure steers the search away. A failed state would not.
            study.tell(asked, sign * trial.score if trial.error is None else float("-inf"))
    finally:
        optuna.logging.set_verbosity(verbosity)
    return list(done.values())


def _suggest(asked: Any, name: str, given: list[Any] | Range) -> Any:
    if isinstance(given, list):  # By position, since Optuna stores only plain values.
        return given[asked.suggest_categorical(name, range(len(given)))]
    suggest = asked.suggest_int if given.is_whole else asked.suggest_float
    return suggest(name, given.low, given.high, log=given.log)

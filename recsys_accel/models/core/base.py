"""What every model inherits: settings, fitting, serving and saving."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from recsys_accel.backends import Backend, get_backend
from recsys_accel.backends.exhaustion import explaining_exhaustion
from recsys_accel.backends.team import ALONE, Team
from recsys_accel.backends.threads import at_most
from recsys_accel.checks import check_integer
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.errors import ModelFileError, NotFittedError, SettingError
from recsys_accel.files import PathLike
from recsys_accel.metrics.definitions import sign_of
from recsys_accel.metrics.measure import measure, one_metric
from recsys_accel.metrics.rules import Rules
from recsys_accel.models import storage
from recsys_accel.models.core.checkpoints import Checkpoint, describe_validation
from recsys_accel.models.core.custom import DenseScorer, flatten, unflatten
from recsys_accel.models.core.progress import History
from recsys_accel.models.core.settings import Settings, name_of
from recsys_accel.models.core.training import Plan, Prepared, Start, Validation
from recsys_accel.models.storage import Fitted, Parameters
from recsys_accel.serving.alike import Finder
from recsys_accel.serving.histories import Histories
from recsys_accel.serving.requests import Requests
from recsys_accel.serving.scorers import Scorer
from recsys_accel.serving.server import Server

_REGISTRY: dict[str, type["Recommender"]] = {}


@dataclass
class Recommender(Settings, Requests):
    """The base of all models. A subclass is a dataclass whose fields are its settings.

    A model of your own defines ``learn`` and ``score``, and gets the rest: serving, fold-in,
    updates, evaluation, tuning and saving.
    """

    feedback = "implicit"
    """What the values are to this model: ``"implicit"`` preferences, or ``"ratings"``."""
    _saved_as: ClassVar[str]
    _depends_on_threads: ClassVar[bool] = False
    """Whether their number changes the result."""
    _for_training: ClassVar[tuple[str, ...]] = ()
    """Settings that may be functions, because a saved model serves without them."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        ours = cls.__module__.startswith("recsys_accel.")
        cls._saved_as = cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"
        _REGISTRY[cls._saved_as] = cls

    def learn(self, matrix: sparse.csr_array) -> dict[str, Any]:
        """Return numbers, arrays or SciPy matrices by name, and leave ``self`` as it is.

        ``matrix`` has users by items, with the summed value of each preference; for a
        ``RatingModel``, with each rating.
        """
        raise SettingError(f"{type(self).__name__} needs a method learn(self, matrix).")

    def score(self, parameters: dict[str, Any], matrix: sparse.csr_array) -> Any:
        """Return every item's score, ``(users, items)``, for some rows like those of ``learn``."""
        raise SettingError(f"{type(self).__name__} needs a method score(self, parameters, matrix).")

    def _learn(self, histories: Any, backend: Backend, /) -> tuple[Parameters, History]:
        """Train, without changing ``self``. A large parameter may stay on the device."""
        return flatten(self.learn(histories.matrix.astype(np.float64, copy=True))), {}

    def _scorer(self, parameters: Parameters, histories: Any, backend: Backend, /) -> Scorer:
        """Return the scorer of what ``_learn`` gave, here or on another machine."""
        return DenseScorer(backend, histories.matrix, partial(self.score, unflatten(parameters)))

    def _finders(
        self, parameters: Parameters, histories: Any, backend: Backend, /
    ) -> Callable[[str], Finder] | None:
        """Return what makes a finder of similar ``"user"`` or ``"item"`` rows, if there is one."""
        return None

    def _train(self, histories: Any, backend: Backend, plan: Plan) -> tuple[Parameters, History]:
        """Learn. Without epochs there is nothing to stop, and an update is a whole fit."""
        self._require_memory(histories, backend)
        return self._learn(histories, backend)

    def _require_memory(self, histories: Any, backend: Backend) -> None:
        """Refuse a fit that there is no room for."""

    def _checkpoint(
        self, path: PathLike, seconds: float, log: TrainingLog, validation: str, team: Team = ALONE
    ) -> Checkpoint:
        """Return the checkpoint of a fit to this log."""
        raise SettingError(f"{type(self).__name__} learns in one go, so it has no checkpoint.")

    def _training_backend(self) -> Backend:
        return get_backend(self.backend, self.device, self.threads)

    def _histories(self, log: Interactions, team: Team = ALONE) -> Any:
        """Return what ``_learn`` and ``_scorer`` get of the log."""
        return Histories.of(log, team)

    def _server(self, fitted: Fitted, histories: Any, backend: Backend) -> Server:
        learned = fitted.parameters, histories, backend
        return Server(
            fitted.log, histories, self._scorer(*learned), backend, self._finders(*learned)
        )

    @explaining_exhaustion
    def fit(
        self,
        data: Any,
        validation: Any = None,
        *,
        metric: str | None = None,
        patience: int | None = 5,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 60,
        **options: Any,
    ) -> Self:
        """Train, and return the model. A fit that fails or is interrupted leaves it as it was.

        Args:
            data: ``Interactions``, a data frame or a SciPy matrix. To a ranking model, ratings
                from ``liking_threshold`` up are likes, unless ``binarize`` or ``filter`` sets
                another threshold.
            validation: The same, held out. A model with epochs is scored on it after each, and
                keeps the best; the others need none.
            metric: For that. By default ``"ndcg@10"``, or ``"rmse"`` for a model of ratings.
            patience: Stop after this many epochs without a better score. ``None`` runs them all.
            checkpoint: A file to which a model with epochs writes its state. The same fit, begun
                again, goes on from there to the same model.
            checkpoint_seconds: The least time between two writes. 0 writes after each epoch.
            **options: Those of ``evaluate``, such as ``min_value``.
        """
        metric, rules = one_metric(self.feedback, metric), Rules.of(options)
        if patience is not None:
            check_integer("patience", patience)
        if validation is None and options:
            raise SettingError(f"{next(iter(options))} concerns validation, and none was given.")
        model, prepared, backend = self._begin(data)
        read, judge = prepared.log.meaning.read, None
        held = None if validation is None else read(validation)
        if rules.history is not None:
            rules = replace(rules, history=read(rules.history))

        def score(parameters: Parameters) -> float:
            return measure(
                model._finish(prepared, parameters, {}, backend).server_, held, metric, rules
            )[metric]

        if held is not None:
            judge = Validation(score, sign_of(metric), patience)
        plan = Plan(judge)
        if checkpoint is not None:
            terms = None if held is None else (metric, patience, describe_validation(held, rules))
            file = model._checkpoint(checkpoint, checkpoint_seconds, prepared.log, repr(terms))
            plan = Plan(judge, checkpoint=file)
        with backend.working():
            parameters, history = model._train(prepared.histories, backend, plan)
        self._state: tuple[Fitted, Server] = model._finish(
            prepared, parameters, history, backend
        )._require_fit()
        return self

    @explaining_exhaustion
    def update(self, new_data: Any, epochs: int | None = None) -> Self:
        """Return a new model that has also learned from more events, users and items.

        This one stays as it is, so threads may go on serving it. The new data is read and reduced
        as the first was, and the preferences are those of one fit on all the events. An event that
        the model holds, by its time or its order id, is not counted twice. A model with epochs
        goes on from its parameters, by default for a quarter as many; the others are fitted again.
        The settings are the fit's.
        """
        fitted, server = self._require_fit()
        if epochs is not None:
            check_integer("epochs", epochs)
        model, old = self._as_fitted(fitted), fitted.log
        with at_most(server.backend.threads):
            new = old.meaning.read(new_data)
            model._histories(new)  # Raises if they are not this model's kind of data.
            log = old.updated(new)
        if log.data.has_the_events_of(old.data):
            model._adopt(replace(fitted, log=log), server.histories, server.backend)
            return model
        model, prepared, backend = model._begin(model._prepare(log))
        users, items = log.users.match(old.users.ids), log.items.match(old.items.ids)
        start = Start(fitted.parameters, users, items, int(epochs or 0))
        with backend.working():
            parameters, history = model._train(prepared.histories, backend, Plan(start=start))
        return model._finish(prepared, parameters, history, backend, fitted.notes)

    def prepare(self, data: Any) -> Prepared:
        """Return data in the form that ``fit`` works on, which spares several fits that step."""
        if isinstance(data, Prepared) and data.feedback == self.feedback:
            return data
        self.check_settings()
        with at_most(self.threads):
            log = TrainingLog.of(as_interactions(data), self.feedback)
        return self._prepare(log)

    def _prepare(self, log: TrainingLog, team: Team = ALONE) -> Prepared:
        with at_most(self.threads):
            histories = self._histories(log.data, team)
            histories.require_evidence()
        return Prepared(self.feedback, log, histories)

    def _begin(self, data: Any) -> tuple[Self, Prepared, Backend]:
        """Check everything, and return the copy of this model that trains."""
        self.check_settings()
        backend = self._training_backend()
        # NumPy's narrow and unsigned integers would overflow in arithmetic on sizes.
        plain = {
            name: one.item()
            for name, one in self.get_params().items()
            if isinstance(one, np.generic)
        }
        return replace(self, **plain), self.prepare(data), backend

    def _finish(
        self,
        prepared: Prepared,
        parameters: Parameters,
        history: History,
        backend: Backend,
        notes: dict[str, Any] | None = None,
    ) -> Self:
        """Return a copy of this model that serves these parameters."""
        model, settings = replace(self), self._model_settings()
        fitted = Fitted(self._saved_as, settings, parameters, history, prepared.log, notes)
        model._adopt(fitted, prepared.histories, backend.for_serving())
        return model

    def _as_fitted(self, fitted: Fitted) -> Self:
        """Return a copy with the fit's settings, which changing this model's cannot affect."""
        # A file holds only a function's name, so the function itself may have been given again.
        again = [
            name
            for name in self._for_training
            if str(fitted.settings.get(name)).startswith(storage.FUNCTION)
        ]
        return replace(
            self, **{name: one for name, one in fitted.settings.items() if name not in again}
        )

    def _adopt(self, fitted: Fitted, histories: Any, backend: Backend) -> None:
        for array in fitted.parameters.values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # The scorer may keep a copy, which edits would miss.
        self._state = (fitted, self._as_fitted(fitted)._server(fitted, histories, backend))

    @explaining_exhaustion
    def _restore(self, fitted: Fitted) -> Self:
        backend = get_backend(self.backend, self.device, self.threads)
        model = self._as_fitted(fitted)
        log = replace(fitted.log, meaning=replace(fitted.log.meaning, feedback=model.feedback))
        with at_most(self.threads):
            self._adopt(replace(fitted, log=log), model._histories(log.data), backend)
        return self

    def __getstate__(self) -> tuple[dict[str, Any], Fitted | None]:
        return self.get_params(), self._on_host() if "_state" in vars(self) else None

    def __setstate__(self, state: tuple[dict[str, Any], Fitted | None]) -> None:
        settings, fitted = state
        vars(self).update(settings)
        if fitted is not None:
            self._restore(fitted)

    def _require_fit(self) -> tuple[Fitted, Server]:
        if "_state" not in vars(self):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit(data) first."
            )
        return self._state

    @explaining_exhaustion
    def _on_host(self) -> Fitted:
        fitted, server = self._require_fit()
        parameters = {
            name: array if type(array) is np.ndarray else server.backend.to_host(array)
            for name, array in fitted.parameters.items()
        }
        return replace(fitted, parameters=parameters)

    @property
    def server_(self) -> Server:
        return self._require_fit()[1]

    @property
    def parameters_(self) -> Parameters:
        """The learned arrays, by name."""
        return self._on_host().parameters

    @property
    def history_(self) -> History:
        """Columns with an entry an epoch, such as ``history_["loss"]``. Empty without epochs."""
        return self._require_fit()[0].history

    @property
    def notes_(self) -> dict[str, Any]:
        """What was given to ``save``, in a model that was loaded or updated from that file."""
        return deepcopy(self._require_fit()[0].notes or {})

    def save(self, path: PathLike, notes: dict[str, Any] | None = None) -> None:
        """Write the model to one file, whole or not at all. It contains the users' histories.

        ``notes`` are anything of your own that JSON can hold, in place of the earlier ones.
        """
        fitted = self._on_host()
        functions = {
            name: one for name in self._for_training if callable(one := fitted.settings.get(name))
        }
        named = {name: f"{storage.FUNCTION}{name_of(one)}" for name, one in functions.items()}
        storage.write(
            replace(
                fitted,
                settings=fitted.settings | named,
                notes=fitted.notes if notes is None else notes,
            ),
            path,
        )


def load(
    path: PathLike, backend: str = "numpy", device: str | None = None, threads: int | None = None
) -> Recommender:
    """Open a saved model on any backend. No code in the file, or named by it, is run."""
    fitted = storage.read(path)
    if fitted.model not in _REGISTRY:
        raise ModelFileError(
            f"{path} holds a model of class {fitted.model!r}, which is not known here. "
            "Import the module "
            "that defines it first, or upgrade recsys-accel."
        )
    try:
        model = _REGISTRY[fitted.model](
            **fitted.settings, backend=backend, device=device, threads=threads
        )
    except TypeError as error:
        raise ModelFileError(
            f"{path} has other settings than {fitted.model} has here: {error}"
        ) from None
    return model._restore(fitted)

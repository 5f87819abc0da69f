"""What every model inherits: settings, fitting, serving and saving."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends import Backend, get_backend
from recsys_accel.backends.problems import Floats
from recsys_accel.checks import check_choice, check_integer
from recsys_accel.data.ids import Ids
from recsys_accel.data.interactions import Interactions, as_interactions
from recsys_accel.errors import ModelFileError, NotFittedError, SettingError
from recsys_accel.files import PathLike
from recsys_accel.models import storage
from recsys_accel.models.filters import ItemFilter
from recsys_accel.models.histories import Histories
from recsys_accel.models.progress import History
from recsys_accel.models.recommendations import Recommendations
from recsys_accel.models.scorers import Scorer
from recsys_accel.models.serving import Server
from recsys_accel.models.storage import Fitted, Parameters

_MACHINE_SETTINGS = ("backend", "device", "threads", "progress")
_REGISTRY: dict[str, type["Recommender"]] = {}


@dataclass(kw_only=True, eq=False, repr=False)
class Recommender(ABC):
    """The base of all models. A subclass is a dataclass whose fields are its settings.

    Args:
        backend: ``"auto"``, ``"numpy"``, ``"jax"`` or ``"cupy"``.
        device: ``"cpu"``, ``"gpu"``, or ``None`` for the backend's default.
        threads: Of the ``numpy`` backend; by default one for each usable core.
        seed: Of every random choice.
        progress: Whether to show a bar. By default, long fits do in a terminal or a notebook.
    """

    backend: str = "auto"
    device: str | None = None
    threads: int | None = None
    seed: int = 0
    progress: bool | None = None

    feedback = "implicit"
    """What the values are to this model: ``"implicit"`` preferences, or ``"ratings"``."""
    _saved_as: ClassVar[str]

    def __init_subclass__(cls) -> None:
        ours = cls.__module__.startswith("recsys_accel.")
        cls._saved_as = cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"
        _REGISTRY[cls._saved_as] = cls

    @abstractmethod
    def _learn(self, histories: Any, backend: Backend, /) -> tuple[Parameters, History]:
        """Train, without changing ``self``. A large parameter may stay on the device."""

    @abstractmethod
    def _scorer(self, parameters: Parameters, histories: Any, backend: Backend, /) -> Scorer:
        """Return the scorer of what ``_learn`` gave, here or on another machine."""

    def _log_to_keep(self, data: Interactions) -> Interactions:
        """Return the one log that training, serving and the model file work from."""
        return data.including_seen()

    def _histories(self, log: Interactions) -> Any:
        """Return what ``_learn`` and ``_scorer`` get of the log."""
        return Histories(log.matrix())

    def _server(self, fitted: Fitted, histories: Any, backend: Backend) -> Server:
        return Server(
            fitted.data, histories, self._scorer(fitted.parameters, histories, backend), backend
        )

    def check_settings(self) -> None:
        """Raise ``SettingError`` if a setting is impossible. ``fit`` does this first."""
        check_integer("seed", self.seed, least=0)
        check_choice("progress", self.progress, [None, True, False])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, as scikit-learn's estimators do."""
        ordered = sorted(
            fields(self), key=lambda field: bool(field.kw_only)
        )  # The model's own first.
        return {field.name: getattr(self, field.name) for field in ordered}

    def set_params(self, **settings: Any) -> Self:
        """Change settings for the next ``fit``, and return the model."""
        known = self.get_params()
        if unknown := [name for name in settings if name not in known]:
            raise SettingError(
                f"{type(self).__name__} has no setting {unknown[0]!r}. It has: {', '.join(known)}."
            )
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults = {field.name: field.default for field in fields(self)}
        changed = (
            f"{name}={one!r}" for name, one in self.get_params().items() if one != defaults[name]
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def fit(self, data: Any) -> Self:
        """Train on ``Interactions``, a data frame or a SciPy matrix, and return the model.

        A fit that fails or is interrupted leaves the model as it was.
        """
        self.check_settings()
        backend = get_backend(self.backend, self.device, self.threads)
        log = replace(self._log_to_keep(as_interactions(data)), source=None)
        histories = self._histories(log)
        histories.require_evidence()
        # NumPy's narrow and unsigned integers would overflow in arithmetic on sizes.
        plain = {
            name: one.item() if isinstance(one, np.generic) else one
            for name, one in self.get_params().items()
        }
        with backend.working():
            parameters, history = replace(self, **plain)._learn(histories, backend)
        settings = {name: one for name, one in plain.items() if name not in _MACHINE_SETTINGS}
        self._adopt(Fitted(self._saved_as, settings, parameters, history, log), histories, backend)
        return self

    def _adopt(self, fitted: Fitted, histories: Any, backend: Backend) -> None:
        for array in fitted.parameters.values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # The scorer may keep a copy, which edits would miss.
        # A copy with the fit's settings, so that changing them later cannot affect fold-in.
        self._state = (fitted, replace(self, **fitted.settings)._server(fitted, histories, backend))

    def _restore(self, fitted: Fitted) -> Self:
        backend = get_backend(self.backend, self.device, self.threads)
        self._adopt(fitted, replace(self, **fitted.settings)._histories(fitted.data), backend)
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

    def _on_host(self) -> Fitted:
        fitted, server = self._require_fit()
        parameters = {
            name: array if type(array) is np.ndarray else server.backend.to_host(array)
            for name, array in fitted.parameters.items()
        }
        return replace(fitted, parameters=parameters)

    @property
    def server_(self) -> Server:
        """The serving machinery, which works in positions rather than ids."""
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
    def user_ids_(self) -> NDArray[Any]:
        """The training users, ascending."""
        return self.server_.data.user_ids

    @property
    def item_ids_(self) -> NDArray[Any]:
        """The training items, ascending."""
        return self.server_.data.item_ids

    @property
    def backend_(self) -> str:
        """The name of the backend in use."""
        return self.server_.backend.name

    @property
    def device_(self) -> str:
        """``"cpu"`` or ``"gpu"``."""
        return self.server_.backend.device

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        exclude_seen: bool = True,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
        *,
        unknown: str = "error",
    ) -> Recommendations:
        """Return up to ``k`` items for each user, best first. Ties go to the lower item id.

        Args:
            users: One id, several, or ``None`` for all training users.
            k: The longest list.
            exclude_seen: Whether to leave out what the user has in the training data.
            candidates: The only items to offer: ids for everyone, or ``Interactions`` for each.
            exclude: Items not to offer, in the same forms. Both skip unknown items.
            unknown: ``"fallback"`` gives an unknown user popular items instead of an error.
        """
        server = self.server_
        audience = server.known_users(users, unknown)
        best = server.rank(audience, k, exclude_seen, candidates, exclude)
        return Recommendations.of(audience.ids, best, server.data)

    def recommend_for(
        self,
        history: Any,
        k: int = 10,
        exclude_seen: bool = True,
        candidates: ItemFilter = None,
        exclude: ItemFilter = None,
    ) -> Recommendations:
        """Recommend for users from their ``history`` alone, without training again.

        ``history`` is their ``Interactions``, or one basket of item ids, whose user is ``None``.
        Unknown items in it are skipped. The other arguments are those of ``recommend``.
        """
        server = self.server_
        audience = server.new_users(history)
        best = server.rank(audience, k, exclude_seen, candidates, exclude)
        return Recommendations.of(audience.ids, best, server.data)

    def predict(
        self, users: Ids, items: Ids, times: Any = None, *, unknown: str = "error"
    ) -> Floats:
        """Return the score of each pair, as ``recommend`` gives it, but clip a rating.

        Args:
            users: One id, or one for each pair.
            items: The same.
            times: For a model that knows of time: one, or one for each pair, in any form that a
                time column may have. By default, after the last rating of the training data.
            unknown: With ``"fallback"``, an unknown user gets the item's popularity, and an
                unknown item 0. Either gets a rating of the mean plus the other's bias.
        """
        return self.server_.score(users, items, times, unknown)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, whole or not at all. It contains the users' histories."""
        storage.write(self._on_host(), path)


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
    model = _REGISTRY[fitted.model](backend=backend, device=device, threads=threads)
    return model.set_params(**fitted.settings)._restore(fitted)

"""FunkSVD's one training loop: the state, an epoch of steps, and what follows it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recsys_accel.backends import Backend
from recsys_accel.backends.types import Array, Floats, Integers
from recsys_accel.kernels.rating_sgd import Pulls, RatingProblem, RatingSGD, RatingState
from recsys_accel.models.factors.model import unpadded
from recsys_accel.models.ratings.biases import BiasFit
from recsys_accel.models.ratings.lasso import Lasso
from recsys_accel.models.ratings.signals import Signals
from recsys_accel.models.storage import Parameters
from recsys_accel.serving.ratings import Doubles, Ratings

_FARTHEST = 10  # Standard deviations. Vectors that fitted a wilder rating would upset all steps.
_LONGEST_STEP = 0.2  # The rate times a weight or a penalty. A few such steps at once overshoot.
# Short steps spare a bias with many ratings their noise. One with few needs longer ones.
_BIAS_GAIN, _BIAS_VISITS = 0.25, 10


class Penalties(NamedTuple):
    """Each row's weight of the penalty, summed over its ratings."""

    users: Doubles
    items: Doubles
    signals: Doubles | None
    """``None`` for a model without implicit signals."""
    lasso: bool
    """Whether those of users and items are L1."""


class Descent:
    """Vectors and biases on the device. The biases start from ``start``, and return there."""

    def __init__(
        self,
        backend: Backend,
        ratings: Ratings,
        start: BiasFit,
        penalties: Penalties,
        vectors: dict[str, Floats],
        rate: float,
    ) -> None:
        self._backend, self._ratings, self._start = backend, ratings, start
        self._factors = vectors["user"].shape[1]
        self._sizes = {"user": ratings.matrix.shape[0], "item": ratings.matrix.shape[1]}
        self._sizes |= {name: term.size for name, term in start.terms.items()}
        problem, counts = (
            self._pose(penalties, rate),
            [start.sides[side].counts for side in ("user", "item")],
        )
        self._descend = RatingSGD(backend, problem, self._factors)
        users, items = backend.table(vectors["user"]), backend.table(vectors["item"])
        self._state = RatingState(users, items, backend.to_device(self._joined(start.biases)))
        self._lassos = [
            Lasso(backend, *side)
            for side in zip((users, items), counts, penalties[:2], strict=True)
            if penalties.lasso
        ]
        self._signals = None
        if penalties.signals is not None:
            self._signals = Signals(backend, start, vectors["implicit"], penalties.signals)
            self._counts, self._decay = (
                backend.to_device(one[:, None].astype(np.float32))
                for one in (counts[0], problem.user_penalties)
            )

    def step(self, rate: float, seed: int) -> float:
        """Step on every rating, and return the weighted mean of the squared errors."""
        pulls = Pulls(*(lasso.pull for lasso in self._lassos))
        if self._signals is not None:  # The penalty draws a user to their signals, not to zero.
            self._before = self._state.users.copy()
            pulls = pulls if self._lassos else Pulls(self._decay * self._signals.sums)
        self._pulls = pulls
        self._state, errors = self._descend(self._state, pulls, rate, seed)
        return errors / len(self._ratings)

    def settle(self, rate: float, strength: float) -> None:
        """End the epoch: move the signals, and apply a share ``strength`` of an L1 penalty."""
        users, items, biases = self._state
        shared: Array = 0
        if self._signals is not None:
            # What moved the users, less the penalty's part, is the descent of the errors.
            penalty = self._counts * (self._decay * users - self._pulls.users)
            users += self._signals.follow((users - self._before) / rate + penalty, items, rate)
            shared = self._signals.sums
        if self._lassos:
            users = shared + self._lassos[0].threshold(users - shared, rate, strength)
            items = self._lassos[1].threshold(items, rate, strength)
        self._state = RatingState(users, items, biases)

    def parameters(self) -> Parameters:
        """Return all that was learned, in the ratings' own units."""
        spread, start, tables = self._ratings.scale.spread, self._start, self._state
        joined = self._backend.to_host(tables.biases).astype(np.float64)
        parts = np.split(joined, np.cumsum(list(self._sizes.values()))[:-1])
        start.biases = {
            name: part
            for name, part in zip(self._sizes, parts, strict=True)
            if name in start.biases
        }
        named = {"user": tables.users, "item": tables.items}
        named |= {} if self._signals is None else {"implicit": self._signals.items}
        return start.parameters() | {
            f"{name}_factors": unpadded(table, self._factors) * math.sqrt(spread)
            for name, table in named.items()
        }

    def state(self) -> Parameters:
        """Return all that the next epoch needs, exactly."""
        tables = {"users": self._state.users, "items": self._state.items}
        tables |= {f"pull{at}": lasso.pull for at, lasso in enumerate(self._lassos)}
        if self._signals is not None:
            tables |= {"signals": self._signals.items, "sums": self._signals.sums}
        found = {name: unpadded(one, self._factors) for name, one in tables.items()}
        return found | {"biases": self._state.biases}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from what ``state`` gave."""
        table, biases = self._backend.table, self._backend.to_device(np.array(state["biases"]))
        self._state = RatingState(table(state["users"]), table(state["items"]), biases)
        for at, lasso in enumerate(self._lassos):
            lasso.pull = table(state[f"pull{at}"])
        if self._signals is not None:
            self._signals.items, self._signals.sums = table(state["signals"]), table(state["sums"])

    def _joined(self, parts: dict[str, Any]) -> Floats:
        """Lay a number for each bias end to end. A term that the model lacks has zeros."""
        return np.concatenate(
            [parts.get(name, np.zeros(size)) for name, size in self._sizes.items()],
            dtype=np.float32,
        )

    def _pose(self, penalties: Penalties, rate: float) -> RatingProblem:
        start, xp = self._start, self._start.matrix.backend.xp

        def decays(totals: Doubles, counts: Integers) -> Floats:
            each = totals / np.maximum(counts, 1) * (not penalties.lasso)
            return np.asarray(np.minimum(each, _LONGEST_STEP / rate), np.float32)

        bias_penalties, gains = {}, {}
        for name, term in start.terms.items():
            counts = np.maximum(term.counts, 1)
            bias_penalties[name] = start.penalties[name] / counts
            # Large coefficients, as of a long drift, and large penalties would lengthen the steps.
            stiffness = np.maximum(start.masses[name] / counts, 1) + bias_penalties[name]
            gains[name] = np.minimum(
                _BIAS_GAIN + _BIAS_VISITS / counts, _LONGEST_STEP / rate / stiffness
            )
        firsts = dict(zip(self._sizes, np.cumsum([0, *self._sizes.values()]), strict=False))
        features = [term.index + int(firsts[name]) for name, term in start.others.items()]
        coefficients = [term.coefficients for term in start.others.values()]

        def side_by_side(columns: list[Array], kind: type) -> Array:
            if not columns:
                return xp.zeros((start.matrix.nnz, 0), kind)
            return xp.stack([one.astype(kind) for one in columns], axis=1)

        return RatingProblem(
            start.matrix.with_values(start.targets.astype(np.float32).clip(-_FARTHEST, _FARTHEST)),
            start.weights.astype(np.float32).clip(max=max(1, _LONGEST_STEP / rate)),
            side_by_side(features, np.int32),
            side_by_side(coefficients, np.float32),
            decays(penalties.users, start.sides["user"].counts),
            decays(penalties.items, start.sides["item"].counts),
            self._joined(bias_penalties),
            self._joined(gains),
            rate,
        )

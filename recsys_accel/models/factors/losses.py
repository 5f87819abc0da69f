"""A user's own loss of a triple."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from recsys_accel.backends.types import Array
from recsys_accel.errors import SettingError


@dataclass(frozen=True)
class PairLoss:
    """Gives a function the vectors, or what it wants of them. Equal ones share their compiling."""

    function: Callable[..., Any]
    arguments: int

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        """Tell the function's kind by the arguments that it needs."""
        parameters = inspect.signature(function).parameters.values()
        needed = [
            one
            for one in parameters
            if one.default is one.empty
            and one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
        ]
        if not 1 <= len(needed) <= 3:
            raise SettingError(
                "loss takes (margin), (positive_score, negative_score) or (user, positive_item, "
                "negative_item)."
            )
        return cls(function, len(needed))

    def __call__(self, user: Array, liked: Array, other: Array) -> Array:
        scores = (user * liked).sum(), (user * other).sum()
        given = {1: [scores[0] - scores[1]], 2: scores, 3: (user, liked, other)}[self.arguments]
        loss = self.function(*given)
        if getattr(loss, "shape", None) != ():
            raise SettingError(f"loss must return one JAX number for one triple, not {loss!r:.80}.")
        return loss

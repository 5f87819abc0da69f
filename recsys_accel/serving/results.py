"""The results of ``recommend``, ``similar_items``, ``similar_users`` and ``explain``."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.threads import in_parts
from recsys_accel.backends.types import Floats
from recsys_accel.data.interactions import Interactions
from recsys_accel.kernels.lists import NOTHING, TopK
from recsys_accel.serving.scorers import Reasons
from recsys_accel.tables import Table, format_cell

Titles = NDArray[np.object_] | None


@dataclass(frozen=True, eq=False, repr=False)
class _Lists(Table):
    """Flat arrays: whom a list is for, what is on it, the score, the rank and any title."""

    @classmethod
    def of(
        cls, owners: NDArray[Any], best: TopK, ids: NDArray[Any], titles: Titles, threads: int
    ) -> Self:
        """Put each owner's list under these ids and titles."""
        count, k = best.items.shape
        whose, what, ranks = (np.empty((count, k), one) for one in (owners.dtype, ids.dtype, int))

        def fill(some: slice) -> None:
            whose[some], ranks[some] = owners[some, None], np.arange(1, k + 1)
            ids.take(best.items[some], out=what[some], mode="wrap")

        in_parts(fill, count, k, threads)
        found, arrays = (
            best.items.ravel(),
            [one.ravel() for one in (whose, what, best.scores, ranks)],
        )
        if titles is not None:
            arrays.append(titles[found])
        if found.min(initial=0) == NOTHING:
            filled = found != NOTHING
            arrays = [array[filled] for array in arrays]
        return cls(*arrays)

    def columns(self, titles: bool = False) -> dict[str, NDArray[Any]]:
        names = (field.name for field in fields(self) if titles or field.name != "title")
        return {name: one for name in names if (one := getattr(self, name)) is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations(_Lists):
    """Flat arrays with a row for each recommendation: user by user, best first, never padded."""

    user: NDArray[Any]
    item: NDArray[Any]
    score: Floats
    rank: NDArray[np.intp]
    """From 1."""
    title: Titles = None
    """Where the training data had titles."""


@dataclass(frozen=True, eq=False, repr=False)
class SimilarItems(_Lists):
    """For each ``query`` that was asked about, the most similar items first."""

    query: NDArray[Any]
    item: NDArray[Any]
    score: Floats
    rank: NDArray[np.intp]
    title: Titles = None


@dataclass(frozen=True, eq=False, repr=False)
class SimilarUsers(_Lists):
    """For each ``query`` that was asked about, the most similar users first."""

    query: NDArray[Any]
    user: NDArray[Any]
    score: Floats
    rank: NDArray[np.intp]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Table):
    """A score as a sum: the ``contribution`` of each source, largest first, and other ``terms``."""

    score: float
    """As ``recommend`` gives it."""
    contribution: NDArray[np.float64]
    terms: dict[str, float]
    """What belongs to no source, such as ``"mean"``, ``"item bias"`` or the ``"rest"``."""
    item: NDArray[Any] | None = None
    """The sources, if they are items of the user's history."""
    user: NDArray[Any] | None = None
    """The sources, if they are neighbouring users."""
    title: Titles = None

    @classmethod
    def of(cls, score: float, reasons: Reasons, data: Interactions) -> Self:
        """Account for all of ``score``, under the ids and titles of ``data``."""
        parts, terms = reasons.contributions.astype(np.float64), dict(reasons.terms)
        rest = score - parts.sum() - sum(terms.values())
        size = np.abs(parts).sum()
        if reasons.complete and size:
            parts += rest * np.abs(parts) / size
        elif abs(rest) > 1e-6 * (size + sum(map(abs, terms.values()))):
            terms["rest"] = float(rest)
        order = np.argsort(-parts, kind="stable")
        order = order[parts[order] != 0]
        sources = reasons.sources[order]
        if reasons.of_users:
            return cls(score, parts[order], terms, user=data.user_ids[sources])
        titles = None if data.titles is None else data.titles[sources]
        return cls(score, parts[order], terms, item=data.item_ids[sources], title=titles)

    def columns(self, titles: bool = False) -> dict[str, NDArray[Any]]:
        names = ("item", "user", "contribution", "title")[: 3 + titles]
        return {name: one for name in names if (one := getattr(self, name)) is not None}

    def footnote(self) -> str:
        parts = (
            {"contributions": float(self.contribution.sum())} if len(self) else {}
        ) | self.terms
        summed = " + ".join(f"{name} {format_cell(part)}" for name, part in parts.items())
        return f"Score {format_cell(self.score)}{' = ' * bool(parts)}{summed}"

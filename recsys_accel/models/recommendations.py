"""The result of ``recommend``."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.problems import NOTHING, Floats, TopK
from recsys_accel.data.interactions import Interactions
from recsys_accel.tables import format_cell, format_table

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations:
    """Flat arrays with a row for each recommendation: user by user, best first, never padded."""

    user: NDArray[Any]
    item: NDArray[Any]
    score: Floats
    rank: NDArray[np.intp]
    """From 1."""
    title: NDArray[np.object_] | None = None
    """Where the training data had titles."""

    @classmethod
    def of(cls, users: NDArray[Any], best: TopK, data: Interactions) -> "Recommendations":
        """Put each user's list under the ids and titles of ``data``."""
        filled = best.items != NOTHING
        rows, places = filled.nonzero()
        items = best.items[filled]
        titles = None if data.titles is None else data.titles[items]
        return cls(users[rows], data.item_ids[items], best.scores[filled], places + 1, titles)

    def __len__(self) -> int:
        return len(self.item)

    def columns(self, titles: bool = False) -> dict[str, NDArray[Any]]:
        """Return the arrays by name; ``titles`` adds ``title`` where there are any."""
        columns = {"user": self.user, "item": self.item, "score": self.score, "rank": self.rank}
        return {**columns, "title": self.title} if titles and self.title is not None else columns

    def to_pandas(self, titles: bool = False) -> "pd.DataFrame":
        """Return a frame of ``user``, ``item``, ``score``, ``rank`` and, if asked, ``title``."""
        import pandas as pd

        return pd.DataFrame(self.columns(titles))

    def to_records(self, titles: bool = False) -> list[dict[str, Any]]:
        """Return a dict of plain Python values for each row, ready for JSON."""
        columns = self.columns(titles)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _head(self) -> tuple[dict[str, list[Any]], str]:
        head = {
            name: column[:_SHOWN].tolist() for name, column in self.columns(titles=True).items()
        }
        return head, f"... and {len(self) - _SHOWN:,} more rows" if len(self) > _SHOWN else ""

    def __repr__(self) -> str:
        head, more = self._head()
        return f"{format_table(head)}\n{more}".rstrip()

    def _repr_html_(self) -> str:
        head, more = self._head()
        header = "".join(f"<th>{name}</th>" for name in head)
        body = "".join(
            "<tr>" + "".join(f"<td>{escape(format_cell(cell))}</td>" for cell in row) + "</tr>"
            for row in zip(*head.values(), strict=True)
        )
        # The classes keep MathJax from reading dollar signs in titles as formulas.
        table = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{table}<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>{more}"

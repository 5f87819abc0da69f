"""Vectors for an index that searches by inner product."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_accel.backends.types import Floats
from recsys_accel.files import Guards, PathLike, replacing


@dataclass(frozen=True, eq=False)
class Vectors:
    """The product of a user's vector and an item's is the score that ``recommend`` gives."""

    ids: NDArray[Any]
    vectors: Floats
    """A contiguous float32 row for each id."""
    titles: NDArray[np.object_] | None = None
    guards: Guards = frozenset()
    """Those of the files that they tell of, so that a new file is as private."""

    def save(self, path: PathLike) -> None:
        """Write Parquet, whole or not at all: ``id``, ``vector`` and any ``title``."""
        import pyarrow as pa
        from pyarrow import parquet

        vectors = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])
        titles = {} if self.titles is None else {"title": self.titles}
        with replacing(path, guards=self.guards) as draft:
            parquet.write_table(pa.table({"id": self.ids, "vector": vectors, **titles}), draft)

"""What a model file holds: arrays and JSON, and never a pickle."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import EVENT_FIELDS, Interactions
from recsys_accel.errors import ModelFileError
from recsys_accel.files import PathLike
from recsys_accel.models.core.container import Format, grouped
from recsys_accel.models.core.progress import History

FORMAT = Format("recsys-accel", 2, "model")
"""Version 2 only adds to 1."""

FUNCTION = "function: "
"""Stands before the name of a setting's function, which a file does not hold."""

Parameters = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Fitted:
    """All that a fit leaves behind, and all that a model file holds."""

    model: str
    """The class's name in the registry."""
    settings: dict[str, Any]
    """As they were at the fit, without those that only concern the machine."""
    parameters: Parameters
    history: History
    data: Interactions
    notes: dict[str, Any] | None = None
    """The user's own."""


def pack_sparse(matrix: sparse.csr_array) -> Parameters:
    """Return a square sparse matrix as parameters."""
    return {"starts": matrix.indptr, "neighbors": matrix.indices, "values": matrix.data}


def unpack_sparse(parameters: Parameters) -> sparse.csr_array:
    """Undo ``pack_sparse``."""
    size = len(parameters["starts"]) - 1
    return sparse.csr_array(
        (parameters["values"], parameters["neighbors"], parameters["starts"]), (size, size)
    )


def write(fitted: Fitted, path: PathLike) -> None:
    """Write a model file, whole or not at all."""
    arrays = {f"parameters.{name}": array for name, array in fitted.parameters.items()}
    for group, log in (("data", fitted.data), ("also_seen", fitted.data.also_seen)):
        for name in (*EVENT_FIELDS, "user_ids", "item_ids", "titles"):
            if (array := getattr(log, name, None)) is not None:
                arrays[f"{group}.{name}"] = array
    if fitted.data.binarized is not None:
        arrays["data.binarized"] = np.array([fitted.data.binarized])
    names = ("model", "settings", "history", "notes")
    FORMAT.write(path, arrays, {name: getattr(fitted, name) for name in names})


def read(path: PathLike) -> Fitted:
    """Read and verify a model file."""
    arrays, described = FORMAT.read(path)
    data = _log(grouped(arrays, "data"), path)
    if seen := grouped(arrays, "also_seen"):
        data = replace(data, also_seen=_log(seen, path))
    return Fitted(parameters=grouped(arrays, "parameters"), data=data, **described)


def _log(arrays: dict[str, Any], path: PathLike) -> Interactions:
    if "binarized" in arrays:
        arrays["binarized"] = arrays["binarized"].item()
    data = Interactions(
        IdIndex(arrays.pop("user_ids"), "user"), IdIndex(arrays.pop("item_ids"), "item"), **arrays
    )
    for codes, index in ((data.user_codes, data.users), (data.item_codes, data.items)):
        if not 0 <= codes.min() <= codes.max() < len(index):  # Compiled kernels check no bounds.
            raise ModelFileError(
                f"{path} is damaged: it refers to {index.role}s that it does not hold."
            )
    return data

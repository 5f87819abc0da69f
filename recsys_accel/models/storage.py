"""What a model file holds: arrays and JSON, and never a pickle."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import EVENT_FIELDS, Interactions
from recsys_accel.data.meaning import Meaning
from recsys_accel.data.training_log import TrainingLog
from recsys_accel.errors import ModelFileError
from recsys_accel.files import PathLike, guards_of
from recsys_accel.models.core.container import Format, grouped
from recsys_accel.models.core.earlier_files import upgrade, upgrade_settings
from recsys_accel.models.core.progress import History

FORMAT = Format("recsys-accel", 3, "model")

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
    log: TrainingLog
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
    log = fitted.log
    arrays = {f"parameters.{name}": array for name, array in fitted.parameters.items()}
    for name in (*EVENT_FIELDS, "user_ids", "item_ids", "titles"):
        if (array := getattr(log.events, name)) is not None:
            arrays[f"data.{name}"] = array
    for own, every in ((log.users, log.events.users), (log.items, log.events.items)):
        if not own.equals(every):
            arrays[f"model.{own.role}_ids"] = own.ids
    described = {name: getattr(fitted, name) for name in ("model", "settings", "history", "notes")}
    described["meaning"] = log.meaning.as_json()
    described["were_integers"] = [one.role for one in (log.users, log.items) if one.was_integers]
    FORMAT.write(path, arrays, described, guards=log.meaning.guards)


def read(path: PathLike) -> Fitted:
    """Read and verify a model file of any version."""
    arrays, described = FORMAT.read(path)
    were_integers = described.pop("were_integers", [])

    def index(group: str, role: str) -> IdIndex:
        ids = arrays.get(f"{group}.{role}_ids", arrays[f"data.{role}_ids"])
        return IdIndex(ids, role, was_integers=role in were_integers)

    def events_in(group: str) -> Interactions:
        names = (*EVENT_FIELDS, "titles")
        fields: dict[str, Any] = {
            name: one for name, one in grouped(arrays, group).items() if name in names
        }
        return _checked(Interactions(index(group, "user"), index(group, "item"), **fields), path)

    events = events_in("data")
    if "meaning" in described:
        meaning = Meaning.from_json(described.pop("meaning"))
    else:
        seen = events_in("also_seen") if grouped(arrays, "also_seen") else None
        events, meaning = upgrade(
            events, seen, arrays.get("data.binarized"), described.get("notes")
        )
        described["settings"] = upgrade_settings(described["model"], described["settings"])
    meaning = replace(meaning, guards=guards_of(path))
    log = TrainingLog(
        meaning.claim(events), meaning, index("model", "user"), index("model", "item")
    )
    return Fitted(parameters=grouped(arrays, "parameters"), log=log, **described)


def _checked(data: Interactions, path: PathLike) -> Interactions:
    for codes, index in ((data.user_codes, data.users), (data.item_codes, data.items)):
        if not 0 <= codes.min() <= codes.max() < len(index):  # Compiled kernels check no bounds.
            raise ModelFileError(
                f"{path} is damaged: it refers to {index.role}s that it does not hold."
            )
    return data

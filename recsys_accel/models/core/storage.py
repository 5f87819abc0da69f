"""The model file: safetensors with a format version and a checksum, and never a pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recsys_accel.data.ids import IdIndex
from recsys_accel.data.interactions import EVENT_FIELDS, Interactions
from recsys_accel.errors import ModelFileError, SettingError
from recsys_accel.files import PathLike, replacing
from recsys_accel.models.core.progress import History

FORMAT = "recsys-accel"
VERSION = 2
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
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {f"parameters.{name}": array for name, array in fitted.parameters.items()}
    for group, log in (("data", fitted.data), ("also_seen", fitted.data.also_seen)):
        if log is not None:
            arrays |= {
                f"{group}.{name}": getattr(log, name)
                for name in (*EVENT_FIELDS, "user_ids", "item_ids", "titles")
            }
    if fitted.data.binarized is not None:
        arrays["data.binarized"] = np.array([fitted.data.binarized])
    tensors = dict(_encode(name, array) for name, array in arrays.items() if array is not None)
    described = {name: getattr(fitted, name) for name in ("model", "settings", "history", "notes")}
    try:
        description = json.dumps(described, default=_plain)
    except (TypeError, ValueError) as error:
        raise SettingError(f"Cannot save the model's settings or notes: {error}") from None
    metadata = {"format": FORMAT, "version": str(VERSION), "description": description}
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, {**metadata, "checksum": _checksum(description, tensors)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} is not a number, text, a list or a dict.")


def read(path: PathLike) -> Fitted:
    """Read and verify a model file."""
    from safetensors import SafetensorError, safe_open

    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"No such model file: {path}")
    try:
        with safe_open(file, framework="numpy") as opened:
            metadata = opened.metadata() or {}
            _check_format(metadata, path)
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ModelFileError(f"{path} is not a model file, or is truncated ({error}).") from None
    if metadata.get("checksum") != _checksum(metadata.get("description", ""), tensors):
        raise ModelFileError(f"{path} was altered or damaged: its checksum does not match.")

    groups: dict[str, Parameters] = {"parameters": {}, "data": {}, "also_seen": {}}
    for key, array in (_decode(name, tensor) for name, tensor in tensors.items()):
        group, name = key.split(".", 1)
        groups[group][name] = array
    data = _log(groups["data"], path)
    if groups["also_seen"]:
        data = replace(data, also_seen=_log(groups["also_seen"], path))
    return Fitted(parameters=groups["parameters"], data=data, **json.loads(metadata["description"]))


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


def _check_format(metadata: Mapping[str, str], path: PathLike) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise ModelFileError(f"{path} is a safetensors file, but not a {FORMAT} model.")
    if int(version) > VERSION:
        raise ModelFileError(
            f"{path} is in format version {version}, newer than this release's {VERSION}. "
            f"Upgrade {FORMAT}."
        )


def _encode(name: str, array: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """Store text as the bytes of a JSON list, and times as integers; the name's end says which."""
    if array.dtype.kind == "O":
        return f"{name}:json", np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    if array.dtype.kind == "M":
        return f"{name}:microseconds", array.astype("datetime64[us]", copy=False).view(np.int64)
    return name, np.ascontiguousarray(array)


def _decode(key: str, tensor: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    name, _, coding = key.partition(":")
    if coding == "json":
        return name, np.array(json.loads(tensor.tobytes()), dtype=object)
    return name, tensor.view("datetime64[us]") if coding == "microseconds" else tensor


def _checksum(description: str, tensors: Parameters) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.data)
    return digest.hexdigest()

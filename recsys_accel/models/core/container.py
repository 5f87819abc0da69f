"""Arrays and their description in one file: safetensors, with a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys_accel.errors import ModelFileError, SettingError
from recsys_accel.files import Guards, PathLike, replacing
from recsys_accel.machine import require_memory

Arrays = dict[str, NDArray[Any]]


class Format(NamedTuple):
    """A kind of file."""

    name: str
    version: int
    noun: str
    """What messages call one."""

    def write(
        self, path: PathLike, arrays: Arrays, described: Mapping[str, Any], *, guards: Guards
    ) -> None:
        """Write a file, whole or not at all."""
        from safetensors import SafetensorError
        from safetensors.numpy import save_file

        tensors = dict(_encode(name, array) for name, array in arrays.items())
        try:
            description = json.dumps(described, default=_plain)
        except (TypeError, ValueError) as error:
            raise SettingError(f"Cannot save the model's settings or notes: {error}") from None
        metadata = {"format": self.name, "version": str(self.version), "description": description}
        with replacing(path, guards=guards) as draft:
            try:
                save_file(tensors, draft, {**metadata, "checksum": _checksum(description, tensors)})
            except SafetensorError as error:
                raise OSError(f"Cannot write {path}: {error}") from None

    def read(self, path: PathLike) -> tuple[Arrays, dict[str, Any]]:
        """Read and verify a file."""
        from safetensors import SafetensorError, safe_open

        file = Path(path).expanduser()
        if not file.is_file():
            raise FileNotFoundError(f"No such {self.noun} file: {path}")
        try:
            with safe_open(file, framework="numpy") as opened:
                metadata = opened.metadata() or {}
                self._check(metadata, path)
                require_memory(file.stat().st_size, f"Opening {path}", "Use a larger machine.")
                tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        except (SafetensorError, TypeError) as error:
            raise ModelFileError(
                f"{path} is not a {self.noun} file, or is truncated ({error})."
            ) from None
        if metadata.get("checksum") != _checksum(metadata.get("description", ""), tensors):
            raise ModelFileError(f"{path} was altered or damaged: its checksum does not match.")
        return dict(map(_decode, tensors, tensors.values())), json.loads(metadata["description"])

    def _check(self, metadata: Mapping[str, str], path: PathLike) -> None:
        version = metadata.get("version", "")
        if metadata.get("format") != self.name or not version.isdecimal():
            raise ModelFileError(
                f"{path} is a safetensors file, but not a recsys-accel {self.noun}."
            )
        if int(version) > self.version:
            raise ModelFileError(
                f"{path} is in format version {version}, newer than this release's "
                f"{self.version}. Upgrade recsys-accel."
            )


def grouped(arrays: Arrays, group: str) -> Arrays:
    """Return the arrays whose names start with ``group`` and a dot, under the rest of them."""
    prefix = f"{group}."
    return {
        name.removeprefix(prefix): one for name, one in arrays.items() if name.startswith(prefix)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} is not a number, text, a list or a dict.")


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


def _checksum(description: str, tensors: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.data)
    return digest.hexdigest()

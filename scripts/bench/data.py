"""The benchmark's data sets, as matrices with a held-out part: binary, or of ratings."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse

import recsys_accel as ra
from recsys_accel.files import replacing

Matrices = tuple[sparse.csr_array, sparse.csr_array]


class UnavailableError(Exception):
    """A data set, a peer or a device is not here."""


def public(name: str) -> Path:
    """Find a file in the folder of public data sets."""
    path = Path(os.environ.get("RECSYS_ACCEL_TEST_DATA", "")) / name
    if not path.exists():
        raise UnavailableError(f"no {name} under RECSYS_ACCEL_TEST_DATA")
    return path


def _binary(users: object, items: object, shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns = np.asarray(users, np.int32), np.asarray(items, np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _split(data: ra.Interactions) -> Matrices:
    shape = (int(data.user_ids[-1]) + 1, int(data.item_ids[-1]) + 1)
    train, test = (
        _binary(part.user_ids[part.user_codes], part.item_ids[part.item_codes], shape)
        for part in ra.split.by_user(data, 0.1)
    )
    return train, test


def _ratings(data: ra.Interactions) -> Matrices:
    shape = (int(data.user_ids[-1]) + 1, int(data.item_ids[-1]) + 1)
    train, test = (
        sparse.csr_array(
            (
                part.values,
                (
                    part.user_ids[part.user_codes].astype(np.int32),
                    part.item_ids[part.item_codes].astype(np.int32),
                ),
            ),
            shape,
        )
        for part in ra.split.random(data, 0.2)
    )
    return train, test


def _gowalla() -> Matrices:
    """Read the published split, in which a line is a user and then their items."""
    parts = []
    for name in ("train", "test"):
        with gzip.open(public(f"gowalla/{name}.txt.gz"), "rt", encoding="ascii") as file:
            pairs = [(cells[0], item) for cells in map(str.split, file) for item in cells[1:]]
        users, items = np.array(pairs, dtype=np.int32).T
        parts.append(_binary(users, items, (29_858, 40_981)))
    return parts[0], parts[1]


DATA: dict[str, Callable[[], Matrices]] = {
    "small": lambda: _split(ra.datasets.load("cinema")),
    "large": lambda: _split(ra.datasets.generate(137_000, 20_000, 10_000_000)),
    "8000-items": lambda: _split(ra.datasets.generate(137_000, 8000, 9_000_000)),
    "41000-items": lambda: _split(ra.datasets.generate(137_000, 41_000, 5_000_000)),
    "100000-items": lambda: _split(ra.datasets.generate(137_000, 100_000, 10_000_000)),
    "huge": lambda: _split(ra.datasets.generate(1_370_000, 20_000, 100_000_000)),
    "huge-ratings": lambda: _ratings(ra.datasets.generate(1_370_000, 20_000, 125_000_000)),
    "small-ratings": lambda: _ratings(ra.datasets.load("cinema")),
    "large-ratings": lambda: _ratings(ra.datasets.generate(137_000, 20_000, 10_000_000)),
    "ml-100k-ratings": lambda: _ratings(ra.read(public("ml-100k/u.data"))),
    "ml-1m-ratings": lambda: _ratings(ra.read(public("ml-1m-ratings/ratings.csv.gz"))),
    "tiny": lambda: _ratings(ra.datasets.generate(300, 200, 6000, seed=1)),
    "wide": lambda: _ratings(ra.datasets.generate(4000, 60_000, 800_000, seed=1)),
    "thin": lambda: _ratings(ra.datasets.generate(60_000, 8000, 375_000, seed=1)),
    "dense": lambda: _ratings(ra.datasets.generate(2000, 1500, 1_300_000, seed=1)),
    "gowalla": _gowalla,
    "ml-1m": lambda: _split(ra.read(public("ml-1m-ncf/train.rating.gz"))),
}


def matrix_files(name: str, folder: Path) -> tuple[Path, Path]:
    """Make a data set's two files in ``folder``, once, for the contestants' processes to load."""
    train, test = folder / f"{name}-train.npz", folder / f"{name}-test.npz"
    if not test.exists():
        for path, matrix in zip((train, test), DATA[name](), strict=True):
            with replacing(path) as draft, draft.open("wb") as file:  # Others may be reading.
                sparse.save_npz(file, matrix, compressed=False)
    return train, test

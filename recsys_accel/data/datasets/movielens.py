"""GroupLens's MovieLens sets, downloaded once and checked."""

import os
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from recsys_accel.data.interactions import Interactions
from recsys_accel.data.reading import read
from recsys_accel.errors import DataError

SERVER = "https://files.grouplens.org/datasets/movielens"


class Archive(NamedTuple):
    """A zip file, and two of its members."""

    md5: str
    ratings: str
    titles: str
    encoding: str = "utf-8"


ARCHIVES = {
    "ml-100k": Archive(
        "0e33842e24a9c977be4e0107933c0723", "ml-100k/u.data", "ml-100k/u.item", "latin-1"
    ),
    "ml-1m": Archive(
        "c4d9eecfca2ab87c1945afe126590906", "ml-1m/ratings.dat", "ml-1m/movies.dat", "latin-1"
    ),
    "ml-10m": Archive(
        "ce571fd55effeba0271552578f2648bd", "ml-10M100K/ratings.dat", "ml-10M100K/movies.dat"
    ),
    "ml-20m": Archive(
        "cd245b17a1ae2cc31bb14903e1204af3", "ml-20m/ratings.csv", "ml-20m/movies.csv"
    ),
    "ml-latest-small": Archive(
        "31a303aabbc519bd33d025e44d6c2570",
        "ml-latest-small/ratings.csv",
        "ml-latest-small/movies.csv",
    ),
}


def load(name: str) -> Interactions:
    """Read a set from the cache. An archive that is missing or damaged there is fetched."""
    import pooch

    archive = ARCHIVES[name]
    folder = Path(
        os.environ.get("RECSYS_ACCEL_CACHE") or pooch.os_cache("recsys-accel")
    ).expanduser()
    url = f"{(os.environ.get('RECSYS_ACCEL_MOVIELENS') or SERVER).rstrip('/')}/{name}.zip"
    try:
        path = pooch.retrieve(url, f"md5:{archive.md5}", f"{name}.zip", folder)
    except (OSError, ValueError) as error:
        raise DataError(
            f"Cannot fetch {url}: {error} You can also put {name}.zip into {folder} yourself."
        ) from None
    with zipfile.ZipFile(path) as opened, tempfile.TemporaryDirectory() as scratch:
        ratings, titles = (
            opened.extract(member, scratch) for member in (archive.ratings, archive.titles)
        )
        return read(ratings, titles=titles, encoding=archive.encoding)

"""The rows that a taught site hands to others, as they are stored: in its cache, in saved groups and in the log."""

import hashlib
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.imagery.reader import MAX_PLANES
from terrablink.mapping.features.shared_features import SHARED_DIMENSIONS
from terrablink.mapping.shared_classifier import GroupRows, SiteRows
from terrablink.project.storage import folder

SAVED_KEY = "saved "
"""How the key of an edit of the log's field "lesson" begins, if its detail is `SavedRows`."""

_CACHE_FILE = "taught_rows.json"
_MAX_ROWS = 1024
_MAX_FEATURE, _MAX_WEIGHT, _MAX_VALUE = 8.0, 1e3, 1e12


class StoredRows(msgspec.Struct, frozen=True):
    """`GroupRows` without their group. They hold no place. Decoding refuses any that could not have been written."""

    features: bytes
    weights: bytes
    shares: bytes
    spectra: bytes
    planes: Annotated[int, msgspec.Meta(ge=1, le=MAX_PLANES)]
    only_sharp: bool
    days: bytes

    def __post_init__(self) -> None:
        rows = self.unpack(0)
        if not len(rows.features) == len(rows.weights) == len(rows.shares):
            raise ValueError("its columns differ in length")
        if max(len(rows.features), len(rows.spectra)) > _MAX_ROWS:
            raise ValueError("it has too many rows")
        in_range = (
            _lies_within(rows.features, -_MAX_FEATURE, _MAX_FEATURE)
            and _lies_within(rows.weights, 0, _MAX_WEIGHT)
            and _lies_within(rows.shares, 0, 1)
            and _lies_within(rows.spectra, -_MAX_VALUE, _MAX_VALUE)
        )
        if not in_range:
            raise ValueError("a number is out of range")

    @classmethod
    def pack(cls, rows: GroupRows) -> "StoredRows":
        return cls(
            features=rows.features.astype("<f2").tobytes(),
            weights=rows.weights.astype("<f4").tobytes(),
            shares=rows.shares.astype("<f4").tobytes(),
            spectra=rows.spectra.astype("<f4").tobytes(),
            planes=rows.spectra.shape[-1],
            only_sharp=rows.only_sharp,
            days=rows.days.astype("<f4").tobytes(),
        )

    def unpack(self, group: int) -> GroupRows:
        return GroupRows(
            group,
            features=np.frombuffer(self.features, "<f2").reshape(-1, SHARED_DIMENSIONS),
            weights=np.frombuffer(self.weights, "<f4"),
            shares=np.frombuffer(self.shares, "<f4"),
            spectra=np.frombuffer(self.spectra, "<f4").reshape(-1, 2, 2, self.planes),
            only_sharp=self.only_sharp,
            days=np.frombuffer(self.days, "<f4"),
        )


def _lies_within(values: Array, low: float, high: float) -> bool:
    """False if any is NaN."""
    return bool(((values >= low) & (values <= high)).all())


class SavedRows(msgspec.Struct, frozen=True):
    """What a site of another project says of one group. In the log, the edit's value is that group."""

    source: str
    """The digest of that site's imagery."""
    bands: tuple[str, ...]
    feature_version: int
    rows: StoredRows


# The cache, which spares reading the imagery of every taught site each time that a project is opened


class _CachedRows(msgspec.Struct):
    seal: str
    parts: list[tuple[int, StoredRows]]


def _seal(digest: str, parts: list[tuple[int, StoredRows]]) -> str:
    """It no longer fits if they are damaged, or were made from other lessons or by another version of Terrablink."""
    return hashlib.sha256(msgspec.json.encode([digest, metadata.version("terrablink"), parts])).hexdigest()


def read_cached(site_folder: Path, digest: str) -> SiteRows | None:
    """None unless they are whole, and were written with this digest."""
    try:
        cached = msgspec.json.decode((site_folder / folder.CACHE / _CACHE_FILE).read_bytes(), type=_CachedRows)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    if cached.seal != _seal(digest, cached.parts):
        return None
    return tuple(rows.unpack(group) for group, rows in cached.parts)


def write_cached(site_folder: Path, digest: str, rows: SiteRows) -> None:
    """A project that cannot be written does without."""
    parts = [(part.group, StoredRows.pack(part)) for part in rows]
    with suppress(OSError, Error):
        (site_folder / folder.CACHE).mkdir(exist_ok=True)
        with replacing(site_folder / folder.CACHE / _CACHE_FILE) as draft:
            draft.write_bytes(msgspec.json.encode(_CachedRows(_seal(digest, parts), parts)))

"""Digests of the imagery, to tell whether an image is still the one that was scored, wherever it has been copied."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

import msgspec
import xxhash

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition, Band, QualityMask, Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.scene_sample import choose_probe_windows

_BLOCK_BYTES = 1 << 20
_MAX_BLOCKS = 2048  # of a larger file, so many are read, evenly spread
_PROBES = 5


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    digest: str
    stamp: tuple[int, int] | None
    """The file's size and time. While they stay, it need not be read."""


Fingerprints = Mapping[str, tuple[Fingerprint, ...]]
"""By acquisition id, one for each of its files."""


class _ImageFile(msgspec.Struct, frozen=True):
    address: Address
    band: int | None = None
    """The band whose pixels are digested in place of the bytes: of a remote file, or a cube, which may grow."""

    @property
    def stamp(self) -> tuple[int, int] | None:
        if self.address.remote or not (path := Path(self.address.file)).is_file():
            return None
        status = path.stat()
        return status.st_size, status.st_mtime_ns

    def digest(self) -> str:
        if self.band is None:
            return _digest_bytes(self.address.file, self.stamp)
        return _digest_pixels(self.address, self.band, self.stamp)


def fingerprint_survey(survey: Survey, known: Fingerprints) -> dict[str, tuple[Fingerprint, ...]]:
    """Digest the survey's files. A file that has the same size and time as in `known` is not read again."""
    found = {}
    for acquisition, sources in _image_files(survey):
        digests = {one.stamp: one.digest for one in known.get(acquisition.id, ()) if one.stamp}
        stamps = [source.stamp for source in sources]
        found[acquisition.id] = tuple(
            Fingerprint(digests[stamp] if stamp in digests and stamps.count(stamp) == 1 else source.digest(), stamp)
            for source, stamp in zip(sources, stamps, strict=True)
        )
    return found


def find_changed_images(survey: Survey, known: Fingerprints) -> list[str]:
    """The names of the files whose digests are not the `known` ones."""
    changed = []
    for acquisition, sources in _image_files(survey):
        if not (prints := known.get(acquisition.id)):
            continue
        stamps = {one.stamp for one in prints if one.stamp}
        digests = {one.digest for one in prints}
        changed += [one.address.name for one in sources if one.stamp not in stamps and one.digest() not in digests]
    return list(dict.fromkeys(changed))


def checksum(acquisitions: Iterable[Acquisition], known: Fingerprints) -> str:
    digests = sorted(one.digest for acquisition in acquisitions for one in known.get(acquisition.id, ()))
    return xxhash.xxh32("".join(digests).encode()).hexdigest() if digests else ""


def describe_changed(names: list[str]) -> str:
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return (
        f"{names[0]}{others} changed after being scored, so no figure can be given. Restore the earlier image, or "
        "detect again; every label stays."
    )


def require_unchanged(survey: Survey, known: Fingerprints) -> None:
    if names := find_changed_images(survey, known):
        raise Error(describe_changed(names))


def list_with_vrt_sources(files: Iterable[str]) -> list[str]:
    """The local files, followed by the sources of any VRT among them."""
    found = list(files)
    with closing(DatasetPool()) as datasets:
        for file in found:
            if file.lower().endswith(".vrt"):
                with suppress(Error), datasets.open(Address(file)) as dataset:
                    parts = dict.fromkeys(map(os.path.normpath, dataset.files))
                    found += [part for part in parts if part not in found and Path(part).is_file()]
    return found


def _image_files(survey: Survey) -> Iterator[tuple[Acquisition, list[_ImageFile]]]:
    dates_in = Counter(
        file for acquisition in survey.acquisitions for file in {one.file for one in acquisition.addresses()}
    )
    for acquisition in survey.acquisitions:
        rasters: list[Band | QualityMask] = [one for granule in acquisition.granules for one in granule.bands]
        rasters += [one for granule in acquisition.granules for one in granule.masks]
        sources, whole_files = [], []
        for file, raster in {one.address.file: one for one in rasters}.items():
            if raster.address.remote or dates_in[file] > 1 or Path(file).is_dir():
                sources.append(_ImageFile(raster.address, raster.index))
            else:
                whole_files.append(file)
        yield acquisition, sources + [_ImageFile(Address(file)) for file in list_with_vrt_sources(whole_files)]


@lru_cache(maxsize=4096)
def _digest_bytes(file: str, stamp: tuple[int, int] | None) -> str:
    size = stamp[0] if stamp else 0
    digest = xxhash.xxh3_64(b"%d" % size)
    step = _BLOCK_BYTES * max(math.ceil(size / (_BLOCK_BYTES * _MAX_BLOCKS)), 1)
    try:
        with Path(file).open("rb") as opened:
            for start in range(0, size, step):
                opened.seek(start)
                digest.update(opened.read(_BLOCK_BYTES))
    except OSError as error:
        raise Error(f"{file} cannot be read: {error.strerror}.") from error
    return digest.hexdigest()


@lru_cache(maxsize=4096)
def _digest_pixels(address: Address, band: int, _stamp: tuple[int, int] | None) -> str:
    """Digest a few windows of a band. `_stamp` only keys the cache."""
    with closing(DatasetPool()) as datasets, datasets.open(address) as dataset:
        if band > dataset.count:
            return ""
        windows = choose_probe_windows(dataset)[:: len(choose_probe_windows(dataset)) // _PROBES + 1]
        return xxhash.xxh3_64(b"".join(dataset.read(band, window=window).tobytes() for window in windows)).hexdigest()

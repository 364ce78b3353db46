"""The stored description of imagery: a `Survey` of `Acquisition`s, each of `Granule`s, each of `Band`s and masks.

No pixels are held. A project keeps all of this as JSON, under the keys that `rename` gives where they differ.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

import msgspec
import shapely
from msgspec.structs import replace

from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.shift import Shift

MaskKind = Literal["scl", "qa_pixel", "udm2", "flag", "qa60", "fmask", "one_is_clear", "percent", "valid"]

MAX_ACQUISITIONS = 2000

_COMPLETE_LEGENDS = ("scl", "qa_pixel", "udm2", "fmask")
"""Masks that mark shadow and snow as well as cloud."""


class Band(msgspec.Struct, frozen=True, omit_defaults=True):
    """One band of one file. Its value is `stored * scale + offset`."""

    name: str
    address: Address
    index: int = 1
    scale: float = 1.0
    offset: float = 0.0
    fill: float | None = None  # nodata that the provider specifies and the file may not declare
    palette_channel: int | None = None
    white_collar: bool = False  # the file has a white margin, which is fill


class QualityMask(msgspec.Struct, frozen=True):
    """A provider's cloud mask: one band of one file, and its legend."""

    kind: MaskKind
    address: Address
    index: int = 1


class Granule(msgspec.Struct, frozen=True, omit_defaults=True):
    """One tile or scene of an acquisition, in one file or several. `grid` is that of its finest band."""

    grid: Grid
    bands: tuple[Band, ...]
    quality: QualityMask | None = None
    alpha_index: int | None = None
    more_quality: tuple[QualityMask, ...] = ()
    by_rpcs: bool = False
    terrain: tuple["Granule", ...] = ()  # the DEM tiles on which its RPCs are evaluated

    @property
    def masks(self) -> tuple[QualityMask, ...]:
        return (self.quality, *self.more_quality) if self.quality else ()

    def with_band_names(self, names: Sequence[str]) -> "Granule":
        bands = (replace(band, name=name) for band, name in zip(self.bands, names, strict=True))
        return replace(self, bands=tuple(bands))

    def with_masks(self, masks: Sequence[QualityMask]) -> "Granule":
        return replace(self, quality=masks[0] if masks else None, more_quality=tuple(masks[1:]))

    def addresses(self) -> Iterator[Address]:
        yield from (band.address for band in self.bands)
        yield from (mask.address for mask in self.masks)

    def relocated(self, move: Callable[[Address], Address]) -> "Granule":
        bands = tuple(replace(band, address=move(band.address)) for band in self.bands)
        terrain = tuple(tile.relocated(move) for tile in self.terrain)
        masks = [replace(mask, address=move(mask.address)) for mask in self.masks]
        return replace(self, bands=bands, terrain=terrain).with_masks(masks)


class Acquisition(msgspec.Struct, frozen=True, cache_hash=True, rename={"granules": "pieces"}):
    """The imagery of one date. Where its granules overlap, the first one that is clear is used."""

    name: str
    granules: tuple[Granule, ...]
    when: datetime | None = None
    date_source: str = ""
    sensor: str = ""
    simulated: bool = False
    shift: Shift = Shift()
    id: str = ""

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.granules[0].bands)

    @property
    def title(self) -> str:
        return format_date(self.when) or re.sub(r"\.[A-Za-z]\w{1,3}$", "", self.name)

    def addresses(self) -> Iterator[Address]:
        for granule in self.granules:
            yield from granule.addresses()

    def file_stamps(self) -> list[tuple[int, int]]:
        """The size and time of each local file, which tell when work on it is out of date."""
        files = sorted({Path(address.file) for address in self.addresses() if not address.remote})
        return [(stat.st_size, stat.st_mtime_ns) for stat in (file.stat() for file in files if file.exists())]

    def relocated(self, move: Callable[[Address], Address]) -> "Acquisition":
        return replace(self, granules=tuple(granule.relocated(move) for granule in self.granules))


class AcquisitionBands(NamedTuple):
    """An acquisition, and the positions of its bands that are compared."""

    acquisition: Acquisition
    bands: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return [self.acquisition.band_names[band] for band in self.bands]


class IgnoredFile(msgspec.Struct, frozen=True):
    """A file that was found and is not used."""

    name: str
    reason: str  # completes "it is ..."


class Survey(msgspec.Struct, frozen=True, rename={"acquisitions": "frames", "seen_files": "met"}):
    """Acquisitions in time order, the grid that they are compared on, and what else goes with them."""

    acquisitions: tuple[Acquisition, ...]
    grid: Grid
    dem: Granule | None = None
    dem_simulated: bool = False
    area_wkt: str | None = None  # in grid pixels; nothing outside it is scored
    given_area_wkt: str | None = None  # the same before the grid cut it, which added dates may cover more of
    notes: tuple[str, ...] = ()
    more_dem: tuple[Granule, ...] = ()
    left_out: tuple[IgnoredFile, ...] = ()
    folders: tuple[str, ...] = ()  # those that were given, in which an update looks
    seen_files: tuple[str, ...] = ()  # digests of the files that an update need not look at

    @property
    def index_of(self) -> dict[str, int]:
        """Each acquisition's index, by its id."""
        return {acquisition.id: index for index, acquisition in enumerate(self.acquisitions)}

    @property
    def area_px(self) -> shapely.Geometry | None:
        """The area of interest in the grid's pixels, if it has one."""
        return shapely.from_wkt(self.area_wkt) if self.area_wkt else None

    def count_pixels(self) -> float:
        """Those of its area of interest, or else of its grid."""
        area = self.area_px
        return self.grid.width * self.grid.height if area is None else area.area

    @property
    def dem_tiles(self) -> tuple[Granule, ...]:
        return (self.dem, *self.more_dem) if self.dem else ()

    def files(self) -> set[str]:
        granules = [granule for acquisition in self.acquisitions for granule in acquisition.granules]
        terrain = [tile for granule in granules for tile in granule.terrain]
        return {address.file for granule in (*granules, *terrain, *self.dem_tiles) for address in granule.addresses()}

    def relocated(self, move: Callable[[Address], Address]) -> "Survey":
        acquisitions = tuple(acquisition.relocated(move) for acquisition in self.acquisitions)
        more_dem = tuple(tile.relocated(move) for tile in self.more_dem)
        return replace(self, acquisitions=acquisitions, dem=self.dem and self.dem.relocated(move), more_dem=more_dem)


def assign_ids(acquisitions: Sequence[Acquisition], taken: Sequence[Acquisition] = ()) -> list[Acquisition]:
    """Give acquisitions distinct names, and ids that do not depend on where the files lie. `taken` have theirs."""
    counts = Counter((acquisition.name, acquisition.when) for acquisition in (*acquisitions, *taken))
    ids = {acquisition.id for acquisition in taken}
    result = []
    for acquisition in acquisitions:
        name = (
            f"{_folder_of(acquisition).name}/{acquisition.name}"
            if counts[acquisition.name, acquisition.when] > 1
            else acquisition.name
        )
        key = acquisition.when.isoformat() if acquisition.when and acquisition.date_source != "TIFF tag" else name
        while (digest := hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]) in ids:
            key += name
        ids.add(digest)
        result.append(replace(acquisition, name=name, id=digest))
    return result


def _folder_of(acquisition: Acquisition) -> PurePath:
    return acquisition.granules[0].bands[0].address.path.parent


def sort_by_time(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """Sort the dated acquisitions among their own positions. Undated ones stay where they were given."""
    times = {at: acquisition.when.timestamp() for at, acquisition in enumerate(acquisitions) if acquisition.when}
    in_order = (acquisitions[at] for at in sorted(times, key=times.__getitem__))
    return [next(in_order) if acquisition.when else acquisition for acquisition in acquisitions]


def choose_masks(masks: Sequence[QualityMask]) -> list[QualityMask]:
    """Choose one complete classification if there is one, else all masks: Earth Engine leaves some of them empty."""
    complete = [mask for mask in masks if mask.kind in _COMPLETE_LEGENDS]
    return complete[:1] or list(dict.fromkeys(masks))


def format_date(when: datetime | None) -> str:
    """Format a time. Midnight stands for an unknown time of day, and is not shown."""
    if when is None:
        return ""
    return when.strftime("%Y-%m-%d" if when.time() == time() else "%Y-%m-%d %H:%M")


def natural_key(name: str | PurePath) -> list[int | str]:
    """A sort key that puts "date2" before "date10", and "before" before "after"."""
    text = re.sub(r"(?<![a-z])(after|post)(?![a-z])", "~\\1", str(name).casefold())
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]

"""What is known of an acquisition before its pixels are read. All of it is stored in a project."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from terrablink.imagery.address import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.shift import Shift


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


MaskKind = Literal["scl", "qa_pixel", "udm2", "flag", "qa60", "fmask", "one_is_clear", "percent", "valid"]


class Quality(msgspec.Struct, frozen=True):
    """A provider's map of cloud and shadow."""

    kind: MaskKind
    address: Address
    index: int = 1


class Piece(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file or product. `grid` is that of its finest band."""

    grid: Grid
    bands: tuple[Band, ...]
    quality: Quality | None = None
    alpha_index: int | None = None
    more_quality: tuple[Quality, ...] = ()
    by_rpcs: bool = False
    terrain: tuple["Piece", ...] = ()  # the DEM tiles on which its RPCs are evaluated

    @property
    def masks(self) -> tuple[Quality, ...]:
        return (self.quality, *self.more_quality) if self.quality else ()

    def with_masks(self, masks: Sequence[Quality]) -> "Piece":
        return replace(self, quality=masks[0] if masks else None, more_quality=tuple(masks[1:]))

    def addresses(self) -> Iterator[Address]:
        yield from (band.address for band in self.bands)
        yield from (mask.address for mask in self.masks)

    def relocated(self, move: Callable[[Address], Address]) -> "Piece":
        bands = tuple(replace(band, address=move(band.address)) for band in self.bands)
        terrain = tuple(tile.relocated(move) for tile in self.terrain)
        masks = [replace(mask, address=move(mask.address)) for mask in self.masks]
        return replace(self, bands=bands, terrain=terrain).with_masks(masks)


class Frame(msgspec.Struct, frozen=True, cache_hash=True):
    """One acquisition. Where pieces overlap, the first one that is clear shows."""

    name: str
    pieces: tuple[Piece, ...]
    when: datetime | None = None
    date_source: str = ""
    sensor: str = ""
    simulated: bool = False
    shift: Shift = Shift()
    id: str = ""

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.pieces[0].bands)

    @property
    def title(self) -> str:
        return date_text(self.when) or re.sub(r"\.[A-Za-z]\w{1,3}$", "", self.name)

    def addresses(self) -> Iterator[Address]:
        for piece in self.pieces:
            yield from piece.addresses()

    def file_stamps(self) -> list[tuple[int, int]]:
        """The size and time of each local file, which tell when work on it is out of date."""
        files = sorted({Path(address.file) for address in self.addresses() if not address.remote})
        return [(stat.st_size, stat.st_mtime_ns) for stat in (file.stat() for file in files if file.exists())]

    def relocated(self, move: Callable[[Address], Address]) -> "Frame":
        return replace(self, pieces=tuple(piece.relocated(move) for piece in self.pieces))


class FrameBands(NamedTuple):
    """A frame, and the positions of its bands that are compared."""

    frame: Frame
    bands: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return [self.frame.band_names[band] for band in self.bands]


class LeftOut(msgspec.Struct, frozen=True):
    """A file that was found and is not used."""

    name: str
    reason: str  # completes "it is ..."


class Survey(msgspec.Struct, frozen=True):
    """Frames in time order, the grid that they are compared on, and what else goes with them."""

    frames: tuple[Frame, ...]
    grid: Grid
    dem: Piece | None = None
    dem_simulated: bool = False
    area_wkt: str | None = None  # in grid pixels; nothing outside it is scored
    given_area_wkt: str | None = None  # the same before the grid cut it, which added dates may cover more of
    notes: tuple[str, ...] = ()
    more_dem: tuple[Piece, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    folders: tuple[str, ...] = ()  # those that were given, in which an update looks
    met: tuple[str, ...] = ()  # digests of the files that an update need not look at

    @property
    def index_of(self) -> dict[str, int]:
        """The frames' numbers, by their ids."""
        return {frame.id: index for index, frame in enumerate(self.frames)}

    @property
    def dem_tiles(self) -> tuple[Piece, ...]:
        return (self.dem, *self.more_dem) if self.dem else ()

    def files(self) -> set[str]:
        pieces = [piece for frame in self.frames for piece in frame.pieces]
        terrain = [tile for piece in pieces for tile in piece.terrain]
        return {address.file for piece in (*pieces, *terrain, *self.dem_tiles) for address in piece.addresses()}

    def relocated(self, move: Callable[[Address], Address]) -> "Survey":
        frames = tuple(frame.relocated(move) for frame in self.frames)
        more_dem = tuple(tile.relocated(move) for tile in self.more_dem)
        return replace(self, frames=frames, dem=self.dem and self.dem.relocated(move), more_dem=more_dem)


def date_text(when: datetime | None) -> str:
    """Midnight stands for an unknown time of day, and is not shown."""
    if when is None:
        return ""
    return when.strftime("%Y-%m-%d" if when.time() == time() else "%Y-%m-%d %H:%M")

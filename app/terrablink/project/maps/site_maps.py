"""The maps of all groups at one site, as of one moment."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from terrablink.change.series.dating import STILL
from terrablink.errors import Error
from terrablink.formats import cog, vector
from terrablink.formats.destination import Destination
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box
from terrablink.mapping import periods
from terrablink.mapping.area import patches, preview
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.totals import Totals, tabulate, tally_by_period, tally_by_zone
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import TILE_PX, MapTile
from terrablink.mapping.periods import Days, Period
from terrablink.mapping.training_samples import TrainingSamples
from terrablink.progress import Progress, silent
from terrablink.project.log.groups import Group, clean_name
from terrablink.project.maps import map_files, zones
from terrablink.project.maps.map_files import MapClass, Patch
from terrablink.project.storage import fingerprints
from terrablink.project.storage.protected_files import require_unprotected
from terrablink.units import Area

Location = str | os.PathLike[str]
Names = str | Iterable[str] | None

_MAX_QUICK_CELLS = 70_000  # for each thread: four tiles of a large scene
MAP_SUFFIXES = (*map_files.RASTER_SUFFIXES, *map_files.VECTOR_WRITERS)


def get_number(groups: Sequence[Group], name: str) -> int:
    """The value that one of the mapped groups has in a `MapTile`."""
    names = [one.name.casefold() for one in groups]
    if (folded := clean_name(name).casefold()) not in names:
        known = ", ".join(one.name for one in groups) or "none"
        raise Error(f"There is no mapped group {name!r}; ignored groups have no map. The mapped groups are: {known}.")
    return names.index(folded) + 1


@dataclass(frozen=True)
class SiteMaps:
    """The class map with its groups: tiles for the view, and totals, patches and files.

    It never changes and does not touch the project, so any thread may use it. Equal ones give equal answers.
    Where a method takes `groups`, that is one name or several, and None means all.
    """

    site: str
    groups: tuple[Group, ...]
    """Those that are not ignored. In a `MapTile`, the first has the number 1."""
    survey: Survey = field(compare=False, repr=False)
    class_map: ClassMap = field(repr=False)
    images: fingerprints.Fingerprints = field(compare=False, repr=False)
    digest: str = field(compare=False)
    """Of the imagery, the settings and all that is taught. Copies of a project that share it give the same figures."""

    @property
    def areas(self) -> PixelAreas:
        return self.class_map.areas

    @property
    def training(self) -> TrainingSamples:
        return self.class_map.training

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been taught that could put ground in a group."""
        return self.training.is_empty

    def get_number(self, group: str) -> int:
        """The value that a group has in a `MapTile`."""
        return get_number(self.groups, group)

    # For the view: these read only a few tiles

    def tile(self, level: int, row: int, col: int, *, rough: bool = False) -> MapTile:
        """A 256 px tile of the grid made `2 ** level` times coarser. Below level 0, pixels are repeated."""
        return self.read(level, Box.of_pixel(row, col).scale(TILE_PX), rough=rough)

    def read(self, level: int, box: Box, *, rough: bool = False) -> MapTile:
        """Any box of such a grid. What lies beyond it is not seen. A `rough` one is a quick stand-in."""
        return self.class_map.read(level, box, rough=rough)

    def is_slow_to_draw(self, levels: Sequence[int], threads: int) -> bool:
        """Whether a view with a tile at each of these levels would keep an analyst waiting after a click."""
        cells = self.class_map.count_feature_tiles(levels) * (TILE_PX // self.class_map.features.cell_px) ** 2
        return cells > threads * _MAX_QUICK_CELLS

    def hold_features(self, levels: Sequence[int]) -> None:
        """Hold the features that the next click needs, for a view of tiles at these levels and for its areas.

        With no levels, nothing is held.
        """
        tile_count = preview.count_feature_tiles(self.class_map) if levels else 0
        if levels and not self.class_map.is_small:  # a small scene's areas take all of its tiles already
            tile_count += self.class_map.count_feature_tiles(levels)
        self.class_map.features.hold(tile_count)

    def quick_areas(self) -> dict[str, Area]:
        """By group. They are exact if `quick_is_exact`, and otherwise estimated."""
        amounts = preview.estimate_areas(self.class_map)[1:]
        pairs = zip(self.groups, amounts, strict=True)
        return {group.name: Area.of(*amount, in_metres=self.areas.known) for group, amount in pairs}

    @property
    def quick_is_exact(self) -> bool:
        return self.class_map.is_small

    def find_least_sure(self, count: int = 1) -> list[tuple[float, float]]:
        """The x and y of up to `count` spots, well apart and least sure first. Each can be taught."""
        pixels = preview.find_least_sure(self.class_map, count)
        centres = (self.survey.grid.to_xy(col + 0.5, row + 0.5) for row, col in pixels)
        return [(float(x), float(y)) for x, y in centres]

    def find_change_dates(self, row: int, col: int, dates: tuple[int, int] | None = None) -> tuple[int, int]:
        """The numbers of the first and last dates of a pixel's change, mapped or not, within some `dates`."""
        since, until = dates or (0, len(self.survey.acquisitions) - 1)
        if until == since + 1:
            return until, until
        pixel = self.class_map.read_pixel(row, col)
        mapped = np.c_[pixel.first[pixel.group != 0], pixel.last[pixel.group != 0]].tolist()
        episodes = sorted(self.class_map.features.find_episodes([(row, col)])[row, col], key=lambda one: -one.strength)
        spans = [*mapped, *((one.first, one.last) for one in episodes)]
        return next(((first, min(last, until)) for first, last in spans if since < first <= until), (until, until))

    # For totals and files: these read every pixel

    def require_unchanged(self) -> None:
        """Refuse if an image is not the one that was scored."""
        fingerprints.require_unchanged(self.survey, self.images)

    def period(self, days: Days | None = None) -> Period:
        return periods.select_period(self.survey.acquisitions, days)

    def totals(
        self,
        by: Location = "group",
        *,
        groups: Names = None,
        period: Days | None = None,
        zone_field: str | None = None,
        zone_layer: str | None = None,
        progress: Progress = silent,
    ) -> Totals:
        """`by` is "group", "year", "month", "date", or a vector file of zones."""
        classes = self._select_classes(groups)
        numbers = [one.number for one in classes]
        whole = self.period(period)
        make_table = partial(tabulate, groups=[one.name for one in classes], in_metres=self.areas.known)
        self.require_unchanged()
        if by in ("group", *periods.UNITS):
            parts = {"": whole} if by == "group" else periods.split_period(self.survey.acquisitions, whole, str(by))
            counted = tally_by_period(self.class_map, numbers, [*parts.values(), whole], progress)
            return make_table(str(by), parts=list(parts), by_part=counted[:-1], overall=counted[-1])
        if not (path := Path(by).expanduser()).exists():
            raise Error(f"Totals go by year, month, date or a vector file of zones, and there is no file {by}.")
        found = zones.read_zones(path, self.survey.grid, zone_field, zone_layer)
        counted = tally_by_zone(self.class_map, numbers, whole, found, progress)
        overall = tally_by_period(self.class_map, numbers, [whole], progress)[0]
        names = [*(zone.name for zone in found), zones.OUTSIDE_THE_ZONES]
        return make_table("zone", parts=names, by_part=counted, overall=overall)

    def trace_patches(
        self, groups: Names = None, *, period: Days | None = None, progress: Progress = silent
    ) -> list[Patch]:
        """The polygons of the episodes that began in the period: by group and date, and then the largest first."""
        acquisitions = self.survey.acquisitions
        numbers = [one.number for one in self._select_classes(groups)]
        self.require_unchanged()
        return [
            Patch(
                group=self.groups[traced.group - 1].name,
                colour=self.groups[traced.group - 1].colour,
                first=acquisitions[traced.first].when,
                first_acquisition=acquisitions[traced.first].id,
                last=None if traced.last == STILL else acquisitions[traced.last].when,
                area_px=round(traced.shape_px.area),
                area_m2=traced.area_m2 if self.areas.known else None,
                shape_px=traced.shape_px,
            )
            for traced in patches.trace_patches(self.class_map, numbers, self.period(period), progress)
        ]

    def write(
        self,
        path: Location,
        groups: Names = None,
        *,
        dates: bool = False,
        period: Days | None = None,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> None:
        """In the format that the suffix names, whole or not at all. Polygons have their dates in any case."""
        target = Path(path).expanduser().absolute()
        classes = self._select_classes(groups)
        if (suffix := target.suffix.lower()) not in MAP_SUFFIXES:
            raise Error(f"{target.name} names no format for a map. End the name in one of: {', '.join(MAP_SUFFIXES)}.")
        require_unprotected(target, [self.survey])
        if suffix in map_files.RASTER_SUFFIXES:
            self._write_raster(target, classes, period, dates=dates, overwrite=overwrite, progress=progress)
        else:
            self._write_polygons(target, classes, period, overwrite=overwrite, progress=progress)

    def _write_raster(
        self,
        path: Path,
        classes: list[MapClass],
        days: Days | None,
        *,
        dates: bool,
        overwrite: bool,
        progress: Progress,
    ) -> None:
        period = self.period(days)
        self.require_unchanged()
        with Destination(path, overwrite=overwrite).draft() as draft:
            if dates:
                times = periods.require_times(self.survey.acquisitions)
                map_files.write_dates(self.class_map, classes, period, times, draft, progress)
            else:
                map_files.write_classes(self.class_map, classes, period, draft, progress)
        cog.replace_sidecar(path, [] if dates else map_files.make_legend(classes))

    def _write_polygons(
        self, path: Path, classes: list[MapClass], days: Days | None, *, overwrite: bool, progress: Progress
    ) -> None:
        suffix, grid = path.suffix.lower(), self.survey.grid
        is_geopackage = suffix == ".gpkg"
        if not is_geopackage:
            vector.require_lon_lat([grid], f"A {suffix} file")
        destination = Destination(path, [map_files.LAYER_NAME] if is_geopackage else [], overwrite=overwrite)
        destination.check()
        # Tracing takes long, so it comes before the draft: a GeoPackage may be edited until that is begun.
        found = self.trace_patches([one.name for one in classes], period=days, progress=progress)
        layer = map_files.make_layer(found, grid, for_lon_lat=not is_geopackage)
        with destination.draft() as draft:
            map_files.VECTOR_WRITERS[suffix](layer, draft)

    def _select_classes(self, groups: Names) -> list[MapClass]:
        names = [groups] if isinstance(groups, str) else [one.name for one in self.groups] if groups is None else groups
        chosen = {number: self.groups[number - 1] for number in map(self.get_number, names)}
        return [MapClass(number, group.name, group.colour) for number, group in chosen.items()]

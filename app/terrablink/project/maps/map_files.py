"""A class map as a file: a COG of its classes or of their dates, or its patches as polygons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL
from terrablink.formats import vector
from terrablink.formats.cog import LegendEntry, create_cog
from terrablink.formats.text import parse_colour
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey, format_date
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.own_exports import DATES_BAND, EXPORT_TAG
from terrablink.mapping.area.patches import MAX_EDGE_PX, TracedPatch
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import NOT_SEEN, MapTile, Runs
from terrablink.mapping.periods import Period
from terrablink.progress import Progress
from terrablink.units import format_area, round_area

LAYER_NAME = "map"
RASTER_SUFFIXES = (".tif", ".tiff")
MAP_SUFFIXES = (*RASTER_SUFFIXES, *vector.VECTOR_FORMATS)

_DATE_NOT_SEEN = -1
_NO_GROUP_RGBA = (255, 255, 255, 0)
_NOT_SEEN_RGBA = (128, 128, 128, 0)
_PATCH_FIELDS: dict[str, type] = {"group": str, "date": date, "area_m2": float, "area_px": int, "last_date": date}
_FILL_OPACITY = 0.5


# Rasters


class MapClass(NamedTuple):
    """A group, with the number that it has in the class map."""

    number: int
    name: str
    colour: str


def make_legend(classes: Sequence[MapClass]) -> list[LegendEntry]:
    mapped = [LegendEntry(value, one.name, (*parse_colour(one.colour), 255)) for value, one in enumerate(classes, 1)]
    return [LegendEntry(0, "not mapped", _NO_GROUP_RGBA), *mapped, LegendEntry(NOT_SEEN, "not seen", _NOT_SEEN_RGBA)]


def write_classes(
    class_map: ClassMap, classes: Sequence[MapClass], period: Period, path: Path, progress: Progress
) -> None:
    """Write bytes: 1 for the first of `classes` and so on, 0 for none of them, and 255 where not seen in the period."""
    numbers = [one.number for one in classes]
    legend = make_legend(classes)
    value_by_number = np.zeros(NOT_SEEN + 1, np.uint8)
    value_by_number[[*numbers, NOT_SEEN]] = [entry.value for entry in legend[1:]]
    with create_cog(path, class_map.grid, "uint8", NOT_SEEN, legend=legend) as dataset:
        dataset.set_band_description(1, ", ".join(one.name for one in classes))
        _fill(dataset, class_map, period, lambda tile: value_by_number[tile.to_classes(period, numbers)], progress)


def write_dates(
    class_map: ClassMap,
    classes: Sequence[MapClass],
    period: Period,
    times: Sequence[datetime],
    path: Path,
    progress: Progress,
) -> None:
    """Write int32: the first YYYYMMDD in the period on which one of `classes` began, else 0, or -1 if not seen."""
    numbers = [one.number for one in classes]
    days = np.array([10_000 * time.year + 100 * time.month + time.day for time in times], np.int32)

    def to_days(tile: MapTile) -> Array:
        values = np.where(period.is_seen(tile.clear_dates), 0, _DATE_NOT_SEEN).astype(np.int32)
        for group, first in zip(tile.group[::-1], tile.first[::-1], strict=True):
            began = np.isin(group, numbers) & period.holds(first)
            values[began] = days[first[began]]
        return values

    with create_cog(path, class_map.grid, "int32", _DATE_NOT_SEEN) as dataset:
        dataset.set_band_description(1, DATES_BAND)
        _fill(dataset, class_map, period, to_days, progress)


def _fill(
    dataset: DatasetWriter,
    class_map: ClassMap,
    period: Period,
    to_values: Callable[[MapTile], Array],
    progress: Progress,
) -> None:
    """Write every block, and tag the file with the period and how much of the area of interest was not seen in it."""
    nodata = dataset.nodata

    def convert(runs: Runs) -> tuple[Box, Array, int, float]:
        values = to_values(runs.tile)
        not_seen = (values == nodata) & runs.in_area
        areas_m2 = runs.sum_by_run(class_map.areas.in_box(runs.box))
        return runs.box, runs.decode(values), int(runs.lengths[not_seen].sum()), float(areas_m2[not_seen].sum())

    not_seen_px, not_seen_m2 = 0, 0.0
    for box, values, block_px, block_m2 in class_map.map_runs(convert, progress, "Mapping"):
        dataset.write(values, 1, window=Window(box.left, box.top, *box.shape[::-1]))
        not_seen_px += block_px
        not_seen_m2 += block_m2
    times = class_map.times
    tags = {
        EXPORT_TAG: "map",
        "COMPARED_FROM": format_date(times[period.start - 1]),
        "COMPARED_TO": format_date(times[period.end]),
        "NOT_SEEN_PX": str(not_seen_px),
        "NOT_SEEN_M2": f"{not_seen_m2:.9g}" if class_map.areas.known else "",
    }
    dataset.update_tags(**{name: value for name, value in tags.items() if value})


# Polygons


@dataclass(frozen=True)
class Patch:
    """Connected ground of one group that has one first and one last date."""

    group: str
    colour: str
    first: datetime | None
    first_acquisition: str
    """The id of the acquisition of that date."""
    last: datetime | None
    """The last date that shows it. None while it is still there."""
    area_px: int
    area_m2: float | None
    shape_px: shapely.Polygon | shapely.MultiPolygon
    """In the columns and rows of its site's grid. Only one that crosses a seam between sites may have parts."""
    site: str
    """Across a seam, the one that has most of it."""

    @classmethod
    def of(cls, traced: TracedPatch, group: MapClass, site: str, survey: Survey, *, in_metres: bool) -> "Patch":
        first = survey.acquisitions[traced.first]
        return cls(
            group=group.name,
            colour=group.colour,
            first=first.when,
            first_acquisition=first.id,
            last=None if traced.last == STILL else survey.acquisitions[traced.last].when,
            area_px=round(traced.shape_px.area),
            area_m2=traced.area_m2 if in_metres else None,
            shape_px=traced.shape_px,
            site=site,
        )

    @property
    def properties(self) -> dict[str, str | float | None]:
        return {
            "group": self.group,
            "date": self.first.date().isoformat() if self.first else None,
            "area_m2": round_area(self.area_m2),
            "area_px": self.area_px,
            "last_date": self.last.date().isoformat() if self.last else None,
            "site": self.site,
        }


def make_layer(
    name: str, patches: Sequence[Patch], grids: Mapping[str, Grid], *, for_lon_lat: bool, with_sites: bool
) -> vector.Layer:
    """`grids` has those of all the sites, whether they have patches or not."""
    fields = _PATCH_FIELDS | ({"site": str} if with_sites else {})
    will_bend = for_lon_lat or vector.needs_lon_lat(list(grids.values()))
    features = []
    for site, run in groupby(patches, attrgetter("site")):
        own, grid = list(run), grids[site]
        shapes_px = np.array([patch.shape_px for patch in own], object)
        shapes = vectors.to_map(shapely.segmentize(shapes_px, MAX_EDGE_PX) if will_bend else shapes_px, grid)
        for patch, shape in zip(own, shapes, strict=True):
            properties = {field: value for field, value in patch.properties.items() if field in fields}
            features.append(vector.Feature(shape, grid.crs, properties, patch.colour))
    return vector.Layer(
        name, list(grids.values()), fields, features, _make_placemark, _FILL_OPACITY, is_multipart=False
    )


def _make_placemark(feature: vector.Feature) -> vector.Placemark:
    """It lies in its group's folder, and its time span is from its first date to its last."""
    patch = feature.properties
    area = format_area(patch["area_m2"], patch["area_px"])
    name = f"{patch['date']}, {area}" if patch["date"] else area
    end = f"{patch['last_date']}T23:59:59Z" if patch["last_date"] else None
    return vector.Placemark(name, folder=patch["group"], balloon=name, begin=patch["date"], end=end)

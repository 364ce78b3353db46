"""Cloud-optimised GeoTIFFs on the map's grid."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import date_text
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.own_exports import DATES_BAND, EXPORT_TAG
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import NOT_SEEN, MapTile, Period, Runs
from terrablink.mapping.writing import class_names
from terrablink.mapping.writing.class_names import ClassRow
from terrablink.progress import Progress

_GDAL_CACHE_BYTES = 32 << 20  # it would otherwise keep every block, up to a twentieth of the machine's memory
_COG_TILE_PX = 512  # GDAL's own choice, so that it copies tile for tile
_DATE_NOT_SEEN = -1
_NO_GROUP_COLOUR, _NOT_SEEN_COLOUR = (255, 255, 255, 0), (128, 128, 128, 0)


class MapClass(NamedTuple):
    number: int
    name: str
    colour: str


def legend(classes: Sequence[MapClass]) -> list[ClassRow]:
    mapped = [ClassRow(value, one.name, (*bytes.fromhex(one.colour[1:]), 255)) for value, one in enumerate(classes, 1)]
    return [ClassRow(0, "not mapped", _NO_GROUP_COLOUR), *mapped, ClassRow(NOT_SEEN, "not seen", _NOT_SEEN_COLOUR)]


def write_classes(atlas: ClassMap, classes: Sequence[MapClass], period: Period, path: Path, progress: Progress) -> None:
    """Bytes: 1 for the first of `classes` and so on, 0 for none of them, and 255 where the period was not seen."""
    numbers, rows = [one.number for one in classes], legend(classes)
    values = np.zeros(NOT_SEEN + 1, np.uint8)
    values[[*numbers, NOT_SEEN]] = [row.value for row in rows[1:]]
    with _cog(path, atlas.grid, "uint8", nodata=NOT_SEEN) as out:
        out.write_colormap(1, {row.value: row.rgba for row in rows})
        out.update_tags(1, **{f"CLASS_{row.value}": row.name for row in rows}, **class_names.room_for(rows))
        out.set_band_description(1, ", ".join(one.name for one in classes))
        _fill(out, atlas, period, lambda piece: values[piece.classes(period, numbers)], progress)
    class_names.embed(path, rows)


def write_dates(
    atlas: ClassMap,
    classes: Sequence[MapClass],
    period: Period,
    times: Sequence[datetime],
    path: Path,
    progress: Progress,
) -> None:
    """Int32: YYYYMMDD of the first date in the period on which one of `classes` began, else 0, or -1 if not seen."""
    numbers = [one.number for one in classes]
    days = np.array([10_000 * time.year + 100 * time.month + time.day for time in times], np.int32)

    def values_of(piece: MapTile) -> Array:
        values = np.where(period.seen(piece.clear), 0, _DATE_NOT_SEEN).astype(np.int32)
        for group, first in zip(piece.group[::-1], piece.first[::-1], strict=True):
            began = np.isin(group, numbers) & period.holds(first)
            values[began] = days[first[began]]
        return values

    with _cog(path, atlas.grid, "int32", nodata=_DATE_NOT_SEEN) as out:
        out.set_band_description(1, DATES_BAND)
        _fill(out, atlas, period, values_of, progress)


def _fill(
    out: DatasetWriter, atlas: ClassMap, period: Period, values_of: Callable[[MapTile], Array], progress: Progress
) -> None:
    """Its tags say what the period is, and how much of the area of interest was not seen in it."""

    nodata = out.nodata

    def of_block(runs: Runs) -> tuple[Box, Array, Array]:
        values = values_of(runs.piece)
        hidden, areas_m2 = (values == nodata) & runs.wanted, runs.summed(atlas.areas.in_box(runs.box))
        return runs.box, runs.spread(values), np.array([runs.lengths[hidden].sum(), areas_m2[hidden].sum()])

    not_seen = np.zeros(2)
    for box, values, hidden in atlas.each_block_of_runs(of_block, progress, "Mapping"):
        out.write(values, 1, window=Window(box.left, box.top, *box.shape[::-1]))
        not_seen += hidden
    times = atlas.scenery.imagery.times
    facts = {
        "COMPARED_FROM": date_text(times[period.start - 1]),
        "COMPARED_TO": date_text(times[period.end]),
        "NOT_SEEN_PX": f"{not_seen[0]:.0f}",
        "NOT_SEEN_M2": f"{not_seen[1]:.9g}" * atlas.areas.known,
    }
    out.update_tags(**{EXPORT_TAG: "map"}, **{name: value for name, value in facts.items() if value})


@contextmanager
def _cog(path: Path, grid: Grid, dtype: str, nodata: int) -> Iterator[DatasetWriter]:
    """GDAL makes a COG only as a copy, so the blocks go to a plain file beside it first."""
    plain, every_core = path.with_name(f"plain-{path.name}"), {"num_threads": "all_cpus", "bigtiff": "if_safer"}
    layout = {
        "tiled": True,
        "blockxsize": _COG_TILE_PX,
        "blockysize": _COG_TILE_PX,
        "compress": "zstd",
        "zstd_level": 1,
    }
    place = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        with rasterio.open(
            plain, "w", "GTiff", count=1, dtype=dtype, nodata=nodata, bigtiff="if_safer", **place, **layout
        ) as out:
            yield out
        rasterio.shutil.copy(plain, path, driver="COG", compress="deflate", level=1, resampling="nearest", **every_core)
        with rasterio.open(path) as written:  # GDAL only logs a write that fails at the end
            written.read(window=Window(grid.width - 1, grid.height - 1, 1, 1))

"""Cloud-optimised GeoTIFFs on the map's grid."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery.grid import Grid
from terrablink.mapping.atlas import Atlas
from terrablink.mapping.pieces import NOT_SEEN, Piece
from terrablink.mapping.writing import class_names
from terrablink.mapping.writing.class_names import Row
from terrablink.progress import Progress

_GDAL_CACHE_BYTES = 32 << 20  # it would otherwise keep every block, up to a twentieth of the machine's memory
_COG_TILE_PX = 512  # GDAL's own choice, so that it copies tile for tile
_NO_GROUP_COLOUR, _NOT_SEEN_COLOUR = (255, 255, 255, 0), (128, 128, 128, 0)


class MapClass(NamedTuple):
    number: int
    name: str
    colour: str


def legend(classes: Sequence[MapClass]) -> list[Row]:
    mapped = [Row(value, one.name, (*bytes.fromhex(one.colour[1:]), 255)) for value, one in enumerate(classes, 1)]
    return [Row(0, "not mapped", _NO_GROUP_COLOUR), *mapped, Row(NOT_SEEN, "not seen", _NOT_SEEN_COLOUR)]


def write_classes(atlas: Atlas, classes: Sequence[MapClass], path: Path, progress: Progress) -> None:
    """Bytes: 1 for the first of `classes` and so on, 0 for none of them, and 255 where nothing was seen."""
    values = _values_by_group(classes)
    values[NOT_SEEN] = NOT_SEEN
    rows = legend(classes)
    with _cog(path, atlas.grid, "uint8", nodata=NOT_SEEN) as out:
        out.write_colormap(1, {row.value: row.rgba for row in rows})
        out.update_tags(1, **{f"CLASS_{row.value}": row.name for row in rows}, **class_names.room_for(rows))
        out.set_band_description(1, ", ".join(one.name for one in classes))
        _fill(out, atlas, lambda piece: cv2.LUT(piece.group, values), progress)
    class_names.embed(path, rows)


def write_dates(
    atlas: Atlas, classes: Sequence[MapClass], times: Sequence[datetime], path: Path, progress: Progress
) -> None:
    """Int32: YYYYMMDD of the date on which one of `classes` was first present, and otherwise 0."""
    wanted = _values_by_group(classes) > 0
    days = np.array([10_000 * time.year + 100 * time.month + time.day for time in times], np.int32)
    with _cog(path, atlas.grid, "int32", nodata=None) as out:
        out.set_band_description(1, "first present (YYYYMMDD)")
        _fill(out, atlas, lambda piece: days[piece.first] * wanted[piece.group], progress)


def _values_by_group(classes: Sequence[MapClass]) -> Array:
    values = np.zeros(NOT_SEEN + 1, np.uint8)
    values[[one.number for one in classes]] = np.arange(1, len(classes) + 1)
    return values


def _fill(out: DatasetWriter, atlas: Atlas, values_of: Callable[[Piece], Array], progress: Progress) -> None:
    for box, values in atlas.each_block(lambda box, piece: (box, values_of(piece)), progress, "Mapping"):
        out.write(values, 1, window=Window(box.left, box.top, *box.shape[::-1]))


@contextmanager
def _cog(path: Path, grid: Grid, dtype: str, nodata: int | None) -> Iterator[DatasetWriter]:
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

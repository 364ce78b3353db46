"""Cloud-optimised GeoTIFFs (COGs), and the names of their classes where GDAL and QGIS look for them.

From 3.12 on, GDAL reads a raster attribute table from within the file. Category names, and the table for earlier
versions, can only lie in a sidecar, NAME.aux.xml. Both are written.
"""

import mmap
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import rasterio
import rasterio.shutil
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetWriter

from terrablink.files import GDAL_ERRORS, replacing, writing
from terrablink.formats.text import load_template
from terrablink.imagery.grid import Grid

BLOCK_PX = 512
"""GDAL's own choice for a COG's tiles, so that it copies tile for tile."""

_GDAL_CACHE_BYTES = 32 << 20  # it would otherwise keep every block, up to a twentieth of the machine's memory
_PLAIN_OPTIONS = {
    "tiled": True,
    "blockxsize": BLOCK_PX,
    "blockysize": BLOCK_PX,
    "interleave": "band",
    "compress": "zstd",
    "zstd_level": 1,
    "bigtiff": "if_safer",
}
_COG_OPTIONS = {"compress": "deflate", "level": 1, "bigtiff": "if_safer", "num_threads": "all_cpus"}
_TILE_TRAILER_BYTES = 4  # a COG repeats the end of each tile after it
_PLACEHOLDER_TAG = "ROOM_FOR_THE_TABLE"


class LegendEntry(NamedTuple):
    value: int
    name: str
    rgba: tuple[int, ...]


@contextmanager
def create_cog(
    path: Path,
    grid: Grid,
    dtype: str,
    nodata: float,
    *,
    bands: int = 1,
    resampling: str = "nearest",
    legend: Sequence[LegendEntry] = (),
) -> Iterator[DatasetWriter]:
    """A dataset to fill block by block, which then becomes the COG at `path`.

    GDAL makes a COG only as a copy, so the blocks go to a plain file beside it first.
    `resampling` is for the overviews.
    """
    plain = path.with_name(f"plain-{path.name}")
    profile: dict[str, object] = {
        "width": grid.width,
        "height": grid.height,
        "crs": grid.crs,
        "transform": grid.transform,
    }
    profile |= {"count": bands, "dtype": dtype, "nodata": nodata}
    with (
        rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES * bands),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        try:
            with rasterio.open(plain, "w", "GTiff", **profile, **_PLAIN_OPTIONS) as dataset:
                if legend:
                    _tag_classes(dataset, legend)
                yield dataset
            rasterio.shutil.copy(plain, path, driver="COG", resampling=resampling, **_COG_OPTIONS)
            is_complete = _has_every_tile(path)  # GDAL often only logs a write that failed
        except (*GDAL_ERRORS, SystemError):  # rasterio raises the last when GDAL gives no reason
            is_complete = False
    if not is_complete:
        raise OSError("only a part of it reached the disk")
    if legend:
        _embed_attribute_table(path, legend)


def _has_every_tile(path: Path) -> bool:
    """Of the overviews too. A missing tile would read as ground that was not seen."""
    with rasterio.open(path) as file:
        levels = range(len(file.overviews(1)))
    file_bytes = path.stat().st_size
    for level in (None, *levels):
        with rasterio.open(path, **({} if level is None else {"overview_level": level})) as file:
            for (row, col), _ in file.block_windows(1):
                start = int(file.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=1) or 0)
                size = int(file.get_tag_item(f"BLOCK_SIZE_{col}_{row}", "TIFF", bidx=1) or 0)
                if not (start and size) or start + size + _TILE_TRAILER_BYTES > file_bytes:
                    return False
    return True


def _tag_classes(dataset: DatasetWriter, legend: Sequence[LegendEntry]) -> None:
    dataset.write_colormap(1, {entry.value: entry.rgba for entry in legend})
    dataset.update_tags(1, **{f"CLASS_{entry.value}": entry.name for entry in legend})
    dataset.update_tags(1, **{_PLACEHOLDER_TAG: "x" * len(_encode_attribute_table(legend))})


def _embed_attribute_table(path: Path, legend: Sequence[LegendEntry]) -> None:
    """Write the table over its placeholder tag. rasterio cannot write a table, and a COG's bytes must not move."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        placeholder = re.search(f'<Item name="{_PLACEHOLDER_TAG}"[^>]*>x+</Item>'.encode(), content)
        start, end = placeholder.span() if placeholder else (0, 0)
    if end:  # GDAL leaves out tags that are too long for it
        with path.open("r+b") as file:
            file.seek(start)
            file.write(_encode_attribute_table(legend).ljust(end - start))


def _encode_attribute_table(legend: Sequence[LegendEntry]) -> bytes:
    table = load_template("class-table.xml").render(legend=legend)
    return f'<Item name="DEFAULT_RASTER_ATTRIBUTE_TABLE" sample="0" role="rat">{table}</Item>'.encode()


def replace_sidecar(raster: Path, legend: Sequence[LegendEntry]) -> None:
    """The legend counts up from 0, and ends with nodata. Without one, the sidecar of an earlier file is removed."""
    sidecar = Path(f"{raster}.aux.xml")
    if not legend:
        with writing(sidecar):
            sidecar.unlink(missing_ok=True)
        return
    names = {entry.value: entry.name for entry in legend}
    names_by_value = [names.get(value, "") for value in range(max(names) + 1)]
    with replacing(sidecar) as draft:
        text = load_template("class-sidecar.xml").render(legend=legend, names_by_value=names_by_value)
        draft.write_text(text, "utf-8")

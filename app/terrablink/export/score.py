"""The score as a cloud-optimised GeoTIFF."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from terrablink.change.score_maps import from_levels, read_levels
from terrablink.errors import Error
from terrablink.files import GDAL_ERRORS
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.imagery.raster.datasets import Datasets
from terrablink.project import Project

_BLOCK_PX = 512
_TILE_TRAILER_BYTES = 4  # a COG repeats the end of each tile after it
_DRAFT_OPTIONS = {"compress": "zstd", "zstd_level": 1, "interleave": "band", "tiled": True, "bigtiff": "if_safer"}
_COG_OPTIONS = {"compress": "deflate", "level": 1, "resampling": "average", "bigtiff": "if_safer"}


def write(project: Project, path: Path) -> None:
    """Float32 on the project's grid: a band for each date that was scored, NaN where nothing was seen."""
    grid, files = project.survey.grid, project.score_maps()
    maps = [
        (acquisition, files[acquisition.id]) for acquisition in project.survey.acquisitions if acquisition.id in files
    ]
    if not maps or not all(file.exists() for _, file in maps):
        raise Error(f"{project.path.name} holds no score maps, or has lost some. Detect on two or more dates.")
    plain = path.with_name(f"plain-{path.name}")
    try:
        checksums = _write_plain(maps, grid, plain)
        rasterio.shutil.copy(plain, path, driver="COG", num_threads="all_cpus", **_COG_OPTIONS)
        # GDAL often only logs a write that failed.
        whole = _has_every_tile(path) and _checksums(path, grid) == checksums
    except (*GDAL_ERRORS, SystemError):  # rasterio raises the last when GDAL gives no reason
        whole = False
    if not whole:
        raise OSError("only a part of it reached the disk")


def _blocks(grid: Grid) -> Iterator[tuple[Box, Window]]:
    """Each in cells of the score maps, and in pixels."""
    for cells in grid.coarser(CELL).box.cells(_BLOCK_PX // CELL):
        box = cells.scaled(CELL).within(grid.box)
        rows, cols = box.shape
        yield cells, Window(box.left, box.top, cols, rows)


def _write_plain(maps: list[tuple[Acquisition, Path]], grid: Grid, path: Path) -> list[int]:
    """A COG cannot be written block by block, so this comes first. Returns a checksum for each band."""
    place = {"width": grid.width, "height": grid.height, "crs": grid.crs, "transform": grid.transform}
    bands = {"count": len(maps), "dtype": "float32", "nodata": np.nan, "blockxsize": _BLOCK_PX, "blockysize": _BLOCK_PX}
    checksums = []
    with closing(Datasets()) as datasets, rasterio.open(path, "w", "GTiff", **place, **bands, **_DRAFT_OPTIONS) as out:
        out.update_tags(**{EXPORT_TAG: "score"})
        for band, (acquisition, file) in enumerate(maps, 1):
            out.set_band_description(band, acquisition.title)
            checksum = 0
            for cells, window in _blocks(grid):
                score = from_levels(read_levels(datasets, file, cells)).repeat(CELL, 0).repeat(CELL, 1)
                score = score[: window.height, : window.width]
                out.write(score, band, window=window)
                checksum = zlib.crc32(score.tobytes(), checksum)
            checksums.append(checksum)
    return checksums


def _checksums(path: Path, grid: Grid) -> list[int]:
    with rasterio.open(path) as file:
        checksums = [0] * file.count
        for _, window in _blocks(grid):
            planes = file.read(window=window)
            checksums = [zlib.crc32(plane.tobytes(), so_far) for plane, so_far in zip(planes, checksums, strict=True)]
    return checksums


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

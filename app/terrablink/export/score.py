"""The detector's score as a cloud-optimised GeoTIFF."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from terrablink.change.score_maps import decode_scores, read_levels
from terrablink.errors import Error
from terrablink.formats.cog import BLOCK_PX, create_cog
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.project import Project, Site


def write_score(project: Project, path: Path, site: Site) -> None:
    """Write float32 on the site's grid: a band for each date that was scored, NaN where nothing was seen."""
    grid, files = site.survey.grid, site.score_maps()
    scored = [acquisition for acquisition in site.survey.acquisitions if acquisition.id in files]
    if not scored or not all(files[acquisition.id].exists() for acquisition in scored):
        holder = f"The site {site.name}" if len(project.sites()) > 1 else project.path.name
        raise Error(f"{holder} holds no score maps, or has lost some. Detect on two or more dates.")
    checksums = []
    with create_cog(path, grid, "float32", np.nan, bands=len(scored), resampling="average") as dataset:
        dataset.update_tags(**{EXPORT_TAG: "score"})
        for band, acquisition in enumerate(scored, 1):
            dataset.set_band_description(band, acquisition.title)
            checksums.append(_write_band(dataset, band, files[acquisition.id], grid))
    if _read_checksums(path, grid) != checksums:
        raise OSError("only a part of it reached the disk")


def _write_band(dataset: DatasetWriter, band: int, score_map: Path, grid: Grid) -> int:
    """Returns the checksum of its values."""
    checksum = 0
    with closing(DatasetPool()) as datasets:
        for cells, window in _iterate_blocks(grid):
            score = decode_scores(read_levels(datasets, score_map, cells)).repeat(CELL, 0).repeat(CELL, 1)
            score = score[: window.height, : window.width]
            dataset.write(score, band, window=window)
            checksum = zlib.crc32(score.tobytes(), checksum)
    return checksum


def _read_checksums(path: Path, grid: Grid) -> list[int]:
    with rasterio.open(path) as file:
        checksums = [0] * file.count
        for _, window in _iterate_blocks(grid):
            planes = file.read(window=window)
            checksums = [zlib.crc32(plane.tobytes(), so_far) for plane, so_far in zip(planes, checksums, strict=True)]
    return checksums


def _iterate_blocks(grid: Grid) -> Iterator[tuple[Box, Window]]:
    """Each block in cells of the score maps, and in pixels."""
    for cells in grid.coarsen(CELL).box.split_into_squares(BLOCK_PX // CELL):
        box = cells.scale(CELL).intersect(grid.box)
        rows, cols = box.shape
        yield cells, Window(box.left, box.top, cols, rows)

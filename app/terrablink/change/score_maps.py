"""A date's scores as a GeoTIFF, and a coarse copy of it that keeps the peaks.

Each cell has one byte, its *level*, which grows with the logarithm of the score.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.raster.datasets import DatasetPool

COARSE = 8
"""The coarse copy holds the highest of this many cells a side."""

UNSEEN, CLOUDED, LOWEST = 0, 1, 2
"""The two levels below `LOWEST` say why a cell has no score."""

_LEVELS_PER_LOG = 42.0  # steps of 2.4%, up to a score of 400


def encode_scores(score: Array) -> Array:
    """Scores as the bytes that are stored."""
    logs = np.log(np.maximum(score, 0, dtype=np.float32) + 1)
    return cv2.convertScaleAbs(logs, alpha=_LEVELS_PER_LOG, beta=LOWEST)


def decode_scores(levels: Array) -> Array:
    """Scores again, and NaN where there was none."""
    table = np.expm1((np.arange(256) - LOWEST) / _LEVELS_PER_LOG).astype(np.float32)
    table[:LOWEST] = np.nan
    return table[levels]


def coarse_path(path: Path) -> Path:
    return path.with_suffix(".coarse.tif")


def _block_max(levels: Array, factor: int) -> Array:
    if factor == 1:
        return levels
    return cv2.dilate(levels, np.ones((factor, factor), np.uint8), anchor=(0, 0))[::factor, ::factor]


def write_score_map(path: Path, grid: Grid, tiles: Iterable[tuple[Box, Array]]) -> None:
    """From each tile's box in pixels and its levels."""

    def create(target: Path, factor: int) -> rasterio.io.DatasetWriter:
        small = grid.coarsen(factor)
        return rasterio.open(
            target, "w", "GTiff", small.width, small.height, 1, grid.crs, small.transform, "uint8",
            tiled=True, blockysize=128, compress="zstd", zstd_level=1, bigtiff="if_safer", num_threads="all_cpus",
        )  # fmt: skip

    with create(path, CELL) as fine, create(coarse_path(path), CELL * COARSE) as coarse:
        for box, levels in tiles:
            for file, factor in ((fine, 1), (coarse, COARSE)):
                part, step = _block_max(levels, factor), CELL * factor
                file.write(part, 1, window=Window(box.left // step, box.top // step, *part.shape[::-1]))
    for target in (path, coarse_path(path)):
        # GDAL only logs a full disk while closing, so make sure that the file ends as it should.
        with rasterio.open(target) as file:
            file.read(1, window=Window(file.width - 1, file.height - 1, 1, 1))


def read_levels(datasets: DatasetPool, path: Path, box: Box, factor: int = 1) -> Array:
    """The highest level in each square of `factor` cells. `box` counts those squares."""
    if factor >= COARSE:
        path, factor = coarse_path(path), factor // COARSE
    wanted = box.scale(factor)
    with datasets.open(Address(str(path))) as file:
        inside = wanted.intersect(Box(0, 0, file.height, file.width))
        result = np.zeros(box.shape, np.uint8)
        if not inside.is_empty:
            part = _block_max(file.read(1, window=Window(inside.left, inside.top, *inside.shape[::-1])), factor)
            top, left = inside.top // factor - box.top, inside.left // factor - box.left
            result[top : top + part.shape[0], left : left + part.shape[1]] = part
    return result

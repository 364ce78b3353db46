"""A date's scores as a file: one byte for each cell, and a coarse copy that keeps the peaks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.change import objects
from terrablink.change.cues import Change
from terrablink.change.pair import CELL
from terrablink.imagery.datasets import Datasets
from terrablink.imagery.frames import Address
from terrablink.imagery.grid import Box, Grid

COARSE = 8
_FAR_CELLS = 160


def coarse_path(path: Path) -> Path:
    return path.with_suffix(".coarse.tif")


def block_max(levels: Array, factor: int) -> Array:
    if factor == 1:
        return levels
    return cv2.dilate(levels, np.ones((factor, factor), np.uint8), anchor=(0, 0))[::factor, ::factor]


def write_score_map(path: Path, grid: Grid, tiles: Iterable[tuple[Box, Array]]) -> None:
    """From each tile's box in pixels and its levels."""

    def create(target: Path, factor: int) -> rasterio.io.DatasetWriter:
        small = grid.coarser(factor)
        return rasterio.open(
            target, "w", "GTiff", small.width, small.height, 1, grid.crs, small.transform, "uint8",
            tiled=True, compress="zstd", zstd_level=1, bigtiff="if_safer", num_threads="all_cpus",
        )  # fmt: skip

    with create(path, CELL) as fine, create(coarse_path(path), CELL * COARSE) as coarse:
        for box, levels in tiles:
            for file, factor in ((fine, 1), (coarse, COARSE)):
                part, step = block_max(levels, factor), CELL * factor
                file.write(part, 1, window=Window(box.left // step, box.top // step, *part.shape[::-1]))
    for target in (path, coarse_path(path)):
        # GDAL only logs a full disk while closing, so make sure that the file ends as it should.
        with rasterio.open(target) as file:
            file.read(1, window=Window(file.width - 1, file.height - 1, 1, 1))


def read_levels(datasets: Datasets, path: Path, box: Box, factor: int = 1) -> Array:
    """The highest level in each square of `factor` cells. `box` counts those squares."""
    if factor >= COARSE:
        path, factor = coarse_path(path), factor // COARSE
    wanted = box.scaled(factor)
    with datasets.open(Address(str(path))) as file:
        inside = wanted.within(Box(0, 0, file.height, file.width))
        result = np.zeros(box.shape, np.uint8)
        if not inside.empty:
            part = block_max(file.read(1, window=Window(inside.left, inside.top, *inside.shape[::-1])), factor)
            top, left = inside.top // factor - box.top, inside.left // factor - box.left
            result[top : top + part.shape[0], left : left + part.shape[1]] = part
    return result


def finish_large(changes: Sequence[Change], path: Path) -> list[Change]:
    """Follow each object that outgrew its tile: it gets its whole outline, or gives way to a higher peak in it."""
    cells = np.array([(change.row, change.col) for change in changes]).reshape(-1, 2) // CELL
    scores, kept = np.array([change.pair_score for change in changes]), np.ones(len(changes), bool)
    datasets, reach = Datasets(), _FAR_CELLS
    blocks: dict[tuple[int, int], list[int]] = {}
    for at, change in enumerate(changes):
        if change.open:
            blocks.setdefault((cells[at, 0] // 1024, cells[at, 1] // 1024), []).append(at)
    try:
        for (row, col), members in sorted(blocks.items()):
            block = Box(int(row), int(col), int(row) + 1, int(col) + 1).scaled(1024).grown(reach)
            levels = read_levels(datasets, path, block)
            for at in members:
                corner = cells[at] - reach
                window = levels[Box(*corner, *(corner + 2 * reach + 1)).slices_in(block)]
                least = objects.to_levels(np.array([[objects.JOIN * scores[at]]], np.float32))[0, 0]
                above = window >= max(least, objects.LOWEST + 1)
                above[reach, reach] = True
                region = objects.joined_region(above, reach, reach)
                rivals = cells[scores > scores[at]] - corner
                rivals = rivals[((rivals >= 0) & (rivals <= 2 * reach)).all(axis=1)]
                kept[at] = not region[rivals[:, 0], rivals[:, 1]].any()
                if kept[at]:
                    changes[at].outline = (
                        ((objects.outline_of(region) + corner[::-1]) * CELL).astype(np.int32).tobytes()
                    )
    finally:
        datasets.close()
    return [change for change, keep in zip(changes, kept, strict=True) if keep]

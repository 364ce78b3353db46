"""A stratified sample of windows of a scene, the same on every run. All models are fitted on it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.imagery.grid import Box

Found = TypeVar("Found")

_TRIES_PER_STRATUM = 6
_MAX_CANDIDATES = 64
_PROBE_PX = 64


def choose_probe_windows(dataset: DatasetReader) -> list[Window]:
    """Small windows all over a raster, the middle one first."""
    width, height = min(_PROBE_PX, dataset.width), min(_PROBE_PX, dataset.height)
    steps = (0.5, 0.25, 0.75, 0, 1)
    corners = (
        (int(col * (dataset.width - width)), int(row * (dataset.height - height))) for row in steps for col in steps
    )
    return [Window(col, row, width, height) for col, row in dict.fromkeys(corners)]


def stratify(area: Box, bands: int) -> list[list[Box]]:
    """Candidate windows, best first, for each of up to 36 strata of the scene.

    A small scene is taken whole. In a large one each window lies in the middle of a chunk, so
    that it and its halo cost one decode.
    """
    side, across = (256, 6) if bands <= 16 else (128, 4)
    cells = (
        [cell.intersect(area) for cell in area.split_into_squares(side)] if area.shape[0] * area.shape[1] < 1e7 else []
    )
    if 0 < len(cells) <= across**2:
        return [[cell] for cell in cells]
    chunk_px = 2 * side
    rows, cols = Box(0, 0, *area.shape).coarsen(chunk_px).shape
    strata_down = int(np.clip(round(across * np.sqrt(rows / cols)), 1, min(rows, across**2)))
    strata_across = min(cols, across**2 // strata_down)
    rng, result = np.random.default_rng(0), []
    for some_rows in np.array_split(np.arange(rows), strata_down):
        for some_cols in np.array_split(np.arange(cols), strata_across):
            chunks = _draw_chunks(some_rows, some_cols, rng)
            result.append([_middle_window(chunk.scale(chunk_px), side, area) for chunk in chunks])
    return result


def _draw_chunks(rows: Array, cols: Array, rng: np.random.Generator) -> list[Box]:
    """Some chunks of a stratum in random order, as boxes that count chunks."""
    count = len(rows) * len(cols)
    down, across = np.divmod(rng.choice(count, min(count, _MAX_CANDIDATES), replace=False), len(cols))
    return [Box.of_pixel(row, col) for row, col in zip(rows[down].tolist(), cols[across].tolist(), strict=True)]


def _middle_window(chunk: Box, side: int, area: Box) -> Box:
    """The middle of a chunk or, if that lies beyond the scene's edge, what the scene has of the chunk."""
    middle = chunk.grow(-side // 2).intersect(area)
    return chunk.intersect(area) if middle.is_empty else middle


def read_sample(parts: list[list[Box]], read: Callable[[Box], Found | None], pool: ThreadPoolExecutor) -> list[Found]:
    """What `read` finds in the first useful window of each stratum. It tries more windows if there is none."""

    def read_first(boxes: Iterable[Box]) -> Found | None:
        return next((found for box in boxes if (found := read(box)) is not None), None)

    for tries in (slice(_TRIES_PER_STRATUM), slice(_TRIES_PER_STRATUM, None)):
        if found := [f for f in pool.map(read_first, [boxes[tries] for boxes in parts]) if f is not None]:
            return found
    return []

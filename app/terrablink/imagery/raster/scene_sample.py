"""A fixed, even sample of a scene, on which everything is fitted."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.imagery.grid import Box

Found = TypeVar("Found")

_TRIES_PER_STRATUM = 6
_PROBE_PX = 64


def probes(dataset: DatasetReader) -> list[Window]:
    """Small windows all over a raster, the middle one first."""
    width, height = min(_PROBE_PX, dataset.width), min(_PROBE_PX, dataset.height)
    steps = (0.5, 0.25, 0.75, 0, 1)
    corners = (
        (int(col * (dataset.width - width)), int(row * (dataset.height - height))) for row in steps for col in steps
    )
    return [Window(col, row, width, height) for col, row in dict.fromkeys(corners)]


def strata(area: Box, bands: int) -> list[list[Box]]:
    """Candidate windows, best first, for each part of the scene.

    A small scene is taken whole. In a large one each window lies in the middle of a chunk, so
    that it and its halo cost one decode.
    """
    side, across = (256, 6) if bands <= 16 else (128, 4)
    cells = [cell.within(area) for cell in area.cells(side)] if area.shape[0] * area.shape[1] < 1e7 else []
    if 0 < len(cells) <= across**2:
        return [[cell] for cell in cells]
    rows, cols = (-(-n // (2 * side)) for n in area.shape)
    down = int(np.clip(round(across * np.sqrt(rows / cols)), 1, min(rows, across**2)))
    rng, result = np.random.default_rng(0), []
    for some_rows in np.array_split(np.arange(rows), down):
        for some_cols in np.array_split(np.arange(cols), min(cols, across**2 // down)):
            count = len(some_rows) * len(some_cols)
            picks = rng.choice(count, min(count, 64), replace=False)
            corners = zip(some_rows[picks // len(some_cols)], some_cols[picks % len(some_cols)], strict=True)
            chunks = [Box(int(r), int(c), int(r) + 1, int(c) + 1).scaled(2 * side) for r, c in corners]
            result.append([c.within(area) if (w := c.grown(-side // 2).within(area)).empty else w for c in chunks])
    return result


def gather(parts: list[list[Box]], read: Callable[[Box], Found | None], pool: ThreadPoolExecutor) -> list[Found]:
    """What `read` finds in the first useful window of each part. It tries more windows if there is none."""

    def first(boxes: Iterable[Box]) -> Found | None:
        return next((found for box in boxes if (found := read(box)) is not None), None)

    for tries in (slice(_TRIES_PER_STRATUM), slice(_TRIES_PER_STRATUM, None)):
        if found := [f for f in pool.map(first, [boxes[tries] for boxes in parts]) if f is not None]:
            return found
    return []

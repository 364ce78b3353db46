"""Reading one raster onto a box of another grid.

The warper is written by hand, on OpenCV's `remap`, because GDAL's `WarpedVRT` takes over four times as long. It also
lets `band_reader` find nodata in the source's own pixels, where an undeclared border still has its exact values.
"""

import cv2
import numpy as np
from rasterio.io import DatasetReader

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.band_reader import StoredValues, WindowReader
from terrablink.imagery.raster.georeference import PlacementHints, locate_in_source

_NODE_STEP = 16
_TOLERANCE_PX = 0.05  # of interpolating between exactly projected nodes
_MAX_SOURCE_PX = 8192  # a larger source is decimated. Only a box across the seam of a world map needs one.


def read_aligned(dataset: DatasetReader, read: WindowReader, box: Box) -> StoredValues | None:
    """A box of the dataset's own lattice, which may reach outside it. None if it is all outside."""
    inside = box.intersect(Box(0, 0, dataset.height, dataset.width))
    if inside.is_empty:
        return None
    part = read(inside, 1)
    if inside == box:
        return part
    values, missing = np.zeros((len(part.values), *box.shape), part.values.dtype), np.ones(box.shape, bool)
    values[:, *inside.slices_in(box)] = part.values
    missing[inside.slices_in(box)] = False if part.missing is None else part.missing
    return StoredValues(values, missing)


def read_warped(
    dataset: DatasetReader, read: WindowReader, grid: Grid, box: Box, hints: PlacementHints, *, smooth: bool = True
) -> StoredValues | None:
    """A box of `grid`, resampled cubically if `smooth` and else by nearest neighbour. None if it is all outside."""
    col, row = _map_on_terrain(dataset, grid, box, hints)
    inside = (col >= 0) & (col < dataset.width) & (row >= 0) & (row < dataset.height)
    if not inside.any():
        return None
    step_px = _measure_step_px(col, row)
    rows, cols = row[inside], col[inside]
    reached = Box(int(rows.min()), int(cols.min()), int(rows.max()), int(cols.max()))
    source = reached.grow(4 * int(step_px + 1)).intersect(Box(0, 0, dataset.height, dataset.width))
    # Twice the resolution that is wanted, to average over.
    values, missing = read(source, max(1, int(step_px / 2), max(source.shape) // _MAX_SOURCE_PX))

    scale_row, scale_col = np.divide(values.shape[1:], source.shape)
    map_col = np.where(inside, (col - source.left) * scale_col - 0.5, 0).astype(np.float32)
    map_row = np.where(inside, (row - source.top) * scale_row - 0.5, 0).astype(np.float32)

    def remap(plane: Array, interpolation: int) -> Array:
        return cv2.remap(plane, map_col, map_row, interpolation, borderMode=cv2.BORDER_REPLICATE)

    lost = ~inside if missing is None else ~inside | (remap(missing.view(np.uint8), cv2.INTER_NEAREST) > 0)
    if not smooth:
        return StoredValues(np.stack([remap(plane, cv2.INTER_NEAREST) for plane in values]), lost)

    planes = values.astype(np.float32)
    if missing is not None:
        planes[:, missing] = np.nan  # it spreads to every pixel that would mix nodata in, and those take the nearest
    sigma = 0.4 * np.sqrt(max(0, (step_px * scale_col) ** 2 - 1))  # against aliasing
    result = np.empty((len(planes), *box.shape), np.float32)
    for plane, out in zip(planes, result, strict=True):
        out[:] = remap(cv2.GaussianBlur(plane, (0, 0), sigma) if sigma > 0.3 else plane, cv2.INTER_CUBIC)
        if missing is not None:
            np.copyto(out, remap(plane, cv2.INTER_NEAREST), where=np.isnan(out))
    return StoredValues(result, lost if lost.any() else None)


def _measure_step_px(col: Array, row: Array) -> float:
    """How many source pixels typically lie between two neighbouring pixels of the grid."""
    steps = np.hypot(np.diff(col[::8], axis=1), np.diff(row[::8], axis=1))
    return float(np.median(steps[np.isfinite(steps)])) if np.isfinite(steps).any() else 1.0


def _map_on_terrain(dataset: DatasetReader, grid: Grid, box: Box, hints: PlacementHints) -> tuple[Array, Array]:
    """`_map_to_source`, corrected for the terrain where there are heights.

    A line of sight is straight, so each pixel lies between its places at the lowest and the highest ground.
    """
    heights = hints.heights(grid.crop(box)) if hints.heights else None
    if heights is None or np.isnan(heights).all():
        return _map_to_source(dataset, grid, box, hints.crs)
    lowest = float(np.nanmin(heights))
    highest = float(np.nanmax(heights)) + 1
    low, high = (np.stack(_map_to_source(dataset, grid, box, hints.crs, height)) for height in (lowest, highest))
    rise = (np.nan_to_num(heights, nan=float(np.nanmean(heights))) - lowest) / (highest - lowest)
    col, row = low + (high - low) * rise
    return col, row


def _map_to_source(
    dataset: DatasetReader, grid: Grid, box: Box, crs: str | None, height_m: float | None = None
) -> tuple[Array, Array]:
    """The source column and row of each pixel's centre: interpolated between nodes, unless the map curves too much."""
    rows, cols = box.shape
    step = _NODE_STEP
    nodes = np.meshgrid(
        box.left + step * (np.arange(-1, -(-cols // step) + 1) + 0.5),
        box.top + step * (np.arange(-1, -(-rows // step) + 1) + 0.5),
    )
    coarse = np.stack(locate_in_source(dataset, grid, nodes[0], nodes[1], crs, height_m))
    # Linear interpolation is off by at most an eighth of the second difference.
    error_px = max(float(np.max(abs(np.diff(coarse, 2, axis=axis)))) for axis in (1, 2)) / 8
    if np.isfinite(coarse).all() and error_px < _TOLERANCE_PX:
        fine = [cv2.resize(c, None, fx=step, fy=step)[step : step + rows, step : step + cols] for c in coarse]
        return fine[0], fine[1]
    col, row = np.meshgrid(np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5)
    return locate_in_source(dataset, grid, col, row, crs, height_m)

"""The grid of an image model's patches, interpolation between them, and the peaks of a field of values on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array
from terrablink.imagery import polygons
from terrablink.imagery.filters import max_filter
from terrablink.imagery.grid import CELL, Box

MAX_TILE_EMBEDDINGS = 28
"""A side of what the network sees at once. Attention's cost for each embedding grows with the square of this."""

_REACH = 2  # embeddings, of the cubic kernel


_BLOCK_PX = 768
_OUTLINE_REACH_EMBEDDINGS = 1.5
_OUTLINE_SHARE = 0.5  # of the peak's height above the lowest value within reach


Field = Callable[[Box], Array]
"""Its (rows, columns) values on a box of embeddings, and 0 where it has none."""


class EmbeddingPeak(NamedTuple):
    height: float
    row: int
    col: int
    """A pixel of the grid."""


@dataclass(frozen=True)
class PatchGrid:
    """An embedding stands for a square of `patch_px` pixels. The last row and column may reach past the grid."""

    grid_box: Box
    patch_px: int

    @property
    def box(self) -> Box:
        return self.grid_box.coarsen(self.patch_px)

    def coarsen(self, factor: int) -> "PatchGrid":
        return PatchGrid(self.grid_box, self.patch_px * factor)

    def tiles(self) -> list[Box]:
        """Row by row. They are of nearly one size, so that none is a sliver that shows the network too little."""
        down, across = map(_spans, self.box.shape)
        return [Box(top, left, bottom, right) for top, bottom in down for left, right in across]

    def around(self, rows_px: Array, cols_px: Array) -> Box:
        """The embeddings that `interpolate` needs for these positions."""
        rows, cols = self._positions(rows_px, cols_px)
        spanned = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
        return spanned.grow(_REACH).intersect(self.box)

    def interpolate(self, planes: Array, box: Box, rows_px: Array, cols_px: Array) -> Array:
        """(..., rows, columns) at every pair of a row and a column, from planes that hold the embeddings of `box`."""
        down, across = self._weights(box, rows_px, cols_px)
        return down @ planes @ across.T

    def at_points(self, planes: Array, box: Box, rows_px: Array, cols_px: Array) -> Array:
        """The same, but (..., points) with a row and a column for each point."""
        down, across = self._weights(box, rows_px, cols_px)
        return ((down @ planes) * across).sum(axis=-1)

    def _positions(self, rows_px: Array, cols_px: Array) -> tuple[Array, Array]:
        """With the embeddings' middles at whole numbers. The outermost hold for all that lies beyond them."""
        rows, cols = self.box.shape
        return np.clip(rows_px / self.patch_px - 0.5, 0, rows - 1), np.clip(cols_px / self.patch_px - 0.5, 0, cols - 1)

    def _weights(self, box: Box, rows_px: Array, cols_px: Array) -> tuple[Array, Array]:
        rows, cols = self._positions(rows_px, cols_px)
        return _cubic(rows, np.arange(box.top, box.bottom)), _cubic(cols, np.arange(box.left, box.right))


def _spans(length: int) -> list[tuple[int, int]]:
    count = -(-length // MAX_TILE_EMBEDDINGS)
    return [(length * at // count, length * (at + 1) // count) for at in range(count)]


def _cubic(positions: Array, nodes: Array) -> Array:
    """(positions, nodes) Catmull-Rom weights. Unlike linear ones, they let a peak lie between two embeddings."""
    gap = abs(positions[:, None] - nodes)
    near, far = (1.5 * gap - 2.5) * gap**2 + 1, ((-0.5 * gap + 2.5) * gap - 4) * gap + 2
    weights = np.where(gap < 1, near, np.where(gap < _REACH, far, 0))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def highest_peaks(
    field: Field, lattice: PatchGrid, area_px: shapely.Geometry | None, count: int, report: Callable[[float], None]
) -> list[EmbeddingPeak]:
    """Of the whole scene, highest first."""
    blocks = [block.intersect(lattice.grid_box) for block in lattice.grid_box.split_into_squares(_BLOCK_PX)]
    best: list[EmbeddingPeak] = []
    for done, block in enumerate(blocks):
        report(done / len(blocks))
        found = Surface(field, lattice, block).peaks()
        if area_px is not None:
            found = [peak for peak in found if shapely.intersects_xy(area_px, peak.col + 0.5, peak.row + 0.5)]
        best = sorted(best + found, reverse=True)[:count]
    return best


class Surface:
    """A field by cell, over a box of pixels and as far around it as an outline reaches."""

    def __init__(self, field: Field, lattice: PatchGrid, core_px: Box) -> None:
        self._lattice, self._core_px = lattice, core_px
        self._reach = round(_OUTLINE_REACH_EMBEDDINGS * lattice.patch_px / CELL)
        on_grid = lattice.grid_box.coarsen(CELL)
        self._cells = cells = core_px.coarsen(CELL).grow(self._reach).intersect(on_grid)
        rows_px, cols_px = cells.centres(CELL)
        box = lattice.around(rows_px, cols_px)
        values = field(box).astype(np.float32)
        self._values = lattice.interpolate(values, box, rows_px, cols_px)
        # An embedding that has no value lends its ground to no neighbour.
        own_rows = np.minimum(rows_px // lattice.patch_px, box.bottom - 1).astype(int) - box.top
        own_cols = np.minimum(cols_px // lattice.patch_px, box.right - 1).astype(int) - box.left
        self._values *= values[own_rows][:, own_cols] > 0

    def peaks(self) -> list[EmbeddingPeak]:
        """Those in the core that are the highest within half an embedding."""
        highest = max_filter(self._values, self._lattice.patch_px // CELL // 2)
        summits = ((self._values == highest) & (self._values > 0)).view(np.uint8)
        # The outermost embeddings hold up to the grid's edge, so a summit there is a ridge. Its middle stands for it.
        middles = cv2.connectedComponentsWithStats(summits)[3][1:].round().astype(int)
        core, found = self._core_px, []
        for col, row in middles.tolist():
            row_px, col_px = (row + self._cells.top) * CELL, (col + self._cells.left) * CELL
            if core.top <= row_px < core.bottom and core.left <= col_px < core.right:
                found.append(EmbeddingPeak(float(self._values[row, col]), row_px, col_px))
        return found

    def outlines(self, peaks: Sequence[EmbeddingPeak]) -> Array:
        """In grid pixels: the ground that is joined to each peak, and is neither much lower nor any higher."""
        reach = self._reach
        cells = np.array([(peak.row, peak.col) for peak in peaks]) // CELL
        rows, cols = (cells - self._cells[:2]).T
        padded = np.pad(self._values, reach, constant_values=np.nan)
        squares = sliding_window_view(padded, (2 * reach + 1, 2 * reach + 1))[rows, cols]
        squares[:, np.hypot(*(np.indices(squares.shape[1:]) - reach)) > reach] = np.nan
        masks = np.array([_middle_region(square) for square in squares])
        outlines = polygons.trace_masks(masks, (cells[:, ::-1] - reach) * CELL, CELL)
        return np.array([polygons.clip_to_grid(outline, self._lattice.grid_box) for outline in outlines], object)


def _middle_region(square: Array) -> Array:
    """NaN is out of reach."""
    middle = len(square) // 2
    height = square[middle, middle]
    least = height - _OUTLINE_SHARE * (height - np.nanmin(square))
    _, regions = cv2.connectedComponents(((square >= least) & (square <= height)).view(np.uint8), connectivity=4)
    return regions == regions[middle, middle]

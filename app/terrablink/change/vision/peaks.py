"""The peaks of something that is known for each token, and the patch of ground that each stands for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from terrablink.arrays import Array
from terrablink.change import polygons
from terrablink.change.pair import CELL
from terrablink.change.vision.lattice import Lattice
from terrablink.imagery.grid import Box

Field = Callable[[Box], Array]
"""Its (rows, columns) values on a box of tokens, and 0 where it has none."""

_BLOCK_PX = 768
_OUTLINE_REACH_TOKENS = 1.5
_OUTLINE_SHARE = 0.5  # of the peak's height above the lowest value within reach


class Peak(NamedTuple):
    height: float
    row: int
    col: int
    """A pixel of the grid."""


class Surface:
    """A field by cell, over a box of pixels and as far around it as an outline reaches."""

    def __init__(self, field: Field, lattice: Lattice, core_px: Box) -> None:
        self._lattice, self._core_px = lattice, core_px
        self._reach = round(_OUTLINE_REACH_TOKENS * lattice.patch_px / CELL)
        on_grid = _cells(lattice.grid_box)
        self._cells = cells = _cells(core_px).grown(self._reach).within(on_grid)
        rows_px = (np.arange(cells.top, cells.bottom) + 0.5) * CELL
        cols_px = (np.arange(cells.left, cells.right) + 0.5) * CELL
        box = lattice.around(rows_px, cols_px)
        values = field(box).astype(np.float32)
        self._values = lattice.interpolated(values, box, rows_px, cols_px)
        # A token that has no value lends its ground to no neighbour.
        own_rows = np.minimum(rows_px // lattice.patch_px, box.bottom - 1).astype(int) - box.top
        own_cols = np.minimum(cols_px // lattice.patch_px, box.right - 1).astype(int) - box.left
        self._values *= values[own_rows][:, own_cols] > 0

    def peaks(self) -> list[Peak]:
        """Those in the core that are the highest within half a token."""
        side = self._lattice.patch_px // CELL | 1
        highest = cv2.dilate(self._values, np.ones((side, side), np.uint8))
        summits = ((self._values == highest) & (self._values > 0)).view(np.uint8)
        # The outermost tokens hold up to the grid's edge, so a summit there is a ridge. Its middle stands for it.
        middles = cv2.connectedComponentsWithStats(summits)[3][1:].round().astype(int)
        found = []
        for col, row in middles.tolist():
            peak = Peak(float(self._values[row, col]), (row + self._cells.top) * CELL, (col + self._cells.left) * CELL)
            core = self._core_px
            if core.top <= peak.row < core.bottom and core.left <= peak.col < core.right:
                found.append(peak)
        return found

    def outlines(self, peaks: Sequence[Peak]) -> Array:
        """In grid pixels: the ground that is joined to each peak, and is neither much lower nor any higher."""
        reach = self._reach
        cells = np.array([(peak.row, peak.col) for peak in peaks]) // CELL
        rows, cols = (cells - self._cells[:2]).T
        padded = np.pad(self._values, reach, constant_values=np.nan)
        squares = sliding_window_view(padded, (2 * reach + 1, 2 * reach + 1))[rows, cols]
        squares[:, np.hypot(*(np.indices(squares.shape[1:]) - reach)) > reach] = np.nan
        masks = np.array([_around_the_middle(square) for square in squares])
        outlines = polygons.polygons_of(masks, (cells[:, ::-1] - reach) * CELL, CELL)
        return np.array([polygons.clipped(outline, self._lattice.grid_box) for outline in outlines], object)


def _around_the_middle(square: Array) -> Array:
    """NaN is out of reach."""
    middle = len(square) // 2
    height = square[middle, middle]
    least = height - _OUTLINE_SHARE * (height - np.nanmin(square))
    _, pieces = cv2.connectedComponents(((square >= least) & (square <= height)).view(np.uint8), connectivity=4)
    return pieces == pieces[middle, middle]


def highest_peaks(
    field: Field, lattice: Lattice, area_px: shapely.Geometry | None, count: int, report: Callable[[float], None]
) -> list[Peak]:
    """Of the whole scene, highest first."""
    blocks, best = [block.within(lattice.grid_box) for block in lattice.grid_box.cells(_BLOCK_PX)], list[Peak]()
    for done, block in enumerate(blocks):
        report(done / len(blocks))
        found = Surface(field, lattice, block).peaks()
        if area_px is not None:
            found = [peak for peak in found if shapely.intersects_xy(area_px, peak.col + 0.5, peak.row + 0.5)]
        best = sorted(best + found, reverse=True)[:count]
    return best


def _cells(box_px: Box) -> Box:
    return Box(box_px.top // CELL, box_px.left // CELL, -(-box_px.bottom // CELL), -(-box_px.right // CELL))

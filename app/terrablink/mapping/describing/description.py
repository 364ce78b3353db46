"""A described box, in the compact form in which it is kept from one click to the next."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.describing.features import Features

FEATURE_STEP = 2.0**-12
"""Features are kept as 16-bit multiples of this, which reach to 8. Likeness falls to a quarter at a distance of 1."""


class Point(NamedTuple):
    """One pixel of a description."""

    features: Array
    magnitude: float
    first: int
    seen: bool


class Description(NamedTuple):
    """A box, by cell and with a rim around it."""

    cells: Box
    cell_px: int
    """In the grid's own pixels."""
    steps: Array
    """(dimensions, rows, columns) int16: the features, in units of `FEATURE_STEP`."""
    squared_length: Array
    """Of each cell's features."""
    magnitude: Array
    guides: Array
    first: Array
    seen_px: Array
    """By pixel of the box's level, with the rim."""

    @classmethod
    def of(cls, cells: Box, cell_px: int, features: Features, first: Array, seen_px: Array) -> "Description":
        """It shares no memory with `first` and `seen_px`, which may be parts of larger arrays."""
        values = features.values[:-1]
        steps = cv2.addWeighted(values, 1 / FEATURE_STEP, values, 0, 0, dtype=cv2.CV_16S).reshape(-1, *cells.shape)
        squared_length = features.values[-1].reshape(cells.shape).copy()
        planes = steps, squared_length, features.magnitude, features.guides, _compact(first), _compact(seen_px)
        return cls(cells, cell_px, *planes)

    @property
    def nbytes(self) -> int:
        planes = self.steps, self.squared_length, self.magnitude, self.guides, self.first, self.seen_px
        return sum(plane.nbytes for plane in planes if any(plane.strides))

    def thinned(self, wide_cells: Box) -> "Description":
        """In cells of twice the side, of which each has the values of its upper left quarter."""
        rows, cols = wide_cells.scaled(2).slices_in(self.cells)
        every_other = np.s_[..., rows.start : rows.stop : 2, cols.start : cols.stop : 2]
        by_cell = ("steps", "squared_length", "magnitude", "guides", "first")
        planes = {name: getattr(self, name)[every_other] for name in by_cell}
        return self._replace(cells=wide_cells, cell_px=2 * self.cell_px, **planes)

    def point(self, row: int, col: int) -> Point:
        """Of a pixel of the grid, in a description of level 0."""
        cell = row // self.cell_px - self.cells.top, col // self.cell_px - self.cells.left
        seen = self.seen_px[row - self.cells.top * self.cell_px, col - self.cells.left * self.cell_px]
        features = self.steps[:, *cell] * FEATURE_STEP
        return Point(features, float(self.magnitude[cell]), int(self.first[cell]), bool(seen))


def _compact(plane: Array) -> Array:
    """A copy, which takes no memory if it has one value throughout."""
    corner = plane[:1, :1].copy()
    return np.broadcast_to(corner[0, 0], plane.shape) if (plane == corner).all() else plane.copy()

"""A described box, in the compact form in which it is kept from one click to the next."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping import map_tiles
from terrablink.mapping.features.cell_features import CellFeatures
from terrablink.mapping.features.cells import Change
from terrablink.mapping.features.sharp_edges import SharpEdges

FEATURE_STEP = 2.0**-12
"""Features are kept as 16-bit multiples of this, which reach to 8. Likeness falls to a quarter at a distance of 1."""


class Episode(NamedTuple):
    """One of one pixel's."""

    features: Array
    magnitude: float
    look: Array | None
    """If the pixel is inside a sharp change."""
    first: int
    last: int
    strength: float
    distinct: bool


class EpisodeLayer(NamedTuple):
    """One episode of some cells, as columns. The first layer has every cell."""

    at: Array | slice
    """Which cells, counted row by row."""
    steps: Array
    """(dimensions, cells) int16: the features, in units of `FEATURE_STEP`."""
    squared_length: Array
    """Of each cell's features."""
    magnitude: Array
    guides: Array
    first: Array
    last: Array
    strength: Array
    distinct: Array
    edges: SharpEdges | None

    @classmethod
    def of(cls, features: CellFeatures, change: Change, edges: SharpEdges | None, *, whole: bool) -> "EpisodeLayer":
        """It shares no memory with `change`, whose planes may be parts of larger ones."""
        at = slice(None) if whole else np.flatnonzero(change.own)
        values = features.values[:-1, at]
        steps = cv2.addWeighted(values, 1 / FEATURE_STEP, values, 0, 0, dtype=cv2.CV_16S)
        return cls(
            at=at,
            steps=steps,
            squared_length=features.values[-1, at].copy(),
            magnitude=features.magnitude.ravel()[at],
            guides=features.guides.reshape(len(features.guides), -1)[:, at],
            first=_compact(change.first.ravel()[at]),
            last=_compact(change.last.ravel()[at]),
            strength=_compact(change.strength.ravel()[at]),
            distinct=_compact(change.distinct.ravel()[at]),
            edges=edges,
        )

    @property
    def nbytes(self) -> int:
        columns = (column for column in self if isinstance(column, np.ndarray) and any(column.strides))
        return sum(column.nbytes for column in columns) + (self.edges.nbytes if self.edges else 0)

    def places_of(self, cells: Array) -> tuple[Array, Array]:
        """Which of some cells it has, and their columns."""
        if isinstance(self.at, slice):
            return np.arange(len(cells)), cells
        columns = np.minimum(np.searchsorted(self.at, cells), len(self.at) - 1)
        which = np.flatnonzero(self.at[columns] == cells)
        return which, columns[which]

    def only(self, cells: Array) -> "EpisodeLayer":
        """Its share of some cells, which are counted anew. It has no edges."""
        which, columns = self.places_of(cells)
        at = self.at if isinstance(self.at, slice) else which
        return EpisodeLayer._make([at, *(np.take(column, columns, axis=-1) for column in self[1:-1]), None])


class FeatureTile(NamedTuple):
    """A box, by cell and with a rim around it."""

    cells: Box
    cell_px: int
    """In the grid's own pixels."""
    layers: tuple[EpisodeLayer, ...]
    clear_px: Array
    """(bytes, rows, columns) by pixel of the box's level, with the rim: the dates on which each is clear."""

    @classmethod
    def of(cls, cells: Box, cell_px: int, layers: list[EpisodeLayer], clear_px: Array) -> "FeatureTile":
        return cls(cells, cell_px, tuple(layers), _compact(clear_px))

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers) + self.clear_px.nbytes * any(self.clear_px.strides)

    def thinned(self, wide_cells: Box) -> "FeatureTile":
        """In cells of twice the side, of which each has the values of its upper left quarter."""
        rows, cols = wide_cells.scaled(2).slices_in(self.cells)
        numbers = np.arange(np.prod(self.cells.shape)).reshape(self.cells.shape)
        every_other = numbers[rows.start : rows.stop : 2, cols.start : cols.stop : 2].ravel()
        layers = tuple(layer.only(every_other) for layer in self.layers)
        return self._replace(cells=wide_cells, cell_px=2 * self.cell_px, layers=layers)

    def episodes(self, row: int, col: int) -> tuple[Episode, ...]:
        """Of a pixel of the grid, in a description of level 0. It has none if it was not clear on two dates."""
        top, left = self.cells.top * self.cell_px, self.cells.left * self.cell_px
        if not map_tiles.compared(self.clear_px[:, row - top, col - left, None]):
            return ()
        cell = np.array([(row - top) // self.cell_px * self.cells.shape[1] + (col - left) // self.cell_px])
        return tuple(
            Episode(
                features=layer.steps[:, at] * np.float32(FEATURE_STEP),
                magnitude=float(layer.magnitude[at]),
                look=layer.edges.look_at(row, col) if layer.edges else None,
                first=int(layer.first[at]),
                last=int(layer.last[at]),
                strength=float(layer.strength[at]),
                distinct=bool(layer.distinct[at]),
            )
            for layer in self.layers
            for at in layer.places_of(cell)[1]
        )


def _compact(values: Array) -> Array:
    """A copy, which takes no memory if it has one value throughout."""
    corner = values.flat[0]
    return np.broadcast_to(corner, values.shape) if (values == corner).all() else values.copy()

"""Where tokens lie on the grid, and their values between those places."""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box

MOST_TILE_TOKENS = 28
"""A side of what the network sees at once. Attention's cost for each token grows with the square of this."""

_REACH = 2  # tokens, of the cubic kernel


@dataclass(frozen=True)
class Lattice:
    """A token stands for a square of `patch_px` pixels. The last row and column may reach past the grid."""

    grid_box: Box
    patch_px: int

    @property
    def box(self) -> Box:
        return Box(0, 0, *(-(-side // self.patch_px) for side in self.grid_box.shape))

    def coarser(self, factor: int) -> "Lattice":
        return Lattice(self.grid_box, self.patch_px * factor)

    def tiles(self) -> list[Box]:
        """Row by row. They are of nearly one size, so that none is a sliver that shows the network too little."""
        down, across = map(_spans, self.box.shape)
        return [Box(top, left, bottom, right) for top, bottom in down for left, right in across]

    def around(self, rows_px: Array, cols_px: Array) -> Box:
        """The tokens that `interpolated` needs for these positions."""
        rows, cols = self._positions(rows_px, cols_px)
        return (
            Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
            .grown(_REACH)
            .within(self.box)
        )

    def interpolated(self, planes: Array, box: Box, rows_px: Array, cols_px: Array) -> Array:
        """(..., rows, columns) at every pair of a row and a column, from planes that hold the tokens of `box`."""
        down, across = self._weights(box, rows_px, cols_px)
        return down @ planes @ across.T

    def at_points(self, planes: Array, box: Box, rows_px: Array, cols_px: Array) -> Array:
        """The same, but (..., points) with a row and a column for each point."""
        down, across = self._weights(box, rows_px, cols_px)
        return ((down @ planes) * across).sum(axis=-1)

    def _positions(self, rows_px: Array, cols_px: Array) -> tuple[Array, Array]:
        """With the tokens' middles at whole numbers. The outermost hold for all that lies beyond them."""
        rows, cols = self.box.shape
        return np.clip(rows_px / self.patch_px - 0.5, 0, rows - 1), np.clip(cols_px / self.patch_px - 0.5, 0, cols - 1)

    def _weights(self, box: Box, rows_px: Array, cols_px: Array) -> tuple[Array, Array]:
        rows, cols = self._positions(rows_px, cols_px)
        return _cubic(rows, np.arange(box.top, box.bottom)), _cubic(cols, np.arange(box.left, box.right))


def _spans(length: int) -> list[tuple[int, int]]:
    count = -(-length // MOST_TILE_TOKENS)
    return [(length * at // count, length * (at + 1) // count) for at in range(count)]


def _cubic(positions: Array, nodes: Array) -> Array:
    """(positions, nodes) Catmull-Rom weights. Unlike linear ones, they let a peak lie between two tokens."""
    gap = abs(positions[:, None] - nodes)
    near, far = (1.5 * gap - 2.5) * gap**2 + 1, ((-0.5 * gap + 2.5) * gap - 4) * gap + 2
    weights = np.where(gap < 1, near, np.where(gap < _REACH, far, 0))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

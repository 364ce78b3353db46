"""Sums of Gaussians at scattered places, worked out on a lattice, so that their cost hardly grows with the places.

Each place's weight is shared among its four nodes, the nodes are blurred, and the sum is read back in the same way
(structured kernel interpolation). Rows and columns of nodes that no Gaussian reaches are left out.
"""

import cv2
import numpy as np

from terrablink.arrays import Array

_NODES_IN_A_SIGMA = 2
_REACH_NODES = 9
_GAUSSIAN = np.exp(-0.5 * (np.arange(-_REACH_NODES, _REACH_NODES + 1) / _NODES_IN_A_SIGMA) ** 2)


class Lattice:
    """A *field* is (rows, columns) of its nodes."""

    def __init__(self, places_px: Array, sigma_px: float) -> None:
        """`places_px` are (places, 2) rows and columns. There is at least one."""
        self._spacing_px = sigma_px / _NODES_IN_A_SIGMA
        corners, fractions = np.divmod(places_px.T / self._spacing_px, 1)
        reach = np.arange(-_REACH_NODES, _REACH_NODES + 2)
        self._rows, self._cols = (np.unique(np.add.outer(np.unique(axis), reach)) for axis in corners)
        width = len(self._cols)
        upper_left = np.searchsorted(self._rows, corners[0]) * width + np.searchsorted(self._cols, corners[1])
        self._nodes = np.add.outer([0, 1, width, width + 1], upper_left)
        down, across = (np.array([1 - fraction, fraction]) for fraction in fractions)
        self._shares = (down[:, None] * across).reshape(4, -1)

    def field(self, weights: Array) -> Array:
        """The sum of a Gaussian at each place, as high as its weight."""
        shape = len(self._rows), len(self._cols)
        on_nodes = np.bincount(self._nodes.ravel(), (self._shares * weights).ravel(), shape[0] * shape[1])
        return cv2.sepFilter2D(on_nodes.reshape(shape), -1, _GAUSSIAN, _GAUSSIAN, borderType=cv2.BORDER_CONSTANT)

    def at_places(self, field: Array) -> Array:
        return np.einsum("np,np->p", field.ravel()[self._nodes], self._shares)

    def on_grid(self, fields: Array, rows_px: Array, cols_px: Array) -> Array | None:
        """(fields, rows, columns), for ascending rows and columns. None if it is 0 all over."""
        (rows, down), (cols, across) = self._between(self._rows, rows_px), self._between(self._cols, cols_px)
        near = fields[:, rows, cols]
        return down @ near @ across.T if near.any() else None

    def _between(self, nodes: Array, places_px: Array) -> tuple[slice, Array]:
        """Along one axis: the nodes around some places, and the (places, nodes) shares of those."""
        places = places_px / self._spacing_px
        around = slice(*np.searchsorted(nodes, [places[0] - 1, places[-1] + 1]))
        return around, np.maximum(1 - abs(np.subtract.outer(places, nodes[around])), 0).astype(np.float32)

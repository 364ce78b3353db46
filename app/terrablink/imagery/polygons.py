"""Outlines: polygons that run along the edges of a mask's pixels, with every hole and part.

This traces them, draws them as masks again, and measures them.
"""

from collections.abc import Iterable
from itertools import chain

import cv2
import numpy as np
import shapely
from rasterio import features

from terrablink.arrays import Array
from terrablink.imagery.grid import Box

_SAME_OUTLINE = 0.7  # intersection over union


def trace_masks(masks: Array, corners: Array, step_px: int = 1) -> Array:
    """A valid polygon or multipolygon for each of (masks, rows, columns), none of which may be empty.

    `corners` has the (column, row) at which each mask starts, and a mask's pixel is `step_px` wide.
    """
    if not len(masks):
        return np.empty(0, object)
    # A call to GDAL costs more than a small mask does, so all masks are traced at once, one below another.
    mosaic, mask_of_row, row_in_mask = _stack_masks(masks)
    parts, _ = trace_labels(mosaic)
    points, part_of_point = shapely.get_coordinates(parts, return_index=True)
    mosaic_rows = points[:, 1].astype(int)
    mask_of_point = mask_of_row[mosaic_rows]
    points[:, 1] = row_in_mask[mosaic_rows]
    polygons = shapely.set_coordinates(parts, points * step_px + corners[mask_of_point])
    return _group_parts(polygons, mask_of_point[np.searchsorted(part_of_point, np.arange(len(parts)))])


def trace_labels(labels: Array, corner: tuple[int, int] = (0, 0)) -> tuple[Array, Array]:
    """A valid polygon for each connected patch of one label above 0, and their labels. `corner` is (column, row)."""
    traced = list(features.shapes(labels, labels > 0, connectivity=4))
    if not traced:
        return np.empty(0, object), np.empty(0, int)
    parts = [part["coordinates"] for part, _ in traced]
    rings = list(chain.from_iterable(parts))
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), float).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, rings)]), np.cumsum([0, *map(len, parts)])
    polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, points + corner, starts)
    return polygons, np.array([label for _, label in traced], int)


def _stack_masks(masks: Array) -> tuple[Array, Array, Array]:
    """The masks as one uint8 image, and the mask and the row that each of its rows came from.

    Of each run of empty rows only the first is kept. It holds the lower edge of what is above, and keeps masks apart.
    """
    padded = np.concatenate([masks, np.zeros_like(masks[:, :1])], axis=1)
    occupied = padded.any(axis=2)
    mask_of_row, row_in_mask = np.nonzero(occupied | np.roll(occupied, 1, axis=1))
    return padded[mask_of_row, row_in_mask].view(np.uint8), mask_of_row, row_in_mask


def _group_parts(parts: Array, mask_of_part: Array) -> Array:
    """A shape for each mask. One of a single part stays a plain polygon."""
    shapes = np.empty(mask_of_part.max() + 1, object)
    alone = np.bincount(mask_of_part)[mask_of_part] == 1
    shapes[mask_of_part[alone]] = parts[alone]
    if not alone.all():
        order = np.flatnonzero(~alone)[np.argsort(mask_of_part[~alone], kind="stable")]
        shapely.multipolygons(parts[order], indices=mask_of_part[order], out=shapes)
    return shapes


def trace_mask(mask: Array, corner: tuple[int, int], step_px: int = 1) -> shapely.Geometry:
    """The same for one mask, which may be empty."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    if not width:
        return shapely.Polygon()
    corners = np.array([corner]) + step_px * np.array([left, top])
    return trace_masks(mask[None, top : top + height, left : left + width], corners, step_px)[0]


class OutlineRasteriser:
    """Draws some outlines as masks again, in any box. They must run along the edges of pixels."""

    def __init__(self, shapes: Array) -> None:
        points, ring_of_point, owner = _list_corners(shapes)
        upright = np.flatnonzero((np.diff(ring_of_point) == 0) & (np.diff(points[:, 0]) == 0))
        edges = np.c_[points[upright], points[upright + 1, 1]].astype(np.int32)
        self._edges = np.split(edges, np.searchsorted(owner[upright], np.arange(1, len(shapes))))
        """Each shape's upright edges: a column, and the rows from which and to which it runs."""

    def rasterise(self, chosen: Iterable[int], box: Box) -> Array:
        """The pixels of a box that any of the chosen outlines covers: those whose winding number is not 0."""
        rows, cols = box.shape
        edges = np.concatenate([self._edges[at] for at in chosen]) - (box.left, box.top, box.top)
        col, start, end = np.minimum(np.maximum(edges, 0), (cols, rows, rows)).T
        winding = np.zeros((rows + 1, cols + 1), np.int8)
        np.add.at(winding, (end, col), np.int8(1))
        np.subtract.at(winding, (start, col), np.int8(1))
        for axis in (0, 1):
            np.cumsum(winding, axis, out=winding)
        return winding[:-1, :-1] != 0


def _list_corners(shapes: Array) -> tuple[Array, Array, Array]:
    """The points of all rings, with shells and holes running opposite ways; and each one's ring and shape."""
    parts, shape_of_part = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    return points, ring_of_point, shape_of_part[part_of_ring[ring_of_point]]


def measure_moments(shapes: Array) -> tuple[Array, Array]:
    """The means of |z|² and of z² over each shape's area, where z = x + 1j * y is taken from its centroid."""
    points, ring_of_point, owner = _list_corners(shapes)
    corners = (points - shapely.get_coordinates(shapely.centroid(shapes))[owner]) @ (1, 1j)
    start, end = corners[:-1], corners[1:]
    triangles = (np.conj(start) * end).imag / 2 * (np.diff(ring_of_point) == 0)

    areas = np.maximum(shapely.area(shapes), 1e-12)

    def average(terms: Array) -> Array:
        return np.bincount(owner[:-1], triangles * terms / 6, len(shapes)) / areas

    squares = start**2 + start * end + end**2
    spread = abs(start) ** 2 + (np.conj(start) * end).real + abs(end) ** 2
    return average(spread), average(squares.real) + 1j * average(squares.imag)


def measure_elongations(shapes: Array) -> Array:
    """From 0 for a disc to 1 for a line, by the second moments of the shapes' areas."""
    spread, stretch = measure_moments(shapes)
    return abs(stretch) / (spread + 1e-12)


def clip_to_grid(outline: shapely.Geometry, grid_box: Box) -> shapely.Geometry:
    """An outline cut to the grid. One that was traced on a coarse mask may pass its right or bottom edge."""
    _, _, right, bottom = outline.bounds
    if right <= grid_box.right and bottom <= grid_box.bottom:
        return outline
    return outline & shapely.box(*grid_box.bounds)


def is_nearly_same(one: shapely.Geometry, other: shapely.Geometry) -> bool:
    """By their intersection over union."""
    if min(one.area, other.area) < _SAME_OUTLINE * max(one.area, other.area):
        return False
    shared = (one & other).area
    return bool(shared >= _SAME_OUTLINE * (one.area + other.area - shared))

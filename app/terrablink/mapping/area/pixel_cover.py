"""How much of a point, line or polygon lies on some pixels: exactly, however small it is beside a pixel.

Edges are cut wherever they cross from one pixel to the next. A line's length on a mask is the sum of its pieces there.
A polygon's area on it is, by Green's theorem, the integral of F dy round its rings, where F(x, y) is the mask added up
along row y as far as x. So the work goes by a shape's perimeter, and not by its area.

An *amount* is a pair: in pixels, and in metres or square metres. For points, both are a count.
"""

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.area.pixel_areas import PixelAreas

POINTS, LINES, POLYGONS = range(3)
"""A shape's dimension."""


class PixelCover:
    """Where some points, lines and polygons of one part each lie on the pixels of a box.

    `owners` numbers the whole that each is a part of, from 0 without a gap. Amounts are given by owner.
    """

    def __init__(self, parts_px: Array, owners: Array, box: Box, areas: PixelAreas) -> None:
        self._owner_count, self._pixels_m2 = int(owners.max()) + 1, areas.in_box(box)
        starts, ends, edge_parts = _list_edges(parts_px)
        starts, ends, edges = _cut_at_pixels(starts, ends, box)
        parts = edge_parts[edges]
        dimensions = shapely.get_dimensions(parts_px)[parts]
        cols, rows = ((starts + ends) / 2 - (box.left, box.top)).T
        height, width = box.shape
        # To the right of the box, a polygon's ring still takes in the whole of a row.
        kept = (rows >= 0) & (rows < height) & (cols >= 0) & ((cols < width) | (dimensions == POLYGONS))
        starts, ends, dimensions, cols = starts[kept], ends[kept], dimensions[kept], np.minimum(cols[kept], width)

        self._owners = owners[parts[kept]]
        self._pixels = rows[kept].astype(int), np.minimum(cols.astype(int), width - 1)
        self._rises = np.where(dimensions == POLYGONS, (ends - starts)[:, 1], 0)
        self._amounts = np.ones((len(starts), 2))
        """What each piece adds if its own pixel is in a mask, given that F is taken at that pixel's right edge."""
        on_ring, on_line = dimensions == POLYGONS, dimensions == LINES
        overshoot_px = self._rises * (cols - self._pixels[1] - 1)
        self._amounts[on_ring] = np.c_[overshoot_px, overshoot_px * self._pixels_m2[self._pixels]][on_ring]
        self._amounts[on_line] = _measure_segments(starts[on_line], ends[on_line], areas)

    def measure(self, mask: Array) -> Array:
        """(owners, 2): the amounts that lie on a mask of the box."""
        return np.c_[self.measure_px(mask), self._add_up(mask, mask * self._pixels_m2, self._amounts[:, 1])]

    def measure_px(self, mask: Array) -> Array:
        return self._add_up(mask, mask, self._amounts[:, 0])

    def _add_up(self, mask: Array, weights: Array, amounts: Array) -> Array:
        by_piece = amounts * mask[self._pixels] + self._rises * np.cumsum(weights, axis=1)[self._pixels]
        return np.bincount(self._owners, by_piece, self._owner_count)


def measure_whole(parts_px: Array, areas: PixelAreas) -> Array:
    """The amount of some parts of one dimension, also beyond the grid."""
    dimension = shapely.get_dimensions(parts_px[0])
    if dimension == POLYGONS:
        return np.array([shapely.area(parts_px).sum(), sum(map(areas.of_shape, shapely.orient_polygons(parts_px)))])
    if dimension == LINES:
        starts, ends, _ = _list_edges(shapely.segmentize(parts_px, max(areas.grid.box.shape)))
        return _measure_segments(starts, ends, areas).sum(axis=0)
    return np.full(2, len(parts_px))


def _list_edges(parts_px: Array) -> tuple[Array, Array, Array]:
    """The start and end of every edge, and the number of its part. A point is an edge of no length."""
    dimensions = shapely.get_dimensions(parts_px)
    rings, ring_parts = shapely.get_rings(shapely.orient_polygons(parts_px), return_index=True)
    line_parts, point_parts = np.flatnonzero(dimensions == LINES), np.flatnonzero(dimensions == POINTS)
    corners, paths = shapely.get_coordinates(np.r_[rings, parts_px[line_parts]], return_index=True)
    firsts = np.flatnonzero(paths[1:] == paths[:-1])
    points = shapely.get_coordinates(parts_px[point_parts])
    edge_parts = np.r_[np.r_[ring_parts, line_parts][paths[firsts]], point_parts]
    return np.r_[corners[firsts], points], np.r_[corners[firsts + 1], points], edge_parts


def _cut_at_pixels(starts: Array, ends: Array, box: Box) -> tuple[Array, Array, Array]:
    """The pieces into which the lines between a box's pixels cut some edges, and the number of each one's edge."""
    numbers, steps = np.arange(len(starts)), ends - starts
    edges, fractions = [numbers, numbers], [np.zeros(len(starts)), np.ones(len(starts))]
    for axis, (least, most) in enumerate([(box.left, box.right), (box.top, box.bottom)]):
        low, high = np.sort([starts[:, axis], ends[:, axis]], axis=0)
        first_lines, last_lines = np.maximum(np.floor(low) + 1, least), np.minimum(np.ceil(high) - 1, most)
        counts = np.maximum(last_lines - first_lines + 1, 0).astype(int)
        crossing = np.repeat(numbers, counts)
        lines = first_lines[crossing] + np.arange(len(crossing)) - (np.cumsum(counts) - counts)[crossing]
        edges.append(crossing)
        fractions.append((lines - starts[crossing, axis]) / steps[crossing, axis])
    edge_of, along = np.concatenate(edges), np.concatenate(fractions)
    order = np.lexsort((along, edge_of))
    edge_of, along = edge_of[order], along[order]
    cuts = starts[edge_of] + along[:, None] * steps[edge_of]
    firsts = np.flatnonzero(edge_of[1:] == edge_of[:-1])
    return cuts[firsts], cuts[firsts + 1], edge_of[firsts]


def _measure_segments(starts: Array, ends: Array, areas: PixelAreas) -> Array:
    """(segments, 2). The metres are on the ellipsoid, and 0 if pixels have no known size."""
    lengths_px, grid = np.hypot(*(ends - starts).T), areas.grid
    if grid.geod is None:
        return np.c_[lengths_px, lengths_px * (areas.pixel_size_m or 0.0)]
    # As lists, since pyproj would take an array of one number for a scalar.
    lon_lat = [degrees.tolist() for points in (starts, ends) for degrees in grid.to_lon_lat(*points.T)]
    return np.c_[lengths_px, np.nan_to_num(grid.geod.inv(*lon_lat)[2])]

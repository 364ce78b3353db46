"""The true areas of pixels, also in degrees or Web Mercator. They are measured at a few knots, and interpolated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid

_KNOT_SPACING_M = 20_000  # over which a pixel's area changes linearly, to a part in 100,000


def place_knots(positions: Array, spacing: float) -> tuple[Array, Array]:
    """A few positions, and the (positions, knots) weights that interpolate between them."""
    count = min(len(positions), 2 + int(np.ptp(positions) / spacing))
    knots = np.linspace(positions[0], positions[-1], count)
    return knots, np.stack([np.interp(positions, knots, unit) for unit in np.eye(count)], axis=1)


@dataclass(frozen=True)
class PixelAreas:
    """On the ellipsoid of the grid's CRS. Without one, from the side that the user gave a pixel."""

    grid: Grid
    pixel_size_m: float | None = None

    @cached_property
    def known(self) -> bool:
        return self.grid.geod is not None or self.pixel_size_m is not None

    @cached_property
    def _knot_spacing_px(self) -> float:
        return max(1.0, _KNOT_SPACING_M / self.grid.pixel_size)

    def in_box(self, box: Box, level: int = 0) -> Array:
        """Square metres of each pixel of a box of the grid made `2 ** level` times coarser. 0 if not `known`."""
        side_px = 2**level
        if self.grid.geod is None:
            return np.broadcast_to((side_px * (self.pixel_size_m or 0.0)) ** 2, box.shape)
        rows_px, cols_px = box.centres(side_px)
        rows, down = place_knots(rows_px, self._knot_spacing_px)
        cols, across = place_knots(cols_px, self._knot_spacing_px)
        return down @ (side_px**2 * self._measure_pixels(*np.meshgrid(cols, rows))) @ across.T

    @cached_property
    def middle_pixel_m2(self) -> float:
        """0 if not `known`."""
        row, col = (side // 2 for side in self.grid.box.shape)
        return float(self.in_box(Box.of_pixel(row, col)).item())

    def in_pixels(self, area_m2: float) -> float:
        """In the middle of the grid. 0 if not `known`."""
        return area_m2 / self.middle_pixel_m2 if self.middle_pixel_m2 else 0.0

    def of_shape(self, shape_px: shapely.Geometry) -> float:
        """Square metres, also beyond the grid. 0 if not `known`."""
        if (geod := self.grid.geod) is None or shape_px.is_empty:
            return shape_px.area * (self.pixel_size_m or 0.0) ** 2
        dense = shapely.segmentize(shape_px, self._knot_spacing_px)
        lon_lat = shapely.transform(dense, lambda points: np.c_[self.grid.to_lon_lat(*points.T)])
        return float(np.nan_to_num(abs(geod.geometry_area_perimeter(lon_lat)[0])))

    def of_shapes(self, shapes_px: Array) -> Array:
        """The same for many, none of which may be empty. A small one is measured by the pixel in its middle."""
        areas_px = shapely.area(shapes_px).astype(float)
        if self.grid.geod is None or not len(shapes_px):
            return areas_px * (self.pixel_size_m or 0.0) ** 2
        areas_m2 = areas_px * self._measure_pixels(*shapely.get_coordinates(shapely.centroid(shapes_px)).T)
        is_large = shapely.length(shapes_px) > self._knot_spacing_px
        areas_m2[is_large] = [self.of_shape(shape) for shape in shapes_px[is_large]]
        return areas_m2

    def _measure_pixels(self, cols: Array, rows: Array) -> Array:
        """Half the cross product of a pixel's diagonals, in space. That holds at the poles and the antimeridian."""
        falling = self._to_geocentric(cols + 0.5, rows + 0.5) - self._to_geocentric(cols - 0.5, rows - 0.5)
        rising = self._to_geocentric(cols + 0.5, rows - 0.5) - self._to_geocentric(cols - 0.5, rows + 0.5)
        return np.nan_to_num(np.linalg.norm(np.cross(falling, rising), axis=-1) / 2)

    def _to_geocentric(self, cols: Array, rows: Array) -> Array:
        geod = self.grid.geod
        assert geod is not None
        lon, lat = np.radians(self.grid.to_lon_lat(cols, rows))
        normal_m = geod.a / np.sqrt(1 - geod.es * np.sin(lat) ** 2)
        from_axis_m, north_m = normal_m * np.cos(lat), normal_m * (1 - geod.es) * np.sin(lat)
        return np.stack([from_axis_m * np.cos(lon), from_axis_m * np.sin(lon), north_m], axis=-1)

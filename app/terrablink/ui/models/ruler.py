"""Lengths and areas on the ground, also for plain images that were given a pixel size."""

from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.grid import Grid
from terrablink.units import area_text


class Ruler(NamedTuple):
    grid: Grid
    pixel_size_m: float | None

    def measure(self, points_px: Array) -> tuple[float, float]:
        """The length of a path of (column, row) points and the area that it encloses, in metres if they are known."""
        if self.pixel_size_m is None:
            return positions.measure(self.grid, points_px)
        points_m = np.asarray(points_px) * self.pixel_size_m
        return shapely.LineString(points_m).length, shapely.Polygon(points_m).area if len(points_m) > 2 else 0.0

    def length_text(self, length: float) -> str:
        return positions.metres_text(length) if self.pixel_size_m else positions.length_text(length, self.grid)

    def area_text(self, area: float) -> str:
        return area_text(area if self.grid.geod or self.pixel_size_m else None, area)

"""The ground that rasters cover, and polygons in longitude and latitude."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.imagery.grid import LON_LAT, Grid, nearest_turn, reproject

_OUTLINE_STEPS = 5


def share_within(grid: Grid, other: Grid) -> float:
    """The fraction of `grid` that `other` covers."""
    if grid == other:
        return 1.0
    steps = (np.arange(24) + 0.5) / 24
    x, y = grid.to_xy(*np.meshgrid(steps * grid.width, steps * grid.height))
    return float(other.holds(*other.to_pixel(x, y, grid.crs)).mean())


def mutual_share(grid: Grid, other: Grid) -> float:
    """The fraction of the larger one that both cover."""
    return min(share_within(grid, other), share_within(other, grid))


class Footprints:
    """The outlines of many grids in one plane, with an index, so that thousands of tiles are not compared in pairs."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        plane = next((grid for grid in grids if grid.crs), grids[0])
        distinct = {grid: _outline(plane, grid) for grid in set(grids)}
        self.outlines = np.array([distinct[grid] for grid in grids])
        numbers = {grid: number for number, grid in enumerate(distinct)}
        self._grid_numbers = np.array([numbers[grid] for grid in grids])
        self._areas = np.maximum(shapely.area(self.outlines), np.finfo(float).tiny)
        self._index = shapely.STRtree(self.outlines)

    def _shared(self, at: int) -> tuple[Array, Array]:
        others = np.sort(self._index.query(self.outlines[at]))
        others = others[others != at]
        shared = np.full(len(others), self._areas[at])
        differ = self._grid_numbers[others] != self._grid_numbers[at]
        shared[differ] = shapely.area(shapely.intersection(self.outlines[at], self.outlines[others[differ]]))
        return others, shared

    def twins(self, at: int, least_share: float) -> list[int]:
        """Those that share so much of the larger one's ground with it."""
        others, shared = self._shared(at)
        return others[shared >= least_share * np.maximum(self._areas[at], self._areas[others])].tolist()

    def overlapping(self, at: int, least_share: float) -> list[int]:
        """Those that share more than so much of the smaller one's ground with it."""
        others, shared = self._shared(at)
        return others[shared > least_share * np.minimum(self._areas[at], self._areas[others])].tolist()

    def covered(self, at: int, others: Sequence[int]) -> float:
        """The fraction of its ground that the others cover between them."""
        cover = shapely.union_all(self.outlines[list(others)])
        return float((self.outlines[at] & cover).area / self._areas[at])

    def groups(self, least_share: float) -> Iterator[list[int]]:
        """The positions, parted into those of one footprint."""
        taken: set[int] = set()
        for at in range(len(self.outlines)):
            if at not in taken:
                group = [at, *(twin for twin in self.twins(at, least_share) if twin not in taken)]
                taken.update(group)
                yield group


def _outline(plane: Grid, grid: Grid) -> shapely.Geometry:
    col, row = plane.to_pixel(*grid.to_xy(*grid.lattice(_OUTLINE_STEPS)), grid.crs)
    points = np.c_[col.ravel(), row.ravel()]
    return shapely.multipoints(points[np.isfinite(points).all(axis=1)]).convex_hull


_DECIMALS = 9  # a tenth of a millimetre


def in_lon_lat(shapes: Array, crs: str | None) -> list[shapely.Geometry]:
    """In WGS 84, anticlockwise, and cut at the antimeridian (RFC 7946)."""

    def degrees(points: Array) -> Array:
        lon, lat = reproject(points[:, 0], points[:, 1], crs, LON_LAT)
        return np.c_[nearest_turn(lon, 0), lat].round(_DECIMALS)

    moved = shapely.transform(shapes, degrees)
    return list(shapely.orient_polygons([cut_at_antimeridian(s) if _wraps(s) else s for s in moved]))


def _wraps(shape: shapely.Geometry) -> bool:
    west, _, east, _ = shape.bounds
    return east - west > 180


def cut_at_antimeridian(shape: shapely.Geometry) -> shapely.Geometry:
    """For polygons whose edges take the short way round. Holes and parts are kept."""
    parts = []
    for polygon in shapely.get_parts(shape):
        holes = shapely.union_all([_within_ring(ring) for ring in polygon.interiors])
        parts.append(_within_ring(polygon.exterior) - holes)
    return shapely.union_all(parts)


def _within_ring(ring: shapely.LinearRing) -> shapely.Geometry:
    """The ground that a ring encloses, in granules between -180 and 180. One round a pole is closed over it."""
    lon, lat = shapely.get_coordinates(ring).T
    points = np.c_[np.unwrap(lon, period=360), lat]
    first_lon, last_lon = points[[0, -1], 0]
    if abs(last_lon - first_lon) > 180:
        pole = np.copysign(90, lat.mean())
        points = np.r_[points, [[last_lon, pole], [first_lon, pole]]]
    whole, world = shapely.make_valid(shapely.Polygon(points)), shapely.box(-180, -90, 180, 90)
    granules = shapely.get_parts([affinity.translate(whole, turn) & world for turn in (-360, 0, 360)])
    return shapely.union_all([granule for granule in granules if granule.area > 0])

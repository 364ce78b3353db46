"""Which sites' grids overlap, and where. Nothing here reads imagery."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid

_LATTICE_STEPS = 9
_RADIUS_SLACK = 1.05  # an edge may bulge between the points of the lattice
_MIN_OVERLAP = 1e-7  # of the smaller: grids that only share an edge do not overlap
_PIXEL_DECIMALS = 4  # corners that meet must still do so after the way from one grid to another
_SIZE_DIGITS = 2  # pixels of 10 m are of one size, wherever they lie in their zone


class _Ball(NamedTuple):
    """It holds a grid's ground, on a globe of radius 1. Space has no antimeridian and no poles."""

    centre: Array
    radius: float
    body: float
    """The rough radius of the globe in metres, which tells the Earth from Mars."""

    def meets(self, other: "_Ball") -> bool:
        is_near = np.linalg.norm(self.centre - other.centre) <= self.radius + other.radius
        return bool(is_near) and self.body == other.body


@lru_cache(maxsize=4096)
def _enclose(grid: Grid) -> _Ball | None:
    """None for a grid that has no place on a globe."""
    if (geod := grid.geod) is None:
        return None
    lon, lat = (np.radians(degrees).ravel() for degrees in grid.to_lon_lat(*grid.lattice(_LATTICE_STEPS)))
    points = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    if not len(points := points[np.isfinite(points).all(axis=1)]):
        return None
    centre = points.mean(axis=0)
    radius = _RADIUS_SLACK * float(np.linalg.norm(points - centre, axis=1).max())
    return _Ball(centre, radius, body=round(geod.a, -5))


def move_shapes(shapes_px: Array, source: Grid, target: Grid) -> Array:
    """Shapes near another grid, in its columns and rows. Only corners are moved, so long edges need more first."""

    def move(points: Array) -> Array:
        return np.c_[target.to_pixel(*source.to_xy(*points.T), source.crs)].round(_PIXEL_DECIMALS)

    moved = shapely.transform(shapes_px, move)
    broken = ~shapely.is_valid(moved)
    moved[broken] = shapely.make_valid(moved[broken], method="structure", keep_collapsed=False)
    return moved


def _move_area(area_px: shapely.Geometry, source: Grid, target: Grid) -> shapely.Geometry:
    """Empty where the target's projection does not reach."""
    return vectors.place_area(vectors.to_map(area_px, source), source.crs, target)


@lru_cache(maxsize=1024)
def outline_grid(grid: Grid, other: Grid) -> shapely.Geometry:
    """All of `other`, in the pixels of `grid`."""
    return _move_area(shapely.box(*other.box.bounds), other, grid)


@lru_cache(maxsize=1024)
def outline_overlap(grid: Grid, other: Grid) -> shapely.Geometry:
    """The part of `grid`, in its pixels, that `other` covers too."""
    own, theirs = _enclose(grid), _enclose(other)
    if own is None or theirs is None:
        return shapely.Polygon()
    # The smaller is outlined on the larger, whose projection is sure to reach it.
    small, large = (grid, other) if own.radius < theirs.radius else (other, grid)
    outline = outline_grid(large, small)
    overlap = outline & shapely.box(*large.box.bounds)
    if overlap.area <= _MIN_OVERLAP * outline.area:
        return shapely.Polygon()
    return overlap if large is grid else _move_area(overlap, large, small)


@lru_cache(maxsize=4096)
def rank_grid(grid: Grid) -> tuple[float, ...]:
    """A key for the order in which sites are given shared ground: finer pixels first, then from the west.

    Names do not come into it, since they may differ between copies of a project.
    """
    lon, lat = map(float, grid.to_lon_lat(grid.width / 2, grid.height / 2))
    return float(f"{grid.pixel_size:.{_SIZE_DIGITS}g}"), lon, lat, grid.width, grid.height


class Neighbours:
    """A spatial index of sites. It is built when it is first asked, and a site with no CRS has no neighbours."""

    def __init__(self, grids: Mapping[str, Grid]) -> None:
        self._grids = grids

    @cached_property
    def _balls(self) -> list[tuple[str, _Ball]]:
        return [(site, ball) for site, grid in self._grids.items() if (ball := _enclose(grid))]

    @cached_property
    def _tree(self) -> shapely.STRtree:
        """Of the balls as they are seen from over a pole."""
        return shapely.STRtree([_look_down_on(ball) for _, ball in self._balls])

    def of(self, site: str) -> list[str]:
        """The other sites whose grids overlap its own."""
        if len(self._grids) == 1:
            return []
        return [other for other in self.find_overlapping(self._grids[site]) if other != site]

    def find_overlapping(self, grid: Grid) -> list[str]:
        return [site for site in self._query(grid) if not outline_overlap(grid, self._grids[site]).is_empty]

    def find_ahead(self, site: str) -> list[str]:
        """The neighbours that are given shared ground before it, if they saw it too."""
        grids = self._grids
        return [other for other in self.of(site) if (rank_grid(grids[other]), other) < (rank_grid(grids[site]), site)]

    def outline_ceded(self, site: str) -> shapely.Geometry:
        """In its pixels, what the neighbours that are ahead of it cover."""
        return shapely.union_all(
            [outline_overlap(self._grids[site], self._grids[one]) for one in self.find_ahead(site)]
        )

    def find_near(self, site: str) -> list[str]:
        """The other sites that overlap or touch it, and some that only come close."""
        return [other for other in self._query(self._grids[site]) if other != site]

    def _query(self, grid: Grid) -> list[str]:
        if (own := _enclose(grid)) is None:
            return []
        found = (self._balls[at] for at in sorted(self._tree.query(_look_down_on(own))))
        return [site for site, ball in found if ball.meets(own)]


def _look_down_on(ball: _Ball) -> shapely.Geometry:
    x, y, _ = ball.centre
    return shapely.box(x - ball.radius, y - ball.radius, x + ball.radius, y + ball.radius)

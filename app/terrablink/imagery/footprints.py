"""Footprints: the ground that rasters cover, how they overlap, and outlines in longitude and latitude."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.grid import LON_LAT, Grid, reproject, wrap_longitude

_SHARE_STEPS = 24
_OUTLINE_STEPS = 5

_DECIMALS = 9  # a tenth of a millimetre


def share_within(grid: Grid, other: Grid) -> float:
    """The fraction of `grid` that `other` covers."""
    if grid == other:
        return 1.0
    steps = (np.arange(_SHARE_STEPS) + 0.5) / _SHARE_STEPS
    x, y = grid.to_xy(*np.meshgrid(steps * grid.width, steps * grid.height))
    return float(other.holds(*other.to_pixel(x, y, grid.crs)).mean())


def mutual_share(grid: Grid, other: Grid) -> float:
    """The fraction of the larger one that both cover."""
    return min(share_within(grid, other), share_within(other, grid))


def have_overlap(grid: Grid, other: Grid) -> bool:
    """A quick test, which may miss an overlap that is a sliver of both."""
    return bool(share_within(grid, other) or share_within(other, grid))


def touches(grid: Grid, other: Grid) -> bool:
    """A finer test than `have_overlap`."""
    return _outline_overlap(grid, other) is not None


def _outline_overlap(grid: Grid, other: Grid) -> shapely.Geometry | None:
    """The part of `grid`, in its pixels, that `other` covers. Points of both are tried, since either may be tiny."""
    col, row = grid.to_pixel(*other.to_xy(*other.lattice(33)), other.crs)
    inside = grid.holds(col, row)
    points_of_other = np.c_[col[inside], row[inside]]
    col, row = grid.lattice(129)
    inside = other.holds(*other.to_pixel(*grid.to_xy(col, row), grid.crs))
    own_points = np.c_[col[inside], row[inside]]
    hull = shapely.multipoints(np.r_[points_of_other, own_points]).convex_hull
    return hull if hull.area > 0 else None


def outline_acquisitions(grid: Grid, acquisitions: Sequence[Acquisition]) -> list[shapely.Geometry]:
    """Each acquisition's footprint in the pixels of `grid`, which it may reach beyond."""
    distinct = {granule.grid for acquisition in acquisitions for granule in acquisition.granules}
    outlines = {granule_grid: _outline_granule(grid, granule_grid) for granule_grid in distinct}
    return [shapely.union_all([outlines[granule.grid] for granule in one.granules]) for one in acquisitions]


def _outline_granule(grid: Grid, granule_grid: Grid) -> shapely.Geometry:
    if granule_grid == grid:
        return shapely.box(*grid.box.bounds)
    col, row = grid.to_pixel(*granule_grid.to_xy(*granule_grid.lattice(17)), granule_grid.crs)
    steps = np.hypot(np.diff(col), np.diff(row))
    # Far from its centre a projection tears or folds; then only what `grid` itself holds counts.
    if not np.isfinite(steps).all() or steps.max() > 4 * np.median(steps):
        return _outline_overlap(grid, granule_grid) or shapely.Polygon()
    return shapely.multipoints(np.c_[col.ravel(), row.ravel()]).convex_hull


def find_covered_twice(outlines: Sequence[shapely.Geometry]) -> shapely.Geometry:
    """The ground that at least two outlines cover, or all of a lone one."""
    if len(outlines) == 1:
        return outlines[0]
    once, twice = outlines[0], shapely.Polygon()
    for outline in outlines[1:]:
        twice = twice | (once & outline)
        once = once | outline
    return twice


class FootprintIndex:
    """The footprints of many grids in a spatial index, so that thousands of tiles are not compared in pairs.

    Methods take and give positions in the list of grids.
    """

    def __init__(self, grids: Sequence[Grid]) -> None:
        plane = next((grid for grid in grids if grid.crs), grids[0])
        distinct = {grid: _rough_outline(plane, grid) for grid in set(grids)}
        self.outlines = np.array([distinct[grid] for grid in grids])
        numbers = {grid: number for number, grid in enumerate(distinct)}
        self._grid_numbers = np.array([numbers[grid] for grid in grids])
        self._areas = np.maximum(shapely.area(self.outlines), np.finfo(float).tiny)
        self._index = shapely.STRtree(self.outlines)

    def _shared_areas(self, at: int) -> tuple[Array, Array]:
        others = np.sort(self._index.query(self.outlines[at]))
        others = others[others != at]
        shared = np.full(len(others), self._areas[at])
        differ = self._grid_numbers[others] != self._grid_numbers[at]
        shared[differ] = shapely.area(shapely.intersection(self.outlines[at], self.outlines[others[differ]]))
        return others, shared

    def find_coincident(self, at: int, min_share: float) -> list[int]:
        """The others that share at least `min_share` of the larger footprint with this one."""
        others, shared = self._shared_areas(at)
        return others[shared >= min_share * np.maximum(self._areas[at], self._areas[others])].tolist()

    def find_overlapping(self, at: int, min_share: float) -> list[int]:
        """The others that share more than `min_share` of the smaller footprint with this one."""
        others, shared = self._shared_areas(at)
        return others[shared > min_share * np.minimum(self._areas[at], self._areas[others])].tolist()

    def covered_share(self, at: int, others: Sequence[int]) -> float:
        """The fraction of this footprint that the others cover between them."""
        cover = shapely.union_all(self.outlines[list(others)])
        return float((self.outlines[at] & cover).area / self._areas[at])

    def group_coincident(self, min_share: float) -> Iterator[list[int]]:
        """Split all positions into groups of one footprint."""
        taken: set[int] = set()
        for at in range(len(self.outlines)):
            if at not in taken:
                group = [at, *(twin for twin in self.find_coincident(at, min_share) if twin not in taken)]
                taken.update(group)
                yield group


def _rough_outline(plane: Grid, grid: Grid) -> shapely.Geometry:
    col, row = plane.to_pixel(*grid.to_xy(*grid.lattice(_OUTLINE_STEPS)), grid.crs)
    points = np.c_[col.ravel(), row.ravel()]
    return shapely.multipoints(points[np.isfinite(points).all(axis=1)]).convex_hull


def to_lon_lat(shapes: Array, crs: str | None) -> list[shapely.Geometry]:
    """Reproject shapes to WGS 84, anticlockwise and cut at the antimeridian (RFC 7946)."""

    def to_degrees(points: Array) -> Array:
        lon, lat = reproject(points[:, 0], points[:, 1], crs, LON_LAT)
        return np.c_[wrap_longitude(lon, 0), lat].round(_DECIMALS)

    moved = shapely.transform(shapes, to_degrees)
    return list(shapely.orient_polygons([cut_at_antimeridian(s) if _crosses_antimeridian(s) else s for s in moved]))


def outline_on_map(survey: Survey) -> shapely.Geometry:
    """A survey's grid, or its area of interest, in its own coordinates."""
    return outline_grid(survey.grid, survey.area_px)


def outline_on_earth(survey: Survey) -> shapely.Geometry | None:
    """The same in longitude and latitude. None unless it lies on the Earth."""
    return to_lon_lat(np.array([outline_on_map(survey)]), survey.grid.crs)[0] if survey.grid.on_earth else None


def outline_grid(grid: Grid, area_px: shapely.Geometry | None = None) -> shapely.Geometry:
    """A grid, or a part of it, in its own coordinates, with enough points to be reprojected."""
    area_px = shapely.box(*grid.box.bounds) if area_px is None else area_px
    area_px = area_px.segmentize(max(grid.width, grid.height) / _OUTLINE_STEPS)
    return shapely.transform(area_px, lambda points: np.c_[grid.to_xy(*points.T)])


def outline_grid_on_earth(grid: Grid) -> shapely.Geometry:
    """In longitude and latitude. Empty if its edge is off the Earth, as a geostationary image's is."""
    outline = outline_grid(grid)
    x, y = shapely.get_coordinates(outline).T
    if not np.isfinite(reproject(x, y, grid.crs, LON_LAT)).all():
        return shapely.Polygon()
    return to_lon_lat(np.array([outline]), grid.crs)[0]


def _crosses_antimeridian(shape: shapely.Geometry) -> bool:
    west, _, east, _ = shape.bounds
    return east - west > 180


def cut_at_antimeridian(shape: shapely.Geometry) -> shapely.Geometry:
    """Split shapes whose edges take the short way round the Earth. Holes and parts are kept."""
    parts = []
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if isinstance(part, shapely.Polygon):
            holes = shapely.union_all([_within_ring(ring) for ring in part.interiors])
            parts.append(_within_ring(part.exterior) - holes)
        else:
            parts += _fold_into_world(shapely.transform(part, _unwrap_longitudes))
    return shapely.union_all(parts)


def _unwrap_longitudes(points: Array) -> Array:
    return np.c_[np.unwrap(points[:, 0], period=360), points[:, 1]]


def _fold_into_world(unwrapped: shapely.Geometry) -> list[shapely.Geometry]:
    """Its parts, each moved by whole turns to lie between -180 and 180."""
    world = shapely.box(-180, -90, 180, 90)
    return list(shapely.get_parts([affinity.translate(unwrapped, turn) & world for turn in (-360, 0, 360)]))


def _within_ring(ring: shapely.LinearRing) -> shapely.Geometry:
    """The ground that a ring encloses, in parts between -180 and 180. One round a pole is closed over it."""
    points = _unwrap_longitudes(shapely.get_coordinates(ring))
    first_lon, last_lon = points[[0, -1], 0]
    if abs(last_lon - first_lon) > 180:
        pole = np.copysign(90, points[:, 1].mean())
        points = np.r_[points, [[last_lon, pole], [first_lon, pole]]]
    parts = _fold_into_world(shapely.make_valid(shapely.Polygon(points)))
    return shapely.union_all([part for part in parts if part.area > 0])

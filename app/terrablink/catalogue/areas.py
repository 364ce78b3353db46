"""Search areas in longitude and latitude: making them, measuring them, and cutting one that is too large for a grid."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import shapely
from pyproj import Geod

from terrablink.errors import Error
from terrablink.imagery.footprints import to_lon_lat
from terrablink.imagery.grid import LON_LAT, reproject
from terrablink.imagery.positions import parse_position

EARTH = Geod(ellps="WGS84")
MAX_SITES = 10_000

_MAX_RADIUS_M = 500_000
_CIRCLE_CORNERS = 64
_SEGMENTS_PER_OUTLINE = 64  # long edges bend in another projection
_LENGTH = re.compile(r"(?P<number>\d*\.?\d+)\s*(?P<unit>k?m)?", re.IGNORECASE)
_ZONE_DEGREES = 6
_DEGREE_M = 111_700  # the longest, of latitude at a pole


@dataclass(frozen=True)
class CuttingParams:
    max_side_m: float = 125_000
    """It holds a Sentinel-2 tile, also where that lies askew to the meridians."""
    max_side_px: int = 30_000
    """Of the finest band. This is the limit for imagery finer than 4 m."""
    overlap: float = 0.003
    """Of a side, added beyond each cut. So no pixel falls between two grids, and a small change is whole in one."""
    min_piece: float = 0.02
    """Of a square of the longest side. A smaller piece joins a neighbour."""


PARAMS = CuttingParams()


def area_of(shape: shapely.Geometry, crs: str | None = LON_LAT, name: str = "The area") -> shapely.Geometry:
    """Make a search area in longitude and latitude from polygons in any CRS."""
    if not (polygons := list_polygons(shape)):
        raise Error(f"{name} holds no polygon. Give one, or a position and a radius.")
    if crs != LON_LAT:
        polygons = [shapely.segmentize(one, one.length / _SEGMENTS_PER_OUTLINE) for one in polygons]
    require_on_earth(polygons, crs, name)
    return shapely.union_all(shapely.make_valid(to_lon_lat(np.array(polygons, object), crs)))


def list_polygons(shape: shapely.Geometry) -> list[shapely.Geometry]:
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape)))
    return [part for part in parts if part.area > 0]


def require_on_earth(shapes: Sequence[shapely.Geometry], crs: str | None, name: str) -> None:
    if crs is None:
        raise Error(f"{name} has no CRS, so it has no place on the Earth. Save it with one.")
    x, y = shapely.get_coordinates(shapes).T
    _, lat = reproject(x, y, crs, LON_LAT)
    if not np.all(abs(lat) <= 90):
        raise Error(f"{name} does not lie on the Earth. Check its CRS, and that longitude comes before latitude.")


def area_around(position: str, radius: float | str) -> shapely.Geometry:
    """Make a circular search area. The position is typed latitude first; the radius is metres, or text like "2 km"."""
    return make_circle(*parse_position(position)[0], parse_radius(radius))


def make_circle(lon: float, lat: float, radius_m: float) -> shapely.Geometry:
    bearings = np.linspace(0, 360, _CIRCLE_CORNERS, endpoint=False)
    lons, lats, _ = EARTH.fwd(*np.array(np.broadcast_arrays(lon, lat, bearings, radius_m)))
    (circle,) = to_lon_lat(np.array([shapely.Polygon(np.c_[lons, lats])], object), LON_LAT)
    return circle


def parse_radius(radius: float | str) -> float:
    """In metres."""
    radius_m = _parse_metres(radius) if isinstance(radius, str) else radius
    if not 0 < radius_m <= _MAX_RADIUS_M:
        raise Error(f"A radius cannot be {radius}. Give one up to {_MAX_RADIUS_M // 1000} km, such as 500 m or 2 km.")
    return radius_m


def _parse_metres(length: str) -> float:
    if (found := _LENGTH.fullmatch(length.strip())) is None:
        return math.nan
    return float(found["number"]) * (1000 if (found["unit"] or "").lower() == "km" else 1)


def envelopes(area: shapely.Geometry) -> list[shapely.Geometry]:
    """The area's bounding box, or one on each side of the antimeridian."""
    west, _, east, _ = area.bounds
    if east - west <= 180:
        return [area.envelope]
    halves = (area & shapely.box(-180, -90, 0, 90), area & shapely.box(0, -90, 180, 90))
    return [half.envelope for half in halves if half.area]


def sides_m(area: shapely.Geometry) -> tuple[float, float]:
    """The width and height of the area's bounding box."""
    boxes = envelopes(area)
    _, south, _, north = area.bounds
    height_m = EARTH.line_length([0, 0], [south, north])
    area_m2 = sum(abs(EARTH.geometry_area_perimeter(box)[0]) for box in boxes)
    return area_m2 / height_m, height_m


def cut_area(area: shapely.Geometry, max_side_m: float) -> list[shapely.Geometry]:
    """The area if it is no larger than that, or else pieces that cover it and overlap a little.

    It is cut at the edges of the UTM zones, and each zone's part into rows and columns of equal size.
    """
    if max(sides_m(area)) <= max_side_m:
        return [area]
    each_cell = (cell for part in _split_by_zone(area) for cell in _list_cells(part, max_side_m))
    if len(cells := list(islice(each_cell, MAX_SITES + 1))) > MAX_SITES:
        raise Error(f"That area would make more than {MAX_SITES:,} sites. Give a smaller one.")
    groups = _join_slivers(cells, area, PARAMS.min_piece * max_side_m**2)
    overlapping = (shapely.union_all([_grow(cell) for cell in joined]) for joined in groups)
    return [shapely.union_all(list_polygons(area & outline)) for outline in overlapping]


def measure_area_m2(area: shapely.Geometry) -> float:
    return sum(abs(EARTH.geometry_area_perimeter(part)[0]) for part in list_polygons(area))


def _split_by_zone(area: shapely.Geometry) -> Iterator[shapely.Geometry]:
    for west in range(-180, 180, _ZONE_DEGREES):
        if polygons := list_polygons(area & shapely.box(west, -90, west + _ZONE_DEGREES, 90)):
            yield shapely.MultiPolygon(polygons)


def _list_cells(area: shapely.Geometry, max_side_m: float) -> Iterator[shapely.Geometry]:
    """Boxes that each hold some of the area, from north to south and from west to east."""
    _, bottom, _, top = area.bounds
    for north, south in _divide(top, bottom, max_side_m / _DEGREE_M):
        if not (row := list_polygons(area & shapely.box(-180, south, 180, north))):
            continue
        left, _, right, _ = shapely.total_bounds(row)
        widest_lat = np.clip(0, south, north)
        for west, east in _divide(left, right, max_side_m / (_DEGREE_M * math.cos(math.radians(widest_lat)))):
            if (area & (cell := shapely.box(west, south, east, north))).area:
                yield cell


def _divide(start: float, end: float, max_step: float) -> Iterator[tuple[float, float]]:
    return pairwise(np.linspace(start, end, math.ceil(abs(end - start) / max_step) + 1).tolist())


def _join_slivers(
    cells: Sequence[shapely.Geometry], area: shapely.Geometry, min_area_m2: float
) -> list[list[shapely.Geometry]]:
    """Group the cells, so that one with little of the area goes with the neighbour that it borders most."""
    pieces = shapely.intersection(cells, area)
    is_sliver = [measure_area_m2(piece) < min_area_m2 for piece in pieces]
    groups = {at: [cell] for at, cell in enumerate(cells)}
    index = shapely.STRtree(pieces)
    for at in np.flatnonzero(is_sliver).tolist():
        touching = (other for other in index.query(pieces[at], "intersects").tolist() if not is_sliver[other])
        borders = {other: (cells[at] & pieces[other]).length for other in touching}
        if borders:
            groups[max(borders, key=borders.__getitem__)] += groups.pop(at)
    return list(groups.values())


def _grow(cell: shapely.Geometry) -> shapely.Geometry:
    west, south, east, north = cell.bounds
    across, down = PARAMS.overlap * (east - west), PARAMS.overlap * (north - south)
    return shapely.box(west - across, south - down, east + across, north + down)

"""What is asked of a catalogue: which one, over what area, and for which dates."""

import math
import os
import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import shapely
from pyproj import Geod

from terrablink.errors import Error
from terrablink.imagery import addresses, vectors
from terrablink.imagery.band_roles import normalise_word
from terrablink.imagery.dates import parse_day_range
from terrablink.imagery.footprints import to_lon_lat
from terrablink.imagery.grid import LON_LAT
from terrablink.imagery.positions import parse_position

EARTH = Geod(ellps="WGS84")

_MAX_RADIUS_M = 500_000
_CIRCLE_CORNERS = 64
_SEGMENTS_PER_OUTLINE = 64  # long edges bend in another projection
_LENGTH = re.compile(r"(?P<number>\d*\.?\d+)\s*(?P<unit>k?m)?", re.IGNORECASE)

_OPEN_ENDS = ("", "..")


class Catalogue(NamedTuple):
    """A STAC API that is offered by name."""

    name: str
    title: str
    address: str
    collections: tuple[str, ...]
    """Some to offer before anything connects, the usual one first."""


EARTH_SEARCH = Catalogue(
    "earth-search",
    "Earth Search",
    "https://earth-search.aws.element84.com/v1",
    ("sentinel-2-c1-l2a", "sentinel-2-l2a", "landsat-c2-l2", "sentinel-1-grd"),
)
PLANETARY_COMPUTER = Catalogue(
    "planetary-computer",
    "Planetary Computer",
    "https://planetarycomputer.microsoft.com/api/stac/v1",
    ("sentinel-2-l2a", "landsat-c2-l2", "naip"),
)
CATALOGUES = (EARTH_SEARCH, PLANETARY_COMPUTER)


class Search(msgspec.Struct, frozen=True):
    """A catalogue search. It holds no token, so it may be stored. Make one with `Search.of`."""

    catalogue: str
    collection: str
    area_wkt: str
    """In longitude and latitude."""
    first: date | None = None
    last: date | None = None
    max_cloud: float | None = None
    """In percent of the whole scene."""
    bands: tuple[str, ...] = ()
    """The bands to fetch. If empty, all that see the ground."""

    @classmethod
    def of(
        cls,
        catalogue: str,
        collection: str,
        area: shapely.Geometry | str | os.PathLike[str],
        *,
        dates: str | None = None,
        max_cloud: float | None = None,
        bands: str | Iterable[str] | None = None,
    ) -> "Search":
        """Check what the user typed. It does not connect.

        `area` is a vector file, or polygons in longitude and latitude. `dates` is like "2023/2024-06" or "2024-05/..".
        """
        address = resolve_catalogue(catalogue)
        if not collection.strip():
            raise Error("No collection is given. Name one, such as sentinel-2-l2a.")
        if max_cloud is not None and not 0 <= max_cloud <= 100:
            raise Error(f"The cloud limit cannot be {max_cloud:g}. Give a percentage from 0 to 100.")
        shape = area_of(area) if isinstance(area, shapely.Geometry) else area_in_file(area)
        names = bands.split(",") if isinstance(bands, str) else bands or ()
        wanted = tuple(name.strip() for name in names if name.strip())
        return cls(address, collection.strip(), shape.wkt, *_parse_date_range(dates or ""), max_cloud, wanted)

    @property
    def area(self) -> shapely.Geometry:
        return shapely.from_wkt(self.area_wkt)

    def includes(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max)

    def fetches_like(self, other: "Search") -> bool:
        """Whether the scenes that were fetched for the other search also serve this one."""
        fields = "catalogue", "collection", "area_wkt", "bands"
        return all(getattr(self, name) == getattr(other, name) for name in fields)


def _parse_date_range(text: str) -> tuple[date | None, date | None]:
    start, slash, end = (part.strip() for part in text.partition("/"))
    end = end if slash else start
    try:
        first = None if start in _OPEN_ENDS else parse_day_range(start)[0]
        last = None if end in _OPEN_ENDS else parse_day_range(end)[1]
    except ValueError:
        raise Error(f"{text!r} is not a range of dates. Write it like 2024-01-01/2024-06-30 or 2023/..") from None
    if first and last and first > last:
        raise Error(f"The dates {text} end before they begin. Give the earlier one first.")
    return first, last


def resolve_catalogue(name_or_address: str) -> str:
    """The address of a catalogue, given by name or address. Any token is stripped, and remembered in memory."""
    text = name_or_address.strip()
    if text.lower().startswith(("http://", "https://")):
        return addresses.remember_token(text)
    for known in CATALOGUES:
        if normalise_word(text) == normalise_word(known.name):
            return known.address
    names = ", ".join(known.name for known in CATALOGUES)
    raise Error(f"{text!r} is not a catalogue. Give {names}, or an address that starts with https://.")


def area_of(shape: shapely.Geometry, crs: str | None = LON_LAT, name: str = "The area") -> shapely.Geometry:
    """Make a search area in longitude and latitude from polygons in any CRS."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape)))
    polygons = [part for part in parts if part.area > 0]
    if not polygons:
        raise Error(f"{name} holds no polygon. Give one, or a position and a radius.")
    if crs is None:
        raise Error(f"{name} has no CRS, so it has no place on the Earth. Save it with one.")
    if crs != LON_LAT:
        polygons = [shapely.segmentize(one, one.length / _SEGMENTS_PER_OUTLINE) for one in polygons]
    lon_lat = np.array(to_lon_lat(np.array(polygons, object), crs), object)
    lat = shapely.get_coordinates(lon_lat)[:, 1]
    if not (len(lat) and np.all(abs(lat) <= 90)):
        raise Error(f"{name} does not lie on the Earth. Check its CRS, and that longitude comes before latitude.")
    return shapely.union_all(shapely.make_valid(lon_lat))


def area_in_file(file: str | os.PathLike[str]) -> shapely.Geometry:
    """Read a search area from the polygons of a vector file."""
    path = Path(file).expanduser()
    areas = []
    for layer in vectors.read_layers(path):
        vectors.require_every_shape(layer, path.name)
        if polygons := [shape for shape in layer.shapes if shape is not None and shapely.make_valid(shape).area]:
            areas.append(area_of(shapely.GeometryCollection(polygons), layer.crs, path.name))
    return area_of(shapely.GeometryCollection(areas), name=path.name)


def area_around(position: str, radius: float | str) -> shapely.Geometry:
    """Make a circular search area. The position is typed latitude first; the radius is metres, or text like "2 km"."""
    lon, lat = parse_position(position)[0]
    radius_m = _parse_metres(radius)
    if not 0 < radius_m <= _MAX_RADIUS_M:
        raise Error(f"A radius cannot be {radius}. Give one up to {_MAX_RADIUS_M // 1000} km, such as 500 m or 2 km.")
    bearings = np.linspace(0, 360, _CIRCLE_CORNERS, endpoint=False)
    lons, lats, _ = EARTH.fwd(*np.array(np.broadcast_arrays(lon, lat, bearings, radius_m)))
    (circle,) = to_lon_lat(np.array([shapely.Polygon(np.c_[lons, lats])], object), LON_LAT)
    return circle


def _parse_metres(radius: float | str) -> float:
    if not isinstance(radius, str):
        return radius
    if (found := _LENGTH.fullmatch(radius.strip())) is None:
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

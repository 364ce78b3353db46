"""The places to search, each of which becomes a site: the polygons and points of a vector file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.catalogue import areas
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import LON_LAT, reproject
from terrablink.imagery.sites import UNNAMED, make_distinct
from terrablink.imagery.vectors import VectorLayer
from terrablink.units import format_count

_LONGITUDE_FIELDS = ("lon", "long", "lng", "longitude")
_LATITUDE_FIELDS = ("lat", "latitude")


class Places(NamedTuple):
    """Areas in longitude and latitude, by name."""

    areas: dict[str, shapely.Geometry]
    notes: tuple[str, ...] = ()
    """A sentence on each kind of feature that was left out."""


class _Feature(NamedTuple):
    name: str
    shape: shapely.Geometry
    crs: str | None


def read_places(file: str | os.PathLike[str], radius: float | str | None = None, field: str | None = None) -> Places:
    """A place for each polygon of a vector file, and for each point if there is a `radius`.

    They are named by `field`; or else by a field like "name", the first text field, or their number.
    """
    path = Path(file).expanduser()
    radius_m = None if radius is None else areas.parse_radius(radius)
    features = list(_read_features(path, field))
    with_points = sum(bool(_list_points(feature.shape)) for feature in features)
    if radius_m and not with_points:
        raise Error(f"{path.name} holds no point, and a radius is only for points. Leave it out.")
    placed = [(feature.name, area) for feature in features if (area := _make_area(feature, radius_m, path.name))]
    if not placed:
        advice = "Give its points a radius, such as 2 km." if with_points else "Give one, or a position and a radius."
        raise Error(f"{path.name} holds no polygon. {advice}")
    distinct: dict[bytes, tuple[str, shapely.Geometry]] = {}
    for name, area in placed:
        distinct.setdefault(area.normalize().wkb, (name, area))
    notes = []
    if without_area := len(features) - len(placed):
        advice = " Points need a radius." if with_points and not radius_m else ""
        notes.append(f"Left out of {path.name}: {format_count(without_area, 'feature')} with no area.{advice}")
    if repeats := len(placed) - len(distinct):
        notes.append(f"Left out of {path.name}: {format_count(repeats, 'duplicate')} of an earlier feature.")
    names = make_distinct(name for name, _ in distinct.values())
    return Places(dict(zip(names, (area for _, area in distinct.values()), strict=True)), tuple(notes))


def area_in_file(file: str | os.PathLike[str], radius: float | str | None = None) -> shapely.Geometry:
    """All the places of a vector file, as one search area."""
    return shapely.union_all(list(read_places(file, radius).areas.values()))


def _read_features(path: Path, field: str | None) -> Iterator[_Feature]:
    layers = [_place_rows(layer, path.name) for layer in vectors.read_layers(path)]
    if field and not any(field in layer.columns for layer in layers):
        known = ", ".join(dict.fromkeys(column for layer in layers for column in layer.columns)) or "none"
        raise Error(f"{path.name} has no field {field!r}. Its fields are: {known}.")
    number = 0
    for layer in layers:
        vectors.require_every_shape(layer, path.name)
        values = layer.columns.get(field or vectors.guess_name_field(layer))
        for at, shape in enumerate(layer.shapes):
            number += 1
            name = "" if values is None else vectors.to_name(values[at])
            yield _Feature(name or f"{UNNAMED} {number}", shape or shapely.Polygon(), layer.crs)


def _place_rows(layer: VectorLayer, file_name: str) -> VectorLayer:
    """Give a table with columns of longitude and latitude a point for each row."""
    fields = {name.strip().lower(): name for name in layer.columns}
    axes = [next(filter(None, map(fields.get, names)), None) for names in (_LONGITUDE_FIELDS, _LATITUDE_FIELDS)]
    if len(layer.shapes) or None in axes:
        return layer
    try:
        lon, lat = (np.array(layer.columns[str(axis)]).astype(float) for axis in axes)
    except ValueError as error:
        raise Error(f"{file_name} has a position that is not in decimal degrees ({error}). Mend it.") from error
    others = {name: values for name, values in layer.columns.items() if name not in axes}
    return layer._replace(shapes=shapely.points(lon, lat), crs=LON_LAT, columns=others)


def _list_points(shape: shapely.Geometry) -> list[shapely.Geometry]:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return [part for part in parts if isinstance(part, shapely.Point) and not part.is_empty]


def _make_area(feature: _Feature, radius_m: float | None, file_name: str) -> shapely.Geometry | None:
    """None for a line, and for a point without a radius."""
    parts = []
    if areas.list_polygons(feature.shape):
        parts.append(areas.area_of(feature.shape, feature.crs, file_name))
    if radius_m and (points := _list_points(feature.shape)):
        areas.require_on_earth(points, feature.crs, file_name)
        x, y = shapely.get_coordinates(points).T
        lons, lats = reproject(x, y, feature.crs, LON_LAT)
        parts += [areas.make_circle(lon, lat, radius_m) for lon, lat in zip(lons, lats, strict=True)]
    return shapely.union_all(parts) if parts else None

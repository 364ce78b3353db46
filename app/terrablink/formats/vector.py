"""Shapes with properties, written as GeoPackage, shapefile, GeoJSON, KMZ or CSV. Every export of shapes comes here."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.formats import geopackage, shapefile, text
from terrablink.imagery.footprints import to_lon_lat
from terrablink.imagery.grid import LON_LAT, Grid, find_transformer, parse_crs

_COLUMN_DTYPES: dict[type, Any] = {str: object, int: np.int64, float: np.float64, bool: bool, date: "datetime64[D]"}
_GEOMETRY_TYPES = ("Point", "LineString", "Polygon")  # by dimension
_UNGROUPED_COLOUR = "#9aa4b0"
_WGS_84 = "EPSG:4326"  # every GeoPackage knows it by this code
_MAX_CELL_LETTERS = 32_000  # a spreadsheet's cell holds 32,767, and spills the rest into new rows
_FIRST_TOLERANCE = 1e-4  # of an outline's length


@dataclass(frozen=True)
class Feature:
    shape: shapely.Geometry | None
    """None if it has no place. KMZ takes only polygons."""
    crs: str | None
    """That of its own site, in which its shape is."""
    properties: Mapping[str, Any]
    """A value or None for each of its layer's fields."""
    colour: str
    """As "#rrggbb"."""
    id: str | None = None


@dataclass(frozen=True)
class Placemark:
    """How Google Earth shows a feature."""

    name: str
    folder: str
    balloon: str
    """HTML, in which the user's text is already escaped."""
    begin: str | None = None
    end: str | None = None
    """Its time span, in ISO 8601."""
    is_visible: bool = True
    pin_lon_lat: tuple[float, float] | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What its balloon links to, by path in the archive."""


@dataclass(frozen=True)
class Layer:
    name: str
    grids: Sequence[Grid]
    """Of all the sites that it is about. If only some lie on the Earth, the others' features have no geometry.

    A layer of a user's own shapes has none, and keeps their CRS.
    """
    fields: Mapping[str, type]
    """Each is `str`, `int`, `float`, `bool`, `date` or `bytes`."""
    features: Sequence[Feature]
    make_placemark: Callable[[Feature], Placemark] | None
    """None for a layer that is not written as KMZ."""
    fill_opacity: float
    is_multipart: bool
    """Whether a GeoPackage holds its shapes as multipolygons, even if none has several parts."""
    style_field: str = "group"
    """The field by which QGIS colours it."""

    @property
    def systems(self) -> set[str | None]:
        """The CRSs in which its shapes are."""
        return {grid.crs for grid in self.grids} or {feature.crs for feature in self.features}

    @property
    def plain_fields(self) -> list[str]:
        """All but those of bytes."""
        return [name for name, kind in self.fields.items() if kind is not bytes]


def write_geopackage(layer: Layer, path: Path) -> None:
    """Add or replace a layer, with a QGIS style. It is in the sites' CRS if they share one. Bytes become blobs."""
    blob_fields = [name for name, kind in layer.fields.items() if kind is bytes]
    blobs = {name: [feature.properties[name] for feature in layer.features] for name in blob_fields}
    shapes, crs = _move_to_one_crs(layer)
    geometry_type = _name_geometry_type(shapes, is_multipart=layer.is_multipart)
    geopackage.write_layer(path, layer.name, shapes, geometry_type, crs, _make_columns(layer), blobs)
    if geometry_type != "Unknown":
        geopackage.write_style(path, layer.name, _make_qgis_style(layer, geometry_type))


def write_shapefile(layer: Layer, path: Path) -> None:
    """Write a layer with its sidecars, in the CRS that a GeoPackage would have. Bytes are left out."""
    shapes, crs = _move_to_one_crs(layer)
    shapefile.write(path, shapes, _name_geometry_type(shapes, is_multipart=False), crs, _make_columns(layer))


def _make_columns(layer: Layer) -> dict[str, Array]:
    """Masked where a value is None."""
    columns: dict[str, Array] = {}
    for name in layer.plain_fields:
        values = np.array([feature.properties[name] for feature in layer.features], object)
        is_missing = np.array([value is None for value in values], bool)
        if layer.fields[name] in (int, bool):
            values[is_missing] = 0
        columns[name] = np.ma.array(np.array(values.tolist(), _COLUMN_DTYPES[layer.fields[name]]), mask=is_missing)
    return columns


def _move_to_one_crs(layer: Layer) -> tuple[Array, str | None]:
    if _need_lon_lat(layer.systems):
        return _project_to_lon_lat(layer), _WGS_84
    shapes = shapely.orient_polygons(np.array([feature.shape for feature in layer.features], object))
    shapes[shapely.is_empty(shapes)] = None
    return shapes, min(filter(None, layer.systems)) if _are_one_crs(layer.systems) else None


def _name_geometry_type(shapes: Array, *, is_multipart: bool) -> str:
    """As GDAL names it. Shapes of several kinds are "Unknown"."""
    type_ids = shapely.get_type_id(shapes)
    dimensions = set(shapely.get_dimensions(shapes).tolist()) - {-1} or {2}
    if len(dimensions) > 1 or shapely.GeometryType.GEOMETRYCOLLECTION in type_ids:
        return "Unknown"
    has_parts = is_multipart or (type_ids >= shapely.GeometryType.MULTIPOINT).any()  # as at the antimeridian
    return ("Multi" if has_parts else "") + _GEOMETRY_TYPES[dimensions.pop()]


def _make_qgis_style(layer: Layer, geometry_type: str) -> str:
    """QML that colours the shapes by a field. Those without one are grey."""
    colours = {feature.properties[layer.style_field]: feature.colour for feature in layer.features}
    colours.pop("", None)
    categories = [*colours.items(), ("", _UNGROUPED_COLOUR)]
    return text.load_template("layer-style.qml").render(
        field=layer.style_field,
        geometry_type=geometry_type.removeprefix("Multi"),
        categories=[(group, text.parse_colour(colour)) for group, colour in categories],
        fill_alpha=round(255 * layer.fill_opacity),
    )


def write_geojson(layer: Layer, path: Path) -> None:
    """Write a layer as in RFC 7946. Bytes become base64."""
    _require_lon_lat(layer.grids, "GeoJSON")
    features = [
        {
            "type": "Feature",
            **({"id": feature.id} if feature.id else {}),
            "geometry": None if shape is None else msgspec.Raw(shapely.to_geojson(shape)),
            "properties": feature.properties,
        }
        for feature, shape in zip(layer.features, _project_to_lon_lat(layer), strict=True)
    ]
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))


def write_kmz(layer: Layer, path: Path) -> None:
    """Write a layer as zipped KML, with the files that its balloons show."""
    assert layer.make_placemark
    _require_lon_lat(layer.grids, "KMZ")
    folders: dict[tuple[str, bool], list[tuple[Feature, Placemark, shapely.Geometry | None]]] = defaultdict(list)
    files: dict[str, bytes] = {}
    for feature, shape in zip(layer.features, _project_to_lon_lat(layer), strict=True):
        placemark = layer.make_placemark(feature)
        folders[placemark.folder, placemark.is_visible].append((feature, placemark, shape))
        files.update(placemark.files)
    document = text.load_template("layer.kml").stream(
        name=path.stem,
        folders=folders,
        colours=dict.fromkeys(feature.colour for feature in layer.features),
        fill_alpha=round(255 * layer.fill_opacity),
        text_fields=layer.plain_fields,
        format_polygons=_format_kml_polygons,
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("doc.kml", "w") as file:
            document.dump(file, "utf-8")
        for name, content in files.items():
            archive.writestr(name, content)


def _format_kml_polygons(shape: shapely.Geometry | None) -> list[list[str]]:
    """For each part, the coordinates of its outer ring and then of its holes."""

    def format_ring(ring: shapely.LinearRing) -> str:
        return " ".join(f"{lon:.9f},{lat:.9f}" for lon, lat in shapely.get_coordinates(ring).tolist())

    return [[format_ring(ring) for ring in shapely.get_rings(part)] for part in shapely.get_parts(shape)]


def write_csv(layer: Layer, path: Path) -> None:
    """Write a row for each feature, with its outline as WKT: in longitude and latitude, if its site has them."""
    names = layer.plain_fields
    rows = (
        [*(feature.properties[name] for name in names), _format_short_wkt(lon_lat or feature.shape)]
        for feature, lon_lat in zip(layer.features, _project_to_lon_lat(layer), strict=True)
    )
    text.write_csv(path, chain([[*names, "WKT"]], rows))


def _format_short_wkt(shape: shapely.Geometry | None) -> str:
    """Simplify a shape until it fits a cell. If its holes and parts are too many for that, the smallest go."""
    if shape is None:
        return ""
    tolerance, short = shape.length * _FIRST_TOLERANCE, shape
    while len(wkt := shapely.to_wkt(short, rounding_precision=8)) > _MAX_CELL_LETTERS:
        short = _remove_specks(shape, tolerance).simplify(tolerance)
        tolerance *= 2
    return wkt


def _remove_specks(shape: shapely.Geometry, tolerance: float) -> shapely.Geometry:
    """Points and lines that are too many for any tolerance give way to the polygon round them."""
    if not shape.area:
        return shape if 0 < tolerance < shape.length else shape.minimum_rotated_rectangle
    parts, min_area = shapely.get_parts(shape), tolerance**2
    kept = [part for part in parts if part.area >= min_area] or [max(parts, key=shapely.area)]
    return shapely.MultiPolygon(
        [(part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= min_area]) for part in kept]
    )


# Choosing a format


class VectorFormat(NamedTuple):
    write: Callable[[Layer, Path], None]
    is_in_lon_lat: bool = False
    """Whether it knows no other coordinates."""
    has_layers: bool = False

    def name_layers(self, name: str) -> list[str]:
        """What writing a layer replaces within the file. With none, it replaces the file."""
        return [name] if self.has_layers else []


VECTOR_FORMATS = {
    ".gpkg": VectorFormat(write_geopackage, has_layers=True),
    ".shp": VectorFormat(write_shapefile),
    ".geojson": VectorFormat(write_geojson, is_in_lon_lat=True),
    ".json": VectorFormat(write_geojson, is_in_lon_lat=True),
    ".kmz": VectorFormat(write_kmz, is_in_lon_lat=True),
    ".csv": VectorFormat(write_csv),
}


def check_format(path: Path, grids: Sequence[Grid]) -> VectorFormat:
    """The format that a file's suffix names, if it can hold shapes of these grids."""
    suffix = path.suffix.lower()
    if (chosen := VECTOR_FORMATS.get(suffix)) is None:
        raise Error(f"{path.name} names no format for shapes. End the name in one of: {', '.join(VECTOR_FORMATS)}.")
    if chosen.is_in_lon_lat:
        _require_lon_lat(grids, f"A {suffix} file")
    return chosen


# Coordinates


def needs_lon_lat(grids: Sequence[Grid]) -> bool:
    """Whether even a GeoPackage of these sites is in longitude and latitude."""
    return _need_lon_lat({grid.crs for grid in grids})


def _need_lon_lat(systems: Collection[str | None]) -> bool:
    return not _are_one_crs(systems) and any(map(_is_on_earth, systems))


def _is_on_earth(crs: str | None) -> bool:
    return crs is not None and find_transformer(crs, LON_LAT) is not None


def _are_one_crs(systems: Collection[str | None]) -> bool:
    """One CRS may be spelt in several ways."""
    parsed = [parse_crs(crs) for crs in systems if crs]
    return len(parsed) == len(systems) > 0 and all(crs == parsed[0] for crs in parsed)


def _require_lon_lat(grids: Sequence[Grid], format_name: str) -> None:
    if not any(grid.on_earth for grid in grids):
        raise Error(
            f"{format_name} needs longitude and latitude, and this imagery has no place on the Earth. "
            "Write a .gpkg instead."
        )


def _project_to_lon_lat(layer: Layer) -> Array:
    """Each feature's shape, or None where its site has no place on the Earth."""
    shapes = np.array([feature.shape for feature in layer.features], object)
    own_crs = np.array([feature.crs for feature in layer.features], object)
    projected = np.full(len(shapes), None, object)
    for crs in filter(_is_on_earth, layer.systems):
        if (in_crs := (own_crs == crs) & shapely.is_geometry(shapes)).any():
            projected[in_crs] = to_lon_lat(shapes[in_crs], crs)
    return projected

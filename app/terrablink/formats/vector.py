"""Polygons with properties, written as GeoPackage, GeoJSON or KMZ. The cues and the maps both go through here."""

import zipfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.formats import geopackage
from terrablink.formats.text import load_template, parse_colour
from terrablink.imagery.footprints import to_lon_lat
from terrablink.imagery.grid import Grid, parse_crs

_COLUMN_DTYPES: dict[type, Any] = {str: object, int: np.int64, float: np.float64, date: "datetime64[D]"}
_UNGROUPED_COLOUR = "#9aa4b0"
_WGS_84 = "EPSG:4326"  # every GeoPackage knows it by this code


@dataclass(frozen=True)
class Feature:
    shape: shapely.Geometry | None
    """A polygon or several, if it has a place."""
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
    """Of all the sites that it is about. If only some lie on the Earth, the others' features have no geometry."""
    fields: Mapping[str, type]
    """Each is `str`, `int`, `float`, `date` or `bytes`."""
    features: Sequence[Feature]
    make_placemark: Callable[[Feature], Placemark] | None
    """None for a layer that is not written as KMZ."""
    fill_opacity: float
    is_multipart: bool
    """Whether a GeoPackage holds its shapes as multipolygons."""
    style_field: str = "group"
    """The field by which QGIS colours it."""


def write_geopackage(layer: Layer, path: Path) -> None:
    """Add or replace a layer, with a QGIS style. It is in the sites' CRS if they share one. Bytes become blobs."""
    values = {name: [feature.properties[name] for feature in layer.features] for name in layer.fields}
    columns = {
        name: np.array(values[name], _COLUMN_DTYPES[kind]) for name, kind in layer.fields.items() if kind is not bytes
    }
    blobs = {name: values[name] for name, kind in layer.fields.items() if kind is bytes}
    crs: str | None
    if needs_lon_lat(layer.grids):
        crs, shapes = _WGS_84, _project_to_lon_lat(layer)
    else:
        crs = layer.grids[0].crs if _share_crs(layer.grids) else None
        shapes = shapely.orient_polygons(np.array([feature.shape for feature in layer.features], object))
    is_multipart = layer.is_multipart or (shapely.get_num_geometries(shapes) > 1).any()  # as at the antimeridian
    geopackage.write_layer(path, layer.name, shapes, "MultiPolygon" if is_multipart else "Polygon", crs, columns, blobs)
    geopackage.write_style(path, layer.name, _make_qgis_style(layer))


def _make_qgis_style(layer: Layer) -> str:
    """QML that colours the polygons by a field. Those without one are grey."""
    colours = {feature.properties[layer.style_field]: feature.colour for feature in layer.features}
    colours.pop("", None)
    categories = [*colours.items(), ("", _UNGROUPED_COLOUR)]
    return load_template("layer-style.qml").render(
        field=layer.style_field,
        categories=[(group, parse_colour(colour)) for group, colour in categories],
        fill_alpha=round(255 * layer.fill_opacity),
    )


def write_geojson(layer: Layer, path: Path) -> None:
    """Write a layer as in RFC 7946. Bytes become base64."""
    require_lon_lat(layer.grids, "GeoJSON")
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
    require_lon_lat(layer.grids, "KMZ")
    folders: dict[tuple[str, bool], list[tuple[Feature, Placemark, shapely.Geometry | None]]] = defaultdict(list)
    files: dict[str, bytes] = {}
    for feature, shape in zip(layer.features, _project_to_lon_lat(layer), strict=True):
        placemark = layer.make_placemark(feature)
        folders[placemark.folder, placemark.is_visible].append((feature, placemark, shape))
        files.update(placemark.files)
    document = load_template("layer.kml").stream(
        name=path.stem,
        folders=folders,
        colours=dict.fromkeys(feature.colour for feature in layer.features),
        fill_alpha=round(255 * layer.fill_opacity),
        text_fields=[name for name, kind in layer.fields.items() if kind is not bytes],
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


def needs_lon_lat(grids: Sequence[Grid]) -> bool:
    """Whether even a GeoPackage of these sites is in longitude and latitude."""
    return not _share_crs(grids) and any(grid.on_earth for grid in grids)


def _share_crs(grids: Sequence[Grid]) -> bool:
    """One CRS may be spelt in several ways."""
    first, *others = (crs and parse_crs(crs) for crs in {grid.crs for grid in grids})
    return all(first and other and first == other for other in others)


def require_lon_lat(grids: Sequence[Grid], format_name: str) -> None:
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
    for crs in {grid.crs for grid in layer.grids if grid.on_earth}:
        if (in_crs := (own_crs == crs) & shapely.is_geometry(shapes)).any():
            projected[in_crs] = to_lon_lat(shapes[in_crs], crs)
    return projected

"""Reading the user's vector files, and moving shapes between a CRS and a grid's pixels."""

import json
import re
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.files import read_text, writing
from terrablink.imagery.grid import Grid
from terrablink.imagery.raster.servers import vectors_offline

_JSON_SUFFIXES = (".geojson", ".json")
TEXT_SUFFIXES = (*_JSON_SUFFIXES, ".geojsonl", ".geojsons", ".kml", ".gml", ".gpx", ".csv", ".tsv")
_SIDE_SUFFIXES = (".prj", ".csvt", ".xsd", ".gfs")
_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_STYLE_COLUMNS = ("f_table_name", "styleQML", "useAsDefault")
_MIN_SEGMENTS = 64  # of an outline, since long edges bend in another projection


class VectorLayer(NamedTuple):
    name: str
    shapes: Array
    crs: str | None
    columns: dict[str, Any]
    faults: dict[int, str]
    """What is wrong with the features that are left empty, by their number from 1."""
    shapeless: list[int]
    """The numbers of the features whose geometry was given, but makes no sense."""


class VectorSource(NamedTuple):
    """An open file, with the faults that GDAL would pass over in silence."""

    address: str
    """What GDAL opens."""
    encoding: str | None
    """That of a text file's copy. Without it, pyogrio would read a CSV in the locale's."""
    faults: dict[int, str]
    with_geometry: list[int]
    """The numbers of a GeoJSON file's features that have a geometry."""


@contextmanager
def open_vector_file(path: Path) -> Iterator[VectorSource]:
    """Within the block pyogrio stays off the network, and its failures become messages."""
    from pyogrio.errors import DataLayerError, DataSourceError  # its own GDAL takes a while to load

    if not path.exists():
        raise Error(f"{path} does not exist. Check the path.")
    text = read_text(path) if path.suffix.lower() in TEXT_SUFFIXES else None
    faults: dict[int, str] = {}
    with_geometry: list[int] = []
    if text is not None and path.suffix.lower() in _JSON_SUFFIXES:
        text, faults, with_geometry = _check_geojson(text, path.name)
    try:
        with vectors_offline(), _copy_as_utf8(path, text) as file, warnings.catch_warnings(action="ignore"):
            yield VectorSource(_find_address(file), None if text is None else "UTF-8", faults, with_geometry)
    except (DataSourceError, DataLayerError, UnicodeDecodeError, zipfile.BadZipFile) as error:
        is_shapefile = path.suffix.lower() == ".shp"
        advice = "Keep its .shx and .dbf beside it." if is_shapefile else "Use GeoPackage, GeoJSON, KML or a shapefile."
        raise Error(f"{path.name} is not a vector file that can be read. {advice}") from error


def _find_address(path: Path) -> str:
    """GDAL looks only for shapefiles at the top of a zip, and people zip folders."""
    if path.suffix.lower() != ".zip":
        return str(path)
    with zipfile.ZipFile(path) as archive:
        members = [PurePosixPath(name) for name in archive.namelist() if not name.startswith("__MACOSX")]
    folders = {member.parent for member in members if member.suffix.lower() == ".shp"}
    found = folders or {member for member in members if member.suffix.lower() in (".gpkg", ".gdb", ".geojson", ".kml")}
    if len(found) > 1:
        raise Error(f"{path.name} holds several vector files. Unzip it, and give one of them.")
    return f"/vsizip/{{{path}}}/{PurePosixPath(*found)}".removesuffix("/.")


def read_layers(path: Path) -> list[VectorLayer]:
    """Every layer of a file, whole."""
    import pyogrio

    layers = []
    with open_vector_file(path) as source:
        for name, _ in pyogrio.list_layers(source.address):
            meta, _, wkb, fields = pyogrio.raw.read(
                source.address, layer=name, encoding=source.encoding, force_2d=True, datetime_as_string=True
            )
            shapes = np.array([]) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
            shapeless = [
                number for number in source.with_geometry if number > len(shapes) or shapes[number - 1] is None
            ]
            columns = dict(zip(meta["fields"], fields, strict=True))
            layers.append(VectorLayer(name, shapes, meta["crs"], columns, source.faults, shapeless))
    return layers


@contextmanager
def _copy_as_utf8(path: Path, text: str | None) -> Iterator[Path]:
    """A text file's copy in the one encoding that GDAL reads. Any other file as it is."""
    if text is None:
        yield path
        return
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(_XML_DECLARATION.sub("", text).encode(errors="replace"))
        for side_file in filter(Path.is_file, map(path.with_suffix, _SIDE_SUFFIXES)):
            shutil.copyfile(side_file, copy.with_name(side_file.name))
        yield copy


def _check_geojson(text: str, name: str) -> tuple[str, dict[int, str], list[int]]:
    """The text, the faults of its features, and the numbers of those with a geometry.

    GDAL drops a feature of the wrong type silently. An empty one in its place keeps the others' numbers.
    """
    try:
        data = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise Error(f"{name} is not valid JSON ({error}). Mend it there, or save it again.") from error
    features = data.get("features") if isinstance(data, dict) else None
    if not isinstance(features, list) or str(data.get("type")).lower() != "featurecollection":
        return text, {}, []
    faults = {}
    for at, feature in enumerate(features):
        kind = feature.get("type") if isinstance(feature, dict) else None
        if kind != "Feature":
            faults[at + 1] = f'its type is {json.dumps(kind, ensure_ascii=False)}, not "Feature"'
            features[at] = {"type": "Feature", "geometry": None, "properties": {}}
        elif "id" in feature and isinstance(feature.get("properties"), dict):
            feature["properties"].setdefault("id", feature["id"])  # GDAL makes no field of a number there
    with_geometry = [number for number, feature in enumerate(features, 1) if feature.get("geometry")]
    return json.dumps(data, ensure_ascii=False), faults, with_geometry


def read_category_colours(path: Path, layer: str | None) -> tuple[str, dict[str, str]]:
    """The field by which a GeoPackage's QGIS style colours a layer, and each value's "#rrggbb". Empty without one."""
    import pyogrio

    if path.suffix.lower() != ".gpkg":
        return "", {}
    with suppress(Error, KeyError, ValueError, ElementTree.ParseError), open_vector_file(path) as source:
        meta, _, _, fields = pyogrio.raw.read(source.address, "layer_styles", read_geometry=False)
        styles = dict(zip(meta["fields"], fields, strict=True))
        for table, qml, is_default in zip(*map(styles.__getitem__, _STYLE_COLUMNS), strict=True):
            if is_default and layer in (None, table):
                return _parse_categories(ElementTree.fromstring(str(qml)))
    return "", {}


def _parse_categories(qml: ElementTree.Element) -> tuple[str, dict[str, str]]:
    if (renderer := qml.find("renderer-v2[@type='categorizedSymbol']")) is None:
        return "", {}
    by_symbol = {}
    for symbol in renderer.iterfind("symbols/symbol"):
        for option in symbol.iterfind("layer/Option/Option"):
            if option.get("name") in ("color", "line_color"):
                by_symbol[symbol.attrib["name"]] = "#" + bytes(map(int, option.attrib["value"].split(",")[:3])).hex()
    categories = renderer.iterfind("categories/category")
    return renderer.attrib["attr"], {one.attrib["value"]: by_symbol[one.attrib["symbol"]] for one in categories}


def guess_name_field(layer: VectorLayer) -> str:
    """A field like "name", or else the first that holds text. Empty if none does."""
    texts = [name for name, values in layer.columns.items() if any(isinstance(v, str) and v for v in values)]
    return min(texts, key=lambda name: (name.lower() != "name", "name" not in name.lower()), default="")


def to_name(value: object) -> str:
    """A field's value as one line of text. Empty if it is missing."""
    missing = value is None or (isinstance(value, float) and np.isnan(value))
    return "" if missing else " ".join(str(value).split())


def to_pixels(shapes: Any, crs: str | None, grid: Grid) -> Any:
    """A shape, or an array of them, from `crs` to the grid's columns and rows."""
    return shapely.transform(shapes, lambda points: np.c_[grid.to_pixel(points[:, 0], points[:, 1], crs)])


def to_map(shapes_px: Any, grid: Grid, crs: str | None = None) -> Any:
    """The inverse of `to_pixels`. Without `crs`, it is to the grid's own."""
    return shapely.transform(shapes_px, lambda points: np.c_[grid.to_xy(points[:, 0], points[:, 1], crs)])


def check_polygon(outline: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """A polygon that a user gave in the grid's CRS, in two dimensions, and mended if it is not valid."""
    if not isinstance(outline, shapely.Polygon | shapely.MultiPolygon):
        raise Error("Only a polygon can be an outline. Draw one of three corners or more.")
    if not np.isfinite(shapely.get_coordinates(outline)).all():
        raise Error("A place is two finite numbers, x and y. Give them in the project's CRS.")
    flat = shapely.force_2d(outline)
    valid = flat if flat.is_valid else shapely.make_valid(flat, method="structure", keep_collapsed=False)
    if not (valid.area and shapely.clip_by_rect(to_pixels(valid, None, grid), *grid.box.bounds).area):
        raise Error("That polygon covers none of the imagery. Give its corners in the project's CRS.")
    return valid


def require_every_shape(layer: VectorLayer, name: str) -> None:
    """An area with a part missing would be searched as if it were whole."""
    if faults := layer.faults | dict.fromkeys(layer.shapeless, "its geometry has no valid type and coordinates"):
        first = min(faults)
        raise Error(f"{name}, feature {first}, cannot be read: {faults[first]}. Mend or remove it.")


def place_area(area: shapely.Geometry, crs: str | None, grid: Grid) -> shapely.Geometry:
    """In the grid's pixels, without any part that its projection does not reach."""
    parts = (_place_shape(part, crs, grid) for part in shapely.get_parts(area))
    return shapely.union_all([shapely.make_valid(part) for part in parts if part is not None])


def _place_shape(shape: shapely.Geometry, crs: str | None, grid: Grid) -> shapely.Geometry | None:
    """None where the grid's projection does not reach."""
    dense = shapely.segmentize(shape, shape.length / _MIN_SEGMENTS) if shape.length else shape
    points = shapely.get_coordinates(dense)
    points_px = np.c_[grid.to_pixel(points[:, 0], points[:, 1], crs)]
    return shapely.set_coordinates(dense, points_px) if np.isfinite(points_px).all() else None

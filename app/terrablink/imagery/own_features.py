"""The analyst's own features, such as footprints, roads or wells: reading them, and placing them on the sites."""

import base64
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import LON_LAT, Grid, parse_crs, wrap_longitude

MAX_FEATURES = 100_000
"""Of a larger file, only those near the imagery are read, and no more than this many may be."""
MAX_TEXT_BYTES = 100 << 20
"""A text format has no index, and is read whole."""

FieldValue = str | int | float | bool | date | None

_WKT_COLUMNS = ("wkt", "geometry", "geom", "the_geom")
_CSV_OPTIONS = {
    "X_POSSIBLE_NAMES": "x,lon,lng,long,longitude,easting,col,column",
    "Y_POSSIBLE_NAMES": "y,lat,latitude,northing,row",
    "GEOM_POSSIBLE_NAMES": ",".join(_WKT_COLUMNS),
    "EMPTY_STRING_AS_NULL": "YES",
}
_KML_DISPLAY_FIELDS = {"altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon"}
_TYPES: dict[str, type] = {"OFTInteger": int, "OFTInteger64": int, "OFTReal": float, "OFTDate": date}
_EXACT_IN_A_FLOAT = 2**53
_LATTICE_STEPS = 9
_BOX_SLACK = 1.1  # a grid's edge may bulge between the points of its lattice
_REACH_DEGREES, _REACH_UNITS = 15, 1_500_000  # further from a grid, its projection may fold or fail
_SEGMENTS_PER_SITE, _MAX_SEGMENTS = 32, 1000  # long edges bend in another projection


class PlacedFeatures(NamedTuple):
    """The features that reach one site. They are whole, but for any that is as wide as a continent."""

    positions: Array
    """Among the file's `shapes`, ascending."""
    shapes: Array
    """In the site's CRS. If that is the file's, they are the file's to the last digit."""
    shapes_px: Array
    shares: Array
    """How much of each one's area, length or points is here."""


@dataclass(frozen=True)
class OwnFeatures:
    """One layer of a vector file, in the file's order."""

    name: str
    """The file's."""
    crs: str | None
    """None for coordinates that are each site's own."""
    shapes: Array
    """Valid, and in two dimensions. None for a feature that has no usable geometry."""
    fields: dict[str, type]
    """Each is `str`, `int`, `float`, `bool` or `date`."""
    rows: list[dict[str, FieldValue]]
    """Each feature's value of every field. A null is None."""
    total: int
    """How many features the layer has. It is more than are here if only those near the imagery were read."""
    notes: tuple[str, ...] = ()
    """Sentences for the user, on what was assumed or mended."""
    skipped: tuple[int, ...] = ()
    """If only some were read: for each, how many of the features before it were not."""

    def locate_in_file(self, position: int) -> int:
        return position + (self.skipped[position] if self.skipped else 0)

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def place(self, grid: Grid, margin_px: int = 0) -> PlacedFeatures:
        """Those that reach a grid, or a margin round it. A polygon that only touches its edge does not."""
        boxes = find_boxes(grid, self.crs, margin_px)
        positions = np.unique(self._index.query(boxes)[1])
        shapes, shares = _cut_to_reach(self.shapes[positions], boxes, self.crs or grid.crs)
        is_same_crs = not (self.crs and grid.crs) or parse_crs(self.crs).equals(grid.crs, ignore_axis_order=True)
        if len(shapes) and not is_same_crs:
            site_length = boxes[0].length * sum(grid.box.shape) / sum(grid.box.grow(margin_px).shape)
            longest = np.maximum(site_length / _SEGMENTS_PER_SITE, shapely.length(shapes) / _MAX_SEGMENTS)
            shapes = shapely.segmentize(shapes, longest)
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        points_px = np.c_[grid.to_pixel(points[:, 0], points[:, 1], None if is_same_crs else self.crs)]
        is_lost = np.bincount(owner, ~np.isfinite(points_px).all(axis=1), len(shapes)) > 0
        shapes_px = shapely.set_coordinates(shapes.copy(), np.nan_to_num(points_px))
        shapes_px[is_lost] = None
        shapes_px = _mend(shapes_px)

        whole = shapely.box(*grid.box.grow(margin_px).bounds)
        only_touches = shapely.touches(shapes_px, whole) & (shapely.area(shapes_px) > 0)
        reaches = shapely.intersects(shapes_px, whole) & ~only_touches
        on_map = vectors.to_map(shapes_px, grid)
        # Across the antimeridian, a grid's longitudes may be a turn away from the file's.
        is_kept = is_same_crs & (abs(shapely.bounds(on_map) - shapely.bounds(shapes)) < 180).all(axis=1)
        on_map = _mend(np.where(is_kept, shapes, on_map)[reaches])
        return PlacedFeatures(positions[reaches], on_map, shapes_px[reaches], shares[reaches])

    def reaches(self, grids: Sequence[Grid]) -> bool:
        return any(len(self.place(grid).positions) for grid in grids)


def find_boxes(grid: Grid, crs: str | None, margin_px: int = 0) -> Array:
    """Boxes in `crs` that hold a grid: in degrees one for each turn of the Earth, and none if it has no place there."""
    wide = grid.crop(grid.box.grow(margin_px))
    x, y = wide.to_xy(*wide.lattice(_LATTICE_STEPS), crs)
    if not (reached := np.isfinite(x + y)).any() or (crs and not grid.is_georeferenced):
        return np.empty(0, object)
    x, y = x[reached], y[reached]
    in_degrees = (own := crs or grid.crs) and parse_crs(own).is_geographic
    if in_degrees:
        x = wrap_longitude(x, x[len(x) // 2])
    box = affinity.scale(shapely.box(x.min(), y.min(), x.max(), y.max()), _BOX_SLACK, _BOX_SLACK)
    return np.array([affinity.translate(box, turn) for turn in ((0, -360, 360) if in_degrees else (0,))], object)


def _cut_to_reach(shapes: Array, boxes: Array, crs: str | None) -> tuple[Array, Array]:
    """Without their parts that lie very far from some boxes, and the share of each that is left."""
    shapes, shares = shapes.copy(), np.ones(len(shapes))
    if crs and len(shapes):
        in_degrees = parse_crs(crs).is_geographic
        reach = shapely.union_all(shapely.buffer(boxes, _REACH_DEGREES if in_degrees else _REACH_UNITS, quad_segs=2))
        shapely.prepare(reach)
        wide = np.flatnonzero(~shapely.covers(reach, shapes))
        # One whose corners are all near only seems wide, since it crosses the antimeridian.
        for at in wide[~shapely.covers(reach, shapely.extract_unique_points(shapes[wide]))]:
            whole, shapes[at] = shapes[at], shapes[at] & reach
            size = partial(_measure_size, dimension=shapely.get_dimensions(whole), in_degrees=in_degrees)
            shares[at] = size(shapes[at]) / size(whole) or 1
    return shapes, shares


def _measure_size(shape: shapely.Geometry, dimension: int, *, in_degrees: bool) -> float:
    """Its number of points, its length or its area, in any unit. Edges in degrees are straight as a map draws them."""
    if dimension == 0:
        return float(shapely.get_num_coordinates(shape))
    if not in_degrees:
        return shape.length if dimension == 1 else shape.area
    dense = shape.segmentize(1)
    if dimension == 1:
        return float(pyproj.Geod(ellps="WGS84").geometry_length(dense))
    return shapely.transform(dense, lambda points: np.c_[points[:, 0], np.sin(np.radians(points[:, 1]))]).area


def _mend(shapes: Array) -> Array:
    """Valid shapes, and None for empty ones. A ring that crosses itself keeps all the ground within it."""
    mended = shapes.copy()
    broken = shapely.is_geometry(mended) & ~shapely.is_valid(mended)
    mended[broken] = shapely.make_valid(mended[broken], method="structure")
    mended[shapely.is_empty(mended)] = None
    return mended


def list_layers(path: Path) -> list[str]:
    """The names of the layers among which `read_own_features` would ask for a choice. Empty if it needs none."""
    if path.suffix.lower() in (*vectors.TEXT_SUFFIXES, ".kmz") and path.suffix.lower() not in (".gml", ".gpx"):
        return []
    with vectors.open_vector_file(path) as source:
        names = list(_describe_layers(source, path))
    return names if len(names) > 1 else []


def read_own_features(path: Path, grids: Mapping[str, Grid], layer: str | None = None) -> OwnFeatures:
    """A layer, of which some features must lie on one of the sites' grids. KML's folders count as one layer.

    With no CRS its coordinates are the imagery's, or else longitude and latitude if that puts them on the imagery.
    """
    if path.suffix.lower() in vectors.TEXT_SUFFIXES and path.is_file() and path.stat().st_size > MAX_TEXT_BYTES:
        raise Error(
            f"{path.name} is past the limit of {MAX_TEXT_BYTES >> 20} MB for a text format. "
            "Save it as a GeoPackage, which may be of any size."
        )
    with vectors.open_vector_file(path) as source:
        reader = _LayerReader(source, path, layer)
        for crs, note in _list_likely_systems(reader, grids):
            features = reader.read(crs, [box for grid in grids.values() for box in find_boxes(grid, crs)])
            if features.reaches(list(grids.values())):
                return replace(features, notes=(*filter(None, [note]), *features.notes))
        raise _explain_miss(reader, grids)


def _describe_layers(source: vectors.VectorSource, path: Path) -> dict[str, dict[str, Any]]:
    """What pyogrio says of each layer that has features with a geometry."""
    import pyogrio  # its own GDAL takes a while to load

    options = _open_options(path)
    described = {
        name: pyogrio.read_info(
            source.address, layer=name, encoding=source.encoding, force_feature_count=True, **options
        )
        for name, _ in pyogrio.list_layers(source.address)
    }
    return {name: info for name, info in described.items() if info["geometry_type"] and info["features"]}


def _open_options(path: Path) -> dict[str, str]:
    return _CSV_OPTIONS if path.suffix.lower() in (".csv", ".tsv") else {}


class _LayerReader:
    """Reads the chosen layer of an open file."""

    def __init__(self, source: vectors.VectorSource, path: Path, name: str | None) -> None:
        self._source, self.name, self._options = source, path.name, _open_options(path)
        layers = _describe_layers(source, path)
        if not layers:
            advice = "Its first line must name lon and lat, x and y, or WKT." if self._options else "Give another file."
            raise Error(f"{path.name} holds no feature that has a place. {advice}")
        if name is not None and name not in layers:
            raise Error(f"{path.name} has no layer {name!r} of features. Choose from: {', '.join(layers)}.")
        self._layers = layers if name is None else {name: layers[name]}
        first = next(iter(self._layers.values()))
        self._is_kml = first["driver"] in ("KML", "LIBKML")
        if len(self._layers) > 1 and not self._is_kml:
            raise Error(f"{path.name} has several layers: {', '.join(layers)}. Choose one, with --layer or layer=.")
        self.total = sum(info["features"] for info in self._layers.values())
        self.crs: str | None = first["crs"]
        if self.crs and (parse_crs(self.crs).is_engineering or parse_crs(self.crs).name.startswith("Undefined")):
            self.crs = None  # as a GeoPackage says that it has none

    @cached_property
    def first_features(self) -> OwnFeatures:
        return self._read(self.crs, max_features=MAX_FEATURES)

    def read(self, crs: str | None, boxes: Sequence[shapely.Geometry]) -> OwnFeatures:
        """All its features or, if there are too many, those in some boxes."""
        if self.total <= MAX_FEATURES or not boxes:
            return replace(self.first_features, crs=crs)
        return self._read(crs, mask=shapely.union_all(boxes), max_features=MAX_FEATURES + 1)

    def _read(self, crs: str | None, **which: Any) -> OwnFeatures:
        fields: dict[str, type] = {}
        rows: list[dict[str, FieldValue]] = []
        wkb: list[bytes | None] = []
        keys: dict[str, Array] = {}
        for layer in self._layers:
            keys[layer], own_wkb, own_fields, columns = self._read_layer(layer, which)
            fields |= {name: kind if fields.get(name, kind) is kind else str for name, kind in own_fields.items()}
            rows += [{name: values[at] for name, values in columns.items()} for at in range(len(own_wkb))]
            wkb += list(own_wkb)
        skipped: tuple[int, ...] = ()
        if "mask" in which:
            order, skipped = self._find_file_order(keys)
            rows, wkb = [rows[at] for at in order], [wkb[at] for at in order]
        if self._is_kml:
            used = {name for row in rows for name, value in row.items() if value is not None} - _KML_DISPLAY_FIELDS
            fields = {name: kind for name, kind in fields.items() if name in used}
            rows = [{name: _to_value(row.get(name), kind) for name, kind in fields.items()} for row in rows]
        with np.errstate(invalid="ignore"):
            shapes = shapely.from_wkb(np.array(wkb, object), on_invalid="fix")
        points, owner = shapely.get_coordinates(shapes, return_index=True)
        shapes[owner[~np.isfinite(points).all(axis=1)]] = None
        mended = int((shapely.is_geometry(shapes) & ~shapely.is_valid(shapes)).sum())
        note = f"{mended:,} had an invalid shape, such as a ring that crosses itself, which was mended."
        return OwnFeatures(self.name, crs, _mend(shapes), fields, rows, self.total, (note,) if mended else (), skipped)

    def _find_file_order(self, keys: Mapping[str, Array]) -> tuple[list[int], tuple[int, ...]]:
        """Of features that a spatial index gave, by their layers' keys: their order in the file, and `skipped`."""
        import pyogrio

        if sum(map(len, keys.values())) > MAX_FEATURES:
            raise Error(
                f"{self.name} has more features at the imagery than the limit of {MAX_FEATURES:,}. "
                "Keep those that you need, or give one district at a time."
            )
        numbers, start = [], 0
        for layer, own in keys.items():
            options = self._options | {"columns": [], "return_fids": True, "read_geometry": False}
            all_keys = pyogrio.raw.read(self._source.address, layer, self._source.encoding, **options)[1]
            ascending = np.argsort(all_keys)
            numbers += (start + ascending[np.searchsorted(all_keys, own, sorter=ascending)]).tolist()
            start += len(all_keys)
        return np.argsort(numbers).tolist(), tuple(number - at for at, number in enumerate(sorted(numbers)))

    def _read_layer(
        self, layer: str, which: dict[str, Any]
    ) -> tuple[Array, Array, dict[str, type], dict[str, list[Any]]]:
        """The features' keys, their shapes as WKB, the fields' types, and their values."""
        import pyogrio

        def read(**more: Any) -> Any:
            options = self._options | which | more
            return pyogrio.raw.read(self._source.address, layer, self._source.encoding, force_2d=True, **options)

        meta, keys, wkb, arrays = read(datetime_as_string=True, return_fids=True)
        fields: dict[str, type] = {}
        columns: dict[str, list[Any]] = {}
        # A GeoPackage's key is no field to GDAL, but one that has been given a name is the user's.
        if (key_name := self._layers[layer]["fid_column"]) not in ("", "fid", *meta["fields"]):
            fields[key_name], columns[key_name] = int, keys.tolist()
        for name, ogr_type, dtype, array in zip(meta["fields"], meta["ogr_types"], meta["dtypes"], arrays, strict=True):
            if self._options and name.lower() in _WKT_COLUMNS:
                continue
            fields[name] = kind = bool if dtype == "bool" else _TYPES.get(ogr_type, str)
            values = array.astype(str).astype(float).tolist() if array.dtype == np.float32 else array.tolist()
            if kind is int and array.dtype.kind == "f" and (abs(array) >= _EXACT_IN_A_FLOAT).any():
                # Whole numbers come as floats if any is null, and long ones lose their last digits.
                quoted = name.replace('"', '""')
                _, own_keys, _, (exact,) = read(columns=[name], where=f'"{quoted}" IS NOT NULL', return_fids=True)
                values = list(map(dict(zip(own_keys.tolist(), exact.tolist(), strict=True)).get, keys.tolist()))
            columns[name] = [_to_value(value, kind) for value in values]
        return keys, wkb, fields, columns


def _to_value(value: Any, kind: type) -> FieldValue:
    """What has no type of its own becomes text: a list as JSON, and bytes as base64."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if kind is date:
        return value if isinstance(value, date) else date.fromisoformat(value[:10])
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), ensure_ascii=False)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else kind(value)


def _list_likely_systems(reader: _LayerReader, grids: Mapping[str, Grid]) -> Iterator[tuple[str | None, str]]:
    """The CRSs in which a file's coordinates may be, likeliest first, each with what the user must be told of it."""
    if reader.crs:
        yield reader.crs, ""
        if not parse_crs(reader.crs).is_geographic or _fit_degrees(reader.first_features.shapes):
            return  # otherwise it is GeoJSON, which claims degrees whatever it holds
    elif any(grid.on_earth for grid in grids.values()) and _fit_degrees(reader.first_features.shapes):
        yield LON_LAT, "It has no CRS, so its coordinates were taken as longitude and latitude."
    systems = {grid.crs for grid in grids.values()}
    if len(grids) > 1 and (len(systems) > 1 or None in systems):
        raise Error(f"{reader.name} has no CRS, and the sites have none in common. Give it one, or name its site.")
    yield None, "" if None in systems else "It has no CRS, so its coordinates were taken to be in the imagery's."


def _fit_degrees(shapes: Array) -> bool:
    """Most points must, since one row may be mistyped."""
    fits = (abs(shapely.get_coordinates(shapes)) <= (360, 90)).all(axis=1)
    return bool(2 * fits.sum() >= len(fits))


def _explain_miss(reader: _LayerReader, grids: Mapping[str, Grid]) -> Error:
    """Why no feature lies on the imagery."""
    features, sites = reader.first_features, list(grids.values())
    if not shapely.is_geometry(features.shapes).any():
        return Error(f"{reader.name} holds no feature that has a place. Check that its coordinates are numbers.")
    if reader.crs and not any(grid.is_georeferenced for grid in sites):
        return Error(
            f"{reader.name} cannot be placed, because the imagery has no georeferencing. "
            "Give a file with no CRS, whose coordinates are columns and rows."
        )
    swapped = shapely.transform(features.shapes, lambda points: points[:, ::-1])
    if any(replace(features, shapes=swapped, crs=crs).reaches(sites) for crs in {reader.crs, reader.crs or LON_LAT}):
        cause = "It would if x and y were swapped. Put the longitude or the easting first."
    elif not any(grid.is_georeferenced for grid in sites):
        cause = "The imagery has no CRS, so give columns and rows, counted right and down from its top left corner."
    else:
        west, south, east, north = shapely.total_bounds(features.shapes)
        system = f"in {parse_crs(reader.crs).name}. Check its CRS" if reader.crs else "and it has no CRS. Give it one"
        cause = f"Its x runs from {west:.7g} to {east:.7g} and its y from {south:.7g} to {north:.7g}, {system}."
    return Error(f"No feature of {reader.name} lies on the imagery. {cause}")

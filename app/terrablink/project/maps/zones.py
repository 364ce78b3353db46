"""Reading the zones by which a map is totalled, such as districts or parcels, from a user's vector file."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.imagery.vectors import VectorLayer
from terrablink.mapping.area.totals import Zone

OUTSIDE_THE_ZONES = "(outside the zones)"

_SEGMENTS_PER_OUTLINE = 256  # long edges bend in another projection


class ZoneNames(NamedTuple):
    """One way to name a file's zones."""

    layer: str
    field: str
    """Empty if the layer has none, so that its zones are numbered."""
    example: str


def list_zone_names(path: Path) -> list[ZoneNames]:
    """Every way, layer by layer, and in each the likeliest first."""
    return [
        ZoneNames(layer.name, field, _to_name(layer.columns[field][0]) if field else "")
        for layer in _read_polygon_layers(path)
        for field in dict.fromkeys([_guess_name_field(layer), *layer.columns])
    ]


def read_zones(path: Path, grid: Grid, field: str | None = None, layer_name: str | None = None) -> list[Zone]:
    """One layer's polygons, named by `field`; or else by a field like "name", the first text field, or their number.

    Those of one name are one zone.
    """
    layer = _choose_layer(path, field, layer_name)
    _require_usable(layer, path.name, grid)
    names = layer.columns.get(field or _guess_name_field(layer), [None] * len(layer.shapes))
    shapes = defaultdict(list)
    for number, (shape, name) in enumerate(zip(layer.shapes, names, strict=True), 1):
        if shape is not None and shape.area:
            shapes[_to_name(name) or f"zone {number}"].append(_to_pixels(shape, layer.crs, grid))
    zones = [Zone(name, shapely.union_all(parts) if len(parts) > 1 else parts[0]) for name, parts in shapes.items()]
    if not any(zone.shape_px.intersects(shapely.box(*grid.box.bounds)) for zone in zones):
        raise Error(f"{path.name} holds no polygon that overlaps the imagery. Give zones of this place.")
    if lost := next((zone for zone in zones if zone.shape_px.is_empty), None):
        raise Error(f"The zone {lost.name} of {path.name} lies beyond the reach of the imagery's CRS. Leave it out.")
    return zones


def _read_polygon_layers(path: Path) -> list[VectorLayer]:
    layers = vectors.read_layers(path)
    usable = [layer for layer in layers if layer.faults or layer.shapeless or (shapely.area(layer.shapes) > 0).any()]
    if not usable:
        raise Error(f"{path.name} holds no polygon. Give a file of zones.")
    return usable


def _choose_layer(path: Path, field: str | None, name: str | None) -> VectorLayer:
    layers = _read_polygon_layers(path)
    if name is not None:
        known = ", ".join(layer.name for layer in layers)
        if not (layers := [layer for layer in layers if layer.name == name]):
            raise Error(f"{path.name} has no layer {name!r} of polygons. Choose from: {known}.")
    if field:
        known = ", ".join(dict.fromkeys(column for layer in layers for column in layer.columns)) or "none"
        if not (layers := [layer for layer in layers if field in layer.columns]):
            raise Error(f"{path.name} has no field {field!r}. Its fields are: {known}.")
    if len(layers) > 1:
        raise Error(
            f"{path.name} has several layers of zones: {', '.join(layer.name for layer in layers)}. "
            "Choose one with --zone-layer, or by a field of its own with --zone-field."
        )
    return layers[0]


def _require_usable(layer: VectorLayer, name: str, grid: Grid) -> None:
    if layer.crs and not grid.is_georeferenced:
        raise Error(f"{name} cannot be placed, because the imagery has no georeferencing.")
    if faulty := [*layer.faults, *layer.shapeless]:
        raise Error(f"{name}, feature {min(faulty)}, cannot be read, so its zone would be missing. Mend or remove it.")


def _guess_name_field(layer: VectorLayer) -> str:
    texts = [name for name, values in layer.columns.items() if any(isinstance(v, str) and v for v in values)]
    return min(texts, key=lambda name: (name.lower() != "name", "name" not in name.lower()), default="")


def _to_name(value: object) -> str:
    missing = value is None or (isinstance(value, float) and np.isnan(value))
    return "" if missing else " ".join(str(value).split())


def _to_pixels(shape: shapely.Geometry, crs: str | None, grid: Grid) -> shapely.Geometry:
    """Empty where the grid's projection does not reach."""
    points = shapely.get_coordinates(dense := shapely.segmentize(shape, shape.length / _SEGMENTS_PER_OUTLINE))
    points_px = np.c_[grid.to_pixel(points[:, 0], points[:, 1], crs)]
    if not np.isfinite(points_px).all():
        return shapely.Polygon()
    return shapely.make_valid(shapely.set_coordinates(dense, points_px), method="structure", keep_collapsed=False)

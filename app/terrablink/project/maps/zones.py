"""Reading the zones by which a map is totalled, such as districts or parcels, from a user's vector file."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid, parse_crs, wrap_longitude
from terrablink.imagery.vectors import VectorLayer, guess_name_field, to_name
from terrablink.mapping.area.neighbours import outline_grid
from terrablink.mapping.area.pixel_areas import PixelAreas

OUTSIDE_THE_ZONES = "(outside the zones)"

_SEGMENTS_PER_OUTLINE = 256  # long edges bend in another projection
_LATTICE_STEPS = 9
_BOX_SLACK = 1.1  # a grid's edge may bulge between the points of its lattice


class ZoneNames(NamedTuple):
    """One way to name a file's zones."""

    layer: str
    field: str
    """Empty if the layer has none, so that its zones are numbered."""
    example: str


def list_zone_names(path: Path) -> list[ZoneNames]:
    """Every way, layer by layer, and in each the likeliest first."""
    return [
        ZoneNames(layer.name, field, to_name(layer.columns[field][0]) if field else "")
        for layer in _read_polygon_layers(path)
        for field in dict.fromkeys([guess_name_field(layer), *layer.columns])
    ]


class Zones(NamedTuple):
    names: list[str]
    by_site: dict[str, dict[int, shapely.Geometry]]
    """The zones that may reach each site, by their numbers, in its pixels."""
    beyond_the_sites: Array
    """(zones, 2): the pixels and square metres of each that no site's grid covers."""


def read_zones(
    path: Path, areas: Mapping[str, PixelAreas], field: str | None = None, layer_name: str | None = None
) -> Zones:
    """One layer's polygons, named by `field`; or else by a field like "name", the first text field, or their number.

    Those of one name are one zone. `areas` has those of each site.
    """
    layer = _choose_layer(path, field, layer_name)
    grids = _choose_grids(layer, path.name, {site: of_site.grid for site, of_site in areas.items()})
    names, polygons, zone_of = _split_into_polygons(layer, field)
    near = _find_near_sites(polygons, layer.crs, grids)

    # A zone's polygons may lie in several countries, so each is placed at the sites near it alone.
    at_site: dict[tuple[int, str], list[int]] = defaultdict(list)
    for at, sites in enumerate(near):
        for site in sites:
            at_site[zone_of[at], site].append(at)
    by_site: dict[str, dict[int, shapely.Geometry]] = defaultdict(dict)
    beyond = np.zeros((len(names), 2))
    for (zone, site), members in at_site.items():
        grid = grids[site]
        by_site[site][zone] = shape_px = _to_pixels(polygons[members], layer.crs, grid)
        if own := [at for at in members if near[at][0] == site]:
            own_px = shape_px if own == members else _to_pixels(polygons[own], layer.crs, grid)
            others = {other for at in own for other in near[at][1:]}
            covered = [shapely.box(*grid.box.bounds), *(outline_grid(grid, grids[other]) for other in others)]
            if round((uncovered := own_px - shapely.union_all(covered)).area):
                beyond[zone] += uncovered.area, areas[site].of_shape(uncovered)
    zones = Zones(names, dict(by_site), beyond)
    _require_placed(zones, grids, path.name)
    return zones


def _split_into_polygons(layer: VectorLayer, field: str | None) -> tuple[list[str], Array, list[int]]:
    """The zones' names, their polygons with corners enough to bend, and the number of each polygon's zone."""
    values = layer.columns.get(field or guess_name_field(layer), [None] * len(layer.shapes))
    numbers: dict[str, int] = {}
    polygons, zone_of = [], []
    for feature, (shape, value) in enumerate(zip(layer.shapes, values, strict=True), 1):
        if shape is not None and shape.area:
            zone = numbers.setdefault(to_name(value) or f"zone {feature}", len(numbers))
            dense = shapely.segmentize(shape, shape.length / _SEGMENTS_PER_OUTLINE)
            parts = [part for part in shapely.get_parts(shapely.get_parts(dense)) if part.area]
            polygons += parts
            zone_of += [zone] * len(parts)
    return list(numbers), np.array(polygons, object), zone_of


def _find_near_sites(polygons: Array, crs: str | None, grids: Mapping[str, Grid]) -> list[list[str]]:
    """For each polygon, the sites that it may overlap, or else the nearest."""
    turns = (-360, 0, 360) if crs and parse_crs(crs).is_geographic else (0,)
    sites, boxes = [], []
    for site, grid in sorted(grids.items()):
        x, y = grid.to_xy(*grid.lattice(_LATTICE_STEPS), crs)
        if (reached := np.isfinite(x + y)).any():
            x, y = x[reached], y[reached]
            if len(turns) > 1:
                x = wrap_longitude(x, x[len(x) // 2])
            box = affinity.scale(shapely.box(x.min(), y.min(), x.max(), y.max()), _BOX_SLACK, _BOX_SLACK)
            sites += [site] * len(turns)
            boxes += [affinity.translate(box, turn) for turn in turns]
    tree, near = shapely.STRtree(boxes), []
    for polygon in polygons:
        found = tree.query(polygon.envelope)
        found = found if len(found) else tree.query_nearest(polygon.envelope)[:1]
        near.append(sorted({sites[at] for at in found}))
    return near


def _require_placed(zones: Zones, grids: Mapping[str, Grid], name: str) -> None:
    placed = [(site, *zone) for site, of_site in zones.by_site.items() for zone in of_site.items()]
    if not any(shape_px.intersects(shapely.box(*grids[site].box.bounds)) for site, _, shape_px in placed):
        raise Error(f"{name} holds no polygon that overlaps the imagery. Give zones of this place.")
    if lost := [zones.names[number] for _, number, shape_px in placed if shape_px.is_empty]:
        raise Error(f"The zone {lost[0]} of {name} lies beyond the reach of the imagery's CRS. Leave it out.")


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


def _choose_grids(layer: VectorLayer, name: str, grids: Mapping[str, Grid]) -> dict[str, Grid]:
    """Those on which the layer can be placed. The other sites lie outside the zones."""
    if not (usable := {site: grid for site, grid in grids.items() if grid.is_georeferenced or not layer.crs}):
        raise Error(f"{name} cannot be placed, because the imagery has no georeferencing.")
    systems = {grid.crs for grid in grids.values()}
    if not layer.crs and len(grids) > 1 and (len(systems) > 1 or None in systems):
        raise Error(f"{name} has no CRS, and the sites have none in common. Give it one, or add up one site at a time.")
    if faulty := [*layer.faults, *layer.shapeless]:
        raise Error(f"{name}, feature {min(faulty)}, cannot be read, so its zone would be missing. Mend or remove it.")
    return usable


def _to_pixels(polygons: Array, crs: str | None, grid: Grid) -> shapely.Geometry:
    """As one shape. It is empty where the grid's projection does not reach."""
    points = shapely.get_coordinates(shape := shapely.multipolygons(polygons))
    points_px = np.c_[grid.to_pixel(points[:, 0], points[:, 1], crs)]
    if not np.isfinite(points_px).all():
        return shapely.Polygon()
    return shapely.make_valid(shapely.set_coordinates(shape, points_px), method="structure", keep_collapsed=False)

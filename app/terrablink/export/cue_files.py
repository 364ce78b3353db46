"""The formats that list cues: GeoPackage, GeoJSON, KMZ, CSV and the training set.

Each writer is given the ids to keep, or None for all.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from terrablink.change.cues.chips import CHIP_PX
from terrablink.errors import Error
from terrablink.export.cue_records import FIELD_TYPES, CueRecord, read_records
from terrablink.export.site_layers import make_site_layers
from terrablink.formats import vector
from terrablink.formats.text import load_template, write_csv
from terrablink.imagery.footprints import to_lon_lat
from terrablink.imagery.grid import Grid
from terrablink.project import Project, Site
from terrablink.units import format_area

LAYERS = ("cues", "findings")

_FINDING_OPACITY = 0.25  # light, so that the change shows through
_MAX_CELL_LETTERS = 32_000  # a spreadsheet's cell holds 32,767, and spills the rest into new rows
_FIRST_TOLERANCE = 1e-4  # of an outline's length


def write_geopackage(project: Project, path: Path, only: frozenset[str] | None, sites: Sequence[Site]) -> None:
    """Write a layer of every cue, and one of the findings alone. A project of several sites adds its site layers."""
    cues = _make_layer(project, only, sites)
    findings = [feature for feature in cues.features if feature.properties["status"] == "finding"]
    vector.write_geopackage(cues, path)
    vector.write_geopackage(replace(cues, name="findings", features=findings, fill_opacity=_FINDING_OPACITY), path)
    for layer in make_site_layers(project, sites) if len(project.sites()) > 1 else ():
        vector.write_geopackage(layer, path)


def write_geojson(project: Project, path: Path, only: frozenset[str] | None, sites: Sequence[Site]) -> None:
    vector.write_geojson(_make_layer(project, only, sites), path)


def write_kmz(project: Project, path: Path, only: frozenset[str] | None, sites: Sequence[Site]) -> None:
    layer = _make_layer(project, only, sites)
    vector.write_kmz(replace(layer, make_placemark=partial(_make_placemark, name_site=len(sites) > 1)), path)


def _make_layer(project: Project, only: frozenset[str] | None, sites: Sequence[Site]) -> vector.Layer:
    """Findings carry their chips."""
    grids = {site.name: site.survey.grid for site in sites}
    features = [
        vector.Feature(
            record.outline,
            grids[record.fields.site].crs,
            record.properties | {"chips": record.chips if record.is_finding else None},
            record.colour,
            record.fields.id,
        )
        for record in read_records(project, only)
    ]
    fields = FIELD_TYPES | {"chips": bytes}
    return vector.Layer("cues", list(grids.values()), fields, features, _make_placemark, 0, is_multipart=True)


def _make_placemark(feature: vector.Feature, *, name_site: bool = False) -> vector.Placemark:
    """There is a folder for each group, and one for the queue. Only the findings start visible."""
    cue = feature.properties
    is_finding = cue["status"] == "finding"
    chips_name = f"chips/{cue['rank']}.jpg" if is_finding else None
    area = format_area(cue["area_m2"], cue["area_px"])
    return vector.Placemark(
        name=f"{cue['rank']}. {cue['group']}" if cue["group"] else str(cue["rank"]),
        folder=(cue["group"] or "Queue") + (" (ignored)" if cue["status"] == "ignored" else ""),
        balloon=load_template("balloon.html").render(cue=cue, area=area, chips=chips_name, name_site=name_site),
        begin=cue["after"],
        is_visible=is_finding,
        pin_lon_lat=(cue["lon"], cue["lat"]) if is_finding and cue["lon"] is not None else None,
        files={chips_name: cue["chips"]} if chips_name else {},
    )


def write_spreadsheet(project: Project, path: Path, only: frozenset[str] | None) -> None:
    """Write CSV with each outline as WKT, in longitude and latitude if the imagery has them."""
    grids = {site.name: site.survey.grid for site in project.sites()}
    rows = (_make_row(record, grids[record.fields.site]) for record in read_records(project, only))
    write_csv(path, chain([[*FIELD_TYPES, "WKT"]], rows))


def _make_row(record: CueRecord, grid: Grid) -> list[object]:
    outline = to_lon_lat(np.array([record.outline], object), grid.crs)[0] if grid.on_earth else record.outline
    return [*record.properties.values(), _to_short_wkt(outline)]


def _to_short_wkt(shape: shapely.Geometry) -> str:
    """Simplify a shape until it fits a cell. If its holes and parts are too many for that, the smallest go."""
    tolerance, short = shape.length * _FIRST_TOLERANCE, shape
    while len(text := shapely.to_wkt(short, rounding_precision=8)) > _MAX_CELL_LETTERS:
        short = _remove_specks(shape, tolerance**2).simplify(tolerance)
        tolerance *= 2
    return text


def _remove_specks(shape: shapely.Geometry, min_area: float) -> shapely.Geometry:
    parts = shapely.get_parts(shape)
    kept = [part for part in parts if part.area >= min_area] or [max(parts, key=shapely.area)]
    return shapely.MultiPolygon(
        [(part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= min_area]) for part in kept]
    )


def write_training_set(project: Project, path: Path, only: frozenset[str] | None) -> None:
    """Write the labelled cues as plain arrays, which `numpy.load` reads without pickle."""
    cues = project.stored_cues(one for one in project.labels() if only is None or one in only)
    if not cues:
        raise Error(f"{project.path.name} has no labels to train on. Label some cues first.")
    groups = [group for cue in cues if (group := project.standing(cue.id).group)]
    features = project.features(cue.id for cue in cues)
    chips = np.stack([np.asarray(Image.open(io.BytesIO(cue.chips), formats=["JPEG"])) for cue in cues])
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            id=[cue.id for cue in cues],
            group=[group.name for group in groups],
            interest=[group.interest for group in groups],
            features=features.rows,
            feature_names=features.layout.names,
            before=chips[:, :, :CHIP_PX],
            after=chips[:, :, CHIP_PX:],
            chip_span_px=[cue.chip_span_px for cue in cues],
            site=[cue.site for cue in cues],
        )

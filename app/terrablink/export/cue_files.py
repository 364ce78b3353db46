"""The formats that list cues: GeoPackage, shapefile, GeoJSON, KMZ, CSV and the training set.

Each writer is given the ids to keep, or None for all.
"""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from terrablink.change.cues.chips import CHIP_PX
from terrablink.errors import Error
from terrablink.export.cue_records import FIELD_TYPES, read_records
from terrablink.export.site_layers import make_site_layers
from terrablink.formats import vector
from terrablink.formats.own_fields import tabulate_own_fields
from terrablink.formats.text import load_template
from terrablink.project import SHEET_TITLES, Project, Site
from terrablink.units import format_area

LAYERS = ("cues", "findings")

_FINDING_OPACITY = 0.25  # light, so that the change shows through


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


def write_shapefile(project: Project, path: Path, only: frozenset[str] | None, sites: Sequence[Site]) -> None:
    """A shapefile holds one kind of shape. Among others, imported points and lines are given as their outlines."""
    layer = _make_layer(project, only, sites)
    if len({shapely.get_dimensions(feature.shape) for feature in layer.features}) > 1:
        layer = _make_layer(project, only, sites, as_outlines=True)
    vector.write_shapefile(layer, path)


def write_kmz(project: Project, path: Path, only: frozenset[str] | None, sites: Sequence[Site]) -> None:
    layer = _make_layer(project, only, sites, as_outlines=True)
    vector.write_kmz(replace(layer, make_placemark=partial(_make_placemark, name_site=len(sites) > 1)), path)


def _make_layer(
    project: Project, only: frozenset[str] | None, sites: Sequence[Site], *, as_outlines: bool = False
) -> vector.Layer:
    """Findings carry their chips, and imported features their fields. A point or a line goes out as it came."""
    grids = {site.name: site.survey.grid for site in sites}
    features, has_source_shapes = [], False
    for record in read_records(project, only):
        cue = record.fields
        source = None if as_outlines else project.source_shape(cue.id)
        has_source_shapes |= source is not None
        properties = record.properties | {"chips": record.chips if record.is_finding else None}
        features.append(
            vector.Feature(source or record.outline, grids[cue.site].crs, properties, record.colour, cue.id)
        )
    own_fields = project.fields(feature.properties["id"] for feature in features)
    own_types, own_rows = tabulate_own_fields(own_fields, taken=[*FIELD_TYPES, *SHEET_TITLES, "chips"])
    if own_types:
        features = [
            replace(one, properties={**one.properties, **own}) for one, own in zip(features, own_rows, strict=True)
        ]
    fields = FIELD_TYPES | own_types | {"chips": bytes}
    return vector.Layer("cues", list(grids.values()), fields, features, _make_placemark, 0, not has_source_shapes)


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
    vector.write_csv(_make_layer(project, only, project.sites()), path)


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

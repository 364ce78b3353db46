"""The tables that answer a question: the totals as CSV, and what is affected as CSV or with its shapes."""

import os
from collections.abc import Iterator
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from terrablink.errors import Error
from terrablink.export.receipts import make_destination
from terrablink.formats import vector
from terrablink.formats.destination import Destination
from terrablink.formats.own_fields import tabulate_own_fields
from terrablink.formats.text import write_csv
from terrablink.project import Affected, AffectedFeature, Project, Totals
from terrablink.units import HECTARE, Area, round_area

AFFECTED_SUFFIXES = (".csv", ".gpkg", ".shp")

_AFFECTED_LAYER = "affected"
_AFFECTED_FIELDS: dict[str, type] = {
    "affected": str,
    "share": float,
    "area_m2": float,
    "length_m": float,
    "first_present": date,
    "last_present": date,
    "not_seen": float,
    "dates_hidden": int,
}
_PIXEL_FIELDS: dict[str, type] = {"area_px": float, "length_px": float}
_SHARE_DIGITS = 6
_COLOURS = {"no": "#4f9d69", "partly seen": "#d9b44a", "not seen": "#9aa4b0"}
_FILL_OPACITY = 0.6


# Totals


def write_totals(project: Project, totals: Totals, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a table of totals as CSV. What it may replace is as for `export`."""
    target = Path(path).expanduser().absolute()
    if target.suffix.lower() != ".csv":
        raise Error(f"Totals are written as CSV. End the name {target.name} in .csv.")
    with make_destination(project, target, overwrite=overwrite).draft() as draft:
        write_csv(draft, _tabulate_totals(totals))


def _tabulate_totals(totals: Totals) -> Iterator[list[object]]:
    def in_each_unit(area: Area) -> list[float | None]:
        return [round_area(area.m2), round_area(None if area.m2 is None else HECTARE.convert(area)), area.px]

    has_parts = totals.by != "group"
    amounts = [f"{amount}_{unit}" for amount in ("area", "not_seen", "seen") for unit in ("m2", "ha", "px")]
    notes = {"notes": " ".join(totals.notes)} if totals.notes else {}
    yield ["group", *([totals.by] if has_parts else []), *amounts, "count", "confirmed", *notes]
    for row in totals.rows:
        names = [row.group, row.part] if has_parts else [row.group]
        area = [None, None, None] if row.unknown else in_each_unit(row.area)  # a 0 would read as no change
        counts = [None, None] if row.count is None else [row.count, row.confirmed]
        yield [*names, *area, *in_each_unit(row.not_seen), *in_each_unit(row.seen), *counts, *notes.values()]


# What is affected


def write_affected(
    project: Project, affected: Affected, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a row for each feature, with its own fields. A GeoPackage or a shapefile has its shape too.

    What it may replace is as for `export`.
    """
    target = Path(path).expanduser().absolute()
    destination = check_affected_target(project, affected.file, target, overwrite=overwrite)
    layer = _make_affected_layer(affected)
    with destination.draft() as draft:
        if target.suffix.lower() == ".csv":
            write_csv(draft, chain([layer.fields], (feature.properties.values() for feature in layer.features)))
        else:
            vector.VECTOR_FORMATS[target.suffix.lower()].write(layer, draft)


def check_affected_target(project: Project, features: Path, path: Path, *, overwrite: bool) -> Destination:
    """Refuse a file to which the answer about some features cannot be written, before the work of finding it."""
    features, target = features.expanduser(), path.expanduser().absolute()
    if (suffix := target.suffix.lower()) not in AFFECTED_SUFFIXES:
        raise Error(f"{target.name} names no format for this. End the name in one of: {', '.join(AFFECTED_SUFFIXES)}.")
    layers = vector.VECTOR_FORMATS[suffix].name_layers(_AFFECTED_LAYER)
    if not layers and target.exists() and features.exists() and target.samefile(features):
        raise Error(f"{target.name} is the file of your features. Choose another name.")
    destination = make_destination(project, target, layers, overwrite=overwrite)
    destination.check()
    return destination


def _make_affected_layer(affected: Affected) -> vector.Layer:
    """A feature's own fields come first."""
    added = _AFFECTED_FIELDS if affected.is_sized else _AFFECTED_FIELDS | _PIXEL_FIELDS
    own_fields, own_rows = tabulate_own_fields([feature.fields for feature in affected.features], taken=added)
    features = []
    for feature, own_row in zip(affected.features, own_rows, strict=True):
        answers = _tabulate_answers(feature)
        properties = own_row | {name: answers[name] for name in added}
        colour = _COLOURS.get(feature.affected, affected.colour)
        features.append(vector.Feature(feature.shape, affected.crs, properties, colour))
    fields = own_fields | added
    return vector.Layer(
        _AFFECTED_LAYER, [], fields, features, None, _FILL_OPACITY, is_multipart=False, style_field="affected"
    )


def _tabulate_answers(feature: AffectedFeature) -> dict[str, Any]:
    return {
        "affected": feature.affected,
        "share": _round_share(feature.share),
        "area_m2": round_area(feature.area_m2),
        "length_m": round_area(feature.length_m),
        "first_present": feature.first_present and feature.first_present.date(),
        "last_present": feature.last_present and feature.last_present.date(),
        "not_seen": _round_share(feature.not_seen),
        "dates_hidden": None if feature.share is None else feature.dates_hidden,
        "area_px": round_area(feature.area_px),
        "length_px": round_area(feature.length_px),
    }


def _round_share(share: float | None) -> float | None:
    return share and float(f"{share:.{_SHARE_DIGITS}g}")

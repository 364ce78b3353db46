"""GeoPackage: a layer of every cue, and one of the findings alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from terrablink.arrays import Array
from terrablink.export.listing import COLUMNS, CueRecord, entries
from terrablink.mapping.writing import styles
from terrablink.mapping.writing.geopackage import add_layer
from terrablink.project import Project

_FINDING_OPACITY = 0.25  # light, so that the change shows through


def write(project: Project, path: Path, only: frozenset[str] | None) -> None:
    """In the project's CRS. Findings carry their chips, as a JPEG blob."""
    listed, crs = entries(project, only), project.survey.grid.crs
    findings = [entry for entry in listed if entry.fields.status == "finding"]
    _write_layer(path, "cues", listed, crs, fill_opacity=0)
    _write_layer(path, "findings", findings, crs, _FINDING_OPACITY)


def _write_layer(path: Path, layer: str, listed: list[CueRecord], crs: str | None, fill_opacity: float) -> None:
    types: dict[object, type] = {str: object, int: np.int64}
    columns: dict[str, Array] = {
        column.name: np.array([getattr(entry.fields, column.name) for entry in listed], types.get(column.type, float))
        for column in COLUMNS
    }
    style = styles.by_group({entry.fields.group: entry.colour for entry in listed if entry.fields.group}, fill_opacity)
    add_layer(path, layer, np.array([entry.outline for entry in listed], object), columns, crs, style, multi=True)
    with closing(sqlite3.connect(path)) as db, db:
        _add_chips(db, layer, listed)


def _add_chips(db: sqlite3.Connection, layer: str, listed: list[CueRecord]) -> None:
    # pyogrio writes no blobs. The spatial index's triggers name these functions, but do not run here.
    for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
        db.create_function(function, 1, lambda _: None)
    db.execute(f"ALTER TABLE {layer} ADD COLUMN chips BLOB")
    findings = [(entry.chips, entry.fields.rank) for entry in listed if entry.fields.status == "finding"]
    db.executemany(f"UPDATE {layer} SET chips = ? WHERE fid = ?", findings)

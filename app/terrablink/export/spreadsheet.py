"""CSV, for spreadsheets."""

import csv
from pathlib import Path

import shapely

from terrablink.export.listing import COLUMNS, entries, lon_lat_outlines
from terrablink.project import FORMULA, Project

_MAX_CELL_LETTERS = 32_000  # a spreadsheet's cell holds 32,767, and spills the rest into new rows
_FIRST_TOLERANCE = 1e-4  # of an outline's length


def write(project: Project, path: Path, only: frozenset[str] | None) -> None:
    """With the outline as WKT: in longitude and latitude where there are any."""
    listed = entries(project, only)
    shapes = lon_lat_outlines(project, listed, "CSV") if project.survey.grid.on_earth else [e.outline for e in listed]
    # The byte order mark is how Excel knows UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow([*(column.name for column in COLUMNS), "WKT"])
        for entry, shape in zip(listed, shapes, strict=True):
            writer.writerow([*map(_never_a_formula, entry.properties.values()), _short_wkt(shape)])


def _never_a_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _short_wkt(shape: shapely.Geometry) -> str:
    """Simplified until it fits a cell. If its holes and parts are too many for that, the smallest go."""
    tolerance, short = shape.length * _FIRST_TOLERANCE, shape
    while len(text := shapely.to_wkt(short, rounding_precision=8)) > _MAX_CELL_LETTERS:
        short = _without_specks(shape, tolerance**2).simplify(tolerance)
        tolerance *= 2
    return text


def _without_specks(shape: shapely.Geometry, least_area: float) -> shapely.Geometry:
    parts = shapely.get_parts(shape)
    kept = [part for part in parts if part.area >= least_area] or [max(parts, key=shapely.area)]
    return shapely.MultiPolygon(
        [
            (part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= least_area])
            for part in kept
        ]
    )

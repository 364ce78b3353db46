"""What their files said of imported features: their fields, and the points and lines that they were.

The log has a "shown" edit for each, whose value is the JSON of a `SourceRow`. So the fields are undone and merged with
the import.
"""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import msgspec
import shapely

from terrablink.imagery import vectors
from terrablink.imagery.own_features import FieldValue
from terrablink.project.log.journal import Journal


class SourceRow(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a vector file said of a feature."""

    fields: dict[str, Any] = {}
    dates: tuple[str, ...] = ()
    """The fields that hold dates, which JSON has as text."""
    wkb_hex: str = ""
    crs: str | None = None
    """Its shape, if that is not a polygon and so differs from its cue's outline."""

    @property
    def values(self) -> dict[str, FieldValue]:
        return self.fields | {name: date.fromisoformat(self.fields[name]) for name in self.dates}


def read_source_row(journal: Journal, cue_id: str) -> SourceRow | None:
    """None for a cue that was not imported."""
    value = journal.log.value("shown", journal.table.own_id(cue_id))
    return msgspec.json.decode(value, type=SourceRow) if isinstance(value, str) else None


def read_fields(journal: Journal, ids: Iterable[str | None]) -> list[dict[str, FieldValue]]:
    return [row.values if one and (row := read_source_row(journal, one)) else {} for one in ids]


def read_source_shape(journal: Journal, cue_id: str) -> shapely.Geometry | None:
    """The point or line that a cue's outline stands for, in its site's CRS. None once it has been reshaped."""
    row = read_source_row(journal, cue_id)
    if not (row and row.wkb_hex) or journal.log.value("outline", journal.table.own_id(cue_id)):
        return None
    shape, grid = shapely.from_wkb(row.wkb_hex), journal.detections[journal.get_cue(cue_id).site].survey.grid
    return shape if row.crs == grid.crs else vectors.to_map(vectors.to_pixels(shape, row.crs, grid), grid)


def encode_source_row(
    journal: Journal, cue_id: str, fields: Mapping[str, FieldValue], shape: shapely.Geometry, crs: str | None
) -> str:
    """Fields that an earlier file gave the feature stay, unless this one has them too."""
    merged = {**read_fields(journal, [cue_id])[0], **fields}
    dates = tuple(name for name, value in merged.items() if isinstance(value, date))
    is_outline = isinstance(shape, shapely.Polygon | shapely.MultiPolygon)
    row = SourceRow(merged, dates) if is_outline else SourceRow(merged, dates, shape.wkb_hex, crs)
    return msgspec.json.encode(row).decode()

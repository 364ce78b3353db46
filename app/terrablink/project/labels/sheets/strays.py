"""Rows whose cue is gone, because dates were added or the project was detected again after the export."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import shapely

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.dates import date_in
from terrablink.imagery.frames import Survey
from terrablink.imagery.grid import LON_LAT, Grid
from terrablink.project.labels.journal import Journal
from terrablink.project.labels.marks import Searcher
from terrablink.project.labels.sheets.rows import Row, Sheet
from terrablink.project.storage import matching, relinking
from terrablink.project.storage.rows import StoredCue

_CUE_ID = re.compile(r"c[0-9a-f]{13}")
_LEAST_SHARE_KNOWN = 0.25  # of a sheet's ids; another site without georeferencing shares a few by chance
_POINT_RADIUS_PX = 1.5  # stands for the outline of a row that has none


@dataclass
class Found:
    """Each by the id that the sheet has."""

    matched: dict[str, str] = field(default_factory=dict)
    revived: dict[str, StoredCue] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """With the reason."""


class _Stray(NamedTuple):
    cue: StoredCue
    outline_px: shapely.Geometry
    before: int
    after: int


def find_strays(journal: Journal, sheet: Sheet) -> Found:
    """Match each by place and dates, or else measure it anew as a marked cue. It stores nothing."""
    survey, found, strays = journal.detection.survey, Found(), []
    known = {journal.table.own_id(one) for one in sheet.ids if one in journal.table}
    same_site = survey.grid.on_earth or len(known) >= _LEAST_SHARE_KNOWN * len(sheet.ids)
    for row in {row.id: row for row in sheet.rows if row.id not in journal.table}.values():
        if not _CUE_ID.fullmatch(row.id):
            found.lost[row.id] = "there is no such cue" if row.id else "it has no id"
        elif same_site and (stray := _stray(row, survey)):
            strays.append(stray)
        else:
            found.lost[row.id] = "there is no such cue, and the row gives no place and dates in this imagery"
    if not strays:
        return found
    # A cue that has a row of its own was another change when the sheet was exported.
    cues = zip(journal.store.cues(), journal.verdicts.shown, strict=True)
    free = [cue for cue, shown in cues if shown and cue.id not in known]
    at_hand = not relinking.missing(survey)
    for stray, at in zip(strays, matching.matches([one.cue for one in strays], free, survey.grid), strict=True):
        if at is not None:
            found.matched[stray.cue.id] = free[at].id
        elif at_hand and (cue := _revived(journal, stray)):
            found.revived[cue.id] = cue
        else:
            found.lost[stray.cue.id] = "the cue is gone, and its imagery cannot be read to mark it again"
    return found


def _revived(journal: Journal, stray: _Stray) -> StoredCue | None:
    with suppress(Error):
        searcher = Searcher(journal.detection, journal.store.suspicions(), journal.path)
        marked = searcher.mark(stray.outline_px, stray.before, stray.after)
        return marked._replace(id=stray.cue.id, x=stray.cue.x, y=stray.cue.y)
    return None


def _stray(row: Row, survey: Survey) -> _Stray | None:
    grid, before, after = survey.grid, _frame_at(row, "before", survey), _frame_at(row, "after", survey)
    outline_px = _outline_px(row, grid)
    peak_px = _peak_px(row, grid) or (outline_px and outline_px.representative_point())
    if before is None or after is None or before >= after or not (peak_px and _on_grid(peak_px, grid)):
        return None
    if outline_px is None or not shapely.dwithin(outline_px, peak_px, _POINT_RADIUS_PX):
        outline_px = peak_px.buffer(_POINT_RADIUS_PX, cap_style="square")
    first, second, peak = survey.frames[before], survey.frames[after], vectors.to_map(peak_px, grid)
    cue = StoredCue(
        id=row.id,
        origin="marked" if row.cells.get("origin") == "marked" else "detected",
        features=b"",
        before_frame=first.id,
        after_frame=second.id,
        before=first.when.isoformat() if first.when else None,
        after=second.when.isoformat() if second.when else None,
        x=peak.x,
        y=peak.y,
        area_px=outline_px.area,
        outline=vectors.to_map(outline_px, grid).wkb,
    )
    return _Stray(cue, outline_px, before, after)


def _frame_at(row: Row, column: str, survey: Survey) -> int | None:
    """By the image's name, which no spreadsheet reformats, and by the date where that does not tell."""
    images, when = row.cells.get(f"{column}_image", "").split("; "), date_in(row.cells.get(column, ""))
    named = [at for at, frame in enumerate(survey.frames) if frame.name in images]
    dated = [at for at, frame in enumerate(survey.frames) if when and frame.when == when]
    return next((fitting[0] for fitting in (named, dated) if len(fitting) == 1), None)


def _on_grid(point_px: shapely.Point, grid: Grid) -> bool:
    return 0 <= point_px.x < grid.width and 0 <= point_px.y < grid.height


def _peak_px(row: Row, grid: Grid) -> shapely.Point | None:
    """Degrees come first, since a new detection may be in another CRS."""
    for columns, crs in [(("lon", "lat"), LON_LAT)] * grid.on_earth + [(("x", "y"), None)]:
        with suppress(KeyError, ValueError):
            x, y = (float(row.cells[column].replace(",", ".")) for column in columns)
            return vectors.to_pixels(shapely.Point(x, y), crs, grid)
    return None


def _outline_px(row: Row, grid: Grid) -> shapely.Geometry | None:
    shape, crs = row.shape, row.crs
    if shape is None:
        shape, crs = shapely.from_wkt(row.cells.get("wkt") or None, on_invalid="ignore"), LON_LAT
    if shape is None or not shape.area:
        return None
    placed = vectors.to_pixels(shape, crs if grid.on_earth else None, grid)
    return placed if placed.is_valid else None

"""The findings: a row of the table for each, and chips that mark the first ones."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from terrablink.export.listing import CueRecord, Fields
from terrablink.export.pictures import ColourImagery, PictureFrame
from terrablink.export.report.drawings import jpeg_of, svg
from terrablink.export.report.site_map import path_of, scale_bar
from terrablink.imagery import positions, vectors
from terrablink.imagery.grid import Box, Grid
from terrablink.project import Project
from terrablink.units import Area, Unit

MAX_CARDS = 24

_CHIP_PX = 320
_MIN_SPAN_PX = 36
_MARGIN = 1.7  # a chip's span over its outline's
_SCALE_SHARE = 0.35
_MAX_NOTE_LETTERS = 500
_ORIGINS = {"detected": "by the detector", "marked": "by hand"}


@dataclass(frozen=True)
class FindingRow:
    number: int
    group: str
    colour: str
    before: str
    after: str
    area: str
    position: str
    note: str


@dataclass(frozen=True)
class Card:
    row: FindingRow
    svg: str
    facts: list[str]


def row(number: int, entry: CueRecord, unit: Unit) -> FindingRow:
    cue = entry.fields
    position = f"x {cue.x:.10g}, y {cue.y:.10g}"
    if cue.lon is not None and cue.lat is not None:
        position = positions.format_position(cue.lon, cue.lat, "Degrees")
    note = cue.note if len(cue.note) <= _MAX_NOTE_LETTERS else cue.note[:_MAX_NOTE_LETTERS] + "…"
    area = unit.text(Area(round(cue.area_px), cue.area_m2))
    return FindingRow(number, cue.group, entry.colour, cue.before[:10], cue.after[:10], area, position, note)


def card(project: Project, listed: FindingRow, entry: CueRecord, pictures: ColourImagery | None) -> Card:
    return Card(listed, _chips(project, entry, pictures), _facts(entry.fields))


def _facts(cue: Fields) -> list[str]:
    facts = []
    if cue.suspected:
        facts.append(f"Caution: on suspected {cue.suspected}.")
    if cue.lasted:
        facts.append("It lasted." if cue.lasted == "yes" else "It did not last.")
    if cue.lon is not None and cue.lat is not None:
        facts.append(f"MGRS {positions.format_position(cue.lon, cue.lat, 'MGRS')}.")
    found = _ORIGINS.get(cue.origin, "by a search")
    review = f"labelled by {cue.analyst} on {cue.labelled_at[:10]}" if cue.labelled_at else "not reviewed"
    facts.append(f"Found {found}; {review}.")
    simulated = " (simulated)" if cue.simulated == "yes" else ""
    return [*facts, f"Images: {cue.before_image} and {cue.after_image}{simulated}.", f"Id {cue.id}."]


def _chips(project: Project, entry: CueRecord, pictures: ColourImagery | None) -> str:
    """Before beside after, with the outline. Without the imagery, the stored chips with a ring at their centre."""
    grid, cue = project.survey.grid, project.cue(entry.fields.id)
    acquisitions = {acquisition.id: acquisition for acquisition in project.survey.acquisitions}
    if not (pictures and cue.before_frame in acquisitions and cue.after_frame in acquisitions):
        return svg("report-chips", entry.chips, side=_CHIP_PX, colour=entry.colour, outline=None, scale=None)
    sheet = PictureFrame.of(grid, _box_round(entry.outline, grid), _CHIP_PX).squared()
    both = np.hstack([pictures.picture(acquisitions[one], sheet) for one in (cue.before_frame, cue.after_frame)])
    outline, scale = path_of(entry.outline, grid, sheet), scale_bar(project, sheet, _SCALE_SHARE)
    return svg("report-chips", jpeg_of(both), side=sheet.width, colour=entry.colour, outline=outline, scale=scale)


def _box_round(outline: shapely.Geometry, grid: Grid) -> Box:
    """A square, moved off the grid's edge as far as it can be."""
    left, top, right, bottom = vectors.to_pixels(outline, grid.crs, grid).bounds
    wanted_px = max(_MIN_SPAN_PX, _MARGIN * max(right - left, bottom - top))
    span_px = min(math.ceil(wanted_px), max(grid.box.shape))

    def start(middle: float, length: int) -> int:
        spare = length - span_px
        return spare // 2 if spare < 0 else int(np.clip(round(middle - span_px / 2), 0, spare))

    first_row, first_col = start((top + bottom) / 2, grid.height), start((left + right) / 2, grid.width)
    return Box(first_row, first_col, first_row + span_px, first_col + span_px)

"""The findings of a report, as rows of a table and as cards with chips."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from terrablink.export.cue_records import CueFields, CueRecord
from terrablink.export.pictures import ColourImagery, PictureFrame
from terrablink.export.report.changes import frame_outline
from terrablink.export.report.scope import format_in, spell_day
from terrablink.export.report.site_map import choose_scale_bar, encode_jpeg, to_data_url, to_svg_path
from terrablink.formats.text import load_template
from terrablink.imagery import positions
from terrablink.imagery.acquisitions import Survey, format_date
from terrablink.mapping.objects.records import TracedObject
from terrablink.project import Group, Project
from terrablink.units import Area, Unit

MAX_CARDS = 24

_CHIP_PX = 320
_MIN_SPAN_PX = 36
_MARGIN = 1.7  # a chip's span over its outline's
_SCALE_SHARE = 0.35
_MAX_NOTE_LETTERS = 500
_ORIGINS = {"marked": "Marked", "forced": "Marked", "imported": "From existing records; classified"}
_DRAWN = "Drawn by an analyst"
_HEADINGS = {
    "number": "No.",
    "group": "Type",
    "before": "Last absent",
    "after": "First seen",
    "area": "Area",
    "position": "Position",
    "note": "Note",
}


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
    """A finding with its picture."""

    row: FindingRow
    svg: str
    dates: tuple[str, str]
    """What stands under each half."""
    facts: list[str]


def make_row(number: int, record: CueRecord, unit: Unit, name: str = "") -> FindingRow:
    """The `name` of an imported feature stands before its note."""
    cue = record.fields
    position = _format_place(cue.x, cue.y, cue.lon, cue.lat)
    note = ": ".join(filter(None, [name, cue.note]))
    note = note if len(note) <= _MAX_NOTE_LETTERS else note[:_MAX_NOTE_LETTERS] + "…"
    area = format_in(unit, Area(round(cue.area_px), cue.area_m2))
    return FindingRow(number, cue.group, record.colour, cue.before[:10], cue.after[:10], area, position, note)


def make_forced_row(number: int, forced: TracedObject, group: Group, survey: Survey, unit: Unit) -> FindingRow:
    grid, (col, row) = survey.grid, forced.shape_px.point_on_surface().coords[0]
    x, y = map(float, grid.to_xy(col, row))
    lon, lat = map(float, grid.to_lon_lat(col, row)) if grid.on_earth else (None, None)
    before, after = (format_date(survey.acquisitions[date].when)[:10] for date in (forced.before, forced.first))
    area = format_in(unit, Area(round(forced.shape_px.area), forced.area_m2 or None))
    position = _format_place(x, y, lon, lat)
    return FindingRow(number, group.name, group.colour, before, after, area, position, note=_DRAWN)


def _format_place(x: float, y: float, lon: float | None, lat: float | None) -> str:
    return f"x {x:.10g}, y {y:.10g}" if lon is None or lat is None else positions.format_position(lon, lat, "Degrees")


def list_columns(rows: Sequence[FindingRow], *, with_groups: bool) -> list[tuple[str, str]]:
    """The field and the heading of each column that some row has anything in."""
    fields = (field for field in _HEADINGS if with_groups or field != "group")
    return [(field, _HEADINGS[field]) for field in fields if any(getattr(row, field) for row in rows)]


def make_card(row: FindingRow, record: CueRecord, chips_svg: str) -> Card:
    before, after = (f": {spell_day(date.fromisoformat(day))}" if day else "" for day in (row.before, row.after))
    return Card(row, chips_svg, (f"Before{before}", f"After{after}"), _list_facts(record.fields))


def _list_facts(cue: CueFields) -> list[str]:
    facts = ["Simulated imagery."] if cue.simulated == "yes" else []
    if cue.suspected:
        facts.append(f"There may be {cue.suspected} here.")
    if cue.lasted:
        facts.append("Later images show it too." if cue.lasted == "yes" else "It did not last.")
    if cue.labelled_at:
        verb = "Classified automatically; accepted" if cue.group_source == "accepted" else _ORIGINS.get(cue.origin)
        facts.append(
            f"{verb or 'Confirmed'} by {cue.analyst} on {spell_day(date.fromisoformat(cue.labelled_at[:10]))}."
        )
    if cue.lon is not None and cue.lat is not None:
        facts.append(f"MGRS {positions.format_position(cue.lon, cue.lat, 'MGRS')}.")
    return [*facts, f"Ref.\N{NO-BREAK SPACE}{cue.id}."]


def draw_chips(project: Project, record: CueRecord, pictures: ColourImagery | None) -> str:
    """Before beside after, with the outline. Without the imagery, the stored chips with a ring at their centre."""
    site, cue = project.site(record.fields.site), project.cue(record.fields.id)
    grid = site.survey.grid
    acquisitions = {acquisition.id: acquisition for acquisition in site.survey.acquisitions}
    template = load_template("report-chips.svg")
    if not (pictures and cue.before_frame in acquisitions and cue.after_frame in acquisitions):
        stored = to_data_url(record.chips)
        return template.render(picture=stored, side=_CHIP_PX, colour=record.colour, outline=None, scale=None)
    frame = PictureFrame.of(grid, frame_outline(grid, record.outline, _MARGIN, _MIN_SPAN_PX), _CHIP_PX).make_square()
    both = np.hstack([pictures.render(acquisitions[one], frame) for one in (cue.before_frame, cue.after_frame)])
    return template.render(
        picture=to_data_url(encode_jpeg(both)),
        side=frame.width,
        colour=record.colour,
        outline=to_svg_path(record.outline, grid, frame),
        scale=choose_scale_bar(site, frame, _SCALE_SHARE),
    )

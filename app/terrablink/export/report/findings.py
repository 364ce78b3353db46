"""The findings of a report, as rows of a table and as cards with chips, and its section on what is new."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import shapely

from terrablink.export.cue_records import CueFields, CueRecord, read_records
from terrablink.export.pictures import ColourImagery, PictureFrame, open_pictures
from terrablink.export.report.scope import Scope, format_day, format_in
from terrablink.export.report.site_map import choose_scale_bar, encode_jpeg, render_svg, to_svg_path
from terrablink.imagery import positions, vectors
from terrablink.imagery.acquisitions import Survey, format_date
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.objects.records import TracedObject
from terrablink.project import Group, News, Project
from terrablink.units import Area, Unit, format_count

MAX_CARDS = 24

_CHIP_PX = 320
_MIN_SPAN_PX = 36
_MARGIN = 1.7  # a chip's span over its outline's
_SCALE_SHARE = 0.35
_MAX_NOTE_LETTERS = 500
_MAX_NEW_CARDS_PER_GROUP = 4
_MAX_DATES_NAMED = 6
_ORIGINS = {
    "detected": "Found by the detector",
    "marked": "Found by hand",
    "forced": "Found by hand",
    "proposed": "Proposed by the map",
    "segmented": "Outlined by a segmenting model",
    "imported": "One of the analyst's own features",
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
    return FindingRow(number, group.name, group.colour, before, after, area, position, note="Forced polygon")


def _format_place(x: float, y: float, lon: float | None, lat: float | None) -> str:
    return f"x {x:.10g}, y {y:.10g}" if lon is None or lat is None else positions.format_position(lon, lat, "Degrees")


def make_card(row: FindingRow, record: CueRecord, chips_svg: str) -> Card:
    return Card(row, chips_svg, _list_facts(record.fields))


def _list_facts(cue: CueFields) -> list[str]:
    facts = []
    if cue.suspected:
        facts.append(f"Caution: on suspected {cue.suspected}.")
    if cue.lasted:
        facts.append("It lasted." if cue.lasted == "yes" else "It did not last.")
    if cue.lon is not None and cue.lat is not None:
        facts.append(f"MGRS {positions.format_position(cue.lon, cue.lat, 'MGRS')}.")
    found = _ORIGINS.get(cue.origin, "Found by a search")
    review = f"labelled by {cue.analyst} on {cue.labelled_at[:10]}" if cue.labelled_at else "not reviewed"
    facts.append(f"{found}; {review}.")
    simulated = " (simulated)" if cue.simulated == "yes" else ""
    return [*facts, f"Images: {cue.before_image} and {cue.after_image}{simulated}.", f"Id {cue.id}."]


def draw_chips(project: Project, record: CueRecord, pictures: ColourImagery | None) -> str:
    """Before beside after, with the outline. Without the imagery, the stored chips with a ring at their centre."""
    site, cue = project.site(record.fields.site), project.cue(record.fields.id)
    grid = site.survey.grid
    acquisitions = {acquisition.id: acquisition for acquisition in site.survey.acquisitions}
    if not (pictures and cue.before_frame in acquisitions and cue.after_frame in acquisitions):
        return render_svg("report-chips", record.chips, side=_CHIP_PX, colour=record.colour, outline=None, scale=None)
    frame = PictureFrame.of(grid, _choose_chip_box(record.outline, grid), _CHIP_PX).make_square()
    both = np.hstack([pictures.render(acquisitions[one], frame) for one in (cue.before_frame, cue.after_frame)])
    outline = to_svg_path(record.outline, grid, frame)
    scale = choose_scale_bar(site, frame, _SCALE_SHARE)
    return render_svg(
        "report-chips", encode_jpeg(both), side=frame.width, colour=record.colour, outline=outline, scale=scale
    )


def _choose_chip_box(outline: shapely.Geometry, grid: Grid) -> Box:
    """A square, moved off the grid's edge as far as it can be."""
    left, top, right, bottom = vectors.to_pixels(outline, grid.crs, grid).bounds
    wanted_px = max(_MIN_SPAN_PX, _MARGIN * max(right - left, bottom - top))
    span_px = min(math.ceil(wanted_px), max(grid.box.shape))

    def find_start(middle: float, length: int) -> int:
        spare = length - span_px
        return spare // 2 if spare < 0 else int(np.clip(round(middle - span_px / 2), 0, spare))

    first_row = find_start((top + bottom) / 2, grid.height)
    first_col = find_start((left + right) / 2, grid.width)
    return Box(first_row, first_col, first_row + span_px, first_col + span_px)


# What is new since the last review


@dataclass(frozen=True)
class NewsSection:
    sentences: list[str]
    cards: list[Card]


def make_news(project: Project, scope: Scope, unit: Unit) -> NewsSection:
    news = project.news()
    reported = {own.site.name: own for own in scope.sites}
    headings = dict(islice(_choose_pictured(project, news, list(reported)), MAX_CARDS))
    records = {record.fields.id: record for record in read_records(project, only=headings)}
    chips: dict[str, str] = {}
    for site in dict.fromkeys(record.fields.site for record in records.values()):
        with open_pictures(reported[site].site) if reported[site].has_imagery else nullcontext() as pictures:
            chips |= {one: draw_chips(project, it, pictures) for one, it in records.items() if it.fields.site == site}
    cards = []
    for number, (cue_id, heading) in enumerate(headings.items(), 1):
        record = records[cue_id]
        title = f"{record.fields.site}: {heading}" if scope.has_several else heading
        cards.append(make_card(replace(make_row(number, record, unit), group=title), record, chips[cue_id]))
    sentences = list(_describe_news(news))
    if news and len(reported) < scope.project_sites:
        sentences.append("These counts are of all the project's sites. The pictures are of this report's sites alone.")
    return NewsSection(sentences, cards)


def _describe_news(news: News) -> Iterator[str]:
    yield str(news)
    if not news:
        return
    in_order = sorted(news.dates, key=lambda acquisition: acquisition.when.timestamp() if acquisition.when else 0)
    days = list(dict.fromkeys(map(format_day, in_order)))
    yield f"Added: {', '.join(days)}." if len(days) <= _MAX_DATES_NAMED else f"Added: {days[0]} to {days[-1]}."
    yield from (f"Revised: {revision}." for revision in news.revised)
    if news.by_group:
        yield " ".join(f"{alike.title}: {format_count(len(alike.cues), 'cue')}." for alike in news.by_group)
        yield "A cue is a change that the detector suggests. Nobody has reviewed these yet."


def _choose_pictured(project: Project, news: News, sites: list[str]) -> Iterator[tuple[str, str]]:
    """The id and the heading of each cue at some sites that gets a card."""
    labels = project.labels()
    changed = [(cue_id, f"grew by {factor - 1:.0%}") for cue_id, factor in news.grew]
    changed += [(cue_id, "did not last") for cue_id in news.faded]
    for cue_id, how in changed:
        if project.cue(cue_id).site in sites:
            yield cue_id, f"{labels[cue_id]}, {how}"
    for alike in news.by_group:
        at_the_sites = alike._replace(cues=alike.cues.take(np.isin(alike.cues.sites, sites)))
        for cue_id in at_the_sites.take_best(_MAX_NEW_CARDS_PER_GROUP):
            yield cue_id, alike.title

"""Reading a report's sites one after another, and the section that each site with findings gets."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import shapely

from terrablink.errors import Error
from terrablink.export.cue_records import CueRecord
from terrablink.export.pictures import open_pictures
from terrablink.export.report.area_figures import ObjectCount, describe_area, describe_count, describe_not_seen
from terrablink.export.report.comparison import BeforeAndAfter, draw_comparison
from terrablink.export.report.findings import (
    MAX_CARDS,
    Card,
    FindingRow,
    draw_chips,
    list_columns,
    make_card,
    make_forced_row,
    make_row,
)
from terrablink.export.report.scope import Scope, SiteScope, describe_dates
from terrablink.export.report.site_map import MapStyle, SiteMap, draw_site_map
from terrablink.formats.own_fields import name_rows
from terrablink.imagery import vectors
from terrablink.mapping.objects.records import TracedObject, list_shapes
from terrablink.project import AreaCount, Group, Maps, Project, SiteMaps, Totals
from terrablink.units import HECTARE, SQUARE_METRE, Unit, format_count

MAX_PICTURED_SITES = 100
_MAX_ROW_M2 = 5000
_THUMBNAIL = MapStyle(longest_px=520, max_numbered=0, anchor="")


class _Allowance(NamedTuple):
    """What each section may hold, so that a report of many sites can still be read and sent."""

    rows: int
    cards: int
    map_px: int
    numbered: int


_ALLOWANCES = {  # by the most sections that they are for
    3: _Allowance(rows=100, cards=12, map_px=860, numbered=20),
    12: _Allowance(rows=25, cards=6, map_px=860, numbered=20),
    40: _Allowance(rows=8, cards=2, map_px=700, numbered=10),
}
_OF_THE_ONLY_SITE = _Allowance(rows=300, cards=MAX_CARDS, map_px=1400, numbered=40)
_OF_A_SCREENING = _Allowance(rows=20, cards=8, map_px=1400, numbered=20)
_OF_VERY_MANY = _Allowance(rows=5, cards=1, map_px=520, numbered=5)


class _Standing(NamedTuple):
    """Where a site's findings are not its confirmed objects, one for one."""

    superseded: Mapping[str, TracedObject | None]
    """The findings that are no object, each with the confirmed one that has most of its ground, if any has."""
    forced: Sequence[tuple[TracedObject, Group]]
    """The objects that are forced polygons, which have no cues, and their groups."""


@dataclass(frozen=True)
class DrawnSite:
    scope: SiteScope
    listed: list[CueRecord]
    """Its first findings."""
    standing: _Standing
    map: SiteMap | None
    chips: list[str]


@dataclass
class Reading:
    """All that a report takes from the imagery. The totals are None without any, or with nothing to map."""

    totals: Totals | None = None
    by_year: Totals | None = None
    by_site: Totals | None = None
    comparison: BeforeAndAfter | None = None
    drawn: list[DrawnSite] = field(default_factory=list)
    lessons: Counter[str] = field(default_factory=Counter)
    """How many of each kind the maps were taught with."""
    untaught: set[str] = field(default_factory=set)
    """The sites at which nothing that was taught applies, so that an empty map says nothing."""
    shares_ground: bool = False
    lacks_teachers: bool = False
    """Whether the maps have to do without what was taught at a site whose imagery is gone."""


class SiteTotal(NamedTuple):
    group: str
    colour: str
    area: str
    kind: str
    objects: ObjectCount | None


@dataclass(frozen=True)
class Section:
    """One site's map and findings. A report of one site tells all but those in its own parts."""

    number: int
    name: str
    anchor: str
    """What comes before a finding's number in the id of its row."""
    subtitle: str
    totals: list[SiteTotal]
    facts: list[str]
    map: SiteMap | None
    about_findings: str
    columns: list[tuple[str, str]]
    """The field of a `FindingRow` and the heading of each."""
    rows: list[FindingRow]
    cards: list[Card]


def read_sites(project: Project, scope: Scope, featured: Sequence[SiteScope]) -> Reading:
    """Each site is counted and drawn while its map is at hand, and is then let go.

    The before and after is of the first of `featured` that has findings, or else of the one with most mapped ground.
    """
    reading, allowance = Reading(), _choose_allowance(scope)
    maps = _select_maps(project, scope)
    count = _start_count(maps, scope) if maps else None
    leading = next((own for own in featured if own.findings), None)
    for number, own in enumerate(scope.sites, 1):
        own_maps = maps.select(own.site.name) if maps and own.has_imagery else None
        if own_maps:
            reading.lessons.update(_count_lessons(own_maps.at()))
        if count:
            count.add_site(own.site.name)
        if own.findings or (own_maps and not scope.has_several):
            reading.drawn.append(_draw_site(project, scope, own, own_maps, allowance, number))
        if leading and leading.site == own.site:
            reading.comparison = _compare_dates(project, scope, leading, maps)
    if maps and count:
        reading.totals, reading.by_year, reading.by_site = count.finish()
        reading.untaught = {own.site.name for own in scope.sites if maps.sites.is_empty_at(own.site.name)}
        reading.shares_ground = any(map(maps.neighbours.of, maps.sites))
        reading.lacks_teachers = bool(maps.sites.describe_lost_teachers())
    readable = [own for own in featured if not (reading.totals and own.site.name in reading.totals.missing)]
    if readable and not leading:
        reading.comparison = _compare_dates(project, scope, _find_most_mapped(readable, reading), maps)
    return reading


def _compare_dates(project: Project, scope: Scope, own: SiteScope, maps: Maps | None) -> BeforeAndAfter:
    with open_pictures(own.site) as pictures:
        return draw_comparison(project, scope, own, maps.at(own.site.name) if maps else None, pictures)


def _find_most_mapped(sites: Sequence[SiteScope], reading: Reading) -> SiteScope:
    mapped: dict[str, float] = defaultdict(float)
    for total in reading.by_site.rows if reading.by_site else ():
        mapped[total.part] += total.area_m2 or total.area_px
    return max(sites, key=lambda own: mapped[own.site.name])


def _start_count(maps: Maps, scope: Scope) -> AreaCount:
    count = maps.start_count(["group", "year", "site"], groups=scope.names, period=scope.period)
    for own in scope.sites:
        if not own.has_imagery:
            count.skip_site(own.site.name, Error("Its imagery is not at hand."))
    for site in scope.out_of_period:
        count.add_site(site.name)
    return count


def _count_lessons(maps: SiteMaps) -> dict[str, int]:
    return {
        "classified change": sum(not cue.peak.is_borrowed for cue in maps.training.cues.all),
        "example point": sum(not spot.is_borrowed for spot in maps.training.spots),
        "drawn polygon": len(maps.training.forced),
    }


def _select_maps(project: Project, scope: Scope) -> Maps | None:
    if not (scope.groups and any(own.has_imagery for own in scope.sites)):
        return None
    sites = [*(own.site for own in scope.sites), *scope.out_of_period]
    return project.maps().select(site.name for site in sites)


def _choose_allowance(scope: Scope) -> _Allowance:
    if not scope.has_several:
        return _OF_A_SCREENING if scope.is_screening else _OF_THE_ONLY_SITE
    sections = sum(bool(own.findings) for own in scope.sites)
    if scope.is_screening:  # what nobody has confirmed gets the shortest of them
        sections = max(sections, *_ALLOWANCES)
    return next((allowance for most, allowance in _ALLOWANCES.items() if sections <= most), _OF_VERY_MANY)


def _draw_site(
    project: Project, scope: Scope, own: SiteScope, maps: Maps | None, allowance: _Allowance, number: int
) -> DrawnSite:
    listed = own.findings[: allowance.rows]
    standing = _Standing({}, [])
    if maps and (listed or maps.at().training.forced):
        objects = maps.trace_objects(scope.names)[own.site.name]
        standing, listed = _compare_with_objects(own, listed, objects, maps.groups), _trim(listed, objects, own)
    if number > MAX_PICTURED_SITES:
        return DrawnSite(own, listed, standing, None, [])
    style = MapStyle(allowance.map_px, allowance.numbered, _name_anchor(scope, number))
    with open_pictures(own.site) if own.has_imagery else nullcontext() as pictures:
        site_map = draw_site_map(scope, own, maps.at() if maps else None, pictures, style)
        chips = [draw_chips(project, record, pictures) for record in listed[: allowance.cards]]
    return DrawnSite(own, listed, standing, site_map, chips)


def _trim(listed: Sequence[CueRecord], objects: Sequence[TracedObject], own: SiteScope) -> list[CueRecord]:
    """A finding that was partly forced away has the outline and the area that are left of it."""
    trimmed = {one.cue_id: one for one in objects if one.is_trimmed}

    def trim(record: CueRecord, left: TracedObject) -> CueRecord:
        fields = replace(record.fields, area_px=left.shape_px.area, area_m2=left.area_m2 or None)
        return replace(record, fields=fields, outline=vectors.to_map(left.shape_px, own.site.survey.grid))

    return [trim(one, trimmed[one.fields.id]) if one.fields.id in trimmed else one for one in listed]


def _compare_with_objects(
    own: SiteScope, listed: Sequence[CueRecord], objects: Sequence[TracedObject], groups: Sequence[Group]
) -> _Standing:
    grid, confirmed = own.site.survey.grid, [one for one in objects if one.confirmed]
    shapes, counted = list_shapes(confirmed), {one.cue_id for one in confirmed}

    def find_holder(record: CueRecord) -> TracedObject | None:
        overlaps = shapely.area(shapely.intersection(shapes, vectors.to_pixels(record.outline, grid.crs, grid)))
        return confirmed[overlaps.argmax()] if overlaps.any() else None

    superseded = {record.fields.id: find_holder(record) for record in listed if record.fields.id not in counted}
    forced = [(one, groups[one.group - 1]) for one in confirmed if not one.cue_id and one.first in own.firsts]
    return _Standing(superseded, forced)


def _name_anchor(scope: Scope, number: int) -> str:
    return f"site-{number}-finding-" if scope.has_several else "finding-"


def make_sections(project: Project, scope: Scope, reading: Reading, unit: Unit) -> Iterator[Section]:
    colours = {group.name: group.colour for group in scope.groups}
    for number, drawn in enumerate(reading.drawn, 1):
        own, site = drawn.scope, drawn.scope.site
        is_mapped = reading.by_site is not None and own.has_imagery
        totals = [row for row in reading.by_site.rows if row.part == site.name] if reading.by_site and is_mapped else []
        rows = list(_make_rows(project, drawn, unit, _choose_allowance(scope).rows))
        yield Section(
            number=number,
            name=site.name,
            anchor=_name_anchor(scope, number),
            subtitle=describe_dates(own),
            totals=[
                SiteTotal(row.group, colours[row.group], *describe_area(row, unit), describe_count(row))
                for row in totals
                if row.area_px
            ],
            facts=describe_not_seen(totals[0], unit) if totals else [],
            map=drawn.map if drawn.map and drawn.map.legend else None,
            about_findings=_introduce_findings(scope, drawn),
            columns=list_columns(rows, with_groups=not scope.is_screening),
            rows=rows,
            cards=list(map(make_card, rows, drawn.listed, drawn.chips)),
        )


def _make_rows(project: Project, drawn: DrawnSite, unit: Unit, max_rows: int) -> Iterator[FindingRow]:
    """Forced polygons come last. Houses read better in square metres, though their total is in hectares."""
    forced = drawn.standing.forced[: max_rows - len(drawn.listed)]
    areas_m2 = [*(record.fields.area_m2 or 0 for record in drawn.listed), *(one.area_m2 for one, _ in forced)]
    if unit == HECTARE and all(0 < area_m2 < _MAX_ROW_M2 for area_m2 in areas_m2):
        unit = SQUARE_METRE
    names = name_rows(project.fields(record.fields.id for record in drawn.listed))
    listed: list[object] = [*(record.fields.id for record in drawn.listed), *(one for one, _ in forced)]
    for number, (record, name) in enumerate(zip(drawn.listed, names, strict=True), 1):
        row = make_row(number, record, unit, name)
        if record.fields.id not in drawn.standing.superseded:
            yield row
        elif (holder := drawn.standing.superseded[record.fields.id]) is None:
            yield replace(row, area="outside the total")
        else:
            key = holder.cue_id or holder
            yield replace(row, area=f"part of no. {listed.index(key) + 1}" if key in listed else "part of another")
    for number, (one, group) in enumerate(forced, len(drawn.listed) + 1):
        yield make_forced_row(number, one, group, drawn.scope.site.survey, unit)


def _introduce_findings(scope: Scope, drawn: DrawnSite) -> str:
    """What the table and the pictures do not say for themselves."""
    findings, sentences = drawn.scope.findings, []
    if len(counts := Counter(record.fields.group for record in findings)) > 1:
        sentences.append(f"By type: {'; '.join(f'{group}, {count:,}' for group, count in counts.items())}.")
    if len({record.fields.interest for record in findings}) > 1:
        sentences.append("The important come first.")
    if len(findings) > len(drawn.listed):
        sentences.append(f"The table lists the first {len(drawn.listed)} of {format_count(len(findings), scope.noun)}.")
    if len(findings) > len(drawn.chips) > 1:
        sentences.append(f"The first {len(drawn.chips)} are pictured.")
    return " ".join(sentences)


# Sites that are mapped, though nobody has labelled a finding there


class Thumbnail(NamedTuple):
    title: str
    area: str
    map: SiteMap


def draw_thumbnail(project: Project, scope: Scope, own: SiteScope, title: str, area: str) -> Thumbnail:
    with open_pictures(own.site) as pictures:
        site_map = draw_site_map(scope, own, project.maps(refresh=False).at(own.site.name), pictures, _THUMBNAIL)
    return Thumbnail(title, area, site_map)

"""Several sites at a glance: what can be said of each, as a sentence, a table and a locator map."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.export.report.area_figures import format_with_count, measure_hidden_share
from terrablink.export.report.locator import Pin, draw_locator
from terrablink.export.report.scope import Scope, SiteScope, format_in, format_middle, locate_middle
from terrablink.export.report.sections import MAX_PICTURED_SITES, Reading, Thumbnail, draw_thumbnail
from terrablink.export.report.site_map import LegendKey, SiteMap
from terrablink.export.site_layers import SiteState
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Project, Site, Total
from terrablink.units import Area, Unit, add_areas, format_count, format_percent

_MAX_GROUP_COLUMNS = 3
_MAX_THUMBNAILS = 6
_UNREVIEWED = "–"
_STATE_NAMES = {
    SiteState.NO_FINDINGS: "Reviewed, with no findings",
    SiteState.NOT_LOOKED_AT: "Automatic analysis only",
    SiteState.OUT_OF_PERIOD: "No image in the period",
    SiteState.NOT_SEARCHED: "Not covered by this report",
}


@dataclass(frozen=True)
class OverviewRow:
    number: int
    name: str
    anchor: str
    """The id of its section, or else its own."""
    has_section: bool
    colour: str
    place: str
    dates: list[str]
    cells: list[str]
    """Under the table's `headings`."""
    remark: str
    """In place of the cells, why it has none."""


@dataclass(frozen=True)
class Overview:
    lead: str
    locator: SiteMap | None
    unplaced: str
    """Names the sites that have no place on the Earth."""
    headings: list[str]
    rows: list[OverviewRow]
    footer: list[str]
    about_table: str
    about_sections: str
    thumbnails: list[Thumbnail]
    about_thumbnails: str


class _Entry(NamedTuple):
    """A site that was compared."""

    own: SiteScope
    state: SiteState
    totals: list[Total]
    """For each group. Empty if it has no map."""
    is_taught: bool

    @property
    def mapped(self) -> Area:
        return add_areas([total.area for total in self.totals])


def make_overview(project: Project, scope: Scope, reading: Reading, unit: Unit) -> Overview:
    entries = _list_entries(project, scope, reading)
    headings = _list_headings(scope, is_mapped=reading.totals is not None)
    rows = [_make_row(scope, number, entry, len(headings), unit) for number, entry in enumerate(entries, 1)]
    for site in scope.out_of_period:
        rows.append(_make_silent_row(len(rows) + 1, site.name, site, SiteState.OUT_OF_PERIOD))
    for name in scope.unsearched:
        rows.append(_make_silent_row(len(rows) + 1, name, None, SiteState.NOT_SEARCHED))
    sites = [*(entry.own.site for entry in entries), *scope.out_of_period]
    unplaced = [site.name for site in sites if not site.survey.grid.on_earth]
    unreviewed = [pair for pair in zip(rows, entries, strict=False) if pair[1].mapped.px and not pair[0].has_section]
    return Overview(
        lead=_write_lead(scope, entries),
        locator=_draw_locator(scope, rows, sites),
        unplaced=f"Not on the map, for lack of georeferencing: {join_names(unplaced)}." if unplaced else "",
        headings=headings,
        rows=rows,
        footer=_make_footer(scope, reading, unit),
        about_table=_explain_table(rows, reading),
        about_sections=_introduce_sections(reading),
        thumbnails=[
            draw_thumbnail(project, scope, entry.own, f"{row.number}. {row.name}", format_in(unit, entry.mapped))
            for row, entry in unreviewed[:_MAX_THUMBNAILS]
        ],
        about_thumbnails=_introduce_thumbnails(len(unreviewed)),
    )


def _list_entries(project: Project, scope: Scope, reading: Reading) -> list[_Entry]:
    """Those with findings in the order of their sections, and then the others with the most mapped ground first."""
    progress, totals = project.progress(), defaultdict(list)
    for total in reading.by_site.rows if reading.by_site else ():
        totals[total.part].append(total)
    entries = []
    for own in scope.sites:
        name = own.site.name
        state = SiteState.of(progress[name], len(own.findings))
        entries.append(_Entry(own, state, totals[name] if own.has_imagery else [], name not in reading.untaught))
    others = sorted((one for one in entries if not one.own.findings), key=lambda one: -(one.mapped.m2 or one.mapped.px))
    return [*(one for one in entries if one.own.findings), *others]


def _write_lead(scope: Scope, entries: Sequence[_Entry]) -> str:
    def name_some(count: int) -> str:
        some = "across all" if count == scope.site_count else f"at {count:,} of the" if count else "at none of the"
        return f"{some} {scope.site_count:,} sites"

    if with_findings := sum(bool(own.findings) for own in scope.sites):
        return f"{format_count(len(scope.findings), scope.noun)}, {name_some(with_findings)}."
    if scope.is_screening:
        return f"No change stands out at the {format_count(len(scope.sites), 'site')} compared."
    return f"Change is mapped {name_some(sum(bool(entry.mapped.px) for entry in entries))}."


# The table


def _list_headings(scope: Scope, *, is_mapped: bool) -> list[str]:
    groups = scope.names if len(scope.names) <= _MAX_GROUP_COLUMNS else ["All types"]
    return [scope.heading, *([*groups, "Not seen"] if is_mapped else [])]


def _make_row(scope: Scope, number: int, entry: _Entry, width: int, unit: Unit) -> OverviewRow:
    own = entry.own
    is_unreviewed = entry.state == SiteState.NOT_LOOKED_AT and not scope.is_screening
    cells = [_UNREVIEWED if is_unreviewed else f"{len(own.findings):,}", *_format_areas(entry.totals, unit)]
    if missing := width - len(cells):
        cells += ["no imagery"] * (missing - 1) + ["100%"]
    elif not entry.is_taught:
        cells[1:-1] = ["not mapped"] * len(cells[1:-1])
    place, dates = format_middle(own.site), _list_ends(own.acquisitions)
    return OverviewRow(
        number, own.site.name, f"site-{number}", bool(own.findings), entry.state.colour, place, dates, cells, remark=""
    )


def _make_silent_row(number: int, name: str, site: Site | None, state: SiteState) -> OverviewRow:
    place, dates = (format_middle(site), _list_ends(site.survey.acquisitions)) if site else ("", [])
    return OverviewRow(number, name, f"site-{number}", False, state.colour, place, dates, [], _STATE_NAMES[state])


def _list_ends(acquisitions: Sequence[Acquisition]) -> list[str]:
    first, last = acquisitions[0].when, acquisitions[-1].when
    return [f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"] if first and last else [f"{len(acquisitions):,} undated"]


def _format_areas(totals: Sequence[Total], unit: Unit) -> list[str]:
    """Each group's area and count, or their sum, and then the share that was not seen."""
    if not totals:
        return []
    cells = [format_with_count(format_in(unit, total.area), total.count) for total in totals]
    if len(totals) > _MAX_GROUP_COLUMNS:
        counts = [total.count for total in totals if total.count is not None]
        area = format_in(unit, add_areas(total.area for total in totals))
        cells = [format_with_count(area, sum(counts) if len(counts) == len(totals) else None)]
    is_unknown = all(total.unknown for total in totals)
    hidden = min(measure_hidden_share(total.seen, total.not_seen) for total in totals)
    return [*("not seen" if is_unknown else cell for cell in cells), format_percent(hidden)]


def _make_footer(scope: Scope, reading: Reading, unit: Unit) -> list[str]:
    return [f"{len(scope.findings):,}", *_format_areas(reading.totals.rows if reading.totals else [], unit)]


def _explain_table(rows: Sequence[OverviewRow], reading: Reading) -> str:
    sentences = ["Areas are as mapped."] if reading.totals else []
    if any(_UNREVIEWED in row.cells for row in rows):
        sentences.append("A dash marks a site whose figures are from automatic analysis only.")
    if reading.shares_ground:
        sentences.append("Ground that sites share is counted at one of them, so a site's own map may show more.")
    return " ".join(sentences)


# The maps


def _draw_locator(scope: Scope, rows: Sequence[OverviewRow], sites: Sequence[Site]) -> SiteMap | None:
    pins = [
        Pin(row.number, row.name, row.colour, footprint, middle, row.anchor)
        for row, site in zip(rows, sites, strict=False)
        if (footprint := site.footprint) and (middle := locate_middle(site))
    ]
    if not pins:
        return None
    locator, colours = draw_locator(pins), {pin.colour for pin in pins}
    names = {SiteState.FINDINGS: scope.heading} | _STATE_NAMES
    if scope.is_screening:
        names[SiteState.NOT_LOOKED_AT] = "No change stands out"
    legend = [LegendKey(name, state.colour, "marker") for state, name in names.items() if state.colour in colours]
    sentences = ["The sites, numbered as in the table."]
    if locator.unlabelled:
        sentences.append(f"{locator.unlabelled:,} of them have no room for a number; the table gives their positions.")
    if locator.has_coasts:
        sentences.append("Coasts are approximate, and most islands are not drawn.")
    return SiteMap(locator.svg, 1, legend, " ".join(sentences))


def _introduce_sections(reading: Reading) -> str:
    sentences = ["The sites with the most come first."] if len(reading.drawn) > 1 else []
    if len(reading.drawn) > MAX_PICTURED_SITES:
        sentences.append(f"The first {MAX_PICTURED_SITES} are pictured.")
    return " ".join(sentences)


def _introduce_thumbnails(count: int) -> str:
    text = f"At {format_count(count, 'site')}, change was mapped automatically, with no individual findings."
    return text + (f" These are the {_MAX_THUMBNAILS} with the most." if count > _MAX_THUMBNAILS else "")

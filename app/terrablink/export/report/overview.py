"""Several sites at a glance: what can be said of each, as a sentence, a table and a locator map."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from terrablink.export.report.area_figures import format_with_count, measure_hidden_share
from terrablink.export.report.locator import Pin, draw_locator
from terrablink.export.report.scope import Scope, SiteScope, format_in, format_middle, locate_middle
from terrablink.export.report.sections import MAX_PICTURED_SITES, Reading, Thumbnail, draw_thumbnail, explain_findings
from terrablink.export.report.site_map import LegendKey, SiteMap
from terrablink.export.site_layers import SiteState
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Project, Site, SiteProgress, Total
from terrablink.units import Area, Unit, add_areas, format_count, format_percent

_MAX_GROUP_COLUMNS = 3
_MAX_THUMBNAILS = 6
_COUNTED_AS = {
    SiteState.NO_FINDINGS: "Looked at, with none",
    SiteState.NOT_LOOKED_AT: "Not looked at",
    SiteState.OUT_OF_PERIOD: "No image in the period",
    SiteState.NOT_SEARCHED: "Not searched",
}


@dataclass(frozen=True)
class OverviewRow:
    number: int
    name: str
    anchor: str
    """The id of its section, or else its own."""
    has_section: bool
    state: str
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
    silent: list[str]
    """Sentences that name the sites without findings, by what can be said of them."""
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
    progress: SiteProgress
    totals: list[Total]
    """For each group. Empty if it has no map."""
    is_taught: bool

    @property
    def mapped(self) -> Area:
        return add_areas([total.area for total in self.totals])


def make_overview(project: Project, scope: Scope, reading: Reading, unit: Unit) -> Overview:
    entries = _list_entries(project, scope, reading)
    headings = _list_headings(scope, is_mapped=reading.totals is not None)
    rows = [_make_row(number, entry, len(headings), unit) for number, entry in enumerate(entries, 1)]
    for site in scope.out_of_period:
        remark = "No image in the period."
        rows.append(_make_silent_row(len(rows) + 1, site.name, site, SiteState.OUT_OF_PERIOD, remark))
    for name, reason in scope.unsearched.items():
        rows.append(_make_silent_row(len(rows) + 1, name, None, SiteState.NOT_SEARCHED, f"Not searched. {reason}"))
    sites = [*(entry.own.site for entry in entries), *scope.out_of_period]
    unplaced = [site.name for site in sites if not site.survey.grid.on_earth]
    unreviewed = [pair for pair in zip(rows, entries, strict=False) if pair[1].mapped.px and not pair[0].has_section]
    return Overview(
        lead=_write_lead(scope),
        silent=_name_silent_sites(rows),
        locator=_draw_locator(rows, sites),
        unplaced=f"Not on the map, for lack of georeferencing: {join_names(unplaced)}." if unplaced else "",
        headings=headings,
        rows=rows,
        footer=_make_footer(entries, reading, unit),
        about_table=_explain_table(scope, reading),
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
        entries.append(
            _Entry(own, state, progress[name], totals[name] if own.has_imagery else [], name not in reading.untaught)
        )
    others = sorted((one for one in entries if not one.own.findings), key=lambda one: -(one.mapped.m2 or one.mapped.px))
    return [*(one for one in entries if one.own.findings), *others]


def _write_lead(scope: Scope) -> str:
    if not (with_findings := sum(bool(own.findings) for own in scope.sites)):
        return f"No finding has been labelled at the {scope.site_count:,} sites."
    some = "each" if with_findings == scope.site_count else f"{with_findings:,}"
    return f"{format_count(len(scope.findings), 'finding')}, at {some} of the {scope.site_count:,} sites."


def _name_silent_sites(rows: Sequence[OverviewRow]) -> list[str]:
    names = {state: [row.name for row in rows if row.state == state.words] for state in _COUNTED_AS}
    sentences = [f"{words}: {join_names(names[state])}." for state, words in _COUNTED_AS.items() if names[state]]
    return [*sentences, "A site with no findings may still have changed."] if sentences else []


# The table


def _list_headings(scope: Scope, *, is_mapped: bool) -> list[str]:
    groups = scope.names if len(scope.names) <= _MAX_GROUP_COLUMNS else ["All groups"]
    return ["Findings", "Cues labelled", *([*groups, "Not seen"] if is_mapped else [])]


def _make_row(number: int, entry: _Entry, width: int, unit: Unit) -> OverviewRow:
    own, progress = entry.own, entry.progress
    findings = "not looked at" if entry.state == SiteState.NOT_LOOKED_AT else f"{len(own.findings):,}"
    cells = [findings, _format_review([progress]), *_format_areas(entry.totals, unit)]
    if missing := width - len(cells):
        cells += ["no imagery"] * (missing - 1) + ["100%"]
    elif not entry.is_taught:
        cells[2:-1] = ["not taught"] * len(cells[2:-1])
    return OverviewRow(
        number=number,
        name=own.site.name,
        anchor=f"site-{number}",
        has_section=bool(own.findings),
        state=entry.state.words,
        colour=entry.state.colour,
        place=format_middle(own.site) or "no georeferencing",
        dates=_list_ends(own.acquisitions),
        cells=cells,
        remark="",
    )


def _make_silent_row(number: int, name: str, site: Site | None, state: SiteState, remark: str) -> OverviewRow:
    place, dates = (format_middle(site), _list_ends(site.survey.acquisitions)) if site else ("", [])
    return OverviewRow(number, name, f"site-{number}", False, state.words, state.colour, place, dates, [], remark)


def _list_ends(acquisitions: Sequence[Acquisition]) -> list[str]:
    first, last = acquisitions[0].when, acquisitions[-1].when
    return [f"{first:%Y-%m-%d}", f"{last:%Y-%m-%d}"] if first and last else ["no dates"]


def _format_review(sites: Sequence[SiteProgress]) -> str:
    labelled = sum(site.labelled for site in sites)
    return f"{labelled:,} of {labelled + sum(site.waiting for site in sites):,}"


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


def _make_footer(entries: Sequence[_Entry], reading: Reading, unit: Unit) -> list[str]:
    findings = sum(len(entry.own.findings) for entry in entries)
    areas = _format_areas(reading.totals.rows if reading.totals else [], unit)
    return [f"{findings:,}", _format_review([entry.progress for entry in entries]), *areas]


def _explain_table(scope: Scope, reading: Reading) -> str:
    sentences = ["A cue is a change that the detector suggests."]
    if scope.period:
        sentences.append("Cues are counted over all dates.")
    if reading.totals:
        sentences.append("Areas are the map's, not corrected by any check.")
    if reading.shares_ground:
        sentences.append("Ground that sites share is counted at one of them, so a site's own map may show more.")
    return " ".join(sentences)


# The maps


def _draw_locator(rows: Sequence[OverviewRow], sites: Sequence[Site]) -> SiteMap | None:
    pins = [
        Pin(row.number, row.name, row.colour, footprint, middle, row.anchor)
        for row, site in zip(rows, sites, strict=False)
        if (footprint := site.footprint) and (middle := locate_middle(site))
    ]
    if not pins:
        return None
    locator, colours = draw_locator(pins), {pin.colour for pin in pins}
    legend = [LegendKey(one.words.capitalize(), one.colour, "marker") for one in SiteState if one.colour in colours]
    sentences = ["The sites, numbered as in the table."]
    if locator.unlabelled:
        sentences.append(f"{locator.unlabelled:,} of them have no room for a number; the table gives their positions.")
    if locator.has_coasts:
        sentences.append("Coasts are approximate, and most islands are not drawn.")
    return SiteMap(locator.svg, 1, legend, " ".join(sentences))


def _introduce_sections(reading: Reading) -> str:
    if not reading.drawn:
        return "No single change has been labelled as a finding."
    text = "The sites with the most come first. " + explain_findings("Findings")
    if len(reading.drawn) > MAX_PICTURED_SITES:
        text += f" The first {MAX_PICTURED_SITES} sites are pictured; a report of chosen sites can picture any other."
    return text


def _introduce_thumbnails(count: int) -> str:
    text = f"The map shows change at {format_count(count, 'site')} where nobody has labelled a finding."
    return text + (f" These are the {_MAX_THUMBNAILS} with the most." if count > _MAX_THUMBNAILS else "")

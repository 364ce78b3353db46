"""All that a report says, in plain values, and the writers that lay it out as HTML and as PDF."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import cast

import msgspec

from terrablink.export.report import Wishes, choose_wording, provenance
from terrablink.export.report.affected_features import AffectedSection, make_affected_sections
from terrablink.export.report.area_figures import AreaFigure, Chart, make_chart, make_figures
from terrablink.export.report.findings import NewsSection, make_news
from terrablink.export.report.overview import Overview, make_overview
from terrablink.export.report.scope import Scope, format_middle, format_span
from terrablink.export.report.sections import Reading, Section, make_sections, read_sites
from terrablink.export.report.site_map import choose_year_colours
from terrablink.formats.text import load_template
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Project
from terrablink.units import Area, Unit, choose_unit, format_count


@dataclass(frozen=True)
class ReportContent:
    title: str
    subtitle: str
    byline: str
    notices: list[str]
    summary: list[str]
    """Its paragraphs."""
    news: NewsSection | None
    figures: list[AreaFigure]
    affected: list[AffectedSection]
    chart: Chart | None
    overview: Overview | None
    """None in a report of one site."""
    sections: list[Section]
    limits: list[str]
    method: list[str]
    made_from: list[str]
    sources: list[list[str]]


def write_html(project: Project, path: Path, wishes: Wishes) -> None:
    """Write one self-contained page."""
    path.write_text(load_template("report.html").render(report=gather(project, wishes)), "utf-8")


def write_pdf(project: Project, path: Path, wishes: Wishes) -> None:
    """Set it with Typst. The content goes in as data, so the user's text is never read as markup."""
    import typst  # no other format needs it

    layout = (resources.files("terrablink.resources") / "report.typ").read_bytes()
    content = msgspec.json.encode(gather(project, wishes)).decode()
    compiler = typst.Compiler(layout, root=path.parent, sys_inputs={"report": content})
    path.write_bytes(cast(bytes, compiler.compile(format="pdf")))


def gather(project: Project, wishes: Wishes) -> ReportContent:
    scope = Scope.of(project, wishes)
    wording = choose_wording(project, wishes)
    today = datetime.now(UTC)
    affected = make_affected_sections(project, scope, wishes)  # first, since its file may be refused
    reading = read_sites(project, scope)
    totals, by_year = reading.totals, reading.by_year
    figures = make_figures(project, scope, totals) if totals else []
    unit = totals.unit if totals else _choose_unit(project, scope)
    estimated = any(figure.remarks for figure in figures)
    counted = any(figure.count for figure in figures)
    return ReportContent(
        title=" ".join(wording.title.split()) or project.path.stem,
        subtitle=_write_subtitle(scope),
        byline=f"Written by {project.analyst} with Terrablink on {today.day} {today:%B %Y}",
        notices=[*_list_notices(scope, reading), *_list_gaps(project, scope, reading)],
        summary=[paragraph.strip() for paragraph in wording.summary.split("\n\n") if paragraph.strip()],
        news=make_news(project, scope, unit) if wishes.news else None,
        figures=figures,
        affected=affected,
        chart=make_chart(scope, by_year, choose_year_colours(scope)) if by_year else None,
        overview=make_overview(project, scope, reading, unit) if scope.has_several else None,
        sections=list(make_sections(project, scope, reading, unit)),
        limits=provenance.describe_limits(project, scope, totals, unit),
        method=provenance.describe_method(
            project, scope, mapped=totals is not None, estimated=estimated, counted=counted
        ),
        made_from=provenance.describe_inputs(project, scope, reading.lessons),
        sources=provenance.tabulate_sources(scope),
    )


def _choose_unit(project: Project, scope: Scope) -> Unit:
    """The unit that suits the findings, or without any, the first cue of the queue."""
    cues = [record.fields for record in scope.findings] or project.queue(1)
    return choose_unit(Area(0, None), *(Area(round(cue.area_px), cue.area_m2) for cue in cues))


def _write_subtitle(scope: Scope) -> str:
    parts = [format_span(scope.acquisitions)] if scope.dated else []
    if scope.period:
        start, end = scope.period
        since, until = f" from {start}" if start else "", f" until {end}" if end else ""
        parts = [f"Changes first seen{since}{until}"]
    parts.append(format_count(len(scope.acquisitions), "image"))
    site = scope.sites[0].site
    if scope.has_several:
        of_all = f" of the project's {scope.project_sites:,}" if scope.site_count < scope.project_sites else ""
        parts.insert(0, f"{scope.site_count:,}{of_all} sites")
    elif scope.project_sites > 1:
        parts.insert(0, site.name)
    if not scope.has_several and (middle := format_middle(site)):
        parts.append(f"around {middle}")
    return " · ".join(parts)


def _list_notices(scope: Scope, reading: Reading) -> list[str]:
    notices, totals = [], reading.totals
    if any(acquisition.simulated for acquisition in scope.acquisitions):
        notices.append("Some of this imagery is simulated.")
    unread = totals.missing if totals else [own.site.name for own in scope.sites if not own.has_imagery]
    if len(unread) == len(scope.sites):
        notices.append(
            "The imagery could not be read when this was written, so there are no totals and no map of areas."
        )
    elif not scope.groups:
        notices.append("Nothing has been labelled or mapped yet, so there are no totals. That does not mean no change.")
    if 0 < len(unread) < len(scope.sites):
        notices.append(
            f"The imagery of {join_names(unread)} could not be read when this was written. "
            "That ground counts as not seen, and is in no total."
        )
    if scope.out_of_period:
        names = join_names([site.name for site in scope.out_of_period])
        notices.append(f"No image of {names} can show a change in this period. That ground counts as not seen.")
    if scope.unsearched:
        notices.append(f"Not searched for change, and so in no figure: {join_names(list(scope.unsearched))}.")
    return notices


def _list_gaps(project: Project, scope: Scope, reading: Reading) -> list[str]:
    if not reading.totals:
        return []
    return project.maps(refresh=False).select(own.site.name for own in scope.sites).sites.list_gaps()

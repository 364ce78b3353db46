"""All that a report says, in plain values, and the writers that lay it out as HTML and as PDF."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import cast

import msgspec

from terrablink.export.pictures import open_pictures
from terrablink.export.report import Wishes, choose_wording, provenance
from terrablink.export.report.area_figures import AreaFigure, Chart, make_chart, make_figures
from terrablink.export.report.findings import MAX_CARDS, Card, FindingRow, NewsSection, make_card, make_news, make_row
from terrablink.export.report.scope import MAX_LISTED, Scope, format_day
from terrablink.export.report.site_map import SiteMap, choose_year_colours, draw_site_map
from terrablink.formats.text import load_template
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
    chart: Chart | None
    map: SiteMap
    about_findings: str
    rows: list[FindingRow]
    cards: list[Card]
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
    totals, figures, chart = None, [], None
    if scope.maps:
        totals = project.maps().totals("group", groups=scope.names, period=scope.period)
        by_year = project.maps().totals("year", groups=scope.names, period=scope.period)
        figures = make_figures(project, scope, totals)
        chart = make_chart(scope, by_year, choose_year_colours(scope))
    unit = totals.unit if totals else _choose_unit(project, scope)
    rows = [make_row(number, record, unit) for number, record in enumerate(scope.findings[:MAX_LISTED], 1)]
    with open_pictures(project) if scope.has_imagery else nullcontext() as pictures:
        site_map = draw_site_map(project, scope, pictures)
        pictured = zip(rows[:MAX_CARDS], scope.findings, strict=False)
        cards = [make_card(project, row, record, pictures) for row, record in pictured]
        news = make_news(project, pictures, unit) if wishes.news else None
    return ReportContent(
        title=" ".join(wording.title.split()) or project.path.stem,
        subtitle=_write_subtitle(project, scope),
        byline=f"Written by {project.analyst} with Terrablink on {today.day} {today:%B %Y}",
        notices=_list_notices(scope),
        summary=[paragraph.strip() for paragraph in wording.summary.split("\n\n") if paragraph.strip()],
        news=news,
        figures=figures,
        chart=chart,
        map=site_map,
        about_findings=_introduce_findings(len(scope.findings), mapped=bool(scope.maps)),
        rows=rows,
        cards=cards,
        limits=provenance.describe_limits(project, scope, totals, unit),
        method=provenance.describe_method(project, scope, estimated=any(figure.remarks for figure in figures)),
        made_from=provenance.describe_inputs(project, scope),
        sources=provenance.tabulate_sources(project, scope),
    )


def _choose_unit(project: Project, scope: Scope) -> Unit:
    """The unit that suits the findings, or without any, the first cue of the queue."""
    cues = [record.fields for record in scope.findings] or project.queue(1)
    return choose_unit(Area(0, None), *(Area(round(cue.area_px), cue.area_m2) for cue in cues))


def _write_subtitle(project: Project, scope: Scope) -> str:
    parts = [f"{format_day(scope.acquisitions[0])} to {format_day(scope.acquisitions[-1])}"] if scope.dated else []
    if scope.period:
        start, end = scope.period
        since, until = f" from {start}" if start else "", f" until {end}" if end else ""
        parts = [f"Changes first seen{since}{until}"]
    parts.append(format_count(len(scope.acquisitions), "image"))
    if (grid := project.site().survey.grid).on_earth:
        lon, lat = map(float, grid.to_lon_lat(grid.width / 2, grid.height / 2))
        parts.append(f"around {abs(lat):.2f}°{'NS'[lat < 0]}, {abs(lon):.2f}°{'EW'[lon < 0]}")
    return " · ".join(parts)


def _list_notices(scope: Scope) -> list[str]:
    notices = []
    if any(acquisition.simulated for acquisition in scope.acquisitions):
        notices.append("Some of this imagery is simulated.")
    if not scope.has_imagery:
        notices.append(
            "The imagery could not be read when this was written, so there are no totals and no map of areas."
        )
    elif not scope.groups:
        notices.append("Nothing has been labelled or mapped yet, so there are no totals. That does not mean no change.")
    return notices


def _introduce_findings(count: int, *, mapped: bool) -> str:
    if not count:
        return "No single change has been labelled as a finding."
    text = (
        f"{format_count(count, 'finding')}, the important first. They are the changes that were labelled one by one. "
        + ("Each has the outline and area of its ground in the map. " * mapped)
        + "They may overlap, and their areas do not add up to a total."
    )
    if count > MAX_LISTED:
        text += f" The table lists the first {MAX_LISTED}; an export as CSV or GeoPackage has them all."
    return text + (f" The first {MAX_CARDS} are pictured." if count > MAX_CARDS else "")

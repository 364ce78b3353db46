"""All that a report says, in plain values. The HTML and the PDF only lay it out."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime

from terrablink.export.pictures import pictures_of
from terrablink.export.report import account, figures, findings
from terrablink.export.report.figures import Chart, Figure
from terrablink.export.report.findings import MAX_CARDS, Card, FindingRow
from terrablink.export.report.mapped_findings import MAX_LISTED
from terrablink.export.report.news import NewsPart, news_part
from terrablink.export.report.scope import Scope
from terrablink.export.report.site_map import SiteMap, site_map, year_colours
from terrablink.export.report.wishes import Wishes, wording
from terrablink.export.report.words import counted, day
from terrablink.project import Project
from terrablink.units import Area, Unit, unit_for


@dataclass(frozen=True)
class Content:
    title: str
    subtitle: str
    byline: str
    notices: list[str]
    summary: list[str]
    """Its paragraphs."""
    news: NewsPart | None
    figures: list[Figure]
    chart: Chart | None
    map: SiteMap
    about_findings: str
    rows: list[FindingRow]
    cards: list[Card]
    limits: list[str]
    method: list[str]
    made_from: list[str]
    sources: list[list[str]]


def gather(project: Project, wishes: Wishes) -> Content:
    scope, said, today = Scope.of(project, wishes), wording(project, wishes), datetime.now(UTC)
    totals, shown, chart = None, [], None
    if scope.maps:
        totals, by_year = (scope.maps.totals(by, groups=scope.names, period=scope.period) for by in ("group", "year"))
        shown = figures.figures(project, scope, totals)
        chart = figures.chart(scope, by_year, year_colours(scope))
    unit = totals.unit if totals else _unit_of_findings(project, scope)
    rows = [findings.row(number, entry, unit) for number, entry in enumerate(scope.findings[:MAX_LISTED], 1)]
    with pictures_of(project) if scope.has_imagery else nullcontext() as pictures:
        drawn = site_map(project, scope, pictures)
        pictured = zip(rows[:MAX_CARDS], scope.findings, strict=False)
        cards = [findings.card(project, row, entry, pictures) for row, entry in pictured]
        news = news_part(project, pictures, unit) if wishes.news else None
    return Content(
        title=" ".join(said.title.split()) or project.path.stem,
        subtitle=_subtitle(project, scope),
        byline=f"Written by {project.analyst} with Terrablink on {today.day} {today:%B %Y}",
        notices=_notices(scope),
        summary=[paragraph.strip() for paragraph in said.summary.split("\n\n") if paragraph.strip()],
        news=news,
        figures=shown,
        chart=chart,
        map=drawn,
        about_findings=_about_findings(len(scope.findings), mapped=bool(scope.maps)),
        rows=rows,
        cards=cards,
        limits=account.limits(project, scope, totals, unit),
        method=account.method(project, scope, estimated=any(figure.remarks for figure in shown)),
        made_from=account.made_from(project, scope),
        sources=account.sources(project, scope),
    )


def _unit_of_findings(project: Project, scope: Scope) -> Unit:
    """With none, that of the cues that What is new may show."""
    cues = [entry.fields for entry in scope.findings] or project.queue(1)
    return unit_for(Area(0, None), *(Area(round(cue.area_px), cue.area_m2) for cue in cues))


def _subtitle(project: Project, scope: Scope) -> str:
    parts = [f"{day(scope.acquisitions[0])} to {day(scope.acquisitions[-1])}"] if scope.dated else []
    if scope.period:
        start, end = scope.period
        since, until = f" from {start}" if start else "", f" until {end}" if end else ""
        parts = [f"Changes first seen{since}{until}"]
    parts.append(counted(len(scope.acquisitions), "image"))
    if (grid := project.survey.grid).on_earth:
        lon, lat = map(float, grid.to_lon_lat(grid.width / 2, grid.height / 2))
        parts.append(f"around {abs(lat):.2f}°{'NS'[lat < 0]}, {abs(lon):.2f}°{'EW'[lon < 0]}")
    return " · ".join(parts)


def _notices(scope: Scope) -> list[str]:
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


def _about_findings(count: int, *, mapped: bool) -> str:
    if not count:
        return "No single change has been labelled as a finding."
    said = (
        f"{counted(count, 'finding')}, the important first. They are the changes that were labelled one by one. "
        + ("Each has the outline and area of its ground in the map. " * mapped)
        + "They may overlap, and their areas do not add up to a total."
    )
    if count > MAX_LISTED:
        said += f" The table lists the first {MAX_LISTED}; an export as CSV or GeoPackage has them all."
    return said + (f" The first {MAX_CARDS} are pictured." if count > MAX_CARDS else "")

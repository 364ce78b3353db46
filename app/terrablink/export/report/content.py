"""All that a report says, in plain values, and the writers that lay it out as HTML and as PDF."""

from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import msgspec

from terrablink.export.report import Wishes, choose_wording, provenance
from terrablink.export.report.affected_features import AffectedSection, make_affected_sections
from terrablink.export.report.area_figures import AreaFigure, Chart, make_chart, make_figures
from terrablink.export.report.comparison import BeforeAndAfter
from terrablink.export.report.headlines import (
    MAX_HEADLINE_GROUPS,
    Headline,
    make_headlines,
    write_subtitle,
    write_title,
)
from terrablink.export.report.logo import choose_logo
from terrablink.export.report.news import NewsSection, make_news, narrow_to_news
from terrablink.export.report.overview import Overview, make_overview
from terrablink.export.report.scope import Scope, SiteScope, spell_day
from terrablink.export.report.sections import Section, make_sections, read_sites
from terrablink.export.report.site_map import choose_year_colours, to_data_url
from terrablink.formats.text import load_template
from terrablink.project import Project
from terrablink.units import Area, Unit, choose_unit


@dataclass(frozen=True)
class ReportContent:
    title: str
    subtitle: str
    byline: str
    logo: bytes
    """A PNG, or empty."""
    simulated: str
    """Says how much of the imagery is simulated, if any is."""
    summary: list[str]
    """Its paragraphs."""
    headlines: list[Headline]
    exclusions: list[str]
    comparison: BeforeAndAfter | None
    """None without any imagery."""
    news: NewsSection | None
    figures: list[AreaFigure]
    tabulates_figures: bool
    """Whether there are too many for the headlines."""
    affected: list[AffectedSection]
    chart: Chart | None
    overview: Overview | None
    """None in a report of one site."""
    findings_heading: str
    sections: list[Section]
    method: list[str]
    limits: list[str]
    made_from: list[str]
    sources: list[list[str]]


def write_html(project: Project, path: Path, wishes: Wishes) -> None:
    """Write one self-contained page."""
    content = gather(project, wishes)
    logo = to_data_url(content.logo, "png") if content.logo else ""
    path.write_text(load_template("report.html").render(report=content, logo=logo), "utf-8")


def write_pdf(project: Project, path: Path, wishes: Wishes) -> None:
    """Set it with Typst. The content goes in as data, so the user's text is never read as markup."""
    import typst  # no other format needs it

    layout = (resources.files("terrablink.resources") / "report.typ").read_bytes()
    content = gather(project, wishes)
    with TemporaryDirectory() as folder:
        Path(folder, "logo.png").write_bytes(content.logo)
        compiler = typst.Compiler(layout, root=folder, sys_inputs={"report": msgspec.json.encode(content).decode()})
        path.write_bytes(cast(bytes, compiler.compile(format="pdf")))


def gather(project: Project, wishes: Wishes) -> ReportContent:
    logo, scope = choose_logo(wishes.logo), Scope.of(project, wishes)
    wording, news = choose_wording(project, wishes), project.news() if wishes.news else None
    affected = make_affected_sections(project, scope, wishes)  # early, since its file may be refused
    updated = narrow_to_news(project, scope, news) if news else []
    reading = read_sites(project, scope, _list_with_imagery(updated) or _list_with_imagery(scope.sites))
    totals, by_year = reading.totals, reading.by_year
    figures = make_figures(project, scope, totals) if totals else []
    unit = totals.unit if totals else _choose_unit(project, scope)
    return ReportContent(
        title=" ".join(wording.title.split()) or write_title(scope),
        subtitle=write_subtitle(scope),
        byline=f"Prepared by {project.analyst}, {spell_day(datetime.now(UTC))}",
        logo=logo,
        simulated=_describe_simulation(scope),
        summary=[paragraph.strip() for paragraph in wording.summary.split("\n\n") if paragraph.strip()],
        headlines=make_headlines(scope, totals, figures),
        exclusions=provenance.list_exclusions(scope, reading),
        comparison=reading.comparison,
        news=None if news is None else make_news(project, scope, news, updated, unit),
        figures=figures,
        tabulates_figures=len(figures) > MAX_HEADLINE_GROUPS,
        affected=affected,
        chart=make_chart(scope, by_year, choose_year_colours(scope)) if by_year else None,
        overview=make_overview(project, scope, reading, unit) if scope.has_several else None,
        findings_heading=scope.heading,
        sections=list(make_sections(project, scope, reading, unit)),
        method=provenance.describe_method(project, scope, figures),
        limits=provenance.describe_limits(project, scope, reading, figures, unit),
        made_from=provenance.describe_inputs(project, scope, reading.lessons),
        sources=provenance.tabulate_sources(scope),
    )


def _list_with_imagery(sites: list[SiteScope]) -> list[SiteScope]:
    return [own for own in sites if own.has_imagery]


def _choose_unit(project: Project, scope: Scope) -> Unit:
    """The unit that suits the findings, or without any, the first cue of the queue."""
    cues = [record.fields for record in scope.findings] or project.queue(1)
    return choose_unit(Area(0, None), *(Area(round(cue.area_px), cue.area_m2) for cue in cues))


def _describe_simulation(scope: Scope) -> str:
    simulated, count = sum(acquisition.simulated for acquisition in scope.acquisitions), len(scope.acquisitions)
    if simulated == count:
        return "Simulated: these images are not observations."
    return f"Partly simulated: {simulated:,} of the {count:,} images." if simulated else ""

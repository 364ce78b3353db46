"""The top of a report: its title if it was given none, its subtitle, and its headline figures."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from terrablink.export.report.area_figures import AreaFigure, ObjectCount, measure_hidden_share
from terrablink.export.report.scope import Scope, format_middle, format_span, spell_day
from terrablink.export.report.site_map import measure_pixel_m
from terrablink.project import Totals
from terrablink.units import Area, format_count, format_percent

MAX_HEADLINE_GROUPS = 5
_MIN_HEADLINES = 3
_MAX_GROUPS_IN_TITLE = 2


class Headline(NamedTuple):
    label: str
    value: str
    kind: str = ""
    """What follows the value."""
    detail: str = ""
    objects: ObjectCount | None = None
    colour: str = ""
    """Of a group."""


def write_title(scope: Scope) -> str:
    """As "Observed change at 3 sites: cleared, 2021 to 2024". A project's name is often only a file's."""
    title = "Screening for change" if scope.is_screening else "Observed change"
    if scope.has_several:
        title += f" at {scope.site_count:,} sites"
    elif scope.project_sites > 1:
        title += f" at {scope.sites[0].site.name}"
    if 0 < len(scope.groups) <= _MAX_GROUPS_IN_TITLE:
        title += f": {' and '.join(scope.names)}"
    if not scope.dated:
        return title
    compared = [one for own in scope.sites for one in (own.firsts.values() if scope.period else own.acquisitions)]
    years = sorted(f"{acquisition.when:%Y}" for acquisition in compared)
    return f"{title}, {' to '.join(dict.fromkeys((years[0], years[-1])))}"


def write_subtitle(scope: Scope) -> str:
    parts = [format_span(scope.acquisitions)] if scope.dated else []
    if scope.period:
        start, end = scope.period
        since, until = f" from {spell_day(start)}" if start else "", f" until {spell_day(end)}" if end else ""
        parts = [f"Changes first seen{since}{until}"]
    parts.append(format_count(len(scope.acquisitions), "image"))
    site = scope.sites[0].site
    if scope.has_several:
        of_all = f" of {scope.project_sites:,}" if scope.site_count < scope.project_sites else ""
        parts.insert(0, f"{scope.site_count:,}{of_all} sites")
    elif scope.project_sites > 1:
        parts.insert(0, site.name)
    if not scope.has_several and (middle := format_middle(site)):
        parts.append(f"around {middle}")
    return " · ".join(parts)


def make_headlines(scope: Scope, totals: Totals | None, figures: Sequence[AreaFigure]) -> list[Headline]:
    """The groups' areas, or without a map their numbers of findings, and then how much ground they are of."""
    if scope.is_screening:
        count = f"{len(scope.findings):,}" if scope.findings else "None"
        return [
            Headline(
                scope.heading,
                count,
                detail="detected automatically" if scope.findings else "stands out from the usual variation",
            ),
            *_describe_extent(scope),
        ]
    if not totals:
        return [*_count_findings(scope, scope.names), *_describe_extent(scope)]
    mapped = {total.group: total.area_px for total in totals.rows}
    in_order = sorted(scope.groups, key=lambda group: (group.interest != "important", -mapped[group.name]))
    leading = [group.name for group in in_order[:MAX_HEADLINE_GROUPS]]
    only_found = _count_findings(scope, [name for name in leading if not mapped[name]])
    shown = set(leading) - {headline.label for headline in only_found}
    headlines = [
        Headline(figure.group, figure.area, figure.kind, figure.interval, figure.count, figure.colour)
        for figure in figures
        if figure.group in shown
    ]
    is_told = only_found or any(headline.objects for headline in headlines)
    if scope.findings and not is_told and len(headlines) < _MIN_HEADLINES:
        headlines.append(Headline(scope.heading, f"{len(scope.findings):,}", detail="confirmed by an analyst"))
    share = format_percent(1 - measure_hidden_share(totals.seen, totals.not_seen))
    seen = Headline("Area observed", str(totals.seen), detail=f"{share} of the study area")
    return [*headlines, *only_found, seen]


def _count_findings(scope: Scope, groups: Sequence[str]) -> list[Headline]:
    """For those of some groups that have any."""
    counts = Counter(record.fields.group for record in scope.findings if record.fields.group in groups)
    colours = {group.name: group.colour for group in scope.groups}
    return [
        Headline(name, f"{count:,}", "finding" if count == 1 else "findings", colour=colours[name])
        for name, count in counts.most_common(MAX_HEADLINE_GROUPS)
    ]


def _describe_extent(scope: Scope) -> list[Headline]:
    """For a report with no map, which cannot say how much of it was seen."""
    if scope.has_several:
        return [Headline("Sites compared", f"{len(scope.sites):,}")]
    site = scope.sites[0].site
    pixels, pixel_m = site.survey.count_pixels(), measure_pixel_m(site)
    return [Headline("Study area", str(Area(round(pixels), pixel_m and pixels * pixel_m**2)))]

"""How much and when: each group's area with its confidence interval and its count, and the chart by year."""

from dataclasses import dataclass, field, replace

from terrablink.errors import Error
from terrablink.export.report.scope import Scope, format_in, format_span, spell_day
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Estimate, Group, Project, Total, Totals
from terrablink.units import PIXEL, Area, Unit, choose_unit, format_count, format_percent, format_share_range


@dataclass(frozen=True)
class ObjectCount:
    number: str
    noun: str
    standing: str
    """How many an analyst has confirmed."""


@dataclass(frozen=True)
class AreaFigure:
    """One group's area, with what qualifies it."""

    group: str
    colour: str
    area: str
    kind: str
    """What `area` is: estimated or mapped."""
    count: ObjectCount | None = None
    interval: str = ""
    remarks: list[str] = field(default_factory=list)
    """What its accuracy assessment found, if it has one."""


@dataclass(frozen=True)
class ChartBar:
    part: str
    """The year, on the first of its bars."""
    group: str
    colour: str
    share: float
    """Of the longest bar."""
    area: str
    not_seen: str = ""
    """Of the year's ground, on the first of its bars."""


@dataclass(frozen=True)
class Chart:
    bars: list[ChartBar]
    caption: str


def make_figures(project: Project, scope: Scope, totals: Totals) -> list[AreaFigure]:
    return [_make_figure(project, scope, *pair, totals) for pair in zip(scope.groups, totals.rows, strict=True)]


def _make_figure(project: Project, scope: Scope, group: Group, total: Total, totals: Totals) -> AreaFigure:
    """It leads with the estimate if that is of the report's own dates, and otherwise with the map's area."""
    unit = totals.unit
    area, kind = describe_area(total, unit)
    mapped = AreaFigure(group.name, group.colour, area, kind, describe_count(total))
    if totals.missing or not (estimate := _find_estimate(project, group)):
        return mapped
    estimated, interval = format_in(unit, estimate.area), _format_interval(estimate, unit)
    spots, findings = _describe_sample(estimate), [*_describe_accuracy(estimate), *_list_cautions(estimate, unit)]
    if estimate.dates_by_site != {own.site.name: own.dates for own in scope.sites}:
        differs, covered = _describe_cover(project, scope, estimate)
        other = f"{covered}, {spots} give {estimated} ({interval})."
        caveat = f"That assessment is of other {differs} than this report, whose figure is the mapped area."
        return replace(mapped, remarks=[other, caveat, *findings])
    remarks = [f"The estimate is from {spots}, which correct the map's {area}.", *findings]
    return replace(mapped, area=estimated, kind="estimated", interval=interval, remarks=remarks)


def _find_estimate(project: Project, group: Group) -> Estimate | None:
    """None unless its check has come to a figure."""
    try:
        estimate = project.estimate(group.name)
    except Error:
        return None
    return None if estimate.to_confirm else estimate


def describe_area(total: Total, unit: Unit) -> tuple[str, str]:
    """The map's figure, and the word that follows it."""
    return ("Not seen", "") if total.unknown else (format_in(unit, total.area), "mapped")


def describe_count(total: Total) -> ObjectCount | None:
    """None where a count means nothing, or there is nothing to count."""
    if not total.count:
        return None
    proposed = total.count - total.confirmed
    if total.confirmed and proposed:
        standing = f"{total.confirmed:,} confirmed by an analyst, {proposed:,} detected automatically"
    else:
        standing = "confirmed by an analyst" if total.confirmed else "detected automatically"
    return ObjectCount(f"{total.count:,}", "object" if total.count == 1 else "objects", standing)


def format_with_count(area: str, count: int | None) -> str:
    return area if not count else f"{area}, {format_count(count, 'object')}"


def _describe_cover(project: Project, scope: Scope, estimate: Estimate) -> tuple[str, str]:
    """Whether a check differs from a report in its sites or its dates, and what it covers."""
    differs = "dates" if estimate.dates_by_site.keys() == {own.site.name for own in scope.sites} else "sites"
    if scope.project_sites == 1:
        ((site, dates),) = estimate.dates_by_site.items()
        return differs, f"From {format_span([project.site(site).survey.acquisitions[at] for at in dates])}"
    covered = f"At {format_count(len(estimate.dates_by_site), 'site')}"
    if estimate.unchecked_sites:
        covered += f" (not {join_names(estimate.unchecked_sites)})"
    if estimate.since and estimate.until:
        covered += f", from {spell_day(estimate.since)} to {spell_day(estimate.until)}"
    return differs, covered


def measure_hidden_share(seen: Area, not_seen: Area) -> float:
    """By ground where that is known, since sites' pixels may differ in size."""
    shown, hidden = (seen.px, not_seen.px) if seen.m2 is None or not_seen.m2 is None else (seen.m2, not_seen.m2)
    return hidden / (shown + hidden) if hidden else 0


def describe_not_seen(total: Total, unit: Unit) -> list[str]:
    share = format_percent(measure_hidden_share(total.seen, total.not_seen))
    return [f"Not seen: {format_in(unit, total.not_seen)}, {share} of the ground."] if total.not_seen.px else []


def _describe_sample(estimate: Estimate) -> str:
    undecided = f" ({estimate.undecided:,} inconclusive)" if estimate.undecided else ""
    return f"{format_count(estimate.checked, 'random point')} checked by eye{undecided}"


def _list_cautions(estimate: Estimate, unit: Unit) -> list[str]:
    sentences = []
    if estimate.unchecked.px:
        sentences.append(
            f"{unit.format(estimate.unchecked)} came into view only after the sample was drawn. They count as mapped, "
            "and the interval allows for none or all of them."
        )
    if estimate.taught_since:
        sentences.append(
            "The map was revised after the sample was drawn. The interval holds, but the accuracy may be less."
        )
    return sentences


def _format_interval(estimate: Estimate, unit: Unit) -> str:
    if (unit == PIXEL) != (estimate.area_m2 is None):
        unit = choose_unit(estimate.area)
    low, high = map(unit.format_number, estimate.interval)
    return f"95% interval: {low} to {high} {unit.symbol}"


def _describe_accuracy(estimate: Estimate) -> list[str]:
    shares = {
        "Share of the map that is right (user's accuracy)": estimate.users_interval,
        "Share of the true area that is mapped (producer's accuracy)": estimate.producers_interval,
    }
    return [f"{name}: {format_share_range(*interval)}." for name, interval in shares.items() if interval]


def make_chart(scope: Scope, by_year: Totals, year_colours: dict[str, str]) -> Chart | None:
    """None where the images have no dates, or fewer than two years have any change."""
    if len({row.part for row in by_year.rows if row.area_px}) < 2 or not scope.years:
        return None
    unit = by_year.unit
    largest = max((row.area for row in by_year.rows), key=unit.convert)
    group_colours = {group.name: group.colour for group in scope.groups}
    bars: list[ChartBar] = []
    for year, not_seen in zip(by_year.parts, by_year.not_seen_by_part, strict=True):
        rows = [row for row in by_year.rows if row.part == year]
        is_unknown = all(row.unknown for row in rows)
        empty_bar = ChartBar("", "", scope.groups[0].colour, 0, "not seen" if is_unknown else f"0 {unit.symbol}")
        first_bar, *other_bars = [
            ChartBar(
                part="",
                group=row.group if len(scope.groups) > 1 else "",
                colour=year_colours.get(year, group_colours[row.group]),
                share=unit.convert(row.area) / unit.convert(largest),
                area=format_with_count(f"{unit.format_number(row.area, like=largest)} {unit.symbol}", row.count),
            )
            for row in rows
            if row.area_px
        ] or [empty_bar]
        hidden = f"{unit.format(not_seen)} not seen" if not_seen.px and not is_unknown else ""
        bars += [replace(first_bar, part=year, not_seen=hidden), *other_bars]
    return Chart(bars, _write_caption(scope, by_year))


def _write_caption(scope: Scope, by_year: Totals) -> str:
    sentences = [
        "Mapped area, under the year in which it was first seen.",
        f"The images run from {format_span(scope.acquisitions)}, so the first and last years may be partial.",
    ]
    years = list(map(int, by_year.parts))
    if missing := [str(year) for year in range(years[0], years[-1]) if year not in years]:
        sentences.append(f"There is no image of {', '.join(missing)}.")
    if any(own.years != set(scope.years) for own in scope.sites):
        sentences.append("Not every site has an image of each year.")
    if by_year.repeats_ground:
        sentences.append("Ground that changed in several years is in each of them, and counts once in the total.")
    return " ".join(sentences)

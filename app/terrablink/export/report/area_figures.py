"""How much and when: each group's area with its confidence interval and its count, and the chart by year."""

from dataclasses import dataclass, field, replace

from terrablink.errors import Error
from terrablink.export.report.scope import Scope, format_in, format_span
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project import Estimate, Group, Project, Total, Totals
from terrablink.units import PIXEL, Area, Unit, choose_unit, format_count, format_percent, format_share_range


@dataclass(frozen=True)
class ObjectCount:
    number: str
    noun: str
    standing: str
    """How many are confirmed, and how many only proposed."""


@dataclass(frozen=True)
class AreaFigure:
    """One group's area, with what qualifies it."""

    group: str
    colour: str
    area: str
    kind: str
    """What `area` is: estimated or mapped."""
    not_seen: str
    count: ObjectCount | None = None
    interval: str = ""
    remarks: list[str] = field(default_factory=list)
    caution: str = ""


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
    mapped = AreaFigure(group.name, group.colour, area, kind, describe_not_seen(total, unit), describe_count(total))
    if totals.missing:
        return replace(mapped, caution="Not all of the imagery could be read, so there is no interval.")
    try:
        estimate = project.estimate(group.name)
    except Error:
        return replace(mapped, caution=_explain_missing_interval(project, scope, group, total))
    if estimate.to_confirm:
        answers = format_count(len(estimate.to_confirm), "answer")
        return replace(
            mapped, caution=f"The check has no figure yet: {answers} would carry much of it. Look again first."
        )
    estimated, interval = format_in(unit, estimate.area), _format_interval(estimate, unit)
    spots, accuracy = _describe_sample(estimate), _describe_accuracy(estimate)
    cautions = _list_cautions(estimate, unit)
    if estimate.dates_by_site != {own.site.name: own.dates for own in scope.sites}:
        differs, covered = _describe_cover(project, scope, estimate)
        other = f"{covered}, {spots} give {estimated} ({interval})."
        cautions.insert(
            0, f"The check is of other {differs} than this report, so this figure has no interval of its own."
        )
        return replace(mapped, remarks=[other, *accuracy], caution=" ".join(cautions))
    remarks = [f"From {spots}, which correct the map's {area}.", *accuracy]
    return replace(
        mapped, area=estimated, kind="estimated", interval=interval, remarks=remarks, caution=" ".join(cautions)
    )


def describe_area(total: Total, unit: Unit) -> tuple[str, str]:
    """The map's figure, and the word that follows it."""
    return ("Not seen", "") if total.unknown else (format_in(unit, total.area), "mapped")


def describe_count(total: Total) -> ObjectCount | None:
    """None where a count means nothing."""
    if total.count is None:
        return None
    proposed = total.count - total.confirmed
    if total.confirmed and proposed:
        standing = f"{total.confirmed:,} confirmed, {proposed:,} only proposed."
    else:
        standing = "All confirmed." if total.confirmed else "Only proposed; none is confirmed." if proposed else ""
    return ObjectCount(f"{total.count:,}", "object" if total.count == 1 else "objects", standing)


def format_with_count(area: str, count: int | None) -> str:
    return area if count is None else f"{area}, {format_count(count, 'object')}"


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
        covered += f", from {estimate.since:%Y-%m-%d} to {estimate.until:%Y-%m-%d}"
    return differs, covered


def measure_hidden_share(seen: Area, not_seen: Area) -> float:
    """By ground where that is known, since sites' pixels may differ in size."""
    shown, hidden = (seen.px, not_seen.px) if seen.m2 is None or not_seen.m2 is None else (seen.m2, not_seen.m2)
    return hidden / (shown + hidden) if hidden else 0


def describe_not_seen(total: Total, unit: Unit) -> str:
    if not total.not_seen.px:
        return "All of the ground was seen."
    share = format_percent(measure_hidden_share(total.seen, total.not_seen))
    return f"Not seen: {format_in(unit, total.not_seen)}, {share} of the ground."


def _explain_missing_interval(project: Project, scope: Scope, group: Group, total: Total) -> str:
    if total.count and total.confirmed == total.count and not project.was_sampled(group.name):
        return "Not checked by a random sample, so nothing says how many more were missed."
    if not total.area_px and any(record.fields.group == group.name for record in scope.findings):
        return "This group has findings, but its map is empty. It needs more teaching before it gives a total."
    spots = project.sampled(group.name)
    if checked := sum(spot.answered for spot in spots):
        state = f"Too few spots checked ({checked})"
    elif not spots and project.was_sampled(group.name):
        state = "The check has lapsed"
    else:
        state = "Not checked"
    return f"{state}, so there is no interval. The true area may be much larger or smaller than the map's."


def _describe_sample(estimate: Estimate) -> str:
    undecided = f" ({estimate.undecided:,} undecided)" if estimate.undecided else ""
    return f"{format_count(estimate.checked, 'random spot')} checked by eye{undecided}"


def _list_cautions(estimate: Estimate, unit: Unit) -> list[str]:
    sentences = []
    if estimate.unchecked.px:
        sentences.append(
            f"{unit.format(estimate.unchecked)} were seen only after the spots were drawn. They count as mapped, "
            "and the interval allows for none or all of them."
        )
    if estimate.taught_since:
        sentences.append(
            "The map was taught after the spots were drawn. The interval holds, but the accuracy may be less."
        )
    return sentences


def _format_interval(estimate: Estimate, unit: Unit) -> str:
    if (unit == PIXEL) != (estimate.area_m2 is None):
        unit = choose_unit(estimate.area)
    low, high = map(unit.format_number, estimate.interval)
    return f"95% interval: {low} to {high} {unit.symbol}"


def _describe_accuracy(estimate: Estimate) -> list[str]:
    sentences = []
    if estimate.users_interval:
        sentences.append(
            f"Share of the map that is right (user's accuracy): {format_share_range(*estimate.users_interval)}."
        )
    if estimate.producers_interval:
        sentences.append(
            f"Share of the true area that is mapped (producer's): {format_share_range(*estimate.producers_interval)}."
        )
    return sentences


def make_chart(scope: Scope, by_year: Totals, year_colours: dict[str, str]) -> Chart | None:
    """None where the images have no dates, or all the changes are of one year."""
    if len(by_year.parts) < 2 or not scope.years:
        return None
    unit = by_year.unit
    longest = max(unit.convert(row.area) for row in by_year.rows)
    group_colours = {group.name: group.colour for group in scope.groups}
    bars: list[ChartBar] = []
    for year, not_seen in zip(by_year.parts, by_year.not_seen_by_part, strict=True):
        rows = [row for row in by_year.rows if row.part == year]
        is_unknown = all(row.unknown for row in rows)
        empty_bar = ChartBar("", "", scope.groups[0].colour, 0, "not seen" if is_unknown else "none")
        first_bar, *other_bars = [
            ChartBar(
                part="",
                group=row.group if len(scope.groups) > 1 else "",
                colour=year_colours.get(year, group_colours[row.group]),
                share=unit.convert(row.area) / longest,
                area=format_with_count(unit.format(row.area), row.count),
            )
            for row in rows
            if row.area_px
        ] or [empty_bar]
        hidden = f"{unit.format(not_seen)} not seen" if not_seen.px and not is_unknown else ""
        bars += [replace(first_bar, part=year, not_seen=hidden), *other_bars]
    return Chart(bars, _write_caption(scope, by_year))


def _write_caption(scope: Scope, by_year: Totals) -> str:
    sentences = [
        "Mapped area, not corrected by any check, under the year in which it was first seen.",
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

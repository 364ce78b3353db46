"""What a report rests on: what could not be seen, the method and the sources."""

from collections import defaultdict
from importlib import metadata
from itertools import pairwise

from terrablink.export.report.scope import Scope, format_day
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, Totals, summary
from terrablink.units import Unit, format_count, format_length, format_percent

_MAX_SINGLE_SOURCES = 12


def describe_limits(project: Project, scope: Scope, totals: Totals | None, unit: Unit) -> list[str]:
    sentences = [] if totals is None else [_describe_cover(totals)]
    if len(scope.acquisitions) == 2:
        sentences.append("Two images are compared. Whatever came and went between them was not seen.")
    elif scope.dated:
        sentences.append(_describe_longest_gap(scope.acquisitions))
    if not scope.dated:
        sentences.append("Not every image has a date, so the changes are not put in years.")
    suspected_clouds = project.site().suspected_clouds()
    if suspect := sum(acquisition.id in suspected_clouds for acquisition in scope.acquisitions):
        treated = "was compared all the same" if project.cloud_brought_back else "was left out there"
        sentences.append(
            f"Cloud or shadow was suspected in {format_count(suspect, 'image')}. The ground under it {treated}."
        )
    sentences.append(_describe_resolution(project, unit))
    if waiting := len(project.listed()):
        sentences.append(f"Possible changes that the detector raised and nobody has labelled: {waiting:,}.")
    return [*sentences, *project.notices()]


def _describe_cover(totals: Totals) -> str:
    seen, unseen = map(totals.unit.format, (totals.seen, totals.not_seen))
    if not totals.not_seen.px:
        return f"All of the area, {seen}, was seen from the start of the period to its end."
    share = format_percent(totals.not_seen.px / (totals.seen.px + totals.not_seen.px))
    return (
        f"{unseen} ({share} of the area) was hidden by cloud or lack of data at the start of the period, at its end, "
        f"or throughout. It is in no total, and it may have changed. The other {seen} was seen."
    )


def _describe_longest_gap(acquisitions: tuple[Acquisition, ...]) -> str:
    gaps = [
        ((late.when - early.when).days, early, late)
        for early, late in pairwise(acquisitions)
        if early.when and late.when
    ]
    days, early, late = max(gaps, key=lambda gap: gap[0])
    gap = format_count(days, "day")
    return (
        f"A change is dated by the first image that shows it. The longest gap in the images is {gap}, "
        f"from {format_day(early)} to {format_day(late)}, and cloud can make the wait longer."
    )


def _describe_resolution(project: Project, unit: Unit) -> str:
    grid = project.site().survey.grid
    pixel_m = grid.pixel_size if grid.geod else project.site().pixel_size
    if pixel_m is None:
        text = "The size of a pixel on the ground is not known, so areas are in pixels."
    else:
        side = format_length(pixel_m, digits=3)
        text = f"A pixel is {side} across, and a change not much larger than that can be missed."
    if project.least_patch.px > 1:
        text += f" Patches under {unit.format(project.least_patch)} are left out of the map."
    return text


def describe_method(project: Project, scope: Scope, *, estimated: bool) -> list[str]:
    method = project.site().settings.method
    sentences = [
        f"The images were laid on one grid and searched for unusual change (detector: {method}). "
        "A finding is a change that was then labelled as one of the groups above."
    ]
    if project.model:
        sentences.append(
            f"The image model {project.model.title} helped to find the changes, to order them and to map them."
        )
    if scope.maps:
        sentences.append(
            "Each group's map was learned from those labels and from taught spots, and covers all the seen ground. "
            "Ground counts under each year in which a change of the group began on it, and once in the total. The "
            "totals come from the map, not from adding up the findings."
        )
    if estimated:
        sentences.append(
            "An estimate corrects the map's area by a stratified random sample of spots (Olofsson and others, 2014). "
            "Its intervals allow for the chance of sampling and for undecided spots, but not for mistakes in "
            "checking."
        )
    if sittings := project.sittings():
        analysts = ", ".join(dict.fromkeys(sitting.analyst for sitting in sittings))
        looks = format_count(sum(sitting.looks for sitting in sittings), "look")
        sentences.append(f"Reviewed by {analysts}: {looks} in {format_count(len(sittings), 'sitting')}.")
    return sentences


def describe_inputs(project: Project, scope: Scope) -> list[str]:
    """Enough to tell whether two reports rest on the same things, and to make this one again."""
    sentences = [
        f"Made by Terrablink {metadata.version('terrablink')} from the project {project.path.name}, and compared on a "
        f"grid of {summary.describe_grid(project.site().survey.grid)}."
    ]
    if maps := scope.maps:
        kinds = {
            "labelled cue": len(maps.training.cues.all),
            "taught spot": len(maps.training.spots),
            "forced polygon": len(maps.training.forced),
            "checked spot": sum(spot.answered for name in scope.names for spot in project.sampled(name)),
        }
        work = ", ".join(format_count(count, kind) for kind, count in kinds.items())
        images = format_count(len(project.site().survey.acquisitions), "image")
        sentences.append(
            f"The figures rest on all {images} of the project, and on {work}. "
            f"The map's digest is {maps.digest}; this version gives the same map wherever the digest is the same."
        )
    return sentences


def tabulate_sources(project: Project, scope: Scope) -> list[list[str]]:
    """A table with its headings: a row for each image or, of many, for each year."""
    table = _tabulate_with_sensors(project, scope)
    if any(acquisition.sensor or acquisition.simulated for acquisition in scope.acquisitions):
        return table
    return [[when, *rest] for when, _sensor, *rest in table]


def _tabulate_with_sensors(project: Project, scope: Scope) -> list[list[str]]:
    if len(scope.acquisitions) <= _MAX_SINGLE_SOURCES or not scope.dated:
        rows = [
            [
                format_day(one) if one.when else "unknown",
                _name_sensors([one]),
                project.site().checksum([one]),
                _name_files(one),
            ]
            for one in scope.acquisitions
        ]
        return [["Date", "Sensor", "Checksum", "Image"], *rows]
    years: dict[str, list[Acquisition]] = defaultdict(list)
    for acquisition in scope.acquisitions:
        years[f"{acquisition.when:%Y}"].append(acquisition)
    rows = [
        [f"{year} ({len(its)})", _name_sensors(its), project.site().checksum(its), _name_days(its)]
        for year, its in years.items()
    ]
    return [["Year (images)", "Sensor", "Checksum", "Dates"], *rows]


def _name_sensors(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        dict.fromkeys((one.sensor or "not stated") + " (simulated)" * one.simulated for one in acquisitions)
    )


def _name_files(acquisition: Acquisition) -> str:
    return acquisition.name + (f" and {len(acquisition.granules) - 1} more" if len(acquisition.granules) > 1 else "")


def _name_days(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        f"{acquisition.when.day}\N{NO-BREAK SPACE}{acquisition.when:%b}"
        for acquisition in acquisitions
        if acquisition.when
    )

"""What the report rests on: what could not be seen, the method and the sources."""

from collections import defaultdict
from importlib import metadata
from itertools import pairwise

from terrablink.export.report.scope import Scope
from terrablink.export.report.words import counted, day
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, Totals, summary
from terrablink.units import Unit, percent

_MAX_SINGLE_SOURCES = 12


def limits(project: Project, scope: Scope, totals: Totals | None, unit: Unit) -> list[str]:
    said = [] if totals is None else [_cover(totals)]
    if len(scope.acquisitions) == 2:
        said.append("Two images are compared. Whatever came and went between them was not seen.")
    elif scope.dated:
        said.append(_longest_gap(scope.acquisitions))
    if not scope.dated:
        said.append("Not every image has a date, so the changes are not put in years.")
    suspected_clouds = project.suspected_clouds()
    if suspect := sum(acquisition.id in suspected_clouds for acquisition in scope.acquisitions):
        treated = "was compared all the same" if project.cloud_brought_back else "was left out there"
        said.append(f"Cloud or shadow was suspected in {counted(suspect, 'image')}. The ground under it {treated}.")
    said.append(_smallest(project, unit))
    if waiting := len(project.listed()):
        said.append(f"Possible changes that the detector raised and nobody has labelled: {waiting:,}.")
    return [*said, *project.notices()]


def _cover(totals: Totals) -> str:
    seen, unseen = map(totals.unit.text, (totals.seen, totals.not_seen))
    if not totals.not_seen.px:
        return f"All of the area, {seen}, was seen from the start of the period to its end."
    share = percent(totals.not_seen.px / (totals.seen.px + totals.not_seen.px))
    return (
        f"{unseen} ({share} of the area) was hidden by cloud or lack of data at the start of the period, at its end, "
        f"or throughout. It is in no total, and it may have changed. The other {seen} was seen."
    )


def _longest_gap(acquisitions: tuple[Acquisition, ...]) -> str:
    gaps = [
        ((late.when - early.when).days, early, late)
        for early, late in pairwise(acquisitions)
        if early.when and late.when
    ]
    days, early, late = max(gaps, key=lambda gap: gap[0])
    return (
        f"A change is dated by the first image that shows it. The longest gap in the images is {counted(days, 'day')}, "
        f"from {day(early)} to {day(late)}, and cloud can make the wait longer."
    )


def _smallest(project: Project, unit: Unit) -> str:
    grid = project.survey.grid
    pixel_m = grid.pixel_size if grid.geod else project.pixel_size
    if pixel_m is None:
        said = "The size of a pixel on the ground is not known, so areas are in pixels."
    else:
        said = f"A pixel is {pixel_m:.3g} m across, and a change not much larger than that can be missed."
    if project.least_patch.px > 1:
        said += f" Patches under {unit.text(project.least_patch)} are left out of the map."
    return said


def method(project: Project, scope: Scope, *, estimated: bool) -> list[str]:
    said = [
        f"The images were laid on one grid and searched for unusual change (detector: {project.settings.method}). "
        "A finding is a change that was then labelled as one of the groups above."
    ]
    if project.model:
        said.append(f"The image model {project.model.title} helped to find the changes, to order them and to map them.")
    if scope.maps:
        said.append(
            "Each group's map was learned from those labels and from taught spots, and covers all the seen ground. "
            "Ground counts under each year in which a change of the group began on it, and once in the total. The "
            "totals come from the map, not from adding up the findings."
        )
    if estimated:
        said.append(
            "An estimate corrects the map's area by a stratified random sample of spots (Olofsson and others, 2014). "
            "Its intervals allow for the chance of sampling and for undecided spots, but not for mistakes in "
            "checking."
        )
    if sittings := project.sittings():
        analysts = ", ".join(dict.fromkeys(sitting.analyst for sitting in sittings))
        looks = counted(sum(sitting.looks for sitting in sittings), "look")
        said.append(f"Reviewed by {analysts}: {looks} in {counted(len(sittings), 'sitting')}.")
    return said


def made_from(project: Project, scope: Scope) -> list[str]:
    """Enough to tell whether two reports rest on the same things, and to make this one again."""
    said = [
        f"Made by Terrablink {metadata.version('terrablink')} from the project {project.path.name}, and compared on a "
        f"grid of {summary.grid_text(project.survey.grid)}."
    ]
    if maps := scope.maps:
        kinds = {
            "labelled cue": len(maps.lessons.examples.all),
            "taught spot": len(maps.lessons.spots),
            "forced polygon": len(maps.lessons.forced),
            "checked spot": sum(spot.answered for name in scope.names for spot in project.sampled(name)),
        }
        work = ", ".join(counted(count, kind) for kind, count in kinds.items())
        images = counted(len(project.survey.acquisitions), "image")
        said.append(
            f"The figures rest on all {images} of the project, and on {work}. "
            f"The map's digest is {maps.digest}; this version gives the same map wherever the digest is the same."
        )
    return said


def sources(project: Project, scope: Scope) -> list[list[str]]:
    """A table with its headings: a row for each image or, of many, for each year."""
    table = _source_table(project, scope)
    if any(acquisition.sensor or acquisition.simulated for acquisition in scope.acquisitions):
        return table
    return [[when, *rest] for when, _sensor, *rest in table]


def _source_table(project: Project, scope: Scope) -> list[list[str]]:
    if len(scope.acquisitions) <= _MAX_SINGLE_SOURCES or not scope.dated:
        rows = [
            [day(one) if one.when else "unknown", _sensors([one]), project.checksum([one]), _files(one)]
            for one in scope.acquisitions
        ]
        return [["Date", "Sensor", "Checksum", "Image"], *rows]
    years: dict[str, list[Acquisition]] = defaultdict(list)
    for acquisition in scope.acquisitions:
        years[f"{acquisition.when:%Y}"].append(acquisition)
    rows = [[f"{year} ({len(its)})", _sensors(its), project.checksum(its), _days(its)] for year, its in years.items()]
    return [["Year (images)", "Sensor", "Checksum", "Dates"], *rows]


def _sensors(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        dict.fromkeys((one.sensor or "not stated") + " (simulated)" * one.simulated for one in acquisitions)
    )


def _files(acquisition: Acquisition) -> str:
    return acquisition.name + (f" and {len(acquisition.granules) - 1} more" if len(acquisition.granules) > 1 else "")


def _days(acquisitions: list[Acquisition]) -> str:
    return ", ".join(
        f"{acquisition.when.day}\N{NO-BREAK SPACE}{acquisition.when:%b}"
        for acquisition in acquisitions
        if acquisition.when
    )

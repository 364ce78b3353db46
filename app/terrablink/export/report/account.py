"""What the report rests on: what could not be seen, the method and the sources."""

from collections import defaultdict
from itertools import pairwise

from terrablink.export.report.scope import Scope
from terrablink.export.report.words import Unit, counted, day, percent
from terrablink.imagery.frames import Frame
from terrablink.imagery.positions import area_text
from terrablink.project import Project, Totals, summary

_MOST_SINGLE_SOURCES = 12


def limits(project: Project, scope: Scope, totals: Totals | None) -> list[str]:
    said = [] if totals is None else [_cover(totals)]
    if len(scope.frames) == 2:
        said.append("Two images are compared. Whatever came and went between them was not seen.")
    elif scope.dated:
        said.append(_longest_gap(scope.frames))
    if not scope.dated:
        said.append("Not every image has a date, so the changes are not put in years.")
    suspicions = project.suspicions()
    if suspect := sum(frame.id in suspicions for frame in scope.frames):
        treated = "was compared all the same" if project.cloud_brought_back else "was left out there"
        said.append(f"Cloud or shadow was suspected in {counted(suspect, 'image')}. The ground under it {treated}.")
    said.append(_smallest(project))
    if waiting := len(project.listed()):
        said.append(f"Possible changes that the detector raised and nobody has labelled: {waiting:,}.")
    return [*said, *project.notices()]


def _cover(totals: Totals) -> str:
    seen, unseen = totals.seen, totals.not_seen
    unit = Unit.suiting(seen.m2)
    if not unseen.px:
        return f"All of the area, {unit.text(seen.m2, seen.px)}, was clear on at least two of the project's dates."
    share = percent(unseen.px / (seen.px + unseen.px))
    return (
        f"{unit.text(unseen.m2, unseen.px)} ({share} of the area) was not seen, for cloud or lack of data. It is in no "
        f"total, and it may have changed. The other {unit.text(seen.m2, seen.px)} was clear on at least two dates."
    )


def _longest_gap(frames: tuple[Frame, ...]) -> str:
    gaps = [
        ((late.when - early.when).days, early, late) for early, late in pairwise(frames) if early.when and late.when
    ]
    days, early, late = max(gaps, key=lambda gap: gap[0])
    return (
        f"A change is dated by the first image that shows it. The longest gap in the images is {counted(days, 'day')}, "
        f"from {day(early)} to {day(late)}, and cloud can make the wait longer."
    )


def _smallest(project: Project) -> str:
    grid = project.survey.grid
    pixel_m = grid.pixel_size if grid.geod else project.pixel_size
    if pixel_m is None:
        said = "The size of a pixel on the ground is not known, so areas are in pixels."
    else:
        said = f"A pixel is {pixel_m:.3g} m across, and a change not much larger than that can be missed."
    if (least_px := project.least_patch_px) > 1:
        said += f" Patches under {area_text(pixel_m and least_px * pixel_m**2, least_px)} are left out of the map."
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
            "A pixel counts once, in one group and under one date. The totals come from the map, not from adding up "
            "the findings."
        )
    if estimated:
        said.append(
            "An estimate corrects the map's area by a stratified random sample of spots (Olofsson and others, 2014). "
            "Its interval allows for the chance of sampling, but not for mistakes in checking."
        )
    if sittings := project.sittings():
        analysts = ", ".join(dict.fromkeys(sitting.analyst for sitting in sittings))
        looks = counted(sum(sitting.looks for sitting in sittings), "look")
        said.append(f"Reviewed by {analysts}: {looks} in {counted(len(sittings), 'sitting')}.")
    return said


def sources(scope: Scope) -> list[list[str]]:
    """A table with its headings: a row for each image or, of many, for each year."""
    table = _source_table(scope)
    if any(frame.sensor or frame.simulated for frame in scope.frames):
        return table
    return [[when, images] for when, _sensor, images in table]


def _source_table(scope: Scope) -> list[list[str]]:
    if len(scope.frames) <= _MOST_SINGLE_SOURCES or not scope.dated:
        rows = [[day(one) if one.when else "unknown", _sensors([one]), _files(one)] for one in scope.frames]
        return [["Date", "Sensor", "Image"], *rows]
    years: dict[str, list[Frame]] = defaultdict(list)
    for frame in scope.frames:
        years[f"{frame.when:%Y}"].append(frame)
    rows = [[f"{year} ({len(frames)})", _sensors(frames), _days(frames)] for year, frames in years.items()]
    return [["Year (images)", "Sensor", "Dates"], *rows]


def grid_sentence(project: Project) -> str:
    return f"Compared on a grid of {summary.grid_text(project.survey.grid)}."


def _sensors(frames: list[Frame]) -> str:
    return ", ".join(dict.fromkeys((one.sensor or "not stated") + " (simulated)" * one.simulated for one in frames))


def _files(frame: Frame) -> str:
    return frame.name + (f" and {len(frame.pieces) - 1} more" if len(frame.pieces) > 1 else "")


def _days(frames: list[Frame]) -> str:
    return ", ".join(f"{frame.when.day}\N{NO-BREAK SPACE}{frame.when:%b}" for frame in frames if frame.when)

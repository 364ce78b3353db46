"""Cues that come from the analyst: a change that was missed, and a search for more like it.

The `measure_` functions only read imagery, so a window can run them in the background.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import shapely

from terrablink.change import runners, searching
from terrablink.change.planning import Planner
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.stack import Stack
from terrablink.progress import Progress, silent
from terrablink.project import records
from terrablink.project.project import Project
from terrablink.project.review import Effect
from terrablink.project.store import Detection, Record
from terrablink.project.table import Cue


@contextmanager
def _planner(detection: Detection) -> Iterator[Planner]:
    survey, settings = detection.survey, detection.settings
    with Stack(survey.grid, use_quality=settings.cloud_masks) as stack, runners.worker_threads() as pool:
        yield Planner(stack, survey, settings, pool)


def measure_mark(detection: Detection, shape_px: shapely.Geometry, before: int, after: int) -> Record:
    if not 0 <= before < after < len(detection.survey.frames):
        raise Error("A change lies between two dates. Choose an earlier and a later one.")
    with _planner(detection) as planner:
        return records.to_records(
            [searching.marked_change(planner, before, after, shape_px)], detection.survey, "marked"
        )[0]


def keep_mark(project: Project, record: Record, group: str, interest: str | None) -> Effect:
    return project.act(
        "mark",
        lambda: [*project.label_edits([record.id], group, interest), project.cue_edit("shown", record.id, True)],
        [record],
    )


def mark(
    project: Project,
    shape: shapely.Geometry,
    group: str,
    interest: str | None = None,
    *,
    before: int = -2,
    after: int = -1,
) -> Cue:
    """Make a labelled cue of a point or polygon in the project's CRS. `before` and `after` count frames."""
    project.require_imagery()
    count = len(project.survey.frames)
    dates = (index + count * (index < 0) for index in (before, after))
    record = measure_mark(project.detection, vectors.to_pixels(shape, None, project.survey.grid), *dates)
    keep_mark(project, record, group, interest)
    return project.cue(record.id)


def measure_similar(detection: Detection, cue: Cue, count: int, progress: Progress = silent) -> list[Record]:
    survey = detection.survey
    order = {frame.id: index for index, frame in enumerate(survey.frames)}
    col, row = survey.grid.to_pixel(cue.x, cue.y)
    if not ({cue.before_frame, cue.after_frame} <= order.keys() and survey.grid.holds(col, row)):
        raise Error("This cue's imagery is no longer part of the project. Choose another cue.")
    with _planner(detection) as planner:
        found = searching.changes_like(
            planner, order[cue.before_frame], order[cue.after_frame], int(row), int(col), count, progress
        )
    # Likeness is not an anomaly score.
    return [record._replace(score=0.0, pair_score=0.0) for record in records.to_records(found, survey, "similar")]


def keep_similar(project: Project, found: Sequence[Record]) -> list[str]:
    """The ids of the cues at the places found. Places that had no cue get one."""
    project.refresh()
    table = project.table
    known = [table.record(row) for row in range(len(table)) if project.review.shown[row]]
    matched = records.matches(found, known, project.survey.grid)
    new = [record for record, at in zip(found, matched, strict=True) if at is None]
    project.act("search", lambda: [project.cue_edit("shown", record.id, True) for record in new], new)
    return [record.id if at is None else known[at].id for record, at in zip(found, matched, strict=True)]


def find_similar(project: Project, cue_id: str, count: int = 40, progress: Progress = silent) -> list[Cue]:
    """Search the whole scene, on the cue's two dates, for places that changed as it did. Most alike first."""
    project.require_imagery()
    found = measure_similar(project.detection, project.cue(cue_id), count, progress)
    return [project.cue(one) for one in keep_similar(project, found)]

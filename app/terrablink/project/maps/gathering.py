"""The log's labels and lessons, in the grid's pixels."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from terrablink.change.clouds.suspicion import Suspicion
from terrablink.change.dating import STILL
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.mapping.lessons import ANY_DATE, MOST_GROUPS, NO_GROUP, Area, Example, Examples, Lessons, Spot
from terrablink.project.labels.groups import TOO_MANY_GROUPS, Group
from terrablink.project.labels.journal import Journal
from terrablink.project.maps import details, teaching
from terrablink.project.maps.imagery import Clearing, touches
from terrablink.project.maps.teaching import Lesson
from terrablink.project.storage.events import IN_NO_GROUP, Value


def mapped_groups(journal: Journal) -> tuple[Group, ...]:
    """Merging projects can bring more than one of them may have."""
    if len(groups := tuple(group for group in journal.groups.all if group.interest != "ignore")) > MOST_GROUPS:
        raise Error(TOO_MANY_GROUPS)
    return groups


class _Placed(NamedTuple):
    """A lesson."""

    spots: tuple[Spot, ...] = ()
    forced: tuple[Area, ...] = ()
    clearings: tuple[Clearing, ...] = ()


class Gathered(NamedTuple):
    lessons: Lessons
    clearings: tuple[Clearing, ...]
    digest: str
    """Of all that is taught. It is the same in every copy of the project that has the same lessons."""


class _Run:
    """The lessons so far, which one more only adds to."""

    def __init__(self, basis: object) -> None:
        self.basis, self.events_read = basis, 0
        self.placed, self.digest = _Placed(), hashlib.sha256()


class Gathering:
    """For one revision of a project. Each outline and lesson is placed on the grid once."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._grid = journal, journal.detection.survey.grid
        self.revision = journal.revision
        self.suspicions: Mapping[str, Suspicion] = journal.store.suspicions()
        self._index_of = journal.detection.survey.index_of
        self._placed: dict[tuple[str, int], _Placed] = {}
        self._run = _Run(None)
        self._examples: dict[int, Example] = {}
        self._under_cloud: dict[int, Clearing] = {}
        self._labels: tuple[bytes, Examples, tuple[Clearing, ...]] = b"", Examples(), ()
        self._gathered: tuple[int, Gathered] | None = None

    def gathered(self) -> Gathered:
        journal = self._journal
        if self._gathered is None or self._gathered[0] != journal.version:
            numbers = {group.key: number for number, group in enumerate(mapped_groups(journal), 1)}
            run, (labels, examples, clearings) = self._lessons(numbers), self._labelled(numbers)
            least_patch = teaching.least_patch(journal)
            lessons = Lessons(len(numbers), run.placed.spots, examples, run.placed.forced, least_patch)
            facts = [list(numbers), least_patch, run.digest.hexdigest()]
            digest = hashlib.sha256(msgspec.json.encode(facts) + labels).hexdigest()
            self._gathered = journal.version, Gathered(lessons, run.placed.clearings + clearings, digest)
        return self._gathered[1]

    def _lessons(self, numbers: dict[str, int]) -> _Run:
        """Only what has been appended to the log is read, unless that takes something back or regroups it."""
        log, groups = self._journal.log, self._journal.groups
        number_of: dict[Value, int] = {
            key: numbers.get(groups.with_key(key).key, NO_GROUP) for key in log.registers["name"]
        }
        number_of[IN_NO_GROUP] = NO_GROUP
        run, basis = self._run, (log, log.replays, number_of)
        edits = [edit for event in log.events[run.events_read :] for edit in event.edits if edit.field == "lesson"]
        if run.basis != basis or not all(edit.value for edit in edits):
            run = self._run = _Run(basis)
            values = [(key, log.value("lesson", key)) for key in log.registers["lesson"]]
        else:
            values = [(edit.key, edit.value) for edit in edits]
        new = [(key, number_of.get(value, NO_GROUP)) for key, value in values if value]
        placed = [self._place_lesson(key, number) for key, number in new]
        run.placed = _Placed(*(tuple(chain(*kind)) for kind in zip(run.placed, *placed, strict=True)))
        run.digest.update("".join(f"{key} {number} " for key, number in new).encode())
        run.events_read = len(log.events)
        return run

    def _place_lesson(self, key: str, number: int) -> _Placed:
        if (key, number) not in self._placed:
            lesson: Lesson = details.detail_of(self._journal.log, "lesson", key, Lesson)
            dates = self._index_of.get(lesson.on, ANY_DATE), self._index_of.get(lesson.until, STILL)
            place = self._place_spots if lesson.kind == "spots" else self._place_forced
            self._placed[key, number] = place(lesson, lesson.shape_px(self._grid), number, dates)
        return self._placed[key, number]

    def _place_spots(self, lesson: Lesson, shape: shapely.Geometry, number: int, dates: tuple[int, int]) -> _Placed:
        """Those on the grid, which may have been cut down since."""
        pixels = np.floor(shapely.get_coordinates(shape)[:, ::-1])
        on_the_grid = ((pixels >= 0) & (pixels < self._grid.box.shape)).all(axis=1)
        spots = tuple(Spot(int(row), int(col), number, *dates) for row, col in pixels[on_the_grid])
        frame_ids = (lesson.cloud_on,) if lesson.cloud_on else None
        clearings = (Clearing(shapely.Point(spot.col, spot.row), frame_ids) for spot in spots if lesson.overrules_cloud)
        return _Placed(spots, (), tuple(clearings))

    def _place_forced(self, lesson: Lesson, shape: shapely.Geometry, number: int, dates: tuple[int, int]) -> _Placed:
        """Ground that is forced into a group was seen: in a pair on both dates, and in a series on its own."""
        if not np.isfinite(shape.bounds).all():
            return _Placed()
        frame_ids = tuple(self._index_of) if len(self._index_of) == 2 else (lesson.on or lesson.until,)
        return _Placed((), (Area(shape, number, *dates),), self._clearing(shape, frame_ids) if number else ())

    def _clearing(self, shape: shapely.Geometry, frame_ids: tuple[str, ...]) -> tuple[Clearing, ...]:
        on_the_grid = (
            shapely.clip_by_rect(shape, 0, 0, self._grid.width, self._grid.height) if self.suspicions else None
        )
        hidden = tuple(one for one in frame_ids if on_the_grid and touches(self.suspicions.get(one), on_the_grid))
        return (Clearing(shape, hidden),) if hidden else ()

    def _labelled(self, numbers: dict[str, int]) -> tuple[bytes, Examples, tuple[Clearing, ...]]:
        """What the labels are, the cues, and the suspected cloud that the findings among them overrule."""
        table, verdicts = self._journal.table, self._journal.verdicts
        rows = verdicts.labelled[self._grid.holds(*table.pixels[verdicts.labelled].T)].tolist()
        by_position = np.array([numbers.get(group.key, NO_GROUP) for group in verdicts.groups.all], np.uint8)
        groups = by_position[verdicts.group[rows]]
        if (labels := " ".join(map(table.ids.__getitem__, rows)).encode() + groups.tobytes()) != self._labels[0]:
            self._place_cues([row for row in rows if row not in self._examples])
            for row, number in zip(rows, groups.tolist(), strict=True):
                if (example := self._examples[row]).peak.group != number:
                    self._examples[row] = example._replace(peak=example.peak._replace(group=number))
            findings = (row for row, number in zip(rows, groups.tolist(), strict=True) if number)
            clearings = tuple(self._under_cloud[row] for row in findings if row in self._under_cloud)
            self._labels = labels, Examples(tuple(self._examples[row] for row in rows)), clearings
        return self._labels

    def _place_cues(self, rows: Sequence[int]) -> None:
        table, store = self._journal.table, self._journal.store
        stored = np.array([store.picture("outline", table.ids[row]) for row in rows], object)
        for row, outline in zip(rows, vectors.to_pixels(shapely.from_wkb(stored), None, self._grid), strict=True):
            cue, (peak_col, peak_row) = table.stored(row), table.pixels[row]
            peak, lasted = Spot(int(peak_row), int(peak_col), NO_GROUP), cue.lasted is None or bool(cue.lasted)
            self._examples[row] = Example(
                outline, peak, cue.first_dates(self._index_of), lasted, drawn=cue.origin == "marked"
            )
            for clearing in self._clearing(outline, (cue.before_frame, cue.after_frame)):
                self._under_cloud[row] = clearing

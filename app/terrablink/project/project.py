"""An open project: its cues, its queue, and everything that an analyst does to them."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace
from rasterio.crs import CRS

from terrablink.errors import Error
from terrablink.imagery.frames import Survey
from terrablink.imagery.survey import with_dem
from terrablink.project import home, relinking, store, unfinished
from terrablink.project.files import replacing
from terrablink.project.groups import Group, Groups, checked_colour, checked_interest, clean_name
from terrablink.project.log import CueField, Edit, Event, Log, Value
from terrablink.project.review import Effect, Review
from terrablink.project.store import Record, Store
from terrablink.project.table import Cue, CueTable

SCORES = "scores"
OVERVIEWS = "cache/overviews.sqlite"
MOST_NOTE_LETTERS = 20_000


def is_project(path: str | os.PathLike[str]) -> bool:
    path = Path(path)
    return (
        path.name == store.FILE
        or (path / store.FILE).exists()
        or (path / unfinished.FOLDER / "progress.sqlite").exists()
    )


def open_project(path: str | os.PathLike[str], *, analyst: str | None = None) -> "Project":
    """Open a stored project. Its imagery need not be there."""
    folder = Path(path).expanduser().absolute()
    folder = folder.parent if folder.name == store.FILE else folder
    if not (folder / store.FILE).exists():
        if (folder / unfinished.FOLDER).exists():
            raise Error(f"The detection into {folder.name} did not finish. Run it again to resume it.")
        problem = "is not a project" if folder.exists() else "does not exist"
        raise Error(f"{folder} {problem}. Make one with `terrablink detect`.")
    return Project(folder, analyst or home.analyst())


class Project:
    """Every change is on disk before its call returns. Use one from a single thread at a time."""

    def __init__(self, path: Path, analyst: str) -> None:
        self.path, self.analyst = path, analyst
        self.store = Store(path / store.FILE)
        self.log = Log()
        self.revision, self._log_row = -1, 0
        self._effect = Effect()
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Project":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def refresh(self) -> bool:
        """Take in what other windows and programs have done. True if there was anything."""
        with self.store.transaction(write=False):
            events, self._log_row = self.store.events(self._log_row)
            if rebuilt := (revision := self.store.revision) != self.revision:
                detection = self.store.detection()
                self.detection = replace(detection, survey=relinking.moved_along(detection, self.path))
                self.table = CueTable(self.store, self.survey.grid)
                self.review, self.revision = Review(self.table, *self.store.tree()), revision
        if events:
            self.log.extend(events)
        if events or rebuilt:
            self.grouping = Groups(self.log)
            self._effect = self.review.update(self.log, self.grouping)
        return bool(events or rebuilt)

    # The imagery

    @property
    def survey(self) -> Survey:
        return self.detection.survey

    @property
    def crs(self) -> CRS | None:
        return CRS.from_user_input(self.survey.grid.crs) if self.survey.grid.crs else None

    def score_map(self, frame_id: str) -> Path | None:
        name = self.detection.score_maps.get(frame_id)
        return path if name and (path := self.path / SCORES / Path(name).name).exists() else None

    def missing_imagery(self) -> list[str]:
        """Files that are gone, and web addresses that this user has not given."""
        return relinking.missing(self.survey)

    def require_imagery(self) -> None:
        if missing := self.missing_imagery():
            raise Error(f"This needs the imagery, and {missing[0]} is not at hand. Use File > Find imagery.")

    def relink(self, folder: str | os.PathLike[str]) -> None:
        """Look for missing imagery in and below a folder."""
        self._put_survey(relinking.found_in(self.survey, Path(folder)))

    def set_dem(self, dem: str | os.PathLike[str]) -> None:
        survey = with_dem(self.survey, dem)
        home.allow(survey.files() - self.survey.files())
        self._put_survey(survey)

    def _put_survey(self, survey: Survey) -> None:
        with self.store.transaction():
            if self.store.revision != self.revision:
                raise Error(f"{self.path.name} has just been changed by another program. Try again.")
            self.store.put_detection(replace(self.detection, survey=survey, folder=str(self.path)))
        self.refresh()

    def save_as(self, path: str | os.PathLike[str]) -> None:
        """Write a whole copy of the project."""
        target = Path(path)
        if target.exists() or self.path in target.absolute().parents:
            raise Error(f"{target} already exists, or lies inside this project. Choose a new name.")
        with replacing(target) as draft:
            shutil.copytree(
                self.path,
                draft,
                ignore=shutil.ignore_patterns(f"{store.FILE}*", unfinished.FOLDER),
                copy_function=shutil.copyfile,
            )
            self.store.copy_to(draft / store.FILE)
            with Project(draft, self.analyst) as copy:
                copy.store.put_detection(replace(self.detection, folder=str(target.absolute())))

    # Reading

    def queue(self, count: int | None = None) -> list[Cue]:
        """Up to `count` unlabelled cues, best first, given the labels so far."""
        self.refresh()
        return [self.table.cue(row) for row in self.review.order[: None if count is None else max(count, 0)].tolist()]

    def cue(self, cue_id: str) -> Cue:
        return self.table.cue(self.table.row_of(cue_id))

    def outline(self, cue_id: str) -> shapely.Geometry:
        """In the project's CRS."""
        return shapely.from_wkb(self._picture("outline", cue_id))

    def chips(self, cue_id: str) -> bytes:
        """A JPEG of the cue before, beside the cue after."""
        return self._picture("chips", cue_id) or b""

    def _picture(self, column: str, cue_id: str) -> bytes | None:
        found = self.store.rows(f"SELECT {column} FROM pictures WHERE id = ?", cue_id)
        return found[0][0] if found else None

    def labels(self) -> dict[str, str]:
        """The group's name for each labelled cue."""
        self.refresh()
        labelled = ((one, group) for one, group in self.grouping.of_cue.items() if one in self.table)
        return {one: group.name for one, group in labelled if self.review.shown[self.table.row_of(one)]}

    def groups(self) -> list[Group]:
        self.refresh()
        return list(self.grouping.all)

    def findings(self) -> list[Cue]:
        """The cues labelled into groups that are not ignored: the important first, then by score."""
        kept = [(self.cue(one), self.grouping.of_cue[one].interest) for one in self.labels()]
        kept.sort(key=lambda pair: (pair[1] != "important", -pair[0].score))
        return [cue for cue, interest in kept if interest != "ignore"]

    def note_of(self, cue_id: str) -> str:
        """Notes that several analysts wrote unseen by each other are all kept."""
        return "\n".join(dict.fromkeys(str(entry.value) for entry in self.log.entries("note", cue_id) if entry.value))

    def why(self, cue_id: str) -> list[str]:
        return self.review.reasons(self.table.row_of(cue_id))

    # Acting

    def act(self, action: str, edits: Callable[[], Sequence[Edit]], new_cues: Sequence[Record] = ()) -> Effect:
        """Store one undoable event. `edits` is called under the write lock, with the state up to date."""
        try:
            with self.store.transaction():
                if new_cues:
                    self.store.add_cues(new_cues)
                self.refresh()
                if made := edits():
                    self.store.append([self.log.new_event(self.analyst, action, made)])
        except BaseException:
            self.grouping = Groups(self.log)
            self.revision = -1 if new_cues else self.revision
            raise
        return self._effect if self.refresh() else Effect()

    def cue_edit(self, field: CueField, cue_id: str, value: Value) -> Edit:
        record = self.table.record(self.table.row_of(cue_id))
        return replace(self.log.edit(field, cue_id, value), place=(record.x, record.y, record.before, record.after))

    def label_edits(
        self, ids: Iterable[str], group: str, interest: str | None, colour: str | None = None
    ) -> list[Edit]:
        key, edits = self.grouping.ensure(group, interest, colour)
        for one in ids:
            edits.append(self.cue_edit("label", one, key))
            edits += [self.cue_edit("later", one, None)] if self.log.value("later", one) else []
        return edits

    def label(self, cue_id: str | Iterable[str], group: str, interest: str | None = None) -> Effect:
        """Put one cue or several in a group, which is made if it is new.

        `interest` belongs to the group: "important", "neutral" or "ignore". Left out, it stays as it is.
        """
        ids = _ids(cue_id)
        return self.act("label", lambda: self.label_edits(ids, group, interest))

    def unlabel(self, cue_id: str | Iterable[str]) -> Effect:
        return self.act("unlabel", lambda: [self.cue_edit("label", one, None) for one in _ids(cue_id)])

    def set_aside(self, cue_id: str | Iterable[str]) -> None:
        """Send cues to the end of the queue, teaching it nothing."""
        self.act("later", lambda: [self.cue_edit("later", one, True) for one in _ids(cue_id)])

    def note(self, cue_id: str, text: str) -> None:
        if len(text) > MOST_NOTE_LETTERS:
            raise Error(f"That note is past the limit of {MOST_NOTE_LETTERS:,} characters. Shorten it.")
        self.act("note", lambda: [self.cue_edit("note", cue_id, text)] if text != self.note_of(cue_id) else [])

    def edit_group(
        self, group: str, *, name: str | None = None, colour: str | None = None, interest: str | None = None
    ) -> Effect:
        def edits() -> list[Edit]:
            key, made = self.grouping.named(group).key, []
            if name is not None:
                if (other := self.grouping.find(name)) and other.key != key:
                    raise Error(f"There is already a group {other.name!r}. Merge the two, or choose another name.")
                made.append(self.log.edit("name", key, clean_name(name)))
            made += [self.log.edit("colour", key, checked_colour(colour))] if colour else []
            return made + ([self.log.edit("interest", key, checked_interest(interest))] if interest else [])

        return self.act("group", edits)

    def merge_groups(self, group: str, into: str) -> Effect:
        def edits() -> list[Edit]:
            source, target = self.grouping.named(group).key, self.grouping.named(into).key
            return [self.log.edit("merged", source, target)] if source != target else []

        return self.act("merge groups", edits)

    def delete_group(self, group: str) -> Effect:
        """Its cues return to the queue."""

        def edits() -> list[Edit]:
            gone = self.grouping.named(group)
            members = [one for one, its in self.grouping.of_cue.items() if its == gone and one in self.table]
            keys = [key for key in self.log.registers["name"] if self.grouping.with_key(key) == gone]
            return [self.log.edit("deleted", key, True) for key in keys] + [
                self.cue_edit("label", one, None) for one in members
            ]

        return self.act("delete group", edits)

    def undo(self) -> Event | None:
        """Take back this analyst's last action, and return it. None if there is none."""
        return self._step("undo", 0)

    def redo(self) -> Event | None:
        return self._step("redo", 1)

    def _step(self, action: str, stack: int) -> Event | None:
        with self.store.transaction():
            self.refresh()
            events = self.log.stacks(self.analyst)[stack]
            if events:
                self.store.append([self.log.new_event(self.analyst, action, target=events[-1].id)])
        self.refresh()
        return events[-1] if events else None


def _ids(cue_id: str | Iterable[str]) -> list[str]:
    return (
        list(dict.fromkeys(map(str, cue_id))) if np.iterable(cue_id) and not isinstance(cue_id, str) else [str(cue_id)]
    )

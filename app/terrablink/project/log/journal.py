"""A stored project's cues and log, kept up to date, and the writing of one more event."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.project.log import event_log
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import Groups
from terrablink.project.storage import folder, relocation
from terrablink.project.storage.cue_table import CueTable
from terrablink.project.storage.database import Mode
from terrablink.project.storage.events import CLOUD_BROUGHT_BACK, CUE_FIELDS, CueField, Edit, Event, Value
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.store import Store

_NONE = -1


class Verdicts:
    """Arrays have an entry for each row of the cue table."""

    def __init__(self, table: CueTable, log: Log) -> None:
        self._table, self._log = table, log
        self._keys: dict[str, int] = {}
        self._key = np.full(len(table), _NONE)
        self._turn = np.full(len(table), _NONE)
        """The order in which cues first got a label."""
        self._turns = 0
        self._lesson_keys: dict[Value, None] | None = None
        self.later, self._revealed = np.zeros((2, len(table)), bool)
        self._detected, self._example = table.origin == "detected", table.origin == "example"
        for field in CUE_FIELDS:
            for cue_id in log.registers[field]:
                self._read(field, cue_id)
        self._sum_up()

    def follow(self, edits: Iterable[Edit]) -> None:
        """Take in edits that were appended to the log."""
        for edit in edits:
            self._read(edit.field, edit.key)
            if edit.field == "lesson" and self._lesson_keys is not None:
                self._lesson_keys = self._lesson_keys | {edit.value: None} if edit.value else None
        self._sum_up()

    def _read(self, field: str, cue_id: str) -> None:
        if field not in CUE_FIELDS or cue_id not in self._table:
            return
        row, value = self._table.row_of(cue_id), self._log.value(field, cue_id)
        if field == "label":
            self._key[row] = self._keys.setdefault(str(value), len(self._keys)) if value else _NONE
            if self._turn[row] == _NONE:
                self._turn[row], self._turns = self._turns, self._turns + 1
        elif field == "later":
            self.later[row] = bool(value)
        elif field == "shown":
            self._revealed[row] = bool(value)

    def _taught_keys(self) -> list[str]:
        """A lesson is edited again only to be cleared, so only then are they all read again."""
        if self._lesson_keys is None:
            values = (self._log.value("lesson", key) for key in self._log.registers["lesson"])
            self._lesson_keys = dict.fromkeys(values)
        return [value for value in self._lesson_keys if isinstance(value, str)]

    def _sum_up(self) -> None:
        self.cloud_brought_back = bool(self._log.value("choice", CLOUD_BROUGHT_BACK))
        has_label = self._key != _NONE
        rows = np.flatnonzero(has_label)
        self.labelled: Array = rows[np.argsort(self._turn[rows])]
        """Rows, oldest label first."""
        self.shown: Array = (self._detected | self._revealed | has_label) & ~self._example
        """Not examples from other projects, nor marks and search results that were undone."""
        used, first = np.unique(self._key[self.labelled], return_index=True)
        keys = list(self._keys)
        self.groups = Groups(self._log, [*(keys[at] for at in used[np.argsort(first)]), *self._taught_keys()])
        self.group: Array = np.full(len(self._table), _NONE)
        """Positions in `groups.all`, or -1."""
        positions = np.zeros(len(keys), int)
        positions[used] = [self.groups.all.index(self.groups.with_key(keys[at])) for at in used]
        self.group[rows] = positions[self._key[rows]]


MAX_NOTE_LETTERS = 20_000

_UNREAD = -1


class Journal:
    def __init__(self, path: Path, analyst: str, mode: Mode = "change") -> None:
        self.path, self.analyst = path, analyst
        self.store = Store(path / folder.DATABASE, mode)
        self.revision = _UNREAD
        self.version = 0
        """Rises with everything that `refresh` takes in."""
        self._log_row = 0
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.store.close()

    @property
    def groups(self) -> Groups:
        return self.verdicts.groups

    def refresh(self) -> bool:
        """Take in what has been stored since. True if there was anything."""
        with self.store.transaction(write=False):
            if revised := self.store.revision != self.revision:
                self._read_cues()
            events, self._log_row = self.store.events(self._log_row)
        if not (events or revised):
            return False
        events = [self._with_own_ids(event) for event in events] if self.table.aliases else events
        if self.log.extend(events) and not revised:
            self.verdicts.follow(edit for event in events for edit in event.edits)
        else:
            self.verdicts: Verdicts = Verdicts(self.table, self.log)
        self.version += 1
        return True

    def _read_cues(self) -> None:
        """The log is read anew too, since it may call the cues by other ids now."""
        detection = self.store.detection()
        self.detection = replace(detection, survey=relocation.moved_along(detection, self.path))
        self.table = CueTable(self.store, self.detection)
        self.revision, self.log, self._log_row = self.store.revision, Log(), 0

    def _with_own_ids(self, event: Event) -> Event:
        edits = (replace(e, key=self.table.own_id(e.key)) if e.field in CUE_FIELDS else e for e in event.edits)
        return replace(event, edits=tuple(edits))

    def touched_cues(self) -> list[StoredCue]:
        """Every cue that the log names. None of them is ever dropped."""
        return self.store.cues(sorted(self.log.cues()))

    def note_of(self, cue_id: str) -> str:
        """Notes that several analysts wrote unseen by each other are all kept."""
        entries = self.log.entries("note", self.table.own_id(cue_id))
        return "\n".join(dict.fromkeys(str(entry.value) for entry in entries if entry.value))

    def act(self, action: str, edits: Callable[[], Sequence[Edit]], new_cues: Sequence[StoredCue] = ()) -> bool:
        """Store one undoable event. `edits` is called under the write lock, with the state up to date.

        False if there was nothing to store.
        """
        try:
            with self.store.transaction():
                if new_cues:
                    self.store.add_cues(new_cues)
                self.refresh()
                if made := edits():
                    self.store.append([self.log.new_event(self.analyst, action, made)])
        except BaseException:
            self.forget_the_unstored()
            raise
        return self.refresh()

    def forget_the_unstored(self) -> None:
        """After a transaction was rolled back."""
        self.revision = _UNREAD
        with suppress(Error):
            self.refresh()

    def cue_edit(self, field: CueField, cue_id: str, value: Value) -> Edit:
        cue = self.table.stored(self.table.row_of(cue_id))
        return replace(self.log.edit(field, cue.id, value), place=(cue.x, cue.y, cue.before, cue.after))

    def label_edits(
        self, ids: Iterable[str], group: str, interest: str | None, colour: str | None = None
    ) -> list[Edit]:
        """Into a group, which is made if it is new. A cue that was set aside is so no longer."""
        key, edits = self.groups.ensure(group, interest, colour)
        for one in ids:
            edits.append(self.cue_edit("label", one, key))
            if self.log.value("later", edits[-1].key):
                edits.append(self.cue_edit("later", one, None))
        return edits

    def undo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            done, _ = self.log.stacks(self.analyst)
            refusal = event_log.pass_over(self.store, self.analyst, done[-1] if done else None)
            if done and not refusal:
                self.store.append([self.log.new_event(self.analyst, "undo", target=done[-1].id)])
        if refusal:
            raise refusal
        self.refresh()
        return done[-1] if done else None

    def redo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            _, undone = self.log.stacks(self.analyst)
            if undone:
                self.store.append([self.log.new_event(self.analyst, "redo", target=undone[-1].id)])
        self.refresh()
        return undone[-1] if undone else None

    def note_fixed_step(self, step: str) -> None:
        """Something was done that undo cannot take back, such as "Adding dates"."""
        event_log.note(self.store, self.analyst, step, self.log.now())

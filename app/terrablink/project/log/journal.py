"""A project's state in memory, kept up to date with its database, and the storing of each action as an event."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.delivery.ignored_files import join_names
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import Groups, check_colour, check_interest, clean_name
from terrablink.project.storage import folder, relocation
from terrablink.project.storage.cue_table import CueTable
from terrablink.project.storage.database import Mode
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.store import Store
from terrablink.project.storage.stored_events import CLOUD_BROUGHT_BACK, CUE_FIELDS, CueField, Edit, EditValue, Event

MAX_NOTE_LETTERS = 20_000

_NONE = -1
_UNREAD = -1
_STEPS_MEMO = "fixed steps:{}"


class _IrreversibleStep(msgspec.Struct):
    name: str
    time: datetime


class Journal:
    """The sites, cue table, log and labels of an open project. Every undoable change goes through `act`."""

    def __init__(self, path: Path, analyst: str, mode: Mode = "change") -> None:
        self.path, self.analyst = path, analyst
        self.store = Store(path / folder.DATABASE, mode)
        self.revision = _UNREAD
        self.version = 0
        """Rises with everything that `refresh` reads."""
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
        return self.cue_labels.groups

    def refresh(self) -> bool:
        """Read what has been stored since the last call. True if there was anything."""
        with self.store.transaction(write=False):
            if revised := self.store.revision != self.revision:
                self._reload()
            events, self._log_row = self.store.events(self._log_row)
        if not (events or revised):
            return False
        events = [self._resolve_aliases(event) for event in events] if self.table.aliases else events
        if self.log.extend(events) and not revised:
            self.cue_labels.follow(edit for event in events for edit in event.edits)
        else:
            self.cue_labels: CueLabels = CueLabels(self.table, self.log)
        self.version += 1
        return True

    def _reload(self) -> None:
        """Read the detection and cues, and start the log afresh, since cues may have gained aliases."""
        self.detections = {
            site: replace(detection, survey=relocation.follow_project(detection, self.path))
            for site, detection in self.store.detections().items()
        }
        """By site."""
        self.table = CueTable(self.store, self.detections)
        self.revision = self.store.revision
        self.log = Log()
        self._log_row = 0

    def _resolve_aliases(self, event: Event) -> Event:
        edits = (replace(e, key=self.table.own_id(e.key)) if e.field in CUE_FIELDS else e for e in event.edits)
        return replace(event, edits=tuple(edits))

    def get_detection(self, site: str | None = None) -> Detection:
        """That of a site, which needs no name if it is the only one."""
        if site is None and len(self.detections) == 1:
            return next(iter(self.detections.values()))
        if site is None or site not in self.detections:
            problem = "has several sites" if site is None else f"has no site {site!r}"
            raise Error(f"{self.path.name} {problem}. Name one of: {join_names(list(self.detections))}.")
        return self.detections[site]

    def change_detections(self, changes: Mapping[str, Mapping[str, Any]]) -> None:
        """Store new values for some fields of some sites' detections. It is neither undone nor merged."""
        with self.store.transaction():
            self.require_revision(self.revision)
            for site, fields in changes.items():
                self.store.put_detection(replace(self.detections[site], folder=str(self.path), **fields))
        self.refresh()

    def touched_cues(self, site: str) -> list[StoredCue]:
        """Every cue of a site that the log names. A new detection never drops these."""
        return [cue for cue in self.store.cues(sorted(self.log.cues())) if cue.site == site]

    def shown_cues(self, site: str) -> list[StoredCue]:
        """The whole rows of a site's cues that are listed."""
        return [cue for cue in self.store.cues_at(site) if self.cue_labels.shown[self.table.row_of(cue.id)]]

    def note_of(self, cue_id: str) -> str:
        """A cue's note. Notes that analysts wrote without seeing each other's are joined."""
        entries = self.log.entries("note", self.table.own_id(cue_id))
        return "\n".join(dict.fromkeys(str(entry.value) for entry in entries if entry.value))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. If the block fails, nothing is stored, and the state in memory is read again."""
        try:
            with self.store.transaction():
                yield
        except BaseException:
            self.revision = _UNREAD
            with suppress(Error):
                self.refresh()
            raise

    def act(self, action: str, edits: Callable[[], Sequence[Edit]], new_cues: Sequence[StoredCue] = ()) -> bool:
        """Store one undoable event. False if there was nothing to store.

        `edits` is called under the write lock with the state up to date, so it sees other programs' latest events.
        """
        with self.transaction():
            if new_cues:
                self.store.add_cues(new_cues)
            self.refresh()
            if new_edits := edits():
                self.store.append([self.log.new_event(self.analyst, action, new_edits)])
        return self.refresh()

    def require_revision(self, revision: int) -> None:
        """Refuse a change that was prepared for cues or imagery that have since been replaced."""
        if self.store.revision != revision:
            raise Error(f"{self.path.name} has just been changed by another program. Try again.")

    # Edits for `act`

    def cue_edit(self, field: CueField, cue_id: str, value: EditValue) -> Edit:
        """An edit of one cue. It carries the cue's place and dates, so that the log can be read alone."""
        cue = self.table.get_stored(self.table.row_of(cue_id))
        return replace(self.log.edit(field, cue.id, value), place=(cue.x, cue.y, cue.before, cue.after))

    def label_edits(
        self, ids: Iterable[str], group: str, interest: str | None, colour: str | None = None
    ) -> list[Edit]:
        """The edits that put cues in a group, which is made if it is new, and return any that were set aside."""
        key, edits = self.groups.ensure(group, interest, colour)
        for one in ids:
            edits.append(self.cue_edit("label", one, key))
            if self.log.value("later", edits[-1].key):
                edits.append(self.cue_edit("later", one, None))
        return edits

    def group_edits(self, group: str, name: str | None, colour: str | None, interest: str | None) -> list[Edit]:
        """The edits that give a group another name, colour or interest."""
        changed = self.groups.require(group)
        edits = []
        if name is not None:
            if (other := self.groups.find(name)) and other.key != changed.key:
                raise Error(f"There is already a group {other.name!r}. Merge the two, or choose another name.")
            edits.append(self.log.edit("name", changed.key, clean_name(name)))
        if colour:
            edits.append(self.log.edit("colour", changed.key, check_colour(colour)))
        if interest:
            self.groups.require_room(changed, check_interest(interest))
            edits.append(self.log.edit("interest", changed.key, interest))
        return edits

    def group_merge_edits(self, group: str, into: str) -> list[Edit]:
        source, target = self.groups.require(group).key, self.groups.require(into).key
        return [self.log.edit("merged", source, target)] if source != target else []

    def group_deletion_edits(self, group: str) -> list[Edit]:
        """The edits that delete a group, those that were merged into it, its training samples and its labels."""
        log, deleted = self.log, self.groups.require(group)
        keys = [key for key in log.registers["name"] if self.groups.with_key(key) == deleted]
        sample_keys = [key for key in log.registers["lesson"] if log.value("lesson", key) in keys]
        labelled = self.cue_labels.labelled
        member_rows = labelled[self.cue_labels.group[labelled] == self.groups.all.index(deleted)]
        return [
            *(log.edit("deleted", key, True) for key in keys),
            *(log.edit("lesson", key, None) for key in sample_keys),
            *(self.cue_edit("label", self.table.ids[row], None) for row in member_rows),
        ]

    def cloud_edits(self, bring_back: bool) -> list[Edit]:
        unchanged = bring_back == self.cue_labels.cloud_brought_back
        return [] if unchanged else [self.log.edit("choice", CLOUD_BROUGHT_BACK, bring_back)]

    # Undoing

    def undo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            done, _ = self.log.undo_stacks(self.analyst)
            refusal = self._refuse_undo_once(done[-1] if done else None)
            if done and not refusal:
                self.store.append([self.log.new_event(self.analyst, "undo", target=done[-1].id)])
        if refusal:
            raise refusal
        self.refresh()
        return done[-1] if done else None

    def redo(self) -> Event | None:
        with self.store.transaction():
            self.refresh()
            _, undone = self.log.undo_stacks(self.analyst)
            if undone:
                self.store.append([self.log.new_event(self.analyst, "redo", target=undone[-1].id)])
        self.refresh()
        return undone[-1] if undone else None

    def record_irreversible_step(self, name: str) -> None:
        """Record a step that cannot be undone, such as "Adding dates"."""
        self._save_irreversible_steps([*self._irreversible_steps(), _IrreversibleStep(name, self.log.now())])

    def _refuse_undo_once(self, next_to_undo: Event | None) -> Error | None:
        """The refusal, if irreversible steps came after the event to undo. They are then forgotten.

        Without it, an undo right after such a step would take back some earlier label, unnoticed.
        """
        steps = self._irreversible_steps()
        earlier = [step for step in steps if next_to_undo and step.time <= next_to_undo.time]
        if len(earlier) == len(steps):
            return None
        self._save_irreversible_steps(earlier)
        advice = " Undo again to take back what you did before it." if next_to_undo else ""
        return Error(f"{steps[-1].name} cannot be undone.{advice}")

    def _irreversible_steps(self) -> list[_IrreversibleStep]:
        stored = self.store.memo(_STEPS_MEMO.format(self.analyst)) or b"[]"
        return msgspec.json.decode(stored, type=list[_IrreversibleStep])

    def _save_irreversible_steps(self, steps: list[_IrreversibleStep]) -> None:
        self.store.set_memo(_STEPS_MEMO.format(self.analyst), msgspec.json.encode(steps))


class CueLabels:
    """The groups, and each cue's label, as the log sets them. Arrays have an entry for each row of the cue table."""

    def __init__(self, table: CueTable, log: Log) -> None:
        self._table, self._log = table, log
        self._number_of_key: dict[str, int] = {}
        self._key_numbers = np.full(len(table), _NONE)
        self._label_order = np.full(len(table), _NONE)
        """The order in which cues first got a label."""
        self._labelled_count = 0
        self._taught_values: dict[EditValue, None] | None = None
        self.later = np.zeros(len(table), bool)
        """Which cues were set aside."""
        self._revealed = np.zeros(len(table), bool)
        self._detected = (table.origin == "detected") & ~table.repeated
        self._example = table.origin == "example"
        for field in CUE_FIELDS:
            for cue_id in log.registers[field]:
                self._read_register(field, cue_id)
        self._derive_state()

    def follow(self, edits: Iterable[Edit]) -> None:
        """Apply edits that were appended to the log, without reading all of it again."""
        for edit in edits:
            self._read_register(edit.field, edit.key)
            if edit.field == "lesson" and self._taught_values is not None:
                if edit.value:
                    self._taught_values[edit.value] = None
                else:
                    self._taught_values = None
        self._derive_state()

    def _read_register(self, field: str, cue_id: str) -> None:
        if field not in CUE_FIELDS or cue_id not in self._table:
            return
        row = self._table.row_of(cue_id)
        value = self._log.value(field, cue_id)
        if field == "label":
            self._key_numbers[row] = self._number_key(str(value)) if value else _NONE
            if self._label_order[row] == _NONE:
                self._label_order[row] = self._labelled_count
                self._labelled_count += 1
        elif field == "later":
            self.later[row] = bool(value)
        elif field == "shown":
            self._revealed[row] = bool(value)

    def _number_key(self, group_key: str) -> int:
        """Group keys are numbered as they are met, so that the cues' labels fit an array."""
        return self._number_of_key.setdefault(group_key, len(self._number_of_key))

    def _taught_group_keys(self) -> list[str]:
        """The keys of the groups that have training samples. They are cached until a sample is cleared."""
        if self._taught_values is None:
            values = (self._log.value("lesson", key) for key in self._log.registers["lesson"])
            self._taught_values = dict.fromkeys(values)
        return [value for value in self._taught_values if isinstance(value, str)]

    def _derive_state(self) -> None:
        self.cloud_brought_back = bool(self._log.value("choice", CLOUD_BROUGHT_BACK))
        has_label = self._key_numbers != _NONE
        rows = np.flatnonzero(has_label)
        self.labelled: Array = rows[np.argsort(self._label_order[rows])]
        """Rows, oldest label first."""
        self.shown: Array = (self._detected | self._revealed | has_label) & ~self._example
        """Which cues are listed: all but examples from other projects, and marks and searches that were undone."""

        used, first_use = np.unique(self._key_numbers[self.labelled], return_index=True)
        keys = list(self._number_of_key)
        keys_by_first_use = [keys[number] for number in used[np.argsort(first_use)]]
        self.groups = Groups(self._log, [*keys_by_first_use, *self._taught_group_keys()])

        self.group: Array = np.full(len(self._table), _NONE)
        """Each cue's position in `groups.all`, or -1 if it has no label."""
        positions = np.zeros(len(keys), int)
        positions[used] = [self.groups.all.index(self.groups.with_key(keys[at])) for at in used]
        self.group[rows] = positions[self._key_numbers[rows]]

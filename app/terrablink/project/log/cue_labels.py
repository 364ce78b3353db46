"""Each cue's label, and whether it is listed or set aside, as arrays beside the cue table."""

from collections.abc import Iterable

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.event_log import Log
from terrablink.project.log.groups import Groups
from terrablink.project.storage.cue_table import CueTable
from terrablink.project.storage.stored_events import CLOUD_BROUGHT_BACK, CUE_FIELDS, Edit, EditValue

_NONE = -1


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
        self.removed = np.zeros(len(table), bool)
        """Which were deleted, or joined to another."""
        self.detected: Array = (table.origin == "detected") & ~table.repeated
        """Which cues are listed whatever the log says."""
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
        elif field == "removed":
            self.removed[row] = bool(value)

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
        self.shown: Array = ((self.detected | self._revealed) & ~self.removed | has_label) & ~self._example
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

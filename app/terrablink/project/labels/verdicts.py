"""What the log says of every cue, as arrays that one more event changes in one place."""

from collections.abc import Iterable

import numpy as np

from terrablink.arrays import Array
from terrablink.project.labels.groups import Groups
from terrablink.project.labels.log import Log
from terrablink.project.storage.events import CLOUD_BROUGHT_BACK, CUE_FIELDS, Edit, Value
from terrablink.project.storage.table import CueTable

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

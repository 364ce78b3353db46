"""Each cue's label, and whether it is listed or set aside, as arrays beside the cue table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from terrablink.arrays import Array
from terrablink.project.log.event_log import Log, Register
from terrablink.project.log.groups import Groups
from terrablink.project.storage.cue_table import CueTable, lengthen
from terrablink.project.storage.stored_events import CLOUD_BROUGHT_BACK, CUE_FIELDS, CueField, EditValue


@dataclass(frozen=True)
class TeacherParams:
    """Objects can be labelled by the ten thousand, which teaches no more than a sample of them does."""

    latest: int = 128
    """At least so many of the latest labels all teach, and fewer than twice as many."""
    per_group: int = 128
    """Of each group's earlier ones, about so many do at most."""


PARAMS = TeacherParams()

_NONE = -1
_GOLDEN = 2654435769  # 2³² over the golden ratio. Its multiples spread evenly, and follow no pattern of labels.


class CueLabels:
    """The groups, and each cue's label, as the log sets them. Arrays have an entry for each row of the cue table."""

    def __init__(self, table: CueTable, log: Log) -> None:
        self._table, self._log = table, log
        self._number_of_key: dict[str, int] = {}
        self._key_numbers = np.zeros(0, int)
        self._first_turns, self._turns = np.zeros(0, int), np.zeros(0, int)
        """When each first got a label, and when it got its present one."""
        self._taught_values: dict[EditValue, None] | None = None
        self._replays = log.replays
        self.later = np.zeros(0, bool)
        """Which cues were set aside."""
        self._revealed = np.zeros(0, bool)
        self.removed = np.zeros(0, bool)
        """Which were deleted, or joined to another."""
        self.accepted = np.zeros(0, bool)
        """Which have a label that was a prediction, and was accepted with others."""
        self.follow(())

    def follow(self, registers: Iterable[Register]) -> None:
        """Read the rows that the table has gained, and some registers that have changed."""
        table, log, known = self._table, self._log, len(self._turns)
        numbers = self._key_numbers, self._first_turns, self._turns
        self._key_numbers, self._first_turns, self._turns = (lengthen(one, len(table), _NONE) for one in numbers)
        flags = self.later, self._revealed, self.removed, self.accepted
        self.later, self._revealed, self.removed, self.accepted = (lengthen(one, len(table), False) for one in flags)
        added = ((field, one) for field in CUE_FIELDS for one in log.registers[field].keys() & table.ids[known:])
        if log.replays != self._replays:
            self._taught_values, self._replays = None, log.replays
        for field, key in {*added, *registers}:
            if field == "lesson":
                self._read_lesson(key)
            elif field in CUE_FIELDS and key in table:
                self._read_register(field, key)
        self._derive_state()

    def _read_lesson(self, key: str) -> None:
        if (value := self._log.value("lesson", key)) and self._taught_values is not None:
            self._taught_values[value] = None
        else:
            self._taught_values = None

    def _read_register(self, field: CueField, cue_id: str) -> None:
        row = self._table.row_of(cue_id)
        value = self._log.value(field, cue_id)
        if field == "label":
            self._key_numbers[row] = self._number_key(str(value)) if value else _NONE
            self.accepted[row] = False
            if value:
                latest = self._log.entries(field, cue_id)[-1]
                self.accepted[row] = latest.event.action.startswith("accept")
                self._first_turns[row], self._turns[row] = latest.first_turn, latest.turn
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
        return sorted(value for value in self._taught_values if isinstance(value, str))

    def _derive_state(self) -> None:
        table = self._table
        self.__dict__.pop("teachers", None)
        self.cloud_brought_back = bool(self._log.value("choice", CLOUD_BROUGHT_BACK))
        has_label = self._key_numbers != _NONE
        rows = np.flatnonzero(has_label)
        self.labelled: Array = rows[np.argsort(self._first_turns[rows], kind="stable")]
        """Rows, oldest label first."""
        self.detected: Array = table.detected & ~table.repeated
        """Which cues are listed unless the log removes them."""
        undecided = ~(has_label | self.removed | table.dropped)
        revealed = self._revealed & (table.proposal_key == _NONE)
        self.shown: Array = ((self.detected | revealed) & undecided | has_label) & ~table.example
        """Which are in the queue or labelled: not examples from other projects, nor marks and searches undone."""

        keys = list(self._number_of_key)
        is_used = np.zeros(len(keys) + 1, bool)
        is_used[self._key_numbers] = True
        used = {key for key, in_use in zip(keys, is_used, strict=False) if in_use}
        self.groups = groups = Groups(self._log, [*sorted(used), *self._taught_group_keys()])

        positions = [groups.all.index(groups.with_key(key)) if key in used else _NONE for key in keys]
        self.group: Array = np.array([*positions, _NONE])[self._key_numbers]
        """Each cue's position in `groups.all`, or -1 if it has no label."""
        proposers = np.array([*map(groups.locate_mapped, table.proposal_keys), _NONE])
        self.proposed: Array = np.where(undecided, proposers[table.proposal_key], _NONE)
        """For a proposal that waits for a verdict, the position of the group that proposes it. Otherwise -1."""

    @cached_property
    def teachers(self) -> Array:
        """The labelled rows from which the queue learns, oldest label first: every cue, and a sample of the objects.

        One more label seldom changes which of the earlier ones are among them. An object that is regraded is new.
        """
        rows, is_object = self.labelled, self._table.is_object[self.labelled]
        turns = np.where(is_object, self._turns[rows], self._first_turns[rows])
        latest_from = (turns.max(initial=0) // PARAMS.latest - 1) * PARAMS.latest
        sampled, group = is_object & (turns < latest_from), self.group[rows]
        counts = np.bincount(group[sampled], minlength=len(self.groups.all))
        halvings = np.ceil(np.log2(np.maximum(counts / PARAMS.per_group, 1))).astype(int)
        teaches = ~sampled | ((turns * _GOLDEN) & (2**32 - 1) < (2**32 >> halvings)[group])
        return rows[teaches][np.argsort(turns[teaches])]

"""The append-only log of events, and the registers that it sets.

Everything that an analyst can change is a register: one field of one cue or group. An edit gives a register a value,
and names the earlier edits to it that its author had seen, which it replaces. If two analysts edit a register without
seeing each other's edit, it keeps both values, which is a disagreement. So the state depends only on the set of events,
and merging projects is a union of their logs.
"""

import uuid
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from terrablink.project.storage.stored_events import CUE_FIELDS, UPDATE, Edit, EditField, EditValue, Event

Register = tuple[EditField, str]
"""A field and a key."""

EDIT_GROUP = "group"
"""The action of choosing a group's name, colour or interest. Any other that sets them has only made the group."""


class LogEntry(NamedTuple):
    """A value of a register, with the event that set it."""

    value: EditValue
    event: Event
    turn: int
    """How many edits of its field came before, of those that stand."""
    first_turn: int
    """That of its register's first edit."""


class _UndoStacks:
    """One analyst's events that can be undone, and those to redo. In each the next one is last."""

    def __init__(self, analyst: str) -> None:
        self._analyst, self._read = analyst, 0
        self.done: dict[str, Event] = {}
        self.redoable: dict[str, Event] = {}

    def follow(self, events: Sequence[Event]) -> None:
        """They begin with those of the last call."""
        for event in events[self._read :]:
            source, destination = (self.done, self.redoable) if event.action == "undo" else (self.redoable, self.done)
            if event.target in source:
                destination[event.target] = source.pop(event.target)
            elif event.analyst == self._analyst and not event.target and event.action != UPDATE:
                self.done[event.id] = event
                self.redoable.clear()
        self._read = len(events)


class Log:
    """Events in time order, and the current values of every register as `registers[field][key]`.

    An undo, or an event that comes late, winds the registers back to its time and applies what followed again.
    """

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.undone: set[str] = set()
        self.replays = 0
        """Rises whenever the registers change other than by an event that follows the known ones."""
        self.registers: dict[str, dict[str, list[LogEntry]]] = defaultdict(dict)
        self.made_with: dict[Register, EditValue] = {}
        """The name and the colour that each group was made with, even if that was undone."""
        self._by_id: dict[str, Event] = {}
        self._last_steps: dict[str, Event] = {}
        """The latest undo or redo of each event that has had one."""
        self._applied: list[tuple[Event, list[list[LogEntry] | None]]] = []
        """The events that stand, each with what its edits found in their registers."""
        self._turns: Counter[str] = Counter()
        self._cues: set[str] = set()
        self._stacks: dict[str, _UndoStacks] = {}

    def extend(self, events: Sequence[Event]) -> list[Register]:
        """Add events, and give the registers that may have changed."""
        if not events:
            return []
        in_order = all(_sort_key(one) < _sort_key(later) for one, later in pairwise([*self.events[-1:], *events]))
        self.events += events
        if not in_order:
            self.events.sort(key=_sort_key)
            self._stacks.clear()
        self._by_id |= {event.id: event for event in events}
        self._cues.update(edit.key for event in events for edit in event.edits if edit.field in CUE_FIELDS)
        unchosen = (edit for event in events if event.action != EDIT_GROUP for edit in event.edits)
        self.made_with |= {(edit.field, edit.key): edit.value for edit in unchosen if edit.field in ("name", "colour")}
        steps = [event for event in events if event.target]
        for step in steps:
            self._note_step(step)
        self.replays += bool(steps) or not in_order
        targets = (self._by_id[step.target] for step in steps if step.target in self._by_id)
        return self._replay_from(min((*events, *targets), key=_sort_key))

    def _note_step(self, step: Event) -> None:
        last = self._last_steps[step.target] = max(step, self._last_steps.get(step.target, step), key=_sort_key)
        if last.action == "undo":
            self.undone.add(step.target)
        else:
            self.undone.discard(step.target)

    def _replay_from(self, first: Event) -> list[Register]:
        start, touched = _sort_key(first), []
        while self._applied and _sort_key(self._applied[-1][0]) >= start:
            touched.append(self._take_back_last())
        for event in self.events[bisect_left(self.events, start, key=_sort_key) :]:
            if event.edits and event.id not in self.undone:
                self._applied.append((event, [self._apply(edit, event) for edit in event.edits]))
                touched.append(event)
        return list(dict.fromkeys((edit.field, edit.key) for event in touched for edit in event.edits))

    def _apply(self, edit: Edit, event: Event) -> list[LogEntry] | None:
        """Give what the register held."""
        field, turn = self.registers[edit.field], self._turns[edit.field]
        self._turns[edit.field] += 1
        found = field.get(edit.key)
        others = [entry for entry in found if entry.event.id not in edit.replaces] if found else []
        field[edit.key] = [*others, LogEntry(edit.value, event, turn, found[0].first_turn if found else turn)]
        return found

    def _take_back_last(self) -> Event:
        event, found = self._applied.pop()
        for edit, entries in zip(reversed(event.edits), reversed(found), strict=True):
            self._turns[edit.field] -= 1
            if entries:
                self.registers[edit.field][edit.key] = entries
            else:
                del self.registers[edit.field][edit.key]
        return event

    def entries(self, field: EditField, key: str) -> list[LogEntry]:
        """The current values of a register, oldest first. Several are a disagreement."""
        return self.registers[field].get(key, [])

    def value(self, field: EditField, key: str) -> EditValue:
        """The latest current value. Clearing a register never removes a value that its author had not seen."""
        for entry in reversed(self.entries(field, key)):
            if entry.value:
                return entry.value
        return None

    def find_event(self, event_id: str) -> Event | None:
        return self._by_id.get(event_id)

    def edit(self, field: EditField, key: str, value: EditValue) -> Edit:
        """Make an edit that replaces every current value of a register."""
        return Edit(field, key, value, tuple(entry.event.id for entry in self.entries(field, key)))

    def now(self) -> datetime:
        """The time for a new event. It follows every known event, even if a colleague's clock runs ahead."""
        time = datetime.now(UTC)
        return max(time, self.events[-1].time + timedelta(microseconds=1)) if self.events else time

    def new_event(self, analyst: str, action: str, edits: Iterable[Edit] = (), target: str = "") -> Event:
        return Event(uuid.uuid4().hex, self.now(), analyst, action, tuple(edits), target)

    def find_next_steps(self, analyst: str) -> tuple[Event | None, Event | None]:
        """The event that this analyst would undo next, and the one to redo."""
        stacks = self._stacks.setdefault(analyst, _UndoStacks(analyst))
        stacks.follow(self.events)
        return next(reversed(stacks.done.values()), None), next(reversed(stacks.redoable.values()), None)

    def cues(self) -> set[str]:
        """The id of every cue that any event names, undone or not. The set is the log's own."""
        return self._cues

    def cues_in_use(self) -> set[str]:
        """The ids of those that now have a label or a note, are set aside, or were found by a search."""
        return {key for field in CUE_FIELDS for key in self.registers[field] if self.value(field, key)}


def _sort_key(event: Event) -> tuple[datetime, str]:
    return event.time, event.id

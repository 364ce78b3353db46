"""The append-only log of events, and the registers that it sets.

Everything that an analyst can change is a register: one field of one cue or group. An edit gives a register a value,
and names the earlier edits to it that its author had seen, which it replaces. If two analysts edit a register without
seeing each other's edit, it keeps both values, which is a disagreement. So the state depends only on the set of events,
and merging projects is a union of their logs.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from terrablink.project.storage.stored_events import CUE_FIELDS, UPDATE, Edit, EditField, EditValue, Event


class LogEntry(NamedTuple):
    """A value of a register, with the event that set it."""

    value: EditValue
    event: Event


class Log:
    """Events in time order, and the current values of every register as `registers[field][key]`."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.undone: set[str] = set()
        self.replays = 0
        """Rises whenever the registers change other than by an event that follows the known ones."""
        self.registers: dict[str, dict[str, list[LogEntry]]] = defaultdict(dict)

    def extend(self, events: Sequence[Event]) -> bool:
        """Add events. True if they came in order and undid nothing, so that no replay was needed."""
        sequence = [*self.events[-1:], *events]
        in_order = all(_sort_key(earlier) < _sort_key(later) for earlier, later in pairwise(sequence))
        self.events += events
        if in_order and not any(event.target for event in events):
            for event in events:
                self._apply(event)
            return True
        self._replay()
        return False

    def _replay(self) -> None:
        self.replays += 1
        self.events.sort(key=_sort_key)
        latest = {event.target: event.action for event in self.events if event.target}
        self.undone = {target for target, action in latest.items() if action == "undo"}
        self.registers.clear()
        for event in self.events:
            if event.id not in self.undone:
                self._apply(event)

    def _apply(self, event: Event) -> None:
        for edit in event.edits:
            field = self.registers[edit.field]
            others = [entry for entry in field.get(edit.key, ()) if entry.event.id not in edit.replaces]
            field[edit.key] = [*others, LogEntry(edit.value, event)]

    def entries(self, field: EditField, key: str) -> list[LogEntry]:
        """The current values of a register, oldest first. Several are a disagreement."""
        return self.registers[field].get(key, [])

    def value(self, field: EditField, key: str) -> EditValue:
        """The latest current value. Clearing a register never removes a value that its author had not seen."""
        return next((entry.value for entry in reversed(self.entries(field, key)) if entry.value), None)

    def edit(self, field: EditField, key: str, value: EditValue) -> Edit:
        """Make an edit that replaces every current value of a register."""
        return Edit(field, key, value, tuple(entry.event.id for entry in self.entries(field, key)))

    def now(self) -> datetime:
        """The time for a new event. It follows every known event, even if a colleague's clock runs ahead."""
        time = datetime.now(UTC)
        return max(time, self.events[-1].time + timedelta(microseconds=1)) if self.events else time

    def new_event(self, analyst: str, action: str, edits: Iterable[Edit] = (), target: str = "") -> Event:
        return Event(uuid.uuid4().hex, self.now(), analyst, action, tuple(edits), target)

    def undo_stacks(self, analyst: str) -> tuple[list[Event], list[Event]]:
        """The events that this analyst can undo, and those to redo. In each list the next one is last."""
        done: dict[str, Event] = {}
        redoable: dict[str, Event] = {}
        for event in self.events:
            source, destination = (done, redoable) if event.action == "undo" else (redoable, done)
            if event.target in source:
                destination[event.target] = source.pop(event.target)
            elif event.analyst == analyst and not event.target and event.action != UPDATE:
                done[event.id] = event
                redoable.clear()
        return list(done.values()), list(redoable.values())

    def cues(self) -> set[str]:
        """The id of every cue that any event names, undone or not."""
        return {edit.key for event in self.events for edit in event.edits if edit.field in CUE_FIELDS}

    def cues_in_use(self) -> set[str]:
        """The ids of those that now have a label or a note, are set aside, or were found by a search."""
        return {key for field in CUE_FIELDS for key in self.registers[field] if self.value(field, key)}


def _sort_key(event: Event) -> tuple[datetime, str]:
    return event.time, event.id

"""What analysts did, and the state that follows from it.

Everything that an analyst can change is a register: a field of one cue or group. An edit gives a
register a value and names the edits to it that its author had seen, which it replaces. Two
analysts who each edit a register unseen by the other leave it with two values: a disagreement.
So the state depends only on the set of events, and merging projects is a union of their logs.

An undo right after one would take back some earlier label instead, unnoticed. So it is refused once, with the reason.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import msgspec

from terrablink.errors import Error
from terrablink.project.storage.events import CUE_FIELDS, UPDATE, Edit, Event, Field, Value
from terrablink.project.storage.store import Store


class LogEntry(NamedTuple):
    value: Value
    event: Event


class Log:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.undone: set[str] = set()
        self.replays = 0
        """Rises whenever the registers change other than by an event that follows the known ones."""
        self.registers: dict[str, dict[str, list[LogEntry]]] = defaultdict(dict)

    def extend(self, events: Sequence[Event]) -> bool:
        """True if they merely followed the known ones, so that only the registers that they edit have changed."""
        sequence = [*self.events[-1:], *events]
        in_order = all(_order(earlier) < _order(later) for earlier, later in pairwise(sequence))
        self.events += events
        if in_order and not any(event.target for event in events):
            for event in events:
                self._apply(event)
            return True
        self._replay()
        return False

    def _replay(self) -> None:
        self.replays += 1
        self.events.sort(key=_order)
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

    def entries(self, field: Field, key: str) -> list[LogEntry]:
        """The values that stand, oldest first."""
        return self.registers[field].get(key, [])

    def value(self, field: Field, key: str) -> Value:
        """The latest value that stands. Clearing a register never removes what its author had not seen."""
        return next((entry.value for entry in reversed(self.entries(field, key)) if entry.value), None)

    def edit(self, field: Field, key: str, value: Value) -> Edit:
        return Edit(field, key, value, tuple(entry.event.id for entry in self.entries(field, key)))

    def now(self) -> datetime:
        """After every known event, even if this machine's clock is behind a colleague's."""
        time = datetime.now(UTC)
        return max(time, self.events[-1].time + timedelta(microseconds=1)) if self.events else time

    def new_event(self, analyst: str, action: str, edits: Iterable[Edit] = (), target: str = "") -> Event:
        return Event(uuid.uuid4().hex, self.now(), analyst, action, tuple(edits), target)

    def stacks(self, analyst: str) -> tuple[list[Event], list[Event]]:
        """What this analyst can undo, and redo; the next one is last."""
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
        """Every cue that any event names, undone or not."""
        return {edit.key for event in self.events for edit in event.edits if edit.field in CUE_FIELDS}


def _order(event: Event) -> tuple[datetime, str]:
    return event.time, event.id


class _Step(msgspec.Struct):
    name: str
    time: datetime


def _steps(store: Store, analyst: str) -> list[_Step]:
    return msgspec.json.decode(store.memo(f"fixed steps:{analyst}") or b"[]", type=list[_Step])


def _put(store: Store, analyst: str, steps: list[_Step]) -> None:
    store.set_memo(f"fixed steps:{analyst}", msgspec.json.encode(steps))


def note(store: Store, analyst: str, name: str, time: datetime) -> None:
    _put(store, analyst, [*_steps(store, analyst), _Step(name, time)])


def pass_over(store: Store, analyst: str, next_to_undo: Event | None) -> Error | None:
    """If such steps came after the event that undo would take back, forget them, and give the refusal."""
    steps = _steps(store, analyst)
    earlier = [step for step in steps if next_to_undo and step.time <= next_to_undo.time]
    if len(earlier) == len(steps):
        return None
    _put(store, analyst, earlier)
    way_on = " Undo again to take back what you did before it." if next_to_undo else ""
    return Error(f"{steps[-1].name} cannot be undone.{way_on}")

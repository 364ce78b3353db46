"""The steps that an analyst cannot undo, such as adding dates, and the warning that an undo gives after one."""

from datetime import datetime

import msgspec

from terrablink.errors import Error
from terrablink.project.log.event_log import Log
from terrablink.project.storage.store import Store
from terrablink.project.storage.stored_events import Event

_MEMO = "fixed steps:{}"


class _Step(msgspec.Struct):
    name: str
    time: datetime


def record_irreversible_step(store: Store, log: Log, analyst: str, name: str) -> None:
    """Of steps with no event between them, only the last is kept."""
    latest = log.events[-1].time if log.events else None
    earlier = [step for step in _read_steps(store, analyst) if latest and step.time <= latest]
    _save_steps(store, analyst, [*earlier, _Step(name, log.now())])


def refuse_undo_once(store: Store, analyst: str, next_to_undo: Event | None) -> Error | None:
    """The refusal, if irreversible steps came after the event to undo. They are then forgotten.

    Without it, an undo right after such a step would take back some earlier label, unnoticed.
    """
    steps = _read_steps(store, analyst)
    earlier = [step for step in steps if next_to_undo and step.time <= next_to_undo.time]
    if len(earlier) == len(steps):
        return None
    _save_steps(store, analyst, earlier)
    advice = " Undo again to take back what you did before it." if next_to_undo else ""
    return Error(f"{steps[-1].name} cannot be undone.{advice}")


def _read_steps(store: Store, analyst: str) -> list[_Step]:
    return msgspec.json.decode(store.memo(_MEMO.format(analyst)) or b"[]", type=list[_Step])


def _save_steps(store: Store, analyst: str, steps: list[_Step]) -> None:
    store.set_memo(_MEMO.format(analyst), msgspec.json.encode(steps))

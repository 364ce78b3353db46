"""Checking a map against a random sample."""

from terrablink.ui.actions.declaration import Action, Entry, can_map, checking
from terrablink.ui.desk import AppContext


def _can_toggle(desk: AppContext) -> bool:
    return can_map(desk) or checking(desk)


def _can_extend(desk: AppContext) -> bool:
    return can_map(desk) and desk.assessment.estimate is not None and not desk.assessment.estimate.whole


ENTRIES: list[Entry] = [
    Action(
        "check",
        "Check this map",
        "Judge random spots by eye, for the true area and its 95% interval",
        run=lambda desk: desk.checker.toggle(),
        when=_can_toggle,
        key="Shift+C",
        checked=checking,
    ),
    Action(
        "check_yes",
        "Yes, it is",
        "In a check: the framed pixel is truly in the group",
        run=lambda desk: desk.checker.answer(True),
        when=checking,
        key="Y",
    ),
    Action(
        "check_no",
        "No, it is not",
        "In a check: the framed pixel is not in the group",
        run=lambda desk: desk.checker.answer(False),
        when=checking,
        key="N",
    ),
    Action(
        "check_cannot_tell",
        "Cannot tell",
        "In a check: the images do not show whether it is. The interval allows for either",
        run=lambda desk: desk.checker.answer("cannot tell"),
        when=checking,
        key="Z",
    ),
    Action(
        "check_extend",
        "Extend the check",
        "Keep the answers so far, and check only the dates or the ground that have come since",
        run=lambda desk: desk.checker.extend(),
        when=_can_extend,
    ),
    Action(
        "check_afresh",
        "Check with a new sample…",
        "Set your answers aside, and draw a sample for the map as it is now",
        run=lambda desk: desk.checker.restart(),
        when=_can_toggle,
    ),
]

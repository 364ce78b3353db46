"""Labels and notes, and taking them back."""

from terrablink.ui.actions.declaration import Action, Entry, Submenu, Toolbar, checking, reviewing
from terrablink.ui.desk import AppContext
from terrablink.ui.models.group_keys import NUMBERS


def _into_group(number: int) -> Action:
    def name(desk: AppContext) -> str:
        group = desk.session.keys.groups.get(number)
        return group.name if group else ""

    return Action(
        f"group_{number}",
        f"Group {number}",
        f"Label the cue with group {number}, and move on",
        run=lambda desk: desk.labeller.into_group(number),
        when=reviewing,
        key=str(number),
        live_text=name,
    )


def _can_confirm(desk: AppContext) -> bool:
    """Otherwise Enter finishes what is being drawn."""
    return reviewing(desk) and not (desk.canvas.sketch or checking(desk))


def _write_note(desk: AppContext) -> None:
    desk.layout.show_tab(desk.evidence)
    desk.pin.remove()
    desk.evidence.note.setFocus()


ENTRIES: list[Entry] = [
    Action(
        "important",
        "Important",
        "Label the cue important, bring more like it, and move on",
        run=lambda desk: desk.labeller.label("Important", "important"),
        when=reviewing,
        key="I",
        icon="star-outline",
    ),
    Action(
        "ignore",
        "Ignore",
        "Label the cue a false alarm, sink its kind, and move on",
        run=lambda desk: desk.labeller.label("Ignore", "ignore"),
        when=reviewing,
        key="X",
        icon="close",
    ),
    Action(
        "confirm",
        "Confirm the prediction",
        "Label the cue with the group that it is perhaps in, and move on",
        run=lambda desk: desk.labeller.confirm(),
        when=_can_confirm,
        key="Return",
    ),
    Action(
        "new_group",
        "New group…",
        "Start a named group with this cue, and move on",
        run=lambda desk: desk.labeller.new_group(),
        when=reviewing,
        key="G",
        icon="tag-plus-outline",
    ),
    Submenu("Into group", tip="Label the cue with that group, and move on", actions=tuple(map(_into_group, NUMBERS))),
    Action(
        "later",
        "Later",
        "Set the cue aside; this teaches nothing",
        run=lambda desk: desk.labeller.later(),
        when=reviewing,
        key="L",
        icon="clock-outline",
    ),
    Action(
        "unlabel",
        "Unlabel",
        "Return the cue to the queue",
        run=lambda desk: desk.labeller.unlabel(),
        when=reviewing,
        key="U",
    ),
    Action(
        "note",
        "Write a note",
        "Add a note to the cue; Enter finishes it",
        run=_write_note,
        when=reviewing,
        key="Ctrl+E",
    ),
    None,
    Action(
        "undo",
        "Undo",
        "Take back your last action",
        run=lambda desk: desk.session.undo(),
        when=reviewing,
        key="Ctrl+Z",
        icon="undo",
        toolbar=Toolbar.HISTORY,
    ),
    Action(
        "redo",
        "Redo",
        "Do it again",
        run=lambda desk: desk.session.redo(),
        when=reviewing,
        key="Ctrl+Shift+Z",
        icon="redo",
        toolbar=Toolbar.HISTORY,
    ),
]

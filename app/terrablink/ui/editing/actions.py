"""The actions that edit outlines."""

from terrablink.ui.actions import Action, MenuEntry, can_map, checking, reviewing
from terrablink.ui.editing.controller import EditingController


def _can_edit(editing: EditingController, least: int = 1) -> bool:
    return reviewing(editing) and not checking(editing) and len(editing.session.chosen) >= least


ACTIONS: list[MenuEntry[EditingController]] = [
    Action(
        "edit_outline",
        "Edit outline",
        "Drag, add and delete the corners of the selected outline, or move all of it",
        run=lambda editing: editing.use_tool("edit"),
        when=can_map,
        key="Shift+E",
        checked=lambda editing: editing.canvas.tool == "edit",
        icon="vector-polyline-edit",
    ),
    Action(
        "split",
        "Split",
        "Cut an outline along a line",
        run=lambda editing: editing.use_tool("split"),
        when=can_map,
        key="Shift+D",
        checked=lambda editing: editing.canvas.tool == "split",
    ),
    Action(
        "join",
        "Join",
        "Make one object of the selected ones, in the group of the first",
        run=lambda editing: editing.join(),
        when=lambda editing: _can_edit(editing, least=2),
        key="Shift+J",
    ),
    Action(
        "square",
        "Square",
        "Give the selected outlines straight walls and right angles",
        run=lambda editing: editing.square(),
        when=_can_edit,
        key="Shift+Q",
    ),
    Action(
        "delete",
        "Delete",
        "Delete what is selected, and take its ground off the map. Unlike Ignore, it teaches nothing",
        run=lambda editing: editing.delete(),
        when=lambda editing: _can_edit(editing) or editing.canvas.has_work,
        key="Del",
        second_key="Backspace",
    ),
]

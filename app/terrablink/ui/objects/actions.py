"""The actions that list the maps' objects, and that deal with all of them at once."""

from terrablink.ui.actions import Action, MenuEntry, can_map
from terrablink.ui.objects.controller import ObjectsController


def _is_listing(objects: ObjectsController) -> bool:
    return objects.list is not None


def _has_list(objects: ObjectsController) -> bool:
    return can_map(objects) and objects.list is not None and objects.list.is_filled


ACTIONS: list[MenuEntry[ObjectsController]] = [
    Action(
        "objects",
        "Step through objects",
        "List the map's objects in place of the queue, to confirm, regrade or reject each",
        run=lambda objects: objects.toggle(),
        when=can_map,
        key="Shift+O",
        checked=_is_listing,
    ),
    Action(
        "update_objects",
        "Update the proposals",
        "Take in what your verdicts have taught the map. It also happens when you pause",
        run=lambda objects: objects.update(),
        when=_has_list,
        shown=_is_listing,
        key="Shift+U",
        icon="refresh",
    ),
    Action(
        "confirm_rest",
        "Confirm the rest…",
        "Confirm every listed object that waits, each in the group that proposes it",
        run=lambda objects: objects.confirm_rest(),
        when=_has_list,
        shown=_is_listing,
        key="Ctrl+Return",
    ),
    Action(
        "outline_objects",
        "Outline all with the model",
        "Have the segmenting model redraw the proposed objects. It works in the background",
        run=lambda objects: objects.outline_all(),
        when=can_map,
    ),
]

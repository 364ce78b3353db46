"""The actions for outlining."""

from terrablink.ui.actions import Action, MenuEntry, can_map
from terrablink.ui.outlining.controller import OutliningController

ACTIONS: list[MenuEntry[OutliningController]] = [
    Action(
        "outline",
        "Outline with one click",
        "Click a thing, and a segmenting model outlines it as an object",
        run=lambda outlining: outlining.toggle_tool(),
        when=can_map,
        key="Shift+P",
        checked=lambda outlining: outlining.in_hand,
        icon="auto-fix",
    ),
    Action(
        "segmenting_model",
        "Segmenting model…",
        "Name the model that outlines, or give its folder",
        run=lambda outlining: outlining.models.ask_name(),
        when=can_map,
    ),
]

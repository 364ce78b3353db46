"""The actions that add and remove layers."""

from terrablink.ui.actions import Action, MenuEntry, viewing
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.widgets import dialogs

ACTIONS: list[MenuEntry[LayersController]] = [
    Action(
        "add_overlay",
        "Overlay vector files…",
        "Draw your own points, lines and polygons on the ground",
        run=lambda layers: dialogs.ask_files(
            layers.window, "Overlay vector files", dialogs.VECTOR_FILES, layers.add_overlays
        ),
        when=viewing,
    ),
    Action(
        "clear_overlays",
        "Remove vector overlays",
        "Take your vector files off the view",
        run=lambda layers: layers.clear_overlays(),
        when=viewing,
    ),
]

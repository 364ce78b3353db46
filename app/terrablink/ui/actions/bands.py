"""Which bands show, and how they are stretched."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.ui.actions.declaration import Action, Entry, Submenu, viewing
from terrablink.ui.desk import AppContext
from terrablink.ui.viewer import display_panel


def _fill_presets(desk: AppContext, menu: QMenu) -> None:
    for name in display_panel.band_presets(desk.display):
        menu.addAction(name, partial(display_panel.use_preset, desk.display, name))


ENTRIES: list[Entry] = [
    Submenu("Bands", fill=_fill_presets),
    Action(
        "stretch_view",
        "Stretch to view",
        "Fit the stretch to what is on screen",
        run=lambda desk: display_panel.stretch_to_view(desk.viewport),
        when=viewing,
        key="A",
        icon="contrast-box",
    ),
    Action(
        "stretch_reset",
        "Reset stretch",
        "Fit the stretch to the whole scene again",
        run=lambda desk: display_panel.reset_stretch(desk.display),
        when=viewing,
        key="Shift+A",
        icon="restore",
    ),
]

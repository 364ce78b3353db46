"""The actions that choose the bands and their stretch."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.ui.actions import Action, MenuEntry, Submenu, viewing
from terrablink.ui.bands.controller import BandsController
from terrablink.ui.bands.display_panel import band_presets, reset_stretch, stretch_to_view, use_preset


def _fill_presets(bands: BandsController, menu: QMenu) -> None:
    for name in band_presets(bands.display):
        menu.addAction(name, partial(use_preset, bands.display, name))


ACTIONS: list[MenuEntry[BandsController]] = [
    Submenu("Bands", fill=_fill_presets),
    Action(
        "stretch_view",
        "Stretch to view",
        "Fit the stretch to what is on screen",
        run=lambda bands: stretch_to_view(bands.viewport),
        when=viewing,
        key="A",
        icon="contrast-box",
    ),
    Action(
        "stretch_reset",
        "Reset stretch",
        "Fit the stretch to the whole scene again",
        run=lambda bands: reset_stretch(bands.display),
        when=viewing,
        key="Shift+A",
        icon="restore",
    ),
]

"""The actions that choose the bands and their stretch."""

from functools import partial

from PySide6.QtWidgets import QMenu

from terrablink.ui.actions import Action, MenuEntry, Submenu, several_dates, viewing
from terrablink.ui.bands.choices import describe_index, reset_stretch, stretch_to_view
from terrablink.ui.bands.controller import BandsController


def _fill_presets(bands: BandsController, menu: QMenu) -> None:
    choices = bands.choices
    for name in choices.presets:
        menu.addAction(name, partial(choices.choose, name))
    menu.addSeparator()
    for name in choices.indexes:
        menu.addAction(describe_index(name), partial(choices.choose, name))


ACTIONS: list[MenuEntry[BandsController]] = [
    Submenu("Bands", fill=_fill_presets),
    Action(
        "formula",
        "Band formula",
        "Type a formula of the bands, and see it in colour",
        run=lambda bands: bands.type_formula(),
        when=viewing,
        key="Shift+B",
    ),
    Action(
        "difference",
        "Difference",
        "Colour how the index, formula or band on view changed between two dates, as dNBR does",
        run=lambda bands: bands.display.compare("difference"),
        when=several_dates,
        key="Shift+V",
        checked=lambda bands: bands.display.shown.mode == "difference",
        icon="delta",
    ),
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

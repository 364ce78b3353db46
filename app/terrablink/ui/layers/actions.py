"""The actions of the layers and the basemap. Those on one layer take the one that is chosen in the list."""

from collections.abc import Callable
from functools import partial

from terrablink.ui.actions import Action, MenuEntry, viewing
from terrablink.ui.layers.basemap_choice import ask_basemap
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.layers.layer_list import Layer
from terrablink.ui.widgets import dialogs
from terrablink.view.vector_layer import VectorFile


def _can_move(by: int) -> Callable[[LayersController], bool]:
    def can_move(layers: LayersController) -> bool:
        listed = layers.list.layers
        return layers.chosen in listed and 0 <= listed.index(layers.chosen) + by < len(listed)

    return can_move


def _move(by: int, layers: LayersController, layer: Layer) -> None:
    layers.list.move(layer, layers.list.layers.index(layer) + by)


def _on_chosen(run: Callable[[LayersController, Layer], None]) -> Callable[[LayersController], None]:
    return lambda layers: run(layers, layers.chosen) if layers.chosen else None


def _ask_basemap(layers: LayersController) -> None:
    ask_basemap(layers.window, layers.basemap)
    layers.panel_wanted.emit(layers.panel)


ACTIONS: list[MenuEntry[LayersController]] = [
    Action(
        "add_layer",
        "Add layer…",
        "Lay your own vector or raster files over the imagery",
        run=lambda layers: dialogs.ask_files(layers.window, "Add layers", dialogs.LAYER_FILES, layers.list.add),
        when=viewing,
    ),
    Action(
        "zoom_to_layer",
        "Zoom to layer",
        "Show all of the chosen layer",
        run=_on_chosen(LayersController.zoom_to),
        when=lambda layers: bool(layers.chosen and layers.chosen.file),
        icon="fit-to-screen-outline",
    ),
    Action(
        "layer_attributes",
        "Attribute table",
        "List the chosen layer's features with their attributes, and go to any of them",
        run=_on_chosen(LayersController.show_table),
        when=lambda layers: bool(layers.chosen and isinstance(layers.chosen.file, VectorFile)),
        icon="table",
    ),
    Action(
        "raise_layer",
        "Move layer up",
        "Draw the chosen layer over the one above it",
        run=_on_chosen(partial(_move, -1)),
        when=_can_move(-1),
        icon="arrow-up",
    ),
    Action(
        "lower_layer",
        "Move layer down",
        "Draw the chosen layer under the one below it",
        run=_on_chosen(partial(_move, 1)),
        when=_can_move(1),
        icon="arrow-down",
    ),
    Action(
        "remove_layer",
        "Remove layer",
        "Take the chosen layer off the list. Its file stays as it is",
        run=_on_chosen(lambda layers, layer: layers.list.remove(layer)),
        when=lambda layers: layers.chosen is not None,
        icon="close",
    ),
    Action(
        "set_basemap",
        "Basemap…",
        "Show a map from a server of XYZ tiles round the imagery",
        run=_ask_basemap,
        when=viewing,
        icon="pencil-outline",
    ),
    Action(
        "remove_basemap",
        "Remove basemap",
        "Take the basemap away, and forget its address",
        run=lambda layers: layers.basemap.remove(),
        when=lambda layers: layers.basemap.basemap is not None,
        icon="close",
    ),
]

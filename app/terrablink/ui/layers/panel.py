"""The Layers tab: the list, the chosen layer's style, the values at a clicked place, and the basemap."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QModelIndex, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction, QColor, QIcon
from PySide6.QtWidgets import (
    QAbstractItemView,
    QColorDialog,
    QComboBox,
    QFormLayout,
    QListWidget,
    QListWidgetItem,
    QSlider,
    QWidget,
)

from terrablink.ui.layers.attributes import LayerValues
from terrablink.ui.layers.basemap_choice import BasemapChoice
from terrablink.ui.layers.layer_list import Layer, LayerList
from terrablink.ui.layers.legend import LayerLegend
from terrablink.ui.widgets import controls, dialogs, theme
from terrablink.view.raster_layer import GREY, RasterFile, RasterTiles
from terrablink.view.vector_layer import COLOURS, VectorFile

_LIST_ACTIONS = ("zoom_to_layer", "layer_attributes", "raise_layer", "lower_layer", "remove_layer")
_SHAPE_ICONS = ("scatter-plot", "vector-polyline", "vector-square")
_RAMPS = {"": "Colour ramp", GREY: "Black to white"}
_INVITATION = "Lay your own points, lines, polygons and rasters over the imagery."
_MAX_LISTED_ROWS = 8
_MIN_OPACITY_PERCENT = 5
_TITLE_PX = 58
_SECTION_GAP_PX = 18
_MAX_VALUE_LETTERS = 300
_MAX_VALUES = 60


class LayersPanel(QWidget):
    def __init__(self, layers: LayerList, basemap: BasemapChoice, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._layers = layers
        self.list = LayerListView(layers)
        self.style_form = StyleForm(layers, self.list)
        self.basemap = BasemapSection(basemap, actions)
        self.values = ValuesSection()
        self._invitation = controls.make_label(_INVITATION, "quiet", wrap=True)
        self._buttons = [controls.make_tool_button(actions[name]) for name in _LIST_ACTIONS]
        add = controls.make_action_button(actions["add_layer"], "Add layer…")
        top = controls.make_row(add, None, *self._buttons)
        top.setSpacing(2)
        own = controls.make_column(top, self._invitation, self.list, self.style_form)
        own.setSpacing(8)
        column = controls.make_column(own, self.values, self.basemap)
        column.setContentsMargins(10, 10, 0, 10)
        column.setSpacing(_SECTION_GAP_PX)
        column.addStretch(1)
        self.setLayout(column)
        layers.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        has_layers = bool(self._layers.layers)
        self._invitation.setVisible(not has_layers)
        for widget in (self.list, *self._buttons):
            widget.setVisible(has_layers)


class LayerListView(QListWidget):
    """The top row is drawn over the others. A tick shows a layer, and a drag moves it."""

    chosen_changed = Signal()

    def __init__(self, layers: LayerList) -> None:
        super().__init__()
        self._layers = layers
        self.chosen: Layer | None = None
        self.setProperty("role", "roomy")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setDragDropMode(QAbstractItemView.DragDropMode.InternalMove)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        layers.changed.connect(self._show)
        layers.added.connect(self.choose)
        self.itemChanged.connect(self._tick)
        self.itemPressed.connect(lambda item: self.choose(layers.layers[self.row(item)]))
        self.model().rowsMoved.connect(self._follow_drag)

    def choose(self, layer: Layer | None) -> None:
        self.chosen = layer
        self.setCurrentRow(self._layers.layers.index(layer) if layer else -1)
        self.chosen_changed.emit()

    def _tick(self, item: QListWidgetItem) -> None:
        self._layers.restyle(self._layers.layers[self.row(item)], visible=item.checkState() == Qt.CheckState.Checked)

    def _follow_drag(self, parent: QModelIndex, start: int, end: int, destination: QModelIndex, row: int) -> None:
        self._layers.move(self._layers.layers[start], row - (row > start))

    def _show(self) -> None:
        layers = self._layers.layers
        with QSignalBlocker(self):
            while self.count() > len(layers):
                self.takeItem(0)
            for row, layer in enumerate(layers):
                item = self.item(row) or QListWidgetItem(self)
                item.setText(layer.name)
                item.setToolTip(controls.escape_tooltip(layer.settings.path))
                item.setIcon(_choose_icon(layer))
                item.setForeground(theme.TEXT if layer.file else theme.QUIET)
                item.setCheckState(Qt.CheckState.Checked if layer.settings.visible else Qt.CheckState.Unchecked)
        self.setFixedHeight(min(len(layers), _MAX_LISTED_ROWS) * self.sizeHintForRow(0) + 2 * self.frameWidth())
        self.choose(self.chosen if self.chosen in layers else next(iter(layers), None))


def _choose_icon(layer: Layer) -> QIcon:
    if layer.problem:
        return theme.make_tinted_icon("alert-outline", theme.PROBLEM.name())
    name = _SHAPE_ICONS[layer.file.dimension] if isinstance(layer.file, VectorFile) else "checkerboard"
    has_one_colour = layer.file and layer.settings.colour not in _RAMPS and not layer.settings.colour_field
    return theme.make_tinted_icon(name, layer.settings.colour if has_one_colour else theme.QUIET.name())


def _make_form(owner: QWidget) -> QFormLayout:
    form = QFormLayout(owner)
    form.setContentsMargins(0, 0, 0, 0)
    form.setVerticalSpacing(8)
    return form


def _add_row(form: QFormLayout, title: str, field: QWidget) -> None:
    """Titles have one width, so that the fields of all the sections line up."""
    form.addRow(controls.configure(controls.make_label(title, "quiet"), minimumWidth=_TITLE_PX), field)


def _make_opacity_slider(on_move: Callable[[float], object]) -> QSlider:
    slider = QSlider(Qt.Orientation.Horizontal)
    slider.setRange(_MIN_OPACITY_PERCENT, 100)
    slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    slider.valueChanged.connect(lambda percent: on_move(percent / 100))
    return slider


def _show_opacity(slider: QSlider, opacity: float) -> None:
    with QSignalBlocker(slider):
        slider.setValue(round(100 * opacity))
    slider.setToolTip(f"{opacity:.0%}")


def _offer(box: QComboBox, choices: Mapping[Any, str], chosen: object) -> None:
    box.clear()
    for value, text in choices.items():
        box.addItem(text, value)
    box.setCurrentIndex(max(box.findData(chosen), 0))


class StyleForm(QWidget):
    """The chosen layer's style. It shows only what applies to that layer."""

    def __init__(self, layers: LayerList, view: LayerListView) -> None:
        super().__init__()
        self._layers = layers
        self._view = view
        self.note = controls.make_label(role="quiet", wrap=True)
        self.problem = controls.make_label(role="problem", wrap=True)
        self.locate = controls.make_button("Find the file…", "Give this layer its file again", self._ask_for_file)
        self.opacity = _make_opacity_slider(lambda opacity: self._restyle(opacity=opacity))
        self.colour = controls.make_combo_box("The layer's colour", self._pick_colour)
        self.colour_field = self._make_chooser("Give each value of a field its own colour", "colour_field")
        self.labels = self._make_chooser("The field whose values are written beside the features", "label_field")
        self.band = self._make_chooser("The band to show", "band")
        self.filled = controls.make_check_box("Fill polygons", "", lambda filled: self._restyle(filled=filled))
        self.legend = LayerLegend()
        self._form = form = _make_form(self)
        form.addRow(self.problem)
        form.addRow(controls.make_row(self.locate, None))
        fields = self.opacity, self.band, self.colour, self.colour_field, self.labels, self.filled
        for title, field in zip(("Opacity", "Band", "Colour", "Colour by", "Labels", ""), fields, strict=True):
            _add_row(form, title, field)
        _add_row(form, "", self.legend)
        form.addRow(self.note)
        view.chosen_changed.connect(self._show)
        self._show()

    def _make_chooser(self, tooltip: str, setting: str) -> QComboBox:
        box = controls.make_combo_box(tooltip, lambda at: self._restyle(**{setting: box.itemData(at)}))
        return box

    def _restyle(self, **changes: object) -> None:
        if self._view.chosen:
            self._layers.restyle(self._view.chosen, **changes)

    def _ask_for_file(self) -> None:
        if layer := self._view.chosen:
            locate = partial(self._layers.locate, layer)
            dialogs.ask_file(self.window(), f"The file of {layer.name}", dialogs.LAYER_FILES, locate)

    def _pick_colour(self, at: int) -> None:
        if (colour := self.colour.itemData(at)) is not None:
            self._restyle(colour=colour)
        elif layer := self._view.chosen:
            dialog = QColorDialog(QColor(layer.settings.colour or Qt.GlobalColor.white), self.window())
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.colorSelected.connect(lambda chosen: self._layers.restyle(layer, colour=chosen.name()))
            dialog.open()
            self._show()

    def _show(self) -> None:
        layer = self._view.chosen
        self.setVisible(layer is not None)
        if not layer:
            return
        file, settings, source = layer.file, layer.settings, layer.source
        vector = file if isinstance(file, VectorFile) else None
        bands = file.band_names if isinstance(file, RasterFile) else {}
        has_ramp = isinstance(source, RasterTiles) and source.has_ramp
        self.problem.setText(layer.problem)
        self.note.setText(" ".join(layer.notes))
        _show_opacity(self.opacity, settings.opacity)
        self._offer_colours(settings.colour, has_ramp=has_ramp)
        if vector:
            for box, fields, chosen in (
                (self.colour_field, vector.category_fields, settings.colour_field),
                (self.labels, vector.features.fields, settings.label_field),
            ):
                _offer(box, {"": "None", **{field: field for field in fields}}, chosen)
        if isinstance(file, RasterFile):
            _offer(self.band, {**({0: "Colour picture"} if file.colour_bands else {}), **bands}, settings.band)
        self.legend.show_layer(layer)
        self.filled.setChecked(settings.filled)
        self.locate.setVisible(bool(layer.problem))
        for field, applies in {
            self.problem: layer.problem,
            self.opacity: file,
            self.band: len(bands) > 1,
            self.colour: has_ramp or (vector and not settings.colour_field),
            self.colour_field: vector and vector.category_fields,
            self.labels: vector and vector.features.fields,
            self.filled: vector and vector.dimension == 2,
            self.legend: self.legend.entries,
            self.note: layer.notes,
        }.items():
            self._form.setRowVisible(field, bool(applies))

    def _offer_colours(self, chosen: str, *, has_ramp: bool) -> None:
        names = (_RAMPS if has_ramp else {}) | COLOURS
        _offer(self.colour, {**names, chosen: names.get(chosen, chosen), None: "Other…"}, chosen)
        for at in range(self.colour.count()):
            if colour := self.colour.itemData(at):
                self.colour.setItemIcon(at, controls.make_swatch(colour))


class BasemapSection(QWidget):
    def __init__(self, choice: BasemapChoice, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._choice = choice
        self.add = controls.make_action_button(actions["set_basemap"], "Add basemap…")
        self.visible = controls.make_check_box("Basemap", "", lambda visible: choice.restyle(visible=visible))
        self._buttons = [controls.make_tool_button(actions[name]) for name in ("set_basemap", "remove_basemap")]
        self.problem = controls.make_label(role="problem", wrap=True)
        self.retry = controls.make_button("Try again", "Ask the server again", choice.retry)
        self.opacity = _make_opacity_slider(choice.set_opacity)
        self.over = controls.make_check_box("Over the imagery", "", lambda over: choice.restyle(over_imagery=over))
        top = controls.make_row(self.add, self.visible, None, *self._buttons)
        top.setSpacing(2)
        self._form = form = _make_form(self)
        form.addRow(top)
        form.addRow(self.problem)
        form.addRow(controls.make_row(self.retry, None))
        _add_row(form, "Opacity", self.opacity)
        _add_row(form, "", self.over)
        choice.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        choice = self._choice
        self.add.setVisible(not choice.basemap)
        for widget in (self.visible, *self._buttons):
            widget.setVisible(bool(choice.basemap))
        self.visible.setChecked(choice.settings.visible)
        self.over.setChecked(choice.settings.over_imagery)
        _show_opacity(self.opacity, choice.settings.opacity)
        self.problem.setText(choice.problem)
        self._form.setRowVisible(self.problem, bool(choice.problem))
        self.retry.setVisible(bool(choice.problem) and choice.is_on_earth)
        for field in (self.opacity, self.over):
            self._form.setRowVisible(field, choice.shown is not None)


class ValuesSection(QWidget):
    """The fields of the features, and the values of the rasters, at the clicked place."""

    def __init__(self) -> None:
        super().__init__()
        self._form = _make_form(self)
        self._form.setVerticalSpacing(3)
        self.hide()

    def show_values(self, found: Sequence[LayerValues]) -> None:
        while self._form.rowCount():
            self._form.removeRow(0)
        for layer in found:
            heading = controls.make_label(layer.name, "heading", wrap=True)
            heading.setContentsMargins(0, 8 * bool(self._form.rowCount()), 0, 0)
            self._form.addRow(heading)
            for field, value in list(layer.values.items())[:_MAX_VALUES]:
                text = controls.make_label(value[:_MAX_VALUE_LETTERS], wrap=True)
                text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
                text.setFocusPolicy(Qt.FocusPolicy.NoFocus)
                _add_row(
                    self._form, self.fontMetrics().elidedText(field, Qt.TextElideMode.ElideRight, 2 * _TITLE_PX), text
                )
        self.setVisible(bool(found))

"""The Display tab: bands, indexes and formulas, their contrast, and what is laid over them."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QCheckBox, QSlider, QVBoxLayout, QWidget

from terrablink.errors import Error
from terrablink.imagery import band_roles, indexes
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.stretch import GAMMA
from terrablink.progress import Progress
from terrablink.ui.bands.choices import BandChoices, describe_index, restyle
from terrablink.ui.bands.formula_box import FormulaBox
from terrablink.ui.bands.histogram import NO_COUNTS, Counts, Histogram, count_values
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls
from terrablink.ui.workers import Worker
from terrablink.view.style import Style, band_names, choose_bands

_MATCHING = {"Same for all dates, if they agree": None, "Same for all dates": False, "Fitted to each date": True}
_ONE_BAND, _FORMULA = "One band", "Formula"
_OVERLAYS = {
    "heat": "Heat of the scores",
    "cloud_mask": "Cloud mask",
    "suspected_cloud": "Suspected cloud",
    "coverage": "Coverage",
    "hill_shading": "Hill shading",
}
_SECTION_GAP_PX = 20
_SLIDER_TITLE_PX, _SLIDER_NUMBER_PX = 68, 30


class DisplayPanel(QWidget):
    """Each control shows only while it has an effect."""

    def __init__(self, viewport: Viewport, choices: BandChoices, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._viewport = viewport
        self._choices = choices
        self._display = display = viewport.display
        self._counted: object = None
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self.preset = controls.make_combo_box("What to show", self._pick_preset)
        self.preset.setMaxVisibleItems(24)
        self.preset.setPlaceholderText("Own choice of bands")
        self.channels = [
            controls.make_combo_box(f"The band shown as {colour}", self._pick_channels, 3)
            for colour in band_roles.VISIBLE
        ]
        self.band = controls.make_combo_box("The band shown", self._pick_band)
        self.formula = FormulaBox(choices)
        self.difference = _make_check_box(actions["difference"], "Difference between two dates")
        self.histogram = Histogram(display)
        self.gamma = _Slider(
            "Gamma", "Above 1 lifts the shadows", 0.3, 2.5, lambda v: restyle(display, gamma=v * GAMMA)
        )
        self.matching = controls.make_combo_box(
            "Whether all dates share one stretch", lambda at: restyle(display, matched=list(_MATCHING.values())[at])
        )
        self.matching.addItems(list(_MATCHING))
        self.enhanced = controls.configure(QCheckBox("Stretch each band by itself"), focusPolicy=Qt.FocusPolicy.NoFocus)
        self.enhanced.setToolTip("More contrast, at the cost of true hues")
        self.enhanced.clicked.connect(lambda ticked: restyle(display, enhanced=ticked))
        self.threshold = _Slider("From score", "The lowest score that is coloured", 0.5, 15, self._set_threshold)
        self.relief = _Slider("Relief ×", "Vertical exaggeration", 0, 10, lambda v: display.set(exaggeration=v))
        self._lay_out(actions)
        choices.changed.connect(self._fill)
        self.formula.closed.connect(self._show)
        display.changed.connect(self._show)
        viewport.scene_loader.opened.connect(self._show)

    def _lay_out(self, actions: Mapping[str, QAction]) -> None:
        bands = self.preset, controls.make_row(*self.channels), self.band, self.formula, self.difference
        fitting = controls.make_action_row(actions, {"stretch_view": "Stretch to view", "stretch_reset": "Reset"})
        contrast = self.histogram, fitting, self.gamma, self.matching, self.enhanced
        heat, *masks, shading = (_make_check_box(actions[name], text) for name, text in _OVERLAYS.items())
        overlays = heat, self.threshold, *masks, shading, self.relief
        layout = QVBoxLayout(self)
        layout.setContentsMargins(12, 10, 0, 10)
        layout.setSpacing(0)
        for heading, parts in (("Bands", bands), ("Contrast", contrast), ("Overlays", overlays)):
            section = controls.make_column(controls.make_label(heading, "heading"), *parts)
            section.setSpacing(7)
            layout.addLayout(section)
            layout.addSpacing(_SECTION_GAP_PX)
        layout.addStretch()

    def _fill(self) -> None:
        choices = self._choices
        self.preset.clear()
        for name in choices.presets:
            self.preset.addItem(name, name)
        self.preset.insertSeparator(self.preset.count())
        for name in choices.indexes:
            self.preset.addItem(describe_index(name), name)
        for name in (_ONE_BAND, _FORMULA):
            self.preset.addItem(name, name)
        for box in (*self.channels, self.band):
            box.clear()
            box.addItems(choices.bands)
        self._show()

    def _pick_preset(self, at: int) -> None:
        name = self.preset.itemData(at)
        self.formula.is_open = False
        if name == _FORMULA:
            self.type_formula()
        elif name == _ONE_BAND:
            self._pick_band(self.band.currentIndex())
        else:
            self._choices.choose(name)

    def _pick_channels(self, _: int) -> None:
        restyle(self._display, channels=tuple(box.currentText() for box in self.channels), index="")

    def _pick_band(self, at: int) -> None:
        self._choices.choose(indexes.quote_band(self.band.itemText(at)))

    def _set_threshold(self, threshold: float) -> None:
        self._display.set(threshold=threshold, heat=True, mode="single")

    def type_formula(self) -> None:
        self.formula.show()
        self.formula.line.setFocus()
        self.formula.line.selectAll()
        self.formula.is_open = True
        self._show()

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _show(self) -> None:
        survey, shown = self._display.survey, self._display.shown
        if not (survey and self.isVisible()):
            return
        acquisition = survey.acquisitions[min(shown.date, len(survey.acquisitions) - 1)]
        self._show_bands(acquisition, shown.style)
        self._show_contrast(acquisition, shown.style)
        self.threshold.show_value(shown.threshold, visible=self._display.heat_visible and bool(self._display.project))
        self.relief.show_value(shown.exaggeration, visible=survey.dem is not None)
        self._count()

    def _show_bands(self, acquisition: Acquisition, style: Style) -> None:
        choices = self._choices
        band = next((name for name in choices.bands if indexes.quote_band(name) == style.index), None)
        if style.index:
            choice = style.index if style.index in choices.indexes else _ONE_BAND if band else _FORMULA
        else:
            choice = next((name for name, bands in choices.presets.items() if bands == style.channels), "")
        self.formula.follow(style.index)
        if self.formula.is_open:
            choice = _FORMULA
        self.preset.setCurrentIndex(self.preset.findData(choice) if choice else -1)
        names = band_names(acquisition)
        for box, at in zip(self.channels, choose_bands(acquisition, style), strict=True):
            box.setCurrentText(names[at])
            box.setVisible(not style.index and choice != _FORMULA and len(choices.bands) > 1)
        self.band.setCurrentText(band or self.band.currentText())
        self.band.setVisible(choice == _ONE_BAND)
        self.formula.setVisible(choice == _FORMULA or choice in choices.indexes)

    def _show_contrast(self, acquisition: Acquisition, style: Style) -> None:
        in_colour = not style.index and self._display.shown.mode != "difference"
        is_natural = band_roles.is_natural_colour(band_names(acquisition), choose_bands(acquisition, style))
        self.gamma.show_value(style.gamma / GAMMA, visible=in_colour)
        self.matching.setCurrentIndex(list(_MATCHING.values()).index(style.matched))
        self.matching.setVisible(in_colour and self._display.count > 1)
        self.enhanced.setChecked(style.enhanced)
        self.enhanced.setVisible(in_colour and is_natural)
        self.histogram.update()

    def _count(self) -> None:
        display, scene = self._display, self._viewport.scene
        if not (scene and self._viewport.has_imagery and self._viewport.survey is display.survey):
            return
        layer = display.layers()[0][0] if display.shown.mode == "difference" else display.layer(display.shown.date)
        style = layer.style
        dates = layer.acquisition, layer.earlier
        wanted = scene, dates, style.channels, style.index, style.matched, style.region, style.enhanced

        def count(_: Progress) -> Counts | str:
            try:
                return count_values(scene.textures, layer)
            except Error as error:
                if not style.index:
                    raise
                return str(error)

        if wanted != self._counted:
            self._counted = wanted
            self.worker.start(count, self._show_counts)

    def _show_counts(self, counts: Counts | str) -> None:
        if isinstance(counts, str):
            self.formula.say(counts, is_problem=True)
            self.histogram.show_counts(NO_COUNTS)
        else:
            self.histogram.show_counts(counts)


class _Slider(QWidget):
    """A title, a slider in tenths, and its number."""

    def __init__(self, title: str, tooltip: str, low: float, high: float, put: Callable[[float], None]) -> None:
        super().__init__()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(round(low * 10), round(high * 10))
        self.slider.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.slider.valueChanged.connect(lambda tenths: put(tenths / 10))
        label = controls.make_label(title)
        label.setMinimumWidth(_SLIDER_TITLE_PX)
        self._number = controls.configure(controls.make_label(role="quiet"), minimumWidth=_SLIDER_NUMBER_PX)
        self._number.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(controls.make_row(label, self.slider, self._number))
        self.setToolTip(tooltip)

    def show_value(self, value: float, *, visible: bool) -> None:
        self.slider.blockSignals(True)
        self.slider.setValue(round(value * 10))
        self.slider.blockSignals(False)
        self._number.setText(f"{value:.1f}")
        self.setVisible(visible)


def _make_check_box(action: QAction, text: str) -> QCheckBox:
    """It is ticked when the action is, and hidden while the action cannot run."""
    box = controls.configure(QCheckBox(text), focusPolicy=Qt.FocusPolicy.NoFocus)
    box.clicked.connect(action.trigger)
    box.clicked.connect(partial(_follow_action, box, action))
    action.changed.connect(partial(_follow_action, box, action))
    return box


def _follow_action(box: QCheckBox, action: QAction, *_: object) -> None:
    box.setChecked(action.isChecked())
    box.setToolTip(action.toolTip())
    box.setHidden(not action.isEnabled())

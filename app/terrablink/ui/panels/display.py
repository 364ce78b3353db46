"""Bands, stretch, heat and relief."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFormLayout, QSlider, QWidget

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.stage import Stage
from terrablink.ui.models.styles import presets, restyle, use_preset
from terrablink.ui.panels.histogram import EDGES, Histogram
from terrablink.ui.widgets import controls
from terrablink.view.style import band_names

_MATCHING = {"Locked across dates, if they agree": None, "Locked across dates": False, "Matched per date": True}


class DisplayPanel(QWidget):
    def __init__(self, stage: Stage, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._stage = stage
        self._display = display = stage.display
        self._counted: object = None
        self._sliders: list[tuple[QSlider, Callable[[], float], Callable[[float], None]]] = []
        self.lane = Worker(self)
        self.lane.failed.connect(stage.problem)
        self.histogram = Histogram(display)
        self.preset = controls.choice(
            "What to show as colour", lambda at: use_preset(display, self.preset.itemText(at))
        )
        self.preset.setPlaceholderText("Own choice")
        self.channels = [
            controls.choice(f"The band shown as {colour}", self._pick_channels, 3)
            for colour in ("red", "green", "blue")
        ]
        self.matching = controls.choice(
            "Whether all dates share one stretch", lambda at: restyle(display, matched=list(_MATCHING.values())[at])
        )
        self.matching.addItems(list(_MATCHING))
        self._form = form = QFormLayout(self)
        form.setContentsMargins(8, 8, 8, 4)
        form.addRow("Show", self.preset)
        form.addRow(controls.row(*self.channels))
        form.addRow(self.histogram)
        self._slider(
            "Gamma",
            "Above 1 lifts the shadows",
            0.4,
            3,
            lambda: display.shown.style.gamma,
            lambda v: restyle(display, gamma=v),
        )
        form.addRow(self.matching)

        def buttons(*names: str) -> None:
            form.addRow(controls.row(*(controls.tool_button(actions[name], with_text=True) for name in names), None))

        buttons("stretch_view", "stretch_reset")
        buttons("heat", "cloud_mask")
        self.threshold = self._slider(
            "Heat from",
            "The lowest score that is coloured",
            0.5,
            15,
            lambda: display.shown.threshold,
            lambda v: display.set(threshold=v, heat=True, mode="single"),
        )
        buttons("coverage", "hill_shading")
        self.relief = self._slider(
            "Relief ×",
            "Vertical exaggeration",
            0,
            10,
            lambda: display.shown.exaggeration,
            lambda v: display.set(exaggeration=v),
        )
        display.loaded.connect(self._fill)
        display.changed.connect(self._show)
        stage.scenery.opened.connect(self._show)

    def _slider(
        self, title: str, tooltip: str, low: float, high: float, get: Callable[[], float], put: Callable[[float], None]
    ) -> QSlider:
        slider = controls.configured(
            QSlider(Qt.Orientation.Horizontal),
            minimum=round(low * 10),
            maximum=round(high * 10),
            focusPolicy=Qt.FocusPolicy.NoFocus,
        )
        slider.setToolTip(tooltip)

        def moved(tenths: int) -> None:
            if tenths != round(get() * 10):
                put(tenths / 10)

        slider.valueChanged.connect(moved)
        number = controls.label(role="quiet")
        number.setFixedWidth(28)
        self._sliders.append((slider, get, lambda value: number.setText(f"{value:.1f}")))
        self._form.addRow(title, controls.row(slider, number))
        return slider

    def _fill(self) -> None:
        acquisitions = self._display.survey.acquisitions if self._display.survey else ()
        self.preset.clear()
        self.preset.addItems(list(presets(self._display)))
        for box in self.channels:
            box.clear()
            box.addItems(list(dict.fromkeys(name for acquisition in acquisitions for name in band_names(acquisition))))

    def _pick_channels(self, _: int) -> None:
        restyle(self._display, channels=tuple(box.currentText() for box in self.channels), index="")

    def showEvent(self, _: object) -> None:
        self._show()

    def _show(self) -> None:
        survey = self._display.survey
        shown = self._display.shown
        scene = self._stage.scene
        if not (survey and self.isVisible()):
            return
        style = shown.style
        acquisition = survey.acquisitions[shown.date]
        self.preset.setCurrentIndex(
            next((at for at, bands in enumerate(presets(self._display).values()) if bands == style.channels), -1)
        )
        names = band_names(acquisition)
        for box, band in zip(
            self.channels,
            band_roles.colour_bands(names, () if style.index else style.channels) or band_roles.colour_bands(names),
            strict=True,
        ):
            box.setCurrentText(names[band])
        self.matching.setCurrentIndex(list(_MATCHING.values()).index(style.matched))
        self.relief.setEnabled(survey.dem is not None)
        for slider, get, show in self._sliders:
            slider.setValue(round(get() * 10))
            show(get())
        self.histogram.update()
        wanted = scene, acquisition, style.channels, style.matched, style.region
        if scene and self._stage.has_imagery and wanted != self._counted:
            self._counted = wanted
            self.lane.start(lambda _: scene.textures.colourist.histogram(acquisition, style, EDGES), self._show_counts)

    def _show_counts(self, counts: Array) -> None:
        self.histogram.counts = counts
        self.histogram.update()

"""The Display tab: bands, stretch and histogram, heat threshold and relief."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QAction, QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QFormLayout, QSlider, QWidget

from terrablink.arrays import Array
from terrablink.imagery import band_roles
from terrablink.imagery.grid import Box
from terrablink.ui.models.display import Display
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls, theme
from terrablink.ui.widgets.painting import to_polygon
from terrablink.ui.workers import Worker
from terrablink.view.style import INDEXES, PRESETS, Style, band_names

_MATCHING = {"Locked across dates, if they agree": None, "Locked across dates": False, "Matched per date": True}

_BIN_EDGES = np.linspace(-0.25, 2.0, 91)
"""Of the bins, as fractions of the fitted range."""
_CHANNEL_COLOURS = "#ff6b6b", "#5fd068", "#5aa0ff"
_MIN_RANGE = 0.03

_SENTINEL_2_BAND_COUNTS = range(11, 14)
_SENTINEL_2_NEAR_INFRARED = 7
_MAX_MULTISPECTRAL_BANDS = 16
_STRETCH_REACH_PX = 256  # a view is sampled at the level where it reaches at most this far from its middle


class DisplayPanel(QWidget):
    def __init__(self, viewport: Viewport, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._viewport = viewport
        self._display = display = viewport.display
        self._counted: object = None
        self._sliders: list[tuple[QSlider, Callable[[], float], Callable[[float], None]]] = []
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self.histogram = Histogram(display)
        self.preset = controls.make_combo_box(
            "What to show as colour", lambda at: use_preset(display, self.preset.itemText(at))
        )
        self.preset.setPlaceholderText("Own choice")
        self.channels = [
            controls.make_combo_box(f"The band shown as {colour}", self._pick_channels, 3)
            for colour in ("red", "green", "blue")
        ]
        self.matching = controls.make_combo_box(
            "Whether all dates share one stretch", lambda at: restyle(display, matched=list(_MATCHING.values())[at])
        )
        self.matching.addItems(list(_MATCHING))
        self._form = form = QFormLayout(self)
        form.setContentsMargins(8, 8, 8, 4)
        form.addRow("Show", self.preset)
        form.addRow(controls.make_row(*self.channels))
        form.addRow(self.histogram)
        self._add_slider(
            "Gamma",
            "Above 1 lifts the shadows",
            0.4,
            3,
            lambda: display.shown.style.gamma,
            lambda v: restyle(display, gamma=v),
        )
        form.addRow(self.matching)

        def buttons(*names: str) -> None:
            form.addRow(
                controls.make_row(*(controls.make_tool_button(actions[name], with_text=True) for name in names), None)
            )

        buttons("stretch_view", "stretch_reset")
        buttons("heat", "cloud_mask")
        self.threshold = self._add_slider(
            "Heat from",
            "The lowest score that is coloured",
            0.5,
            15,
            lambda: display.shown.threshold,
            lambda v: display.set(threshold=v, heat=True, mode="single"),
        )
        buttons("coverage", "hill_shading")
        self.relief = self._add_slider(
            "Relief ×",
            "Vertical exaggeration",
            0,
            10,
            lambda: display.shown.exaggeration,
            lambda v: display.set(exaggeration=v),
        )
        display.survey_changed.connect(self._fill)
        display.changed.connect(self._show)
        viewport.scene_loader.opened.connect(self._show)

    def _add_slider(
        self, title: str, tooltip: str, low: float, high: float, get: Callable[[], float], put: Callable[[float], None]
    ) -> QSlider:
        slider = controls.configure(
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
        number = controls.make_label(role="quiet")
        number.setFixedWidth(28)
        self._sliders.append((slider, get, lambda value: number.setText(f"{value:.1f}")))
        self._form.addRow(title, controls.make_row(slider, number))
        return slider

    def _fill(self) -> None:
        acquisitions = self._display.survey.acquisitions if self._display.survey else ()
        self.preset.clear()
        self.preset.addItems(list(band_presets(self._display)))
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
        scene = self._viewport.scene
        if not (survey and self.isVisible()):
            return
        style = shown.style
        acquisition = survey.acquisitions[shown.date]
        presets = list(band_presets(self._display).values())
        self.preset.setCurrentIndex(presets.index(style.channels) if style.channels in presets else -1)
        names = band_names(acquisition)
        chosen = () if style.index else style.channels
        bands = band_roles.choose_colour_bands(names, chosen) or band_roles.choose_colour_bands(names)
        for box, band in zip(self.channels, bands, strict=True):
            box.setCurrentText(names[band])
        self.matching.setCurrentIndex(list(_MATCHING.values()).index(style.matched))
        self.relief.setEnabled(survey.dem is not None)
        for slider, get, show in self._sliders:
            slider.setValue(round(get() * 10))
            show(get())
        self.histogram.update()
        wanted = scene, acquisition, style.channels, style.matched, style.region
        if scene and self._viewport.has_imagery and wanted != self._counted:
            self._counted = wanted
            self.worker.start(
                lambda _: scene.textures.colour_mapper.histogram(acquisition, style, _BIN_EDGES), self._show_counts
            )

    def _show_counts(self, counts: Array) -> None:
        self.histogram.counts = counts
        self.histogram.update()


class Histogram(QWidget):
    """The histogram of the bands on show, on which black and white are set by dragging."""

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self._end = "black"
        self.counts: Array | None = None
        self.setFixedHeight(96)
        self.setToolTip("Drag the two lines to set black and white")

    def _x(self, share: Array | float) -> Array:
        return np.asarray((share - _BIN_EDGES[0]) / np.ptp(_BIN_EDGES) * self.width())

    def paintEvent(self, event: QPaintEvent) -> None:
        style = self._display.shown.style
        with QPainter(self) as painter:
            black, white = (float(self._x(end)) for end in (style.black, style.white))
            painter.fillRect(self.rect(), theme.PANEL.darker(130))
            painter.fillRect(QRectF(black, 0, white - black, self.height()), theme.RAISED)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.counts is not None:
                heights = np.sqrt(self.counts / max(self.counts.max(), 1)) * (self.height() - 6)
                xs = self._x((_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2)
                colours = _CHANNEL_COLOURS if len(heights) > 1 else (theme.TEXT.name(),)
                for row, colour in zip(heights, colours, strict=False):
                    painter.setPen(QPen(QColor(colour), 1))
                    painter.drawPolyline(to_polygon(np.c_[xs, self.height() - 1 - row]))
            for x in (black, white):
                painter.fillRect(QRectF(x - 1, 0, 2, self.height()), theme.TEXT)
                painter.fillRect(QRectF(x - 4, self.height() / 2 - 8, 8, 16), theme.TEXT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        style = self._display.shown.style
        self._end = "black" if event.position().x() < self._x((style.black + style.white) / 2) else "white"
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        style = self._display.shown.style
        share = float(np.interp(event.position().x(), [0, self.width()], _BIN_EDGES[[0, -1]]))
        if self._end == "black":
            restyle(self._display, black=min(share, style.white - _MIN_RANGE))
        else:
            restyle(self._display, white=max(share, style.black + _MIN_RANGE))


def restyle(display: Display, **changes: Any) -> None:
    display.set(style=replace(display.shown.style, **changes))


def band_presets(display: Display) -> dict[str, tuple[str, ...]]:
    """The band combinations and indexes that the dates' bands allow, by name."""
    names = [band_names(acquisition) for acquisition in display.survey.acquisitions] if display.survey else [[]]
    found = {name: bands for name, bands in (PRESETS | INDEXES).items() if any(set(bands) <= set(own) for own in names)}
    own = names[-1]
    unnamed = not set(own) & band_roles.ROLES.keys()
    if unnamed and len(own) >= 4:  # they usually run blue, green, red, near infrared
        red, green, _ = band_roles.choose_colour_bands(own)
        found["Colour infrared"] = own[_likely_near_infrared(len(own), red)], own[red], own[green]
    return {"Natural colour": PRESETS["Natural colour"]} | found


def _likely_near_infrared(band_count: int, red: int) -> int:
    if band_count in _SENTINEL_2_BAND_COUNTS:
        return _SENTINEL_2_NEAR_INFRARED
    return red + 1 if band_count <= _MAX_MULTISPECTRAL_BANDS else -band_count // 4


def use_preset(display: Display, name: str) -> None:
    if channels := band_presets(display).get(name):
        restyle(display, channels=channels, index=name if name in INDEXES else "", black=0.0, white=1.0)


def stretch_to_view(viewport: Viewport) -> None:
    """Fit the stretch to the ground that is on screen."""
    if not (scene := viewport.scene):
        return
    reach_px = np.array(viewport.camera.size) / 2 / viewport.camera.zoom(scene.terrain)
    level = int(np.clip(np.ceil(np.log2(reach_px.max() / _STRETCH_REACH_PX)), 0, scene.root.level))
    centre = scene.terrain.to_pixel(np.array(viewport.camera.target))
    left, top = ((centre - reach_px) / 2**level).astype(int).tolist()
    right, bottom = ((centre + reach_px) / 2**level).astype(int).tolist()
    box = Box(top, left, bottom + 1, right + 1).intersect(scene.terrain.grid.coarsen(2**level).box)
    if not box.is_empty:
        restyle(viewport.display, region=(box, level), black=0.0, white=1.0)


def reset_stretch(display: Display) -> None:
    display.set(style=Style(display.shown.style.channels, display.shown.style.index))

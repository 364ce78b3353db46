"""The time slider, with a tick on each real date, and the playback controls."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QAction, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSlider, QWidget

from terrablink.arrays import Array
from terrablink.ui.models.display import RATES, Display
from terrablink.ui.widgets import controls, painting, theme
from terrablink.ui.widgets.theme import ACCENT, LINE, QUIET, TEXT

_INSET = 14
_TRACK_Y = 13
_MAX_TITLES = 8


class TimeSlider(QWidget):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self._moving_other = False
        self.setMinimumSize(120, 40)
        self.setToolTip(
            "Click or drag to a date (Left, Right). Right-click, or drag the ring, to set the date compared with."
        )
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        display.changed.connect(self.update)

    def ticks(self) -> Array:
        """Each date's x: by time if all are dated, else evenly."""
        acquisitions = self._display.survey.acquisitions if self._display.survey else ()
        times = np.array([acquisition.when.timestamp() for acquisition in acquisitions if acquisition.when])
        if len(times) < len(acquisitions) or len(set(times)) < len(times):
            times = np.arange(len(acquisitions), dtype=float)
        shares = (times - times[0]) / np.ptp(times) if len(times) > 1 else times * 0 + 0.5
        return _INSET + shares * (self.width() - 2 * _INSET)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (survey := self._display.survey):
            return
        ticks = self.ticks().tolist()
        shown = self._display.shown
        with QPainter(self) as painter:
            painter.fillRect(QRectF(_INSET, _TRACK_Y - 1, self.width() - 2 * _INSET, 2), LINE.lighter(130))
            for x in ticks:
                painter.fillRect(QRectF(x - 0.5, _TRACK_Y - 4, 1, 8), QUIET)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            comparing = shown.mode != "single"
            labels = painting.LabelPlacer(self.width(), gap_px=10)
            chosen = [shown.date, shown.other] if comparing else [shown.date]
            spread = range(0, len(ticks), 1 + len(ticks) // _MAX_TITLES)
            for at in dict.fromkeys([*chosen, 0, len(ticks) - 1, *spread]):  # the first to be placed win the room
                title = painter.fontMetrics().elidedText(
                    survey.acquisitions[at].title, Qt.TextElideMode.ElideMiddle, 150
                )
                width = painter.fontMetrics().horizontalAdvance(title) + 2
                if place := labels.place(ticks[at], _TRACK_Y + 9, width, 16):
                    painting.paint_text(painter, place, title, TEXT if at == shown.date else QUIET)
            painter.setPen(QPen(ACCENT, 2))
            for at in reversed(chosen):
                painter.setBrush(ACCENT if at == shown.date else theme.PANEL)
                painter.drawEllipse(QPointF(ticks[at], _TRACK_Y), 5.5, 5.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._display.count:
            shown = self._display.shown
            away = abs(self.ticks() - event.position().x())
            on_ring = shown.mode != "single" and away[shown.other] < min(8, away[shown.date])
            self._moving_other = on_ring or event.button() == Qt.MouseButton.RightButton
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        display = self._display
        if display.count:
            nearest = int(abs(self.ticks() - event.position().x()).argmin())
            shown = display.shown
            if not self._moving_other:
                display.go_to(nearest)
            elif nearest != shown.date:
                display.set(other=nearest, mode=shown.cue_mode if shown.mode == "single" else shown.mode)


class Timeline(QWidget):
    def __init__(self, display: Display, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._display = display
        self.slider = TimeSlider(display)
        self._rate = controls.make_combo_box(
            "Dates a second, in playback and flicker ([ and ])", lambda at: display.set(rate=RATES[at]), 2
        )
        self._rate.addItems([f"{rate:g}/s" for rate in RATES])
        self._blend = controls.configure(
            QSlider(Qt.Orientation.Horizontal), maximum=100, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self._blend.setFixedWidth(90)
        self._blend.setToolTip("From the earlier date to the later")
        self._blend.valueChanged.connect(self._blended)
        buttons = [controls.make_tool_button(actions[name]) for name in ("previous_date", "play", "next_date", "loop")]
        layout = controls.make_row(*buttons, self._rate, self._blend)
        layout.addWidget(self.slider, 1)
        layout.setContentsMargins(6, 2, 6, 0)
        layout.setSpacing(3)
        self.setLayout(layout)
        display.changed.connect(self._show)
        self._show()

    def _blended(self, percent: int) -> None:
        if self._blend.isVisible():
            self._display.set(divider=percent / 100)

    def _show(self) -> None:
        shown = self._display.shown
        self._rate.setCurrentIndex(int(abs(np.array(RATES) - shown.rate).argmin()))
        self._blend.setValue(round(shown.divider * 100))
        self._blend.setVisible(shown.mode == "blend")

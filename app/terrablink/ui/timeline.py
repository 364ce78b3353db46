"""The time slider, with a tick on each real date, and the playback controls."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QAction, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSlider, QWidget

from terrablink.arrays import Array
from terrablink.ui import widgets
from terrablink.ui.display import Display
from terrablink.ui.widgets import ACCENT, LINE, QUIET, TEXT

RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
_INSET, _TRACK_Y = 14, 13


class TimeSlider(QWidget):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display, self._moving_other = display, False
        self.setMinimumSize(120, 40)
        self.setToolTip(
            "Click or drag to a date (Left, Right). Right-click, or drag the ring, to set the date compared with."
        )
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        display.changed.connect(self.update)

    def ticks(self) -> Array:
        """Each date's x: by time if all are dated, else evenly."""
        frames = self._display.survey.frames if self._display.survey else ()
        times = np.array([frame.when.timestamp() for frame in frames if frame.when])
        if len(times) < len(frames) or len(set(times)) < len(times):
            times = np.arange(len(frames), dtype=float)
        shares = (times - times[0]) / np.ptp(times) if len(times) > 1 else times * 0 + 0.5
        return _INSET + shares * (self.width() - 2 * _INSET)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (survey := self._display.survey):
            return
        ticks, shown = self.ticks().tolist(), self._display.shown
        with QPainter(self) as painter:
            painter.fillRect(QRectF(_INSET, _TRACK_Y - 1, self.width() - 2 * _INSET, 2), LINE.lighter(130))
            for x in ticks:
                painter.fillRect(QRectF(x - 0.5, _TRACK_Y - 4, 1, 8), QUIET)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            comparing = shown.mode != "single"
            taken: list[QRectF] = []
            for at in dict.fromkeys(
                [
                    shown.date,
                    *([shown.other] * comparing),
                    0,
                    len(ticks) - 1,
                    *range(0, len(ticks), 1 + len(ticks) // 8),
                ]
            ):
                title = painter.fontMetrics().elidedText(survey.frames[at].title, Qt.TextElideMode.ElideMiddle, 150)
                width = painter.fontMetrics().horizontalAdvance(title) + 2
                place = QRectF(min(max(ticks[at] - width / 2, 0), self.width() - width), _TRACK_Y + 9, width, 16)
                if not any(place.adjusted(-10, 0, 10, 0).intersects(other) for other in taken):
                    taken.append(place)
                    widgets.paint_text(painter, place, title, TEXT if at == shown.date else QUIET)
            painter.setPen(QPen(ACCENT, 2))
            for at, fill in [(shown.other, widgets.PANEL)] * comparing + [(shown.date, ACCENT)]:
                painter.setBrush(fill)
                painter.drawEllipse(QPointF(ticks[at], _TRACK_Y), 5.5, 5.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._display.count:
            shown, away = self._display.shown, abs(self.ticks() - event.position().x())
            on_ring = shown.mode != "single" and away[shown.other] < min(8, away[shown.date])
            self._moving_other = on_ring or event.button() == Qt.MouseButton.RightButton
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if display := self._display.count and self._display:
            nearest, shown = int(abs(self.ticks() - event.position().x()).argmin()), display.shown
            if not self._moving_other:
                display.go_to(nearest)
            elif nearest != shown.date:
                display.set(other=nearest, mode=shown.cue_mode if shown.mode == "single" else shown.mode)


class Timeline(QWidget):
    def __init__(self, display: Display, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._display = display
        self.slider = TimeSlider(display)
        self._rate = widgets.choice(
            "Dates a second, in playback and flicker ([ and ])", lambda at: display.set(rate=RATES[at]), 2
        )
        self._rate.addItems([f"{rate:g}/s" for rate in RATES])
        self._blend = widgets.configured(
            QSlider(Qt.Orientation.Horizontal), maximum=100, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self._blend.setFixedWidth(90)
        self._blend.setToolTip("From the earlier date to the later")
        self._blend.valueChanged.connect(
            lambda value: display.set(divider=value / 100) if self._blend.isVisible() else None
        )
        buttons = [widgets.tool_button(actions[name]) for name in ("previous_date", "play", "next_date", "loop")]
        layout = widgets.row(*buttons, self._rate, self._blend)
        layout.addWidget(self.slider, 1)
        layout.setContentsMargins(6, 2, 6, 0)
        layout.setSpacing(3)
        self.setLayout(layout)
        display.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        shown = self._display.shown
        self._rate.setCurrentIndex(int(abs(np.array(RATES) - shown.rate).argmin()))
        self._blend.setValue(round(shown.divider * 100))
        self._blend.setVisible(shown.mode == "blend")

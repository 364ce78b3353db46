"""The histogram, on which black and white are set."""

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.models.display import Display
from terrablink.ui.models.styles import restyle
from terrablink.ui.widgets import colours
from terrablink.ui.widgets.painting import polygon_of

EDGES = np.linspace(-0.25, 2.0, 91)
"""Of the bins, as fractions of the fitted range."""
_MIN_RANGE = 0.03


class Histogram(QWidget):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display
        self._end = "black"
        self.counts: Array | None = None
        self.setFixedHeight(96)
        self.setToolTip("Drag the two lines to set black and white")

    def _x(self, share: Array | float) -> Array:
        return np.asarray((share - EDGES[0]) / np.ptp(EDGES) * self.width())

    def paintEvent(self, event: QPaintEvent) -> None:
        style = self._display.shown.style
        with QPainter(self) as painter:
            black, white = (float(self._x(end)) for end in (style.black, style.white))
            painter.fillRect(self.rect(), colours.PANEL.darker(130))
            painter.fillRect(QRectF(black, 0, white - black, self.height()), colours.RAISED)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.counts is not None:
                heights = np.sqrt(self.counts / max(self.counts.max(), 1)) * (self.height() - 6)
                for row, colour in zip(
                    heights, ("#ff6b6b", "#5fd068", "#5aa0ff") if len(heights) > 1 else ("#d7dce2",), strict=False
                ):
                    painter.setPen(QPen(QColor(colour), 1))
                    painter.drawPolyline(
                        polygon_of(np.c_[self._x((EDGES[1:] + EDGES[:-1]) / 2), self.height() - 1 - row])
                    )
            for x in (black, white):
                painter.fillRect(QRectF(x - 1, 0, 2, self.height()), colours.TEXT)
                painter.fillRect(QRectF(x - 4, self.height() / 2 - 8, 8, 16), colours.TEXT)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        style = self._display.shown.style
        self._end = "black" if event.position().x() < self._x((style.black + style.white) / 2) else "white"
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        style = self._display.shown.style
        share = float(np.interp(event.position().x(), [0, self.width()], EDGES[[0, -1]]))
        if self._end == "black":
            restyle(self._display, black=min(share, style.white - _MIN_RANGE))
        else:
            restyle(self._display, white=max(share, style.black + _MIN_RANGE))

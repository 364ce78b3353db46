"""A small line plot and a small chart of stacked bars.

They are drawn by hand because PySide6-Essentials has no charts, and two plots this simple are not worth the size and
the start-up time of Qt Charts or a plotting library.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.widgets.painting import LabelPlacer, paint_text, to_polygon
from terrablink.ui.widgets.theme import LINE, QUIET

_MAX_DOTTED_POINTS = 20
_TEXT_PX = 15
_FILLED_SHARE = 0.72
_MAX_BAR_PX = 44
_NAME_GAP_PX = 6
_MIN_NAME_PX = 70


@dataclass(frozen=True)
class PlotLine:
    name: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]


class _Axes(NamedTuple):
    area: QRectF
    origin: Array
    """The (x, y) at the area's lower left corner."""
    scale: Array

    def screen_x(self, x: float) -> float:
        return self.area.left() + (x - self.origin[0]) * self.scale[0]

    def to_screen(self, points: Array) -> Array:
        return (points - self.origin) * self.scale + [self.area.left(), self.area.bottom()]


class Plot(QWidget):
    """Lines under a title that doubles as their legend. Only the least and the greatest y are written."""

    def __init__(self, title: str, height: int) -> None:
        super().__init__()
        self._title = title
        self.lines: Sequence[PlotLine] = ()
        self._ticks: Sequence[tuple[float, str]] = ()
        self._rules: Sequence[float] = ()
        self.setFixedHeight(height)

    def plot(
        self, lines: Sequence[PlotLine], ticks: Sequence[tuple[float, str]] = (), rules: Sequence[float] = ()
    ) -> None:
        """`ticks` name places along x, as many as fit; `rules` are drawn upright."""
        self.lines = [line for line in lines if len(line.x)]
        self._ticks = ticks
        self._rules = rules
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            _use_small_font(painter)
            self._paint_legend(painter)
            if self.lines:
                axes = self._paint_y_axis(painter)
                self._paint_x_axis(painter, axes)
                self._paint_lines(painter, axes)

    def _paint_legend(self, painter: QPainter) -> None:
        left = 0.0
        for text, colour in [(self._title, QUIET), *((line.name, QColor(line.colour)) for line in self.lines)]:
            paint_text(painter, QRectF(left, 0, max(self.width() - left, 0), 16), text, colour)
            left += painter.fontMetrics().horizontalAdvance(text) + 9

    def _paint_y_axis(self, painter: QPainter) -> _Axes:
        """Write the greatest and the least value, and return the axes in the room that this leaves."""
        xs = np.concatenate([*(line.x for line in self.lines), [x for x, _ in self._ticks]])
        ys = np.concatenate([line.y for line in self.lines])
        ends = [f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}" for value in (ys.max(), ys.min())]
        margin = max(map(painter.fontMetrics().horizontalAdvance, ends)) + 6
        area = QRectF(margin, 22, self.width() - margin - 5, self.height() - 40)
        for text, y in zip(ends, (area.top(), area.bottom()), strict=True):
            paint_text(painter, QRectF(0, y - 8, margin, 16), text, QUIET)
            painter.fillRect(QRectF(area.left(), y, area.width(), 1), LINE)
        origin = np.array([xs.min(), ys.min()])
        scale = np.array([area.width() / (np.ptp(xs) or 1), -area.height() / (np.ptp(ys) or 1)])
        return _Axes(area, origin, scale)

    def _paint_x_axis(self, painter: QPainter, axes: _Axes) -> None:
        for x in self._rules:
            painter.fillRect(QRectF(axes.screen_x(x), axes.area.top(), 1, axes.area.height()), QUIET.darker(130))
        labels = LabelPlacer(self.width(), gap_px=4)
        for x, text in [*self._ticks[-1:], *self._ticks[:-1]]:  # the last tick is sure of its room
            width = painter.fontMetrics().horizontalAdvance(text) + 2
            if place := labels.place(axes.screen_x(x), axes.area.bottom() + 3, width, 14):
                paint_text(painter, place, text, QUIET)

    def _paint_lines(self, painter: QPainter, axes: _Axes) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for line in self.lines:
            points = to_polygon(axes.to_screen(np.c_[line.x, line.y]))
            painter.setPen(QPen(QColor(line.colour), 1))
            painter.drawPolyline(points)
            if len(line.x) <= _MAX_DOTTED_POINTS:
                painter.setPen(QPen(QColor(line.colour), 4, c=Qt.PenCapStyle.RoundCap))
                for point in points.toList():
                    painter.drawPoint(point)


class Bar(NamedTuple):
    name: str
    caption: str
    """Written above it, if there is room."""
    parts: Sequence[tuple[float, str]]
    """Amounts and their colours, from the bottom."""

    @property
    def amount(self) -> float:
        return sum(amount for amount, _ in self.parts)


class BarChart(QWidget):
    """Stacked bars, each named and captioned where there is room."""

    def __init__(self, height: int) -> None:
        super().__init__()
        self.bars: Sequence[Bar] = ()
        self.setFixedHeight(height)

    def plot(self, bars: Sequence[Bar]) -> None:
        self.bars = bars
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.bars:
            return
        floor = self.height() - _TEXT_PX - 1
        pitch = self.width() / len(self.bars)
        width = min(pitch * _FILLED_SHARE, _MAX_BAR_PX)
        scale = (floor - _TEXT_PX) / (max(bar.amount for bar in self.bars) or 1)
        with QPainter(self) as painter:
            _use_small_font(painter)
            painter.fillRect(QRectF(0, floor, self.width(), 1), LINE)
            labels = LabelPlacer(self.width(), gap_px=0)
            for at, bar in sorted(enumerate(self.bars), key=lambda pair: -pair[1].amount):  # the tall win the room
                middle = (at + 0.5) * pitch
                top = float(floor)
                for amount, colour in bar.parts:
                    top -= amount * scale
                    painter.fillRect(QRectF(middle - width / 2, top, width, amount * scale), QColor(colour))
                if self._write(painter, bar.name, middle, floor + 1, labels):
                    self._write(painter, bar.caption, middle, top - _TEXT_PX, labels)

    def _write(self, painter: QPainter, text: str, middle: float, top: float, labels: LabelPlacer) -> bool:
        """Write a label if there is room for it, and return whether there was."""
        metrics = painter.fontMetrics()
        room = max(self.width() // len(self.bars) - _NAME_GAP_PX, _MIN_NAME_PX)
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room)
        width = metrics.horizontalAdvance(text) + _NAME_GAP_PX
        place = labels.place(middle, top, width, _TEXT_PX)
        if place is None:
            return False
        painter.setPen(QUIET)
        painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)
        return True


def _use_small_font(painter: QPainter) -> None:
    font = painter.font()
    font.setPointSizeF(font.pointSizeF() - 1)
    painter.setFont(font)

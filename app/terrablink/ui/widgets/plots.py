"""A small line plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from terrablink.ui.widgets.painting import paint_text, to_polygon
from terrablink.ui.widgets.theme import LINE, QUIET


@dataclass(frozen=True)
class PlotLine:
    name: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]


class Plot(QWidget):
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
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() - 1)
            painter.setFont(font)
            metrics = painter.fontMetrics()
            left = 0.0
            for text, colour in [(self._title, QUIET), *((line.name, QColor(line.colour)) for line in self.lines)]:
                paint_text(painter, QRectF(left, 0, max(self.width() - left, 0), 16), text, colour)
                left += metrics.horizontalAdvance(text) + 9
            if not self.lines:
                return
            xs = np.concatenate([*(line.x for line in self.lines), [x for x, _ in self._ticks]])
            ys = np.concatenate([line.y for line in self.lines])
            ends = [f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}" for value in (ys.max(), ys.min())]
            margin = max(map(metrics.horizontalAdvance, ends)) + 6
            area = QRectF(margin, 22, self.width() - margin - 5, self.height() - 40)
            origin = np.array([xs.min(), ys.min()])
            scale = np.array([area.width() / (np.ptp(xs) or 1), -area.height() / (np.ptp(ys) or 1)])
            for text, y in zip(ends, (area.top(), area.bottom()), strict=True):
                paint_text(painter, QRectF(0, y - 8, margin, 16), text, QUIET)
                painter.fillRect(QRectF(area.left(), y, area.width(), 1), LINE)
            for x in self._rules:
                painter.fillRect(
                    QRectF(area.left() + (x - origin[0]) * scale[0], area.top(), 1, area.height()), QUIET.darker(130)
                )
            taken: list[QRectF] = []
            for x, text in [*self._ticks[-1:], *self._ticks[:-1]]:
                width = metrics.horizontalAdvance(text) + 2
                middle = area.left() + (x - origin[0]) * scale[0]
                place = QRectF(min(max(middle - width / 2, 0), self.width() - width), area.bottom() + 3, width, 14)
                if not any(place.adjusted(-4, 0, 4, 0).intersects(other) for other in taken):
                    taken.append(place)
                    paint_text(painter, place, text, QUIET)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for line in self.lines:
                points = to_polygon((np.c_[line.x, line.y] - origin) * scale + [area.left(), area.bottom()])
                painter.setPen(QPen(QColor(line.colour), 1))
                painter.drawPolyline(points)
                painter.setPen(QPen(QColor(line.colour), 4, c=Qt.PenCapStyle.RoundCap))
                for point in points.toList() if len(line.x) <= 20 else []:
                    painter.drawPoint(QPointF(point))


_TEXT_PX = 15
_FILLED_SHARE = 0.72
_MAX_BAR_PX = 44
_NAME_GAP_PX = 6
_MIN_NAME_PX = 70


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
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() - 1)
            painter.setFont(font)
            painter.fillRect(QRectF(0, floor, self.width(), 1), LINE)
            taken: list[QRectF] = []
            for at, bar in sorted(enumerate(self.bars), key=lambda pair: -pair[1].amount):  # the tall win the room
                middle = (at + 0.5) * pitch
                top = float(floor)
                for amount, colour in bar.parts:
                    top -= amount * scale
                    painter.fillRect(QRectF(middle - width / 2, top, width, amount * scale), QColor(colour))
                if self._write(painter, bar.name, middle, floor + 1, taken):
                    self._write(painter, bar.caption, middle, top - _TEXT_PX, taken)

    def _write(self, painter: QPainter, text: str, middle: float, top: float, taken: list[QRectF]) -> bool:
        """False if its place is taken."""
        metrics = painter.fontMetrics()
        room = max(self.width() // len(self.bars) - _NAME_GAP_PX, _MIN_NAME_PX)
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, room)
        width = metrics.horizontalAdvance(text) + _NAME_GAP_PX
        place = QRectF(min(max(middle - width / 2, 0), self.width() - width), top, width, _TEXT_PX)
        if any(place.intersects(other) for other in taken):
            return False
        taken.append(place)
        painter.setPen(QUIET)
        painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)
        return True

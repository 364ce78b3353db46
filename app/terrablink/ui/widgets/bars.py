"""A small chart of stacked bars."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from terrablink.ui.widgets.colours import LINE, QUIET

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

"""A line plot and a small chart of stacked bars.

They are drawn by hand because PySide6-Essentials has no charts, and two plots this simple are not worth the size and
the start-up time of Qt Charts or a plotting library.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.widgets.axes import Tick, choose_number_ticks, choose_time_ticks
from terrablink.ui.widgets.painting import LabelPlacer, paint_text, to_polygon
from terrablink.ui.widgets.theme import LINE, QUIET, RAISED, TEXT

_TEXT_PX = 15
_GAP_PX = 6
_X_STEP_PX, _Y_STEP_PX = 44, 22  # the least room between ticks
_MAX_TICKS = 9
_MIN_DOT_PITCH_PX = 5
_IMAGE_MARGIN_PX = 24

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


@dataclass(frozen=True)
class PlotData:
    """All that a plot shows."""

    lines: Sequence[PlotLine] = ()
    ticks: Sequence[tuple[float, str]] = ()
    """Places along x and their names, of which as many are written as fit. Without any, round ones are chosen."""
    rules: Sequence[float] = ()
    """Places along x that are marked with an upright line."""
    is_time: bool = False
    """Whether x is in `axes.to_seconds`."""
    x_names: Mapping[float, str] = field(default_factory=dict)
    """What the readout calls each x."""
    gaps: Sequence[float] = ()
    """Places along x that have no value, which get a ring on the axis."""
    gap_name: str = ""

    @property
    def xs(self) -> Array:
        return np.unique(np.concatenate([*(line.x for line in self.lines), self.gaps, [x for x, _ in self.ticks]]))


class _Inks(NamedTuple):
    text: QColor
    quiet: QColor
    grid: QColor
    darkening: int
    """Of the lines' own colours, in percent."""


_ON_SCREEN = _Inks(TEXT, QUIET, RAISED, 100)
_ON_PAPER = _Inks(QColor("#1c2128"), QColor("#57606a"), QColor("#e3e6ea"), 135)


class _Axes(NamedTuple):
    area: QRectF
    origin: Array
    """The (x, y) at the area's lower left corner."""
    scale: Array

    def to_screen(self, xs: Array | Sequence[float], ys: Array | Sequence[float]) -> Array:
        return (np.c_[xs, ys] - self.origin) * self.scale + [self.area.left(), self.area.bottom()]

    def screen_x(self, x: float) -> float:
        return float(self.area.left() + (x - self.origin[0]) * self.scale[0])


class Plot(QWidget):
    """Lines on round ticks, under a title and a legend. Pointing reads the values out."""

    clicked = Signal(float)
    """With the nearest x."""

    def __init__(self, title: str, height: int) -> None:
        super().__init__()
        self._title = title
        self.data = PlotData()
        self._axes: _Axes | None = None
        self._pointed_x: float | None = None
        self.setMinimumHeight(height)
        self.setMouseTracking(True)

    @property
    def lines(self) -> Sequence[PlotLine]:
        return self.data.lines

    def plot(
        self, lines: Sequence[PlotLine], ticks: Sequence[tuple[float, str]] = (), rules: Sequence[float] = ()
    ) -> None:
        self.show_data(PlotData([line for line in lines if len(line.x)], ticks, rules, x_names=dict(ticks)))

    def show_data(self, data: PlotData) -> None:
        self.data = data
        self._pointed_x = self._pointed_x if self._pointed_x in data.xs.tolist() else None
        self.update()

    def read_out(self) -> list[tuple[str, QColor]]:
        """The lines of text for the x that is pointed at."""
        if (x := self._pointed_x) is None:
            return []
        rows = [(self.data.x_names.get(x, f"{x:,.7g}"), TEXT)]
        for line in self.lines:
            values = (y for at, y in zip(line.x, line.y, strict=True) if at == x)
            rows += [(f"{line.name}  {value:.{5 if value > 1e3 else 3}g}", QColor(line.colour)) for value in values]
        return [*rows, (self.data.gap_name, QUIET)] if x in self.data.gaps else rows

    def render_image(self, title: str, size: QSizeF, density: float) -> QImage:
        """On white, for a page or a slide."""
        image = QImage((size * density).toSize(), QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(density)
        image.fill(Qt.GlobalColor.white)
        with QPainter(image) as painter:
            painter.setFont(self.font())
            inner = size - QSizeF(2 * _IMAGE_MARGIN_PX, 2 * _IMAGE_MARGIN_PX)
            painter.translate(_IMAGE_MARGIN_PX, _IMAGE_MARGIN_PX)
            _paint_plot(painter, inner, title, self.data, _ON_PAPER)
        return image

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            _use_small_font(painter)
            self._axes = _paint_plot(painter, QSizeF(self.size()), self._title, self.data, _ON_SCREEN)
            if self._axes and self._pointed_x is not None and (rows := self.read_out()):
                _paint_readout(painter, self._axes.area, self._axes.screen_x(self._pointed_x), rows)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if axes := self._axes:
            xs = self.data.xs.tolist()
            self._pointed_x = min(xs, key=lambda x: abs(axes.screen_x(x) - event.position().x()), default=None)
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if self._pointed_x is not None and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._pointed_x)

    def leaveEvent(self, event: QEvent) -> None:
        self._pointed_x = None
        self.update()


def _paint_plot(painter: QPainter, size: QSizeF, title: str, data: PlotData, inks: _Inks) -> _Axes | None:
    top = _paint_legend(painter, size.width(), title, data, inks) + _TEXT_PX / 2
    if not (data.lines or data.gaps):
        return None
    axes = _paint_y_axis(painter, QRectF(0, top, size.width(), size.height() - top - _TEXT_PX - _GAP_PX), data, inks)
    _paint_x_axis(painter, axes, size.width(), data, inks)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(inks.quiet, 1))
    for x in data.gaps:
        painter.drawEllipse(QPointF(axes.screen_x(x), axes.area.bottom()), 2.5, 2.5)
    for line in data.lines:
        colour = QColor(line.colour).darker(inks.darkening)
        points = to_polygon(axes.to_screen(line.x, line.y))
        painter.setPen(QPen(colour, 1.3))
        painter.drawPolyline(points)
        if len(line.x) * _MIN_DOT_PITCH_PX <= axes.area.width():
            painter.setPen(QPen(colour, 4, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(points)
    return axes


def _paint_legend(painter: QPainter, width: float, title: str, data: PlotData, inks: _Inks) -> float:
    """Paint the title and the lines' names, and return the height that they take."""
    named = data.lines if title or len(data.lines) > 1 else ()
    entries = [(title, inks.quiet), *((line.name, QColor(line.colour).darker(inks.darkening)) for line in named)]
    if data.gaps:
        entries.append((f"\N{WHITE CIRCLE} {data.gap_name}", inks.quiet))
    left = top = 0.0
    for text, colour in (entry for entry in entries if entry[0]):
        advance = painter.fontMetrics().horizontalAdvance(text)
        if left and left + advance >= width:
            left, top = 0, top + _TEXT_PX
        paint_text(painter, QRectF(left, top, width - left, _TEXT_PX), text, colour)
        left += advance + 1.5 * _GAP_PX
    return top + _TEXT_PX + _GAP_PX / 2 if left else 0


def _paint_y_axis(painter: QPainter, room: QRectF, data: PlotData, inks: _Inks) -> _Axes:
    """Write the ticks and rule the grid, and return the axes in the room that this leaves."""
    ys = np.concatenate([line.y for line in data.lines] or [[0.0]]).astype(float)
    steps = min(int(room.height() / _Y_STEP_PX), _MAX_TICKS)
    ticks = choose_number_ticks(ys.min(), ys.max(), steps, whole=_are_whole(ys))
    margin = max(painter.fontMetrics().horizontalAdvance(tick.text) for tick in ticks) + _GAP_PX
    area = room.adjusted(margin + _GAP_PX / 2, 0, -_GAP_PX, 0)
    xs = data.xs
    scale = np.array([area.width() / (np.ptp(xs) or 1), -area.height() / (ticks[-1].at - ticks[0].at)])
    axes = _Axes(area, np.array([xs[0], ticks[0].at]), scale)
    painter.setPen(inks.quiet)
    for tick in ticks:
        y = round(axes.to_screen([0], [tick.at])[0, 1])
        painter.fillRect(QRectF(area.left(), y, area.width(), 1), inks.grid)
        place = QRectF(0, y - _TEXT_PX / 2, margin - _GAP_PX, _TEXT_PX)
        painter.drawText(place, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, tick.text)
    return axes


def _paint_x_axis(painter: QPainter, axes: _Axes, width: float, data: PlotData, inks: _Inks) -> None:
    area = axes.area
    labels = LabelPlacer(width, gap_px=4)
    for x, text in _choose_x_ticks(data, min(int(area.width() / _X_STEP_PX), 2 * _MAX_TICKS)):
        text_width = min(painter.fontMetrics().horizontalAdvance(text) + 2, width / 2)
        if place := labels.place(axes.screen_x(x), area.bottom() + _GAP_PX, text_width, _TEXT_PX):
            paint_text(painter, place, text, inks.quiet)
            painter.fillRect(QRectF(round(axes.screen_x(x)), area.top(), 1, area.height() + 4), inks.grid)
    painter.setPen(QPen(inks.quiet, 1, Qt.PenStyle.DashLine))
    for x in map(axes.screen_x, data.rules):
        painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))


def _choose_x_ticks(data: PlotData, max_steps: int) -> Sequence[tuple[float, str] | Tick]:
    if data.ticks:
        return [data.ticks[-1], *data.ticks[:-1]]  # the last is sure of its room
    xs = data.xs
    if data.is_time:
        return choose_time_ticks(xs[0], xs[-1], max_steps)
    ticks = choose_number_ticks(xs[0], xs[-1], max_steps, whole=_are_whole(xs))
    return [tick for tick in ticks if xs[0] <= tick.at <= xs[-1]]


def _are_whole(values: Array) -> bool:
    return bool((values == values.round()).all())


def _paint_readout(painter: QPainter, area: QRectF, x: float, rows: list[tuple[str, QColor]]) -> None:
    """On the far side of the plot from the pointer, so that it hides nothing that is being read."""
    painter.fillRect(QRectF(x, area.top(), 1, area.height()), QUIET)
    widest = max(painter.fontMetrics().horizontalAdvance(text) for text, _ in rows) + 1
    box = QRectF(area.topLeft(), QSizeF(min(widest + 2 * _GAP_PX, area.width()), len(rows) * _TEXT_PX + _GAP_PX))
    if x < area.center().x():
        box.moveRight(area.right())
    painter.setPen(LINE)
    painter.setBrush(RAISED)
    painter.drawRoundedRect(box, 3, 3)
    for number, (text, colour) in enumerate(rows):
        top = box.top() + _GAP_PX / 2 + number * _TEXT_PX
        paint_text(painter, QRectF(box.left() + _GAP_PX, top, box.width() - 2 * _GAP_PX, _TEXT_PX), text, colour)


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

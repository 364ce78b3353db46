"""The dark plates that lie over the imagery: captions, the legend and the scale bar."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFontMetrics, QPainter, QPen

from terrablink.ui.models.legend import LegendEntry, Swatch
from terrablink.ui.widgets.painting import paint_text, to_image
from terrablink.ui.widgets.theme import QUIET, TEXT
from terrablink.view.style import Ramp

BACKDROP = QColor(24, 29, 35, 222)  # a little lighter than the ground round a scene, so that it shows there too
PADDING_PX = 10

_RADIUS_PX = 5
_LINE_PX = 19
_RAMP_PX = 7
_SWATCH_PX = 13
_SWATCH_TO_TEXT_PX = 21
_MIN_RAMP_WIDTH_PX = 130
_MAX_LEGEND_WIDTH_PX = 260
_HATCHES = {
    "hatch": Qt.BrushStyle.FDiagPattern,
    "back-hatch": Qt.BrushStyle.BDiagPattern,
    "cross-hatch": Qt.BrushStyle.DiagCrossPattern,
}

Phrase = tuple[str, QColor]


def paint_backdrop(painter: QPainter, place: QRectF) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(BACKDROP)
    painter.drawRoundedRect(place, _RADIUS_PX, _RADIUS_PX)


def paint_phrases(
    painter: QPainter, x: float, y: float, phrases: Sequence[Phrase], anchor: float, max_width: float
) -> QRectF:
    """Paint a line of phrases on one plate, and return its place. `anchor` is the share of it that lies left of x."""
    metrics = painter.fontMetrics()
    room = (max_width - PADDING_PX) / len(phrases) - PADDING_PX
    widths = [min(metrics.horizontalAdvance(text) + 1, room) for text, _ in phrases]
    width = sum(widths) + PADDING_PX * (len(phrases) + 1)
    place = QRectF(round(x - anchor * width), y, width, metrics.height() + 8)
    paint_backdrop(painter, place)
    left = place.left() + PADDING_PX
    for (text, colour), text_width in zip(phrases, widths, strict=True):
        paint_text(painter, QRectF(left, y, text_width, place.height()), text, colour)
        left += text_width + PADDING_PX
    return place


def paint_scale_bar(painter: QPainter, corner: QPointF, length_px: float, text: str) -> QRectF:
    """Paint it from its lower left corner, and return its place."""
    text_width = painter.fontMetrics().horizontalAdvance(text) + 1
    place = QRectF(0, 0, length_px + text_width + 3 * PADDING_PX, _LINE_PX + 5)
    place.moveBottomLeft(corner)
    paint_backdrop(painter, place)
    bar = QRectF(place.left() + PADDING_PX, place.center().y() - 2, length_px, 4)
    painter.fillRect(bar, QUIET)
    painter.fillRect(bar.adjusted(0, 0, -length_px / 2, 0), TEXT)
    paint_text(painter, place.adjusted(length_px + 2 * PADDING_PX, 0, 0, 0), text)
    return place


def paint_legend(painter: QPainter, corner: QPointF, entries: Sequence[LegendEntry], max_height: float) -> QRectF:
    """Paint it from its lower left corner, and return its place. Its last line counts entries that find no room."""
    entries = _fit_entries(entries, max_height - PADDING_PX)
    metrics = painter.fontMetrics()
    width = min(max(_measure_width(metrics, entry) for entry in entries) + 1, _MAX_LEGEND_WIDTH_PX)
    place = QRectF(0, 0, width + 2 * PADDING_PX, sum(map(measure_height, entries)) + PADDING_PX)
    place.moveBottomLeft(corner)
    paint_backdrop(painter, place)
    paint_entries(painter, place.topLeft() + QPointF(PADDING_PX, PADDING_PX / 2), width, entries)
    return place


def paint_entries(painter: QPainter, corner: QPointF, width: float, entries: Sequence[LegendEntry]) -> None:
    """Paint a legend's lines, from their upper left corner."""
    line = QRectF(corner.x(), corner.y(), width, _LINE_PX)
    for entry in entries:
        if isinstance(entry, Ramp):
            _paint_ramp(painter, line, entry)
        else:
            _paint_swatch(painter, line, entry)
        line.translate(0, measure_height(entry))


def _fit_entries(entries: Sequence[LegendEntry], room_px: float) -> Sequence[LegendEntry]:
    if sum(map(measure_height, entries)) <= room_px:
        return entries
    kept = list(entries)
    while kept and sum(map(measure_height, kept)) + _LINE_PX > room_px:
        kept.pop()
    return [*kept, Swatch(f"and {len(entries) - len(kept)} more")]


def measure_height(entry: LegendEntry) -> int:
    return 2 * _LINE_PX + _RAMP_PX if isinstance(entry, Ramp) else _LINE_PX


def _measure_width(metrics: QFontMetrics, entry: LegendEntry) -> int:
    if isinstance(entry, Ramp):
        values = metrics.horizontalAdvance(f"{entry.low}    {entry.middle}    {entry.high}")
        return max(metrics.horizontalAdvance(entry.title), values, _MIN_RAMP_WIDTH_PX)
    return metrics.horizontalAdvance(entry.text) + (_SWATCH_TO_TEXT_PX if entry.colour else 0)


def _paint_ramp(painter: QPainter, line: QRectF, ramp: Ramp) -> None:
    paint_text(painter, line, ramp.title)
    painter.drawImage(QRectF(line.left(), line.bottom(), line.width(), _RAMP_PX), to_image(ramp.colours[None]))
    painter.setPen(QUIET.lighter(120))
    flags = Qt.AlignmentFlag
    for text, side in ((ramp.low, flags.AlignLeft), (ramp.middle, flags.AlignHCenter), (ramp.high, flags.AlignRight)):
        painter.drawText(line.translated(0, _LINE_PX + _RAMP_PX), side | flags.AlignVCenter, text)


def _paint_swatch(painter: QPainter, line: QRectF, swatch: Swatch) -> None:
    if not swatch.colour:
        paint_text(painter, line, swatch.text, QUIET.lighter(120))
        return
    colour = QColor(swatch.colour)
    square = QRectF(line.left(), line.center().y() - _SWATCH_PX / 2, _SWATCH_PX, _SWATCH_PX)
    if swatch.shape == "line":
        painter.setPen(QPen(colour, 2))
        painter.drawLine(square.bottomLeft(), square.topRight())
    elif swatch.shape == "outline":
        painter.setPen(QPen(colour, 1.6))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(square.adjusted(1, 1, -1, -1), 2, 2)
    else:
        painter.setPen(QPen(QColor(255, 255, 255, 60), 1))  # a dark colour would be lost on the plate
        painter.setBrush(QBrush(colour, _HATCHES.get(swatch.shape, Qt.BrushStyle.SolidPattern)))
        if swatch.shape == "point":
            painter.drawEllipse(square.center(), 4, 4)
        else:
            painter.drawRoundedRect(square, 2, 2)
    paint_text(painter, line.adjusted(_SWATCH_TO_TEXT_PX, 0, 0, 0), swatch.text)

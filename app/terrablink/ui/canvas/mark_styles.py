"""How a cue's outline is stroked, and the brackets that point out one too small to see."""

from typing import Literal, NamedTuple

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPixmap

from terrablink.cache import memoised

BRACKETS_REACH_PX = 12
"""From a cue to the edge of its brackets' picture."""

_BRACKET_CORNER_PX = 9
_BRACKET_ARM_PX = 5
_HALO = QColor(0, 0, 0, 190)
# Qt strokes a one-pixel line many times faster than a wide one, so a bold line is several thin ones.
_BOLD_OFFSETS_PX = ((-0.4, -0.4), (0.4, -0.4), (-0.4, 0.4), (0.4, 0.4))
_MAX_BOLD_POINTS = 6000  # an outline with more in view would be a smear if it were bold

Kind = Literal["queued", "predicted", "labelled", "selected"]


class MarkStyle(NamedTuple):
    """Labelled and selected cues are solid and bold, predicted ones dashed, and the rest thin."""

    colour: str
    kind: Kind

    @property
    def bold(self) -> bool:
        return self.kind in ("labelled", "selected")


@memoised(128)
def _thin_pen(style: MarkStyle) -> QPen:
    pen = QPen(QColor(style.colour), 0)
    if style.kind == "predicted":
        pen.setDashPattern([5, 3])
    return pen


def paint_outlines(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    bold = style.bold and path.elementCount() <= _MAX_BOLD_POINTS
    shadow_px = 1.4 if bold else 1.0
    painter.strokePath(path.translated(shadow_px, shadow_px), QPen(_HALO, 0))
    for right, down in _BOLD_OFFSETS_PX if bold else ((0, 0),):
        painter.strokePath(path.translated(right, down), _thin_pen(style))


@memoised(128)
def brackets(style: MarkStyle, density: float) -> QPixmap:
    """Four open corners, which cannot be taken for an outline."""
    path = QPainterPath()
    corner, end = _BRACKET_CORNER_PX, _BRACKET_CORNER_PX - _BRACKET_ARM_PX
    for right, down in ((-1, -1), (1, -1), (1, 1), (-1, 1)):
        path.moveTo(right * corner, down * end)
        path.lineTo(right * corner, down * corner)
        path.lineTo(right * end, down * corner)
    side = round(2 * BRACKETS_REACH_PX * density)
    pixmap = QPixmap(side, side)
    pixmap.setDevicePixelRatio(density)
    pixmap.fill(Qt.GlobalColor.transparent)
    width = 2.2 if style.bold else 1.2
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(QPointF(BRACKETS_REACH_PX, BRACKETS_REACH_PX))
        painter.strokePath(path, QPen(_HALO, width + 1.6))
        painter.strokePath(path, QPen(QColor(style.colour), width))
    return pixmap

"""How an outline is stroked, and the brackets that stand for one that is too small to see."""

from functools import lru_cache
from typing import Literal, NamedTuple

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPixmap

from terrablink.project import Group
from terrablink.ui.widgets.theme import ACCENT

GRIP_PX = 4
"""A click this near an outline is on it."""
# An outline's extent on the screen decides how it is shown and clicked.
MIN_DRAWN_PX = 4  # below this, its own line would hide it
MAX_BRACKETED_PX = 12
MAX_CLICKED_INSIDE_PX = 200  # a click inside a wider one is meant for the ground, unless a tool is in hand
BRACKETS_REACH_PX = 12
"""From a cue to the edge of its brackets' picture."""

_BRACKET_CORNER_PX = 9
_BRACKET_ARM_PX = 5
HALO = QColor(0, 0, 0, 190)
# Qt strokes a one-pixel line many times faster than a wide one, so a bold line is several thin ones.
_BOLD_OFFSETS_PX = ((-0.4, -0.4), (0.4, -0.4), (-0.4, 0.4), (0.4, 0.4))
_MAX_BOLD_POINTS = 6000  # an outline with more in view would be a smear if it were bold
_NO_GROUP_COLOUR = "#f2f4f7"

MarkKind = Literal["queued", "predicted", "proposed", "labelled", "selected"]


class MarkStyle(NamedTuple):
    """Labelled and selected cues are solid, and proposed and predicted ones dashed. Predicted and queued are thin."""

    colour: str
    kind: MarkKind

    @property
    def bold(self) -> bool:
        return self.kind in ("proposed", "labelled", "selected")

    @classmethod
    def of(cls, group: Group | None, *, labelled: bool, is_object: bool) -> "MarkStyle":
        if group is None:
            return cls(_NO_GROUP_COLOUR, "queued")
        if labelled:  # an object that was rejected stays only as a thin line
            return cls(group.colour, "queued" if is_object and group.interest == "ignore" else "labelled")
        return cls(group.colour, "proposed" if is_object else "predicted")


PICKED = MarkStyle(ACCENT.name(), "selected")


@lru_cache(128)
def _thin_pen(style: MarkStyle, density: float) -> QPen:
    pen = QPen(QColor(style.colour), 0)
    if style.kind in ("predicted", "proposed"):
        pen.setDashPattern([5 * density, 3 * density])
    return pen


def paint_outlines(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    bold = style.bold and path.elementCount() <= _MAX_BOLD_POINTS
    density = painter.device().devicePixelRatioF()  # a thin pen is one of the screen's own pixels wide
    shadow_px = 1 / density + (0.4 if bold else 0)
    for right in (shadow_px, -shadow_px) if style.kind == "selected" else (shadow_px,):  # one misses its own diagonal
        painter.strokePath(path.translated(right, shadow_px), QPen(HALO, 0))
    for right, down in _BOLD_OFFSETS_PX if bold else ((0, 0),):
        painter.strokePath(path.translated(right, down), _thin_pen(style, density))


def paint_brackets(painter: QPainter, x: float, y: float, style: MarkStyle, density: float) -> None:
    painter.drawPixmap(QPointF(x - BRACKETS_REACH_PX, y - BRACKETS_REACH_PX), _draw_brackets(style, density))


@lru_cache(128)
def _draw_brackets(style: MarkStyle, density: float) -> QPixmap:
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
        painter.strokePath(path, QPen(HALO, width + 1.6))
        painter.strokePath(path, QPen(QColor(style.colour), width))
    return pixmap

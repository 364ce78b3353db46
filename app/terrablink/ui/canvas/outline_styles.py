"""How outlines and rings are stroked, and the marker that stands for what is too small to see."""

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
MAX_MARKER_PX = 10  # up to this, a marker stands round it
MAX_CLICKED_INSIDE_PX = 200  # a click inside a wider one is meant for the ground, unless a tool is in hand
MARKER_REACH_PX = 14
"""From a cue to the edge of its marker's picture."""

FAR_ZOOM = 0.4
"""Screen pixels for one of the grid's, below which a map's tiles may lose a small patch."""

HALO = QColor(0, 0, 0, 190)
_SOFT_HALO = QColor(0, 0, 0, 110)
_HALO_PX = 1.8
_MARKER_RADII_PX = 6.0, 11.0  # round a speck, and round what can be seen or is selected
# Qt strokes a one-pixel line many times faster than a wide one, so a long bold line is several thin ones.
_BOLD_OFFSETS_PX = ((-0.4, -0.4), (0.4, -0.4), (-0.4, 0.4), (0.4, 0.4))
_MAX_WIDE_POINTS = 400
_MAX_BOLD_POINTS = 6000  # an outline with more in view would be a smear if it were bold
_MAX_SCREEN_DENSITY = 2  # on a denser device, as for a figure, lines of one pixel would vanish
_DASH_PX = 5, 3
_NO_GROUP_COLOUR = "#d0f2f4f7"

MarkKind = Literal["queued", "predicted", "proposed", "labelled", "selected"]
_WIDTHS_PX = {"queued": 1.1, "predicted": 1.2, "proposed": 1.6, "labelled": 1.6, "selected": 2.6}


class MarkStyle(NamedTuple):
    """Labelled and selected cues are solid, and proposed and predicted ones dashed. Predicted and queued are thin."""

    colour: str
    kind: MarkKind

    @property
    def bold(self) -> bool:
        return self.kind in ("proposed", "labelled", "selected")

    @property
    def dashed(self) -> bool:
        return self.kind in ("predicted", "proposed")

    @classmethod
    def of(cls, group: Group | None, *, labelled: bool, is_object: bool) -> "MarkStyle":
        if group is None:
            return cls(_NO_GROUP_COLOUR, "queued")
        if labelled:  # what was ignored or rejected is only a thin line
            return cls(group.colour, "queued" if group.interest == "ignore" else "labelled")
        return cls(group.colour, "proposed" if is_object else "predicted")


PICKED = MarkStyle(ACCENT.name(), "selected")


@lru_cache(128)
def _thin_pen(style: MarkStyle, density: float) -> QPen:
    pen = QPen(QColor(style.colour), 0)
    if style.dashed:
        pen.setDashPattern([length * density for length in _DASH_PX])
    return pen


def _stroke_wide(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    width_px = _WIDTHS_PX[style.kind]
    pen = QPen(QColor(style.colour), width_px)
    if style.dashed:
        pen.setDashPattern([length / width_px for length in _DASH_PX])
    painter.strokePath(path, QPen(HALO if style.kind == "selected" else _SOFT_HALO, width_px + _HALO_PX))
    painter.strokePath(path, pen)


def paint_outlines(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    density = painter.device().devicePixelRatioF()  # a thin pen is one of the screen's own pixels wide
    if density > _MAX_SCREEN_DENSITY:
        _stroke_wide(painter, path, style)
        return
    bold = style.bold and path.elementCount() <= _MAX_BOLD_POINTS
    shadow_px = 1 / density + (0.4 if bold else 0)
    for right in (shadow_px, -shadow_px) if style.kind == "selected" else (shadow_px,):  # one misses its own diagonal
        painter.strokePath(path.translated(right, shadow_px), QPen(HALO, 0))
    for right, down in _BOLD_OFFSETS_PX if bold else ((0, 0),):
        painter.strokePath(path.translated(right, down), _thin_pen(style, density))


def paint_rings(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    (_stroke_wide if path.elementCount() <= _MAX_WIDE_POINTS else paint_outlines)(painter, path, style)


def paint_marker(painter: QPainter, x: float, y: float, extent_px: float, style: MarkStyle) -> None:
    """A small ring round something of this extent on the screen."""
    radius_px = _MARKER_RADII_PX[bool(extent_px >= MIN_DRAWN_PX or style.kind == "selected")]
    picture = _draw_marker(style, radius_px, painter.device().devicePixelRatioF())
    painter.drawPixmap(QPointF(x - MARKER_REACH_PX, y - MARKER_REACH_PX), picture)


@lru_cache(128)
def _draw_marker(style: MarkStyle, radius_px: float, density: float) -> QPixmap:
    path = QPainterPath()
    path.addEllipse(QPointF(MARKER_REACH_PX, MARKER_REACH_PX), radius_px, radius_px)
    side = round(2 * MARKER_REACH_PX * density)
    pixmap = QPixmap(side, side)
    pixmap.setDevicePixelRatio(density)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        _stroke_wide(painter, path, style)
    return pixmap

"""The marks of the map's work on the ground: lessons, and the spot that the analyst is asked about."""

import numpy as np
import shapely
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.arrays import Array
from terrablink.project import Maps
from terrablink.ui.widgets.colours import PANEL, SKETCH, TEXT
from terrablink.ui.widgets.painting import polygon_of
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_DOT_PX = 3.5
_OUTLINE_PIECES = 100  # so that a long edge follows the relief
_MIN_TARGET_PX = 4.0
_ARM_PX = (6, 20)  # from the target's edge


def _on_screen(camera: Camera, terrain: Terrain, points_px: Array) -> Array:
    return camera.project(terrain.to_world(*points_px.T))[0]


def _stroke_lines(painter: QPainter, lines: list[QLineF], colour: QColor) -> None:
    """On a dark rim, so that they show on any ground."""
    for pen in (QPen(PANEL, 3.5), QPen(colour, 1.5)):
        painter.setPen(pen)
        painter.drawLines(lines)


def paint_lessons(painter: QPainter, camera: Camera, terrain: Terrain, maps: Maps) -> None:
    """A dot in its group's colour for "this is it", a cross for "this is not", and the forced polygons."""
    colours = [TEXT, *(QColor(group.colour) for group in maps.groups)]
    painter.save()
    for shape, number, *_ in maps.lessons.forced:
        painter.setPen(QPen(colours[number], 1.5, Qt.PenStyle.DashDotLine))
        for ring in shapely.get_rings(shapely.get_parts(shape)):
            corners = shapely.get_coordinates(ring.segmentize(ring.length / _OUTLINE_PIECES))
            painter.drawPolyline(polygon_of(_on_screen(camera, terrain, corners)))
    spots = maps.lessons.spot_table
    places = _on_screen(camera, terrain, spots[:, 1::-1] + 0.5)
    in_view = camera.sees(places)
    crosses = []
    painter.setPen(QPen(TEXT, 1.2))
    for (x, y), number in zip(places[in_view].tolist(), spots[in_view, 2].tolist(), strict=True):
        if number:
            painter.setBrush(colours[number])
            painter.drawEllipse(QPointF(x, y), _DOT_PX, _DOT_PX)
        else:
            crosses += [QLineF(x - _DOT_PX, y - rise, x + _DOT_PX, y + rise) for rise in (_DOT_PX, -_DOT_PX)]
    _stroke_lines(painter, crosses, TEXT)
    painter.restore()


def paint_target(painter: QPainter, camera: Camera, terrain: Terrain, pixel: Array) -> None:
    """A frame round one pixel, which leaves the pixel itself bare."""
    centre = _on_screen(camera, terrain, np.floor(pixel)[None] + 0.5)[0]
    if not camera.sees(centre):
        return
    reach = max(camera.zoom(terrain) / 2 + 1, _MIN_TARGET_PX)
    frame = QRectF(QPointF(*(centre - reach)), QPointF(*(centre + reach)))
    corners = [frame.topLeft(), frame.topRight(), frame.bottomRight(), frame.bottomLeft()]
    lines = [QLineF(corners[at - 1], corners[at]) for at in range(len(corners))]
    for way in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
        lines.append(QLineF(*(QPointF(*(centre + (reach + end) * way)) for end in _ARM_PX)))
    _stroke_lines(painter, lines, SKETCH)

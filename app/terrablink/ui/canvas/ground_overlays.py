"""What is drawn on the ground besides cues: a chosen feature, the area of interest, training samples and a target."""

import numpy as np
import shapely
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.arrays import Array
from terrablink.project import SiteMaps
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_polygon
from terrablink.ui.widgets.theme import ACCENT, PANEL, SKETCH, TEXT
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_MAX_POINTS = 20_000
_HALO = QColor(0, 0, 0, 150)  # so that a line shows on bright ground and on water
_AREA = QPen(ACCENT, 2, Qt.PenStyle.DashDotLine)  # unlike any cue's outline
_CHOSEN = QPen(ACCENT, 3)
_RING_PX = 7

_DOT_PX = 3.5
_OUTLINE_PIECES = 100  # so that a long edge follows the relief
_MIN_TARGET_PX = 4.0
_ARM_PX = (6, 20)  # from the target's edge


class GroundOutline:
    """A shape in grid pixels, on a dark halo. Only what is in view is drawn, and no finer than the screen shows."""

    def __init__(self, shape_px: shapely.Geometry, pen: QPen = _CHOSEN) -> None:
        parts = shapely.get_parts(shapely.get_parts(shape_px))
        areas = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
        self._parts = np.r_[parts[~areas], shapely.get_rings(parts[areas])]
        self._pens = QPen(_HALO, pen.widthF() + 2), pen

    def paint(self, painter: QPainter, camera: Camera, terrain: Terrain) -> None:
        zoom = camera.zoom(terrain)
        centre = terrain.to_pixel(np.array(camera.target))
        reach = np.hypot(*camera.size) / zoom * (0.5 + 2 * np.sin(np.radians(camera.tilt)))
        simple = shapely.simplify(self._parts, 0.7 / zoom, preserve_topology=False)
        lines = shapely.get_parts(shapely.clip_by_rect(simple, *(centre - reach), *(centre + reach)))
        lines = lines if terrain.flat else shapely.segmentize(lines, max(24 / zoom, terrain.spacing_px))
        points, owner = shapely.get_coordinates(lines, return_index=True)
        screen = _on_screen(camera, terrain, points[:_MAX_POINTS])
        parts = np.split(screen, np.flatnonzero(np.diff(owner[:_MAX_POINTS])) + 1)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for pen in self._pens:
            painter.setPen(pen)
            for part in parts:
                if len(part) > 1:
                    painter.drawPolyline(to_polygon(part))
                elif len(part) and np.isfinite(part).all():
                    painter.drawEllipse(QPointF(*part[0].tolist()), _RING_PX, _RING_PX)


class AreaOutline:
    """The area of interest. Nothing outside it is scored."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self._outline: GroundOutline | None = None
        viewport.scene_loader.replaced.connect(self._follow_scene)

    def _follow_scene(self) -> None:
        survey = self._viewport.survey
        self._outline = GroundOutline(shapely.from_wkt(survey.area_wkt), _AREA) if survey and survey.area_wkt else None

    def paint(self, painter: QPainter) -> None:
        if self._outline and (scene := self._viewport.scene):
            self._outline.paint(painter, self._viewport.camera, scene.terrain)


def _on_screen(camera: Camera, terrain: Terrain, points_px: Array) -> Array:
    return camera.project(terrain.to_world(*points_px.T))[0]


def _stroke_lines(painter: QPainter, lines: list[QLineF], colour: QColor) -> None:
    """Draw lines on a dark rim, so that they show on any ground."""
    for pen in (QPen(PANEL, 3.5), QPen(colour, 1.5)):
        painter.setPen(pen)
        painter.drawLines(lines)


def paint_training_samples(painter: QPainter, camera: Camera, terrain: Terrain, maps: SiteMaps) -> None:
    """A dot in its group's colour for "this is it", a cross for "this is not", and the forced polygons."""
    colours = [TEXT, *(QColor(group.colour) for group in maps.groups)]
    painter.save()
    for shape, number, *_ in maps.training.forced:
        painter.setPen(QPen(colours[number], 1.5, Qt.PenStyle.DashDotLine))
        for ring in shapely.get_rings(shapely.get_parts(shape)):
            corners = shapely.get_coordinates(ring.segmentize(ring.length / _OUTLINE_PIECES))
            painter.drawPolyline(to_polygon(_on_screen(camera, terrain, corners)))
    spots = maps.training.spot_table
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
    """Draw a frame round the pixel that the analyst is asked about, leaving the pixel itself bare."""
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

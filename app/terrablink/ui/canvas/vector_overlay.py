"""One of the user's own vector files, drawn on the ground."""

import numpy as np
import shapely
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.ui.widgets.painting import polygon_of
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_MAX_PARTS = 1500
_MAX_POINTS = 20_000
_PEN = QPen(QColor("#ffd84d"), 1)


class VectorOverlay:
    """Shapes in grid pixels. Only what is in view is drawn, and no finer than the screen shows."""

    def __init__(self, shapes: list[shapely.Geometry]) -> None:
        parts = shapely.get_parts(shapely.get_parts(np.array(shapes, object)))
        areas = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
        self._parts = np.r_[parts[~areas], shapely.get_rings(parts[areas])]
        self._index = shapely.STRtree(self._parts)
        self._sizes = shapely.length(self._parts)

    def paint(self, painter: QPainter, camera: Camera, terrain: Terrain, pen: QPen = _PEN) -> None:
        zoom = camera.zoom(terrain)
        centre = terrain.to_pixel(np.array(camera.target))
        reach = np.hypot(*camera.size) / zoom * (0.5 + 2 * np.sin(np.radians(camera.tilt)))
        window = *(centre - reach), *(centre + reach)
        near = self._index.query(shapely.box(*window))
        near = near[np.argsort(-self._sizes[near], kind="stable")[:_MAX_PARTS]]
        lines = shapely.get_parts(
            shapely.clip_by_rect(shapely.simplify(self._parts[near], 0.7 / zoom, preserve_topology=False), *window)
        )
        lines = lines if terrain.flat else shapely.segmentize(lines, max(24 / zoom, terrain.spacing_px))
        points, owner = shapely.get_coordinates(lines, return_index=True)
        screen = camera.project(terrain.to_world(*points[:_MAX_POINTS].T))[0]
        painter.setPen(pen)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for part in np.split(screen, np.flatnonzero(np.diff(owner[:_MAX_POINTS])) + 1):
            if len(part) > 1:
                painter.drawPolyline(polygon_of(part))
            elif len(part) and np.isfinite(part).all():
                painter.drawEllipse(QPointF(*part[0].tolist()), 3, 3)

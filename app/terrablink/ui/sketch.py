"""Shapes on the ground: the one being drawn, and the user's own vector files."""

from typing import Literal

import numpy as np
import shapely
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.grid import Grid
from terrablink.ui.cue_marks import polygon_of
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

Tool = Literal["measure", "point", "box", "polygon", "area"]

HINTS: dict[Tool, str] = {
    "measure": "Click along a path or round an area. Esc ends.",
    "point": "Click the change. Esc cancels.",
    "box": "Drag a box round the change. Esc cancels.",
    "polygon": "Click round the change, and double-click to finish. Esc cancels.",
    "area": "Click round the area to compare, and double-click to finish. Esc cancels.",
}
_MOST_POINTS = 20_000


class Sketch:
    """Points are (column, row). The last one follows the cursor."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.fixed: list[Array] = []
        self.loose: Array | None = None

    @property
    def points(self) -> Array:
        return np.reshape([*self.fixed, *([] if self.loose is None else [self.loose])], (-1, 2))

    def shape(self) -> shapely.Geometry | None:
        if self.tool == "point":
            return shapely.Point(self.fixed[0])
        return shapely.Polygon(self.fixed) if len(self.fixed) >= 3 else None

    def caption(self, grid: Grid) -> str:
        if self.tool != "measure" or len(self.points) < 2:
            return HINTS[self.tool]
        length, area = positions.measure(grid, self.points)
        text = f"Length {positions.length_text(length, grid)}"
        return (
            text if len(self.points) < 3 else f"{text}   Area {positions.area_text(area if grid.geod else None, area)}"
        )

    def paint(self, painter: QPainter, camera: Camera, terrain: Terrain) -> None:
        points = self.points
        if len(points) > 1:
            ring = np.r_[points, points[:1]]
            for part, style in ((ring[:-1], Qt.PenStyle.SolidLine), (ring[-2:], Qt.PenStyle.DotLine)):
                line = shapely.LineString(part)
                draped = shapely.get_coordinates(line.segmentize(max(line.length / 200, 1)) if line.length else line)
                painter.setPen(QPen(QColor("#ffe14d"), 2, style))
                painter.drawPolyline(polygon_of(camera.project(terrain.to_world(*draped.T))[0]))
        painter.setPen(QPen(QColor("#ffe14d"), 2))
        for corner in polygon_of(camera.project(terrain.to_world(*points.T))[0]).toList():
            painter.drawEllipse(corner, 2.5, 2.5)


class VectorOverlay:
    """Shapes in grid pixels. Only what is in view is drawn, and no finer than the screen shows."""

    def __init__(self, shapes: list[shapely.Geometry]) -> None:
        parts = shapely.get_parts(shapely.get_parts(np.array(shapes, object)))
        areas = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
        self._parts = np.r_[parts[~areas], shapely.get_rings(parts[areas])]
        self._index = shapely.STRtree(self._parts)
        self._sizes = shapely.length(self._parts)

    def paint(self, painter: QPainter, camera: Camera, terrain: Terrain) -> None:
        zoom, centre = camera.zoom(terrain), terrain.to_pixel(np.array(camera.target))
        reach = np.hypot(*camera.size) / zoom * (0.5 + 2 * np.sin(np.radians(camera.tilt)))
        window = *(centre - reach), *(centre + reach)
        near = self._index.query(shapely.box(*window))
        near = near[np.argsort(-self._sizes[near], kind="stable")[:1500]]
        lines = shapely.get_parts(
            shapely.clip_by_rect(shapely.simplify(self._parts[near], 0.7 / zoom, preserve_topology=False), *window)
        )
        lines = lines if terrain.flat else shapely.segmentize(lines, max(24 / zoom, terrain.spacing_px))
        points, owner = shapely.get_coordinates(lines, return_index=True)
        screen = camera.project(terrain.to_world(*points[:_MOST_POINTS].T))[0]
        painter.setPen(QPen(QColor("#ffd84d"), 1))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for part in np.split(screen, np.flatnonzero(np.diff(owner[:_MOST_POINTS])) + 1):
            if len(part) > 1:
                painter.drawPolyline(polygon_of(part))
            elif len(part) and np.isfinite(part).all():
                painter.drawEllipse(QPointF(*part[0].tolist()), 3, 3)

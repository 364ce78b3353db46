"""The canvas's tools, and the shape that is being drawn with one."""

from typing import Literal

import numpy as np
import shapely
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPen

from terrablink.arrays import Array
from terrablink.ui.models.display import Ruler
from terrablink.ui.widgets.painting import to_polygon
from terrablink.ui.widgets.theme import SKETCH
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

Tool = Literal["measure", "point", "box", "polygon", "area", "teach", "force_in", "force_out", "lasso"]
MAP_TOOLS = ("teach", "force_in", "force_out")

HINTS: dict[Tool, str] = {
    "measure": "Click along a path or round an area. Esc ends.",
    "point": "Click the change. Esc cancels.",
    "box": "Drag a box round the change. Esc cancels.",
    "polygon": "Click round the change, and double-click to finish. Esc cancels.",
    "area": "Click round the area to compare, and double-click to finish. Esc cancels.",
    "lasso": "Drag round the outlined cues to select them. Esc cancels.",
    "teach": "Click or drag: this is it. Right button: this is not. Shift-drag pans. Esc ends.",
    "force_in": "Click round ground that is all in the group, and double-click to finish. Esc cancels.",
    "force_out": "Click round ground that is in no group, and double-click to finish. Esc cancels.",
}


class Sketch:
    """A shape in the making. Its points are (column, row), and the last one follows the cursor."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.vertices: list[Array] = []
        self.cursor_point: Array | None = None

    @property
    def points(self) -> Array:
        return np.reshape([*self.vertices, *([] if self.cursor_point is None else [self.cursor_point])], (-1, 2))

    def shape(self) -> shapely.Geometry | None:
        if self.tool == "point":
            return shapely.Point(self.vertices[0])
        return shapely.Polygon(self.vertices) if len(self.vertices) >= 3 else None

    def caption(self, ruler: Ruler) -> str:
        if self.tool != "measure" or len(self.points) < 2:
            return HINTS[self.tool]
        length, area = ruler.measure(self.points)
        text = f"Length {ruler.length_text(length)}"
        return text if len(self.points) < 3 else f"{text}   Area {ruler.format_area(area)}"

    def paint(self, painter: QPainter, camera: Camera, terrain: Terrain) -> None:
        points = self.points
        if self.tool in ("teach", "lasso"):
            painter.setPen(QPen(SKETCH, 3))
            painter.drawPolyline(to_polygon(camera.project(terrain.to_world(*points.T))[0]))
            return
        if len(points) > 1:
            ring = np.r_[points, points[:1]]
            for part, style in ((ring[:-1], Qt.PenStyle.SolidLine), (ring[-2:], Qt.PenStyle.DotLine)):
                line = shapely.LineString(part)
                draped = shapely.get_coordinates(line.segmentize(max(line.length / 200, 1)) if line.length else line)
                painter.setPen(QPen(SKETCH, 2, style))
                painter.drawPolyline(to_polygon(camera.project(terrain.to_world(*draped.T))[0]))
        painter.setPen(QPen(SKETCH, 2))
        for corner in to_polygon(camera.project(terrain.to_world(*points.T))[0]).toList():
            painter.drawEllipse(corner, 2.5, 2.5)

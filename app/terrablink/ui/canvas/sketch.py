"""The tools that sketch a shape: a point, a box, a line, a polygon or a stroke. Shapes are in grid pixels."""

from collections.abc import Callable

import numpy as np
import shapely
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPen

from terrablink.arrays import Array
from terrablink.ui.canvas.tool import GroundView, Pointer, Tool
from terrablink.ui.models.display import Display
from terrablink.ui.widgets.painting import to_polygon
from terrablink.ui.widgets.theme import SKETCH

_CLOSING_PX = 7  # a click this near the first corner closes a polygon
_CORNER_PX = 2.5


class Sketch(Tool):
    """A shape in the making. `done` is given it when it is finished."""

    stays_in_hand = False
    """Whether the first Esc drops only the shape."""

    def __init__(self, name: str, hint: str, done: Callable[[shapely.Geometry], object]) -> None:
        self.name, self.hint = name, hint
        self._done = done
        self.vertices: list[Array] = []

    @property
    def has_work(self) -> bool:
        return bool(self.vertices)

    def reset(self) -> None:
        self.vertices = []

    def cancel(self) -> bool:
        had_work = self.stays_in_hand and bool(self.vertices)
        self.reset()
        return had_work

    def make_shape(self) -> shapely.Geometry | None:
        """None while too little has been drawn."""
        return shapely.Polygon(self.vertices) if len(self.vertices) >= 3 else None

    def finish(self) -> None:
        if (shape := self.make_shape()) is not None:
            self.reset()
            self._done(shape)


class PointTool(Sketch):
    """One click."""

    def click(self, pointer: Pointer) -> bool:
        if pointer.is_plain and pointer.pixel is not None:
            self._done(shapely.Point(pointer.pixel))
        return True


class PolygonTool(Sketch):
    """A click for each corner. A right click takes the last one back, and a click on the first one finishes."""

    closed = True
    _cursor_point: Array | None = None

    @property
    def points(self) -> Array:
        """The corners, and then the one that follows the cursor."""
        following = [self._cursor_point] if self.vertices and self._cursor_point is not None else []
        return np.reshape([*self.vertices, *following], (-1, 2))

    def click(self, pointer: Pointer) -> bool:
        self._cursor_point = None
        if pointer.button == Qt.MouseButton.RightButton:
            del self.vertices[-1:]
        elif pointer.is_plain and self._closes(pointer):
            self.finish()
        elif pointer.is_plain and pointer.pixel is not None:
            self.vertices.append(pointer.pixel)
        return True

    def _closes(self, pointer: Pointer) -> bool:
        can_close = self.closed and len(self.vertices) >= 3
        return can_close and bool(pointer.measure_distances(self.vertices[0]) <= _CLOSING_PX)

    def double_click(self, pointer: Pointer) -> None:
        if pointer.is_plain:
            self.finish()
        else:
            self.click(pointer)

    def undo(self) -> bool:
        return bool(self.vertices) and self.vertices.pop() is not None

    def hover(self, pointer: Pointer | None) -> None:
        self._cursor_point = pointer.pixel if pointer else None

    def paint(self, painter: QPainter, view: GroundView) -> None:
        _paint_corners(painter, view, self.points, closed=self.closed)


class LineTool(PolygonTool):
    """A drag for a straight line, or a click for each point of a bent one."""

    closed = False
    stays_in_hand = True
    turns_view = False
    shows_cues = True
    traces = True
    _pressed: Pointer

    def grab(self, pointer: Pointer) -> bool:
        self._pressed = pointer
        return pointer.is_plain and not self.vertices

    def drag(self, pointer: Pointer) -> None:
        self._cursor_point = None
        self.vertices = [one.pixel for one in (self._pressed, pointer) if one.pixel is not None]

    def drop(self, pointer: Pointer) -> None:
        self.finish()

    def make_shape(self) -> shapely.Geometry | None:
        return shapely.LineString(self.vertices) if len(self.vertices) >= 2 else None


class MeasureTool(PolygonTool):
    """Shows the length of a path, and the area that it encloses. It makes no shape."""

    def __init__(self, display: Display) -> None:
        super().__init__("measure", "Click along a path or round an area. Esc ends.", lambda _: None)
        self._display = display

    @property
    def has_work(self) -> bool:
        return False

    def make_shape(self) -> None:
        return None

    def caption(self) -> str:
        if len(self.points) < 2:
            return self.hint
        ruler = self._display.ruler
        length, area = ruler.measure(self.points)
        text = f"Length {ruler.length_text(length)}"
        return text if len(self.points) < 3 else f"{text}   Area {ruler.format_area(area)}"


class DragTool(Sketch):
    """A shape that one drag makes."""

    _pressed: Pointer

    def grab(self, pointer: Pointer) -> bool:
        self._pressed = pointer
        return pointer.is_plain

    def drag(self, pointer: Pointer) -> None:
        passed = [pointer] if self.vertices else [self._pressed, pointer]
        self.vertices += [one.pixel for one in passed if one.pixel is not None]

    def drop(self, pointer: Pointer) -> None:
        self.finish()
        self.reset()  # if too little was drawn, the next drag starts afresh

    def paint(self, painter: QPainter, view: GroundView) -> None:
        painter.setPen(QPen(SKETCH, 3))
        painter.drawPolyline(to_polygon(view.to_screen(np.reshape(self.vertices, (-1, 2)))))


class LassoTool(DragTool):
    """A drag round cues."""

    shows_cues = True
    selects_cues = True


class BoxTool(DragTool):
    """A drag from one corner of a box on the screen to the other."""

    def drag(self, pointer: Pointer) -> None:
        (left, top), (right, bottom) = self._pressed.position, pointer.position
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        self.vertices = [pixel for pixel in map(pointer.view.to_pixel, corners) if pixel is not None]

    def paint(self, painter: QPainter, view: GroundView) -> None:
        _paint_corners(painter, view, np.reshape(self.vertices, (-1, 2)), closed=True)


class BrushTool(DragTool):
    """A click or a stroke with either button. `stroked` is given its (points, 2), and whether it says "this is it"."""

    turns_view = False

    def __init__(self, name: str, hint: str, stroked: Callable[[Array, bool], object]) -> None:
        super().__init__(name, hint, lambda _: None)
        self._stroked = stroked

    def make_shape(self) -> None:
        return None

    def grab(self, pointer: Pointer) -> bool:
        self._pressed = pointer
        pans = pointer.button == Qt.MouseButton.MiddleButton or pointer.modifiers & Qt.KeyboardModifier.ShiftModifier
        return not pans

    def drop(self, pointer: Pointer) -> None:
        """A click in the sky has no points."""
        path = self.vertices or [pixel for pixel in [self._pressed.pixel] if pixel is not None]
        self.reset()
        self._stroked(np.reshape(path, (-1, 2)), not self._pressed.denies)


def _paint_corners(painter: QPainter, view: GroundView, points_px: Array, *, closed: bool) -> None:
    """The edge that would close the shape is dotted."""
    if len(points_px) > 1:
        painter.setPen(QPen(SKETCH, 2))
        painter.drawPolyline(to_polygon(view.drape(points_px)))
    if len(points_px) > 2 and closed:
        painter.setPen(QPen(SKETCH, 2, Qt.PenStyle.DotLine))
        painter.drawPolyline(to_polygon(view.drape(points_px[[-1, 0]])))
    painter.setPen(QPen(SKETCH, 2))
    for corner in to_polygon(view.to_screen(points_px)).toList():
        painter.drawEllipse(corner, _CORNER_PX, _CORNER_PX)

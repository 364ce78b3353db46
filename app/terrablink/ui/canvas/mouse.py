"""What the mouse does on the canvas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent

from terrablink.arrays import Array
from terrablink.ui.canvas.sketch import Sketch

if TYPE_CHECKING:
    from terrablink.ui.canvas.canvas import Canvas

GESTURES = [
    ("Pan", "Drag", "The ground stays under the cursor"),
    ("Zoom", "Wheel, double-click", "Towards the cursor. Past the whole scene, several sites show on a globe"),
    ("Tilt and turn", "Right, middle or Shift drag", "About the middle of the view"),
    (
        "Select a cue",
        "Click its outline or brackets",
        "Solid: labelled. Dashed: predicted. Thin and white: in no group",
    ),
    ("Select many cues", "Ctrl-click", "On the map, the board or the queue, where Shift-click takes a run"),
    ("See a pixel through time", "Click it", "Its chips, spectrum and values"),
    ("Teach: this is it", "Click or drag", "With the Teach tool. Shift or middle drag then pans"),
    ("Teach: this is not", "Right or Ctrl click or drag", "With the Teach tool"),
    ("Compare any two dates", "Right-click the time slider", "Sets the other date"),
    ("Label on the board", "Drag a chip to a row", "Ctrl-click selects several; double-click starts a group"),
]
"""What the mouse does, for the help sheet."""

_CLICK_PX = 4  # a press that moves no further than this is a click
_GRIP_PX = 7
_DEGREES_PER_PX = 0.3
_DOUBLE_CLICK_ZOOM = 2.5
_DOUBLE_CLICK_S = 0.25
_WHEEL_ZOOM = 1.25  # for each notch, which Qt counts as 120
_TEACHING_DRAGS = ("is", "is not")


@dataclass
class _Drag:
    kind: str  # pan, turn, divider, box, lasso, map, is or is not
    start: QPointF
    last: QPointF
    grabbed: Array | None = None
    moved: bool = False


def _teaching_gesture(event: QMouseEvent) -> str:
    if event.button() == Qt.MouseButton.MiddleButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
        return "pan"
    denies = event.button() == Qt.MouseButton.RightButton or event.modifiers() & Qt.KeyboardModifier.ControlModifier
    return "is not" if denies else "is"


class MouseHandler:
    """Turns the canvas's mouse events into camera moves, selections and the points of a sketch."""

    def __init__(self, canvas: "Canvas") -> None:
        self._canvas = canvas
        self._panes = canvas.panes
        self._viewport = canvas.viewport
        self._display = canvas.display
        self._session = canvas.session
        self._drag: _Drag | None = None
        self._display.crossed.connect(self._let_go)

    def _let_go(self) -> None:
        self._drag = None

    def _on_divider(self, point: QPointF) -> bool:
        shown = self._display.shown
        if shown.mode != "swipe" or self._canvas.sketch:
            return False
        return abs(point.x() - shown.divider * self._canvas.width()) <= _GRIP_PX

    def _on_decoration(self, point: QPointF) -> bool:
        return self._canvas.decorations.compass.contains(point) or self._canvas.decorations.overview.area.contains(
            point
        )

    def _cue_at(self, point: QPointF) -> str | None:
        if not self._canvas.cues_visible:
            return None
        return self._canvas.marks.at(self._panes.in_pane(point), self._panes.pixel_at(point))

    def press(self, event: QMouseEvent) -> None:
        at = event.position()
        viewport = self._viewport
        if not viewport.scene:
            return
        if self._canvas.tool == "teach" and not self._on_decoration(at):
            kind = _teaching_gesture(event)
        elif event.button() != Qt.MouseButton.LeftButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            kind = "turn"
            viewport.navigator.move(viewport.camera.anchor(viewport.scene.terrain))
        elif self._canvas.decorations.overview.area.contains(at):
            kind = "map"
            viewport.navigator.go_to(*self._canvas.decorations.overview.pixel_at(at), seconds=0)
        elif self._on_divider(at):
            kind = "divider"
        else:
            kind = self._canvas.tool if self._canvas.tool in ("box", "lasso") else "pan"
        self._drag = _Drag(kind, at, at, self._panes.ground_at(at))

    def move(self, event: QMouseEvent) -> None:
        at = event.position()
        drag = self._drag
        viewport = self._viewport
        if not viewport.scene:
            return
        if drag is None:
            self._hover(at)
            return
        drag.moved |= (at - drag.start).manhattanLength() > _CLICK_PX
        if not drag.moved:
            return
        terrain = viewport.scene.terrain
        step = at - drag.last
        drag.last = at
        if drag.kind == "pan" and drag.grabbed is not None:
            viewport.navigator.move(viewport.camera.drag(terrain, drag.grabbed, *self._panes.in_pane(at, drag.start)))
        elif drag.kind == "turn":
            viewport.navigator.move(
                viewport.camera.turn(terrain, step.x() * _DEGREES_PER_PX, -step.y() * _DEGREES_PER_PX)
            )
        elif drag.kind == "divider":
            self._display.set(divider=min(max(at.x() / self._canvas.width(), 0.01), 0.99))
        elif drag.kind == "map" and self._canvas.decorations.overview.area.contains(at):
            viewport.navigator.go_to(*self._canvas.decorations.overview.pixel_at(at), seconds=0)
        elif drag.kind == "box" and self._canvas.sketch:
            self._stretch_box(self._canvas.sketch, drag.start, at)
        elif drag.kind in (*_TEACHING_DRAGS, "lasso"):
            self._extend_stroke(drag, at)

    def _extend_stroke(self, drag: _Drag, to: QPointF) -> None:
        if sketch := self._canvas.sketch:
            pixels = (
                self._panes.pixel_at(point, drag.start) for point in ([to] if sketch.vertices else [drag.start, to])
            )
            sketch.vertices += [pixel for pixel in pixels if pixel is not None]
            self._canvas.update()

    def _finish_stroke(self, drag: _Drag) -> None:
        if not (self._canvas.sketch and self._canvas.tool == "teach"):
            return
        path, self._canvas.sketch.vertices = self._canvas.sketch.vertices, []
        if not path and (pixel := self._panes.pixel_at(drag.start)) is not None:
            path = [pixel]
        self._canvas.update()
        if path:
            self._canvas.taught.emit(np.array(path), drag.kind == "is")
        else:
            self._canvas.toast("That spot is off the imagery. Click on the image.")

    def _stretch_box(self, sketch: Sketch, start: QPointF, end: QPointF) -> None:
        box = QRectF(start, end)
        corners = box.topLeft(), box.topRight(), box.bottomRight(), box.bottomLeft()
        sketch.vertices = [pixel for corner in corners if (pixel := self._panes.pixel_at(corner, start)) is not None]
        sketch.cursor_point = None
        self._canvas.update()

    def _hover(self, at: QPointF) -> None:
        pixel = self._panes.pixel_at(at)
        self._canvas.hovered.emit(pixel)
        if self._canvas.sketch:
            self._canvas.sketch.cursor_point = pixel if self._canvas.sketch.vertices else None
            self._canvas.update()
        elif self._on_divider(at):
            self._canvas.setCursor(Qt.CursorShape.SplitHCursor)
        else:
            clickable = self._cue_at(at) or self._on_decoration(at)
            self._canvas.setCursor(Qt.CursorShape.PointingHandCursor if clickable else Qt.CursorShape.ArrowCursor)

    def release(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        at = event.position()
        if drag and drag.kind in ("box", "lasso"):
            self._canvas.finish_sketch()
            if self._canvas.sketch:  # too little was drawn, so the next drag starts afresh
                self._canvas.sketch.vertices = []
        elif drag and drag.kind in _TEACHING_DRAGS:
            self._finish_stroke(drag)
        elif drag and drag.kind == "pan" and not drag.moved:
            self._click(at, adding=bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier))

    def _click(self, at: QPointF, *, adding: bool) -> None:
        pixel = self._panes.pixel_at(at)
        cue_id = self._cue_at(at)
        already_compared = cue_id == self._session.selected and self._display.shown.mode != "single"
        if self._canvas.decorations.compass.contains(at):
            self._viewport.navigator.north_up()
        elif self._canvas.tool == "teach":
            return
        elif self._canvas.sketch and pixel is not None:
            self._canvas.sketch.vertices.append(pixel)
            self._canvas.sketch.cursor_point = None
            self._canvas.update()
            if self._canvas.tool == "point":
                self._canvas.finish_sketch()
        elif adding:
            if cue_id:
                self._session.toggle_pick(cue_id)
        elif cue_id and (self._session.picks or not already_compared):
            self._session.picks.clear()
            self._session.select(cue_id)
        else:
            self._canvas.pixel_clicked.emit(pixel)

    def double_click(self, event: QMouseEvent) -> None:
        viewport = self._viewport
        if self._canvas.tool == "teach":
            return
        if self._canvas.sketch:
            self._canvas.finish_sketch()
        elif viewport.scene and event.button() == Qt.MouseButton.LeftButton and not self._cue_at(event.position()):
            self._zoom(_DOUBLE_CLICK_ZOOM, event.position(), _DOUBLE_CLICK_S)

    def turn_wheel(self, event: QWheelEvent) -> None:
        self._zoom(_WHEEL_ZOOM ** (event.angleDelta().y() / 120), event.position())

    def _zoom(self, factor: float, towards: QPointF, seconds: float = 0) -> None:
        self._viewport.navigator.zoom_at(factor, *self._panes.in_pane(towards), seconds)

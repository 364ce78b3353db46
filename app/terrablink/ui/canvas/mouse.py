"""What the mouse does on the canvas."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent

from terrablink.arrays import Array
from terrablink.ui.canvas.tool import Pointer
from terrablink.ui.models.session import NO_FLIGHT

if TYPE_CHECKING:
    from terrablink.ui.canvas.canvas import Canvas

GESTURES = [
    ("Pan", "Drag", "The ground stays under the cursor"),
    ("Zoom", "Wheel, double-click", "Towards the cursor. Past the whole scene, several sites show on a globe"),
    ("Tilt and turn", "Right, middle or Shift drag", "About the middle of the view"),
    (
        "Select a cue",
        "Click it, or its ring",
        "Solid: labelled. Dashed: predicted. White: in no group. Others show under the cursor",
    ),
    ("Select many cues", "Ctrl-click", "On the map, the board or the queue, where Shift-click takes a run"),
    ("See a pixel through time", "Click it", "Its chips, spectrum and values"),
    ("Teach: this is it", "Click or drag", "With the Teach tool. Shift or middle drag then pans"),
    ("Teach: this is not", "Right or Ctrl click or drag", "With the Teach tool"),
    ("Move or add a corner", "Drag it, or an edge", "With Edit outline. A drag inside moves the whole"),
    ("Delete corners", "Right-click one", "With Edit outline. Or Ctrl-drag round many, and press Delete"),
    ("Redraw a stretch", "Right-drag from the outline", "With Edit outline. End on the outline again"),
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


@dataclass
class _Drag:
    kind: Literal["pan", "turn", "divider", "map", "tool"]
    start: QPointF
    last: QPointF
    grabbed: Array | None = None
    moved: bool = False


class MouseHandler:
    """Turns the canvas's mouse events into camera moves, selections and calls of the tool in hand."""

    def __init__(self, canvas: "Canvas") -> None:
        self._canvas = canvas
        self._panes = canvas.panes
        self._viewport = canvas.viewport
        self._display = canvas.display
        self._session = canvas.session
        self._drag: _Drag | None = None

    def let_go(self) -> None:
        """Forget the drag that is under way."""
        self._drag = None

    def _on_divider(self, point: QPointF) -> bool:
        shown = self._display.shown
        if shown.mode != "swipe":
            return False
        return abs(point.x() - shown.divider * self._canvas.width()) <= _GRIP_PX

    def _on_decoration(self, point: QPointF) -> bool:
        return self._canvas.decorations.compass.contains(point) or self._canvas.decorations.overview.area.contains(
            point
        )

    def _cue_at(self, point: QPointF) -> str | None:
        if not self._canvas.cues_visible:
            return None
        return self._canvas.marks.at(
            self._panes.in_pane(point), self._panes.pixel_at(point), anywhere_inside=bool(self._canvas.in_hand)
        )

    def _make_pointer(self, event: QMouseEvent, pressed_at: QPointF | None = None) -> Pointer:
        view, position = self._canvas.ground_view, np.array(self._panes.in_pane(event.position(), pressed_at))
        assert view
        date = self._panes.date_at(event.position())
        return Pointer(position, view.to_pixel(position), event.button(), event.modifiers(), view, date)

    def press(self, event: QMouseEvent) -> None:
        at, viewport, tool = event.position(), self._viewport, self._canvas.in_hand
        if not viewport.scene or (self._drag and self._drag.kind == "tool" and event.buttons() != event.button()):
            return
        pointer = self._make_pointer(event)
        self._drag = drag = _Drag("pan", at, at, self._panes.ground_at(at))
        if tool and not self._on_decoration(at) and tool.grab(pointer):
            drag.kind = "tool"
        elif not pointer.is_plain:
            if not tool or tool.turns_view:
                drag.kind = "turn"
                viewport.navigator.move(viewport.camera.anchor(viewport.scene.terrain))
        elif self._canvas.decorations.overview.area.contains(at):
            drag.kind = "map"
            viewport.navigator.go_to(*self._canvas.decorations.overview.pixel_at(at), seconds=0)
        elif self._on_divider(at):
            drag.kind = "divider"
        self._canvas.follow_tool()

    def move(self, event: QMouseEvent) -> None:
        at = event.position()
        drag = self._drag
        viewport = self._viewport
        if not viewport.scene:
            return
        if drag is None:
            self._hover(event)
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
        elif drag.kind == "tool" and (tool := self._canvas.in_hand):
            tool.drag(self._make_pointer(event, drag.start))
            self._canvas.follow_tool()

    def _hover(self, event: QMouseEvent) -> None:
        at, pointer, tool = event.position(), self._make_pointer(event), self._canvas.in_hand
        self._canvas.hovered.emit(pointer.pixel)
        if tool:
            tool.hover(pointer)
            self._canvas.follow_tool()
        if tool and tool.cursor != Qt.CursorShape.ArrowCursor:
            return
        if self._on_divider(at):
            self._canvas.setCursor(Qt.CursorShape.SplitHCursor)
        else:
            cue_id = self._cue_at(at)
            if cue_id != self._canvas.marks.hovered:
                self._canvas.marks.hovered = cue_id
                self._canvas.update()
            clickable = cue_id or self._on_decoration(at)
            self._canvas.setCursor(Qt.CursorShape.PointingHandCursor if clickable else Qt.CursorShape.ArrowCursor)

    def release(self, event: QMouseEvent) -> None:
        if self._drag and self._drag.kind == "tool" and event.buttons():  # a second button, in the midst of a drag
            return
        drag, self._drag = self._drag, None
        if not (drag and self._viewport.scene):
            return
        pointer = self._make_pointer(event, drag.start)
        tool = self._canvas.in_hand
        if drag.kind == "tool" and tool:
            tool.drop(pointer)
        if drag.kind != "map" and not drag.moved and tool is self._canvas.in_hand:
            self._click(event.position(), pointer)
        self._canvas.follow_tool()

    def _click(self, at: QPointF, pointer: Pointer) -> None:
        tool = self._canvas.in_hand
        if pointer.is_plain and self._canvas.decorations.compass.contains(at):
            self._viewport.navigator.north_up()
        elif not (tool and tool.click(pointer)) and pointer.is_plain and not self._on_divider(at):
            self._select(self._cue_at(at), pointer)

    def _select(self, cue_id: str | None, pointer: Pointer) -> None:
        """With a tool in hand, the view stays where it is."""
        session = self._session
        already_compared = cue_id == session.selected and self._display.shown.mode != "single"
        if pointer.modifiers & Qt.KeyboardModifier.ControlModifier:
            if cue_id:
                session.toggle_pick(cue_id)
        elif self._canvas.in_hand:
            session.picks.clear()
            session.select(cue_id, NO_FLIGHT)
        elif cue_id and (session.picks or not already_compared):
            session.picks.clear()
            session.select(cue_id)
        else:
            self._canvas.pixel_clicked.emit(pointer.pixel)

    def double_click(self, event: QMouseEvent) -> None:
        if not self._viewport.scene:
            return
        if tool := self._canvas.in_hand:
            tool.double_click(self._make_pointer(event))
            self._canvas.follow_tool()
        elif event.button() == Qt.MouseButton.LeftButton and not self._cue_at(event.position()):
            self._zoom(_DOUBLE_CLICK_ZOOM, event.position(), _DOUBLE_CLICK_S)

    def turn_wheel(self, event: QWheelEvent) -> None:
        self._zoom(_WHEEL_ZOOM ** (event.angleDelta().y() / 120), event.position())

    def _zoom(self, factor: float, towards: QPointF, seconds: float = 0) -> None:
        self._viewport.navigator.zoom_at(factor, *self._panes.in_pane(towards), seconds)

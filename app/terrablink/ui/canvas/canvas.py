"""The widget that shows the stage and takes the mouse."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.canvas.area_outline import AreaOutline
from terrablink.ui.canvas.cue_marks import CueMarks
from terrablink.ui.canvas.instruments import Instruments, paint_caption
from terrablink.ui.canvas.map_marks import paint_lessons, paint_target
from terrablink.ui.canvas.sketch import Sketch, Tool
from terrablink.ui.canvas.vector_overlay import VectorOverlay
from terrablink.ui.models.session import Session
from terrablink.ui.models.stage import Stage
from terrablink.ui.models.tallies import Tallies
from terrablink.ui.widgets.colours import QUIET, TEXT
from terrablink.view.style import BACKGROUND

GESTURES = [
    ("Pan", "Drag", "The ground stays under the cursor"),
    ("Zoom", "Wheel, double-click", "Towards the cursor"),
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
_CAPTION_TOP_PX = 46
_CAPTION_PITCH_PX = 28
_DEGREES_PER_PX = 0.3
_DOUBLE_CLICK_ZOOM = 2.5
_WHEEL_ZOOM = 1.25  # for each notch, which Qt counts as 120
_LESSONS = ("is", "is not")
_ENDLESS = ("measure", "teach")  # the tools that only Esc ends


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


class Canvas(QWidget):
    hovered = Signal(object)
    """With the (column, row) under the cursor, or None."""
    pixel_clicked = Signal(object)
    change_drawn = Signal(object)
    """With the shape of a mark, in grid pixels."""
    area_drawn = Signal(object)
    """With the area to compare, in grid pixels."""
    taught = Signal(object, bool)
    """With the (points, 2) columns and rows of a click or a stroke, and whether it says "this is it"."""
    forced = Signal(object, bool)
    """With a polygon in grid pixels, and whether its ground is forced in."""
    lassoed = Signal(object)
    """With the ids of the cues that are drawn within the loop."""
    tool_changed = Signal()

    def __init__(self, session: Session, stage: Stage, tallies: Tallies) -> None:
        super().__init__()
        self.session = session
        self.stage = stage
        self.display = stage.display
        self.marks = CueMarks(session, stage)
        self._area = AreaOutline(stage)
        self.instruments = Instruments(stage, tallies)
        self.sketch: Sketch | None = None
        self.overlays: dict[str, VectorOverlay] = {}
        self.pin: Array | None = None
        self.target: Array | None = None
        """The pixel that the analyst is asked about."""
        self._drag: _Drag | None = None
        self._toast = ""
        self._toast_timer = QTimer(self, interval=3500, singleShot=True)
        self._toast_timer.timeout.connect(lambda: self.toast(""))
        self.setMouseTracking(True)
        self.setMinimumSize(320, 160)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        stage.changed.connect(self.update)
        session.revised.connect(self.update)
        session.picks.changed.connect(self.update)
        tallies.changed.connect(self.update)

    def toast(self, text: str) -> None:
        if text:
            self._toast_timer.start()
        if text == self._toast:
            return
        self._toast = text
        self.update()

    def use_tool(self, tool: Tool | None) -> None:
        self.sketch = Sketch(tool) if tool and self.stage.scene else None
        self.setCursor(Qt.CursorShape.CrossCursor if self.sketch else Qt.CursorShape.ArrowCursor)
        self.tool_changed.emit()
        self.update()

    @property
    def tool(self) -> Tool | None:
        return self.sketch.tool if self.sketch else None

    def toggle_tool(self, tool: Tool) -> None:
        self.use_tool(None if self.tool == tool else tool)

    # Painting

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_stage()

    def _size_stage(self) -> None:
        self.stage.resize(self.width(), self.height(), self.devicePixelRatioF())

    def paintEvent(self, event: QPaintEvent) -> None:
        # Not in an override of `event`: PySide can crash on an exception that is raised inside one.
        if self.devicePixelRatioF() != self.stage.density:
            self._size_stage()
        with QPainter(self) as painter:
            self._paint(painter)
            guidance = self.sketch.caption(self.display.ruler) if self.sketch and self.stage.scene else ""
            for line, caption in enumerate(filter(None, (guidance, self._toast))):
                top = _CAPTION_TOP_PX + line * _CAPTION_PITCH_PX
                paint_caption(painter, self.width() / 2, top, caption, most=self.width() - 20)

    def snapshot(self) -> QImage:
        """The view as it is, without passing messages."""
        image = QImage(self.size() * self.stage.density, QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(self.stage.density)
        with QPainter(image) as painter:
            painter.setFont(self.font())
            self._paint(painter)
        return image

    def _paint(self, painter: QPainter) -> None:
        stage = self.stage
        shown = self.display.shown
        width, height = stage.camera.size
        lefts = [0, width] if shown.mode == "side" else [0]
        if not stage.layers or shown.mode == "side":
            painter.fillRect(self.rect(), QColor(*BACKGROUND))
        if not (stage.scene and stage.layers):
            painter.setPen(QUIET)
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._why_empty())
        if not stage.scene:
            return
        for pane in range(len(stage.layers)):
            self._paint_pane(painter, pane)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for left in lefts:
            painter.save()
            painter.translate(left, 0)
            painter.setClipRect(QRectF(0, 0, width, height))
            self._paint_ground_marks(painter)
            painter.restore()
        self._paint_divider(painter)
        self.instruments.paint(painter, QSizeF(self.size()))

    def _why_empty(self) -> str:
        if not self.display.survey:
            return "Drop images or a folder here"
        return (
            "Loading…" if self.stage.has_imagery else "The imagery is not at hand. Use File > Locate missing imagery."
        )

    def _paint_pane(self, painter: QPainter, pane: int) -> None:
        """The second pane holds the later date, which lies beside, over or across the first."""
        shown = self.display.shown
        width, height = self.stage.camera.size
        painter.save()
        if pane and shown.mode == "swipe":
            painter.setClipRect(QRectF(round(shown.divider * width), 0, width, height))
        elif pane and shown.mode == "blend":
            painter.setOpacity(shown.divider)
        elif pane and shown.mode == "side":
            painter.translate(width, 0)
        painter.drawImage(0, 0, self.stage.pictures.image(pane))
        painter.restore()

    def _paint_divider(self, painter: QPainter) -> None:
        shown = self.display.shown
        width, height = self.stage.camera.size
        if shown.mode == "side":
            painter.fillRect(QRectF(width - 1, 0, 2, height), QColor(*BACKGROUND))
        elif shown.mode == "swipe":
            x = round(shown.divider * width)
            painter.fillRect(QRectF(x - 1, 0, 2, height), TEXT)
            painter.fillRect(QRectF(x - 4, height * 0.8 - 18, 8, 36), TEXT)

    @property
    def _cues_visible(self) -> bool:
        """Their outlines would clutter the map, so with it they show only while the queue is being worked."""
        display = self.display
        working = self.session.selected or self.session.picks or self.tool == "lasso"
        mapping = (display.map_visible or display.teaching) and not working
        return display.shown.overlays and not (mapping or display.blind)

    def _paint_ground_marks(self, painter: QPainter) -> None:
        assert self.stage.scene
        camera = self.stage.camera
        terrain = self.stage.scene.terrain
        if self.display.shown.overlays:
            self._area.paint(painter)
            for overlay in self.overlays.values():
                overlay.paint(painter, camera, terrain)
            if self._cues_visible:
                self.marks.paint(painter)
            if self.display.teaching and (drape := self.stage.pictures.drape):
                paint_lessons(painter, camera, terrain, drape.maps)
            if self.pin is not None and np.isfinite(at := camera.project(terrain.to_world(*self.pin))[0]).all():
                painter.setPen(QPen(TEXT, 1.5))
                for way in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
                    painter.drawLine(QPointF(*(at + 6 * way)), QPointF(*(at + 13 * way)))
        if self.target is not None:
            paint_target(painter, camera, terrain, self.target)
        if self.sketch:
            self.sketch.paint(painter, camera, terrain)

    # The mouse

    def _in_pane(self, point: QPointF, like: QPointF | None = None) -> tuple[float, float]:
        """Side by side, a position counts from the pane that it, or `like`, lies in."""
        width = self.stage.camera.size[0]
        right = self.display.shown.mode == "side" and (point if like is None else like).x() >= width
        return point.x() - width * right, point.y()

    def _ground(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        return (
            self.stage.camera.pick(self.stage.scene.terrain, *self._in_pane(point, like)) if self.stage.scene else None
        )

    def pixel_at(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        ground = self._ground(point, like)
        return self.stage.scene.terrain.to_pixel(ground) if self.stage.scene and ground is not None else None

    def _on_divider(self, point: QPointF) -> bool:
        shown = self.display.shown
        return shown.mode == "swipe" and not self.sketch and abs(point.x() - shown.divider * self.width()) <= _GRIP_PX

    def _on_instrument(self, point: QPointF) -> bool:
        return self.instruments.compass.contains(point) or self.instruments.map.area.contains(point)

    def _cue_at(self, point: QPointF) -> str | None:
        return self.marks.at(self._in_pane(point), self.pixel_at(point)) if self._cues_visible else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        stage = self.stage
        if not stage.scene:
            return
        if self.tool == "teach" and not self._on_instrument(at):
            kind = _teaching_gesture(event)
        elif event.button() != Qt.MouseButton.LeftButton or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            kind = "turn"
            stage.navigator.move(stage.camera.anchored(stage.scene.terrain))
        elif self.instruments.map.area.contains(at):
            kind = "map"
            stage.navigator.go_to(*self.instruments.map.pixel_at(at), seconds=0)
        elif self._on_divider(at):
            kind = "divider"
        else:
            kind = self.tool if self.tool in ("box", "lasso") else "pan"
        self._drag = _Drag(kind, at, at, self._ground(at))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        drag = self._drag
        stage = self.stage
        if not stage.scene:
            return
        if drag is None:
            self._hover(at)
            return
        drag.moved |= (at - drag.start).manhattanLength() > _CLICK_PX
        if not drag.moved:
            return
        terrain = stage.scene.terrain
        step = at - drag.last
        drag.last = at
        if drag.kind == "pan" and drag.grabbed is not None:
            stage.navigator.move(stage.camera.dragged(terrain, drag.grabbed, *self._in_pane(at, drag.start)))
        elif drag.kind == "turn":
            stage.navigator.move(stage.camera.turned(terrain, step.x() * _DEGREES_PER_PX, -step.y() * _DEGREES_PER_PX))
        elif drag.kind == "divider":
            self.display.set(divider=min(max(at.x() / self.width(), 0.01), 0.99))
        elif drag.kind == "map" and self.instruments.map.area.contains(at):
            stage.navigator.go_to(*self.instruments.map.pixel_at(at), seconds=0)
        elif drag.kind == "box" and self.sketch:
            self._stretch_box(self.sketch, drag.start, at)
        elif drag.kind in (*_LESSONS, "lasso"):
            self._extend_stroke(drag, at)

    def _extend_stroke(self, drag: _Drag, to: QPointF) -> None:
        if self.sketch:
            points = [to] if self.sketch.fixed else [drag.start, to]
            self.sketch.fixed += [pixel for point in points if (pixel := self.pixel_at(point, drag.start)) is not None]
            self.update()

    def _finish_stroke(self, drag: _Drag) -> None:
        if not (self.sketch and self.tool == "teach"):
            return
        path, self.sketch.fixed = self.sketch.fixed, []
        if not path and (pixel := self.pixel_at(drag.start)) is not None:
            path = [pixel]
        self.update()
        if path:
            self.taught.emit(np.array(path), drag.kind == "is")
        else:
            self.toast("That spot is off the imagery. Click on the image.")

    def _stretch_box(self, sketch: Sketch, start: QPointF, end: QPointF) -> None:
        box = QRectF(start, end)
        corners = box.topLeft(), box.topRight(), box.bottomRight(), box.bottomLeft()
        sketch.fixed = [pixel for corner in corners if (pixel := self.pixel_at(corner, start)) is not None]
        sketch.loose = None
        self.update()

    def _hover(self, at: QPointF) -> None:
        pixel = self.pixel_at(at)
        self.hovered.emit(pixel)
        if self.sketch:
            self.sketch.loose = pixel if self.sketch.fixed else None
            self.update()
        elif self._on_divider(at):
            self.setCursor(Qt.CursorShape.SplitHCursor)
        else:
            clickable = self._cue_at(at) or self._on_instrument(at)
            self.setCursor(Qt.CursorShape.PointingHandCursor if clickable else Qt.CursorShape.ArrowCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        at = event.position()
        if drag and drag.kind in ("box", "lasso"):
            self.finish_sketch()
            if self.sketch:  # too little was drawn, so the next drag starts afresh
                self.sketch.fixed = []
        elif drag and drag.kind in _LESSONS:
            self._finish_stroke(drag)
        elif drag and drag.kind == "pan" and not drag.moved:
            self._click(at, adding=bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier))

    def _click(self, at: QPointF, *, adding: bool) -> None:
        pixel = self.pixel_at(at)
        cue_id = self._cue_at(at)
        already_compared = cue_id == self.session.selected and self.display.shown.mode != "single"
        if self.instruments.compass.contains(at):
            self.stage.navigator.north_up()
        elif self.tool == "teach":
            return
        elif self.sketch and pixel is not None:
            self.sketch.fixed.append(pixel)
            self.sketch.loose = None
            self.update()
            if self.tool == "point":
                self.finish_sketch()
        elif adding:
            if cue_id:
                self.session.toggle_pick(cue_id)
        elif cue_id and (self.session.picks or not already_compared):
            self.session.picks.clear()
            self.session.select(cue_id)
        else:
            self.pixel_clicked.emit(pixel)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        stage = self.stage
        if self.tool == "teach":
            return
        if self.sketch:
            self.finish_sketch()
        elif stage.scene and event.button() == Qt.MouseButton.LeftButton and not self._cue_at(event.position()):
            stage.navigator.move(
                stage.camera.zoomed(stage.scene.terrain, _DOUBLE_CLICK_ZOOM, *self._in_pane(event.position())), 0.25
            )

    def finish_sketch(self) -> None:
        if (sketch := self.sketch) and sketch.tool not in _ENDLESS and sketch.fixed and (shape := sketch.shape()):
            self.use_tool(None)
            if sketch.tool in ("force_in", "force_out"):
                self.forced.emit(shape, sketch.tool == "force_in")
            elif sketch.tool == "lasso":
                self.lassoed.emit(self.marks.within(shape) if self._cues_visible else [])
            elif sketch.tool == "area":
                self.area_drawn.emit(shape)
            else:
                self.change_drawn.emit(shape)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.stage.scene:
            factor = _WHEEL_ZOOM ** (event.angleDelta().y() / 120)
            self.stage.navigator.move(
                self.stage.camera.zoomed(self.stage.scene.terrain, factor, *self._in_pane(event.position()))
            )

    def leaveEvent(self, event: QEvent) -> None:
        if self.sketch:
            self.sketch.loose = None
            self.update()

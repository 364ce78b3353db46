"""The widget that shows the viewport, and holds the active tool."""

from collections.abc import Callable, Mapping

import numpy as np
import shapely
from PySide6.QtCore import QEvent, QLineF, QPointF, QRect, QRectF, QSizeF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.canvas.cue_marks import CueMarks
from terrablink.ui.canvas.decorations import Decorations, paint_caption
from terrablink.ui.canvas.feature_labels import FeatureLabels
from terrablink.ui.canvas.ground_overlays import AreaOutline, GroundOutline, paint_target, paint_training_samples
from terrablink.ui.canvas.mouse import MouseHandler
from terrablink.ui.canvas.outline_styles import FAR_ZOOM, HALO
from terrablink.ui.canvas.tool import GroundView, Tool
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.theme import QUIET, TEXT
from terrablink.view.style import BACKGROUND

_CAPTION_TOP_PX = 46
_CAPTION_PITCH_PX = 28
_CROSSHAIR_PX = 5, 14  # from the middle to each arm's ends
_MIN_FEATURE_SPAN_PX = 48
_UNFINISHED = "First finish the shape with Enter, or drop it with Esc."
_PIXEL_SHOWING = "A pixel is showing. Esc goes back to the cue, and P marks a change."


class Canvas(QWidget):
    """Paints the imagery and all that lies over it. Features give it their tools."""

    hovered = Signal(object)
    """With the (column, row) under the cursor, or None."""
    pixel_clicked = Signal(object)
    tool_changed = Signal()
    work_changed = Signal()
    """The tool in hand has begun or ended a shape."""

    def __init__(self, session: Session, viewport: Viewport) -> None:
        super().__init__()
        self.session = session
        self.viewport = viewport
        self.display = viewport.display
        self.panes = Panes(viewport)
        self.marks = CueMarks(session, viewport)
        self._area = AreaOutline(viewport)
        self.decorations = Decorations(viewport)
        self.in_hand: Tool | None = None
        self._had_work = False
        self._tools: dict[str, Tool] = {}
        self.ground_painters: list[Callable[[QPainter, GroundView], None]] = []
        """What features draw on the ground, over the cues."""
        self._labels = FeatureLabels()
        self.chosen_feature: GroundOutline | None = None
        self.pin: Array | None = None
        self.target: Array | None = None
        """The pixel that the analyst is asked about."""
        self._mouse = MouseHandler(self)
        self._cursor_at: QPointF | None = None
        self._toast = ""
        self._toast_timer = QTimer(self, interval=3500, singleShot=True)
        self._toast_timer.timeout.connect(lambda: self.toast(""))
        self.setMouseTracking(True)
        self.setMinimumSize(320, 160)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        viewport.changed.connect(self.update)
        self.display.crossed.connect(self._forget_points)
        session.leaving_site.connect(self._save_work)
        session.revised.connect(self.update)
        session.picks.changed.connect(self.update)

    def _forget_points(self) -> None:
        """They lay on another site's grid. The tool stays in hand."""
        self.pin = None
        self.chosen_feature = None
        self._mouse.let_go()
        if self.in_hand:
            self.in_hand.reset()
            self.follow_tool()

    def _save_work(self) -> None:
        if self.in_hand:
            self.in_hand.save_work()

    def toast(self, text: str) -> None:
        """Show a passing message over the view."""
        if text:
            self._toast_timer.start()
        if text == self._toast:
            return
        self._toast = text
        self.update()

    def show_group_areas(self, texts: Mapping[str, str]) -> None:
        """Set the area that the legend gives for each group of the map."""
        self.decorations.group_areas = texts
        self.update()

    def outline_feature(self, shape_px: shapely.Geometry | None) -> None:
        """Make one of the analyst's own features stand out, or none."""
        self.chosen_feature = None if shape_px is None else GroundOutline(shape_px)
        self.update()

    def fly_to_feature(self, shape_px: shapely.Geometry, spans: float, *, outlined: bool = True) -> None:
        """The view is `spans` times as wide. The selected cue is let go, so that no key labels it unseen."""
        self.session.select(None, NO_FLIGHT)
        left, top, right, bottom = shape_px.bounds
        span_px = max(_MIN_FEATURE_SPAN_PX, spans * max(right - left, bottom - top))
        self.viewport.navigator.go_to((left + right) / 2, (top + bottom) / 2, span_px)
        self.outline_feature(shape_px if outlined else None)

    # Tools

    def add_tool(self, tool: Tool) -> None:
        self._tools[tool.name] = tool

    @property
    def tool(self) -> str | None:
        """The name of the one in hand."""
        return self.in_hand.name if self.in_hand else None

    def use_tool(self, name: str | None) -> None:
        self._save_work()
        put_down, self.in_hand = self.in_hand, self._tools[name] if name and self.viewport.scene else None
        self.marks.tool = self.in_hand
        if self.in_hand not in (None, put_down):
            self.toast("")  # it was about what went before
        self._mouse.let_go()
        for tool in filter(None, (put_down, self.in_hand)):
            tool.reset()
        self.setCursor(self.in_hand.cursor if self.in_hand else Qt.CursorShape.ArrowCursor)
        self._had_work = False
        self.display.set_tracing(bool(self.in_hand and self.in_hand.traces))
        self.tool_changed.emit()
        self.update()

    def use_once(self, done: Callable[[shapely.Geometry], object]) -> Callable[[shapely.Geometry], None]:
        """Wrap what a sketch is given to, so that its tool is put down first."""

        def put_down(shape_px: shapely.Geometry) -> None:
            self.use_tool(None)
            done(shape_px)

        return put_down

    def toggle_tool(self, name: str) -> None:
        self.use_tool(None if self.tool == name else name)

    @property
    def has_work(self) -> bool:
        """Whether a shape is in the making. Otherwise Enter confirms the selected cue."""
        return self.in_hand is not None and self.in_hand.has_work

    def check_selection_shows(self) -> bool:
        """Whether the selected cues are what a key would be about. If not, it says how to get back to them."""
        if self.has_work:
            self.toast(_UNFINISHED)
        elif self.pin is not None:
            self.toast(_PIXEL_SHOWING)
        return not self.has_work and self.pin is None

    def finish_tool(self) -> None:
        if self.in_hand:
            self.in_hand.finish()
            self.follow_tool()

    def cancel_tool(self) -> None:
        """Drop the work of the tool in hand or, if it has none, put it down."""
        if self.in_hand and self.in_hand.cancel():
            self._mouse.let_go()
            self.follow_tool()
        else:
            self.use_tool(None)

    def follow_tool(self) -> None:
        """Show what the tool in hand has changed."""
        if self.in_hand:
            self.setCursor(self.in_hand.cursor)
            self.update()
        if self.has_work != self._had_work:
            self._had_work = self.has_work
            self.work_changed.emit()

    @property
    def ground_view(self) -> GroundView | None:
        return GroundView(self.viewport.camera, self.viewport.scene.terrain) if self.viewport.scene else None

    # Painting

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._size_viewport()

    def _size_viewport(self) -> None:
        self.viewport.resize(self.width(), self.height(), self.devicePixelRatioF())

    def paintEvent(self, event: QPaintEvent) -> None:
        # Not in an override of `event`: PySide can crash on an exception that is raised inside one.
        if self.devicePixelRatioF() != self.viewport.density:
            self._size_viewport()
        with QPainter(self) as painter:
            self.paint_view(painter)
            if self._cursor_at is not None and self._links_cursor:
                _paint_crosshair(painter, self.panes.in_other_pane(self._cursor_at))
            self._paint_captions(painter)

    @property
    def _links_cursor(self) -> bool:
        """Whether the other date shows the cursor too. In a check it would be taken for the spot."""
        return self.viewport.scene is not None and self.display.shown.mode == "side" and not self.display.checking

    def _paint_captions(self, painter: QPainter) -> None:
        """The tool's guidance and a passing message. They move below the selected cue if they would cover it."""
        guidance = self.in_hand.caption() if self.in_hand and self.viewport.scene else ""
        captions = list(filter(None, (guidance, self._toast)))
        width_px = max(map(painter.fontMetrics().horizontalAdvance, captions), default=0)
        place = QRectF((self.width() - width_px) / 2, _CAPTION_TOP_PX, width_px, len(captions) * _CAPTION_PITCH_PX)
        top = max((box.bottom() for box in self._list_cue_boxes() if box.intersects(place)), default=place.top())
        for line, caption in enumerate(captions):
            paint_caption(
                painter, self.width() / 2, top + line * _CAPTION_PITCH_PX, caption, max_width=self.width() - 20
            )

    def paint_view(self, painter: QPainter) -> None:
        """Paint the imagery and all that lies over it, without passing messages."""
        self.panes.paint_pictures(painter, self.rect())
        if not self.viewport.scene:
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.panes.paint_in_each(painter, self._paint_ground_marks)
        self.panes.paint_divider(painter)
        self.decorations.paint(painter, QSizeF(self.size()), self._list_cue_boxes())

    def _list_cue_boxes(self) -> list[QRectF]:
        """Where the selected cue lies in each pane. Near a scene's edge, that may be under a legend or a caption."""
        if not self.cues_visible or self.display.offscreen or (box := self.marks.selected_box) is None:
            return []
        return [box.translated(left, 0) for left in self.panes.lefts]

    @property
    def cues_visible(self) -> bool:
        """Whether cues are marked. They would clutter the map, so with it they show only while one is selected."""
        display = self.display
        working = self.session.selected or self.session.picks or (self.in_hand and self.in_hand.shows_cues)
        mapping = (display.map_visible or display.teaching) and not working
        return display.shown.overlays and display.shown.outlines and not (mapping or display.checking)

    @property
    def _findings_visible(self) -> bool:
        """Over the map, where they may be too small to see. While it is taught, its samples show instead."""
        return self.display.map_visible and self.display.shown.outlines and not self.display.teaching

    def _paint_ground_marks(self, painter: QPainter) -> None:
        assert self.viewport.scene
        camera = self.viewport.camera
        terrain = self.viewport.scene.terrain
        if self.display.shown.overlays:
            self._area.paint(painter)
            layers = self.viewport.render_loop.layer_stack.layers
            self._labels.paint(painter, GroundView(camera, terrain), layers, self.viewport.density)
            if self.chosen_feature:
                self.chosen_feature.paint(painter, camera, terrain)
            if self.cues_visible:
                self.marks.paint(painter)
            elif self._findings_visible and camera.zoom(terrain) < FAR_ZOOM:
                self.marks.paint_small_findings(painter)
            if self.display.teaching and (map_options := self.viewport.render_loop.map_options):
                paint_training_samples(painter, camera, terrain, map_options.maps)
            if self.pin is not None and np.isfinite(at := camera.project(terrain.to_world(*self.pin))[0]).all():
                _paint_crosshair(painter, QPointF(*at))
            for paint in self.ground_painters:
                paint(painter, GroundView(camera, terrain))
        if self.target is not None:
            paint_target(painter, camera, terrain, self.target)
        if self.in_hand:
            self.in_hand.paint(painter, GroundView(camera, terrain))

    # The mouse

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._mouse.press(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._cursor_at = event.position()
        self._mouse.move(event)
        if self._links_cursor:
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._mouse.release(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._mouse.double_click(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._mouse.turn_wheel(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._cursor_at = self.marks.hovered = None
        if self.in_hand:
            self.in_hand.hover(None)
        self.update()


def _paint_crosshair(painter: QPainter, at: QPointF) -> None:
    """It leaves its middle bare."""
    near, far = _CROSSHAIR_PX
    ways = QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)
    arms = [QLineF(at + way * near, at + way * far) for way in ways]
    for pen in (QPen(HALO, 3.5), QPen(TEXT, 1.5)):
        painter.setPen(pen)
        painter.drawLines(arms)


class Panes:
    """Where the compared dates lie on the canvas. It paints them, and finds the ground under a point."""

    def __init__(self, viewport: Viewport) -> None:
        self._viewport = viewport
        self._display = viewport.display
        self.waiting_text = ""
        """Shown in place of the invitation to drop images, while the first imagery is on its way."""

    def paint_pictures(self, painter: QPainter, canvas: QRect) -> None:
        viewport = self._viewport
        if not viewport.layers or self._display.shown.mode == "side":
            painter.fillRect(canvas, QColor(*BACKGROUND))
        if not (viewport.scene and viewport.layers):
            painter.setPen(QUIET)
            painter.drawText(canvas, Qt.AlignmentFlag.AlignCenter, self._empty_text())
            return
        for pane in range(len(viewport.layers)):
            self._paint_pane(painter, pane)

    @property
    def lefts(self) -> tuple[int, ...]:
        """Where each pane begins."""
        return (0, self._viewport.camera.size[0]) if self._display.shown.mode == "side" else (0,)

    def paint_in_each(self, painter: QPainter, paint: Callable[[QPainter], None]) -> None:
        """Call `paint` for each pane: twice if the dates lie side by side, and otherwise once."""
        width, height = self._viewport.camera.size
        for left in self.lefts:
            painter.save()
            painter.translate(left, 0)
            painter.setClipRect(QRectF(0, 0, width, height))
            paint(painter)
            painter.restore()

    def _empty_text(self) -> str:
        if not self._display.survey:
            return self.waiting_text or "Drop images or a folder here"
        if not self._viewport.has_imagery:
            return "The imagery is not at hand. Use File > Locate missing imagery."
        return "Loading…"

    def _paint_pane(self, painter: QPainter, pane: int) -> None:
        """The second pane holds the later date, which lies beside, over or across the first."""
        shown = self._display.shown
        width, height = self._viewport.camera.size
        painter.save()
        if pane and shown.mode == "swipe":
            painter.setClipRect(QRectF(round(shown.divider * width), 0, width, height))
        elif pane and shown.mode == "blend":
            painter.setOpacity(shown.divider)
        elif pane and shown.mode == "side":
            painter.translate(width, 0)
        painter.drawImage(0, 0, self._viewport.render_loop.image(pane))
        painter.restore()

    def paint_divider(self, painter: QPainter) -> None:
        shown = self._display.shown
        width, height = self._viewport.camera.size
        if shown.mode == "side":
            painter.fillRect(QRectF(width - 1, 0, 2, height), QColor(*BACKGROUND))
        elif shown.mode == "swipe":
            x = round(shown.divider * width)
            painter.fillRect(QRectF(x - 1, 0, 2, height), TEXT)
            if not self._display.offscreen:  # the grip is a control, which a figure has no use for
                painter.fillRect(QRectF(x - 4, height * 0.8 - 18, 8, 36), TEXT)

    def in_pane(self, point: QPointF, like: QPointF | None = None) -> tuple[float, float]:
        """Side by side, a position counts from the pane that it, or `like`, lies in."""
        width = self._viewport.camera.size[0]
        right = self._display.shown.mode == "side" and (point if like is None else like).x() >= width
        return point.x() - width * right, point.y()

    def in_other_pane(self, point: QPointF) -> QPointF:
        """Side by side, where the other date shows the ground that is at a point of the canvas."""
        width = self._viewport.camera.size[0]
        return point + QPointF(width if point.x() < width else -width, 0)

    def date_at(self, point: QPointF) -> int | None:
        shown, width = self._display.shown, self._viewport.camera.size[0]
        if shown.mode in ("swipe", "side"):
            return self._display.pair[point.x() >= width * (shown.divider if shown.mode == "swipe" else 1)]
        return shown.date if shown.mode == "single" else None

    def ground_at(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        scene = self._viewport.scene
        return self._viewport.camera.pick(scene.terrain, *self.in_pane(point, like)) if scene else None

    def pixel_at(self, point: QPointF, like: QPointF | None = None) -> Array | None:
        ground = self.ground_at(point, like)
        return self._viewport.scene.terrain.to_pixel(ground) if self._viewport.scene and ground is not None else None

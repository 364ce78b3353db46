"""The tool that edits the selected outline with the mouse."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.ui.canvas.outline_styles import MarkStyle, paint_outlines
from terrablink.ui.canvas.tool import GroundView, Pointer, Tool
from terrablink.ui.editing.vertices import Vertices
from terrablink.ui.models.session import Session
from terrablink.ui.widgets.painting import to_path, to_polygon
from terrablink.ui.widgets.theme import EARLIER, PANEL, SKETCH
from terrablink.view.outline import Outline, project_strokes

_VERTEX_GRIP_PX = 8
_EDGE_GRIP_PX = 5
_TWIN_PX = 3
_CANDIDATES = 64  # so many vertices and edges, the nearest on the ground, are tried on the screen
_TREMOR_PX = 2  # of the hand, which a stroke is rid of
_HANDLE_PX = 7
_SMALL_HANDLE_PX = 3
_CROWDED_PX = 14  # where edges are shorter than this, full handles would hide the outline
_MAX_HANDLES = 3000  # of more in view, only the one under the cursor shows
_HANDLE_COLOUR = QColor("white")
_NONE = np.zeros(0, int)

_HINT = "Drag a corner, an edge or the inside. Right-click deletes a corner, and right-drag redraws. Esc ends."
_CROSSES = "The outline would cross itself"
_CURSORS = {
    "vertex": Qt.CursorShape.CrossCursor,
    "edge": Qt.CursorShape.DragCopyCursor,
    "inside": Qt.CursorShape.SizeAllCursor,
}


class _Handle(NamedTuple):
    """What the mouse is over, and the pixel at which it would be held."""

    kind: Literal["vertex", "edge", "inside"]
    pixel: Array
    number: int = 0
    share: float = 0.0


class _Move:
    """Some vertices that are being dragged. `now` is the outline as it would be left."""

    def __init__(self, start: Vertices, moving: Array, held_px: Array, pointer: Pointer) -> None:
        self.now = self._start = start
        self.moving = moving
        self._held_px = held_px
        self._grip_offset = pointer.view.to_screen(held_px) - pointer.position  # so that nothing jumps at first

    def follow(self, pointer: Pointer) -> None:
        if (pixel := pointer.view.to_pixel(pointer.position + self._grip_offset)) is not None:
            self.now = self._start.move(self.moving, self._held_px, pixel)


class _Stroke:
    """A stretch of the outline that is being drawn again, freehand."""

    moving = _NONE

    def __init__(self, start: Vertices, held: _Handle) -> None:
        self.now = self._start = start
        self._held = held
        self._path_px = [held.pixel]

    def follow(self, pointer: Pointer) -> None:
        if pointer.pixel is not None:
            self._path_px.append(pointer.pixel)
            tolerance_px = _TREMOR_PX / pointer.view.camera.zoom(pointer.view.terrain)
            path_px = shapely.get_coordinates(shapely.LineString(self._path_px).simplify(tolerance_px))
            self.now = self._start.redraw(self._held.number, self._held.share, path_px)


class _Target:
    """The selected cue's outline as it is stored."""

    def __init__(self, cue_id: str, outline: shapely.Geometry, vertices: Vertices) -> None:
        self.cue_id, self.outline, self.vertices = cue_id, outline, vertices

    @cached_property
    def outline_px(self) -> Outline:
        return Outline(vectors.to_pixels(self.outline, None, self.vertices.grid))

    def find_handle(self, pointer: Pointer) -> _Handle | None:
        """An outline that runs out of view cannot be held by its inside, where a drag must pan."""
        if pointer.pixel is None:
            return None
        if (vertex := _find_nearest(pointer, self.vertices.pixels, _VERTEX_GRIP_PX)) is not None:
            return _Handle("vertex", self.vertices.pixels[vertex], vertex)
        feet, shares = self.vertices.find_feet(pointer.pixel)
        if (edge := _find_nearest(pointer, feet, _EDGE_GRIP_PX)) is not None:
            return _Handle("edge", feet[edge], edge, shares[edge])
        view = pointer.view
        if self.outline_px.holds(pointer.pixel) and view.camera.sees(view.to_screen(self.vertices.pixels)).all():
            return _Handle("inside", pointer.pixel)
        return None


def _find_nearest(pointer: Pointer, points_px: Array, grip_px: float) -> int | None:
    """On the screen, of the points that no ridge hides."""
    squares = ((points_px - pointer.pixel) ** 2).sum(axis=1)
    near = np.argpartition(squares, min(_CANDIDATES, len(squares) - 1))[:_CANDIDATES]
    distances_px = np.where(pointer.view.hides(points_px[near]), np.inf, pointer.measure_distances(points_px[near]))
    return int(near[distances_px.argmin()]) if distances_px.min() <= grip_px else None


def _add_twins(vertices: Vertices, number: int, view: GroundView) -> Array:
    """A vertex, and its neighbours if their handles look like one. Dragged alone, it would only draw out a hair."""
    trio = np.r_[number, vertices.following[number], np.flatnonzero(vertices.following == number)]
    screen = view.to_screen(vertices.pixels[trio])
    return trio[np.linalg.norm(screen - screen[0], axis=1) <= _TWIN_PX]


class VertexTool(Tool):
    """Follows the selection. `reshape` is given a cue's id and its new outline, once for each gesture."""

    name = "edit"
    traces = True
    shows_cues = True

    def __init__(self, session: Session, reshape: Callable[[str, shapely.Geometry], object]) -> None:
        self._session = session
        self._reshape = reshape
        self._target: _Target | None = None
        self._read_for: object = None
        self.reset()

    def reset(self) -> None:
        self._hovered: _Handle | None = None
        self._move: _Move | _Stroke | None = None
        self._box: tuple[Array, Array] | None = None
        """Two opposite corners, on the screen."""
        self._marked: Array = _NONE
        """The vertices that are selected."""

    @property
    def cursor(self) -> Qt.CursorShape:
        if self._move:
            return Qt.CursorShape.ClosedHandCursor if self._move.now.valid_shape else Qt.CursorShape.ForbiddenCursor
        return _CURSORS[self._hovered.kind] if self._hovered else Qt.CursorShape.ArrowCursor

    @property
    def has_work(self) -> bool:
        return self._move is not None

    def _follow_selection(self) -> _Target | None:
        """Work on an outline is dropped if it changes meanwhile, as by Undo, or if another is selected."""
        session, project = self._session, self._session.project
        state = project, project and project.version, session.selected, bool(session.picks)
        if state != self._read_for:
            self._read_for, known, target = state, self._target, self._read_target()
            if not (known and target and (known.cue_id, known.outline) == (target.cue_id, target.outline)):
                self._target = target
                self.reset()
        return self._target

    def _read_target(self) -> _Target | None:
        project, cue_id = self._session.project, self._session.selected
        if not (project and cue_id and project.has_cue(cue_id)) or self._session.picks:
            return None
        outline = project.outline(cue_id)
        return _Target(cue_id, outline, Vertices.of(outline, project.site_of(cue_id).survey.grid)) if outline else None

    def caption(self) -> str:
        if not self._follow_selection():
            return "Click an outline to edit it. Ctrl-click selects several, to join or delete. Esc ends."
        if self._move and self._move.now.valid_shape is None:
            return f"{_CROSSES} there."
        if isinstance(self._move, _Stroke):
            return "Draw along the true edge, and end on the outline. Esc cancels."
        return "Drag the selected corners, or press Delete. Esc lets them go." if len(self._marked) else _HINT

    # The mouse

    def hover(self, pointer: Pointer | None) -> None:
        target = self._follow_selection()
        self._hovered = target.find_handle(pointer) if target and pointer else None

    def grab(self, pointer: Pointer) -> bool:
        self.hover(pointer)
        target, handle = self._target, self._hovered
        if target and pointer.is_plain and pointer.denies:
            self._box = pointer.position, pointer.position
        elif target and handle and pointer.is_plain:
            self._move = _Move(*self._take_hold(target.vertices, handle, pointer.view), handle.pixel, pointer)
        elif target and handle and handle.kind != "inside" and pointer.button == Qt.MouseButton.RightButton:
            self._move = _Stroke(target.vertices, handle)
        return bool(self._box or self._move)

    def _take_hold(self, vertices: Vertices, handle: _Handle, view: GroundView) -> tuple[Vertices, Array]:
        """The outline to drag, and the vertices of it that move."""
        if handle.kind == "vertex" and handle.number in self._marked:
            return vertices, self._marked
        self._marked = _NONE
        if handle.kind == "edge":
            return vertices.insert(handle.number, handle.share), np.array([handle.number + 1])
        if handle.kind == "vertex":
            return vertices, _add_twins(vertices, handle.number, view)
        return vertices, np.arange(len(vertices.xy))

    def drag(self, pointer: Pointer) -> None:
        self._follow_selection()
        if self._box:
            self._box = self._box[0], pointer.position
        elif self._move:
            self._move.follow(pointer)

    def drop(self, pointer: Pointer) -> None:
        target = self._follow_selection()
        move, box, self._move, self._box = self._move, self._box, None, None
        if target and box:
            pixels, screen = target.vertices.pixels, pointer.view.to_screen(target.vertices.pixels)
            within = ((screen >= np.minimum(*box)) & (screen <= np.maximum(*box))).all(axis=1)
            self._marked = np.flatnonzero(within & ~pointer.view.hides(pixels))
        elif target and move and move.now is not target.vertices:
            self._store(target, move.now)
        self.hover(pointer)

    def click(self, pointer: Pointer) -> bool:
        """On a vertex, the left button selects it and the right one deletes it."""
        self.hover(pointer)
        handle = self._hovered
        on_vertex = handle is not None and handle.kind == "vertex"
        if handle and on_vertex and pointer.button == Qt.MouseButton.RightButton:
            self._marked = self._marked if handle.number in self._marked else _NONE
            self.delete_vertices()
            self.hover(pointer)
        else:
            self._marked = np.array([handle.number]) if handle and on_vertex and not pointer.denies else _NONE
        return len(self._marked) > 0

    def double_click(self, pointer: Pointer) -> None:
        """Quick right clicks delete one vertex after another."""
        if pointer.button == Qt.MouseButton.RightButton:
            self.click(pointer)

    def cancel(self) -> bool:
        had_work = bool(self._move or self._box or len(self._marked))
        self.reset()
        return had_work

    def undo(self) -> bool:
        return self._move is not None and self.cancel()

    def delete_vertices(self) -> bool:
        """Those that are selected, or else the one under the cursor. False if there is none."""
        target, handle = self._follow_selection(), self._hovered
        under_cursor = np.array([handle.number]) if handle and handle.kind == "vertex" else _NONE
        chosen = self._marked if len(self._marked) else under_cursor
        if not (target and len(chosen)):
            return False
        if len((rest := target.vertices.delete(chosen)).xy):
            self._store(target, rest)
        else:
            self._session.announced.emit("An outline needs three corners. Press Delete away from them to delete it.")
        return True

    def _store(self, target: _Target, vertices: Vertices) -> None:
        if vertices.valid_shape is None:
            self._session.announced.emit(f"{_CROSSES}, so it stays as it was.")
        else:
            self._reshape(target.cue_id, vertices.valid_shape)

    # Painting

    def paint(self, painter: QPainter, view: GroundView) -> None:
        target = self._follow_selection()
        if not target or target.vertices.grid != view.terrain.grid:
            return
        if move := self._move:
            _paint_draft(painter, view, move.now)
        vertices = move.now if move else target.vertices
        if not isinstance(move, _Stroke):
            _paint_handles(painter, view, vertices, move.moving if move else self._marked)
        if self._box:
            painter.setPen(QPen(SKETCH, 1, Qt.PenStyle.DashLine))
            painter.drawRect(QRectF(*(QPointF(*corner) for corner in self._box)))
        elif not move and self._hovered and self._hovered.kind != "inside":
            _paint_hovered(painter, view, self._hovered)


def _paint_draft(painter: QPainter, view: GroundView, vertices: Vertices) -> None:
    """The outline that a drop would leave or, in red, the one that it would refuse."""
    camera, terrain = view
    outline = Outline(vectors.to_pixels(vertices.valid_shape or vertices.shape, None, vertices.grid))
    strokes = project_strokes([outline.drape(camera, terrain, camera.zoom(terrain))], camera, terrain)
    colour = SKETCH if vertices.valid_shape else EARLIER
    paint_outlines(painter, to_path(*strokes), MarkStyle(colour.name(), "selected"))


def _paint_handles(painter: QPainter, view: GroundView, vertices: Vertices, marked: Array) -> None:
    screen = view.to_screen(vertices.pixels)
    shown = np.flatnonzero(view.camera.sees(screen, _HANDLE_PX))
    if not 0 < len(shown) <= _MAX_HANDLES:
        return
    edge_px = np.median(np.linalg.norm(screen[vertices.following[shown]] - screen[shown], axis=1))
    side_px = _SMALL_HANDLE_PX if edge_px < _CROWDED_PX else _HANDLE_PX
    shown = shown[~view.hides(vertices.pixels[shown])]
    if edge_px > _SMALL_HANDLE_PX:
        _paint_squares(painter, screen[shown], side_px, _HANDLE_COLOUR)
    _paint_squares(painter, screen[np.intersect1d(shown, marked)], side_px + 2, SKETCH)


def _paint_hovered(painter: QPainter, view: GroundView, handle: _Handle) -> None:
    """A vertex swells, and an edge shows the vertex that it would gain."""
    position = view.to_screen(handle.pixel[None])
    if handle.kind == "vertex":
        _paint_squares(painter, position, _HANDLE_PX + 4, SKETCH)
    else:
        _paint_squares(painter, position, _HANDLE_PX + 2, SKETCH, Qt.PenCapStyle.RoundCap)


def _paint_squares(
    painter: QPainter, positions: Array, side_px: int, colour: QColor, cap: Qt.PenCapStyle = Qt.PenCapStyle.SquareCap
) -> None:
    points = to_polygon(positions)
    for pen_colour, width in ((PANEL, side_px + 2), (colour, side_px)):
        painter.setPen(QPen(pen_colour, width, c=cap))
        painter.drawPoints(points)

"""The sites as footprints on a globe, which can be turned and zoomed, and flown over to one of them."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QRadialGradient, QWheelEvent
from PySide6.QtWidgets import QWidget

from terrablink.arrays import Array
from terrablink.ui.canvas.decorations import paint_caption
from terrablink.ui.widgets.painting import paint_text, to_path
from terrablink.ui.widgets.theme import ACCENT, PANEL, QUIET, SKETCH, TEXT
from terrablink.ui.workers import make_timer
from terrablink.units import format_count
from terrablink.view.globe import MAX_RADIUS_PX, Cap, GlobeCamera, Lines, outline_graticule, outline_land, to_vectors
from terrablink.view.style import BACKGROUND

_SEA, _LAND, _GRATICULE = QColor("#12304d"), QColor("#4a5a48"), QColor(255, 255, 255, 24)
_COAST_FADES_PX = (8e3, 4e4)  # radii; close up, a coast this coarse would put a harbour out at sea
_FLIGHT_S, _FLIGHT_STEP_MS = 0.9, 12
_WHEEL_ZOOM = 1.5  # for each notch, which Qt counts as 120
_ALL_SITES_SHARE, _ARRIVAL_SHARE = 0.7, 0.6  # of the view's shorter side
_DOT_PX, _REACH_PX, _CLICK_PX = 4.5, 14, 4
_MAX_LABELS, _MAX_LABEL_PX = 60, 200


class SiteMark(NamedTuple):
    name: str
    footprint: shapely.Geometry | None
    """In longitude and latitude. A site without one is not drawn."""
    findings: int


class _Flight(NamedTuple):
    start: GlobeCamera
    end: GlobeCamera
    began: float
    arrives_at: str | None


class GlobeView(QWidget):
    site_chosen = Signal(str)
    """When a flight, or a turn of the wheel, has arrived at a site."""

    def __init__(self) -> None:
        super().__init__()
        self.camera = GlobeCamera(0, 20, 300)
        self._marks: list[SiteMark] = []
        self._unplaced = 0
        self._footprints = Lines.of([])
        self._caps: list[Cap] = []
        self._present: str | None = None
        self._hovered: int | None = None
        self._pressed_at = self._dragged_to = np.zeros(2)
        self._flight: _Flight | None = None
        self._stepping = make_timer(self, self._step_flight, _FLIGHT_STEP_MS)
        self.setMouseTracking(True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def set_sites(self, marks: Sequence[SiteMark]) -> None:
        placed = [mark for mark in marks if mark.footprint]
        if [mark.footprint for mark in placed] != [mark.footprint for mark in self._marks]:
            self._footprints = Lines.around(np.array([mark.footprint for mark in placed]))
            self._caps = [Cap.around(to_vectors(shapely.get_coordinates(mark.footprint))) for mark in placed]
            self._hovered = None
        self._marks, self._unplaced = placed, len(marks) - len(placed)
        self.update()

    def open_from(self, site: str) -> None:
        """Rise from a site until all of them are in view."""
        self._present = site
        if (at := self._find(site)) is not None:
            self.camera = self._frame(self._caps[at], _ARRIVAL_SHARE / _WHEEL_ZOOM)
        if self._marks:
            self._start_flight(self._frame(Cap.around(self._footprints.points), _ALL_SITES_SHARE), None)

    def fly_to(self, site: str) -> None:
        """A site with no position is arrived at straight away."""
        if (at := self._find(site)) is None:
            self.stop()
            self.site_chosen.emit(site)
        else:
            self._start_flight(self._frame(self._caps[at], _ARRIVAL_SHARE), site)

    def stop(self) -> None:
        """End a flight where it is, without arriving."""
        self._flight = None
        self._stepping.stop()

    @property
    def settled(self) -> bool:
        return self._flight is None

    def locate(self, site: str) -> QPointF | None:
        """Where a site's middle is in the widget. None if it is on the far side, or has no position."""
        at, (places, is_near) = self._find(site), self._place_sites()
        return QPointF(*places[at] + self._middle) if at is not None and is_near[at] else None

    # The camera

    @property
    def _side_px(self) -> int:
        return min(self.width(), self.height())

    @property
    def _middle(self) -> Array:
        return np.array([self.width(), self.height()]) / 2

    def _find(self, site: str) -> int | None:
        return next((at for at, mark in enumerate(self._marks) if mark.name == site), None)

    def _frame(self, cap: Cap, share: float) -> GlobeCamera:
        return GlobeCamera.framing(cap, self._side_px, share)

    def _move(self, camera: GlobeCamera) -> None:
        self.camera = camera.limit(self._side_px)
        self.update()

    def _start_flight(self, end: GlobeCamera, arrives_at: str | None) -> None:
        self._flight = _Flight(self.camera, end, time.monotonic(), arrives_at)
        self._stepping.start()

    def _step_flight(self) -> None:
        if flight := self._flight:
            progress = min((time.monotonic() - flight.began) / _FLIGHT_S, 1)
            self._move(flight.start.fly_towards(flight.end, progress, self._side_px))
            if progress == 1:
                self.stop()
                if flight.arrives_at is not None:
                    self.site_chosen.emit(flight.arrives_at)

    # The mouse

    def _place_sites(self) -> tuple[Array, Array]:
        return self.camera.project(np.reshape([cap.middle for cap in self._caps], (-1, 3)))

    def _from_middle(self, event: QMouseEvent | QWheelEvent) -> Array:
        return np.array([event.position().x(), event.position().y()]) - self._middle

    def _pick(self, point: Array) -> int | None:
        """The nearest site whose dot or footprint is at a screen position."""
        places, is_near = self._place_sites()
        distances = np.linalg.norm(places - point, axis=1)
        reaches = np.maximum(np.array([cap.angle for cap in self._caps]) * self.camera.radius_px, _REACH_PX)
        under = np.flatnonzero(is_near & (distances <= reaches))
        return int(under[distances[under].argmin()]) if len(under) else None

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.stop()
        self._pressed_at = self._dragged_to = self._from_middle(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self._from_middle(event)
        if event.buttons():
            self._move(self.camera.drag(point - self._dragged_to))
            self._dragged_to = point
        elif (hovered := self._pick(point)) != self._hovered:
            self._hovered = hovered
            self.setCursor(Qt.CursorShape.ArrowCursor if hovered is None else Qt.CursorShape.PointingHandCursor)
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        point = self._from_middle(event)
        if np.linalg.norm(point - self._pressed_at) <= _CLICK_PX and (at := self._pick(point)) is not None:
            self.fly_to(self._marks[at].name)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """The turns that led out to the globe go on for a while, and must not end its first flight."""
        point, factor = self._from_middle(event), _WHEEL_ZOOM ** (event.angleDelta().y() / 120)
        is_farthest = self.camera.zoom(factor, point).limit(self._side_px).radius_px == self.camera.radius_px
        if factor <= 1 and (self._flight or is_farthest):
            return
        self.stop()
        at = self._pick(point)
        self._move(self.camera.zoom(min(factor, MAX_RADIUS_PX / self.camera.radius_px), point))
        if factor > 1 and at is not None:
            arrival = self._frame(self._caps[at], _ARRIVAL_SHARE)
            if self.camera.radius_px >= arrival.radius_px:
                self.site_chosen.emit(self._marks[at].name)

    # Painting

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(*BACKGROUND))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(*self._middle)
            self._paint_earth(painter)
            self._paint_sites(painter)
            painter.resetTransform()
            hint = "Click a site to fly there"
            if self._unplaced:
                hint += f". Not shown, for lack of a position: {format_count(self._unplaced, 'site')}"
            paint_caption(painter, self.width() / 2, self.height() - 36, hint, QUIET)

    def _paint_earth(self, painter: QPainter) -> None:
        radius_px = self.camera.radius_px
        disc_px = min(radius_px, float(np.linalg.norm(self._middle)))  # a larger one fills the view just the same
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_SEA)
        painter.drawEllipse(QPointF(), disc_px, disc_px)
        self._fill(painter, outline_land(), _LAND)
        points, is_near = self.camera.project(outline_graticule().points)
        painter.strokePath(to_path(points, outline_graticule().joined & is_near), QPen(_GRATICULE, 1))

        shade = QRadialGradient(QPointF(), radius_px)
        shade.setStops([(0.55, QColor(0, 0, 0, 0)), (1.0, QColor(0, 0, 0, 130))])
        veil = QColor(PANEL)
        veil.setAlphaF(float(np.interp(np.log(radius_px), np.log(_COAST_FADES_PX), [0, 1])))
        painter.setBrush(veil if veil.alpha() else shade)
        painter.drawEllipse(QPointF(), disc_px, disc_px)

    def _fill(self, painter: QPainter, rings: Lines, colour: QColor, edge: QColor | None = None) -> None:
        """Those of some rings that are at least partly on the near side."""
        points, is_near = self.camera.project(rings.points)
        shows = np.isin(rings.line, rings.line[is_near])
        path = to_path(points[shows], rings.joined[shows])
        painter.fillPath(path, colour)
        if edge:
            painter.strokePath(path, QPen(edge, 1))

    def _paint_sites(self, painter: QPainter) -> None:
        tint = QColor(ACCENT)
        tint.setAlpha(70)
        self._fill(painter, self._footprints, tint, ACCENT)
        places, is_near = self._place_sites()
        in_view = np.flatnonzero(is_near & (abs(places) <= self._middle).all(axis=1)).tolist()
        in_view.sort(key=self._rank_for_label)
        for at in reversed(in_view):
            stands_out = at == self._hovered or self._marks[at].name == self._present
            painter.setPen(QPen(TEXT if stands_out else PANEL, 1.5))
            painter.setBrush(SKETCH if self._marks[at].findings else ACCENT)
            painter.drawEllipse(QPointF(*places[at]), _DOT_PX, _DOT_PX)
        taken: list[QRectF] = []
        for at in in_view[:_MAX_LABELS]:
            self._paint_label(painter, self._marks[at], places[at], taken)

    def _rank_for_label(self, at: int) -> tuple[bool, bool, int]:
        return at != self._hovered, self._marks[at].name != self._present, -self._marks[at].findings

    def _paint_label(self, painter: QPainter, mark: SiteMark, place: Array, taken: list[QRectF]) -> None:
        """To the right of its dot, or else to the left. One that has no room is left out."""
        text = f"{mark.name}: {format_count(mark.findings, 'finding')}" if mark.findings else mark.name
        metrics = painter.fontMetrics()
        width, height = min(metrics.horizontalAdvance(text) + 2, _MAX_LABEL_PX), metrics.height()
        for left in (place[0] + 2 * _DOT_PX, place[0] - 2 * _DOT_PX - width):
            room = QRectF(left, place[1] - height / 2, width, height)
            if room.right() <= self._middle[0] and not any(room.intersects(other) for other in taken):
                taken.append(room)
                paint_text(painter, room.translated(1, 1), text, PANEL)
                paint_text(painter, room, text)
                return

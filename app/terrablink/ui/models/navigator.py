"""The camera, its flights, and how it frames a cue."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.imagery.grid import Grid
from terrablink.ui.models.display import Display
from terrablink.ui.models.scene_loader import SceneLoader
from terrablink.ui.workers import make_timer
from terrablink.view.camera import Camera
from terrablink.view.outline import Outline
from terrablink.view.terrain import Terrain

_TILT_OVER_RELIEF = 28.0
_FLIGHT_STEP_MS = 8
_LAST_STEP_S = 0.03  # a step nearer the end than this would be shown too late to be seen


@dataclass(frozen=True)
class FramingParams:
    """A span is the number of the grid's pixels from the top of the view to its bottom."""

    usual_span_px: float = 128
    max_usual_zoom: float = 6
    """Screen pixels for one of the grid's. A tall window shows more ground, and not larger squares."""
    object_widths_in_view: float = 4
    max_surroundings_px: float = 128
    """A large object needs no more ground round it than this."""
    max_widening: float = 4
    """Times the usual span. Zooming out further is a look round, and no wish to see the next cues so."""
    min_cue_size_px: float = 12
    """On the screen. Where the analyst's zoom makes a cue smaller, it is shown nearer."""


PARAMS = FramingParams()


class _Flight(NamedTuple):
    start: Camera
    end: Camera
    began: float
    seconds: float


class Navigator(QObject):
    """Holds the camera, and moves it at once or in a timed flight.

    Cues are shown at one working zoom, which follows the analyst's own zooming on any of them.
    """

    moved = Signal()
    moved_by_hand = Signal()
    zoomed_past_scene = Signal()

    def __init__(self, scene_loader: SceneLoader, display: Display, parent: QObject) -> None:
        super().__init__(parent)
        self._scene_loader = scene_loader
        self._display = display
        self.camera = Camera((0, 0, 0), 1)
        self.steady_widths_px: dict[Grid, float] = {}
        """The typical width of the objects that are listed on these grids, which the usual zoom then suits."""
        self._own_span_px: float | None = None
        self._on_cue = False
        """Whether the last place that was asked for is a cue."""
        self._framed: Outline | None = None
        """That cue, until the camera is moved from it."""
        self._size = (800, 600)
        self._fitted = True
        self._flight: _Flight | None = None
        self._stepping = make_timer(self, self._step_flight, _FLIGHT_STEP_MS)
        scene_loader.dropped.connect(self._abandon_flight)
        scene_loader.replaced.connect(self._enter_scene)
        display.changed.connect(self._follow_display)
        display.loaded.connect(self._forget_own_zoom)

    @property
    def _terrain(self) -> Terrain | None:
        return self._scene_loader.scene.terrain if self._scene_loader.scene else None

    @property
    def fitted(self) -> bool:
        """Whether the whole scene is in view, as it was when it opened."""
        return self._fitted

    @property
    def flying(self) -> bool:
        return self._flight is not None

    @property
    def destination(self) -> Camera:
        return self._fit_to_pane(self._flight.end) if self._flight else self.camera

    def resize(self, width: int, height: int) -> None:
        self._size = max(width, 2), max(height, 2)
        if self._fitted and self._terrain:
            self._flight = None
            self._set_camera(self._fit_camera(self._terrain))
        else:
            self._frame_again()
            self._set_camera(self.camera)

    def _frame_again(self) -> None:
        """A cue near the scene's edge lies off centre, and a pane of another size could lose it."""
        if self._framed is None or not (terrain := self._terrain):
            return
        self.camera = self._fit_to_pane(self.camera)
        end = self.camera_for(terrain, self._framed)
        if self._flight:
            self._flight = self._flight._replace(end=end)
        else:
            self.camera = end

    def move(self, camera: Camera, seconds: float = 0, *, by_hand: bool = True) -> None:
        """Move the camera, in a flight if `seconds` is given. A move `by_hand` stops a tour."""
        self._fitted = False
        self._framed = None
        if by_hand:
            self.moved_by_hand.emit()
        if seconds > 0:
            self._flight = _Flight(self.camera, self._fit_to_pane(camera), time.monotonic(), seconds)
            self._stepping.start()
            self.moved.emit()
        else:
            self._flight = None
            self._set_camera(camera)

    def fit(self, seconds: float = 0.4) -> None:
        if terrain := self._terrain:
            self.move(self._fit_camera(terrain), seconds)
            self._fitted = True
            self._on_cue = False

    def _fit_camera(self, terrain: Terrain) -> Camera:
        tilt = 0 if terrain.flat else _TILT_OVER_RELIEF
        return Camera.fit(terrain, self._fit_to_pane(self.camera).size, tilt).lift_above(terrain)

    def north_up(self) -> None:
        if terrain := self._terrain:
            self.move(replace(self.destination.anchor(terrain), heading=0, tilt=0), seconds=0.3)

    def zoom(self, factor: float) -> None:
        """Towards the middle of the view."""
        width, height = self.destination.size
        self._zoom_from(self.destination, factor, width / 2, height / 2, seconds=0.12)

    def zoom_at(self, factor: float, x: float, y: float, seconds: float = 0) -> None:
        """Towards a position on the screen."""
        self._zoom_from(self.camera, factor, x, y, seconds)

    def _zoom_from(self, camera: Camera, factor: float, x: float, y: float, seconds: float) -> None:
        if not (terrain := self._terrain):
            return
        if factor < 1 and (self._display.on_globe or camera.is_zoomed_out(terrain)):
            self.zoomed_past_scene.emit()
        else:
            self.move(camera.zoom_by(terrain, factor, x, y), seconds)
            if self._on_cue:
                self._adopt_zoom(terrain)

    def _adopt_zoom(self, terrain: Terrain) -> None:
        span_px = self._size[1] / self.destination.zoom(terrain)
        is_look_round = span_px > PARAMS.max_widening * self._find_usual_span(terrain)
        self._own_span_px = None if is_look_round else span_px

    def _forget_own_zoom(self) -> None:
        self._own_span_px = None
        self._on_cue = False

    def go_to(self, col: float, row: float, span_px: float | None = None, seconds: float = 0.5) -> None:
        if terrain := self._terrain:
            span = span_px or min(self.camera.size) / self.destination.zoom(terrain)
            self.move(self.destination.look_at(terrain, col, row, span), seconds)
            self._on_cue &= span_px is None

    def show_cue(self, outline: Outline, seconds: float) -> None:
        if terrain := self._terrain:
            self.move(self.camera_for(terrain, outline), seconds, by_hand=False)
            self._on_cue, self._framed = True, outline

    def show_pixel(self, col: float, row: float, span_px: float, seconds: float) -> None:
        if terrain := self._terrain:
            self.move(self.camera_at(terrain, col, row, span_px), seconds)
            self._on_cue = False

    def _start_over(self, terrain: Terrain) -> Camera:
        """The camera from which a move over some ground would begin, which at another site shows all of it."""
        return self.destination if terrain is self._terrain else self._fit_camera(terrain)

    def camera_at(self, terrain: Terrain, col: float, row: float, span_px: float) -> Camera:
        """The camera that `show_pixel` would end with."""
        centred = self._start_over(terrain).look_at(terrain, col, row, span_px)
        return centred.slide_onto_scene(terrain, np.array([[col - 0.5, row - 0.5], [col + 0.5, row + 0.5]]))

    def camera_for(self, terrain: Terrain, outline: Outline) -> Camera:
        """The camera that shows all of a cue at the working zoom, or as near to it as can be, in a full view."""
        start = self._start_over(terrain)
        width, height = start.size
        col, row = outline.centre.tolist()
        span_px = self._choose_span(terrain, outline)
        camera = start.look_at(terrain, col, row, span_px * min(width, height) / height)
        if self._own_span_px is None:
            camera = camera.close_in(terrain)
        framed = camera.back_off(terrain, outline.corners)
        whole = Camera.fit(terrain, start.size)
        if not (start.tilt or start.heading) and framed.distance > max(whole.distance, camera.distance):
            return whole  # a change across all of the scene needs no margin beyond it
        return framed.slide_onto_scene(terrain, outline.corners)

    def _find_usual_span(self, terrain: Terrain) -> float:
        width_px = self.steady_widths_px.get(terrain.grid, 0)
        suited_px = min(PARAMS.object_widths_in_view * width_px, width_px + PARAMS.max_surroundings_px)
        return max(suited_px, PARAMS.usual_span_px, self._size[1] / PARAMS.max_usual_zoom)

    def _choose_span(self, terrain: Terrain, outline: Outline) -> float:
        usual_px = self._find_usual_span(terrain)
        if self._own_span_px is None:
            return usual_px
        widest_px = self._size[1] * outline.extent_px / PARAMS.min_cue_size_px
        return min(self._own_span_px, max(widest_px, usual_px))

    def _fit_to_pane(self, camera: Camera) -> Camera:
        """Give a camera the size of one pane, which side by side is half of the view."""
        width, height = self._size
        size = width // 2 if self._display.shown.mode == "side" else width, height
        return camera if camera.size == size else replace(camera, size=size)

    def _set_camera(self, camera: Camera) -> None:
        self.camera = self._fit_to_pane(camera)
        self.moved.emit()

    def _step_flight(self) -> None:
        flight = self._flight
        if not (flight and self._terrain):
            self._stepping.stop()
            return
        elapsed_s = time.monotonic() - flight.began
        if flight.seconds - elapsed_s < _LAST_STEP_S:
            self._flight = None
            self._set_camera(flight.end.lift_above(self._terrain))
        else:
            self._set_camera(flight.start.fly_towards(flight.end, elapsed_s / flight.seconds).lift_above(self._terrain))

    def _abandon_flight(self) -> None:
        self._flight = None

    def _enter_scene(self, same_ground: bool) -> None:
        assert self._terrain
        self.camera = self.camera.lift_above(self._terrain)
        if not same_ground:
            self.camera = self._fit_camera(self._terrain)
            self._fitted = True
            self._on_cue, self._framed = False, None

    def _follow_display(self) -> None:
        scene = self._scene_loader.scene
        exaggeration = self._display.shown.exaggeration
        if scene and scene.terrain.exaggeration != exaggeration:
            scene.terrain = scene.terrain.exaggerate(exaggeration)
            x, y, z = scene.terrain.drop_to_ground(np.array(self.camera.target)).tolist()
            self.camera = replace(self.camera, target=(x, y, z)).lift_above(scene.terrain)
        if self._fit_to_pane(self.camera) is self.camera:
            return
        if scene and self._fitted:
            self._flight = None
            self.camera = self._fit_camera(scene.terrain)
        self._frame_again()
        self.camera = self._fit_to_pane(self.camera)

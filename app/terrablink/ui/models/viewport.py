"""The 3D view without its widget, and the record of the ground that it has shown."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import shapely
from PySide6.QtCore import QObject, QTimer, Signal

from terrablink import catalogue
from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey
from terrablink.project import Coverage
from terrablink.ui.models.display import Display
from terrablink.ui.models.navigator import Navigator
from terrablink.ui.models.prefetcher import Spot
from terrablink.ui.models.render_loop import RenderLoop
from terrablink.ui.models.scene_loader import SceneLoader
from terrablink.ui.models.session import NO_FLIGHT, QUICK, Session
from terrablink.ui.workers import make_timer
from terrablink.view.camera import Camera
from terrablink.view.renderer import Renderer
from terrablink.view.scene import TileScene
from terrablink.view.terrain import Terrain
from terrablink.view.textures import LayerStyle

_CLOSE_ZOOM = 2.0  # screen pixels for one of the grid's
_DWELL_MS = 400

_RAYS_A_SIDE = 9
_LATTICE_POINTS_A_SIDE = 65


class Viewport(QObject):
    """Joins the scene, the camera and the render loop, and flies to the selected cue."""

    changed = Signal()
    failed = Signal(str)
    """Imagery could not be read."""

    def __init__(self, session: Session, display: Display, renderer: Renderer, parent: QObject) -> None:
        super().__init__(parent)
        self.session = session
        self.display = display
        self.scene_loader = SceneLoader(display, self)
        self.navigator = Navigator(self.scene_loader, display, self)
        self.render_loop = RenderLoop(session, display, self.scene_loader, self.navigator, renderer)
        self._coverage_tracker = CoverageTracker(display, self.scene_loader, self.navigator, self.render_loop)
        self.scene_loader.worker.failed.connect(self.failed)
        self.render_loop.failed.connect(self.failed)
        self.render_loop.changed.connect(self.changed)
        self._on_arrival: Callable[[], object] | None = None
        self._just_crossed = False
        if not display.offscreen:  # the review goes on while a film is made, and must not move its camera
            session.site_changed.connect(self._follow_site)
            session.selection_changed.connect(self._follow_selection)
        display.loaded.connect(self._forget_arrival)
        self.scene_loader.replaced.connect(self._arrive)

    def close(self) -> None:
        for child in self.findChildren(QTimer):
            child.stop()
        self.scene_loader.close()
        self.render_loop.renderer.close()

    def resize(self, width: int, height: int, density: float) -> None:
        self.render_loop.density = density
        self.navigator.resize(width, height)

    # Going from site to site

    def visit(self, site: str, then: Callable[[], object]) -> None:
        """Go to a site, and call `then` as soon as its scene is open. Going elsewhere meanwhile cancels the call."""
        self.session.go_to_site(site)
        self._call_on_arrival(then)

    def look_ahead(self, spots: Sequence[Spot]) -> None:
        """Have these places loaded, at whichever sites, in place of the next cues. An empty list ends that."""
        self.render_loop.prefetcher.spots = spots
        self.render_loop.refresh()

    def _call_on_arrival(self, then: Callable[[], object]) -> None:
        self._on_arrival = then
        if self.scene:
            self._arrive()

    def _arrive(self) -> None:
        then, self._on_arrival = self._on_arrival, None
        if then:
            then()

    def _forget_arrival(self) -> None:
        self._on_arrival = None

    def _follow_site(self) -> None:
        project, site = self.session.project, self.session.site
        if project and site and site != self.display.site:
            self._forget_arrival()
            self._just_crossed = self.session.selected is not None
            self.display.cross_to(project, site)

    def _follow_selection(self, seconds: float) -> None:
        cue = self.session.cue
        crossed, self._just_crossed = self._just_crossed, False
        if cue and seconds != NO_FLIGHT and np.isfinite(cue.x) and (self.scene or crossed or self._on_arrival):
            if dates := self.display.dates_of(cue):
                self.display.show_pair(*dates)  # first, since side by side halves the view that must hold the cue
            at_once = (crossed or not self.scene) and seconds <= QUICK
            self._call_on_arrival(partial(self._fly_to_selected, 0 if at_once else seconds))
        self.changed.emit()

    def _fly_to_selected(self, seconds: float) -> None:
        session = self.session
        if session.project and session.selected and self.scene:
            self.navigator.show_cue(session.outlines.of(session.project, session.selected), seconds)
            self.render_loop.restart()

    # What everything that draws needs to know

    @property
    def scene(self) -> TileScene | None:
        return self.scene_loader.scene

    @property
    def survey(self) -> Survey | None:
        return self.scene.textures.survey if self.scene else None

    @property
    def has_imagery(self) -> bool:
        return self.scene_loader.has_imagery

    @property
    def camera(self) -> Camera:
        return self.navigator.camera

    @property
    def layers(self) -> list[LayerStyle]:
        return self.render_loop.layers

    @property
    def density(self) -> float:
        return self.render_loop.density

    @property
    def sharp(self) -> bool:
        return self.render_loop.sharp


def _close_cells(camera: Camera, terrain: Terrain) -> tuple[Array, Array]:
    """The rows and columns of the coverage's cells whose middles are in view, and close."""
    cell_px = Coverage.CELL_PX
    middle_col, middle_row = (terrain.to_pixel(np.array(camera.target)) // cell_px).astype(int)
    reach = max(camera.size) // cell_px
    offsets = np.arange(-reach, reach + 1)
    cols, rows = np.meshgrid(middle_col + offsets, middle_row + offsets)
    screen, depth = camera.project(terrain.to_world((cols + 0.5) * cell_px, (rows + 0.5) * cell_px))
    close = depth * _CLOSE_ZOOM <= camera.focal_px * terrain.pixel_size
    on_grid = terrain.grid.holds(cols * cell_px + 1, rows * cell_px + 1)
    kept = camera.sees(screen) & close & on_grid
    return rows[kept], cols[kept]


class CoverageTracker(QObject):
    """Adds ground to the project's coverage once it has stood sharp and close on screen for a moment."""

    def __init__(
        self, display: Display, scene_loader: SceneLoader, navigator: Navigator, render_loop: RenderLoop
    ) -> None:
        super().__init__(render_loop)
        self._display = display
        self._scene_loader = scene_loader
        self._navigator = navigator
        self._render_loop = render_loop
        self._dwelling_on: Camera | None = None
        self._dwell = make_timer(self, self._mark_inspected, _DWELL_MS, once=True)
        render_loop.changed.connect(self._restart_dwell)

    def _restart_dwell(self) -> None:
        if not self._dwell.isActive() or self._dwelling_on != self._navigator.camera:
            self._dwelling_on = self._navigator.camera
            self._dwell.start()

    def _mark_inspected(self) -> None:
        display = self._display
        scene = self._scene_loader.drawable
        if not (display.coverage and scene and self._render_loop.sharp) or display.playing or display.on_globe:
            return
        grew = display.add_coverage(*_close_cells(self._navigator.camera, scene.terrain))
        if grew and display.shown.coverage:
            self._render_loop.refresh()


def compute_area_in_view(viewport: Viewport) -> shapely.Geometry:
    """The part of the imagery that is on screen, in longitude and latitude."""
    if not (viewport.scene and viewport.scene.terrain.grid.on_earth):
        raise Error("The view shows no place on the Earth. Give a position or a file instead.")
    terrain = viewport.scene.terrain
    grid = terrain.grid
    camera = viewport.navigator.destination

    # Rays find the screen's edges when zoomed in. The lattice finds the imagery's edges when zoomed out.
    xs, ys = (np.linspace(0, side, _RAYS_A_SIDE) for side in camera.size)
    hits = (camera.pick(terrain, x, y) for x in xs for y in ys)
    struck_px = [terrain.to_pixel(hit) for hit in hits if hit is not None]
    cols, rows = (np.ravel(axis) for axis in grid.lattice(_LATTICE_POINTS_A_SIDE))
    seen = camera.sees(camera.project(terrain.to_world(cols, rows))[0])
    points_px = np.vstack([*struck_px, np.c_[cols[seen], rows[seen]]])

    shown_px = shapely.multipoints(points_px).convex_hull & shapely.box(0, 0, grid.width, grid.height)
    if not shown_px.area:
        raise Error("No imagery is in the view. Move it, or give a position or a file instead.")
    shown = shapely.transform(shown_px, lambda pixels: np.column_stack(grid.to_xy(*pixels.T)))
    return catalogue.area_of(shown, grid.crs, "The view")

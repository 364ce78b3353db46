"""Loading the segmenting model, and encoding where the analyst is and where they will go next."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from statistics import median

import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.arrays import Array
from terrablink.embeddings.segmenter import load_segmenter
from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.ui.canvas.tool import GroundView
from terrablink.ui.models.view_source import ViewSource
from terrablink.ui.outlining.encodings import EncodedTile, Encodings, Place, SiteImagery
from terrablink.ui.search.drawn_findings import DrawnFindings
from terrablink.ui.workers import Worker, make_timer
from terrablink.ui.workspace import Workspace
from terrablink.view.camera import Camera

_REST_MS = 150
_RAYS_A_SIDE = 5
_CUES_AHEAD = 2
_SPARE_TILES = 3  # of the cache, for the coarser ones that a large thing needs
_REMEMBERED_SIZES = 5


class LookAhead(QObject):
    """While it runs, it encodes one tile after another, the most wanted first, until the cache is full of them."""

    changed = Signal()
    """The model or a tile has become ready."""
    failed = Signal(str)
    """The model cannot be loaded or run, or the imagery cannot be read."""

    def __init__(self, workspace: Workspace, findings: DrawnFindings) -> None:
        super().__init__(workspace.window)
        self._session, self._display, self._viewport = workspace.session, workspace.display, workspace.viewport
        self._findings = findings
        self.encodings: Encodings | None = None
        """None until the model has been loaded."""
        self.kept_sizes_px: deque[float] = deque(maxlen=_REMEMBERED_SIZES)
        """The roots of the areas of the last outlines at this site."""
        self._name = ""
        self._running = False
        self._cursor_px: Array | None = None
        self._paused = False
        self.worker = Worker(self)
        self.worker.failed.connect(self.failed)
        self._rest = make_timer(self, self._encode_next, _REST_MS, once=True)
        for signal in (self._viewport.navigator.moved, self._viewport.scene_loader.replaced):
            signal.connect(self._rest.start)
        for signal in (self._display.changed, self._session.selection_changed):
            signal.connect(self._look_again)
        self._display.survey_changed.connect(self._leave_site)
        self._display.loaded.connect(self._forget_tiles)

    def start(self, name: str) -> None:
        if name != self._name:
            self._name, self.encodings = name, None
            self.worker.cancel()
        self._running = True
        self._encode_next()

    def stop(self) -> None:
        """What has been encoded stays, for the next time."""
        self._running = False

    def pause(self, paused: bool) -> None:
        """A click that is waiting for its own tiles needs the cores."""
        self._paused = paused
        self._look_again()

    def follow_cursor(self, pixel: Array | None) -> None:
        self._cursor_px = pixel
        self._look_again()

    @property
    def is_ready(self) -> bool:
        """Whether a click where it is likeliest would be answered at once."""
        place = next(self._list_places_in_view(), None)
        return bool(self.encodings and place and all(map(self.encodings.holds, self.encodings.find_tiles(place))))

    @property
    def is_working(self) -> bool:
        """Whether it is loading or encoding, or is about to see what to encode."""
        return self.worker.busy or self._rest.isActive()

    @property
    def usual_size_px(self) -> float | None:
        return median(self.kept_sizes_px) if self.kept_sizes_px else None

    def locate(self, pixel: Array) -> Place:
        """Where the model looks for a click on a column and row of the site on view."""
        assert self._display.source
        return self._make_place(self._display.source, pixel, self._findings.dates, self._viewport.navigator.destination)

    def _make_place(self, source: ViewSource, pixel: Array, dates: tuple[int, int], camera: Camera) -> Place:
        assert self._viewport.scene
        imagery = SiteImagery.of(source)
        usual_px = self.usual_size_px if source is self._display.source else None
        return Place(imagery, pixel, dates, imagery.choose_zoom(camera.zoom(self._viewport.scene.terrain), usual_px))

    def _leave_site(self) -> None:
        self._cursor_px = None
        self.kept_sizes_px.clear()

    def _forget_tiles(self) -> None:
        if self.encodings:
            self.encodings.clear()

    # The next tile

    def _look_again(self) -> None:
        if self._running and not self._rest.isActive():
            self._rest.start()

    def _encode_next(self) -> None:
        if not self._running or self.worker.busy:
            return
        if not (encodings := self.encodings):
            self.worker.start(partial(_load, self._name), self._take_model)
        elif not self._paused and (tile := self._find_most_wanted(encodings)):
            self.worker.start(lambda _: encodings.get(tile), self._go_on)

    def _take_model(self, encodings: Encodings) -> None:
        self.encodings = encodings
        self._go_on()

    def _go_on(self, _: object = None) -> None:
        self.changed.emit()
        if not self._rest.isActive():  # otherwise the view is still moving
            self._encode_next()

    def _find_most_wanted(self, encodings: Encodings) -> EncodedTile | None:
        """Every wanted tile is asked for, so that the next one pushes none of them out."""
        tiles = dict.fromkeys(tile for place in self._list_places(encodings) for tile in encodings.find_tiles(place))
        wanted = islice(tiles, max(encodings.capacity - _SPARE_TILES, 2))
        return next(iter([tile for tile in wanted if not encodings.holds(tile)]), None)

    def _list_places(self, encodings: Encodings) -> Iterator[Place]:
        """The view, then the next cues or objects, and then the ground round the view."""
        if not (in_view := list(self._list_places_in_view())):
            return
        yield from in_view
        yield from self._list_next_cues()
        stride_px = encodings.measure_stride_px(in_view[0].zoom)
        for step in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            yield in_view[0]._replace(pixel=in_view[0].pixel + np.multiply(step, stride_px))

    def _list_places_in_view(self) -> Iterator[Place]:
        """From the cursor outwards. Ground that a tilted view shows far off comes last."""
        scene, display = self._viewport.scene, self._display
        if not (scene and display.site and display.count > 1 and self._viewport.has_imagery):
            return
        camera, terrain = self._viewport.navigator.destination, scene.terrain
        first = self.locate(self._guess_click(GroundView(camera, terrain)))
        yield first
        positions = product(*(np.linspace(0, side, _RAYS_A_SIDE) for side in camera.size))
        pixels = [terrain.to_pixel(hit) for at in positions if (hit := camera.pick(terrain, *at)) is not None]
        for pixel in sorted(pixels, key=lambda pixel: np.hypot(*(pixel - first.pixel))):
            yield first._replace(pixel=pixel)

    def _guess_click(self, view: GroundView) -> Array:
        """At the cursor, or else on the selected cue, or else in the middle of the view."""
        session = self._session
        if self._cursor_px is not None:
            return self._cursor_px
        if session.project and (cue := session.cue) and cue.origin != "example":
            centre = session.outlines.of(session.project, cue.id).centre
            if view.camera.sees(view.to_screen(centre)):
                return centre
        return view.terrain.to_pixel(np.array(view.camera.target))

    def _list_next_cues(self) -> Iterator[Place]:
        project, scene = self._display.project, self._viewport.scene
        if not (project and scene and project is self._session.project and self._session.selected):
            return
        for cue in map(project.cue, self._session.upcoming(_CUES_AHEAD)):
            source = None if cue.origin == "example" else self._display.sites.find_source(project.site(cue.site))
            if source and source.has_imagery and (dates := source.dates_of(cue)):
                outline = self._session.outlines.of(project, cue.id)
                camera = self._viewport.navigator.camera_for(scene.terrain, outline)
                yield self._make_place(source, outline.centre, dates, camera)


def _load(name: str, _: Progress) -> Encodings:
    try:
        return Encodings(load_segmenter(name, may_fetch=False))
    except Error as error:
        raise Error(f"{error} The command Segmenting model (F1) chooses another.") from error

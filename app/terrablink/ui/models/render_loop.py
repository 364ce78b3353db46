"""Deciding what is drawn, and which tiles are loaded for it and fetched ahead."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QImage

from terrablink.cores import core_count
from terrablink.errors import Cancelled, Error
from terrablink.project import SiteMaps
from terrablink.ui.models.display import Display
from terrablink.ui.models.navigator import Navigator
from terrablink.ui.models.prefetcher import CUES_AHEAD, Prefetcher
from terrablink.ui.models.scene_loader import SceneLoader
from terrablink.ui.models.session import Session
from terrablink.ui.widgets.painting import wrap_screen_image
from terrablink.ui.workers import make_timer
from terrablink.view.layer_overlay import LayerStack
from terrablink.view.map_overlay import OverlayOptions
from terrablink.view.quadtree import Tile
from terrablink.view.renderer import Renderer
from terrablink.view.scene import TileScene
from terrablink.view.textures import LayerStyle

_SHARP_TIMEOUT_MS = 300  # how long the old picture stays up for a sharp new one
_COLLECT_MS = 12  # tiles that arrive within this time are drawn together
_PREFETCH_MS = 60
_PREFETCH_IN_PLAYBACK_MS = 5
_SETTLE_MS = 10  # a rough map is painted before the exact one is asked for
_REST_MS = 90  # a view that has not been moved for so long has come to rest
_FEW_CORES = 2  # which cannot both keep frames quick and map new ground
_MAPPED_CUES_AHEAD = 2
_COMPARED_OPACITY = 0.45  # of the map's usual one, so that the change shows through


class _Frame(NamedTuple):
    signature: object
    buffer: int
    image: QImage
    kept_alive: object
    """The image's memory, and the arrays whose ids are in the signature."""


class RenderLoop(QObject):
    """Follows the display and the camera: it requests tiles, renders each pane, and times playback and flicker."""

    changed = Signal()
    failed = Signal(str)

    def __init__(
        self, session: Session, display: Display, scene_loader: SceneLoader, navigator: Navigator, renderer: Renderer
    ) -> None:
        super().__init__(scene_loader)
        self._session = session
        self._display = display
        self._scene_loader = scene_loader
        self._navigator = navigator
        self.renderer = renderer
        self.density = 1.0
        self.layers: list[LayerStyle] = []
        """What is on screen. It follows the display's layers as soon as there are tiles for it."""
        self.prefetcher = Prefetcher(session, display, scene_loader, navigator)
        self._wanted: list[LayerStyle] = []
        self._wanted_since = 0.0
        self._requested_maps: SiteMaps | None = None
        """Those of the last request. Asking the project again for each part of a frame would slow it."""
        self._frames: list[_Frame] = []
        """The last two, for two panes or the two dates of a flicker. The latest is last."""
        self._animation = make_timer(self, self._tick, 0)
        self._sharp_timeout = make_timer(self, self.refresh, _SHARP_TIMEOUT_MS + 20, once=True)
        self._collecting = make_timer(self, self._collect, _COLLECT_MS, once=True)
        self._prefetching = make_timer(self, self._prefetch, _PREFETCH_MS, once=True)
        self._settling = make_timer(self, self.refresh, _SETTLE_MS, once=True)
        self._moving = make_timer(self, self.refresh, _REST_MS, once=True)
        # At another site the dates and the camera are set in several steps, and only the last view is worth loading.
        self._crossing = make_timer(self, self._collect, 0, once=True)
        session.site_changed.connect(self._crossing.start)
        scene_loader.spare_opened.connect(self._prefetch)
        if core_count() <= _FEW_CORES:
            navigator.moved_by_hand.connect(self._moving.start)
        scene_loader.tiles_loaded.connect(self._await_tiles, Qt.ConnectionType.QueuedConnection)
        scene_loader.dropped.connect(self._clear)
        scene_loader.opened.connect(self.refresh)
        navigator.moved.connect(self.refresh)
        display.changed.connect(self._follow_display)
        session.revised.connect(self._follow_teaching)

    @property
    def _shows_map(self) -> bool:
        return self._display.map_visible and self._display.site == self._session.site

    @property
    def _maps(self) -> SiteMaps | None:
        """The project's maps, if they are to be shown."""
        return self._session.maps if self._shows_map else None

    @property
    def _maps_later_pane_only(self) -> bool:
        """In teaching and in a figure, the earlier date is left bare, so that what was there already can be seen."""
        return (self._display.teaching or self._display.offscreen) and self._display.shown.mode == "side"

    @property
    def map_options(self) -> OverlayOptions | None:
        """The map to lay over the imagery: that of the date on screen, or of all dates while it is taught.

        Compared dates get the same map, since a difference would look like change.
        """
        display = self._display
        if not (self.layers and self._shows_map and (maps := self._requested_maps or self._maps)):
            return None
        ids = [acquisition.id for acquisition in maps.survey.acquisitions]
        on_screen = self.layers[0].acquisition.id
        opacity = display.shown.map_opacity
        date = ids.index(on_screen) if on_screen in ids else display.shown.date
        if display.shown.mode != "single":
            opacity *= 1 if self._maps_later_pane_only else _COMPARED_OPACITY
            date = display.pair[1]
        all_dates = display.teaching and not display.playing
        return OverlayOptions(maps, (0, len(ids) - 1) if all_dates else (date, date), opacity)

    @property
    def map_sharp(self) -> bool:
        """Whether the map, if it shows, is up to date all over the view."""
        scene = self._scene_loader.drawable
        maps = self._maps
        return not (scene and maps) or scene.map_overlay.sharp(maps, scene.tiles(self._navigator.destination))

    @property
    def map_current(self) -> bool:
        """Whether the map follows the latest training sample all over the view, if only roughly."""
        scene = self._scene_loader.drawable
        maps = self._maps
        return self.map_sharp or bool(scene and maps and scene.map_overlay.shows_roughly(maps))

    @property
    def layer_stack(self) -> LayerStack:
        """The analyst's layers are hidden with the overlays, and during a check, whose answer they might hint at."""
        display = self._display
        is_bare = display.checking or not display.shown.overlays
        return LayerStack(basemap=display.layer_stack.basemap) if is_bare else display.layer_stack

    @property
    def complete(self) -> bool:
        """Whether the view is sharp, and the basemap has come or failed too. `sharp` never waits on its server."""
        scene = self._scene_loader.drawable
        return self.sharp and (not scene or scene.layer_overlay.has_basemap(scene.ground(self._navigator.camera)))

    @property
    def sharp(self) -> bool:
        """Whether the view has arrived, with every tile of every compared date loaded."""
        scene = self._scene_loader.scene
        if scene is None or self._navigator.flying or self._scene_loader.worker.busy:
            return False
        if not self._scene_loader.has_imagery:
            return True
        wanted, soon = self._display.layers()
        needed = wanted + soon if self._display.shown.mode == "flicker" else wanted
        loaded = all(scene.is_sharp(self._navigator.camera, layer) for layer in needed)
        has_layers = scene.layer_overlay.has_layers(scene.ground(self._navigator.camera))
        return self.layers == wanted and loaded and has_layers and self.map_sharp

    def image(self, pane: int) -> QImage:
        """Render one of `layers`. A frame that is still kept is not drawn again."""
        scene = self._scene_loader.scene
        camera = self._navigator.camera
        assert scene
        tiles = scene.pictures(camera, self.layers[pane])
        if (map_options := self.map_options) and (pane or not self._maps_later_pane_only):
            tiles = scene.map_overlay.blend(tiles, map_options)
        tiles = scene.layer_overlay.blend(tiles, scene.ground(camera))
        signature = camera, self.density, scene.terrain, [(tile, id(picture), crisp) for tile, picture, crisp in tiles]
        frame = next((one for one in self._frames if one.signature == signature), None)
        if frame is None:
            self._frames = self._frames[-1:]
            buffer = 1 - self._frames[0].buffer if self._frames else 0
            pixels = self.renderer.render(camera, scene.terrain, tiles, self.density, buffer)
            frame = _Frame(signature, buffer, wrap_screen_image(pixels), (pixels, tiles))
            frame.image.setDevicePixelRatio(self.density)
        self._frames = [*(one for one in self._frames if one is not frame), frame]
        return frame.image

    def restart(self) -> None:
        """Begin on a new place, whose first picture gets its full time in a flicker."""
        if self._display.animated:
            self._animation.start()
        self._request()

    def refresh(self) -> None:
        """Show the wanted layers if they can be, and see that what they lack is on its way."""
        self._requested_maps = None
        if scene := self._scene_loader.drawable:
            scene.density = self.density
            scene.show_layers(self.layer_stack)
            self._update_wanted()
            if not self._crossing.isActive():
                self._load(scene)
                self._request_map(scene)
                scene.layer_overlay.request(scene.ground(self._navigator.destination))
            if self._wanted != self.layers and self._can_show_wanted(scene):
                self.layers = self._wanted
        elif self._scene_loader.scene and not self._scene_loader.has_imagery:
            self._prefetching.start(_PREFETCH_MS)
        self.changed.emit()

    def _update_wanted(self) -> None:
        wanted, _ = self._display.layers()
        if wanted != self._wanted:
            self._wanted = wanted
            self._wanted_since = time.monotonic()
            self._sharp_timeout.start()

    def _load(self, scene: TileScene) -> None:
        if not all(scene.is_sharp(self._navigator.destination, layer) for layer in self._wanted):
            self.prefetcher.pause()
            self._request()
        elif self._navigator.flying or not self._prefetching.isActive():  # a flight's last frame comes first
            self._prefetching.start(_PREFETCH_IN_PLAYBACK_MS if self._display.playing else _PREFETCH_MS)

    def _can_show_wanted(self, scene: TileScene) -> bool:
        waited_ms = 1000 * (time.monotonic() - self._wanted_since)
        hurried = self._navigator.flying or not self.layers or waited_ms > _SHARP_TIMEOUT_MS
        ready = scene.is_covered if hurried else scene.is_sharp
        return all(ready(self._navigator.camera, layer) for layer in self._wanted)

    def _request(self, cues_ahead: int = 0) -> None:
        if (scene := self._scene_loader.drawable) and not self._crossing.isActive():
            wanted, soon = self._display.layers()
            views = [(self._navigator.destination, layer) for layer in wanted + soon[:1]]
            if not self._navigator.flying:
                views += [(self._navigator.camera, layer) for layer in wanted + soon]
                views += self.prefetcher.list_views_here(scene, cues_ahead)
            scene.request(dict.fromkeys(views))

    def _request_map(self, scene: TileScene, ahead: Sequence[Tile] = ()) -> None:
        self._requested_maps = maps = self._maps
        if not maps:
            scene.map_overlay.hide()
            return
        if self._moving.isActive():
            scene.map_overlay.loader.request([])
            return
        if scene.map_overlay.rough_ready:
            self._settling.start()
        tiles = list(scene.tiles(self._navigator.destination))
        scene.map_overlay.request(maps, tiles, ahead, teaching=self._display.teaching)

    def _prefetch(self) -> None:
        self._request(CUES_AHEAD)
        scene = self._scene_loader.drawable
        if self._navigator.flying:
            return
        if scene and (self._maps or self.layer_stack.layers) and not self._settling.isActive():
            cue_count = _MAPPED_CUES_AHEAD if self._session.selected else 0
            cameras = dict.fromkeys(camera for camera, _ in self.prefetcher.list_views_here(scene, cue_count))
            self._request_map(scene, [tile for camera in cameras for tile in scene.tiles(camera)])
            scene.layer_overlay.request(scene.ground(self._navigator.camera), map(scene.ground, list(cameras)[:1]))
        if self.sharp:
            self.prefetcher.load_other_sites(self.density)

    def _follow_teaching(self) -> None:
        if self._display.map_visible:
            self.refresh()

    def _clear(self) -> None:
        self._requested_maps = None
        self.layers = []

    def _follow_display(self) -> None:
        interval_ms = int(1000 / self._display.shown.rate)
        if not self._display.animated:
            self._animation.stop()
        elif not self._animation.isActive() or self._animation.interval() != interval_ms:
            self._animation.start(interval_ms)
        self.refresh()

    def _tick(self) -> None:
        """Playback waits for a date to load, so that it never shows a blank or blurred one."""
        scene = self._scene_loader.drawable
        if scene and not self._navigator.flying:
            _, soon = self._display.layers()
            if all(scene.is_sharp(self._navigator.camera, layer) for layer in soon[:1]):
                self._display.tick()

    def _await_tiles(self) -> None:
        scene = self._scene_loader.scene
        if scene and scene.all_loaded:
            self._collecting.start(0)
        elif not self._collecting.isActive():
            self._collecting.start(_COLLECT_MS)

    def _collect(self) -> None:
        if not (scene := self._scene_loader.scene):
            return
        unseen_so_far = scene.only_replacing_map
        errors = [error for error in scene.collect() if not isinstance(error, Cancelled)]
        if self.map_sharp or scene.map_overlay.rough_ready or not unseen_so_far:
            self.refresh()
        for error in errors:
            if not isinstance(error, Error):
                raise error
            self.failed.emit(str(error))

"""Opening the 3D scene of the survey on view, and keeping those of a few other sites ready."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress
from terrablink.ui.models.display import Display
from terrablink.ui.models.view_source import ViewSource
from terrablink.ui.workers import Task, Worker
from terrablink.view.scene import TileScene
from terrablink.view.terrain import Terrain
from terrablink.view.textures import Textures

SITES_AHEAD = 3
_MAX_SPARE_SCENES = SITES_AHEAD + 1  # the last one on view stays too, for Up and for undo


@dataclass
class _SceneInputs:
    textures: Textures
    terrain: Terrain

    def close(self) -> None:
        self.textures.close()


class SceneLoader(QObject):
    """Reads a survey's terrain in the background, and holds its `TileScene`."""

    dropped = Signal()
    replaced = Signal(bool)
    """With whether the new scene shows the same ground as the old."""
    opened = Signal()
    """After `replaced`, when the camera has found its place."""
    spare_opened = Signal()
    tiles_loaded = Signal()
    """From a loader thread."""

    def __init__(self, display: Display, parent: QObject) -> None:
        super().__init__(parent)
        self._display = display
        self.scene: TileScene | None = None
        self._source: ViewSource | None = None
        """That of `scene`."""
        self.spares: dict[ViewSource, TileScene] = {}
        """The scenes of other sites, the longest unused first."""
        self._unreadable: set[ViewSource] = set()
        self._closing: list[threading.Thread] = []
        self.worker = Worker(self)
        self._spare_worker = Worker(self)
        display.loaded.connect(self._load)
        display.crossed.connect(self._cross)

    @property
    def has_imagery(self) -> bool:
        return self._display.source is None or self._display.source.has_imagery

    @property
    def drawable(self) -> TileScene | None:
        """The scene, unless a newer one is loading or its imagery is missing."""
        return self.scene if self.has_imagery and not self.worker.busy else None

    def close(self) -> None:
        self.worker.close()
        self._spare_worker.close()
        self._trim_spares(0)
        self._drop()
        for thread in self._closing:
            thread.join()

    def _close_scene(self, scene: TileScene) -> None:
        self._closing = [*filter(threading.Thread.is_alive, self._closing), scene.close()]

    def _drop(self) -> None:
        if self.scene:
            self._close_scene(self.scene)
        self.scene = None
        self.dropped.emit()

    # The scene on view

    def _load(self) -> None:
        source = self._display.source
        assert source
        self._spare_worker.cancel()
        self._trim_spares(0)
        self._unreadable.clear()
        if self.scene and self.scene.terrain.grid != source.survey.grid:
            self._drop()
        self._open(source)

    def _cross(self) -> None:
        """Set the scene aside, and show that of another site: at once, if it is among the spares."""
        source = self._display.source
        assert source
        self.worker.cancel()
        self._spare_worker.cancel()
        ready = self.spares.pop(source, None)
        if self.scene and self._source:
            self.scene.rest()
            self.spares[self._source] = self.scene
            self.scene = None
        self._trim_spares(_MAX_SPARE_SCENES)
        if ready:
            self._show(source, ready)
        else:
            self._drop()
            self._open(source)

    def _open(self, source: ViewSource) -> None:
        self.worker.start(_make_reading_task(source), lambda inputs: self._show(source, self._make_scene(inputs)))

    def _make_scene(self, inputs: _SceneInputs) -> TileScene:
        terrain = inputs.terrain.exaggerate(self._display.shown.exaggeration)
        return TileScene(inputs.textures, terrain, self.tiles_loaded.emit)

    def _show(self, source: ViewSource, scene: TileScene) -> None:
        same_ground = self.scene is not None
        self._drop()
        if scene.terrain.exaggeration != (exaggeration := self._display.shown.exaggeration):
            scene.terrain = scene.terrain.exaggerate(exaggeration)
        self.scene, self._source = scene, source
        self.replaced.emit(same_ground)
        self.opened.emit()

    # The scenes of other sites

    def keep_ready(self, sources: Sequence[ViewSource]) -> None:
        """Keep the scenes of these sites, the most urgent first, and open the next that is lacking."""
        for source in reversed(sources):
            if source in self.spares:
                self.spares[source] = self.spares.pop(source)
        lacking = [one for one in sources if one.has_imagery and one not in self.spares and one not in self._unreadable]
        if lacking and not self._spare_worker.busy:
            self._spare_worker.start(
                partial(_try_task, _make_reading_task(lacking[0])), partial(self._keep_spare, lacking[0])
            )

    def _keep_spare(self, source: ViewSource, inputs: _SceneInputs | None) -> None:
        if inputs:
            self.spares[source] = self._make_scene(inputs)
            self._trim_spares(_MAX_SPARE_SCENES)
        else:
            self._unreadable.add(source)
        self.spare_opened.emit()

    def _trim_spares(self, max_count: int) -> None:
        while len(self.spares) > max_count:
            self._close_scene(self.spares.pop(next(iter(self.spares))))


def _make_reading_task(source: ViewSource) -> Task:
    survey = source.survey
    with_dem = survey.dem and source.has_imagery
    cloud_masks = source.site.settings.cloud_masks if source.site else True

    def read(_: Progress) -> _SceneInputs:
        with ExitStack() as undo:
            reader = Reader(
                survey, source.suspected_clouds, source.overview_file, use_quality=cloud_masks, shared_cache=True
            )
            textures = Textures(reader)
            undo.callback(textures.close)
            terrain = Terrain.read(textures.reader.stack, survey) if with_dem else Terrain(survey.grid)
            undo.pop_all()
        return _SceneInputs(textures, terrain)

    return read


def _try_task(read: Task, progress: Progress) -> _SceneInputs | None:
    """A site that cannot be read is reported only when the analyst goes there."""
    try:
        inputs: _SceneInputs = read(progress)
    except Error:
        return None
    return inputs

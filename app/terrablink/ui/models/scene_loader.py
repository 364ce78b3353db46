"""Opening the 3D scene of the survey that the display has loaded, and closing the one before."""

import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from terrablink.imagery.reader import Reader
from terrablink.progress import Progress
from terrablink.ui.models.display import Display
from terrablink.ui.workers import Worker
from terrablink.view.scene import TileScene
from terrablink.view.terrain import Terrain
from terrablink.view.textures import Textures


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
    tiles_loaded = Signal()
    """From a loader thread."""

    def __init__(self, display: Display, parent: QObject) -> None:
        super().__init__(parent)
        self._display = display
        self.scene: TileScene | None = None
        self.has_imagery = True
        self.overview_file: Path | None = None
        self._closing: list[threading.Thread] = []
        self.worker = Worker(self)
        display.loaded.connect(self._open)

    @property
    def drawable(self) -> TileScene | None:
        """The scene, unless a newer one is loading or its imagery is missing."""
        return self.scene if self.has_imagery and not self.worker.busy else None

    def close(self) -> None:
        self.worker.close()
        self._drop()
        for thread in self._closing:
            thread.join()

    def _drop(self) -> None:
        if self.scene:
            self._closing = [*filter(threading.Thread.is_alive, self._closing), self.scene.close()]
        self.scene = None
        self.dropped.emit()

    def _open(self) -> None:
        survey = self._display.survey
        project = self._display.project
        overview_file = self.overview_file
        assert survey
        self.has_imagery = not (project and project.missing_imagery())
        with_dem = survey.dem and self.has_imagery
        suspected_clouds = self._display.suspected_clouds
        cloud_masks = project.site().settings.cloud_masks if project else True

        def read(_: Progress) -> _SceneInputs:
            with ExitStack() as undo:
                reader = Reader(survey, suspected_clouds, overview_file, use_quality=cloud_masks, shared_cache=True)
                textures = Textures(reader)
                undo.callback(textures.close)
                terrain = Terrain.read(textures.reader.stack, survey) if with_dem else Terrain(survey.grid)
                undo.pop_all()
            return _SceneInputs(textures, terrain)

        if self.scene and self.scene.terrain.grid != survey.grid:
            self._drop()
        self.worker.start(read, self._replace_scene)

    def _replace_scene(self, inputs: _SceneInputs) -> None:
        same_ground = self.scene is not None
        self._drop()
        terrain = inputs.terrain.exaggerate(self._display.shown.exaggeration)
        self.scene = TileScene(inputs.textures, terrain, self.tiles_loaded.emit)
        self.replaced.emit(same_ground)
        self.opened.emit()

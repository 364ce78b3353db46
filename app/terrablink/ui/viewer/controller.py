"""Putting the user's vector files on the view."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Qt

from terrablink.imagery import vectors
from terrablink.progress import Progress
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.canvas.ground_overlays import VectorOverlay
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Worker
from terrablink.view.clear_dates import latest_clear_date
from terrablink.view.scene import TileScene

SUFFIXES = {".gpkg", ".geojson", ".json", ".shp", ".kml", ".kmz", ".gpx", ".fgb"}


class Overlays(QObject):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self.lane = Worker(self)

    def add(self, paths: Sequence[Path]) -> None:
        if not (survey := self._canvas.display.survey):
            return

        def read(_: Progress) -> dict[str, VectorOverlay]:
            return {str(path): VectorOverlay(vectors.read_shapes(path, survey.grid)) for path in paths}

        self.lane.add(read, self._show)

    def clear(self) -> None:
        self.lane.cancel()
        self._canvas.overlays.clear()
        self._canvas.update()

    def _show(self, overlays: dict[str, VectorOverlay]) -> None:
        self._canvas.overlays |= overlays
        self._canvas.display.set(overlays=True)


_MIN_SERIES_DATES = 3


class ClearDateFinder(QObject):
    def __init__(self, stage: Viewport) -> None:
        super().__init__(stage)
        self._stage = stage
        self._display = stage.display
        self._wanted = False
        self._any_sun = False
        self.lane = Worker(self)
        self.lane.failed.connect(stage.problem)
        self._display.loaded.connect(self.lane.cancel)
        # Queued behind the bookmark, which may select a cue as the scene opens.
        stage.scenery.opened.connect(self._seek, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self.lane.busy or (self._wanted and self._stage.scenery.drawable is not None)

    def show(self, *, any_sun: bool = False) -> None:
        """Now, or once the scene has opened. Without `any_sun`, it passes over a winter's long shadows."""
        self._wanted = self._stage.has_imagery
        self._any_sun = any_sun
        self._seek()

    def compare(self) -> None:
        """Put it in place of the later of the two dates that are compared."""
        if scene := self._stage.scenery.drawable:
            before, after = self._display.pair
            self._find(scene, lambda date: self._display.show_pair(before, max(date, after)), any_sun=True)

    def _seek(self) -> None:
        if not (self._wanted and (scene := self._stage.scenery.drawable)):
            return
        self._wanted = False
        if self._display.count >= _MIN_SERIES_DATES and not self._stage.session.selected:
            self._find(scene, self._display.go_to, any_sun=self._any_sun)

    def _find(self, scene: TileScene, turn: Callable[[int], None], *, any_sun: bool) -> None:
        def found(date: int) -> None:
            if self._showing() == showing:
                turn(date)

        showing = self._showing()
        self.lane.start(lambda _: latest_clear_date(scene.textures, any_sun=any_sun), found)

    def _showing(self) -> tuple[object, ...]:
        shown = self._display.shown
        return shown.date, shown.mode, self._display.playing, self._stage.session.selected

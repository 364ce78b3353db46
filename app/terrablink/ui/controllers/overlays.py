"""Putting the user's vector files on the view."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject

from terrablink.imagery import vectors
from terrablink.progress import Progress
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.canvas.vector_overlay import VectorOverlay
from terrablink.ui.models.jobs import Worker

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

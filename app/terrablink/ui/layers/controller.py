"""The controller of the Layers tab."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.progress import Progress
from terrablink.ui.canvas.ground_overlays import VectorOverlay
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace

VECTOR_SUFFIXES = {".gpkg", ".geojson", ".json", ".shp", ".kml", ".kmz", ".gpx", ".fgb"}


class LayersController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.panel = QWidget()
        self.overlay_files: list[Path] = []
        self._overlay_reader = Worker(self)
        self.display.crossed.connect(self._move_overlays)
        self._overlay_reader.failed.connect(self.errors.report)

    def add_overlays(self, paths: Sequence[Path]) -> None:
        """Read vector files in the background, and draw them on the ground."""
        if not (survey := self.display.survey):
            return

        def show(overlays: dict[str, VectorOverlay]) -> None:
            self.overlay_files = list(dict.fromkeys([*self.overlay_files, *paths]))
            self._show_overlays(overlays)
            self.display.set(overlays=True)

        self._overlay_reader.add(lambda _: {str(path): _read_overlay(path, survey.grid) for path in paths}, show)

    def clear_overlays(self) -> None:
        self.overlay_files = []
        self._move_overlays()

    def _move_overlays(self) -> None:
        """Place the files on the grid of the site that has come on view. One that cannot lie there is not drawn."""
        self._overlay_reader.cancel()
        self.canvas.overlays.clear()
        self.canvas.update()
        for path in self.overlay_files:
            assert self.display.survey
            self._overlay_reader.add(partial(_try_overlay, path, self.display.survey.grid), self._show_overlays)

    def _show_overlays(self, overlays: dict[str, VectorOverlay]) -> None:
        self.canvas.overlays |= overlays
        self.canvas.update()


def _read_overlay(path: Path, grid: Grid) -> VectorOverlay:
    return VectorOverlay(vectors.read_shapes(path, grid))


def _try_overlay(path: Path, grid: Grid, progress: Progress) -> dict[str, VectorOverlay]:
    try:
        return {str(path): _read_overlay(path, grid)}
    except Error:
        return {}

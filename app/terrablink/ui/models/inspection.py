"""Adding to the coverage: ground is inspected once it has stood sharp and close on screen for a moment."""

import numpy as np
from PySide6.QtCore import QObject

from terrablink.arrays import Array
from terrablink.project import Coverage
from terrablink.ui.models.display import Display
from terrablink.ui.models.jobs import timer
from terrablink.ui.models.navigator import Navigator
from terrablink.ui.models.pictures import Pictures
from terrablink.ui.models.scenery import Scenery
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_CLOSE_ZOOM = 2.0  # screen pixels for one of the grid's
_DWELL_MS = 400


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


class Inspection(QObject):
    def __init__(self, display: Display, scenery: Scenery, navigator: Navigator, pictures: Pictures) -> None:
        super().__init__(pictures)
        self._display = display
        self._scenery = scenery
        self._navigator = navigator
        self._pictures = pictures
        self._dwelling_on: Camera | None = None
        self._dwell = timer(self, self._note, _DWELL_MS, once=True)
        pictures.changed.connect(self._wait)

    def _wait(self) -> None:
        if not self._dwell.isActive() or self._dwelling_on != self._navigator.camera:
            self._dwelling_on = self._navigator.camera
            self._dwell.start()

    def _note(self) -> None:
        display = self._display
        scene = self._scenery.drawable
        if not (display.coverage and scene and self._pictures.sharp) or display.playing:
            return
        acquisition = scene.textures.survey.acquisitions[display.scored_date]
        grew = display.coverage.add(acquisition.id, *_close_cells(self._navigator.camera, scene.terrain))
        if grew and display.shown.coverage:
            self._pictures.refresh()

"""Flying to one pixel that the analyst is asked about, on the two dates that show it best."""

from collections.abc import Callable
from functools import partial

import numpy as np

from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.imagery.grid import Box
from terrablink.progress import Progress
from terrablink.project import Maps
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.jobs import Worker
from terrablink.view.clear_dates import clearest_pair
from terrablink.view.textures import Textures

Dates = tuple[int, int]

_SPAN_PX = 56
_FLIGHT_S = 0.25


def _dates_for(
    maps: Maps, textures: Textures, suspected_clouds: dict[str, CloudMask], spot: Box, dates: Dates | None, _: Progress
) -> tuple[int, int]:
    """Every pixel has a date of strongest change, mapped or not, so the choice gives nothing away."""
    return clearest_pair(textures, suspected_clouds, spot, *maps.likeliest_dates(spot.top, spot.left, dates))


class Spotlight:
    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._stage = canvas.stage
        self.lane = Worker(canvas)
        self.lane.failed.connect(self._stage.problem)
        canvas.session.loaded.connect(self.clear)

    @property
    def arrived(self) -> bool:
        return self._canvas.target is not None and not self._stage.navigator.flying

    def clear(self) -> None:
        self.lane.cancel()
        self._canvas.target = None
        self._canvas.update()

    def show(self, x: float, y: float, compare: Callable[[int, int], object], dates: Dates | None = None) -> None:
        """`compare` is given the earlier and the later date, to put on display. The change lies within `dates`."""
        self.clear()
        maps = self._canvas.session.maps
        if maps and (scene := self._stage.scene):
            col, row = map(int, maps.survey.grid.to_pixel(x, y))
            spot = Box(row, col, row + 1, col + 1)
            work = partial(_dates_for, maps, scene.textures, self._canvas.display.suspected_clouds, spot, dates)
            self.lane.start(work, partial(self._fly, col + 0.5, row + 0.5, compare))

    def _fly(self, col: float, row: float, compare: Callable[[int, int], object], dates: tuple[int, int]) -> None:
        compare(*dates)
        self._canvas.target = np.array([col, row])
        self._stage.navigator.go_to(col, row, _SPAN_PX, _FLIGHT_S)

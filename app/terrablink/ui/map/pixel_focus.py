"""Showing one pixel of any site, on the two dates that show its change best."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from terrablink.change.series.dating import is_long
from terrablink.errors import Error
from terrablink.imagery.clear_dates import find_clearest_pair
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress
from terrablink.project import Maps, SiteMaps
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display_settings import CompareMode
from terrablink.ui.models.prefetcher import Spot
from terrablink.ui.workers import Worker

DateIndexes = tuple[int, int]
Compare = Callable[[int, int], object]

_SPAN_PX = 56
_FLIGHT_S = 0.25


class SitePoint(NamedTuple):
    """A position in a site's CRS."""

    site: str
    x: float
    y: float
    dates: DateIndexes | None = None
    """Those within which its change lies, if not all."""

    def to_box(self, maps: SiteMaps) -> Box:
        col, row = map(int, maps.survey.grid.to_pixel(self.x, self.y))
        return Box.of_pixel(row, col)


class PixelFocus:
    """Flies to a pixel that the analyst is asked about, and has the next ones loaded meanwhile."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._session, self._viewport = canvas.session, canvas.viewport
        self._wanted: SitePoint | None = None
        self.worker = Worker(canvas)
        self.worker.failed.connect(self._viewport.failed)
        self._looking_ahead = Worker(canvas)
        self._session.loaded.connect(self.clear)
        self._session.site_changed.connect(self._clear_if_left)
        self._session.selection_changed.connect(self._clear_for_cue)

    @property
    def arrived(self) -> bool:
        return self._canvas.target is not None and not self._viewport.navigator.flying

    @property
    def is_wanted(self) -> bool:
        """Whether a pixel is on view, or on its way."""
        return self._wanted is not None

    def clear(self) -> None:
        self._wanted = None
        self.worker.cancel()
        self._canvas.target = None
        self._canvas.update()

    def _clear_for_cue(self) -> None:
        if self._session.selected and self._wanted:
            self.clear()

    def _clear_if_left(self) -> None:
        if self._wanted and self._session.site and self._session.site.name != self._wanted.site:
            self.clear()

    def show(self, place: SitePoint, compare: Compare) -> None:
        """Go to its site and fly there. `compare` is called with the two dates to show."""
        self.clear()
        self._wanted = place
        crosses = self._session.site is not None and self._session.site.name != place.site
        self._viewport.visit(place.site, partial(self._find_dates, place, compare, 0 if crosses else _FLIGHT_S))

    def _find_dates(self, place: SitePoint, compare: Compare, seconds: float) -> None:
        if place is not self._wanted or not (scene := self._viewport.scene):
            return
        if maps := self._session.maps:
            pixel, reader = place.to_box(maps), scene.textures.reader
            self.worker.start(
                lambda _: choose_dates(maps, reader, pixel, place.dates), partial(self._fly, pixel, compare, seconds)
            )
        else:
            self._session.announced.emit(f"The imagery of {place.site} is missing. Use File > Locate missing imagery.")

    def _fly(self, pixel: Box, compare: Compare, seconds: float, dates: DateIndexes) -> None:
        compare(*dates)
        col, row = pixel.left + 0.5, pixel.top + 0.5
        self._canvas.target = np.array([col, row])
        self._viewport.navigator.show_pixel(col, row, _SPAN_PX, seconds)

    def look_ahead(self, places: Sequence[SitePoint], mode: CompareMode) -> None:
        """Open the sites of the places that come next, and load their views. With none, that ends."""
        if places and (maps := self._session.all_maps):
            self._looking_ahead.start(partial(_plan_views, maps, places, mode), self._viewport.look_ahead)
        else:
            self._looking_ahead.cancel()
            self._viewport.look_ahead([])


def _plan_views(all_maps: Maps, places: Sequence[SitePoint], mode: CompareMode, progress: Progress) -> list[Spot]:
    """A site that cannot be read is passed over. That is reported when its turn comes."""
    spots = []
    for done, place in enumerate(places):
        progress("Looking ahead", done / len(places))
        with suppress(Error):
            maps = all_maps.at(place.site)
            pixel, reader = place.to_box(maps), maps.class_map.features.imagery
            assert isinstance(reader, Reader)
            dates = choose_dates(maps, reader, pixel, place.dates)
            spots.append(Spot(place.site, pixel.left + 0.5, pixel.top + 0.5, _SPAN_PX, dates, mode))
    return spots


def choose_dates(maps: SiteMaps, reader: Reader, spot: Box, within: DateIndexes | None) -> DateIndexes:
    """The two dates that show a pixel's change best. In a long series, the later may be any on which it lasts.

    Every pixel has a date of strongest change, mapped or not, so the choice gives no answer of a check away.
    """
    first, last = maps.find_change_dates(spot.top, spot.left, within)
    return find_clearest_pair(reader, spot, first, last if is_long(reader.times) else first)

"""The area of each group on each date, for the legend of a map that grows."""

from functools import partial

from PySide6.QtCore import QObject

from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.project import SiteMaps
from terrablink.ui.briefing.playback import MIN_SERIES_DATES
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.workers import Worker


class PresentAreas(QObject):
    """Measures a series' map once it is drawn, but never while that would hold up a label or a click that teaches."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__(canvas.viewport)
        self._canvas = canvas
        self._display = canvas.display
        self._render_loop = canvas.viewport.render_loop
        self._maps: SiteMaps | None = None
        """Those that are measured, or being measured."""
        self.worker = Worker(self)
        canvas.viewport.changed.connect(self._follow)

    def _follow(self) -> None:
        display = self._display
        is_needed = display.offscreen or display.count >= MIN_SERIES_DATES  # on screen, a pair's map has its totals
        options = self._render_loop.map_options if is_needed else None
        maps = options.maps if options else None
        if maps == self._maps:
            return
        if self._maps:
            self.worker.cancel()
            self._maps = None
            self._canvas.decorations.areas_by_date = []
        is_working = (display.teaching and not display.playing) or display.shown.mode != "single"
        if maps and (display.offscreen or not is_working) and self._render_loop.map_sharp:
            self._maps = maps
            self.worker.start(partial(_describe_areas, maps), self._show)

    def _show(self, areas_by_date: list[dict[str, str]]) -> None:
        self._canvas.decorations.areas_by_date = areas_by_date
        self._canvas.update()


def _describe_areas(maps: SiteMaps, _: Progress) -> list[dict[str, str]]:
    try:
        by_date = maps.quick_areas_by_date()
    except Error:  # the map's own tiles report imagery that cannot be read
        return []
    about = "" if maps.quick_is_exact else "about "
    return [{group: f"{about}{area}" for group, area in areas.items() if area.px} for areas in by_date]

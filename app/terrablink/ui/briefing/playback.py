"""Which dates are played: a range of them, without those on which cloud hides the ground on view."""

from functools import partial

import shapely
from PySide6.QtCore import QObject, Signal

from terrablink.imagery.clear_dates import measure_clear_share, select_playable
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress
from terrablink.ui.canvas.decorations import find_footprint
from terrablink.ui.models.display_settings import Playlist
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.workers import Worker, make_timer

RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
"""The speeds on offer, in dates a second."""
MIN_SERIES_DATES = 3
"""Of fewer, none is ever left out."""

_BATCH_DATES = 16  # playback begins once so many are judged
_REST_MS = 400


class Playback(QObject):
    """Gives the display its playlist. Dates are judged only when that is asked for, since it reads every one."""

    changed = Signal()

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._display = viewport.display
        self.span = range(0)
        """The dates between the timeline's handles."""
        self.clear_shares: dict[int, float] = {}
        """By date, of the ground that was on view when it was last judged."""
        self._judged_box: Box | None = None
        self.worker = Worker(self)
        self.worker.failed.connect(self._give_up)
        self._resting = make_timer(self, self.judge, _REST_MS, once=True)
        self._display.survey_changed.connect(self._start_over)
        viewport.navigator.moved.connect(self._follow_view)
        viewport.scene_loader.opened.connect(self._follow_view)

    def _start_over(self) -> None:
        self.worker.cancel()
        self.clear_shares, self._judged_box = {}, None
        self.limit(0, self._display.count - 1)

    # Playing

    def play(self) -> None:
        """Play, or pause. From the end of a playlist that does not loop, or from outside its range, it starts over."""
        display = self._display
        display.playing = not display.playing and display.count > 1
        date, dates = display.shown.date, display.playlist.dates
        if display.playing:
            self.judge()
            if date not in self.span or (date >= dates[-1] and not display.shown.loop):
                date = dates[0]
        display.set(mode="single", date=date)

    def step(self, by: int) -> None:
        """It reaches every date, played or not."""
        display = self._display
        date = display.shown.date + by
        display.go_to(date % display.count if display.shown.loop else min(max(date, 0), display.count - 1))

    def speed_up(self) -> None:
        self._display.set(rate=min((rate for rate in RATES if rate > self._display.shown.rate), default=RATES[-1]))

    def slow_down(self) -> None:
        self._display.set(rate=max((rate for rate in RATES if rate < self._display.shown.rate), default=RATES[0]))

    # The playlist

    def limit(self, first: int, last: int) -> None:
        self.span = range(first, last + 1)
        self._publish()

    def start_at(self, date: int) -> None:
        """The range keeps at least two dates, so its other end may have to give way."""
        first = min(date, self._display.count - 2)
        self.limit(first, max(self.span[-1], first + 1))

    def end_at(self, date: int) -> None:
        last = max(date, 1)
        self.limit(min(self.span[0], last - 1), last)

    def toggle_clear_only(self) -> None:
        self._display.toggle("clear_only")
        self.judge()
        self._publish()

    def list_dates(self, span: range, *, clear_only: bool) -> list[int]:
        return select_playable(span, self.clear_shares) if clear_only else list(span)

    def _publish(self) -> None:
        clear_only = self._display.shown.clear_only
        dates = self.list_dates(self.span, clear_only=clear_only)
        unjudged = set(dates) - self.clear_shares.keys() if clear_only and self.worker.busy else ()
        self._display.playlist = Playlist(tuple(dates), frozenset(unjudged))
        if self._display.playing:
            self._viewport.render_loop.refresh()  # for other dates to be fetched ahead
        self.changed.emit()

    # Judging the dates

    def _follow_view(self) -> None:
        if self._display.playing:
            self._resting.start()

    def judge(self, *, always: bool = False) -> None:
        """Measure how clear the ground on view is on each date, the next ones first, unless that is known."""
        display, scene = self._display, self._viewport.scene_loader.drawable
        if not (scene and display.count >= MIN_SERIES_DATES and (always or display.shown.clear_only)):
            return
        corners_px = scene.terrain.to_pixel(find_footprint(self._viewport.navigator.destination))
        whole = scene.terrain.grid.box
        box = Box.around(shapely.MultiPoint(corners_px)).intersect(whole)
        box = whole if box.is_empty else box
        if box == self._judged_box:
            return
        self._judged_box = box
        self.worker.cancel()
        dates = [(display.shown.date + ahead) % display.count for ahead in range(display.count)]
        for start in range(0, len(dates), _BATCH_DATES):
            batch = dates[start : start + _BATCH_DATES]
            self.worker.add(partial(_measure_dates, scene.textures.reader, box, batch), self._take_shares)
        self._publish()

    def _take_shares(self, shares: dict[int, float]) -> None:
        self.clear_shares |= shares
        self._publish()

    def _give_up(self, message: str) -> None:
        self.worker.cancel()
        self._publish()
        self._viewport.failed.emit(message)


def find_rate_position(rate: float) -> int:
    """Of the nearest among `RATES`."""
    return min(range(len(RATES)), key=lambda position: abs(RATES[position] - rate))


def _measure_dates(reader: Reader, box: Box, dates: list[int], progress: Progress) -> dict[int, float]:
    shares = {}
    for number, date in enumerate(dates):
        progress("Looking for clear dates", number / len(dates))
        shares[date] = measure_clear_share(reader, reader.survey.acquisitions[date], box)
    return shares

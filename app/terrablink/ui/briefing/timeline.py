"""The time slider, with a tick on each date and handles for the range that is played, and the playback controls."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QAction, QColor, QEnterEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QResizeEvent
from PySide6.QtWidgets import QSlider, QWidget

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Acquisition
from terrablink.ui.briefing.playback import MIN_SERIES_DATES, RATES, Playback, find_rate_position
from terrablink.ui.models.display import Display
from terrablink.ui.widgets import controls, painting, theme
from terrablink.ui.widgets.theme import ACCENT, LINE, QUIET, TEXT
from terrablink.units import format_percent

_INSET = 20
_TRACK_Y = 15
_LABEL_Y = 26
_LABEL_HEIGHT = 16
_KNOB_PX = 6
_HANDLE_OFFSET_PX = 11  # outside its date, so that it never lies under the knob
_GRIP_PX = 5
_ROOMY_PITCH_PX = 6  # closer ticks run together, and would glare
_MAX_TITLE_PX = 150
_TITLE_PITCH_PX = 110
_MAX_TITLED_DATES = 5  # more get a calendar
_MONTH_STEPS = (1, 3, 12, 24, 60, 120, 240, 600)
_MIN_CALENDAR_PITCH_PX = 64
_MIN_CALENDAR_MARKS = 2
_MAX_CALENDAR_MARKS = 12
_PLAYED_TICK = TEXT.darker(115)
_SKIPPED_TICK = LINE.lighter(145)
_RANGE_TINT = QColor(ACCENT.red(), ACCENT.green(), ACCENT.blue(), 38)
_HELP = "Click or drag to a date (Left, Right). Right-click, or drag the ring, to set the date compared with."
_HANDLE_HELP = "Drag to choose the dates that are played. Double-click for all of them."


class TimeSlider(QWidget):
    """A date that playback skips has a short, dim tick."""

    def __init__(self, display: Display, playback: Playback) -> None:
        super().__init__()
        self._display = display
        self._playback = playback
        self._dragged: Callable[[int], object] | None = None
        """It is given the date under the cursor."""
        self._drag_offset = 0.0
        self._ticks: Array | None = None
        self._track: QPixmap | None = None
        """All but the knobs, which is slow to draw for hundreds of dates."""
        self.setMinimumSize(120, _LABEL_Y + _LABEL_HEIGHT + 2)
        self.setMouseTracking(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        display.changed.connect(self.update)
        playback.changed.connect(self._redraw)

    @property
    def _acquisitions(self) -> Sequence[Acquisition]:
        return self._display.survey.acquisitions if self._display.survey else ()

    def _redraw(self) -> None:
        self._ticks = self._track = None
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._redraw()

    def ticks(self) -> Array:
        """Each date's x: by time if all are dated, and differently, else evenly."""
        if self._ticks is None:
            times = np.array([one.when.timestamp() for one in self._acquisitions if one.when])
            if len(set(times)) < len(self._acquisitions):
                times = np.arange(len(self._acquisitions), dtype=float)
            shares = (times - times[0]) / np.ptp(times) if len(times) > 1 else times * 0 + 0.5
            self._ticks = _INSET + shares * (self.width() - 2 * _INSET)
        return self._ticks

    def handles(self) -> tuple[float, ...]:
        """The x of the range's two ends. A pair has none."""
        span, ticks = self._playback.span, self.ticks()
        if len(ticks) < MIN_SERIES_DATES:
            return ()
        return ticks[span[0]] - _HANDLE_OFFSET_PX, ticks[span[-1]] + _HANDLE_OFFSET_PX

    # Painting

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._acquisitions:
            return
        if self._track is None or self._track.devicePixelRatio() != self.devicePixelRatioF():
            self._track = self._draw_track()
        shown, ticks = self._display.shown, self.ticks()
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._track)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if shown.mode != "single":
                painter.setPen(QPen(ACCENT, 2))
                painter.setBrush(theme.PANEL)
                painter.drawEllipse(QPointF(ticks[shown.other], _TRACK_Y), _KNOB_PX - 1, _KNOB_PX - 1)
            painter.setPen(QPen(theme.PANEL, 1.5))
            painter.setBrush(ACCENT)
            painter.drawEllipse(QPointF(ticks[shown.date], _TRACK_Y), _KNOB_PX + 1, _KNOB_PX + 1)

    def _draw_track(self) -> QPixmap:
        track = QPixmap(self.size() * self.devicePixelRatioF())
        track.setDevicePixelRatio(self.devicePixelRatioF())
        track.fill(self.palette().window().color())
        with QPainter(track) as painter:
            painter.setFont(self.font())
            painter.fillRect(QRectF(_INSET, _TRACK_Y - 1, self.width() - 2 * _INSET, 2), LINE)
            self._paint_range(painter)
            if calendar := self.list_calendar_marks():
                self._paint_calendar(painter, calendar)
            else:
                self._paint_titles(painter)
            is_crowded = self.width() < _ROOMY_PITCH_PX * self._display.count
            is_played = np.isin(np.arange(self._display.count), self._display.playlist.dates)
            _paint_ticks(painter, self.ticks()[~is_played], 3, _SKIPPED_TICK)
            _paint_ticks(painter, self.ticks()[is_played], 5, QUIET if is_crowded else _PLAYED_TICK)
        return track

    def _paint_range(self, painter: QPainter) -> None:
        if not (handles := self.handles()):
            return
        left, right = (round(x) for x in handles)
        is_limited = len(self._playback.span) < self._display.count
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if is_limited:
            painter.fillRect(QRectF(left, _TRACK_Y - 8, right - left, 16), _RANGE_TINT)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(ACCENT if is_limited else QUIET.darker(130))
        for x in (left, right):
            painter.drawRoundedRect(QRectF(x - 2, _TRACK_Y - 8, 4, 16), 2, 2)
        painter.restore()

    def list_calendar_marks(self) -> list[tuple[float, str]]:
        """The x and name of the starts of years, and of months where they have room. Empty if titles say more."""
        times = [one.when for one in self._acquisitions if one.when]
        if len(times) < len(self._acquisitions) or len(times) <= _MAX_TITLED_DATES:
            return []
        first, last = (12 * time.year + time.month - 1 for time in (times[0], times[-1]))
        month_px = (self.width() - 2 * _INSET) / max(last - first, 1)
        least_step = max(_MIN_CALENDAR_PITCH_PX / month_px, (last - first) / _MAX_CALENDAR_MARKS)
        step = next((step for step in _MONTH_STEPS if step >= least_step), _MONTH_STEPS[-1])
        months = [month for month in range(first + 1, last + 1) if month % step == 0]
        if len(months) < _MIN_CALENDAR_MARKS:
            return []
        starts = [datetime(month // 12, month % 12 + 1, 1, tzinfo=times[0].tzinfo) for month in months]
        xs = np.interp([start.timestamp() for start in starts], [time.timestamp() for time in times], self.ticks())
        names = [f"{start:%Y}" if start.month == 1 else f"{start:%b}" for start in starts]
        if all(start.month != 1 for start in starts):
            names[0] += f" {starts[0].year}"
        return list(zip(xs.tolist(), names, strict=True))

    def _paint_calendar(self, painter: QPainter, marks: list[tuple[float, str]]) -> None:
        """A name stands to the right of the line at which its year or month begins."""
        labels = painting.LabelPlacer(self.width(), gap_px=4)
        for x, name in sorted(marks, key=lambda mark: not mark[1].isdecimal()):  # years win the room
            width = painter.fontMetrics().horizontalAdvance(name) + 2
            fits = x + 4 + width <= self.width()
            painter.fillRect(QRectF(round(x), _LABEL_Y - 2, 1, _LABEL_HEIGHT), LINE.lighter(140))
            if fits and (place := labels.place(x + 4 + width / 2, _LABEL_Y, width, _LABEL_HEIGHT)):
                painting.paint_text(painter, place, name, _PLAYED_TICK if name.isdecimal() else QUIET)

    def _paint_titles(self, painter: QPainter) -> None:
        labels, count = painting.LabelPlacer(self.width(), gap_px=10), self._display.count
        spread = range(0, count, 1 + count * _TITLE_PITCH_PX // self.width())
        for date in dict.fromkeys([0, count - 1, *spread]):  # the first to be placed win the room
            title = self._acquisitions[date].title
            title = painter.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, _MAX_TITLE_PX)
            width = painter.fontMetrics().horizontalAdvance(title) + 2
            if place := labels.place(self.ticks()[date], _LABEL_Y, width, _LABEL_HEIGHT):
                painting.paint_text(painter, place, title, QUIET)

    # The mouse

    def _find_date(self, x: float) -> int:
        return int(abs(self.ticks() - x).argmin())

    def _find_handle(self, x: float) -> int | None:
        """0 for the start of the range, and 1 for its end."""
        return next((end for end, handle in enumerate(self.handles()) if abs(handle - x) <= _GRIP_PX), None)

    def enterEvent(self, event: QEnterEvent) -> None:
        self._playback.judge()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self._acquisitions:
            return
        x, shown = event.position().x(), self._display.shown
        away = abs(self.ticks() - x)
        on_ring = shown.mode != "single" and away[shown.other] < min(_KNOB_PX + 2, away[shown.date])
        handle = None if away[shown.date] <= _KNOB_PX else self._find_handle(x)
        self._drag_offset = 0
        if on_ring or event.button() == Qt.MouseButton.RightButton:
            self._dragged = self._compare_with
        elif handle is None:
            self._dragged = self._display.go_to
        else:
            self._dragged = (self._move_start, self._move_end)[handle]
            self._drag_offset = self.ticks()[self._playback.span[-handle]] - x
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._acquisitions:
            return
        x = event.position().x()
        if self._dragged:
            self._dragged(self._find_date(x + self._drag_offset))
            return
        on_handle = self._find_handle(x) is not None
        self.setCursor(Qt.CursorShape.SizeHorCursor if on_handle else Qt.CursorShape.ArrowCursor)
        self.setToolTip(_HANDLE_HELP if on_handle else self._describe(self._find_date(x)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._dragged = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._find_handle(event.position().x()) is None:
            self.mousePressEvent(event)
        else:
            self._playback.limit(0, self._display.count - 1)

    def _describe(self, date: int) -> str:
        title = self._acquisitions[date].title
        if (share := self._playback.clear_shares.get(date)) is not None:
            title += f": {format_percent(share)} clear"
        return f"{controls.escape_tooltip(title)}<br>{_HELP}"

    def _compare_with(self, date: int) -> None:
        shown = self._display.shown
        if date != shown.date:
            self._display.set(other=date, mode=shown.cue_mode if shown.mode == "single" else shown.mode)

    def _move_start(self, date: int) -> None:
        self._playback.start_at(min(date, self._playback.span[-2]))
        self._display.go_to(self._playback.span[0])

    def _move_end(self, date: int) -> None:
        self._playback.end_at(max(date, self._playback.span[1]))
        self._display.go_to(self._playback.span[-1])


def _paint_ticks(painter: QPainter, xs: Array, reach_px: int, colour: QColor) -> None:
    painter.setPen(QPen(colour, 1))
    painter.drawLines([QLineF(x, _TRACK_Y - reach_px, x, _TRACK_Y + reach_px - 1) for x in xs.round().tolist()])


class Timeline(QWidget):
    """The row under the view."""

    def __init__(self, display: Display, playback: Playback, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._display = display
        self.slider = TimeSlider(display, playback)
        self._rate = controls.make_combo_box(
            "Dates a second, in playback and flicker ([ and ])", lambda at: display.set(rate=RATES[at]), 2
        )
        self._rate.addItems([f"{rate:g}/s" for rate in RATES])
        self._blend = controls.configure(
            QSlider(Qt.Orientation.Horizontal), maximum=100, focusPolicy=Qt.FocusPolicy.NoFocus
        )
        self._blend.setFixedWidth(90)
        self._blend.setToolTip("From the earlier date to the later")
        self._blend.valueChanged.connect(self._blended)
        buttons = [controls.make_tool_button(actions[name]) for name in ("previous_date", "play", "next_date", "loop")]
        self._clear_only = controls.make_tool_button(actions["clear_dates_only"])
        layout = controls.make_row(*buttons, self._clear_only, self._rate, self._blend)
        layout.addWidget(self.slider, 1)
        layout.setContentsMargins(6, 2, 6, 0)
        layout.setSpacing(3)
        self.setLayout(layout)
        display.changed.connect(self._show)
        self._show()

    def _blended(self, percent: int) -> None:
        if self._blend.isVisible():
            self._display.set(divider=percent / 100)

    def _show(self) -> None:
        shown = self._display.shown
        self._rate.setCurrentIndex(find_rate_position(shown.rate))
        self._blend.setValue(round(shown.divider * 100))
        self._blend.setVisible(shown.mode == "blend")
        self._clear_only.setVisible(self._display.count >= MIN_SERIES_DATES)
        if self.parent():
            self.setVisible(self._display.count != 1)

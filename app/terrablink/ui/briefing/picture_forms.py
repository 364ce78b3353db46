"""The Export dialog's forms for a figure and for a film, each under a preview."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
from PySide6.QtCore import QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QHideEvent, QImage, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QComboBox, QFormLayout, QLineEdit, QRadioButton, QWidget

from terrablink.ui.briefing import storyboard
from terrablink.ui.briefing.encoding import FILM_FORMATS, FilmFormat, save_figure, save_film
from terrablink.ui.briefing.offscreen import Page, Shot
from terrablink.ui.briefing.playback import MIN_SERIES_DATES, RATES, Playback, find_rate_position
from terrablink.ui.briefing.recorder import IMAGERY_CHANGED, Recorder, Recording, is_alike
from terrablink.ui.briefing.size_picker import SizePicker
from terrablink.ui.briefing.storyboard import Leg, Stop, Storyboard, reframe
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display_settings import CompareMode, DisplaySettings
from terrablink.ui.widgets import controls, theme
from terrablink.ui.workers import make_timer
from terrablink.units import format_count
from terrablink.view.camera import Camera

_PREVIEW_DELAY_MS = 120
_PREVIEW_DENSITY = 1.25
_MIN_PREVIEW_HEIGHT_PX = 150
_SPACING_PX = 8
_MAX_TITLE_LETTERS = 13
_MODE_TITLES = {"single": "One date", "side": "Side by side"}
_FILM_SIZES_PX = ((640, 360), (854, 480), (1280, 720), (1920, 1080), (3840, 2160), (1080, 1080), (1080, 1920))
_STILL, _ORBIT, _APPROACH, _TOUR = "None", "Orbit", "In from the whole scene", "Through the findings"


class Preview(QWidget):
    """A picture, as large as fits."""

    def __init__(self) -> None:
        super().__init__()
        self.picture = QImage()
        self._text = "Loading…"
        self.setMinimumHeight(_MIN_PREVIEW_HEIGHT_PX)

    def show_picture(self, picture: QImage) -> None:
        self.picture, self._text = picture, "The imagery cannot be read."
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self.picture.isNull():
                painter.setPen(theme.QUIET)
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._text)
                return
            ratio, keeping_shape = self.devicePixelRatioF(), Qt.AspectRatioMode.KeepAspectRatio
            fitted = self.picture.scaled(self.size() * ratio, keeping_shape, Qt.TransformationMode.SmoothTransformation)
            place = QRectF(self.rect().topLeft(), QSizeF(fitted.size()) / ratio)
            place.moveCenter(QRectF(self.rect()).center())
            painter.drawImage(place, fitted)
            painter.setPen(theme.LINE)
            painter.drawRect(place.adjusted(0, 0, -1, -1))


class PictureForm(QWidget):
    """What both forms have: the preview, a title, and what lies over the imagery."""

    changed = Signal()

    def __init__(self, canvas: Canvas, recorder: Recorder) -> None:
        super().__init__()
        viewport = canvas.viewport
        assert viewport.scene and canvas.display.source
        self._source = canvas.display.source
        self._canvas = canvas
        self._display = canvas.display
        self._recorder = recorder
        self._terrain = viewport.scene.terrain
        self._camera = _choose_camera(canvas)
        self.preview = Preview()
        self.title = controls.configure(QLineEdit(), placeholderText="Optional")
        self.map = controls.configure(QCheckBox("Map"), checked=self._display.map_visible)
        self.outlines = controls.configure(QCheckBox("Findings"), checked=self._display.shown.overlays)
        self.rows = QFormLayout()
        self.rows.setSpacing(_SPACING_PX)
        self.rows.addRow("Title", self.title)
        layout = controls.make_column(self.preview, self.rows)
        layout.setSpacing(2 * _SPACING_PX)
        layout.setContentsMargins(0, 0, 0, _SPACING_PX)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self._preview_delay = make_timer(self, self._ask_for_preview, _PREVIEW_DELAY_MS, once=True)
        self.changed.connect(self._preview_delay.start)
        for changed in (self.title.textChanged, self.map.toggled, self.outlines.toggled, self._display.survey_changed):
            changed.connect(self.changed)
        recorder.previewed.connect(self._show_preview)

    @property
    def problem(self) -> str:
        """What keeps the file from being written, if anything does."""
        return self._check_choices() if is_alike(self._source, self._display.source) else IMAGERY_CHANGED

    def _check_choices(self) -> str:
        raise NotImplementedError

    def make_recording(self) -> Recording:
        raise NotImplementedError

    def make_writer(self) -> Callable[[Path], None]:
        """It keeps the present choices, and so outlasts the form."""
        return partial(self._recorder.record, self.make_recording())

    def _add_overlay_row(self) -> None:
        session = self._canvas.session
        has_map = bool(session.mapped_groups)
        if session.project and not self._display.checking:
            self.rows.addRow("Show", controls.make_row(self.outlines, *[self.map] * has_map, None))

    def _make_date_box(self, date: int) -> QComboBox:
        assert self._display.survey
        titles = [acquisition.title for acquisition in self._display.survey.acquisitions]
        box = _make_box(titles)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.setMinimumContentsLength(min(max(map(len, titles)), _MAX_TITLE_LETTERS))
        box.setCurrentIndex(date)
        return box

    def _make_settings(self, **changes: object) -> DisplaySettings:
        with_map, with_outlines = self.map.isChecked(), self.outlines.isChecked()
        overlays = self._display.shown.overlays or with_map or with_outlines
        return msgspec.structs.replace(
            self._display.shown, overlays=overlays, map=with_map, outlines=with_outlines, **changes
        )

    def showEvent(self, event: QShowEvent) -> None:
        self._preview_delay.start()

    def hideEvent(self, event: QHideEvent) -> None:
        self._preview_delay.stop()
        self._recorder.stop_preview()

    def _ask_for_preview(self) -> None:
        if self.isVisible() and not self.problem:
            recording = self.make_recording()
            self._recorder.preview(recording.page.scale_to(_PREVIEW_DENSITY), recording.poster)

    def _show_preview(self, picture: QImage) -> None:
        if self.isVisible():
            self.preview.show_picture(picture)


class FigureForm(PictureForm):
    """It begins as the view is, but for a flicker, whose two dates lie side by side."""

    suffix = ".png"
    file_kinds = "PNG (*.png)"

    def __init__(self, canvas: Canvas, recorder: Recorder) -> None:
        super().__init__(canvas, recorder)
        display = self._display
        self.mode = QComboBox()
        for mode in dict.fromkeys([*_MODE_TITLES, *get_args(CompareMode)]):
            if mode != "flicker":
                self.mode.addItem(_MODE_TITLES.get(mode, mode.capitalize()), mode)
        self.mode.setCurrentIndex(self.mode.findData("side" if display.shown.mode == "flicker" else display.shown.mode))
        earlier = display.playlist.dates[0] if display.shown.mode == "single" else display.pair[0]
        self.other = self._make_date_box(display.shown.other if earlier == display.latest_date else earlier)
        self.date = self._make_date_box(display.latest_date)
        self.size_picker = SizePicker()
        if display.count > 1:
            self.rows.addRow("Dates", controls.make_row(self.mode, self.other, self.date, None))
        self.rows.addRow("Size", self.size_picker)
        self._add_overlay_row()
        self.mode.currentIndexChanged.connect(self._follow_choices)
        self.title.textChanged.connect(self._follow_choices)
        for changed in (self.other.currentIndexChanged, self.date.currentIndexChanged, self.size_picker.changed):
            changed.connect(self.changed)
        self._follow_choices()

    def _check_choices(self) -> str:
        if self.mode.currentData() != "single" and self.date.currentIndex() == self.other.currentIndex():
            return "Choose two different dates."
        return self.size_picker.problem

    def _follow_choices(self) -> None:
        mode = self.mode.currentData()
        self.other.setVisible(mode != "single")
        width, height = self._camera.size
        view_shape = (2 if mode == "side" else 1) * width / height
        self.size_picker.suggest_shape(Page.shape_around(view_shape, self.title.text().strip()))
        self.changed.emit()

    def make_recording(self) -> Recording:
        page, mode = Page(*self.size_picker.size_px, self.title.text().strip()), self.mode.currentData()
        shown = self._make_settings(mode=mode, date=self.date.currentIndex(), other=self.other.currentIndex())
        shot = Shot(shown, reframe(self._camera, page.pane_size(mode)))
        return Recording(self._source, page, lambda: [shot], 1, shot, partial(save_figure, dpi=self.size_picker.dpi))


class FilmForm(PictureForm):
    """It begins with the timeline's range and speed."""

    def __init__(self, canvas: Canvas, recorder: Recorder, playback: Playback) -> None:
        super().__init__(canvas, recorder)
        self._playback = playback
        shown = self._display.shown
        self._stops = _list_stops(canvas)
        self.first, self.last = self._make_date_box(playback.span[0]), self._make_date_box(playback.span[-1])
        self.clear_only = controls.configure(QCheckBox("Clear dates only"), checked=shown.clear_only)
        self.rate = _make_box(f"{rate:g} {'date' if rate == 1 else 'dates'} a second" for rate in RATES)
        self.rate.setCurrentIndex(find_rate_position(shown.rate))
        self.flight = _make_box(self._list_flights())
        self.formats = QButtonGroup(self)
        for number, kind in enumerate(FILM_FORMATS):
            self.formats.addButton(controls.configure(QRadioButton(kind.name), checked=not number), number)
        self.frame_size = _make_box(f"{width} × {height}" for width, height in _FILM_SIZES_PX)
        self.length = controls.make_label(role="quiet")
        self._dates_row = controls.make_row(self.first, controls.make_label("to"), self.last, self.clear_only, None)
        self._speed_row = controls.make_row(self.rate, None)
        self._lay_out()
        for box in (self.first, self.last, self.rate, self.flight, self.frame_size):
            box.currentIndexChanged.connect(self.changed)
        self.clear_only.toggled.connect(self._judge_dates)
        self.formats.idClicked.connect(self._suggest_size)
        playback.changed.connect(self.changed)
        self.changed.connect(self._follow_choices)
        self._suggest_size()
        self._judge_dates()

    def _list_flights(self) -> list[str]:
        is_close = not self._canvas.viewport.navigator.fitted
        offered = {_STILL: self._display.count > 1, _ORBIT: True, _APPROACH: is_close, _TOUR: bool(self._stops)}
        return [flight for flight, is_offered in offered.items() if is_offered]

    def _lay_out(self) -> None:
        self.rows.addRow("Flight", controls.make_row(self.flight, None))
        self.rows.addRow("Dates", self._dates_row)
        self.rows.addRow("Speed", self._speed_row)
        self.rows.addRow("Format", controls.make_row(*self.formats.buttons(), self.frame_size, None, self.length))
        self._add_overlay_row()

    @property
    def _format(self) -> FilmFormat:
        return FILM_FORMATS[self.formats.checkedId()]

    @property
    def suffix(self) -> str:
        return self._format.suffix

    @property
    def file_kinds(self) -> str:
        return f"{self._format.name} (*{self.suffix})"

    @property
    def _plays_dates(self) -> bool:
        return self._display.count > 1 and self.flight.currentText() != _TOUR

    def _check_choices(self) -> str:
        if not self._plays_dates:
            return ""
        if self.first.currentIndex() > self.last.currentIndex():
            return "The first date comes after the last."
        return "Looking for clear dates…" if self.clear_only.isChecked() and self._playback.worker.busy else ""

    def _judge_dates(self) -> None:
        if self.clear_only.isChecked():
            self._playback.judge(always=True)
        self.changed.emit()

    def _suggest_size(self) -> None:
        self.frame_size.setCurrentIndex(_FILM_SIZES_PX.index(self._format.usual_size_px))
        self.changed.emit()

    def _follow_choices(self) -> None:
        for row in (self._dates_row, self._speed_row):
            self.rows.setRowVisible(row, self._plays_dates)
        self.clear_only.setVisible(self._plays_dates and self._display.count >= MIN_SERIES_DATES)
        if self.problem:
            self.length.clear()
            return
        board = self._make_storyboard(self._page)
        length = f"{round(board.frame_count / board.frame_rate, 1):g} s"
        if self.flight.currentText() == _TOUR:
            length = f"{format_count(len(self._stops), 'finding')}, {length}"
        elif self._plays_dates:
            length = f"{format_count(len(self._list_dates()), 'date')}, {length}"
        self.length.setText(length)

    @property
    def _page(self) -> Page:
        return Page(*_FILM_SIZES_PX[self.frame_size.currentIndex()], self.title.text().strip())

    def _list_dates(self) -> list[int]:
        span = range(self.first.currentIndex(), self.last.currentIndex() + 1)
        return self._playback.list_dates(span, clear_only=self.clear_only.isChecked())

    def _plan_legs(self, size: tuple[int, int], rate: float) -> list[Leg]:
        flight, camera = self.flight.currentText(), reframe(self._camera, size)
        whole_scene = Camera.fit(self._terrain, size, camera.tilt)
        if flight == _TOUR:
            stops = [stop._replace(camera=reframe(stop.camera, size)) for stop in self._stops]
            return storyboard.plan_tour(whole_scene, stops)
        dates = self._list_dates()
        if flight == _APPROACH:
            return storyboard.plan_approach(whole_scene, camera, storyboard.repeat_pair(dates, rate), rate)
        if flight == _ORBIT:
            return storyboard.plan_orbit(camera, dates, rate)
        return storyboard.plan_still(camera, dates if self._format.loops else storyboard.repeat_pair(dates, rate), rate)

    def _make_storyboard(self, page: Page) -> Storyboard:
        rate = RATES[self.rate.currentIndex()]
        frame_rate = storyboard.choose_frame_rate(rate, self._format.min_frame_rate)
        legs = self._plan_legs(page.view_size, rate)
        return Storyboard(legs, self._make_settings(mode="single"), self._terrain, frame_rate)

    def make_recording(self) -> Recording:
        page = self._page
        board = self._make_storyboard(page)
        size_px = page.width_px, page.height_px
        save = partial(save_film, kind=self._format, size_px=size_px, frame_rate=board.frame_rate)
        return Recording(self._source, page, board.list_shots, board.frame_count, board.poster, save)


def _make_box(texts: Iterable[str]) -> QComboBox:
    box = QComboBox()
    box.addItems(list(texts))
    return box


def _choose_camera(canvas: Canvas) -> Camera:
    """The view's. One that looks down on the whole scene is cut to the scene's shape, which leaves no margins."""
    navigator = canvas.viewport.navigator
    camera = navigator.destination
    assert canvas.viewport.scene
    terrain = canvas.viewport.scene.terrain
    if not navigator.fitted or camera.tilt:
        return camera
    width, height = terrain.extent * max(camera.size) / terrain.extent.min()
    cut = replace(camera, size=(round(width), round(height)))
    return replace(cut, distance=float(cut.focal_px * terrain.extent[1] / cut.size[1]) + terrain.top)


def _list_stops(canvas: Canvas) -> list[Stop]:
    """The foremost findings of the site on view, in the order of their dates."""
    session, viewport = canvas.session, canvas.viewport
    if not (session.project and viewport.scene):
        return []
    dated = ((cue, canvas.display.dates_of(cue)) for cue in session.project.findings() if np.isfinite(cue.x))
    chosen = islice(((cue, dates) for cue, dates in dated if dates), storyboard.PARAMS.max_findings)
    stops = []
    for cue, dates in chosen:
        outline = session.outlines.of(session.project, cue.id)
        stops.append(Stop(viewport.navigator.camera_for(viewport.scene.terrain, outline), *dates))
    return sorted(stops, key=lambda stop: stop.after)

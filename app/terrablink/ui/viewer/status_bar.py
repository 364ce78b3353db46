"""The status bar: what is under the cursor, and the progress of long work."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from terrablink.arrays import Array
from terrablink.imagery import positions
from terrablink.imagery.grid import Grid
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets import controls
from terrablink.ui.workers import Worker
from terrablink.view.pixel_probe import format_pixel


class StatusBar(QStatusBar):
    def __init__(self, viewport: Viewport, workers: Sequence[Worker]) -> None:
        super().__init__()
        self.setSizeGripEnabled(False)
        self.setContentsMargins(4, 0, 8, 0)
        self._viewport = viewport
        self._workers = workers
        self._pixel: Array | None = None
        self.style_choice = controls.make_combo_box(
            "How positions are written", lambda _: self.show_pixel(self._pixel), 5
        )
        self.style_choice.addItems(list(positions.FORMATS))
        self.position = controls.make_label()
        self.values = controls.make_label(role="quiet")
        self._step_name = controls.make_label()
        self.values.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.shift = controls.make_label(role="quiet")
        self.shift.setToolTip(
            "How far this date lay from the reference date. Change it under File > Imagery and method."
        )
        self._bar = QProgressBar(maximum=1000, textVisible=False, orientation=Qt.Orientation.Horizontal)
        self._bar.setFixedSize(180, 8)
        self.cancel = controls.make_button(
            "Cancel", "Stop this work. A detection resumes where it stopped.", self._cancel
        )
        for widget, stretch in ((self.style_choice, 0), (self.position, 0), (self.values, 1), (self.shift, 0)):
            self.addPermanentWidget(widget, stretch)
        for part in (self._step_name, self._bar, self.cancel):
            self.addPermanentWidget(part)
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self._pause = QTimer(self, interval=70, singleShot=True)
        self._pause.timeout.connect(self._read_values)
        for worker in workers:
            worker.progressed.connect(self._show_progress)
            worker.busy_changed.connect(self._show_busy)
        viewport.display.changed.connect(self._show_date)
        viewport.display.survey_changed.connect(self._forget_pixel)
        self._show_busy()
        self.style_choice.hide()

    def _cancel(self) -> None:
        if worker := next((worker for worker in self._workers if worker.busy), None):
            worker.cancel()

    def _show_busy(self) -> None:
        busy = any(worker.busy for worker in self._workers)
        self._show_progress("Working", 0)
        for widget in (self._step_name, self._bar, self.cancel):
            widget.setVisible(busy)

    def _show_progress(self, step: str, fraction: float) -> None:
        self._step_name.setText(step)
        self._bar.setValue(int(1000 * fraction))

    def _show_date(self) -> None:
        display = self._viewport.display
        shift = display.survey.acquisitions[display.shown.date].shift if display.survey and display.count > 1 else None
        self.shift.setText(f"Shift: {shift}" if shift and shift.status != "reference" else "")
        self._pause.start()

    def _forget_pixel(self) -> None:
        survey = self._viewport.display.survey
        self.style_choice.setVisible(bool(survey and survey.grid.geod))
        self.show_pixel(None)
        self._read_values()

    def show_pixel(self, pixel: Array | None) -> None:
        scene = self._viewport.scene
        self._pixel = pixel if scene and pixel is not None and scene.terrain.grid.holds(*pixel) else None
        self.position.setText(self.position_text())
        self._pause.start()

    def copy_position(self) -> None:
        QGuiApplication.clipboard().setText(self.position_text(with_height=False))

    def position_text(self, *, with_height: bool = True) -> str:
        if self._pixel is None or not self._viewport.scene:
            return ""
        terrain = self._viewport.scene.terrain
        text = self._place_text(terrain.grid, self._pixel)
        return text if terrain.flat or not with_height else f"{text}   {terrain.height_m(*self._pixel):.0f} m"

    def _place_text(self, grid: Grid, pixel: Array) -> str:
        if not grid.geod:
            place = "{:.1f}, {:.1f}".format(*grid.to_xy(*pixel))
            ruler = self._viewport.display.ruler
            if ruler.pixel_size_m is None:
                return place
            right, down = map(ruler.length_text, pixel * ruler.pixel_size_m)
            return f"{place}   ({right} right, {down} down)"
        lon, lat = map(float, grid.to_lon_lat(*pixel))
        if not abs(lat) <= 90:
            return ""
        style = self.style_choice.currentText()
        return positions.format_position(lon, lat, style if grid.on_earth or style == "DMS" else "Degrees")

    def _read_values(self) -> None:
        scene = self._viewport.scene
        pixel = self._pixel
        if scene and pixel is not None and self._viewport.layers:
            layer = self._viewport.layers[-1]
            row, col = int(pixel[1]), int(pixel[0])
            self.worker.start(lambda _: format_pixel(scene.textures.reader, layer, row, col), self.values.setText)
        else:
            self.worker.cancel()
            self.values.clear()

"""Saving the view as a picture, or through all dates as an animation."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo
from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.formats.destination import name_site_files
from terrablink.imagery.own_exports import EXPORT_TAG
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display import DisplaySettings
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Task, Worker, make_timer

_MAX_PIXELS = 250_000_000  # over all pictures, which are held until the file is written
_MAX_WIDTH_PX = 1280
_POLL_MS = 10


@dataclass
class _Recording:
    path: Path
    shown_before: DisplaySettings
    pictures: list[Image.Image] = field(default_factory=list)


class Recorder(QObject):
    """Saves the canvas as a PNG, or steps through the dates and saves them as an animation."""

    def __init__(self, window: QWidget, canvas: Canvas, tasks: Worker) -> None:
        super().__init__(window)
        self._window = window
        self._canvas = canvas
        self._display = canvas.display
        self._tasks = tasks
        self._recording: _Recording | None = None
        self._polling = make_timer(self, self._take_picture, _POLL_MS)
        self._display.survey_changed.connect(self._abandon)

    def ask_picture(self) -> None:
        image = self._canvas.snapshot()  # of the moment that it was asked for, in mid-flicker too

        def save(path: Path) -> None:
            self._write(path, lambda _: save_image(image, path))

        dialogs.ask_save(self._window, "Save view", "PNG (*.png)", self._name(".png"), save)

    def ask_animation(self) -> None:
        kinds = "Animation (*.gif *.webp *.png)"
        dialogs.ask_save(self._window, "Save playback", kinds, self._name(".gif"), self.record)

    def record(self, path: Path) -> None:
        """Step through the dates, taking each as soon as it is sharp."""
        self._recording = _Recording(path, self._display.shown)
        self._display.go_to(0)
        self._polling.start()

    def stop(self) -> None:
        if recording := self._recording:
            self._recording = None
            self._polling.stop()
            before = recording.shown_before
            self._display.set(date=before.date, other=before.other, mode=before.mode)

    def _abandon(self) -> None:
        if self._recording:
            self._recording = None
            self._polling.stop()
            self._canvas.toast("The recording stopped, because the imagery changed.")

    def _name(self, suffix: str) -> str:
        session = self._canvas.session
        return name_export(session, suffix, session.site.name if session.site else None)

    def _write(self, path: Path, task: Task) -> None:
        self._tasks.add(task, lambda _: self._canvas.session.announced.emit(f"Wrote {path.name}"))

    def _take_picture(self) -> None:
        recording = self._recording
        display = self._display
        assert recording
        date = len(recording.pictures)
        self._canvas.toast(f"Recording date {date + 1} of {display.count}. Esc stops.")
        if display.shown.date != date or display.shown.mode != "single":
            display.set(date=date, mode="single")
        if not self._canvas.viewport.sharp:
            return
        recording.pictures.append(_shrink(self._canvas.snapshot(), display.count))
        if len(recording.pictures) == display.count:
            self.stop()
            rate = display.shown.rate
            self._write(recording.path, lambda _: _save_animation(recording.pictures, recording.path, rate))


def name_export(session: Session, suffix: str, site: str | None) -> str:
    """The name that a file dialog offers. That of a file which shows one of several sites names it."""
    if session.project is None:
        return f"view{suffix}"
    path = Path(session.project.path.stem + suffix)
    return (name_site_files(path, [one.name for one in session.project.sites()])[site] if site else path).name


def save_image(image: QImage, path: Path) -> None:
    image.setText(EXPORT_TAG, "picture")
    with replacing(path) as draft:
        if not image.save(str(draft), "PNG"):  # type: ignore[call-overload]
            raise Error(f"{path} cannot be written. Check the free space and the permissions.")


def _save_animation(pictures: list[Image.Image], path: Path, rate: float) -> None:
    kind = {".webp": "WEBP", ".png": "PNG"}.get(path.suffix.lower(), "GIF")
    notes = PngInfo()
    notes.add_text(EXPORT_TAG, "picture")
    with replacing(path) as draft:
        pictures[0].save(
            draft, kind, save_all=True, append_images=pictures[1:], duration=int(1000 / rate), loop=0, pnginfo=notes
        )


def _shrink(image: QImage, picture_count: int) -> Image.Image:
    affordable = (_MAX_PIXELS / picture_count / image.width() / image.height()) ** 0.5
    scale = min(1, affordable, _MAX_WIDTH_PX / image.width())
    image = image.scaledToWidth(int(image.width() * scale), Qt.TransformationMode.SmoothTransformation)
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return Image.frombytes("RGBX", (image.width(), image.height()), bytes(image.constBits())).convert("RGB")

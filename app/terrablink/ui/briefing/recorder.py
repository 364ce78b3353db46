"""Running the off-screen view: for a form's preview, and to write a file behind a bar of progress."""

import gc
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QProgressBar, QWidget

from terrablink.cores import release_freed_memory
from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.ui.briefing.encoding import Pictures
from terrablink.ui.briefing.offscreen import OffscreenView, Page, PictureRequest, Shot
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.view_source import ViewSource
from terrablink.ui.widgets import controls, dialogs
from terrablink.ui.workers import Worker, make_timer

_PROGRESS_STEPS = 1000
_CANCEL_POLL_S = 0.05
_TIDY_DELAY_MS = 200
IMAGERY_CHANGED = "The export stopped, because the imagery changed. Export it again."


class Recording(NamedTuple):
    """All that makes one figure or film."""

    source: ViewSource
    """Its shots mean nothing in other imagery."""
    page: Page
    list_shots: Callable[[], Iterable[Shot]]
    frame_count: int
    poster: Shot
    """For the preview."""
    save: Callable[[Pictures, Path], None]


class Recorder(QObject):
    """A worker asks the GUI thread for each picture, and encodes it while the next is painted.

    The off-screen view is held only while it is needed, since it may hold many tiles.
    """

    previewed = Signal(QImage)
    """With a null image if the imagery cannot be read."""
    failed = Signal(str)
    _requested = Signal(object)

    def __init__(self, window: QWidget, canvas: Canvas) -> None:
        super().__init__(window)
        self._window = window
        self._canvas = canvas
        self._view: OffscreenView | None = None
        self._dialog: QDialog | None = None
        self._worker = Worker(self)
        self._worker.failed.connect(self.failed)
        self._worker.progressed.connect(self._show_progress)
        self._worker.busy_changed.connect(self._close_dialog)
        self._tidying = make_timer(self, _free_memory, _TIDY_DELAY_MS, once=True)
        self._requested.connect(self._pass_on, Qt.ConnectionType.QueuedConnection)
        canvas.display.survey_changed.connect(self._abandon)

    @property
    def busy(self) -> bool:
        return self._worker.busy

    def preview(self, page: Page, shot: Shot) -> None:
        self._worker.start(partial(self._take_preview, page, shot), self.previewed.emit)

    def stop_preview(self) -> None:
        if not self._dialog:
            self.stop()

    def record(self, recording: Recording, path: Path) -> None:
        def write(progress: Progress) -> None:
            recording.save(self._take(recording.page, recording.list_shots(), recording.frame_count, progress), path)

        self.stop()
        if not is_alike(recording.source, self._canvas.display.source):
            self.failed.emit(IMAGERY_CHANGED)
            return
        self._open_dialog(path, has_steps=recording.frame_count > 1)
        self._worker.start(write, lambda _: self._canvas.session.announced.emit(f"Wrote {path.name}"))

    def stop(self) -> None:
        """A file that was being written is not kept."""
        self._worker.cancel()
        if view := self._view:
            self._view = None
            view.close()
            self._tidying.start()

    def _abandon(self) -> None:
        was_writing = self._dialog is not None
        self.stop()
        if was_writing:
            self.failed.emit(IMAGERY_CHANGED)

    def _pass_on(self, request: PictureRequest) -> None:
        if self.busy:
            self._view = self._view or OffscreenView(self._canvas, self)
            self._view.begin(request)

    # On the worker's thread

    def _take(self, page: Page, shots: Iterable[Shot], frame_count: int, progress: Progress) -> Pictures:
        requests = (self._ask(page, shot) for shot in shots)
        request, done_frames = next(requests, None), 0
        while request:
            while not wait([request.picture], _CANCEL_POLL_S).done:
                progress("Painting", done_frames / frame_count)
            picture, frames = request.picture.result(), request.shot.frames
            request = next(requests, None)
            yield picture, frames
            done_frames += frames
            progress("Painting", done_frames / frame_count)

    def _ask(self, page: Page, shot: Shot) -> PictureRequest:
        request = PictureRequest(page, shot, Future())
        self._requested.emit(request)
        return request

    def _take_preview(self, page: Page, shot: Shot, progress: Progress) -> QImage:
        try:
            picture, _ = next(self._take(page, [shot], 1, progress))
        except Error:
            return QImage()
        return picture

    # The bar of progress

    def _open_dialog(self, path: Path, *, has_steps: bool) -> None:
        """It is modal, since a label or a click that taught the map would show halfway through a film."""
        bar = controls.configure(QProgressBar(), maximum=_PROGRESS_STEPS * has_steps, textVisible=False)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        label = controls.make_label(f"Writing {path.name}", wrap=True)
        self._dialog = dialogs.make_dialog(self._window, "Export", label, bar, buttons)
        self._dialog.setMinimumWidth(360)
        buttons.rejected.connect(self._dialog.reject)
        self._dialog.finished.connect(self._finish)
        self._dialog.open()

    def _show_progress(self, _: str, fraction: float) -> None:
        if self._dialog and (bar := self._dialog.findChild(QProgressBar)):
            bar.setValue(round(_PROGRESS_STEPS * fraction))

    def _close_dialog(self, busy: bool) -> None:
        if self._dialog and not busy:
            self._dialog.accept()

    def _finish(self) -> None:
        self._dialog = None
        self.stop()


def is_alike(source: ViewSource, other: ViewSource | None) -> bool:
    """Whether they have the same ground and dates, as before and after a detection."""
    if other is None or source.survey.grid != other.survey.grid:
        return False
    return source.survey.index_of == other.survey.index_of


def _free_memory() -> None:
    """A closed view's parts refer to each other, and a large figure leaves gigabytes in them."""
    gc.collect()
    release_freed_memory()

"""Detecting several sites in another process, while those that are done can be reviewed."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.progress import Progress
from terrablink.project import Project, is_finished, open_project
from terrablink.ui.models.session import Session
from terrablink.ui.workers import Worker, make_subprocess_task, make_timer

Run = Callable[..., Project | None]
"""It takes `progress`, stores each site as soon as that is done, and can be pickled."""

_POLL_MS = 300
_POLL_REST = 20  # times as long as taking in the last sites took, so that the window stays quick


class SiteDetection(QObject):
    """Opens the project once its first site is stored, and then takes in the others as they come."""

    opened = Signal(object, list)
    """With the project, and what the analyst should know of it."""
    finished = Signal(list)
    """With what the analyst should know of a project that is open already."""
    failed = Signal(str)
    running_changed = Signal()

    def __init__(self, session: Session, loading: Worker) -> None:
        super().__init__(loading)
        self._session = session
        self._loading = loading
        self._path: Path | None = None
        self._opening = Worker(self)
        self._opening.failed.connect(self.failed)
        self._polling = make_timer(self, self._poll, _POLL_MS)
        loading.busy_changed.connect(self._stop)

    @property
    def busy(self) -> bool:
        return self._opening.busy

    @property
    def running(self) -> bool:
        return self._polling.isActive()

    def start(self, run: Run, path: Path, step: str = "Detecting") -> None:
        self._loading.start(make_subprocess_task(partial(_run_to_the_end, run), step), partial(self._finish, path))
        self._path = path
        self._polling.start(_POLL_MS)
        self.running_changed.emit()

    def _stop(self, replaced: bool) -> None:
        """It has ended or been cancelled, or something else is being opened."""
        self._polling.stop()
        self.running_changed.emit()
        if replaced:
            self._opening.cancel()

    def _is_open(self, path: Path) -> bool:
        return self._session.project is not None and self._session.project.path == path

    def _poll(self) -> None:
        assert self._path
        if self._is_open(self._path):
            self._take_in_sites()
        elif is_finished(self._path) and not self._opening.busy:
            self._opening.start(partial(open_prepared, self._path), lambda project: self.opened.emit(project, []))

    def _take_in_sites(self) -> None:
        assert self._session.project
        began = time.monotonic()
        if not self._session.project.is_busy():
            with suppress(Error):  # the next poll tries again
                self._session.poll()
        self._polling.setInterval(max(_POLL_MS, round(1000 * _POLL_REST * (time.monotonic() - began))))

    def _finish(self, path: Path, refusal: str) -> None:
        if self._is_open(path):
            assert self._session.project
            self._session.poll()
            self._session.sites_changed.emit()  # a failure changes no cue
            self.finished.emit(_list_notices(self._session.project, refusal))
        elif is_finished(path):
            self._opening.start(
                partial(open_prepared, path), lambda project: self.opened.emit(project, _list_notices(project, refusal))
            )
        else:
            self.failed.emit(refusal)


def open_prepared(path: Path, progress: Progress | None = None) -> Project:
    """Open a project and rank its cues. It is for a worker, since that would hold up the GUI thread."""
    project = open_project(path)
    project.prepare()
    return project


def _list_notices(project: Project, refusal: str) -> list[str]:
    """The project's own name the sites that have failed. A refusal of the whole run comes before them."""
    named = any(reason and reason in refusal for reason in project.unfinished_sites().values())
    return [refusal, *project.notices()] if refusal and not named else project.notices()


def _run_to_the_end(run: Run, progress: Progress) -> str:
    """Returns why it did not do everything, if it did not. The sites that it has stored stand in any case."""
    try:
        if made := run(progress=progress):
            made.close()
    except Error as error:
        return str(error)
    return ""

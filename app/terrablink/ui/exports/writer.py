"""Naming an export, asking where it goes, and writing it in another process without losing anyone's work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from terrablink.errors import WouldOverwrite
from terrablink.export import export
from terrablink.export.report import Wishes
from terrablink.formats.destination import name_site_files
from terrablink.progress import Progress
from terrablink.project import Filter, Project, open_project
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, make_subprocess_task

Write = Callable[[Project, Path, bool, Progress], str]
"""It is given the target and whether to overwrite it, and gives what to tell the user."""


class Job(NamedTuple):
    write: Write
    name: str
    """That the file dialog offers."""
    pattern: str
    """Of the files that it lists."""
    offers_to_open: bool = False


def name_export(session: Session, ending: str, site: str | None = None) -> str:
    """The project's name with an ending. That of a file which shows one of several sites names the site."""
    if session.project is None:
        return f"view{ending}"
    path = Path(session.project.path.stem + ending)
    return (name_site_files(path, [one.name for one in session.project.sites()])[site] if site else path).name


class ExportWriter:
    def __init__(self, window: QWidget, session: Session, tasks: Worker) -> None:
        self._window = window
        self._session = session
        self._tasks = tasks

    def ask_target(self, job: Job, parent: QWidget | None = None) -> None:
        dialogs.ask_target(parent or self._window, "Export", job.pattern, job.name, partial(self._write, job))

    def _write(self, job: Job, target: Path, *, overwrite: bool = False) -> None:
        if project := self._session.project:
            self._session.about_to_act.emit()
            task = partial(_run_write, job.write, project.path, project.analyst, target, overwrite)
            self._tasks.add(make_subprocess_task(task, "Exporting"), partial(self._finish, job, target))

    def _finish(self, job: Job, target: Path, outcome: "_Outcome") -> None:
        if outcome.is_refused:
            again = partial(self._write, job, target, overwrite=True)
            dialogs.confirm(self._window, f"{outcome.message} Replace it?", "Replace", again, risky=True)
        elif job.offers_to_open:
            show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(str(target)))
            dialogs.confirm(self._window, f"The report is in {target}.", "Open it", show)
        elif target.is_dir():  # a training set's summary is too long to pass by
            dialogs.inform(self._window, outcome.message)
        else:
            self._session.announced.emit(outcome.message)


# In the other process


class _Outcome(NamedTuple):
    message: str
    is_refused: bool = False
    """Whether work would have been lost. The message then says which."""


def _run_write(
    write: Write, project: Path, analyst: str, target: Path, overwrite: bool, progress: Progress
) -> _Outcome:
    with open_project(project, analyst=analyst) as opened:
        try:
            return _Outcome(write(opened, target, overwrite, progress))
        except WouldOverwrite as refusal:
            return _Outcome(strip_advice(refusal), is_refused=True)


def write_format(
    wishes: Wishes, only: Filter | frozenset[str] | None, project: Project, target: Path, overwrite: bool, _: Progress
) -> str:
    """Write the registered format that the target's suffix names."""
    export(project, target, overwrite=overwrite, wishes=wishes, only=only)
    return f"Wrote {target.name}" + ("" if only is None else ", with only the cues that pass the filter")

"""Adding whatever has arrived in the project's folders or its saved search."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error, WouldBill, WouldConnect
from terrablink.progress import Progress
from terrablink.project import monitoring
from terrablink.ui.models.session import Session
from terrablink.ui.projects.controller import Projects
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, in_process


class _Consent(NamedTuple):
    connect: bool = False
    requester_pays: bool = False


class _Question(NamedTuple):
    text: str
    verb: str
    consent: _Consent
    """What a yes amounts to."""


def _cause(refusal: Error) -> str:
    cause, _, _command_line_advice = str(refusal).rpartition(". ")
    return f"{cause}."


def _updated(path: Path, analyst: str, consent: _Consent, progress: Progress) -> monitoring.Update | _Question:
    try:
        return monitoring.update(
            path, connect=consent.connect, requester_pays=consent.requester_pays, analyst=analyst, progress=progress
        )
    except WouldConnect as refusal:
        return _Question(_cause(refusal), "Connect", consent._replace(connect=True))
    except WouldBill as refusal:
        return _Question(_cause(refusal), "Fetch and pay", consent._replace(requester_pays=True))


class Updater(QObject):
    noticed = Signal(list)
    """With a sentence for each thing that waits, failed or was left out."""

    def __init__(self, window: QWidget, session: Session, projects: Projects, work: Worker) -> None:
        super().__init__(window)
        self._window = window
        self._session = session
        self._projects = projects
        self._work = work

    def update(self) -> None:
        if project := self._session.project:
            if not (project.saved_search() or project.watched_folders()):
                raise Error(f"{project.path.name} has no folder and no saved search to look in. Use File > Add dates.")
            self._start(project.path, project.analyst, _Consent())

    def _start(self, path: Path, analyst: str, consent: _Consent) -> None:
        work = in_process(partial(_updated, path, analyst, consent), "Looking for new dates")
        self._work.start(work, partial(self._ended, path, analyst))

    def _ended(self, path: Path, analyst: str, outcome: monitoring.Update | _Question) -> None:
        if isinstance(outcome, _Question):
            again = partial(self._start, path, analyst, outcome.consent)
            dialogs.confirm(self._window, outcome.text, outcome.verb, again, risky=True)
            return
        notices = [*outcome.about_figures, *outcome.failures, *outcome.waiting, *outcome.left_out]
        if outcome.dates:
            self._projects.open_updated(path, notices)
        else:
            self._session.announced.emit(str(outcome))
            self.noticed.emit(notices)

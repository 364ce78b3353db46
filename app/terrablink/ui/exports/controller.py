"""Writing a project in one of the registered formats."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from terrablink.errors import WouldOverwrite
from terrablink.export import FORMATS, Format, export, find_format, select_ids
from terrablink.export.report import Wishes
from terrablink.progress import Progress
from terrablink.project import Filter, open_project
from terrablink.ui.exports.report_dialog import ReportDialog
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, in_process


def _exported(
    project: Path, target: Path, wishes: Wishes | None, overwrite: bool, only: frozenset[str] | None, progress: Progress
) -> str | None:
    """Returns what would be lost, if that stopped it."""
    with open_project(project) as opened:
        try:
            export(opened, target, overwrite=overwrite, wishes=wishes, only=only)
        except WouldOverwrite as refusal:
            cause, _, _command_line_advice = str(refusal).rpartition(". ")
            return f"{cause}." if cause else str(refusal)
    return None


class Exports:
    def __init__(self, window: QWidget, session: Session, tasks: Worker) -> None:
        self._window = window
        self._session = session
        self._tasks = tasks

    def ask(self, chosen: Format) -> None:
        if chosen.takes_wishes and self._session.project:
            ReportDialog(self._window, self._session.project, chosen, self._ask_target).open()
        else:
            self._ask_target(chosen, None)

    def ask_news_report(self) -> None:
        """The usual report, beginning with what is new."""

        def ask_target(chosen: Format, wishes: Wishes) -> None:
            self._ask_target(chosen, replace(wishes, news=True))

        if project := self._session.project:
            dialog = ReportDialog(self._window, project, FORMATS["html"], ask_target)
            dialog.setWindowTitle("Report of what is new")
            dialog.open()

    def _ask_target(self, chosen: Format, wishes: Wishes | None) -> None:
        if project := self._session.project:
            kinds = f"{chosen.title} ({' '.join(f'*{suffix}' for suffix in chosen.suffixes)})"
            name = project.path.stem + chosen.suffixes[0]
            write = partial(self._write, project.path, wishes)
            dialogs.ask_target(self._window, f"Export: {chosen.title}", kinds, name, write)

    def _write(self, project: Path, wishes: Wishes | None, target: Path, *, overwrite: bool = False) -> None:
        self._session.about_to_act.emit()
        only = ids_for(self._session, target)
        work = in_process(partial(_exported, project, target, wishes, overwrite, only), "Exporting")
        self._tasks.add(work, partial(self._ended, project, wishes, target))

    def _ended(self, project: Path, wishes: Wishes | None, target: Path, loss: str | None) -> None:
        if loss:
            again = partial(self._write, project, wishes, target, overwrite=True)
            dialogs.confirm(self._window, f"{loss} Replace it?", "Replace", again, risky=True)
            return
        self._session.announced.emit(f"Wrote {target.name}{remark(self._session, target)}")
        if wishes:
            show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(str(target)))
            dialogs.confirm(self._window, f"The report is in {target}.", "Open it", show)


def _wanted(session: Session) -> bool:
    return session.exports_follow_filter and session.filter != Filter()


def _possible(target: Path) -> bool:
    chosen = find_format(target)
    return chosen is not None and chosen.takes_filter


def ids_for(session: Session, target: Path) -> frozenset[str] | None:
    """None is all of them."""
    if session.project and _wanted(session) and _possible(target):
        return select_ids(session.project, session.filter)
    return None


def remark(session: Session, target: Path) -> str:
    """The end of the sentence that says the file was written."""
    if not _wanted(session):
        return ""
    return ", with only the cues that pass the filter" if _possible(target) else ". This format cannot follow a filter."

"""Writing a project in one of the registered formats, in another process."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from terrablink.errors import WouldOverwrite
from terrablink.export import FORMATS, Format, export, find_format, select_ids
from terrablink.export.report import Wishes
from terrablink.progress import Progress
from terrablink.project import Filter, open_project
from terrablink.ui.error_reporter import strip_advice
from terrablink.ui.exports.recorder import Recorder, name_export
from terrablink.ui.exports.report_dialog import ReportDialog
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace


class ExportController(Controller):
    """Asks where an export goes, and before it replaces anyone's work."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.recorder = Recorder(self.window, self.canvas, self.tasks)

    def close(self) -> None:
        self.recorder.stop()

    def ask(self, chosen: Format) -> None:
        """A format that holds one grid is written of the site on view."""
        project, site = self.session.project, self.session.site
        if not (project and site):
            return
        if chosen.takes_wishes:
            ReportDialog(self.window, project, site, chosen, self._ask_target).open()
        else:
            self._ask_target(chosen, Wishes(sites=(site.name,) if chosen.of_one_site else None))

    def ask_news_report(self) -> None:
        """The usual report, beginning with what is new."""

        def ask_target(chosen: Format, wishes: Wishes) -> None:
            self._ask_target(chosen, replace(wishes, news=True))

        if (project := self.session.project) and (site := self.session.site):
            dialog = ReportDialog(self.window, project, site, FORMATS["html"], ask_target)
            dialog.setWindowTitle("Report of what is new")
            dialog.open()

    def _ask_target(self, chosen: Format, wishes: Wishes) -> None:
        if project := self.session.project:
            kinds = f"{chosen.title} ({' '.join(f'*{suffix}' for suffix in chosen.suffixes)})"
            name = name_export(self.session, chosen.suffixes[0], wishes.sites[0] if wishes.sites else None)
            write = partial(self._write, project.path, wishes)
            dialogs.ask_target(self.window, f"Export: {chosen.title}", kinds, name, write)

    def _write(self, project: Path, wishes: Wishes, target: Path, *, overwrite: bool = False) -> None:
        self.session.about_to_act.emit()
        only = _choose_cues(self.session, target)
        analyst = self.session.project.analyst if self.session.project else None
        write = partial(_export_file, project, analyst, target, wishes, overwrite, only)
        self.tasks.add(make_subprocess_task(write, "Exporting"), partial(self._finish, project, wishes, target))

    def _finish(self, project: Path, wishes: Wishes, target: Path, loss: str | None) -> None:
        if loss:
            again = partial(self._write, project, wishes, target, overwrite=True)
            dialogs.confirm(self.window, f"{loss} Replace it?", "Replace", again, risky=True)
            return
        self.session.announced.emit(f"Wrote {target.name}{_filter_remark(self.session, target)}")
        if (chosen := find_format(target)) and chosen.takes_wishes:
            show = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(str(target)))
            dialogs.confirm(self.window, f"The report is in {target}.", "Open it", show)


def _export_file(
    project: Path,
    analyst: str | None,
    target: Path,
    wishes: Wishes,
    overwrite: bool,
    only: Filter | frozenset[str] | None,
    progress: Progress,
) -> str | None:
    """Write the export. If it was refused because work would be lost, return what would be."""
    with open_project(project, analyst=analyst) as opened:
        try:
            export(opened, target, overwrite=overwrite, wishes=wishes, only=only)
        except WouldOverwrite as refusal:
            return strip_advice(refusal)
    return None


# Exports that follow the queue's filter


def _filter_applies(session: Session) -> bool:
    return session.exports_follow_filter and session.filter != Filter()


def _format_takes_filter(target: Path) -> bool:
    chosen = find_format(target)
    return chosen is not None and chosen.takes_filter


def _choose_cues(session: Session, target: Path) -> Filter | frozenset[str] | None:
    """The cues to export, or None for all of them. A filter that has to read every site is left to the export."""
    if not (session.project and _filter_applies(session) and _format_takes_filter(target)):
        return None
    return session.filter if session.filter.among is None else select_ids(session.project, session.filter)


def _filter_remark(session: Session, target: Path) -> str:
    """The end of the sentence that says the file was written."""
    if not _filter_applies(session):
        return ""
    return (
        ", with only the cues that pass the filter"
        if _format_takes_filter(target)
        else ". This format cannot follow a filter."
    )

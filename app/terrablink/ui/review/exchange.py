"""Work from and for elsewhere: colleagues' projects, edited label sheets, and saved groups."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from terrablink.progress import Progress
from terrablink.project import Project, clean_name, home, open_project
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import Worker, in_process

_SHEETS = "Edited exports (*.gpkg *.geojson *.json *.csv)"
_GROUPS = "Saved groups (*.json)"


def _merged(project: Path, other: Path, analyst: str, progress: Progress) -> int:
    with open_project(project, analyst=analyst) as opened:
        return opened.merge(other)


class Exchange(QObject):
    disagreed = Signal()

    def __init__(self, window: QWidget, session: Session, tasks: Worker) -> None:
        super().__init__(window)
        self._window = window
        self._session = session
        self._tasks = tasks

    def ask_analyst(self) -> None:
        def rename(text: str, _: str) -> None:
            preferences = home.preferences()
            preferences.analyst = clean_name(text) if text.strip() else ""
            home.save(preferences)
            if self._session.project:
                self._session.project.analyst = home.analyst()

        dialogs.ask_text(self._window, "Analyst", "The name that your labels carry:", rename, home.analyst())

    def ask_merge(self) -> None:
        dialogs.ask_folder(self._window, "Another analyst's project (a .blink folder)", self.merge)

    def merge(self, other: Path) -> None:
        def merged(count: int) -> None:
            self._session.poll()
            self._session.announced.emit(f"Merged {count:,} new actions from {other.name}")
            if self._session.project and self._session.project.disagreements():
                self.disagreed.emit()

        if project := self._session.project:
            self._tasks.add(in_process(partial(_merged, project.path, other, project.analyst), "Merging"), merged)

    def ask_import(self) -> None:
        def take_in(path: Path, project: Project) -> None:
            dialogs.inform(self._window, str(project.import_labels(path)))

        dialogs.ask_file(self._window, "Import labels", _SHEETS, lambda path: self._session.act(partial(take_in, path)))

    def ask_apply_groups(self) -> None:
        def apply(path: Path) -> None:
            self._session.act(lambda project: project.apply_groups(path), "Applied the groups")

        dialogs.ask_file(self._window, "Apply saved groups", _GROUPS, apply)

    def ask_save_groups(self) -> None:
        def save(path: Path) -> None:
            # The dialog has asked before replacing a file.
            self._session.act(lambda project: project.save_groups(path, overwrite=True), f"Wrote {path.name}")

        if project := self._session.project:
            dialogs.ask_save(self._window, "Save groups", _GROUPS, f"{project.path.stem}.groups.json", save)

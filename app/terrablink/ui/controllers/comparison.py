"""Finding the changes between two dates or periods of the analyst's choice."""

from functools import partial

from PySide6.QtWidgets import QWidget

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, StoredCue
from terrablink.ui.models.display import Display
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.periods import Periods, presets
from terrablink.ui.models.processes import in_process
from terrablink.ui.models.session import Session
from terrablink.ui.panels.period_dialog import PeriodDialog

Acquisitions = tuple[Acquisition, ...]


class Comparison:
    def __init__(self, window: QWidget, session: Session, display: Display, tasks: Worker) -> None:
        self._window = window
        self._session = session
        self._display = display
        self._tasks = tasks

    def ask(self) -> None:
        if project := self._session.project:
            acquisitions = project.survey.acquisitions
            start = partial(self._start, project, acquisitions)
            PeriodDialog(self._window, acquisitions, presets(acquisitions, self._display.pair), start).open()

    def _still_holds(self, project: Project, acquisitions: Acquisitions) -> bool:
        """Whether the frame numbers still mean the dates that were chosen."""
        if self._session.project is project and project.survey.acquisitions != acquisitions:
            self._session.failed.emit(f"The dates of {project.path.name} have changed meanwhile. Compare them again.")
        return self._session.project is project and project.survey.acquisitions == acquisitions

    def _start(self, project: Project, acquisitions: Acquisitions, periods: Periods) -> None:
        def search(project: Project) -> None:
            work = partial(project.searcher().compare, list(periods.before), list(periods.after))
            self._tasks.add(in_process(work, "Comparing"), partial(self._list, project, acquisitions, periods))

        if self._still_holds(project, acquisitions):
            self._session.act(search)

    def _list(self, project: Project, acquisitions: Acquisitions, periods: Periods, found: list[StoredCue]) -> None:
        session = self._session
        ids: list[str] = []
        if self._still_holds(project, acquisitions) and session.act(lambda _: ids.extend(project.keep_compared(found))):
            self._display.show_pair(periods.before[-1], periods.after[-1])
            session.list_found(ids, f"changes {periods.title(acquisitions)}")
            if session.filter.ids is not None:
                session.select(session.id_at(0))

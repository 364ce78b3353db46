"""Cues of the analyst's own: marked by hand, or found as like another."""

from functools import partial

import shapely
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, StoredCue
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.search.period_dialog import PeriodDialog, PeriodPair, period_presets
from terrablink.ui.workers import Worker, in_process

_SIMILAR_COUNT = 40
_FIRST_GROUP = "Missed changes"


class Marks:
    def __init__(self, canvas: Canvas, group_menus: GroupMenus, tasks: Worker) -> None:
        self._session = canvas.session
        self._display = canvas.display
        self._group_menus = group_menus
        self._tasks = tasks
        canvas.change_drawn.connect(self._mark)

    def _mark(self, shape_px: shapely.Geometry) -> None:
        project = self._session.project
        display = self._display
        if project is None or display.project is not project or display.count < 2:
            return
        dates = (display.scored_date - 1, display.scored_date) if display.shown.mode == "single" else display.pair
        searcher = project.searcher()

        def named(group: str, interest: str | None) -> None:
            self._tasks.add(
                lambda _: searcher.mark(shape_px, *dates), partial(self._keep_mark, project, group, interest)
            )

        if last := self._session.last_group:
            named(last.name, None)
            return
        before, after = (project.survey.acquisitions[at].title for at in dates)
        self._group_menus.ask_group(f"Mark a change between {before} and {after}", named, _FIRST_GROUP)

    def _keep_mark(self, project: Project, group: str, interest: str | None, cue: StoredCue) -> None:
        if self._session.project is not project:
            return
        if self._session.act(lambda _: project.keep_mark(cue, group, interest)):
            self._session.select(cue.id)
            self._session.announced.emit(f"Marked it {group}. A number or G moves it to another group.")

    def find_similar(self) -> None:
        project = self._session.project
        cue = self._session.cue
        if not (project and cue):
            raise Error("Select or mark a change first, to search for more like it.")
        search = partial(project.searcher().similar, cue, _SIMILAR_COUNT)
        self._tasks.add(in_process(search, "Searching"), partial(self._list_similar, project))

    def _list_similar(self, project: Project, found: list[StoredCue]) -> None:
        session = self._session
        ids: list[str] = []
        if session.project is project and session.act(lambda _: ids.extend(project.keep_similar(found))):
            session.list_found(ids, "similar places")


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
            PeriodDialog(self._window, acquisitions, period_presets(acquisitions, self._display.pair), start).open()

    def _still_holds(self, project: Project, acquisitions: Acquisitions) -> bool:
        """Whether the frame numbers still mean the dates that were chosen."""
        if self._session.project is project and project.survey.acquisitions != acquisitions:
            self._session.failed.emit(f"The dates of {project.path.name} have changed meanwhile. Compare them again.")
        return self._session.project is project and project.survey.acquisitions == acquisitions

    def _start(self, project: Project, acquisitions: Acquisitions, periods: PeriodPair) -> None:
        def search(project: Project) -> None:
            work = partial(project.searcher().compare, list(periods.before), list(periods.after))
            self._tasks.add(in_process(work, "Comparing"), partial(self._list, project, acquisitions, periods))

        if self._still_holds(project, acquisitions):
            self._session.act(search)

    def _list(self, project: Project, acquisitions: Acquisitions, periods: PeriodPair, found: list[StoredCue]) -> None:
        session = self._session
        ids: list[str] = []
        if self._still_holds(project, acquisitions) and session.act(lambda _: ids.extend(project.keep_compared(found))):
            self._display.show_pair(periods.before[-1], periods.after[-1])
            session.list_found(ids, f"changes {periods.title(acquisitions)}")
            if session.filter.ids is not None:
                session.select(session.id_at(0))

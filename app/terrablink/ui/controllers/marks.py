"""Cues of the analyst's own: marked by hand, or found as like another."""

from functools import partial

import shapely

from terrablink.errors import Error
from terrablink.project import Project, StoredCue
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.processes import in_process
from terrablink.ui.panels.group_menus import GroupMenus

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
            self._session.said.emit(f"Marked it {group}. A number or G moves it to another group.")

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

"""Making cues that the detection did not: by marking, by similarity, and by comparing two periods."""

from functools import partial
from typing import NamedTuple

from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, Site, StoredCue
from terrablink.ui.map.teaching import ActiveGroup
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.search.drawn_findings import DrawnFindings, DrawTool, MarkBoxTool, MarkPointTool
from terrablink.ui.search.period_dialog import PeriodDialog, PeriodPair, period_presets
from terrablink.ui.workers import make_subprocess_task
from terrablink.ui.workspace import Controller, Workspace

_SIMILAR_COUNT = 40


class _Comparison(NamedTuple):
    """Where periods are compared, and the dates that it had when they were chosen."""

    project: Project
    site: Site
    acquisitions: tuple[Acquisition, ...]


class SearchController(Controller):
    """Measures new cues in the background, keeps them in the project, and shows them."""

    def __init__(self, workspace: Workspace, active_group: ActiveGroup, group_menus: GroupMenus) -> None:
        super().__init__(workspace)
        self.findings = DrawnFindings(workspace, active_group, group_menus)
        mark = self.canvas.use_once(partial(self.findings.store, then=self.session.select))
        self.canvas.add_tool(MarkPointTool("point", "Click {}. Esc cancels.", self.findings, mark))
        self.canvas.add_tool(MarkBoxTool("box", "Drag a box round {}. Esc cancels.", self.findings, mark))
        self.canvas.add_tool(DrawTool(self.findings, self.session))
        self.display.loaded.connect(self._release_tool)

    @property
    def busy(self) -> bool:
        return self.findings.worker.busy

    def _release_tool(self) -> None:
        if self.canvas.tool == "draw" and self.display.project is None:
            self.canvas.use_tool(None)

    # Similar places

    def find_similar(self) -> None:
        project = self.session.project
        cue = self.session.cue
        if not (project and cue):
            return
        search = partial(project.site(cue.site).searcher().similar, cue, _SIMILAR_COUNT)
        self.tasks.add(make_subprocess_task(search, "Searching"), partial(self._list_similar, project))

    def _list_similar(self, project: Project, found: list[StoredCue]) -> None:
        session = self.session
        ids: list[str] = []
        if session.project is project and session.act(lambda _: ids.extend(project.store_similar(found))):
            session.list_found(ids, "similar places")

    # Comparing two dates or periods

    def ask_periods(self) -> None:
        if (project := self.session.project) and (site := self.session.site):
            acquisitions = site.survey.acquisitions
            start = partial(self._compare, _Comparison(project, site, acquisitions))
            PeriodDialog(self.window, acquisitions, period_presets(acquisitions, self.display.pair), start).open()

    def _compare(self, comparison: _Comparison, periods: PeriodPair) -> None:
        def search(_: Project) -> None:
            task = partial(comparison.site.searcher().compare, list(periods.before), list(periods.after))
            self.tasks.add(make_subprocess_task(task, "Comparing"), partial(self._list_compared, comparison, periods))

        if self._check_dates_unchanged(comparison):
            self.session.act(search)

    def _list_compared(self, comparison: _Comparison, periods: PeriodPair, found: list[StoredCue]) -> None:
        session = self.session
        ids: list[str] = []
        if self._check_dates_unchanged(comparison) and session.act(
            lambda project: ids.extend(project.store_compared(found))
        ):
            session.go_to_site(comparison.site.name)
            self.display.show_pair(periods.before[-1], periods.after[-1])
            session.list_found(ids, f"changes {periods.title(comparison.acquisitions)}")
            if session.filter.ids is not None:
                session.select(session.id_at(0))

    def _check_dates_unchanged(self, comparison: _Comparison) -> bool:
        """Whether the periods' indexes still mean the chosen dates. If not, the analyst is told."""
        project, site, acquisitions = comparison
        if self.session.project is not project:
            return False
        if site.survey.acquisitions != acquisitions:
            self.session.failed.emit(f"The dates of {project.path.name} have changed meanwhile. Compare them again.")
        return site.survey.acquisitions == acquisitions

"""The window's features, wired together and laid out, and the few actions that belong to none of them."""

from functools import partial

from PySide6.QtCore import Signal

from terrablink.plugins import list_skipped_plugins
from terrablink.ui.actions import Action, MenuEntry, always, reviewing, viewing
from terrablink.ui.bands.controller import BandsController
from terrablink.ui.briefing.controller import BriefingController
from terrablink.ui.dates.controller import DatesController
from terrablink.ui.editing.controller import EditingController
from terrablink.ui.exports.controller import ExportController
from terrablink.ui.exports.kinds import open_news_report
from terrablink.ui.grading.controller import GradingController
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.map.controller import MapController
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.objects.controller import ObjectsController
from terrablink.ui.outlining.controller import OutliningController
from terrablink.ui.projects.controller import ProjectsController
from terrablink.ui.review.controller import ReviewController
from terrablink.ui.search.controller import SearchController
from terrablink.ui.sites.controller import SitesController
from terrablink.ui.sites.site_rows import MappedAreas
from terrablink.ui.start.controller import StartController
from terrablink.ui.team.controller import TeamController
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.widgets.controls import Banner
from terrablink.ui.widgets.panel_layout import PanelLayout
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace

_BOARD_HEIGHT_PX = 280
_DATES_HEIGHT_PX = 300


class AppContext(Controller):
    """Holds the controller of each feature. Its `changed` is emitted for all of them."""

    help_wanted = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.viewer = ViewerController(workspace)
        self.bands = BandsController(workspace)
        self.layers = LayersController(workspace)
        self.briefing = BriefingController(workspace)
        self.review = ReviewController(workspace, self.viewer.clear_date, self.bands.choices)
        self.team = TeamController(workspace, self.review.board)
        self.map = MapController(workspace)
        self.search = SearchController(workspace, self.map.active_group, self.review.group_menus)
        self.exports = ExportController(workspace, self.map, self.briefing)
        self.sites = SitesController(workspace, self.viewer.clear_date)
        self.dates = DatesController(workspace)
        self.projects = ProjectsController(workspace, self.viewer, self.dates, self.layers)
        self.start = StartController(workspace, self.projects)
        self.editing = EditingController(workspace)
        self.outlining = OutliningController(workspace, self.search.findings, self.dates)
        self.grading = GradingController(workspace)
        self.objects = ObjectsController(workspace, self.map.active_group, self.outlining.models)
        self.features = (
            self.viewer,
            self.bands,
            self.layers,
            self.briefing,
            self.team,
            self.start,
            self.review,
            self.search,
            self.map,
            self.exports,
            self.sites,
            self.dates,
            self.projects,
            self.editing,
            self.outlining,
            self.grading,
            self.objects,
        )
        self.plugin_banner = Banner()
        """Says which plug-ins were skipped, until it is dismissed."""
        self.layout = self._lay_out()
        self.plugin_banner.show_lines(list_skipped_plugins())
        self._connect()

    def _lay_out(self) -> PanelLayout:
        messages = self.plugin_banner, self.projects.banner, self.review.news_bar, self.dates.model_hint, self.map.hint
        return PanelLayout(
            left=self.review.queue,
            middle=(*messages, self.start.hints, self.grading.bar, self.canvas, self.briefing.timeline),
            view=self.canvas,
            under_middle=self.sites.list,
            tabs={
                "Evidence": self.review.evidence,
                "Map": self.map.panel,
                "Display": self.bands.panel,
                "Layers": self.layers.panel,
                "History": self.team.history,
            },
            drawers={self.review.board.area: _BOARD_HEIGHT_PX, self.dates.table: _DATES_HEIGHT_PX},
        )

    def _connect(self) -> None:
        for changed in (
            self.session.revised,
            self.canvas.tool_changed,
            self.canvas.work_changed,
            self.loading.busy_changed,
        ):
            changed.connect(self.changed)
        for feature in self.features:
            feature.changed.connect(self.changed)
            feature.panel_wanted.connect(self.layout.show_tab)
        self.dates.table_wanted.connect(partial(self.layout.set_drawer, self.dates.table))
        self.display.changed.connect(self._follow_display)
        self.layout.drawer_changed.connect(self._follow_display)
        self.map.area_totals.changed.connect(self._show_mapped_areas)
        self.layout.drawer_changed.connect(lambda: self.sites.make_room(self.layout.has_open_drawer))
        self.review.queue.add_heading(self.objects.heading)
        self.objects.started.connect(lambda: self.layout.show_tab(self.review.evidence))
        self.review.taught_group_chosen.connect(self.map.active_group.try_to_choose)
        self.review.taught_group_wanted.connect(self.map.teaching.ask_group)
        self.review.may_label = self.team.settling.allow_label
        self.team.settling.spot_wanted.connect(self.map.check.look_at)
        self.team.board_wanted.connect(partial(self.layout.set_drawer, self.review.board.area, True))
        self.review.news_report_wanted.connect(partial(open_news_report, self.exports))

    def _follow_display(self) -> None:
        """Teaching, checking and the table of dates have no use for the queue, and the view takes its room."""
        display = self.display
        if display.ticking and display.animated:  # no action depends on which picture of the run is up
            return
        has_table = not self.dates.table.isHidden()
        self.layout.show_left(not (display.teaching or display.checking or has_table))
        self.changed.emit()

    def _show_mapped_areas(self) -> None:
        """A site that no teaching reaches has no mapped area, which is not the same as an area of 0."""
        totals, maps = self.map.area_totals, self.session.all_maps
        by_site = {
            site: areas
            for site, areas in totals.site_areas.items()
            if maps and site in maps.sites and not maps.sites.is_empty_at(site)
        }
        self.sites.show_mapped_areas(MappedAreas(by_site, totals.counted))

    @property
    def busy(self) -> bool:
        return self.loading.busy or self.tasks.busy or any(feature.busy for feature in self.features)

    @property
    def settled(self) -> bool:
        """Whether nothing is loading or flying any more."""
        return not self.busy and self.viewport.sharp

    def close(self) -> None:
        for feature in self.features:
            feature.close()
        self.session.load(None)
        self.viewport.close()
        for worker in self.window.findChildren(Worker):
            worker.close()


# Actions


def _can_finish(context: AppContext) -> bool:
    """Otherwise Enter confirms a prediction."""
    return viewing(context) and (context.canvas.has_work or context.display.editing_dates)


def _finish(context: AppContext) -> None:
    if context.canvas.has_work:
        context.canvas.finish_tool()
    elif context.display.editing_dates:
        context.dates.table.start.click()


def _escape(context: AppContext) -> None:
    """End one thing at each press, the most transient first."""
    if context.start.showing:
        context.start.leave()
    elif context.display.on_globe:
        context.sites.leave_globe()
    elif context.canvas.in_hand:
        context.canvas.cancel_tool()
    elif context.map.check.running:
        context.map.check.stop()
    elif context.review.tour.running:
        context.review.tour.stop()
    elif context.display.editing_dates:
        context.dates.leave_table()
    elif context.canvas.pin is not None:
        context.review.remove_pin()
        context.layers.forget_values()
    elif context.session.picks:
        context.session.picks.clear()
    elif context.session.listing:
        context.objects.leave()
    elif context.session.filter.ids is not None:
        context.session.leave_found()
    elif context.display.survey:
        context.session.select(None, NO_FLIGHT)
        context.display.pause()


ACTIONS: list[MenuEntry[AppContext]] = [
    Action("finish", "Finish", "Finish a polygon, or start detecting", run=_finish, when=_can_finish, key="Return"),
    Action("escape", "Cancel", "End a tool, check, tour, list or selection", run=_escape, when=always, key="Esc"),
    Action(
        "board",
        "Group board",
        "Show the groups with their examples and recommendations",
        run=lambda context: context.layout.set_drawer(context.review.board.area, context.review.board.area.isHidden()),
        when=reviewing,
        key="B",
        checked=lambda context: not context.review.board.area.isHidden(),
        icon="view-grid-outline",
    ),
    Action(
        "show_evidence",
        "Evidence panel",
        "The selected cue's chips, reasons and plots",
        run=lambda context: context.layout.show_tab(context.review.evidence),
        when=always,
        key="Ctrl+1",
    ),
    Action(
        "show_display",
        "Display panel",
        "Bands, histogram, gamma, heat threshold and relief",
        run=lambda context: context.layout.show_tab(context.bands.panel),
        when=always,
        key="Ctrl+2",
    ),
    Action(
        "show_history",
        "History panel",
        "Who labelled what and when",
        run=lambda context: context.layout.show_tab(context.team.history),
        when=always,
        key="Ctrl+3",
    ),
    Action(
        "show_map",
        "Map panel",
        "Teaching, totals, the check and the report",
        run=lambda context: context.layout.show_tab(context.map.panel),
        when=always,
        key="Ctrl+4",
    ),
    Action(
        "show_layers",
        "Layers panel",
        "Your own vectors and rasters, and the basemap",
        run=lambda context: context.layout.show_tab(context.layers.panel),
        when=always,
        key="Ctrl+6",
    ),
    Action(
        "help",
        "Commands and keys…",
        "Search everything that Terrablink does",
        run=lambda context: context.help_wanted.emit(),
        when=always,
        key="F1",
        second_key="Ctrl+Shift+P",
        icon="magnify",
    ),
    Action("quit", "Quit", "Close Terrablink", run=lambda context: context.window.close(), when=always, key="Ctrl+Q"),
]

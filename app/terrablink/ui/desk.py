"""Everything that an action can reach: the window's models, panels and controllers, made and wired together."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.controllers.finder import Finder
from terrablink.ui.controllers.missing_imagery import MissingImagery
from terrablink.ui.controllers.model_guide import ModelSuggestion
from terrablink.ui.controllers.updater import Updater
from terrablink.ui.dates.date_table import DateTable
from terrablink.ui.error_reporter import ErrorReporter
from terrablink.ui.exports.controller import Exports
from terrablink.ui.exports.recorder import Recorder
from terrablink.ui.map.accuracy_check import AccuracyAssessment, AccuracyCheck
from terrablink.ui.map.area_totals import AreaTotals
from terrablink.ui.map.controller import MapExports, MapGuide, Sizes
from terrablink.ui.map.panel import MapPanel
from terrablink.ui.map.teaching import ActiveGroup, PixelFocus, TeachingTools
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.projects.bookmark import Bookmark
from terrablink.ui.projects.controller import Projects
from terrablink.ui.review.controller import Labeller, Pin, Tour
from terrablink.ui.review.evidence_panel import EvidencePanel
from terrablink.ui.review.exchange import Exchange
from terrablink.ui.review.group_board import GroupBoard
from terrablink.ui.review.group_menus import GroupMenus
from terrablink.ui.review.history_panel import HistoryPanel
from terrablink.ui.review.news import NewsBar, NewsReview
from terrablink.ui.review.queue_panel import QueuePanel
from terrablink.ui.search.controller import Comparison, Marks
from terrablink.ui.viewer.controller import ClearDateFinder, Overlays
from terrablink.ui.viewer.display_panel import DisplayPanel
from terrablink.ui.viewer.status_bar import StatusBar
from terrablink.ui.viewer.timeline import Timeline
from terrablink.ui.widgets.controls import Banner, HintBar
from terrablink.ui.widgets.panel_layout import PanelLayout
from terrablink.ui.workers import Worker
from terrablink.view.renderer import Renderer

_MAP_HINT = "That label has begun a map of every change like it, with its area, a check and a report."


class AppContext(QObject):
    changed = Signal()
    """Something that an action's condition, tick or text may depend on."""
    help_wanted = Signal()

    def __init__(self, window: QWidget, renderer: Renderer, actions: Mapping[str, QAction]) -> None:
        """`actions` are for the panels' buttons, by name."""
        super().__init__(window)
        self.window = window
        self._make_models(renderer)
        self._make_panels(actions)
        self._make_controllers()
        self._make_map_controllers()
        self._make_monitoring_controllers()
        self._wire()

    def _make_models(self, renderer: Renderer) -> None:
        self.session = Session(self)
        self.display = Display(self)
        self.viewport = Viewport(self.session, self.display, renderer, self)
        self.active_group = ActiveGroup(self.session)
        self.area_totals = AreaTotals(self.viewport)
        self.assessment = AccuracyAssessment(self.session, self.active_group)
        self.work = Worker(self)
        """Opening and detecting, where a new wish replaces the old."""
        self.tasks = Worker(self)
        """Exports and searches, which cancel neither that work nor each other."""

    def _make_panels(self, actions: Mapping[str, QAction]) -> None:
        self.canvas = Canvas(self.session, self.viewport, self.area_totals)
        self.banner = Banner()
        self.news_bar = NewsBar(self.session, actions)
        self.map_hint = HintBar(_MAP_HINT, "Show the map")
        self.model_hint = HintBar("", "Use the model")
        self.map_panel = MapPanel(self.display, self.active_group, self.area_totals, self.assessment, actions)
        self.timeline = Timeline(self.display, actions)
        self.queue = QueuePanel(self.session, self.viewport, actions)
        self.evidence = EvidencePanel(self.session, self.viewport, actions)
        self.display_panel = DisplayPanel(self.viewport, actions)
        self.history = HistoryPanel(self.session)
        self.group_menus = GroupMenus(self.window, self.session)
        self.board = GroupBoard(self.session, self.group_menus)
        self.dates = DateTable()
        self.status = StatusBar(self.viewport, (self.tasks, self.work))
        self.layout = PanelLayout(
            left=self.queue,
            middle=(self.banner, self.news_bar, self.model_hint, self.map_hint, self.canvas, self.timeline),
            view=self.canvas,
            tabs={
                "Evidence": self.evidence,
                "Display": self.display_panel,
                "History": self.history,
                "Map": self.map_panel,
            },
            drawers={self.board.area: 280, self.dates: 300},
        )

    def _make_controllers(self) -> None:
        self.problems = ErrorReporter(self.window, self.canvas.toast)
        self.overlays = Overlays(self.canvas)
        self.bookmark = Bookmark(self.canvas, self.overlays, self.work)
        self.projects = Projects(self.canvas, self.dates, self.overlays, self.bookmark, self.work)
        self.model_guide = ModelSuggestion(self.window, self.session, self.projects, self.model_hint, self.work)
        self.missing_imagery = MissingImagery(self.window, self.session, self.display)
        self.exports = Exports(self.window, self.session, self.tasks)
        self.exchange = Exchange(self.window, self.session, self.tasks)
        self.recorder = Recorder(self.window, self.canvas, self.tasks)
        self.labeller = Labeller(self.canvas, self.group_menus)
        self.marks = Marks(self.canvas, self.group_menus, self.tasks)
        self.comparison = Comparison(self.window, self.session, self.display, self.tasks)
        self.pin = Pin(self.window, self.canvas, self.evidence)
        self.tour = Tour(self.viewport)

    def _make_map_controllers(self) -> None:
        self.focus = PixelFocus(self.canvas)
        self.teacher = TeachingTools(self.window, self.canvas, self.active_group, self.focus)
        self.checker = AccuracyCheck(
            self.window, self.canvas, self.active_group, self.assessment, self.focus, self.tasks
        )
        self.sizes = Sizes(self.window, self.session)
        self.map_exports = MapExports(self.window, self.session, self.area_totals, self.tasks)
        self.map_guide = MapGuide(self.canvas, self.active_group, self.map_hint, self.layout, self.map_panel)

    def _make_monitoring_controllers(self) -> None:
        self.finder = Finder(self.window, self.viewport, self.projects)
        self.updater = Updater(self.window, self.session, self.projects, self.work)
        self.clear_date = ClearDateFinder(self.viewport)
        self.news_guide = NewsReview(self.viewport, self.clear_date)

    def _wire(self) -> None:
        for changed in (
            self.session.revised,
            self.display.changed,
            self.canvas.tool_changed,
            self.tour.changed,
            self.area_totals.changed,
            self.assessment.changed,
            self.layout.drawer_changed,
            self.work.busy_changed,
        ):
            changed.connect(self.changed)
        for source in (self.session, self.work, self.tasks, self.projects, self.overlays.worker, self.area_totals):
            source.failed.connect(self.problems.report)
        self.dates.worker.failed.connect(self.viewport.problem)
        self.viewport.problem.connect(self.canvas.toast)
        self.session.announced.connect(self.canvas.toast)
        self.canvas.hovered.connect(self.status.show_pixel)
        self.projects.dates_wanted.connect(partial(self.layout.set_drawer, self.dates))
        self.projects.noticed.connect(self.banner.show_lines)
        self.updater.noticed.connect(self.banner.show_lines)
        self.bookmark.began.connect(self.clear_date.show)
        self.news_bar.finding_chosen.connect(self.news_guide.show_finding)
        self.projects.imagery_missing.connect(self.missing_imagery.find)
        self.history.spot_chosen.connect(self.checker.look_at)
        self.exchange.disagreed.connect(partial(self.layout.show_tab, self.history))

    @property
    def settled(self) -> bool:
        """Whether nothing is loading or flying any more."""
        workers = (
            self.work,
            self.tasks,
            self.teacher.worker,
            self.focus.worker,
            self.assessment.worker,
            self.map_guide.worker,
        )
        return (
            not (self.evidence.busy or self.clear_date.busy or any(worker.busy for worker in workers))
            and self.viewport.sharp
        )

    def close(self) -> None:
        self.finder.close()
        self.tour.stop()
        self.recorder.stop()
        self.bookmark.close()
        self.session.load(None)
        self.viewport.close()
        for worker in self.window.findChildren(Worker):
            worker.close()

"""The main window. It wires the models and panels together."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QScrollArea, QSplitter, QTabWidget, QVBoxLayout, QWidget

from terrablink.arrays import Array
from terrablink.project import home
from terrablink.ui import display_panel, widgets
from terrablink.ui.board import Board
from terrablink.ui.canvas import Canvas
from terrablink.ui.commands import Commands
from terrablink.ui.display import Display
from terrablink.ui.evidence import EvidencePanel
from terrablink.ui.grouping import Grouping
from terrablink.ui.handing import Handing
from terrablink.ui.history_panel import HistoryPanel
from terrablink.ui.intake import Intake
from terrablink.ui.jobs import Lane
from terrablink.ui.menus import Menus
from terrablink.ui.opening import Opening
from terrablink.ui.queue_panel import QueuePanel
from terrablink.ui.searching import Searching
from terrablink.ui.session import Session
from terrablink.ui.stage import Stage
from terrablink.ui.status import StatusBar
from terrablink.ui.timeline import Timeline
from terrablink.view.renderer import Renderer


class Window(QMainWindow):
    def __init__(self, renderer: Renderer) -> None:
        super().__init__()
        self.session, self.display = Session(self), Display(self)
        self.work, self.tasks = Lane(self), Lane(self)  # opening and detecting; and all that must not cancel those
        self.stage = Stage(self.session, self.display, renderer, self)
        self.menus = Menus(self)
        actions = self.menus.actions
        self.canvas, self.intake = Canvas(self.session, self.stage), Intake()
        self.grouping = Grouping(self, self.session)
        self.opening = Opening(self.canvas, self.intake, self.work, self)
        self.handing = Handing(self, self.canvas, self.tasks)
        self.searching = Searching(self, self.canvas, self.grouping, self.tasks)
        self.timeline = Timeline(self.display, actions)
        self.queue = QueuePanel(self.session, self.stage, actions["filter"])
        self.evidence = EvidencePanel(self.session, self.stage, actions)
        self.display_panel = display_panel.DisplayPanel(self.stage, actions)
        self.history = HistoryPanel(self.session)
        self.board = Board(self.session, self.grouping)
        self.status = StatusBar(self.stage, (self.tasks, self.work))
        self.commands = Commands(self)
        self._lay_out()
        self._wire()
        self._follow()

    def _lay_out(self) -> None:
        self.tabs = widgets.configured(QTabWidget(), documentMode=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.tabs.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.setMinimumWidth(290)
        for title, panel in (("Evidence", self.evidence), ("Display", self.display_panel), ("History", self.history)):
            scroller = widgets.configured(QScrollArea(), widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
            scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            scroller.setWidget(panel)
            self.tabs.addTab(scroller, title)
        middle = QWidget()
        column = QVBoxLayout(middle)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.canvas, 1)
        column.addWidget(self.timeline)
        across, self._down = QSplitter(), QSplitter(Qt.Orientation.Vertical)
        for splitter, parts, elastic in (
            (across, (self.queue, middle, self.tabs), 1),
            (self._down, (across, self.board.area, self.intake), 0),
        ):
            splitter.setChildrenCollapsible(False)
            for part in parts:
                splitter.addWidget(part)
            splitter.setStretchFactor(elastic, 1)
        across.setSizes([262, 800, 300])
        self.board.area.hide()
        self.intake.hide()
        self.setCentralWidget(self._down)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self.canvas.setFocus()

    def _wire(self) -> None:
        self.menus.connect(self.commands.handlers(), self._follow)
        for changed in (
            self.session.changed,
            self.display.changed,
            self.canvas.tool_changed,
            self.searching.touring_changed,
        ):
            changed.connect(self._follow)
        for failed in (self.session.failed, self.work.failed, self.tasks.failed, self.opening.failed):
            failed.connect(self.show_problem)
        for said in (self.session.said, self.stage.problem):
            said.connect(self.canvas.toast)
        self.canvas.hovered.connect(self.status.show_pixel)
        self.canvas.pixel_clicked.connect(self.show_pixel)
        self.session.selection_changed.connect(self._unpin)
        self.session.lane.busy_changed.connect(
            lambda busy: self.canvas.toast("Ordering the cues…" * busy) if self.session.order else None
        )
        self.opening.intake_wanted.connect(
            lambda on: self.show_below(self.intake if on else None) if on != self.intake.isVisible() else None
        )
        self.opening.imagery_missing.connect(self.commands.find_imagery)
        self.handing.disagreed.connect(partial(self.tabs.setCurrentIndex, 2))
        submenus = self.menus.submenus
        submenus["Groups"].aboutToShow.connect(partial(self.grouping.fill_groups_menu, submenus["Groups"]))
        submenus["Recent"].aboutToShow.connect(self._fill_recent)
        submenus["Bands"].aboutToShow.connect(self._fill_bands)

    def _follow(self) -> None:
        project = self.session.project
        self.setWindowTitle(f"{project.path.stem} – Terrablink" if project else "Terrablink")
        self.menus.follow(
            self.commands.available(), self.commands.checked(), [group.name for group in self.grouping.groups]
        )

    def _fill_recent(self) -> None:
        menu = self.menus.submenus["Recent"]
        menu.clear()
        for path in home.recent():
            where = "" if home.folder() in path.parents else f"  ({path.parent})"
            menu.addAction(widgets.menu_text(path.stem + where), partial(self.opening.open, [str(path)]))

    def _fill_bands(self) -> None:
        menu = self.menus.submenus["Bands"]
        menu.clear()
        for name in display_panel.presets(self.display):
            menu.addAction(name, partial(display_panel.use_preset, self.display, name))

    def show_problem(self, text: str) -> None:
        widgets.show_problem(self, text)

    def show_below(self, panel: QWidget | None) -> None:
        """The board, the table of dates, or neither."""
        for part in (self.board.area, self.intake):
            part.setVisible(part is panel)
        if panel:
            height = min(260 if panel is self.board.area else 230, self._down.height() * 2 // 5)
            self._down.setSizes([self._down.height() - height, height, height])
        self.canvas.setFocus()
        self._follow()

    def show_pixel(self, pixel: Array | None) -> None:
        survey = self.display.survey
        self.canvas.pin = pixel if pixel is not None and survey and survey.grid.holds(*pixel) else None
        self.canvas.update()
        self.evidence.show_pixel(self.canvas.pin)

    def _unpin(self) -> None:
        self.canvas.pin = None

    @property
    def settled(self) -> bool:
        """Whether nothing is loading or flying any more."""
        return not (self.work.busy or self.tasks.busy or self.evidence.busy) and self.stage.sharp

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: QDropEvent) -> None:
        urls = [url for url in event.mimeData().urls() if url.isLocalFile() or url.scheme() in ("http", "https")]
        if urls:
            self.opening.open([url.toLocalFile() or url.toString() for url in urls])

    def closeEvent(self, event: QCloseEvent) -> None:
        if focused := QApplication.focusWidget():
            focused.clearFocus()
        self.searching.stop_tour()
        self.handing.stop_recording()
        self.opening.close()
        self.stage.close()
        for lane in self.findChildren(Lane):
            lane.close()

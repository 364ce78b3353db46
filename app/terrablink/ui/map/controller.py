"""The map's controller: its models, tools and panel, and the way from the first finding to the whole map."""

from PySide6.QtGui import QPainter

from terrablink.imagery.clear_dates import find_latest_clear_date
from terrablink.project import Filter
from terrablink.ui.canvas.patch_dots import paint_patch_dots
from terrablink.ui.canvas.tool import GroundView
from terrablink.ui.map.accuracy_check import AccuracyAssessment, AccuracyCheck
from terrablink.ui.map.area_totals import AreaTotals
from terrablink.ui.map.panel import MapPanel
from terrablink.ui.map.pixel_focus import PixelFocus
from terrablink.ui.map.teaching import ActiveGroup, TeachingTools
from terrablink.ui.widgets.controls import HintBar
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace

_HINT = "That label has begun a map of every change like it, with its area, a check and a report."


class MapController(Controller):
    """Besides holding the parts, it gives the legend its areas, and brings the Map tab forward when needed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.active_group = ActiveGroup(self.session)
        self.area_totals = AreaTotals(self.viewport)
        self.assessment = AccuracyAssessment(self.session, self.active_group)
        self.panel = MapPanel(self.viewport, self.active_group, self.area_totals, self.assessment, workspace.actions)
        self.hint = HintBar(_HINT, "Show the map")
        self._focus = PixelFocus(self.canvas)
        self.teaching = TeachingTools(self.window, self.canvas, self.active_group, self._focus)
        self.check = AccuracyCheck(
            self.window, self.canvas, self.active_group, self.assessment, self._focus, self.tasks
        )
        self._date_finder = Worker(self)
        self._hint_was_shown = False
        self._teaching_and_checking = False, False

        self.canvas.ground_painters.append(self._paint_small_patches)
        self.area_totals.changed.connect(self._show_areas_in_legend)
        self.area_totals.changed.connect(self.changed)
        self.area_totals.failed.connect(self.errors.report)
        self.assessment.changed.connect(self.changed)
        self.active_group.changed.connect(self.changed)
        self.active_group.chosen.connect(self._show_chosen_group)
        self.hint.followed.connect(self.show_whole_map)
        self._date_finder.failed.connect(self.viewport.failed)
        self.display.survey_changed.connect(self._date_finder.cancel)
        self.display.changed.connect(self._follow_display)
        self.session.loaded.connect(self._reset_hint)
        self.session.revised.connect(self._offer_hint)

    @property
    def busy(self) -> bool:
        workers = self.teaching.worker, self._focus.worker, self.assessment, self._date_finder
        return any(worker.busy for worker in workers)

    def show_whole_map(self) -> None:
        """Show all of the map on the latest clear date, ready to be taught."""
        if not ((scene := self.viewport.scene) and self.display.project):
            return
        self.canvas.use_tool("teach")
        self.display.set(map=True, overlays=True)
        self.panel_wanted.emit(self.panel)
        self.viewport.navigator.fit()
        self._date_finder.start(lambda _: find_latest_clear_date(scene.textures.reader), self.display.go_to)

    def _show_chosen_group(self) -> None:
        """A tool's caption names it. With none in hand, only the panel does."""
        if self.display.map_visible and not self.canvas.in_hand:
            self.panel_wanted.emit(self.panel)

    def _paint_small_patches(self, painter: QPainter, view: GroundView) -> None:
        options = self.viewport.render_loop.map_options
        if options and (patches := self.area_totals.patches.get(options.maps.site)) is not None:
            paint_patch_dots(painter, view, patches, options)

    def _show_areas_in_legend(self) -> None:
        where = " here" if self.session.several_sites else ""
        self.canvas.show_group_areas({group: text + where for group, text in self.area_totals.area_texts.items()})

    def _reset_hint(self) -> None:
        self.hint.hide()
        self._hint_was_shown = bool(self.active_group.groups)

    def _offer_hint(self) -> None:
        """The hint shows once, when the project gets its first group with a map. Grading features makes no map."""
        if not self.active_group.groups:
            self.hint.hide()
        elif not (self._hint_was_shown or self._has_graded_features()):
            self._hint_was_shown = True
            self.hint.setVisible(self.viewport.has_imagery and not self.display.shown.map)

    def _has_graded_features(self) -> bool:
        project = self.session.project
        return project is not None and bool(project.listed(Filter(labelled=True, imported=True)))

    def _follow_display(self) -> None:
        """Bring the Map tab forward when teaching or a check begins."""
        if self.display.shown.map:
            self.hint.hide()
        state = self.display.teaching, self.display.checking
        if state != self._teaching_and_checking and any(state):
            self.panel_wanted.emit(self.panel)
        self._teaching_and_checking = state

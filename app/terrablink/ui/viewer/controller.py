"""The viewer's controller: the status bar, measuring, and turning to a clear date."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt

from terrablink.imagery.clear_dates import find_latest_clear_date
from terrablink.ui.canvas.sketch import MeasureTool
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.viewer.status_bar import StatusBar
from terrablink.ui.workers import Worker
from terrablink.ui.workspace import Controller, Workspace
from terrablink.view.scene import TileScene

_MIN_SERIES_DATES = 3


class ViewerController(Controller):
    """Holds the status bar."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.status_bar = StatusBar(self.viewport, (self.tasks, self.loading))
        self.clear_date = ClearDateFinder(self.viewport)
        self.canvas.hovered.connect(self.status_bar.show_pixel)
        self.canvas.add_tool(MeasureTool(self.display))

    @property
    def busy(self) -> bool:
        return self.clear_date.busy


class ClearDateFinder(QObject):
    """Turns to the latest clear date, unless the analyst turns elsewhere before it is found."""

    def __init__(self, viewport: Viewport) -> None:
        super().__init__(viewport)
        self._viewport = viewport
        self._display = viewport.display
        self._wanted = False
        self._any_sun = False
        self.worker = Worker(self)
        self.worker.failed.connect(viewport.failed)
        self._display.survey_changed.connect(self.worker.cancel)
        # Queued behind the bookmark, which may select a cue as the scene opens.
        viewport.scene_loader.opened.connect(self._search_if_wanted, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self.worker.busy or (self._wanted and self._viewport.scene_loader.drawable is not None)

    def show(self, *, any_sun: bool = False) -> None:
        """Turn to it now, or once the scene has opened. Without `any_sun`, pass over a winter's long shadows."""
        self._wanted = self._viewport.has_imagery
        self._any_sun = any_sun
        self._search_if_wanted()

    def compare(self) -> None:
        """Put the latest clear date in place of the later of the two dates that are compared."""
        if scene := self._viewport.scene_loader.drawable:
            before, after = self._display.pair
            self._find(scene, lambda date: self._display.show_pair(before, max(date, after)), any_sun=True)

    def _search_if_wanted(self) -> None:
        if not (self._wanted and (scene := self._viewport.scene_loader.drawable)):
            return
        self._wanted = False
        if self._display.count >= _MIN_SERIES_DATES and not self._viewport.session.selected:
            self._find(scene, self._display.go_to, any_sun=self._any_sun)

    def _find(self, scene: TileScene, show_date: Callable[[int], None], *, any_sun: bool) -> None:
        def show_if_unchanged(date: int) -> None:
            if self._view_state() == showing:
                show_date(date)

        showing = self._view_state()
        self.worker.start(lambda _: find_latest_clear_date(scene.textures.reader, any_sun=any_sun), show_if_unchanged)

    def _view_state(self) -> tuple[object, ...]:
        shown = self._display.shown
        return shown.date, shown.mode, self._display.playing, self._viewport.session.selected

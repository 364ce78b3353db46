"""Leading from the first finding to the map, and bringing the Map tab forward when it is needed."""

from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.jobs import Worker
from terrablink.ui.models.subject import ActiveGroup
from terrablink.ui.panels.layout import Layout
from terrablink.ui.panels.map.panel import MapPanel
from terrablink.ui.widgets.hint import Hint
from terrablink.view.clear_dates import latest_clear_date


class MapGuide:
    def __init__(self, canvas: Canvas, subject: ActiveGroup, hint: Hint, layout: Layout, panel: MapPanel) -> None:
        self._canvas = canvas
        self._session = canvas.session
        self._display = canvas.display
        self._subject = subject
        self._hint = hint
        self._layout = layout
        self._panel = panel
        self._hinted = False
        self._at_work = False, False
        self.lane = Worker(canvas)
        self.lane.failed.connect(canvas.stage.problem)
        hint.followed.connect(self.show_whole_map)
        self._display.loaded.connect(self.lane.cancel)
        self._session.loaded.connect(self._begin)
        self._session.revised.connect(self._offer)
        self._display.changed.connect(self._follow_display)

    def _begin(self) -> None:
        self._hint.hide()
        self._hinted = bool(self._subject.groups)

    def _offer(self) -> None:
        if not self._subject.groups:
            self._hint.hide()
        elif not self._hinted:
            self._hinted = True
            self._hint.setVisible(self._canvas.stage.has_imagery and not self._display.shown.map)

    def show_whole_map(self) -> None:
        """On the latest clear date, ready to be taught."""
        stage = self._canvas.stage
        if not ((scene := stage.scene) and self._display.project):
            return
        self._canvas.use_tool("teach")
        self._display.set(mode="single", map=True, overlays=True)
        self._layout.show_tab(self._panel)
        stage.navigator.fit()
        self.lane.start(lambda _: latest_clear_date(scene.textures), self._display.go_to)

    def _follow_display(self) -> None:
        display = self._display
        if display.shown.map:
            self._hint.hide()
        at_work = display.teaching, display.blind
        if at_work != self._at_work and any(at_work):
            self._layout.show_tab(self._panel)
        self._at_work = at_work

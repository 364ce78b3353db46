"""The briefing's controller: playback, its timeline, and the making of figures and films."""

from terrablink.ui.briefing.picture_forms import FigureForm, FilmForm, PictureForm
from terrablink.ui.briefing.playback import Playback
from terrablink.ui.briefing.present_areas import PresentAreas
from terrablink.ui.briefing.recorder import Recorder
from terrablink.ui.briefing.timeline import Timeline
from terrablink.ui.workspace import Controller, Workspace


class BriefingController(Controller):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.playback = Playback(self.viewport)
        self.timeline = Timeline(self.display, self.playback, workspace.actions)
        self._present_areas = PresentAreas(self.canvas)
        self.recorder = Recorder(self.window, self.canvas)
        self.playback.changed.connect(self.changed)
        self.viewport.scene_loader.opened.connect(self.changed)
        self.recorder.failed.connect(self.errors.report)

    @property
    def busy(self) -> bool:
        return self.recorder.busy or self.playback.worker.busy or self._present_areas.worker.busy

    @property
    def can_record(self) -> bool:
        return self.viewport.scene_loader.drawable is not None and not self.display.on_globe

    def make_figure_form(self) -> FigureForm:
        return FigureForm(self.canvas, self.recorder)

    def make_film_form(self) -> FilmForm:
        return FilmForm(self.canvas, self.recorder, self.playback)

    def close(self) -> None:
        for form in self.window.findChildren(PictureForm):
            form.hide()  # so that it asks for no more previews
        self.playback.worker.close()
        self._present_areas.worker.close()
        self.recorder.stop()

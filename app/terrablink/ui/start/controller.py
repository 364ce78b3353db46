"""When the start page shows, what its cards open, and the view on which a sample begins."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt

from terrablink.project import home
from terrablink.samples import COAST, SAMPLES, SampleScene, Vista
from terrablink.ui.projects.controller import ProjectsController
from terrablink.ui.start import recents
from terrablink.ui.start.hints import HintsBar
from terrablink.ui.start.page import StartPage
from terrablink.ui.widgets import dialogs
from terrablink.ui.workers import make_timer
from terrablink.ui.workspace import Controller, Workspace

_THUMBNAIL_AFTER_MS = 5000  # of opening, so that a project has one even if the window is never closed in good order
_VISTA_ANGLES = {(sample.vista.heading, sample.vista.tilt) for sample in SAMPLES if sample.vista}
_REVIEW_TILT = 30.0
_DESCENT_S = 0.9


class StartController(Controller):
    """The start page covers the window. Whatever is open waits behind it, until something else opens."""

    def __init__(self, workspace: Workspace, projects: ProjectsController) -> None:
        super().__init__(workspace)
        self._projects = projects
        self.page = StartPage(workspace.actions)
        self.hints = HintsBar(self.viewport, workspace.actions)
        self.showing = False
        self._opening: SampleScene | None = None
        self._noting = make_timer(self, self._note_visit, _THUMBNAIL_AFTER_MS, once=True)

        self.page.sample_chosen.connect(self.open_sample)
        self.page.project_chosen.connect(self._open_recent)
        self.page.left.connect(self.leave)
        projects.leaving.connect(self._note_visit)
        self.display.loaded.connect(self._follow_opening)
        self.session.loaded.connect(self._noting.start)
        self.session.selection_changed.connect(self._descend)
        self.viewport.scene_loader.opened.connect(self._show_vista)
        # Queued, since one step of an opening ends before it starts the next.
        self.loading.busy_changed.connect(self._show_if_empty, Qt.ConnectionType.QueuedConnection)

    def close(self) -> None:
        self._noting.stop()
        self._note_visit()

    # The page

    def show(self) -> None:
        self.canvas.use_tool(None)
        self.viewport.navigator.moved_by_hand.emit()  # which stops a tour
        self.display.pause()
        self._note_visit()
        self._fill_page()
        self._set_showing(True)

    def leave(self) -> None:
        """Go back to what is open, if anything is."""
        if self.display.survey:
            self._set_showing(False)

    def _set_showing(self, showing: bool) -> None:
        self.showing = showing
        self.changed.emit()

    def _fill_page(self) -> None:
        self.page.fill(recents.list_recent_projects(), can_go_back=self.display.survey is not None)

    def _show_if_empty(self) -> None:
        """After a first opening that failed or was cancelled."""
        if not (self.showing or self.display.survey or self._projects.opening):
            self.show()

    def _note_visit(self) -> None:
        recents.note_visit(self.viewport)

    def _follow_opening(self) -> None:
        self.hints.set_on_sample(self._projects.target == recents.locate_project(COAST))
        if self.showing:
            self.leave()

    def _open_recent(self, recent: recents.RecentProject) -> None:
        def forget() -> None:
            home.forget(recent.path)
            self._fill_page()

        if not recent.path.is_dir():
            text = f"{recent.path} is no longer there. If it was moved, open it with Open folder or project."
            dialogs.confirm(self.window, text, "Remove from the list", forget)
        elif self.session.project and self.session.project.path == recent.path:
            self.leave()
        else:
            self._projects.open([str(recent.path)])

    # The samples

    def open_sample(self, sample: SampleScene) -> None:
        self._opening = sample
        self._projects.open([str(sample.folder)], ask=False, home_path=recents.locate_project(sample))

    def _show_vista(self) -> None:
        """Once the sample's scene has opened, in place of the view that was saved with its project."""
        sample, self._opening = self._opening, None
        survey = self.viewport.survey
        if (
            sample
            and sample.vista
            and survey
            and Path(min(survey.files())).resolve().is_relative_to(sample.folder.resolve())
        ):
            self._move_to(sample.vista)

    def _move_to(self, vista: Vista) -> None:
        assert self.viewport.scene
        self.session.select(None)
        self.display.set(date=vista.date, mode="single", heat=False, hill_shading=True, exaggeration=vista.exaggeration)
        x, y, z = self.viewport.scene.terrain.to_world(*vista.col_row).tolist()
        camera = replace(
            self.viewport.camera, target=(x, y, z), distance=vista.distance_m, heading=vista.heading, tilt=vista.tilt
        )
        self.viewport.navigator.move(camera)

    def _descend(self) -> None:
        """A vista is too flat for judging a cue, so the flight to the first one turns north and looks down."""
        navigator = self.viewport.navigator
        end = navigator.destination
        if self.session.selected and navigator.flying and (end.heading, end.tilt) in _VISTA_ANGLES:
            navigator.move(replace(end, heading=0, tilt=_REVIEW_TILT), _DESCENT_S, by_hand=False)
            self.session.select(self.session.selected, _DESCENT_S)  # to frame it from there

"""Where an analyst was in a project, so that reopening returns there."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from PySide6.QtCore import QObject

from terrablink.errors import Error
from terrablink.imagery.grid import Grid
from terrablink.project import Project, Site
from terrablink.ui.layers.controller import LayersController
from terrablink.ui.models.display_settings import DisplaySettings
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.models.view_source import SiteSettings
from terrablink.ui.viewer.controller import ViewerController
from terrablink.ui.workers import make_timer

_AUTOSAVE_MS = 1500
_MIN_EVENT_SHARE = 0.01  # of the scene; a smaller first cue says less than the whole scene does


class SavedView(msgspec.Struct, frozen=True):
    """One analyst's display settings, site, camera and selected cue."""

    shown: DisplaySettings
    grid: Grid
    camera: tuple[tuple[float, float, float], float, float, float]
    selected: str | None = None
    site: str = ""
    other_sites: dict[str, SiteSettings] = {}


def load_view(project: Project) -> SavedView | None:
    with suppress(msgspec.DecodeError):
        view = msgspec.json.decode(project.memo(f"place:{project.analyst}") or b"", type=SavedView)
        return view if find_saved_site(project, view) else None
    return None


def find_saved_site(project: Project, view: SavedView) -> Site | None:
    """None if its grid has changed since. A view that was saved with no name is of the first site."""
    sites = project.sites()
    site = next((site for site in sites if site.name == view.site), sites[0])
    return site if site.survey.grid == view.grid else None


def _encode_numpy(value: object) -> object:
    """Convert numpy's numbers, which msgspec refuses."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A place cannot hold a {type(value).__name__}")


def save_view(project: Project, view: SavedView) -> None:
    with suppress(Error):  # a project that is read-only is still worth looking at
        project.set_memo(f"place:{project.analyst}", msgspec.json.encode(view, enc_hook=_encode_numpy))


class Bookmark(QObject):
    """Saves the view while the analyst works, and returns to it when the project is opened again."""

    def __init__(self, viewer: ViewerController, layers: LayersController) -> None:
        super().__init__(viewer)
        self._viewer = viewer
        self._layers = layers
        self._session = viewer.session
        self._viewport = viewer.viewport
        self._display = viewer.display
        self.pending: SavedView | None = None
        """Where to return to, once the scene has opened."""
        self.first_visit = False
        """Whether to begin on a large change, if one heads the queue, once the scene has opened."""
        self._saved: tuple[Path, SavedView] | None = None
        self._autosave_timer = make_timer(self, self._autosave, _AUTOSAVE_MS)
        self._autosave_timer.start()
        self._display.crossed.connect(self._forget_pending)
        self._viewport.scene_loader.opened.connect(self._restore_view)
        self._viewport.scene_loader.opened.connect(self._start_first_visit)

    def close(self) -> None:
        self._autosave_timer.stop()
        self.save()

    def save(self) -> None:
        """Save the view, and the note that is being typed."""
        self._session.about_to_act.emit()
        self._save_view()

    def _forget_pending(self) -> None:
        self.pending = None
        self.first_visit = False

    def _start_first_visit(self) -> None:
        """With no saved view and no news, begin on a large change if one heads the queue, or on a clear date."""
        first_visit, self.first_visit = self.first_visit, False
        session = self._session
        if not (first_visit and session.project) or session.project.news(refresh=False):
            return
        untouched = session.selected is None and self._viewport.navigator.fitted
        if untouched and session.count and session.site:
            first = session.project.cue(session.id_at(0))
            grid = session.site.survey.grid
            is_event = first.large and first.area_px >= _MIN_EVENT_SHARE * grid.width * grid.height
            if is_event and first.site == session.site.name:
                session.select(first.id, seconds=0)
                session.announced.emit("This large change is the first cue. Press Down for the next.")
        self._viewer.clear_date.show()

    def _restore_view(self) -> None:
        view, self.pending = self.pending, None
        project = self._session.project
        if not (view and project and self._viewport.scene):
            return
        selected = view.selected if view.selected and project.has_cue(view.selected) else None
        if project.news(refresh=False) and not (selected and project.is_new(selected)):
            return  # what is new comes first, unless its review was under way
        target, distance, heading, tilt = view.camera
        camera = replace(self._viewport.camera, target=target, distance=distance, heading=heading, tilt=tilt)
        self._viewport.navigator.move(camera.lift_above(self._viewport.scene.terrain))
        if selected:
            self._session.select(selected, NO_FLIGHT)

    def _save_view(self) -> None:
        project = self._session.project
        if project:
            self._layers.list.store(project)
        self._layers.basemap.save()
        arriving = self.pending or self._viewport.scene_loader.worker.busy
        site = self._session.site
        if not (project and site and self._display.site == site and self._viewport.scene) or arriving:
            return
        camera = self._viewport.navigator.destination
        pose = camera.target, camera.distance, camera.heading, camera.tilt
        other_sites = dict(self._display.sites.settings)
        view = SavedView(self._display.shown, site.survey.grid, pose, self._session.selected, site.name, other_sites)
        if (project.path, view) != self._saved:
            save_view(project, view)
            self._saved = project.path, view
        self._display.save_coverage()

    def _autosave(self) -> None:
        """Read others' work and save the view, but not while a detection holds the file.

        The review of several sites goes on while more are detected, so then the view is saved all the same.
        """
        session = self._session
        loading = self._viewer.loading.busy
        if not session.project or (loading and not session.several_sites) or session.project.is_busy():
            return
        if not loading:
            with suppress(Error):
                session.poll()
        self._save_view()

"""Where an analyst was in a project, so that reopening returns there."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from PySide6.QtCore import QObject, Signal

from terrablink.errors import Error
from terrablink.imagery.grid import Grid
from terrablink.project import Project
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display import DisplaySettings
from terrablink.ui.models.session import NO_FLIGHT
from terrablink.ui.viewer.controller import Overlays
from terrablink.ui.workers import Worker, timer


class SavedView(msgspec.Struct, frozen=True):
    shown: DisplaySettings
    grid: Grid
    camera: tuple[tuple[float, float, float], float, float, float]
    selected: str | None = None
    overlays: tuple[str, ...] = ()


def load_view(project: Project) -> SavedView | None:
    with suppress(msgspec.DecodeError):
        place = msgspec.json.decode(project.memo(f"place:{project.analyst}") or b"", type=SavedView)
        return place if place.grid == project.survey.grid else None
    return None


def _plain(value: object) -> object:
    """Any number here may have come out of numpy, whose own types msgspec refuses."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A place cannot hold a {type(value).__name__}")


def save_view(project: Project, place: SavedView) -> None:
    with suppress(Error):  # a project that is read-only is still worth looking at
        project.set_memo(f"place:{project.analyst}", msgspec.json.encode(place, enc_hook=_plain))


_KEEP_UP_MS = 1500
_MIN_EVENT_SHARE = 0.01  # of the scene; a smaller first cue says less than the whole scene does


class Bookmark(QObject):
    began = Signal()
    """A project has opened with no place to return to, and nothing new to show."""

    def __init__(self, canvas: Canvas, overlays: Overlays, work: Worker) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self._overlays = overlays
        self._work = work
        self._session = canvas.session
        self._stage = canvas.stage
        self._display = canvas.display
        self.pending: SavedView | None = None
        """Where to return to, once the scene has opened."""
        self.first_visit = False
        """Whether to begin on a large change, if one heads the queue, once the scene has opened."""
        self._saved: tuple[Path, SavedView] | None = None
        self._keeping_up = timer(self, self._keep_up, _KEEP_UP_MS)
        self._keeping_up.start()
        self._stage.scenery.opened.connect(self._return)
        self._stage.scenery.opened.connect(self._begin)

    def close(self) -> None:
        self._keeping_up.stop()
        self.save()

    def save(self) -> None:
        """With the note that is being typed."""
        self._session.about_to_act.emit()
        self._save_place()

    def _begin(self) -> None:
        first_visit, self.first_visit = self.first_visit, False
        session = self._session
        if not (first_visit and session.project) or session.project.news(refresh=False):
            return
        untouched = session.selected is None and self._stage.navigator.fitted
        if untouched and session.count:
            grid = session.project.survey.grid
            first = session.project.cue(session.id_at(0))
            if first.large and first.area_px >= _MIN_EVENT_SHARE * grid.width * grid.height:
                session.select(first.id, seconds=0)
                session.said.emit(f"{session.count:,} cues. This large change is the first; press Down for the next.")
        self.began.emit()

    def _return(self) -> None:
        place, self.pending = self.pending, None
        project = self._session.project
        if not (place and project and self._stage.scene):
            return
        if overlays := [path for path in map(Path, place.overlays) if path.exists()]:
            self._overlays.add(overlays)
        selected = place.selected if place.selected and project.has_cue(place.selected) else None
        if project.news(refresh=False) and not (selected and project.is_new(selected)):
            return  # what is new comes first, unless its review was under way
        target, distance, heading, tilt = place.camera
        camera = replace(self._stage.camera, target=target, distance=distance, heading=heading, tilt=tilt)
        self._stage.navigator.move(camera.above(self._stage.scene.terrain))
        if selected:
            self._session.select(selected, NO_FLIGHT)

    def _save_place(self) -> None:
        project = self._session.project
        arriving = self.pending or self._stage.scenery.lane.busy
        if not (project and self._display.project is project and self._stage.scene) or arriving:
            return
        camera = self._stage.navigator.destination
        pose = camera.target, camera.distance, camera.heading, camera.tilt
        overlays = tuple(self._canvas.overlays)
        place = SavedView(self._display.shown, project.survey.grid, pose, self._session.selected, overlays)
        if (project.path, place) != self._saved:
            save_view(project, place)
            self._saved = project.path, place
        if coverage := self._display.coverage:
            with suppress(Error):  # the project may be read-only
                coverage.save()

    def _keep_up(self) -> None:
        """A detection may hold the file for a while, and nothing here is worth waiting for."""
        if not self._work.busy and self._session.project and not self._session.project.busy():
            with suppress(Error):
                self._session.poll()
            self._save_place()

"""The 3D view without its widget. It joins the scenery, the camera, the pictures and the coverage."""

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from terrablink.imagery.acquisitions import Survey
from terrablink.ui.models.display import Display
from terrablink.ui.models.inspection import Inspection
from terrablink.ui.models.navigator import Navigator
from terrablink.ui.models.pictures import Pictures
from terrablink.ui.models.scenery import Scenery
from terrablink.ui.models.session import NO_FLIGHT, Session
from terrablink.view.camera import Camera
from terrablink.view.renderer import Renderer
from terrablink.view.scene import TileScene
from terrablink.view.textures import LayerStyle


class Stage(QObject):
    changed = Signal()
    problem = Signal(str)
    """Imagery could not be read."""

    def __init__(self, session: Session, display: Display, renderer: Renderer, parent: QObject) -> None:
        super().__init__(parent)
        self.session = session
        self.display = display
        self.scenery = Scenery(display, self)
        self.navigator = Navigator(self.scenery, display, self)
        self.pictures = Pictures(session, display, self.scenery, self.navigator, renderer)
        self._inspection = Inspection(display, self.scenery, self.navigator, self.pictures)
        self.scenery.lane.failed.connect(self.problem)
        self.pictures.failed.connect(self.problem)
        self.pictures.changed.connect(self.changed)
        session.selection_changed.connect(self._follow_selection)

    def close(self) -> None:
        for timer in self.findChildren(QTimer):
            timer.stop()
        self.scenery.close()
        self.pictures.renderer.close()

    def resize(self, width: int, height: int, density: float) -> None:
        self.pictures.density = density
        self.navigator.resize(width, height)

    def _follow_selection(self, seconds: float) -> None:
        cue = self.session.cue
        project = self.session.project
        if project and cue and seconds != NO_FLIGHT and self.scene and np.isfinite(cue.x):
            if dates := self.display.dates_of(cue):
                self.display.show_pair(*dates)  # first, since side by side halves the view that must hold the cue
            camera = self.navigator.camera_for(self.session.outlines.of(project, cue.id))
            self.navigator.move(camera, seconds, by_hand=False)
            self.pictures.start_afresh()
        self.changed.emit()

    # What everything that draws needs to know

    @property
    def scene(self) -> TileScene | None:
        return self.scenery.scene

    @property
    def survey(self) -> Survey | None:
        return self.scene.textures.survey if self.scene else None

    @property
    def has_imagery(self) -> bool:
        return self.scenery.has_imagery

    @property
    def camera(self) -> Camera:
        return self.navigator.camera

    @property
    def layers(self) -> list[LayerStyle]:
        return self.pictures.layers

    @property
    def density(self) -> float:
        return self.pictures.density

    @property
    def sharp(self) -> bool:
        return self.pictures.sharp

"""Painting films and figures: a second view, which is never shown, of any size."""

import math
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict
from PySide6.QtCore import QObject, QRectF
from PySide6.QtGui import QFont, QImage, QPainter

from terrablink.errors import Error
from terrablink.project import Filter
from terrablink.ui.briefing.present_areas import PresentAreas
from terrablink.ui.canvas.canvas import Canvas
from terrablink.ui.models.display import Display
from terrablink.ui.models.display_settings import CompareMode, DisplaySettings
from terrablink.ui.models.legend import Swatch
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import paint_text
from terrablink.ui.widgets.theme import ACCENT, PANEL
from terrablink.ui.workers import make_timer
from terrablink.view.camera import Camera
from terrablink.view.renderer import Renderer

_LAYOUT_AREA = 840 * 500  # whatever its pixels, a page is laid out like a view of this area
_MIN_LAYOUT_SIZE = 520, 300
_TITLE_HEIGHT = 40
_TITLE_MARGIN = 12
_TITLE_SCALE = 1.45
_POLL_MS = 4


@dataclass(frozen=True)
class Page:
    """The size of a figure or of a film's frames, and the title above its view."""

    width_px: int
    height_px: int
    title: str = ""
    fixed_density: float | None = None

    @property
    def density(self) -> float:
        """Its pixels for one of the layout's, so that text and lines keep their proportion to the page."""
        in_proportion = math.sqrt(self.width_px * self.height_px / _LAYOUT_AREA)
        min_width, min_height = _MIN_LAYOUT_SIZE
        return self.fixed_density or min(max(in_proportion, 1), self.width_px / min_width, self.height_px / min_height)

    @property
    def title_height(self) -> int:
        return _TITLE_HEIGHT if self.title else 0

    @property
    def view_size(self) -> tuple[int, int]:
        """In the layout's pixels. It may overhang the page a little, and its width is even, for two panes."""
        width, height = self.width_px / self.density, self.height_px / self.density
        return 2 * math.ceil(width / 2), math.ceil(height) - self.title_height

    @staticmethod
    def shape_around(view_shape: float, title: str) -> float:
        """The width over the height of a page whose view has this shape."""
        title_height = _TITLE_HEIGHT if title else 0
        view_height = (math.sqrt(title_height**2 + 4 * _LAYOUT_AREA / view_shape) - title_height) / 2
        return view_shape * view_height / (view_height + title_height)

    def scale_to(self, density: float) -> "Page":
        """The same layout in other pixels."""
        width_px, height_px = (round(side * density / self.density) for side in (self.width_px, self.height_px))
        return Page(width_px, height_px, self.title, density)

    def pane_size(self, mode: CompareMode) -> tuple[int, int]:
        width, height = self.view_size
        return width // 2 if mode == "side" else width, height


class Shot(NamedTuple):
    """One picture."""

    shown: DisplaySettings
    camera: Camera
    frames: int = 1
    """For how many of a film's frames it stays."""


class PictureRequest(NamedTuple):
    page: Page
    shot: Shot
    picture: Future[QImage]


class OffscreenView(QObject):
    """Shows what a canvas shows, through a display, a camera and tiles of its own, which leaves that canvas alone."""

    def __init__(self, original: Canvas, parent: QObject) -> None:
        super().__init__(parent)
        self._original = original
        self._display = Display(self, offscreen=True)
        renderer = Renderer(original.viewport.render_loop.renderer.backend)
        self._viewport = Viewport(original.session, self._display, renderer, self)
        self._canvas = Canvas(original.session, self._viewport)
        self._canvas.show_group_areas(original.decorations.group_areas)
        self._present_areas = PresentAreas(self._canvas)
        self._outline_legend = _list_outlined_groups(original.session)
        self._cue_legend = _list_selected_cue(original.session)
        self._request: PictureRequest | None = None
        self._failure = ""
        self._polling = make_timer(self, self._paint_when_sharp, _POLL_MS)
        self._viewport.failed.connect(self._fail)
        self._viewport.scene_loader.opened.connect(self._aim)
        self._display.copy_from(original.display)

    def close(self) -> None:
        self._request = None
        self._polling.stop()
        self._present_areas.worker.close()
        self._viewport.close()
        self._canvas.deleteLater()
        self.deleteLater()

    def begin(self, request: PictureRequest) -> None:
        """In place of any earlier one."""
        self._request = request
        self._aim()
        self._polling.start()

    def _fail(self, message: str) -> None:
        self._failure = message

    def _aim(self) -> None:
        if not (self._request and self._viewport.scene):
            return
        page, shot, _ = self._request
        outlined: list[Swatch] = []
        if shot.shown.outlines and not self._display.checking:
            outlined = self._cue_legend if shot.shown.map else [*self._outline_legend, *self._cue_legend]
        self._display.layer_legend = (*outlined, *self._original.display.layer_legend)
        self._canvas.resize(*page.view_size)
        self._viewport.navigator.move(shot.camera, by_hand=False)
        self._display.set(**asdict(shot.shown))
        self._viewport.resize(*page.view_size, page.density)

    def _paint_when_sharp(self) -> None:
        request = self._request
        is_ready = self._viewport.render_loop.complete and not self._present_areas.worker.busy
        if not (request and (is_ready or self._failure)):
            return
        self._request = None
        self._polling.stop()
        try:
            request.picture.set_result(self._paint(request.page))
        except Exception as error:  # the worker that waits for the picture reports it
            request.picture.set_exception(error)

    def _paint(self, page: Page) -> QImage:
        if self._failure:
            raise Error(self._failure)
        picture = QImage(page.width_px, page.height_px, QImage.Format.Format_RGB32)
        if picture.isNull():
            raise Error("There is not enough memory for a picture of this size. Choose a smaller one.")
        picture.fill(PANEL)
        picture.setDevicePixelRatio(page.density)
        with QPainter(picture) as painter:
            font = self._original.font()
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
            font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
            painter.setFont(font)
            _paint_title(painter, page)
            painter.translate(0, round(page.title_height * page.density) / page.density)  # by whole pixels
            self._canvas.paint_view(painter)
        picture.setDevicePixelRatio(1)
        return picture


def _paint_title(painter: QPainter, page: Page) -> None:
    """A long one is made smaller, down to the size of the other text, before it is cut short."""
    place = QRectF(_TITLE_MARGIN, 0, page.view_size[0] - 2 * _TITLE_MARGIN, page.title_height)
    painter.save()
    font = painter.font()
    font.setWeight(QFont.Weight.DemiBold)
    painter.setFont(font)
    fitting_scale = 0.97 * place.width() / max(painter.fontMetrics().horizontalAdvance(page.title), 1)
    font.setPointSizeF(font.pointSizeF() * float(np.clip(fitting_scale, 1, _TITLE_SCALE)))
    painter.setFont(font)
    paint_text(painter, place, page.title)
    painter.restore()


def _list_selected_cue(session: Session) -> list[Swatch]:
    """It is ringed though it has no label, and a reader must not take it for a finding."""
    project, cue = session.project, session.cue
    is_waiting = project and cue and not project.standing(cue.id).labelled
    return [Swatch("Possible change", ACCENT.name(), "outline")] if is_waiting else []


def _list_outlined_groups(session: Session) -> list[Swatch]:
    """Those that have findings at the site on view."""
    project, site = session.project, session.site
    if not (project and site):
        return []
    labelled = project.listed(Filter(labelled=True)).at_site(site.name)
    present = set(project.group_positions(labelled).tolist())
    groups = (group for position, group in enumerate(project.groups(refresh=False)) if position in present)
    return [Swatch(group.name, group.colour, "outline") for group in groups if group.interest != "ignore"]

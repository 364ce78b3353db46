"""Cues on the canvas: each outline as it was measured, and brackets round those too small to see."""

from collections import defaultdict
from functools import lru_cache, partial
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPixmap

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.project import CueList, Filter, Project
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_path
from terrablink.ui.widgets.theme import ACCENT
from terrablink.view.outline import Outline, Strokes, project_strokes
from terrablink.view.terrain import Terrain

BRACKETS_REACH_PX = 12
"""From a cue to the edge of its brackets' picture."""

_BRACKET_CORNER_PX = 9
_BRACKET_ARM_PX = 5
_HALO = QColor(0, 0, 0, 190)
# Qt strokes a one-pixel line many times faster than a wide one, so a bold line is several thin ones.
_BOLD_OFFSETS_PX = ((-0.4, -0.4), (0.4, -0.4), (-0.4, 0.4), (0.4, 0.4))
_MAX_BOLD_POINTS = 6000  # an outline with more in view would be a smear if it were bold

MarkKind = Literal["queued", "predicted", "labelled", "selected"]

_FROM_QUEUE = 250  # the most cues of the queue's head that may be drawn
_IN_SERIES = 25  # so many are drawn whatever date is showing
_ONE_CUE_IN = 12  # between those limits, the head is this share of all cues
_MAX_IN_VIEW = 50
_MAX_LABELLED = 300
_MAX_PICKED = 300
_NO_GROUP_COLOUR = "#f2f4f7"
# An outline's extent on the screen decides how it is shown and clicked.
_MIN_DRAWN_PX = 4  # below this, its own line would hide it
_MAX_BRACKETED_PX = 12
_MAX_CLICKED_INSIDE_PX = 200  # a click inside a wider one is meant for the ground
_GRIP_PX = 4


class MarkStyle(NamedTuple):
    """Labelled and selected cues are solid and bold, predicted ones dashed, and the rest thin."""

    colour: str
    kind: MarkKind

    @property
    def bold(self) -> bool:
        return self.kind in ("labelled", "selected")


class _StyledOutline(NamedTuple):
    """The part of a cue's mark that does not depend on the camera."""

    cue_id: str
    outline: Outline
    style: MarkStyle


class _ScreenMark(NamedTuple):
    """A cue on the screen, with the screen pixels that one of the grid's takes there."""

    cue: _StyledOutline
    centre: list[float]
    zoom: float

    @property
    def extent_px(self) -> float:
        return self.cue.outline.extent_px * self.zoom


class _DrawableCues:
    """Cues that may be drawn, of which the first `limit` in view are."""

    def __init__(self, cues: CueList, limit: int, terrain: Terrain) -> None:
        self._cues = cues
        self._limit = limit
        self._peaks = terrain.to_world(*cues.pixels.T)
        self._reaches = (cues.areas_px / 2 + 1) * terrain.pixel_size  # that of a line two pixels wide

    def near_view(self, viewport: Viewport) -> CueList:
        near = np.flatnonzero(viewport.camera.may_see(self._peaks, self._reaches))
        return self._cues.take(near[: self._limit])


class CueMarks:
    """Chooses the cues to draw, paints them, and finds those under a click or within a lasso."""

    def __init__(self, session: Session, viewport: Viewport) -> None:
        self._session = session
        self._viewport = viewport
        self._candidates: Cache[list[_DrawableCues]] = Cache.counting(8)
        self._styled: dict[str, _StyledOutline] = {}
        self._marks: list[_ScreenMark] = []
        self._paths: dict[MarkStyle, QPainterPath] = {}
        self._laid_out_for: object = None
        session.changed.connect(self._invalidate)
        session.site_changed.connect(self._invalidate)
        session.selection_changed.connect(self._invalidate)
        session.picks.changed.connect(self._invalidate)

    def _invalidate(self) -> None:
        self._candidates.clear()
        self._styled.clear()
        self._laid_out_for = None

    def _find_candidates(self, project: Project, terrain: Terrain) -> list[_DrawableCues]:
        """The head of the queue, the labelled cues and the picked ones, without the selected one."""
        display = self._viewport.display
        listed = self._session.listed
        assert listed is not None
        assert self._session.site
        site = self._session.site.name
        here = project.all_cues().at_site(site)
        head = int(np.clip(len(here) // _ONE_CUE_IN, _IN_SERIES, _FROM_QUEUE))
        labelled = project.listed(Filter(labelled=True)).at_site(site)
        queued = listed.at_site(site).take(slice(head)).without(labelled)
        if display.survey and display.count > 2:  # the rest of a series' cues belong to other dates
            now = queued.after_frames == display.survey.acquisitions[display.scored_date].id
            queued = queued.take(now | (np.arange(len(queued)) < _IN_SERIES))
            to_come = [acquisition.id for acquisition in display.survey.acquisitions[display.latest_date + 1 :]]
            labelled = labelled.take(~np.isin(labelled.after_frames, to_come))
        selected = here.only(self._selected())
        picked = here.only(self._session.picks)
        limits = (queued, _MAX_IN_VIEW), (labelled, _MAX_LABELLED), (picked, _MAX_PICKED)
        return [_DrawableCues(cues.without(selected), limit, terrain) for cues, limit in limits if len(cues)]

    def _selected(self) -> list[str]:
        cue = self._session.cue
        return [cue.id] if cue and np.isfinite(cue.x) else []

    def _ids_to_draw(self, project: Project, terrain: Terrain) -> list[str]:
        """The cues near the view. In flight only the selected one is drawn, for speed."""
        viewport = self._viewport
        if viewport.navigator.flying:
            return self._selected()
        choice = terrain, viewport.display.latest_date, project.revision
        lists = self._candidates.get(choice, partial(self._find_candidates, project, terrain))
        near = dict.fromkeys(one for candidates in lists for one in candidates.near_view(viewport))
        return [*near, *self._selected()]

    def _style(self, project: Project, cue_id: str) -> MarkStyle:
        group, labelled, *_ = project.standing(cue_id)
        if cue_id in self._session.picks:
            return MarkStyle(ACCENT.name(), "selected")
        if cue_id == self._session.selected:
            return MarkStyle(group.colour if group and labelled else ACCENT.name(), "selected")
        if group is None:
            return MarkStyle(_NO_GROUP_COLOUR, "queued")
        return MarkStyle(group.colour, "labelled" if labelled else "predicted")

    def _styled_outline(self, project: Project, cue_id: str) -> _StyledOutline:
        if cue_id not in self._styled:
            outline = self._session.outlines.of(project, cue_id)
            self._styled[cue_id] = _StyledOutline(cue_id, outline, self._style(project, cue_id))
        return self._styled[cue_id]

    def _lay_out(self) -> None:
        viewport = self._viewport
        project = self._session.project
        scene = viewport.scene
        site = self._session.site
        if not (project and site and scene and scene.terrain.grid == site.survey.grid):
            self._marks, self._paths, self._laid_out_for = [], {}, None
            return
        state = (
            viewport.camera,
            scene.terrain,
            viewport.navigator.flying,
            viewport.display.latest_date,
            project.revision,
        )
        if state != self._laid_out_for:
            cues = [self._styled_outline(project, one) for one in self._ids_to_draw(project, scene.terrain)]
            self._marks = self._place_marks(cues, scene.terrain)
            self._paths = self._trace_paths(scene.terrain)
            self._laid_out_for = state

    def _place_marks(self, cues: list[_StyledOutline], terrain: Terrain) -> list[_ScreenMark]:
        camera = self._viewport.camera
        centres = np.reshape([cue.outline.centre for cue in cues], (-1, 2))
        middles = terrain.to_world(*centres.T)
        screen, depth = camera.project(middles)
        # In a tilted view, the near end of an outline is larger than its middle.
        reaches = np.array([cue.outline.extent_px for cue in cues]) * terrain.pixel_size
        nearest = np.maximum(depth - reaches * np.sin(np.radians(camera.tilt)), camera.distance / 4)
        zooms = camera.focal_px * terrain.pixel_size / nearest
        marks = map(_ScreenMark, cues, screen.tolist(), zooms.tolist())
        return list(compress(marks, camera.may_see(middles, reaches)))

    def _trace_paths(self, terrain: Terrain) -> dict[MarkStyle, QPainterPath]:
        """Join all the outlines of each style into one path."""
        camera = self._viewport.camera
        strokes: dict[MarkStyle, list[Strokes]] = defaultdict(list)
        for mark in self._marks:
            if mark.extent_px >= _MIN_DRAWN_PX:
                strokes[mark.cue.style].append(mark.cue.outline.drape(camera, terrain, mark.zoom))
        return {style: to_path(*project_strokes(several, camera, terrain)) for style, several in strokes.items()}

    def paint(self, painter: QPainter) -> None:
        self._lay_out()
        for style, path in self._paths.items():
            paint_outlines(painter, path, style)
        for mark in self._marks:
            x, y = mark.centre
            if mark.extent_px <= _MAX_BRACKETED_PX and np.isfinite(x):
                corner = QPointF(x - BRACKETS_REACH_PX, y - BRACKETS_REACH_PX)
                painter.drawPixmap(corner, draw_brackets(mark.cue.style, self._viewport.density))

    def within(self, loop_px: shapely.Geometry) -> list[str]:
        """The drawn cues whose middles lie within a polygon, which may cross itself."""
        self._lay_out()
        loop_px = shapely.make_valid(loop_px)
        return [mark.cue.cue_id for mark in self._marks if shapely.contains_xy(loop_px, *mark.cue.outline.centre)]

    def at(self, point: tuple[float, float], pixel: Array | None) -> str | None:
        """The cue at a point of the view, which shows `pixel`. Of several, the one whose middle is nearest."""
        self._lay_out()
        hits = []
        for mark in self._marks:
            away = float(np.nan_to_num(np.hypot(mark.centre[0] - point[0], mark.centre[1] - point[1]), nan=np.inf))
            if _is_hit(mark, away, pixel):
                hits.append((away, mark.cue.cue_id))
        return min(hits)[1] if hits else None


def _is_hit(mark: _ScreenMark, away_px: float, pixel: Array | None) -> bool:
    if mark.extent_px <= _MAX_BRACKETED_PX:
        return away_px <= BRACKETS_REACH_PX
    small = mark.extent_px <= _MAX_CLICKED_INSIDE_PX
    if pixel is None or (small and away_px > mark.extent_px + _GRIP_PX):
        return False
    outline = mark.cue.outline
    return outline.edge_is_near(pixel, _GRIP_PX / mark.zoom) or (small and outline.holds(pixel))


@lru_cache(128)
def _thin_pen(style: MarkStyle) -> QPen:
    pen = QPen(QColor(style.colour), 0)
    if style.kind == "predicted":
        pen.setDashPattern([5, 3])
    return pen


def paint_outlines(painter: QPainter, path: QPainterPath, style: MarkStyle) -> None:
    bold = style.bold and path.elementCount() <= _MAX_BOLD_POINTS
    shadow_px = 1.4 if bold else 1.0
    painter.strokePath(path.translated(shadow_px, shadow_px), QPen(_HALO, 0))
    for right, down in _BOLD_OFFSETS_PX if bold else ((0, 0),):
        painter.strokePath(path.translated(right, down), _thin_pen(style))


@lru_cache(128)
def draw_brackets(style: MarkStyle, density: float) -> QPixmap:
    """Four open corners, which cannot be taken for an outline."""
    path = QPainterPath()
    corner, end = _BRACKET_CORNER_PX, _BRACKET_CORNER_PX - _BRACKET_ARM_PX
    for right, down in ((-1, -1), (1, -1), (1, 1), (-1, 1)):
        path.moveTo(right * corner, down * end)
        path.lineTo(right * corner, down * corner)
        path.lineTo(right * end, down * corner)
    side = round(2 * BRACKETS_REACH_PX * density)
    pixmap = QPixmap(side, side)
    pixmap.setDevicePixelRatio(density)
    pixmap.fill(Qt.GlobalColor.transparent)
    width = 2.2 if style.bold else 1.2
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.translate(QPointF(BRACKETS_REACH_PX, BRACKETS_REACH_PX))
        painter.strokePath(path, QPen(_HALO, width + 1.6))
        painter.strokePath(path, QPen(QColor(style.colour), width))
    return pixmap

"""Cues on the canvas: each outline as it was measured, and brackets round those too small to see."""

from collections import defaultdict
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtGui import QPainter, QPainterPath

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.project import CueList, Filter, Project
from terrablink.ui.canvas.object_marks import ObjectMarks
from terrablink.ui.canvas.outline_styles import (
    BRACKETS_REACH_PX,
    GRIP_PX,
    MAX_BRACKETED_PX,
    MAX_CLICKED_INSIDE_PX,
    MIN_DRAWN_PX,
    PICKED,
    MarkStyle,
    paint_brackets,
    paint_outlines,
)
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_path
from terrablink.view.outline import Outline, Strokes, project_strokes
from terrablink.view.terrain import Terrain

_FROM_QUEUE = 250  # the most cues of the queue's head that may be drawn
_IN_SERIES = 25  # so many are drawn whatever date is showing
_ONE_CUE_IN = 12  # between those limits, the head is this share of all cues
_MAX_IN_VIEW = 50
_MAX_LABELLED = 300
_MAX_PICKED = 300
_RING = MarkStyle("#ffffff", "selected")
_RING_GAP_PX = 4  # between the selected object and the ring that tells it from the others
_MAX_RINGED_POINTS = 2000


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
    """Chooses the cues to draw, paints them and the objects, and finds those under a click or within a lasso."""

    def __init__(self, session: Session, viewport: Viewport) -> None:
        self._session = session
        self._viewport = viewport
        self._objects = ObjectMarks(session, viewport, max_labelled_cues=_MAX_LABELLED)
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
        """The head of the queue, the labelled cues and the picked ones, without the selected one and the objects."""
        display = self._viewport.display
        listed = self._session.listed
        assert listed is not None
        assert self._session.site
        site = self._session.site.name
        here = project.all_cues().at_site(site)
        head = int(np.clip(np.count_nonzero(~here.are_objects) // _ONE_CUE_IN, _IN_SERIES, _FROM_QUEUE))
        labelled = project.listed(Filter(labelled=True)).at_site(site)
        listed = listed.at_site(site)
        queued = listed.take(~listed.are_objects).take(slice(head)).without(labelled)
        labelled = self._objects.leave_out(labelled)
        if display.survey and display.count > 2:  # the rest of a series' cues belong to other dates
            now = queued.after_frames == display.survey.acquisitions[display.scored_date].id
            queued = queued.take(now | (np.arange(len(queued)) < _IN_SERIES))
            to_come = [acquisition.id for acquisition in display.survey.acquisitions[display.latest_date + 1 :]]
            labelled = labelled.take(~np.isin(labelled.after_frames, to_come))
        selected = here.only(self._selected())
        picked = self._objects.leave_out(here.only(self._session.picks))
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
            return PICKED
        if cue_id == self._session.selected and not self._objects.has(cue_id):
            return MarkStyle(group.colour, "selected") if group and labelled else PICKED
        return MarkStyle.of(group, labelled=labelled, is_object=self._objects.has(cue_id))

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
            self._objects.clear()
            return
        self._objects.lay_out(project, scene.terrain)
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
            if mark.extent_px >= MIN_DRAWN_PX:
                strokes[mark.cue.style].append(mark.cue.outline.drape(camera, terrain, mark.zoom))
                if ring := self._draw_ring(mark):
                    strokes[_RING].append(ring.drape(camera, terrain, mark.zoom))
        return {style: to_path(*project_strokes(several, camera, terrain)) for style, several in strokes.items()}

    def _draw_ring(self, mark: _ScreenMark) -> Outline | None:
        """Round the selected object, and clear of it, so that it hides nothing of the thing itself."""
        cue_id, outline, _ = mark.cue
        if cue_id != self._session.selected or mark.extent_px <= MAX_BRACKETED_PX or not self._objects.has(cue_id):
            return None
        if shapely.get_num_coordinates(outline.shape) > _MAX_RINGED_POINTS:
            return None
        return Outline(outline.shape.buffer(_RING_GAP_PX / mark.zoom, quad_segs=3))

    def paint(self, painter: QPainter, *, ringed: bool) -> None:
        self._lay_out()
        self._objects.paint(painter)
        for style, path in self._paths.items():
            if ringed or style is not _RING:
                paint_outlines(painter, path, style)
        for mark in self._marks:
            x, y = mark.centre
            if mark.extent_px <= MAX_BRACKETED_PX and np.isfinite(x):
                style = mark.cue.style
                style = style._replace(kind="selected") if mark.cue.cue_id == self._session.selected else style
                paint_brackets(painter, x, y, style, self._viewport.density)

    def within(self, loop_px: shapely.Geometry) -> list[str]:
        """The drawn cues whose middles lie within a polygon, which may cross itself."""
        self._lay_out()
        loop_px = shapely.make_valid(loop_px)
        cues = [mark.cue.cue_id for mark in self._marks if shapely.contains_xy(loop_px, *mark.cue.outline.centre)]
        return cues + self._objects.find_within(loop_px)

    def at(self, point: tuple[float, float], pixel: Array | None, *, anywhere_inside: bool = False) -> str | None:
        """The cue at a point of the view, which shows `pixel`. Of several, the one whose middle is nearest."""
        self._lay_out()
        max_inside_px = np.inf if anywhere_inside else MAX_CLICKED_INSIDE_PX
        hits = self._objects.find_hits(point, pixel, max_inside_px)
        for mark in self._marks:
            away = float(np.nan_to_num(np.hypot(mark.centre[0] - point[0], mark.centre[1] - point[1]), nan=np.inf))
            if _is_hit(mark, away, pixel, max_inside_px):
                hits.append((away, mark.cue.cue_id))
        return min(hits)[1] if hits else None

    def find_crossed(self, line_px: shapely.Geometry) -> str | None:
        """Of the drawn outlines that a line crosses, the one that it most likely means to cut."""
        self._lay_out()
        shapes = self._objects.outlined | {mark.cue.cue_id: mark.cue.outline.shape for mark in self._marks}

        def rate(cue_id: str) -> tuple[bool, bool, bool, float]:
            goes_through = not shapes[cue_id].intersects(line_px.boundary)
            length_px = shapes[cue_id].intersection(line_px).length
            return goes_through, cue_id == self._session.selected, self._objects.has(cue_id), length_px

        return max(
            (one for one, shape in shapes.items() if shape.convex_hull.intersects(line_px)), key=rate, default=None
        )


def _is_hit(mark: _ScreenMark, away_px: float, pixel: Array | None, max_inside_px: float) -> bool:
    if mark.extent_px <= MAX_BRACKETED_PX:
        return away_px <= BRACKETS_REACH_PX
    small = mark.extent_px <= max_inside_px
    if pixel is None or (small and away_px > mark.extent_px + GRIP_PX):
        return False
    outline = mark.cue.outline
    return outline.edge_is_near(pixel, GRIP_PX / mark.zoom) or (small and outline.holds(pixel))

"""Cues on the canvas: a bold ring round the selected one, and quiet ones round the findings and the best that wait.

Rings stand off the change, so that they hide none of it. A measured outline shows only for an object, or for tracing.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
import shapely
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPainterPath

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.project import CueList, Filter, Project
from terrablink.ui.canvas.object_marks import ObjectMarks, mask_unignored
from terrablink.ui.canvas.outline_styles import (
    GRIP_PX,
    MARKER_REACH_PX,
    MAX_CLICKED_INSIDE_PX,
    MAX_MARKER_PX,
    MIN_DRAWN_PX,
    PICKED,
    MarkStyle,
    paint_marker,
    paint_outlines,
    paint_rings,
)
from terrablink.ui.canvas.tool import Tool
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_path
from terrablink.view.outline import Outline, Strokes, project_strokes
from terrablink.view.terrain import Terrain

_MAX_LEADING = 6  # of the cues that wait, so many are marked unasked
_FROM_QUEUE = 250  # the most cues of the queue's head that can be clicked or lassoed
_IN_SERIES = 25  # so many can, whatever date is showing
_ONE_CUE_IN = 12  # between those limits, the head is this share of all cues
_MAX_IN_VIEW = 50
_MAX_LABELLED = 300
_MAX_PICKED = 300
_GAP_PX = 8  # on the screen, between a change and its ring

_Role = Literal["picked", "findings", "leading", "queued", "labelled"]
_KEPT: tuple[_Role, ...] = "picked", "findings"
_FEW: tuple[_Role, ...] = (*_KEPT, "leading")
_ALL: tuple[_Role, ...] = (*_FEW, "queued", "labelled")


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

    @property
    def box(self) -> QRectF:
        """About that of its ring."""
        width, height = np.ptp(self.cue.outline.corners, axis=0) * self.zoom + 2 * _GAP_PX
        return QRectF(self.centre[0] - width / 2, self.centre[1] - height / 2, width, height)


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
    """Chooses the cues to draw, paints them and the objects, and finds those under a click or within a lasso.

    More can be clicked than are drawn. Those show under the cursor, and while the lasso is in hand.
    """

    def __init__(self, session: Session, viewport: Viewport) -> None:
        self._session = session
        self._viewport = viewport
        self.tool: Tool | None = None
        """The one in hand."""
        self.hovered: str | None = None
        self._objects = ObjectMarks(session, viewport, max_labelled_cues=_MAX_LABELLED)
        self._candidates: Cache[dict[_Role, _DrawableCues]] = Cache.counting(8)
        self._styled: dict[str, _StyledOutline] = {}
        self._marks: list[_ScreenMark] = []
        self._clickable: list[_ScreenMark] | None = None
        self._outlines: dict[MarkStyle, QPainterPath] = {}
        self._rings: dict[MarkStyle, QPainterPath] = {}
        self._laid_out_for: object = None
        session.changed.connect(self._invalidate)
        session.site_changed.connect(self._invalidate)
        session.selection_changed.connect(self._invalidate)
        session.picks.changed.connect(self._invalidate)
        viewport.navigator.moved.connect(self._forget_hovered)

    def _invalidate(self) -> None:
        self._candidates.clear()
        self._styled.clear()
        self._laid_out_for = None
        self._forget_hovered()

    def _forget_hovered(self) -> None:
        self.hovered = None

    # Which cues

    def _find_candidates(self, project: Project, terrain: Terrain) -> dict[_Role, _DrawableCues]:
        """The head of the queue, the labelled cues and the picked ones, without the selected one and the objects."""
        session, display = self._session, self._viewport.display
        assert session.listed is not None
        assert session.site
        site = session.site.name
        here = project.all_cues().at_site(site)
        head = int(np.clip(np.count_nonzero(~here.are_objects) // _ONE_CUE_IN, _IN_SERIES, _FROM_QUEUE))
        labelled = project.listed(Filter(labelled=True)).at_site(site)
        listed = session.listed.at_site(site)
        queued = listed.take(~listed.are_objects).take(slice(head)).without(labelled)
        leading = self._choose_leading(project, queued)
        labelled = self._objects.leave_out(labelled)
        if display.survey and display.count > 2:  # the rest of a series' cues belong to other dates
            now = queued.after_frames == display.survey.acquisitions[display.scored_date].id
            queued = queued.take(now | (np.arange(len(queued)) < _IN_SERIES))
            to_come = [acquisition.id for acquisition in display.survey.acquisitions[display.latest_date + 1 :]]
            labelled = labelled.take(~np.isin(labelled.after_frames, to_come))
        findings = labelled if session.filter.labelled else labelled.take(mask_unignored(project, labelled))
        roles: dict[_Role, tuple[CueList, int]] = {
            "picked": (self._objects.leave_out(here.only(session.picks)), _MAX_PICKED),
            "findings": (findings, _MAX_LABELLED),
            "leading": (leading, _MAX_LEADING),
            "queued": (queued, _MAX_IN_VIEW),
            "labelled": (labelled, _MAX_LABELLED),
        }
        selected = here.only(self._selected())
        return {
            role: _DrawableCues(cues.without(selected), limit, terrain) for role, (cues, limit) in roles.items() if cues
        }

    def _choose_leading(self, project: Project, queued: CueList) -> CueList:
        """The first few that stand out, if the dates on view can show them and they are unlike what was ignored.

        Of a search's results, or in another order, they are just the first few.
        """
        display, shortlist = self._viewport.display, self._session.ordering.shortlist
        standing_out = queued if shortlist is None else queued.among(shortlist.cues)
        leading = standing_out.take(slice(0 if display.offscreen else _MAX_LEADING))
        leading = leading.take(mask_unignored(project, leading))
        if display.survey and display.count > 2:
            since = 0 if display.shown.mode == "single" else display.pair[0] + 1
            shown = [acquisition.id for acquisition in display.survey.acquisitions[since : display.latest_date + 1]]
            leading = leading.take(np.isin(leading.after_frames, shown))
        return leading

    @property
    def _dates_on_view(self) -> tuple[int, ...]:
        display = self._viewport.display
        return (display.shown.date,) if display.shown.mode == "single" else display.pair

    def _selected(self) -> list[str]:
        cue = self._session.cue
        return [cue.id] if cue and np.isfinite(cue.x) else []

    def _place_roles(self, project: Project, terrain: Terrain, roles: Iterable[_Role]) -> list[_ScreenMark]:
        """The cues near the view. In flight there are none, for speed."""
        viewport = self._viewport
        if viewport.navigator.flying:
            return []
        choice = terrain, self._dates_on_view, project.revision
        lists = self._candidates.get(choice, partial(self._find_candidates, project, terrain))
        near = dict.fromkeys(one for role in roles if role in lists for one in lists[role].near_view(viewport))
        return self._place_marks(project, terrain, near)

    def _choose_marks(self, project: Project, terrain: Terrain) -> list[_ScreenMark]:
        """The selected cue comes last. No ring crosses it unasked, and none that waits crosses another."""
        selected = self._place_marks(project, terrain, self._selected())
        if self.tool and self.tool.selects_cues:
            return self._place_roles(project, terrain, _ALL) + selected
        marks = self._place_roles(project, terrain, _KEPT)
        if not self._traces:
            marks = [one for one in marks if one.cue.cue_id in self._session.picks or not _meets_any(one, selected)]
            for mark in self._place_roles(project, terrain, ["leading"]):
                if not _meets_any(mark, marks + selected):
                    marks.append(mark)
        if self.hovered and all(one.cue.cue_id != self.hovered for one in marks + selected):
            marks += [] if self._objects.has(self.hovered) else self._place_marks(project, terrain, [self.hovered])
        return marks + selected

    @property
    def _traces(self) -> bool:
        return self.tool is not None and self.tool.traces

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

    # Laying out

    def _lay_out(self) -> None:
        viewport = self._viewport
        project = self._session.project
        scene = viewport.scene
        site = self._session.site
        if not (project and site and scene and scene.terrain.grid == site.survey.grid):
            self._marks, self._clickable, self._outlines, self._rings, self._laid_out_for = [], [], {}, {}, None
            self._objects.clear()
            return
        self._objects.lay_out(project, scene.terrain)
        view = viewport.camera, scene.terrain, viewport.navigator.flying, self._dates_on_view
        state = view, project.revision, self.tool, self.hovered
        if state != self._laid_out_for:
            self._marks, self._clickable = self._choose_marks(project, scene.terrain), None
            self._trace_paths(scene.terrain)
            self._laid_out_for = state

    def _list_clickable(self) -> list[_ScreenMark]:
        """They are placed only once the mouse asks for them."""
        self._lay_out()
        if self._clickable is None:
            project, scene = self._session.project, self._viewport.scene
            assert project and scene
            selected = self._place_marks(project, scene.terrain, self._selected())
            self._clickable = self._place_roles(project, scene.terrain, _ALL) + selected
        return self._clickable

    def _place_marks(self, project: Project, terrain: Terrain, ids: Iterable[str]) -> list[_ScreenMark]:
        if not (cues := [self._styled_outline(project, one) for one in ids]):
            return []
        camera = self._viewport.camera
        middles = terrain.to_world(*np.transpose([cue.outline.centre for cue in cues]))
        screen, depth = camera.project(middles)
        # In a tilted view, the near end of an outline is larger than its middle.
        reaches = np.array([cue.outline.extent_px for cue in cues]) * terrain.pixel_size
        nearest = np.maximum(depth - reaches * np.sin(np.radians(camera.tilt)), camera.distance / 4)
        zooms = camera.focal_px * terrain.pixel_size / nearest
        marks = map(_ScreenMark, cues, screen.tolist(), zooms.tolist())
        return list(compress(marks, camera.may_see(middles, reaches)))

    def _trace_paths(self, terrain: Terrain) -> None:
        """Join all the outlines of each style into one path, and likewise the rings."""
        camera = self._viewport.camera
        outlines: dict[MarkStyle, list[Strokes]] = defaultdict(list)
        rings: dict[MarkStyle, list[Strokes]] = defaultdict(list)
        for mark in self._marks:
            cue_id, outline, style = mark.cue
            is_exact = self._traces or self._objects.has(cue_id)
            if is_exact and mark.extent_px >= MIN_DRAWN_PX:
                outlines[style].append(outline.drape(camera, terrain, mark.zoom))
            is_ringed = not is_exact or (cue_id == self._session.selected and not self._traces)
            if is_ringed and mark.extent_px > MAX_MARKER_PX:
                rings[PICKED if is_exact else style].append(outline.surround.drape(terrain, _GAP_PX / mark.zoom))
        self._outlines, self._rings = (
            {style: to_path(*project_strokes(several, camera, terrain)) for style, several in strokes.items()}
            for strokes in (outlines, rings)
        )

    # Painting

    def paint(self, painter: QPainter) -> None:
        self._lay_out()
        self._objects.paint(painter)
        for style, path in self._outlines.items():
            paint_outlines(painter, path, style)
        for style, path in self._rings.items():
            paint_rings(painter, path, style)
        self._paint_markers(painter, self._marks)

    def paint_small_findings(self, painter: QPainter) -> None:
        """Only those that a map would show too small to see, and the objects."""
        self._lay_out()
        self._objects.paint(painter)
        self._paint_markers(painter, [mark for mark in self._marks if mark.cue.style.kind == "labelled"])

    def _paint_markers(self, painter: QPainter, marks: Iterable[_ScreenMark]) -> None:
        for mark in marks:
            (x, y), (cue_id, _, style) = mark.centre, mark.cue
            if mark.extent_px <= MAX_MARKER_PX and np.isfinite(x):
                style = style._replace(kind="selected") if cue_id == self._session.selected else style
                paint_marker(painter, x, y, mark.extent_px, style)

    @property
    def selected_box(self) -> QRectF | None:
        """Where the selected cue was last painted in its pane, unless it is too large for a legend to hide."""
        selected = (mark for mark in self._marks[-1:] if mark.cue.cue_id == self._session.selected)
        return next((mark.box for mark in selected if mark.extent_px <= self._viewport.camera.size[1] / 2), None)

    # Finding

    def within(self, loop_px: shapely.Geometry) -> list[str]:
        """The cues on offer whose middles lie within a polygon, which may cross itself."""
        loop_px = shapely.make_valid(loop_px)
        cues = [mark.cue for mark in self._list_clickable()]
        inside = [cue.cue_id for cue in cues if shapely.contains_xy(loop_px, *cue.outline.centre)]
        return inside + self._objects.find_within(loop_px)

    def at(self, point: tuple[float, float], pixel: Array | None, *, anywhere_inside: bool = False) -> str | None:
        """The cue at a point of the view, which shows `pixel`. Of several, a drawn one, and then the nearest."""
        clickable = self._list_clickable()
        drawn = {mark.cue.cue_id for mark in self._marks} - {self.hovered} | {self._session.selected}
        max_inside_px = np.inf if anywhere_inside else MAX_CLICKED_INSIDE_PX
        hits = [(False, *hit) for hit in self._objects.find_hits(point, pixel, max_inside_px)]
        for mark in clickable:
            away = float(np.nan_to_num(np.hypot(mark.centre[0] - point[0], mark.centre[1] - point[1]), nan=np.inf))
            is_drawn = mark.cue.cue_id in drawn
            if _is_hit(mark, away, pixel, max_inside_px, ringed=is_drawn and not self._traces):
                hits.append((not is_drawn, away, mark.cue.cue_id))
        return min(hits)[-1] if hits else None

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


def _meets_any(mark: _ScreenMark, others: Iterable[_ScreenMark]) -> bool:
    """Whether their rings come so near each other that they may cross."""
    x, y = mark.centre
    return any(
        max(abs(x - other.centre[0]), abs(y - other.centre[1])) < (mark.extent_px + other.extent_px) / 2 + 2 * _GAP_PX
        for other in others
    )


def _is_hit(mark: _ScreenMark, away_px: float, pixel: Array | None, max_inside_px: float, *, ringed: bool) -> bool:
    if mark.extent_px <= MAX_MARKER_PX:
        return away_px <= (MARKER_REACH_PX if ringed else MAX_MARKER_PX)
    small = mark.extent_px <= max_inside_px
    if pixel is None or (small and away_px > mark.extent_px + _GAP_PX + GRIP_PX):
        return False
    outline, grip_px = mark.cue.outline, GRIP_PX / mark.zoom
    if outline.edge_is_near(pixel, grip_px) or (small and outline.holds(pixel)):
        return True
    return ringed and outline.surround.passes_near(pixel, _GAP_PX / mark.zoom, grip_px)

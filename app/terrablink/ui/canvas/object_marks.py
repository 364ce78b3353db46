"""Objects on the canvas, however many: outlines for those that are large on the screen, and dots for the rest."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.project import CueList, Filter, Project
from terrablink.ui.canvas.outline_styles import (
    GRIP_PX,
    HALO,
    MARKER_REACH_PX,
    MAX_MARKER_PX,
    MIN_DRAWN_PX,
    PICKED,
    MarkStyle,
    paint_marker,
    paint_outlines,
)
from terrablink.ui.models.session import Session
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.widgets.painting import to_path
from terrablink.view.camera import Camera
from terrablink.view.outline import DrapedRings, Strokes, choose_tolerance_px, drape_shapes, project_strokes
from terrablink.view.terrain import Terrain

_MAX_OUTLINED = 1200
_CLEARLY_LARGER = 1.5  # in a crowd, only those so much wider than the rest are outlined, lest alike ones look unlike
_MAX_MARKERS = 30  # more would hide the ground, so they are dots
_MAX_KEPT_SHAPES = 20_000
_DOT_SIDES_PX = 2, 16
_MAX_BOLD_DOTS = 3000  # so few are drawn large enough to be seen on any ground
_WAITING_DOT_OPACITY = 0.6


def mask_unignored(project: Project, cues: CueList) -> Array:
    """Which of some cues are neither labelled into an ignored group nor predicted for one."""
    ignored = [at for at, group in enumerate(project.groups(refresh=False)) if group.interest == "ignore"]
    return ~np.isin(project.group_positions(cues), ignored)


class _SiteObjects:
    """What does not depend on the camera, as arrays with an entry for each object."""

    def __init__(self, project: Project, labelled: CueList, waiting: CueList, terrain: Terrain, survey: Survey) -> None:
        self.cues = labelled + waiting
        groups = [*project.groups(refresh=False), None]
        self.styles = [
            MarkStyle.of(group, labelled=given, is_object=True) for group in groups for given in (True, False)
        ]
        self.styles.append(PICKED)
        is_waiting = np.arange(len(self.cues)) >= len(labelled)
        self.style_of = 2 * (project.group_positions(self.cues) % len(groups)) + is_waiting
        self.pixels, areas_px = self.cues.pixels, self.cues.areas_px
        self.peaks = terrain.to_world(*self.pixels.T)
        self.widths_px = np.sqrt(areas_px)
        self.reaches = (areas_px / 2 + 1) * terrain.pixel_size  # that of a line two pixels wide
        self.first_dates = np.zeros(len(self.cues), int)
        """The number of the date from which each shows. Only a series hides findings that are still to come."""
        if len(survey.acquisitions) > 2:
            index_of = survey.index_of
            self.first_dates[: len(labelled)] = [index_of.get(frame, 0) for frame in labelled.after_frames.tolist()]


class _InView(NamedTuple):
    """The objects that may show."""

    positions: Array
    """Among the site's."""
    screen: Array
    zooms: Array
    """The screen pixels that one of the grid's takes at each."""
    sizes_px: Array
    style_of: Array

    def take(self, chosen: Array) -> "_InView":
        """By a mask."""
        return self if chosen.all() else _InView(*(column.compress(chosen, axis=0) for column in self))


_NOTHING = _InView(np.zeros(0, int), np.zeros((0, 2)), np.zeros(0), np.zeros(0), np.zeros(0, int))


class ObjectMarks:
    """The site's labelled objects and the listed ones that wait, but for the selected one.

    A frame reads and strokes a limited number of outlines. The others cost a few array operations.
    """

    def __init__(self, session: Session, viewport: Viewport, *, max_labelled_cues: int) -> None:
        """Where more detected cues than that are findings, they are drawn as objects too."""
        self._session = session
        self._viewport = viewport
        self._max_labelled_cues = max_labelled_cues
        self.clear()
        session.changed.connect(self.clear)
        session.site_changed.connect(self.clear)
        session.selection_changed.connect(self._forget_layout)
        session.picks.changed.connect(self._forget_picks)

    def clear(self) -> None:
        self._objects: _SiteObjects | None = None
        self._gathered_for: object = None
        self._shapes: dict[str, shapely.Geometry] = {}
        self._draped: dict[str, DrapedRings] = {}
        self._tolerance_px = 0.0
        self._forget_picks()

    def _forget_picks(self) -> None:
        self._style_of: Array | None = None
        self._forget_layout()

    def _forget_layout(self) -> None:
        self._laid_out_for: object = None
        self._outlined = self._dotted = self._marked = _NOTHING
        self._outlined_ids: list[str] = []
        self._paths: dict[MarkStyle, QPainterPath] = {}
        self._dots: QImage | None = None

    # Which are objects

    def _gather(self, project: Project, terrain: Terrain) -> _SiteObjects:
        session = self._session
        assert session.site and session.listed is not None
        labelled = project.listed(Filter(labelled=True)).at_site(session.site.name)
        listed = session.listed.at_site(session.site.name)
        waiting = listed.take(listed.are_objects).without(labelled)
        is_detected_finding = ~labelled.are_objects & mask_unignored(project, labelled)
        are_many = np.count_nonzero(is_detected_finding) > self._max_labelled_cues
        labelled = labelled.take(labelled.are_objects | (is_detected_finding & are_many))
        return _SiteObjects(project, labelled, waiting, terrain, session.site.survey)

    def has(self, cue_id: str) -> bool:
        return self._objects is not None and self._objects.cues.position(cue_id) is not None

    def leave_out(self, cues: CueList) -> CueList:
        return cues.without(self._objects.cues) if self._objects else cues

    # Laying out

    def lay_out(self, project: Project, terrain: Terrain) -> None:
        """Call it before anything else. It does nothing unless the objects or the view have changed."""
        if self._gathered_for != (project.version, terrain):
            self.clear()
            self._objects, self._gathered_for = self._gather(project, terrain), (project.version, terrain)
        camera = self._viewport.camera
        state = camera, self._viewport.display.latest_date
        if state == self._laid_out_for or not (self._objects and len(self._objects.cues)):
            return
        self._laid_out_for = state
        in_view = self._find_in_view(self._objects, camera, terrain)
        is_outlined = _choose_outlined(in_view, camera)
        self._outlined = in_view.take(is_outlined)
        self._outlined_ids = list(self._objects.cues.take(self._outlined.positions))
        self._paths = self._trace_paths(project, self._objects, camera, terrain)
        on_screen = camera.sees(in_view.screen)
        if np.count_nonzero(on_screen) <= _MAX_MARKERS:
            self._dotted, self._marked = _NOTHING, in_view.take(on_screen & (in_view.sizes_px <= MAX_MARKER_PX))
        else:
            self._dotted, self._marked = in_view.take(on_screen & ~is_outlined), _NOTHING
        self._dots = _draw_dots(self._dotted, self._objects.styles, camera) if len(self._dotted.positions) else None

    def _find_in_view(self, objects: _SiteObjects, camera: Camera, terrain: Terrain) -> _InView:
        shown = camera.may_see(objects.peaks, objects.reaches) & (
            objects.first_dates <= self._viewport.display.latest_date
        )
        if self._session.selected and (selected := objects.cues.position(self._session.selected)) is not None:
            shown[selected] = False
        positions = np.flatnonzero(shown)
        screen, depth = camera.project(objects.peaks.take(positions, axis=0))
        zooms = camera.focal_px * terrain.pixel_size / np.maximum(depth, camera.distance / 4)
        sizes_px = zooms * objects.widths_px[positions]
        return _InView(positions, screen, zooms, sizes_px, self._follow_picks(objects)[positions])

    def _follow_picks(self, objects: _SiteObjects) -> Array:
        if self._style_of is None:
            self._style_of = objects.style_of.copy()
            if picks := self._session.picks:
                self._style_of[[one in picks for one in objects.cues]] = len(objects.styles) - 1
        return self._style_of

    def _trace_paths(
        self, project: Project, objects: _SiteObjects, camera: Camera, terrain: Terrain
    ) -> dict[MarkStyle, QPainterPath]:
        """Join all the outlines of each style into one path."""
        self._drape(project, terrain, choose_tolerance_px(self._outlined.zooms.max(initial=camera.zoom(terrain))))
        strokes: dict[MarkStyle, list[Strokes]] = defaultdict(list)
        for cue_id, style in zip(self._outlined_ids, self._outlined.style_of.tolist(), strict=True):
            strokes[objects.styles[style]].append(self._draped[cue_id].cull(camera))
        return {style: to_path(*project_strokes(several, camera, terrain)) for style, several in strokes.items()}

    def _drape(self, project: Project, terrain: Terrain, tolerance_px: float) -> None:
        """Read and drape, all at once, the outlined objects that are new to the view."""
        if len(self._shapes) > _MAX_KEPT_SHAPES:
            self._shapes, self._draped = {}, {}
        if tolerance_px != self._tolerance_px:
            self._draped, self._tolerance_px = {}, tolerance_px
        if unread := [one for one in self._outlined_ids if one not in self._shapes]:
            self._shapes |= zip(unread, vectors.to_pixels(project.outlines(unread), None, terrain.grid), strict=True)
        if new := [one for one in self._outlined_ids if one not in self._draped]:
            draped = drape_shapes([self._shapes[one] for one in new], terrain, tolerance_px)
            self._draped |= zip(new, draped, strict=True)

    def paint(self, painter: QPainter) -> None:
        if self._dots:
            painter.drawImage(0, 0, self._dots)
        for style, path in self._paths.items():
            paint_outlines(painter, path, style)
        marked = self._marked
        for (x, y), size_px, style_number in zip(marked.screen.tolist(), marked.sizes_px, marked.style_of, strict=True):
            assert self._objects
            paint_marker(painter, x, y, size_px, self._objects.styles[style_number])

    # Finding

    @property
    def outlined(self) -> dict[str, shapely.Geometry]:
        """In grid pixels, by id."""
        return {one: self._shapes[one] for one in self._outlined_ids if self._shapes[one]}

    def find_within(self, loop_px: shapely.Geometry) -> list[str]:
        if not self._objects:
            return []
        drawn = np.unique(np.r_[self._outlined.positions, self._dotted.positions, self._marked.positions])
        return list(self._objects.cues.take(drawn[shapely.contains_xy(loop_px, *self._objects.pixels[drawn].T)]))

    def find_hits(
        self, point: tuple[float, float], pixel: Array | None, max_inside_px: float
    ) -> list[tuple[float, str]]:
        """Those that a click is on, each after the distance of its middle on the screen."""
        if not self._objects or pixel is None:
            return []
        shapes, place = np.array([self._shapes[one] for one in self._outlined_ids], object), shapely.Point(pixel)
        is_hit = shapely.dwithin(shapes, place, GRIP_PX / self._outlined.zooms)
        wide = np.flatnonzero(is_hit & (self._outlined.sizes_px > max_inside_px))
        is_hit[wide] = shapely.dwithin(shapely.boundary(shapes[wide]), place, GRIP_PX / self._outlined.zooms[wide])
        hits: list[tuple[float, str]] = []
        for marks, reach_px in (
            (self._outlined.take(is_hit), np.inf),
            (self._dotted, self._dotted.sizes_px / 2 + GRIP_PX),
            (self._marked, MARKER_REACH_PX),
        ):
            away_px = np.nan_to_num(np.hypot(*(marks.screen - point).T), nan=np.inf)
            near = np.flatnonzero(away_px <= reach_px)
            hits += zip(away_px[near].tolist(), self._objects.cues.take(marks.positions[near]), strict=True)
        return hits


def _choose_outlined(in_view: _InView, camera: Camera) -> Array:
    """Those that are large enough. In a crowd, those whose middles are well off the screen are dropped first."""
    is_outlined = in_view.sizes_px >= MIN_DRAWN_PX
    if np.count_nonzero(is_outlined) > _MAX_OUTLINED:
        is_outlined &= camera.sees(in_view.screen, 2 * in_view.sizes_px)
    if np.count_nonzero(is_outlined) > _MAX_OUTLINED:
        crowd_px = np.partition(in_view.sizes_px[is_outlined], -_MAX_OUTLINED)[-_MAX_OUTLINED]
        is_outlined &= in_view.sizes_px > _CLEARLY_LARGER * crowd_px
    return is_outlined


@cache
def _list_frame_pixels(side_px: int) -> Array:
    """The (pixels, 2) rows and columns of a square's edge, from its middle."""
    is_edge = np.pad(np.zeros((side_px - 2, side_px - 2), bool), 1, constant_values=True)
    return np.argwhere(is_edge) - side_px // 2


def _to_dot_colour(style: MarkStyle) -> int:
    """As a pixel of a premultiplied image."""
    opacity = 1.0 if style.kind in ("labelled", "selected") else _WAITING_DOT_OPACITY
    colour = QColor(style.colour)
    return QColor(*(round(opacity * value) for value in (colour.red(), colour.green(), colour.blue(), 255))).rgba()


def _draw_dots(dots: _InView, styles: list[MarkStyle], camera: Camera) -> QImage:
    """An open square of each one's size. They are written into an image, since Qt would take a call for each."""
    margin = _DOT_SIDES_PX[1]
    width, height = (side + 2 * margin for side in camera.size)
    picture = np.zeros(width * height, np.uint32)
    middles = (dots.screen[:, 1].astype(int) + margin) * width + dots.screen[:, 0].astype(int) + margin
    colours = np.array([_to_dot_colour(style) for style in styles], np.uint32)[dots.style_of]
    sides_px = dots.sizes_px.clip(*_DOT_SIDES_PX).astype(int)
    if len(sides_px) <= _MAX_BOLD_DOTS:
        sides_px = np.maximum(sides_px, MIN_DRAWN_PX)
    for side_px in np.flatnonzero(np.bincount(sides_px)).tolist():
        alike = np.flatnonzero(sides_px == side_px)
        edges = (_list_frame_pixels(side_px) @ (width, 1))[:, None] + middles[alike]
        if side_px >= MIN_DRAWN_PX:
            picture[edges + width + 1] = HALO.rgba()
        picture[edges] = colours[alike]
    image = QImage(picture.data, width, height, QImage.Format.Format_ARGB32_Premultiplied)
    return image.copy(margin, margin, *camera.size)

"""A cue's measured outline, and the lines on the screen that show it."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

_FINEST_TOLERANCE_PX = 0.75  # just enough to straighten a staircase of pixels
_MAX_LINE_PX = 64  # a line is dropped whole if one end is behind the camera
_MAX_CACHED_ZOOMS = 6
_RUN_POINTS = 64  # points are culled in runs of this many
_MIN_POINTS_TO_CULL = 1024


class Strokes(NamedTuple):
    """Many lines as one list of points. `joined` says of each whether a line leads to it from the one before."""

    points: Array
    joined: Array


def choose_tolerance_px(zoom: float) -> float:
    """The coarsest of a ladder of tolerances that stays under one screen pixel; 0 where every corner shows."""
    doublings = math.floor(-math.log2(zoom * _FINEST_TOLERANCE_PX))
    return _FINEST_TOLERANCE_PX * 2.0**doublings if doublings >= 0 else 0.0


class DrapedRings:
    """Rings laid on the ground."""

    def __init__(self, whole: Strokes) -> None:
        self.whole = whole

    @cached_property
    def _spheres(self) -> tuple[Array, Array]:
        """The centre and radius of each run, with the lines that lead into and out of it."""
        points, joined = self.whole
        starts = np.arange(0, len(points), _RUN_POINTS)
        low = np.minimum.reduceat(points, starts)
        high = np.maximum.reduceat(points, starts)
        lengths = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1)
        leading_in = (lengths * joined)[starts]
        longest_link = np.maximum(leading_in, np.roll(leading_in, -1))
        return (low + high) / 2, np.linalg.norm(high - low, axis=1) / 2 + longest_link

    def cull(self, camera: Camera) -> Strokes:
        points, joined = self.whole
        if len(points) < _MIN_POINTS_TO_CULL:
            return self.whole
        kept = np.flatnonzero(np.repeat(camera.may_see(*self._spheres), _RUN_POINTS)[: len(points)])
        return Strokes(points[kept], joined[kept] & (np.diff(kept, prepend=-2) == 1))


def _simplify_rings(rings: Array, tolerance_px: float) -> tuple[Array, Array]:
    """Those that still show, and their positions among the given ones."""
    if not tolerance_px:
        return rings, np.arange(len(rings))
    bounds = shapely.bounds(rings)
    visible = np.flatnonzero((bounds[:, 2:] - bounds[:, :2]).max(axis=1) > tolerance_px)
    simple = shapely.simplify(rings[visible], tolerance_px, preserve_topology=False)
    has_length = shapely.length(simple) > 0  # a speck can shrink to a point
    return simple[has_length], visible[has_length]


def drape_shapes(shapes: Sequence[shapely.Geometry], terrain: Terrain, tolerance_px: float) -> list[DrapedRings]:
    """Lay the edges of many shapes on the ground, in one go."""
    rings, shape_of = shapely.get_parts(shapely.boundary(shapes), return_index=True)
    rings, kept = _simplify_rings(rings, tolerance_px)
    longest_px = _MAX_LINE_PX if terrain.flat else terrain.spacing_px
    corners, ring_of = shapely.get_coordinates(shapely.segmentize(rings, longest_px), return_index=True)
    points, joined = terrain.to_world(*corners.T), np.diff(ring_of, prepend=-1) == 0
    ends = np.searchsorted(shape_of[kept][ring_of], np.arange(len(shapes) + 1)).tolist()
    return [DrapedRings(Strokes(points[start:stop], joined[start:stop])) for start, stop in pairwise(ends)]


class Outline:
    """A polygon or several, with holes, in the grid's pixels."""

    def __init__(self, shape: shapely.Geometry) -> None:
        self.shape = shape
        self.area_px: float = shape.area
        left, top, right, bottom = shape.bounds
        self.corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        self.centre: Array = self.corners.mean(axis=0)
        self.extent_px: float = max(right - left, bottom - top)
        self._draped: Cache[DrapedRings] = Cache.counting(_MAX_CACHED_ZOOMS)

    @cached_property
    def _edges(self) -> shapely.Geometry:
        edges = self.shape.boundary
        shapely.prepare(edges)
        return edges

    def simplify_rings(self, zoom: float) -> Array:
        """Every part's and hole's edge as a line, within a screen pixel of the truth at `zoom` of them to a pixel."""
        return _simplify_rings(shapely.get_parts(self._edges), choose_tolerance_px(zoom))[0]

    def drape(self, camera: Camera, terrain: Terrain, zoom: float) -> Strokes:
        """Lay it on the ground, without most of what is out of view."""
        tolerance_px = choose_tolerance_px(zoom)
        draped = self._draped.get((terrain, tolerance_px), lambda: drape_shapes([self.shape], terrain, tolerance_px)[0])
        return draped.cull(camera)

    def edge_is_near(self, pixel: Array, distance_px: float) -> bool:
        return bool(shapely.dwithin(self._edges, shapely.Point(pixel), distance_px))

    def holds(self, pixel: Array) -> bool:
        return bool(shapely.contains_xy(self.shape, *pixel))


def project_strokes(several: Sequence[Strokes], camera: Camera, terrain: Terrain) -> Strokes:
    """Join strokes on the ground into one in screen positions, broken where they pass behind a ridge or the camera."""
    points, joined = (np.concatenate(arrays) for arrays in zip(*several, strict=True))
    screen, depth = camera.project(points)
    seen = (depth > 0) & ~terrain.hides(points, camera.eye)
    joined[1:] &= seen[:-1]
    return Strokes(screen[seen], joined[seen])

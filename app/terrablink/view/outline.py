"""A cue's measured outline, the smooth line that stands off it, and the lines on the screen that show them."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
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

_MAX_RINGED_PX = 64  # a wider change may sprawl, and one ring would say little about where it lies
_RING_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_RING_NORMALS = np.c_[np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)]
_RING_BLUR_STEPS = 2.5
_CONTOUR_CELLS = 160  # across the change
_CONTOUR_GAP_CELLS = 4
_CONTOUR_BRIDGE_CELLS = 4  # parts up to twice so far apart, beyond their gaps, share a contour
_CONTOUR_BLUR_STEPS = 2.5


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


def _blur_loop(values: Array, sigma_steps: float) -> Array:
    """A Gaussian blur along the first axis, whose ends are joined."""
    reach = math.ceil(3 * sigma_steps)
    weights = cv2.getGaussianKernel(2 * reach + 1, sigma_steps).ravel()
    neighbours = (np.arange(len(values)) + np.arange(-reach, reach + 1)[:, None]) % len(values)
    return np.tensordot(weights, values[neighbours], 1)


def _make_disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


class Surround(NamedTuple):
    """Smooth closed lines round a shape, which never cross it. They are in the grid's pixels."""

    strokes: Strokes
    normals: Array
    """Along which the points move outwards to leave a gap. They are 0 if the lines have their gap already."""

    @classmethod
    def ring(cls, shape: shapely.Geometry) -> "Surround":
        """The convex curve whose support function is the shape's, blurred and then raised to hold all of it."""
        reaches = (shapely.get_coordinates(shape) @ _RING_NORMALS.T).max(axis=0)
        centre = 2 * reaches @ _RING_NORMALS / len(reaches)  # Steiner's point
        reaches -= _RING_NORMALS @ centre
        smooth = _blur_loop(reaches, _RING_BLUR_STEPS)
        smooth += (reaches - smooth).max()
        slopes = (np.roll(smooth, -1) - np.roll(smooth, 1)) / (2 * _RING_ANGLES[1])
        tangents = _RING_NORMALS[:, ::-1] * (-1, 1)
        points = centre + smooth[:, None] * _RING_NORMALS + slopes[:, None] * tangents
        steps = np.arange(len(points) + 1)
        return cls(Strokes(points[steps % len(points)], steps > 0), _RING_NORMALS[steps % len(points)])

    @classmethod
    def contours(cls, shape: shapely.Geometry) -> "Surround":
        """Lines that follow its parts and larger holes. They are traced on a small raster, whatever its size."""
        low, high = np.reshape(shape.bounds, (2, 2))
        cell_px = (high - low).max() / _CONTOUR_CELLS
        margin = _CONTOUR_GAP_CELLS + _CONTOUR_BRIDGE_CELLS + 2
        origin = low - margin * cell_px
        corners, ring_of = shapely.get_coordinates(shapely.get_parts(shape.boundary), return_index=True)
        cells = np.round((corners - origin) / cell_px).astype(np.int32)
        mask = np.zeros((_CONTOUR_CELLS + 2 * margin + 1,) * 2, np.uint8)
        cv2.fillPoly(mask, np.split(cells, np.flatnonzero(np.diff(ring_of)) + 1), (1,))
        grown = cv2.dilate(mask, _make_disc(_CONTOUR_GAP_CELLS + _CONTOUR_BRIDGE_CELLS))
        bridged = cv2.erode(grown, _make_disc(_CONTOUR_BRIDGE_CELLS))
        traced, _ = cv2.findContours(bridged, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        loops = [_blur_loop(loop[:, 0], _CONTOUR_BLUR_STEPS)[::2] for loop in traced]
        points = origin + cell_px * np.concatenate([np.r_[loop, loop[:1]] for loop in loops])
        joined = np.concatenate([np.arange(len(loop) + 1) > 0 for loop in loops])
        return cls(Strokes(points, joined), np.zeros_like(points))

    def drape(self, terrain: Terrain, gap_px: float) -> Strokes:
        points = self.strokes.points + gap_px * self.normals
        return Strokes(terrain.to_world(*points.T), self.strokes.joined)

    def passes_near(self, pixel: Array, gap_px: float, distance_px: float) -> bool:
        points = self.strokes.points + gap_px * self.normals
        lines = shapely.linestrings(points, indices=np.cumsum(~self.strokes.joined) - 1)
        return bool(shapely.dwithin(lines, shapely.Point(pixel), distance_px).any())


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

    @cached_property
    def surround(self) -> Surround:
        return Surround.ring(self.shape) if self.extent_px <= _MAX_RINGED_PX else Surround.contours(self.shape)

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

"""Clean outlines from ones that follow pixels: squared where a thing has straight walls, and else smoothed.

To square an outline, it is turned to the angle of its walls and drawn on a small raster. That is cut into rows and
columns wherever a wall lies, and the cells that are mostly inside make the outline. So an L, a T or a courtyard stays.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.imagery.polygons import trace_mask
from terrablink.mapping.map_tiles import rasterize_mask
from terrablink.mapping.objects.records import Outline

_RASTER_SIDE, _CHORDS, _ANGLE_DECIMALS = 128, 512, 3


@dataclass(frozen=True)
class SquaringParams:
    """A size is the root of an outline's area."""

    min_rectangle_fill: float = 0.93
    """An outline that fills this share of the smallest rectangle round it is a rectangle."""
    min_straightness: float = 0.36
    """Of walls. It is about 0.8 for a rectangle, and 0 for a circle."""
    max_misfit: float = 0.18
    """The share of an outline's area by which its squared form may differ from it."""
    chord_px: float = 5.0
    chord: float = 0.25
    """Walls are measured along chords of the larger of these lengths, the second being a share of the size."""
    tolerance_px: float = 0.75
    tolerance: float = 0.03
    """A smoothed outline may stray by the larger of these."""
    wall_gain: float = 0.012
    """A further wall must lower the squared error by this share of the area."""
    wall_gap_px: float = 2.0
    wall_gap: float = 0.08
    """Parallel walls lie the larger of these apart at least."""


PARAMS = SquaringParams()


def clean_outline(shape_px: Outline) -> Outline:
    """An outline traced along pixels, without their steps. It is squared if that fits it, and else only smoothed."""
    return clean_outlines(np.array([shape_px], object))[0]


def clean_outlines(shapes_px: Array) -> Array:
    """The same for many, which is much quicker for rectangles."""
    cleaned = shapely.oriented_envelope(shapes_px)
    fill = shapely.area(shapes_px) / np.maximum(shapely.area(cleaned), np.finfo(float).tiny)
    for at in np.flatnonzero(fill < PARAMS.min_rectangle_fill):
        cleaned[at] = _square_or_smooth(shapes_px[at])
    return cleaned


def _square_or_smooth(shape_px: Outline) -> Outline:
    if not shape_px.area:
        return shape_px
    angle, straightness = measure_walls(shape_px)
    if straightness >= PARAMS.min_straightness:
        squared = _square_at(shape_px, angle)
        if (squared ^ shape_px).area <= PARAMS.max_misfit * shape_px.area:
            return squared
    return smooth_outline(shape_px)


def square_outline(shape_px: Outline) -> Outline:
    """A valid outline whose edges lie along two directions at right angles. It may lie at any angle to the grid."""
    if not shape_px.area:
        return shape_px
    angle, _ = measure_walls(shape_px)
    return _square_at(shape_px, angle)


def smooth_outline(shape_px: Outline) -> Outline:
    """Through the middles of the pixels' edges, with few corners."""
    parts = []
    for part in shapely.get_parts(shapely.segmentize(shape_px, 1)):
        corners = map(shapely.get_coordinates, shapely.get_rings(part))
        shell, *holes = ((points[:-1] + points[1:]) / 2 for points in corners)
        parts.append(shapely.Polygon(shell, holes))
    tolerance_px = max(PARAMS.tolerance_px, PARAMS.tolerance * np.sqrt(shape_px.area))
    smoothed = shapely.simplify(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts), tolerance_px)
    return smoothed if smoothed.is_valid else shape_px


def measure_walls(shape_px: Outline) -> tuple[float, float]:
    """Their angle in radians, and their straightness. Four times an angle is the same for all walls of a rectangle.

    They are measured along chords, which are long enough to span the steps of pixels and small bumps.
    """
    ring = max(shapely.get_parts(shape_px), key=shapely.area).exterior
    points = shapely.get_coordinates(ring) @ (1, 1j)
    along_px = np.r_[0, np.cumsum(abs(np.diff(points)))]
    starts_px = np.linspace(0, ring.length, _CHORDS, endpoint=False)
    chord_px = min(max(PARAMS.chord_px, PARAMS.chord * np.sqrt(shape_px.area)), ring.length / 8)
    starts, ends = np.interp([starts_px, (starts_px + chord_px) % ring.length], along_px, points)
    turns = np.exp(4j * np.angle(ends - starts))
    rough = turns.mean()
    agrees = np.maximum((turns * np.conj(rough)).real, 0)  # so that a slanting wall does not turn the others
    return round(float(np.angle(np.sum(agrees * turns)) / 4), _ANGLE_DECIMALS), float(abs(rough))


def _square_at(shape_px: Outline, angle: float) -> Outline:
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    upright = shapely.get_coordinates(shape_px) @ turn
    corner, cell_px = upright.min(axis=0), np.ptp(upright, axis=0) / _RASTER_SIDE
    in_cells = shapely.transform(shape_px, lambda points: (points @ turn - corner) / cell_px)
    inside = rasterize_mask(in_cells, Box(0, 0, _RASTER_SIDE, _RASTER_SIDE))

    gap_px = max(PARAMS.wall_gap_px, PARAMS.wall_gap * np.sqrt(shape_px.area))
    col_gap, row_gap = np.ceil(gap_px / cell_px).astype(int)
    rows, cols = _place_walls(inside, row_gap), _place_walls(inside.T, col_gap)
    above_left = cv2.integral(inside.view(np.uint8))[np.ix_(rows, cols)]
    filled = np.diff(np.diff(above_left, axis=0), axis=1)
    cells = 2 * filled > np.outer(np.diff(rows), np.diff(cols))
    if not cells.any():
        return shapely.oriented_envelope(shape_px)

    def to_pixels(col_row: Array) -> Array:
        col, row = col_row.astype(int).T
        return (np.c_[cols[col], rows[row]] * cell_px + corner) @ turn.T

    squared = shapely.transform(trace_mask(cells, (0, 0)), to_pixels)
    return squared if squared.is_valid else shapely.oriented_envelope(shape_px)


def _place_walls(inside: Array, min_gap: int) -> Array:
    """The rows at which a mask begins and ends, and those between at which it changes most, by binary segmentation."""
    sums = np.pad(np.cumsum(inside, axis=0), [(1, 0), (0, 0)])
    widths = inside.sum(axis=1)
    # An outer wall lies where the mask is half as wide as just behind it, and not at the tip of a bump.
    top = int(np.argmax(2 * widths >= widths[: 2 * min_gap].max()))
    bottom = len(widths) - int(np.argmax(2 * widths[::-1] >= widths[-2 * min_gap :].max()))
    walls, spans = [top, bottom], [(top, bottom)]
    while spans:
        start, stop = spans.pop()
        cuts = np.arange(start + min_gap, stop - min_gap + 1)
        above, below = (cuts - start)[:, None], (stop - cuts)[:, None]
        steps = (sums[cuts] - sums[start]) / above - (sums[stop] - sums[cuts]) / below
        gains = np.sum(steps**2 * above * below, axis=1) / (stop - start)
        if gains.max(initial=0) > PARAMS.wall_gain * widths.sum():
            walls.append(cut := cuts[gains.argmax()])
            spans += [(start, cut), (cut, stop)]
    return np.sort(walls)

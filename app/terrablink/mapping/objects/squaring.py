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
from terrablink.imagery.polygons import measure_moments, trace_mask
from terrablink.mapping.map_tiles import rasterize_mask
from terrablink.mapping.objects.records import Outline

_RASTER_SIDE, _CHORDS, _DECIMALS = 128, 128, 6


@dataclass(frozen=True)
class SquaringParams:
    """A size is the root of an outline's area."""

    rectangle_px: float = 1.3
    rectangle: float = 0.06
    """A rectangle's outline strays by at most the larger of these, the second being a share of its size."""
    min_straightness: float = 0.36
    """Of walls. It is about 0.8 for a rectangle, and 0 for a circle."""
    max_misfit: float = 0.18
    """The share of an outline's area by which its squared form may differ from it."""
    chord_px: float = 5.0
    chord: float = 0.25
    """Walls are measured along chords of the larger of these lengths."""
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
    """The same for many. Rectangles take next to no time."""
    cleaned, solid = shapes_px.copy(), np.flatnonzero(shapely.area(shapes_px) > 0)
    if not len(solid):
        return cleaned
    angles, straightness = measure_walls(shapes_px[solid])
    rectangles, fits = _match_rectangles(shapes_px[solid], angles)
    has_walls = straightness >= PARAMS.min_straightness
    cleaned[solid] = rectangles
    for at in np.flatnonzero(~(fits & has_walls)):
        shape_px = shapes_px[solid[at]]
        squared = _square_at(shape_px, angles[at]) if has_walls[at] else None
        is_close = squared is not None and (squared ^ shape_px).area <= PARAMS.max_misfit * shape_px.area
        cleaned[solid[at]] = squared if is_close else _smooth(shape_px)
    return cleaned


def square_outline(shape_px: Outline) -> Outline:
    """A valid outline whose edges lie along two directions at right angles. It may lie at any angle to the grid."""
    if not shape_px.area:
        return shape_px
    (angle,), _ = measure_walls(np.array([shape_px], object))
    return _square_at(shape_px, angle)


def _smooth(shape_px: Outline) -> Outline:
    """Through the middles of the pixels' edges, with few corners."""
    parts = []
    for part in shapely.get_parts(shapely.segmentize(shape_px, 1)):
        corners = map(shapely.get_coordinates, shapely.get_rings(part))
        shell, *holes = ((points[:-1] + points[1:]) / 2 for points in corners)
        parts.append(shapely.Polygon(shell, holes))
    tolerance_px = max(PARAMS.tolerance_px, PARAMS.tolerance * np.sqrt(shape_px.area))
    smoothed = shapely.simplify(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts), tolerance_px)
    return smoothed if smoothed.is_valid else shape_px


def measure_walls(shapes_px: Array) -> tuple[Array, Array]:
    """Each outline's angle in radians, and its straightness. Four times an angle is the same for all its walls.

    They are measured along chords, which are long enough to span the steps of pixels and small bumps.
    """
    largest = shapes_px.copy()
    for at in np.flatnonzero(shapely.get_type_id(shapes_px) != shapely.GeometryType.POLYGON):
        largest[at] = max(shapely.get_parts(shapes_px[at]), key=shapely.area)
    rings = shapely.get_exterior_ring(largest)
    points, ring_of = shapely.get_coordinates(rings, return_index=True)
    corners, lengths_px = points @ (1, 1j), shapely.length(rings)[:, None]
    along_px = np.r_[0, np.cumsum(np.where(np.diff(ring_of), 1, abs(np.diff(corners))))]
    ring_starts_px = along_px[np.searchsorted(ring_of, np.arange(len(rings))), None]

    chords_px = np.maximum(PARAMS.chord_px, PARAMS.chord * np.sqrt(shapely.area(largest)))[:, None]
    starts_px = lengths_px * np.arange(_CHORDS) / _CHORDS
    ends_px = (starts_px + np.minimum(chords_px, lengths_px / 8)) % lengths_px
    starts, ends = (np.interp(ring_starts_px + places, along_px, corners) for places in (starts_px, ends_px))
    turns = np.exp(4j * np.angle(ends - starts))
    rough = turns.mean(axis=1, keepdims=True)
    agrees = np.maximum((turns * np.conj(rough)).real, 0)  # so that a slanting wall does not turn the others
    angles = np.angle(np.sum(agrees * turns, axis=1)) / 4
    is_upright = abs(angles) * lengths_px[:, 0] < 1  # no wall is even half a pixel off the grid's direction
    return np.where(is_upright, 0, angles), abs(rough[:, 0])


def _match_rectangles(shapes_px: Array, angles: Array) -> tuple[Array, Array]:
    """At given angles, the rectangles with the same middles and second moments; and whether each fits its shape."""
    turns, middles = np.exp(1j * angles), shapely.get_coordinates(shapely.centroid(shapes_px)) @ (1, 1j)
    spread, stretch = measure_moments(shapes_px)
    lead = (stretch / turns**2).real
    half_width, half_height = (np.sqrt(1.5 * np.maximum(spread + sign * lead, 0)) for sign in (1, -1))
    corners = np.outer(half_width, [-1, 1, 1, -1]) + 1j * np.outer(half_height, [-1, -1, 1, 1])
    corners = middles[:, None] + turns[:, None] * corners
    rectangles = shapely.polygons(np.stack([corners.real, corners.imag], axis=-1).round(_DECIMALS))

    points, owner = shapely.get_coordinates(shapes_px, return_index=True)
    upright = (points @ (1, 1j) - middles[owner]) / turns[owner]
    strays_px = np.maximum(abs(upright.real) - half_width[owner], abs(upright.imag) - half_height[owner])
    allowed_px = np.maximum(PARAMS.rectangle_px, PARAMS.rectangle * np.sqrt(shapely.area(shapes_px)))
    return rectangles, np.bincount(owner, abs(strays_px) > allowed_px[owner]) == 0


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

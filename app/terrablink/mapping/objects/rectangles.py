"""Fitting a rectangle to each rough region of a map, so that it lies on the walls that the imagery shows.

Each region is cut out as a small chip, turned to the angle of the edges round it. A rectangle in that has the score

    cover + wall_weight * (mean support of its four sides) - size_weight * log(area / expected area)²

in which the cover adds up the map within it, as a share of the expected area. All chips are searched at once.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.objects.edges import Edges, Walls

_CHIP = 32
_STARTS, _ENDS = np.arange(2, 14), np.arange(18, 30)
"""The rows or columns of a chip on which a rectangle's first and second sides may lie."""
_ROUNDS = 3
_CHIPS_AT_ONCE = 1000  # OpenCV remaps fewer than 32,768 rows


@dataclass(frozen=True)
class RectangleParams:
    chip_side: float = 2.2
    """In roots of the expected area."""
    wall_weight: float = 0.6
    size_weight: float = 0.1
    cover_bias: float = 0.1
    """Added to the cover, since a rough map has less of a thing than there is."""
    neighbour_cover: float = -0.3
    """That of another region's ground."""


PARAMS = RectangleParams()


def fit_rectangles(
    labels: Array, chosen: Array, middles: Array, areas_px: Array, cover: Array, walls: Walls
) -> tuple[Array, Array]:
    """A rectangle and its score for each of the `chosen` labels, which have their expected areas.

    `middles` are column + 1j * row. `cover` runs from -1 far outside the map to 1 deep within it.
    """
    angles = np.angle(walls.turns[middles.imag.astype(int), middles.real.astype(int)]) / 4
    normals = np.exp(1j * angles)
    places = _place_chips(middles, normals * PARAMS.chip_side * np.sqrt(areas_px) / _CHIP)
    owners = _cut(labels.astype(np.float32), places, cv2.INTER_NEAREST)
    covers = _cut(cover, places, beyond=-1) + np.float32(PARAMS.cover_bias)
    covers[(owners > 0) & (owners != chosen[:, None, None])] = PARAMS.neighbour_cover
    chips, normals = _cut_edges(walls.edges, places), normals[:, None, None]

    rows, cols, scores = _search(covers, chips.support(normals), chips.support(1j * normals))
    corners = places[np.arange(len(chosen))[:, None], rows[:, [0, 0, 1, 1]], cols[:, [0, 1, 1, 0]]]
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=-1) + 0.5), scores


def _place_chips(middles: Array, steps: Array) -> Array:
    """(chips, rows, columns): where each cell lies. A step is complex, and leads from one column to the next."""
    offsets = np.arange(_CHIP) - (_CHIP - 1) / 2
    return middles[:, None, None] + steps[:, None, None] * (offsets + 1j * offsets[:, None])


def _cut(plane: Array, places: Array, interpolation: int = cv2.INTER_LINEAR, beyond: float = 0) -> Array:
    chips = []
    for start in range(0, len(places), _CHIPS_AT_ONCE):
        col_row = places[start : start + _CHIPS_AT_ONCE].astype(np.complex64).view(np.float32).reshape(-1, _CHIP, 2)
        chips.append(cv2.remap(plane, col_row, None, interpolation, borderValue=(beyond, beyond)))
    return np.concatenate(chips).reshape(*places.shape, *plane.shape[2:])


def _cut_edges(edges: Edges, places: Array) -> Edges:
    bearing = _cut(edges.bearing[..., None].view(np.float32), places)
    return Edges(_cut(edges.energy, places), bearing.view(np.complex64)[..., 0])


def _search(covers: Array, upright_walls: Array, level_walls: Array) -> tuple[Array, Array, Array]:
    """The best (chips, 2) rows and columns, and their scores. Each pair of sides is moved in turn."""
    half = round(_CHIP / PARAMS.chip_side / 2)
    rows = np.tile([_CHIP // 2 - half, _CHIP // 2 + half - 1], (len(covers), 1))
    transposed = [planes.swapaxes(1, 2) for planes in (covers, level_walls, upright_walls)]
    for _ in range(_ROUNDS):
        cols, scores = _move_sides(rows, covers, upright_walls, level_walls)
        rows, scores = _move_sides(cols, *transposed)
    return rows, cols, scores


def _move_sides(rows: Array, covers: Array, upright_walls: Array, level_walls: Array) -> tuple[Array, Array]:
    """The best columns for rectangles that lie between given rows, and their scores."""
    cells = np.arange(_CHIP)
    on_a_side = (cells == rows[:, :1]) | (cells == rows[:, 1:])
    within = ((cells >= rows[:, :1]) & (cells <= rows[:, 1:])) - on_a_side / np.float32(2)
    heights, widths = np.diff(rows)[:, :, None], _ENDS - _STARTS[:, None]

    def sum_rows(weights: Array, planes: Array) -> Array:
        return (weights[:, None].astype(np.float32) @ planes)[:, 0]

    def sum_between(by_col: Array) -> Array:
        sums = np.cumsum(by_col, axis=1) - by_col / 2
        return sums[:, None, _ENDS] - sums[:, _STARTS, None]

    upright = sum_rows(within, upright_walls)
    sides = (upright[:, _STARTS, None] + upright[:, None, _ENDS]) / heights
    sides += sum_between(sum_rows(on_a_side, level_walls)) / widths
    expected_cells = (_CHIP / PARAMS.chip_side) ** 2
    scores = sum_between(sum_rows(within, covers)) / expected_cells + PARAMS.wall_weight * sides / 4
    scores -= PARAMS.size_weight * np.log(heights * widths / expected_cells) ** 2
    scores = scores.reshape(len(rows), -1)
    start, end = np.divmod(scores.argmax(axis=1), len(_ENDS))
    return np.c_[_STARTS[start], _ENDS[end]], scores.max(axis=1)

"""Changes that the analyst points at: one that was missed, and others like it."""

from dataclasses import dataclass

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import tiles
from terrablink.change.cues import Change, Cutting, describe
from terrablink.change.features import slot_mixing
from terrablink.change.pair import CELL, Pair, Radiometry, blur
from terrablink.change.planning import Planner
from terrablink.change.runners import local_runner, tile_boxes
from terrablink.errors import Error
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import block_mean
from terrablink.progress import Progress

_LEAST_LIKENESS = 0.15


def _around(
    planner: Planner, before: int, after: int, row: int, col: int
) -> tuple[Pair, tuple[Radiometry, Radiometry], Box]:
    dates = planner.dates(before, after)
    if dates is None:
        raise Error("One of these two dates shows no clear ground. Choose another pair of dates.")
    box = Box(row // 8, col // 8, row // 8 + 1, col // 8 + 1).scaled(8).grown(tiles.HALO)
    return tiles.pair_of(planner.planes(before, box), planner.planes(after, box), dates), dates, box


def marked_change(planner: Planner, before: int, after: int, shape_px: shapely.Geometry) -> Change:
    """A point or polygon, in grid pixels, measured like any detected change."""
    grid = planner.survey.grid
    shape = shapely.make_valid(shape_px) & shapely.box(0, 0, grid.width, grid.height)
    if shape.is_empty:
        raise Error("That place is outside the imagery. Mark a change on it.")
    inside = shape.centroid if shape.centroid.intersects(shape) else shape.representative_point()
    row, col = min(int(inside.y), grid.height - 1), min(int(inside.x), grid.width - 1)
    shape = max(shapely.get_parts(shape), key=lambda part: part.area)
    if not isinstance(shape, shapely.Polygon) or shape.area < 4:
        shape = shapely.box(col - 1, row - 1, col + 2, row + 2)
    pair, dates, box = _around(planner, before, after, row, col)
    outline = np.round(shapely.get_coordinates(shape.exterior)[:-1] - [box.left, box.top]).astype(np.int32)
    ids = planner.looks[before].frame.id, planner.looks[after].frame.id
    return describe(
        Cutting(pair, dates, ids, box, grid.box),
        np.array([row - box.top]),
        np.array([col - box.left]),
        [outline],
        [0.0],
    )[0]


def _descriptors(pair: Pair, dates: tuple[Radiometry, Radiometry]) -> Array:
    """For each cell: what changed against its surroundings and, at less weight, how it looked on each date."""
    sides = []
    for values, date, other in zip(pair[:2], dates, pair[1::-1], strict=True):
        cores = np.stack([blur(block_mean(plane, CELL), 0.6) for plane in values]) / date.spread[:, None, None]
        mix = slot_mixing(len(values), len(other))
        sides.append(np.stack([core - blur(core, 3) for core in np.tensordot(mix[mix.any(axis=1)], cores, 1)]))
    return np.concatenate([sides[1] - sides[0], 0.2 * sides[0], 0.2 * sides[1]])


@dataclass(frozen=True)
class _Likeness:
    """1 where a cell's descriptor is the example's, and 0.37 where it is off by half that one's size."""

    dates: tuple[Radiometry, Radiometry]
    example: Array

    def __call__(self, pair: Pair) -> Array:
        gap = _descriptors(pair, self.dates) - self.example[:, None, None]
        return np.exp(-4 * np.einsum("p...,p...->...", gap, gap) / (self.example @ self.example + 0.1))


def changes_like(
    planner: Planner, before: int, after: int, row: int, col: int, count: int, progress: Progress
) -> list[Change]:
    """The places in the whole scene that changed most as this one did, most alike first."""
    pair, dates, box = _around(planner, before, after, row, col)
    example = _descriptors(pair, dates)[:, (row - box.top) // CELL, (col - box.left) // CELL]
    comparison = tiles.Comparison(planner.looks[before], dates, _Likeness(dates, example))
    target = tiles.Target(planner.looks[after], (comparison,), _LEAST_LIKENESS, planner.area)
    boxes, best = tile_boxes(planner.survey.grid, 512), []  # type: list[Box], list[Change]
    for done, (_, result) in enumerate(local_runner(planner.stack, planner.pool)(target, boxes)):
        progress("Searching the scene", done / len(boxes))
        others = [change for change in result.changes if np.hypot(change.row - row, change.col - col) > 4]
        best = sorted(best + others, key=lambda change: -change.score)[:count]
    return best

"""What can be said of a whole map as quickly as a view is drawn."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import Box
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.features.feature_cache import TILE_PX
from terrablink.mapping.map_tiles import SURE, compared

_MAX_OVERVIEW_PIXELS = 600_000
_TAUGHT_TILES, _SAMPLED_TILES = 8, 16
_RECENT_SPOTS = 400
_DOUBT_WIDTH = 0.3 * SURE
_DOUBT_POOLING = 0.008  # of the scene's side: a thick patch of doubt matters, the edge of every patch does not
_APART = 0.05  # of the scene's side, between doubtful spots, and from taught ones
_NEAR_TAUGHT = 0.2  # the share of its doubt that ground beside a taught spot keeps


class _Overview(NamedTuple):
    level: int
    box: Box


def _overview(atlas: ClassMap) -> _Overview:
    """No coarser than leaves a pixel for each tile."""
    excess = atlas.grid.width * atlas.grid.height / _MAX_OVERVIEW_PIXELS
    level = 0 if atlas.small else int(min(np.ceil(np.log2(excess) / 2), np.log2(TILE_PX)))
    return _Overview(level, atlas.grid.coarser(2**level).box)


def tiles_behind_amounts(atlas: ClassMap) -> int:
    """The most described tiles that `quick_amounts` uses."""
    overview_tiles = len(list(_overview(atlas).box.cells(TILE_PX)))
    return overview_tiles if atlas.small else overview_tiles + _TAUGHT_TILES + _SAMPLED_TILES


def quick_amounts(atlas: ClassMap) -> Array:
    """(groups + 1, 2): pixels and square metres by group number. Exact for a small scene.

    A large one is counted on its overview, which loses small patches. That is corrected at full resolution:
    in the tiles taught last, and from a fixed, even sample of the others.
    """
    level, whole = _overview(atlas)
    group = atlas.piece(level, whole).group
    areas_m2 = atlas.areas.in_box(whole, level)
    coarse = _amounts(atlas, group, areas_m2, level)
    if level == 0:
        return coarse
    tiles = list(atlas.grid.box.cells(TILE_PX))
    taught = _taught_tiles(atlas)
    others = [tile for tile in tiles if tile not in taught]
    sampled = [tile for tile in _sampled(tiles) if tile not in taught]
    weights = dict.fromkeys(taught, 1.0) | {tile: len(others) / len(sampled) for tile in sampled}
    estimate, counted = coarse, np.zeros_like(coarse)
    for tile, weight in weights.items():
        inside = tile.within(atlas.grid.box)
        fine = _amounts(atlas, atlas.piece(0, inside).group, atlas.areas.in_box(inside), 0)
        there = Box(*(edge >> level for edge in tile)).slices_in(whole)
        estimate = estimate + weight * (fine - _amounts(atlas, group[:, *there], areas_m2[there], level))
        counted += fine
    return np.maximum(estimate, counted)


def _amounts(atlas: ClassMap, group: Array, areas_m2: Array, level: int) -> Array:
    """Ground counts once in each group, however many episodes it has."""
    amounts, count = np.zeros((atlas.lessons.group_count + 1, 2)), atlas.lessons.group_count + 1
    for layer, its in enumerate(group):
        new = (its != 0) & (its != group[:layer]).all(axis=0)
        amounts += np.c_[np.bincount(its[new], minlength=count) * 4**level, np.bincount(its[new], areas_m2[new], count)]
    return amounts


def _taught_tiles(atlas: ClassMap) -> list[Box]:
    lessons = atlas.lessons
    spots = [*(example.peak for example in lessons.examples.all[-_TAUGHT_TILES:]), *lessons.spots[-_RECENT_SPOTS:]]
    tiles = (next(Box(row, col, row + 1, col + 1).cells(TILE_PX)) for row, col, *_ in reversed(spots))
    return list(dict.fromkeys(tiles))[:_TAUGHT_TILES]


def _sampled(tiles: list[Box]) -> list[Box]:
    rng = np.random.default_rng(0)
    return [tiles[rng.choice(run)] for run in np.array_split(np.arange(len(tiles)), _SAMPLED_TILES) if len(run)]


def least_sure(atlas: ClassMap, count: int) -> list[tuple[int, int]]:
    """Rows and columns of up to `count` seen pixels, well apart, where a lesson would tell most."""
    level, whole = _overview(atlas)
    piece, side = atlas.piece(level, whole), float(np.sqrt(np.prod(whole.shape)))
    seen = compared(piece.clear)
    doubt = seen / (1 + (piece.sureness / np.float32(_DOUBT_WIDTH)) ** 2)
    doubt = blur(doubt, max(1.0, _DOUBT_POOLING * side)) * seen
    radius, near_taught = max(2, round(_APART * side)), np.ones(whole.shape, np.float32)
    for row, col, *_ in atlas.lessons.spots:
        cv2.circle(near_taught, (col >> level, row >> level), radius, _NEAR_TAUGHT, cv2.FILLED)
    doubt *= near_taught
    found: list[tuple[int, int]] = []
    while len(found) < count and doubt.any():
        row, col = divmod(int(doubt.argmax()), whole.shape[1])
        cv2.circle(doubt, (col, row), radius, 0, cv2.FILLED)
        found += _least_sure_within(atlas, Box(row, col, row + 1, col + 1).scaled(2**level))
    return found


def _least_sure_within(atlas: ClassMap, box: Box) -> list[tuple[int, int]]:
    """One pixel, or none if the box holds none that was seen."""
    piece = atlas.piece(0, box)
    seen = np.argwhere(compared(piece.clear))
    best = seen[np.argsort(piece.sureness[tuple(seen.T)], kind="stable")[:1]]
    return [(box.top + row, box.left + col) for row, col in best.tolist()]

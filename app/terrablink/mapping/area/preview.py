"""What can be said of a whole map as quickly as a view is drawn: its areas, and where it is least sure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import Box
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import FULL_CONFIDENCE, NO_GROUP, TILE_PX, MapTile, rasterize_mask
from terrablink.mapping.periods import is_clear_twice

_MAX_OVERVIEW_PIXELS = 600_000
_TAUGHT_TILES, _SAMPLED_TILES = 8, 16
_RECENT_SPOTS = 400


@dataclass(frozen=True)
class UncertaintyParams:
    half_margin: float = 0.3
    """The margin at which uncertainty has fallen to a half."""
    pooling: float = 0.008
    """A blur, as a share of the scene's side. A thick uncertain patch matters, and the edge of every patch does not."""
    spacing: float = 0.05
    """Between the spots that are offered, and from taught ones, as a share of the scene's side."""
    near_taught: float = 0.2
    """The share of its uncertainty that ground beside a taught spot keeps."""


PARAMS = UncertaintyParams()


def count_feature_tiles(class_map: ClassMap) -> int:
    """The most tiles of features that `estimate_areas` uses."""
    _, overview = _choose_overview(class_map)
    count = len(list(overview.split_into_squares(TILE_PX)))
    return count if class_map.is_small else count + _TAUGHT_TILES + _SAMPLED_TILES


def estimate_areas(class_map: ClassMap, without_px: shapely.Geometry | None = None) -> Array:
    """(groups + 1, 2): pixels and square metres by group number, without some ground. Exact for a small scene."""
    return _estimate(class_map, partial(_count_areas, class_map.training.group_count + 1), without_px)


def estimate_present_areas(class_map: ClassMap) -> Array:
    """(dates, groups + 1, 2): the same of what is present on each date."""
    return _estimate(class_map, partial(_count_present_areas, len(class_map.times), class_map.training.group_count + 1))


def _estimate(
    class_map: ClassMap, count: Callable[[MapTile, Array, int], Array], without_px: shapely.Geometry | None = None
) -> Array:
    """`count` is given a tile, its pixels' square metres and its level.

    A large scene is counted on its overview, which loses small patches. That is corrected at full resolution:
    in the tiles taught last, and from a fixed, even sample of the others.
    """

    def read(level: int, box: Box) -> MapTile:
        tile = class_map.read(level, box)
        return tile._replace(group=tile.group * ~rasterize_mask(without_px, box, 2**level)) if without_px else tile

    level, overview = _choose_overview(class_map)
    whole, areas_m2 = read(level, overview), class_map.areas.in_box(overview, level)
    estimate = count(whole, areas_m2, level)
    if level == 0:
        return estimate
    counted = np.zeros_like(estimate)
    for tile, weight in _choose_tiles(class_map).items():
        inside, part = tile.intersect(class_map.grid.box), tile.coarsen(2**level)
        fine = count(read(0, inside), class_map.areas.in_box(inside), 0)
        coarse = count(whole.crop(part, overview), areas_m2[part.slices_in(overview)], level)
        estimate += weight * (fine - coarse)
        counted += fine
    return np.maximum(estimate, counted)


def _choose_overview(class_map: ClassMap) -> tuple[int, Box]:
    """A level, no coarser than leaves a pixel for each tile, and all of the grid at that level."""
    grid = class_map.grid
    excess = grid.width * grid.height / _MAX_OVERVIEW_PIXELS
    level = 0 if class_map.is_small else int(min(np.ceil(np.log2(excess) / 2), np.log2(TILE_PX)))
    return level, grid.box.coarsen(2**level)


def _count_areas(class_count: int, tile: MapTile, areas_m2: Array, level: int) -> Array:
    """Ground counts once in each group, however many episodes it has."""
    areas = np.zeros((class_count, 2))
    for layer, plane in enumerate(tile.group):
        new = (plane != NO_GROUP) & (plane != tile.group[:layer]).all(axis=0)
        areas[:, 0] += np.bincount(plane[new], minlength=class_count) * 4**level
        areas[:, 1] += np.bincount(plane[new], areas_m2[new], class_count)
    return areas


def _count_present_areas(date_count: int, class_count: int, tile: MapTile, areas_m2: Array, level: int) -> Array:
    """An episode's area is added on its first date, and taken away after its last."""
    steps = np.zeros((date_count + 1, class_count, 2))
    for group, first, last in zip(tile.group, tile.first, tile.last, strict=True):
        mapped = group != NO_GROUP
        amounts = np.column_stack([np.full(mapped.sum(), 4**level), areas_m2[mapped]])
        np.add.at(steps, (first[mapped], group[mapped]), amounts)
        np.subtract.at(steps, (np.minimum(last[mapped], date_count - 1) + 1, group[mapped]), amounts)
    return steps.cumsum(axis=0)[:-1]


def _choose_tiles(class_map: ClassMap) -> dict[Box, float]:
    """The tiles to count at full resolution, each with the number of tiles for which it stands."""
    training = class_map.training
    recent = [*(cue.peak for cue in training.cues.all[-_TAUGHT_TILES:]), *training.spots[-_RECENT_SPOTS:]]
    of_recent = (Box.of_pixel(spot.row, spot.col).coarsen(TILE_PX).scale(TILE_PX) for spot in reversed(recent))
    taught = list(dict.fromkeys(of_recent))[:_TAUGHT_TILES]

    tiles, rng = list(class_map.grid.box.split_into_squares(TILE_PX)), np.random.default_rng(0)
    runs = np.array_split(np.arange(len(tiles)), _SAMPLED_TILES)
    sampled = [tile for run in runs if len(run) and (tile := tiles[rng.choice(run)]) not in taught]
    other_count = sum(tile not in taught for tile in tiles)
    return dict.fromkeys(taught, 1.0) | {tile: other_count / len(sampled) for tile in sampled}


def _measure_uncertainty(tile: MapTile) -> Array:
    return 1 / (1 + (tile.confidence / np.float32(PARAMS.half_margin * FULL_CONFIDENCE)) ** 2)


def measure_unsure_px(class_map: ClassMap) -> float:
    """How much seen ground a map is unsure of. Ground that it is as sure of as it can be adds nothing."""
    level, overview = _choose_overview(class_map)
    tile = class_map.read(level, overview)
    least = 1 / (1 + PARAMS.half_margin**-2)
    return float((is_clear_twice(tile.clear_dates) * (_measure_uncertainty(tile) - least)).sum()) * 4**level


def find_least_sure(class_map: ClassMap, count: int) -> list[tuple[int, int]]:
    """Uncertainty sampling: rows and columns of up to `count` seen pixels, well apart, that would teach most."""
    level, overview = _choose_overview(class_map)
    tile, side = class_map.read(level, overview), float(np.sqrt(np.prod(overview.shape)))
    seen = is_clear_twice(tile.clear_dates)
    uncertainty = seen * _measure_uncertainty(tile)
    uncertainty = blur(uncertainty, max(1.0, PARAMS.pooling * side)) * seen

    radius, discount = max(2, round(PARAMS.spacing * side)), np.ones(overview.shape, np.float32)
    for spot in class_map.training.spots:
        cv2.circle(discount, (spot.col >> level, spot.row >> level), radius, PARAMS.near_taught, cv2.FILLED)
    uncertainty *= discount

    found: list[tuple[int, int]] = []
    while len(found) < count and uncertainty.any():
        row, col = divmod(int(uncertainty.argmax()), overview.shape[1])
        cv2.circle(uncertainty, (col, row), radius, 0, cv2.FILLED)
        if pixel := _find_least_sure_pixel(class_map, Box.of_pixel(row, col).scale(2**level)):
            found.append(pixel)
    return found


def _find_least_sure_pixel(class_map: ClassMap, box: Box) -> tuple[int, int] | None:
    """None if none of the box was seen."""
    tile = class_map.read(0, box)
    rows, cols = np.nonzero(is_clear_twice(tile.clear_dates))
    if not len(rows):
        return None
    least = tile.confidence[rows, cols].argmin()
    return box.top + int(rows[least]), box.left + int(cols[least])

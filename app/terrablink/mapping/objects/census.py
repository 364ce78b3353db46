"""Judging whether a group is of things that can be counted, such as houses, or is an extent, such as a flood.

It goes by the patches in a few blocks of the map, so it costs little beside a total, however large the scene.
"""

import threading
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.area.patches import TracedPatch, join_blocks, trace_runs
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import NO_GROUP, Runs
from terrablink.mapping.objects import squaring
from terrablink.mapping.objects.episodes import join_dates
from terrablink.mapping.objects.records import count_alike, list_shapes
from terrablink.mapping.training_samples import EpisodeMatcher


@dataclass(frozen=True)
class CensusParams:
    """The typical patch is the one that a mapped pixel typically lies in. Raggedness is 1 for a square."""

    sampled_px: int = 2_000_000
    """Of the blocks that are kept for each group."""
    min_typical_px: float = 6
    """Smaller patches are noise, or else too small to tell apart."""
    max_building_m2: float = 10_000
    """Larger things are not fitted with rectangles, and ragged ones are no crowd of buildings."""
    max_single_m2: float = 250_000
    """Larger things, such as irrigation circles, are counted only if there are many and they are compact."""
    few: float = 3.5
    many: float = 8
    """Numbers of patches of one size."""
    compact: float = 2.2
    max_ragged_if_few: float = 6.0
    max_ragged_if_many: float = 12.0
    sparse_share: float = 0.15
    """A map that covers less of its site need not have even a few patches."""
    measured_walls: int = 16
    """So many of the largest patches say whether the group has straight walls."""


PARAMS = CensusParams()


class Verdict(NamedTuple):
    """On one group at one site."""

    counted: bool
    may_be_built: bool
    area_px: int
    """Of its whole map, by which sites that disagree are weighed."""


class Census:
    """Is shown every block of a site's map, in any order and from any thread, and keeps a sample of each group's."""

    def __init__(self) -> None:
        self._samples: dict[int, list[Runs]] = defaultdict(list)
        self._areas_px: dict[int, int] = defaultdict(int)
        self._lock = threading.Lock()

    def add(self, runs: Runs) -> None:
        groups = runs.tile.group
        areas_px = np.bincount(groups.ravel(), np.tile(runs.lengths, len(groups)))
        areas_px[NO_GROUP] = 0
        with self._lock:
            for group in np.flatnonzero(areas_px).tolist():
                self._areas_px[group] += int(areas_px[group])
                sample = sorted([*self._samples[group], runs], key=lambda one: _draw_lot(one.box))
                sizes_px = np.cumsum([np.prod(one.box.shape) for one in sample])
                self._samples[group] = sample[: np.searchsorted(sizes_px, PARAMS.sampled_px) + 1]

    def judge(self, class_map: ClassMap) -> dict[int, Verdict]:
        """Of the groups that have mapped ground."""
        verdicts, matcher, areas = {}, EpisodeMatcher(class_map.times), class_map.areas
        for group, sample in self._samples.items():
            blocks = ((runs.box, list(trace_runs(runs, [group], class_map.all_dates, areas))) for runs in sample)
            patches = join_dates(join_blocks(blocks), matcher)
            area_px = self._areas_px[group]
            verdicts[group] = Verdict(*_judge_patches(patches, area_px / np.prod(class_map.grid.box.shape)), area_px)
        return verdicts


def _draw_lot(box: Box) -> tuple[int, Box]:
    """A place in a random order that is the same for every map, so that teaching seldom changes the sample."""
    return zlib.crc32(repr(tuple(map(int, box))).encode()), box


def _judge_patches(patches: Sequence[TracedPatch], share: float) -> tuple[bool, bool]:
    """Whether they can be counted, and whether they are small enough to be buildings. `share` is of the site."""
    shapes = list_shapes(patches)
    areas_px = shapely.area(shapes)
    typical_m2 = find_weighted_median(np.array([patch.area_m2 for patch in patches]), areas_px)
    raggedness = find_weighted_median(shapely.length(shapes) ** 2 / (16 * areas_px), areas_px)
    number = count_alike(areas_px)
    may_be_built, is_compact = typical_m2 <= PARAMS.max_building_m2, raggedness <= PARAMS.compact
    if find_weighted_median(areas_px, areas_px) < PARAMS.min_typical_px:
        return False, may_be_built
    if typical_m2 > PARAMS.max_single_m2:
        return is_compact and number >= PARAMS.many, may_be_built
    is_village = (number >= PARAMS.few or share < PARAMS.sparse_share) and raggedness <= PARAMS.max_ragged_if_few
    is_town = number >= PARAMS.many and raggedness <= PARAMS.max_ragged_if_many
    return is_compact or (may_be_built and (is_village or is_town)) or _has_straight_walls(shapes), may_be_built


def _has_straight_walls(shapes: Array) -> bool:
    largest = shapes[np.argsort(-shapely.area(shapes), kind="stable")[: PARAMS.measured_walls]]
    _, straightness = squaring.measure_walls(largest)
    return bool(np.average(straightness, weights=shapely.area(largest)) >= squaring.PARAMS.min_straightness)


def find_weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

"""Where the map's patches lie, for a view so wide that its coarse tiles lose the small ones."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import NO_GROUP, Runs
from terrablink.progress import Progress

PATCH = np.dtype([("col_row", "f4", 2), ("area_px", "i4"), ("group", "u1"), ("first", "i2"), ("last", "i2")])
"""A patch's middle and size, with the group and the dates of the first episode at one of its pixels."""

_MAX_IN_A_BLOCK = 50


def locate_patches(class_map: ClassMap, progress: Progress) -> Array:
    """The largest `PATCH`es of each block, largest first. After a count of the map, it predicts nothing."""
    patches = np.concatenate(list(class_map.map_runs(_locate_in_block, progress, "Finding small patches")))
    return patches[np.argsort(-patches["area_px"], kind="stable")]


def _locate_in_block(runs: Runs) -> Array:
    is_mapped = runs.tile.group.max(axis=0) != NO_GROUP
    if not is_mapped.any():
        return np.zeros(0, PATCH)
    _, labels, stats, middles = cv2.connectedComponentsWithStats(runs.decode(is_mapped).view(np.uint8))
    mapped_runs = np.flatnonzero(is_mapped)
    starts = (np.cumsum(runs.lengths) - runs.lengths)[mapped_runs]
    numbers, first_runs = np.unique(labels.ravel()[starts], return_index=True)
    largest = np.argsort(-stats[numbers, cv2.CC_STAT_AREA], kind="stable")[:_MAX_IN_A_BLOCK]
    numbers, run = numbers[largest], mapped_runs[first_runs[largest]]
    episode = (runs.tile.group[:, run] != NO_GROUP).argmax(axis=0)

    patches = np.zeros(len(numbers), PATCH)
    patches["col_row"] = middles[numbers] + (runs.box.left + 0.5, runs.box.top + 0.5)
    patches["area_px"] = stats[numbers, cv2.CC_STAT_AREA]
    for name in ("group", "first", "last"):
        patches[name] = getattr(runs.tile, name)[episode, run]
    return patches

"""Where a map of scores peaks: once for each changed object."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.change.cues.pair_window import patches
from terrablink.imagery.grid import Box

JOIN = 0.5
"""A summit belongs to a higher one that it joins above this fraction of its own height."""

REACH_CELLS = 12
"""How far a tile follows an object. Those that go further are finished on the whole scene."""

STRONG_SCORE = 2.0
"""A summit this high must have a cue or an outline at its place, even if it belongs to a higher one."""

_SIDE = 2 * REACH_CELLS + 1


class Peaks(NamedTuple):
    """Arrays with an entry for each peak."""

    rows: Array
    cols: Array
    """In cells."""
    scores: Array
    regions: Array
    """The cells that belong to it, in the square that reaches `REACH_CELLS` from it."""
    summits: Array
    """In the same square, the cells of all strong summits."""
    shoulder: Array
    """Whether it is a strong summit that belongs to a higher one."""

    def some(self, chosen: Array | slice) -> "Peaks":
        return Peaks(*(column[chosen] for column in self))

    @property
    def open(self) -> Array:
        """Whether each region reaches the edge of its square."""
        ends = slice(None, None, _SIDE - 1)
        return np.logical_or(self.regions[:, ends].any(axis=(1, 2)), self.regions[:, :, ends].any(axis=(1, 2)))


def find_peaks(score: Array, core: Box, floor: float) -> Peaks:
    """The peaks above `floor` within `core`, which lies `REACH_CELLS` inside the map."""
    is_summit = (score >= cv2.dilate(score, np.ones((3, 3), np.uint8))) & (score >= np.float32(floor))
    rows, cols = np.divmod(np.flatnonzero(is_summit[core.top : core.bottom, core.left : core.right]), core.shape[1])
    rows, cols = rows + core.top, cols + core.left
    regions, highest = np.empty((len(rows), _SIDE, _SIDE), bool), np.empty(len(rows), bool)
    kernels.flood(JOIN, STRONG_SCORE, score, rows, cols, regions, highest)
    kept = highest | (score[rows, cols] >= STRONG_SCORE)
    rows, cols = rows[kept], cols[kept]
    strong = patches((is_summit & (score >= STRONG_SCORE))[None], rows, cols, _SIDE)[0]
    return Peaks(rows, cols, score[rows, cols], regions[kept], strong, ~highest[kept])

"""From a map of scores to one peak for each changed object."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box

JOIN = 0.5
"""A peak belongs to a higher one that it joins above this fraction of its own height."""

REACH_CELLS = 12
"""How far a tile follows an object. Those that go further are finished on the whole scene."""

UNSEEN, CLOUDED, LOWEST = 0, 1, 2
_LEVELS_PER_LOG = 42.0  # steps of 2.4%, up to a score of 400


def to_levels(score: Array) -> Array:
    """Scores as the bytes that are stored. The two below `LOWEST` say why there is no score."""
    logs = np.log(np.maximum(score, 0) + np.float32(1))
    return cv2.convertScaleAbs(logs, alpha=_LEVELS_PER_LOG, beta=LOWEST)


def from_levels(levels: Array) -> Array:
    table = np.expm1((np.arange(256) - LOWEST) / _LEVELS_PER_LOG).astype(np.float32)
    table[:LOWEST] = np.nan
    return table[levels]


class Peak(NamedTuple):
    row: int
    col: int
    score: float
    region: Array
    """The object's cells, in the square that reaches `REACH_CELLS` from the peak."""

    @property
    def open(self) -> bool:
        region = self.region
        return bool(region[:: len(region) - 1].any() or region[:, :: len(region) - 1].any())


def joined_region(above: Array, row: int, col: int) -> Array:
    """The cells of the mask `above` that connect with one cell."""
    marks = above.view(np.uint8)
    cv2.floodFill(marks, None, (col, row), 2, flags=8)
    return marks == 2


def find_peaks(score: Array, core: Box, floor: float) -> list[Peak]:
    """The objects that peak above `floor` within `core`, which lies `REACH_CELLS` inside the map."""
    inner = np.s_[core.top : core.bottom, core.left : core.right]
    highest = cv2.dilate(score, np.ones((3, 3), np.uint8))
    at = np.flatnonzero(score[inner] >= np.maximum(highest[inner], np.float32(floor)))
    rows, cols = np.divmod(at, core.shape[1])
    reach, peaks = REACH_CELLS, []
    for row, col in zip((rows + core.top).tolist(), (cols + core.left).tolist(), strict=True):
        window = score[row - reach : row + reach + 1, col - reach : col + reach + 1]
        height = window[reach, reach]
        region = joined_region(window >= JOIN * height, reach, reach)
        # Of equal heights the first one counts, so that a plateau gives one peak.
        if (window * region).argmax() == window.size // 2:
            peaks.append(Peak(row, col, float(height), region))
    return peaks


def outline_of(region: Array) -> Array:
    """(points, 2) columns and rows along the outer edges of a connected mask's cells."""
    corners = np.zeros((region.shape[0] + 1, region.shape[1] + 1), np.uint8)
    corners[:-1, :-1] = region
    corners = cv2.dilate(corners, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=len)[:, 0]

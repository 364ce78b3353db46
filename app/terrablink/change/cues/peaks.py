"""The peaks of a map of scores: one for each changed object.

A summit is a local maximum. Its region is the cells that it joins above half its own height. A summit whose region
holds a higher one belongs to that one, and is dropped, unless it is strong: then it is kept as a shoulder.
"""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.pair_window import cut_patches
from terrablink.imagery.filters import max_filter
from terrablink.imagery.grid import Box

JOIN = 0.5
"""A summit belongs to a higher one that it joins above this fraction of its own height."""

REACH_CELLS = 12
"""How far a tile follows an object. Those that go further are finished on the whole scene."""

STRONG_SCORE = 2.0
"""A summit this high must have a cue or an outline at its place, even if it belongs to a higher one."""

_SIDE = 2 * REACH_CELLS + 1
_SUMMITS_AT_ONCE = 256  # bounds the memory, since on a plateau every cell is a summit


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

    def select(self, chosen: Array | slice) -> "Peaks":
        return Peaks(*(column[chosen] for column in self))

    @property
    def open(self) -> Array:
        """Whether each region reaches the edge of its square."""
        return touches_edge(self.regions)


def touches_edge(masks: Array) -> Array:
    """Whether each of (squares, side, side) has a pixel on its outermost rows or columns."""
    ends = slice(None, None, masks.shape[1] - 1)
    return np.logical_or(masks[:, ends].any(axis=(1, 2)), masks[:, :, ends].any(axis=(1, 2)))


def find_peaks(score: Array, core: Box, floor: float) -> Peaks:
    """The peaks above `floor` within `core`, which lies `REACH_CELLS` inside the map."""
    is_summit = (score >= max_filter(score, 1)) & (score >= np.float32(floor))
    rows, cols = np.divmod(np.flatnonzero(is_summit[core.top : core.bottom, core.left : core.right]), core.shape[1])
    rows, cols = rows + core.top, cols + core.left
    is_strong = is_summit & (score >= STRONG_SCORE)
    batches = np.array_split(np.arange(len(rows)), 1 + len(rows) // _SUMMITS_AT_ONCE)
    found = [_select_peaks(score, is_strong, rows[some], cols[some]) for some in batches]
    return Peaks(*map(np.concatenate, zip(*found, strict=True)))


def _select_peaks(score: Array, is_strong: Array, rows: Array, cols: Array) -> Peaks:
    """Of the summits at these rows and columns, those that are the highest of their region, and the shoulders."""
    heights, around = score[rows, cols], cut_patches(score[None], rows, cols, _SIDE)[0]
    regions = _flood_from_middle(around >= np.float32(JOIN) * heights[:, None, None])
    # Of equal heights, the first counts as the highest.
    highest = (around * regions).reshape(-1, _SIDE**2).argmax(axis=1) == _SIDE**2 // 2
    shoulder = ~highest & (heights >= STRONG_SCORE)
    regions[shoulder] = _flood_from_middle(regions[shoulder] & (around[shoulder] <= heights[shoulder, None, None]))

    kept = highest | shoulder
    rows, cols = rows[kept], cols[kept]
    strong = cut_patches(is_strong[None], rows, cols, _SIDE)[0]
    return Peaks(rows, cols, heights[kept], regions[kept], strong, shoulder[kept])


def _flood_from_middle(masks: Array) -> Array:
    """The part of each square that holds its middle."""
    parts = label_parts(masks)
    return parts == parts[:, REACH_CELLS, REACH_CELLS, None, None]


def label_parts(masks: Array) -> Array:
    """A number for each 8-connected part of (squares, side, side), and 0 outside them. No two squares share one."""
    if not len(masks):
        return np.zeros(masks.shape, np.int32)
    tall = np.concatenate([masks, np.zeros_like(masks[:, :1])], axis=1)  # an empty row parts the squares
    _, labels = cv2.connectedComponents(tall.reshape(-1, tall.shape[2]).view(np.uint8))
    return labels.reshape(tall.shape)[:, :-1]

"""Which pixels around each peak changed. Scores are pooled, so edges are taken from the pixels themselves.

Where the scores stand high, any pixel counts that changed about half as much as the object did. Further out
a pixel must have changed the same way too, and the object must stand clear of the noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.peaks import REACH_CELLS, Peaks
from terrablink.change.cues.window import Window, patches
from terrablink.change.pair import CELL, blur

NEAR_PX = 8
WIDE_PX = REACH_CELLS * CELL

_OWN_CELL_FAVOUR = 1.5  # the peak pixel lies in the peak's cell, unless a neighbour changed this much more
_EDGE_SHARE = 0.45  # of the object's change, which a pixel of it must reach
_CLEAR_NOISES = 3.0  # that edge must lie this many times above the ground's median change
_STRONGEST_SHARE = 0.2  # of a region's pixels, which give a wide object's change: a thin road fills little more
_LEAST_GROUND_SHARE = 0.15  # of a square's rim; with less, the square lies within the change
_DIFFUSE_BLUR_PX = 1.0
_LEAST_PART_PX = 3


class Rule(NamedTuple):
    """A pixel belongs to a clear object where direction . (change - ground) reaches the threshold. By cue."""

    direction: Array
    ground: Array
    threshold: Array


class Segments(NamedTuple):
    """By cue. Masks are squares around each peak's cell."""

    masks: Array
    corners: Array
    """(cues, 2): the (column, row) of the window at which each mask starts."""
    clear: Array
    rule: Rule

    @property
    def run_on(self) -> Array:
        """Whether a clear object reaches the edge of its square."""
        ends = slice(None, None, self.masks.shape[1] - 1)
        return self.clear & np.logical_or(self.masks[:, ends].any(axis=(1, 2)), self.masks[:, :, ends].any(axis=(1, 2)))


@dataclass(frozen=True)
class Squares:
    """The pixels around some peaks' cells."""

    change: Array
    """(channels, cues, side, side)."""
    seen: Array
    in_region: Array
    summits: Array
    """All three (cues, side, side)."""
    corners: Array

    @classmethod
    def around(cls, window: Window, peaks: Peaks, reach_px: int) -> "Squares":
        side, rows, cols = 2 * reach_px + CELL, CELL * peaks.rows + 1, CELL * peaks.cols + 1
        change = window.change_around(rows, cols, side)
        corners = np.c_[cols, rows] - side // 2
        cells = slice(REACH_CELLS - reach_px // CELL, REACH_CELLS + reach_px // CELL + 1)
        in_region, summits = (
            marks[:, cells, cells].repeat(CELL, axis=1).repeat(CELL, axis=2) for marks in (peaks.regions, peaks.summits)
        )
        seen = patches(window.pair.valid[None], rows, cols, side)[0] & _on_the_grid(window, corners, side)
        return cls(change, seen, in_region, summits, corners)

    @property
    def rim(self) -> Array:
        """(channels, cues, samples) from the squares' four sides."""
        change, last = self.change, self.change.shape[-1] - 1
        step = 1 + last // 16
        sides = change[..., ::last, ::step], change[..., ::step, ::last]
        return np.concatenate([side.reshape(*change.shape[:2], -1) for side in sides], axis=2)


def _on_the_grid(window: Window, corners: Array, side: int) -> Array:
    """Beyond the grid a window holds only its mirror image."""
    rows = corners[:, 1, None] + np.arange(side) + window.box.top
    cols = corners[:, 0, None] + np.arange(side) + window.box.left
    return ((rows >= 0) & (rows < window.grid_box.bottom))[:, :, None] & ((cols >= 0) & (cols < window.grid_box.right))[
        :, None
    ]


def _length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("p...,p...->...", vectors, vectors))


def near_segments(squares: Squares) -> tuple[Segments, Array]:
    """For small objects, whose change is their peak pixel's. Also that pixel, as the window's (column, row)."""
    change, last = squares.change, squares.change.shape[-1] - 1
    ground = np.median(change[..., ::last, ::2].reshape(*change.shape[:2], -1), axis=2)
    noise = np.median(_length(squares.rim - ground[..., None]), axis=1)
    change = change - ground[..., None, None]
    size = _length(change)
    peak = _strongest_pixels(size * squares.seen)
    level = size[peak]
    segments = _segments(
        squares, change, size, peak, Rule(change[:, *peak] / (level + 1e-9), ground, _EDGE_SHARE * level), noise
    )
    return segments, squares.corners + np.c_[peak[2], peak[1]]


def _strongest_pixels(size: Array) -> tuple[Array, Array, Array]:
    """An index of the pixel that changed most, in or beside each peak's cell."""
    around_cell = slice(NEAR_PX - 1, NEAR_PX + CELL + 1)
    middle = size[:, around_cell, around_cell].copy()
    middle[:, 1:-1, 1:-1] = middle[:, 1:-1, 1:-1] * _OWN_CELL_FAVOUR + 1e-9
    down, across = np.divmod(middle.reshape(len(size), -1).argmax(axis=1), CELL + 2)
    return np.arange(len(size)), down + around_cell.start, across + around_cell.start


def wide_segments(squares: Squares, peak_pixels: Array) -> Segments:
    """For larger objects, which one odd pixel must not speak for, and which may cover much of their square's rim."""
    across, down = (peak_pixels - squares.corners).T
    peak = np.arange(len(down)), down, across
    vector, level = _typical_change(squares)
    direction = vector / (_length(vector) + 1e-9)
    ground, noise = _ground_beside(squares.rim, direction, level)
    change = squares.change - ground[..., None, None]
    level = np.maximum(level - np.einsum("pc,pc->c", direction, ground), 1e-6)
    size = _length(change)
    threshold = _EDGE_SHARE * level
    if (diffuse := threshold < _CLEAR_NOISES * noise).any():
        size[diffuse] = blur(size[diffuse].reshape(-1, size.shape[2]), _DIFFUSE_BLUR_PX).reshape(-1, *size.shape[1:])
        size[diffuse] -= (1 - _EDGE_SHARE) * noise[diffuse, None, None]  # so the edge lies that far up from the noise
    return _segments(squares, change, size, peak, Rule(direction, ground, threshold), noise)


def _typical_change(squares: Squares) -> tuple[Array, Array]:
    """The mean (channels, cues) change of each region's strongest pixels, and the least size among those."""
    count = len(squares.corners)
    change = squares.change[..., ::2, :].reshape(len(squares.change), count, -1)
    inside = (squares.in_region & squares.seen)[:, ::2].reshape(count, -1)
    size = _length(change) * inside
    places = (_STRONGEST_SHARE * inside.sum(axis=1)).astype(int)
    level = np.sort(size, axis=1)[np.arange(count), -1 - places]
    strongest = ((size >= level[:, None]) & inside).astype(np.float32)
    return np.einsum("pcs,cs->pc", change, strongest) / np.maximum(strongest.sum(axis=1), 1), level


def _ground_beside(rim: Array, direction: Array, level: Array) -> tuple[Array, Array]:
    """The (channels, cues) change of the ground on each rim that is not the object's, and its median departure."""
    is_ground = np.einsum("pc,pcs->cs", direction, rim) < _EDGE_SHARE * level[:, None]
    inside_it = is_ground.mean(axis=1) < _LEAST_GROUND_SHARE
    is_ground[inside_it] = True
    mean = np.einsum("pcs,cs->pc", rim, is_ground.astype(np.float32)) / is_ground.sum(axis=1, dtype=np.float32)
    departures = np.sort(np.where(is_ground, _length(rim - mean[..., None]), np.inf), axis=1)
    noise = departures[np.arange(len(level)), is_ground.sum(axis=1) // 2]
    return mean * ~inside_it, noise


def _segments(
    squares: Squares, change: Array, size: Array, peak: tuple[Array, Array, Array], rule: Rule, noise: Array
) -> Segments:
    threshold = rule.threshold[:, None, None]
    clear = rule.threshold >= _CLEAR_NOISES * noise
    scored = squares.in_region & (size >= threshold)
    changed = scored.copy()
    changed[clear] |= np.einsum("pc,pcij->cij", rule.direction[:, clear], change[:, clear]) >= threshold[clear]
    changed &= squares.seen
    changed[peak] = True
    return Segments(_parts_that_count(changed, scored, squares.summits, peak), squares.corners, clear, rule)


def _parts_that_count(changed: Array, scored: Array, summits: Array, peak: tuple[Array, Array, Array]) -> Array:
    """The part with the peak, and those that lie where the scores stand high and are more than specks.

    One with a strong summit of its own is another object.
    """
    tall = np.concatenate([changed, np.zeros_like(changed[:, :1])], axis=1)  # an empty line parts the squares
    count, labels = cv2.connectedComponents(tall.reshape(-1, tall.shape[2]).view(np.uint8))
    labels = labels.reshape(tall.shape)[:, :-1]
    counts = np.bincount(labels[scored], minlength=count) >= _LEAST_PART_PX
    counts[labels[summits]] = False
    counts[labels[peak]], counts[0] = True, False
    return counts.take(labels)

"""Which pixels around each peak changed, also beyond its square, as along a road. Scores are pooled, so edges come from
pixels.

Where the scores stand high, any pixel counts that changed about half as much as the object did. Further out
a pixel must have changed the same way too, and the object must stand clear of the noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink import kernels
from terrablink.arrays import Array
from terrablink.change.cues.pair_window import PairWindow, patches
from terrablink.change.cues.peaks import REACH_CELLS, Peaks
from terrablink.change.pair import Pair
from terrablink.imagery.filters import blur, grown
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.polygons import polygon_of

NEAR_PX = 8
WIDE_PX = REACH_CELLS * CELL

_OWN_CELL_FAVOUR = 1.5  # the peak pixel lies in the peak's cell, unless a neighbour changed this much more
_EDGE_SHARE = 0.45  # of the object's change, which a pixel of it must reach
_CLEAR_NOISES = 3.0  # that edge must lie this many times above the ground's median change
_STRONGEST_SHARE = 0.2  # of a region's pixels, which give a wide object's change: a thin road fills little more
_MIN_GROUND_SHARE = 0.15  # of a square's rim; with less, the square lies within the change
_DIFFUSE_BLUR_PX = 1.0
_MIN_PART_PX = 3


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
    def around(cls, window: PairWindow, peaks: Peaks, reach_px: int) -> "Squares":
        side, rows, cols = 2 * reach_px + CELL, CELL * peaks.rows + 1, CELL * peaks.cols + 1
        change = window.change_around(rows, cols, side)
        corners = np.c_[cols, rows] - side // 2
        cells = slice(REACH_CELLS - reach_px // CELL, REACH_CELLS + reach_px // CELL + 1)
        in_region, summits = (_by_pixel(marks[:, cells, cells]) for marks in (peaks.regions, peaks.summits))
        seen = patches(window.seen[None], rows, cols, side)[0]
        return cls(change, seen, in_region, summits, corners)

    @property
    def rim(self) -> Array:
        """(channels, cues, samples) from the squares' four sides."""
        change, last = self.change, self.change.shape[-1] - 1
        step = 1 + last // 16
        sides = change[..., ::last, ::step], change[..., ::step, ::last]
        return np.concatenate([side.reshape(*change.shape[:2], -1) for side in sides], axis=2)


def _by_pixel(cells: Array) -> Array:
    count, side, _ = cells.shape
    tall = cv2.resize(cells.reshape(-1, side).view(np.uint8), None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
    return tall.view(bool).reshape(count, CELL * side, -1)


def _length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("p...,p...->...", vectors, vectors))


def near_segments(squares: Squares) -> tuple[Segments, Array]:
    """For small objects, whose change is their peak pixel's. Also that pixel, as the window's (column, row)."""
    change, last = squares.change, squares.change.shape[-1] - 1
    ground = np.median(change[..., ::last, ::2].reshape(*change.shape[:2], -1), axis=2)
    noise = np.median(_length(squares.rim - ground[..., None]), axis=1)
    peak = _strongest_pixels(squares, ground)
    vector = change[:, *peak] - ground
    level = _length(vector)
    rule = Rule(vector / (level + 1e-9), ground, _EDGE_SHARE * level)
    size, along = _departures(change, rule)
    segments = _segments(squares, size, along, peak, rule, noise)
    return segments, squares.corners + np.c_[peak[2], peak[1]]


def _strongest_pixels(squares: Squares, ground: Array) -> tuple[Array, Array, Array]:
    """An index of the pixel that changed most, in or beside each peak's cell."""
    around_cell = slice(NEAR_PX - 1, NEAR_PX + CELL + 1)
    middle = _length(squares.change[..., around_cell, around_cell] - ground[..., None, None])
    middle *= squares.seen[:, around_cell, around_cell]
    middle[:, 1:-1, 1:-1] = middle[:, 1:-1, 1:-1] * _OWN_CELL_FAVOUR + 1e-9
    down, across = np.divmod(middle.reshape(len(middle), -1).argmax(axis=1), CELL + 2)
    return np.arange(len(middle)), down + around_cell.start, across + around_cell.start


def wide_segments(squares: Squares, peak_pixels: Array) -> Segments:
    """For larger objects, which one odd pixel must not speak for, and which may cover much of their square's rim."""
    across, down = (peak_pixels - squares.corners).T
    peak = np.arange(len(down)), down, across
    vector, level = _typical_change(squares)
    direction = vector / (_length(vector) + 1e-9)
    ground, noise = _ground_beside(squares.rim, direction, level)
    level = np.maximum(level - np.einsum("pc,pc->c", direction, ground), 1e-6)
    rule = Rule(direction, ground, _EDGE_SHARE * level)
    size, along = _departures(squares.change, rule)
    if (diffuse := rule.threshold < _CLEAR_NOISES * noise).any():
        size[diffuse] = blur(size[diffuse].reshape(-1, size.shape[2]), _DIFFUSE_BLUR_PX).reshape(-1, *size.shape[1:])
        size[diffuse] -= (1 - _EDGE_SHARE) * noise[diffuse, None, None]  # so the edge lies that far up from the noise
    return _segments(squares, size, along, peak, rule, noise)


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
    inside_it = is_ground.mean(axis=1) < _MIN_GROUND_SHARE
    is_ground[inside_it] = True
    mean = np.einsum("pcs,cs->pc", rim, is_ground.astype(np.float32)) / is_ground.sum(axis=1, dtype=np.float32)
    departures = np.sort(np.where(is_ground, _length(rim - mean[..., None]), np.inf), axis=1)
    noise = departures[np.arange(len(level)), is_ground.sum(axis=1) // 2]
    return mean * ~inside_it, noise


def _departures(change: Array, rule: Rule) -> Array:
    """(2, cues, side, side): how far each pixel departs from the ground, in all and in the rule's direction."""
    channels, count, side, _ = change.shape
    both = np.empty((2, count, side * side), np.float32)
    ground, direction = (np.ascontiguousarray(vectors, np.float32) for vectors in (rule.ground, rule.direction))
    kernels.departures(change.reshape(channels, count, -1), ground, direction, *both)
    return both.reshape(2, count, side, side)


def _segments(
    squares: Squares, size: Array, along: Array, peak: tuple[Array, Array, Array], rule: Rule, noise: Array
) -> Segments:
    """The part with the peak, and those that lie where the scores stand high and are more than specks.

    One with a strong summit of its own is another object.
    """
    clear = rule.threshold >= _CLEAR_NOISES * noise
    scored = squares.in_region & (size >= rule.threshold[:, None, None])
    changed = (scored | (along >= np.where(clear, rule.threshold, np.inf)[:, None, None])) & squares.seen
    changed[peak] = True
    _, down, across = peak
    kernels.keep_parts(_MIN_PART_PX, scored, squares.summits, down * changed.shape[2] + across, changed)
    return Segments(changed, squares.corners, clear, rule)


_BLOCK_PX = 96
_MAX_BLOCKS = 256
"""2.4 megapixels. What is larger still shows on the overview, and is found there."""

_GAP_PX = 1
"""Pieces whose edges come within twice this are one object, so a road is followed past a tree."""

_RIM_PX = 2 * _GAP_PX + 1


_MIN_SCORE, _MIN_SCORE_SHARE = 1.5, 0.3
"""A piece's mean score must reach the first, and that share of the peak's. A field beside a new roof may have
changed just as the roof did, but so did all fields, and following it would spread through the landscape."""

_OPENING_PX = 100  # shared with such a piece. A road that fades shares fewer, and is kept as far as it came.
_SCORING_HALO_PX = 24


class Follower:
    """Follows the objects of one window."""

    def __init__(self, window: PairWindow, scores: Array, scorer: Callable[[Pair], Array]) -> None:
        """`scores` are the window's, by cell, and `scorer` gives those beyond it."""
        self.window, self._scores, self._scorer = window, scores, scorer
        self._outlines: list[shapely.Geometry] = []

    def has_passed(self, col: int, row: int) -> bool:
        """Whether a pixel of the grid lies on an object that was followed."""
        return bool(shapely.contains_xy(self._outlines, col + 0.5, row + 0.5).any())

    def follow(self, mask: Array, corner: Array, rule: Rule, peak_score: float) -> shapely.Geometry | None:
        """The outline, in grid pixels, of an object that starts as `mask` at the grid's (column, row) `corner`.

        None if it opens onto ordinary ground that changed alike, so that its pixels give it no edge.
        """
        left, top = corner.tolist()
        least_score = max(_MIN_SCORE, _MIN_SCORE_SHARE * peak_score)
        blocks = _Blocks(self.window.grid_box, partial(self._block, rule, least_score))
        blocks.seed(mask, Box(top, left, top + mask.shape[0], left + mask.shape[1]), own=True)
        if not blocks.spread():
            return None
        self._outlines.append(outline := blocks.outline())
        shapely.prepare(outline)
        return outline

    def _block(self, rule: Rule, least_score: float, row: int, col: int) -> "_Block":
        core = Box(row, col, row + _BLOCK_PX, col + _BLOCK_PX)
        box = core.grown(_RIM_PX).within(self.window.grid_box)
        read, pair, scores = self._around(core)
        rows, cols = box.slices_in(read)
        change = self.window.change(np.concatenate([pair.x[:, rows, cols], pair.y[:, rows, cols]]))
        along = np.tensordot(rule.direction, change, 1) - rule.direction @ rule.ground
        scores = scores.repeat(CELL, axis=0).repeat(CELL, axis=1)
        return _Block(box, (along >= rule.threshold) & pair.valid[rows, cols], scores[rows, cols] - least_score)

    def _around(self, core: Box) -> tuple[Box, Pair, Array]:
        """A block with its halo, and the pair and the scores there."""
        box = core.grown(_SCORING_HALO_PX)
        pair = self.window.pair_in(box)
        if box.within(self.window.box) != box:
            return box, pair, np.nan_to_num(self._scorer(pair))
        rows, cols = (slice(part.start // CELL, part.stop // CELL) for part in box.slices_in(self.window.box))
        return box, pair, self._scores[rows, cols]


class _Block:
    """Arrays cover the block and a rim, which it shares with its neighbours."""

    def __init__(self, box: Box, changed: Array, spare_score: Array) -> None:
        self.box, self.changed = box, changed
        count, self.pieces = cv2.connectedComponents(grown(changed, _GAP_PX).view(np.uint8))
        self.anomalous = np.bincount(self.pieces[changed], spare_score[changed], count) > 0
        self.taken = np.zeros(count, bool)

    @property
    def mask(self) -> Array:
        return self.taken.take(self.pieces) & self.changed


class _Blocks:
    def __init__(self, grid_box: Box, block_at: Callable[[int, int], _Block]) -> None:
        self._grid_box, self._block_at = grid_box, block_at
        self._blocks: dict[Box, _Block] = {}
        self._opens = False
        self._grew: dict[Box, None] = {}
        self._own: list[tuple[Array, Box]] = []

    def _block(self, core: Box) -> _Block | None:
        if core not in self._blocks and len(self._blocks) < _MAX_BLOCKS:
            self._blocks[core] = self._block_at(core.top, core.left)
        return self._blocks.get(core)

    def seed(self, mask: Array, box: Box, *, own: bool = False) -> None:
        """Take the pieces that a mask touches. With `own`, the mask itself is part of the object."""
        if own:
            self._own.append((mask, box))
        for core in box.within(self._grid_box).cells(_BLOCK_PX):
            if not mask[core.within(box).slices_in(box)].any() or (block := self._block(core)) is None:
                continue
            shared = box.within(block.box)
            touched = mask[shared.slices_in(box)] & block.changed[shared.slices_in(block.box)]
            pieces = block.pieces[shared.slices_in(block.box)][touched]
            self._opens |= int(np.count_nonzero(~block.anomalous[pieces])) >= _OPENING_PX
            pieces = pieces[block.anomalous[pieces]]
            if not block.taken[pieces].all():
                block.taken[pieces] = True
                self._grew[core] = None

    def spread(self) -> bool:
        """Whether the object has an edge all round."""
        while self._grew and not self._opens:
            del self._grew[core := next(iter(self._grew))]
            self.seed(self._blocks[core].mask, self._blocks[core].box)
        return not self._opens

    def outline(self) -> shapely.Geometry:
        pieces = self._own + [(block.mask, block.box) for block in self._blocks.values()]
        edges = np.array([box for _, box in pieces])
        whole = Box(*edges[:, :2].min(axis=0).tolist(), *edges[:, 2:].max(axis=0).tolist())
        mask = np.zeros(whole.shape, bool)
        for piece, box in pieces:
            mask[box.slices_in(whole)] |= piece
        return polygon_of(mask, (whole.left, whole.top))

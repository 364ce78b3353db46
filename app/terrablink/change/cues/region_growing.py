"""Region growing: which pixels around each peak belong to its change.

Scores are pooled and so blurred, and an outline is therefore taken from the pixels themselves. It keeps its holes and
its separate parts.

1. The object's change is measured at its peak, and the ground's on the rim of a square around it.
2. Where the scores stand high, a pixel belongs if it departs from the ground by about half as much as the object.
3. An object is *distinct* if that threshold lies well above the noise. Then a pixel further out belongs too, if it
   changed as much in the same direction. Any other object is *diffuse*: it ends where its scores fall to half their
   peak, which `duplicates` follows beyond the tile.
4. A distinct object that reaches the edge of its square, such as a road, is followed block by block for as long as its
   scores stay high, over up to 2.4 million pixels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues.pair_window import PairWindow, cut_patches
from terrablink.change.cues.peaks import REACH_CELLS, Peaks, label_parts, touches_edge
from terrablink.change.pair import Pair
from terrablink.imagery.filters import blur, dilate
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.polygons import trace_mask


@dataclass(frozen=True)
class RegionGrowingParams:
    own_cell_favour: float = 1.5
    """The peak pixel lies in the peak's cell, unless a neighbour changed this many times more."""
    edge_share: float = 0.45
    """Of the object's change, which a pixel of it must reach."""
    distinct_noises: float = 3.0
    """An object is distinct if that threshold is this many times the ground's median departure."""
    strongest_share: float = 0.2
    """Of a region's pixels, which give a wide object's change. A thin road fills little more."""
    min_ground_share: float = 0.15
    """Of a square's rim. With less ground than this on it, the square lies within the change."""
    diffuse_blur_px: float = 1.0
    min_part_px: int = 3
    """A smaller part is a speck, unless it holds the peak."""
    gap_px: int = 1
    """Parts whose edges come within twice this are one object, so that a road is followed past a tree."""
    min_score: float = 1.5
    min_score_share: float = 0.3
    """A part is followed if its mean score reaches `min_score`, and this share of the peak's. A field beside a new roof
    may have changed just as the roof did, but so did all fields, and following it would spread through the scene."""
    opening_px: int = 100
    """An object that shares this many pixels with parts that score less has no edge. A road that fades shares fewer."""


PARAMS = RegionGrowingParams()

NEAR_PX = 8
WIDE_PX = REACH_CELLS * CELL
"""How far the two sizes of square reach from a peak's cell."""

_BLOCK_PX = 96
_MAX_BLOCKS = 256  # a larger change still shows on the overview, and is found there
_BLOCK_OVERLAP_PX = 2 * PARAMS.gap_px + 1
_SCORING_HALO_PX = 24


class MembershipRule(NamedTuple):
    """A pixel belongs to a distinct object where direction . (change - ground) reaches the threshold.

    The vectors are (channels, cues), and the thresholds (cues,).
    """

    direction: Array
    ground: Array
    threshold: Array


class Segments(NamedTuple):
    """The pixels of some objects."""

    masks: Array
    """(cues, side, side), around each peak's cell."""
    corners: Array
    """(cues, 2): the (column, row) of the window at which each mask starts."""
    distinct: Array
    """Whether the object stands clear of the noise."""
    rule: MembershipRule

    @property
    def runs_on(self) -> Array:
        """Whether a distinct object reaches the edge of its square."""
        return self.distinct & touches_edge(self.masks)


@dataclass(frozen=True)
class Squares:
    """The pixels around some peaks' cells."""

    change: Array
    """(channels, cues, side, side). The three masks are (cues, side, side)."""
    seen: Array
    """What both dates show."""
    in_region: Array
    """Where the scores stand high."""
    summits: Array
    """The cells of all strong summits."""
    corners: Array
    """(cues, 2): the (column, row) of the window at which each square starts."""

    @classmethod
    def around(cls, window: PairWindow, peaks: Peaks, reach_px: int) -> "Squares":
        side, rows, cols = 2 * reach_px + CELL, CELL * peaks.rows + 1, CELL * peaks.cols + 1
        change = window.change_around(rows, cols, side)
        corners = np.c_[cols, rows] - side // 2
        cells = slice(REACH_CELLS - reach_px // CELL, REACH_CELLS + reach_px // CELL + 1)
        in_region, summits = (_expand_cells(marks[:, cells, cells]) for marks in (peaks.regions, peaks.summits))
        seen = cut_patches(window.seen[None], rows, cols, side)[0]
        return cls(change, seen, in_region, summits, corners)

    @property
    def rim(self) -> Array:
        """(channels, cues, samples) from the squares' four sides."""
        change, last = self.change, self.change.shape[-1] - 1
        step = 1 + last // 16
        sides = change[..., ::last, ::step], change[..., ::step, ::last]
        return np.concatenate([side.reshape(*change.shape[:2], -1) for side in sides], axis=2)


def _expand_cells(cells: Array) -> Array:
    """(cues, side, side) masks by cell, as masks by pixel."""
    count, side, _ = cells.shape
    tall = cv2.resize(cells.reshape(-1, side).view(np.uint8), None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
    return tall.view(bool).reshape(count, CELL * side, -1)


def _length(vectors: Array) -> Array:
    return np.sqrt(np.einsum("p...,p...->...", vectors, vectors))


def segment_near(squares: Squares) -> tuple[Segments, Array]:
    """Segment small objects, taking their peak pixel's change for theirs. Also returns that pixel's (column, row)."""
    change, last = squares.change, squares.change.shape[-1] - 1
    ground = np.median(change[..., ::last, ::2].reshape(*change.shape[:2], -1), axis=2)
    noise = np.median(_length(squares.rim - ground[..., None]), axis=1)
    peak = _find_peak_pixels(squares, ground)
    vector = change[:, *peak] - ground
    level = _length(vector)
    rule = MembershipRule(vector / (level + 1e-9), ground, PARAMS.edge_share * level)
    size, along = _measure_departures(change, rule)
    segments = _select_parts(squares, size, along, peak, rule, noise)
    return segments, squares.corners + np.c_[peak[2], peak[1]]


def _find_peak_pixels(squares: Squares, ground: Array) -> tuple[Array, Array, Array]:
    """An index of the pixel that changed most, in or beside each peak's cell."""
    around_cell = slice(NEAR_PX - 1, NEAR_PX + CELL + 1)
    middle = _length(squares.change[..., around_cell, around_cell] - ground[..., None, None])
    middle *= squares.seen[:, around_cell, around_cell]
    middle[:, 1:-1, 1:-1] = middle[:, 1:-1, 1:-1] * PARAMS.own_cell_favour + 1e-9
    down, across = np.divmod(middle.reshape(len(middle), -1).argmax(axis=1), CELL + 2)
    return np.arange(len(middle)), down + around_cell.start, across + around_cell.start


def segment_wide(squares: Squares, peak_pixels: Array) -> Segments:
    """Segment larger objects. Their change is taken from many pixels, and they may cover much of their square's rim."""
    across, down = (peak_pixels - squares.corners).T
    peak = np.arange(len(down)), down, across
    vector, level = _estimate_object_change(squares)
    direction = vector / (_length(vector) + 1e-9)
    ground, noise = _estimate_ground(squares.rim, direction, level)
    level = np.maximum(level - np.einsum("pc,pc->c", direction, ground), 1e-6)
    rule = MembershipRule(direction, ground, PARAMS.edge_share * level)
    size, along = _measure_departures(squares.change, rule)
    if (diffuse := rule.threshold < PARAMS.distinct_noises * noise).any():
        tall = blur(size[diffuse].reshape(-1, size.shape[2]), PARAMS.diffuse_blur_px)
        # Less some of the noise, so that the edge lies `edge_share` of the way from the noise up to the object.
        size[diffuse] = tall.reshape(-1, *size.shape[1:]) - (1 - PARAMS.edge_share) * noise[diffuse, None, None]
    return _select_parts(squares, size, along, peak, rule, noise)


def _estimate_object_change(squares: Squares) -> tuple[Array, Array]:
    """The mean (channels, cues) change of each region's strongest pixels, and the least size among those."""
    count = len(squares.corners)
    change = squares.change[..., ::2, :].reshape(len(squares.change), count, -1)
    inside = (squares.in_region & squares.seen)[:, ::2].reshape(count, -1)
    size = _length(change) * inside
    places = (PARAMS.strongest_share * inside.sum(axis=1)).astype(int)
    level = np.sort(size, axis=1)[np.arange(count), -1 - places]
    strongest = ((size >= level[:, None]) & inside).astype(np.float32)
    return np.einsum("pcs,cs->pc", change, strongest) / np.maximum(strongest.sum(axis=1), 1), level


def _estimate_ground(rim: Array, direction: Array, level: Array) -> tuple[Array, Array]:
    """The (channels, cues) change of the ground on each rim that is not the object's, and its median departure."""
    is_ground = np.einsum("pc,pcs->cs", direction, rim) < PARAMS.edge_share * level[:, None]
    inside_it = is_ground.mean(axis=1) < PARAMS.min_ground_share
    is_ground[inside_it] = True
    mean = np.einsum("pcs,cs->pc", rim, is_ground.astype(np.float32)) / is_ground.sum(axis=1, dtype=np.float32)
    departures = np.sort(np.where(is_ground, _length(rim - mean[..., None]), np.inf), axis=1)
    noise = departures[np.arange(len(level)), is_ground.sum(axis=1) // 2]
    return mean * ~inside_it, noise


def _measure_departures(change: Array, rule: MembershipRule) -> tuple[Array, Array]:
    """(cues, side, side) each: how far each pixel departs from the ground, in all and in the rule's direction."""
    departure = change - rule.ground[..., None, None]
    return _length(departure), np.einsum("pc,pcij->cij", rule.direction, departure)


def _select_parts(
    squares: Squares, size: Array, along: Array, peak: tuple[Array, Array, Array], rule: MembershipRule, noise: Array
) -> Segments:
    """The part with the peak, and other parts that lie where the scores stand high and are more than specks.

    A part with a strong summit of its own is another object.
    """
    distinct = rule.threshold >= PARAMS.distinct_noises * noise
    scored = squares.in_region & (size >= rule.threshold[:, None, None])
    changed_alike = along >= np.where(distinct, rule.threshold, np.inf)[:, None, None]
    changed = (scored | changed_alike) & squares.seen
    changed[peak] = True

    parts = label_parts(changed)
    stays = np.bincount(parts[scored], minlength=parts.max() + 1) >= PARAMS.min_part_px
    stays[parts[squares.summits]] = False
    stays[parts[peak]] = True
    stays[0] = False
    return Segments(stays.take(parts), squares.corners, distinct, rule)


class ObjectFollower:
    """Follows the objects of one window beyond their squares, and beyond the window if need be."""

    def __init__(self, window: PairWindow, scores: Array, scorer: Callable[[Pair], Array]) -> None:
        """`scores` are the window's, by cell, and `scorer` gives those beyond it."""
        self.window, self._scores, self._scorer = window, scores, scorer
        self._outlines: list[shapely.Geometry] = []

    def has_passed(self, col: int, row: int) -> bool:
        """Whether a pixel of the grid lies on an object that was followed."""
        return bool(shapely.contains_xy(self._outlines, col + 0.5, row + 0.5).any())

    def follow(self, mask: Array, corner: Array, rule: MembershipRule, peak_score: float) -> shapely.Geometry | None:
        """The outline, in grid pixels, of an object that starts as `mask` at the grid's (column, row) `corner`.

        None if it opens onto ordinary ground that changed alike, so that its pixels give it no edge.
        """
        left, top = corner.tolist()
        least_score = max(PARAMS.min_score, PARAMS.min_score_share * peak_score)
        blocks = _BlockFill(self.window.grid_box, partial(self._read_block, rule, least_score))
        blocks.seed(mask, Box(top, left, top + mask.shape[0], left + mask.shape[1]), own=True)
        if not blocks.spread():
            return None
        self._outlines.append(outline := blocks.trace_outline())
        shapely.prepare(outline)
        return outline

    def _read_block(self, rule: MembershipRule, least_score: float, row: int, col: int) -> "_ChangedBlock":
        core = Box(row, col, row + _BLOCK_PX, col + _BLOCK_PX)
        box = core.grow(_BLOCK_OVERLAP_PX).intersect(self.window.grid_box)
        read, pair, scores = self._read_around(core)
        rows, cols = box.slices_in(read)
        change = self.window.change(pair.x[:, rows, cols], pair.y[:, rows, cols])
        along = np.tensordot(rule.direction, change, 1) - rule.direction @ rule.ground
        scores = scores.repeat(CELL, axis=0).repeat(CELL, axis=1)
        return _ChangedBlock(box, (along >= rule.threshold) & pair.valid[rows, cols], scores[rows, cols] - least_score)

    def _read_around(self, core: Box) -> tuple[Box, Pair, Array]:
        """A block with its halo, and the pair and the scores there."""
        box = core.grow(_SCORING_HALO_PX)
        pair = self.window.pair_in(box)
        if box.intersect(self.window.box) != box:
            return box, pair, np.nan_to_num(self._scorer(pair))
        rows, cols = (slice(part.start // CELL, part.stop // CELL) for part in box.slices_in(self.window.box))
        return box, pair, self._scores[rows, cols]


class _ChangedBlock:
    """The connected parts of what changed like the object, in one block and a rim that its neighbours share."""

    def __init__(self, box: Box, changed: Array, excess_score: Array) -> None:
        """`excess_score` is each pixel's score less the least that a part must have."""
        self.box, self.changed = box, changed
        count, self.parts = cv2.connectedComponents(dilate(changed, PARAMS.gap_px).view(np.uint8))
        self.anomalous = np.bincount(self.parts[changed], excess_score[changed], count) > 0
        self.taken = np.zeros(count, bool)

    @property
    def mask(self) -> Array:
        return self.taken.take(self.parts) & self.changed


class _BlockFill:
    """A flood fill from block to block. A block is read when the object first reaches it."""

    def __init__(self, grid_box: Box, block_at: Callable[[int, int], _ChangedBlock]) -> None:
        self._grid_box, self._block_at = grid_box, block_at
        self._blocks: dict[Box, _ChangedBlock] = {}
        self._opens = False  # onto ground that changed alike but scores low
        self._grew: dict[Box, None] = {}  # the blocks to spread from, as an ordered set
        self._own: list[tuple[Array, Box]] = []

    def _get_block(self, core: Box) -> _ChangedBlock | None:
        if core not in self._blocks and len(self._blocks) < _MAX_BLOCKS:
            self._blocks[core] = self._block_at(core.top, core.left)
        return self._blocks.get(core)

    def seed(self, mask: Array, box: Box, *, own: bool = False) -> None:
        """Take the parts that a mask touches. With `own`, the mask itself is part of the object."""
        if own:
            self._own.append((mask, box))
        for core in box.intersect(self._grid_box).split_into_squares(_BLOCK_PX):
            if not mask[core.intersect(box).slices_in(box)].any() or (block := self._get_block(core)) is None:
                continue
            shared = box.intersect(block.box)
            touched = mask[shared.slices_in(box)] & block.changed[shared.slices_in(block.box)]
            parts = block.parts[shared.slices_in(block.box)][touched]
            self._opens |= int(np.count_nonzero(~block.anomalous[parts])) >= PARAMS.opening_px
            parts = parts[block.anomalous[parts]]
            if not block.taken[parts].all():
                block.taken[parts] = True
                self._grew[core] = None

    def spread(self) -> bool:
        """Grow until no block has more to take. Returns whether the object has an edge all round."""
        while self._grew and not self._opens:
            core = next(iter(self._grew))
            del self._grew[core]
            self.seed(self._blocks[core].mask, self._blocks[core].box)
        return not self._opens

    def trace_outline(self) -> shapely.Geometry:
        masks = self._own + [(block.mask, block.box) for block in self._blocks.values()]
        edges = np.array([box for _, box in masks])
        whole = Box(*edges[:, :2].min(axis=0).tolist(), *edges[:, 2:].max(axis=0).tolist())
        mask = np.zeros(whole.shape, bool)
        for part, box in masks:
            mask[box.slices_in(whole)] |= part
        return trace_mask(mask, (whole.left, whole.top))

"""Following a clear object beyond the square around its peak, block by block, as along a road."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues.segments import Rule
from terrablink.change.cues.window import Window
from terrablink.change.morphology import grown
from terrablink.change.pair import CELL, Pair
from terrablink.change.polygons import polygon_of
from terrablink.imagery.grid import Box

_BLOCK_PX = 96
_MOST_BLOCKS = 256
"""2.4 megapixels. What is larger still shows on the overview, and is found there."""

_GAP_PX = 1
"""Pieces whose edges come within twice this are one object, so a road is followed past a tree."""

_RIM_PX = 2 * _GAP_PX + 1


_LEAST_SCORE, _LEAST_SCORE_SHARE = 1.5, 0.3
"""A piece's mean score must reach the first, and that share of the peak's. A field beside a new roof may have
changed just as the roof did, but so did all fields, and following it would spread through the landscape."""

_OPENING_PX = 100  # shared with such a piece. A road that fades shares fewer, and is kept as far as it came.
_SCORING_HALO_PX = 24


class Follower:
    """Follows the objects of one window."""

    def __init__(self, window: Window, scores: Array, scorer: Callable[[Pair], Array]) -> None:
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
        least_score = max(_LEAST_SCORE, _LEAST_SCORE_SHARE * peak_score)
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
        if core not in self._blocks and len(self._blocks) < _MOST_BLOCKS:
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

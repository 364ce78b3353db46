"""From a described box to its piece of the map, before small patches are removed."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.describing.description import Description
from terrablink.mapping.describing.scenery import Scenery
from terrablink.mapping.describing.smoothing import smooth
from terrablink.mapping.learner import Learner
from terrablink.mapping.lessons import Lessons
from terrablink.mapping.painting import UNPAINTED, Areas, small_findings
from terrablink.mapping.pieces import NOT_SEEN, SURE, Piece
from terrablink.mapping.snapping import snapped

_ROUGH_RIM_CELLS = 3


class Drawing:
    """Making one fits the lessons. After that any thread may use it."""

    def __init__(self, scenery: Scenery, lessons: Lessons) -> None:
        self._scenery, self._learner = scenery, Learner(scenery, lessons)
        self._forced, self._small_findings = Areas(lessons.forced), small_findings(lessons)
        self._snapping_px = scenery.prepare().tuning.snapping_px
        self._spots = np.array(lessons.spots, int).reshape(-1, 3)

    def draw(self, level: int, box: Box, described: Description, *, rough: bool = False) -> Piece:
        """A `rough` piece is worked out from a quarter of the cells."""
        cell_px = self._scenery.cell_px
        own = box.slices_in(described.cells.scaled(cell_px))
        group, sureness = self._rough_winners(box, described) if rough else self._exact_winners(box, described)
        piece = Piece(group, _repeated(described.first, cell_px, own), sureness)
        if level == 0:
            _paint(piece, self._small_findings.painted(box, 1))
            self._pin_spots(piece, box)
        _paint(piece, self.forced(level, box))
        seen = described.seen_px[own]
        if self._scenery.area_px is not None:
            seen = seen & self._scenery.wanted(level, box)
        if not (seen.all() if any(seen.strides) else seen[0, 0]):
            np.copyto(piece.group, NOT_SEEN, where=~seen)
        return piece

    def _exact_winners(self, box: Box, described: Description) -> tuple[Array, Array]:
        cell_px = self._scenery.cell_px
        own = box.slices_in(described.cells.scaled(cell_px))
        margins = snapped(self._learner.margins(described), described, self._snapping_px)
        by_pixel = [_enlarged(margin, cell_px, cv2.INTER_LINEAR)[own] for margin in margins]
        return _winners(by_pixel, self._learner.groups, box.shape)

    def _rough_winners(self, box: Box, described: Description) -> tuple[Array, Array]:
        """They are found by cell, and not by pixel. A blur of the same width stands in for snapping."""
        cell_px, wide_px = self._scenery.cell_px, 2 * self._scenery.cell_px
        thinned = described.thinned(Box(*(edge // wide_px for edge in box)).grown(_ROUGH_RIM_CELLS))
        sigma = self._snapping_px / thinned.cell_px
        by_cell = [_unthinned(smooth(margin, sigma)) for margin in self._learner.margins(thinned)]
        group, sureness = _winners(by_cell, self._learner.groups, thinned.cells.scaled(2).shape)
        own = box.slices_in(thinned.cells.scaled(wide_px))
        return _repeated(group, cell_px, own), _repeated(sureness, cell_px, own)

    def forced(self, level: int, box: Box) -> Array | None:
        return self._forced.painted(box, 2**level)

    def _pin_spots(self, piece: Piece, box: Box) -> None:
        """A taught pixel is what it was said to be, even where smoothing would outvote it."""
        for row, col, group in self._spots_within(box):
            piece.group[row - box.top, col - box.left] = group
            piece.sureness[row - box.top, col - box.left] = SURE

    def _spots_within(self, box: Box) -> list[list[int]]:
        places = self._spots[:, :2]
        return self._spots[((places >= box[:2]) & (places < box[2:])).all(axis=1)].tolist()


def _paint(piece: Piece, groups: Array | None) -> None:
    if groups is not None:
        np.copyto(piece.group, groups, where=groups != UNPAINTED)
        np.copyto(piece.sureness, SURE, where=groups != UNPAINTED)


def _enlarged(plane: Array, factor: int, interpolation: int) -> Array:
    return plane if factor == 1 else cv2.resize(plane, None, fx=factor, fy=factor, interpolation=interpolation)


def _unthinned(plane: Array) -> Array:
    """Twice the size. Each value goes to the upper left of its four, whence it came, and the rest lie between."""
    halves = np.array([0.5, 0.5], np.float32)
    return cv2.sepFilter2D(_enlarged(plane, 2, cv2.INTER_NEAREST), -1, halves, halves, anchor=(0, 0))


def _repeated(by_cell: Array, cell_px: int, own: tuple[slice, slice]) -> Array:
    if not any(by_cell.strides):
        return np.full([axis.stop - axis.start for axis in own], by_cell[0, 0])
    return _enlarged(by_cell, cell_px, cv2.INTER_NEAREST)[own].copy()


def _winners(margins: list[Array], groups: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The group of the highest margin, and its lead. Being in no group has a margin of 0."""
    if not margins:
        return np.zeros(shape, np.uint8), np.full(shape, SURE, np.uint8)
    winner = (margins[0] > 0).view(np.uint8) * groups[0]
    if len(margins) == 1:
        return winner, cv2.convertScaleAbs(margins[0], alpha=SURE)
    zero = np.zeros(shape, np.float32)
    best, second = np.maximum(margins[0], zero), np.minimum(margins[0], zero)
    for margin, group in zip(margins[1:], groups[1:], strict=True):
        np.copyto(winner, group, where=margin > best)
        np.maximum(second, np.minimum(margin, best), out=second)
        np.maximum(best, margin, out=best)
    return winner, cv2.convertScaleAbs(best - second, alpha=SURE)

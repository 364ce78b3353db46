"""Fitting a detector to a pair of dates, and scoring windows of them on one scale."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore, Term, View
from terrablink.change.pair import Pair, Radiometry
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import CELL
from terrablink.imagery.pixels import block_mean

_FIT_CELLS = 160_000
_MIN_SPREAD = 1e-3
_NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class Scorer(Protocol):
    def __call__(self, pair: Pair) -> Array:
        """A score for each cell: about 0 on ordinary ground."""


@dataclass(frozen=True)
class _FittedView:
    """A view's score, and the numbers that standardise it."""

    view: View
    score: PixelScore
    origin: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    def pooled(self, scores: Array, cells: tuple[int, int]) -> Array:
        return blur(_by_cell(scores, cells), self.view.pooling_cells)

    def tamed(self, pooled: Array) -> Array:
        if not self.view.rooted:
            return pooled
        excess = pooled - np.float32(self.origin)
        return np.sqrt(excess * (excess > 0))

    def standardised_on(self, pooled_sample: Array) -> "_FittedView":
        rooted_at_median = replace(self, origin=float(np.median(pooled_sample)))
        tamed = rooted_at_median.tamed(pooled_sample)
        return replace(rooted_at_median, centre=float(np.median(tamed)), spread=max(float(tamed.std()), _MIN_SPREAD))


def _cells_of(pair: Pair) -> tuple[int, int]:
    return pair.valid.shape[0] // CELL, pair.valid.shape[1] // CELL


def _by_cell(scores: Array, cells: tuple[int, int]) -> Array:
    return scores if scores.shape == cells else block_mean(scores, CELL)


def locally_adjusted(score: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """The local co-registration adjustment, for (planes, rows, columns) images.

    Take the least score over one-pixel offsets of x, the same for y, and keep the larger of the
    two. One direction alone would explain away a small object by its neighbours.
    """
    by_x = score(x, y)
    by_y = by_x.copy()
    for offset in _NEIGHBOURS:
        np.minimum(by_x, score(np.roll(x, offset, (1, 2)), y), out=by_x)
        np.minimum(by_y, score(x, np.roll(y, offset, (1, 2))), out=by_y)
    return np.maximum(by_x, by_y)


@dataclass(frozen=True)
class FittedDetector:
    """Scores in standard deviations above the pair's median, so that pairs compare."""

    detector: Detector
    dates: tuple[Radiometry, Radiometry]
    local_adjustment: bool
    views: tuple[_FittedView, ...] = ()
    mostly_equal: bool = False

    def __call__(self, pair: Pair) -> Array:
        if self.local_adjustment or self.detector.in_one_pass is None:
            return self.combined(pair, self.pooled(pair))
        terms = [Term(fitted.score, self._gain(fitted), fitted.centre, fitted.origin) for fitted in self.views]
        return self._where_unequal(pair, self.detector.in_one_pass(pair.x, pair.y, self.dates, terms))

    def planes(self, pair: Pair) -> list[Array]:
        return self.detector.planes(pair.x, pair.y, self.dates)

    def pooled(self, pair: Pair, planes: list[Array] | None = None) -> list[Array]:
        """Each view's score by cell. `planes` spares making them again."""
        cells = _cells_of(pair)
        if self.local_adjustment:
            return self._adjusted(pair, cells)
        return self._pooled(planes or self.planes(pair), cells)

    def _pooled(self, planes: list[Array], cells: tuple[int, int]) -> list[Array]:
        return [view.pooled(view.score(own), cells) for view, own in zip(self.views, planes, strict=True)]

    def _adjusted(self, pair: Pair, cells: tuple[int, int]) -> list[Array]:
        """A lone view is adjusted at its own resolution; several, once they are all on cells."""

        def lone_view(x: Array, y: Array) -> Array:
            return self.views[0].score(self.detector.planes(x, y, self.dates)[0])

        def all_views(x: Array, y: Array) -> Array:
            return np.stack(self._pooled(self.detector.planes(x, y, self.dates), cells))

        if len(self.views) == 1:
            return [self.views[0].pooled(locally_adjusted(lone_view, pair.x, pair.y), cells)]
        return list(locally_adjusted(all_views, pair.x, pair.y))

    def combined(self, pair: Pair, pooled: Sequence[Array]) -> Array:
        """The weighted mean of the views' standardised scores."""
        score = np.zeros_like(pooled[0])
        for fitted, plane in zip(self.views, pooled, strict=True):
            gain = self._gain(fitted)
            cv2.addWeighted(score, 1, fitted.tamed(plane), gain, -fitted.centre * gain, dst=score)
        return self._where_unequal(pair, score)

    def _gain(self, fitted: _FittedView) -> float:
        return fitted.view.weight / sum(other.view.weight for other in self.views) / fitted.spread

    def _where_unequal(self, pair: Pair, score: Array) -> Array:
        if self.mostly_equal:
            # The ratio ranks even equal pixels, by how common they are. They are no change.
            differs = block_mean((pair.x != pair.y).any(axis=0).astype(np.float32), CELL) > 0
            score *= cv2.dilate(differs.view(np.uint8), np.ones((3, 3), np.uint8))
        return score


class _Picks:
    """Evenly many of the usable cells of each sample window."""

    def __init__(self, usable: Sequence[Array]) -> None:
        step = 1 + sum(map(np.count_nonzero, usable)) // _FIT_CELLS
        self._cells = [np.flatnonzero(cells)[:: step | 1] for cells in usable]  # an odd step does not line up with rows
        self._shapes = [cells.shape for cells in usable]

    def of(self, planes: Sequence[Array]) -> Array:
        """(..., pixels) from each window's planes, which are by cell or by pixel."""
        picked = []
        for plane, at, shape in zip(planes, self._cells, self._shapes, strict=True):
            if plane.shape[-2:] != shape:
                rows, cols = np.divmod(at, shape[1])
                corners = CELL * (rows * plane.shape[-1] + cols)
                at = np.concatenate([corners + along * (plane.shape[-1] + 1) for along in range(CELL)])
            picked.append(plane.reshape(*plane.shape[:-2], -1).take(at, axis=-1))
        return np.concatenate(picked, axis=-1)


def _mostly_equal(windows: Sequence[Pair]) -> bool:
    """As where one image is an edited copy of the other."""
    if windows[0].x.shape != windows[0].y.shape:
        return False
    shares = [(pair.x[:, ::4, ::4] == pair.y[:, ::4, ::4]).all(axis=0).mean() for pair in windows]
    return bool(np.mean(shares) > 0.5)


def fit_detector(
    blank: FittedDetector, windows: Sequence[Pair], usable: Sequence[Array], pool: Executor
) -> tuple[FittedDetector, list[Array]]:
    """Fit on the `usable` cells of sample windows, and score those windows."""
    planes, picks = list(pool.map(blank.planes, windows)), _Picks(usable)

    def fitted_view(view: View, its_planes: Sequence[Array]) -> _FittedView:
        return _FittedView(view, view.fit(picks.of(its_planes), 1 if view.one_plane else len(windows[0].x)))

    def standardised_view(view: _FittedView, its_scores: Sequence[Array]) -> _FittedView:
        return view.standardised_on(picks.of(its_scores))

    views = list(pool.map(fitted_view, blank.detector.views, zip(*planes, strict=True)))
    pooled = list(pool.map(replace(blank, views=tuple(views)).pooled, windows, planes))
    standardised = pool.map(standardised_view, views, zip(*pooled, strict=True))
    fitted = replace(blank, views=tuple(standardised), mostly_equal=_mostly_equal(windows))
    return fitted, list(pool.map(fitted.combined, windows, pooled))

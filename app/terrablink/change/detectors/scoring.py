"""Fitting a detector to a pair of dates, and scoring windows of them on one scale.

Each view's scores are averaged by cell, pooled by a small blur, and standardised on a sample of the scene. The
detector's score is their weighted mean.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.detectors.detector import Detector, PixelScore, View
from terrablink.change.pair import Pair, Radiometry
from terrablink.imagery.filters import blur, dilate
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
    """A rooted view counts by the root of its excess over this."""
    centre: float = 0.0
    spread: float = 1.0

    def pool(self, scores: Array, cells: tuple[int, int]) -> Array:
        """Scores by pixel or by cell, as blurred scores by cell."""
        by_cell = scores if scores.shape == cells else block_mean(scores, CELL)
        return blur(by_cell, self.view.pooling_cells)

    def compress(self, pooled: Array) -> Array:
        if not self.view.rooted:
            return pooled
        excess = pooled - np.float32(self.origin)
        return np.sqrt(excess.clip(0, np.inf, out=excess), out=excess)

    def standardise_on(self, pooled_sample: Array) -> "_FittedView":
        rooted_at_median = replace(self, origin=float(np.median(pooled_sample)))
        sample = rooted_at_median.compress(pooled_sample)
        return replace(rooted_at_median, centre=float(np.median(sample)), spread=max(float(sample.std()), _MIN_SPREAD))


@dataclass(frozen=True)
class FittedDetector:
    """Scores in standard deviations above the pair's median, so that pairs compare. `fit_detector` fills it in."""

    detector: Detector
    dates: tuple[Radiometry, Radiometry]
    local_adjustment: bool
    views: tuple[_FittedView, ...] = ()
    mostly_equal: bool = False
    """Whether one image is an edited copy of the other."""

    def __call__(self, pair: Pair) -> Array:
        return self.combine_views(pair, self.score_views(pair))

    def score_views(self, pair: Pair, planes: Iterable[Array] | None = None) -> list[Array]:
        """Each view's pooled score by cell. `planes` spares making the views again."""
        cells = pair.valid.shape[0] // CELL, pair.valid.shape[1] // CELL
        if self.local_adjustment:
            return self._score_adjusted(pair, cells)
        return self._score_planes(planes or self.detector.planes(pair.x, pair.y, self.dates), cells)

    def combine_views(self, pair: Pair, pooled: Sequence[Array]) -> Array:
        """The weighted mean of the views' standardised scores."""
        score, total_weight = np.zeros_like(pooled[0]), sum(fitted.view.weight for fitted in self.views)
        for fitted, plane in zip(self.views, pooled, strict=True):
            gain = fitted.view.weight / total_weight / fitted.spread
            cv2.addWeighted(score, 1, fitted.compress(plane), gain, -fitted.centre * gain, dst=score)
        if self.mostly_equal:
            # The ratio ranks even equal pixels, by how common they are. They are no change.
            differs = block_mean((pair.x != pair.y).any(axis=0).astype(np.float32), CELL) > 0
            score *= dilate(differs, 1)
        return score

    def _score_planes(self, planes: Iterable[Array], cells: tuple[int, int]) -> list[Array]:
        return [view.pool(view.score(own), cells) for view, own in zip(self.views, planes, strict=True)]

    def _score_adjusted(self, pair: Pair, cells: tuple[int, int]) -> list[Array]:
        """A lone view is adjusted at its own resolution; several, once they are all on cells."""

        def score_lone_view(x: Array, y: Array) -> Array:
            (planes,) = self.detector.planes(x, y, self.dates)
            return self.views[0].score(planes)

        def score_all_views(x: Array, y: Array) -> Array:
            return np.stack(self._score_planes(self.detector.planes(x, y, self.dates), cells))

        if len(self.views) == 1:
            return [self.views[0].pool(adjust_locally(score_lone_view, pair.x, pair.y), cells)]
        return list(adjust_locally(score_all_views, pair.x, pair.y))


def adjust_locally(score: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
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


def fit_detector(
    blank: FittedDetector, windows: Sequence[Pair], usable: Sequence[Array], pool: Executor
) -> tuple[FittedDetector, list[Array]]:
    """Fit on the `usable` cells of sample windows. Also returns the scores of those windows."""
    sample = _CellSample(usable)

    def make_planes(pair: Pair) -> list[Array]:
        return list(blank.detector.planes(pair.x, pair.y, blank.dates))

    def fit_view(view: View, its_planes: Sequence[Array]) -> _FittedView:
        return _FittedView(view, view.fit(sample.take(its_planes), 1 if view.one_plane else len(windows[0].x)))

    def standardise_view(view: _FittedView, its_scores: Sequence[Array]) -> _FittedView:
        return view.standardise_on(sample.take(its_scores))

    planes = list(pool.map(make_planes, windows))
    views = tuple(pool.map(fit_view, blank.detector.views, zip(*planes, strict=True)))
    pooled = list(pool.map(replace(blank, views=views).score_views, windows, planes))
    views = tuple(pool.map(standardise_view, views, zip(*pooled, strict=True)))
    fitted = replace(blank, views=views, mostly_equal=_are_mostly_equal(windows))
    return fitted, list(pool.map(fitted.combine_views, windows, pooled))


class _CellSample:
    """Every n-th usable cell of some windows."""

    def __init__(self, usable: Sequence[Array]) -> None:
        step = 1 + sum(map(np.count_nonzero, usable)) // _FIT_CELLS
        self._cells = [np.flatnonzero(cells)[:: step | 1] for cells in usable]  # an odd step does not line up with rows
        self._shapes = [cells.shape for cells in usable]

    def take(self, planes: Sequence[Array]) -> Array:
        """(..., samples) from each window's planes. Planes by pixel give the pixels on each cell's diagonal."""
        picked = []
        for plane, at, shape in zip(planes, self._cells, self._shapes, strict=True):
            if plane.shape[-2:] != shape:
                rows, cols = np.divmod(at, shape[1])
                corners = CELL * (rows * plane.shape[-1] + cols)
                at = np.concatenate([corners + along * (plane.shape[-1] + 1) for along in range(CELL)])
            picked.append(plane.reshape(*plane.shape[:-2], -1).take(at, axis=-1))
        return np.concatenate(picked, axis=-1)


def _are_mostly_equal(windows: Sequence[Pair]) -> bool:
    if windows[0].x.shape != windows[0].y.shape:
        return False
    shares = [(pair.x[:, ::4, ::4] == pair.y[:, ::4, ::4]).all(axis=0).mean() for pair in windows]
    return bool(np.mean(shares) > 0.5)

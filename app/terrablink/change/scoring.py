"""Fitting a method to a pair of dates, and scoring windows of them on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change import views
from terrablink.change.detectors import DETECTORS, locally_adjusted
from terrablink.change.pair import CELL, Pair, Radiometry, blur
from terrablink.imagery.pixels import block_mean

DEFAULT_METHOD = "multiview"
METHODS = (DEFAULT_METHOD, *DETECTORS)

_FIT_PIXELS = 160_000
_PLAIN = views.Recipe(None, 0.75, 1.0)


class Scorer(Protocol):
    def __call__(self, pair: Pair) -> Array:
        """A score for each cell: about 0 on ordinary ground."""


@dataclass(frozen=True)
class _Term:
    """One view's score, pooled and standardised."""

    name: str
    ratio: Callable[[Array], Array]
    recipe: views.Recipe
    rooted: bool
    origin: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    def pooled(self, ratio: Array, cells: tuple[int, ...]) -> Array:
        return blur(ratio if ratio.shape == cells else block_mean(ratio, CELL), self.recipe.pooling_cells)

    def tamed(self, pooled: Array) -> Array:
        """A Gaussian ratio grows with the square of a change, and would drown the other views."""
        return np.sqrt(np.maximum(pooled - np.float32(self.origin), 0)) if self.rooted else pooled


@dataclass(frozen=True)
class RatioScorer:
    """Scores in standard deviations above the pair's median, so that pairs compare."""

    dates: tuple[Radiometry, Radiometry]
    method: str
    local_adjustment: bool
    terms: tuple[_Term, ...] = ()
    mostly_equal: bool = False

    def views(self, x: Array, y: Array) -> dict[str, Array]:
        return views.views_of(x, y, self.dates) if self.method == DEFAULT_METHOD else {"": np.r_[x, y]}

    def pooled(self, pair: Pair, seen: dict[str, Array] | None = None) -> list[Array]:
        cells = pair.valid.shape[0] // CELL, pair.valid.shape[1] // CELL

        def each(x: Array, y: Array, seen: dict[str, Array] | None = None) -> list[Array]:
            seen = seen or self.views(x, y)
            return [term.pooled(term.ratio(seen[term.name]), cells) for term in self.terms]

        if not self.local_adjustment:
            return each(pair.x, pair.y, seen)
        if self.method == DEFAULT_METHOD:
            return list(locally_adjusted(lambda x, y: np.stack(each(x, y)), pair.x, pair.y))
        (term,) = self.terms
        return [term.pooled(locally_adjusted(lambda x, y: term.ratio(np.r_[x, y]), pair.x, pair.y), cells)]

    def combined(self, pair: Pair, pooled: Sequence[Array]) -> Array:
        score, total = np.zeros_like(pooled[0]), sum(term.recipe.weight for term in self.terms)
        for term, plane in zip(self.terms, pooled, strict=True):
            gain = term.recipe.weight / total / term.spread
            cv2.addWeighted(score, 1, term.tamed(plane), gain, -term.centre * gain, dst=score)
        if self.mostly_equal:
            # The ratio ranks even equal pixels, by how common they are. They are no change.
            differs = block_mean((pair.x != pair.y).any(axis=0).astype(np.float32), CELL) > 0
            score *= cv2.dilate(differs.view(np.uint8), np.ones((3, 3), np.uint8))
        return score

    def __call__(self, pair: Pair) -> Array:
        return self.combined(pair, self.pooled(pair))


def _samples(planes: Sequence[Array], usable: Sequence[Array]) -> Array:
    """(..., pixels): evenly many usable pixels of each window's planes, at cell or full resolution."""
    step, picked = 1 + sum(int(cells.sum()) for cells in usable) // _FIT_PIXELS, []
    for plane, cells in zip(planes, usable, strict=True):
        at = np.flatnonzero(cells)[:: step | 1]
        if plane.shape[-2:] == cells.shape:
            picked.append(plane.reshape(*plane.shape[:-2], -1).take(at, axis=-1))
        else:
            rows, cols = np.divmod(at, cells.shape[1])
            picked += [plane[..., rows * CELL + corner, cols * CELL + corner] for corner in range(CELL)]
    return np.concatenate(picked, axis=-1)


def fit_scorer(
    scorer: RatioScorer, windows: Sequence[Pair], usable: Sequence[Array], each: Callable[..., list[Array]]
) -> tuple[RatioScorer, list[Array]]:
    """Fit on the `usable` cells of sample windows, and score those windows. `each` maps in parallel."""
    seen: list = each(lambda pair: scorer.views(pair.x, pair.y), windows)  # type: ignore[type-arg]
    x_planes, terms = len(windows[0].x), []
    for name in seen[0]:
        samples = _samples([window[name] for window in seen], usable)
        if name:
            recipe = views.RECIPES[name]
            terms.append(_Term(name, views.fit_ratio(name, samples, x_planes), recipe, recipe.nu is None))
        else:
            terms.append(_Term(name, DETECTORS[scorer.method](samples, x_planes), _PLAIN, rooted=False))
    scorer = replace(scorer, terms=tuple(terms))
    pooled: list = each(scorer.pooled, windows, seen)  # type: ignore[type-arg]
    for i, term in enumerate(terms):
        values = _samples([window[i] for window in pooled], usable)
        term = replace(term, origin=float(np.median(values)))
        values = term.tamed(values)
        terms[i] = replace(term, centre=float(np.median(values)), spread=max(float(values.std()), 1e-3))
    equal = (
        windows[0].x.shape == windows[0].y.shape
        and np.mean([(pair.x[:, ::4, ::4] == pair.y[:, ::4, ::4]).all(axis=0).mean() for pair in windows]) > 0.5
    )
    scorer = replace(scorer, terms=tuple(terms), mostly_equal=bool(equal))
    return scorer, each(scorer.combined, windows, pooled)

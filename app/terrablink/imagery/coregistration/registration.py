"""Measuring how far one date lies from another. docs/alignment.md describes the steps."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration import local_warp, wide_search
from terrablink.imagery.coregistration.tie_points import (
    NO_TIES,
    PATCH_PX,
    PATCH_REACH_PX,
    REACH_PX,
    DatePair,
    KnownEdges,
    MatchWindow,
    TiePoints,
    fit_shift,
)
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift, across

_TRIES_PER_STRATUM = 2
_MIN_MATCHED_SHARE = 0.25
_MAX_SCATTER_PX = 1.5
_PATCHED_WINDOWS = 9  # enough to see a warp in, and few enough to cost a large scene nothing
_MAX_REFINEMENTS = 3
_SETTLED_PX = 0.2
_MIN_PATCHES = 3
_PLANE_TERMS = 3
_EXPLAINED_PX = 1.0
_MIN_EXPLAINED_SHARE = 0.8
_WORTHWHILE_AGREEMENT = 1.05  # times that of the simpler shift
_NEARLY_AS_CLEAR = 0.7


class _Sample(NamedTuple):
    """The sample windows that show ground on both dates, under one guess, and the ties of those that match."""

    windows: list[MatchWindow]
    ties: list[TiePoints]
    """For each window, its one tie or none."""

    @property
    def matched_share(self) -> float:
        return sum(tie.size for tie in self.ties) / max(len(self.windows), 1)


def measure_shift(
    stack: Stack,
    reference: AcquisitionBands,
    other: AcquisitionBands,
    pool: ThreadPoolExecutor,
    known: KnownEdges | None = None,
) -> Shift:
    """The shift of `other`: the simplest that the ground calls for, or none if the ground does not show it."""
    fixed = replace(reference.acquisition, shift=replace(reference.acquisition.shift, nudge_px=(0.0, 0.0)))
    found = _measure(DatePair(stack, AcquisitionBands(fixed, reference.bands), other, pool, known or KnownEdges()))
    return replace(found or Shift("unmeasurable"), nudge_px=other.acquisition.shift.nudge_px)


def choose_reference(clear_shares: Sequence[float]) -> int:
    """The first acquisition that is nearly as clear as the clearest."""
    return next(i for i, share in enumerate(clear_shares) if share >= _NEARLY_AS_CLEAR * max(clear_shares))


def _measure(pair: DatePair) -> Shift | None:
    sample = _sample(pair, Shift())
    plain = _by_whole_windows(pair, sample)
    if plain and sample.matched_share >= _MIN_MATCHED_SHARE:
        if _holds_within_windows(pair, sample, plain):
            return plain
        if (refined := _refined(pair, plain, pair.grid.box)) and _lines_up(pair, refined):
            return _better(pair, plain, refined)
    for rough in wide_search.search(pair):
        if (refined := _refined(pair, rough.shift, rough.region)) and _lines_up(pair, refined):
            return _better(pair, plain, refined) if plain else refined
    return plain


def _sample(pair: DatePair, guess: Shift) -> _Sample:
    def best_of(boxes: list[Box]) -> tuple[MatchWindow, TiePoints] | None:
        found = None
        for window in filter(None, (pair.window(box, guess) for box in boxes[:_TRIES_PER_STRATUM])):
            found = window, window.whole_tie()
            if found[1].size:
                break
        return found

    found = list(filter(None, pair.pool.map(best_of, scene_sample.strata(pair.grid.box, pair.most_bands))))
    return _Sample([window for window, _ in found], [tie for _, tie in found])


def _by_whole_windows(pair: DatePair, sample: _Sample) -> Shift | None:
    """None if no window matches, or they disagree."""
    if not sample.matched_share:
        return None
    shift, scatter_px = fit_shift(TiePoints.joined(sample.ties), pair.grid)
    return shift if scatter_px <= _MAX_SCATTER_PX else None


def _holds_within_windows(pair: DatePair, sample: _Sample, shift: Shift) -> bool:
    """Whether small patches agree with the shift that whole windows gave. The windows were read unshifted."""

    def patch_ties(window: MatchWindow) -> TiePoints:
        expected_px = shift.at(*across(pair.grid, *window.box.middle_px))
        slack_px = REACH_PX - PATCH_REACH_PX
        return window.patch_ties(window.box.cells(PATCH_PX), expected_px.clip(-slack_px, slack_px).astype(int).tolist())

    spread = sample.windows[:: -(-len(sample.windows) // _PATCHED_WINDOWS)]
    return not local_warp.is_bent(TiePoints.joined(pair.pool.map(patch_ties, spread)), shift, pair.grid)


def _refined(pair: DatePair, guess: Shift, region: Box) -> Shift | None:
    """From a guess that is good to a few pixels in `region`, the shift of the whole scene."""
    shift, ties = guess, NO_TIES
    for area in _widening(region, pair.grid.box):
        for _ in range(_MAX_REFINEMENTS):
            if (ties := _patch_ties(pair, shift, area)).size < _MIN_PATCHES:
                return None
            earlier, shift = shift, fit_shift(ties, pair.grid).shift
            if abs(ties.misses_px(earlier, pair.grid) - ties.misses_px(shift, pair.grid)).max() < _SETTLED_PX:
                break
    # On a small scene, a quadratic is often what a fit has made of one wave.
    wavy = len(shift.terms) > _PLANE_TERMS and not local_warp.is_large(pair.grid)
    if wavy or local_warp.is_bent(ties, shift, pair.grid):
        warped = local_warp.warped(pair, shift)
        if _explains_patches(pair, warped):
            return _better(pair, shift, warped)
    return shift


def _explains_patches(pair: DatePair, shift: Shift) -> bool:
    """It does not if the dates differ by steps, as with tall things seen from two sides, and not smoothly."""
    distances_px = _patch_ties(pair, shift, pair.grid.box).distances_px(shift, pair.grid)
    return len(distances_px) > 0 and bool(np.mean(distances_px <= _EXPLAINED_PX) > _MIN_EXPLAINED_SHARE)


def _widening(region: Box, scene: Box) -> list[Box]:
    """Areas up to the whole scene, each small enough for a fit in the one before to reach across it."""
    areas = [region]
    while areas[-1] != scene:
        areas.append(areas[-1].grown(2 * max(areas[-1].shape)).within(scene))
    return areas


def _patch_ties(pair: DatePair, guess: Shift, area: Box) -> TiePoints:
    def ties_in(box: Box) -> TiePoints | None:
        window = pair.window(box, guess)
        return window.patch_ties(box.cells(PATCH_PX)) if window else None

    return TiePoints.joined(scene_sample.gather(_strata_of(area, pair.most_bands), ties_in, pair.pool))


def _strata_of(area: Box, bands: int) -> list[list[Box]]:
    strata = scene_sample.strata(Box(0, 0, *area.shape), bands)
    return [[box.moved(area.left, area.top) for box in boxes] for boxes in strata]


def _lines_up(pair: DatePair, shift: Shift) -> bool:
    """Whether whole windows, held to the standard of a lone match, confirm a shift that patches gave."""
    ties = TiePoints.joined(_sample(pair, shift).ties)
    return ties.size > 0 and bool(np.median(ties.distances_px(shift, pair.grid)) <= _MAX_SCATTER_PX)


def _better(pair: DatePair, simple: Shift, elaborate: Shift) -> Shift:
    """The elaborate shift, if it lines the dates up clearly better."""

    def agreement(shift: Shift) -> float:
        def in_window(box: Box) -> float | None:
            window = pair.window(box, shift)
            return window.agreement() if window else None

        return sum(scene_sample.gather(scene_sample.strata(pair.grid.box, pair.most_bands), in_window, pair.pool))

    return elaborate if agreement(elaborate) > _WORTHWHILE_AGREEMENT * agreement(simple) else simple

"""Measuring how far one date lies from another. The package's docstring describes the steps."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration import local_warp, wide_search
from terrablink.imagery.coregistration.params import PARAMS
from terrablink.imagery.coregistration.tie_points import (
    NO_TIE_POINTS,
    DatePair,
    EdgeCache,
    MatchWindow,
    TiePoints,
    fit_shift,
)
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift, normalise_position

_TRIES_PER_STRATUM = 2
_PATCHED_WINDOWS = 9  # enough to see a warp in, and few enough to cost a large scene nothing
_MAX_REFINEMENTS = 3
_PLANE_TERMS = 3


class _WindowMatches(NamedTuple):
    """The sample windows that show ground on both dates, under one guess, and the tie points of those that match."""

    windows: list[MatchWindow]
    ties: list[TiePoints]
    """For each window, its one tie point or none."""

    @property
    def matched_share(self) -> float:
        return sum(tie.size for tie in self.ties) / max(len(self.windows), 1)


def measure_shift(
    stack: Stack,
    reference: AcquisitionBands,
    other: AcquisitionBands,
    pool: ThreadPoolExecutor,
    known: EdgeCache | None = None,
) -> Shift:
    """The shift of `other`: the simplest that the ground calls for, or none if the ground does not show it.

    The user's nudges play no part in the measurement, and that of `other` is kept.
    """
    fixed = replace(reference.acquisition, shift=replace(reference.acquisition.shift, nudge_px=(0.0, 0.0)))
    pair = DatePair(stack, AcquisitionBands(fixed, reference.bands), other, pool, known or EdgeCache())
    found = _measure(pair)
    return replace(found or Shift("unmeasurable"), nudge_px=other.acquisition.shift.nudge_px)


def _measure(pair: DatePair) -> Shift | None:
    matches = _match_windows(pair, Shift())
    by_windows = _fit_windows(pair, matches)
    if by_windows and matches.matched_share >= PARAMS.min_matched_share:
        if _holds_within_windows(pair, matches, by_windows):
            return by_windows
        if (refined := _refine(pair, by_windows, pair.grid.box)) and _is_confirmed(pair, refined):
            return _choose_shift(pair, by_windows, refined)
    for rough in wide_search.search(pair):
        if (refined := _refine(pair, rough.shift, rough.region)) and _is_confirmed(pair, refined):
            return _choose_shift(pair, by_windows, refined) if by_windows else refined
    return by_windows


def _match_windows(pair: DatePair, guess: Shift) -> _WindowMatches:
    def match_first(boxes: list[Box]) -> tuple[MatchWindow, TiePoints] | None:
        found = None
        for window in filter(None, (pair.read_window(box, guess) for box in boxes[:_TRIES_PER_STRATUM])):
            found = window, window.match_whole()
            if found[1].size:
                break
        return found

    found = list(filter(None, pair.pool.map(match_first, scene_sample.stratify(pair.grid.box, pair.max_bands))))
    return _WindowMatches([window for window, _ in found], [tie for _, tie in found])


def _fit_windows(pair: DatePair, matches: _WindowMatches) -> Shift | None:
    """The shift that fits the whole windows. None if no window matches, or they disagree."""
    if not matches.matched_share:
        return None
    shift, scatter_px = fit_shift(TiePoints.concatenate(matches.ties), pair.grid)
    return shift if scatter_px <= PARAMS.max_scatter_px else None


def _holds_within_windows(pair: DatePair, matches: _WindowMatches, shift: Shift) -> bool:
    """Whether small patches agree with the shift that whole windows gave. The windows were read unshifted."""

    def match_patches(window: MatchWindow) -> TiePoints:
        expected_px = shift.at(*normalise_position(pair.grid, *window.box.middle_px))
        slack_px = PARAMS.window_reach_px - PARAMS.patch_reach_px
        around_px = expected_px.clip(-slack_px, slack_px).astype(int).tolist()
        return window.match_patches(window.box.split_into_squares(PARAMS.patch_px), around_px)

    some_windows = matches.windows[:: math.ceil(len(matches.windows) / _PATCHED_WINDOWS)]
    ties = TiePoints.concatenate(pair.pool.map(match_patches, some_windows))
    return not local_warp.is_warped(ties, shift, pair.grid)


def _refine(pair: DatePair, guess: Shift, region: Box) -> Shift | None:
    """From a guess that is good to a few pixels in `region`, the shift of the whole scene."""
    shift, ties = guess, NO_TIE_POINTS
    for area in _widen_to_scene(region, pair.grid.box):
        for _ in range(_MAX_REFINEMENTS):
            if (ties := _match_patches_in(pair, shift, area)).size < PARAMS.min_patches:
                return None
            earlier, shift = shift, fit_shift(ties, pair.grid).shift
            moved_px = ties.residuals_px(earlier, pair.grid) - ties.residuals_px(shift, pair.grid)
            if abs(moved_px).max() < PARAMS.converged_px:
                break
    # On a small scene, a quadratic is often what a fit has made of one wave.
    wavy = len(shift.terms) > _PLANE_TERMS and not local_warp.is_large(pair.grid)
    if wavy or local_warp.is_warped(ties, shift, pair.grid):
        warped = local_warp.add_warp(pair, shift)
        if _explains_patches(pair, warped):
            return _choose_shift(pair, shift, warped)
    return shift


def _explains_patches(pair: DatePair, shift: Shift) -> bool:
    """Whether most patches agree with a warp. They do not where the dates differ by steps, as with tall buildings."""
    distances_px = _match_patches_in(pair, shift, pair.grid.box).distances_px(shift, pair.grid)
    return len(distances_px) > 0 and bool(np.mean(distances_px <= PARAMS.explained_px) > PARAMS.min_explained_share)


def _widen_to_scene(region: Box, scene: Box) -> list[Box]:
    """Areas up to the whole scene, each small enough for a fit in the one before to reach across it."""
    areas = [region]
    while areas[-1] != scene:
        areas.append(areas[-1].grow(2 * max(areas[-1].shape)).intersect(scene))
    return areas


def _match_patches_in(pair: DatePair, guess: Shift, area: Box) -> TiePoints:
    def ties_in(box: Box) -> TiePoints | None:
        window = pair.read_window(box, guess)
        return window.match_patches(box.split_into_squares(PARAMS.patch_px)) if window else None

    return TiePoints.concatenate(scene_sample.read_sample(_stratify(area, pair.max_bands), ties_in, pair.pool))


def _stratify(area: Box, bands: int) -> list[list[Box]]:
    strata = scene_sample.stratify(Box(0, 0, *area.shape), bands)
    return [[box.move(area.left, area.top) for box in boxes] for boxes in strata]


def _is_confirmed(pair: DatePair, shift: Shift) -> bool:
    """Whether whole windows, by their stricter criteria, confirm a shift that patches gave."""
    ties = TiePoints.concatenate(_match_windows(pair, shift).ties)
    return ties.size > 0 and bool(np.median(ties.distances_px(shift, pair.grid)) <= PARAMS.max_scatter_px)


def _choose_shift(pair: DatePair, simple: Shift, elaborate: Shift) -> Shift:
    """The elaborate shift if it lines the dates up clearly better, and otherwise the simple one."""

    def agreement(shift: Shift) -> float:
        def in_window(box: Box) -> float | None:
            window = pair.read_window(box, shift)
            return window.measure_agreement() if window else None

        return sum(scene_sample.read_sample(scene_sample.stratify(pair.grid.box, pair.max_bands), in_window, pair.pool))

    return elaborate if agreement(elaborate) > PARAMS.min_agreement_gain * agreement(simple) else simple

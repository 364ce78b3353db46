"""The wide search: a rough shift, rotation and scale for a date that lies beyond the reach of tie points."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration import correlation
from terrablink.imagery.coregistration.correlation import EdgeStrength, measure_edges
from terrablink.imagery.coregistration.params import PARAMS
from terrablink.imagery.coregistration.tie_points import DatePair, make_similarity
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.shift import Shift

_SWEEP = 0.1  # how far the largest rotation and scale move a point, per pixel from their pivot
_MAX_REACH_PX = 640
_REGION_PX = 1024
_MAX_SIDE_PX = 300  # once downsampled; half a step of rotation or scale then moves the edge by about a pixel
_BANDS = 3
_REGION_MIDDLES = ((0.5, 0.5), (0.25, 0.25), (0.75, 0.75), (0.25, 0.75), (0.75, 0.25))


class RoughShift(NamedTuple):
    shift: Shift
    region: Box
    """Where it is good to a few pixels."""


class _Trial(NamedTuple):
    peak: correlation.CorrelationPeak
    gain: complex
    """Rotation and scale, as a factor of column + i row."""
    rotated: EdgeStrength


def search(pair: DatePair) -> Iterator[RoughShift]:
    """What is found in each of a few regions, the middle one first."""
    for region in _choose_regions(pair.grid):
        if shift := _search_in(pair, region):
            yield RoughShift(shift, region)


def _choose_regions(grid: Grid) -> list[Box]:
    places = _REGION_MIDDLES if max(grid.box.shape) > 2 * _REGION_PX else _REGION_MIDDLES[:1]
    middles = [(round(down * grid.height), round(across * grid.width)) for down, across in places]
    return [Box(*middle, *middle).grow(_REGION_PX // 2).intersect(grid.box) for middle in middles]


def _search_in(pair: DatePair, region: Box) -> Shift | None:
    factor = 1
    while region.shape[0] * region.shape[1] > (_MAX_SIDE_PX * factor) ** 2:
        factor *= 2
    reach_px = min(PARAMS.search_shift_px + _SWEEP * np.hypot(*pair.grid.box.shape) / 2, _MAX_REACH_PX)
    reach = int(reach_px // factor)
    fixed = _read_coarse_edges(pair, pair.fixed, region, factor)
    if not fixed.usable.any():
        return None
    unshifted = AcquisitionBands(replace(pair.moving.acquisition, shift=Shift()), pair.moving.bands)
    moving = _read_coarse_edges(pair, unshifted, region.grow(reach * factor), factor)
    best = _find_best_trial(fixed, moving)
    if best is None or not correlation.is_match(PARAMS.search_criteria, best.peak, best.rotated, moving):
        return None
    col, row = (np.array([best.peak.col, best.peak.row]) + best.peak.fraction_px - reach) * factor
    middle_px = complex(region.left, region.top) + complex(*fixed.strength.shape[::-1]) * factor / 2
    return make_similarity(pair.grid, middle_px, complex(col, row), best.gain - 1)


def _read_coarse_edges(pair: DatePair, date: AcquisitionBands, box: Box, factor: int) -> EdgeStrength:
    bands = date.bands[:: math.ceil(len(date.bands) / _BANDS)]
    return measure_edges(pair.stack.read(date.acquisition, box, bands).downsample(factor))


def _find_best_trial(fixed: EdgeStrength, moving: EdgeStrength) -> _Trial | None:
    """The rotation and scale of `fixed` whose correlation with `moving` has the clearest peak."""
    weights = _weigh_by_overlap(fixed, moving)
    correlator = correlation.Correlator(moving.strength)
    trials = []
    for degrees, scale in product(PARAMS.search_rotations_degrees, PARAMS.search_scales):
        gain = complex(scale * np.exp(1j * np.radians(degrees)))
        rotated = EdgeStrength(*(_rotate(plane, gain) for plane in fixed))
        if peak := correlation.find_peak(correlator.correlate(rotated.strength) * weights, weights > 0):
            trials.append(_Trial(peak, gain, rotated))
    return max(trials, key=lambda trial: trial.peak.contrast, default=None)


def _weigh_by_overlap(fixed: EdgeStrength, moving: EdgeStrength) -> Array:
    """For each shift, what makes its correlation by chance as large as any other's; 0 if little is shared."""
    overlap = np.maximum(correlation.Correlator(moving.usable).correlate(fixed.usable), 1)
    return (overlap > PARAMS.search_min_overlap * overlap.max()) / np.sqrt(overlap)


def _rotate(plane: Array, gain: complex) -> Array:
    rows, cols = plane.shape
    matrix = cv2.getRotationMatrix2D(((cols - 1) / 2, (rows - 1) / 2), -float(np.angle(gain, deg=True)), abs(gain))
    return cv2.warpAffine(plane, matrix, (cols, rows))

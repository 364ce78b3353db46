"""The wide search: a rough shift, turn and scale for a date that lies beyond the reach of tie points."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.coregistration import correlation
from terrablink.imagery.coregistration.correlation import EdgeStrength, edges_of
from terrablink.imagery.coregistration.tie_points import DatePair, similarity
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.shift import Shift

_SHIFT_PX = 144  # the stated 128, and room for the peak to stand clear of the rim
_TURNS_DEGREES = (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5)
_SCALES = (1, 1.022, 0.978)
_SWEEP = 0.1  # how far the largest turn and scale move a point, per pixel from their pivot
_MAX_REACH_PX = 640
_REGION_PX = 1024
_MAX_SIDE_PX = 300  # once shrunk; half a step of turn or scale then moves the region's edge by about a pixel
_BANDS = 3
_MIN_OVERLAP = 0.1  # of the most that any shift gives
_PLACES = ((0.5, 0.5), (0.25, 0.25), (0.75, 0.75), (0.25, 0.75), (0.75, 0.25))
_STANDARD = correlation.Standard(contrast=6.0, lead=1.15, support=3.0)


class Rough(NamedTuple):
    shift: Shift
    region: Box
    """Where it is good to a few pixels."""


class _Trial(NamedTuple):
    peak: correlation.CorrelationPeak
    gain: complex
    """Turn and scale, as a factor of column + i row."""
    turned: EdgeStrength


def search(pair: DatePair) -> Iterator[Rough]:
    """What is found in each of a few regions, the middle one first."""
    for region in _regions(pair.grid):
        if shift := _search_in(pair, region):
            yield Rough(shift, region)


def _regions(grid: Grid) -> list[Box]:
    places = _PLACES if max(grid.box.shape) > 2 * _REGION_PX else _PLACES[:1]
    middles = [(round(down * grid.height), round(across * grid.width)) for down, across in places]
    return [Box(*middle, *middle).grown(_REGION_PX // 2).within(grid.box) for middle in middles]


def _search_in(pair: DatePair, region: Box) -> Shift | None:
    factor = 1
    while region.shape[0] * region.shape[1] > (_MAX_SIDE_PX * factor) ** 2:
        factor *= 2
    reach_px = min(_SHIFT_PX + _SWEEP * np.hypot(*pair.grid.box.shape) / 2, _MAX_REACH_PX)
    reach = int(reach_px // factor)
    fixed = _shrunk_edges(pair, pair.fixed, region, factor)
    if not fixed.usable.any():
        return None
    unshifted = AcquisitionBands(replace(pair.moving.acquisition, shift=Shift()), pair.moving.bands)
    moving = _shrunk_edges(pair, unshifted, region.grown(reach * factor), factor)
    best = _best_trial(fixed, moving)
    if best is None or not correlation.meets(_STANDARD, best.peak, best.turned, moving):
        return None
    col, row = (np.array([best.peak.col, best.peak.row]) + best.peak.fraction_px - reach) * factor
    middle_px = complex(region.left, region.top) + complex(*fixed.strength.shape[::-1]) * factor / 2
    return similarity(pair.grid, middle_px, complex(col, row), best.gain - 1)


def _shrunk_edges(pair: DatePair, date: AcquisitionBands, box: Box, factor: int) -> EdgeStrength:
    bands = date.bands[:: -(-len(date.bands) // _BANDS)]
    return edges_of(pair.stack.read(date.acquisition, box, bands).shrunk(factor))


def _best_trial(fixed: EdgeStrength, moving: EdgeStrength) -> _Trial | None:
    """The turn and scale of `fixed` whose correlation with `moving` has the clearest peak."""
    weights = _overlap_weights(fixed, moving)
    correlator = correlation.Correlator(moving.strength)
    trials = []
    for degrees, scale in product(_TURNS_DEGREES, _SCALES):
        gain = complex(scale * np.exp(1j * np.radians(degrees)))
        turned = EdgeStrength(*(_turned(plane, gain) for plane in fixed))
        if peak := correlation.peak_of(correlator.surface(turned.strength) * weights, weights > 0):
            trials.append(_Trial(peak, gain, turned))
    return max(trials, key=lambda trial: trial.peak.contrast, default=None)


def _overlap_weights(fixed: EdgeStrength, moving: EdgeStrength) -> Array:
    """For each shift, what makes its correlation by chance as large as any other's; 0 if little is shared."""
    overlap = np.maximum(correlation.Correlator(moving.usable).surface(fixed.usable), 1)
    return (overlap > _MIN_OVERLAP * overlap.max()) / np.sqrt(overlap)


def _turned(plane: Array, gain: complex) -> Array:
    rows, cols = plane.shape
    matrix = cv2.getRotationMatrix2D(((cols - 1) / 2, (rows - 1) / 2), -float(np.angle(gain, deg=True)), abs(gain))
    return cv2.warpAffine(plane, matrix, (cols, rows))

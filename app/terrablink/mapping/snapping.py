"""Moving a map's edges onto the image's: by cell with a guided filter (He, Sun and Tang), and then by pixel."""

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import blur
from terrablink.mapping.describing.edges import BESIDE, INSIDE, QUIET

_LEAST_SIGMA_CELLS = 0.5
_FLAT_VARIANCE = 0.13  # a guide that varies less than this has no edge
_UNFILTERED_SHARE = 0.12
_STARK_MAGNITUDE = 2.0
_SURE_MARGIN, _WORN_MARGIN = 0.6, 0.2
_GUIDE_SHARES = (0.47, 0.41)  # the after, and the difference
_INSIDE_SIGMA_PX, _BEYOND_SIGMA_PX = 1.5, 3.0
_UNCHANGED_MARGIN = np.float32(-0.1)
_OWN_WEIGHT = 0.01  # a pixel with no ground beyond it keeps its own margin


def snapped(margins: Array, guides: Array, magnitude: Array, sigma: float) -> Array:
    """Near each cell, a margin is replaced by its best linear fit to each guide. `sigma` is in cells."""
    if sigma < _LEAST_SIGMA_CELLS:
        return margins
    result = margins * np.float32(_UNFILTERED_SHARE)
    means = [blur(margin, sigma) for margin in margins]
    for guide, share in zip(guides, _GUIDE_SHARES, strict=True):
        guide_mean = blur(guide, sigma)
        variance = blur(guide * guide, sigma) - guide_mean * guide_mean + _FLAT_VARIANCE
        for margin, mean, total in zip(margins, means, result, strict=True):
            slope = (blur(guide * margin, sigma) - guide_mean * mean) / variance
            total += share * (blur(slope, sigma) * guide + blur(mean - slope * guide_mean, sigma))
    for margin, total in zip(margins, result, strict=True):
        _restore_small_objects(margin, magnitude, total, sigma)
    return result


def _restore_small_objects(margin: Array, magnitude: Array, filtered: Array, sigma: float) -> None:
    """The filter outvotes any object that is narrower than itself, however stark, and like a taught one."""
    square = np.ones((2 * round(sigma) + 1,) * 2, np.uint8)
    worn_away = (margin > _SURE_MARGIN) & (magnitude > _STARK_MAGNITUDE) & (cv2.dilate(filtered, square) < _WORN_MARGIN)
    if worn_away.any():
        np.maximum(filtered, margin, out=filtered, where=cv2.dilate(worn_away.view(np.uint8), square).view(bool))


def sharpened(smoothed: Array, raw: Array, side: Array, *, only_sharp: bool) -> Array:
    """By pixel. Each side of a sharp edge takes its margin from that side alone.

    Inside, that is the mean of the `raw` margin, which smoothing has not worn away. Beside it, it is that of the
    ground beyond, where the change does not show through the features' blurs. A group that has been taught
    `only_sharp` changes has no ground that did not change.
    """
    inside = side == INSIDE
    if only_sharp:
        result = np.where((side == QUIET) | (side == BESIDE), np.minimum(smoothed, _UNCHANGED_MARGIN), smoothed)
    else:
        beyond = (side < BESIDE).astype(np.float32)
        around = blur(smoothed * beyond, _BEYOND_SIGMA_PX) + _OWN_WEIGHT * smoothed
        around /= blur(beyond, _BEYOND_SIGMA_PX) + _OWN_WEIGHT
        result = np.where(side == BESIDE, np.minimum(around, smoothed), smoothed)
    within = blur(raw * inside, _INSIDE_SIGMA_PX)[inside] / blur(inside.astype(np.float32), _INSIDE_SIGMA_PX)[inside]
    result[inside] = np.maximum(within, result[inside])
    return result

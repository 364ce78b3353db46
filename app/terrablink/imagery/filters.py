"""Filters on planes and masks: Gaussian blurs, also around masked pixels, morphology, and the median through time.

A plane is (rows, columns), and a mask is a plane of booleans.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.pixels import block_mean

# Blurs

ALIGNMENT = 4
"""If a plane starts and ends at multiples of this, `blur_wide` gives the same values whichever box it covers."""

_MIN_SIGMA = 0.3  # a narrower blur changes nothing
_MIN_COARSE_SIGMA = 1.4  # in coarse pixels; below it, their corners would show
_RESAMPLING_VARIANCE = 0.25  # in coarse pixels: 1/12 from the means and 1/6 from the linear interpolation


def blur(plane: Array, sigma: float, out: Array | None = None) -> Array:
    """A Gaussian blur."""
    size = 2 * blur_reach(sigma) + 1
    return cv2.GaussianBlur(plane, (size, size), sigma, dst=out)


def blur_reach(sigma: float) -> int:
    """How many pixels `blur` reads on each side."""
    return max(1, round(2.5 * sigma))


def blur_wide(plane: Array, sigma: float) -> Array:
    """A close approximation of `blur`, which works on a coarser copy if `sigma` is large."""
    out = np.empty(plane.shape, np.float32)
    blur_at_scales(plane, [sigma], [out])
    return out


def blur_at_scales(plane: Array, sigmas: Iterable[float], outs: Iterable[Array]) -> None:
    """Write `blur_wide` at each of the ascending `sigmas` into `outs`. The scales share their coarse copies."""
    coarse = plane = plane.astype(np.float32, copy=False)
    coarse_factor = 1
    for sigma, out in zip(sigmas, outs, strict=True):
        factor = next((factor for factor in (ALIGNMENT, 2) if sigma / factor >= _MIN_COARSE_SIGMA), 1)
        if sigma < _MIN_SIGMA:
            out[:] = plane
        elif factor == 1:
            blur(plane, sigma, out)
        else:
            coarse, coarse_factor = block_mean(coarse, factor // coarse_factor), factor
            coarse_sigma = float(np.sqrt((sigma / factor) ** 2 - _RESAMPLING_VARIANCE))
            cv2.resize(blur(coarse, coarse_sigma), plane.shape[::-1], dst=out, interpolation=cv2.INTER_LINEAR)


def blur_masked(
    planes: Array,
    valid: Array,
    sigma: float,
    *,
    prior: Array | None = None,
    prior_weight: float = 1e-6,
    blur_plane: Callable[[Array, float], Array] = blur,
) -> Array:
    """Blur (planes, rows, columns) from the valid pixels alone, by normalised convolution:

        (blur(plane * valid) + prior_weight * prior) / (blur(valid) + prior_weight)

    Far from any valid pixel the result tends to `prior`, which has a value or a plane for each plane, or else to 0.
    """
    planes = planes.astype(np.float32, copy=False)
    if valid.all():
        return np.stack([blur_plane(plane, sigma) for plane in planes])
    weight = blur_plane(valid.astype(np.float32), sigma) + np.float32(prior_weight)
    result = np.empty(planes.shape, np.float32)
    for index, plane in enumerate(planes):
        total = blur_plane(np.where(valid, plane, 0), sigma)
        if prior is not None:
            total += prior_weight * prior[index]
        np.divide(total, weight, out=result[index])
    return result


def fill_masked(
    planes: Array,
    valid: Array,
    sigma: float,
    *,
    prior: Array | None = None,
    blur_plane: Callable[[Array, float], Array] = blur,
) -> Array:
    """Replace masked pixels by `blur_masked` of the ground around, so that later filters find no edge there."""
    if valid.all():
        return planes
    filled = blur_masked(planes, valid, sigma, prior=prior, prior_weight=1e-3, blur_plane=blur_plane)
    np.copyto(filled, planes, where=valid)
    return filled


# Morphology


def dilate(mask: Array, radius_px: int) -> Array:
    """Add all pixels within a square of `radius_px` around the mask."""
    return max_filter(mask.view(np.uint8), radius_px).view(bool)


def erode(mask: Array, radius_px: int) -> Array:
    """Keep the pixels whose whole square of `radius_px` is in the mask. Beyond the plane counts as in it."""
    return ~dilate(~mask, radius_px)


def max_filter(plane: Array, radius_px: int) -> Array:
    """The highest value in the square of `radius_px` around each pixel."""
    side = 2 * radius_px + 1
    return cv2.dilate(plane, np.ones((side, side), np.uint8))


def remove_specks(mask: Array) -> Array:
    """An opening: keep the parts into which a square of 3 x 3 pixels fits."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)


def grow_seeds(seeds: Array, mask: Array) -> Array:
    """The seeds, and all of `mask` that a path through `mask` joins to them."""
    count, labels = cv2.connectedComponents((seeds | mask).view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[labels[seeds]] = True
    return seeded.take(labels)


def shift_mask(mask: Array, row_col: Array) -> Array:
    """Shift by whole pixels. What enters from beyond the edge is false."""
    down, across = np.round(row_col)
    shift = np.array([[1, 0, across], [0, 1, down]], np.float32)
    size = mask.shape[::-1]
    return cv2.warpAffine(mask.view(np.uint8), shift, size, flags=cv2.INTER_NEAREST).view(bool)


def average_mask(mask: Array, radius_px: float) -> Array:
    """The share of the square of `radius_px` around each pixel that is in the mask."""
    side = 2 * min(max(1, round(radius_px)), max(mask.shape)) + 1
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (side, side))


# Through time

_MAX_EXCHANGED_DATES = 12


def median_through_time(dates: Array | Sequence[Array]) -> Array:
    """The median of some float arrays of one shape, leaving out NaN. It is NaN where every date is.

    `np.nanmedian` gives the same, many times more slowly.
    """
    ordered = _sort_through_time(dates)
    median = ordered[0].copy()
    for count in range(2, len(ordered) + 1):
        has_so_many = ~np.isnan(ordered[count - 1])
        np.copyto(median, (ordered[(count - 1) // 2] + ordered[count // 2]) / 2, where=has_so_many)
    return median


def _sort_through_time(dates: Array | Sequence[Array]) -> list[Array]:
    """NaN goes last. Exchanging whole arrays sorts a few dates far faster than numpy does along so short an axis."""
    if len(dates) > _MAX_EXCHANGED_DATES:
        return list(np.sort(dates, axis=0))
    ordered = list(dates)
    for low, high in combinations(range(len(ordered)), 2):
        ordered[low], ordered[high] = np.fmin(ordered[low], ordered[high]), np.maximum(ordered[low], ordered[high])
    return ordered

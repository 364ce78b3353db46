"""Filters on planes and masks: blurs, also around missing pixels, and morphology."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.pixels import block_mean


def grown(mask: Array, radius_px: int) -> Array:
    """With all pixels within a square of `radius_px` around it."""
    square = np.ones((2 * radius_px + 1, 2 * radius_px + 1), np.uint8)
    return cv2.dilate(mask.view(np.uint8), square).view(bool)


def shrunk(mask: Array, radius_px: int) -> Array:
    return ~grown(~mask, radius_px)


def share_around(mask: Array, radius_px: float) -> Array:
    """The share of `mask` in the square of `radius_px` around each pixel."""
    side = 2 * min(max(1, round(radius_px)), max(mask.shape)) + 1
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (side, side))


def without_specks(mask: Array) -> Array:
    """Only the parts into which a square of 3 x 3 pixels fits."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)


def joined_to(seeds: Array, mask: Array) -> Array:
    """The seeds, and all of `mask` that a path through `mask` joins to them."""
    count, labels = cv2.connectedComponents((seeds | mask).view(np.uint8))
    seeded = np.zeros(count, bool)
    seeded[labels[seeds]] = True
    return seeded.take(labels)


def moved(mask: Array, row_col: Array) -> Array:
    """Shifted by whole pixels. What enters from beyond the edge is false."""
    down, across = np.round(row_col)
    shift = np.array([[1, 0, across], [0, 1, down]], np.float32)
    size = mask.shape[::-1]
    return cv2.warpAffine(mask.view(np.uint8), shift, size, flags=cv2.INTER_NEAREST).view(bool)


DETAIL_SIGMA_PX = 2.0
"""Detail is what a further blur of this size removes: roads, field edges and roofs."""

LIKENESS_WINDOW_PX = 15
"""Detail is correlated over a square of this side, which holds a few dozen independent values."""


def smoothed(planes: Array, valid: Array, sigma_px: float) -> Array:
    """(planes, rows, cols) blurred from valid pixels alone, so that nothing leaks out of a hole."""
    result = np.empty(planes.shape, np.float32)
    if valid.all():
        for index, plane in enumerate(planes):
            blur(np.asarray(plane, np.float32), sigma_px, result[index])
        return result
    weight = blur(valid.astype(np.float32), sigma_px) + np.float32(1e-6)
    for index, plane in enumerate(planes):
        np.divide(blur(np.where(valid, plane, 0), sigma_px), weight, out=result[index])
    return result


class Detail(NamedTuple):
    """What the fine detail of two dates' brightness says about the ground around each pixel. Both are (rows, cols)."""

    likeness: Array
    """The correlation of the dates' detail."""
    texture: Array
    """The amount of detail on the date that has more, where that date's whole scene has 1."""

    @classmethod
    def of(cls, before: Array, after: Array, valid: Array) -> "Detail":
        x, y = _fine_part(before, valid), _fine_part(after, valid)
        window = (LIKENESS_WINDOW_PX, LIKENESS_WINDOW_PX)
        amount_x, amount_y = (np.sqrt(abs(cv2.blur(part * part, window))) for part in (x, y))
        likeness = cv2.blur(x * y, window) / (amount_x * amount_y + np.float32(1e-6))
        return cls(likeness, np.maximum(amount_x, amount_y))


def _fine_part(planes: Array, valid: Array) -> Array:
    brightness = planes.mean(axis=0, keepdims=True)
    fine = np.where(valid, (brightness - smoothed(brightness, valid, DETAIL_SIGMA_PX))[0], 0)
    spread = np.sqrt(np.square(fine).sum() / max(np.count_nonzero(valid), 1))
    return fine / np.float32(spread + 1e-20)


ALIGNMENT = 4
"""Planes start and end at multiples of this, so that a cell's value does not depend on the box that holds it."""

_NARROWEST_SIGMA = 0.3  # a narrower blur changes nothing
_MIN_COARSE_SIGMA = 1.4  # in shrunk cells; below it, their corners would show
_RESAMPLING_VARIANCE = 0.25  # in shrunk cells: 1/12 from the means and 1/6 from the linear interpolation
_FILL_SIGMA = 6.0


def smooth(plane: Array, sigma: float) -> Array:
    """A Gaussian blur. A wide one is done on a shrunk copy."""
    out = np.empty(plane.shape, np.float32)
    smooth_into(plane, [sigma], [out])
    return out


def smooth_into(plane: Array, sigmas: Iterable[float], outs: Iterable[Array]) -> None:
    """At several widths, narrowest first, which share their shrunk copies."""
    shrunk = plane = plane.astype(np.float32, copy=False)
    shrunk_by = 1
    for sigma, out in zip(sigmas, outs, strict=True):
        factor = next((f for f in (ALIGNMENT, 2) if sigma / f >= _MIN_COARSE_SIGMA), 1)
        if sigma < _NARROWEST_SIGMA:
            out[:] = plane
        elif factor == 1:
            blur(plane, sigma, out)
        else:
            shrunk, shrunk_by = block_mean(shrunk, factor // shrunk_by), factor
            coarse = blur(shrunk, float(np.sqrt((sigma / factor) ** 2 - _RESAMPLING_VARIANCE)))
            cv2.resize(coarse, plane.shape[::-1], dst=out, interpolation=cv2.INTER_LINEAR)


def filled(planes: Array, seen: Array) -> Array:
    """With what was not seen taken from the ground around, so that a cloud's edge looks like no change."""
    if seen.all():
        return planes
    weight = smooth(seen.astype(np.float32), _FILL_SIGMA) + np.float32(1e-3)
    known = np.where(seen, planes, np.float32(0))
    return np.stack([np.where(seen, plane, smooth(plane, _FILL_SIGMA) / weight) for plane in known])


def blur_reach(sigma: float) -> int:
    return max(1, round(2.5 * sigma))


def blur(plane: Array, sigma: float, out: Array | None = None) -> Array:
    size = 2 * blur_reach(sigma) + 1
    return cv2.GaussianBlur(plane, (size, size), sigma, dst=out)

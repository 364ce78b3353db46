"""Filters on planes that have holes: a blur, and the fine detail that two dates share."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import blur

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

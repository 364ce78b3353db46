"""The state of each pixel (clear, cloud or no data), from providers' cloud masks, nodata values and black borders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array

CLEAR, CLOUD, NODATA = 0, 1, 2
"""The states of a pixel. CLOUD also stands for shadow and snow: there are values, but not of the ground."""

BORDER_MARGIN = 32
_GROW_METRES = 40
_LARGEST_BLACK_OBJECT = 1024
_CLIPPED_SHORE = 0.2  # the share of it that is nearly zero; speckle keeps the rest of a radar shore above that

# Scene classes: saturated, cloud shadow, cloud of medium and high probability, cirrus, snow.
_SCL_HIDDEN = (1, 3, 8, 9, 10, 11)
# Collection 2 bits 1 to 5: dilated cloud, cirrus, cloud, cloud shadow, snow. Bit 0 is fill.
_QA_PIXEL_HIDDEN = 0b111110
_QA60_HIDDEN = 0b11 << 10  # opaque cloud, cirrus
# HLS bits 1 to 4: cloud, beside cloud, shadow, snow. The bits above are water and aerosol.
_FMASK_HIDDEN, _FMASK_FILL = 0b11110, 255
_CLOUDY_PERCENT = 50


def _has_any_bit(codes: Array, bits: int) -> Array:
    return codes.astype(np.int64) & bits > 0


def _nowhere(codes: Array) -> Array:
    return np.zeros(codes.shape, bool)


def _is_zero(codes: Array) -> Array:
    return codes == 0


class _Legend(NamedTuple):
    """Which of a mask's codes mean cloud, shadow or snow, and which mean no data."""

    hidden: Callable[[Array], Array]
    missing: Callable[[Array], Array] = _nowhere


_LEGENDS: dict[str, _Legend] = {
    "scl": _Legend(lambda codes: np.isin(codes, _SCL_HIDDEN), _is_zero),
    "qa_pixel": _Legend(lambda codes: _has_any_bit(codes, _QA_PIXEL_HIDDEN), lambda codes: _has_any_bit(codes, 1)),
    "qa60": _Legend(lambda codes: _has_any_bit(codes, _QA60_HIDDEN)),
    "fmask": _Legend(lambda codes: _has_any_bit(codes, _FMASK_HIDDEN), lambda codes: codes == _FMASK_FILL),
    "udm2": _Legend(_is_zero),  # its first band is 1 where clear
    "flag": _Legend(lambda codes: codes != 0),
    "one_is_clear": _Legend(lambda codes: codes > 1, _is_zero),
    "percent": _Legend(lambda codes: codes >= _CLOUDY_PERCENT),
    "valid": _Legend(_nowhere, _is_zero),
}


def decode_quality_mask(kind: str, codes: Array) -> Array:
    """Decode a provider's mask into `CLEAR`, `CLOUD` and `NODATA`."""
    legend = _LEGENDS[kind]
    codes = np.nan_to_num(codes, posinf=0, neginf=0)  # an export in floats leaves an empty mask as NaN
    return np.where(legend.missing(codes), NODATA, legend.hidden(codes)).astype(np.uint8)


def cloud_growth_px(pixel_size_m: float) -> int:
    """How far a cloud mask grows, since providers' masks stop short of a cloud's fringe."""
    return int(np.clip(np.ceil(_GROW_METRES / pixel_size_m), 1, 8))


def grow_clouds(states: Array, radius_px: int) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return np.maximum(states, cv2.dilate((states == CLOUD).view(np.uint8), disc))


def find_nodata(values: Array, nodata: float | None) -> Array | None:
    """Find where (bands, rows, columns) hold a nodata value, declared or customary. None for nowhere."""
    missing: Any = None
    if values.dtype.kind == "f":
        missing = ~(abs(values) < min(1e30, float(np.finfo(values.dtype).max))).all(axis=0)
    if values.dtype.kind in "if" and values.itemsize > 1 and not values.min() > -9999:
        customary = ((values == -9999) | (values == -32768)).any(axis=0)
        missing = customary if missing is None else missing | customary
    if nodata is not None and np.isfinite(nodata):
        # One channel of an 8-bit picture reaches 0 or 255 in any deep shadow or bright roof.
        equal = values == nodata
        declared = equal.all(axis=0) if values.itemsize == 1 else equal.any(axis=0)
        missing = declared if missing is None else missing | declared
    return missing


def find_zero_border(zero: Array, grow_px: int = 0, nearly_zero: Array | None = None) -> Array:
    """Of the all-zero pixels in a window, find those that are fill and not a black object.

    Fill is large or reaches the window's edge, which lies `BORDER_MARGIN` beyond the wanted pixels or on the raster's
    own edge. It also ends abruptly: if many of the pixels around a zero area are `nearly_zero`, that area is water or
    shadow that a contrast stretch has clipped.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(zero.view(np.uint8), connectivity=8)
    fill = stats[:, cv2.CC_STAT_AREA] > _LARGEST_BLACK_OBJECT
    fill[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = True
    if nearly_zero is not None:
        neighbouring_label = cv2.dilate(labels.astype(np.float32), np.ones((3, 3), np.uint8)).astype(int)[~zero]
        fill &= np.bincount(neighbouring_label, nearly_zero[~zero] - _CLIPPED_SHORE, len(fill)) <= 0
    fill[0] = False
    return cv2.dilate(fill[labels].view(np.uint8), np.ones((2 * grow_px + 1,) * 2, np.uint8)).view(bool)


def is_true_alpha(sample: Array) -> bool:
    """Whether a band is transparency, which is nearly all off or on. Near infrared is often tagged as alpha."""
    shown = sample[sample > 0]
    return shown.size == 0 or bool(np.mean(shown == shown.max()) > 0.5)

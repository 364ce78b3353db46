"""Blurs whose cost does not grow with their width."""

from collections.abc import Iterable

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import blur
from terrablink.imagery.pixels import block_mean

ALIGNMENT = 4
"""Planes start and end at multiples of this, so that a cell's value does not depend on the box that holds it."""

_NARROWEST_SIGMA = 0.3  # a narrower blur changes nothing
_LEAST_COARSE_SIGMA = 1.4  # in shrunk cells; below it, their corners would show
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
        factor = next((f for f in (ALIGNMENT, 2) if sigma / f >= _LEAST_COARSE_SIGMA), 1)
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

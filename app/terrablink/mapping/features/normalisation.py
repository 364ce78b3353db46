"""Putting every date on one scale."""

from dataclasses import dataclass

import cv2
import numpy as np

from terrablink.arrays import Array

_SIGMAS_FROM_10_TO_90_PERCENT = 2.56
_MIN_SPREAD = 0.15  # of the standard deviation, for a scene that is mostly flat, such as open water
_MATCHING_ROUNDS = 4
_MIN_MATCHED_CELLS = 50
_MAX_GAIN = 10.0
_TINY = 1e-3
_ALIKE = 1.5  # times the usual gap


@dataclass(frozen=True)
class Normalisation:
    """tone = (sqrt(value - floor) - centre) / spread, for each plane. The root evens out dark and bright ground."""

    floor: Array
    centre: Array
    spread: Array

    @classmethod
    def of(cls, samples: Array) -> "Normalisation":
        """From (planes, pixels) of clear ground."""
        lowest = np.percentile(samples, 0.1, axis=1)
        floor = np.where(lowest < 0, lowest - samples.std(axis=1), 0)
        roots = np.sqrt(np.maximum(samples - floor[:, None], 0))
        low, centre, high = np.percentile(roots, [10, 50, 90], axis=1)
        spread = np.maximum((high - low) / _SIGMAS_FROM_10_TO_90_PERCENT, _MIN_SPREAD * roots.std(axis=1))
        spread = np.where(spread > 1e-5 * centre, spread, np.maximum(1e-2 * centre, 1e-2))
        return cls(*np.array([floor, centre, spread], np.float32)[..., None, None])

    def __call__(self, values: Array) -> Array:
        """For (planes, rows, columns)."""
        tones = np.ascontiguousarray(values - self.floor, np.float32)
        flat = tones.reshape(len(tones), -1)
        cv2.threshold(flat, 0, 0, cv2.THRESH_TOZERO, dst=flat)
        np.sqrt(tones, out=tones)
        tones -= self.centre
        tones /= self.spread
        return tones


def no_matches(dates: int, planes: int) -> Array:
    """Gains of 1 and offsets of 0."""
    return np.tile(np.array([1, 0], np.float32).reshape(2, 1, 1), (dates, 1, planes, 1))


def matches(tones: Array, usual: Array) -> Array:
    """(dates, 2, planes, 1): the gain and offset that give each date the `usual` tones where it did not change.

    `tones` are (dates, planes, cells), NaN where hidden. A flood moves the percentiles by which its date was toned, and
    would otherwise make all the dry ground differ too.
    """
    found = no_matches(*tones.shape[:2])
    for date, (gain, offset) in zip(tones, found, strict=True):
        clear = ~np.isnan(date[0])
        own, wanted = date[:, clear], usual[:, clear]
        if own.shape[1] < _MIN_MATCHED_CELLS:
            continue
        steps, usual_steps = (abs(one - np.roll(one, own.shape[1] // 3 + 1, axis=1)) + _TINY for one in (own, wanted))
        gain[:] = np.clip(np.median(usual_steps / steps, axis=1, keepdims=True), 1 / _MAX_GAIN, _MAX_GAIN)
        offset[:] = np.median(wanted - gain * own, axis=1, keepdims=True)
        for _ in range(_MATCHING_ROUNDS):
            gaps = np.linalg.norm(gain * own + offset - wanted, axis=0)
            alike = gaps <= _ALIKE * np.median(gaps)
            spreads = wanted[:, alike].std(axis=1) + _TINY, own[:, alike].std(axis=1) + _TINY
            gain[:, 0] = np.clip(spreads[0] / spreads[1], 1 / _MAX_GAIN, _MAX_GAIN)
            offset[:, 0] = (wanted - gain * own)[:, alike].mean(axis=1)
    return found

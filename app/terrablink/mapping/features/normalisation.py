"""Radiometric normalisation for maps: each date is standardised, and the dates of a series are matched to their median.

The features' weights were chosen on this square-root scale, which is why it is not detection's linear one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.learning.tables import SIGMAS_FROM_10_TO_90_PERCENT

_TINY = 1e-3


@dataclass(frozen=True)
class NormalisationParams:
    min_spread: float = 0.15
    """As a share of the standard deviation, for a scene that is mostly flat, such as open water."""
    matching_rounds: int = 4
    min_matched_cells: int = 50
    """A date with fewer clear cells is left as it is."""
    max_gain: float = 10.0
    unchanged_residual: float = 1.5
    """Cells within so many times the median residual count as unchanged."""


PARAMS = NormalisationParams()


@dataclass(frozen=True)
class RootScaling:
    """(sqrt(value - floor) - centre) / spread, for each plane. The root evens out dark and bright ground."""

    floor: Array
    centre: Array
    spread: Array
    """Each is (planes, 1, 1)."""

    @classmethod
    def fit(cls, samples: Array) -> "RootScaling":
        """To (planes, pixels) of clear ground."""
        lowest = np.percentile(samples, 0.1, axis=1)
        floor = np.where(lowest < 0, lowest - samples.std(axis=1), 0)
        roots = np.sqrt(np.maximum(samples - floor[:, None], 0))
        low, centre, high = np.percentile(roots, [10, 50, 90], axis=1)
        spread = np.maximum((high - low) / SIGMAS_FROM_10_TO_90_PERCENT, PARAMS.min_spread * roots.std(axis=1))
        is_constant = spread <= 1e-5 * centre
        spread = np.where(is_constant, np.maximum(1e-2 * centre, 1e-2), spread)
        return cls(*np.array([floor, centre, spread], np.float32)[..., None, None])

    def apply(self, values: Array) -> Array:
        """To (planes, rows, columns)."""
        scaled = np.ascontiguousarray(values - self.floor, np.float32)
        flat = scaled.reshape(len(scaled), -1)
        cv2.threshold(flat, 0, 0, cv2.THRESH_TOZERO, dst=flat)
        np.sqrt(scaled, out=scaled)
        scaled -= self.centre
        scaled /= self.spread
        return scaled


class SeriesMatch(NamedTuple):
    """What gives every date of a series the same values on unchanged ground. Both are (dates, planes, 1)."""

    gain: Array
    offset: Array

    @classmethod
    def identity(cls, dates: int, planes: int) -> "SeriesMatch":
        return cls(np.ones((dates, planes, 1), np.float32), np.zeros((dates, planes, 1), np.float32))

    @classmethod
    def fit(cls, series: Array, reference: Array) -> "SeriesMatch":
        """Match (dates, planes, cells), NaN where masked, to a (planes, cells) reference.

        A flood moves the percentiles by which its date was scaled, and would otherwise make the dry ground differ too.
        """
        match = cls.identity(*series.shape[:2])
        for date, values in enumerate(series):
            clear = ~np.isnan(values[0])
            if np.count_nonzero(clear) >= PARAMS.min_matched_cells:
                match.gain[date], match.offset[date] = _match_date(values[:, clear], reference[:, clear])
        return match


def _match_date(values: Array, reference: Array) -> tuple[Array, Array]:
    """Start from a Theil-Sen line, then match the mean and spread of the cells that lie near it."""
    lag = values.shape[1] // 3 + 1
    steps, reference_steps = (abs(one - np.roll(one, lag, axis=1)) + _TINY for one in (values, reference))
    gain = _limit_gain(np.median(reference_steps / steps, axis=1, keepdims=True))
    offset = np.median(reference - gain * values, axis=1, keepdims=True)
    for _ in range(PARAMS.matching_rounds):
        residuals = np.linalg.norm(gain * values + offset - reference, axis=0)
        unchanged = residuals <= PARAMS.unchanged_residual * np.median(residuals)
        spread, reference_spread = (one[:, unchanged].std(axis=1, keepdims=True) + _TINY for one in (values, reference))
        gain = _limit_gain(reference_spread / spread)
        offset = (reference - gain * values)[:, unchanged].mean(axis=1, keepdims=True)
    return gain, offset


def _limit_gain(gain: Array) -> Array:
    return np.clip(gain, 1 / PARAMS.max_gain, PARAMS.max_gain)

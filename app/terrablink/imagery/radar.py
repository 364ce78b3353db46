"""Radar: recognising it, and putting amplitude, power and decibels on one scale."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import ROLES

Scale = Literal["amplitude", "power", "decibels"]

POLARISATION = re.compile(r"(?<![a-z])(vv|vh|hh|hv)(?![a-z])", re.IGNORECASE)

MAX_UNNAMED_BANDS = 2
"""Without names, only one or two polarisations are taken for radar. Three bands are far more often colour."""

BLOCK_PX = 8
"""Speckle is measured in squares of this side: 64 values, and small enough to lie mostly within one field."""

MIN_BLOCKS = 16
"""Fewer blocks than this say too little about speckle."""

CALM_PERCENTILE = 10
"""Blocks this low in contrast (standard deviation over mean) hold speckle and little else."""

MIN_CONTRAST = 0.15
"""The calm contrast of amplitude that was averaged ten times. Optical scenes nearly always have calmer ground."""

GRAINY_CONTRAST = 0.3
"""Amplitude with more was averaged less than three times. A blur finds no more small targets in smoother speckle."""

MAX_AMPLITUDE_CONTRAST = 0.58
"""Speckle that was never averaged has a contrast of 0.52 as amplitude, so values with more are power."""

MAX_UNEVENNESS = 1.45
"""Speckle is everywhere: the median contrast is 1.1 to 1.4 times the calm one. In optical scenes it is mostly more."""

MAX_NEIGHBOUR_CORRELATION = 0.62
"""Speckle is independent from pixel to pixel, or correlated by up to 0.58 where oversampled. Terrain is smoother."""

MIN_MEDIAN_DB = -40.0
"""Calibrated backscatter's median is between this and zero."""

MAX_NEGATIVE = 0.05
"""Removing thermal noise leaves a few values of power below zero. More are the mark of an index."""

PLAINEST_SHARE = 0.25
"""Texture adds skewness of its own, so only this share of the blocks, those with least texture, give the skewness."""

AMPLITUDE_SKEW = 1.0
"""In a block, the logarithm of speckle has a skewness of -1.4 times its spread as amplitude and -0.7 as power."""

ONE_SCALE_RATIO = 2.0
"""Dates whose medians are within this factor are stored alike. Amplitude and power differ by more, except near 1."""


@dataclass(frozen=True)
class Radar:
    """How radar values are stored, and whether their speckle hides small changes."""

    scale: Scale
    grainy: bool = False

    def amplitude(self, values: Array) -> Array:
        """The values as float32 amplitude, pixel by pixel. Convert before averaging into an overview."""
        values = values.astype(np.float32, copy=False)
        if self.scale == "decibels":
            with np.errstate(over="ignore"):  # A value that marks nodata may be huge.
                return np.exp(values * np.float32(np.log(10) / 20))
        positive = np.maximum(values, 0)
        return np.sqrt(positive) if self.scale == "power" else positive


def _polarised(names: Sequence[str | None]) -> bool:
    return any(POLARISATION.search(name or "") for name in names)


def may_be_radar(names: Sequence[str]) -> bool:
    """By its bands' names alone."""
    return _polarised(names) or (len(names) <= MAX_UNNAMED_BANDS and not ROLES.keys() & set(names))


def recognise_radar(values: Array, valid: Array, names: Sequence[str | None] = ()) -> Radar | None:
    """How a (bands, rows, cols) full-resolution window is stored if it is radar, and None if it is not.

    Polarisations among the band names settle that it is radar. Otherwise its first band must show speckle.
    """
    named = _polarised(names)
    if not named and len(values) > MAX_UNNAMED_BANDS:
        return None
    blocks = _blocks(values[0], valid)
    if len(blocks) < MIN_BLOCKS:
        mostly_negative = 2 * np.count_nonzero(values[0][valid] < 0) > np.count_nonzero(valid)
        return Radar("decibels" if mostly_negative else "amplitude") if named else None
    scale = _scale(blocks)
    if not named and not _plausible(blocks, scale):
        return None
    amplitude = _varied(Radar(scale).amplitude(blocks).astype(float))
    if len(amplitude) < MIN_BLOCKS:
        return Radar(scale) if named else None
    return Radar(scale, grainy=_calm_contrast(amplitude) > GRAINY_CONTRAST) if named or _speckled(amplitude) else None


def _blocks(plane: Array, valid: Array) -> Array:
    """(blocks, BLOCK_PX, BLOCK_PX) of those that are wholly valid and not constant."""
    rows, cols = (side // BLOCK_PX for side in valid.shape)
    whole = np.where(valid, plane, np.nan)[: rows * BLOCK_PX, : cols * BLOCK_PX].astype(float)
    return _varied(whole.reshape(rows, BLOCK_PX, cols, BLOCK_PX).swapaxes(1, 2).reshape(-1, BLOCK_PX, BLOCK_PX))


def _varied(blocks: Array) -> Array:
    finite = blocks[np.isfinite(blocks).all(axis=(1, 2))]
    return finite[np.ptp(finite, axis=(1, 2)) > 0]


def _scale(blocks: Array) -> Scale:
    if np.median(blocks) < 0:
        return "decibels"
    # Whole numbers are a product's amplitude counts, or a picture whose stretch cannot be undone.
    if (blocks == blocks.round()).all():
        return "amplitude"
    positive = blocks[(blocks > 0).all(axis=(1, 2))]
    if len(positive) < MIN_BLOCKS or _calm_contrast(positive) > MAX_AMPLITUDE_CONTRAST:
        return "power"
    return "amplitude" if _skew_per_spread(np.log(positive)) < -AMPLITUDE_SKEW else "power"


def _skew_per_spread(blocks: Array) -> float:
    """Of the logarithm of speckle, this depends on neither the calibration nor how often it was averaged."""
    correlation = _neighbour_correlation(blocks)
    plain = blocks[correlation <= np.quantile(correlation, PLAINEST_SHARE)]
    centred = plain - plain.mean(axis=(1, 2), keepdims=True)
    return float(np.median((centred**3).mean(axis=(1, 2)) / centred.var(axis=(1, 2)) ** 2))


def _plausible(blocks: Array, scale: Scale) -> bool:
    if scale == "decibels":
        return bool(np.median(blocks) >= MIN_MEDIAN_DB)
    return bool((blocks < 0).mean() <= MAX_NEGATIVE)


def _speckled(amplitude: Array) -> bool:
    """Whether all ground is rough by about the same proportion, and from each pixel to the next."""
    calm = _calm_contrast(amplitude)
    even = np.median(_contrast(amplitude)) <= MAX_UNEVENNESS * calm
    independent = np.median(_neighbour_correlation(amplitude)) <= MAX_NEIGHBOUR_CORRELATION
    return bool(calm >= MIN_CONTRAST and even and independent)


def _contrast(blocks: Array) -> Array:
    return blocks.std(axis=(1, 2)) / blocks.mean(axis=(1, 2))


def _calm_contrast(blocks: Array) -> float:
    return float(np.percentile(_contrast(blocks), CALM_PERCENTILE))


def _neighbour_correlation(blocks: Array) -> Array:
    """(blocks,) from the mean squared step between neighbours, which is 2 * variance * (1 - correlation)."""
    down, across = (np.square(np.diff(blocks, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2))
    return 1 - (down + across) / (4 * blocks.var(axis=(1, 2)))


def agreed(found: Sequence[Radar | None], medians: Sequence[float]) -> list[Radar | None]:
    """One reading for the dates whose values are on one scale, given each date's own and its median value.

    Amplitude and power are not always told apart, and two dates of one product must not be read differently.
    """

    def on_one_scale(median: float, other: float) -> bool:
        return (median < 0 and other < 0) or (median > 0 and 1 / ONE_SCALE_RATIO < other / median < ONE_SCALE_RATIO)

    grainy, readings = any(radar and radar.grainy for radar in found), []
    for own, median in zip(found, medians, strict=True):
        scales = [
            radar.scale for radar, other in zip(found, medians, strict=True) if radar and on_one_scale(median, other)
        ]
        scale = max(sorted(set(scales)), key=scales.count) if scales else own and own.scale
        readings.append(Radar(scale, grainy) if scale else None)
    return readings

"""Radar: recognising it, and putting amplitude, power and decibels on one scale."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.cores import core_count
from terrablink.imagery.acquisitions import AcquisitionBands
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.shift import Shift

Scale = Literal["amplitude", "power", "decibels"]

POLARISATION = re.compile(r"(?<![a-z])(vv|vh|hh|hv)(?![a-z])", re.IGNORECASE)

_WINDOWS_TRIED = 12
_FULL_ENOUGH = 0.9  # of a window: with so much data, no fuller one is sought


@dataclass(frozen=True)
class SpeckleParams:
    """What tells speckle from texture. A block's contrast is its standard deviation over its mean."""

    max_unnamed_bands: int = 2
    """Without names, only one or two polarisations are taken for radar. Three bands are far more often colour."""
    block_px: int = 8
    """Speckle is measured in squares of this side: 64 values, and small enough to lie mostly within one field."""
    min_blocks: int = 16
    calm_percentile: float = 10
    """Blocks this low in contrast hold speckle and little else."""
    min_contrast: float = 0.15
    """The calm contrast of ten-look amplitude. Optical scenes nearly always have calmer ground."""
    grainy_contrast: float = 0.3
    """Amplitude with more has under three looks. A blur finds no more small targets in smoother speckle."""
    max_amplitude_contrast: float = 0.58
    """Single-look amplitude has a contrast of 0.52, so values with more are power."""
    max_unevenness: float = 1.45
    """Speckle is everywhere: the median contrast is 1.1 to 1.4 times the calm one. Optical scenes mostly have more."""
    max_neighbour_correlation: float = 0.62
    """Speckle is independent between pixels, or correlated by up to 0.58 where oversampled. Terrain is smoother."""
    min_median_db: float = -40.0
    """Calibrated backscatter's median is between this and zero."""
    max_negative: float = 0.05
    """Removing thermal noise leaves a few values of power below zero. More are the mark of an index."""
    plainest_share: float = 0.25
    """Texture adds skewness of its own, so only the blocks with least texture give the skewness."""
    amplitude_skew: float = 1.0
    """In a block, the logarithm of speckle has a skewness of -1.4 times its spread as amplitude and -0.7 as power."""
    one_scale_ratio: float = 2.0
    """Dates whose medians are within this factor are stored alike. Amplitude and power differ more, except near 1."""


PARAMS = SpeckleParams()


@dataclass(frozen=True)
class Radar:
    """How radar values are stored, and whether their speckle hides small changes."""

    scale: Scale
    speckled: bool = False

    def amplitude(self, values: Array) -> Array:
        """The values as float32 amplitude, pixel by pixel. Convert before averaging into an overview."""
        values = values.astype(np.float32, copy=False)
        if self.scale == "decibels":
            with np.errstate(over="ignore"):  # A value that marks nodata may be huge.
                return np.exp(values * np.float32(np.log(10) / 20))
        positive = np.maximum(values, 0)
        return np.sqrt(positive) if self.scale == "power" else positive


def recognise_radar_dates(stack: Stack, dates: Sequence[AcquisitionBands]) -> list[Radar | None]:
    """How each date is stored, or None if it is not radar. Only those whose band names leave it open are read."""
    if not any(_may_be_radar(date.names) for date in dates):
        return [None] * len(dates)
    strata = scene_sample.stratify(stack.grid.box, max(len(date.bands) for date in dates))
    middle_first = sorted((boxes[0] for boxes in strata), key=partial(_window_order, stack.grid.box))
    with ThreadPoolExecutor(core_count(), "radar") as pool:
        recognise = partial(_recognise_date, stack, middle_first[:_WINDOWS_TRIED])
        found, medians = zip(*pool.map(recognise, dates), strict=True)
    return _reconcile(found, medians)


def _window_order(whole: Box, box: Box) -> tuple[int, float]:
    """Whole windows come before those that the grid's edge cuts, and then the middle ones first."""
    away = np.hypot(box.top + box.bottom - whole.bottom, box.left + box.right - whole.right)
    return -box.shape[0] * box.shape[1], float(away)


def _recognise_date(stack: Stack, boxes: Sequence[Box], date: AcquisitionBands) -> tuple[Radar | None, float]:
    """With its median value, or NaN where it cannot be radar. A shift would smooth the speckle, so none is made."""
    if not _may_be_radar(date.names):
        return None, np.nan
    unshifted, fullest = replace(date.acquisition, shift=Shift()), None
    for box in boxes:
        pixels = stack.read(unshifted, box, date.bands)
        if fullest is None or pixels.clear.sum() > fullest.clear.sum():
            fullest = pixels
        if fullest.clear.mean() >= _FULL_ENOUGH:
            break
    if fullest is None or not fullest.clear.any():
        return None, np.nan
    median = float(np.median(fullest.values[0][fullest.clear]))
    return recognise_radar(fullest.values, fullest.clear, date.names), median


def _is_polarised(names: Sequence[str | None]) -> bool:
    return any(POLARISATION.search(name or "") for name in names)


def _may_be_radar(names: Sequence[str]) -> bool:
    """By its bands' names alone."""
    return _is_polarised(names) or (len(names) <= PARAMS.max_unnamed_bands and not ROLES.keys() & set(names))


def recognise_radar(values: Array, valid: Array, names: Sequence[str | None] = ()) -> Radar | None:
    """How a (bands, rows, cols) full-resolution window is stored if it is radar, and None if it is not.

    Polarisations among the band names settle that it is radar. Otherwise its first band must show speckle.
    """
    named = _is_polarised(names)
    if not named and len(values) > PARAMS.max_unnamed_bands:
        return None
    blocks = _cut_blocks(values[0], valid)
    if len(blocks) < PARAMS.min_blocks:
        mostly_negative = 2 * np.count_nonzero(values[0][valid] < 0) > np.count_nonzero(valid)
        return Radar("decibels" if mostly_negative else "amplitude") if named else None
    scale = _guess_scale(blocks)
    if not named and not _is_plausible(blocks, scale):
        return None
    amplitude = _drop_constant(Radar(scale).amplitude(blocks).astype(float))
    if len(amplitude) < PARAMS.min_blocks:
        return Radar(scale) if named else None
    if not (named or _is_speckled(amplitude)):
        return None
    return Radar(scale, speckled=_calm_contrast(amplitude) > PARAMS.grainy_contrast)


def _cut_blocks(plane: Array, valid: Array) -> Array:
    """(blocks, side, side) of those that are wholly valid and not constant."""
    side = PARAMS.block_px
    rows, cols = (length // side for length in valid.shape)
    whole = np.where(valid, plane, np.nan)[: rows * side, : cols * side].astype(float)
    return _drop_constant(whole.reshape(rows, side, cols, side).swapaxes(1, 2).reshape(-1, side, side))


def _drop_constant(blocks: Array) -> Array:
    finite = blocks[np.isfinite(blocks).all(axis=(1, 2))]
    return finite[np.ptp(finite, axis=(1, 2)) > 0]


def _guess_scale(blocks: Array) -> Scale:
    if np.median(blocks) < 0:
        return "decibels"
    # Whole numbers are a product's amplitude counts, or a picture whose stretch cannot be undone.
    if (blocks == blocks.round()).all():
        return "amplitude"
    positive = blocks[(blocks > 0).all(axis=(1, 2))]
    if len(positive) < PARAMS.min_blocks or _calm_contrast(positive) > PARAMS.max_amplitude_contrast:
        return "power"
    return "amplitude" if _skew_per_spread(np.log(positive)) < -PARAMS.amplitude_skew else "power"


def _skew_per_spread(blocks: Array) -> float:
    """Of the logarithm of speckle, this depends on neither the calibration nor how often it was averaged."""
    correlation = _neighbour_correlation(blocks)
    plain = blocks[correlation <= np.quantile(correlation, PARAMS.plainest_share)]
    centred = plain - plain.mean(axis=(1, 2), keepdims=True)
    return float(np.median((centred**3).mean(axis=(1, 2)) / centred.var(axis=(1, 2)) ** 2))


def _is_plausible(blocks: Array, scale: Scale) -> bool:
    if scale == "decibels":
        return bool(np.median(blocks) >= PARAMS.min_median_db)
    return bool((blocks < 0).mean() <= PARAMS.max_negative)


def _is_speckled(amplitude: Array) -> bool:
    """Whether all ground is rough by about the same proportion, and from each pixel to the next."""
    calm = _calm_contrast(amplitude)
    even = np.median(_contrast(amplitude)) <= PARAMS.max_unevenness * calm
    independent = np.median(_neighbour_correlation(amplitude)) <= PARAMS.max_neighbour_correlation
    return bool(calm >= PARAMS.min_contrast and even and independent)


def _contrast(blocks: Array) -> Array:
    return blocks.std(axis=(1, 2)) / blocks.mean(axis=(1, 2))


def _calm_contrast(blocks: Array) -> float:
    return float(np.percentile(_contrast(blocks), PARAMS.calm_percentile))


def _neighbour_correlation(blocks: Array) -> Array:
    """(blocks,) from the mean squared step between neighbours, which is 2 * variance * (1 - correlation)."""
    down, across = (np.square(np.diff(blocks, axis=axis)).mean(axis=(1, 2)) for axis in (1, 2))
    return 1 - (down + across) / (4 * blocks.var(axis=(1, 2)))


def _reconcile(found: Sequence[Radar | None], medians: Sequence[float]) -> list[Radar | None]:
    """One reading for the dates whose values are on one scale, given each date's own and its median value.

    Amplitude and power are not always told apart, and two dates of one product must not be read differently.
    """

    def on_one_scale(median: float, other: float) -> bool:
        ratio = PARAMS.one_scale_ratio
        return (median < 0 and other < 0) or (median > 0 and 1 / ratio < other / median < ratio)

    speckled, readings = any(radar and radar.speckled for radar in found), []
    for own, median in zip(found, medians, strict=True):
        scales = [
            radar.scale for radar, other in zip(found, medians, strict=True) if radar and on_one_scale(median, other)
        ]
        scale = max(sorted(set(scales)), key=scales.count) if scales else own and own.scale
        readings.append(Radar(scale, speckled) if scale else None)
    return readings

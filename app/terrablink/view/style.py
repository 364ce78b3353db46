"""How bands become colours on screen: band combinations and contrast stretches.

A stretch is for the eye alone: it clips, and the analyst can change it. Scores and maps have their own normalisations,
which never clip, so nothing here reaches them.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from cachetools.func import lru_cache

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.clear_dates import select_clearest
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.reader import Reader, Sample
from terrablink.imagery.stretch import AS_STORED, GAMMA, NATURAL_GAMMA, Stretch, fit_display_stretch
from terrablink.learning.tables import space_evenly

BACKGROUND = (13, 16, 20)
PRESETS: dict[str, tuple[str, ...]] = {
    "Natural colour": band_roles.VISIBLE,
    "Colour infrared": ("nir", "red", "green"),
    "Short-wave infrared": ("swir2", "nir", "red"),
}


@dataclass(frozen=True)
class StretchParams:
    """When one stretch serves all the dates, so that blinking shows change and not a change of stretch."""

    max_sampled_dates: int = 9
    as_clear: float = 0.6
    """Of the clearest date's clear share, for a date to count towards the shared stretch."""
    outlying_dates: float = 0.15
    """The share of dates whose darkest or brightest ground the shared stretch may clip."""
    suited_ranges: tuple[float, float] = (0.3, 3)
    """Most dates' own ranges, as multiples of a shared one that suits them."""
    max_suited_offset: float = 0.12
    """Of the shared range. A typical date further off than this would be murky or washed out."""
    min_clear_to_match: float = 0.1
    """A cloudier date keeps the shared stretch, since its own would be that of its cloud."""
    min_haze: float = 0.03
    """Of the shared range. Less is left on, so that ground which did not change keeps its very colours."""


PARAMS = StretchParams()
_MEDIAN_PIXELS = 20_000


def make_ramp(*colours: tuple[int, int, int]) -> Array:
    """(256, 3) through evenly spaced colours."""
    stops = np.linspace(0, 255, len(colours))
    channels = [np.interp(np.arange(256), stops, channel) for channel in zip(*colours, strict=True)]
    return np.stack(channels, axis=1).astype(np.uint8)


RAMPS = {"heat": make_ramp((150, 40, 160), (235, 70, 80), (255, 160, 30), (255, 250, 170))}


class Ramp(NamedTuple):
    """For a legend: a run of colours, and the values at its ends."""

    title: str
    colours: Array
    """(steps, 3) bytes."""
    low: str
    high: str
    middle: str = ""


class Style(msgspec.Struct, frozen=True):
    channels: tuple[str, ...] = PRESETS["Natural colour"]
    """Band names for red, green and blue."""
    index: str = ""
    """An index's name or a formula, which shows in place of the channels."""
    matched: bool | None = None
    """Stretch each date by itself. None does so only where their values are on different scales."""
    region: tuple[Box, int] | None = None
    """The box, and its level, to fit the stretch to. None is the whole scene."""
    black: float = 0.0
    white: float = 1.0
    """Both as fractions of the fitted range."""
    gamma: float = GAMMA
    """`GAMMA` leaves a stretch its own curve, and more lifts it in proportion."""
    enhanced: bool = False
    """Stretch each channel of natural colour by itself, which gives more contrast and false hues."""
    reach: float = 1.0
    """The ends of a difference's ramp, as a multiple of the fitted ones."""


def band_names(acquisition: Acquisition) -> list[str]:
    """With the narrow near infrared standing in, where there is no other."""
    names = list(acquisition.band_names)
    return names if "nir" in names else ["nir" if name == "nir08" else name for name in names]


def choose_bands(acquisition: Acquisition, style: Style) -> tuple[int, ...]:
    channels = style.channels if len(style.channels) == 3 else band_roles.VISIBLE  # formats 1 and 2 hold an index's two
    return band_roles.choose_colour_bands(band_names(acquisition), channels)


def _typical_offsets(lows: Array, highs: Array) -> Array:
    """For each channel, how far both ends of (dates, channels) ranges lie from the usual. An event moves only one."""
    dark, bright = (ends - np.median(ends, axis=0) for ends in (lows, highs))
    together = np.where(dark * bright > 0, np.minimum(abs(dark), abs(bright)), 0)
    return np.median(together, axis=0)


class _Fitting(NamedTuple):
    """The part of a style on which a fitted stretch depends."""

    channels: tuple[str, ...]
    region: tuple[Box, int] | None
    enhanced: bool

    @classmethod
    def of(cls, style: Style) -> "_Fitting":
        return cls(style.channels, style.region, style.enhanced)


class _DateFit(NamedTuple):
    stretch: Stretch
    median: Array
    """Of each channel."""
    clear_share: float


class _SharedFit(NamedTuple):
    stretch: Stretch
    suits: bool
    """Whether most dates look right in it."""
    least_median: Array | float = 0.0

    def remove_haze(self, date: _DateFit) -> Stretch:
        """With black raised by a date's extra haze, which lifts its dark and its usual ground. An event moves one."""
        low, high = np.array(self.stretch.low), self.stretch.high
        haze = np.minimum(date.stretch.low - low, date.median - self.least_median).clip(0)
        if (haze / (high - low)).max() < PARAMS.min_haze:
            return self.stretch
        return Stretch(tuple((low + haze).tolist()), high, self.stretch.gamma)


class ColourMapper:
    """Fits stretches on a fixed sample, so that they change with neither the view nor the date. For any thread."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._region_samples: Cache[Sample] = Cache(shared=True)
        self._own = lru_cache(4096)(self._fit_date)
        self._shared = lru_cache(16)(self._fit_all_dates)

    def _sample(self, acquisition: Acquisition, fitting: _Fitting) -> Sample:
        bands, region = choose_bands(acquisition, Style(fitting.channels)), fitting.region
        if region is None:
            return self._reader.sample(acquisition, bands)
        read = partial(self._reader.read_bands, acquisition, bands, *region, screened=False)
        return self._region_samples.get((acquisition, bands, region), lambda: Sample.of([read()]))

    def _fit_date(self, acquisition: Acquisition, fitting: _Fitting) -> _DateFit:
        samples, clear_share, _ = self._sample(acquisition, fitting)
        if acquisition.granules[0].bands[0].palette_channel is not None:  # its colours are meant as they are
            stretch = AS_STORED
        elif fitting.enhanced:
            stretch = Stretch.of(samples)
        else:
            bands = choose_bands(acquisition, Style(fitting.channels))
            stretch = fit_display_stretch(samples, band_names(acquisition), bands, tight=fitting.region is not None)
        thinned = samples[:, :: 1 + samples.shape[1] // _MEDIAN_PIXELS]
        return _DateFit(stretch, np.median(thinned, axis=1) if samples.size else np.zeros(3), clear_share)

    def _fit_all_dates(self, fitting: _Fitting) -> _SharedFit:
        """One stretch from some clear dates."""
        acquisitions = self._reader.survey.acquisitions
        picked = space_evenly(0, len(acquisitions) - 1, PARAMS.max_sampled_dates)
        fitted = {index: self._own(acquisitions[index], fitting) for index in picked}
        clearest = select_clearest({index: fit.clear_share for index, fit in fitted.items()}, PARAMS.as_clear)
        ranges = [fitted[index].stretch for index in clearest]
        if any(stretch.gamma == AS_STORED.gamma for stretch in ranges):  # photographs keep their own colours
            return _SharedFit(ranges[0], suits=len(set(ranges)) == 1)
        lows = np.array([stretch.low for stretch in ranges])
        highs = np.array([stretch.high for stretch in ranges])
        low = np.quantile(lows, PARAMS.outlying_dates, axis=0)
        high = np.quantile(highs, 1 - PARAMS.outlying_dates, axis=0)
        own_ranges = (highs - lows).mean(axis=1) / (high - low).mean()
        narrow, wide = np.quantile(own_ranges, [0.25, 0.75], method="lower")
        offset = (_typical_offsets(lows, highs) / (high - low)).max()
        narrowest, widest = PARAMS.suited_ranges
        suits = bool(narrow > narrowest and wide < widest and offset < PARAMS.max_suited_offset)
        stretch = Stretch(tuple(low.tolist()), tuple(high.tolist()), ranges[0].gamma)
        return _SharedFit(stretch, suits, np.min([fitted[index].median for index in clearest], axis=0))

    def fit_stretch(self, acquisition: Acquisition, style: Style) -> Stretch:
        """Before the analyst's own black and white. A long series plays without a sample of each date being read."""
        shared = self._shared(_Fitting.of(style))
        is_long_series = len(self._reader.survey.acquisitions) > PARAMS.max_sampled_dates
        if style.matched is False or (style.matched is None and shared.suits and is_long_series):
            return shared.stretch
        own = self._own(acquisition, _Fitting.of(style))
        if not shared.suits:
            return own.stretch
        if own.clear_share <= PARAMS.min_clear_to_match:
            return shared.stretch
        if style.matched:
            return own.stretch
        return shared.remove_haze(own) if shared.stretch.gamma == NATURAL_GAMMA else shared.stretch

    def to_colours(self, acquisition: Acquisition, pixels: Pixels, style: Style) -> Array:
        """(rows, columns, 3) from the pixels of `choose_bands`."""
        stretch = self.fit_stretch(acquisition, style).narrow(style.black, style.white)
        result = stretch.colours(pixels.values, style.gamma / GAMMA)
        if pixels.state.max() == NODATA:
            result[pixels.state == NODATA] = BACKGROUND
        return result

    def sample_shares(self, acquisition: Acquisition, style: Style) -> Array:
        """(channels, pixels) of the date's sample, as shares of the fitted range."""
        fitted = self.fit_stretch(acquisition, style)
        low, high = np.c_[list(fitted.low)], np.c_[list(fitted.high)]
        return (self._sample(acquisition, _Fitting.of(style)).values - low) / (high - low)

"""How bands become colours on screen: band combinations, indexes and contrast stretches.

A stretch is for the eye alone: it clips, and the analyst can change it. Scores and maps have their own normalisations,
which never clip, so nothing here reaches them.
"""

from dataclasses import dataclass
from functools import partial

import cv2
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
from terrablink.imagery.stretch import GAMMA, Stretch
from terrablink.learning.tables import space_evenly

BACKGROUND = (13, 16, 20)
PRESETS: dict[str, tuple[str, ...]] = {
    "Natural colour": ("red", "green", "blue"),
    "Colour infrared": ("nir", "red", "green"),
    "Short-wave infrared": ("swir2", "nir", "red"),
}
INDEXES: dict[str, tuple[str, ...]] = {"NDVI": ("nir", "red"), "NDWI": ("green", "nir")}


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


PARAMS = StretchParams()


def _make_ramp(*colours: tuple[int, int, int]) -> Array:
    """(256, 3) through evenly spaced colours."""
    stops = np.linspace(0, 255, len(colours))
    channels = [np.interp(np.arange(256), stops, channel) for channel in zip(*colours, strict=True)]
    return np.stack(channels, axis=1).astype(np.uint8)


RAMPS = {
    "NDVI": _make_ramp((30, 50, 110), (90, 110, 150), (176, 150, 116), (190, 205, 95), (0, 90, 35)),
    "NDWI": _make_ramp((90, 60, 20), (170, 140, 95), (235, 235, 225), (70, 160, 215), (5, 45, 130)),
    "heat": _make_ramp((150, 40, 160), (235, 70, 80), (255, 160, 30), (255, 250, 170)),
}


class Style(msgspec.Struct, frozen=True):
    channels: tuple[str, ...] = PRESETS["Natural colour"]
    """Band names for red, green and blue; or the two of an index."""
    index: str = ""
    matched: bool | None = None
    """Stretch each date by itself. None does so only where their values are on different scales."""
    region: tuple[Box, int] | None = None
    """The box, and its level, to fit the stretch to. None is the whole scene."""
    black: float = 0.0
    white: float = 1.0
    """Both as fractions of the fitted range."""
    gamma: float = GAMMA


def band_names(acquisition: Acquisition) -> list[str]:
    """With the narrow near infrared standing in, where there is no other."""
    names = list(acquisition.band_names)
    return names if "nir" in names else ["nir" if name == "nir08" else name for name in names]


def choose_bands(acquisition: Acquisition, style: Style) -> tuple[int, ...]:
    return band_roles.choose_colour_bands(band_names(acquisition), style.channels)


def _typical_offsets(lows: Array, highs: Array) -> Array:
    """For each channel, how far both ends of (dates, channels) ranges lie from the usual. An event moves only one."""
    dark, bright = (ends - np.median(ends, axis=0) for ends in (lows, highs))
    together = np.where(dark * bright > 0, np.minimum(abs(dark), abs(bright)), 0)
    return np.median(together, axis=0)


class ColourMapper:
    """Fits stretches on a fixed sample, so that they change with neither the view nor the date. For any thread."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._region_samples: Cache[Sample] = Cache(shared=True)
        self._own = lru_cache(4096)(self._own_stretch)
        self._shared = lru_cache(16)(self._shared_stretch)

    def _sample(self, acquisition: Acquisition, channels: tuple[str, ...], region: tuple[Box, int] | None) -> Sample:
        bands = choose_bands(acquisition, Style(channels))
        if region is None:
            return self._reader.sample(acquisition, bands)
        read = partial(self._reader.read_bands, acquisition, bands, *region, screened=False)
        return self._region_samples.get((acquisition, bands, region), lambda: Sample.of([read()]))

    def _own_stretch(
        self, acquisition: Acquisition, channels: tuple[str, ...], region: tuple[Box, int] | None
    ) -> tuple[Stretch, float]:
        """With the share of the date that is clear."""
        samples, clear, _ = self._sample(acquisition, channels, region)
        if acquisition.granules[0].bands[0].palette_channel is not None:  # its colours are meant as they are
            return Stretch((0.0,) * len(samples), (255.0,) * len(samples)), clear
        return Stretch.of(samples), clear

    def _shared_stretch(self, channels: tuple[str, ...], region: tuple[Box, int] | None) -> tuple[Stretch, bool]:
        """One stretch from some clear dates, and whether it suits them all."""
        acquisitions = self._reader.survey.acquisitions
        picked = space_evenly(0, len(acquisitions) - 1, PARAMS.max_sampled_dates)
        fitted = {index: self._own(acquisitions[index], channels, region) for index in picked}
        clearest = select_clearest({index: clear for index, (_, clear) in fitted.items()}, PARAMS.as_clear)
        ranges = [fitted[index][0] for index in clearest]
        if len({len(stretch.low) for stretch in ranges}) > 1:
            return ranges[0], False
        lows = np.array([stretch.low for stretch in ranges])
        highs = np.array([stretch.high for stretch in ranges])
        low = np.quantile(lows, PARAMS.outlying_dates, axis=0)
        high = np.quantile(highs, 1 - PARAMS.outlying_dates, axis=0)
        own_ranges = (highs - lows).mean(axis=1) / (high - low).mean()
        narrow, wide = np.quantile(own_ranges, [0.25, 0.75], method="lower")
        offset = (_typical_offsets(lows, highs) / (high - low)).max()
        narrowest, widest = PARAMS.suited_ranges
        suits = bool(narrow > narrowest and wide < widest and offset < PARAMS.max_suited_offset)
        return Stretch(tuple(low.tolist()), tuple(high.tolist())), suits

    def fit_stretch(self, acquisition: Acquisition, style: Style) -> Stretch:
        """Before the analyst's own black and white."""
        shared, suits = self._shared(style.channels, style.region)
        if style.matched or (style.matched is None and not suits):
            own, clear = self._own(acquisition, style.channels, style.region)
            return own if clear > PARAMS.min_clear_to_match or not suits else shared
        return shared

    def to_colours(self, acquisition: Acquisition, pixels: Pixels, style: Style) -> Array:
        """(rows, columns, 3) from the pixels of `choose_bands`."""
        if style.index and len(pixels.values) == 2:
            ratio = normalised_difference(*pixels.values)
            levels = Stretch((2 * style.black - 1,), (2 * style.white - 1,)).levels([ratio])
            result = RAMPS[style.index].take(levels, axis=0)
        elif style.index:  # this date lacks the bands
            first = pixels.values[:1]
            result = cv2.cvtColor(Stretch.of(first.reshape(1, -1)).levels(first), cv2.COLOR_GRAY2RGB)
        else:
            fitted = self.fit_stretch(acquisition, style)
            low = np.array(fitted.low)
            span = np.subtract(fitted.high, fitted.low)
            ends = (tuple((low + share * span).tolist()) for share in (style.black, style.white))
            result = Stretch(*ends).colours(pixels.values, style.gamma)
        if pixels.state.max() == NODATA:
            result[pixels.state == NODATA] = BACKGROUND
        return result

    def histogram(self, acquisition: Acquisition, style: Style, edges: Array) -> Array:
        """(channels, bins), with `edges` as fractions of the fitted range."""
        samples = self._sample(acquisition, style.channels, style.region).values
        if style.index and len(samples) == 2:
            return np.histogram((normalised_difference(*samples) + 1) / 2, edges)[0][None]
        fitted = self.fit_stretch(acquisition, Style(style.channels, "", style.matched, style.region))
        scaled = ((row - low) / (high - low) for row, low, high in zip(samples, fitted.low, fitted.high, strict=False))
        return np.stack([np.histogram(row, edges)[0] for row in scaled])


def normalised_difference(first: Array, second: Array) -> Array:
    total = first + second
    return np.divide(first - second, total, out=np.zeros_like(total), where=total > 0)

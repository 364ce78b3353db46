"""How bands become colours. Nothing here reaches the scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.budget import CACHES, Worth
from terrablink.cache import Cache, memoised
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask, as_holes
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.stretch import GAMMA, Stretch

RegionReader = Callable[[Acquisition, Box, Sequence[int], int], Pixels]

BACKGROUND = (13, 16, 20)
PRESETS: dict[str, tuple[str, ...]] = {
    "Natural colour": ("red", "green", "blue"),
    "Colour infrared": ("nir", "red", "green"),
    "Short-wave infrared": ("swir2", "nir", "red"),
}
INDEXES: dict[str, tuple[str, ...]] = {"NDVI": ("nir", "red"), "NDWI": ("green", "nir")}

_MAX_SAMPLED_PARTS = 9
_MAX_SAMPLED_DATES = 9
_MIN_CLEAR_SHARE = 0.02  # with less, cloud is sampled too
_MIN_CLEAR_TO_MATCH = 0.1  # a cloudier date would be stretched to its cloud
_CLEAR_ENOUGH = 0.6  # of the clearest date's share, for a date to count towards the shared stretch
_OUTLYING_DATES = 0.15  # the share of dates whose darkest or brightest ground a shared stretch may clip
_SUITED_RANGES = (0.3, 3)  # most dates' own ranges, as multiples of a shared one that suits them
_MAX_SUITED_OFFSET = 0.12  # of a shared range; a typical date further off than this would be murky or washed out


def ramp(*colours: tuple[int, int, int]) -> Array:
    """(256, 3) through evenly spaced colours."""
    stops = np.linspace(0, 255, len(colours))
    return np.stack([np.interp(np.arange(256), stops, channel) for channel in zip(*colours, strict=True)], 1).astype(
        np.uint8
    )


RAMPS = {
    "NDVI": ramp((30, 50, 110), (90, 110, 150), (176, 150, 116), (190, 205, 95), (0, 90, 35)),
    "NDWI": ramp((90, 60, 20), (170, 140, 95), (235, 235, 225), (70, 160, 215), (5, 45, 130)),
    "heat": ramp((150, 40, 160), (235, 70, 80), (255, 160, 30), (255, 250, 170)),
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


def bands_for(acquisition: Acquisition, style: Style) -> tuple[int, ...]:
    return band_roles.colour_bands(band_names(acquisition), style.channels)


def _typical_offsets(lows: Array, highs: Array) -> Array:
    """For each channel, how far both ends of (dates, channels) ranges lie from the usual. An event moves only one."""
    dark, bright = (ends - np.median(ends, axis=0) for ends in (lows, highs))
    together = np.where(dark * bright > 0, np.minimum(abs(dark), abs(bright)), 0)
    return np.median(together, axis=0)


class Colourist:
    """Fits stretches on a fixed sample, so that they change with neither the view nor the date. For any thread."""

    def __init__(
        self, stack: Stack, survey: Survey, read_region: RegionReader, suspected_clouds: Mapping[str, CloudMask]
    ) -> None:
        self._suspected_clouds = suspected_clouds
        self._stack = stack
        self._survey = survey
        self._read_region = read_region
        self._sampled: Cache[tuple[Array, float]] = CACHES.admit(Cache(size=lambda one: one[0].nbytes), Worth.COSTLY)
        self._own = memoised(4096)(self._own_stretch)
        self._shared = memoised(16)(self._shared_stretch)

    def samples(
        self, acquisition: Acquisition, channels: tuple[str, ...], region: tuple[Box, int] | None
    ) -> tuple[Array, float]:
        """(channels, pixels) of clear ground, or of cloud if there is no other; and the share that is clear."""
        return self._sampled.get((acquisition, channels, region), partial(self._sample, acquisition, channels, region))

    def _sample(
        self, acquisition: Acquisition, channels: tuple[str, ...], region: tuple[Box, int] | None
    ) -> tuple[Array, float]:
        bands = bands_for(acquisition, Style(channels))
        reads = (
            [self._read_region(acquisition, region[0], bands, region[1])]
            if region
            else self._spread_reads(acquisition, bands)
        )
        clear = sum(int((pixels.state <= CLEAR).sum()) for pixels in reads)
        present = sum(int((pixels.state <= CLOUD).sum()) for pixels in reads)
        worst = CLEAR if clear > _MIN_CLEAR_SHARE * present else CLOUD
        values = np.concatenate([pixels.values[:, pixels.state <= worst] for pixels in reads], axis=1)
        return values, clear / max(present, 1)

    def _spread_reads(self, acquisition: Acquisition, bands: Sequence[int]) -> list[Pixels]:
        """A few parts from all over the scene that hold data. Suspected cloud counts as cloud."""
        parts = scene_sample.strata(self._survey.grid.box, len(bands))
        reads = []
        for at in np.random.default_rng(0).permutation(len(parts)):
            box = parts[at][0]
            pixels = as_holes(
                self._stack.read(acquisition, box, bands), self._suspected_clouds.get(acquisition.id), box
            )
            if (pixels.state != NODATA).any():
                reads.append(pixels.part(*np.s_[::2, ::2]) if len(parts) > 4 else pixels)
            if len(reads) == _MAX_SAMPLED_PARTS:
                break
        return reads or [Pixels.nothing(len(bands), (1, 1))]

    def _own_stretch(
        self, acquisition: Acquisition, channels: tuple[str, ...], region: tuple[Box, int] | None
    ) -> tuple[Stretch, float]:
        samples, clear = self.samples(acquisition, channels, region)
        if acquisition.granules[0].bands[0].palette_channel is not None:  # its colours are meant as they are
            return Stretch((0.0,) * len(samples), (255.0,) * len(samples)), clear
        return Stretch.of(samples), clear

    def _shared_stretch(self, channels: tuple[str, ...], region: tuple[Box, int] | None) -> tuple[Stretch, bool]:
        """One stretch from some clear dates, and whether it suits them all."""
        acquisitions = self._survey.acquisitions
        picked = {
            acquisitions[at] for at in np.linspace(0, len(acquisitions) - 1, _MAX_SAMPLED_DATES).round().astype(int)
        }
        fitted = [self._own(acquisition, channels, region) for acquisition in picked]
        clearest = max(clear for _, clear in fitted)
        ranges = [stretch for stretch, clear in fitted if clear >= _CLEAR_ENOUGH * clearest]
        if len({len(stretch.low) for stretch in ranges}) > 1:
            return ranges[0], False
        lows = np.array([stretch.low for stretch in ranges])
        highs = np.array([stretch.high for stretch in ranges])
        low = np.quantile(lows, _OUTLYING_DATES, axis=0)
        high = np.quantile(highs, 1 - _OUTLYING_DATES, axis=0)
        own_ranges = (highs - lows).mean(axis=1) / (high - low).mean()
        narrow, wide = np.quantile(own_ranges, [0.25, 0.75], method="lower")
        offset = (_typical_offsets(lows, highs) / (high - low)).max()
        suits = bool(narrow > _SUITED_RANGES[0] and wide < _SUITED_RANGES[1] and offset < _MAX_SUITED_OFFSET)
        return Stretch(tuple(low.tolist()), tuple(high.tolist())), suits

    def fitted(self, acquisition: Acquisition, style: Style) -> Stretch:
        """Before the analyst's own black and white."""
        shared, suits = self._shared(style.channels, style.region)
        if style.matched or (style.matched is None and not suits):
            own, clear = self._own(acquisition, style.channels, style.region)
            return own if clear > _MIN_CLEAR_TO_MATCH or not suits else shared
        return shared

    def colours(self, acquisition: Acquisition, pixels: Pixels, style: Style) -> Array:
        """(rows, columns, 3) from the pixels of `bands_for`."""
        if style.index and len(pixels.values) == 2:
            ratio = normalised_difference(*pixels.values)
            levels = Stretch((2 * style.black - 1,), (2 * style.white - 1,)).levels([ratio])
            result = RAMPS[style.index].take(levels, axis=0)
        elif style.index:  # this date lacks the bands
            result = cv2.cvtColor(
                Stretch.of(pixels.values[:1].reshape(1, -1)).levels(pixels.values[:1]), cv2.COLOR_GRAY2RGB
            )
        else:
            fitted = self.fitted(acquisition, style)
            low = np.array(fitted.low)
            span = np.subtract(fitted.high, fitted.low)
            ends = (tuple((low + share * span).tolist()) for share in (style.black, style.white))
            result = Stretch(*ends).colours(pixels.values, style.gamma)
        if pixels.state.max() == NODATA:
            result[pixels.state == NODATA] = BACKGROUND
        return result

    def histogram(self, acquisition: Acquisition, style: Style, edges: Array) -> Array:
        """(channels, bins), with `edges` as fractions of the fitted range."""
        samples = self.samples(acquisition, style.channels, style.region)[0]
        if style.index and len(samples) == 2:
            return np.histogram((normalised_difference(*samples) + 1) / 2, edges)[0][None]
        fitted = self.fitted(acquisition, Style(style.channels, "", style.matched, style.region))
        scaled = ((row - low) / (high - low) for row, low, high in zip(samples, fitted.low, fitted.high, strict=False))
        return np.stack([np.histogram(row, edges)[0] for row in scaled])


def normalised_difference(first: Array, second: Array) -> Array:
    total = first + second
    return np.divide(first - second, total, out=np.zeros_like(total), where=total > 0)

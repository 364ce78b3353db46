"""Values to display colours: the contrast stretch, and how it is fitted to photographs, natural colour and the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import is_natural_colour

GAMMA = 1.4
NATURAL_GAMMA = 1.6


@dataclass(frozen=True)
class ColourParams:
    """What keeps natural colour natural."""

    byte_range: tuple[float, float] = (16, 300)
    """The brightest ground of 8-bit imagery lies in this range. Resampling overshoots 255 a little."""
    max_photograph_bands: int = 4
    """With more, 8-bit values are a sensor's counts."""
    min_photograph_range: float = 150
    """Of 255. A flatter photograph is widened to this, by one gain for all three colours."""
    max_photograph_gain: float = 2.5
    green_haze_share: float = 0.45
    """Of blue's extra haze over red, what green has. Rayleigh scattering gives about 0.35, and aerosols 0.55."""
    kept_darkness: float = 0.15
    """Of the dark object's value, what is taken for its own colour and not for haze."""
    max_kept_darkness: float = 0.05
    """The same as a share of the scene's range, since counts may start far above zero."""
    white_balance: float = 0.5
    """How far the brightest ground is made neutral, from 0 to 1. The air dims blue most, and bands differ in gain."""
    max_tint: float = 1.5
    """Bright ground that is further from neutral than this ratio has a colour of its own."""
    min_headroom: float = 2.2
    """White is at least this many times the median."""
    max_greenness: float = 0.14
    """The median's excess of green, as a share of the range. An even forest then stays dark green, and not lurid."""


PARAMS = ColourParams()


class Stretch(msgspec.Struct, frozen=True):
    """The values that show as black and as white, for each channel, and the curve between them."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    gamma: float = GAMMA

    @classmethod
    def of(cls, samples: Array) -> "Stretch":
        """Each channel by itself, from (channels, pixels). This gives the most contrast, and changes hues.

        It leaves headroom, since bright objects are often the change.
        """
        if not samples.size:
            return cls((0.0,) * len(samples), (1.0,) * len(samples))
        low, usual, high = _find_percentiles(samples, 0.5, 85, 99.6)
        high = _cap_white(low, usual, high)
        # A single value shows as grey, unlike the dark where there is none.
        spare = np.where(high > low, 0, np.maximum(1, abs(low) * 1e-3))
        low, high = low - spare, high + spare
        return cls(tuple(map(float, low - 0.04 * (high - low))), tuple(map(float, high)))

    def narrow(self, black: float, white: float) -> "Stretch":
        """With its ends at these shares of its range."""
        low, span = np.array(self.low), np.subtract(self.high, self.low)
        return Stretch(tuple((low + black * span).tolist()), tuple((low + white * span).tolist()), self.gamma)

    def levels(self, values: Iterable[Array]) -> Array:
        """(rows, columns, channels) uint8, linear, from (channels, rows, columns)."""
        planes = []
        for plane, low, high in zip(values, self.low, self.high, strict=True):
            gain = 255 / max(high - low, 1e-30)
            planes.append(cv2.addWeighted(plane, gain, plane, 0, -low * gain, dtype=cv2.CV_8U))
        return cv2.merge(planes)

    def colours(self, values: Iterable[Array], lift: float = 1.0) -> Array:
        """The levels on its curve. `lift` multiplies the gamma."""
        return cv2.LUT(self.levels(values), gamma_table(self.gamma * lift))


AS_STORED = Stretch((0.0,) * 3, (255.0,) * 3, gamma=1.0)
"""Leaves an 8-bit picture as it is."""


def is_eight_bit(samples: Array) -> bool:
    """Whether some values look like bytes, and not like reflectance or a wider sensor's counts."""
    dimmest, brightest = PARAMS.byte_range
    return bool(dimmest < samples.max() < brightest)


def fit_display_stretch(samples: Array, names: Sequence[str], bands: Sequence[int], *, tight: bool = False) -> Stretch:
    """The stretch that people see. `samples` is (3, pixels) of the `bands` at some positions among a date's `names`.

    A finished photograph keeps its colours, other natural colour keeps its hues, and the rest gets the most contrast.
    A `tight` stretch of natural colour also keeps the hues, but spreads the samples from black to white.
    """
    if not (samples.size and is_natural_colour(names, bands)):
        return Stretch.of(samples)
    dark, median, usual, bright = _find_percentiles(samples, 0.5, 50, 85, 99.6)
    is_photograph = len(names) <= PARAMS.max_photograph_bands and is_eight_bit(samples)
    if is_photograph and not tight:
        return _fit_photograph(float(dark.min()), float(bright.max()))
    if not (bright > dark).all():
        return Stretch.of(samples)
    bright = _cap_white(dark, usual, bright)
    if tight:
        black = np.full(3, dark.min()) if is_photograph else _estimate_haze(dark)
        return Stretch(tuple(black.tolist()), tuple((black + (bright - black).max()).tolist()))
    return _fit_natural_colour(dark, median, bright)


def _fit_photograph(dark: float, bright: float) -> Stretch:
    """As it is stored, unless it is flat. Its unused levels are then cut from both ends in proportion."""
    if bright - dark >= PARAMS.min_photograph_range or bright == dark:
        return AS_STORED
    span = 255 * max((bright - dark) / PARAMS.min_photograph_range, 1 / PARAMS.max_photograph_gain)
    black = (255 - span) * dark / (255 - (bright - dark))
    return Stretch((black,) * 3, (black + span,) * 3, AS_STORED.gamma)


def _fit_natural_colour(dark: Array, median: Array, bright: Array) -> Stretch:
    """Haze is taken off, and after a mild white balance red, green and blue share one range, which keeps the hues."""
    black = _estimate_haze(dark)
    black -= min(PARAMS.kept_darkness * max(black[0], 0), PARAMS.max_kept_darkness * (bright - dark).mean())
    tints = (bright - black) / (bright - black)[0]
    gains = tints.clip(1 / PARAMS.max_tint, [1, 1, PARAMS.max_tint]) ** PARAMS.white_balance  # green may be leaves
    red, green, blue = (median - black) / gains
    span = max(
        ((bright - black) / gains).max(),
        PARAMS.min_headroom * (red + green + blue) / 3,
        (green - max(red, blue)) / PARAMS.max_greenness,
    )
    return Stretch(tuple(black.tolist()), tuple((black + span * gains).tolist()), NATURAL_GAMMA)


def _estimate_haze(dark: Array) -> Array:
    """As much of the darkest ground's red, green and blue as the air can explain.

    Haze grows steadily from red to blue. Dark ground that is greener or redder than that has a colour of its own.
    """
    red, blue = dark.min(), dark[2]
    return np.array([red, min(dark[1], red + PARAMS.green_haze_share * (blue - red)), blue], float)


def _find_percentiles(samples: Array, *percents: float) -> Array:
    return np.percentile(samples[:, :: 1 + samples.shape[1] // 100_000], percents, axis=1)


def _cap_white(low: Array, usual: Array, high: Array) -> Array:
    """Unmasked cloud would otherwise leave the ground in the dark."""
    return np.where(usual > low, np.minimum(high, low + 3.5 * (usual - low)), high)


@lru_cache(maxsize=8)
def gamma_table(gamma: float) -> Array:
    return np.round(255 * np.linspace(0, 1, 256) ** (1 / gamma)).astype(np.uint8)

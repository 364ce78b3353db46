"""One date in the terms of the cloud screen. Every measure is relative to its own ground, so no scale is assumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.filters import dilate, remove_specks
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.pixels import Pixels

_MIN_BANDS_WITH_COASTAL = 11
"""Only Sentinel-2's and Landsat 8's full stacks are this long, and both begin with a coastal band."""

_MIN_BANDS_WITH_RED_EDGES = 12
"""Sentinel-2 has three red-edge bands between red and near infrared. Landsat 8, with 11 bands, has none."""

_MAX_GUESSED_BANDS = 13
"""Longer stacks are hyperspectral, where a position says nothing about a wavelength."""


class Bands(NamedTuple):
    """Positions among a date's planes."""

    blue: int
    green: int
    red: int
    nir: int | None


def find_bands(roles: Sequence[str]) -> Bands | None:
    """From a name for each plane. Where no name is a role, the order is guessed. None if there is no colour."""
    position = {role: at for at, role in enumerate(roles) if role in ROLES}
    if not position:
        return _guess_bands(len(roles))
    if "green" not in position or "red" not in position:
        return None
    # ASTER and SPOT have no blue band, and green is the next best at showing haze.
    blue = position.get("blue", position["green"])
    nir = position.get("nir", position.get("nir08"))
    return Bands(blue, position["green"], position["red"], nir)


def _guess_bands(count: int) -> Bands | None:
    if count < 3 or count > _MAX_GUESSED_BANDS:
        return None
    if count == 3:
        return Bands(blue=2, green=1, red=0, nir=None)
    if count < _MIN_BANDS_WITH_COASTAL:
        return Bands(blue=0, green=1, red=2, nir=3)
    return Bands(blue=1, green=2, red=3, nir=7 if count >= _MIN_BANDS_WITH_RED_EDGES else 4)


def percentiles(sample: Array, *percents: float) -> list[float]:
    """The values of nearest rank in a (pixels,) sample, which must not be empty."""
    ordered = np.sort(sample)
    return [float(ordered[round(percent / 100 * (len(ordered) - 1))]) for percent in percents]


def percentile(sample: Array, percent: float) -> float:
    return percentiles(sample, percent)[0]


def median(sample: Array) -> float:
    return percentile(sample, 50)


_TINY = 1e-30


class Slopes(NamedTuple):
    """A plane's change per pixel, as (rows, columns). It is zero next to missing pixels."""

    down: Array
    across: Array

    @classmethod
    def of(cls, plane: Array, present: Array) -> "Slopes":
        down = cv2.Sobel(plane, cv2.CV_32F, 0, 1, scale=1 / 8)
        across = cv2.Sobel(plane, cv2.CV_32F, 1, 0, scale=1 / 8)
        if not present.all():
            unknown = dilate(~present, 1)
            down[unknown] = 0
            across[unknown] = 0
        return cls(down, across)


class Blobs:
    """The patches of a mask, each with a rim of one pixel so that its edge is inside. Measures are (blobs,)."""

    def __init__(self, mask: Array) -> None:
        body = remove_specks(mask)
        rimmed = dilate(body, 1)
        count, labels = cv2.connectedComponents(rimmed.view(np.uint8))
        self.count: int = count - 1
        self._shape = mask.shape
        self._positions = np.flatnonzero(rimmed)
        self._owners = self._read(labels).astype(np.intp) - 1
        self._in_body = self._read(body)
        self.area_px = self._sum(self._in_body)

    def mean(self, plane: Array) -> Array:
        return self._sum(self._read(plane) * self._in_body) / self.area_px

    def holds(self, mask: Array) -> Array:
        """Whether any pixel of each blob is in `mask`."""
        return self._sum(self._read(mask)) > 0

    def softness_px(self, height: Array, slopes: Slopes) -> Array:
        """The sum of height * slope^2 over the sum of slope^3: a length, which the steepest edges decide.

        It is 1 for a perfect step of any height and size, and half the width of an even ramp.
        """
        slope = np.hypot(self._read(slopes.down), self._read(slopes.across)).astype(float)
        weight = slope * slope
        return self._sum(weight * self._read(height)) / (self._sum(weight * slope) + _TINY)

    def likeness(self, first: Slopes, second: Slopes) -> Array:
        """The cosine between two fields of slopes: 1 where the same edges are in both, whatever their scales."""
        down, across = (self._read(plane).astype(float) for plane in first)
        other_down, other_across = (self._read(plane).astype(float) for plane in second)
        shared = self._sum(down * other_down + across * other_across)
        energies = self._sum(down**2 + across**2) * self._sum(other_down**2 + other_across**2)
        return shared / (np.sqrt(energies) + _TINY)

    def mask_of(self, chosen: Array) -> Array:
        """(rows, columns), true on the chosen blobs without their rims."""
        mask = np.zeros(self._shape, bool)
        mask.ravel()[self._positions[chosen[self._owners] & self._in_body]] = True
        return mask

    def _read(self, plane: Array) -> Array:
        return plane.ravel().take(self._positions)

    def _sum(self, values: Array) -> Array:
        return np.bincount(self._owners, values, self.count)


_SAMPLE_SIZE = 20_000
"""Enough for percentiles that are good to a few hundredths of a standard deviation."""

_MIN_SAMPLE = 50
"""With fewer clear pixels than this, statistics are taken under the provider's mask too."""

_GROUND_PERCENTILE = 45
"""Pixels darker than this in blue are ground. Their median is still ground when three quarters of a scene is cloud."""

_UNEVENNESS_IN_SPREADS = 3.0
"""Ordinary ground stays below three of its standard deviations, as measured on the dark side where no cloud is."""

_STEP_IN_BRIGHTNESS = 0.2
"""Over even ground, a step is this share of the ground's brightest band: 0.06 in reflectance over plants."""

_DARKEST_PERCENTILE = 0.5
_PATH_SHARE = 0.5
"""How much of a scene's darkest value is light scattered by the air, which shadow does not take away."""


@dataclass(frozen=True)
class Colours:
    pixels: Pixels
    bands: Bands

    @property
    def blue(self) -> Array:
        return self.pixels.values[self.bands.blue]

    @property
    def red(self) -> Array:
        return self.pixels.values[self.bands.red]

    @property
    def nir(self) -> Array | None:
        return None if self.bands.nir is None else self.pixels.values[self.bands.nir]

    @cached_property
    def present(self) -> Array:
        return self.pixels.state != NODATA

    def ignoring(self, cloud: Array) -> "Colours":
        """The same date, with a mask kept out of its statistics."""
        state = np.where(cloud & self.present, np.uint8(CLOUD), self.pixels.state)
        return Colours(Pixels(self.pixels.values, state), self.bands)

    def sample(self, plane: Array) -> Array:
        """A regular sample of a (rows, columns) plane, as (pixels,)."""
        return plane.ravel()[self._sampled]

    @cached_property
    def _sampled(self) -> Array:
        state = self.pixels.state.ravel()
        for usable in (state == CLEAR, state != NODATA):
            positions = np.flatnonzero(usable)
            if len(positions) >= _MIN_SAMPLE:
                break
        return positions[:: 1 + len(positions) // _SAMPLE_SIZE].copy()

    @cached_property
    def ground(self) -> dict[int, float]:
        """The colour of the darker ground, by the position of each band that is read."""
        blue = self.sample(self.blue)
        dark = blue <= percentile(blue, _GROUND_PERCENTILE)
        read = [band for band in self.bands if band is not None]
        return {band: median(self.sample(self.pixels.values[band])[dark]) for band in read}

    @property
    def brightness(self) -> float:
        """The ground's value in its brightest band."""
        return max(*self.ground.values(), 0.0)

    @property
    def step(self) -> float:
        """The least rise in blue that stands out from the ground."""
        return max(self.unevenness, _STEP_IN_BRIGHTNESS * self.brightness)

    @cached_property
    def unevenness(self) -> float:
        """How far ordinary ground rises in blue."""
        # These two percentiles of a Gaussian are one standard deviation apart.
        low, high = percentiles(self.sample(self.blue), 5, 26)
        return _UNEVENNESS_IN_SPREADS * (high - low)

    @cached_property
    def rise(self) -> Array:
        """Blue above the ground's. Plants, soil and water are all dark in blue, and cloud is not."""
        return self.blue - np.float32(self.ground[self.bands.blue])

    @cached_property
    def bright(self) -> Array:
        return (self.rise > self.step) & self.present

    @cached_property
    def slopes(self) -> Slopes:
        """Of blue."""
        return Slopes.of(self.blue, self.present)

    def light(self, plane: Array, ground: Array) -> Array:
        """A plane, smoothed, on a scale where 0 is black and 1 is the median over the mask `ground`."""
        sample = self.sample(plane)
        on_ground = sample[self.sample(ground)]
        black = _PATH_SHARE * percentile(sample, _DARKEST_PERCENTILE)
        usual = median(on_ground if len(on_ground) else sample)
        if usual <= black:
            return np.ones(plane.shape, np.float32)
        light = cv2.blur(plane, (3, 3))
        light -= black
        light /= usual - black
        return light

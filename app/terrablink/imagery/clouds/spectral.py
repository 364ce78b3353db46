"""What the cloud screen measures: a date's colour against its own ground, and the shape of its patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.band_roles import ROLES
from terrablink.imagery.clouds.params import PARAMS
from terrablink.imagery.filters import dilate, remove_specks
from terrablink.imagery.masks import CLEAR, CLOUD, NODATA
from terrablink.imagery.pixels import Pixels

_SAMPLE_SIZE = 20_000  # enough for percentiles that are good to a few hundredths of a standard deviation
_MIN_SAMPLE = 50  # with fewer clear pixels, statistics are taken under the provider's mask too
_DARKEST_PERCENTILE = 0.5
_TINY = 1e-30

_MIN_BANDS_WITH_COASTAL = 11
"""Only Sentinel-2's and Landsat 8's full stacks are this long, and both begin with a coastal band."""

_MIN_BANDS_WITH_RED_EDGES = 12
"""Sentinel-2 has three red-edge bands between red and near infrared. Landsat 8, with 11 bands, has none."""

_MAX_GUESSED_BANDS = 13
"""Longer stacks are hyperspectral, where a position says nothing about a wavelength."""


class ColourBands(NamedTuple):
    """Positions among a date's planes."""

    blue: int
    green: int
    red: int
    nir: int | None


def find_bands(roles: Sequence[str]) -> ColourBands | None:
    """From a name for each plane. Where no name is a role, the order is guessed. None if there is no colour."""
    position = {role: at for at, role in enumerate(roles) if role in ROLES}
    if not position:
        return _guess_bands(len(roles))
    if "green" not in position or "red" not in position:
        return None
    # ASTER and SPOT have no blue band, and green is the next best at showing haze.
    blue = position.get("blue", position["green"])
    nir = position.get("nir", position.get("nir08"))
    return ColourBands(blue, position["green"], position["red"], nir)


def _guess_bands(count: int) -> ColourBands | None:
    if count < 3 or count > _MAX_GUESSED_BANDS:
        return None
    if count == 3:
        return ColourBands(blue=2, green=1, red=0, nir=None)
    if count < _MIN_BANDS_WITH_COASTAL:
        return ColourBands(blue=0, green=1, red=2, nir=3)
    return ColourBands(blue=1, green=2, red=3, nir=7 if count >= _MIN_BANDS_WITH_RED_EDGES else 4)


def percentile(sample: Array, percent: float) -> float:
    """The value of nearest rank in a (pixels,) sample, which must not be empty. It is quicker than numpy's own."""
    return float(np.sort(sample)[round(percent / 100 * (len(sample) - 1))])


def median(sample: Array) -> float:
    return percentile(sample, 50)


def measure_gradient(plane: Array, present: Array) -> Array:
    """(2, rows, columns): a float32 plane's change per pixel, down and across. It is zero next to missing pixels."""
    gradient = np.empty((2, *plane.shape), np.float32)
    cv2.Sobel(plane, cv2.CV_32F, 0, 1, dst=gradient[0], scale=1 / 8)
    cv2.Sobel(plane, cv2.CV_32F, 1, 0, dst=gradient[1], scale=1 / 8)
    if not present.all():
        gradient[:, dilate(~present, 1)] = 0
    return gradient


@dataclass(frozen=True)
class ColourImage:
    """One date's visible and near-infrared planes, and the statistics of its ground."""

    pixels: Pixels
    bands: ColourBands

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

    def exclude(self, cloud: Array) -> "ColourImage":
        """The same date, with a mask kept out of its statistics."""
        state = np.where(cloud & self.present, np.uint8(CLOUD), self.pixels.state)
        return ColourImage(Pixels(self.pixels.values, state), self.bands)

    def sample(self, plane: Array) -> Array:
        """A regular sample of a (rows, columns) plane, as (pixels,)."""
        return plane.ravel()[self._sampled]

    @cached_property
    def _sampled(self) -> Array:
        positions = np.flatnonzero(self.pixels.state == CLEAR)
        if len(positions) < _MIN_SAMPLE:
            positions = np.flatnonzero(self.present)
        return positions[:: 1 + len(positions) // _SAMPLE_SIZE].copy()

    @cached_property
    def ground(self) -> dict[int, float]:
        """The colour of the darker ground, by the position of each band that is read."""
        blue = self.sample(self.blue)
        dark = blue <= percentile(blue, PARAMS.ground_percentile)
        return {band: median(self.sample(self.pixels.values[band])[dark]) for band in self.bands if band is not None}

    @property
    def brightness(self) -> float:
        """The ground's value in its brightest band."""
        return max(*self.ground.values(), 0.0)

    @cached_property
    def step(self) -> float:
        """The least rise in blue that stands out from the ground."""
        blue = self.sample(self.blue)
        # These two percentiles of a Gaussian are one standard deviation apart, on the dark side where no cloud is.
        spread = percentile(blue, 26) - percentile(blue, 5)
        return max(PARAMS.step_in_spreads * spread, PARAMS.step_in_brightness * self.brightness)

    @cached_property
    def rise(self) -> Array:
        """Blue above the ground's. Plants, soil and water are all dark in blue, and cloud is not."""
        return self.blue - np.float32(self.ground[self.bands.blue])

    @cached_property
    def bright(self) -> Array:
        return (self.rise > self.step) & self.present

    @cached_property
    def gradient(self) -> Array:
        """Of blue."""
        return measure_gradient(self.blue, self.present)

    def scale_light(self, plane: Array, ground: Array) -> Array:
        """A plane, smoothed, on a scale where 0 is black and 1 is the median over the mask `ground`."""
        sample = self.sample(plane)
        on_ground = sample[self.sample(ground)]
        black = PARAMS.path_radiance * percentile(sample, _DARKEST_PERCENTILE)
        usual = median(on_ground if len(on_ground) else sample)
        if usual <= black:
            return np.ones(plane.shape, np.float32)
        light = cv2.blur(plane, (3, 3))
        light -= black
        light /= usual - black
        return light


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

    def average(self, plane: Array) -> Array:
        return self._sum(self._read(plane) * self._in_body) / self.area_px

    def measure_softness_px(self, height: Array, gradient: Array) -> Array:
        """The sum of height * slope^2 over the sum of slope^3: a length, which the steepest edges decide.

        It is 1 for a perfect step of any height and size, and half the width of an even ramp.
        """
        slope = np.hypot(*map(self._read, gradient)).astype(float)
        weight = slope * slope
        return self._sum(weight * self._read(height)) / (self._sum(weight * slope) + _TINY)

    def measure_likeness(self, gradient: Array, other_gradient: Array) -> Array:
        """The cosine between two gradients: 1 where the same edges are in both, whatever their scales."""
        down, across = (self._read(plane).astype(float) for plane in gradient)
        other_down, other_across = (self._read(plane).astype(float) for plane in other_gradient)
        shared = self._sum(down * other_down + across * other_across)
        energies = self._sum(down**2 + across**2) * self._sum(other_down**2 + other_across**2)
        return shared / (np.sqrt(energies) + _TINY)

    def draw(self, chosen: Array) -> Array:
        """(rows, columns), true on the chosen blobs without their rims."""
        mask = np.zeros(self._shape, bool)
        mask.ravel()[self._positions[chosen[self._owners] & self._in_body]] = True
        return mask

    def _read(self, plane: Array) -> Array:
        return plane.ravel().take(self._positions)

    def _sum(self, values: Array) -> Array:
        return np.bincount(self._owners, values, self.count)

"""A pair of dates in one window, made ready for scoring, and the statistics by which each date is standardised."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.channels import Channels
from terrablink.imagery.band_roles import choose_colour_bands
from terrablink.imagery.filters import blur, erode, fill_masked
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.pixels import Pixels, block_mean
from terrablink.imagery.radar import Radar
from terrablink.imagery.reader import mixing
from terrablink.imagery.stretch import Stretch, fit_display_stretch
from terrablink.learning.tables import SIGMAS_FROM_10_TO_90_PERCENT

_STATISTICS_PIXELS = 60_000
_POWER_CHIP_GAMMA = 0.95
_DESPECKLE_PX = 1.0  # the least blur that brings most of the gain for targets of 5 to 8 px
_FILL_BLUR_PX, _FILL_REACH_PX, _FILL_STRIP_PX = 3, 10, 192


@dataclass(frozen=True)
class Radiometry:
    """Robust statistics of a date's planes, each of shape (planes,)."""

    dark: Array
    """The dark-object value, which is taken for haze."""
    median: Array
    spread: Array
    """A robust standard deviation."""
    structure: int
    """The plane in which shapes and textures are compared."""
    colours: tuple[int, ...]
    """The planes that show as red, green and blue."""
    stretch: Stretch
    chip_stretch: Stretch
    """Their stretches for an image model, and for people."""
    to_channels: Array
    """(channels, planes) weights."""
    channels: tuple[str, ...]
    """The channels' names."""
    speckled: bool = False
    """Whether it is radar whose speckle would hide small changes."""

    @classmethod
    def of(cls, samples: Array, names: list[str], channels: Channels) -> "Radiometry":
        """From (planes, pixels), and the names of the bands that they were made from."""
        samples = samples[:, :: 1 + samples.shape[1] // _STATISTICS_PIXELS]
        dark, low, median, high = np.percentile(samples, [0.1, 10, 50, 90], axis=1)
        spread = np.maximum((high - low) / SIGMAS_FROM_10_TO_90_PERCENT, 0.2 * samples.std(axis=1))
        usable = spread > 1e-6 * abs(median)  # a constant plane is not
        spread = np.where(usable, spread, np.maximum(1e-2 * abs(median), 1e-2))
        plane_of_band = mixing(len(names), len(samples)).argmax(axis=0)
        # Plants and soil are dark in blue all year, so what is built stands out there most.
        blue = plane_of_band[names.index("blue")] if "blue" in names else 0
        structure = int(blue if usable[blue] else usable.argmax())
        colour_bands = choose_colour_bands(names)
        colours = tuple(int(plane_of_band[band]) for band in colour_bands)
        dark = np.minimum(dark, median - spread)
        dark, median, spread = np.array([dark, median, spread], np.float32)
        shown = samples[list(colours)]
        stretches = Stretch.of(shown), fit_display_stretch(shown, names, colour_bands)
        return cls(dark, median, spread, structure, colours, *stretches, channels.weights(names), channels.names)

    def adapt_to_radar(self, radar: Radar) -> "Radiometry":
        """With its speckle noted. Chips are cut from amplitude, so those of power get a curve that matches the view."""
        gamma = _POWER_CHIP_GAMMA if radar.scale == "power" else self.chip_stretch.gamma
        chip_stretch = Stretch(self.chip_stretch.low, self.chip_stretch.high, gamma)
        return replace(self, speckled=radar.speckled, chip_stretch=chip_stretch)

    def log_brightness(self, values: Array) -> Array:
        """The `log_brightness` of (planes, ...) values."""
        per_plane = (-1,) + (1,) * (values.ndim - 1)
        return log_brightness(values, self.dark.reshape(per_plane), self.lift.reshape(per_plane))

    @property
    def lift(self) -> Array:
        """What is added before the logarithm, so that noise in the dark counts for little."""
        return (self.median - self.dark) / 2


def log_brightness(values: Array, dark: Array | float, lift: Array | float, out: Array | None = None) -> Array:
    """log(max(values - dark, 0) + lift), as float32. With the haze (`dark`) taken off, shade becomes an offset.

    `out` may be `values`.
    """
    above = np.subtract(values, dark, out=out, dtype=np.float32)
    above.clip(0, np.inf, out=above)  # several times as fast as np.maximum
    np.add(above, lift, out=above, dtype=np.float32)
    return np.log(above, out=above)


def weigh_shared_channels(dates: tuple[Radiometry, Radiometry]) -> tuple[Array, Array]:
    """Each date's (channels, planes) weights. A channel that one date lacks is 0 on both, and so shows no change."""
    before, after = (date.to_channels for date in dates)
    shared = before.any(axis=1, keepdims=True) & after.any(axis=1, keepdims=True)
    return before * shared, after * shared


class Pair(NamedTuple):
    """(planes, rows, columns) of each date, with masked pixels filled in, and where both dates are clear."""

    x: Array
    y: Array
    valid: Array
    observed: tuple[Pixels, Pixels]
    """As they were read, cloud and all."""


def find_valid_cells(valid: Array, *, margin: bool = True) -> Array:
    """The cells whose pixels are mostly valid or, with `margin`, wholly so and with their neighbours too.

    Resampling and thin cloud taint the edge of a mask.
    """
    if valid.all():
        return np.ones((valid.shape[0] // CELL, valid.shape[1] // CELL), bool)
    share = block_mean(valid.view(np.uint8) * np.uint8(255), CELL)
    return erode(share == 255, 1) if margin else share > 160


def prepare_pair(before: Pixels, after: Pixels, dates: tuple[Radiometry, Radiometry]) -> Pair:
    """The two dates with masked pixels filled in, and with speckle smoothed."""
    if before.all_clear and after.all_clear:
        valid, filled = np.ones(before.state.shape, bool), (before.values, after.values)
    else:
        valid = (before.state | after.state) == 0
        filled = _fill_masked(before.values, valid, dates[0]), _fill_masked(after.values, valid, dates[1])
    x, y = (_despeckle(values) if date.speckled else values for values, date in zip(filled, dates, strict=True))
    return Pair(x, y, valid, (before, after))


def _despeckle(values: Array) -> Array:
    return np.stack([blur(plane, _DESPECKLE_PX) for plane in values])


def _fill_masked(values: Array, valid: Array, date: Radiometry) -> Array:
    """What either date masks is filled in from the ground around, so that filters see no edge there."""
    filled, whole = values.copy(), Box(0, 0, *valid.shape)
    for part in _find_masked_boxes(valid):
        near = part.grow(_FILL_REACH_PX).intersect(whole)
        around = near.slices_in(whole)
        near_filled = fill_masked(values[:, *around], valid[around], _FILL_BLUR_PX, prior=date.median)
        filled[:, *part.slices_in(whole)] = near_filled[:, *part.slices_in(near)]
    return filled


def _find_masked_boxes(valid: Array) -> Iterator[Box]:
    """Boxes that do not overlap and hold all masked pixels.

    A shifted scene lacks a line along two edges, and a single box around those would hold the whole window.
    """
    for top in range(0, len(valid), _FILL_STRIP_PX):
        masked = ~valid[top : top + _FILL_STRIP_PX]
        cols = np.flatnonzero(masked.any(axis=0))
        if not len(cols):
            continue
        wide_gaps = np.flatnonzero(np.diff(cols) > _FILL_STRIP_PX // 2)
        for run in np.split(cols, wide_gaps + 1):
            rows = top + np.flatnonzero(masked[:, run[0] : run[-1] + 1].any(axis=1))
            yield Box(int(rows[0]), int(run[0]), int(rows[-1]) + 1, int(run[-1]) + 1)

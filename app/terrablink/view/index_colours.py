"""An index or a formula in colour, for one date or as the difference of two, and the legend that explains it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.errors import Error
from terrablink.imagery import indexes
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Box
from terrablink.imagery.indexes import INDEXES
from terrablink.imagery.masks import CLEAR, NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.reader import Reader
from terrablink.imagery.stretch import Stretch
from terrablink.learning.tables import space_evenly
from terrablink.view.style import BACKGROUND, Ramp, Style, choose_bands, make_ramp

NO_VALUE_COLOUR = (70, 75, 82)

_MAX_SHORT_NAME_LETTERS = 8
_VEGETATION = make_ramp((30, 50, 110), (90, 110, 150), (176, 150, 116), (190, 205, 95), (0, 90, 35))
_WATER = make_ramp((90, 60, 20), (170, 140, 95), (235, 235, 225), (70, 160, 215), (5, 45, 130))
_RAMP_OF_SUBJECT = {
    "vegetation": _VEGETATION,
    "greenness": make_ramp((110, 70, 40), (160, 120, 80), (215, 200, 165), (110, 165, 70), (0, 90, 35)),
    "moisture": _WATER,
    "water": _WATER,
    "burns": make_ramp((50, 10, 20), (185, 55, 35), (240, 215, 150), (120, 180, 95), (0, 80, 40)),
    "built-up land": make_ramp((10, 50, 50), (50, 115, 105), (225, 220, 200), (225, 110, 60), (130, 20, 40)),
    "snow": make_ramp((35, 30, 25), (95, 80, 60), (130, 130, 125), (130, 200, 240), (255, 255, 255)),
}
_VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1].copy()
_FELL_TO_ROSE = make_ramp((140, 15, 35), (222, 112, 78), (220, 218, 214), (95, 165, 210), (15, 65, 135))


@dataclass(frozen=True)
class RampParams:
    """How the ends of a ramp are fitted to the scene."""

    max_sampled_dates: int = 5
    max_sampled_windows: int = 6
    clipped_percent: float = 0.5
    """At each end."""
    difference_reach: float = 0.3
    """Of an index's limits. For NBR this is 0.6, about where a burn counts as severe."""


PARAMS = RampParams()


class Scale(NamedTuple):
    """A ramp, and the values at its ends."""

    ramp: Array
    low: float
    high: float

    def levels(self, values: Array) -> Array:
        return Stretch((self.low,), (self.high,)).levels([np.nan_to_num(values).clip(self.low, self.high)])

    def colours(self, pixels: Pixels) -> Array:
        """(rows, columns, 3) from one plane, which is NaN where it has no value."""
        picture = self.ramp.take(self.levels(pixels.values[0]), axis=0)
        picture[np.isnan(pixels.values[0])] = NO_VALUE_COLOUR
        picture[pixels.state == NODATA] = BACKGROUND
        return picture


class Quantity(NamedTuple):
    """What is coloured: a style's index on any date, or its difference between an earlier and a later one."""

    style: Style
    pair: tuple[Acquisition, Acquisition] | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """All that its values and its fitted limits depend on."""
        return self.style.index or self.style.channels, self.style.region, self.pair

    @property
    def is_loss(self) -> bool:
        """dNBR is by convention the earlier date minus the later, so that burns are positive."""
        return self.pair is not None and self.style.index == "NBR"

    @property
    def name(self) -> str:
        if not self.pair:
            return self.style.index
        return "dNBR" if self.is_loss else f"Change in {self.style.index or 'brightness'}"

    @property
    def title(self) -> str:
        order = "earlier \N{MINUS SIGN} later" if self.is_loss else "later \N{MINUS SIGN} earlier"
        if self.pair and len(self.style.index) > _MAX_SHORT_NAME_LETTERS:  # a legend cuts a long title's end off
            return f"{order.capitalize()}: {self.style.index}"
        return f"{self.name} ({order})" if self.pair else self.name

    def subtract(self, earlier: Array, later: Array) -> Array:
        return earlier - later if self.is_loss else later - earlier


def write_formula(acquisition: Acquisition, style: Style) -> str:
    """The style's own. Without one, it is the brightness of the bands on show."""
    bands = dict.fromkeys(f"b{band + 1}" for band in choose_bands(acquisition, style))
    return style.index or f"({' + '.join(bands)}) / {len(bands)}"


class IndexMapper:
    """Computes indexes and their differences, and fits scales that do not change with the view. For any thread."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._limits: Cache[tuple[float, float]] = Cache.counting(64)

    def read(self, acquisition: Acquisition, style: Style, box: Box, level: int, *, screened: bool = False) -> Pixels:
        """One plane. All of it is NaN on a date that lacks the bands or the units."""
        try:
            formula = indexes.bind(write_formula(acquisition, style), acquisition)
            formula.check_units(self._reader)
        except Error:
            pixels = self._reader.read_bands(acquisition, (0,), box, level, screened=screened)
            return Pixels(np.full_like(pixels.values, np.nan), pixels.state)
        pixels = self._reader.read_bands(acquisition, formula.bands, box, level, screened=screened)
        return Pixels(formula.compute(self._reader, pixels.values)[None], pixels.state)

    def read_difference(self, quantity: Quantity, box: Box, level: int, *, screened: bool) -> Pixels:
        """One plane, which is NaN unless both dates are clear, and nodata where both are."""
        assert quantity.pair
        earlier, later = (self.read(date, quantity.style, box, level, screened=screened) for date in quantity.pair)
        difference = quantity.subtract(earlier.values, later.values)
        difference[:, ~(earlier.clear & later.clear)] = np.nan
        is_empty = (earlier.state == NODATA) & (later.state == NODATA)
        return Pixels(difference, np.where(is_empty, NODATA, CLEAR).astype(np.uint8))

    def fit_scale(self, quantity: Quantity) -> Scale:
        return _make_scale(quantity, self.fit_limits(quantity))

    def fit_limits(self, quantity: Quantity) -> tuple[float, float]:
        """Before the analyst's own black and white."""
        return self._limits.get(quantity.key, partial(self._fit_limits, quantity))

    def make_legend(self, quantity: Quantity) -> Ramp | None:
        """None until its scale has been fitted, since this reads no imagery."""
        if not (limits := self._limits.peek(quantity.key)):
            return None
        ramp, low, high = _make_scale(quantity, limits)
        ends = (_format_end(value, high - low, signed=bool(quantity.pair)) for value in (low, high, (low + high) / 2))
        return Ramp(quantity.title, ramp, *ends)

    def _fit_limits(self, quantity: Quantity) -> tuple[float, float]:
        index = INDEXES.get(quantity.style.index)
        if index and index.limits and not quantity.style.region:
            reach = PARAMS.difference_reach * (index.limits[1] - index.limits[0])
            return (-reach, reach) if quantity.pair else index.limits
        acquisitions = self._reader.survey.acquisitions
        picked = [0] if quantity.pair else space_evenly(0, len(acquisitions) - 1, PARAMS.max_sampled_dates)
        values = np.concatenate([self.sample(quantity, acquisitions[at]) for at in picked])
        if not (values.size or quantity.pair):
            with suppress(Error):  # few of the dates have the bands
                last = indexes.bind_where_possible(quantity.style.index, acquisitions)[-1]
                values = self.sample(quantity, last.acquisition)
        return _round_limits(values, symmetric=bool(quantity.pair))

    def sample(self, quantity: Quantity, acquisition: Acquisition) -> Array:
        """Values of clear ground, from all over the style's region or the scene. A difference has its own dates."""
        found = []
        for box, level in self._choose_windows(quantity.style):
            if quantity.pair:
                pixels = self.read_difference(quantity, box, level, screened=True)
            else:
                pixels = self.read(acquisition, quantity.style, box, level, screened=True)
            found.append(pixels.values[0, pixels.clear & ~np.isnan(pixels.values[0])])
        return np.concatenate(found)

    def _choose_windows(self, style: Style) -> list[tuple[Box, int]]:
        if style.region:
            return [style.region]
        strata = scene_sample.stratify(self._reader.grid.box, self._reader.band_count)
        picked = np.random.default_rng(0).permutation(len(strata))[: PARAMS.max_sampled_windows]
        return [(strata[at][0], 0) for at in picked]


def _make_scale(quantity: Quantity, limits: tuple[float, float]) -> Scale:
    style, (low, high) = quantity.style, limits
    if quantity.pair:
        ramp = _FELL_TO_ROSE[::-1].copy() if quantity.is_loss else _FELL_TO_ROSE
        return Scale(ramp, low * style.reach, high * style.reach)
    index = INDEXES.get(style.index)
    ramp = _RAMP_OF_SUBJECT.get(index.subject, _VIRIDIS) if index else _VIRIDIS
    return Scale(ramp, low + style.black * (high - low), low + style.white * (high - low))


def _round_limits(values: Array, *, symmetric: bool) -> tuple[float, float]:
    """Round numbers that hold nearly all the values."""
    if not values.size:
        return -1.0, 1.0
    low, high = np.percentile(values.astype(float), [PARAMS.clipped_percent, 100 - PARAMS.clipped_percent]).tolist()
    if low == high:  # a mask of something rare
        low, high = float(values.min()), float(values.max())
    if symmetric:
        high = max(-low, high)
        low = -high
    if low == high:
        return low - max(1, abs(low)), high + max(1, abs(high))
    step = 10.0 ** math.floor(math.log10((high - low) / 4))
    return step * math.floor(low / step), step * math.ceil(high / step)


def _format_end(value: float, span: float, *, signed: bool = False) -> str:
    """With as many decimals as tell a thousandth of `span` apart, and no trailing zeros."""
    rounded = round(value, 2 - math.floor(math.log10(span)))
    text = f"{rounded:{'+' if signed else ''},.7g}" if rounded else "0"
    return text.replace("-", "\N{MINUS SIGN}")

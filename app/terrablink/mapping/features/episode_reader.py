"""Reading any box of the imagery as episodes: normalised, averaged into cells, each with a before and an after."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.filters import median_through_time
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.pixels import Pixels, block_mean
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.reader import mixing
from terrablink.learning.tables import choose_stride, space_evenly
from terrablink.mapping import periods
from terrablink.mapping.features.normalisation import RootScaling, SeriesMatch
from terrablink.mapping.features.sharp_edges import PixelPair
from terrablink.mapping.features.time_series import EpisodeFinder, EpisodeLayer

_MAX_SERIES_PLANES = 6
_MAX_SAMPLE_WINDOWS = 400  # over all dates
_SERIES_SAMPLE_WINDOWS = 6
_SERIES_SAMPLE_CELLS = 3000
_SCALING_SAMPLE_CELLS = 40_000
_TYPICAL_BANDS = 4


class NothingSeen(Error):
    """The imagery can be read, and has no ground to map."""


class Imagery(Protocol):
    """What mapping asks of `imagery.reader.Reader`: the dates of one place, in time order. Any thread may read."""

    @property
    def grid(self) -> Grid: ...

    @property
    def times(self) -> Sequence[datetime | None]: ...

    @property
    def speckled(self) -> bool:
        """Whether any date is radar, of which one pixel alone tells little."""

    def read(self, date: int, box: Box, level: int, /) -> Pixels:
        """A box that lies within the grid made `2 ** level` times coarser. Only ground to be mapped is clear."""


class EpisodeWindow(NamedTuple):
    """The episodes of a box of cells."""

    cells: Box
    layers: list[EpisodeLayer]
    clear_dates: Array
    """By pixel, as `periods` packs them."""
    pair: list[Pixels]
    """The two dates of a pair, as they were read. Empty for a series."""


class EpisodeReader:
    """Making one fits the normalisation, and in a series the noise, to a sample of the scene."""

    def __init__(self, imagery: Imagery, cell_px: int, pool: ThreadPoolExecutor) -> None:
        self._imagery, self._cell_px = imagery, cell_px
        self._date_count = len(imagery.times)
        periods.require_two_dates(self._date_count)
        windows_px = self._choose_sample_windows(pool)
        self.sample_windows = [Box(*(-(-edge // cell_px) for edge in window)) for window in windows_px]
        """A fixed, even sample of the ground, in cells of level 0."""
        self._scalings = list(pool.map(partial(self._fit_scaling, windows_px), range(self._date_count)))
        self._finder: EpisodeFinder | None = None
        if self._date_count > 2:
            self._plane_count = min(_MAX_SERIES_PLANES, *(len(one.centre) for one in self._scalings if one))
            self._match = SeriesMatch.identity(self._date_count, self._plane_count)
            sample = self._sample_series(windows_px)
            self._match = SeriesMatch.fit(sample, median_through_time(sample))
            self._finder = EpisodeFinder(imagery.times, sample * self._match.gain + self._match.offset)

    def _choose_sample_windows(self, pool: ThreadPoolExecutor) -> list[Box]:
        strata = scene_sample.stratify(self._imagery.grid.box, _TYPICAL_BANDS)
        count = max(_MAX_SAMPLE_WINDOWS // self._date_count, _SERIES_SAMPLE_WINDOWS)
        chosen = [strata[at] for at in space_evenly(0, len(strata) - 1, count)]
        if not (windows_px := scene_sample.read_sample(chosen, self._keep_if_seen, pool)):
            raise NothingSeen("No ground is clear on two dates, so nothing can be mapped. Add a clearer date.")
        return windows_px

    def _keep_if_seen(self, window_px: Box) -> Box | None:
        clear_count = np.zeros(window_px.shape, np.int16)
        for date in range(self._date_count):
            clear_count += self._imagery.read(date, window_px, 0).clear
            if clear_count.max() >= 2:
                return window_px
        return None

    def _fit_scaling(self, windows_px: Sequence[Box], date: int) -> RootScaling | None:
        """None for a date that is clear in none of the windows."""
        samples = []
        for window in windows_px:
            means, clear = _average_cells(self._imagery.read(date, window, 0), self._cell_px)
            at = np.flatnonzero(clear)
            step = choose_stride(len(at) * len(windows_px), _SCALING_SAMPLE_CELLS)
            samples.append(means.reshape(len(means), -1)[:, at[::step]])
        values = np.hstack(samples)
        return RootScaling.fit(values) if values.size else None

    def _sample_series(self, windows_px: Sequence[Box]) -> Array:
        """(dates, planes, cells)."""
        chosen = space_evenly(0, len(windows_px) - 1, _SERIES_SAMPLE_WINDOWS)
        windows = [self._read_series(windows_px[at], 0)[0] for at in chosen]
        series = np.concatenate([window.reshape(*window.shape[:2], -1) for window in windows], axis=-1)
        return series[..., :: choose_stride(series.shape[-1], _SERIES_SAMPLE_CELLS)]

    @property
    def has_yearly_means(self) -> bool:
        """Whether the before and the after are means of many dates."""
        return bool(self._finder and self._finder.is_long)

    @property
    def black_levels(self) -> tuple[Array, Array]:
        """(planes, 1): the normalised values of no light at all, before and after. A series has one for both."""
        levels = [self._normalise(date, one.floor)[..., 0] for date, one in enumerate(self._scalings) if one]
        if self._finder:
            median = np.median(levels, axis=0)
            return median, median
        return levels[0], levels[1]

    @property
    def root_units(self) -> tuple[Array, Array]:
        """(planes, 1): what a step of 1 in a normalised value adds to the root of the stored one, before and after."""
        spreads = {date: one.spread[..., 0] for date, one in enumerate(self._scalings) if one}
        if not self._finder:
            return spreads[0], spreads[1]
        gains = self._match.gain
        units = [mixing(len(spread), self._plane_count) @ spread / gains[date] for date, spread in spreads.items()]
        median = np.median(units, axis=0)
        return median, median

    # By cell

    def read(self, cells: Box, level: int) -> EpisodeWindow:
        """`cells` are of the grid made `2 ** level` times coarser. They are mirrored where they reach past it."""
        box_px = cells.scale(self._cell_px)
        inside_px = box_px.intersect(self._imagery.grid.coarsen(2**level).box)
        if self._finder:
            series, clear_inside = self._read_series(inside_px, level)
            layers, pair = self._finder.find(series), []
        else:
            pair = [self._imagery.read(date, inside_px, level) for date in (0, 1)]
            clear_inside = periods.new_clear_dates(2, inside_px.shape)
            before, before_clear = self._to_cells(0, pair[0], clear_inside)
            after, after_clear = self._to_cells(1, pair[1], clear_inside)
            layers = [EpisodeLayer.from_pair(before, after, before_clear & after_clear)]
        if inside_px == box_px:
            return EpisodeWindow(cells, layers, clear_inside, pair)
        clear_dates = periods.new_clear_dates(self._date_count, box_px.shape)
        clear_dates[:, *inside_px.slices_in(box_px)] = clear_inside
        return EpisodeWindow(cells, [_mirror(layer, cells) for layer in layers], clear_dates, pair)

    def _read_series(self, box_px: Box, level: int) -> tuple[Array, Array]:
        """(dates, planes, rows, columns) by cell, NaN where masked; and the clear dates by pixel."""
        shape = Box(0, 0, *box_px.shape).coarsen(self._cell_px).shape
        series = np.empty((self._date_count, self._plane_count, *shape), np.float32)
        clear_dates = periods.new_clear_dates(self._date_count, box_px.shape)
        for date, values in enumerate(series):
            values[:], clear = self._to_cells(date, self._imagery.read(date, box_px, level), clear_dates)
            np.copyto(values, np.nan, where=~clear)
        return series, clear_dates

    def _to_cells(self, date: int, pixels: Pixels, clear_dates: Array) -> tuple[Array, Array]:
        """Return a date's normalised cells and which are clear, and mark its clear pixels in `clear_dates`."""
        means, clear = _average_cells(pixels, self._cell_px)
        if self._scalings[date] is None:
            clear = np.zeros_like(clear)
        else:
            periods.mark_clear(clear_dates, date, pixels.clear)
        return self._normalise(date, means), clear

    def _normalise(self, date: int, values: Array) -> Array:
        """In a series, every date then has the same planes, and the same values on unchanged ground."""
        scaling = self._scalings[date]
        scaled = scaling.apply(values) if scaling else values
        if self._date_count == 2:
            return scaled
        weights = self._match.gain[date] * mixing(len(scaled), self._plane_count)
        return np.tensordot(weights, scaled, 1) + self._match.offset[date][..., None]

    # By pixel

    def read_pixels(self, window: EpisodeWindow, layer: EpisodeLayer, box_px: Box) -> PixelPair:
        """A part of one of a window's layers, at level 0. The box lies in the grid, and starts where a cell does."""
        window_px = window.cells.scale(self._cell_px)
        clear_dates = window.clear_dates[:, *box_px.slices_in(window_px)]
        seen = periods.is_clear_twice(clear_dates)
        if window.pair and self._cell_px > 1:
            part = box_px.slices_in(window_px.intersect(self._imagery.grid.box))
            before, after = (self._normalise(date, pixels.values[:, *part]) for date, pixels in enumerate(window.pair))
            return PixelPair(before, after, seen)
        rows = (np.arange(box_px.top, box_px.bottom) - window_px.top) // self._cell_px
        cols = (np.arange(box_px.left, box_px.right) - window_px.left) // self._cell_px
        enlarged = EpisodeLayer(*(planes[..., rows, :][..., cols] for planes in layer))
        if self._cell_px > 1:
            distinct = enlarged.distinct & seen
            after_dates = enlarged.first[distinct]
            before_dates = periods.find_last_clear_before(clear_dates[:, distinct], after_dates)
            self._add_detail(enlarged.before, distinct, before_dates, box_px)
            self._add_detail(enlarged.after, distinct, after_dates, box_px)
        return PixelPair(enlarged.before, enlarged.after, seen)

    def _add_detail(self, enlarged: Array, where: Array, dates: Array, box_px: Box) -> None:
        """To some pixels of enlarged cells, add how each differs from its cell's mean on its own one of `dates`."""
        rows, cols = np.nonzero(where)
        for date in np.unique(dates).tolist():
            pixels = self._imagery.read(date, box_px, 0)
            chosen = (dates == date) & pixels.clear[rows, cols]
            if not chosen.any():
                continue
            row, col = rows[chosen], cols[chosen]
            means, _ = _average_cells(pixels, self._cell_px)
            fine = self._normalise(date, pixels.values[:, None, row, col])
            coarse = self._normalise(date, means[:, None, row // self._cell_px, col // self._cell_px])
            enlarged[:, row, col] += (fine - coarse)[:, 0]


def _average_cells(pixels: Pixels, cell_px: int) -> tuple[Array, Array]:
    """The (planes, rows, columns) mean of each cell's clear pixels, and whether it has any."""
    values, clear = pixels.values, pixels.clear
    if cell_px == 1:
        return values, clear
    padding = [(0, -length % cell_px) for length in clear.shape]
    if np.any(padding):
        values, clear = np.pad(values, [(0, 0), *padding], "edge"), np.pad(clear, padding, "edge")
    if clear.all():
        means = np.stack([block_mean(plane, cell_px) for plane in values])
        return means, np.ones(means.shape[1:], bool)
    weight = clear.astype(np.float32)
    share = block_mean(weight, cell_px)
    sums = np.stack([block_mean(plane * weight, cell_px) for plane in values])
    return sums / np.maximum(share, np.float32(1e-6)), share > 0


def _mirror(layer: EpisodeLayer, cells: Box) -> EpisodeLayer:
    """Pad a layer that covers the part of `cells` within the grid, so that filters see no edge there."""
    above, beside = max(-cells.top, 0), max(-cells.left, 0)
    missing_rows, missing_cols = np.subtract(cells.shape, layer.seen.shape)
    padding = [(above, missing_rows - above), (beside, missing_cols - beside)]
    return EpisodeLayer(*(np.pad(planes, [(0, 0)] * (planes.ndim - 2) + padding, "symmetric") for planes in layer))

"""Any box of the imagery as episodes, each with a before and an after."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from terrablink.arrays import Array
from terrablink.change.channels import mixing
from terrablink.errors import Error
from terrablink.imagery.grid import Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample
from terrablink.mapping import map_tiles
from terrablink.mapping.features import time_series
from terrablink.mapping.features.cells import Cells, Change, Imagery, in_cells
from terrablink.mapping.features.normalisation import Normalisation, matches, no_matches
from terrablink.mapping.features.sharp_edges import PixelPair
from terrablink.mapping.features.time_series import Series

Item = TypeVar("Item")

_MAX_SERIES_PLANES = 6
_MAX_SAMPLED_WINDOWS = 400  # over all dates
_MAX_SERIES_WINDOWS = 6
_TONE_SAMPLES = 40_000
_ORDINARY_BANDS = 4


class Reading(NamedTuple):
    cells: Box
    layers: list[Change]
    clear_px: Array
    """By pixel, the dates on which each is clear."""
    pair: list[Pixels]
    """Of a pair, its two dates as they were read."""


class Changes:
    """Boxes count cells of `cell_px` pixels of a level."""

    def __init__(self, imagery: Imagery, cell_px: int, pool: ThreadPoolExecutor) -> None:
        self._imagery, self._cell_px, self._count = imagery, cell_px, len(imagery.times)
        if self._count < 2:
            raise Error("A map shows change, which takes two dates. Add another.")
        parts = scene_sample.strata(imagery.grid.box, _ORDINARY_BANDS)
        parts = _evenly(parts, max(_MAX_SAMPLED_WINDOWS // self._count, _MAX_SERIES_WINDOWS))
        boxes_px = scene_sample.gather(parts, self._if_seen, pool)
        if not boxes_px:
            raise Error("No ground is clear on two dates, so nothing can be mapped. Add a clearer date.")
        self.windows = [Box(*(-(-edge // cell_px) for edge in box)) for box in boxes_px]
        """A fixed, even sample of the ground, at level 0."""
        self._tones = list(pool.map(partial(self._fit_tones, boxes_px), range(self._count)))
        self._series = None
        if self._count > 2:
            self._planes = min(_MAX_SERIES_PLANES, *(len(tones.centre) for tones in self._tones if tones))
            self._matches = no_matches(self._count, self._planes)
            tones = time_series.sampled([self._stacked(box, 0)[0] for box in _evenly(boxes_px, _MAX_SERIES_WINDOWS)])
            self._matches = matches(tones, time_series.median(tones))
            self._series = Series(imagery.times, tones * self._matches[:, 0] + self._matches[:, 1])

    @property
    def averaged(self) -> bool:
        """Whether the before and the after are means of many dates."""
        return bool(self._series and self._series.long)

    @property
    def blacks(self) -> tuple[Array, Array]:
        """(planes, 1): the tones for no light at all, before and after. A series has the usual date's for both."""
        blacks = [self._in_tones(index, tones.floor)[..., 0] for index, tones in enumerate(self._tones) if tones]
        return (np.median(blacks, axis=0),) * 2 if self._series else (blacks[0], blacks[1])

    def read(self, box: Box, level: int) -> Reading:
        """The cells are mirrored where the box reaches past the grid."""
        grid_px, box_px = self._imagery.grid.coarser(2**level).box, box.scaled(self._cell_px)
        inside_px = box_px.within(grid_px)
        layers, clear_inside, pair = self._within_grid(inside_px, level)
        if inside_px == box_px:
            return Reading(box, layers, clear_inside, pair)
        clear_px = map_tiles.no_dates_clear(self._count, box_px.shape)
        clear_px[:, *inside_px.slices_in(box_px)] = clear_inside
        above, beside = max(-box.top, 0), max(-box.left, 0)
        rows, cols = np.subtract(box.shape, layers[0].seen.shape)
        spare = [(above, rows - above), (beside, cols - beside)]
        mirrored = [
            Change(*(np.pad(part, [(0, 0)] * (part.ndim - 2) + spare, "symmetric") for part in layer))
            for layer in layers
        ]
        return Reading(box, mirrored, clear_px, pair)

    def by_pixel(self, reading: Reading, layer: Change, box_px: Box) -> PixelPair:
        """A part of one of a reading's layers, at level 0. The box lies in the grid, and starts where a cell does."""
        read_px = reading.cells.scaled(self._cell_px)
        clear_px = reading.clear_px[:, *box_px.slices_in(read_px)]
        seen = map_tiles.compared(clear_px)
        if reading.pair and self._cell_px > 1:
            own = box_px.slices_in(read_px.within(self._imagery.grid.box))
            before, after = (self._in_tones(at, one.values[:, *own]) for at, one in enumerate(reading.pair))
            return PixelPair(before, after, seen)
        rows = (np.arange(box_px.top, box_px.bottom) - read_px.top) // self._cell_px
        cols = (np.arange(box_px.left, box_px.right) - read_px.left) // self._cell_px
        enlarged = Change(*(part[..., rows, :][..., cols] for part in layer))
        if self._cell_px > 1:
            detailed = enlarged.distinct & seen
            earlier = map_tiles.last_clear_before(clear_px[:, detailed], enlarged.first[detailed])
            self._add_detail(enlarged.before, detailed, earlier, box_px)
            self._add_detail(enlarged.after, detailed, enlarged.first[detailed], box_px)
        return PixelPair(enlarged.before, enlarged.after, seen)

    def _add_detail(self, tones: Array, where: Array, dates: Array, box_px: Box) -> None:
        """To some pixels of enlarged cells, how each differs from its cell on a date of its own."""
        rows, cols = np.nonzero(where)
        for date in np.unique(dates).tolist():
            pixels = self._imagery.read(date, box_px, 0)
            its = (dates == date) & pixels.clear[rows, cols]
            if not its.any():
                continue
            row, col, means = rows[its], cols[its], in_cells(pixels, self._cell_px).values
            fine = self._in_tones(date, pixels.values[:, None, row, col])
            coarse = self._in_tones(date, means[:, None, row // self._cell_px, col // self._cell_px])
            tones[:, row, col] += (fine - coarse)[:, 0]

    def _within_grid(self, box_px: Box, level: int) -> tuple[list[Change], Array, list[Pixels]]:
        if self._series:
            tones, clear_px = self._stacked(box_px, level)
            return self._series.episodes(tones), clear_px, []
        pair = [self._imagery.read(index, box_px, level) for index in (0, 1)]
        clear_px = map_tiles.no_dates_clear(2, box_px.shape)
        before, after = (self._toned(index, pixels, clear_px) for index, pixels in enumerate(pair))
        return [Change.of_pair(before.values, after.values, before.clear & after.clear)], clear_px, pair

    def _cells(self, index: int, box_px: Box, level: int) -> Cells:
        return in_cells(self._imagery.read(index, box_px, level), self._cell_px)

    def _toned(self, index: int, pixels: Pixels, clear_px: Array) -> Cells:
        """It also marks the date's clear pixels."""
        cells = in_cells(pixels, self._cell_px)
        if self._tones[index] is None:
            return Cells(self._in_tones(index, cells.values), np.zeros_like(cells.clear), np.zeros_like(cells.clear_px))
        map_tiles.mark_clear(clear_px, index, cells.clear_px)
        return cells._replace(values=self._in_tones(index, cells.values))

    def _in_tones(self, index: int, values: Array) -> Array:
        """In a series, every date has the same planes, and the same tones on unchanged ground."""
        tones = toned(values) if (toned := self._tones[index]) else values
        if self._count == 2:
            return tones
        gain, offset = self._matches[index]
        return np.tensordot(gain * mixing(len(tones), self._planes), tones, 1) + offset[..., None]

    def _stacked(self, box_px: Box, level: int) -> tuple[Array, Array]:
        """Every date's tones, NaN where it is not clear, and the dates on which each pixel is clear."""
        shape = [-(-length // self._cell_px) for length in box_px.shape]
        stacked = np.empty((self._count, self._planes, *shape), np.float32)
        clear_px = map_tiles.no_dates_clear(self._count, box_px.shape)
        for index, tones in enumerate(stacked):
            cells = self._toned(index, self._imagery.read(index, box_px, level), clear_px)
            tones[:] = cells.values
            np.copyto(tones, np.nan, where=~cells.clear)
        return stacked, clear_px

    def _if_seen(self, box_px: Box) -> Box | None:
        clear_dates = np.zeros(box_px.shape, np.int16)
        for index in range(self._count):
            clear_dates += self._imagery.read(index, box_px, 0).clear
            if clear_dates.max() >= 2:
                return box_px
        return None

    def _fit_tones(self, boxes_px: Sequence[Box], index: int) -> Normalisation | None:
        """None for a date that is clear in none of the windows."""
        samples = []
        for box in boxes_px:
            cells = self._cells(index, box, 0)
            clear = np.flatnonzero(cells.clear)
            step = (len(clear) * len(boxes_px) // _TONE_SAMPLES) | 1
            samples.append(cells.values.reshape(len(cells.values), -1)[:, clear[::step]])
        values = np.hstack(samples)
        return Normalisation.of(values) if values.size else None


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]

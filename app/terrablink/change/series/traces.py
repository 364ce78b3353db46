"""How each cue's place stood out on the dates around it, and its first and last dates from that."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change import change_dates
from terrablink.change.channels import MAX_PLANES
from terrablink.change.cues import feature_spaces
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.preparation import Dates
from terrablink.imagery.clouds.cloud_mask import as_holes
from terrablink.imagery.grid import Box
from terrablink.progress import Progress

WINDOW = 32
"""How many dates on each side of a change are read."""

_SURROUND_PX = 24
_MIN_CLEAR_PIXELS = 4  # of the nine at the peak
_MIN_CLEAR_SHARE = 0.3  # of a large change
_LARGE_SAMPLE_SIDE = 256
_CACHE_BYTES = 96 << 20  # each date is read just once here


class Traces:
    """Contrasts in log brightness, by channel. NaN where the place was hidden, and beyond the series."""

    def __init__(self, dates: Dates, cues: Sequence[GridCue], progress: Progress) -> None:
        self._dates, self._cues = dates, cues
        before, after = dates_of(cues, dates)
        self._first, self._last = np.maximum(before - WINDOW + 1, 0), np.minimum(after + WINDOW, len(dates)) - 1
        lengths = self._last - self._first + 1
        self._start = np.cumsum(lengths) - lengths
        self._values = np.full((lengths.sum() + 1, len(dates.channels.names)), np.nan, np.float16)
        self._points = np.array([(cue.row, cue.col) for cue in cues])
        self._large = np.array([bool(cue.large) for cue in cues])
        block_px = 1024 if dates.most_bands <= MAX_PLANES else 256
        by_row = np.argsort(self._points[:, 0], kind="stable")
        small = by_row[~self._large[by_row]]
        block_of = np.unique(self._points[small] // block_px, axis=0, return_inverse=True)[1].ravel()
        self._blocks = [small[block_of == block] for block in np.unique(block_of)]
        dates.stack.cache.resize(_CACHE_BYTES)
        reading: list[Future[None]] = []
        for index in range(len(dates)):
            progress("Following changes through time", index / len(dates))
            earlier, reading = reading, self._start_reading(index)
            for job in earlier:  # only now, so that no core waits between two dates
                job.result()
        for job in reading:
            job.result()

    def on(self, indexes: Array, of: Array | slice = slice(None)) -> Array:
        """(cues, dates, channels) for (cues, dates) numbers of dates."""
        first, last, start = (column[of, None] for column in (self._first, self._last, self._start))
        return self._values[np.where((indexes >= first) & (indexes <= last), start + indexes - first, -1)]

    def _start_reading(self, index: int) -> list[Future[None]]:
        dates, wanted = self._dates, (self._first <= index) & (index <= self._last)
        if not wanted.any() or dates.radiometry(index) is None:
            return []
        places = self._start + index - self._first
        if len(large := np.flatnonzero(wanted & self._large)):
            self._values[places[large]] = _large_contrasts(dates, index, [self._cues[at] for at in large.tolist()])

        def read(some: Array) -> None:
            self._values[places[some]] = _contrasts(dates, index, self._points[some])

        return [dates.pool.submit(read, block[wanted[block]]) for block in self._blocks if wanted[block].any()]


def dates_of(cues: Sequence[GridCue], dates: Dates) -> tuple[Array, Array]:
    """The numbers of each cue's two dates."""
    order = dates.index_of
    return np.array([order[cue.before] for cue in cues]), np.array([order[cue.after] for cue in cues])


def _contrasts(dates: Dates, index: int, points: Array) -> Array:
    """(points, channels): each point's 3 x 3 pixels against their surroundings. They come row by row."""
    radiometry = dates.radiometry(index)
    assert radiometry
    box = Box(*points.min(axis=0).tolist(), *(points.max(axis=0) + 1).tolist()).grown(_SURROUND_PX)
    acquisition, bands = dates.acquisitions[index]
    source = dates.source(index)
    pixels = as_holes(source.as_planes(dates.stack.read(acquisition, box, bands)), source.suspected_cloud, box)
    points, logs = points - box[:2], radiometry.logarithm(pixels.values)
    if not pixels.all_clear:
        logs *= pixels.clear
    sums = np.array([_sums_around(plane, points, 1, _SURROUND_PX) for plane in logs])
    counts = np.square([[3], [2 * _SURROUND_PX + 1]])
    if not pixels.all_clear:
        counts = _sums_around(pixels.clear.view(np.uint8), points, 1, _SURROUND_PX)
    means = sums / np.where(counts[0] >= _MIN_CLEAR_PIXELS, counts, np.nan)
    return (radiometry.to_channels @ (means[:, 0] - means[:, 1])).T


def _sums_around(plane: Array, points: Array, *reaches: int) -> Array:
    """(reaches, points): over the square that reaches so far from each (row, column)."""
    table, (rows, cols), sums = cv2.integral(plane, sdepth=cv2.CV_64F), points.T, []
    for reach in reaches:
        top, left, bottom, right = rows - reach, cols - reach, rows + reach + 1, cols + reach + 1
        sums.append(table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left])
    return np.array(sums)


def _large_contrasts(dates: Dates, index: int, cues: Sequence[GridCue]) -> Array:
    """(cues, channels): each outline against the rest of the scene, on a thinned overview."""
    radiometry, (overview, factor) = dates.radiometry(index), dates.glance(index)
    assert radiometry
    step = 1 + max(overview.state.shape) // _LARGE_SAMPLE_SIDE
    pixels, step_px = overview.part(*np.s_[::step, ::step]), step * factor
    logs = np.tensordot(radiometry.to_channels, radiometry.logarithm(pixels.values), 1)
    contrasts = np.full((len(cues), len(logs)), np.nan)
    for at, cue in enumerate(cues):
        inside = _inside(cue.outline, pixels.state.shape, step_px)
        its, rest = inside & pixels.clear, ~inside & pixels.clear
        if its.sum() > _MIN_CLEAR_SHARE * inside.sum() and rest.any():
            contrasts[at] = logs[:, its].mean(axis=1) - logs[:, rest].mean(axis=1)
    return contrasts


@lru_cache(maxsize=256)
def _inside(outline: bytes, shape: tuple[int, int], step_px: int) -> Array:
    return geometry_mask([shapely.from_wkb(outline)], shape, Affine.scale(step_px), invert=True)


_LEVEL_DATES = 3  # beside each end of a comparison of seasons, whose median is the place's level then
_CUES_AT_ONCE = 2048


def date_cues(dates: Dates, cues: Sequence[GridCue], traces: Traces, undated: Array) -> None:
    """Give each its `last`. The `undated` were found between two years, and are narrowed to two clear dates."""
    times, ids = (
        [acquisition.when for acquisition in dates.survey.acquisitions],
        [acquisition.id for acquisition in dates.survey.acquisitions],
    )
    days = np.array([time.toordinal() for time in times if time]) if change_dates.is_long(times) else None
    befores, afters = dates_of(cues, dates)
    directions = feature_spaces.directions(CueFeatures.unpacked(dates.layout, (cue.features for cue in cues)))
    for start in range(0, len(cues), _CUES_AT_ONCE):
        some = np.arange(start, min(start + _CUES_AT_ONCE, len(cues)))
        trace = np.einsum(
            "ctp,cp->tc", traces.on(np.arange(len(dates))[None], some).astype(np.float32), directions[some]
        )
        reach = _LEVEL_DATES * undated[some]
        presence = _presence(trace, befores[some], afters[some], reach)
        span = change_dates.date_changes(presence, afters[some] - reach, afters[some] + reach, days)
        for at, first, last, its in zip(
            some.tolist(), span.first.tolist(), span.last.tolist(), presence.T, strict=True
        ):
            cue = cues[at]
            cue.last = ids[last] if 0 <= last < change_dates.STILL else ""
            if undated[at] and first > 0 and len(earlier := np.flatnonzero(np.isfinite(its[:first]))):
                cue.before, cue.after = ids[earlier[-1]], ids[first]


def _presence(trace: Array, befores: Array, afters: Array, reach: Array) -> Array:
    """(dates, cues). The two levels are the medians of the dates within `reach` before the one and after the other."""
    date = np.arange(len(trace))[:, None]
    with warnings.catch_warnings(action="ignore"):  # of places that were hidden
        low, high = (
            np.nanmedian(np.where((date >= start) & (date <= stop), trace, np.nan), axis=0)
            for start, stop in ((befores - reach, befores), (afters, afters + reach))
        )
    in_view = ((date >= befores - reach) & (date <= afters + reach)) | (reach == 0)
    return np.where(in_view & (high > low), (trace - low) / np.where(high > low, high - low, 1), np.nan)

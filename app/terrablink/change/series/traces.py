"""Following cues through time, and dating them.

The *trace* of a cue is how its place stood out from its surroundings, on up to 32 dates on either side. It gives the
cue's last date, and the first date of a change that was found between two years (see `dating`).
"""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from terrablink.arrays import Array
from terrablink.change.cues import feature_spaces
from terrablink.change.cues.cue import GridCue
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.preparation import Dates, PreparedDate
from terrablink.change.series import dating
from terrablink.imagery.filters import median_through_time
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress

WINDOW = 32
"""How many dates on each side of a change are read."""

_CACHE_BYTES = 96 << 20  # each date is read just once here
_CUES_AT_ONCE = 2048


@dataclass(frozen=True)
class TraceParams:
    surroundings_px: int = 24
    """How far a place's surroundings reach."""
    min_clear_pixels: int = 4
    """Of the nine at the peak."""
    min_clear_share: float = 0.3
    """Of a large change."""
    large_sample_px: int = 256
    """A large change is followed on an overview that is thinned to about this side."""
    level_dates: int = 3
    """Beside each end of a comparison of seasons. Their median is the place's level then."""


PARAMS = TraceParams()


class Traces:
    """Contrasts in log brightness, by channel. NaN where the place was masked, and beyond the series.

    The cues' traces lie end to end in one array, which has a last row of NaN.
    """

    def __init__(self, first: Array, last: Array, channels: int) -> None:
        """Empty ones, from each cue's `first` date to its `last`."""
        self._first, self._last = first, last
        lengths = last - first + 1
        self._start = np.cumsum(lengths) - lengths
        self._values = np.full((lengths.sum() + 1, channels), np.nan, np.float16)

    def covers(self, index: int) -> Array:
        """Which cues are followed on a date."""
        return (self._first <= index) & (index <= self._last)

    def put(self, index: int, cues: Array, contrasts: Array) -> None:
        self._values[self._start[cues] + index - self._first[cues]] = contrasts

    def on(self, indexes: Array, cues: Array | slice = slice(None)) -> Array:
        """(cues, dates, channels) for (cues, dates) indexes of dates."""
        first, last, start = (column[cues, None] for column in (self._first, self._last, self._start))
        return self._values[np.where((indexes >= first) & (indexes <= last), start + indexes - first, -1)]


def read_traces(dates: Dates, cues: Sequence[GridCue], progress: Progress) -> Traces:
    """Date by date, so that each is decoded once."""
    reader = dates.reader
    before, after = dates_of(cues, dates)
    first, last = np.maximum(before - WINDOW + 1, 0), np.minimum(after + WINDOW, len(dates)) - 1
    traces = Traces(first, last, len(dates.channels.names))
    points = np.array([(cue.row, cue.col) for cue in cues])
    is_large = np.array([bool(cue.large) for cue in cues])
    blocks = _group_by_block(points, np.flatnonzero(~is_large), reader.block_px)

    def read_small(date: PreparedDate, some: Array) -> None:
        traces.put(date.index, some, _read_contrasts(reader, date, points[some]))

    def start_reading(index: int) -> list[Future[None]]:
        wanted = traces.covers(index)
        if not wanted.any() or (date := dates.prepare(index)).radiometry is None:
            return []
        if len(large := np.flatnonzero(wanted & is_large)):
            large_cues = [cues[at] for at in large.tolist()]
            traces.put(index, large, _read_large_contrasts(reader, dates.complete_cloud_mask(date), large_cues))
        return [dates.pool.submit(read_small, date, block[wanted[block]]) for block in blocks if wanted[block].any()]

    reader.stack.cache.resize(_CACHE_BYTES)
    reading: list[Future[None]] = []
    for index in range(len(dates)):
        progress("Following changes through time", index / len(dates))
        earlier, reading = reading, start_reading(index)
        for job in earlier:  # after the next has begun, so that no core waits between two dates
            job.result()
    for job in reading:
        job.result()
    return traces


def _group_by_block(points: Array, some: Array, block_px: int) -> list[Array]:
    block_of = np.unique(points[some] // block_px, axis=0, return_inverse=True)[1].ravel()
    return [some[block_of == block] for block in np.unique(block_of)]


def dates_of(cues: Sequence[GridCue], dates: Dates) -> tuple[Array, Array]:
    """The indexes of each cue's two dates."""
    order = dates.index_of
    return np.array([order[cue.before] for cue in cues]), np.array([order[cue.after] for cue in cues])


def _read_contrasts(reader: Reader, date: PreparedDate, points: Array) -> Array:
    """(points, channels): each point's 3 x 3 pixels against their surroundings."""
    radiometry = date.radiometry
    assert radiometry
    box = Box(*points.min(axis=0).tolist(), *(points.max(axis=0) + 1).tolist()).grow(PARAMS.surroundings_px)
    pixels = reader.read(date, box)
    points, logs = points - box[:2], radiometry.log_brightness(pixels.values)
    if not pixels.all_clear:
        logs *= pixels.clear
    sums = np.array([_sums_around(plane, points, 1, PARAMS.surroundings_px) for plane in logs])
    counts = np.square([[3], [2 * PARAMS.surroundings_px + 1]])
    if not pixels.all_clear:
        counts = _sums_around(pixels.clear.view(np.uint8), points, 1, PARAMS.surroundings_px)
    means = sums / np.where(counts[0] >= PARAMS.min_clear_pixels, counts, np.nan)
    return (radiometry.to_channels @ (means[:, 0] - means[:, 1])).T


def _sums_around(plane: Array, points: Array, *reaches: int) -> Array:
    """(reaches, points): over the square that reaches so far from each (row, column)."""
    table, (rows, cols), sums = cv2.integral(plane, sdepth=cv2.CV_64F), points.T, []
    for reach in reaches:
        top, left, bottom, right = rows - reach, cols - reach, rows + reach + 1, cols + reach + 1
        sums.append(table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left])
    return np.array(sums)


def _read_large_contrasts(reader: Reader, date: PreparedDate, cues: Sequence[GridCue]) -> Array:
    """(cues, channels): each outline against the rest of the scene, on a thinned overview."""
    radiometry, (overview, factor) = date.radiometry, reader.read_preview(date)
    assert radiometry
    step = 1 + max(overview.state.shape) // PARAMS.large_sample_px
    pixels, step_px = overview.crop(*np.s_[::step, ::step]), step * factor
    logs = np.tensordot(radiometry.to_channels, radiometry.log_brightness(pixels.values), 1)
    contrasts = np.full((len(cues), len(logs)), np.nan)
    for at, cue in enumerate(cues):
        inside = _rasterise(cue.outline, pixels.state.shape, step_px)
        its, rest = inside & pixels.clear, ~inside & pixels.clear
        if its.sum() > PARAMS.min_clear_share * inside.sum() and rest.any():
            contrasts[at] = logs[:, its].mean(axis=1) - logs[:, rest].mean(axis=1)
    return contrasts


@lru_cache(maxsize=256)
def _rasterise(outline: bytes, shape: tuple[int, int], step_px: int) -> Array:
    return geometry_mask([shapely.from_wkb(outline)], shape, Affine.scale(step_px), invert=True)


def date_cues(dates: Dates, cues: Sequence[GridCue], traces: Traces, undated: Array) -> None:
    """Give each its `last`. The `undated` were found between two years, and are narrowed to two clear dates."""
    ids, days = dates.ids, dating.long_series_days(dates.reader.times)
    befores, afters = dates_of(cues, dates)
    directions = feature_spaces.measure_directions(CueFeatures.unpack(dates.layout, (cue.features for cue in cues)))
    for start in range(0, len(cues), _CUES_AT_ONCE):
        some = np.arange(start, min(start + _CUES_AT_ONCE, len(cues)))
        by_channel = traces.on(np.arange(len(dates))[None], some).astype(np.float32)
        trace = np.einsum("ctp,cp->tc", by_channel, directions[some])
        reach = PARAMS.level_dates * undated[some]
        presence = _presence(trace, befores[some], afters[some], reach)
        span = dating.date_changes(presence, afters[some] - reach, afters[some] + reach, days)
        firsts, lasts = span.first.tolist(), span.last.tolist()
        for at, first, last, its in zip(some.tolist(), firsts, lasts, presence.T, strict=True):
            cue = cues[at]
            cue.last = ids[last] if 0 <= last < dating.STILL else ""
            if undated[at] and first > 0 and len(earlier := np.flatnonzero(np.isfinite(its[:first]))):
                cue.before, cue.after = ids[earlier[-1]], ids[first]


def _presence(trace: Array, befores: Array, afters: Array, reach: Array) -> Array:
    """(dates, cues). The two levels are the medians of the dates within `reach` before the one and after the other."""
    date = np.arange(len(trace))[:, None]
    low, high = (
        median_through_time(np.where((date >= start) & (date <= stop), trace, np.nan))
        for start, stop in ((befores - reach, befores), (afters, afters + reach))
    )
    in_view = ((date >= befores - reach) & (date <= afters + reach)) | (reach == 0)
    return np.where(in_view & (high > low), (trace - low) / np.where(high > low, high - low, 1), np.nan)

"""Fitting the detector to one pair of dates on a sample, and settling how weak a peak is still worth a cue."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change import tiles
from terrablink.change.cues.peaks import STRONG_SCORE, find_peaks
from terrablink.change.detectors import detector_named
from terrablink.change.detectors.scoring import FittedDetector, fit_detector
from terrablink.change.pair import Pair, Radiometry, paired, valid_cells
from terrablink.change.preparation import Dates
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.raster import scene_sample

LOWEST_FLOOR = 0.05
"""A peak below this is no change."""

_SAMPLE_HALO_PX = 24
_ENOUGH_CELLS, _MIN_CELLS = 40, 8
_MIN_SAMPLED_CUES = 40
_CELLS_PER_CUE = 100  # no cue has fewer near its height, so lower peaks need no tracing
_WHOLE_SHARE = 0.9
_SERIES_CELLS_PER_CUE, _MIN_SERIES_CUES = 1000, 1000


class Fitted(NamedTuple):
    comparison: tiles.Comparison
    floor: float


class _SampleWindow(NamedTuple):
    pair: Pair
    usable: Array
    """The cells to fit on."""
    core: Box
    """The window without its halo, in cells."""


def fit_pair(dates: Dates, before: int, after: int, *, may_touch_masks: bool, screened: bool = True) -> Fitted | None:
    """None if the two share too little clear ground. Unless `screened`, suspected cloud counts as that."""
    if (radiometries := dates.radiometries(before, after)) is None:
        return None
    sources = dates.source(before), dates.source(after)
    read_both = [partial(source.ground if screened else source.planes, dates.stack) for source in sources]
    grid = dates.survey.grid
    least_cells = np.clip(grid.width * grid.height // (2 * CELL**2), _MIN_CELLS, _ENOUGH_CELLS)
    for margin in (True, False) if may_touch_masks else (True,):
        read = partial(_sample_window, read_both, radiometries, margin)
        windows = scene_sample.gather(dates.strata, read, dates.pool)
        if sum(window.usable.sum() for window in windows) >= least_cells:
            pairs, usable, _ = zip(*windows, strict=True)
            blank = FittedDetector(detector_named(dates.settings.method), radiometries, dates.settings.local_adjustment)
            scorer, scores = fit_detector(blank, pairs, usable, dates.pool)
            comparison = tiles.Comparison(sources[0], radiometries, scorer, margin)
            return Fitted(comparison, _floor(dates, windows, scores))
    return None


def _sample_window(
    read_both: Sequence[Callable[[Box], Pixels]], radiometries: tuple[Radiometry, Radiometry], margin: bool, core: Box
) -> _SampleWindow | None:
    box = tiles.surrounding(core, _SAMPLE_HALO_PX)
    before, after = (read(box) for read in read_both)
    if not (before.clear & after.clear).any():
        return None
    pair = paired(before, after, radiometries)
    usable = valid_cells(pair.valid, margin=margin) & tiles.wanted_cells(box, core, None)
    return _SampleWindow(pair, usable, tiles.cells_of(core, box)) if usable.any() else None


def _floor(dates: Dates, windows: Sequence[_SampleWindow], scores: Sequence[Array]) -> float:
    """The score above which the whole scene should hold as many summits as cues can be kept. Shoulders add a few.

    A date of a series has its even share of cues, and beyond that only the strong ones.
    """
    grid = dates.survey.grid
    scene_cells = (dates.area.area if dates.area else grid.width * grid.height) / CELL**2
    cells_per_window = np.mean([np.prod(window.core.shape) for window in windows])
    sampled_share = min(cells_per_window * len(dates.strata) / scene_cells, 1)
    even_share = _even_share(len(dates), scene_cells)
    if sampled_share > _WHOLE_SHARE and even_share == MAX_CUES_PER_DATE:
        return LOWEST_FLOOR
    most, even = (max(_MIN_SAMPLED_CUES, int(cues * sampled_share)) for cues in (MAX_CUES_PER_DATE, even_share))
    scored = list(zip(windows, scores, strict=True))
    values = np.concatenate([score[window.usable] for window, score in scored])
    least = max(float(np.quantile(values, max(0, 1 - _CELLS_PER_CUE * most / len(values)))), LOWEST_FLOOR)
    found = [find_peaks(score * window.usable, window.core, least) for window, score in scored]
    heights = np.sort(np.concatenate([peaks.scores[~peaks.shoulder] for peaks in found]))[::-1].tolist()
    at_the_cap, at_its_share = (heights[count] if count < len(heights) else least for count in (most, even))
    return max(at_the_cap, min(at_its_share, STRONG_SCORE))


def _even_share(dates: int, scene_cells: float) -> int:
    """Outlining a cue costs as much as scoring thousands of pixels, and a series has many dates to draw on."""
    if dates < 3:
        return MAX_CUES_PER_DATE
    by_area = max(int(scene_cells / _SERIES_CELLS_PER_CUE), _MIN_SERIES_CUES)
    return min(MAX_CUES // (dates - 1), by_area, MAX_CUES_PER_DATE)

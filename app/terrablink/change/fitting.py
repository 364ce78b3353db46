"""Choosing the earlier dates that a date is compared with, and fitting the detector to each pair on a sample.

Each cell is compared with the last date that showed it clearly, among up to six earlier ones. The sample also gives
the date's *floor*: the score below which a peak is not worth outlining.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change import tiles
from terrablink.change.cues.peaks import STRONG_SCORE, find_peaks
from terrablink.change.detectors import get_detector
from terrablink.change.detectors.scoring import FittedDetector, fit_detector
from terrablink.change.pair import Pair, find_valid_cells, prepare_pair
from terrablink.change.preparation import Dates, PreparedDate, require_radiometries
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE
from terrablink.change.tiles import Comparison, Target
from terrablink.errors import Error
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.raster import scene_sample
from terrablink.imagery.reader import Reader

LOWEST_FLOOR = 0.05
"""A peak below this is no change."""

_SAMPLE_HALO_PX = 24
_RIM_PX = 2  # of an overview: what a shift leaves empty
_MIN_RIMMED_PX = 500  # on a smaller overview the rim counts, and another fit costs little


@dataclass(frozen=True)
class FittingParams:
    # The earlier dates
    max_comparisons: int = 6
    max_dates_back: int = 60
    negligible_share: float = 1e-3
    """Of the scene. So little may stay uncompared."""
    worthwhile_share: float = 0.1
    """Of the ground that is still uncompared, which a further date must show."""

    # The sample
    min_cells: tuple[int, int] = (8, 40)
    """A fit needs half of the scene's cells, but at least the first number and at most the second."""

    # The floor
    whole_share: float = 0.9
    """A sample of so much of the scene is as good as all of it."""
    min_sampled_cues: int = 40
    cells_per_cue: int = 100
    """No cue has fewer cells near its height, so lower peaks need no tracing."""
    series_cells_per_cue: int = 1000
    min_series_cues: int = 1000
    """A date of a series has one weak cue for so many cells, and at least so many in all."""


PARAMS = FittingParams()


class _Fit(NamedTuple):
    comparison: Comparison
    floor: float


class _SampleWindow(NamedTuple):
    pair: Pair
    usable: Array
    """The cells to fit on."""
    core: Box
    """The window without its halo, in cells."""


def fit_date(dates: Dates, after: PreparedDate, before: PreparedDate | None = None) -> Target | None:
    """How to score a date, against those before it or one given date. None if nothing can be compared with it."""
    if after.radiometry is None:
        return None
    fits = _fit_on_the_ground(dates, after, _earlier_dates(dates, after, before))
    fits = fits or _fit_under_suspected_cloud(dates, after, _earlier_dates(dates, after, before))
    if not fits:
        return None
    return Target(after, tuple(fit.comparison for fit in fits), fits[0].floor, dates.reader.area_px)


def is_set_by_limit(dates: Dates, floor: float) -> bool:
    """Whether a date's floor keeps it within the limit on cues, rather than to its share of a series' weak ones."""
    has_share = _even_share(len(dates), _count_cells(dates)) < MAX_CUES_PER_DATE
    return floor > (STRONG_SCORE if has_share else LOWEST_FLOOR)


def explain_no_comparison(dates: Dates) -> Error:
    """Why no date could be scored."""
    acquisitions = dates.survey.acquisitions
    for index, acquisition in enumerate(acquisitions):
        if is_all_nodata(dates, index):
            return Error(f"{acquisition.name} has no valid pixel in the area. Give another image.")
        if dates.prepare(index).radiometry is None:
            return Error(
                f"{acquisition.name} is all cloud, shadow or snow. Give a clearer date, or turn cloud masks off "
                "(--no-cloud-masks)."
            )
    return Error(
        f"{acquisitions[-1].name} shares too few clear pixels with {acquisitions[0].title} to compare. "
        "Give images that overlap more."
    )


def is_all_nodata(dates: Dates, index: int) -> bool:
    date = dates.prepare(index)
    states = (dates.reader.read(date, boxes[0]).state for boxes in dates.strata)
    return date.radiometry is None and all((state == NODATA).all() for state in states)


def _earlier_dates(dates: Dates, after: PreparedDate, given: PreparedDate | None) -> Iterable[PreparedDate]:
    """The latest first. Each is prepared only if the search comes to it."""
    return [given] if given else map(dates.prepare, reversed(range(after.index)[-PARAMS.max_dates_back :]))


def _fit_on_the_ground(dates: Dates, after: PreparedDate, earlier: Iterable[PreparedDate]) -> list[_Fit]:
    """Go back through the dates until nearly all the ground has been seen.

    The sample can miss a small cloud, so a second date is fitted unless the first is known to show everything.
    """
    if not after.ground_share:
        return []
    fits: list[_Fit] = []
    uncompared = None
    for before in earlier:
        if not before.ground_share:
            continue
        if uncompared is not None and not _is_worth_comparing(_sample_clear(dates, before), uncompared):
            continue
        if not (fit := _fit_pair(dates, before, after, screened=True)):
            continue
        fits.append(fit)
        if len(fits) == PARAMS.max_comparisons or (len(fits) == 1 and _shows_everything(dates, before)):
            break
        if len(fits) > 1:
            seen_before = np.any([_sample_clear(dates, fit.comparison.before) for fit in fits], axis=0)
            uncompared = _sample_clear(dates, after) & ~seen_before
            if uncompared.mean() < PARAMS.negligible_share:
                break
    return fits


def _fit_under_suspected_cloud(dates: Dates, after: PreparedDate, earlier: Iterable[PreparedDate]) -> list[_Fit]:
    """Where suspected cloud leaves nothing to compare, it is compared as it is, since it may be no cloud."""
    for before in earlier:
        is_suspected = before.clear_share and (after.cloud_mask or before.cloud_mask)
        if is_suspected and (fit := _fit_pair(dates, before, after, screened=False)):
            return [fit]
    return []


def _shows_everything(dates: Dates, date: PreparedDate) -> bool:
    """False where that would take a decoding to tell, and for the first date, which has none before it."""
    if dates.reader.is_large or date.index == 0 or date.members:
        return False
    state = dates.reader.read_overview(date).state
    return min(state.shape) >= _MIN_RIMMED_PX and not state[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX].any()


def _sample_clear(dates: Dates, date: PreparedDate) -> Array:
    """A flat mask over the sample."""
    windows = dates.pool.map(partial(dates.reader.read, date), [boxes[0] for boxes in dates.strata])
    return np.concatenate([pixels.clear[::2, ::2].ravel() for pixels in windows])


def _is_worth_comparing(clear: Array, uncompared: Array) -> bool:
    least = max(PARAMS.worthwhile_share * uncompared.sum(), PARAMS.negligible_share * uncompared.size)
    return bool((uncompared & clear).sum() >= least)


def _fit_pair(dates: Dates, before: PreparedDate, after: PreparedDate, *, screened: bool) -> _Fit | None:
    """None if the two share too little clear ground. Unless `screened`, suspected cloud counts as that."""
    if not (before.radiometry and after.radiometry):
        return None
    grid, settings = dates.survey.grid, dates.settings
    least_cells = np.clip(grid.width * grid.height // (2 * CELL**2), *PARAMS.min_cells)
    # Two dates seen only in slivers are compared right up to their masks, if there is no other pair to be had.
    margins = (True, False) if len(dates) <= PARAMS.max_comparisons else (True,)
    for margin in margins:
        read = partial(_read_sample_window, dates.reader, before, after, margin=margin, screened=screened)
        windows = scene_sample.read_sample(dates.strata, read, dates.pool)
        if sum(window.usable.sum() for window in windows) >= least_cells:
            pairs, usable, _ = zip(*windows, strict=True)
            radiometries = require_radiometries(before, after)
            blank = FittedDetector(get_detector(settings.method), radiometries, settings.local_adjustment)
            scorer, scores = fit_detector(blank, pairs, usable, dates.pool)
            return _Fit(Comparison(before, scorer, margin), _find_floor(dates, windows, scores))
    return None


def _read_sample_window(
    reader: Reader, before: PreparedDate, after: PreparedDate, core: Box, *, margin: bool, screened: bool
) -> _SampleWindow | None:
    box = tiles.add_halo(core, _SAMPLE_HALO_PX)
    x, y = (reader.read_mirrored(date, box, screened=screened) for date in (before, after))
    if not (x.clear & y.clear).any():
        return None
    pair = prepare_pair(x, y, require_radiometries(before, after))
    usable = find_valid_cells(pair.valid, margin=margin) & tiles.wanted_cells(box, core, None)
    return _SampleWindow(pair, usable, tiles.cells_of(core, box)) if usable.any() else None


def _find_floor(dates: Dates, windows: Sequence[_SampleWindow], scores: Sequence[Array]) -> float:
    """The score above which the whole scene should hold as many summits as cues can be kept. Shoulders add a few.

    A date of a series has its even share of cues, and beyond that only the strong ones.
    """
    scene_cells = _count_cells(dates)
    cells_per_window = np.mean([np.prod(window.core.shape) for window in windows])
    sampled_share = min(cells_per_window * len(dates.strata) / scene_cells, 1)
    even_share = _even_share(len(dates), scene_cells)
    if sampled_share > PARAMS.whole_share and even_share == MAX_CUES_PER_DATE:
        return LOWEST_FLOOR
    sampled_cap = max(PARAMS.min_sampled_cues, int(MAX_CUES_PER_DATE * sampled_share))
    sampled_even_share = max(PARAMS.min_sampled_cues, int(even_share * sampled_share))

    scored = list(zip(windows, scores, strict=True))
    values = np.concatenate([score[window.usable] for window, score in scored])
    traced_share = min(1, PARAMS.cells_per_cue * sampled_cap / len(values))
    least = max(float(np.quantile(values, 1 - traced_share)), LOWEST_FLOOR)
    found = [find_peaks(score * window.usable, window.core, least) for window, score in scored]
    heights = np.sort(np.concatenate([peaks.scores[~peaks.shoulder] for peaks in found]))[::-1].tolist()

    def height_at(rank: int) -> float:
        return heights[rank] if rank < len(heights) else least

    return max(height_at(sampled_cap), min(height_at(sampled_even_share), STRONG_SCORE))


def _count_cells(dates: Dates) -> float:
    grid, area_px = dates.survey.grid, dates.reader.area_px
    return (area_px.area if area_px else grid.width * grid.height) / CELL**2


def _even_share(date_count: int, scene_cells: float) -> int:
    """Outlining a cue costs as much as scoring thousands of pixels, and a series has many dates to draw on."""
    if date_count < 3:
        return MAX_CUES_PER_DATE
    by_area = max(int(scene_cells / PARAMS.series_cells_per_cue), PARAMS.min_series_cues)
    return min(MAX_CUES // (date_count - 1), by_area, MAX_CUES_PER_DATE)

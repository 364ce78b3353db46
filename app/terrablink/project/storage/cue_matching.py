"""Telling which cues of two detections stand for the same change, and whether they show the same site.

A CRS settles it. Without one, names and coordinates prove nothing, since any pair may be called before.tif
and after.tif. Then the stored chips are looked for in the other imagery.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change.cues.chips import CHIP_PX
from terrablink.imagery.acquisitions import Acquisition, Survey
from terrablink.imagery.filters import blur
from terrablink.imagery.footprints import share_within
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import Stack
from terrablink.imagery.reader import MAX_PLANES
from terrablink.imagery.shift import Shift
from terrablink.project.storage.coordinates import outlines_px, peaks_px
from terrablink.project.storage.records import StoredCue

_SAME_PEAK_PX = 3.0
_MIN_OVERLAP = 0.5  # of the smaller outline
_MAX_SIZE_RATIO = 16  # beyond this the smaller is a speck within the larger, and another change
_SMALLEST_PX = 9  # outlines below this differ in size by chance


def _both_detected(one: StoredCue, other: StoredCue) -> bool:
    """A mark is the analyst's own shape, which no detected cue takes the place of."""
    return "marked" not in (one.origin, other.origin)


def _at_one_time(one: StoredCue, other: StoredCue) -> bool:
    if (one.before_frame, one.after_frame) == (other.before_frame, other.after_frame):
        return True
    if not (one.before and one.after and other.before and other.after):
        return False
    return max(one.before, other.before) < min(one.after, other.after)


def _of_one_size(one: StoredCue, other: StoredCue) -> bool:
    smaller, larger = sorted(max(cue.area_px, _SMALLEST_PX) for cue in (one, other))
    return larger <= _MAX_SIZE_RATIO * smaller


def matches(
    wanted: Sequence[StoredCue],
    among: Sequence[StoredCue],
    grid: Grid,
    may_pair: Callable[[StoredCue, StoredCue], bool] = _both_detected,
) -> list[int | None]:
    """For each wanted cue, the position of the one that stands for the same change, if any. One to one."""
    by_id = {cue.id: at for at, cue in enumerate(among)}
    found = [by_id.get(cue.id) for cue in wanted]
    if None not in found or not among:
        return found
    taken = set(found)
    for at, other in _candidates(wanted, among, grid):
        pair = wanted[at], among[other]
        if found[at] is None and other not in taken and may_pair(*pair) and _at_one_time(*pair) and _of_one_size(*pair):
            found[at] = other
            taken.add(other)
    return found


def _candidates(wanted: Sequence[StoredCue], among: Sequence[StoredCue], grid: Grid) -> list[list[int]]:
    """Positions of the pairs that lie at one place, those whose outlines agree best first."""
    own, theirs = outlines_px(wanted, grid), outlines_px(among, grid)
    at, other = shapely.STRtree(theirs).query(own, "dwithin", distance=_SAME_PEAK_PX)
    shared = shapely.area(shapely.intersection(own[at], theirs[other]))
    smaller, larger = np.sort([shapely.area(own[at]), shapely.area(theirs[other])], axis=0)
    apart_px = np.linalg.norm(peaks_px(wanted, grid)[at] - peaks_px(among, grid)[other], axis=1)
    close = (apart_px <= _SAME_PEAK_PX) | (shared >= _MIN_OVERLAP * smaller)
    best_first = np.lexsort((apart_px, -shared / larger))
    return np.c_[at, other][best_first[close[best_first]]].tolist()


def keeping(touched: Sequence[StoredCue], fresh: Sequence[StoredCue], grid: Grid) -> list[StoredCue]:
    """`fresh`, with every cue that an analyst has touched still there under its id and at its place.

    One that was found again takes the new measurements.
    """
    result = list(fresh)
    for old, at in zip(touched, matches(touched, fresh, grid), strict=True):
        if at is None:
            result.append(old)
        else:
            result[at] = fresh[at]._replace(id=old.id, x=old.x, y=old.y)
    return result


_MIN_SHARED = 0.5  # of the smaller of two images
_SAMPLED_CUES = 12  # for each date
_SAMPLED_DATES = 8
_SEARCH_PX = 6
_DETAIL_BLUR_PX = 3
_MIN_DETAIL = 0.5  # in grey levels of a chip
_MIN_CORRELATION = 0.5  # the same image gives about 0.9, and unrelated ground up to 0.35


def on_the_same_ground(survey: Survey, other: Survey) -> bool:
    """For imagery that has a CRS. It goes by the images, since an area of interest may have cut the grids apart."""
    own, theirs = (
        {granule.grid for acquisition in each.acquisitions for granule in acquisition.granules}
        for each in (survey, other)
    )
    return any(max(share_within(a, b), share_within(b, a)) >= _MIN_SHARED for a in own for b in theirs)


def shows_chips(survey: Survey, cues: Sequence[StoredCue], cut_from: Survey) -> bool:
    """Whether `survey` shows what the chips of some cues show, which were cut from another survey.

    A date that both have must agree with its own chips. If they have none in common, their first dates must.
    """
    theirs = {acquisition.id: acquisition for acquisition in cut_from.acquisitions}
    pairs = [(acquisition, theirs[acquisition.id]) for acquisition in survey.acquisitions if acquisition.id in theirs][
        :_SAMPLED_DATES
    ]
    if not pairs:
        pairs = [(survey.acquisitions[0], cut_from.acquisitions[0])]
    with Stack(cut_from.grid, use_quality=False) as stack:
        return all(_acquisition_agrees(stack, acquisition, original, cues) for acquisition, original in pairs)


def _acquisition_agrees(
    stack: Stack, acquisition: Acquisition, original: Acquisition, cues: Sequence[StoredCue]
) -> bool:
    its = [cue for cue in cues if original.id in (cue.before_frame, cue.after_frame) and cue.chip_span_px == CHIP_PX]
    its = its[:: len(its) // _SAMPLED_CUES + 1]
    aligned = replace(acquisition, shift=original.shift if acquisition.id == original.id else Shift())
    bands = range(0, len(acquisition.band_names), len(acquisition.band_names) // MAX_PLANES + 1)
    correlations = []
    for cue, (col, row) in zip(its, peaks_px(its, stack.grid).astype(int).tolist(), strict=True):
        box = Box(row, col, row, col).grown(CHIP_PX // 2)
        chip = _detail(_chip(cue, after=cue.after_frame == original.id)[box.within(stack.grid.box).slices_in(box)])
        if chip.std() > _MIN_DETAIL:
            planes = stack.read(aligned, box.within(stack.grid.box).grown(_SEARCH_PX), bands).values
            correlations.append(max(_best_correlation(plane, chip) for plane in planes))
    return not correlations or bool(np.median(correlations) >= _MIN_CORRELATION)


def _chip(cue: StoredCue, *, after: bool) -> Array:
    both = cv2.imdecode(np.frombuffer(cue.chips, np.uint8), cv2.IMREAD_GRAYSCALE)
    return np.hsplit(both, 2)[after].astype(np.float32)


def _detail(plane: Array) -> Array:
    return plane - blur(plane, _DETAIL_BLUR_PX)


def _best_correlation(plane: Array, chip: Array) -> float:
    """Of ranks, which a chip's stretch leaves alone, and in which one bright object does not outweigh the rest."""
    ranks = np.searchsorted(np.sort(plane, axis=None), plane).astype(np.float32)
    return float(cv2.matchTemplate(_detail(ranks), chip, cv2.TM_CCOEFF_NORMED).max())

"""Telling which cues of two detections stand for the same change, and whether they show the same site.

A CRS settles the site. Without one, names and coordinates prove nothing, since any pair may be called before.tif
and after.tif. Then the stored chips are looked for in the other imagery.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product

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
from terrablink.imagery.reader import MAX_PLANES, Reader
from terrablink.imagery.shift import Shift
from terrablink.project.storage.coordinates import outlines_px, peaks_px
from terrablink.project.storage.records import OWN_OUTLINES, StoredCue
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class MatchingParams:
    # Two cues
    same_peak_px: float = 3.0
    min_overlap: float = 0.5
    """Of the smaller outline."""
    max_size_ratio: float = 16
    """Beyond this the smaller is a speck within the larger, and another change."""
    smallest_px: int = 9
    """Outlines below this differ in size by chance."""

    # Two sites
    min_shared: float = 0.5
    """Of the smaller of two images."""
    sampled_dates: int = 8
    sampled_cues: int = 12
    """For each date."""
    search_px: int = 6
    detail_blur_px: float = 3
    min_detail: float = 0.5
    """In grey levels of a chip."""
    min_correlation: float = 0.5
    """The same image gives about 0.9, and unrelated ground up to 0.35."""


PARAMS = MatchingParams()


def _both_detected(one: StoredCue, other: StoredCue) -> bool:
    """A mark or an object has its own outline, which no detected cue takes the place of."""
    return one.origin not in OWN_OUTLINES and other.origin not in OWN_OUTLINES


def outline_one_thing(one: StoredCue, other: StoredCue) -> bool:
    """For cues with outlines of their own, which lie closer together than detected ones."""
    shapes = shapely.from_wkb([one.outline, other.outline])
    return bool(shapely.intersection(*shapes).area >= PARAMS.min_overlap * shapely.union(*shapes).area)


def _at_one_time(one: StoredCue, other: StoredCue) -> bool:
    if (one.before_frame, one.after_frame) == (other.before_frame, other.after_frame):
        return True
    if not (one.before and one.after and other.before and other.after):
        return False
    return max(one.before, other.before) < min(one.after, other.after)


def _of_one_size(one: StoredCue, other: StoredCue) -> bool:
    smaller, larger = sorted(max(cue.area_px, PARAMS.smallest_px) for cue in (one, other))
    return larger <= PARAMS.max_size_ratio * smaller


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
    for at, other in _find_candidates(wanted, among, grid):
        pair = wanted[at], among[other]
        if found[at] is None and other not in taken and may_pair(*pair) and _at_one_time(*pair) and _of_one_size(*pair):
            found[at] = other
            taken.add(other)
    return found


def _find_candidates(wanted: Sequence[StoredCue], among: Sequence[StoredCue], grid: Grid) -> list[list[int]]:
    """Positions of the pairs that lie at one place, those whose outlines agree best first."""
    own, theirs = outlines_px(wanted, grid), outlines_px(among, grid)
    at, other = shapely.STRtree(theirs).query(own, "dwithin", distance=PARAMS.same_peak_px)
    shared = shapely.area(shapely.intersection(own[at], theirs[other]))
    smaller, larger = np.sort([shapely.area(own[at]), shapely.area(theirs[other])], axis=0)
    apart_px = np.linalg.norm(peaks_px(wanted, grid)[at] - peaks_px(among, grid)[other], axis=1)
    close = (apart_px <= PARAMS.same_peak_px) | (shared >= PARAMS.min_overlap * smaller)
    best_first = np.lexsort((apart_px, -shared / larger))
    return np.c_[at, other][best_first[close[best_first]]].tolist()


def keep_touched(touched: Sequence[StoredCue], fresh: Sequence[StoredCue], grid: Grid) -> list[StoredCue]:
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


def choose_other_ids(store: Store, site: str, ids: Iterable[str]) -> dict[str, str]:
    """The ids to use at a site for those that a cue of another site has, or had when they first came here.

    An id is made of coordinates and dates, so it can repeat among the sites that a merge brings together.
    """
    others = {cue_id: _make_other_id(cue_id, site) for cue_id in ids}
    holders = {cue_id: holder for cue_id, (_, holder) in store.locate_cues([*others, *others.values()]).items()}
    return {
        cue_id: other
        for cue_id, other in others.items()
        if holders.get(cue_id) != site and (cue_id in holders or other in holders)
    }


def choose_free_ids(store: Store, ids: Iterable[str]) -> dict[str, str]:
    """For each id, itself or else another that no stored cue has."""
    free = {cue_id: cue_id for cue_id in ids}
    while taken := store.locate_cues(free.values()):
        free = {cue_id: _make_other_id(one, "") if one in taken else one for cue_id, one in free.items()}
    return free


def _make_other_id(cue_id: str, site: str) -> str:
    return cue_id[:1] + hashlib.sha256(f"{cue_id} {site}".encode(errors="replace")).hexdigest()[: len(cue_id) - 1]


def avoid_clashes(store: Store, site: str, cues: Sequence[StoredCue]) -> list[StoredCue]:
    """A site's fresh cues, under ids that no other site's cues have."""
    other_ids = choose_other_ids(store, site, (cue.id for cue in cues))
    return [cue._replace(id=other_ids[cue.id]) if cue.id in other_ids else cue for cue in cues]


def on_the_same_ground(survey: Survey, other: Survey) -> bool:
    """For imagery that has a CRS. It goes by the images, since an area of interest may have cut the grids apart."""
    return any(
        max(share_within(own, theirs), share_within(theirs, own)) >= PARAMS.min_shared
        for own, theirs in product(_granule_grids(survey), _granule_grids(other))
    )


def _granule_grids(survey: Survey) -> set[Grid]:
    return {granule.grid for acquisition in survey.acquisitions for granule in acquisition.granules}


def shows_chips(survey: Survey, cues: Sequence[StoredCue], cut_from: Survey, *, if_no_chips: bool = True) -> bool:
    """Whether `survey` shows what the chips of some cues show, which were cut from another survey.

    A date that both have must agree with its own chips. If they have none in common, their first dates must.
    `if_no_chips` is the answer where no chip has any detail to tell by.
    """
    theirs = {acquisition.id: acquisition for acquisition in cut_from.acquisitions}
    shared = [acquisition for acquisition in survey.acquisitions if acquisition.id in theirs]
    pairs = [(acquisition, theirs[acquisition.id]) for acquisition in shared[: PARAMS.sampled_dates]]
    if not pairs:
        pairs = [(survey.acquisitions[0], cut_from.acquisitions[0])]
    with Reader(cut_from, use_quality=False) as reader:
        by_date = [_correlate_chips(reader, acquisition, original, cues) for acquisition, original in pairs]
    medians = [np.median(correlations) for correlations in by_date if correlations]
    return bool(min(medians) >= PARAMS.min_correlation) if medians else if_no_chips


def _correlate_chips(
    reader: Reader, acquisition: Acquisition, original: Acquisition, cues: Sequence[StoredCue]
) -> list[float]:
    its = [cue for cue in cues if original.id in (cue.before_frame, cue.after_frame) and cue.chip_span_px == CHIP_PX]
    its = its[:: len(its) // PARAMS.sampled_cues + 1]
    aligned = replace(acquisition, shift=original.shift if acquisition.id == original.id else Shift())
    bands = range(0, len(acquisition.band_names), len(acquisition.band_names) // MAX_PLANES + 1)
    correlations = []
    for cue, (col, row) in zip(its, peaks_px(its, reader.grid).astype(int).tolist(), strict=True):
        box = Box(row, col, row, col).grow(CHIP_PX // 2)
        inside = box.intersect(reader.grid.box)
        chip = _detail(_decode_chip(cue, after=cue.after_frame == original.id)[inside.slices_in(box)])
        if chip.std() > PARAMS.min_detail:
            planes = reader.read_bands(aligned, bands, inside.grow(PARAMS.search_px)).values
            correlations.append(max(_best_correlation(plane, chip) for plane in planes))
    return correlations


def _decode_chip(cue: StoredCue, *, after: bool) -> Array:
    both = cv2.imdecode(np.frombuffer(cue.chips, np.uint8), cv2.IMREAD_GRAYSCALE)
    return np.hsplit(both, 2)[after].astype(np.float32)


def _detail(plane: Array) -> Array:
    return plane - blur(plane, PARAMS.detail_blur_px)


def _best_correlation(plane: Array, chip: Array) -> float:
    """Of ranks, which a chip's stretch leaves alone, and in which one bright object does not outweigh the rest."""
    ranks = np.searchsorted(np.sort(plane, axis=None), plane).astype(np.float32)
    return float(cv2.matchTemplate(_detail(ranks), chip, cv2.TM_CCOEFF_NORMED).max())

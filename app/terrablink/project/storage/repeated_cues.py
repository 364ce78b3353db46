"""Telling which cues repeat a change that a neighbouring site's cue shows better, so that one change is one cue.

Two detected cues are twins if they lie at one place and their times overlap. Whether a cue is a repeat follows from
its twins alone, so the order in which sites were stored makes no difference.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Grid
from terrablink.mapping.area.neighbours import Neighbours, move_shapes, outline_overlap, rank_grid
from terrablink.mapping.periods import Calendar
from terrablink.project.storage import cue_matching
from terrablink.project.storage.coordinates import outlines_px, peaks_px
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.store import Store


@dataclass(frozen=True)
class RepeatParams:
    edge_px: float = 2.0
    """An outline that comes this near its site's edge is cut by it. Scores are pooled on cells of this side."""
    cut_weight: float = 0.25
    """What a cut cue's evidence counts for. It is kept only if its whole twin is a small or faint part of it."""


PARAMS = RepeatParams()


class _Merit(NamedTuple):
    """Of two twins, the greater is kept."""

    is_labelled: bool
    is_unsuspected: bool
    stands_alone: bool
    """It is no part of a larger change."""
    evidence: float
    """Its area times its score. So a cue that cloud or nodata cuts short gives way too."""
    rank_of_site: tuple[float, ...]
    id: str


class _BorderCues(NamedTuple):
    """The detected cues of one site that reach ground which it shares. Their places are in its own pixels."""

    grid: Grid
    outlines: Array
    peaks: Array
    times: Array
    """(cues, 2): when each was last absent, and when it was last growing, as `Calendar` counts."""
    merits: list[_Merit]


def mark_repeated(
    store: Store,
    site: str,
    touched_ids: Container[str],
    *,
    detections: Mapping[str, Detection] | None = None,
    former_grid: Grid | None = None,
) -> None:
    """Mark anew the repeats at a site that has just been stored, and at its neighbours.

    The cues of `touched_ids` are never repeats. A site that was detected before, on `former_grid`, may have had other
    neighbours there. `detections`, of all the stored sites, saves reading them.
    """
    surveys = {name: detection.survey for name, detection in (detections or store.detections()).items()}
    neighbours = Neighbours({name: survey.grid for name, survey in surveys.items()})
    affected = [site, *neighbours.of(site), *(neighbours.find_overlapping(former_grid) if former_grid else ())]

    @cache
    def read_border(name: str) -> _BorderCues:
        return _read_border_cues(store, name, surveys, neighbours, touched_ids)

    for name in dict.fromkeys(affected):
        of_pairs = (_find_repeats(read_border(name), read_border(other)) for other in neighbours.of(name))
        store.set_repeated(name, set().union(*of_pairs))


def _read_border_cues(
    store: Store, site: str, surveys: Mapping[str, Survey], neighbours: Neighbours, touched_ids: Container[str]
) -> _BorderCues:
    survey, grid = surveys[site], surveys[site].grid
    shared = shapely.union_all([outline_overlap(grid, surveys[other].grid) for other in neighbours.of(site)])
    bare = [cue for cue in store.bare_cues(site) if cue.origin == "detected"]
    longest_px = np.array([cue.area_px for cue in bare])  # as a line of single pixels
    may_reach = shapely.dwithin(shared, shapely.points(peaks_px(bare, grid)), longest_px)
    cues = store.cues(cue.id for cue, is_near in zip(bare, may_reach, strict=True) if is_near)
    outlines = outlines_px(cues, grid)
    area = shapely.box(*grid.box.bounds)
    if survey.area_wkt:
        area &= shapely.from_wkt(survey.area_wkt)
    is_cut = shapely.dwithin(area.boundary, outlines, PARAMS.edge_px).tolist()
    merits = [_weigh(cue, grid, cue.id in touched_ids, is_cut=cut) for cue, cut in zip(cues, is_cut, strict=True)]
    return _BorderCues(grid, outlines, peaks_px(cues, grid), _read_times(cues, survey), merits)


def _weigh(cue: StoredCue, grid: Grid, is_labelled: bool, *, is_cut: bool) -> _Merit:
    evidence = (cue.area_m2 or 0.0) * cue.score * (PARAMS.cut_weight if is_cut else 1)
    return _Merit(is_labelled, not cue.suspected, not cue.part, evidence, rank_grid(grid), cue.id)


def _read_times(cues: list[StoredCue], survey: Survey) -> Array:
    calendar, index_of = Calendar.of(survey.acquisitions), survey.index_of
    before = [index_of.get(cue.before_frame, 0) for cue in cues]
    until = [cue.first_dates(index_of)[1] for cue in cues]
    return np.c_[calendar.earliest[before], calendar.latest[until]]


def _find_repeats(own: _BorderCues, theirs: _BorderCues) -> set[str]:
    """The ids of those of `own` that have a better twin among `theirs`. Cloud never stands for a change."""
    pairs = ((own.merits[at], theirs.merits[other]) for at, other in _find_twins(own, theirs))
    return {
        cue.id
        for cue, twin in pairs
        if twin > cue and not cue.is_labelled and twin.is_unsuspected >= cue.is_unsuspected
    }


def _find_twins(own: _BorderCues, theirs: _BorderCues) -> list[list[int]]:
    """Pairs of positions. Several cues may be twins of one, since a change falls apart differently on other days."""
    if (rank_grid(own.grid), own.grid.crs) < (rank_grid(theirs.grid), theirs.grid.crs):
        return [pair[::-1] for pair in _find_twins(theirs, own)]  # both ways, the coarser grid is the measure
    params = cue_matching.PARAMS
    overlap = outline_overlap(own.grid, theirs.grid)
    moved = shapely.make_valid(move_shapes(theirs.outlines, theirs.grid, own.grid), method="structure")
    at, other = shapely.STRtree(moved).query(own.outlines, "intersects")
    first, second = own.outlines[at], moved[other]

    smaller_px = np.minimum(shapely.area(first), shapely.area(second))
    moved_peaks = move_shapes(shapely.points(theirs.peaks[other]), theirs.grid, own.grid)
    share_a_peak = shapely.dwithin(shapely.points(own.peaks[at]), moved_peaks, params.same_peak_px)
    at_one_place = share_a_peak | (shapely.area(shapely.intersection(first, second)) >= params.min_overlap * smaller_px)
    # Sizes are compared on the shared ground, beyond which only one of the two can reach.
    sizes_px = np.maximum(shapely.area(shapely.intersection([first, second], overlap)), params.smallest_px)
    of_one_size = sizes_px.max(axis=0) <= params.max_size_ratio * sizes_px.min(axis=0)
    (start, end), (their_start, their_end) = own.times[at].T, theirs.times[other].T
    at_one_time = np.maximum(start, their_start) < np.minimum(end, their_end)
    return np.c_[at, other][at_one_place & of_one_size & at_one_time].tolist()

"""Telling which cues repeat a change that a neighbouring site's cue shows better, so that one change is one cue.

Two detected cues are twins if they lie at one place and their times overlap, and the lesser is a repeat. Only strong
peaks are sure to get a cue, and so a twin. The faint ones would give shared ground twice the noise of any other, so
they come from one site alone: the first that scored their place. The order in which sites were stored plays no part.
"""

from collections.abc import Container, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import score_maps
from terrablink.change.cues.peaks import STRONG_SCORE
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.mapping.area.neighbours import Neighbours, move_shapes, outline_overlap, rank_grid
from terrablink.mapping.periods import SAME_TIME, Calendar
from terrablink.project.storage import cue_matching, folder
from terrablink.project.storage.coordinates import outlines_px, peaks_px
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.store import Store

_LABELLED_TWINS_MEMO = "labelled twins:{}"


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
    ceded_ids: set[str]
    """Of the faint ones that are left to a neighbour, and are not among the rest."""


def mark_repeated(
    store: Store,
    site: str,
    labelled_ids: Container[str],
    *,
    detections: Mapping[str, Detection] | None = None,
    former_grid: Grid | None = None,
) -> None:
    """Mark anew the repeats at a site that has just been stored, and at its neighbours.

    The cues of `labelled_ids` are never repeats; a note counts as a label. A site that was detected before, on
    `former_grid`, may have had other neighbours there.
    `detections`, of all the stored sites, saves reading them.
    """
    sites = _Sites(store, detections or store.detections(), labelled_ids)
    neighbours = sites.neighbours
    affected = [site, *neighbours.of(site), *(neighbours.find_overlapping(former_grid) if former_grid else ())]
    for name in dict.fromkeys(affected):
        repeats, labelled_twins = sites.compare_cues(name)
        store.set_repeated(name, repeats)
        stored = msgspec.json.encode(sorted(labelled_twins)) if labelled_twins else None
        store.set_memo(_LABELLED_TWINS_MEMO.format(sites.detections[name].subfolder), stored)


def read_labelled_twins(store: Store, detection: Detection) -> list[str]:
    """The ids of a site's labelled cues whose twin is labelled too. If one loses its label, it may become a repeat."""
    return msgspec.json.decode(store.memo(_LABELLED_TWINS_MEMO.format(detection.subfolder)) or b"[]", type=list[str])


class _Sites:
    """It reads the cues of a site once, and only if the site has neighbours."""

    def __init__(self, store: Store, detections: Mapping[str, Detection], labelled_ids: Container[str]) -> None:
        self._store, self.detections, self._labelled_ids = store, detections, labelled_ids
        self.neighbours = Neighbours({site: detection.survey.grid for site, detection in detections.items()})
        self._borders: dict[str, _BorderCues] = {}

    def compare_cues(self, site: str) -> tuple[set[str], set[str]]:
        """The ids of its repeats, and of its labelled cues that have a labelled twin."""
        if not (others := self.neighbours.of(site)):
            return set(), set()
        own = self._get_border(site)
        pairs = [
            (own.merits[at], theirs.merits[other])
            for theirs in map(self._get_border, others)
            for at, other in _find_twins(own, theirs)
        ]
        repeats = own.ceded_ids | {cue.id for cue, twin in pairs if _gives_way(cue, twin)}
        return repeats, {cue.id for cue, twin in pairs if cue.is_labelled and twin.is_labelled}

    def _get_border(self, site: str) -> _BorderCues:
        if site not in self._borders:
            self._borders[site] = self._read_border(site)
        return self._borders[site]

    def _read_border(self, site: str) -> _BorderCues:
        survey = self.detections[site].survey
        grid, near = survey.grid, self._read_near_cues(site)
        ceded_ids = self._find_ceded(site, near)
        cues = self._store.cues(cue.id for cue in near if cue.id not in ceded_ids)
        outlines, area = outlines_px(cues, grid), shapely.box(*grid.box.bounds)
        if survey.area_wkt:
            area &= shapely.from_wkt(survey.area_wkt)
        is_cut = shapely.dwithin(area.boundary, outlines, PARAMS.edge_px).tolist()
        merits = [
            _weigh(cue, grid, is_labelled=cue.id in self._labelled_ids, is_cut=cut)
            for cue, cut in zip(cues, is_cut, strict=True)
        ]
        return _BorderCues(grid, outlines, peaks_px(cues, grid), _read_times(cues, survey), merits, ceded_ids)

    def _read_near_cues(self, site: str) -> list[StoredCue]:
        """The detected ones that may reach shared ground, without their outlines."""
        grid = self.detections[site].survey.grid
        others = (self.detections[other].survey.grid for other in self.neighbours.of(site))
        shared = shapely.union_all([outline_overlap(grid, other) for other in others])
        shapely.prepare(shared)
        cues = [cue for cue in self._store.bare_cues(site) if cue.origin == "detected"]
        longest_px = np.array([cue.area_px for cue in cues])  # as a line of single pixels
        return list(compress(cues, shapely.dwithin(shared, shapely.points(peaks_px(cues, grid)), longest_px)))

    def _find_ceded(self, site: str, cues: Sequence[StoredCue]) -> set[str]:
        """The ids of the faint cues whose place a neighbour that comes first has scored, in like bands and times."""
        own = self.detections[site]
        faint = [
            cue for cue in cues if cue.pair_score < STRONG_SCORE and not cue.large and cue.id not in self._labelled_ids
        ]
        peaks, times = peaks_px(faint, own.survey.grid), _read_times(faint, own.survey)
        ceded = np.zeros(len(faint), bool)
        for other in (self.detections[name] for name in self.neighbours.find_ahead(site)):
            if other.layout.channels != own.layout.channels:
                continue
            survey, files = other.survey, folder.find_score_maps(other, self._store.file.parent)
            calendar = Calendar.of(survey.acquisitions)
            cols, rows = survey.grid.to_pixel(*own.survey.grid.to_xy(*peaks.T), own.survey.grid.crs)
            for at, acquisition in enumerate(survey.acquisitions[1:], 1):
                asked = _coincide(times, calendar.earliest[at - 1], calendar.latest[at]) & survey.grid.holds(cols, rows)
                if asked.any() and acquisition.id in files:
                    ceded[asked] |= _is_scored(files[acquisition.id], cols[asked], rows[asked])
        return {cue.id for cue in compress(faint, ceded)}


def _coincide(times: Array, start: float, end: float) -> Array:
    """Whether each of some (start, end) is about the same stretch of time."""
    common = np.minimum(times[:, 1], end) - np.maximum(times[:, 0], start)
    return common >= SAME_TIME * np.maximum(times[:, 1] - times[:, 0], end - start)


def _is_scored(score_map: Path, cols: Array, rows: Array) -> Array:
    """Whether places were clear on both dates. A copy of a project may have lost the file, and then none was."""
    if not score_map.exists():
        return np.zeros(len(cols), bool)
    cell_cols, cell_rows = (cols // CELL).astype(int), (rows // CELL).astype(int)
    box = Box(int(cell_rows.min()), int(cell_cols.min()), int(cell_rows.max()) + 1, int(cell_cols.max()) + 1)
    with closing(DatasetPool()) as datasets:
        levels = score_maps.read_levels(datasets, score_map, box)
    return levels[cell_rows - box.top, cell_cols - box.left] >= score_maps.LOWEST


def _weigh(cue: StoredCue, grid: Grid, *, is_labelled: bool, is_cut: bool) -> _Merit:
    evidence = (cue.area_m2 or 0.0) * cue.score * (PARAMS.cut_weight if is_cut else 1)
    return _Merit(is_labelled, not cue.suspected, not cue.part, evidence, rank_grid(grid), cue.id)


def _read_times(cues: Sequence[StoredCue], survey: Survey) -> Array:
    calendar, index_of = Calendar.of(survey.acquisitions), survey.index_of
    before = [index_of.get(cue.before_frame, 0) for cue in cues]
    until = [cue.first_dates(index_of)[1] for cue in cues]
    return np.c_[calendar.earliest[before], calendar.latest[until]]


def _gives_way(cue: _Merit, twin: _Merit) -> bool:
    """Cloud never stands for a change."""
    return twin > cue and not cue.is_labelled and twin.is_unsuspected >= cue.is_unsuspected


def _find_twins(own: _BorderCues, theirs: _BorderCues) -> list[list[int]]:
    """Pairs of positions. Several cues may be twins of one, since a change falls apart differently on other days."""
    if (rank_grid(own.grid), own.grid.crs) < (rank_grid(theirs.grid), theirs.grid.crs):
        return [pair[::-1] for pair in _find_twins(theirs, own)]  # both ways, the coarser grid is the measure
    params = cue_matching.PARAMS
    overlap = outline_overlap(own.grid, theirs.grid)
    near = shapely.STRtree(theirs.outlines).query(outline_overlap(theirs.grid, own.grid))
    moved = move_shapes(theirs.outlines[near], theirs.grid, own.grid)
    at, among_near = shapely.STRtree(moved).query(own.outlines, "intersects")
    first, second, other = own.outlines[at], moved[among_near], near[among_near]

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

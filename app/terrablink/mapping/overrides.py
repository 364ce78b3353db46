"""What the analyst has stated outright, which holds against the classifier: outlines of cues, spots and polygons.

Before classification, the outline of every cue that teaches biases the margins within it. Afterwards these are burnt
in, each over those before it: the detected findings that no spot contradicts, the spots' own pixels, the exact outlines
that were rejected or erased, the exact findings, the forced polygons, and the exact outlines that are later than those.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize
from xxhash import xxh3_128_digest

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.series.dating import STILL
from terrablink.imagery.filters import dilate
from terrablink.imagery.grid import Box
from terrablink.mapping.episode_stack import DISTINCT, UNPAINTED, EpisodeStack, OutlineDates
from terrablink.mapping.features.feature_cache import FeatureCache, FeatureTile
from terrablink.mapping.map_tiles import NO_GROUP
from terrablink.mapping.training_samples import (
    ANY_DATE,
    CueSample,
    CueSamples,
    EpisodeMatcher,
    ForcedPolygon,
    TrainingSamples,
    rank_episodes,
    scatter_pixels,
)
from terrablink.mapping.training_set import TrainingRows, TrainingSet

_CACHE_BYTES = 32 << 20
_MAX_OUTLINES_AT_ONCE, _PART_SIDE = 256, 64


@dataclass(frozen=True)
class OverrideParams:
    cue_bias: float = 0.8
    """Added to a group's margin within the outlines of its cues, and taken from it within those of other cues."""
    fringe_px: int = 5
    """So far beyond an exact outline, what the classifier adds to it is trimmed."""
    dating_pixels: int = 9
    """So many pixels of a forced polygon vote on its dates."""


PARAMS = OverrideParams()

RIM_PX = 2 * PARAMS.fringe_px + 2
"""How far around a pixel `Overrides.burn_in` looks."""


class Overrides:
    """For one set of training samples. Any thread may use it."""

    def __init__(self, samples: TrainingSamples, training: TrainingSet, features: FeatureCache) -> None:
        self._groups, self._matcher = training.groups, EpisodeMatcher(features.imagery.times)
        self._spots = TrainingRows.concatenate([training.spots, training.unexplained_spots])
        self._forced = [_Outline(one.shape, one.group, date_polygon(one, features)) for one in samples.forced]
        self._forced_tree = shapely.STRtree([outline.shape for outline in self._forced])
        # A neighbour's finding is left to the classifier, since this site's images may not show it.
        teaching = samples.teaching_cues
        self._cues = _OutlineIndex(teaching, ~teaching.table["borrowed"] | (teaching.table["group"] == NO_GROUP))
        cue_group_at = np.full(len(self._spots.group), UNPAINTED, np.uint8)
        contradicted = set()
        for spot, cue in self._cues.find_spots_within(self._spots, self._matcher):
            cue_group_at[spot] = cue.group
            if cue.group != self._spots.group[spot]:
                contradicted.add(cue.peak)
        cues, table = samples.cues, samples.cues.table
        is_finding = (table["group"] != NO_GROUP) & ~table["borrowed"]
        self._detected = _OutlineIndex(cues, is_finding & ~table["exact"], lambda cue: cue.peak not in contradicted)

        def holds(cue: CueSample) -> bool:
            return cue.group != NO_GROUP or cue.id not in samples.reopened

        self._exact = [
            _OutlineIndex(samples.erased, samples.erased.table["exact"], holds),
            _OutlineIndex(cues, cues.mask_rejected(), holds),
            _OutlineIndex(cues, is_finding & table["exact"]),
        ]
        self._restated = _OutlineIndex(samples.restated, samples.restated.table["exact"], holds, in_order=True)
        self.spot_bias = self._to_bias(cue_group_at[: len(training.spots.group)])
        """(groups, spots): what `add_cue_bias` adds at the training set's spots."""

    def add_cue_bias(self, margins: Sequence[Array], tile: FeatureTile) -> None:
        """To each layer's (groups, cells) margins, in place, where a cue shows that layer's episode."""
        if not (rasters := self._cues.rasterize(tile.cells, tile.cell_px, min_area_px=tile.cell_px**2)):
            return
        for layer, of_layer in zip(tile.layers, margins, strict=True):
            cue_group = np.full(len(layer.magnitude), UNPAINTED, np.uint8)
            for dates, raster in rasters:
                groups = raster.ravel()[layer.at]
                may_be_misdated = ~layer.distinct & (groups != NO_GROUP)
                shown = self._matcher.matches_cue(dates.growth, layer.first, layer.last) | may_be_misdated
                np.copyto(cue_group, groups, where=shown & (groups != UNPAINTED))
            of_layer += self._to_bias(cue_group)

    def _to_bias(self, cue_group: Array) -> Array:
        bias = np.float32(PARAMS.cue_bias)
        return np.where(np.equal.outer(self._groups, cue_group), bias, -bias * (cue_group != UNPAINTED))

    def burn_in(self, stack: EpisodeStack, level: int, box: Box) -> None:
        for dates, groups in self._detected.rasterize(box, 2**level, min_area_px=4**level - 1):
            stack.paint_cues(groups, dates, self._matcher)
        exact = [run for index in self._exact for run in index.rasterize(box, 2**level)]
        for _, groups in exact:
            _trim_fringe(stack, groups, PARAMS.fringe_px >> level)
        if level == 0:
            self._burn_in_spots(stack, box)
        for dates, groups in exact:
            stack.paint_cues(groups, dates, self._matcher)
        for dates, groups in self._rasterize_forced(box, 2**level):
            stack.paint_forced(groups, dates)
        for dates, groups in self._restated.rasterize(box, 2**level):
            stack.paint_cues(groups, dates, self._matcher)

    def _rasterize_forced(self, box: Box, step_px: int) -> list[tuple[OutlineDates, Array]]:
        near = self._forced_tree.query(shapely.box(*box.scale(step_px).bounds))
        return _rasterize_runs([self._forced[at] for at in sorted(near)], box, step_px)

    def _burn_in_spots(self, stack: EpisodeStack, box: Box) -> None:
        row_col = self._spots.row_col - (box.top, box.left)
        if len(inside := np.flatnonzero(((row_col >= 0) & (row_col < box.shape)).all(axis=1))):
            at, spots = row_col[inside] @ (box.shape[1], 1), self._spots
            stack.paint_spots(at, spots.group[inside], spots.first[inside], spots.distinct[inside])

    def mask_hand_drawn(self, level: int, box: Box) -> Array:
        """The pixels of exact outlines and forced polygons."""
        mask = np.zeros(box.shape, bool)
        exact = (run for index in self._exact for run in index.rasterize(box, 2**level))
        for _, groups in (*exact, *self._rasterize_forced(box, 2**level)):
            mask |= groups != UNPAINTED
        return mask


def _trim_fringe(stack: EpisodeStack, exact: Array, fringe_px: int) -> None:
    """The analyst's edge holds against the classifier's, unless the change runs on well beyond it.

    That goes for an outline's own group, and for any other that the classifier gives its inside.
    """
    group, inside = stack.as_planes(stack.group), exact != UNPAINTED
    is_classified = stack.as_planes(stack.status) <= DISTINCT
    for number in np.setdiff1d(np.union1d(exact[inside], group[:, inside]), [NO_GROUP]) if fringe_px else ():
        mapped = (group == number) & is_classified
        is_mapped = mapped.any(axis=0)
        near = dilate((exact == number) | (inside & is_mapped), fringe_px)
        runs_on = dilate(is_mapped & ~near & ~inside, fringe_px + 1)
        group[mapped & near & ~inside & ~runs_on] = NO_GROUP


def date_polygon(polygon: ForcedPolygon, features: FeatureCache) -> OutlineDates:
    """The dates that most of its ground has, for those pixels that show no distinct change of their own."""
    on, until, last_date = polygon.on, polygon.until, len(features.imagery.times) - 1
    if polygon.group == NO_GROUP or last_date == 1:
        return OutlineDates(1, 1, STILL, on, until)
    on_the_grid = shapely.clip_by_rect(polygon.shape, 0, 0, features.grid.width, features.grid.height)
    of_pixels = features.find_episodes(scatter_pixels(on_the_grid, PARAMS.dating_pixels)).values()
    meant = [episode for episodes in of_pixels for episode in rank_episodes(episodes, on, until)[:1]]
    showing = [episode for episode in meant if on == ANY_DATE or episode.first <= on <= episode.last]
    distinct = [episode for episode in showing if episode.distinct]
    if votes := Counter((episode.first, episode.last) for episode in distinct or showing):
        first, last = votes.most_common(1)[0][0]
        return OutlineDates(first, first, last if distinct else STILL, on, until)
    first = max(min(until, last_date) if on == ANY_DATE else on, 1)
    return OutlineDates(first, first, STILL, on, until)


class _Outline(NamedTuple):
    shape: shapely.Geometry
    group: int
    dates: OutlineDates


class _OutlineIndex:
    """Some cues' outlines. They are painted by date, and then so that small ones lie over large ones."""

    def __init__(
        self,
        cues: CueSamples,
        among: Array,
        holds: Callable[[CueSample], bool] | None = None,
        *,
        in_order: bool = False,
    ) -> None:
        """Those in the mask `among` for which `holds` is true. `in_order` paints them as they are listed."""
        self._cues, self._among, self._holds, self._in_order = cues, among, holds, in_order
        self._is_empty = not among.any()

    def _sort(self, positions: Array) -> Array:
        if self._in_order:
            return positions
        area_px, *dates = (self._cues.table[name][positions] for name in ("area_px", "last", "grew_until", "first"))
        return positions[np.lexsort((-area_px, *dates))]

    def rasterize(self, box: Box, step_px: int, min_area_px: float = 0.0) -> list[tuple[OutlineDates, Array]]:
        """For each run of outlines with the same dates, the group of each square of `step_px`, or `UNPAINTED`."""
        if self._is_empty:
            return []
        cues = self._cues
        near = np.flatnonzero(self._among & cues.mask_near(box.scale(step_px).bounds))
        squares = np.floor(cues.table["bounds"][near] / step_px + 0.5)
        may_hold_a_centre = (squares[:, 2:] > squares[:, :2]).all(axis=1) | (step_px == 1)
        near = self._sort(near[may_hold_a_centre & (cues.table["area_px"][near] >= min_area_px)])
        if self._holds is not None:
            near = near[np.array([self._holds(cues.all[at]) for at in near.tolist()], bool)]
        dates = np.column_stack([cues.table[name][near] for name in ("first", "grew_until", "last")])
        starts = np.flatnonzero(np.diff(dates, axis=0, prepend=-1).any(axis=1))
        return [
            (OutlineDates(*dates[start].tolist()), self._rasterize_run(run, box, step_px))
            for start, run in zip(starts, np.split(near, starts[1:]), strict=False)
        ]

    def _rasterize_run(self, run: Array, box: Box, step_px: int) -> Array:
        cues = self._cues
        groups = cues.table["group"][run]
        key = box, step_px, xxh3_128_digest(cues.table["checksum"][run].tobytes() + groups.tobytes())
        if len(run) > _MAX_OUTLINES_AT_ONCE and max(box.shape) > _PART_SIDE:
            return _rasters.get(key, partial(self._rasterize_by_parts, run, box, step_px))
        shapes = ((cues.all[at].outline, group) for at, group in zip(run, groups.tolist(), strict=True))
        return _rasters.get(key, partial(_rasterize, shapes, box, step_px))

    def _rasterize_by_parts(self, run: Array, box: Box, step_px: int) -> Array:
        """So that one edit among a crowd of outlines redraws only its neighbours."""
        raster, crowd = np.full(box.shape, UNPAINTED, np.uint8), self._cues.take(run)
        for part in (square.intersect(box) for square in box.split_into_squares(_PART_SIDE)):
            own = run[crowd.mask_near(part.scale(step_px).bounds)]
            if len(own):
                raster[part.slices_in(box)] = self._rasterize_run(own, part, step_px)
        return raster

    def find_spots_within(self, spots: TrainingRows, matcher: EpisodeMatcher) -> list[tuple[int, CueSample]]:
        """A spot's number and a cue, wherever the one is on the change of the other. The cues are in painting order."""
        pairs = self._cues.find_overlaps(shapely.points(spots.row_col[:, ::-1] + 0.5), self._among)
        turns = {
            at: turn for turn, at in enumerate(self._sort(np.unique([at for _, at in pairs]).astype(int)).tolist())
        }
        return [
            (spot, self._cues.all[at])
            for spot, at in sorted(pairs, key=lambda pair: turns[pair[1]])
            if not spots.distinct[spot]
            or matcher.matches_cue(self._cues.all[at].dates, spots.first[spot], spots.last[spot])
        ]


# A click or a label leaves most outlines as they were, so their rasters outlive one set of training samples.
_rasters: Cache[Array] = Cache(_CACHE_BYTES)


def _rasterize_runs(outlines: Sequence[_Outline], box: Box, step_px: int) -> list[tuple[OutlineDates, Array]]:
    rasters = []
    for dates, members in groupby(outlines, attrgetter("dates")):
        shapes = tuple((outline.shape, outline.group) for outline in members)
        rasters.append((dates, _rasters.get((box, step_px, hash(shapes)), partial(_rasterize, shapes, box, step_px))))
    return rasters


def _rasterize(shapes: Iterable[tuple[shapely.Geometry, int]], box: Box, step_px: int) -> Array:
    return rasterize(shapes, box.shape, fill=UNPAINTED, transform=box.to_grid(step_px), dtype="uint8")

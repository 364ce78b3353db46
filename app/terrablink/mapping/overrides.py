"""What the analyst has stated outright, which holds against the classifier: outlines of cues, spots and polygons.

Before classification, the outline of every labelled cue biases the margins within it. Afterwards these are burnt in,
each over those before it: the findings that no spot contradicts, the outlines drawn by hand, the spots' own pixels,
and the forced polygons.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize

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

_CACHE_BYTES = 16 << 20


@dataclass(frozen=True)
class OverrideParams:
    cue_bias: float = 0.8
    """Added to a group's margin within the outlines of its cues, and taken from it within those of other cues."""
    fringe_px: int = 5
    """So far beyond a drawn outline, what the classifier adds to it is trimmed."""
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
        self._cues = _index_cues(samples.cues)
        self._drawn = _index_drawn_findings(samples.cues)
        self._forced = _OutlineIndex(
            [_Outline(polygon.shape, polygon.group, _date_polygon(polygon, features)) for polygon in samples.forced]
        )
        cue_group_at = np.full(len(self._spots.group), UNPAINTED, np.uint8)
        contradicted = set()
        for spot, cue in self._cues.find_spots_within(self._spots, self._matcher):
            cue_group_at[spot] = self._cues.outlines[cue].group
            if cue_group_at[spot] != self._spots.group[spot]:
                contradicted.add(cue)
        self._confirmed = _index_findings(samples.cues, without=frozenset(contradicted))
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
        for dates, groups in self._confirmed.rasterize(box, 2**level, min_area_px=4**level - 1):
            stack.paint_cues(groups, dates, self._matcher)
        for dates, groups in self._drawn.rasterize(box, 2**level):
            _trim_fringe(stack, groups)
            stack.paint_cues(groups, dates, self._matcher)
        if level == 0:
            self._burn_in_spots(stack, box)
        for dates, groups in self._forced.rasterize(box, 2**level):
            stack.paint_forced(groups, dates)

    def _burn_in_spots(self, stack: EpisodeStack, box: Box) -> None:
        row_col = self._spots.row_col - (box.top, box.left)
        if len(inside := np.flatnonzero(((row_col >= 0) & (row_col < box.shape)).all(axis=1))):
            at, spots = row_col[inside] @ (box.shape[1], 1), self._spots
            stack.paint_spots(at, spots.group[inside], spots.first[inside], spots.distinct[inside])

    def mask_hand_drawn(self, level: int, box: Box) -> Array:
        """The pixels of drawn outlines and forced polygons."""
        mask = np.zeros(box.shape, bool)
        for _, groups in (*self._drawn.rasterize(box, 2**level), *self._forced.rasterize(box, 2**level)):
            mask |= groups != UNPAINTED
        return mask


def _trim_fringe(stack: EpisodeStack, drawn: Array) -> None:
    """The analyst's edge holds against the classifier's, unless the change runs on well beyond it."""
    group, inside = stack.as_planes(stack.group), drawn != UNPAINTED
    is_classified = stack.as_planes(stack.status) <= DISTINCT
    for number in np.unique(drawn[inside]):
        near, mapped = dilate(drawn == number, PARAMS.fringe_px), (group == number) & is_classified
        runs_on = dilate(mapped.any(axis=0) & ~near, PARAMS.fringe_px + 1)
        group[mapped & near & ~inside & ~runs_on] = NO_GROUP


def _date_polygon(polygon: ForcedPolygon, features: FeatureCache) -> OutlineDates:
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
    """Outlines in the order in which they are painted, with a spatial index."""

    def __init__(self, outlines: Sequence[_Outline]) -> None:
        self.outlines = outlines
        self._rasters: Cache[Array] = Cache(_CACHE_BYTES, shared=True)
        shapes = np.array([outline.shape for outline in outlines], object)
        self._bounds, self._areas_px = shapely.bounds(shapes).reshape(-1, 4), shapely.area(shapes)
        self._tree = shapely.STRtree(shapes)

    def rasterize(self, box: Box, step_px: int, min_area_px: float = 0.0) -> list[tuple[OutlineDates, Array]]:
        """For each run of outlines with the same dates, the group of each square of `step_px`, or `UNPAINTED`."""
        if not self.outlines:
            return []
        box_px = box.scale(step_px)
        left, top, right, bottom = self._bounds.T
        near = (left < box_px.right) & (right > box_px.left) & (top < box_px.bottom) & (bottom > box_px.top)
        outlines = (self.outlines[at] for at in np.flatnonzero(near & (self._areas_px >= min_area_px)).tolist())
        rasters = []
        for number, (dates, run) in enumerate(groupby(outlines, lambda outline: outline.dates)):
            key = box, step_px, min_area_px, number
            rasters.append((dates, self._rasters.get(key, partial(_rasterize, list(run), box, step_px))))
        return rasters

    def find_spots_within(self, spots: TrainingRows, matcher: EpisodeMatcher) -> list[tuple[int, int]]:
        """The numbers of a spot and of a cue's outline, wherever the one is on the change of the other. In order."""
        if not (self.outlines and len(spots.group)):
            return []
        pairs = self._tree.query(shapely.points(spots.row_col[:, ::-1] + 0.5), "intersects").T.tolist()
        return sorted(
            (spot, at)
            for spot, at in pairs
            if not spots.distinct[spot]
            or matcher.matches_cue(self.outlines[at].dates.growth, spots.first[spot], spots.last[spot])
        )


def _rasterize(outlines: Sequence[_Outline], box: Box, step_px: int) -> Array:
    shapes = [(outline.shape, outline.group) for outline in outlines]
    return rasterize(shapes, box.shape, fill=UNPAINTED, transform=box.to_grid(step_px), dtype="uint8")


# A click leaves the labels as they were, so these indexes and their rasters outlive one set of training samples.


@lru_cache(maxsize=2)
def _index_cues(cues: CueSamples) -> _OutlineIndex:
    """A neighbour's finding is left to the classifier, since this site's images may not show it."""
    return _OutlineIndex(_sort_outlines([cue for cue in cues.all if cue.group == NO_GROUP or not cue.peak.is_borrowed]))


@lru_cache(maxsize=2)
def _index_drawn_findings(cues: CueSamples) -> _OutlineIndex:
    return _OutlineIndex(_sort_outlines([cue for cue in cues.all if cue.exact and cue.group != NO_GROUP]))


@lru_cache(maxsize=2)
def _index_findings(cues: CueSamples, without: frozenset[int]) -> _OutlineIndex:
    """`without` has numbers in `_index_cues`."""
    outlines = enumerate(_index_cues(cues).outlines)
    return _OutlineIndex([outline for at, outline in outlines if outline.group != NO_GROUP and at not in without])


def _sort_outlines(cues: Sequence[CueSample]) -> list[_Outline]:
    """By date, and then so that small ones are painted over large ones."""
    outlines = [
        _Outline(cue.outline, cue.group, OutlineDates(*cue.dates, STILL if cue.lasted else cue.dates[1]))
        for cue in cues
    ]
    areas = shapely.area(np.array([outline.shape for outline in outlines], object)).tolist()
    order = sorted(range(len(outlines)), key=lambda at: (outlines[at].dates, -areas[at]))
    return [outlines[at] for at in order]

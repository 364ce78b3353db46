"""Predicting one tile of the map from its features.

1. The classifier gives each episode of each cell a margin for each group, and the outlines of cues bias it.
2. A guided filter (He, Sun and Tang) moves the margins' edges onto the image's.
3. Round a sharp change, the edge is set pixel by pixel. Radar is too grainy for this, and has the filter alone.
4. The highest positive margin wins.
5. The analyst's overrides are burnt in, and ground that was not seen is cleared.

A *rough* tile is for a view that would otherwise wait. It uses a quarter of the cells, and a blur for steps 2 and 3.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import blur, blur_masked, blur_wide, dilate, max_filter
from terrablink.imagery.grid import Box
from terrablink.mapping import periods
from terrablink.mapping.classifier import Classifier
from terrablink.mapping.episode_stack import ABSENT, FAINT, EpisodeStack
from terrablink.mapping.features.feature_cache import FeatureCache, FeatureLayer, FeatureTile
from terrablink.mapping.features.sharp_edges import BESIDE, INSIDE, UNCHANGED, SharpEdges
from terrablink.mapping.map_tiles import FULL_CONFIDENCE, NO_GROUP, MapTile, is_broadcast
from terrablink.mapping.overrides import RIM_PX, Overrides
from terrablink.mapping.training_set import TrainingSet

_MIN_SIGMA_CELLS = 0.5  # a narrower filter changes nothing
_ROUGH_RIM_CELLS = 3


@dataclass(frozen=True)
class PredictionParams:
    """Chosen with the features' weights."""

    guided_sigma_px: float = 3.7
    """Yearly means have little noise, and are not filtered."""
    guide_shares: tuple[float, float] = (0.47, 0.41)
    """Of the after, and of the difference."""
    unfiltered_share: float = 0.12
    flat_variance: float = 0.13
    """A guide that varies less than this has no edge."""

    small_object_margin: float = 0.6
    small_object_magnitude: float = 2.0
    eroded_margin: float = 0.2
    """A cell above the first two is restored if the filter has left nothing around it above the third."""

    inside_sigma_px: float = 1.5
    beyond_sigma_px: float = 3.0
    """The blurs within a sharp change, and over the ground beyond it."""
    own_weight: float = 0.01
    """A pixel with no ground beyond it keeps its own margin."""
    unchanged_margin: float = -0.1
    """The most that unchanged ground gets, in a group that has been taught sharp changes alone."""


PARAMS = PredictionParams()


class _MarginPlanes(NamedTuple):
    """One layer's values for every cell of its tile, as (..., rows, columns)."""

    margins: Array
    guides: Array
    magnitude: Array


class _Winners(NamedTuple):
    """By pixel, for one layer."""

    group: Array
    confidence: Array


class Predictor:
    """Any thread may use it."""

    def __init__(
        self, features: FeatureCache, training: TrainingSet, classifier: Classifier, overrides: Overrides
    ) -> None:
        self._features, self._classifier, self.overrides = features, classifier, overrides
        self._groups, self._only_sharp = training.groups, training.only_sharp.tolist()
        self._untaught_dates = ~training.taught_dates
        self._sigma_px = 0.0 if features.fit().reader.has_yearly_means else PARAMS.guided_sigma_px

    def predict(self, level: int, box: Box, tile: FeatureTile, *, rough: bool = False) -> MapTile:
        """`tile` has the features of `box`, which is of the grid made `2 ** level` times coarser."""
        around = box if rough or level else box.grow(RIM_PX).intersect(self._features.grid.box)
        winners = self._classify_roughly(around, tile) if rough else self._classify(around, tile)
        stack = self._stack_episodes(winners, around, tile)
        self.overrides.burn_in(stack, level, around)
        clear_dates = tile.clear_dates[:, *self._slices(around, tile)]
        if self._features.area_px is not None:
            clear_dates = clear_dates * self._features.mask_area(level, around)
        seen = periods.is_clear_twice(clear_dates[:, :1, :1] if is_broadcast(clear_dates) else clear_dates)
        if not seen.all():
            stack.as_planes(stack.group)[:] *= seen
        return stack.to_tile(clear_dates).crop(box, around)

    def _slices(self, box: Box, tile: FeatureTile) -> tuple[slice, slice]:
        """Where a box lies among the pixels of a tile's cells."""
        return box.slices_in(tile.cells.scale(self._features.cell_px))

    def _classify(self, box: Box, tile: FeatureTile) -> list[_Winners]:
        cell_px, part = self._features.cell_px, self._slices(box, tile)
        winners = []
        for layer, planes in zip(tile.layers, self._compute_margins(tile), strict=True):
            filtered = _apply_guided_filter(planes, self._sigma_px / tile.cell_px)
            margins = [_enlarge(margin, cell_px, cv2.INTER_LINEAR)[part] for margin in filtered]
            if layer.edges:
                unfiltered = [_enlarge(margin, cell_px, cv2.INTER_LINEAR)[part] for margin in planes.margins]
                margins = self._follow_sharp_edges(margins, unfiltered, layer.edges, box)
            winners.append(_pick_winners(margins, self._groups, box.shape))
        return winners

    def _classify_roughly(self, box: Box, tile: FeatureTile) -> list[_Winners]:
        cell_px = self._features.cell_px
        wide_cells = Box(*(edge // (2 * cell_px) for edge in box)).grow(_ROUGH_RIM_CELLS)
        decimated, cells = tile.decimate(wide_cells), wide_cells.scale(2)
        part = box.slices_in(cells.scale(cell_px))
        winners = []
        for planes in self._compute_margins(decimated):
            margins = [_undecimate(blur_wide(margin, self._sigma_px / decimated.cell_px)) for margin in planes.margins]
            by_cell = _pick_winners(margins, self._groups, cells.shape)
            winners.append(_Winners(*(_repeat(plane, cell_px, part) for plane in by_cell)))
        return winners

    def _compute_margins(self, tile: FeatureTile) -> Iterator[_MarginPlanes]:
        """For each layer. A cell that it lacks keeps the values of the layer before, in the same arrays.

        A long series has many faint episodes, of which most are weather. So their margins are 1 lower on dates for
        which the group has no training sample within six months.
        """
        by_layer = self._classifier.compute_margins(tile)
        if self._untaught_dates.any():
            for layer, of_layer in zip(tile.layers, by_layer, strict=True):
                of_layer -= self._untaught_dates[:, layer.first] & ~layer.distinct
        self.overrides.add_cue_bias(by_layer, tile)

        shape = tile.cells.shape
        planes = _MarginPlanes(*(np.empty((count, *shape), np.float32) for count in (len(self._groups), 2, 1)))
        for layer, of_layer in zip(tile.layers, by_layer, strict=True):
            for target, values in zip(planes, (of_layer, layer.guides, layer.magnitude), strict=True):
                target.reshape(len(target), shape[0] * shape[1])[:, layer.at] = values
            yield planes

    def _follow_sharp_edges(
        self, margins: list[Array], unfiltered: list[Array], edges: SharpEdges, box: Box
    ) -> list[Array]:
        """Margins that were never filtered have their own edges, unless their group is of sharp changes alone."""
        part = box.slices_in(edges.box)
        side = edges.side[part]
        margins = [
            _sharpen(margin, original, side, only_sharp=only_sharp) if only_sharp or self._sigma_px else margin
            for margin, original, only_sharp in zip(margins, unfiltered, self._only_sharp, strict=True)
        ]
        in_box = np.zeros(edges.box.shape, bool)
        in_box[part] = True
        matches = self._classifier.match_signatures(edges.signatures[:, in_box[edges.side == INSIDE]])
        if matches is not None:
            inside = side == INSIDE
            for margin, match in zip(margins, matches, strict=True):
                margin[inside] = np.where(match > 0, np.maximum(margin[inside], match), margin[inside])
        return margins

    def _stack_episodes(self, winners: Sequence[_Winners], box: Box, tile: FeatureTile) -> EpisodeStack:
        """A pixel's confidence is that of its surest mapped episode, or else of its least sure unmapped one."""
        cell_px, part = self._features.cell_px, self._slices(box, tile)

        def by_pixel(columns: Sequence[Array]) -> Array:
            planes = (_to_plane(column, layer, tile) for column, layer in zip(columns, tile.layers, strict=True))
            return np.stack([_repeat(plane, cell_px, part) for plane in planes])

        first = by_pixel([layer.first for layer in tile.layers])
        last = by_pixel([layer.last for layer in tile.layers])
        status = by_pixel([_status(layer.distinct) for layer in tile.layers])
        groups, confidences = (np.stack(planes) for planes in zip(*winners, strict=True))
        if len(groups) == 1:
            return EpisodeStack(groups, first, last, status, confidences[0])
        groups[status == ABSENT] = NO_GROUP
        of_mapped = (confidences * (groups != NO_GROUP)).max(axis=0)
        confidence = np.where(groups.any(axis=0), of_mapped, confidences.min(axis=0))
        return EpisodeStack(groups, first, last, status, confidence)


# Edges


def _apply_guided_filter(planes: _MarginPlanes, sigma: float) -> Array:
    """Near each cell, a margin is replaced by its best linear fit to each guide. `sigma` is in cells."""
    margins = planes.margins
    if sigma < _MIN_SIGMA_CELLS:
        return margins
    filtered = margins * np.float32(PARAMS.unfiltered_share)
    means = [blur(margin, sigma) for margin in margins]
    for guide, share in zip(planes.guides, PARAMS.guide_shares, strict=True):
        guide_mean = blur(guide, sigma)
        variance = blur(guide * guide, sigma) - guide_mean * guide_mean + PARAMS.flat_variance
        for margin, mean, total in zip(margins, means, filtered, strict=True):
            slope = (blur(guide * margin, sigma) - guide_mean * mean) / variance
            total += share * (blur(slope, sigma) * guide + blur(mean - slope * guide_mean, sigma))
    for margin, total in zip(margins, filtered, strict=True):
        _restore_small_objects(total, margin, planes.magnitude[0], round(sigma))
    return filtered


def _restore_small_objects(filtered: Array, margin: Array, magnitude: Array, radius: int) -> None:
    """The filter outvotes any object that is narrower than itself, however clear and like a taught one it is."""
    is_object = (margin > PARAMS.small_object_margin) & (magnitude > PARAMS.small_object_magnitude)
    eroded = is_object & (max_filter(filtered, radius) < PARAMS.eroded_margin)
    if eroded.any():
        np.maximum(filtered, margin, out=filtered, where=dilate(eroded, radius))


def _sharpen(filtered: Array, unfiltered: Array, side: Array, *, only_sharp: bool) -> Array:
    """By pixel. Each side of a sharp edge takes its margin from that side alone.

    Inside, that is the mean of the unfiltered margin. Beside it, it is that of the ground beyond, where the change does
    not show through the features' blurs. A group of `only_sharp` changes has no ground that did not change.
    """
    if only_sharp:
        ceiling = np.float32(PARAMS.unchanged_margin)
        result = np.where((side == UNCHANGED) | (side == BESIDE), np.minimum(filtered, ceiling), filtered)
    else:
        planes = filtered[None]
        beyond = blur_masked(
            planes, side < BESIDE, PARAMS.beyond_sigma_px, prior=planes, prior_weight=PARAMS.own_weight
        )
        result = np.where(side == BESIDE, np.minimum(beyond[0], filtered), filtered)
    if (inside := side == INSIDE).any():
        within = blur_masked(unfiltered[None], inside, PARAMS.inside_sigma_px)
        np.maximum(within[0], result, out=result, where=inside)
    return result


# From cells to pixels


def _pick_winners(margins: list[Array], groups: Array, shape: tuple[int, int]) -> _Winners:
    """The group of the highest margin, and its lead. Being in no group has a margin of 0."""
    if not margins:
        return _Winners(np.zeros(shape, np.uint8), np.full(shape, FULL_CONFIDENCE, np.uint8))
    winner = (margins[0] > 0).view(np.uint8) * groups[0]
    if len(margins) == 1:
        return _Winners(winner, cv2.convertScaleAbs(margins[0], alpha=FULL_CONFIDENCE))
    zero = np.zeros(shape, np.float32)
    best, second = np.maximum(margins[0], zero), np.minimum(margins[0], zero)
    for margin, group in zip(margins[1:], groups[1:], strict=True):
        np.copyto(winner, group, where=margin > best)
        np.maximum(second, np.minimum(margin, best), out=second)
        np.maximum(best, margin, out=best)
    return _Winners(winner, cv2.convertScaleAbs(best - second, alpha=FULL_CONFIDENCE))


def _status(distinct: Array) -> Array:
    """`FAINT` or `DISTINCT`."""
    if is_broadcast(distinct):
        return np.broadcast_to(np.uint8(FAINT + distinct[0]), distinct.shape)
    return distinct + np.uint8(FAINT)


def _to_plane(column: Array, layer: FeatureLayer, tile: FeatureTile) -> Array:
    """0 where the layer has no cell."""
    if isinstance(layer.at, slice):
        return column.reshape(tile.cells.shape)
    plane = np.zeros(tile.cells.shape, column.dtype)
    plane.flat[layer.at] = column
    return plane


def _enlarge(plane: Array, factor: int, interpolation: int) -> Array:
    return plane if factor == 1 else cv2.resize(plane, None, fx=factor, fy=factor, interpolation=interpolation)


def _repeat(by_cell: Array, cell_px: int, part: tuple[slice, slice]) -> Array:
    """A copy of a part of the cells' pixels."""
    if is_broadcast(by_cell):
        return np.full([axis.stop - axis.start for axis in part], by_cell[0, 0])
    return _enlarge(by_cell, cell_px, cv2.INTER_NEAREST)[part].copy()


def _undecimate(plane: Array) -> Array:
    """Twice the size. Each value goes back to the upper left of its four, and the rest are interpolated."""
    halves = np.array([0.5, 0.5], np.float32)
    return cv2.sepFilter2D(_enlarge(plane, 2, cv2.INTER_NEAREST), -1, halves, halves, anchor=(0, 0))

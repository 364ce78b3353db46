"""From a box's features to its tile of the map, before small patches are removed."""

from collections.abc import Iterator

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.filters import blur, blur_wide, grown
from terrablink.imagery.grid import Box
from terrablink.mapping import labelled_outlines, map_tiles
from terrablink.mapping.classifier import Classifier
from terrablink.mapping.episodes import ABSENT, DISTINCT, FAINT, Episodes
from terrablink.mapping.features.feature_tile import EpisodeLayer, FeatureTile
from terrablink.mapping.features.sharp_edges import BESIDE, INSIDE, QUIET, SharpEdges
from terrablink.mapping.labelled_outlines import UNPAINTED
from terrablink.mapping.map_tiles import SURE, MapTile
from terrablink.mapping.training_samples import NO_GROUP, TrainingSamples
from terrablink.mapping.training_set import Instances, Training

_MIN_SIGMA_CELLS = 0.5
_FLAT_VARIANCE = 0.13  # a guide that varies less than this has no edge
_UNFILTERED_SHARE = 0.12
_STARK_MAGNITUDE = 2.0
_SURE_MARGIN, _WORN_MARGIN = 0.6, 0.2
_GUIDE_SHARES = (0.47, 0.41)  # the after, and the difference
_INSIDE_SIGMA_PX, _BEYOND_SIGMA_PX = 1.5, 3.0
_UNCHANGED_MARGIN = np.float32(-0.1)
_OWN_WEIGHT = 0.01  # a pixel with no ground beyond it keeps its own margin


def snapped(margins: Array, guides: Array, magnitude: Array, sigma: float) -> Array:
    """Near each cell, a margin is replaced by its best linear fit to each guide. `sigma` is in cells."""
    if sigma < _MIN_SIGMA_CELLS:
        return margins
    result = margins * np.float32(_UNFILTERED_SHARE)
    means = [blur(margin, sigma) for margin in margins]
    for guide, share in zip(guides, _GUIDE_SHARES, strict=True):
        guide_mean = blur(guide, sigma)
        variance = blur(guide * guide, sigma) - guide_mean * guide_mean + _FLAT_VARIANCE
        for margin, mean, total in zip(margins, means, result, strict=True):
            slope = (blur(guide * margin, sigma) - guide_mean * mean) / variance
            total += share * (blur(slope, sigma) * guide + blur(mean - slope * guide_mean, sigma))
    for margin, total in zip(margins, result, strict=True):
        _restore_small_objects(margin, magnitude, total, sigma)
    return result


def _restore_small_objects(margin: Array, magnitude: Array, filtered: Array, sigma: float) -> None:
    """The filter outvotes any object that is narrower than itself, however stark, and like a taught one."""
    square = np.ones((2 * round(sigma) + 1,) * 2, np.uint8)
    worn_away = (margin > _SURE_MARGIN) & (magnitude > _STARK_MAGNITUDE) & (cv2.dilate(filtered, square) < _WORN_MARGIN)
    if worn_away.any():
        np.maximum(filtered, margin, out=filtered, where=cv2.dilate(worn_away.view(np.uint8), square).view(bool))


def sharpened(smoothed: Array, raw: Array, side: Array, *, only_sharp: bool) -> Array:
    """By pixel. Each side of a sharp edge takes its margin from that side alone.

    Inside, that is the mean of the `raw` margin, which smoothing has not worn away. Beside it, it is that of the
    ground beyond, where the change does not show through the features' blurs. A group that has been taught
    `only_sharp` changes has no ground that did not change.
    """
    inside = side == INSIDE
    if only_sharp:
        result = np.where((side == QUIET) | (side == BESIDE), np.minimum(smoothed, _UNCHANGED_MARGIN), smoothed)
    else:
        beyond = (side < BESIDE).astype(np.float32)
        around = blur(smoothed * beyond, _BEYOND_SIGMA_PX) + _OWN_WEIGHT * smoothed
        around /= blur(beyond, _BEYOND_SIGMA_PX) + _OWN_WEIGHT
        result = np.where(side == BESIDE, np.minimum(around, smoothed), smoothed)
    within = blur(raw * inside, _INSIDE_SIGMA_PX)[inside] / blur(inside.astype(np.float32), _INSIDE_SIGMA_PX)[inside]
    result[inside] = np.maximum(within, result[inside])
    return result


_ROUGH_RIM_CELLS = 3
_FRINGE_PX = 5
_RIM_PX = 2 * _FRINGE_PX + 2


class Predictor:
    """Making one fits the lessons. After that any thread may use it."""

    def __init__(self, training: Training, lessons: TrainingSamples) -> None:
        self._scenery, self._timeline = training.scenery, training.timeline
        self._tuning, self._groups = self._scenery.prepare().tuning, lessons.taught_groups
        taught = training.set_of(lessons if len(self._groups) else TrainingSamples(0))
        self._clicks = Instances.joined([taught.clicks, taught.unexplained_clicks])
        self._only_sharp = np.isin(self._groups, taught.groups_not_sharp, invert=True).tolist()
        self._untaught_dates = ~taught.dates[self._groups]
        self._cues = labelled_outlines.cue_outlines(lessons.examples)
        self._confirmed = labelled_outlines.confirmed_outlines(lessons.examples, self._clicks, self._timeline)
        self._drawn = labelled_outlines.drawn_outlines(lessons.examples)
        self._forced = labelled_outlines.forced_outlines(lessons.forced, self._scenery)
        self._learner = Classifier(self._scenery, self._groups, taught, self._lift_of_clicks)

    def draw(self, level: int, box: Box, described: FeatureTile, *, rough: bool = False) -> MapTile:
        """A `rough` piece is worked out from a quarter of the cells."""
        around = box if rough or level else box.grown(_RIM_PX).within(self._scenery.grid.box)
        episodes = self._learnt(around, described, rough=rough)
        for when, groups in self._confirmed.painted(around, 2**level, least_px=4**level - 1):
            episodes.paint_cues(groups, when, self._timeline)
        for when, groups in self._drawn.painted(around, 2**level):
            _trim_fringe(episodes, groups)
            episodes.paint_cues(groups, when, self._timeline)
        if level == 0:
            self._pin_clicks(episodes, around)
        for when, groups in self._forced.painted(around, 2**level):
            episodes.paint_forced(groups, when)
        clear = described.clear_px[:, *around.slices_in(described.cells.scaled(self._scenery.cell_px))]
        if self._scenery.area_px is not None:
            clear = clear * self._scenery.wanted(level, around)
        if not (compared := map_tiles.compared(clear if any(clear.strides) else clear[:, :1, :1])).all():
            episodes.planes(episodes.group)[:] *= compared
        return episodes.piece(clear).part(box.slices_in(around))

    def outlined_by_hand(self, level: int, box: Box) -> Array:
        """The pixels of drawn and forced polygons."""
        outlined = np.zeros(box.shape, bool)
        for _, groups in (*self._drawn.painted(box, 2**level), *self._forced.painted(box, 2**level)):
            outlined |= groups != UNPAINTED
        return outlined

    def _learnt(self, box: Box, described: FeatureTile, *, rough: bool) -> Episodes:
        cell_px = self._scenery.cell_px
        own = box.slices_in(described.cells.scaled(cell_px))
        winners = self._rough_winners(box, described) if rough else self._exact_winners(box, described)
        groups, surenesses = (np.stack(planes) for planes in zip(*winners, strict=True))
        dates = [
            [_by_pixel(one, layer, described, cell_px, own) for one in _dates(layer)] for layer in described.layers
        ]
        first, last, trust = (np.stack(planes) for planes in zip(*dates, strict=True))
        if len(groups) == 1:
            return Episodes(groups, first, last, trust, surenesses[0])
        groups[trust == ABSENT] = NO_GROUP
        of_mapped = (surenesses * (groups != NO_GROUP)).max(axis=0)
        return Episodes(groups, first, last, trust, np.where(groups.any(axis=0), of_mapped, surenesses.min(axis=0)))

    def _exact_winners(self, box: Box, described: FeatureTile) -> Iterator[tuple[Array, Array]]:
        cell_px = self._scenery.cell_px
        own = box.slices_in(described.cells.scaled(cell_px))
        for layer, margins, guides in self._margins(described):
            smoothed = snapped(margins, guides[:-1], guides[-1], self._tuning.snapping_px / described.cell_px)
            by_pixel = [_enlarged(margin, cell_px, cv2.INTER_LINEAR)[own] for margin in smoothed]
            if layer.edges:
                raw = [_enlarged(margin, cell_px, cv2.INTER_LINEAR)[own] for margin in margins]
                by_pixel = self._sharpened(by_pixel, raw, layer.edges, box)
            yield _winners(by_pixel, self._groups, box.shape)

    def _sharpened(self, smoothed: list[Array], raw: list[Array], edges: SharpEdges, box: Box) -> list[Array]:
        """Margins that were never smoothed have their own edges, unless their group is of sharp changes alone."""
        own = box.slices_in(edges.box)
        side, within = edges.side[own], np.zeros(edges.box.shape, bool)
        within[own] = True
        claims = self._learner.claims(edges.looks[:, within[edges.side == INSIDE]])
        margins = [
            sharpened(its, unsmoothed, side, only_sharp=only_sharp) if only_sharp or self._tuning.snapping_px else its
            for its, unsmoothed, only_sharp in zip(smoothed, raw, self._only_sharp, strict=True)
        ]
        inside = side == INSIDE
        for margin, claim in zip(margins, () if claims is None else claims, strict=False):
            margin[inside] = np.where(claim > 0, np.maximum(margin[inside], claim), margin[inside])
        return margins

    def _rough_winners(self, box: Box, described: FeatureTile) -> Iterator[tuple[Array, Array]]:
        """They are found by cell, and not by pixel. A blur of the same width stands in for snapping."""
        cell_px, wide_px = self._scenery.cell_px, 2 * self._scenery.cell_px
        thinned = described.thinned(Box(*(edge // wide_px for edge in box)).grown(_ROUGH_RIM_CELLS))
        sigma, own = self._tuning.snapping_px / thinned.cell_px, box.slices_in(thinned.cells.scaled(wide_px))
        for _, margins, _ in self._margins(thinned):
            by_cell = [_unthinned(blur_wide(margin, sigma)) for margin in margins]
            group, sureness = _winners(by_cell, self._groups, thinned.cells.scaled(2).shape)
            yield _repeated(group, cell_px, own), _repeated(sureness, cell_px, own)

    def _margins(self, described: FeatureTile) -> Iterator[tuple[EpisodeLayer, Array, Array]]:
        """Each layer with (groups, rows, columns) margins, and its two guides and its magnitude.

        A cell that it lacks keeps the last layer's. A long series has many faint episodes, of which most are weather,
        so their margins are 1 lower on dates for which the group has no lesson.
        """
        shape, cell_px = described.cells.shape, described.cell_px
        outlined = self._cues.painted(described.cells, cell_px, least_px=cell_px**2)
        margins, guides = (
            np.empty((len(self._groups), np.prod(shape)), np.float32),
            np.empty((3, np.prod(shape)), np.float32),
        )
        for layer, own in zip(described.layers, self._learner.margins(described), strict=True):
            if self._untaught_dates.any():
                own -= self._untaught_dates[:, layer.first] & ~layer.distinct
            if outlined:
                own += self._lift(self._outlined_groups(layer, outlined))
            margins[:, layer.at], guides[:, layer.at] = own, (*layer.guides, layer.magnitude)
            yield layer, margins.reshape(-1, *shape), guides.reshape(-1, *shape)

    def _outlined_groups(self, layer: EpisodeLayer, outlined: list[tuple[labelled_outlines.When, Array]]) -> Array:
        """For each of a layer's cells, that of the cue that shows its episode."""
        found = np.full(len(layer.magnitude), UNPAINTED, np.uint8)
        for when, groups in outlined:
            its = groups.ravel()[layer.at]
            shown = self._timeline.of_cue(when[:2], layer.first, layer.last) | (~layer.distinct & (its != NO_GROUP))
            np.copyto(found, its, where=shown & (its != UNPAINTED))
        return found

    def _lift_of_clicks(self, clicks: Instances) -> Array:
        outlined = np.full(len(clicks.group), UNPAINTED, np.uint8)
        for click, at in self._cues.holding(clicks, self._timeline):
            outlined[click] = self._cues.all[at].group
        return self._lift(outlined)

    def _lift(self, outlined: Array) -> Array:
        """(groups, cells): what the outlines of cues add to the margins."""
        lift = np.float32(self._tuning.outline)
        return np.where(np.equal.outer(self._groups, outlined), lift, -lift * (outlined != UNPAINTED))

    def _pin_clicks(self, episodes: Episodes, box: Box) -> None:
        places = self._clicks.place
        if len(within := np.flatnonzero(((places >= box[:2]) & (places < box[2:])).all(axis=1))):
            at = np.ravel_multi_index((places[within] - box[:2]).T, box.shape)
            episodes.pin(at, self._clicks.group[within], self._clicks.first[within], self._clicks.distinct[within])


def _trim_fringe(episodes: Episodes, drawn: Array) -> None:
    """The analyst's edge holds against the learner's, unless the change runs on well beyond it."""
    group, inside = episodes.planes(episodes.group), drawn != UNPAINTED
    learnt = episodes.planes(episodes.trust) <= DISTINCT
    for number in np.unique(drawn[inside]):
        near, its = grown(drawn == number, _FRINGE_PX), (group == number) & learnt
        runs_on = grown(its.any(axis=0) & ~near, _FRINGE_PX + 1)
        group[its & near & ~inside & ~runs_on] = NO_GROUP


def _dates(layer: EpisodeLayer) -> tuple[Array, Array, Array]:
    if not any(layer.distinct.strides):
        return layer.first, layer.last, np.broadcast_to(np.uint8(FAINT + layer.distinct[0]), layer.distinct.shape)
    return layer.first, layer.last, layer.distinct + np.uint8(FAINT)


def _by_pixel(
    column: Array, layer: EpisodeLayer, described: FeatureTile, cell_px: int, own: tuple[slice, slice]
) -> Array:
    """0 where the layer has no cell."""
    if isinstance(layer.at, slice):
        return _repeated(column.reshape(described.cells.shape), cell_px, own)
    by_cell = np.zeros(described.cells.shape, column.dtype)
    by_cell.flat[layer.at] = column
    return _repeated(by_cell, cell_px, own)


def _enlarged(plane: Array, factor: int, interpolation: int) -> Array:
    return plane if factor == 1 else cv2.resize(plane, None, fx=factor, fy=factor, interpolation=interpolation)


def _unthinned(plane: Array) -> Array:
    """Twice the size. Each value goes to the upper left of its four, whence it came, and the rest lie between."""
    halves = np.array([0.5, 0.5], np.float32)
    return cv2.sepFilter2D(_enlarged(plane, 2, cv2.INTER_NEAREST), -1, halves, halves, anchor=(0, 0))


def _repeated(by_cell: Array, cell_px: int, own: tuple[slice, slice]) -> Array:
    if not any(by_cell.strides):
        return np.full([axis.stop - axis.start for axis in own], by_cell[0, 0])
    return _enlarged(by_cell, cell_px, cv2.INTER_NEAREST)[own].copy()


def _winners(margins: list[Array], groups: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The group of the highest margin, and its lead. Being in no group has a margin of 0."""
    if not margins:
        return np.zeros(shape, np.uint8), np.full(shape, SURE, np.uint8)
    winner = (margins[0] > 0).view(np.uint8) * groups[0]
    if len(margins) == 1:
        return winner, cv2.convertScaleAbs(margins[0], alpha=SURE)
    zero = np.zeros(shape, np.float32)
    best, second = np.maximum(margins[0], zero), np.minimum(margins[0], zero)
    for margin, group in zip(margins[1:], groups[1:], strict=True):
        np.copyto(winner, group, where=margin > best)
        np.maximum(second, np.minimum(margin, best), out=second)
        np.maximum(best, margin, out=best)
    return winner, cv2.convertScaleAbs(best - second, alpha=SURE)

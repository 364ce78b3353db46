"""From training samples to the rows that the classifier is fitted to.

Every spot is a row: the features of one of its pixel's episodes, with its group. A cue gives several rows, so those of
the older cues are clustered: like rows of one group become one *prototype*, which counts as much as all of them. One
that is like no other stays itself, however old. Samples are turned into rows and clustered in blocks, which are kept,
so one more sample costs about the same however many there are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.series.dating import STILL
from terrablink.mapping.families import Family
from terrablink.mapping.features.feature_cache import Episode, FeatureCache, RowCol
from terrablink.mapping.map_tiles import MAX_GROUPS, NO_GROUP
from terrablink.mapping.training_samples import (
    ANY_DATE,
    CueSample,
    EpisodeMatcher,
    PointSample,
    TrainingSamples,
    rank_episodes,
    scatter_pixels,
)

_Sample = TypeVar("_Sample", bound=PointSample | CueSample)
_EpisodesAt = dict[RowCol, tuple[Episode, ...]]

_SPOTS_IN_A_BLOCK, _CUES_IN_A_BLOCK, _ROWS_IN_A_BLOCK = 512, 64, 1024
_CACHED_ROW_BLOCKS, _CACHED_PROTOTYPE_BLOCKS = 4096, 512


@dataclass(frozen=True)
class TrainingSetParams:
    spot_noise: float = 0.02
    inside_noise: float = 0.15
    outside_noise: float = 0.6
    """Variances: how far the map may stray from a spot, from a cue's inside, and from the ground just outside it."""
    px_per_inside_point: int = 50
    max_inside_points: int = 4
    inset: float = 0.15
    """Edges are mixed pixels, so inside points keep this share of the root of the cue's area away from them."""
    outside_points: int = 2
    outside_px: int = 6
    overruling_px: int = 11
    """The side of a square. A spot overrules a cue's points in its own square and the eight around."""
    min_borrowed_magnitude: float = 2.0
    """A neighbour's word that ground is in a group counts only where this site's own images show a clear change."""
    max_recent_cue_rows: int = 200
    ageing_step: int = 16
    """So many rows become old at a time, so that most new cues need no clustering."""
    max_prototypes: int = 300
    max_signatures: int = 64


PARAMS = TrainingSetParams()


class TrainingRows(NamedTuple):
    """Episodes of pixels, each with its group, as columns."""

    row_col: Array
    """(rows, 2): the pixel."""
    first: Array
    last: Array
    distinct: Array
    group: Array
    noise: Array
    magnitude: Array
    features: Array
    shared: Array
    signature: Array
    """NaN for one that is not inside a sharp change."""

    @classmethod
    def concatenate(cls, parts: Sequence["TrainingRows"]) -> "TrainingRows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Array | slice) -> "TrainingRows":
        return TrainingRows(*(column[which] for column in self))

    @property
    def is_sharp(self) -> Array:
        return ~np.isnan(self.signature[:, 0])


class Prototypes(NamedTuple):
    """Rows with no place, of which each stands for a number of like `members`."""

    group: Array
    features: Array
    shared: Array
    magnitude: Array
    noise: Array
    members: Array

    @classmethod
    def from_rows(cls, rows: TrainingRows, features: Array) -> "Prototypes":
        """One for each row."""
        return cls(rows.group, features, rows.shared, rows.magnitude, rows.noise, np.ones(len(features), np.float32))

    @classmethod
    def of_signatures(cls, signatures: Array, group: int) -> "Prototypes":
        """One for each, all of one weight."""
        ones = np.ones(len(signatures), np.float32)
        return cls(np.full(len(signatures), group, np.uint8), signatures, signatures[:, :0], ones, ones, ones)

    @classmethod
    def concatenate(cls, parts: Sequence["Prototypes"]) -> "Prototypes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class TrainingSet(NamedTuple):
    groups: Array
    """The numbers of those that are classified."""
    spots: TrainingRows
    unexplained_spots: TrainingRows
    """Taught on a date by which their pixels show no change. They hold those pixels, and teach nothing."""
    recent_cues: TrainingRows
    older_cues: Prototypes
    signatures: Prototypes
    """Of the rows inside sharp changes, with their signatures as features."""
    only_sharp: Array
    """For each of `groups`, whether all of its rows are inside sharp changes."""
    taught_dates: Array
    """(groups, dates): whether an episode that begins then may be of the same time as one of the group's rows."""
    families: tuple[Family, ...] = ()


class _Row(NamedTuple):
    point: PointSample
    noise: float
    episode: Episode


class TrainingSetBuilder:
    """For one scene's features. It keeps the blocks that it has built, for the next set of samples."""

    def __init__(self, features: FeatureCache) -> None:
        self.features = features
        self.matcher = EpisodeMatcher(features.imagery.times)
        self._row_blocks: Cache[TrainingRows] = Cache.counting(_CACHED_ROW_BLOCKS)
        self._prototype_blocks: Cache[Prototypes] = Cache.counting(_CACHED_PROTOTYPE_BLOCKS)

    def build(self, samples: TrainingSamples) -> TrainingSet:
        """No sample is read while there is no group to classify."""
        return self.build_rows(samples if len(samples.taught_groups) else TrainingSamples(0))

    def build_rows(self, samples: TrainingSamples) -> TrainingSet:
        groups = samples.taught_groups
        all_spots = _keep_latest(self._build_rows(samples.spots, _SPOTS_IN_A_BLOCK, self._rows_of_spots))
        is_explained = np.isfinite(all_spots.noise)
        spots = all_spots.take(is_explained)
        cues = _drop_overruled(self._build_rows(samples.teaching_cues.all, _CUES_IN_A_BLOCK, self._rows_of_cues), spots)
        older_cues, recent_cues = _split_by_age(cues)
        sharp = [rows.take(rows.is_sharp) for rows in (spots, cues)]
        not_sharp_groups = np.concatenate([rows.group[~rows.is_sharp] for rows in (spots, cues)])
        return TrainingSet(
            groups=groups,
            spots=spots,
            unexplained_spots=all_spots.take(~is_explained),
            recent_cues=recent_cues,
            older_cues=self.condense([Prototypes.from_rows(older_cues, older_cues.features)], PARAMS.max_prototypes),
            signatures=self.condense(
                [Prototypes.from_rows(one, one.signature) for one in sharp], PARAMS.max_signatures
            ),
            only_sharp=np.isin(groups, not_sharp_groups, invert=True),
            taught_dates=self._find_taught_dates(spots, cues)[groups],
            families=samples.families,
        )

    def _build_rows(
        self,
        samples: tuple[_Sample, ...],
        block_size: int,
        rows_of: Callable[[Sequence[_Sample], _EpisodesAt], TrainingRows],
    ) -> TrainingRows:
        """The last block changes with every sample, so it is not kept. The new ones share one pass over the imagery."""
        *full_blocks, last = (samples[start : start + block_size] for start in range(0, len(samples) + 1, block_size))
        cached = [(block, self._row_blocks.peek(block)) for block in full_blocks]
        new_samples = chain(*(block for block, rows in cached if rows is None), last)
        episodes = self.features.find_episodes(pixel for sample in new_samples for pixel in self._pixels_of(sample))
        found = [rows or self._row_blocks.get(block, partial(rows_of, block, episodes)) for block, rows in cached]
        return TrainingRows.concatenate([*found, rows_of(last, episodes)])

    def _pixels_of(self, sample: PointSample | CueSample) -> list[RowCol]:
        grid = self.features.grid
        points = [sample] if isinstance(sample, PointSample) else [point for point, _ in _sample_cue(sample)]
        return [(one.row, one.col) for one in points if 0 <= one.row < grid.height and 0 <= one.col < grid.width]

    def _rows_of_spots(self, spots: Sequence[PointSample], episodes_at: _EpisodesAt) -> TrainingRows:
        """A spot means no episode that began after its date. If it is in no group, it means all that it may."""
        rows = []
        for spot in spots:
            episodes = episodes_at.get((spot.row, spot.col), ())
            if spot.is_borrowed:
                episodes = _select_for_borrowed(episodes, spot)
            is_dated = spot.on != ANY_DATE
            until = min(spot.until, self.matcher.widen(spot.on, spot.on)[1]) if is_dated else spot.until
            meant = rank_episodes(episodes, spot.on, until)
            if episodes and is_dated and not meant:
                rows.append(_Row(spot, np.inf, episodes[0]._replace(first=spot.on, last=STILL, distinct=True)))
            rows += [_Row(spot, PARAMS.spot_noise, one) for one in (meant if spot.group == NO_GROUP else meant[:1])]
        return self._to_columns(rows)

    def _rows_of_cues(self, cues: Sequence[CueSample], episodes_at: _EpisodesAt) -> TrainingRows:
        """A cue says nothing of a change on other dates. In a short series, a faint one may just be misdated."""
        rows = []
        for cue in cues:
            own = []
            for point, noise in _sample_cue(cue):
                episodes = rank_episodes(episodes_at.get((point.row, point.col), ()))
                if cue.peak.is_borrowed:
                    episodes = list(_select_for_borrowed(episodes, cue.peak))
                meant = [one for one in episodes if self.matcher.matches_cue(cue.dates, one.first, one.last)]
                if cue.group != NO_GROUP and not self.matcher.is_long:
                    meant += [one for one in episodes if not one.distinct]
                if meant:
                    is_outside = point.group != cue.group
                    own.append(_Row(point, noise, meant[0]._replace(signature=None) if is_outside else meant[0]))
            rows += _keep_most_changed(own, cue.group) if cue.exact else own
        return self._to_columns(rows)

    def _to_columns(self, rows: Sequence[_Row]) -> TrainingRows:
        episodes = [row.episode for row in rows]
        no_signature = np.full(self.features.fit().edges.dimensions, np.nan)
        signatures = [no_signature if one.signature is None else one.signature for one in episodes]
        shared_shape = len(rows), self.features.shared_dimensions
        return TrainingRows(
            row_col=np.array([(row.point.row, row.point.col) for row in rows], np.int32).reshape(-1, 2),
            first=np.array([one.first for one in episodes], np.int16),
            last=np.array([one.last for one in episodes], np.int16),
            distinct=np.array([one.distinct for one in episodes], bool),
            group=np.array([row.point.group for row in rows], np.uint8),
            noise=np.array([row.noise for row in rows], np.float32),
            magnitude=np.array([one.magnitude for one in episodes], np.float32),
            features=np.array([one.features for one in episodes], np.float32).reshape(-1, self.features.dimensions),
            shared=np.array([one.shared for one in episodes], np.float32).reshape(shared_shape),
            signature=np.array(signatures, np.float32).reshape(-1, len(no_signature)),
        )

    def _find_taught_dates(self, spots: TrainingRows, cues: TrainingRows) -> Array:
        """(group numbers, dates). In a short series, all count as taught."""
        has_row = np.zeros((MAX_GROUPS + 1, len(self.features.imagery.times)), bool)
        for rows in (spots, cues):
            has_row[rows.group, rows.first] = True
        taught = np.full_like(has_row, not self.matcher.is_long)
        for group, first in np.argwhere(has_row).tolist():
            earliest, latest = self.matcher.widen(first, first)
            taught[group, earliest : latest + 1] = True
        return taught

    def condense(self, tables: Sequence[Prototypes], max_count: int) -> Prototypes:
        """Cluster each block, and then their prototypes together."""
        blocks = [
            Prototypes(*(column[start : start + _ROWS_IN_A_BLOCK] for column in table))
            for table in tables
            for start in range(0, max(len(table.group), 1), _ROWS_IN_A_BLOCK)
        ]
        condensed = [self._condense_block(block, max_count) for block in blocks]
        return self._condense_block(Prototypes.concatenate(condensed), max_count)

    def _condense_block(self, block: Prototypes, max_count: int) -> Prototypes:
        if len(block.group) <= max_count:
            return block
        key = max_count, hash(b"".join(column.tobytes() for column in block))
        return self._prototype_blocks.get(key, partial(_cluster, block, max_count))


@lru_cache(maxsize=4 * _CUES_IN_A_BLOCK)
def _sample_cue(cue: CueSample) -> list[tuple[PointSample, float]]:
    """Points with their noise: its peak, and some of its inside. What lies just outside a finding is in no group."""
    if cue.exact and cue.group == NO_GROUP:  # it is often rejected for its outline, and looks much like the real thing
        return [(cue.peak, PARAMS.outside_noise)]
    outline = cue.outline
    core = outline.buffer(-PARAMS.inset * np.sqrt(outline.area), quad_segs=2)
    count = min(int(outline.area // PARAMS.px_per_inside_point), PARAMS.max_inside_points)
    inside = [PointSample(*pixel, cue.group) for pixel in scatter_pixels(outline if core.is_empty else core, count)]
    points = [(point, PARAMS.inside_noise) for point in (cue.peak, *inside)]
    if cue.group != NO_GROUP and not cue.peak.is_borrowed:  # a neighbour's edge may cut a change short
        ring = outline.buffer(PARAMS.outside_px, quad_segs=2).boundary
        shares = (np.arange(PARAMS.outside_points) + 0.5) / PARAMS.outside_points
        col_row = shapely.get_coordinates(shapely.line_interpolate_point(ring, shares, normalized=True))
        outside = [PointSample(row, col, NO_GROUP) for col, row in np.floor(col_row).astype(int).tolist()]
        points += [(point, PARAMS.outside_noise) for point in outside]
    return points


def _keep_most_changed(rows: Sequence[_Row], group: int) -> list[_Row]:
    """An outline that an analyst drew may take in ground that did not change, so only half of its inside teaches."""
    inside = [row.episode.magnitude for row in rows if row.point.group == group]
    median = np.median(inside) if inside else 0
    return [row for row in rows if row.point.group != group or row.episode.magnitude >= median]


def _select_for_borrowed(episodes: Sequence[Episode], sample: PointSample) -> tuple[Episode, ...]:
    """Those that the analyst may have seen at the neighbouring site, whose images are of other days."""

    def may_be_meant(episode: Episode) -> bool:
        is_showing = sample.on == ANY_DATE or episode.first <= sample.on <= episode.last
        is_clear = episode.signature is not None or episode.magnitude > PARAMS.min_borrowed_magnitude
        return episode.first >= sample.since and is_showing and (is_clear or sample.group == NO_GROUP)

    return tuple(filter(may_be_meant, episodes))


def _keep_latest(spots: TrainingRows) -> TrainingRows:
    """Of those on one episode of one pixel, the last holds."""
    _, from_the_end = np.unique(_pack_keys(spots.row_col, spots.first)[::-1], return_index=True)
    return spots.take(np.sort(len(spots.first) - 1 - from_the_end))


def _drop_overruled(cues: TrainingRows, spots: TrainingRows) -> TrainingRows:
    """Without the rows near a spot of another group on the same date. A spot is more exact than a cue's outline."""
    overruled = np.zeros(len(cues.first), bool)
    cue_squares = _pack_keys(cues.row_col // PARAMS.overruling_px, cues.first)
    spot_squares = _pack_keys(spots.row_col // PARAMS.overruling_px, spots.first)
    to_neighbours = _pack_keys(np.indices((3, 3)).reshape(2, -1).T - 1, np.zeros(9, int))
    for group in np.unique(cues.group):
        contested = np.add.outer(np.unique(spot_squares[spots.group != group]), to_neighbours)
        overruled[cues.group == group] = np.isin(cue_squares[cues.group == group], contested)
    return cues.take(~overruled)


def _pack_keys(row_col: Array, first: Array) -> Array:
    """One number for each place and date."""
    rows, cols = row_col.T.astype(np.int64)
    return (rows << 38) + (cols << 16) + first


def _split_by_age(rows: TrainingRows) -> tuple[TrainingRows, TrainingRows]:
    excess = max(len(rows.first) - PARAMS.max_recent_cue_rows, 0)
    older_count = excess + -excess % PARAMS.ageing_step
    return rows.take(slice(older_count)), rows.take(slice(older_count, None))


def _cluster(rows: Prototypes, max_count: int) -> Prototypes:
    """Each cluster becomes the mean of its rows, weighted by their precision. Every group keeps at least one."""
    seed_of = _assign_to_seeds(rows.features, rows.group, max_count)
    _, first_members, cluster_of = np.unique(seed_of, return_index=True, return_inverse=True)
    precision = np.bincount(cluster_of, 1 / rows.noise)
    shares = 1 / rows.noise / precision[cluster_of]
    means = np.stack([np.bincount(cluster_of, shares * column) for column in np.c_[rows.features, rows.shared].T], 1)
    features, shared = np.hsplit(means, [rows.features.shape[1]])
    return Prototypes(
        group=rows.group[first_members],
        features=features.astype(np.float32),
        shared=shared.astype(np.float32),
        magnitude=np.bincount(cluster_of, shares * rows.magnitude).astype(np.float32),
        noise=(1 / precision).astype(np.float32),
        members=np.bincount(cluster_of, rows.members).astype(np.float32),
    )


def _assign_to_seeds(features: Array, group: Array, max_count: int) -> Array:
    """Gonzalez's clustering: each seed is the row that is farthest from every seed of its own group."""
    squared_lengths = (features**2).sum(axis=1)
    gaps, seed_of = np.full(len(features), np.inf, np.float32), np.zeros(len(features), int)
    seed_count = 0
    while (gaps.max() > 0 and seed_count < max_count) or gaps.max() == np.inf:
        seed = int(gaps.argmax())
        to_seed = squared_lengths + squared_lengths[seed] - 2 * (features @ features[seed])
        to_seed[seed] = 0
        nearer = (to_seed < gaps) & (group == group[seed])
        gaps[nearer], seed_of[nearer] = to_seed[nearer], seed_count
        seed_count += 1
    return seed_of

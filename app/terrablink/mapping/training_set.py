"""From lessons to the instances that the learner is fitted to. None is forgotten.

Every click is an instance. A cue gives several, so the older cues' are condensed: those of one group that are alike
become one, which counts as much as all of them. One that is like no other stays itself, however old. Lessons are
described and condensed in blocks, which are kept, so one more lesson costs about the same however many there are.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.cache import Cache
from terrablink.change.change_dates import STILL, is_long
from terrablink.mapping.features.feature_cache import FeatureCache, Place
from terrablink.mapping.features.feature_tile import Episode
from terrablink.mapping.training_samples import ANY_DATE, NO_GROUP, CueSample, PointSample, TrainingSamples

Lesson = TypeVar("Lesson", bound=PointSample | CueSample)
EpisodesAt = dict[Place, tuple[Episode, ...]]

_MAX_RECENT = 200  # instances of cues
_RECENT_STEP = 16  # so many become old at a time, and are condensed only then
_MAX_CONDENSED, _MAX_LOOKS = 300, 64
_BLOCK_SPOTS, _BLOCK_EXAMPLES = 512, 64
_BLOCK_INSTANCES = 1024
_MAX_BLOCKS = 4096
_SPOT_NOISE, _INSIDE_NOISE, _OUTSIDE_NOISE = 0.02, 0.15, 0.6  # variances: how far the map may stray from each
_PX_FOR_AN_INSIDE_SPOT, _MAX_INSIDE_SPOTS = 50, 4
_INSET = 0.15  # of the side of a square of an outline's area; edges are mixed pixels
_OUTSIDE_SPOTS, _OUTSIDE_PX = 2, 6
_OVERRULING_PX = 11  # the side of a square; a click overrules a cue's instances in its own and the eight around
_TRIES = 64
_GROUP_NUMBERS = 256
_SLACK_DAYS = 183
_SLIGHT_SHARE = 0.25


class Instances(NamedTuple):
    """Episodes of pixels, each with its group, as columns."""

    place: Array
    """(instances, 2) rows and columns."""
    first: Array
    last: Array
    distinct: Array
    group: Array
    noise: Array
    magnitude: Array
    features: Array
    look: Array
    """NaN for one that is not inside a sharp change."""

    def take(self, which: Array | slice) -> "Instances":
        return Instances(*(column[which] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["Instances"]) -> "Instances":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Condensed(NamedTuple):
    """Instances with no place, of which each stands for so many `members`, which are alike."""

    group: Array
    features: Array
    magnitude: Array
    noise: Array
    members: Array

    @classmethod
    def joined(cls, parts: Sequence["Condensed"]) -> "Condensed":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class TrainingSet(NamedTuple):
    clicks: Instances
    unexplained_clicks: Instances
    """On a date by which their pixels show no change. They hold those pixels, and teach nothing."""
    recent_of_cues: Instances
    older_of_cues: Condensed
    looks: Condensed
    """Of those inside sharp changes."""
    groups_not_sharp: Array
    """Those with an instance that is not."""
    dates: Array
    """(group numbers, dates): whether an episode that begins then may be of the same time as one of its instances."""


class EpisodeLookup:
    """Says which episode a lesson means."""

    def __init__(self, scenery: FeatureCache) -> None:
        times = scenery.imagery.times
        self.long = is_long(times)
        self._days = np.array([time.toordinal() for time in times if time]) if self.long else None

    def around(self, dates: Sequence[int]) -> tuple[int, int]:
        """The dates on which a pixel of a cue may be first present. In a long series they are less certain."""
        if (days := self._days) is None:
            return dates[0], dates[1]
        earliest, latest = days[dates[0]] - _SLACK_DAYS, days[dates[1]] + _SLACK_DAYS
        return int(np.searchsorted(days, earliest)), int(np.searchsorted(days, latest, "right")) - 1

    def of_cue(self, dates: Sequence[int], first: Array, last: Array) -> Array:
        """Which of some episodes are the change that a cue of these dates shows."""
        earliest, latest = self.around(dates)
        return (first >= earliest) & (first <= latest) & (last >= dates[0])


def meant(episodes: Sequence[Episode], on: int, until: int) -> list[Episode]:
    """Those that a spot may mean, likeliest first: the latest that shows on its date, or else the strongest.

    A slight change that lasts is a stage of the stronger one beneath it, and is not what the analyst sees.
    """
    known = sorted((one for one in episodes if one.first <= until), key=lambda one: -one.strength)
    showing = [one for one in known if one.strength and one.first <= on <= one.last]
    if not showing:
        return known
    least = _SLIGHT_SHARE * showing[0].strength
    return sorted(showing, key=lambda one: (one.last == STILL and one.strength < least, -one.first))


class Training:
    """For one scenery. It keeps what it has worked out for the lessons that it has met."""

    def __init__(self, scenery: FeatureCache) -> None:
        self.scenery = scenery
        self.timeline = EpisodeLookup(scenery)
        self._blocks: Cache[Instances] = Cache.counting(_MAX_BLOCKS)
        self._condensed: Cache[Condensed] = Cache.counting(_MAX_BLOCKS // 8)

    def set_of(self, lessons: TrainingSamples) -> TrainingSet:
        clicks = self._instances(lessons.spots, _BLOCK_SPOTS, self._of_spots)
        clicks = clicks.take(_latest(clicks))
        clicks, unexplained = clicks.take(np.isfinite(clicks.noise)), clicks.take(np.isinf(clicks.noise))
        of_cues = self._instances(lessons.examples.all, _BLOCK_EXAMPLES, self._of_examples)
        of_cues = of_cues.take(~_overruled(of_cues, clicks))
        old_of_cues, recent_of_cues = _by_age(of_cues)
        looks, groups_not_sharp = [], []
        for some in (clicks, of_cues):
            is_sharp = ~np.isnan(some.look[:, 0])
            looks.append(_without_places(some.take(is_sharp), some.look[is_sharp]))
            groups_not_sharp.append(some.group[~is_sharp])
        return TrainingSet(
            clicks=clicks,
            unexplained_clicks=unexplained,
            recent_of_cues=recent_of_cues,
            older_of_cues=self._in_blocks([_without_places(old_of_cues, old_of_cues.features)], _MAX_CONDENSED),
            looks=self._in_blocks(looks, _MAX_LOOKS),
            groups_not_sharp=np.unique(np.concatenate(groups_not_sharp)),
            dates=self._taught_dates(clicks, of_cues),
        )

    def _taught_dates(self, *kinds: Instances) -> Array:
        """In a short series, all count as taught."""
        firsts = np.zeros((_GROUP_NUMBERS, len(self.scenery.imagery.times)), bool)
        for some in kinds:
            firsts[some.group, some.first] = True
        taught = np.full_like(firsts, not self.timeline.long)
        for group, first in np.argwhere(firsts).tolist():
            earliest, latest = self.timeline.around([first, first])
            taught[group, earliest : latest + 1] = True
        return taught

    def _instances(
        self, lessons: tuple[Lesson, ...], block: int, of_block: Callable[[Sequence[Lesson], EpisodesAt], Instances]
    ) -> Instances:
        """The last block changes with every lesson, so it is not kept. The new ones share one pass over the imagery."""
        *blocks, last = (lessons[start : start + block] for start in range(0, len(lessons) + 1, block))
        kept = [(some, self._blocks.peek(some)) for some in blocks]
        new = chain(*(some for some, known in kept if known is None), last)
        episodes = self.scenery.episodes_at(place for lesson in new for place in self._places(lesson))
        found = [known or self._blocks.get(some, partial(of_block, some, episodes)) for some, known in kept]
        return Instances.joined([*found, of_block(last, episodes)])

    def _places(self, lesson: PointSample | CueSample) -> list[Place]:
        grid = self.scenery.grid
        spots = [lesson] if isinstance(lesson, PointSample) else [spot for spot, _ in _example_spots(lesson)]
        return [spot[:2] for spot in spots if 0 <= spot.row < grid.height and 0 <= spot.col < grid.width]

    def _in_blocks(self, kinds: Sequence[Condensed], most: int) -> Condensed:
        blocks = [
            Condensed(*(column[start : start + _BLOCK_INSTANCES] for column in kind))
            for kind in kinds
            for start in range(0, max(len(kind.group), 1), _BLOCK_INSTANCES)
        ]
        return self._at_most(Condensed.joined([self._at_most(block, most) for block in blocks]), most)

    def _at_most(self, some: Condensed, most: int) -> Condensed:
        if len(some.group) <= most:
            return some
        key = most, hash(b"".join(column.tobytes() for column in some))
        return self._condensed.get(key, lambda: _condensed(some, most))

    def _of_spots(self, spots: Sequence[PointSample], episodes: EpisodesAt) -> Instances:
        """A spot means no episode that began after its date. If it is in no group, it means all that it may."""
        found = []
        for spot in spots:
            all_there = episodes.get(spot[:2], ())
            until = spot.until if spot.on == ANY_DATE else min(spot.until, self.timeline.around([spot.on] * 2)[1])
            chosen = meant(all_there, spot.on, until)
            if all_there and not chosen and spot.on != ANY_DATE:
                found.append((spot, np.inf, all_there[0]._replace(first=spot.on, last=STILL, distinct=True)))
            found += [(spot, _SPOT_NOISE, one) for one in (chosen if spot.group == NO_GROUP else chosen[:1])]
        return self._as_columns(found)

    def _of_examples(self, examples: Sequence[CueSample], episodes: EpisodesAt) -> Instances:
        """A cue says nothing of a change on other dates. In a short series, a faint one may just be misdated."""
        timeline, found = self.timeline, []
        spots = [(example, spot, noise) for example in examples for spot, noise in _example_spots(example)]
        for example, spot, noise in spots:
            all_there = meant(episodes.get(spot[:2], ()), ANY_DATE, STILL)
            chosen = [one for one in all_there if timeline.of_cue(example.dates, *np.array([one.first, one.last]))]
            if example.peak.group != NO_GROUP and not timeline.long:
                chosen += [one for one in all_there if not one.distinct]
            is_outside = spot.group != example.peak.group
            found += [(spot, noise, one._replace(look=None) if is_outside else one) for one in chosen[:1]]
        return self._as_columns(found)

    def _as_columns(self, found: Sequence[tuple[PointSample, float, Episode]]) -> Instances:
        no_look = np.full(self.scenery.prepare().edge_finder.dimensions, np.nan)
        episodes = [episode for _, _, episode in found]
        looks = [no_look if one.look is None else one.look for one in episodes]
        return Instances(
            place=np.array([spot[:2] for spot, _, _ in found], np.int32).reshape(-1, 2),
            first=np.array([one.first for one in episodes], np.int16),
            last=np.array([one.last for one in episodes], np.int16),
            distinct=np.array([one.distinct for one in episodes], bool),
            group=np.array([spot.group for spot, _, _ in found], np.uint8),
            noise=np.array([noise for _, noise, _ in found], np.float32),
            magnitude=np.array([one.magnitude for one in episodes], np.float32),
            features=np.array([one.features for one in episodes], np.float32).reshape(-1, self.scenery.dimensions),
            look=np.array(looks, np.float32).reshape(-1, len(no_look)),
        )


def _keys(places: Array, first: Array) -> Array:
    """One number for each place and date."""
    return (places[:, 0].astype(np.int64) << 38) + (places[:, 1].astype(np.int64) << 16) + first


def _latest(clicks: Instances) -> Array:
    """Of those on one episode of one pixel, the last holds."""
    _, from_the_end = np.unique(_keys(clicks.place, clicks.first)[::-1], return_index=True)
    return np.sort(len(clicks.first) - 1 - from_the_end)


def _overruled(of_cues: Instances, clicks: Instances) -> Array:
    """For each, whether a click close by says otherwise of the same date. It knows better than a cue's outline."""
    overruled = np.zeros(len(of_cues.first), bool)
    own = _keys(of_cues.place // _OVERRULING_PX, of_cues.first)
    steps = _keys(np.indices((3, 3)).reshape(2, -1).T - 1, np.zeros(9, int))
    for group in np.unique(of_cues.group):
        others, its = clicks.take(clicks.group != group), of_cues.group == group
        squares = np.unique(_keys(others.place // _OVERRULING_PX, others.first))
        overruled[its] = np.isin(own[its], np.add.outer(squares, steps))
    return overruled


def _by_age(some: Instances) -> tuple[Instances, Instances]:
    excess = max(len(some.first) - _MAX_RECENT, 0)
    old = excess + -excess % _RECENT_STEP
    return some.take(slice(old)), some.take(slice(old, None))


def _without_places(some: Instances, features: Array) -> Condensed:
    return Condensed(some.group, features, some.magnitude, some.noise, np.ones(len(features), np.float32))


def _condensed(some: Condensed, most: int) -> Condensed:
    """Gonzalez's clustering: each seed is the instance that is farthest from every seed of its own group."""
    features, squared_lengths = some.features, (some.features**2).sum(axis=1)
    gaps, seed_of = np.full(len(features), np.inf, np.float32), np.zeros(len(features), int)
    seeds = list[int]()
    while (gaps.max() > 0 and len(seeds) < most) or gaps.max() == np.inf:
        seed = int(gaps.argmax())
        to_seed = squared_lengths + squared_lengths[seed] - 2 * (features @ features[seed])
        to_seed[seed] = 0
        nearer = (to_seed < gaps) & (some.group == some.group[seed])
        gaps[nearer], seed_of[nearer] = to_seed[nearer], len(seeds)
        seeds.append(seed)
    taken, seed_of = np.unique(seed_of, return_inverse=True)
    precision = np.bincount(seed_of, 1 / some.noise)
    shares = 1 / some.noise / precision[seed_of]
    means = np.stack([np.bincount(seed_of, shares * column) for column in (*features.T, some.magnitude)], axis=1)
    columns = means[:, :-1], means[:, -1], 1 / precision, np.bincount(seed_of, some.members)
    return Condensed(some.group[seeds][taken], *(column.astype(np.float32) for column in columns))


@lru_cache(maxsize=4 * _BLOCK_EXAMPLES)
def _example_spots(example: CueSample) -> list[tuple[PointSample, float]]:
    """Its peak and some of its inside. What lies just outside a finding is, less surely, in no group."""
    outline, group = example.outline, example.peak.group
    inner = outline.buffer(-_INSET * np.sqrt(outline.area), quad_segs=2)
    count = min(int(outline.area // _PX_FOR_AN_INSIDE_SPOT), _MAX_INSIDE_SPOTS)
    inside = scattered(outline if inner.is_empty else inner, count)
    spots = [(example.peak, _INSIDE_NOISE), *((PointSample(row, col, group), _INSIDE_NOISE) for row, col in inside)]
    if group != NO_GROUP:
        around = outline.buffer(_OUTSIDE_PX, quad_segs=2).boundary
        shares = (np.arange(_OUTSIDE_SPOTS) + 0.5) / _OUTSIDE_SPOTS
        outside = shapely.get_coordinates(shapely.line_interpolate_point(around, shares, normalized=True))
        spots += [
            (PointSample(row, col, NO_GROUP), _OUTSIDE_NOISE) for col, row in np.floor(outside).astype(int).tolist()
        ]
    return spots


def scattered(shape: shapely.Geometry, count: int) -> list[list[int]]:
    """Rows and columns of up to `count` pixels within a shape."""
    if not count:
        return []
    left, top, right, bottom = shape.bounds
    tries = np.random.default_rng(0).uniform((top, left), (bottom, right), (_TRIES, 2))
    within = shapely.contains_xy(shape, tries[:, 1], tries[:, 0])
    return np.floor(tries[within][:count]).astype(int).tolist()

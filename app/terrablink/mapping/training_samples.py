"""What an analyst has taught, in the grid's pixels, and which of a pixel's episodes each sample means.

Groups have numbers from 1, and dates from 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL, day_numbers, long_series_days
from terrablink.mapping.features.feature_cache import Episode
from terrablink.mapping.map_tiles import NO_GROUP

ANY_DATE = -1


class PointSample(NamedTuple):
    """A taught spot."""

    row: int
    col: int
    group: int
    on: int = ANY_DATE
    """The date that the analyst was looking at, which says which of the pixel's episodes is meant."""
    until: int = STILL
    """The last date that the project had. A sample says nothing of what began later."""
    since: int = 0
    """Only for one that was taught at a neighbouring site: it says nothing of what began before this date."""

    @property
    def is_borrowed(self) -> bool:
        return self.since > 0


class ForcedPolygon(NamedTuple):
    """Ground that is put in a group, or in none, whatever the classifier says. Its dates are as a spot's."""

    shape: shapely.Geometry
    group: int
    on: int = ANY_DATE
    until: int = STILL


class CueSample(NamedTuple):
    """A labelled cue."""

    outline: shapely.Geometry
    peak: PointSample
    dates: tuple[int, int]
    """Its first date and the last on which it grew. Between two periods, the first and last on which it may begin."""
    lasted: bool = True
    exact: bool = False
    """Its outline is the analyst's own, or one that they have confirmed, and holds to the pixel."""
    id: str = ""
    origin: str = ""
    """Those of its cue. One that is borrowed from a neighbouring site has neither."""

    @property
    def group(self) -> int:
        return self.peak.group

    def relabel(self, group: int) -> "CueSample":
        return self._replace(peak=self.peak._replace(group=group))


@dataclass(frozen=True, eq=False)
class CueSamples:
    """While the labels stay as they are, so does this object. It is the key to what was computed from them."""

    all: tuple[CueSample, ...] = ()


class MinPatch(NamedTuple):
    """The minimum mapping unit."""

    amount: float = 0.0
    in_metres: bool = False
    """Square metres, or else pixels."""


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """Each kind is listed oldest first. Where two contradict each other, the later holds."""

    group_count: int
    spots: tuple[PointSample, ...] = ()
    cues: CueSamples = CueSamples()
    forced: tuple[ForcedPolygon, ...] = ()
    min_patch: MinPatch = MinPatch()  # noqa: RUF009 (a tuple)
    taught_elsewhere: frozenset[int] = frozenset()
    """The groups that other sites teach this one."""

    @cached_property
    def spot_table(self) -> Array:
        """(spots, fields)."""
        return np.fromiter(chain.from_iterable(self.spots), int).reshape(-1, len(PointSample._fields))

    @cached_property
    def taught_groups(self) -> Array:
        """Those that have a spot or a cue, here or elsewhere. The others hold only what is forced."""
        groups = {spot.group for spot in self.spots} | {cue.group for cue in self.cues.all}
        return np.array(sorted((groups | self.taught_elsewhere) - {NO_GROUP}), np.uint8)

    @property
    def is_empty(self) -> bool:
        """Whether none of them could put ground in a group."""
        return not (len(self.taught_groups) or any(polygon.group for polygon in self.forced))


@dataclass(frozen=True)
class EpisodeMatchParams:
    slack_days: int = 183
    """How far a date in a long series may be off."""
    stage_share: float = 0.25
    """A lasting change under this share of the strongest is a stage of that one, and not what the analyst sees."""


PARAMS = EpisodeMatchParams()


class EpisodeMatcher:
    """Says which episodes have the dates of a training sample."""

    def __init__(self, times: Sequence[datetime | None]) -> None:
        self._times, self._days = times, long_series_days(times)
        self.is_long = self._days is not None

    def widen(self, earliest: int, latest: int) -> tuple[int, int]:
        """The dates on which a change that is dated so may be first present. Only a long series adds any."""
        if (days := self._days) is None:
            return earliest, latest
        start = np.searchsorted(days, days[earliest] - PARAMS.slack_days)
        stop = np.searchsorted(days, days[latest] + PARAMS.slack_days, "right")
        return int(start), int(stop) - 1

    def mask_near(self, days: Array) -> Array:
        """The dates on which a change may be first present that began on one of some `day_numbers` at another site."""
        gaps = abs(np.subtract.outer(day_numbers(self._times), days))
        return np.asarray((gaps <= PARAMS.slack_days).any(axis=1))

    def matches_cue(self, cue_dates: tuple[int, int], first: Array | int, last: Array | int) -> Array:
        """Whether episodes with these first and last dates are the change that a cue shows."""
        earliest, latest = self.widen(*cue_dates)
        return np.asarray((first >= earliest) & (first <= latest) & (last >= cue_dates[0]))


def rank_episodes(episodes: Sequence[Episode], on: int = ANY_DATE, until: int = STILL) -> list[Episode]:
    """Those that a spot may mean, likeliest first: the latest that shows on its date, or else the strongest."""
    known = sorted((one for one in episodes if one.first <= until), key=lambda one: -one.strength)
    showing = [one for one in known if one.strength and one.first <= on <= one.last]
    if not showing:
        return known
    min_strength = PARAMS.stage_share * showing[0].strength
    return sorted(showing, key=lambda one: (one.last == STILL and one.strength < min_strength, -one.first))


_TRIES = 64


def scatter_pixels(shape: shapely.Geometry, count: int) -> list[tuple[int, int]]:
    """Rows and columns of up to `count` random pixels within a shape. They are the same every time."""
    if not count or shape.is_empty:
        return []
    left, top, right, bottom = shape.bounds
    tries = np.random.default_rng(0).uniform((top, left), (bottom, right), (_TRIES, 2))
    inside = tries[shapely.contains_xy(shape, tries[:, 1], tries[:, 0])]
    return [(row, col) for row, col in np.floor(inside[:count]).astype(int).tolist()]

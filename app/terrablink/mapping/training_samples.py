"""What an analyst has taught, in the grid's pixels, and which of a pixel's episodes each sample means.

Groups have numbers from 1, and dates from 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import shapely
from xxhash import xxh3_64_intdigest

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL, day_numbers, long_series_days
from terrablink.mapping.families import Family
from terrablink.mapping.features.feature_cache import Episode
from terrablink.mapping.map_tiles import MAX_GROUPS, NO_GROUP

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
    last: int = STILL
    """The last date that shows it."""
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

    def __hash__(self) -> int:
        return hash(self.peak)  # that of an outline takes far longer


_CUE_COLUMNS = np.dtype(
    [
        ("bounds", "f8", 4),
        ("area_px", "f8"),
        ("checksum", "u8"),
        ("group", "u1"),
        ("first", "i2"),
        ("grew_until", "i2"),
        ("last", "i2"),
        ("exact", "?"),
        ("imported", "?"),
        ("borrowed", "?"),
    ]
)


class CueSamples:
    """Cues, and a `table` with a row for each, so that tens of thousands can be sifted at every label.

    It never changes. While the labels stay as they are, so does this object, which is the key to what was computed.
    """

    def __init__(self, cues: Iterable[CueSample] = (), table: Array | None = None) -> None:
        self.all = tuple(cues)
        self.table = _tabulate_cues(self.all) if table is None else table

    def __len__(self) -> int:
        return len(self.all)

    def gather(self, positions: Array, new: Sequence[CueSample]) -> "CueSamples":
        """The cues at some positions of these, with the new ones in turn where a position is -1."""
        positions = np.where(positions < 0, len(self) - 1 + np.cumsum(positions < 0), positions)
        whole_row = f"V{_CUE_COLUMNS.itemsize}"  # which is copied sooner than field by field
        table = np.concatenate([self.table.view(whole_row), _tabulate_cues(new).view(whole_row)]).take(positions)
        cues = np.fromiter((*self.all, *new), object, len(self) + len(new)).take(positions)
        return CueSamples(cues.tolist(), table.view(_CUE_COLUMNS))

    def take(self, positions: Array) -> "CueSamples":
        return CueSamples((self.all[at] for at in positions.tolist()), self.table[positions])

    def mask_near(self, bounds: Sequence[float]) -> Array:
        """Those whose boxes overlap one that is given as left, top, right and bottom."""
        left, top, right, bottom = self.table["bounds"].T
        return (left < bounds[2]) & (right > bounds[0]) & (top < bounds[3]) & (bottom > bounds[1])

    def mask_rejected(self) -> Array:
        """The exact outlines that are in no group. An ignored footprint may still lie in a flood, and is not one."""
        return self.table["exact"] & (self.table["group"] == NO_GROUP) & ~self.table["imported"]

    def find_overlaps(self, shapes: Sequence[shapely.Geometry], among: Array) -> list[list[int]]:
        """The positions of a shape and of a cue, for each pair that meets. `among` is a mask of the cues to try."""
        if not (len(shapes) and among.any()):
            return []
        near = np.flatnonzero(among & self.mask_near(shapely.total_bounds(shapes) + np.array([-1, -1, 1, 1])))
        outlines = np.array([self.all[at].outline for at in near.tolist()], object)
        cue_at, shape_at = shapely.STRtree(shapes).query(outlines, "intersects")
        return sorted(np.c_[shape_at, near[cue_at]].tolist())


def _tabulate_cues(cues: Sequence[CueSample]) -> Array:
    outlines = np.array([cue.outline for cue in cues], object)
    table = np.zeros(len(cues), _CUE_COLUMNS)
    table["bounds"], table["area_px"] = shapely.bounds(outlines).reshape(-1, 4), shapely.area(outlines)
    table["checksum"] = [xxh3_64_intdigest(wkb) for wkb in shapely.to_wkb(outlines)]
    table["group"] = [cue.group for cue in cues]
    table["first"], table["grew_until"] = np.reshape([cue.dates for cue in cues], (-1, 2)).T
    table["last"] = [cue.last for cue in cues]
    table["exact"] = [cue.exact for cue in cues]
    table["imported"] = [cue.origin == "imported" for cue in cues]
    table["borrowed"] = [cue.peak.is_borrowed for cue in cues]
    return table


NO_CUES = CueSamples()


@dataclass(frozen=True)
class ObjectParams:
    """Exact outlines are in the map whatever is learnt, and come in thousands, so only some of them teach."""

    recent: int = 64
    """At least so many of the latest do, and fewer than twice as many."""
    max_older: int = 192
    """Of each group's older ones, about so many at most."""


OBJECT_PARAMS = ObjectParams()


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
    cues: CueSamples = NO_CUES
    forced: tuple[ForcedPolygon, ...] = ()
    min_patch: MinPatch = MinPatch()  # noqa: RUF009 (a tuple)
    taught_elsewhere: frozenset[int] = frozenset()
    """The groups that other sites teach this one."""
    erased: CueSamples = NO_CUES
    """Ground that is in no group and teaches nothing: what was deleted, and what reshaped cues once covered."""
    restated: CueSamples = NO_CUES
    """The exact outlines, erased ones included, that are later than a forced polygon which they overlap."""
    reopened: frozenset[str] = frozenset()
    """The ids of the rejected or erased outlines in which a spot has since been taught to be in a group."""
    families: tuple[Family, ...] = ()
    """Those of the whole project."""

    @cached_property
    def spot_table(self) -> Array:
        """(spots, fields)."""
        return np.fromiter(chain.from_iterable(self.spots), int).reshape(-1, len(PointSample._fields))

    @cached_property
    def graded_groups(self) -> Array:
        """Those that are mostly the analyst's own footprints, and have no spot. Their maps are their findings alone."""
        table = self.cues.table
        counts = np.bincount(table["group"][~table["borrowed"]], minlength=MAX_GROUPS + 1)
        imported = np.bincount(table["group"][table["imported"]], minlength=MAX_GROUPS + 1)
        return np.setdiff1d(np.flatnonzero(2 * imported > counts), [NO_GROUP, *{spot.group for spot in self.spots}])

    @cached_property
    def teaching_cues(self) -> CueSamples:
        """Those that the classifier learns from. An ignored footprint does only beside footprints that are mapped."""
        table = self.cues.table
        teaches = ~np.isin(table["group"], self.graded_groups, kind="table")
        is_ignored = table["group"] == NO_GROUP
        if not (teaches & table["imported"] & ~is_ignored).any():
            teaches &= ~table["imported"]
        teaches[_find_spare_objects(table, np.flatnonzero(teaches & table["exact"]))] = False
        return self.cues if teaches.all() else self.cues.take(np.flatnonzero(teaches))

    @cached_property
    def taught_groups(self) -> Array:
        """Those that are classified, since they are taught here or elsewhere. The others hold only what is stated."""
        groups = {spot.group for spot in self.spots} | set(self.teaching_cues.table["group"].tolist())
        return np.array(sorted((groups | self.taught_elsewhere) - {NO_GROUP, *self.graded_groups.tolist()}), np.uint8)

    @property
    def is_empty(self) -> bool:
        """Whether none of them could put ground in a group."""
        return not (len(self.taught_groups) or len(self.graded_groups) or any(polygon.group for polygon in self.forced))


def _find_spare_objects(table: Array, objects: Array) -> Array:
    """Those of some rows that do not teach. The rest are an even sample, which one more label seldom changes."""
    step = OBJECT_PARAMS.recent
    older = objects[: max(len(objects) // step - 1, 0) * step]
    groups = table["group"][older]
    crowding = np.bincount(groups) / OBJECT_PARAMS.max_older
    one_in = 2 ** np.ceil(np.log2(np.maximum(crowding, 1))).astype(np.uint64)
    return older[table["checksum"][older] % one_in[groups] != 0]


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

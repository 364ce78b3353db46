"""The classified episodes of a box's pixels, while the analyst's overrides are burnt into them."""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.series.dating import STILL
from terrablink.mapping.map_tiles import FULL_CONFIDENCE, NO_GROUP, MapTile
from terrablink.mapping.training_samples import ANY_DATE, EpisodeMatcher

ABSENT, FAINT, DISTINCT, STATED = range(4)
"""An episode's status, by how far its dates can be trusted. Those that are `STATED` are a cue's or a polygon's."""

UNPAINTED = 255
"""In a raster of groups, a pixel that no outline covers."""


class OutlineDates(NamedTuple):
    """The dates of the episode that an outline paints."""

    first: int
    grew_until: int
    """A pixel keeps its own first date if that lies from `first` to this."""
    last: int
    on: int = ANY_DATE
    until: int = STILL
    """Those of a `ForcedPolygon`."""

    @property
    def growth(self) -> tuple[int, int]:
        return self.first, self.grew_until


class EpisodeStack:
    """`group`, `first`, `last` and `status` are (layers, pixels), and are changed in place."""

    def __init__(self, group: Array, first: Array, last: Array, status: Array, confidence: Array) -> None:
        """Each is given as (layers, rows, columns), but `confidence` as (rows, columns)."""
        self._shape, self.confidence = confidence.shape, confidence.reshape(-1)
        self.group, self.first, self.last, self.status = (
            planes.reshape(len(planes), -1) for planes in (group, first, last, status)
        )

    def as_planes(self, values: Array) -> Array:
        """A view of one of its arrays, with rows and columns."""
        return values.reshape(*values.shape[:-1], *self._shape)

    def paint_cues(self, groups: Array, dates: OutlineDates, matcher: EpisodeMatcher) -> None:
        """A pixel's first date is the cue's, or lies within the time for which the cue grew."""
        at = np.flatnonzero(groups != UNPAINTED)
        matching = matcher.matches_cue(dates.growth, self.first[:, at], self.last[:, at])
        layer = self._paint(at, groups.ravel()[at], matching, dates)
        self.first[layer, at] = np.clip(self.first[layer, at], *dates.growth)

    def paint_forced(self, groups: Array, dates: OutlineDates) -> None:
        """Ground that is forced into no group loses every episode that the polygon may mean."""
        at = np.flatnonzero(groups != UNPAINTED)
        group, first, last = groups.ravel()[at], self.first[:, at], self.last[:, at]
        matching = first <= dates.until
        if dates.on != ANY_DATE:
            matching &= (first <= dates.on) & (dates.on <= last)
        out = group == NO_GROUP
        self.group[:, at[out]] *= ~matching[:, out]
        self.confidence[at[out]] = FULL_CONFIDENCE
        matching |= first == dates.first
        self._paint(at[~out], group[~out], matching[:, ~out], dates)

    def paint_spots(self, at: Array, group: Array, first: Array, distinct: Array) -> None:
        """A taught pixel is what it was said to be, even where smoothing would outvote it."""
        status, same_date = self.status[:, at], self.first[:, at] == first
        redated = ~same_date.any(axis=0) & (~distinct | (status == STATED).any(axis=0))
        has_episode = (same_date & (status != ABSENT)).any(axis=0) | redated
        gap = np.where(status == ABSENT, STILL, abs(self.first[:, at].astype(int) - first))
        self.group[gap.argmin(axis=0)[has_episode], at[has_episode]] = group[has_episode]
        self.confidence[at] = FULL_CONFIDENCE
        for date in np.unique(first[~has_episode]).tolist():
            new = ~has_episode & (first == date) & (group != NO_GROUP)
            none_matching = np.zeros((len(self.group), np.count_nonzero(new)), bool)
            self._paint(at[new], group[new], none_matching, OutlineDates(date, date, STILL))

    def _paint(self, at: Array, group: Array, matching: Array, dates: OutlineDates) -> Array:
        """Paint each pixel's matching episode that is nearest in time, or else its faint one, or else a new one.

        Return the layers of those.
        """
        status = self.status[:, at]
        matching = matching & (status >= DISTINCT)
        if not (matching | (status <= FAINT)).any(axis=0).all():
            self._add_layer()
            return self._paint(at, group, np.vstack([matching, np.zeros_like(matching[:1])]), dates)
        gap = abs(self.first[:, at].astype(int) - dates.first)
        cost = np.select([matching, status == FAINT, status == ABSENT], [gap, STILL, STILL + 1], STILL + 2)
        layer, undated = cost.argmin(axis=0), ~matching.any(axis=0)
        self.first[layer[undated], at[undated]] = dates.first
        self.last[layer[undated], at[undated]] = dates.last
        self.group[layer, at], self.status[layer, at] = group, STATED
        self.confidence[at] = FULL_CONFIDENCE
        return layer

    def _add_layer(self) -> None:
        arrays = self.group, self.first, self.last, self.status
        self.group, self.first, self.last, self.status = (np.pad(one, [(0, 1), (0, 0)]) for one in arrays)

    def to_tile(self, clear_dates: Array) -> MapTile:
        dated_groups = [self.group, self.first, self.last] if len(self.group) == 1 else self._sort_mapped()
        group, first, last = map(self.as_planes, dated_groups)
        return MapTile(group, first, last, self.as_planes(self.confidence), clear_dates)

    def _sort_mapped(self) -> list[Array]:
        """The group, first and last of only the mapped episodes, one after another."""
        at = np.flatnonzero(self.group.any(axis=0))
        group, first, last, status = (one[:, at] for one in (self.group, self.first, self.last, self.status))
        _drop_echoes(group, status)
        group, first, last = _sort_by_first_date(group, first, last)
        _resolve_overlaps(group, first, last)
        results = []
        for of_mapped in _sort_by_first_date(group, first, last):
            results.append(np.zeros((len(of_mapped), self.confidence.size), of_mapped.dtype))
            results[-1][:, at] = of_mapped
        return results


def _drop_echoes(group: Array, status: Array) -> None:
    """A faint episode beside a distinct one of the same group is only an echo of it."""
    for layer in group:
        same_group = group == layer
        has_distinct = (same_group & (status >= DISTINCT)).any(axis=0)
        group[same_group & (status == FAINT) & has_distinct] = NO_GROUP


def _sort_by_first_date(group: Array, first: Array, last: Array) -> list[Array]:
    """Unmapped episodes go last, and layers that hold only those are dropped."""
    count = max(int(np.count_nonzero(group, axis=0).max(initial=0)), 1)
    order = np.argsort(np.where(group != NO_GROUP, first, STILL), axis=0, kind="stable")[:count]
    return [np.take_along_axis(one, order, axis=0) for one in (group, first, last)]


def _resolve_overlaps(group: Array, first: Array, last: Array) -> None:
    """An episode that begins during one of its own group is a stage of that. Otherwise it ends what it outlasts."""
    for later in range(1, len(group)):
        for earlier in range(later):
            overlap = (group[earlier] != NO_GROUP) & (group[later] != NO_GROUP) & (first[later] - 1 <= last[earlier])
            is_stage = overlap & (group[earlier] == group[later])
            last[earlier, is_stage] = np.maximum(last[earlier], last[later])[is_stage]
            group[later, is_stage] = NO_GROUP
            ends = overlap & ~is_stage & (last[later] >= last[earlier])
            last[earlier, ends] = np.maximum(first[later] - 1, first[earlier])[ends]

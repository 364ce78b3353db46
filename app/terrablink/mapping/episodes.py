"""A box's episodes while they are given their groups, and their way to a piece of the map."""

import numpy as np

from terrablink.arrays import Array
from terrablink.change.change_dates import STILL
from terrablink.mapping.labelled_outlines import UNPAINTED, When
from terrablink.mapping.map_tiles import SURE, MapTile
from terrablink.mapping.training_samples import ANY_DATE, NO_GROUP
from terrablink.mapping.training_set import EpisodeLookup

ABSENT, FAINT, DISTINCT, STATED = range(4)
"""How far an episode's dates can be trusted. Those that are `STATED` are a cue's or a polygon's."""


class Episodes:
    """Each array is (layers, pixels), and is changed in place."""

    def __init__(self, group: Array, first: Array, last: Array, trust: Array, sureness: Array) -> None:
        """Each is (layers, rows, columns), but for `sureness`."""
        self._shape, self.sureness = sureness.shape, sureness.reshape(-1)
        self.group, self.first, self.last, self.trust = (
            one.reshape(len(one), -1) for one in (group, first, last, trust)
        )

    def planes(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], *self._shape)

    def paint_cues(self, groups: Array, when: When, timeline: EpisodeLookup) -> None:
        """A pixel's date is the cue's, or lies within the time for which the cue grew."""
        at = np.flatnonzero(groups != UNPAINTED)
        chosen = timeline.of_cue(when[:2], self.first[:, at], self.last[:, at])
        layer = self._paint(at, groups.ravel()[at], chosen, when)
        self.first[layer, at] = np.clip(self.first[layer, at], when.first, when.grew_until)

    def paint_forced(self, groups: Array, when: When) -> None:
        at = np.flatnonzero(groups != UNPAINTED)
        group, first, last = groups.ravel()[at], self.first[:, at], self.last[:, at]
        chosen = first <= when.until
        if when.on != ANY_DATE:
            chosen &= (first <= when.on) & (when.on <= last)
        out = group == NO_GROUP
        chosen |= (first == when.first) & ~out
        self.group[:, at[out]] *= ~chosen[:, out]
        self.sureness[at[out]] = SURE
        self._paint(at[~out], group[~out], chosen[:, ~out], when)

    def _paint(self, at: Array, group: Array, chosen: Array, when: When) -> Array:
        """On each pixel's chosen episode that is nearest in time, or else on its faint one, or else on a new one.

        Gives the layers of those.
        """
        trust = self.trust[:, at]
        chosen = chosen & (trust >= DISTINCT)
        if not (chosen | (trust <= FAINT)).any(axis=0).all():
            self._add_layer()
            return self._paint(at, group, np.vstack([chosen, np.zeros_like(chosen[:1])]), when)
        gap = abs(self.first[:, at].astype(int) - when.first)
        layer = np.select([chosen, trust == FAINT, trust == ABSENT], [gap, STILL, STILL + 1], STILL + 2).argmin(axis=0)
        undated = ~chosen.any(axis=0)
        self.first[layer[undated], at[undated]], self.last[layer[undated], at[undated]] = when.first, when.last
        self.group[layer, at], self.trust[layer, at], self.sureness[at] = group, STATED, SURE
        return layer

    def _add_layer(self) -> None:
        arrays = self.group, self.first, self.last, self.trust
        self.group, self.first, self.last, self.trust = (np.pad(one, [(0, 1), (0, 0)]) for one in arrays)

    def pin(self, at: Array, group: Array, first: Array, distinct: Array) -> None:
        """A taught pixel is what it was said to be, even where smoothing would outvote it."""
        trust, same_date = self.trust[:, at], self.first[:, at] == first
        gap = np.where(trust == ABSENT, STILL, abs(self.first[:, at].astype(int) - first))
        redated = ~same_date.any(axis=0) & (~distinct | (trust == STATED).any(axis=0))
        known = (same_date & (trust != ABSENT)).any(axis=0) | redated
        self.group[gap.argmin(axis=0)[known], at[known]] = group[known]
        self.sureness[at] = SURE
        for date in np.unique(first[~known]).tolist():
            new = ~known & (first == date) & (group != NO_GROUP)
            nothing_chosen = np.zeros((len(self.group), np.count_nonzero(new)), bool)
            self._paint(at[new], group[new], nothing_chosen, When(date, date, STILL))

    def piece(self, clear: Array) -> MapTile:
        if len(self.group) > 1:
            self._put_in_order()
        group, first, last, sureness = map(self.planes, (self.group, self.first, self.last, self.sureness))
        return MapTile(group, first, last, sureness, clear)

    def _put_in_order(self) -> None:
        """Only mapped episodes are left, one after another."""
        at = np.flatnonzero(self.group.any(axis=0))
        group, first, last, trust = (one[:, at] for one in (self.group, self.first, self.last, self.trust))
        for layer in group:  # what is faint is an echo of what is distinct
            outdone = ((group == layer) & (trust >= DISTINCT)).any(axis=0)
            group[(group == layer) & (trust == FAINT) & outdone] = NO_GROUP
        group, first, last = _in_time_order(group, first, last)
        _join_and_end(group, first, last)
        ordered = _in_time_order(group, first, last)
        self.group, self.first, self.last = (np.zeros((len(one), self.sureness.size), one.dtype) for one in ordered)
        self.group[:, at], self.first[:, at], self.last[:, at] = ordered


def _in_time_order(group: Array, first: Array, last: Array) -> list[Array]:
    count = max(int(np.count_nonzero(group, axis=0).max(initial=0)), 1)
    order = np.argsort(np.where(group != NO_GROUP, first, STILL), axis=0, kind="stable")[:count]
    return [np.take_along_axis(one, order, axis=0) for one in (group, first, last)]


def _join_and_end(group: Array, first: Array, last: Array) -> None:
    """One that begins while another of its group is there is a stage of that. Otherwise it ends what it outlasts."""
    for later in range(1, len(group)):
        for earlier in range(later):
            both = (group[earlier] != NO_GROUP) & (group[later] != NO_GROUP) & (first[later] - 1 <= last[earlier])
            stage = both & (group[earlier] == group[later])
            last[earlier, stage] = np.maximum(last[earlier], last[later])[stage]
            group[later, stage] = NO_GROUP
            ends = both & ~stage & (last[later] >= last[earlier])
            last[earlier, ends] = np.maximum(first[later] - 1, first[earlier])[ends]

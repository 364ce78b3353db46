"""One cue for each event of a series, though several pairs of dates may show it."""

from collections.abc import Sequence

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change import cue_evidence
from terrablink.change.cues import feature_spaces
from terrablink.change.cues.cue import GridCue, outlines_of, peaks_of
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.large.large_changes import EVEN_PROMINENCE
from terrablink.change.preparation import Dates
from terrablink.change.series.seasons import YEAR_DAYS, days_of
from terrablink.change.series.traces import WINDOW, dates_of

_ONE_STEP_DATES = WINDOW // 2
_OPPOSITE = -0.5  # the cosine between an arrival and its departure
_SAME_WAY = 0.7  # and between two stages of one thing
_ARRIVAL_SHARE = 0.4  # of the departure's score
_STAGE_SHARE = 0.15  # of the strongest stage's score
_TOUCHING_PX = 0.75
_NEAR_PX = 3
_MAX_PAUSE_DATES = 3  # between two stages
_CUES_AT_ONCE = 2048

Pairs = tuple[Array, Array]


def _may_be_stage(cue: GridCue) -> bool:
    """A seasonal cue holds a year's growth already."""
    return not (cue.seasonal or cue.suspected or cue.part or cue.lasted is False)


class _Series:
    """The cues as columns, and the links between them."""

    def __init__(self, cues: Sequence[GridCue], dates: Dates) -> None:
        self.before, self.after = dates_of(cues, dates)
        self.until = np.array([dates.index_of.get(cue.until, dates.index_of[cue.after]) for cue in cues])
        self.score, self._pair_score = np.array([(cue.score, cue.pair_score) for cue in cues]).T
        flags = [(bool(cue.suspected), bool(cue.large), cue.seasonal, bool(cue.lasted)) for cue in cues]
        self._suspected, self._large, self._seasonal, self._lasted = np.array(flags).T
        self._last = np.array([dates.index_of.get(cue.last, -1) for cue in cues])
        self._passed = np.array([cue.lasted is False for cue in cues])
        self._may_be_stage = np.array([_may_be_stage(cue) for cue in cues])
        days = days_of(dates)
        self._day = np.array([days.get(index, np.nan) for index in self.after.tolist()])
        self._direction = feature_spaces.directions(CueFeatures.unpacked(dates.layout, (cue.features for cue in cues)))
        self.outlines, self._peaks = outlines_of(cues), peaks_of(cues)
        self._tree = shapely.STRtree(self.outlines)

        self._same: list[list[int]] = [[] for _ in cues]
        self._next_stages: list[list[int]] = [[] for _ in cues]
        for start in range(0, len(cues), _CUES_AT_ONCE):
            at, near = self._nearby(np.arange(start, min(start + _CUES_AT_ONCE, len(cues))))
            _link(self._same, *self._showing_the_same(at, near))
            _link(self._next_stages, *self._following_on(at, near))

    def _nearby(self, some: Array) -> Pairs:
        """The pairs whose boxes nearly meet. Nothing suspected stands for ground."""
        boxes = shapely.bounds(self.outlines[some]) + _TOUCHING_PX * np.array([-1, -1, 1, 1])
        among_some, near = self._tree.query(shapely.box(*boxes.T))
        at = some[among_some]
        kept = (self._suspected[near] == self._suspected[at]) & (near != at)
        return at[kept], near[kept]

    def _showing_the_same(self, at: Array, near: Array) -> Pairs:
        """The pairs that lie at one place and show one thing. Geometry is slow, so it is asked last."""
        seasonal = self._seasonal[near] | self._seasonal[at]
        same_way = np.einsum("pc,pc->p", self._direction[near], self._direction[at]) > 0
        both_lasted = self._lasted[near] & self._lasted[at]
        adjoining = (self.before[near] <= self.until[at]) & (self.until[near] >= self.before[at])
        # What lasted is no return; and two changes that each lasted, in opposite directions, are two events.
        in_a_row = adjoining & (same_way | ~both_lasted) & (self.after[near] != self.after[at])
        one_step = both_lasted & same_way & (abs(self.after[near] - self.after[at]) <= _ONE_STEP_DATES)
        one_step &= self.after[near] != self.after[at]
        # Each season of the following year shows it anew.
        one_year = seasonal & same_way & (abs(self._day[near] - self._day[at]) <= YEAR_DAYS)
        came_and_went = ~(same_way | seasonal) & (self._ends(at, near) | self._ends(near, at))
        kept = (in_a_row | one_step | one_year | came_and_went) & (self._large[near] == self._large[at])
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[at], self._peaks[near], _TOUCHING_PX)
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[near], self._peaks[at], _NEAR_PX)
        return at[kept], near[kept]

    def _ends(self, departure: Array | int, arrival: Array | int) -> Array:
        """Whether one comes just as the other goes, and either did not last."""
        return (self._last[arrival] == self.before[departure]) & (self._passed[arrival] | self._passed[departure])

    def _following_on(self, at: Array, near: Array) -> Pairs:
        """The pairs that touch, of which one came soon after the other."""
        pause = np.maximum(self.before[near] - self.until[at], self.before[at] - self.until[near])
        kept = (pause <= _MAX_PAUSE_DATES) & (self.after[near] != self.after[at])
        kept &= self._may_be_stage[at] & self._may_be_stage[near]
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[at], self.outlines[near], _TOUCHING_PX)
        return at[kept], near[kept]

    def same_event(self, stages: list[int], free: Array) -> list[int]:
        """The `free` cues of other pairs of dates that show the same as any of these."""
        return [other for stage in stages for other in self._same[stage] if free[other]]

    def representative(self, at: int, others: list[int]) -> int:
        """The strongest cue, unless that is something going away again: then its arrival."""
        passing = [other for other in others if not self._lasted[at] or self._ends(at, other)]
        arrivals = [other for other in passing if self._is_arrival(other, at)]
        return max(arrivals, key=self.score.__getitem__, default=at)

    def _is_arrival(self, other: int, departure: int) -> bool:
        return bool(
            self.after[other] < self.after[departure]
            and self._pair_score[other] > _ARRIVAL_SHARE * self._pair_score[departure]
            and self._direction[other] @ self._direction[departure] < _OPPOSITE
        )

    def stages(self, at: int, free: Array) -> list[int]:
        """This cue, and the `free` ones by which it grew."""
        stages = [at]
        for stage in stages:
            near = (other for other in self._next_stages[stage] if free[other] and other not in stages)
            stages += [other for other in near if self._is_stage(other, at)]
        return stages

    def _is_stage(self, other: int, strongest: int) -> bool:
        strong = self.score[other] >= _STAGE_SHARE * self.score[strongest]
        return bool(strong and self._direction[other] @ self._direction[strongest] > _SAME_WAY)


def _link(links: list[list[int]], at: Array, near: Array) -> None:
    for one, other in zip(at.tolist(), near.tolist(), strict=True):
        links[one].append(other)


def one_per_event(cues: Sequence[GridCue], dates: Dates) -> list[GridCue]:
    """Join the stages of what grew, and drop what another cue at the same place already stands for.

    That is the return after a passing change, the same change seen in another season, and the part that
    cloud hid until a later date.
    """
    if len(dates) < 3 or not cues:
        return list(cues)
    series, free, kept, grown = _Series(cues, dates), np.ones(len(cues), bool), [], []
    for at in np.lexsort((-series.score, [cue.part for cue in cues])).tolist():
        if not free[at]:
            continue
        stages = series.stages(at, free)
        others = series.same_event(stages, free)
        for taken in (*stages, *others):
            free[taken] = False
        if len(stages) > 1:
            grown.append(_whole(cues[at], series, stages, dates))
        else:
            kept.append(cues[series.representative(at, others)])
    cue_evidence.cut_chips_again(dates, [cue for cue in grown if not cue.seasonal])
    cue_evidence.frame_wide_cues(dates, grown)
    return _parts_freed(kept + grown, dates)


def _parts_freed(cues: list[GridCue], dates: Dates) -> list[GridCue]:
    """A cue stays a part only while a stronger one of its time touches it. Many were parts of passing snow or haze."""
    parts = [cue for cue in cues if cue.part]
    wholes = [cue for cue in cues if not cue.part]
    if parts and wholes:
        at, whole = shapely.STRtree(outlines_of(wholes)).query(outlines_of(parts), "dwithin", distance=_TOUCHING_PX)
        held = {
            one
            for one, other in zip(at.tolist(), whole.tolist(), strict=True)
            if _holds(wholes[other], parts[one], dates)
        }
        for number, cue in enumerate(parts):
            cue.part = number in held
    return cues


def _holds(whole: GridCue, part: GridCue, dates: Dates) -> bool:
    order = dates.index_of
    at_its_time = order[whole.before] < order[part.after] <= order[whole.until or whole.after]
    leads = whole.large is not None and whole.large.prominence * whole.weight >= EVEN_PROMINENCE
    return at_its_time and (leads or (not whole.large and whole.score >= part.score and not whole.seasonal))


def _whole(strongest: GridCue, series: _Series, stages: list[int], dates: Dates) -> GridCue:
    """It is dated by its first stage."""
    first = min(stages, key=lambda stage: series.after[stage])
    before, after, until = int(series.before[first]), int(series.after[first]), int(series.until[stages].max())
    outline = shapely.union_all(series.outlines[stages])
    ids = [dates.acquisitions[index].acquisition.id for index in (before, after, until)]
    return replace(strongest, before=ids[0], after=ids[1], until=ids[2], outline=outline.wkb)

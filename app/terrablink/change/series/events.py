"""One cue for each event of a series, though several pairs of dates may show it.

A ship's or a flood's arrival and departure are one cue, dated to the arrival. A building site that grows is one cue,
dated to its first *stage* and outlined around all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change import cue_evidence
from terrablink.change.cues import feature_spaces
from terrablink.change.cues.cue import GridCue, make_peak_points, parse_outlines
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.large.large_changes import LEADING_PROMINENCE
from terrablink.change.preparation import Dates
from terrablink.change.series.dating import day_numbers
from terrablink.change.series.traces import WINDOW, dates_of
from terrablink.imagery.clear_dates import YEAR_DAYS

_CUES_AT_ONCE = 2048


@dataclass(frozen=True)
class EventParams:
    touching_px: float = 0.75
    near_px: float = 3
    one_step_dates: int = WINDOW // 2
    """Two lasting changes in one direction, within so many dates, are one."""
    opposite_cosine: float = -0.5
    """Between an arrival and its departure."""
    arrival_share: float = 0.4
    """Of the departure's score."""
    same_way_cosine: float = 0.7
    """Between two stages of one thing."""
    stage_share: float = 0.15
    """Of the strongest stage's score."""
    max_pause_dates: int = 3
    """Between two stages."""


PARAMS = EventParams()

Pairs = tuple[Array, Array]
"""The positions of one cue and of the other."""


def _may_be_stage(cue: GridCue) -> bool:
    """A seasonal cue holds a year's growth already."""
    return not (cue.seasonal or cue.suspected or cue.part or cue.lasted is False)


class _CueLinks:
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
        self._day = day_numbers(dates.reader.times)[self.after]
        self._direction = feature_spaces.measure_directions(
            CueFeatures.unpack(dates.layout, (cue.features for cue in cues))
        )
        self.outlines, self._peaks = parse_outlines(cues), make_peak_points(cues)
        self._tree = shapely.STRtree(self.outlines)

        self._same: list[list[int]] = [[] for _ in cues]
        self._next_stages: list[list[int]] = [[] for _ in cues]
        for start in range(0, len(cues), _CUES_AT_ONCE):
            at, near = self._find_nearby(np.arange(start, min(start + _CUES_AT_ONCE, len(cues))))
            _link(self._same, *self._find_duplicates(at, near))
            _link(self._next_stages, *self._find_next_stages(at, near))

    def _find_nearby(self, some: Array) -> Pairs:
        """The pairs whose boxes nearly meet. Nothing suspected stands for ground."""
        boxes = shapely.bounds(self.outlines[some]) + PARAMS.touching_px * np.array([-1, -1, 1, 1])
        among_some, near = self._tree.query(shapely.box(*boxes.T))
        at = some[among_some]
        kept = (self._suspected[near] == self._suspected[at]) & (near != at)
        return at[kept], near[kept]

    def _find_duplicates(self, at: Array, near: Array) -> Pairs:
        """The pairs that lie at one place and show one thing. Geometry is slow, so it is asked last."""
        seasonal = self._seasonal[near] | self._seasonal[at]
        same_way = np.einsum("pc,pc->p", self._direction[near], self._direction[at]) > 0
        both_lasted = self._lasted[near] & self._lasted[at]
        adjoining = (self.before[near] <= self.until[at]) & (self.until[near] >= self.before[at])
        # What lasted is no return; and two changes that each lasted, in opposite directions, are two events.
        in_a_row = adjoining & (same_way | ~both_lasted) & (self.after[near] != self.after[at])
        one_step = both_lasted & same_way & (abs(self.after[near] - self.after[at]) <= PARAMS.one_step_dates)
        one_step &= self.after[near] != self.after[at]
        # Each season of the following year shows it anew.
        one_year = seasonal & same_way & (abs(self._day[near] - self._day[at]) <= YEAR_DAYS)
        came_and_went = ~(same_way | seasonal) & (self._ends(at, near) | self._ends(near, at))
        kept = (in_a_row | one_step | one_year | came_and_went) & (self._large[near] == self._large[at])
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[at], self._peaks[near], PARAMS.touching_px)
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[near], self._peaks[at], PARAMS.near_px)
        return at[kept], near[kept]

    def _ends(self, departure: Array | int, arrival: Array | int) -> Array:
        """Whether one comes just as the other goes, and either did not last."""
        return (self._last[arrival] == self.before[departure]) & (self._passed[arrival] | self._passed[departure])

    def _find_next_stages(self, at: Array, near: Array) -> Pairs:
        """The pairs that touch, of which one came soon after the other."""
        pause = np.maximum(self.before[near] - self.until[at], self.before[at] - self.until[near])
        kept = (pause <= PARAMS.max_pause_dates) & (self.after[near] != self.after[at])
        kept &= self._may_be_stage[at] & self._may_be_stage[near]
        at, near = at[kept], near[kept]
        kept = shapely.dwithin(self.outlines[at], self.outlines[near], PARAMS.touching_px)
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
            and self._pair_score[other] > PARAMS.arrival_share * self._pair_score[departure]
            and self._direction[other] @ self._direction[departure] < PARAMS.opposite_cosine
        )

    def stages(self, at: int, free: Array) -> list[int]:
        """This cue, and the `free` ones by which it grew."""
        stages = [at]
        for stage in stages:
            near = (other for other in self._next_stages[stage] if free[other] and other not in stages)
            stages += [other for other in near if self._is_stage(other, at)]
        return stages

    def _is_stage(self, other: int, strongest: int) -> bool:
        strong = self.score[other] >= PARAMS.stage_share * self.score[strongest]
        return bool(strong and self._direction[other] @ self._direction[strongest] > PARAMS.same_way_cosine)


def _link(links: list[list[int]], at: Array, near: Array) -> None:
    for one, other in zip(at.tolist(), near.tolist(), strict=True):
        links[one].append(other)


def merge_events(dates: Dates, cues: Sequence[GridCue]) -> list[GridCue]:
    """Join the stages of what grew, and drop what another cue at the same place already stands for.

    That is the return after a passing change, the same change seen in another season, and the part that
    cloud hid until a later date.
    """
    if len(dates) < 3 or not cues:
        return list(cues)
    links, free, kept, grown = _CueLinks(cues, dates), np.ones(len(cues), bool), [], []
    for at in np.lexsort((-links.score, [cue.part for cue in cues])).tolist():
        if not free[at]:
            continue
        stages = links.stages(at, free)
        others = links.same_event(stages, free)
        for taken in (*stages, *others):
            free[taken] = False
        if len(stages) > 1:
            grown.append(_join_stages(cues[at], links, stages, dates))
        else:
            kept.append(cues[links.representative(at, others)])
    cue_evidence.recut_chips(dates, grown)
    return _free_parts(kept + grown, dates)


def _free_parts(cues: list[GridCue], dates: Dates) -> list[GridCue]:
    """A cue stays a part only while a stronger one of its time touches it. Many were parts of passing snow or haze."""
    parts = [cue for cue in cues if cue.part]
    wholes = [cue for cue in cues if not cue.part]
    if parts and wholes:
        at, whole = shapely.STRtree(parse_outlines(wholes)).query(
            parse_outlines(parts), "dwithin", distance=PARAMS.touching_px
        )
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
    leads = whole.large is not None and whole.large.prominence * whole.weight >= LEADING_PROMINENCE
    return at_its_time and (leads or (not whole.large and whole.score >= part.score and not whole.seasonal))


def _join_stages(strongest: GridCue, links: _CueLinks, stages: list[int], dates: Dates) -> GridCue:
    """It is dated by its first stage."""
    first = min(stages, key=lambda stage: links.after[stage])
    before, after, until = int(links.before[first]), int(links.after[first]), int(links.until[stages].max())
    outline = shapely.union_all(links.outlines[stages])
    ids = [dates.ids[index] for index in (before, after, until)]
    return replace(strongest, before=ids[0], after=ids[1], until=ids[2], outline=outline.wkb)

"""Finding the episodes of each cell in a series: what it changed from and to, and its first and last date.

Each date is compared with a running mean of the earlier ones, which starts anew at each large step. In a long series
the mean of the year from each date is also compared with that of the year before, so that seasons cancel.

A change that stands far out from the scene's noise is a *distinct* episode, and a lesser one is *faint*. A cell with
neither has its strongest change as a faint one, since the analyst may teach a change that no threshold would find.
The classifier decides which group an episode is in, if any.

A `series` is (dates, planes, cells) of normalised values, with NaN where a date is masked. `shape` is the rows and
columns of its cells.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.series import dating
from terrablink.change.series.dating import STILL, YEAR_DAYS
from terrablink.imagery.filters import blur, median_through_time

_TINY = np.float32(1e-9)


@dataclass(frozen=True)
class EpisodeParams:
    """Chosen on one forest and one burn. Thresholds are multiples of the median difference on unchanged ground."""

    distinct_step: float = 5.0
    """From one date to the next."""
    distinct_year: float = 3.0
    """From one year's mean to the next."""
    faint: float = 1.8
    """What the strongest of many comparisons reaches on ground that never changed."""
    pooled_share: float = 0.5
    """The share of a threshold that the cell's neighbourhood must reach too."""
    pooling_sigma_cells: float = 1.25
    """So that neighbours agree on a date."""
    own_presence: float = 0.3
    """A cell's own weight in dating, beside its neighbours'. It leaves a sharp corner its own date."""
    memory: float = 0.5
    """The share of earlier dates in the running mean."""
    return_share: float = 0.4
    """Ground that lands within this share of a step from its former state has returned to it."""
    return_weight: float = 0.25
    step_weight: float = 0.1
    """In a long series, where a step from one date to the next is mostly weather or season."""
    min_noise: float = 0.5
    """As a share of the median step's, so that a repeated image does not win everywhere."""
    full_weight_percent: float = 35
    """So many of the dates, the most typical ones, count in full in a year's mean."""
    min_date_weight: float = 1e-3


PARAMS = EpisodeParams()


class EpisodeLayer(NamedTuple):
    """One episode of each cell. `before` and `after` are (planes, rows, columns), and the rest (rows, columns)."""

    before: Array
    after: Array
    seen: Array
    """Whether the cell was clear on two dates."""
    first: Array
    last: Array
    """The numbers of the first and last dates that show `after`. The last may be `STILL`."""
    strength: Array
    distinct: Array
    """Whether it stands out from the noise, so that its dates can be trusted."""
    sudden: Array
    """Whether it is a step onto one date of a series, and not a change between two years."""
    own: Array
    """A cell with fewer episodes repeats its last one, as its neighbours' surroundings. That is not its own."""

    @classmethod
    def from_pair(cls, before: Array, after: Array, seen: Array) -> "EpisodeLayer":
        constants = np.int16(1), np.int16(STILL), np.float32(1), np.True_, np.False_
        first, last, strength, distinct, sudden = (np.broadcast_to(value, seen.shape) for value in constants)
        return cls(before, after, seen, first, last, strength, distinct, sudden, own=seen)

    @classmethod
    def empty(cls, planes: int, shape: tuple[int, ...]) -> "EpisodeLayer":
        before, after = np.zeros((2, planes, *shape), np.float32)
        return cls.from_pair(before, after, np.zeros(shape, bool))._replace(distinct=np.zeros(shape, bool))


class _ChangeTable(NamedTuple):
    """Candidate episodes as columns. `before` and `after` are (planes, changes)."""

    cell: Array
    first: Array
    before: Array
    after: Array
    strength: Array
    distinct: Array
    yearly: Array
    """Whether it is between the means of two years, and not a step onto one date."""

    @classmethod
    def of_every_cell(
        cls, first: int, before: Array, after: Array, strength: Array, distinct: Array, *, yearly: bool
    ) -> "_ChangeTable":
        count = len(strength)
        firsts = np.full(count, first, np.int16)
        return cls(np.arange(count), firsts, before, after, strength, distinct, np.full(count, yearly))

    @classmethod
    def concatenate(cls, parts: Sequence["_ChangeTable"]) -> "_ChangeTable":
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    def take(self, which: Array) -> "_ChangeTable":
        return _ChangeTable(*(column[..., which] for column in self))


class _StrongestChange:
    """The strongest change of each cell so far. A strength of -1 means none."""

    def __init__(self, planes: int, cells: int) -> None:
        before, after = np.zeros((2, planes, cells), np.float32)
        strength = np.full(cells, -1, np.float32)
        self.table = _ChangeTable.of_every_cell(1, before, after, strength, np.zeros(cells, bool), yearly=False)

    def offer(self, of_every_cell: _ChangeTable, where: Array) -> None:
        stronger = where & (of_every_cell.strength > self.table.strength)
        for kept, offered in zip(self.table[1:], of_every_cell[1:], strict=True):
            np.copyto(kept, offered, where=stronger)

    def pop(self, where: Array) -> _ChangeTable:
        taken = self.table.take(where & (self.table.strength >= 0))
        self.table.strength[where] = -1
        return taken


class EpisodeFinder:
    """Fitted to a sample of one series, which tells how much each comparison differs on unchanged ground."""

    def __init__(self, times: Sequence[datetime | None], sample: Array) -> None:
        days = dating.long_series_days(times)
        self.is_long = days is not None
        self._step_noise = _measure_step_noise(sample)
        if days is not None:
            self._days = days
            self._date_weights = _weigh_dates(sample, self._days)
            by_year = [_positive_median(strength) for *_, strength in self._compare_years(sample)]
            self._year_noise = _positive_median(np.array(by_year))

    def find(self, dates: Array) -> list[EpisodeLayer]:
        """From (dates, planes, rows, columns): every cell's first episode, then the second ones, and so on."""
        shape, series = dates.shape[2:], dates.reshape(*dates.shape[:2], -1)
        faint = _StrongestChange(*series.shape[1:])
        candidates = self._find_steps(series, shape, faint)
        if self.is_long:
            candidates.append(self._find_yearly_changes(series, shape, faint))
        notable, notable_last = self._redate(series, shape, _ChangeTable.concatenate(candidates))

        unexplained = np.ones(series.shape[2], bool)
        unexplained[notable.cell[notable.yearly] if self.is_long else notable.cell] = False
        others = faint.pop(unexplained)
        others.strength[others.strength < PARAMS.faint] = 0
        others_last = self._date_changes(series, shape, others).last

        both = _ChangeTable.concatenate([notable, others])
        episodes, last = self._keep_one_per_date(both, np.r_[notable_last, others_last])
        return _arrange_in_layers(episodes, last, shape)

    def _find_steps(self, series: Array, shape: tuple[int, ...], faint: _StrongestChange) -> list[_ChangeTable]:
        """Return the distinct steps, and offer the others to `faint`.

        `state` is the running mean since a cell's last distinct step, and `former` its state before that step. A step
        back to what the ground has mostly been ends an episode, and begins none.
        """
        steps = []
        state, former = series[0].copy(), np.full(series.shape[1:], np.nan, np.float32)
        state_dates, former_dates = _is_clear(state).astype(np.int16), np.zeros(series.shape[2], np.int16)
        weight = np.float32(PARAMS.step_weight if self.is_long else 1)
        for first, (date, noise) in enumerate(zip(series[1:], self._step_noise, strict=True), 1):
            following = series[min(first + 1, len(series) - 1)]
            size = _distance(state, date)
            lasting_size = _distance(state, np.where(_is_clear(following), following, date))
            pooled = _pool(size + np.minimum(size, lasting_size), shape) / (2 * noise)
            distinct = (size > PARAMS.distinct_step * noise) & (pooled > PARAMS.pooled_share * PARAMS.distinct_step / 2)
            of_every_cell = _ChangeTable.of_every_cell(first, state, date, pooled * weight, distinct, yearly=False)
            faint.offer(of_every_cell, ~distinct & _is_clear(state) & _is_clear(date))

            at = np.flatnonzero(distinct)
            from_former = np.where(_is_clear(former[:, at]), _distance(former[:, at], date[:, at]), np.inf)
            returns = from_former < PARAMS.return_share * size[at]
            # A state that held for one date only may be cloud that no mask caught, so the step is from the former.
            was_transient = (state_dates[at] == 1) & (from_former < size[at]) & ~returns
            step = of_every_cell.take(at)
            np.copyto(step.before, former[:, at], where=was_transient)
            step.strength[returns] *= PARAMS.return_weight
            steps.append(step.take(~returns | (former_dates[at] <= state_dates[at])))

            left = at[~was_transient]
            former[:, left] = state[:, left]
            former_dates[left], state_dates[at] = state_dates[left], former_dates[at] * returns
            state = _update_running_mean(state, date)
            state[:, at] = date[:, at]
            state_dates += _is_clear(date)
        return steps

    def _find_yearly_changes(self, series: Array, shape: tuple[int, ...], faint: _StrongestChange) -> _ChangeTable:
        """Return the changes between years that exceed the noise, and offer the others to `faint`.

        Of several within a year of each other, the strongest is kept.
        """
        peaks, peak = [], _StrongestChange(*series.shape[1:])
        for first, before, after, strength in self._compare_years(series):
            own, pooled = strength / self._year_noise, _pool(strength, shape) / self._year_noise
            distinct = (own > PARAMS.distinct_year) & (pooled > PARAMS.pooled_share * PARAMS.distinct_year)
            of_every_cell = _ChangeTable.of_every_cell(first, before, after, pooled, distinct, yearly=True)
            compared = _is_clear(before) & _is_clear(series[first])
            notable = distinct | (pooled > PARAMS.faint)
            peaks.append(peak.pop(self._days[first] - self._days[peak.table.first] > YEAR_DAYS))
            peak.offer(of_every_cell, compared & notable)
            faint.offer(of_every_cell, compared & ~notable)
        yearly = _ChangeTable.concatenate([*peaks, peak.pop(np.ones(series.shape[2], bool))])
        _weaken_regrowth(yearly, series.shape[2])
        return yearly

    def _compare_years(self, series: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """Each date, the means of the years before it and from it on, and their difference over its standard error."""
        earlier, later = _SlidingMean(series, self._date_weights), _SlidingMean(series, self._date_weights)
        for first in range(1, len(series)):
            reach = self._days[first - 1] - YEAR_DAYS, self._days[first] + YEAR_DAYS
            start, stop = np.searchsorted(self._days, reach).tolist()
            before, before_weight = earlier.slide_to(start, first)
            after, after_weight = later.slide_to(first, stop)
            precision = before_weight * after_weight / (before_weight + after_weight + _TINY)
            yield first, before, after, _distance(before, after) * np.sqrt(precision, dtype=np.float32)

    def _redate(self, series: Array, shape: tuple[int, ...], changes: _ChangeTable) -> tuple[_ChangeTable, Array]:
        """With their true first dates, and their last. What was there from the first clear date on is no change."""
        first, last = self._date_changes(series, shape, changes)
        first_clear = _is_clear(series.swapaxes(0, 1)).argmax(axis=0)
        began = first > first_clear[changes.cell]
        return changes._replace(first=first).take(began), last[began]

    def _date_changes(self, series: Array, shape: tuple[int, ...], changes: _ChangeTable) -> dating.Span:
        """Date them as cues are dated, in batches that have one kind of change, and at most one of each cell."""
        span = dating.Span(*np.zeros((2, len(changes.cell)), np.int16))
        batch_of = 2 * _rank_within(2 * changes.cell + changes.yearly, changes.first) + changes.yearly
        timing = (self._days, self._date_weights) if self.is_long else ()
        for number in np.unique(batch_of).tolist():
            chosen = np.flatnonzero(batch_of == number)
            batch = changes.take(chosen)
            presence, latest = _measure_presence(series, batch), batch.first
            if batch.yearly[0]:
                latest = np.searchsorted(self._days, self._days[batch.first] + YEAR_DAYS) - 1
                _pool_presence(presence, batch.cell, shape)
            span.first[chosen], span.last[chosen] = dating.date_changes(presence, batch.first, latest, *timing)
        return span

    def _keep_one_per_date(self, changes: _ChangeTable, last: Array) -> tuple[_ChangeTable, Array]:
        """Of a cell's changes with one first date. Yearly means describe best what lasts, and a step what passes."""
        last = np.where(last < changes.first, STILL, last)
        merit = changes.distinct.astype(int)
        if self.is_long:
            last_day = np.append(self._days, np.inf)[np.minimum(last, len(self._days))]
            lasts = last_day - self._days[changes.first] >= YEAR_DAYS
            merit *= 1 + (changes.yearly == lasts)
        order = np.lexsort((-changes.strength, -merit, changes.first, changes.cell))
        starts = np.flatnonzero(np.diff(changes.cell[order], prepend=-1) | np.diff(changes.first[order], prepend=-1))
        kept = changes.take(order[starts])
        strength = np.maximum.reduceat(changes.strength[order], starts) if len(starts) else kept.strength
        return kept._replace(strength=strength), last[order[starts]]


def _weaken_regrowth(yearly: _ChangeTable, cell_count: int) -> None:
    """In place. A change that leads back towards what the ground first was counts for less."""
    earliest = yearly.take(_rank_within(yearly.cell, yearly.first) == 0)
    origin = np.empty((len(yearly.before), cell_count), np.float32)
    origin[:, earliest.cell] = earliest.before
    origin = origin[:, yearly.cell]
    yearly.strength[_distance(origin, yearly.after) < _distance(origin, yearly.before)] *= PARAMS.return_weight


def _measure_presence(series: Array, changes: _ChangeTable) -> Array:
    """(dates, changes): how far each date lies on the way from a change's before, at 0, to its after, at 1."""
    jump = changes.after - changes.before
    direction = jump / (np.einsum("pc,pc->c", jump, jump) + _TINY)
    return np.stack([np.einsum("pc,pc->c", date[:, changes.cell] - changes.before, direction) for date in series])


def _pool_presence(presence: Array, cells: Array, shape: tuple[int, ...]) -> None:
    """In place. One cell alone shows a yearly change too dimly to date it."""
    sums, weights = np.zeros((2, np.prod(shape)), np.float32)
    for own in presence:
        clear = ~np.isnan(own)
        np.clip(own, 0, 1, out=own)
        sums[cells], weights[cells] = np.nan_to_num(own), clear
        around = _pool(sums, shape)[cells[clear]] / _pool(weights, shape)[cells[clear]]
        own[clear] = PARAMS.own_presence * own[clear] + (1 - PARAMS.own_presence) * around


def _arrange_in_layers(episodes: _ChangeTable, last: Array, shape: tuple[int, ...]) -> list[EpisodeLayer]:
    """A cell's episodes go in time order, distinct steps last, so that neighbours mostly have like ones together."""
    is_distinct_step = episodes.distinct & ~episodes.yearly
    layer_of = _rank_within(episodes.cell, episodes.first.astype(int) + STILL * is_distinct_step)
    layers, layer = [], EpisodeLayer.empty(len(episodes.before), shape)
    for number in range(layer_of.max(initial=0) + 1):
        chosen = np.flatnonzero(layer_of == number)
        chosen = chosen[np.argsort(episodes.cell[chosen])]
        new, own = episodes.take(chosen), np.zeros(shape, bool)
        own.flat[new.cell] = True
        layer = EpisodeLayer(*(plane.copy() for plane in layer))._replace(own=own)
        layer.before[:, own], layer.after[:, own] = new.before, new.after
        layer.first[own], layer.last[own] = new.first, last[chosen]
        layer.strength[own], layer.distinct[own] = new.strength, new.distinct
        layer.seen[own], layer.sudden[own] = True, ~new.yearly
        layers.append(layer)
    return layers


class _SlidingMean:
    """The weighted mean of a window of dates that only moves forward."""

    def __init__(self, series: Array, weights: Array) -> None:
        self._series, self._date_weights = series, weights
        self._start = self._stop = 0
        self._sum, self._weight = np.zeros(series.shape[1:]), np.zeros(series.shape[2:])

    def slide_to(self, start: int, stop: int) -> tuple[Array, Array]:
        """Return the mean, which is NaN where no date is clear, and its weight."""
        for date in range(self._stop, stop):
            self._add(date, self._date_weights[date])
        for date in range(self._start, start):
            self._add(date, -self._date_weights[date])
        self._start, self._stop = start, stop
        seen = self._weight > PARAMS.min_date_weight / 2
        return (self._sum / np.where(seen, self._weight, np.nan)).astype(np.float32), self._weight * seen

    def _add(self, date: int, weight: float) -> None:
        clear = _is_clear(self._series[date])
        np.add(self._sum, weight * self._series[date], out=self._sum, where=clear)
        self._weight += weight * clear


def _measure_step_noise(series: Array) -> Array:
    """For each date but the first, its median distance from the running mean of those before it."""
    state, distances = series[0], []
    for date in series[1:]:
        distances.append(_positive_median(_distance(state, date)))
        state = _update_running_mean(state, date)
    noise = np.array(distances)
    return np.maximum(noise, PARAMS.min_noise * _positive_median(noise)).astype(np.float32)


def _weigh_dates(series: Array, days: Array) -> Array:
    """Each date's weight, up to 1. It falls steeply for one unlike its year: with snow, haze or a low sun."""
    errors = np.full(len(days), np.nan)
    for date, day in enumerate(days):
        others = (abs(days - day) < YEAR_DAYS) & (np.arange(len(days)) != date)
        if others.any():
            distances = _distance(series[date], median_through_time(series[others]))
            errors[date] = np.mean(distances[distances > 0] ** 2) if distances.any() else np.nan
    if np.isnan(errors).all():
        return np.ones(len(days))
    typical, median = np.nanpercentile(errors, [PARAMS.full_weight_percent, 50])
    return np.clip((typical / np.nan_to_num(errors, nan=median)) ** 2, PARAMS.min_date_weight, 1)


def _update_running_mean(state: Array, date: Array) -> Array:
    """Where only one of the two is clear, it is that one."""
    blended = PARAMS.memory * state + (1 - PARAMS.memory) * date
    return np.where(_is_clear(blended), blended, np.fmax(state, date))


def _rank_within(owner: Array, key: Array) -> Array:
    """The place of each item among those of its owner, by its key."""
    order, ranks = np.lexsort((key, owner)), np.empty(len(owner), int)
    ranks[order] = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
    return ranks


def _pool(by_cell: Array, shape: tuple[int, ...]) -> Array:
    return blur(by_cell.reshape(shape), PARAMS.pooling_sigma_cells).ravel()


def _positive_median(distances: Array) -> float:
    """A distance of 0 was not measured."""
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _is_clear(planes: Array) -> Array:
    return ~np.isnan(planes[0])


def _distance(before: Array, after: Array) -> Array:
    """Over the planes. 0 where either is masked."""
    difference = after - before
    return np.fmax(np.sqrt(np.einsum("p...,p...->...", difference, difference)), np.float32(0))

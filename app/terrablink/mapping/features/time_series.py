"""Finding the episodes of each cell in many dates: what it changed from and to, and its first and last date.

Any change that stands out from the scene's noise is an episode: a distinct one if it does so by far, and else a faint
one. A cell with none has its strongest change as a faint one, since the analyst may teach a change that no threshold
would find. Which group an episode is in, if any, is for the learner to say.

Arrays of tones are (dates, planes, rows, columns), or (dates, planes, cells), with NaN where a date is not clear.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change import change_dates
from terrablink.change.change_dates import STILL, YEAR_DAYS
from terrablink.imagery.filters import blur
from terrablink.mapping.features.cells import Change

_DISTINCT_STEP, _DISTINCT_YEAR = 5.0, 3.0  # times the usual difference between two dates, and between two years
_STRONGEST_NOISE = 1.8  # what the strongest of many comparisons reaches on ground that never changed
_POOLED_SHARE = 0.5  # of those, which the cell's neighbourhood must reach too
_MEMORY = 0.5  # the share of earlier dates in the running picture of the ground
_RETURN_SHARE = 0.4  # of a step: ground that lands this near to what it was before has returned to it
_RETURN_WEIGHT = 0.25
_STEP_WEIGHT = 0.1  # beside years, since a step from one date to the next is mostly weather or season
_POOLING_SIGMA = 1.25  # in cells, so that neighbours agree on a date
_OWN_PRESENCE = 0.3  # beside its neighbours', which leaves a sharp corner its own date
_MIN_NOISE = 0.5  # of the usual step's, so that a repeated image does not win everywhere
_TRUSTED_PERCENT = 35  # of the dates, the most typical ones, count in full
_MIN_TRUST = 1e-3
_MAX_SAMPLES = 3000
_TINY = np.float32(1e-9)


class _Found(NamedTuple):
    """Changes as columns. `before` and `after` are (planes, changes)."""

    cell: Array
    first: Array
    before: Array
    after: Array
    strength: Array
    distinct: Array
    yearly: Array
    """Whether it is between the means of two years, and not a step onto one date."""

    def take(self, which: Array) -> "_Found":
        return _Found(*(column[..., which] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["_Found"]) -> "_Found":
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))


class _Strongest:
    """The strongest change of each cell so far."""

    def __init__(self, planes: int, cells: int) -> None:
        before, after = np.zeros((2, planes, cells), np.float32)
        distinct, yearly = np.zeros((2, cells), bool)
        strength = np.full(cells, -1, np.float32)
        self.found = _Found(np.arange(cells), np.ones(cells, np.int16), before, after, strength, distinct, yearly)

    def offer(self, change: _Found, where: Array) -> None:
        """`change` is of every cell."""
        better = where & (change.strength > self.found.strength)
        for kept, offered in zip(self.found[1:], change[1:], strict=True):
            np.copyto(kept, offered, where=better)

    def take(self, where: Array) -> _Found:
        """Those that there are, which are then forgotten."""
        taken = self.found.take(where & (self.found.strength >= 0))
        self.found.strength[where] = -1
        return taken


class Series:
    """Each date is compared with those before it. In a long series, so is the year from it with the year before."""

    def __init__(self, times: Sequence[datetime | None], tones: Array) -> None:
        """`tones` are a sample. They tell how much each comparison differs on unchanged ground."""
        self.long = change_dates.is_long(times)
        self._days = np.array([time.toordinal() for time in times if time])
        noise = np.array([_usual(_distance(ground, date)) for ground, date in _running_ground(tones)])
        self._step_noise = np.maximum(noise, _MIN_NOISE * _usual(noise)).astype(np.float32)
        if self.long:
            self._trust = _trust(tones, self._days)
            self._year_noise = _usual(np.array([_usual(strength) for *_, strength in self._years(tones)]))

    def episodes(self, tones: Array) -> list[Change]:
        """Every cell's first episode, then the second of those that have one, and so on."""
        shape, flat = tones.shape[2:], tones.reshape(*tones.shape[:2], -1)
        found, faint = self._steps(flat, shape)
        if self.long:
            found += self._yearly(flat, shape, faint)
        notable, last = self._dated(flat, _Found.joined(found), shape)
        unexplained = np.ones(flat.shape[2], bool)
        unexplained[notable.cell[notable.yearly] if self.long else notable.cell] = False
        others = faint.take(unexplained)
        others.strength[others.strength < _STRONGEST_NOISE] = 0
        both = _Found.joined([notable, others])
        return _layers(*self._one_of_each_date(both, np.r_[last, self._span(flat, others, shape).last]), shape)

    def _steps(self, tones: Array, shape: tuple[int, ...]) -> tuple[list[_Found], _Strongest]:
        """The distinct steps, and the strongest of the others. The picture of the ground starts anew at each.

        A step back to what the ground has mostly been ends an episode, and begins none.
        """
        cells, found, faint = np.arange(tones.shape[2]), [], _Strongest(*tones.shape[1:])
        ground, former = tones[0].copy(), np.full(tones.shape[1:], np.nan, np.float32)
        ground_dates, former_dates = _clear(ground).astype(np.int16), np.zeros(len(cells), np.int16)
        for first, (date, noise) in enumerate(zip(tones[1:], self._step_noise, strict=True), 1):
            following = tones[min(first + 1, len(tones) - 1)]
            sudden, kept = _distance(ground, date), _distance(ground, np.where(_clear(following), following, date))
            pooled = _pooled(sudden + np.minimum(sudden, kept), shape) / (2 * noise)
            distinct = (sudden > _DISTINCT_STEP * noise) & (pooled > _POOLED_SHARE * _DISTINCT_STEP / 2)
            strength = pooled * np.float32(_STEP_WEIGHT if self.long else 1)
            nowhere = np.zeros(len(cells), bool)
            step = _Found(cells, np.full(len(cells), first, np.int16), ground, date, strength, distinct, nowhere)
            faint.offer(step, ~distinct & _clear(ground) & _clear(date))

            at = np.flatnonzero(distinct)
            from_former = np.where(_clear(former[:, at]), _distance(former[:, at], date[:, at]), np.inf)
            returns = from_former < _RETURN_SHARE * sudden[at]
            passed = (ground_dates[at] == 1) & (from_former < sudden[at]) & ~returns  # as cloud that no mask caught
            step = step.take(at)
            np.copyto(step.before, former[:, at], where=passed)
            step.strength[returns] *= _RETURN_WEIGHT
            found.append(step.take(~returns | (former_dates[at] <= ground_dates[at])))

            left = at[~passed]
            former[:, left] = ground[:, left]
            former_dates[left], ground_dates[at] = ground_dates[left], former_dates[at] * returns
            ground = _blended(ground, date)
            ground[:, at] = date[:, at]
            ground_dates += _clear(date)
        return found, faint

    def _yearly(self, tones: Array, shape: tuple[int, ...], faint: _Strongest) -> list[_Found]:
        """The changes between two years that exceed the noise: the strongest of any within a year of each other.

        One that leads back towards what the ground first was, as regrowth does, counts for less.
        """
        cells, found, peak = np.arange(tones.shape[2]), [], _Strongest(*tones.shape[1:])
        everywhere = np.ones(len(cells), bool)
        for first, before, after, strength in self._years(tones):
            own, pooled = strength / self._year_noise, _pooled(strength, shape) / self._year_noise
            distinct = (own > _DISTINCT_YEAR) & (pooled > _POOLED_SHARE * _DISTINCT_YEAR)
            year = _Found(cells, np.full(len(cells), first, np.int16), before, after, pooled, distinct, everywhere)
            compared = _clear(before) & _clear(tones[first])
            found.append(peak.take(self._days[first] - self._days[peak.found.first] > YEAR_DAYS))
            notable = distinct | (pooled > _STRONGEST_NOISE)
            peak.offer(year, compared & notable)
            faint.offer(year, compared & ~notable)
        yearly = _Found.joined([*found, peak.take(everywhere)])
        earliest = yearly.take(_ranks(yearly.cell, yearly.first) == 0)
        origin = np.empty(tones.shape[1:], np.float32)
        origin[:, earliest.cell] = earliest.before
        origin = origin[:, yearly.cell]
        yearly.strength[_distance(origin, yearly.after) < _distance(origin, yearly.before)] *= _RETURN_WEIGHT
        return [yearly]

    def _years(self, tones: Array) -> Iterator[tuple[int, Array, Array, Array]]:
        """A date, the means of the years before it and from it on, and their difference over its standard error.

        Seasons cancel between two whole years.
        """
        earlier, later = _RunningMean(tones, self._trust), _RunningMean(tones, self._trust)
        for first in range(1, len(tones)):
            reach = self._days[first - 1] - YEAR_DAYS, self._days[first] + YEAR_DAYS
            start, stop = np.searchsorted(self._days, reach).tolist()
            (before, before_trust), (after, after_trust) = earlier.over(start, first), later.over(first, stop)
            precision = before_trust * after_trust / (before_trust + after_trust + _TINY)
            yield first, before, after, _distance(before, after) * np.sqrt(precision, dtype=np.float32)

    def _dated(self, tones: Array, found: _Found, shape: tuple[int, ...]) -> tuple[_Found, Array]:
        """With their true first dates, and their last. What was there from the first clear date on is no change."""
        first, last = self._span(tones, found, shape)
        began = first > _clear(tones.swapaxes(0, 1)).argmax(axis=0)[found.cell]
        return found._replace(first=first).take(began), last[began]

    def _span(self, tones: Array, found: _Found, shape: tuple[int, ...]) -> change_dates.Span:
        """In turns, of which each has at most one change of a cell."""
        span = change_dates.Span(*np.zeros((2, len(found.cell)), np.int16))
        turn_of = 2 * _ranks(2 * found.cell + found.yearly, found.first) + found.yearly
        for turn in np.unique(turn_of).tolist():
            some = found.take(chosen := np.flatnonzero(turn_of == turn))
            jump = some.after - some.before
            along = jump / (np.einsum("pc,pc->c", jump, jump) + _TINY)
            presence = np.stack([np.einsum("pc,pc->c", date[:, some.cell] - some.before, along) for date in tones])
            latest = some.first
            if some.yearly[0]:
                latest = np.searchsorted(self._days, self._days[some.first] + YEAR_DAYS) - 1
                _pool_presence(presence, some.cell, shape)
            timing = (self._days, self._trust) if self.long else ()
            span.first[chosen], span.last[chosen] = change_dates.date_changes(presence, some.first, latest, *timing)
        return span

    def _one_of_each_date(self, found: _Found, last: Array) -> tuple[_Found, Array]:
        """Years' means describe best what lasts, and one date what passes."""
        last = np.where(last < found.first, STILL, last)
        suited = found.distinct
        if self.long:
            lasting = np.append(self._days, np.inf)[np.minimum(last, len(self._days))] - self._days[found.first]
            suited = found.distinct * (1 + (found.yearly == (lasting >= YEAR_DAYS)))
        order = np.lexsort((-found.strength, -suited.astype(int), found.first, found.cell))
        starts = np.flatnonzero(np.diff(found.cell[order], prepend=-1) | np.diff(found.first[order], prepend=-1))
        kept = found.take(order[starts])
        strength = np.maximum.reduceat(found.strength[order], starts) if len(starts) else kept.strength
        return kept._replace(strength=strength), last[order[starts]]


def _layers(found: _Found, last: Array, shape: tuple[int, ...]) -> list[Change]:
    """A cell's episodes are in time order, the yearly ones first, so that neighbours mostly have like ones together."""
    rank = _ranks(found.cell, found.first.astype(int) + np.where(found.yearly | ~found.distinct, 0, STILL))
    layers, layer = [], Change.nothing(len(found.before), shape)
    for number in range(rank.max(initial=0) + 1):
        chosen = np.flatnonzero(rank == number)
        chosen = chosen[np.argsort(found.cell[chosen])]
        its, own = found.take(chosen), np.zeros(shape, bool)
        own.flat[its.cell] = True
        layer = Change(*(plane.copy() for plane in layer))._replace(own=own)
        columns = its.before, its.after, True, its.first, last[chosen], its.strength, its.distinct, ~its.yearly
        for plane, values in zip(layer[:-1], columns, strict=True):
            plane[..., own] = values
        layers.append(layer)
    return layers


def _ranks(owner: Array, key: Array) -> Array:
    """The place of each item among those of its owner, by its key."""
    order, ranks = np.lexsort((key, owner)), np.empty(len(owner), int)
    ranks[order] = np.arange(len(owner)) - np.searchsorted(owner[order], owner[order])
    return ranks


def _pool_presence(presence: Array, cells: Array, shape: tuple[int, ...]) -> None:
    """In place, for (dates, cells). One cell alone shows a yearly change too dimly to date it."""
    sums, weights = np.zeros((2, np.prod(shape)), np.float32)
    for own in presence:
        seen = ~np.isnan(own)
        np.clip(own, 0, 1, out=own)
        sums[cells], weights[cells] = np.nan_to_num(own), seen
        around = _pooled(sums, shape)[cells[seen]] / _pooled(weights, shape)[cells[seen]]
        own[seen] = _OWN_PRESENCE * own[seen] + (1 - _OWN_PRESENCE) * around


class _RunningMean:
    """The weighted mean of a run of dates that only moves forward."""

    def __init__(self, tones: Array, trust: Array) -> None:
        self._tones, self._trust, self._start, self._stop = tones, trust, 0, 0
        self._sum, self._weight = np.zeros(tones.shape[1:]), np.zeros(tones.shape[2:])

    def over(self, start: int, stop: int) -> tuple[Array, Array]:
        """The mean, which is NaN where no date is clear, and its weight."""
        for index in range(self._stop, stop):
            self._add(index, self._trust[index])
        for index in range(self._start, start):
            self._add(index, -self._trust[index])
        self._start, self._stop = start, stop
        seen = self._weight > _MIN_TRUST / 2
        return (self._sum / np.where(seen, self._weight, np.nan)).astype(np.float32), self._weight * seen

    def _add(self, index: int, trust: float) -> None:
        clear = _clear(self._tones[index])
        np.add(self._sum, trust * self._tones[index], out=self._sum, where=clear)
        self._weight += trust * clear


def sampled(windows: Sequence[Array]) -> Array:
    """(dates, planes, cells): an even choice of some windows' cells."""
    tones = np.concatenate([window.reshape(*window.shape[:2], -1) for window in windows], axis=-1)
    return tones[..., :: (tones.shape[-1] // _MAX_SAMPLES) | 1]


def median(tones: Array) -> Array:
    """Over the clear dates."""
    ordered, count = np.sort(tones, axis=0), (~np.isnan(tones[:, :1])).sum(axis=0, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at, axis=0)[0] for at in ((count - 1) // 2, count // 2))
    return (lower + upper) / 2


def _trust(tones: Array, days: Array) -> Array:
    """Each date's weight, up to 1. It falls steeply for one unlike its year: with snow, haze or a low sun."""
    errors = np.full(len(days), np.nan)
    for index, day in enumerate(days):
        others = (abs(days - day) < YEAR_DAYS) & (np.arange(len(days)) != index)
        if others.any():
            distances = _distance(tones[index], median(tones[others]))
            errors[index] = np.mean(distances[distances > 0] ** 2) if distances.any() else np.nan
    if np.isnan(errors).all():
        return np.ones(len(days))
    typical, usual = np.nanpercentile(errors, [_TRUSTED_PERCENT, 50])
    return np.clip((typical / np.nan_to_num(errors, nan=usual)) ** 2, _MIN_TRUST, 1)


def _running_ground(tones: Array) -> Iterator[tuple[Array, Array]]:
    """Each date but the first, after the picture of the ground before it."""
    ground = tones[0]
    for date in tones[1:]:
        yield ground, date
        ground = _blended(ground, date)


def _blended(ground: Array, date: Array) -> Array:
    blended = _MEMORY * ground + (1 - _MEMORY) * date
    return np.where(_clear(blended), blended, np.fmax(ground, date))


def _pooled(strength: Array, shape: tuple[int, ...]) -> Array:
    return blur(strength.reshape(shape), _POOLING_SIGMA).ravel()


def _usual(strengths: Array) -> float:
    """The median of those that were measured."""
    return float(np.median(strengths[strengths > 0])) if strengths.any() else 1.0


def _clear(planes: Array) -> Array:
    return ~np.isnan(planes[0])


def _distance(before: Array, after: Array) -> Array:
    """0 where either was not seen."""
    difference = after - before
    return np.fmax(np.sqrt(np.einsum("p...,p...->...", difference, difference)), np.float32(0))

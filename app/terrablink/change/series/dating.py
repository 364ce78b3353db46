"""The first and the last date of a change, from how much of it each date shows. Cues and maps are both dated here.

A date's *presence* is 0 where the place looks as it did before the change, 1 where it looks as it did after, and NaN
where it was hidden. Each date votes for or against the change being there, and the change is the run of dates with
the most votes. A vote is bounded, so snow or haze on one date cannot move a run far.

A run ends with the first date that shows the change gone. In a long series, a change that lasts for a year, or to the
end, outlives a season that hides it, and ends only when little of it is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array

STILL = int(np.iinfo(np.int16).max)
"""In place of a last date: no later one shows the change gone."""

YEAR_DAYS = 335
"""From a year's first date to its last: a month short, so that no season counts twice."""


@dataclass(frozen=True)
class DatingParams:
    min_long_dates: int = 8
    min_long_days: int = 550
    """A series with this many dates, over this many days, is long: whole years of it can be compared."""
    present_share: float = 0.4
    """A date with more presence votes for the change."""
    remaining_share: float = 0.2
    """The same, for the end of a lasting change."""
    longest_lull_days: int = 450
    """A winter, with the cloud on both sides of it. It is less than a yearly series' missing year."""


PARAMS = DatingParams()


class Span(NamedTuple):
    """Numbers of dates, for each change. `first` is -1 where no date shows it."""

    first: Array
    last: Array


def is_long(times: Sequence[datetime | None]) -> bool:
    """Whether a series has enough dates, over enough time, to compare whole years."""
    return long_series_days(times) is not None


def long_series_days(times: Sequence[datetime | None]) -> Array | None:
    """The `day_numbers` of a long series, as integers. None for a short one, or one with an undated image."""
    days = day_numbers(times)
    if len(days) >= PARAMS.min_long_dates and np.isfinite(days).all() and days[-1] - days[0] >= PARAMS.min_long_days:
        return days.astype(int)
    return None


def day_numbers(times: Sequence[datetime | None]) -> Array:
    """Whole days, counted from a fixed one. NaN where a time is not known."""
    return np.array([time.toordinal() if time else np.nan for time in times], float)


def date_changes(
    presence: Array, earliest: Array, latest: Array, days: Array | None = None, trust: Array | None = None
) -> Span:
    """`presence` is (dates, changes). Each change is there on some date from `earliest` to `latest`.

    `days` are the `long_series_days`.
    `trust` is each date's weight, up to 1.
    """
    weights = np.ones((len(presence), 1), np.float32) if trust is None else trust[:, None].astype(np.float32)
    votes = weights * _votes(presence, PARAMS.present_share)
    first, last = _best_run(votes, earliest, latest, None)
    over = ((votes < 0) & _after(last, len(votes))).any(axis=0)
    if days is not None:
        long_first, long_last = _best_run(votes, earliest, latest, days)
        votes = weights * _votes(presence, PARAMS.remaining_share)
        long_last = np.maximum(long_last, _best_run(votes, long_last, long_last, days)[1])
        long_over = _is_over(votes, long_first, long_last, days)
        lasting = ~long_over | (days[long_last] - days[long_first] >= YEAR_DAYS)
        first, last, over = np.where(lasting, (long_first, long_last, long_over), (first, last, over))
    return Span(first.astype(np.int16), np.where(over, last, STILL).astype(np.int16))


def _votes(presence: Array, threshold: float) -> Array:
    return np.nan_to_num(np.clip(presence / threshold - 1, -1, 1))


def _after(dates: Array, count: int) -> Array:
    return np.arange(count)[:, None] > dates


def _is_over(votes: Array, first: Array, last: Array, days: Array) -> Array:
    """Once it has been gone for a year, or the votes against it come to half of those for it."""
    later = _after(last, len(votes))
    gone_for_a_year = (later & (votes < 0) & (days[:, None] - days[last] >= YEAR_DAYS)).any(axis=0)
    in_favour = (votes * (_after(first - 1, len(votes)) & ~later)).sum(axis=0)
    return gone_for_a_year | (np.cumsum(votes * later, axis=0).min(axis=0) < -in_favour / 2)


def _best_run(votes: Array, earliest: Array, latest: Array, days: Array | None) -> tuple[Array, Array]:
    """Kadane's method. Without `days`, any vote against ends a run."""
    count = votes.shape[1]
    first, last, start = np.full((3, count), -1, np.int16)
    best, total = np.zeros((2, count), np.float32)
    present_on, doubted = np.zeros(count), np.zeros(count, bool)
    for date, vote in enumerate(votes):
        present = vote > 0
        broken = doubted if days is None else doubted & (days[date] - present_on > PARAMS.longest_lull_days)
        begins = present & (broken | (total <= 0))
        start[begins], total[begins] = date, 0
        total += vote
        better = present & (total > best) & (date >= earliest) & (start <= latest)
        best[better], first[better], last[better] = total[better], start[better], date
        doubted = (doubted | (vote < 0)) & ~present
        if days is not None:
            np.copyto(present_on, days[date], where=present)
    return first, last

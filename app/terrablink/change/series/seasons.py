"""Which periods are compared with the same season of an earlier year.

From one date to the next, a clearing made under snow or leaf fall is lost among what the season does. From one
summer to the next it is plain. Each side is a composite: the median of up to five of its clearest dates.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.preparation import Dates
from terrablink.change.series.dating import day_numbers
from terrablink.imagery.clear_dates import YEAR_DAYS

_SEASON_REACH_DAYS = 46  # half a season


class SeasonPair(NamedTuple):
    """The indexes of each period's dates."""

    before: list[int]
    after: list[int]


def pair_seasons(dates: Dates, rescored: Collection[int]) -> Iterator[SeasonPair]:
    """Each season with the same weeks of the latest earlier year that shows ground.

    Only pairs that have a rescored date in or between them are given.
    """
    days = day_numbers(dates.reader.times)
    for after in _group_by_season(dates):
        for before in _find_anniversaries(after, days):
            if not any(before[0] <= index <= after[-1] for index in rescored):
                break
            seen = SeasonPair(_with_ground(dates, before), _with_ground(dates, after))
            if seen.before and seen.after:
                if seen.after[-1] - seen.before[0] > 1:  # or else they have been compared already
                    yield seen
                break


def _with_ground(dates: Dates, period: Sequence[int]) -> list[int]:
    return [index for index in period if dates.prepare(index).ground_share]


def _group_by_season(dates: Dates) -> list[list[int]]:
    """A season is December to February, and so on. Fixed ones stay the same when dates are added."""
    seasons = defaultdict(list)
    for index, time in enumerate(dates.reader.times):
        if time:
            seasons[(12 * time.year + time.month) // 3].append(index)
    return list(seasons.values())


def _find_anniversaries(period: list[int], days: Array) -> Iterator[list[int]]:
    """The dates about the same time of each earlier year that has any, the latest year first."""
    middle = days[period].mean()
    for years in range(1, round((middle - np.nanmin(days)) / YEAR_DAYS) + 1):
        anniversary = middle - years * YEAR_DAYS
        if near := np.flatnonzero(abs(days - anniversary) <= _SEASON_REACH_DAYS).tolist():
            yield near

"""Which periods are compared with the same season of an earlier year.

From one date to the next, a clearing made under snow or leaf fall is lost among what the season does. From one
summer to the next it is plain.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from terrablink.change.preparation import Dates

YEAR_DAYS = 365.25
_SEASON_REACH_DAYS = 46


class Seasons(NamedTuple):
    """The numbers of each period's dates."""

    before: list[int]
    after: list[int]


def days_of(dates: Dates) -> dict[int, float]:
    """Since 1970, for the dates that are known."""
    return {
        index: acquisition.when.timestamp() / 86_400
        for index, acquisition in enumerate(dates.survey.acquisitions)
        if acquisition.when
    }


def season_pairs(dates: Dates, rescored: Collection[int]) -> Iterator[Seasons]:
    """Those that have a rescored date in or between them."""
    days = days_of(dates)
    for after in _by_season(dates):
        for before in _anniversaries(after, days):
            if not any(before[0] <= index <= after[-1] for index in rescored):
                break
            seen = Seasons(*([index for index in period if dates.ground_share(index)] for period in (before, after)))
            if seen.before and seen.after:
                if seen.after[-1] - seen.before[0] > 1:  # or else they have been compared already
                    yield seen
                break


def _by_season(dates: Dates) -> list[list[int]]:
    """A season is December to February, and so on. Fixed ones stay the same when dates are added."""
    seasons = defaultdict(list)
    for index, acquisition in enumerate(dates.survey.acquisitions):
        if acquisition.when:
            seasons[(12 * acquisition.when.year + acquisition.when.month) // 3].append(index)
    return list(seasons.values())


def _anniversaries(period: Sequence[int], days: dict[int, float]) -> Iterator[list[int]]:
    """The dates about the same time of each earlier year that has any, the latest year first."""
    middle = np.mean([days[index] for index in period])
    for years in range(1, round((middle - min(days.values())) / YEAR_DAYS) + 1):
        anniversary = middle - years * YEAR_DAYS
        if near := [index for index, day in days.items() if abs(day - anniversary) <= _SEASON_REACH_DAYS]:
            yield near

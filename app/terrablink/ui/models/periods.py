"""Two periods of a series to compare, and the usual choices of them."""

import calendar
from collections.abc import Sequence
from typing import NamedTuple

from terrablink.imagery.acquisitions import Acquisition

_MAX_YEAR_PAIRS = 6
_SEASON_MONTHS = 3


class Periods(NamedTuple):
    """As frame numbers."""

    before: range
    after: range

    def title(self, acquisitions: Sequence[Acquisition]) -> str:
        return f"between {_period_title(self.before, acquisitions)} and {_period_title(self.after, acquisitions)}"


def _period_title(period: range, acquisitions: Sequence[Acquisition]) -> str:
    first, last = acquisitions[period[0]].title, acquisitions[period[-1]].title
    return first if len(period) == 1 else f"{first} to {last}"


def one_date_each(before: int, after: int) -> Periods:
    return Periods(range(before, before + 1), range(after, after + 1))


def presets(acquisitions: Sequence[Acquisition], on_screen: tuple[int, int]) -> dict[str, Periods]:
    """By name. The first is the one to offer."""
    last = len(acquisitions) - 1
    found = {"First date against last": one_date_each(0, last), "The two dates on screen": one_date_each(*on_screen)}
    if len(acquisitions) >= 4:
        middle = len(acquisitions) // 2
        found["First half against second"] = Periods(range(middle), range(middle, last + 1))
    return found | _same_months(acquisitions)


def _same_months(acquisitions: Sequence[Acquisition]) -> dict[str, Periods]:
    """The first year against the last, then each year against the one before, latest first."""
    dates = [(acquisition.when.year, acquisition.when.month) for acquisition in acquisitions if acquisition.when]
    years = sorted({year for year, _ in dates})
    if len(dates) < len(acquisitions) or len(years) < 2:
        return {}
    pairs = [(years[0], years[-1]), *zip(years[-2::-1], years[:0:-1], strict=True)]
    found = {}
    for earlier, later in pairs[:_MAX_YEAR_PAIRS]:
        if months := _best_season(dates, earlier, later):
            names = " to ".join(dict.fromkeys(calendar.month_abbr[month] for month in (months[0], months[-1])))
            before, after = (_acquisitions_in(dates, year, months) for year in (earlier, later))
            found[f"{names}: {earlier} against {later}"] = Periods(before, after)
    return found


def _acquisitions_in(dates: list[tuple[int, int]], year: int, months: list[int]) -> range:
    numbers = [number for number, (own_year, month) in enumerate(dates) if own_year == year and month in months]
    return range(numbers[0], numbers[-1] + 1)


def _best_season(dates: list[tuple[int, int]], earlier: int, later: int) -> list[int]:
    """The run of months that both years saw most often. Empty if they have no month in common."""

    def looks(months: list[int]) -> int:
        return min(sum(dates.count((year, month)) for month in months) for year in (earlier, later))

    shared = [month for month in range(1, 13) if looks([month])]
    seasons = [[month for month in shared if first <= month < first + _SEASON_MONTHS] for first in shared]
    best = max(seasons, key=looks, default=[])
    return list(range(best[0], best[-1] + 1)) if best else []

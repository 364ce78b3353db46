"""The periods by which maps are totalled, and which ground was seen in each.

`clear_dates` is (bytes, ...) uint8, with a bit for each date on which a pixel was clear. The first date is the lowest.
"""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition

UNITS = {"year": "%Y", "month": "%Y-%m", "date": "%Y-%m-%d"}
"""What a period can be split into, and how each part is named."""

SAME_TIME = 0.9
"""Two sites' stretches of time are comparable if they have this share in common. A period, too, may lack a tenth."""

_END_SHARE = 0.1  # of a period's length. In a dense series, one cloudy image at either end hides next to nothing.
_FOR_EVER_S = 1e12


class Days(NamedTuple):
    """The days on which a change may be first present, both included. None leaves an end open."""

    start: date | None = None
    end: date | None = None


class Period(NamedTuple):
    """Numbers of dates. A change belongs to it if it is first present from `start` to `end`."""

    start: int
    end: int
    opening: int
    closing: int
    """The last date of its first tenth, and the first of its last."""
    horizon: int
    """The last date that may be looked at."""

    @classmethod
    def of(cls, times: Sequence[datetime | None], start: int = 1, end: int | None = None) -> "Period":
        """By default, all of the dates. Undated ones count as evenly spaced."""
        end = len(times) - 1 if end is None else end
        seconds = [time.timestamp() for time in times if time]
        moments = np.array(seconds if len(seconds) == len(times) else range(len(times)))[start - 1 : end + 1]
        slack = _END_SHARE * np.ptp(moments)
        opening_count = max(int(np.count_nonzero(moments < moments[0] + slack)), 1)
        closing_count = max(int(np.count_nonzero(moments > moments[-1] - slack)), 1)
        return cls(start, end, start - 2 + opening_count, end + 1 - closing_count, horizon=len(times) - 1)

    def holds(self, first: Array) -> Array:
        return (first >= self.start) & (first <= self.end)

    def is_seen(self, clear_dates: Array) -> Array:
        """Whether ground was clear by the opening, on a later date within the period, and at the closing or since."""
        at_opening = _count_clear(clear_dates, 0, self.opening) > 0
        at_closing = _count_clear(clear_dates, self.closing, self.horizon) > 0
        within = _count_clear(clear_dates, self.start, self.end) > 0
        return at_opening & at_closing & within & (_count_clear(clear_dates, 0, self.end) > 1)


class Calendar(NamedTuple):
    """The times of a site's images in seconds, to compare with another's. An undated one may be of any time."""

    earliest: Array
    latest: Array

    @classmethod
    def of(cls, acquisitions: Sequence[Acquisition]) -> "Calendar":
        seconds = np.array([one.when.timestamp() if one.when else np.nan for one in acquisitions])
        return cls(np.nan_to_num(seconds, nan=-_FOR_EVER_S), np.nan_to_num(seconds, nan=_FOR_EVER_S))


# Choosing periods


def select_period(acquisitions: Sequence[Acquisition], days: Days | None) -> Period:
    """The period of the acquisitions within some days, or of all."""
    numbers = find_acquisitions_within(acquisitions, days)
    return Period.of([acquisition.when for acquisition in acquisitions], min(numbers), max(numbers))


def find_acquisitions_within(acquisitions: Sequence[Acquisition], days: Days | None) -> list[int]:
    """The numbers of those on which a change can be first present. Days with none are refused."""
    require_two_dates(len(acquisitions))
    if days is None or days == Days():
        return list(range(1, len(acquisitions)))
    first_day, last_day = days
    start, end = (first_day or date.min).toordinal(), (last_day or date.max).toordinal()
    if start > end:
        raise Error(f"The period from {first_day} to {last_day} ends before it starts. Swap the two.")
    later_days = {at: one.when.toordinal() for at, one in enumerate(acquisitions) if at and one.when}
    if not later_days:
        raise Error("These images have no dates, so a period cannot be chosen. Leave it out.")
    if found := [at for at, day in later_days.items() if start <= day <= end]:
        return found
    raise Error(
        f"No image can show a change in that period: the later images run from {acquisitions[1].title} "
        f"to {acquisitions[-1].title}. Choose another."
    )


def select_periods(by_site: Mapping[str, Sequence[Acquisition]], days: Days | None) -> dict[str, Period]:
    """That of each site which has an image within some days. They are refused only if no site has."""
    first_day, last_day = days or Days()
    selected, refusals = {}, set()
    for site, acquisitions in by_site.items():
        try:
            selected[site] = select_period(acquisitions, days)
        except Error as error:
            refusals.add(str(error))
    if selected:
        return selected
    if len(refusals) == 1:
        raise Error(refusals.pop())
    raise Error(
        f"No image of any site can show a change from {first_day or 'the start'} to {last_day or 'the end'}. "
        "Choose another period."
    )


def split_periods(
    by_site: Mapping[str, Sequence[Acquisition]], periods: Mapping[str, Period], unit: str
) -> dict[str, dict[str, Period]]:
    """Into years, months or dates, in order and by name, each with the sites that have an image in it.

    An image without a date goes by its own name.
    """
    parts: dict[str, dict[str, Period]] = {}
    sort_keys: dict[str, str] = {}
    for site, period in periods.items():
        acquisitions = by_site[site]
        times = [acquisition.when for acquisition in acquisitions]
        numbers: dict[str, list[int]] = {}
        last_dated = "~"  # after every date. An undated image stays behind the dated one that it follows.
        for at in range(period.start, period.end + 1):
            time = times[at]
            name = time.strftime(UNITS[unit]) if time else acquisitions[at].title
            last_dated = name if time else last_dated
            sort_keys.setdefault(name, last_dated)
            numbers.setdefault(name, []).append(at)
        for name, within in numbers.items():
            parts.setdefault(name, {})[site] = Period.of(times, min(within), max(within))
    return {name: parts[name] for name in sorted(parts, key=sort_keys.__getitem__)}


def require_two_dates(date_count: int) -> None:
    if date_count < 2:
        raise Error("A map shows change, which takes two dates. Add another.")


def require_times(acquisitions: Sequence[Acquisition]) -> list[datetime]:
    if undated := next((acquisition for acquisition in acquisitions if acquisition.when is None), None):
        raise Error(f"{undated.name} has no date, so a map of dates cannot be made. Put a date in its name.")
    return [acquisition.when for acquisition in acquisitions if acquisition.when]


# The dates on which each pixel was clear


def new_clear_dates(date_count: int, shape: tuple[int, ...]) -> Array:
    """With no date clear."""
    return np.zeros((-(-date_count // 8), *shape), np.uint8)


def mark_clear(clear_dates: Array, number: int, where: Array) -> None:
    clear_dates[number // 8] |= where.view(np.uint8) << number % 8


def is_clear_on(clear_dates: Array, number: int) -> Array:
    return _count_clear(clear_dates, number, number) > 0


def is_clear_twice(clear_dates: Array) -> Array:
    """Whether ground was clear on any two dates, so that it can show a change."""
    return _count_clear(clear_dates, 0, 8 * len(clear_dates) - 1) > 1


def find_last_clear_before(clear_dates: Array, numbers: Array) -> Array:
    """For (bytes, pixels), and the number of a date for each pixel. 0 where there is none."""
    earlier = np.zeros(len(numbers), np.int16)
    for number in range(int(numbers.max(initial=0))):
        earlier[(number < numbers) & is_clear_on(clear_dates, number)] = number
    return earlier


def _count_clear(clear_dates: Array, first: int, last: int) -> Array:
    """Among the dates from `first` to `last`."""
    count = np.zeros(clear_dates.shape[1:], np.uint8 if last - first < 255 else np.uint16)
    for byte in range(first // 8, last // 8 + 1):
        numbers = range(max(first, 8 * byte), min(last, 8 * byte + 7) + 1)
        bits = sum(1 << number % 8 for number in numbers)
        count += np.bitwise_count(clear_dates[byte] & np.uint8(bits))
    return count

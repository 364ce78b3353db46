"""Runs of dates, and which ground was seen in them.

`clear` is (bytes, ...) uint8, with a bit for each date on which a pixel was clear. The first date is the lowest bit.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array

_END_SHARE = 0.1  # of a period's length. In a dense series, one cloudy image at either end hides next to nothing.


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
        end = len(times) - 1 if end is None else end
        seconds = [time.timestamp() for time in times if time]
        moments = np.array(seconds if len(seconds) == len(times) else range(len(times)))[start - 1 : end + 1]
        slack = _END_SHARE * np.ptp(moments)
        opening = start - 2 + max(int(np.count_nonzero(moments < moments[0] + slack)), 1)
        closing = end + 1 - max(int(np.count_nonzero(moments > moments[-1] - slack)), 1)
        return cls(start, end, opening, closing, len(times) - 1)

    def as_of_its_end(self) -> "Period":
        """Dates that are added later do not change what this has seen."""
        return self._replace(horizon=self.end)

    def holds(self, first: Array) -> Array:
        return (first >= self.start) & (first <= self.end)

    def seen(self, clear: Array) -> Array:
        """Clear by its opening, on a later date of its own, and at its closing or since."""
        spanned = (_count(clear, 0, self.opening) > 0) & (_count(clear, self.closing, self.horizon) > 0)
        return spanned & (_count(clear, self.start, self.end) > 0) & (_count(clear, 0, self.end) > 1)


def no_dates_clear(date_count: int, shape: tuple[int, ...]) -> Array:
    return np.zeros((-(-date_count // 8), *shape), np.uint8)


def mark_clear(clear: Array, date: int, where: Array) -> None:
    clear[date // 8] |= where.view(np.uint8) << date % 8


def last_clear_before(clear: Array, dates: Array) -> Array:
    """For (bytes, pixels), and a date for each pixel. 0 where there is none."""
    earlier = np.zeros(len(dates), np.int16)
    for date in range(int(dates.max(initial=0))):
        earlier[(date < dates) & (_count(clear, date, date) > 0)] = date
    return earlier


def compared(clear: Array) -> Array:
    """Clear on any two dates."""
    return _count(clear, 0, 8 * len(clear) - 1) > 1


def _count(clear: Array, first: int, last: int) -> Array:
    """Of the clear dates from `first` to `last`."""
    count = np.zeros(clear.shape[1:], np.uint8 if last - first < 255 else np.uint16)
    for at in range(first // 8, last // 8 + 1):
        bits = sum(1 << date % 8 for date in range(max(first, 8 * at), min(last, 8 * at + 7) + 1))
        count += np.bitwise_count(clear[at] & np.uint8(bits))
    return count

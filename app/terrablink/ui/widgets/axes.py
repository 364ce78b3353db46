"""Round ticks for a plot's axes: of numbers, and of time."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, dropwhile, pairwise, takewhile
from typing import NamedTuple

_MONTHS = "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"
_MONTH_S = 30.44 * 86_400
_MONTH_STEPS = 1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000
_SHORT_STEPS = (*(timedelta(minutes=n) for n in (1, 5, 15, 60, 180, 360, 720)), *map(timedelta, (1, 2, 7, 14)))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Tick(NamedTuple):
    at: float
    text: str


def choose_number_ticks(low: float, high: float, max_steps: int, *, whole: bool = False) -> list[Tick]:
    """Multiples of 1, 2 or 5 times a power of ten, from at or below `low` to at or above `high`."""
    if high - low <= 1e-6 * abs(high):
        margin = 1 if whole or not high else abs(high) / 10
        low, high = low - margin * (low != 0), high + margin
    least = (high - low) / max(max_steps, 2)
    power = 10.0 ** math.floor(math.log10(least))
    step = max(next(power * times for times in (1, 2, 5, 10) if power * times >= least), whole)
    decimals = max(-math.floor(math.log10(step)), 0)
    values = (step * times for times in range(math.floor(low / step), math.ceil(high / step) + 1))
    form = f",.{decimals}f" if 1e-6 < step < 1e9 else ".7g"
    return [Tick(value, f"{value:{form}}".replace("-", "\N{MINUS SIGN}")) for value in values]


def to_seconds(when: datetime) -> float:
    """A time's place on a time axis."""
    return (when.replace(tzinfo=when.tzinfo or UTC) - _EPOCH).total_seconds()


def choose_time_ticks(start_s: float, end_s: float, max_steps: int) -> list[Tick]:
    """Years where they fit, and else months, days or hours. The year is written wherever it changes."""
    start, end = (_EPOCH + timedelta(seconds=seconds) for seconds in (start_s, end_s))
    least_s = (end_s - start_s) / max(max_steps, 2)
    short = next((step for step in _SHORT_STEPS if step.total_seconds() >= least_s), None)
    months = next(step for step in _MONTH_STEPS if step * _MONTH_S >= least_s)
    midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
    times = (midnight + n * short for n in count()) if short else _count_months(start.year, months)
    inside = list(takewhile(lambda time: time <= end, dropwhile(lambda time: time < start, times)))
    if short:
        return [Tick(to_seconds(time), _name_day(time, last)) for last, time in pairwise([None, *inside]) if time]
    return [Tick(to_seconds(time), _name_month(time, inside)) for time in inside]


def _count_months(year: int, step: int) -> Iterator[datetime]:
    for month in count(12 * year // step * step, step):
        yield datetime(max(month // 12, 1), month % 12 + 1, 1, tzinfo=UTC)


def _name_month(time: datetime, ticks: list[datetime]) -> str:
    """January goes by its year. Without one among the ticks, the first has the year."""
    if time.month == 1:
        return str(time.year)
    needs_year = time == ticks[0] and all(tick.month != 1 for tick in ticks)
    return f"{_MONTHS[time.month - 1]} {time.year}" if needs_year else _MONTHS[time.month - 1]


def _name_day(time: datetime, last: datetime | None) -> str:
    """With only what differs from the last tick."""
    if last and last.date() == time.date():
        return f"{time:%H:%M}"
    year = "" if last and last.year == time.year else f" {time.year}"
    return f"{time.day} {_MONTHS[time.month - 1]}{year}"

"""The dates of a survey, as totals name and choose them."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition
from terrablink.mapping.map_tiles import Period

UNITS = {"year": "%Y", "month": "%Y-%m", "date": "%Y-%m-%d"}


class Days(NamedTuple):
    """The days on which a change may be first present, both included. None leaves an end open."""

    start: date | None = None
    end: date | None = None


def acquisitions_within(acquisitions: Sequence[Acquisition], period: Days | None) -> list[int]:
    """The numbers of those on which a change can be first present. A period with none is refused."""
    if len(acquisitions) < 2:
        raise Error("A map shows change, which takes two dates. Add another.")
    if period is None or period == Days():
        return list(range(1, len(acquisitions)))
    start, end = (period[0] or date.min).toordinal(), (period[1] or date.max).toordinal()
    if start > end:
        raise Error(f"The period from {period[0]} to {period[1]} ends before it starts. Swap the two.")
    if not any(acquisition.when for acquisition in acquisitions[1:]):
        raise Error("These images have no dates, so a period cannot be chosen. Leave it out.")
    if found := [
        at
        for at, acquisition in enumerate(acquisitions)
        if at and acquisition.when and start <= acquisition.when.toordinal() <= end
    ]:
        return found
    raise Error(
        f"No image can show a change in that period: the later images run from {acquisitions[1].title} "
        f"to {acquisitions[-1].title}. Choose another."
    )


def period_of(acquisitions: Sequence[Acquisition], numbers: Sequence[int]) -> Period:
    return Period.of([acquisition.when for acquisition in acquisitions], min(numbers), max(numbers))


def parts_of(acquisitions: Sequence[Acquisition], numbers: Sequence[int], unit: str) -> dict[str, Period]:
    """By the name of each year, month or date. An image without a date goes by its own name."""
    parts: dict[str, list[int]] = {}
    for at in numbers:
        when = acquisitions[at].when
        parts.setdefault(when.strftime(UNITS[unit]) if when else acquisitions[at].title, []).append(at)
    return {name: period_of(acquisitions, its) for name, its in parts.items()}


def times_of(acquisitions: Sequence[Acquisition]) -> list[datetime]:
    if undated := next((acquisition for acquisition in acquisitions if acquisition.when is None), None):
        raise Error(f"{undated.name} has no date, so a map of dates cannot be made. Put a date in its name.")
    return [acquisition.when for acquisition in acquisitions if acquisition.when]

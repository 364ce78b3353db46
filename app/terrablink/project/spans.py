"""The dates that a user means by a year, a month, a day or a range of those."""

from collections.abc import Sequence
from datetime import date

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.dates import parse_day_range

Moment = str | int | date
Period = Moment | tuple[Moment, Moment]


def acquisitions_in(period: Period, acquisitions: Sequence[Acquisition]) -> list[int]:
    """The indexes of the acquisitions in a period. A name also counts, so that undated images can be chosen."""
    if named := [
        index for index, acquisition in enumerate(acquisitions) if period in (acquisition.name, acquisition.when)
    ]:
        return named
    (first, _), (_, last) = map(_days, period if isinstance(period, tuple | list) else (period, period))
    if found := [
        index
        for index, acquisition in enumerate(acquisitions)
        if acquisition.when and first <= acquisition.when.date() <= last
    ]:
        return found
    raise Error(
        f"The project has no date in {period}. Its dates run from {acquisitions[0].title} to {acquisitions[-1].title}."
    )


def _days(moment: Moment) -> tuple[date, date]:
    try:
        return parse_day_range(f"{moment:%Y-%m-%d}" if isinstance(moment, date) else str(moment))
    except ValueError:
        raise Error(f"{moment!r} is not a year, month or day. Write it like 2019, 2019-07 or 2019-07-31.") from None

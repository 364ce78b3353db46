"""A year, a month or a day, as a user types it."""

import calendar
import re
from datetime import date

_MOMENT = re.compile(r"(?P<year>\d{4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?)(?:T[\d:.]+Z?)?)?)?")


def first_and_last_day(moment: str) -> tuple[date, date]:
    """Of 2019, 2019-07 or 2019-07-31. Anything else is a ValueError."""
    if (found := _MOMENT.fullmatch(moment.strip())) is None:
        raise ValueError(moment)
    year, last_month = int(found["year"]), int(found["month"] or 12)
    first = date(year, int(found["month"] or 1), int(found["day"] or 1))
    return first, date(year, last_month, int(found["day"] or calendar.monthrange(year, last_month)[1]))

"""Acquisition times from names and tags. All are UTC; midnight stands for an unknown time of day."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from terrablink.errors import Error

_IN_NAME = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<gap>[-_.:/ ]?)(?P<month>[01]\d)(?P=gap)(?P<day>[0-3]\d)"
    r"(?:[T_ -]?(?P<hour>[0-2]\d)(?P<tick>[-_.:]?)(?P<minute>[0-5]\d)(?P=tick)(?P<second>[0-5]\d)"
    r"|T(?P<hour_only>[0-2]\d)[-_.:]?(?P<minute_only>[0-5]\d))?(?!\d)",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-_.])(\d\d?)\2((?:19|20)\d\d)(?!\d)")
_MONTH_NAME = re.compile(r"(?<!\d)(\d\d?)[-_ ]?([a-z]{3})[a-z]*[-_ ]?((?:19|20)\d\d)(?!\d)", re.IGNORECASE)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ACQUISITION_TAGS = (
    "acquisitiondatetime", "acquisition_time", "acquisition_date", "acquisition_datetime", "date_acquired",
    "sensing_time", "product_start_time", "nitf_idatim", "exif_datetimeoriginal", "datetime", "date",
)  # fmt: skip


def date_in(text: str) -> datetime | None:
    """The first date in a name or tag. One like 03-04-2020 could be two days, and gives None."""
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):
            when = datetime.fromisoformat(text).replace(microsecond=0)
            return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    for found in _IN_NAME.finditer(text):
        clock = found["hour"] or found["hour_only"], found["minute"] or found["minute_only"], found["second"]
        for parts in (clock, ()):
            with suppress(ValueError):
                numbers = [int(part or 0) for part in (*found.group("year", "month", "day"), *parts)]
                return datetime(*numbers, tzinfo=UTC)  # type: ignore[misc, arg-type]
    with suppress(ValueError):
        if named := _MONTH_NAME.search(text):
            return datetime(int(named[3]), _MONTHS.index(named[2].lower()) + 1, int(named[1]), tzinfo=UTC)
        if (last := _YEAR_LAST.search(text)) and not ambiguous_date_in(text):
            month, day = sorted((int(last[1]), int(last[3])))
            return datetime(int(last[4]), month, day, tzinfo=UTC)
    return None


def ambiguous_date_in(text: str) -> bool:
    found = _YEAR_LAST.search(text)
    return bool(found and int(found[1]) != int(found[3]) and max(int(found[1]), int(found[3])) <= 12)


def acquisition_time(tags: Mapping[str, str], name: str, folder: str = "") -> tuple[datetime | None, str]:
    """The time and where it came from. TIFFTAG_DATETIME is last, as it is often the time of export."""
    lower = {key.lower(): value for key, value in tags.items()}
    candidates = [(lower.get(key, ""), "metadata") for key in _ACQUISITION_TAGS]
    candidates += [(name, "file name"), (folder, "folder name")]
    if not ambiguous_date_in(name):
        candidates.append((lower.get("tifftag_datetime", ""), "TIFF tag"))
    for text, source in candidates:
        if when := date_in(text):
            return when, source
    return None, ""


def typed_date(text: str) -> datetime | None:
    """A date that the user typed; None for an empty one."""
    when = date_in(text.strip())
    if when is None and text.strip():
        raise Error(f"{text!r} is not a date with one meaning. Write it as 2024-03-31 or 2024-03-31 10:45.")
    return when

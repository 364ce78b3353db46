"""Finding acquisition times in file names, tags and typed text. All are UTC; midnight stands for no time of day.

The patterns are written out because general parsers do not read product names: dateutil read none of five rightly. A
name holds orbit, tile and serial numbers beside one or two dates, which may be packed or days of the year. And a date
with two meanings must be refused, not guessed, since it decides the order of the images.
"""

import calendar
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Acquisition

_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
_MONTH_NUMBERS = {name[:letters]: number for number, name in enumerate(_MONTHS, 1) for letters in (3, 4, None)}

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})"
_GAP = r"[-_., ]{0,2}"
_CLOCK = (
    r"(?:[T_ -]?(?P<hour>[0-2]\d)(?P<tick>[-_.:]?)(?P<minute>[0-5]\d)(?P=tick)(?P<second>[0-5]\d)"
    r"|T(?P<hour_only>[0-2]\d)[-_.:]?(?P<minute_only>[0-5]\d))?"
)
_PACKED_CLOCK = r"(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)(?P<second>[0-5]\d)"
# Seven bare digits are often a serial number, so the year must be one in which there were satellites.
_SATELLITE_YEAR = r"(?P<year>19[789]\d|20[0-3]\d)"

_DATE_PATTERNS = tuple(
    re.compile(rf"(?<!\d){spelling}(?!\d)", re.IGNORECASE)
    for spelling in (
        rf"(?P<year>\d\d){_MONTH_NAME}(?P<day>\d\d){_PACKED_CLOCK}",  # its eight digits can look like a date
        rf"{_YEAR}(?P<gap>[-_.:/ ]?)(?P<month>[01]\d)(?P=gap)(?P<day>[0-3]\d){_CLOCK}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)T?{_PACKED_CLOCK}\d{{1,6}}",  # with fractions of a second
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)?{_GAP}{_MONTH_NAME}[a-z]*{_GAP}{_YEAR}",
        rf"{_YEAR}{_GAP}{_MONTH_NAME}{_GAP}(?P<day>\d\d?){_CLOCK}",
        rf"(?<![a-z]){_MONTH_NAME}{_GAP}(?P<day>\d\d?)(?:st|nd|rd|th)?[-_., ]{{1,2}}{_YEAR}",
        rf"{_YEAR}(?P<gap>[-/])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"{_YEAR}[-_.]?(?:doy|d)[-_]?(?P<ordinal>\d{{3}})",
        rf"{_YEAR}[-_.](?P<ordinal>\d{{3}})(?=T\d\d){_CLOCK}",
        rf"(?<![a-z])(?:A|d|doy)?{_SATELLITE_YEAR}(?P<ordinal>\d{{3}}){_CLOCK}(?![a-y])",
    )
)
"""In the order in which they are trusted."""

_YEAR_LAST = re.compile(rf"(?<!\d)(?P<first>\d\d?)(?P<gap>[-_.])(?P<second>\d\d?)(?P=gap){_YEAR}(?!\d)")
_SHORT_YEAR = re.compile(rf"(?<![a-z\d])(?P<first>\d\d)-?{_MONTH_NAME}-?(?P<second>\d\d)(?![a-z\d])", re.IGNORECASE)
_FIRST_SHORT_YEAR = 70  # two digits from here on are of the 1900s
_LONGEST_MONTH = 31
_ACQUISITION_TAGS = (
    "acquisitiondatetime", "acquisition_time", "acquisition_date", "acquisition_datetime", "date_acquired",
    "sensing_time", "product_start_time", "nitf_idatim", "exif_datetimeoriginal", "datetime", "date",
    "time_coverage_start", "rangebeginningdate", "imaging_date", "capture_date",
)  # fmt: skip

_YEAR_MONTH_DAY = re.compile(r"(?P<year>\d{4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?)(?:T[\d:.]+Z?)?)?)?")

Moment = str | int | date
"""A year, a month or a day, such as 2019, "2019-07" or `date(2019, 7, 31)`."""
DateSpan = Moment | tuple[Moment, Moment]
"""One of those, or a (first, last) pair."""


def find_acquisition_time(tags: Mapping[str, str], name: str, folder: str = "") -> tuple[datetime | None, str]:
    """The time, and where it was found. TIFFTAG_DATETIME is tried last, as it is often the time of export."""
    lower = {key.lower(): value for key, value in tags.items()}
    candidates = [(lower.get(key, ""), "metadata") for key in _ACQUISITION_TAGS]
    candidates += [(name, "file name"), (folder, "folder name")]
    if not _describe_ambiguity(name):
        candidates.append((lower.get("tifftag_datetime", ""), "TIFF tag"))
    for text, source in candidates:
        if when := find_date(text):
            return when, source
    return None, ""


def _describe_ambiguity(text: str) -> str:
    """The two ways in which a date in the text could be read, if there are two."""
    for spelling, most, ways in (
        (_YEAR_LAST, len(_MONTHS), "day-month or month-day"),
        (_SHORT_YEAR, _LONGEST_MONTH, "day-month-year or year-month-day"),
    ):
        if found := spelling.search(text):
            first, second = map(int, found.group("first", "second"))
            if first != second and max(first, second) <= most:
                return ways
    return ""


def find_date(text: str) -> datetime | None:
    """The first date in a name or tag. One like 03-04-2020 could be two days, and gives None."""
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):
            when = datetime.fromisoformat(text).replace(microsecond=0)
            return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    return next(find_dates(text), None) or _parse_year_last(text)


def _parse_year_last(text: str) -> datetime | None:
    found = _YEAR_LAST.search(text)
    if found and not _describe_ambiguity(text):
        month, day = sorted(map(int, found.group("first", "second")))
        with suppress(ValueError):
            return datetime(int(found["year"]), month, day, tzinfo=UTC)
    return None


def find_dates(text: str) -> Iterator[datetime]:
    """Every unambiguous date in a text. A name may give the day of processing after that of the pass."""
    for spelling in _DATE_PATTERNS:
        for found in spelling.finditer(text):
            if day := _parse_day(found.groupdict()):
                yield datetime.combine(day, _parse_time(found.groupdict()), UTC)


def remove_dates(text: str) -> str:
    """A name without the dates and times in it."""
    for spelling in _DATE_PATTERNS:
        text = spelling.sub(lambda found: "" if _parse_day(found.groupdict()) else found[0], text)
    return _YEAR_LAST.sub("", text)


def _parse_day(parts: Mapping[str, str]) -> datetime | None:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= _FIRST_SHORT_YEAR else 2000
    if "ordinal" in parts:
        day = datetime(year, 1, 1, tzinfo=UTC) + timedelta(days=int(parts["ordinal"]) - 1)
        return day if day.year == year else None
    month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
    with suppress(ValueError):
        return datetime(year, month, int(parts["day"]), tzinfo=UTC)
    return None


def _parse_time(parts: Mapping[str, str]) -> time:
    hour = parts.get("hour") or parts.get("hour_only") or 0
    minute = parts.get("minute") or parts.get("minute_only") or 0
    with suppress(ValueError):
        return time(int(hour), int(minute), int(parts.get("second") or 0))
    return time()


def refuse_ambiguous(text: str, what: str) -> None:
    """Raise `Error` if the only date in `text` has two meanings. `what` names its file, folder or band."""
    if find_date(text) is None and (ways := _describe_ambiguity(text)):
        raise Error(f"The date in {what} could be {ways}. Rename it year first, as 2024-03-31.")


def has_time_of_day(when: datetime) -> bool:
    return when.time() != time()


def parse_typed_date(text: str) -> datetime | None:
    """Parse a date that the user typed. None for an empty one."""
    when = find_date(text.strip())
    if when is None and text.strip():
        raise Error(f"{text!r} is not a date with one meaning. Write it as 2024-03-31 or 2024-03-31 10:45.")
    return when


def parse_day_range(moment: str) -> tuple[date, date]:
    """The first and last day of 2019, 2019-07 or 2019-07-31. Anything else is a ValueError."""
    if (found := _YEAR_MONTH_DAY.fullmatch(moment.strip())) is None:
        raise ValueError(moment)
    year, last_month = int(found["year"]), int(found["month"] or 12)
    first = date(year, int(found["month"] or 1), int(found["day"] or 1))
    return first, date(year, last_month, int(found["day"] or calendar.monthrange(year, last_month)[1]))


def select_acquisitions(span: DateSpan, acquisitions: Sequence[Acquisition]) -> list[int]:
    """The indexes of the acquisitions in a span. A name also counts, so that undated images can be chosen."""
    if named := [at for at, one in enumerate(acquisitions) if span in (one.name, one.when)]:
        return named
    start, end = span if isinstance(span, tuple | list) else (span, span)
    first_day, _ = _parse_moment(start)
    _, last_day = _parse_moment(end)
    if found := [at for at, one in enumerate(acquisitions) if one.when and first_day <= one.when.date() <= last_day]:
        return found
    raise Error(
        f"The project has no date in {span}. Its dates run from {acquisitions[0].title} to {acquisitions[-1].title}."
    )


def _parse_moment(moment: Moment) -> tuple[date, date]:
    try:
        return parse_day_range(f"{moment:%Y-%m-%d}" if isinstance(moment, date) else str(moment))
    except ValueError:
        raise Error(f"{moment!r} is not a year, month or day. Write it like 2019, 2019-07 or 2019-07-31.") from None

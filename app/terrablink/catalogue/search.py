"""What is asked of a catalogue."""

import os
from collections.abc import Iterable
from datetime import date

import msgspec
import shapely

from terrablink.catalogue import areas, known
from terrablink.errors import Error
from terrablink.imagery.moments import first_and_last_day

_OPEN_ENDS = ("", "..")


class Search(msgspec.Struct, frozen=True):
    """It holds no token, so it may be stored. Make one with `Search.of`."""

    catalogue: str
    collection: str
    area_wkt: str
    """In longitude and latitude."""
    first: date | None = None
    last: date | None = None
    max_cloud: float | None = None
    """In percent of the whole scene."""
    bands: tuple[str, ...] = ()
    """With none, all that see the ground."""

    @classmethod
    def of(
        cls,
        catalogue: str,
        collection: str,
        area: shapely.Geometry | str | os.PathLike[str],
        *,
        dates: str | None = None,
        max_cloud: float | None = None,
        bands: str | Iterable[str] | None = None,
    ) -> "Search":
        """Check what the user typed. It does not connect.

        `area` is a vector file, or polygons in longitude and latitude. `dates` is like "2023/2024-06" or "2024-05/..".
        """
        address = known.address_of(catalogue)
        if not collection.strip():
            raise Error("No collection is given. Name one, such as sentinel-2-l2a.")
        if max_cloud is not None and not 0 <= max_cloud <= 100:
            raise Error(f"The cloud limit cannot be {max_cloud:g}. Give a percentage from 0 to 100.")
        shape = areas.area_of(area) if isinstance(area, shapely.Geometry) else areas.area_in_file(area)
        names = bands.split(",") if isinstance(bands, str) else bands or ()
        wanted = tuple(name.strip() for name in names if name.strip())
        return cls(address, collection.strip(), shape.wkt, *_days(dates or ""), max_cloud, wanted)

    @property
    def area(self) -> shapely.Geometry:
        return shapely.from_wkt(self.area_wkt)

    def includes(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max)

    def fetches_like(self, other: "Search") -> bool:
        """Whether a scene that was fetched for one serves the other."""
        fields = "catalogue", "collection", "area_wkt", "bands"
        return all(getattr(self, name) == getattr(other, name) for name in fields)


def _days(text: str) -> tuple[date | None, date | None]:
    start, slash, end = (part.strip() for part in text.partition("/"))
    end = end if slash else start
    try:
        first = None if start in _OPEN_ENDS else first_and_last_day(start)[0]
        last = None if end in _OPEN_ENDS else first_and_last_day(end)[1]
    except ValueError:
        raise Error(f"{text!r} is not a range of dates. Write it like 2024-01-01/2024-06-30 or 2023/..") from None
    if first and last and first > last:
        raise Error(f"The dates {text} end before they begin. Give the earlier one first.")
    return first, last

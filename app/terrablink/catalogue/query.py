"""What is asked of a catalogue: which one, over what area, and for which dates."""

import os
from collections.abc import Hashable, Iterable, Mapping
from datetime import date
from typing import NamedTuple, TypeAlias

import msgspec
import shapely
from msgspec.structs import replace

from terrablink.catalogue.areas import MAX_SITES, area_of
from terrablink.catalogue.places import Places, read_places
from terrablink.errors import Error
from terrablink.imagery import addresses, sites
from terrablink.imagery.band_roles import normalise_word
from terrablink.imagery.dates import parse_day_range

Where: TypeAlias = shapely.Geometry | Mapping[str, shapely.Geometry] | Places | str | os.PathLike[str]

_OPEN_ENDS = ("", "..")


class Catalogue(NamedTuple):
    """A STAC API that is offered by name."""

    name: str
    title: str
    address: str
    collections: tuple[str, ...]
    """Some to offer before anything connects, the usual one first."""


EARTH_SEARCH = Catalogue(
    "earth-search",
    "Earth Search",
    "https://earth-search.aws.element84.com/v1",
    ("sentinel-2-c1-l2a", "sentinel-2-l2a", "landsat-c2-l2", "sentinel-1-grd"),
)
PLANETARY_COMPUTER = Catalogue(
    "planetary-computer",
    "Planetary Computer",
    "https://planetarycomputer.microsoft.com/api/stac/v1",
    ("sentinel-2-l2a", "landsat-c2-l2", "naip"),
)
CATALOGUES = (EARTH_SEARCH, PLANETARY_COMPUTER)


class Search(msgspec.Struct, frozen=True):
    """A catalogue search. It holds no token, so it may be stored. Make one with `Search.of`."""

    catalogue: str
    collection: str
    area_wkt: str
    """In longitude and latitude."""
    first: date | None = None
    last: date | None = None
    max_cloud: float | None = None
    """In percent of the whole scene."""
    bands: tuple[str, ...] = ()
    """The bands to fetch. If empty, all that see the ground."""
    places: tuple[tuple[str, str], ...] = ()
    """The name and area of each, if `area_wkt` was put together from named places."""
    notes: tuple[str, ...] = ()
    """What was left out of the file of places."""

    @classmethod
    def of(
        cls,
        catalogue: str,
        collection: str,
        area: Where,
        *,
        dates: str | None = None,
        max_cloud: float | None = None,
        bands: str | Iterable[str] | None = None,
        radius: float | str | None = None,
        name_field: str | None = None,
    ) -> "Search":
        """Check what the user typed. It does not connect.

        `area` is polygons in longitude and latitude, or such polygons by site name, or a vector file. Each polygon of
        a file is a site, and so is each point if there is a `radius`. `dates` is like "2023/2024-06" or "2024-05/..".
        """
        address = resolve_catalogue(catalogue)
        if not collection.strip():
            raise Error("No collection is given. Name one, such as sentinel-2-l2a.")
        if max_cloud is not None and not 0 <= max_cloud <= 100:
            raise Error(f"The cloud limit cannot be {max_cloud:g}. Give a percentage from 0 to 100.")
        places = _gather_places(area, radius, name_field)
        shape, *others = places.areas.values()
        whole = shapely.union_all([shape, *others]) if others else shape
        named = tuple((name, place.wkt) for name, place in places.areas.items() if name)
        names = bands.split(",") if isinstance(bands, str) else bands or ()
        wanted = tuple(name.strip() for name in names if name.strip())
        first, last = _parse_date_range(dates or "")
        return cls(address, collection.strip(), whole.wkt, first, last, max_cloud, wanted, named, places.notes)

    @property
    def area(self) -> shapely.Geometry:
        return shapely.from_wkt(self.area_wkt)

    def within(self, area: shapely.Geometry) -> "Search":
        """The same search of one other area."""
        return replace(self, area_wkt=area.wkt, places=(), notes=())

    def includes(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max)

    @property
    def fetch_key(self) -> Hashable:
        """The same for searches that the same fetched scenes serve."""
        return self.catalogue, self.collection, self.area_wkt, self.bands


def _gather_places(area: Where, radius: float | str | None, name_field: str | None) -> Places:
    if isinstance(area, str | os.PathLike):
        places = read_places(area, radius, name_field)
    elif radius is not None or name_field:
        raise Error("A radius and a field of names are only for a vector file. Leave them out.")
    elif isinstance(area, Places):
        places = area
    elif isinstance(area, Mapping):
        sites.check_names(area)
        places = Places({name: area_of(shape, name=name) for name, shape in area.items()})
    else:
        places = Places({"": area_of(area)})
    if not 0 < len(places.areas) <= MAX_SITES:
        raise Error(f"There are {len(places.areas):,} places. Give from 1 to {MAX_SITES:,}.")
    return places


def _parse_date_range(text: str) -> tuple[date | None, date | None]:
    start, slash, end = (part.strip() for part in text.partition("/"))
    end = end if slash else start
    try:
        first = None if start in _OPEN_ENDS else parse_day_range(start)[0]
        last = None if end in _OPEN_ENDS else parse_day_range(end)[1]
    except ValueError:
        raise Error(f"{text!r} is not a range of dates. Write it like 2024-01-01/2024-06-30 or 2023/..") from None
    if first and last and first > last:
        raise Error(f"The dates {text} end before they begin. Give the earlier one first.")
    return first, last


def resolve_catalogue(name_or_address: str) -> str:
    """The address of a catalogue, given by name or address. Any token is stripped, and remembered in memory."""
    text = name_or_address.strip()
    if text.lower().startswith(("http://", "https://")):
        return addresses.remember_token(text)
    for known in CATALOGUES:
        if normalise_word(text) == normalise_word(known.name):
            return known.address
    names = ", ".join(known.name for known in CATALOGUES)
    raise Error(f"{text!r} is not a catalogue. Give {names}, or an address that starts with https://.")

"""An acquisition while a delivery is sorted, with what its name, folder and provider say, and what the user is told."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import PurePath
from typing import Any

import msgspec

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Granule, IgnoredFile
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.files import File, Folder
from terrablink.imagery.sources.interface import Claim

_MAX_NAMED = 3


class Reason(StrEnum):
    """Why a file is left out, the most surprising first."""

    UNREADABLE = "a picture that cannot be read"
    UNDATED_BAND = "a single band with no date"
    UNPLACED = "a picture with no georeferencing"
    UNMATCHED_MASK = "a mask that matches no image"
    MAP = "a mask or map of unknown meaning"
    SECOND_DEM = "a second DEM"
    EXPORT = "a file that Terrablink exported"
    COPY = "a copy of a pass that is already there"
    VARIANT = "another product of a pass that is already there"
    PREVIEW = "a preview or logo"
    EXTRA = "an auxiliary file of a product"


class Record:
    def __init__(self) -> None:
        self.remarks: list[str] = []
        self._left_out: dict[Address, Reason] = {}

    def leave_out(self, addresses: Iterable[Address], reason: Reason) -> None:
        self._left_out.update(dict.fromkeys(addresses, reason))

    def left_out(self, acquisitions: Sequence[Acquisition]) -> list[IgnoredFile]:
        """A cube of which one step was left out is still in use."""
        used = {address for acquisition in acquisitions for address in acquisition.addresses()}
        return [IgnoredFile(one.name, reason.value) for one, reason in self._left_out.items() if one not in used]

    def notes(self, acquisitions: Sequence[Acquisition]) -> list[str]:
        """A sentence for each remark and each reason, and one on what was grouped."""
        names = defaultdict(list)
        for one in self.left_out(acquisitions):
            names[one.reason].append(one.name)
        left_out = [_left_out_note(names[reason], reason) for reason in Reason if reason in names]
        return [*self.remarks, *_grouping_note(acquisitions), *left_out]


def listed(names: Sequence[str]) -> str:
    if len(names) > _MAX_NAMED:
        return f"{', '.join(names[: _MAX_NAMED - 1])} and {len(names) - _MAX_NAMED + 1:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _left_out_note(names: Sequence[str], reason: Reason) -> str:
    if len(names) == 1:
        return f"{names[0]} is {reason}, and is left out."
    return f"{listed(names)} are left out: each is {reason}."


def _grouping_note(acquisitions: Sequence[Acquisition]) -> list[str]:
    """A mask beside its image is no news."""
    counts = [
        len({band.address.path for granule in acquisition.granules for band in granule.bands})
        for acquisition in acquisitions
    ]
    grouped = [count for count in counts if count > 1]
    if not grouped:
        return []
    return [f"{sum(grouped):,} files are the bands or tiles of {len(grouped):,} date{'s' * (len(grouped) > 1)}."]


_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp"}

Scene = tuple[PurePath, str]


def scene_of(file: File, claim: Claim) -> Scene:
    return claim.root or file.path.parent, claim.scene


def is_picture(file: File) -> bool:
    return file.path.suffix.lower() in _PICTURE_SUFFIXES


@dataclass(frozen=True, eq=False)
class Product:
    acquisition: Acquisition
    file: File
    """The first of its files."""
    claim: Claim | None = None
    hints: frozenset[str] = frozenset()
    """The words of its name that not all the names of its day have."""
    label: str = ""
    """The word that names its band, while it is a single band that has found no others."""
    bundled: bool = False
    """Its bands come from several files."""

    @property
    def granule(self) -> Granule:
        return self.acquisition.granules[0]

    @property
    def grid(self) -> Grid:
        return self.granule.grid

    @property
    def scene(self) -> Scene | None:
        return scene_of(self.file, self.claim) if self.claim else None

    @property
    def when(self) -> datetime | None:
        """A TIFF's own time is often that of its export, which files of many dates share."""
        return None if self.acquisition.date_source == "TIFF tag" else self.acquisition.when

    @property
    def overpass(self) -> timedelta | None:
        return self.claim.overpass if self.claim else None

    @property
    def claimed_bands(self) -> bool:
        """A provider has named its bands."""
        return bool(self.claim and self.claim.bands)

    @property
    def single(self) -> bool:
        """A file of one band, and not one step of a series."""
        return self.file.header.count == 1 and len(self.granule.bands) == 1

    @property
    def of_single_bands(self) -> bool:
        return self.single or (self.bundled and self.file.header.count == 1)

    @property
    def deep(self) -> bool:
        """It has more than 8 bits."""
        return self.file.header.dtype not in ("uint8", "int8")

    @property
    def derived(self) -> bool:
        return self.of_single_bands and not self.claimed_bands and bool(self.hints & file_names.DERIVED)

    @property
    def panchromatic(self) -> bool:
        return self.single and (self.acquisition.band_names == ("pan",) or bool(self.hints & file_names.PANCHROMATIC))

    @property
    def rendered(self) -> bool:
        if self.claim:
            return self.claim.rendered
        return not (self.bundled or self.deep) and bool(self.hints & file_names.RENDERED)

    @property
    def secondary(self) -> bool:
        """Its name says that it goes with another file of the same pass."""
        return self.derived or self.panchromatic or self.rendered

    @property
    def marked_as_copy(self) -> bool:
        return file_names.marks_a_copy(self.file.stem)

    @property
    def version(self) -> tuple[int, ...]:
        """A second date in a name is that of processing."""
        if self.claim:
            return self.claim.version
        days = sorted({day.toordinal() for day in dates.dates_in(self.file.stem)})
        return *file_names.version_in(self.file.stem), *days[1:]

    def merit(self) -> tuple[Any, ...]:
        """Of the products of one pass, the one with the most is used."""
        ground = [name for name in self.acquisition.band_names if band_roles.sees_ground(name)]
        radar = self.label in band_roles.POLARISATIONS or not set(ground).isdisjoint(band_roles.POLARISATIONS)
        kind = not self.derived, not self.panchromatic, not self.rendered, len(ground) > 1 or radar
        content = self.deep, len(ground), not self.marked_as_copy, self.version
        return *kind, *content, not is_picture(self.file), -round(self.grid.pixel_size, 2)

    def addresses(self) -> Iterator[Address]:
        return self.acquisition.addresses()

    def with_acquisition(self, **fields: Any) -> "Product":
        return replace(self, acquisition=msgspec.structs.replace(self.acquisition, **fields))


def with_hints(products: Sequence[Product]) -> list[Product]:
    """A word that all files of a day have, as in `study_area_...` or `green_bay_...`, says nothing of any of them."""
    names = {product: frozenset(file_names.split_words(product.file.stem)) for product in products}
    days = {product: product.when.date() if product.when else product.file.path.parent for product in products}
    by_day = defaultdict(list)
    for product, name in names.items():
        by_day[days[product]].append(name)
    shared = {day: frozenset.intersection(*found) if len(found) > 1 else frozenset() for day, found in by_day.items()}
    return [replace(product, hints=name - shared[days[product]]) for product, name in names.items()]


_NESTED = re.compile(r"(?:^|/)(\d{4}/\d\d?/\d\d?)$")


def dated(products: Sequence[Product]) -> list[Product]:
    """Folders are dates if they differ. One dated folder that holds everything may be named for the day's work."""
    found = [_nearest_date(product) for product in products]
    own = {product.when.date() for product in products if product.when}
    if len({when for when in found if when}) < 2 and not any(when and own == {when.date()} for when in found):
        return list(products)
    return [_with_date(product, when) for product, when in zip(products, found, strict=True)]


def settled(products: Sequence[Product]) -> list[Product]:
    """A lone product takes its folder's date. A date with two meanings is refused, since it decides the order."""
    undated = [product for product in products if product.when is None]
    for product in undated:
        dates.refuse_ambiguous(product.file.name, product.file.address.name)
    folders = dict.fromkeys(product.file.folder for product in undated)
    for folder in folders if len(folders) > 1 else ():
        dates.refuse_ambiguous(folder.name, f"the folder {folder.name}")
    if len(products) == 1 and not products[0].file.named:
        return [_with_date(products[0], _nearest_date(products[0]))]
    return list(products)


def _with_date(product: Product, when: datetime | None) -> Product:
    return product.with_acquisition(when=when, date_source="folder name") if when and not product.when else product


def _nearest_date(product: Product) -> datetime | None:
    return next((when for folder in product.file.folders if (when := folder.once(_date_of, folder))), None)


def _date_of(folder: Folder) -> datetime | None:
    nested = _NESTED.search(folder.path.as_posix())
    return dates.date_in(nested[1] if nested else folder.name)

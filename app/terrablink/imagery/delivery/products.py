"""Products: the images of a delivery while it is sorted, with what their names, folders and providers say."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Any

import msgspec

from terrablink.imagery import band_roles, dates
from terrablink.imagery.acquisitions import Acquisition, Granule
from terrablink.imagery.addresses import Address
from terrablink.imagery.grid import Grid
from terrablink.imagery.sources import file_names
from terrablink.imagery.sources.files import File, Folder
from terrablink.imagery.sources.interface import Claim

_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp"}

SceneKey = tuple[PurePath, str]
"""A product's folder, and the provider's name for its scene."""

_NESTED_DATE = re.compile(r"(?:^|/)(\d{4}/\d\d?/\d\d?)$")


@dataclass(frozen=True, eq=False)
class Product:
    """One granule of one date, with the file and the claim that it came from.

    It exists only while a delivery is sorted. It starts as one file, gains other band files and masks, and ends as a
    granule of an `Acquisition`.
    """

    acquisition: Acquisition
    """Its name, time and sensor, and its one granule."""
    file: File
    """The first of its files."""
    claim: Claim | None = None
    distinctive_words: frozenset[str] = frozenset()
    """The words of its name that some other name of its day lacks."""
    band_label: str = ""
    """The word that names its band, until it is joined with the other bands."""
    from_band_files: bool = False
    """Whether its bands come from several files."""

    @property
    def granule(self) -> Granule:
        return self.acquisition.granules[0]

    @property
    def grid(self) -> Grid:
        return self.granule.grid

    @property
    def scene(self) -> SceneKey | None:
        return scene_key(self.file, self.claim) if self.claim else None

    @property
    def when(self) -> datetime | None:
        """Its time, unless that is only a TIFF tag, which is often the time of export and shared by many dates."""
        return None if self.acquisition.date_source == "TIFF tag" else self.acquisition.when

    @property
    def overpass(self) -> timedelta | None:
        return self.claim.overpass if self.claim else None

    @property
    def has_claimed_bands(self) -> bool:
        """Whether a provider has named its bands."""
        return bool(self.claim and self.claim.bands)

    @property
    def is_single_band(self) -> bool:
        """Whether it is a whole file of one band, and not one date of a series."""
        return self.file.header.count == 1 and len(self.granule.bands) == 1

    @property
    def has_single_band_files(self) -> bool:
        return self.is_single_band or (self.from_band_files and self.file.header.count == 1)

    @property
    def has_high_bit_depth(self) -> bool:
        """Whether it has more than 8 bits."""
        return self.file.header.dtype not in ("uint8", "int8")

    @property
    def is_derived(self) -> bool:
        """Whether its name says that it is an index, an angle or the like."""
        return (
            self.has_single_band_files
            and not self.has_claimed_bands
            and bool(self.distinctive_words & file_names.DERIVED)
        )

    @property
    def is_panchromatic(self) -> bool:
        return self.is_single_band and (
            self.acquisition.band_names == ("pan",) or bool(self.distinctive_words & file_names.PANCHROMATIC)
        )

    @property
    def is_rendered(self) -> bool:
        """Whether it is a picture made from the bands, such as a true-colour image."""
        if self.claim:
            return self.claim.rendered
        return not (self.from_band_files or self.has_high_bit_depth) and bool(
            self.distinctive_words & file_names.RENDERED
        )

    @property
    def is_secondary(self) -> bool:
        """Whether it seems to accompany a better product of the same pass."""
        return self.is_derived or self.is_panchromatic or self.is_rendered

    @property
    def is_named_as_copy(self) -> bool:
        return file_names.is_named_as_copy(self.file.stem)

    @property
    def version(self) -> tuple[int, ...]:
        """A sort key among copies. A second date in a name is that of processing."""
        if self.claim:
            return self.claim.version
        days = sorted({day.toordinal() for day in dates.find_dates(self.file.stem)})
        return *file_names.parse_version(self.file.stem), *days[1:]

    def rank(self) -> tuple[Any, ...]:
        """A sort key: of the products of one pass, the highest is used. Earlier items count more."""
        ground_bands = [name for name in self.acquisition.band_names if band_roles.sees_ground(name)]
        is_radar = not {self.band_label, *ground_bands}.isdisjoint(band_roles.POLARISATIONS)
        return (
            not self.is_derived,
            not self.is_panchromatic,
            not self.is_rendered,
            len(ground_bands) > 1 or is_radar,
            self.has_high_bit_depth,
            len(ground_bands),
            not self.is_named_as_copy,
            self.version,
            not is_picture(self.file),
            -round(self.grid.pixel_size, 2),
        )

    def addresses(self) -> Iterator[Address]:
        return self.acquisition.addresses()

    def with_acquisition(self, **fields: Any) -> "Product":
        return replace(self, acquisition=msgspec.structs.replace(self.acquisition, **fields))


def scene_key(file: File, claim: Claim) -> SceneKey:
    return claim.root or file.path.parent, claim.scene


def is_picture(file: File) -> bool:
    return file.path.suffix.lower() in _PICTURE_SUFFIXES


def find_distinctive_words(products: Sequence[Product]) -> list[Product]:
    """Set each product's `distinctive_words`. One that all of a day share, as in `green_bay_...`, names no band."""
    names = {product: frozenset(file_names.split_words(product.file.stem)) for product in products}
    days = {product: product.when.date() if product.when else product.file.path.parent for product in products}
    by_day = defaultdict(list)
    for product, name in names.items():
        by_day[days[product]].append(name)
    shared = {day: frozenset.intersection(*found) if len(found) > 1 else frozenset() for day, found in by_day.items()}
    return [replace(product, distinctive_words=name - shared[days[product]]) for product, name in names.items()]


def date_from_folders(products: Sequence[Product]) -> list[Product]:
    """Date the undated products by their folders, if those differ. A single folder may be named for the day's work."""
    found = [find_folder_date(product.file) for product in products]
    own = {product.when.date() for product in products if product.when}
    if len({when for when in found if when}) < 2 and not any(when and own == {when.date()} for when in found):
        return list(products)
    return [_set_folder_date(product, when) for product, when in zip(products, found, strict=True)]


def find_folder_date(file: File) -> datetime | None:
    """That of the nearest folder which is named by one."""
    return next((when for folder in file.folders if (when := folder.cached(_parse_folder_date, folder))), None)


def _parse_folder_date(folder: Folder) -> datetime | None:
    nested = _NESTED_DATE.search(folder.path.as_posix())
    return dates.find_date(nested[1] if nested else folder.name)


def _set_folder_date(product: Product, when: datetime | None) -> Product:
    return product.with_acquisition(when=when, date_source="folder name") if when and not product.when else product


def finish_dates(products: Sequence[Product]) -> list[Product]:
    """Date a lone product by its folder. Refuse names with ambiguous dates, since dates decide the order."""
    undated = [product for product in products if product.when is None]
    for product in undated:
        dates.refuse_ambiguous(product.file.name, product.file.address.name)
    folders = dict.fromkeys(product.file.folder for product in undated)
    for folder in folders if len(folders) > 1 else ():
        dates.refuse_ambiguous(folder.name, f"the folder {folder.name}")
    if len(products) == 1 and not products[0].file.given_by_name:
        return [_set_folder_date(products[0], find_folder_date(products[0].file))]
    return list(products)

"""Scenes: the files of one product, with as much of its place and time as one of their headers tells."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, auto
from functools import cached_property, lru_cache

from terrablink.errors import Error
from terrablink.imagery import band_roles, dates
from terrablink.imagery.delivery import ancillary, ignored_files
from terrablink.imagery.delivery.products import Product, find_folder_date, is_picture, scene_key
from terrablink.imagery.grid import Grid
from terrablink.imagery.sources import file_names, identify_file
from terrablink.imagery.sources.files import File
from terrablink.imagery.sources.generic import read_acquisitions
from terrablink.imagery.sources.interface import Claim
from terrablink.progress import Progress

_ORDER_WORD = re.compile(r"(?<![a-z])(before|after|pre|post)(?![a-z])", re.IGNORECASE)
_YEAR_OR_MONTH = re.compile(r"(19|20)\d\d([-_]?[01]\d)?")
_MONTH_OR_DAY = re.compile(r"\d\d?")
_WORD = re.compile(r"[^\W_]+")
_NAMES_CACHED = 256  # the same folders are in many paths
_SEPARATORS = "-_., "
_KIND_WORDS = file_names.RENDERED | file_names.PANCHROMATIC | file_names.DERIVED | file_names.COPY
_KIND_FOLDERS = (
    file_names.DERIVED | file_names.RENDERED | file_names.PREVIEW | file_names.HEIGHTS | set(file_names.NAMED_MASKS)
)


class Kind(Enum):
    IMAGE = auto()
    DAMAGED = auto()
    HEIGHTS = auto()
    EXTRA = auto()
    """A mask, a preview or the like, which goes with some images and is no date itself."""


@dataclass(frozen=True, eq=False)
class SceneHeader:
    files: list[File]
    """The first is the one that was opened."""
    kind: Kind
    grid: Grid | None = None
    times: tuple[datetime, ...] = ()
    """Of its dates, as far as the file itself gives them. A cube has many."""
    is_claimed: bool = False
    """Whether a provider knows it."""

    @property
    def file(self) -> File:
        return self.files[0]

    @cached_property
    def days(self) -> frozenset[date]:
        found = self.times or filter(None, [find_folder_date(self.file)])
        return frozenset(when.date() for when in found) if self.is_a_date else frozenset()

    @property
    def is_a_date(self) -> bool:
        return self.kind in (Kind.IMAGE, Kind.DAMAGED)

    @cached_property
    def looks(self) -> frozenset[Hashable]:
        """A key for each of its dates. The bands and the lesser products of one date share theirs."""
        if not self.is_a_date:
            return frozenset()
        if self.times:
            return frozenset(self.times)
        if self.days and not self.is_named_in_order:
            return self.days
        folders = tuple(name for name in self.file.path.parent.parts if not _names_a_band(name))
        return frozenset([(folders, file_names.strip_words(_remove_band(self.file.stem), _KIND_WORDS))])

    @cached_property
    def is_named_in_order(self) -> bool:
        """Whether it or its folder is called before or after."""
        return bool(_ORDER_WORD.search(self.file.stem) or _ORDER_WORD.fullmatch(self.file.folder.name))

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The folders of its path that may name a place: not those of a date, a band or masks, nor its product's."""
        path = self.file.path.parts[: self._product_depth]
        return tuple(_list_place_folders(path, may_be_years=not _ORDER_WORD.search(self.file.stem)))

    @cached_property
    def words(self) -> list[str]:
        """Those of its name, and of its product's, that may name a place."""
        *product, _ = self.file.path.parts[self._product_depth :]
        name = "_".join([*product[:1], _remove_band(self.file.stem)])
        return [word for word in dict.fromkeys(_WORD.findall(_remove_time(name))) if word.lower() not in _KIND_WORDS]

    @cached_property
    def _product_depth(self) -> int:
        """Where in its path its product begins: at a provider's folder or archive that bears its date, or at itself."""
        *folders, _ = self.file.path.parts
        days = {when.date() for when in self.times} if self.is_claimed else set()

        def is_its_own(name: str) -> bool:
            return any(when.date() in days for when in dates.find_dates(name)) and bool(_remove_time(name))

        return next((depth for depth, name in enumerate(folders) if days and is_its_own(name)), len(folders))


@lru_cache(maxsize=_NAMES_CACHED)
def _remove_band(stem: str) -> str:
    return next((word.rest for word in file_names.find_band_words(stem)), stem)


def _names_a_band(folder: str) -> bool:
    return not _remove_band(folder)


@lru_cache(maxsize=_NAMES_CACHED)
def _remove_time(name: str) -> str:
    return _ORDER_WORD.sub("", dates.remove_dates(name)).strip(_SEPARATORS)


def _list_place_folders(folders: Sequence[str], *, may_be_years: bool) -> Iterator[str]:
    """Unless they `may_be_years`, folders such as 2020 are taken for numbered places."""
    within_a_year = False
    for name in folders:
        is_year = may_be_years and _YEAR_OR_MONTH.fullmatch(name)
        within_a_year = bool(is_year or (within_a_year and _MONTH_OR_DAY.fullmatch(name)))
        is_of_a_kind = _names_a_band(name) or band_roles.normalise_word(name) in _KIND_FOLDERS
        if not (within_a_year or is_of_a_kind) and (rest := _remove_time(name)):
            yield rest


def read_scenes(files: Sequence[File], progress: Progress) -> list[SceneHeader]:
    """Group files by the products that providers know, and open one file of each. A failure is left for later."""
    previews = ignored_files.find_previews(files)
    products: dict[Hashable, dict[File, Claim | None]] = defaultdict(dict)
    for number, file in enumerate(files):
        progress("Listing images", number / len(files) / 2)
        claim = None if file in previews else _identify(file)
        products[scene_key(file, claim) if claim else file][file] = claim
    scenes = []
    for number, claims in enumerate(products.values()):
        progress("Listing images", (1 + number / len(products)) / 2)
        scenes.append(SceneHeader([*claims], Kind.EXTRA) if previews.issuperset(claims) else _read_scene(claims))
    return scenes


def _identify(file: File) -> Claim | None:
    with suppress(Error, OSError):
        return identify_file(file)
    return None


def _read_scene(claims: dict[File, Claim | None]) -> SceneHeader:
    """A product is placed by the first of its images that can be read, so that one damaged band does not hide it."""
    images = [file for file, claim in claims.items() if not (claim and (claim.extra or claim.mask))]
    is_claimed = any(claims.values())
    if not images:
        return SceneHeader([*claims], Kind.EXTRA)
    for file in images:
        with suppress(Error, OSError):
            products = [Product(one, file, claims[file]) for one in read_acquisitions(file, claims[file])]
            times = tuple(product.when for product in products if product.when)
            files = [file, *(other for other in claims if other is not file)]
            return SceneHeader(files, _judge_kind(products[0]), products[0].grid, times, is_claimed)
    times = tuple(filter(None, [dates.find_date(images[0].name)]))
    return SceneHeader([*claims], Kind.DAMAGED, times=times, is_claimed=is_claimed)


def _judge_kind(product: Product) -> Kind:
    if ancillary.is_dem(product):
        return Kind.HEIGHTS
    return Kind.EXTRA if product.file.header.is_export or ancillary.is_named_as_mask(product) else Kind.IMAGE


def are_pictures(scenes: Sequence[SceneHeader]) -> bool:
    return all(is_picture(scene.file) for scene in scenes)

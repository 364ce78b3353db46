"""A file as a provider sees it: its name, its raster header, and the folder and metadata files around it."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar
from xml.etree import ElementTree

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import band_roles, masks
from terrablink.imagery.acquisitions import Band, Granule
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import read_metadata
from terrablink.imagery.own_exports import is_export
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.imagery.raster.georeference import by_rpcs, read_native_grid
from terrablink.imagery.raster.scene_sample import choose_probe_windows

MAX_SIDE_PX = 1_000_000
MAX_BANDS = 1000

_CUBE_DRIVERS = ("netCDF", "Zarr")
_MAX_BAND_NAME_LETTERS = 16
_MAX_MICROMETRES = 100  # a larger wavelength is in nanometres
_COLOURS = {ColorInterp.red: "red", ColorInterp.green: "green", ColorInterp.blue: "blue"}

_ASSIGNMENT = re.compile(r'(\w+)[ \t]*=[ \t]*"?([^";\r\n]*)')

T = TypeVar("T")

_SAMPLE_SIDE_PX = 64


@dataclass(frozen=True)
class Header:
    """What a raster file says of itself."""

    granule: Granule | None = None
    """Its grid, and its bands other than alpha. None for a cube, whose variables are the rasters."""
    descriptions: tuple[str, ...] = ()
    """One for each of those bands."""
    dtype: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    unit: str = ""
    is_export: bool = False

    @property
    def count(self) -> int:
        return len(self.descriptions)

    @property
    def holds_integers(self) -> bool:
        """Floats have usually been scaled to reflectance already."""
        return "int" in self.dtype

    @property
    def described_roles(self) -> tuple[str, ...]:
        """The bands' roles if every description gives one, else empty."""
        found = tuple(filter(None, band_roles.roles_from_names(self.descriptions)))
        return found if len(found) == self.count else ()


class Folder:
    """A folder on disk or in an archive. Of one on a server, only the files that were given are known."""

    def __init__(self, path: PurePath, folders: "FolderTree") -> None:
        self.path = path
        self.name = path.name
        self.given: list[Address] = []
        self.on_disk = False
        self._folders = folders
        self._cache: dict[tuple[object, ...], Any] = {}

    @property
    def parent(self) -> "Folder":
        parent = self._folders.at(self.path.parent)
        parent.on_disk |= self.on_disk
        return parent

    @cached_property
    def _by_name(self) -> dict[str, Address]:
        found = list(self.given)
        if self.on_disk:
            with suppress(OSError):  # one may be let into a folder and not into the one above
                found += [Address(str(path)) for path in sorted(Path(self.path).iterdir())]
        return {address.path.name.lower(): address for address in found}

    def find(self, name: str) -> Address | None:
        """The file of this name, in any case, if there is one."""
        return self._by_name.get(name.lower())

    def find_all(self, pattern: re.Pattern[str]) -> list[Address]:
        """The files whose whole names match."""
        return [address for address in self._by_name.values() if pattern.fullmatch(address.path.name)]

    def cached(self, function: Callable[..., T], *arguments: object) -> T:
        """Call `function(*arguments)` once, so that a product's metadata is parsed once for all of its files."""
        key = function, *arguments
        if key not in self._cache:
            self._cache[key] = function(*arguments)
        return self._cache[key]

    def addresses(self) -> Iterable[Address]:
        return self._by_name.values()


class FolderTree:
    """The folders of one delivery, so that each has one `Folder` and one cache."""

    def __init__(self, addresses: Iterable[Address]) -> None:
        self._by_path: dict[PurePath, Folder] = {}
        for address in addresses:
            folder = self.at(address.path.parent)
            if address.remote or address.member:
                folder.given.append(address)
            else:
                folder.on_disk = True

    def at(self, path: PurePath) -> Folder:
        if path not in self._by_path:
            self._by_path[path] = Folder(path, self)
        return self._by_path[path]


class File:
    """One raster of a delivery. It is opened only when its header or pixels are asked for."""

    def __init__(
        self, address: Address, folder: Folder, datasets: DatasetPool, found_in: PurePath | None = None
    ) -> None:
        """`found_in` is the folder or archive that the user gave. It is None for a file that was given by name."""
        self.address = address
        self.path = address.path
        self.name = self.path.name
        self.stem = self.path.stem
        self.folder = folder
        self.datasets = datasets
        self.found_in = found_in

    @property
    def given_by_name(self) -> bool:
        return self.found_in is None

    @cached_property
    def folders(self) -> list[Folder]:
        """Its own folder, and those above it up to the one that was given."""
        found = [self.folder]
        while self.found_in and self.found_in in found[-1].path.parents:
            found.append(found[-1].parent)
        return found

    @property
    def header(self) -> Header:
        if isinstance(self._header, Error):
            raise self._header
        return self._header

    @cached_property
    def _header(self) -> Header | Error:
        """A failure is kept too, so that a server's retries are sat through once."""
        try:
            with self.datasets.open(self.address) as dataset:
                return read_header(dataset, self.address)
        except Error as error:
            return error

    @cached_property
    def sample(self) -> Array:
        """A coarse sample of the whole first band, as stored."""
        with self.datasets.open(self.address) as dataset:
            return dataset.read(1, out_shape=tuple(min(side, _SAMPLE_SIDE_PX) for side in dataset.shape))

    @cached_property
    def centre_sample(self) -> Array:
        """A window at full resolution from the centre of the first band."""
        with self.datasets.open(self.address) as dataset:
            return dataset.read(1, window=choose_probe_windows(dataset)[0])

    def sibling(self, name: str) -> "File | None":
        """The file of this name in the same folder, if there is one."""
        address = self.folder.find(name)
        return File(address, self.folder, self.datasets, self.found_in) if address else None


def read_text(address: Address) -> str:
    """Read a metadata file in whatever encoding it has."""
    from charset_normalizer import from_bytes  # slow to import, and most imagery has no such file

    return str(from_bytes(read_metadata(address)).best() or "")


def read_xml_elements(address: Address) -> list[tuple[str, ElementTree.Element]]:
    """Every element, under its tag without the namespace."""
    try:
        root = ElementTree.fromstring(read_metadata(address))
    except ElementTree.ParseError as error:
        raise Error(f"{address.name} is truncated or damaged ({error}). Download it again.") from error
    return [(element.tag.rpartition("}")[2], element) for element in root.iter()]


def read_key_values(address: Address) -> list[tuple[str, str]]:
    """The keys and values, in order and at any depth, of XML, JSON or lines of `KEY = value`."""
    suffix = address.path.suffix.lower()
    if suffix == ".xml":
        return [(tag, (element.text or "").strip()) for tag, element in read_xml_elements(address)]
    if suffix != ".json":
        return [(key, value.strip()) for key, value in _ASSIGNMENT.findall(read_text(address))]
    pairs: list[tuple[str, str]] = []
    try:
        json.loads(read_metadata(address), object_pairs_hook=pairs.extend)
    except ValueError as error:
        raise Error(f"{address.name} is truncated or damaged. Download it again.") from error
    return pairs


def read_header(dataset: DatasetReader, address: Address) -> Header:
    if not dataset.count or dataset.driver in _CUBE_DRIVERS:
        return Header()
    if dataset.count > MAX_BANDS:
        raise Error(f"{address.name} has {dataset.count:,} bands, past the limit of {MAX_BANDS:,}. Take a subset.")
    require_complete(dataset, address)
    alpha = _find_alpha(dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    bands = _read_bands(dataset, address, indexes)
    return Header(
        Granule(read_native_grid(dataset), bands, alpha_index=alpha, by_rpcs=by_rpcs(dataset)),
        tuple((dataset.descriptions[index - 1] or "").strip() for index in indexes),
        dataset.dtypes[0],
        dataset.tags() | dataset.tags(ns="ENVI") | dataset.tags(ns="IMAGERY"),
        _read_unit(dataset),
        is_export(dataset, local=not address.remote),
    )


def _find_alpha(dataset: DatasetReader) -> int | None:
    if dataset.count < 2 or ColorInterp.alpha not in dataset.colorinterp:
        return None
    index = dataset.colorinterp.index(ColorInterp.alpha) + 1
    sample = np.stack([dataset.read(index, window=window) for window in choose_probe_windows(dataset)])
    return index if masks.is_true_alpha(sample) else None


def _read_bands(dataset: DatasetReader, address: Address, indexes: list[int]) -> tuple[Band, ...]:
    if dataset.colorinterp[0] == ColorInterp.palette:
        return tuple(Band(name, address, palette_channel=channel) for channel, name in enumerate(_COLOURS.values()))
    empty = _find_empty_bands(dataset, indexes)
    return tuple(
        read_band_scaling(dataset, address, index, f"empty {index}" if index in empty else name)
        for index, name in zip(indexes, _name_bands(dataset, indexes), strict=True)
    )


def _find_empty_bands(dataset: DatasetReader, indexes: list[int]) -> set[int]:
    """Bands that are all nodata, such as an imaging spectrometer's bad ones. Each would mask every pixel."""

    def has_values(index: int, window: Window) -> bool:
        values = dataset.read([index], window=window)
        missing = masks.find_nodata(abs(values) if values.dtype.kind == "c" else values, dataset.nodata)
        return missing is None or not missing.all()

    empty = set(indexes)
    if len(indexes) == 1 or (dataset.nodata is None and dataset.dtypes[0].startswith("uint")):
        return set()
    for window in choose_probe_windows(dataset):
        empty = {index for index in empty if not has_values(index, window)}
    return empty if len(empty) < len(indexes) else set()


def _name_bands(dataset: DatasetReader, indexes: list[int]) -> list[str]:
    descriptions = [(dataset.descriptions[index - 1] or "").strip() for index in indexes]
    found = band_roles.roles_from_names(descriptions)
    colours = [_COLOURS.get(dataset.colorinterp[index - 1]) for index in indexes]
    if not any(found):
        if wavelengths := _read_wavelengths_nm(dataset, indexes):
            found = band_roles.roles_from_wavelengths(wavelengths)
        elif all(colours[:3]) and len(indexes) in (3, 4):
            found = [*colours[:3], "nir"][: len(indexes)]
    short = [text if len(text) <= _MAX_BAND_NAME_LETTERS else "" for text in descriptions]
    return band_roles.make_distinct([role or text for role, text in zip(found, short, strict=True)])


def _read_wavelengths_nm(dataset: DatasetReader, indexes: list[int]) -> list[float]:
    try:
        centres = [float(dataset.tags(i)["wavelength"]) for i in indexes]
    except (KeyError, ValueError):
        return []
    return [centre * 1000 if centre < _MAX_MICROMETRES else centre for centre in centres]


def _read_unit(dataset: DatasetReader) -> str:
    """The unit of the first band's values."""
    tags = {key.lower(): value for key, value in (dataset.tags() | dataset.tags(1)).items()}
    return dataset.units[0] or tags.get("units") or tags.get("unit") or tags.get("vertical_units", "")


def read_band_scaling(dataset: DatasetReader, address: Address, index: int, name: str) -> Band:
    return Band(name, address, index, dataset.scales[index - 1] or 1.0, dataset.offsets[index - 1])


def require_complete(dataset: DatasetReader, address: Address) -> None:
    """Refuse a raster that is too large or is truncated, before any long work."""
    if max(dataset.shape) > MAX_SIDE_PX:
        raise Error(
            f"{address.name} is {dataset.width:,} x {dataset.height:,} pixels, past the limit of "
            f"{MAX_SIDE_PX:,} a side. Cut out the area of interest first."
        )
    if dataset.driver == "ENVI" and not (address.member or address.remote):
        # GDAL reads the missing end of an ENVI file as zeros.
        needed = dataset.count * dataset.width * dataset.height * np.dtype(dataset.dtypes[0]).itemsize
        if dataset.tags(ns="ENVI").get("file_compression") != "1" and Path(address.file).stat().st_size < needed:
            raise Error(f"{address.name} is truncated: it is shorter than its header says. Copy it again.")
    dataset.read(dataset.count, window=Window(dataset.width - 1, dataset.height - 1, 1, 1))

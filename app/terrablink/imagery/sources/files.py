"""A file as a provider sees it: its name, its header, and the metadata that lies around it."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar
from xml.etree import ElementTree

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import read_metadata
from terrablink.imagery.raster.datasets import Datasets
from terrablink.imagery.raster.scene_sample import probes
from terrablink.imagery.sources.header import Header, read_header

_ASSIGNMENT = re.compile(r'(\w+)[ \t]*=[ \t]*"?([^";\r\n]*)')


def text_of(address: Address) -> str:
    from charset_normalizer import from_bytes  # slow to import, and most imagery has no such file

    return str(from_bytes(read_metadata(address)).best() or "")


def xml_elements(address: Address) -> list[tuple[str, ElementTree.Element]]:
    """Every element, under its tag without the namespace."""
    try:
        root = ElementTree.fromstring(read_metadata(address))
    except ElementTree.ParseError as error:
        raise Error(f"{address.name} is truncated or damaged ({error}). Download it again.") from error
    return [(element.tag.rpartition("}")[2], element) for element in root.iter()]


def pairs_in(address: Address) -> list[tuple[str, str]]:
    """The keys and values, in order and at any depth, of XML, JSON or lines of `KEY = value`."""
    suffix = address.path.suffix.lower()
    if suffix == ".xml":
        return [(tag, (element.text or "").strip()) for tag, element in xml_elements(address)]
    if suffix != ".json":
        return [(key, value.strip()) for key, value in _ASSIGNMENT.findall(text_of(address))]
    pairs: list[tuple[str, str]] = []
    try:
        json.loads(read_metadata(address), object_pairs_hook=pairs.extend)
    except ValueError as error:
        raise Error(f"{address.name} is truncated or damaged. Download it again.") from error
    return pairs


Found = TypeVar("Found")

_SAMPLE_SIDE_PX = 64


class Folder:
    """A folder on disk or in an archive. Of one on a server, only the files that were given are known."""

    def __init__(self, path: PurePath, folders: "Folders") -> None:
        self.path = path
        self.name = path.name
        self.given: list[Address] = []
        self.on_disk = False
        self._folders = folders
        self._worked_out: dict[tuple[object, ...], Any] = {}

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

    def named(self, name: str) -> Address | None:
        return self._by_name.get(name.lower())

    def matching(self, pattern: re.Pattern[str]) -> list[Address]:
        return self.once(_matching, self, pattern)

    def once(self, work: Callable[..., Found], *arguments: object) -> Found:
        """`work(*arguments)`, remembered, so that a product's metadata is parsed once for all of its files."""
        key = work, *arguments
        if key not in self._worked_out:
            self._worked_out[key] = work(*arguments)
        return self._worked_out[key]

    def addresses(self) -> Iterable[Address]:
        return self._by_name.values()


def _matching(folder: Folder, pattern: re.Pattern[str]) -> list[Address]:
    return [address for address in folder.addresses() if pattern.fullmatch(address.path.name)]


class Folders:
    """The folders of one delivery."""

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
    def __init__(self, address: Address, folder: Folder, datasets: Datasets, found_in: PurePath | None = None) -> None:
        """`found_in` is the folder or archive that the user gave. It is None for a file that was given by name."""
        self.address = address
        self.path = address.path
        self.name = self.path.name
        self.stem = self.path.stem
        self.folder = folder
        self.datasets = datasets
        self.found_in = found_in

    @property
    def named(self) -> bool:
        return self.found_in is None

    @cached_property
    def folders(self) -> list[Folder]:
        """Its own folder, and those above it up to the one that was given."""
        found = [self.folder]
        while self.found_in and self.found_in in found[-1].path.parents:
            found.append(found[-1].parent)
        return found

    @cached_property
    def header(self) -> Header:
        with self.datasets.open(self.address) as dataset:
            return read_header(dataset, self.address)

    @cached_property
    def sample(self) -> Array:
        """Pixels from all over the first band, as they are stored."""
        with self.datasets.open(self.address) as dataset:
            return dataset.read(1, out_shape=tuple(min(side, _SAMPLE_SIDE_PX) for side in dataset.shape))

    @cached_property
    def middle(self) -> Array:
        """Neighbouring pixels from the middle of the first band."""
        with self.datasets.open(self.address) as dataset:
            return dataset.read(1, window=probes(dataset)[0])

    def beside(self, name: str) -> "File | None":
        address = self.folder.named(name)
        return File(address, self.folder, self.datasets, self.found_in) if address else None

"""Listing the files in folders and in zip and tar archives, and reading the small ones."""

import tarfile
import zipfile
import zlib
from functools import lru_cache
from pathlib import Path, PurePosixPath

from terrablink.errors import Error
from terrablink.imagery.acquisitions import natural_key
from terrablink.imagery.addresses import Address

MAX_FILES = 100_000
_MAX_METADATA_BYTES = 16 << 20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


def is_archive(path: str) -> bool:
    return path.lower().endswith((".zip", ".tar", ".tar.gz", ".tgz"))


def is_zarr(path: Path) -> bool:
    """A Zarr store is a folder, and is read as one file."""
    return any((path / marker).is_file() for marker in (".zgroup", ".zarray", ".zmetadata", "zarr.json"))


def is_hidden(name: str) -> bool:
    """Whether a file or folder is skipped: a dotfile, a macOS resource folder, or a project."""
    return name.startswith(".") or name == "__MACOSX" or name.endswith(".blink")


def list_files(path: Path, *, keep_damaged: bool = False) -> list[Address]:
    """Every file below a folder or in an archive, with archives in folders opened too.

    With `keep_damaged`, an archive that cannot be listed stands for its members, until `require_listed` refuses it.
    """
    found: list[Address] = []
    waiting = [path]
    seen = set()
    while waiting:
        here = waiting.pop()
        if here.is_dir() and not is_zarr(here):
            if here.resolve() not in seen and not (here / "project.sqlite").exists():
                seen.add(here.resolve())
                waiting += sorted((p for p in here.iterdir() if not is_hidden(p.name)), key=natural_key, reverse=True)
        elif is_archive(here.name):
            try:
                members = [name for name in _list_members(here) if not any(map(is_hidden, PurePosixPath(name).parts))]
                found += [Address(str(here), member) for member in sorted(members, key=natural_key)]
            except Error:
                if not keep_damaged:
                    raise
                found.append(Address(str(here)))
        else:
            found.append(Address(str(here)))
        if len(found) + len(waiting) > MAX_FILES:
            advice = "Give the folder of the imagery itself, or the folder of each site."
            raise Error(f"{path.name} holds more than {MAX_FILES:,} files. {advice}")
    return found


def is_unlisted(address: Address) -> bool:
    """Whether it is an archive itself, and not one of its members."""
    return is_archive(address.file) and not (address.member or address.remote)


def require_listed(address: Address) -> None:
    if is_unlisted(address):
        _list_members(Path(address.file))


def _list_members(path: Path) -> list[str]:
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                return [entry.filename for entry in zipped.infolist() if not entry.is_dir()]
        return list(_read_tar_spans(path, path.stat().st_mtime_ns))
    except _DAMAGE as error:
        raise Error(f"{path.name} is truncated or is not an archive. Download it again.") from error


@lru_cache(maxsize=16)
def _read_tar_spans(path: Path, modified: int) -> dict[str, tuple[int, int]]:
    with tarfile.open(path) as tar:
        return {entry.name.removeprefix("./"): (entry.offset_data, entry.size) for entry in tar if entry.isfile()}


def find_tar_span(address: Address) -> tuple[int, int]:
    """A member's offset and size, in bytes of the uncompressed archive."""
    try:
        return _read_tar_spans(path := Path(address.file), path.stat().st_mtime_ns)[address.member]
    except (*_DAMAGE, KeyError) as error:
        raise Error(f"{address.name} is damaged or gone. Download it again.") from error


def read_metadata(address: Address) -> bytes:
    """Read a small file on disk or in an archive, up to a limit."""
    try:
        if not address.member:
            with Path(address.file).open("rb") as file:
                return file.read(_MAX_METADATA_BYTES)
        if address.file.lower().endswith(".zip"):
            with zipfile.ZipFile(address.file) as zipped, zipped.open(address.member) as member:
                return member.read(_MAX_METADATA_BYTES)
        with tarfile.open(address.file) as tar:
            inner = tar.extractfile(next(e for e in tar if e.name.removeprefix("./") == address.member))
            return inner.read(_MAX_METADATA_BYTES) if inner else b""
    except _DAMAGE as error:
        raise Error(f"{address.name} is damaged. Download it again.") from error

"""Where a raster is, and the secret parts of web addresses, which are held in memory and nowhere else.

A token is an address's query, and any password before its host.
"""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from urllib.parse import SplitResult, parse_qsl, urlsplit

import msgspec
from msgspec.structs import force_setattr

from terrablink.errors import Error

VARIABLE = "TERRABLINK_TOKENS"
"""Signed addresses, parted by spaces. That of a folder serves everything below it."""

_IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".nc", ".png", ".jpg", ".jpeg", ".img", ".zip")
_VERSION_PARAMETERS = {"versionid", "generation", "snapshot", "version", "date", "time", "id"}
_SIGNING_WORDS = ("sig", "token", "key", "expire", "auth", "secret", "pass", "policy", "x-amz-", "x-goog-")
_FINGERPRINT_MARK = "#query-"
_FINGERPRINT_DIGITS = 8

_held: dict[str, str] = {}
"""The signed address for each bare one, oldest first."""


@dataclass(frozen=True)
class Parcel:
    """This process's tokens, on their way to another. A log of a job's arguments does not show them."""

    addresses: tuple[str, ...] = field(repr=False)

    def unpack(self) -> None:
        keep_all(self.addresses)


def parcel() -> Parcel:
    return Parcel((*_held.copy().values(), *_in_environment()))


def keep(address: str) -> str:
    """Hold an address's token, if it has one, and return the address without it."""
    stripped = bare(address)
    if stripped != address:
        _held.pop(stripped, None)
        _held[stripped] = address
    return stripped


def keep_all(addresses: Iterable[str]) -> None:
    for address in addresses:
        keep(address)


def bare(address: str) -> str:
    """Where the query also says which image is meant, a digest of that part follows a `#`."""
    parts = _split(address)
    if not parts.query and "@" not in parts.netloc:
        return address
    stripped = f"{parts.scheme}://{_host(parts)}{parts.path}"
    if naming := _naming_parameters(parts):
        return stripped + _FINGERPRINT_MARK + hashlib.sha256(repr(naming).encode()).hexdigest()[:_FINGERPRINT_DIGITS]
    return stripped


def ways_to_ask(address: str) -> list[str]:
    """A bare address with each token that may open it, the likeliest first."""
    given = [*reversed(_held.copy().values()), *_in_environment()]
    if _FINGERPRINT_MARK in address:  # with any other query, the server would send another image
        return [signed for signed in given if bare(signed) == address]
    own = [_signed(address, signed) for signed in given if _covers(bare(signed), address)]
    neighbours = [signed for signed in given if _container(signed) == _container(address)]
    borrowed = [_signed(address, signed) for signed in neighbours[:1] if not _naming_parameters(_split(signed))]
    return list(dict.fromkeys([*(own or [address]), *borrowed]))


def named_in_environment(address: str) -> bool:
    return any(_covers(bare(signed), address) for signed in _in_environment())


def _in_environment() -> list[str]:
    return os.environ.get(VARIABLE, "").split()


def _covers(folder: str, address: str) -> bool:
    return f"{address}/".startswith(f"{folder.rstrip('/')}/")


def _signed(address: str, donor: str) -> str:
    """`address` with the token of `donor`, which is on the same host."""
    if bare(donor) == address:
        return donor
    return _split(donor)._replace(path=_split(address).path, fragment="").geturl()


def _container(address: str) -> tuple[str, str, str]:
    """The host and top folder. Beyond these, the files may be another owner's."""
    parts = _split(address)
    top, slash, _ = parts.path.lstrip("/").partition("/")
    return parts.scheme, _host(parts), top if slash else ""


def _naming_parameters(parts: SplitResult) -> list[tuple[str, str]]:
    parameters = sorted((name.lower(), value) for name, value in parse_qsl(parts.query))
    if parts.path.lower().endswith(_IMAGE_SUFFIXES) or parts.path.endswith("/") or not parts.path:
        return [(name, value) for name, value in parameters if name in _VERSION_PARAMETERS]
    if "sig" in dict(parameters):  # Azure's, whose other parameters are all the token's too
        return []
    return [(name, value) for name, value in parameters if not any(word in name for word in _SIGNING_WORDS)]


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:
        raise Error(f"{address} is not a web address. Check how its host is written.") from None


class Address(msgspec.Struct, frozen=True, omit_defaults=True):
    """A raster: a path or URL, then perhaps a member of that archive or a variable of that file.

    It never holds a token, so it may be stored and shown. One that it is made with passes to `tokens`.
    """

    file: str
    member: str = ""
    variable: str = ""

    def __post_init__(self) -> None:
        if self.remote:
            force_setattr(self, "file", keep(self.file))

    @property
    def remote(self) -> bool:
        return self.file.lower().startswith(("http://", "https://")) or self.in_bucket

    @property
    def in_bucket(self) -> bool:
        return self.file.lower().startswith("s3://")

    @property
    def networked(self) -> bool:
        """On the web, or on a Windows share, which even asking whether it exists would contact."""
        return self.remote or self.file.startswith(("\\\\", "//"))

    @property
    def path(self) -> PurePath:
        """For names only."""
        return PurePath(self.file.partition("#")[0] if self.remote else self.file, self.member)

    @property
    def name(self) -> str:
        return f"{PurePath(self.file).name}: {self.path.name}" if self.member else self.path.name

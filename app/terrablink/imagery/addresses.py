"""The addresses of rasters, and the access tokens of web addresses, which are kept in memory and never stored.

A token is an address's query, and any password before its host. An address is "signed" with one and "bare" without.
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
"""The environment variable of signed addresses, separated by spaces. A folder's token serves everything below it."""

_IMAGE_SUFFIXES = (".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".nc", ".png", ".jpg", ".jpeg", ".img", ".zip")
_VERSION_PARAMETERS = {"versionid", "generation", "snapshot", "version", "date", "time", "id"}
_SIGNING_WORDS = ("sig", "token", "key", "expire", "auth", "secret", "pass", "policy", "x-amz-", "x-goog-")
_FINGERPRINT_MARK = "#query-"
_FINGERPRINT_DIGITS = 8

_signed_addresses: dict[str, str] = {}
"""The signed address for each bare one, oldest first."""


class Address(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a raster is: a path or URL, and perhaps a member of that archive or a variable of that file.

    It never holds a token, so it may be stored and shown. A token that it is made with is remembered in memory.
    """

    file: str
    member: str = ""
    variable: str = ""

    def __post_init__(self) -> None:
        if self.remote:
            force_setattr(self, "file", remember_token(self.file))

    @property
    def remote(self) -> bool:
        return self.file.lower().startswith(("http://", "https://", "s3://"))

    @property
    def in_bucket(self) -> bool:
        return self.file.lower().startswith("s3://")

    @property
    def is_networked(self) -> bool:
        """Whether it is on the web or a Windows share, where even asking whether it exists makes a connection."""
        return self.remote or self.file.replace("\\", "/").startswith(("//", "/??/"))

    @property
    def path(self) -> PurePath:
        """A path to take names from. It cannot be opened if the file is remote or in an archive."""
        return PurePath(self.file.partition("#")[0] if self.remote else self.file, self.member)

    @property
    def name(self) -> str:
        return f"{PurePath(self.file).name}: {self.path.name}" if self.member else self.path.name


def remember_token(address: str) -> str:
    """Remember an address's token, if it has one, and return the bare address."""
    stripped = strip_token(address)
    if stripped != address:
        _signed_addresses.pop(stripped, None)
        _signed_addresses[stripped] = address
    return stripped


def remember_tokens(addresses: Iterable[str]) -> None:
    for address in addresses:
        remember_token(address)


def forget_tokens() -> None:
    """Forget every token that this process was given."""
    _signed_addresses.clear()


def strip_token(address: str) -> str:
    """The bare address. If the query also says which image is meant, a digest of that part follows a `#`."""
    parts = _split(address)
    if not parts.query and "@" not in parts.netloc:
        return address
    stripped = f"{parts.scheme}://{_host(parts)}{parts.path}"
    if naming := _naming_parameters(parts):
        return stripped + _FINGERPRINT_MARK + hashlib.sha256(repr(naming).encode()).hexdigest()[:_FINGERPRINT_DIGITS]
    return stripped


def _split(address: str) -> SplitResult:
    try:
        return urlsplit(address)
    except ValueError:
        raise Error(f"{address} is not a web address. Check how its host is written.") from None


def _host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def _naming_parameters(parts: SplitResult) -> list[tuple[str, str]]:
    """The query's parameters that choose an image, and are not part of a signature."""
    parameters = sorted((name.lower(), value) for name, value in parse_qsl(parts.query))
    if parts.path.lower().endswith(_IMAGE_SUFFIXES) or parts.path.endswith("/") or not parts.path:
        return [(name, value) for name, value in parameters if name in _VERSION_PARAMETERS]
    if "sig" in dict(parameters):  # Azure's, whose other parameters are all the token's too
        return []
    return [(name, value) for name, value in parameters if not any(word in name for word in _SIGNING_WORDS)]


def list_signed_addresses(address: str) -> list[str]:
    """Sign a bare address with each token that may open it, the likeliest first."""
    given = [*reversed(_signed_addresses.copy().values()), *_read_environment()]
    if _FINGERPRINT_MARK in address:  # with any other query, the server would send another image
        return [signed for signed in given if strip_token(signed) == address]
    covering = [_apply_token(address, signed) for signed in given if _covers(strip_token(signed), address)]
    neighbours = [signed for signed in given if _owner_scope(signed) == _owner_scope(address)]
    borrowed = [_apply_token(address, signed) for signed in neighbours[:1] if not _naming_parameters(_split(signed))]
    return list(dict.fromkeys([*(covering or [address]), *borrowed]))


def _read_environment() -> list[str]:
    return os.environ.get(VARIABLE, "").split()


def _apply_token(address: str, signed: str) -> str:
    """`address` with the token of `signed`, which is on the same host."""
    if strip_token(signed) == address:
        return signed
    return _split(signed)._replace(path=_split(address).path, fragment="").geturl()


def _covers(folder: str, address: str) -> bool:
    return f"{address}/".startswith(f"{folder.rstrip('/')}/")


def _owner_scope(address: str) -> tuple[str, str, str]:
    """The scheme, host and top folder. A token is not sent beyond these, where files may be another owner's."""
    parts = _split(address)
    top, slash, _ = parts.path.lstrip("/").partition("/")
    return parts.scheme, _host(parts), top if slash else ""


def is_in_environment(address: str) -> bool:
    return any(_covers(strip_token(signed), address) for signed in _read_environment())


@dataclass(frozen=True)
class PackedTokens:
    """This process's tokens, packed for another process. A log of a job's arguments does not show them."""

    addresses: tuple[str, ...] = field(repr=False)

    def unpack(self) -> None:
        remember_tokens(self.addresses)


def pack_tokens() -> PackedTokens:
    return PackedTokens((*_signed_addresses.copy().values(), *_read_environment()))

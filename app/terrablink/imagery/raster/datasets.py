"""Opening rasters with GDAL, and a pool of open datasets that lends each to one thread at a time.

A local file is read with the network off, since it may point at a server. Every error names the file.
"""

import re
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import rasterio
from rasterio.enums import MaskFlags
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from terrablink.cores import core_count
from terrablink.errors import Error
from terrablink.files import GDAL_ERRORS
from terrablink.imagery.addresses import Address
from terrablink.imagery.archives import find_tar_span
from terrablink.imagery.raster import servers

MAX_IDLE = 96  # well below the 256 open files that macOS allows
_MAX_IDLE_BULKY = 4 + 4 * core_count()
_BULKY_BLOCK_VALUES = 500_000
WEB_DRIVERS = {"WMS", "WMTS", "WCS", "OGCAPI", "DAAS", "EEDAI", "PLMOSAIC", "NGW", "STACIT", "STACTA", "HTTP"}

_SMALL_BLOCK_PX = 512
_SMALL_BLOCKS_BYTES, _LARGE_BLOCKS_BYTES = 16 << 20, 192 << 20
_met_large_blocks = threading.Event()
"""Small blocks are decoded once, into a chunk. Strips and larger blocks serve many chunks, so GDAL must keep them.
It has one cache for the whole process."""

_OPTIONS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # or a truncated JPEG reads as grey
    "GDAL_NETCDF_IGNORE_XY_AXIS_NAME_CHECKS": "YES",  # xarray's plain x and y
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # nothing is written beside the imagery
}

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def _make_uri(address: Address, path: str) -> str:
    uri = path
    if len(address.member.encode()) >= 98 and not address.file.lower().endswith(".zip"):
        # GDAL does not know the long names of a POSIX tar, so it is told where the bytes lie.
        offset, size = find_tar_span(address)
        uri = f"/vsisubfile/{offset}_{size},{'' if uri.lower().endswith('.tar') else '/vsigzip/'}{uri}"
    elif address.member:
        kind = "zip" if address.file.lower().endswith(".zip") else "tar"
        uri = f"/vsi{kind}/{{{uri}}}/{address.member}"
    if address.variable and not re.fullmatch(r'\w+:"\{file\}":[^:"]*', address.variable):
        raise Error(f"The project names a part of {address.name} that cannot be one. Detect again.")
    return address.variable.replace("{file}", uri) if address.variable else uri


def _make_options(network: dict[str, str]) -> dict[str, Any]:
    cache_bytes = _LARGE_BLOCKS_BYTES if _met_large_blocks.is_set() else _SMALL_BLOCKS_BYTES
    return {"GDAL_CACHEMAX": cache_bytes, **_OPTIONS, **network}


def _make_environment(options: dict[str, Any]) -> rasterio.Env:
    if get_gdal_config("GDAL_CACHEMAX") == _SMALL_BLOCKS_BYTES:  # or it would be put back after every read
        set_gdal_config("GDAL_CACHEMAX", options["GDAL_CACHEMAX"])
    # Any other session would have boto3 seek credentials, which it does at a metadata address too.
    return rasterio.Env(DummySession(), **options)


def _options_for(address: Address, path: str) -> dict[str, Any]:
    return _make_options(servers.options(path) if address.remote else servers.OFFLINE)


_shared_options: ContextVar[dict[str, Any] | None] = ContextVar("shared_options", default=None)
"""Those of the `one_environment` that this thread is in, if any."""


@contextmanager
def one_environment() -> Iterator[None]:
    """The local files that this thread reads meanwhile share GDAL's environment, which is slow to set up."""
    token = _shared_options.set(options := _make_options(servers.OFFLINE))
    try:
        with _make_environment(options):
            yield
    finally:
        _shared_options.reset(token)


class _OpenDataset(NamedTuple):
    address: Address
    path: str
    """GDAL's, with any token."""
    dataset: DatasetReader
    bulky: bool
    """Whether it holds megabytes while it is idle: a block of all its bands, packed and unpacked."""

    def close(self) -> None:
        with _get_turns(self.address).lock if self.address.remote else nullcontext():
            self.dataset.close()


class _Turns:
    """Threads take turns to open or close a remote file, since either drops what GDAL has fetched of it.

    A thread that lost its header in that way would fetch it again while rasterio holds the interpreter lock, which
    stops every thread, the window's too.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.last_failure: Error | None = None


_turns: dict[str, _Turns] = {}


def _get_turns(address: Address) -> _Turns:
    return _turns.setdefault(address.file, _Turns())


_mask_bands: WeakKeyDictionary[DatasetReader, list[bool]] = WeakKeyDictionary()


def find_mask_bands(dataset: DatasetReader) -> list[bool]:
    """Whether each band has a mask that is no alpha band. It is kept, since asking is slow and stops all threads."""
    if dataset not in _mask_bands:
        flags = dataset.mask_flag_enums
        _mask_bands[dataset] = [MaskFlags.per_dataset in its and MaskFlags.alpha not in its for its in flags]
    return _mask_bands[dataset]


def _points_to_server(vrt: DatasetReader, seen: set[Path]) -> bool:
    """Through other VRTs too. The offline proxy would not stop a read from a host that is in `no_proxy`."""
    for source in vrt.files[1:]:
        if "://" in source or "/vsis3" in source:
            return True
        if (file := Path(source).resolve()) in seen:
            continue
        seen.add(file)
        with suppress(*GDAL_ERRORS), DatasetReader(source, driver=["VRT"], sharing=False) as inner:
            if _points_to_server(inner, seen):
                return True
    return False


def _open_as(address: Address, path: str) -> _OpenDataset:
    with _make_environment(_options_for(address, path)) as environment:
        drivers = [name for name in environment.drivers() if name not in WEB_DRIVERS]
        dataset = DatasetReader(_make_uri(address, path), driver=drivers, sharing=False)
        if dataset.driver == "VRT" and _points_to_server(dataset, set()):
            dataset.close()
            raise Error(f"{address.name} points to a server. To use that server, give its address itself.")
        if dataset.driver == "VRT" or any(max(shape) > _SMALL_BLOCK_PX for shape in dataset.block_shapes):
            _met_large_blocks.set()
        if address.remote:
            find_mask_bands(dataset)  # while its header is at hand
    block_values = sum(rows * cols for rows, cols in dataset.block_shapes)
    bulky = dataset.count > 1 and block_values >= _BULKY_BLOCK_VALUES and not address.remote
    return _OpenDataset(address, path, dataset, bulky)


def _open_local(address: Address) -> _OpenDataset:
    if not Path(address.file).exists():
        raise Error(f"{address.file} does not exist. Check the path.")
    try:
        return _open_as(address, address.file)
    except GDAL_ERRORS as error:
        raise Error(
            f"{address.name} is not an image that can be read, or is damaged. If it was downloaded, fetch it again."
        ) from error


def _open_remote(address: Address) -> _OpenDataset:
    """Threads that waited for one that failed share its failure, so that they do not each sit through the retries."""
    turns = _get_turns(address)
    earlier_failure = turns.last_failure
    with turns.lock:
        if turns.last_failure and turns.last_failure is not earlier_failure:
            raise turns.last_failure
        try:
            return _open_with_any_token(address)
        except Error as failure:
            turns.last_failure = failure
            raise


def _open_with_any_token(address: Address) -> _OpenDataset:
    """GDAL's own errors quote the token, so none is kept as a cause."""
    failures = []
    for path in servers.gdal_paths(address):
        servers.forget_status()
        try:
            return _open_or_learn_status(address, path)
        except GDAL_ERRORS as error:
            failures.append(servers.explain_failure(address, error))
            if servers.is_transient(servers.find_status(error)):
                break
    raise failures[0]


def _open_or_learn_status(address: Address, path: str) -> _OpenDataset:
    """GDAL names only a refusal of its first request, and takes a later one for an unknown format. So it asks again."""
    try:
        return _open_as(address, path)
    except GDAL_ERRORS as error:
        if "not recognized" not in str(error) or servers.find_status(error):
            raise
    return _open_as(address, path)


def _explain_read_failure(opened: _OpenDataset, error: BaseException) -> Error:
    if not opened.address.remote:
        return Error(
            f"{opened.address.name} is truncated or damaged, or a file that it needs is missing: "
            "its pixels cannot be read. Fetch or copy it again."
        )
    if servers.find_status(error) is None:
        try:  # GDAL names a refusal only when it opens a file
            with _get_turns(opened.address).lock:
                _open_or_learn_status(opened.address, opened.path).dataset.close()
        except GDAL_ERRORS as refusal:
            return servers.explain_failure(opened.address, refusal)
    return servers.explain_failure(opened.address, error)


def require_bands(dataset: DatasetReader, address: Address, indexes: Iterable[int | None]) -> None:
    """Refuse a file that has been replaced, since it was surveyed, by one with too few bands."""
    if (needed := max(index or 0 for index in indexes)) > dataset.count:
        raise Error(
            f"{address.name} has been replaced by a file of {dataset.count} band{'s' * (dataset.count != 1)}, and "
            f"band {needed} is needed. Put the earlier file back, or detect again from all the images."
        )


class DatasetPool:
    """Lends each open dataset to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[_OpenDataset] = []
        self._lock = threading.Lock()

    @contextmanager
    def open(self, address: Address) -> Iterator[DatasetReader]:
        opened = self._borrow(address)
        servers.forget_status()
        options = _options_for(address, opened.path)
        try:
            with nullcontext() if options == _shared_options.get() else _make_environment(options):
                yield opened.dataset
        except GDAL_ERRORS as error:
            opened.close()  # the next try starts afresh, perhaps with another token
            raise _explain_read_failure(opened, error) from None if address.remote else error
        finally:
            if not opened.dataset.closed:
                self._take_back(opened)

    def _borrow(self, address: Address) -> _OpenDataset:
        with self._lock:
            for at, opened in enumerate(self._idle):
                if opened.address == address:
                    return self._idle.pop(at)
        return _open_remote(address) if address.remote else _open_local(address)

    def _take_back(self, opened: _OpenDataset) -> None:
        with self._lock:
            self._idle.append(opened)
            bulky = [at for at, idle in enumerate(self._idle) if idle.bulky]
            if len(bulky) > _MAX_IDLE_BULKY:
                self._idle.pop(bulky[0]).close()
            if len(self._idle) > MAX_IDLE:
                self._idle.pop(0).close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

"""GDAL's network settings for local and for remote files, and the messages for a server's failures."""

import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import responses
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from terrablink.errors import Error, strip_tokens
from terrablink.imagery import addresses
from terrablink.imagery.addresses import Address

_NOWHERE = "offline://"  # curl knows no such scheme, so it opens no socket
_METADATA_ROOT = "CPL_AWS_EC2_API_ROOT_URL"

# Without credentials, GDAL asks the metadata address of whichever cloud the machine may be in.
_NO_METADATA = {_METADATA_ROOT: _NOWHERE, "CPL_AZURE_VM_API_ROOT_URL": _NOWHERE, "CPL_GCE_SKIP": "YES"}

OFFLINE = {
    **_NO_METADATA,
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": _NOWHERE,
    "GDAL_HTTPS_PROXY": _NOWHERE,
}
"""For a local file, which like a VRT may point at a server."""

_NO_ANSWER = 0
_TRANSIENT_STATUSES = (_NO_ANSWER, 408, 429, *range(500, 600))
_REFUSALS = (400, 401, 403, 409)  # Azure answers 409 to a request that needs a token and has none
_RETRY_OPTIONS = {
    "GDAL_HTTP_MAX_RETRY": "5",
    "GDAL_HTTP_RETRY_DELAY": "0.5",  # seconds, a little more than doubled each time
    "GDAL_HTTP_RETRY_CODES": ",".join(map(str, _TRANSIENT_STATUSES)),
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_TIMEOUT": "120",
}
_CREDENTIAL_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "CPL_AWS_CREDENTIALS_FILE",
    _METADATA_ROOT,
)
_WAYS_TO_GIVE_A_TOKEN = f"in the command, in the variable {addresses.VARIABLE}, or by File > Give a fresh token"
_STATUS = re.compile(r"(?:HTTP (?:error|response) code(?: on \S+)?: |response_code=)([1-5]\d\d)")

_RECENT_S = 5
_LOG_WAIT_S = 0.5  # for another thread to log what it met

_vector_lock = threading.Lock()
_recent_statuses: deque[tuple[float, str, int]] = deque(maxlen=64)  # time, message and status
_status_logged = threading.Condition()


def gdal_paths(address: Address) -> list[str]:
    """GDAL's paths for a remote file, one for each token that may open it. They must not be shown or stored."""
    if address.in_bucket:
        return [f"/vsis3/{address.file.partition('://')[2]}"]
    if not (ways := addresses.list_signed_addresses(address.file)):
        raise Error(
            f"{address.name} is named by a query, which a project does not store. "
            f"Give its address again {_WAYS_TO_GIVE_A_TOKEN}."
        )
    return [f"/vsicurl/{signed}" for signed in ways]


def options(gdal_path: str) -> dict[str, str]:
    """GDAL's configuration for reading this one remote file. The user's own variables override the defaults."""
    proxies = getproxies()
    defaults = {
        **_NO_METADATA,
        **_RETRY_OPTIONS,
        **(_bucket_defaults() if gdal_path.startswith("/vsis3/") else {}),
        "GDAL_HTTP_PROXY": proxies.get("http", ""),
        "GDAL_HTTPS_PROXY": proxies.get("https", ""),
    }
    return {
        **{name: os.environ.get(name) or value for name, value in defaults.items()},
        "CPL_VSIL_CURL_ALLOWED_FILENAME": gdal_path,
        "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/",  # or a failure is remembered as long as the process lives
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
        "GDAL_HTTP_MULTIRANGE": "SERIAL",  # ranges that are asked for in parallel are not retried
    }


def _bucket_defaults() -> dict[str, str]:
    in_file = Path("~/.aws/credentials").expanduser().is_file()
    has_credentials = in_file or any(map(os.environ.get, _CREDENTIAL_VARIABLES))
    defaults = {"AWS_NO_SIGN_REQUEST": "NO" if has_credentials else "YES"}
    endpoint = urlsplit(os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", ""))
    if endpoint.netloc and not os.environ.get("AWS_S3_ENDPOINT"):
        defaults["AWS_S3_ENDPOINT"] = endpoint.netloc + endpoint.path.rstrip("/")
        defaults["AWS_HTTPS"] = "NO" if endpoint.scheme == "http" else "YES"
        defaults["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return defaults


class _StatusFilter(logging.Filter, threading.local):
    """GDAL names a status only in its warnings, beside the whole address. This notes it, and hides tokens."""

    status: int | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if found := _STATUS.search(text):
            self.status = int(found[1])
            with _status_logged:
                _recent_statuses.append((time.monotonic(), strip_tokens(text), self.status))
                _status_logged.notify_all()
        record.msg, record.args = strip_tokens(text), ()
        return True


_status_filter = _StatusFilter()
for _name in ("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io", "rasterio.env"):
    logging.getLogger(_name).addFilter(_status_filter)


def forget_status() -> None:
    """Call it before asking GDAL for something, so that `find_status` gives no earlier request's status."""
    _status_filter.status = None


def find_status(error: BaseException) -> int | None:
    """The HTTP status behind one of GDAL's errors on this thread, if it named any since `forget_status`."""
    found = _STATUS.search(f"{error} {error.__cause__}")
    return int(found[1]) if found else _status_filter.status


def _find_status_of_other_thread(address: Address) -> int | None:
    """A status that another thread has just met for this file. GDAL shares the failure, but tells only that thread."""
    since, file = time.monotonic() - _RECENT_S, address.file.partition("#")[0]

    def latest() -> int | None:
        return next(
            (status for when, text, status in reversed(_recent_statuses) if when > since and file in text), None
        )

    with _status_logged:
        return _status_logged.wait_for(latest, _LOG_WAIT_S)


def is_transient(status: int | None) -> bool:
    return status in _TRANSIENT_STATUSES


def explain_failure(address: Address, error: BaseException) -> Error:
    """What to tell the user of one of GDAL's errors on a remote file. It holds no token."""
    status = find_status(error) or _find_status_of_other_thread(address)
    if status is None:
        cause = strip_tokens(str(error.__cause__ or error)).rstrip(".")
        return Error(f"{address.name} could not be fetched ({cause}). Check the address and the connection.")
    answer = f"{status} {responses.get(status, '')}".strip()
    return Error(f"The server of {address.name} answered {answer}. {_advise(address, status)}")


def _advise(address: Address, status: int) -> str:
    if is_transient(status):
        return "It was asked several times. Try again later."
    if address.in_bucket:
        return "Check the address and the AWS credentials. A requester-pays bucket needs AWS_REQUEST_PAYER=requester."
    renewal = f"A project stores no token: if one is needed, give the address with a fresh one {_WAYS_TO_GIVE_A_TOKEN}."
    return renewal if status in _REFUSALS else f"Check the address. {renewal}"


@contextmanager
def vectors_offline() -> Iterator[None]:
    """Keep pyogrio off the network. Its configuration is the whole process's, so it is put back afterwards."""
    import pyogrio  # its own GDAL takes a while to load

    with _vector_lock:
        before = {name: pyogrio.get_gdal_config_option(name) for name in OFFLINE}
        pyogrio.set_gdal_config_options(OFFLINE)
        try:
            yield
        finally:
            pyogrio.set_gdal_config_options(before)

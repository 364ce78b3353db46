"""The log file, which a user can send when something has gone wrong."""

import platform
import re
import sys
import traceback
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from terrablink.project import home

_MAX_BYTES = 1 << 20
_QUERY = re.compile(r"(\?|%3F)\S+", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def strip_secrets(text: str) -> str:
    """Remove from web addresses the password before the host, and the query string, which may hold a token."""
    return _CREDENTIALS.sub("", _QUERY.sub("", text))


def write(summary: str, error: BaseException) -> Path | None:
    """Add an entry, and return the file. If that cannot be written, the entry goes to the terminal."""
    versions = f"Terrablink {metadata.version('terrablink')}, Python {platform.python_version()}, {platform.platform()}"
    details = "".join(traceback.format_exception(error))
    entry = strip_secrets(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC, {versions}\n{summary}\n{details}\n")
    path = home.log_file()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size > _MAX_BYTES:
            path.replace(path.with_suffix(".old.log"))
        with path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(entry)
    except OSError:
        print(entry, file=sys.stderr)
        return None
    return path

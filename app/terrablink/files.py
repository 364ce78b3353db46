"""Reading the user's text files, and writing a file whole or not at all."""

import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from urllib.parse import quote

import charset_normalizer
from rasterio._err import CPLE_BaseError  # rasterio raises these from some calls, and gives them no public name
from rasterio.errors import RasterioError

from terrablink.errors import Error

GDAL_ERRORS = (RasterioError, CPLE_BaseError)

# Among all code pages, a short text with one accent fits many.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """Read text in any encoding that editors, Windows and Excel save it in."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}.") from error
    # A sample of one byte leaves the choice to which encoding fits. Judged as language, a lone "€" is misread.
    text = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if text is None:
        raise Error(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it again as UTF-8.")
    return str(text)


def to_sqlite_uri(file: PurePath, mode: str) -> str:
    """The whole path is escaped, since SQLite refuses the host that a Windows share would put in a file URI."""
    return f"file:{quote(os.fsencode(file), safe='')}?mode={mode}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except (OSError, sqlite3.Error, *GDAL_ERRORS) as error:
        cause = getattr(error, "strerror", None) or error
        raise Error(f"{path} cannot be written: {cause}. Check the free space and the permissions.") from error


@contextmanager
def make_draft_folder(path: Path) -> Iterator[Path]:
    """A temporary folder on the same disk as `path`, so that a draft can be renamed into place."""
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        yield Path(folder)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file or folder once its data is on disk. Some disks say only then that they are full."""
    for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())
    with suppress(OSError):  # there may be no earlier file, and some disks keep no permissions
        shutil.copymode(path, draft)
    draft.replace(path)
    with suppress(OSError):  # Windows cannot open a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only once it is complete."""
    with make_draft_folder(path) as folder:
        yield folder / path.name
        put_in_place(folder / path.name, path)

"""Putting a new file in its place whole or not at all, and never over the user's own work unasked."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from terrablink.errors import Error, WouldOverwrite
from terrablink.files import make_draft_folder, put_in_place, writing
from terrablink.formats import geopackage, shapefile

_UNSAFE_LETTERS = re.compile(r"[^\w-]+")
_MAX_SITE_LETTERS = 40


class KnownDigests(Protocol):
    """The digests of what was written earlier, which may be replaced unasked."""

    def __contains__(self, digest: str) -> bool: ...

    def add(self, digest: str) -> None: ...


class Destination:
    """A file to replace, or with `layers` those layers of a GeoPackage, whose other contents stay.

    A shapefile is replaced with all of its sidecars. Unless `overwrite` is set, only what `receipts` knows is replaced.
    """

    def __init__(
        self, path: Path, layers: Sequence[str] = (), *, overwrite: bool, receipts: KnownDigests | None = None
    ) -> None:
        self._name = path.name
        self._path = Path(os.path.realpath(path))  # behind any links, which stay links
        self._is_shapefile = shapefile.is_shapefile(path)
        self._layers = layers
        self._overwrite = overwrite
        self._receipts = receipts

    def check(self) -> None:
        """Refuse if something of the user's would be lost."""
        with writing(self._path):
            self._path.parent.stat()  # a missing folder is told before the work, not after it
            if self._path.exists() and not self._path.is_file():
                raise Error(f"{self._name} is a folder or a device, not a file. Choose another name.")
            if self._keeps_other_layers():
                self._check_layers(self._path)
            else:
                self._check_file()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A file to write, which takes its place once it is complete. An existing GeoPackage is copied to it."""
        self.check()
        with make_draft_folder(self._path) as folder:
            draft = folder / self._name
            if self._keeps_other_layers():
                with geopackage.edit_copy(self._path, draft, self._layers):
                    self._check_layers(draft)  # as they were when the copy was made
                    yield draft
                    self._record(draft)
            else:
                yield draft
                self._check_file()  # again, since writing the draft took time
                self._record(draft)
                if self._is_shapefile:
                    _replace_shapefile(draft, self._path)
                else:
                    put_in_place(draft, self._path)

    def _keeps_other_layers(self) -> bool:
        return bool(self._layers) and geopackage.is_database(self._path)

    def _check_file(self) -> None:
        if self._keeps_other_layers():
            raise Error(f"Another program made {self._name} during the export, so it was not written. Try again.")
        if (files := self._list_contents(self._path)) and not self._overwrite:
            self._require_ours(_digest_files(files), self._name if self._path.exists() else files[0].name)
        for log in (Path(f"{self._path}-wal"), Path(f"{self._path}-journal")):
            if self._layers and log.exists():  # SQLite would play it into the new file
                raise Error(f"{log.name} is left from an earlier {self._name}. Close what has it open, or remove it.")

    def _list_contents(self, path: Path) -> list[Path]:
        """The files that hold its data, as far as they exist."""
        if self._is_shapefile:
            return [part for part in shapefile.list_parts(path) if part.suffix.lower() in shapefile.CONTENT_SUFFIXES]
        return [path] if path.exists() else []

    def _check_layers(self, database: Path) -> None:
        with geopackage.connect(database) as db:
            tables = geopackage.list_tables(db)
            if "gpkg_contents" not in tables:
                raise Error(f"{self._name} is a database, but not a GeoPackage. Choose another name.")
            for layer in self._layers:
                if layer.lower() in tables and not self._overwrite:
                    self._require_ours(geopackage.digest_layer(db, layer), f"The layer {layer} of {self._name}")

    def _require_ours(self, digest: str, subject: str) -> None:
        if self._receipts is None:
            problem = "exists already"
        elif digest not in self._receipts:
            problem = "is not an export of this project, or has been edited since"
        else:
            return
        raise WouldOverwrite(f"{subject} {problem}. Choose another name, or replace it with --overwrite.")

    def _record(self, draft: Path) -> None:
        if self._receipts is None:
            return
        if not self._layers:
            self._receipts.add(_digest_files(self._list_contents(draft)))
            return
        with geopackage.connect(draft) as db:
            for layer in self._layers:
                self._receipts.add(geopackage.digest_layer(db, layer))


def list_parts(path: Path) -> list[Path]:
    """The files that writing to a path may replace: itself, and a shapefile's sidecars."""
    return [path, *shapefile.list_parts(Path(os.path.realpath(path)))] if shapefile.is_shapefile(path) else [path]


def _replace_shapefile(draft: Path, path: Path) -> None:
    """Its files cannot be renamed at once. The old ones leave first, and come back if anything fails.

    The main file is the first to leave and the last to arrive, so no program ever opens a mixture.
    """
    earlier = draft.parent / "earlier"
    earlier.mkdir()
    with ExitStack() as undo:
        for part in reversed(shapefile.list_parts(path)):
            undo.callback(part.rename(earlier / part.name).replace, part)
        for part in shapefile.list_parts(draft):
            target = path if part.samefile(draft) else path.with_suffix(part.suffix)
            put_in_place(part, target)
            undo.callback(target.unlink)
        undo.pop_all()


def name_site_files(path: Path, sites: Sequence[str]) -> dict[str, Path]:
    """A file for each site beside `path`, as map-north.tif for map.tif. A lone site has `path` itself.

    Any file system takes the names, and tells them apart.
    """
    if len(sites) == 1:
        return {sites[0]: path}
    words = {site: _UNSAFE_LETTERS.sub("-", unicodedata.normalize("NFC", site)).strip("-") for site in sites}
    words = {site: word[:_MAX_SITE_LETTERS] for site, word in words.items()}
    counts = Counter(word.casefold() for word in words.values())
    for site, word in words.items():
        if not word or counts[word.casefold()] > 1:
            words[site] = f"{word or 'site'}.{hashlib.sha256(site.encode(errors='replace')).hexdigest()[:8]}"
    return {site: path.with_name(f"{path.stem}-{word}{path.suffix}") for site, word in words.items()}


def _digest_files(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as opened:
            hashlib.file_digest(opened, lambda: digest)
    return digest.hexdigest()

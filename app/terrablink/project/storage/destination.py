"""Putting an export or a map in its place, without harm to what is there."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Protocol

from terrablink.errors import Error, WouldOverwrite
from terrablink.files import drafting, put_in_place
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.mapping.writing import grafting, styles
from terrablink.project.storage import relocation
from terrablink.project.storage.fingerprints import files_behind
from terrablink.project.storage.folder import is_project


class KnownDigests(Protocol):
    """The digests of what was written earlier, which may be replaced unasked."""

    def __contains__(self, digest: str) -> bool: ...

    def add(self, digest: str) -> None: ...


class Destination:
    """A file that is replaced whole. Without `receipts`, nothing is replaced unasked."""

    def __init__(self, survey: Survey, path: Path, *, overwrite: bool, receipts: KnownDigests | None = None) -> None:
        self._survey, self._overwrite, self._receipts = survey, overwrite, receipts
        self.name = path.name
        self.path = Path(os.path.realpath(path))
        """Behind any links, which stay links."""

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A file to write, which takes its place once it is complete."""
        with drafting(self.path) as folder:
            self._refuse_the_untouchable()
            self._check()
            yield folder / self.name
            self._take(folder / self.name)

    def _check(self) -> None:
        """Refuse if something of the user's would be lost."""
        if self.path.exists() and not self._overwrite:
            self._require_ours(_digest(self.path), self.name)

    def _take(self, draft: Path) -> None:
        self._check()  # again, since writing the draft took time
        if self._receipts is not None:
            self._receipts.add(_digest(draft))
        put_in_place(draft, self.path)

    def _require_ours(self, digest: str, what: str) -> None:
        if self._receipts is None:
            problem = "exists already"
        elif digest not in self._receipts:
            problem = "is not an export of this project, or has been edited since"
        else:
            return
        raise WouldOverwrite(f"{what} {problem}. Choose another name, or replace it with --overwrite.")

    def _refuse_the_untouchable(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise Error(f"{self.name} is a folder or a device, not a file. Choose another name.")
        if owner := next(filter(is_project, self.path.parents), None):
            raise Error(f"{self.name} lies inside the project {owner.name}. Choose a name outside it.")
        if any(file.exists() and self.path.samefile(file) for file in _imagery_of(self._survey)):
            raise Error(f"{self.name} is one of the project's own images. Choose another name.")


class LayerDestination(Destination):
    """Some layers of a GeoPackage. One that exists is changed where it lies, in one transaction.

    Swapping the file would lose what a program that has it open keeps in its write-ahead log.
    """

    def __init__(
        self,
        survey: Survey,
        path: Path,
        layers: Sequence[str],
        *,
        overwrite: bool,
        receipts: KnownDigests | None = None,
    ) -> None:
        super().__init__(survey, path, overwrite=overwrite, receipts=receipts)
        self._layers = layers

    def _check(self) -> None:
        if grafting.is_database(self.path):
            with closing(grafting.connect(self.path)) as db:
                self._check_layers(db)
            return
        super()._check()
        for log in (Path(f"{self.path}-wal"), Path(f"{self.path}-journal")):
            if log.exists():  # SQLite would play it into the new file
                raise Error(f"{log.name} is left from an earlier {self.name}. Close what has it open, or remove it.")

    def _check_layers(self, db: Connection) -> None:
        if not grafting.kind_of(db, "gpkg_contents"):
            raise Error(f"{self.name} is a database, but not a GeoPackage. Choose another name.")
        for layer in self._layers:
            if grafting.kind_of(db, layer) and not self._overwrite:
                self._require_ours(grafting.layer_digest(db, layer), f"The layer {layer} of {self.name}")

    def _take(self, draft: Path) -> None:
        if not grafting.is_database(self.path):
            with closing(grafting.connect(draft)) as db:
                self._remember_layers(db)
            super()._take(draft)
            return
        with closing(grafting.connect(self.path)) as db, closing(grafting.connect(draft)) as source:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE")  # closing without the commit takes it all back
            self._check_layers(db)
            for layer in self._layers:
                grafting.replace_layer(source, db, layer)
            styles.copy_styles(source, db)
            self._remember_layers(db)
            db.execute("COMMIT")

    def _remember_layers(self, db: Connection) -> None:
        if self._receipts is not None:
            for layer in self._layers:
                self._receipts.add(grafting.layer_digest(db, layer))


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _imagery_of(survey: Survey) -> list[Path]:
    """The files on this machine, with those that a VRT among them is made of."""
    at_hand = (file for file in survey.files() - set(relocation.missing(survey)) if not Address(file).remote)
    return [Path(file) for file in files_behind(at_hand)]

"""The project's SQLite file. docs/project-format.md describes it."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.planning import Settings
from terrablink.errors import Error
from terrablink.imagery.frames import Survey
from terrablink.project.files import writing
from terrablink.project.log import Event

FILE = "project.sqlite"
FORMAT = 1
_PATIENCE_S = 30
_APPLICATION_ID = 0x54424C4B  # "TBLK"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE cues (
    id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL, before_frame TEXT, after_frame TEXT, before TEXT, after TEXT,
    x REAL, y REAL, score REAL NOT NULL, pair_score REAL NOT NULL, lasted INTEGER, area_px REAL, area_m2 REAL,
    rarity REAL NOT NULL, crowding REAL NOT NULL, features BLOB NOT NULL
);
CREATE TABLE pictures (id TEXT PRIMARY KEY, outline BLOB, chips BLOB NOT NULL, chip_span_px INTEGER NOT NULL);
CREATE TABLE log (id TEXT NOT NULL UNIQUE, time TEXT NOT NULL, analyst TEXT NOT NULL, event TEXT NOT NULL);
CREATE TABLE looked (frame TEXT, x REAL, y REAL, PRIMARY KEY (frame, x, y)) WITHOUT ROWID;
"""


class Record(NamedTuple):
    """A row of `cues`, then its row of `pictures`."""

    id: str
    origin: str  # detected, marked, similar, or example: carried in from another project, with no place
    before_frame: str
    after_frame: str
    before: str | None
    after: str | None
    x: float | None
    y: float | None
    score: float
    pair_score: float
    lasted: bool | None
    area_px: float
    area_m2: float | None
    rarity: float
    crowding: float
    features: bytes
    outline: bytes | None = None
    chips: bytes = b""
    chip_span_px: int = 0


_CUE_COLUMNS = Record._fields.index("outline")


class Detection(msgspec.Struct, frozen=True):
    """What was compared, how, and where its score maps are."""

    survey: Survey
    settings: Settings
    score_maps: dict[str, str]  # by the id of the later frame
    feature_version: int
    folder: str  # where the project lay, to find imagery that has moved with it
    time: datetime


class Store:
    def __init__(self, file: Path, *, create: bool = False) -> None:
        self.file = file
        uri = f"{file.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        try:
            self._db = sqlite3.connect(
                uri, uri=True, timeout=_PATIENCE_S, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise Error(f"{file} cannot be opened: {error}. Check the permissions.") from error
        try:
            if create:
                with writing(file):
                    self._db.executescript(_SCHEMA)
            self._check()
        except BaseException:
            self.close()
            raise

    def _check(self) -> None:
        name = self.file.parent.name
        if self.rows("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise Error(f"{name} is not a Terrablink project, or its {FILE} is damaged. Restore it from a copy.")
        if (version := self.rows("PRAGMA user_version")[0][0]) > FORMAT:
            raise Error(f"{name} is from a newer Terrablink (format {version}, not {FORMAT}). Upgrade to open it.")
        # A rollback journal leaves one whole file between writes, so a project can be copied while open.
        self.rows("PRAGMA synchronous = EXTRA")
        self.rows("PRAGMA trusted_schema = OFF")

    def close(self) -> None:
        self._db.close()

    def rows(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.ProgrammingError as error:
            raise Error(f"{self.file.parent.name} has been closed. Open it again.") from error
        except sqlite3.DatabaseError as error:
            raise Error(f"{self.file} cannot be read: {error}. If it is damaged, restore it from a copy.") from error

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, and on disk when it ends. A writer has the file to itself."""
        if self._db.in_transaction:
            yield
            return
        with writing(self.file):
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def free(self) -> bool:
        """Whether a write could start without waiting for another program's."""
        self._db.execute("PRAGMA busy_timeout = 0")
        try:
            self._db.executescript("BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.Error as error:
            return error.sqlite_errorcode != sqlite3.SQLITE_BUSY
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {_PATIENCE_S * 1000}")
        return True

    def get(self, key: str) -> bytes | None:
        found = self.rows("SELECT value FROM meta WHERE key = ?", key)
        return found[0][0] if found else None

    def put(self, key: str, value: bytes) -> None:
        with self.transaction():
            self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))

    @property
    def revision(self) -> int:
        """Rises whenever the cues or the detection change."""
        return int(self.get("revision") or 0)

    def _revise(self) -> None:
        self.put("revision", b"%d" % (self.revision + 1))

    def detection(self) -> Detection:
        try:
            return msgspec.json.decode(self.get("detection") or b"", type=Detection)
        except msgspec.DecodeError as error:
            raise Error(f"{self.file} is damaged ({error}). Restore it from a copy.") from error

    def put_detection(self, detection: Detection) -> None:
        with self.transaction():
            self.put("detection", msgspec.json.encode(detection))
            self._revise()

    def tree(self) -> tuple[Array, Array]:
        """Its leaves are the first cues, in order. Those added since hang beside their nearest."""
        parent, length = self.get("tree_parent") or b"", self.get("tree_length") or b""
        return np.frombuffer(parent, "<i4").astype(int), np.frombuffer(length, "<f4").astype(float)

    def records(self, ids: Iterable[str] | None = None) -> list[Record]:
        """Whole rows, with outlines and chips."""
        query = "SELECT cues.*, outline, chips, chip_span_px FROM cues JOIN pictures USING (id)"
        if ids is None:
            return [Record(*row) for row in self.rows(f"{query} ORDER BY cues.rowid")]
        return [Record(*row) for one in ids for row in self.rows(f"{query} WHERE id = ?", one)]

    def replace_cues(self, records: Sequence[Record], parent: Array, length: Array) -> None:
        with self.transaction():
            self._db.execute("DELETE FROM cues")
            self._db.execute("DELETE FROM pictures")
            self.add_cues(records)
            self.put("tree_parent", parent.astype("<i4").tobytes())
            self.put("tree_length", length.astype("<f4").tobytes())

    def add_cues(self, records: Sequence[Record]) -> None:
        marks = ", ".join("?" * _CUE_COLUMNS)
        with self.transaction():
            self._db.executemany(f"INSERT OR IGNORE INTO cues VALUES ({marks})", (r[:_CUE_COLUMNS] for r in records))
            pictures = ((r.id, *r[_CUE_COLUMNS:]) for r in records)
            self._db.executemany("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?, ?)", pictures)
            self._revise()

    def events(self, after_row: int = 0) -> tuple[list[Event], int]:
        """The events stored after a row of the log, and the last row."""
        found = self.rows("SELECT rowid, event FROM log WHERE rowid > ? ORDER BY rowid", after_row)
        decoder = msgspec.json.Decoder(Event)
        try:
            return [decoder.decode(event) for _, event in found], found[-1][0] if found else after_row
        except msgspec.DecodeError as error:
            raise Error(f"The log in {self.file} is damaged ({error}). Restore it from a copy.") from error

    def append(self, events: Iterable[Event]) -> None:
        rows = ((e.id, e.time.isoformat(), e.analyst, msgspec.json.encode(e).decode()) for e in events)
        with self.transaction():
            self._db.executemany("INSERT OR IGNORE INTO log VALUES (?, ?, ?, ?)", rows)

    def add_looked(self, cells: Iterable[tuple[str, float, float]]) -> None:
        with self.transaction():
            self._db.executemany("INSERT OR IGNORE INTO looked VALUES (?, ?, ?)", cells)

    def copy_to(self, file: Path) -> None:
        with writing(file):
            self._db.execute("VACUUM INTO ?", (str(file),))

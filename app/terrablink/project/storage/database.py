"""A project's SQLite file: its schema, migrating it on opening, and transactions."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import msgspec

from terrablink.errors import Error
from terrablink.files import to_sqlite_uri, writing
from terrablink.project.storage import migrations

FORMAT = 3

Mode = Literal["create", "change", "read"]
"""With "read", a file of an earlier format stays as it is."""

_BUSY_TIMEOUT_S = 30
_ROWS_PER_INSERT = 200
_UNSCRUBBED = "unscrubbed"
_APPLICATION_ID = 0x54424C4B  # "TBLK"
_SCHEMA = f"""
PRAGMA page_size = 16384;  -- a cue's chips would leave nearly half of a smaller page empty
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE sites (name TEXT PRIMARY KEY, revision INTEGER NOT NULL DEFAULT 0, detection BLOB NOT NULL);
CREATE TABLE trees (site TEXT PRIMARY KEY, parent BLOB, length BLOB);
CREATE TABLE cues (
    id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL, before_frame TEXT, after_frame TEXT, before TEXT, after TEXT,
    x REAL, y REAL, score REAL NOT NULL, pair_score REAL NOT NULL, lasted INTEGER, area_px REAL, area_m2 REAL,
    rarity REAL NOT NULL, crowding REAL NOT NULL, features BLOB NOT NULL,
    suspected TEXT NOT NULL DEFAULT '', part INTEGER NOT NULL DEFAULT 0, large BLOB,
    seasonal INTEGER NOT NULL DEFAULT 0, until_frame TEXT NOT NULL DEFAULT '',
    site TEXT NOT NULL DEFAULT '', repeated INTEGER NOT NULL DEFAULT 0, depth INTEGER NOT NULL DEFAULT 0,
    proposed_as TEXT NOT NULL DEFAULT '', statistics BLOB NOT NULL DEFAULT x''
);
CREATE INDEX cues_by_site ON cues (site, repeated, depth, score, rarity, origin);
CREATE INDEX proposals_by_site ON cues (site, proposed_as, origin) WHERE proposed_as != '';
CREATE TABLE object_changes (serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE);
CREATE TABLE cue_counts (site TEXT, before_frame TEXT, after_frame TEXT, until_frame TEXT, cues INTEGER NOT NULL);
CREATE INDEX cue_counts_by_site ON cue_counts (site);
CREATE TABLE pictures (id TEXT PRIMARY KEY, outline BLOB, chips BLOB NOT NULL, chip_span_px INTEGER NOT NULL);
CREATE TABLE suspicions (site TEXT, frame TEXT, factor INTEGER NOT NULL, png BLOB NOT NULL, PRIMARY KEY (site, frame));
CREATE TABLE aliases (alias TEXT PRIMARY KEY, id TEXT NOT NULL);
CREATE TABLE log (id TEXT NOT NULL UNIQUE, time TEXT NOT NULL, analyst TEXT NOT NULL, event TEXT NOT NULL);
CREATE TABLE coverage (site TEXT, frame TEXT, x REAL, y REAL, PRIMARY KEY (site, frame, x, y)) WITHOUT ROWID;
CREATE TABLE memos (key TEXT PRIMARY KEY, value BLOB NOT NULL);
"""


def _connect(address: str) -> sqlite3.Connection:
    db = sqlite3.connect(address, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync leaves the data in the drive's cache
    return db


def is_read_only_error(error: Error) -> bool:
    """Whether a write failed because the project's file or folder may not be changed."""
    return isinstance(cause := error.__cause__, sqlite3.Error) and cause.sqlite_errorname.startswith("SQLITE_READONLY")


class Database:
    """One connection, whose failures are `Error`s that name the file."""

    def __init__(self, file: Path, mode: Mode = "change") -> None:
        self.file = file
        self._name = file.parent.name
        try:
            self._db = _connect(to_sqlite_uri(file.absolute(), "rwc" if mode == "create" else "rw"))
        except sqlite3.Error as error:
            raise Error(f"{file} cannot be opened: {error}. Check the permissions.") from error
        try:
            if mode == "create":
                with writing(file):
                    self._db.executescript(_SCHEMA)
            self._check_format()
            if self._format < FORMAT:
                self._upgrade(in_place=mode != "read")
            elif mode == "change":
                self._scrub()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @property
    def _format(self) -> int:
        return self.rows("PRAGMA user_version")[0][0]

    def _check_format(self) -> None:
        if self.rows("PRAGMA application_id")[0][0] != _APPLICATION_ID or self._format < 1:
            raise Error(f"{self._name} is not a Terrablink project, or is damaged. Restore it from a copy.")
        if (stored := self._format) > FORMAT:
            raise Error(f"{self._name} is from a newer Terrablink (format {stored}, not {FORMAT}). Upgrade to open it.")
        # A rollback journal leaves one whole file between writes, so a project can be copied while open.
        self.rows("PRAGMA synchronous = EXTRA")
        self.rows("PRAGMA trusted_schema = OFF")

    def _upgrade(self, *, in_place: bool) -> None:
        """Migrate the file. One that cannot or may not be written is read through a migrated, read-only copy."""
        if in_place:
            with suppress(Error):
                self._migrate()
                return
        with closing(self._db) as original:
            self._db = _connect("")
            original.backup(self._db)
        self._migrate()
        self.rows("PRAGMA query_only = ON")

    def _migrate(self) -> None:
        with self.transaction():
            for number in range(self._format, FORMAT):  # asked again, as another program may have come first
                try:
                    migrations.STEPS[number](self._db)
                except (msgspec.DecodeError, KeyError, ValueError) as error:
                    raise Error(f"{self.file} is damaged ({error}). Restore it from a copy.") from error
            self._db.execute(f"PRAGMA user_version = {FORMAT}")
            self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, '')", [_UNSCRUBBED])
        self._scrub()

    def _scrub(self) -> None:
        """Clear a migrated file's free pages, where old access tokens remain. After a failure the next opening tries
        again.
        """
        with suppress(sqlite3.Error):
            if self._db.execute("SELECT 1 FROM meta WHERE key = ?", [_UNSCRUBBED]).fetchall():
                self._db.execute("VACUUM")
                self._db.execute("DELETE FROM meta WHERE key = ?", [_UNSCRUBBED])

    def rows(self, query: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.ProgrammingError as error:
            raise Error(f"{self._name} has been closed. Open it again.") from error
        except sqlite3.DatabaseError as error:
            raise Error(f"{self.file} cannot be read: {error}. If it is damaged, restore it from a copy.") from error

    def write(self, statement: str, rows: Iterable[Sequence[Any]] = ((),)) -> None:
        """Run a statement once for each row of values."""
        with self.transaction():
            self._db.executemany(statement, rows)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Insert rows whose keys are new, many in each statement: SQLite releases the GIL while it runs one."""
        opening = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES"
        one_row = f"({', '.join('?' * len(columns))})"
        with self.transaction():
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                batch = rows[start : start + _ROWS_PER_INSERT]
                self._db.execute(f"{opening} {', '.join([one_row] * len(batch))}", [*chain.from_iterable(batch)])

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Commit the block whole or not at all. A writer locks the file. A nested one joins the outer."""
        with writing(self.file):
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def busy(self) -> bool:
        """Whether a write would have to wait for another program's."""
        self._db.execute("PRAGMA busy_timeout = 0")
        try:
            self._db.executescript("BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_S * 1000}")
        return False

    def copy_to(self, file: Path) -> None:
        with writing(file), closing(_connect(to_sqlite_uri(file.absolute(), "rwc"))) as copy:
            self._db.backup(copy)

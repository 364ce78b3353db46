"""A detection's progress on disk, so that an interrupted one resumes."""

import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues import Change
from terrablink.errors import Error
from terrablink.imagery.grid import Box

FOLDER = "unfinished"


class Unfinished:
    """Holds finished tiles and dates. While it is open no other detection can use the project."""

    def __init__(self, project: Path, fingerprint: str) -> None:
        self.folder = project / FOLDER
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "progress.sqlite"
        try:
            self._connect(file, fingerprint)
        except sqlite3.DatabaseError as error:
            self._db.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Error(f"Another detection is writing to {project.name}. Wait for it, or stop it.") from error
            file.unlink()  # it is written without waiting for the disk, so a power cut may have torn it
            self._connect(file, fingerprint)

    def _connect(self, file: Path, fingerprint: str) -> None:
        self._db = sqlite3.connect(file, timeout=0.2)
        self._db.executescript("""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF; PRAGMA page_size = 65536;
            BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS tiles (run, frame, box, height, levels, changes);
            CREATE TABLE IF NOT EXISTS dates (run, frame, changes);
            COMMIT;
        """)
        self._run = fingerprint
        with self._db:
            self._db.execute("DELETE FROM tiles WHERE run != ?", (fingerprint,))
            self._db.execute("DELETE FROM dates WHERE run != ?", (fingerprint,))

    def close(self, *, discard: bool) -> None:
        self._db.close()
        if discard:
            shutil.rmtree(self.folder, ignore_errors=True)

    def add_tile(self, frame: str, box: Box, levels: Array, changes: list[Change]) -> None:
        row = (
            self._run,
            frame,
            msgspec.json.encode(box),
            len(levels),
            levels.tobytes(),
            msgspec.msgpack.encode(changes),
        )
        with self._db:
            self._db.execute("INSERT INTO tiles VALUES (?, ?, ?, ?, ?, ?)", row)

    def tile_changes(self, frame: str) -> Iterator[tuple[Box, list[Change]]]:
        for box, changes in self._db.execute("SELECT box, changes FROM tiles WHERE frame = ?", (frame,)):
            yield msgspec.json.decode(box, type=Box), msgspec.msgpack.decode(changes, type=list[Change])

    def tile_levels(self, frame: str) -> Iterator[tuple[Box, Array]]:
        for box, height, levels in self._db.execute("SELECT box, height, levels FROM tiles WHERE frame = ?", (frame,)):
            yield msgspec.json.decode(box, type=Box), np.frombuffer(levels, np.uint8).reshape(height, -1)

    def finish_date(self, frame: str, changes: list[Change]) -> None:
        with self._db:
            self._db.execute("INSERT INTO dates VALUES (?, ?, ?)", (self._run, frame, msgspec.msgpack.encode(changes)))
            self._db.execute("DELETE FROM tiles WHERE frame = ?", (frame,))

    def date_changes(self, frame: str) -> list[Change] | None:
        found = self._db.execute("SELECT changes FROM dates WHERE frame = ?", (frame,)).fetchone()
        return found and msgspec.msgpack.decode(found[0], type=list[Change])

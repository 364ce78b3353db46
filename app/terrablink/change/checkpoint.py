"""A detection's progress on disk, so that one that was stopped, or failed, resumes."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.cue import GridCue
from terrablink.imagery.grid import Box

FILE = "progress.sqlite"

_SCHEMA = """
PRAGMA synchronous = OFF; PRAGMA page_size = 65536; PRAGMA secure_delete = OFF;
CREATE TABLE IF NOT EXISTS scored_tiles (job, box, height, levels, cues);
CREATE TABLE IF NOT EXISTS scored_dates (job, result);
"""


class ScoredDate(msgspec.Struct):
    """A finished date's cues, and the score of the strongest that a cap left out."""

    cues: list[GridCue]
    strongest_dropped: float


def _is_torn(file: Path) -> bool:
    """It is written without waiting for the disk, so a power cut may have damaged it."""
    with closing(sqlite3.connect(file)) as db:
        try:
            return db.execute("PRAGMA quick_check").fetchone() != ("ok",)
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Checkpoint:
    """Finished tiles and dates. A `job` names a date with everything that its scores depend on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        if _is_torn(folder / FILE):
            (folder / FILE).unlink()
        self._db = sqlite3.connect(folder / FILE)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:  # only a new file needs writing to, so nothing is lost
            self.discard()
            raise

    def close(self) -> None:
        self._db.close()

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def empty(self) -> bool:
        return not self._jobs()

    def _jobs(self) -> set[str]:
        return {job for (job,) in self._db.execute("SELECT job FROM scored_tiles UNION SELECT job FROM scored_dates")}

    def keep_only(self, jobs: Iterable[str]) -> None:
        """Drop all other jobs. A name that is one of these, a space and more is kept too."""
        wanted = set(jobs)
        stale = [(job,) for job in self._jobs() if job.partition(" ")[0] not in wanted]
        with self._db:
            self._db.executemany("DELETE FROM scored_tiles WHERE job = ?", stale)
            self._db.executemany("DELETE FROM scored_dates WHERE job = ?", stale)

    def add_tile(self, job: str, box: Box, levels: Array, cues: list[GridCue]) -> None:
        row = job, msgspec.json.encode(box), len(levels), levels.tobytes(), msgspec.msgpack.encode(cues)
        with self._db:
            self._db.execute("INSERT INTO scored_tiles VALUES (?, ?, ?, ?, ?)", row)

    def tile_boxes(self) -> dict[str, set[Box]]:
        """Of the finished tiles, by job."""
        boxes: dict[str, set[Box]] = {}
        for job, box in self._db.execute("SELECT job, box FROM scored_tiles"):
            boxes.setdefault(job, set()).add(msgspec.json.decode(box, type=Box))
        return boxes

    def tile_cues(self, job: str) -> Iterator[list[GridCue]]:
        for (cues,) in self._db.execute("SELECT cues FROM scored_tiles WHERE job = ?", (job,)):
            yield msgspec.msgpack.decode(cues, type=list[GridCue])

    def tile_levels(self, job: str) -> Iterator[tuple[Box, Array]]:
        query = "SELECT box, height, levels FROM scored_tiles WHERE job = ?"
        for box, height, levels in self._db.execute(query, (job,)):
            yield msgspec.json.decode(box, type=Box), np.frombuffer(levels, np.uint8).reshape(height, -1)

    def finish_date(self, job: str, result: ScoredDate) -> None:
        with self._db:
            self._db.execute("DELETE FROM scored_dates WHERE job = ?", (job,))  # its score map had been lost
            self._db.execute("INSERT INTO scored_dates VALUES (?, ?)", (job, msgspec.msgpack.encode(result)))
            self._db.execute("DELETE FROM scored_tiles WHERE job = ?", (job,))

    def has_date(self, job: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM scored_dates WHERE job = ?", (job,)).fetchone())

    def date(self, job: str) -> ScoredDate:
        (result,) = self._db.execute("SELECT result FROM scored_dates WHERE job = ?", (job,)).fetchone()
        return msgspec.msgpack.decode(result, type=ScoredDate)

"""One date's reduced tokens, as a file. docs/project-format.md describes it."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.vision.lattice import MOST_TILE_TOKENS, Lattice
from terrablink.change.vision.model import DEPTHS
from terrablink.change.vision.reduction import COMPONENTS
from terrablink.errors import Error
from terrablink.files import put_in_place, sqlite_address
from terrablink.imagery.grid import Box

SUFFIX = ".tokens"

UNSEEN, SUSPECTED, GROUND = range(3)
"""What most of a token's pixels are: masked or missing, suspected of being cloud, or clear."""

FACTORS = (1, 4, 16, 64)
"""The file also holds one token in so many a side, for views of a large scene."""

_SHAPE = len(DEPTHS), COMPONENTS
_PLANES = len(DEPTHS) * COMPONENTS + 1
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS tiles (factor, top, "left", bottom, "right", planes, PRIMARY KEY (factor, top, "left"));
CREATE TABLE IF NOT EXISTS statistics (mean, length);
"""
_TOUCHING = """
SELECT top, "left", bottom, "right", planes FROM tiles
WHERE factor = ?1 AND top > ?2 - ?6 AND top < ?4 AND "left" < ?5 AND bottom > ?2 AND "right" > ?3
"""


class Tokens(NamedTuple):
    values: Array
    """(rows, columns, depths, COMPONENTS)."""
    state: Array

    @classmethod
    def nothing(cls, shape: tuple[int, int], dtype: type = np.float32) -> "Tokens":
        return cls(np.zeros((*shape, *_SHAPE), dtype), np.full(shape, UNSEEN, np.int8))


class TokenFile:
    """A finished one. Any thread may read."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, box: Box, factor: int = 1) -> Tokens:
        """Less the date's mean, with a mean square length of 1 at each depth, and 0 where unseen."""
        with self._opened() as db:
            counts, state = _counts(db, box, factor)
        mean, length = self._statistics
        return Tokens((counts - mean) / length * (state != UNSEEN)[..., None, None], state)

    @cached_property
    def _statistics(self) -> tuple[Array, Array]:
        with self._opened() as db:
            mean, length = db.execute("SELECT mean, length FROM statistics").fetchone()
            return np.frombuffer(mean, "<f4").reshape(_SHAPE), np.frombuffer(length, "<f4").reshape(len(DEPTHS), 1)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(sqlite_address(self.path, "ro"), uri=True)) as db:
                yield db
        except (sqlite3.Error, zlib.error, TypeError, ValueError) as error:
            raise Error(f"{self.path} cannot be read ({error}). Detect again; the labels stay.") from error


def is_sound(path: Path) -> bool:
    """Whether every tile that it holds can be read."""
    try:
        with closing(sqlite3.connect(sqlite_address(path, "rw"), uri=True)) as db:
            for (planes,) in db.execute("SELECT planes FROM tiles"):
                zlib.decompress(planes)
    except (sqlite3.Error, zlib.error, TypeError):
        return False
    return True


class Draft:
    """A file that is being written. Each tile is kept as it comes, so that a run that was stopped resumes."""

    def __init__(self, path: Path, lattice: Lattice) -> None:
        self._path, self._lattice = path, lattice
        if not is_sound(path):
            path.unlink(missing_ok=True)
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def done(self) -> set[Box]:
        return {
            Box(*box) for box in self._db.execute('SELECT top, "left", bottom, "right" FROM tiles WHERE factor = 1')
        }

    def add(self, box: Box, counts: Tokens, factor: int = 1) -> None:
        values = counts.values.reshape(*box.shape, -1) * (counts.state != UNSEEN)[..., None]
        planes = np.dstack([values, counts.state]).astype(np.int8).transpose(2, 0, 1)
        row = factor, *box, zlib.compress(planes.tobytes())
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", row)

    def finish(self, target: Path) -> None:
        for finer, factor in pairwise(FACTORS):
            self._thin(finer, factor)
        with self._db:
            self._db.execute("DELETE FROM statistics")
            self._db.execute(
                "INSERT INTO statistics VALUES (?, ?)", [a.astype("<f4").tobytes() for a in self._moments()]
            )
        self.close()
        target.parent.mkdir(exist_ok=True)
        put_in_place(self._path, target)

    def _thin(self, finer: int, factor: int) -> None:
        """The middle token of each square. A mean would look like no ground at all."""
        step, last = factor // finer, np.subtract(self._lattice.coarser(finer).box.shape, 1)
        for box in self._lattice.coarser(factor).tiles():
            source = box.scaled(step)
            rows = np.minimum(np.arange(source.top, source.bottom, step) + step // 2, last[0]) - source.top
            cols = np.minimum(np.arange(source.left, source.right, step) + step // 2, last[1]) - source.left
            self.add(box, Tokens(*(part[rows][:, cols] for part in _counts(self._db, source, finer))), factor)

    def _moments(self) -> tuple[Array, Array]:
        """The mean of the ground's tokens, and at each depth their root mean square distance from it."""
        count, sums, squares = 0, np.zeros(_SHAPE), np.zeros(_SHAPE)
        for box in self.done():
            counts, state = _counts(self._db, box, 1)
            ground = counts[state == GROUND].astype(float)
            count += len(ground)
            sums += ground.sum(axis=0)
            squares += (ground**2).sum(axis=0)
        mean = sums / max(count, 1)
        variance = (squares / max(count, 1) - mean**2).sum(axis=1)
        return mean, np.sqrt(np.maximum(variance, 1))


def _counts(db: sqlite3.Connection, box: Box, factor: int) -> Tokens:
    result = Tokens.nothing(box.shape, np.int8)
    for *edges, packed in db.execute(_TOUCHING, (factor, *box, MOST_TILE_TOKENS)):
        tile = Box(*edges)
        planes = np.frombuffer(zlib.decompress(packed), np.int8).reshape(_PLANES, *tile.shape)
        shared = tile.within(box)
        part, here = planes.transpose(1, 2, 0)[shared.slices_in(tile)], shared.slices_in(box)
        result.values[here] = part[..., :-1].reshape(*shared.shape, *_SHAPE)
        result.state[here] = part[..., -1]
    return result

"""The stored embeddings of a project's dates. Reading them takes neither the model nor torch.

An image model gives an embedding for each patch, at two depths. Each is reduced to 32 principal components of one byte
(`Reduction`), and a date's are kept in one SQLite file (`Draft`, `EmbeddingFile`). Reading removes the date's mean, and
with it the date's light. `EmbeddingStore` gives the two sides of a change, and `distance` and `signature` compare them.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.embeddings.model import DEEP, DEPTHS, SHALLOW, ModelPin
from terrablink.embeddings.patch_grid import MAX_TILE_EMBEDDINGS, PatchGrid
from terrablink.errors import Error
from terrablink.files import put_in_place, to_sqlite_uri
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box
from terrablink.learning.pca import fit_pca
from terrablink.learning.tables import scale_to_unit_length

COMPONENTS = 32
"""At each depth."""

_STEPS_PER_SIGMA = 12  # of the first component. A byte then reaches ten sigmas, which a date's own mean may take up
_MAX_STEPS = 127
_MAX_DATES_TRIED = 6  # in search of one that shows a patch's ground
_BEFORE_WEIGHT = 0.5  # what a place became says more of its kind than what it was

SUFFIX = ".tokens"

UNSEEN, SUSPECTED, GROUND = range(3)
"""What most of an embedding's pixels are: masked or missing, suspected of being cloud, or clear."""

FACTORS = (1, 4, 16, 64)
"""The file also holds one embedding in so many a side, for views of a large scene."""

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


class Embeddings(NamedTuple):
    """Those of a box of patches."""

    values: Array
    """(rows, columns, depths, COMPONENTS)."""
    state: Array
    """(rows, columns) of `UNSEEN`, `SUSPECTED` or `GROUND`."""

    @classmethod
    def nothing(cls, shape: tuple[int, int], dtype: type = np.float32) -> "Embeddings":
        return cls(np.zeros((*shape, *_SHAPE), dtype), np.full(shape, UNSEEN, np.int8))


class Sides(NamedTuple):
    """A box of embeddings before a change and after it."""

    before: Embeddings
    after: Embeddings
    before_index: Array
    """The date that each embedding of `before` is from."""


class Reduction(msgspec.Struct, frozen=True):
    """The principal components to which a project's embeddings are reduced. The arrays are little-endian."""

    centres: bytes
    """(depths, width) float16."""
    directions: bytes
    """(depths, width, COMPONENTS) float16, of length 1; or 0, in a model that is narrower than that."""
    steps: tuple[float, ...]
    """What one count stands for, at each depth."""

    def __post_init__(self) -> None:
        whole = len(self.steps) == len(DEPTHS) and len(self.directions) == COMPONENTS * len(self.centres)
        if not (whole and self.centres and np.isfinite(self.axes).all()):
            raise ValueError("the components of its embeddings do not fit together")

    @classmethod
    def of(cls, samples_by_date: Sequence[Array]) -> "Reduction":
        """From each date's (embeddings, depths, width), less what sets a whole date apart, such as its light."""
        means = [sample.mean(axis=0, dtype=np.float32) for sample in samples_by_date]
        centred = np.concatenate([sample - mean for sample, mean in zip(samples_by_date, means, strict=True)])
        fitted = [_fit_axes(centred[:, depth]) for depth in range(len(DEPTHS))]
        directions, sigmas = zip(*fitted, strict=True)
        steps = tuple(max(sigma, 1e-3) / _STEPS_PER_SIGMA for sigma in sigmas)
        return cls(np.mean(means, axis=0).astype("<f2").tobytes(), np.array(directions, "<f2").tobytes(), steps)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.directions).hexdigest()[:8]

    @property
    def axes(self) -> Array:
        return np.frombuffer(self.directions, "<f2").astype(np.float32).reshape(len(DEPTHS), -1, COMPONENTS)

    def __call__(self, embeddings: Array) -> Array:
        """(..., depths, COMPONENTS) int8 from (..., depths, width)."""
        centred = embeddings - np.frombuffer(self.centres, "<f2").astype(np.float32).reshape(len(DEPTHS), -1)
        counts = [centred[..., depth, :] @ axes / self.steps[depth] for depth, axes in enumerate(self.axes)]
        return np.stack(counts, axis=-2).round().clip(-_MAX_STEPS, _MAX_STEPS).astype(np.int8)


def _fit_axes(centred: Array) -> tuple[Array, float]:
    """(width, COMPONENTS), strongest first, and the standard deviation along the first."""
    axes, variances = fit_pca(centred, COMPONENTS)
    return np.pad(axes, [(0, 0), (0, COMPONENTS - axes.shape[1])]), float(np.sqrt(variances[0]))


class EmbeddingRecord(msgspec.Struct, frozen=True):
    """What a project keeps of how its embeddings were made."""

    pin: ModelPin
    patch_px: int
    reduction: Reduction
    files: dict[str, str]
    """By acquisition id, for the dates that show any ground."""

    def anonymous(self) -> "EmbeddingRecord":
        """Enough to carry embeddings to another project, without this one's paths and dates."""
        return EmbeddingRecord(replace(self.pin, name="", revision=""), self.patch_px, self.reduction, {})


class EmbeddingStore:
    """The embeddings of all the dates, by index. Any thread may read."""

    def __init__(self, record: EmbeddingRecord, survey: Survey, folder: Path) -> None:
        self.record, self.patch_grid = record, PatchGrid(survey.grid.box, record.patch_px)
        self.index_of = survey.index_of
        paths = {self.index_of[one]: folder / Path(name).name for one, name in record.files.items()}
        self._files = {index: EmbeddingFile(path) for index, path in paths.items() if path.is_file()}
        self.is_complete = len(self._files) == len(paths)
        """Whether every file is there. A copy of the project may have lost some."""

    def read_sides(self, before: int, after: int, box: Box, factor: int = 1) -> Sides:
        """Where either date shows no ground, the nearest one on its side of the change stands in."""
        earlier, before_index = self._first_ground(range(before, -1, -1), box, factor)
        later, _ = self._first_ground(range(after, len(self.index_of)), box, factor)
        return Sides(earlier, later, before_index)

    def sides_of_date(self, index: int, box: Box) -> Sides:
        """One date as it is, after the last that showed each embedding's ground."""
        earlier, before_index = self._first_ground(range(index - 1, -1, -1), box, 1)
        return Sides(earlier, self._first_ground([index], box, 1)[0], before_index)

    def _first_ground(self, indexes: Iterable[int], box: Box, factor: int) -> tuple[Embeddings, Array]:
        result, taken_from = Embeddings.nothing(box.shape), np.zeros(box.shape, int)
        for index in islice((index for index in indexes if index in self._files), _MAX_DATES_TRIED):
            embeddings = self._files[index].read(box, factor)
            clearer = embeddings.state > result.state
            np.copyto(result.values, embeddings.values, where=clearer[..., None, None])
            result.state[clearer], taken_from[clearer] = embeddings.state[clearer], index
            if (result.state == GROUND).all():
                break
        return result, taken_from


def distance(sides: Sides, depth: int = SHALLOW) -> Array:
    """(rows, columns): between the two dates' embeddings. Unrelated ground is about 1.4 apart, and unseen 0."""
    gap = sides.after.values[..., depth, :] - sides.before.values[..., depth, :]
    return np.linalg.norm(gap, axis=-1) * ((sides.before.state != UNSEEN) & (sides.after.state != UNSEEN))


def signature(sides: Sides) -> Array:
    """(rows, columns, 2 * components) vectors of length 1, which lie close together for changes of one kind."""
    before, after = (scale_to_unit_length(side.values[..., DEEP, :]) for side in (sides.before, sides.after))
    return scale_to_unit_length(np.concatenate([_BEFORE_WEIGHT * before, after], axis=-1))


def on_the_ground(sides: Sides) -> Array:
    return (sides.before.state == GROUND) & (sides.after.state == GROUND)


class EmbeddingFile:
    """A date's finished file. Any thread may read."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, box: Box, factor: int = 1) -> Embeddings:
        """Less the date's mean, with a mean square length of 1 at each depth, and 0 where unseen."""
        with self._open() as db:
            counts, state = _read_counts(db, box, factor)
        mean, length = self._statistics
        return Embeddings((counts - mean) / length * (state != UNSEEN)[..., None, None], state)

    @cached_property
    def _statistics(self) -> tuple[Array, Array]:
        with self._open() as db:
            mean, length = db.execute("SELECT mean, length FROM statistics").fetchone()
            return np.frombuffer(mean, "<f4").reshape(_SHAPE), np.frombuffer(length, "<f4").reshape(len(DEPTHS), 1)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(to_sqlite_uri(self.path, "ro"), uri=True)) as db:
                yield db
        except (sqlite3.Error, zlib.error, TypeError, ValueError) as error:
            raise Error(f"{self.path} cannot be read ({error}). Detect again; the labels stay.") from error


def is_sound(path: Path) -> bool:
    """Whether every tile that it holds can be read."""
    try:
        with closing(sqlite3.connect(to_sqlite_uri(path, "rw"), uri=True)) as db:
            for (planes,) in db.execute("SELECT planes FROM tiles"):
                zlib.decompress(planes)
    except (sqlite3.Error, zlib.error, TypeError):
        return False
    return True


class Draft:
    """A file that is being written. Each tile is kept as it comes, so that a run that was stopped resumes."""

    def __init__(self, path: Path, lattice: PatchGrid) -> None:
        self._path, self._lattice = path, lattice
        if not is_sound(path):
            path.unlink(missing_ok=True)
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def finished_boxes(self) -> set[Box]:
        query = 'SELECT top, "left", bottom, "right" FROM tiles WHERE factor = 1'
        return {Box(*edges) for edges in self._db.execute(query)}

    def add(self, box: Box, counts: Embeddings, factor: int = 1) -> None:
        values = counts.values.reshape(*box.shape, -1) * (counts.state != UNSEEN)[..., None]
        planes = np.dstack([values, counts.state]).astype(np.int8).transpose(2, 0, 1)
        row = factor, *box, zlib.compress(planes.tobytes())
        with self._db:
            self._db.execute("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", row)

    def finish(self, target: Path) -> None:
        for finer, factor in pairwise(FACTORS):
            self._thin(finer, factor)
        moments = [moment.astype("<f4").tobytes() for moment in self._moments()]
        with self._db:
            self._db.execute("DELETE FROM statistics")
            self._db.execute("INSERT INTO statistics VALUES (?, ?)", moments)
        self.close()
        target.parent.mkdir(exist_ok=True)
        put_in_place(self._path, target)

    def _thin(self, finer: int, factor: int) -> None:
        """The middle embedding of each square. A mean would look like no ground at all."""
        step, last = factor // finer, np.subtract(self._lattice.coarsen(finer).box.shape, 1)
        for box in self._lattice.coarsen(factor).tiles():
            source = box.scale(step)
            rows = np.minimum(np.arange(source.top, source.bottom, step) + step // 2, last[0]) - source.top
            cols = np.minimum(np.arange(source.left, source.right, step) + step // 2, last[1]) - source.left
            self.add(box, Embeddings(*(part[rows][:, cols] for part in _read_counts(self._db, source, finer))), factor)

    def _moments(self) -> tuple[Array, Array]:
        """The mean of the ground's embeddings, and at each depth their root mean square distance from it."""
        count, sums, squares = 0, np.zeros(_SHAPE), np.zeros(_SHAPE)
        for box in self.finished_boxes():
            counts, state = _read_counts(self._db, box, 1)
            ground = counts[state == GROUND].astype(float)
            count += len(ground)
            sums += ground.sum(axis=0)
            squares += (ground**2).sum(axis=0)
        mean = sums / max(count, 1)
        variance = (squares / max(count, 1) - mean**2).sum(axis=1)
        return mean, np.sqrt(np.maximum(variance, 1))


def _read_counts(db: sqlite3.Connection, box: Box, factor: int) -> Embeddings:
    result = Embeddings.nothing(box.shape, np.int8)
    for *edges, packed in db.execute(_TOUCHING, (factor, *box, MAX_TILE_EMBEDDINGS)):
        tile = Box(*edges)
        planes = np.frombuffer(zlib.decompress(packed), np.int8).reshape(_PLANES, *tile.shape)
        shared = tile.intersect(box)
        part, here = planes.transpose(1, 2, 0)[shared.slices_in(tile)], shared.slices_in(box)
        result.values[here] = part[..., :-1].reshape(*shared.shape, *_SHAPE)
        result.state[here] = part[..., -1]
    return result

"""Running an image model over every date, tile by tile, with each finished tile kept.

Each date is shown to the network in its own stretch, at the grid's resolution. The principal components to which the
embeddings are reduced are fitted first, on up to six tiles of each of the three clearest dates.
"""

import hashlib
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.preparation import Dates, PreparedDate
from terrablink.change.runners import LocalRunner, Runner
from terrablink.embeddings import embedding_store, model_lookup
from terrablink.embeddings.embedding_store import (
    GROUND,
    SUSPECTED,
    UNSEEN,
    Draft,
    EmbeddingRecord,
    Embeddings,
    Reduction,
)
from terrablink.embeddings.model import Model, ModelPin
from terrablink.embeddings.patch_grid import PatchGrid
from terrablink.embeddings.pictures import Colouring
from terrablink.files import replacing
from terrablink.imagery.clouds.cloud_mask import apply_cloud_mask
from terrablink.imagery.grid import Box
from terrablink.imagery.reader import Reader
from terrablink.progress import Progress

if TYPE_CHECKING:
    from terrablink.embeddings.network import Network

STAGE = "Running the image model"

_SAMPLED_DATES, _SAMPLED_TILES = 3, 6
_MIN_SEEN_SHARE = 0.5  # of an embedding's pixels

_loading = threading.Lock()


@dataclass(frozen=True)
class EmbeddingJob:
    """The image model of a detection."""

    model: Model
    may_fetch: bool
    """Whether a worker that lacks it may download it."""
    folder: Path
    """Where finished files of embeddings lie."""
    known: EmbeddingRecord | None = None
    """What the project holds already."""


@lru_cache(maxsize=1)
def _load_network(pin: ModelPin, may_fetch: bool) -> "Network":
    model = model_lookup.find(pin.name, pin, may_fetch=may_fetch)
    model_lookup.require_same(model, pin)
    from terrablink.embeddings.network import Network

    return Network(model)


@dataclass(frozen=True)
class _Loader:
    """Loads a network once in each process. It pickles, to reach a cluster."""

    pin: ModelPin
    may_fetch: bool

    def network(self) -> "Network":
        with _loading:
            return _load_network(self.pin, self.may_fetch)

    def __call__(self, reader: Reader, box: Box) -> None:
        self.network()


@dataclass(frozen=True)
class _TileJob:
    """The embeddings of a box of the lattice, at their full width. None where the date shows nothing."""

    loader: _Loader
    patch_px: int
    date: PreparedDate

    def __call__(self, reader: Reader, box: Box) -> Embeddings | None:
        box_px, radiometry = box.scale(self.patch_px), self.date.radiometry
        pixels = reader.read_mirrored(self.date, box_px, screened=False)
        seen = self._mostly(pixels.clear)
        if not (radiometry and seen.any()):
            return None
        ground = self._mostly(apply_cloud_mask(pixels, self.date.cloud_mask, box_px).clear)
        colouring = Colouring(radiometry.colours, radiometry.median, radiometry.stretch)
        values = self.loader.network()(colouring.paint(pixels))
        return Embeddings(values, np.select([ground, seen], [GROUND, SUSPECTED], UNSEEN))

    def _mostly(self, mask: Array) -> Array:
        """The patches that are mostly within a mask of pixels."""
        rows, cols = (side // self.patch_px for side in mask.shape)
        return mask.reshape(rows, self.patch_px, cols, self.patch_px).mean(axis=(1, 3)) >= _MIN_SEEN_SHARE


class Embedder:
    """Making one loads the network where it will run, so that a model that cannot is refused before any work."""

    def __init__(self, dates: Dates, runner: Runner, job: EmbeddingJob, drafts: Path, progress: Progress) -> None:
        self._dates, self._runner, self._job, self._drafts, self._progress = dates, runner, job, drafts, progress
        self._loader = _Loader(job.model.pin, job.may_fetch)
        self._lattice = PatchGrid(dates.survey.grid.box, job.model.read_shape().patch_size)
        self._tiles = _tiles_within(self._lattice, dates.reader.area_px)
        self._sampled: dict[int, dict[Box, Embeddings | None]] = {}
        self._done = self._total = 0
        progress("Loading the image model", 0)
        list(runner.run(self._loader, self._tiles[:1]))

    def embed_dates(self, unchanged: Collection[str]) -> EmbeddingRecord | None:
        """Give each date a file, if any shows ground. Acquisitions that are `unchanged` keep theirs."""
        job, dates = self._job, self._dates
        known = job.known if job.known and job.known.pin.digest == job.model.pin.digest else None
        kept = {one: name for one, name in known.files.items() if one in unchanged} if known else {}
        files = {one: name for one, name in kept.items() if (job.folder / Path(name).name).is_file()}
        indexes = [at for at, one in enumerate(dates.ids) if one not in files and dates.prepare(at).radiometry]
        self._total = len(indexes) * len(self._tiles)
        runs_here = isinstance(self._runner, LocalRunner)
        with self._loader.network().limit_threads(1) if runs_here else nullcontext():
            if (reduction := known.reduction if known else self._fit_reduction(indexes)) is None:
                return None
            files |= {dates.ids[index]: self._write(index, reduction) for index in indexes}
        return EmbeddingRecord(job.model.pin, self._lattice.patch_px, reduction, files)

    def _fit_reduction(self, indexes: Sequence[int]) -> Reduction | None:
        """It is kept beside the drafts, whose counts mean nothing without it."""
        file = self._drafts / f"{self._job.model.pin.digest}.reduction"
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.msgpack.decode(file.read_bytes(), type=Reduction)
        clearest = sorted(indexes, key=lambda at: -round(self._dates.prepare(at).ground_share, 1))[:_SAMPLED_DATES]
        if not (samples := [sample for index in clearest if (sample := self._sample(index)) is not None]):
            return None
        reduction = Reduction.of(samples)
        with replacing(file) as draft:
            draft.write_bytes(msgspec.msgpack.encode(reduction))
        return reduction

    def _sample(self, index: int) -> Array | None:
        """(embeddings, depths, width) from tiles all over a date. They are kept, so that no tile is run twice."""
        waiting = [self._tiles[at] for at in np.random.default_rng(0).permutation(len(self._tiles))]
        kept, found = self._sampled.setdefault(index, {}), list[Embeddings]()
        while waiting and (lacking := _SAMPLED_TILES - len(found)):
            kept.update(self._run_tiles(index, waiting[:lacking]))
            waiting, found = waiting[lacking:], [embeddings for embeddings in kept.values() if embeddings]
        if not found:
            return None
        return np.concatenate([tile.values[tile.state == tile.state.max()] for tile in found])

    def _write(self, index: int, reduction: Reduction) -> str:
        name, sampled = self._file_name(index, reduction), self._sampled.pop(index, {})
        if embedding_store.is_sound(self._job.folder / name):
            self._advance(len(self._tiles) - len(sampled))
            return name
        with closing(Draft(self._drafts / name, self._lattice)) as draft:
            done = draft.finished_boxes() - sampled.keys()
            self._advance(len(done))
            waiting = [box for box in self._tiles if box not in done and box not in sampled]
            for tiles in (sampled.items(), self._run_tiles(index, waiting)):
                for box, embeddings in tiles:
                    if embeddings:
                        draft.add(box, Embeddings(reduction(embeddings.values), embeddings.state))
            draft.finish(self._job.folder / name)
        return name

    def _run_tiles(self, index: int, boxes: Sequence[Box]) -> Iterator[tuple[Box, Embeddings | None]]:
        job = _TileJob(self._loader, self._lattice.patch_px, self._dates.prepare(index))
        self._advance(0)
        for result in self._runner.run(job, boxes):
            yield result
            self._advance(1)

    def _advance(self, tiles: int) -> None:
        self._done += tiles
        self._progress(STAGE, self._done / max(self._total, 1))

    def _file_name(self, index: int, reduction: Reduction) -> str:
        """A digest of all that a date's embeddings depend on."""
        survey, date = self._dates.survey, self._dates.prepare(index)
        causes = [self._job.model.pin.digest, reduction.id, survey.grid, survey.area_wkt]
        causes += [(date.acquisition, date.bands), date.acquisition.file_stamps(), self._dates.settings.cloud_masks]
        digest = hashlib.sha256(msgspec.json.encode(causes))
        return f"{digest.hexdigest()[:24]}{embedding_store.SUFFIX}"


def _tiles_within(lattice: PatchGrid, area_px: shapely.Geometry | None) -> list[Box]:
    tiles = lattice.tiles()
    if area_px is None:
        return tiles
    top, left, bottom, right = np.array(tiles).T * lattice.patch_px
    wanted = shapely.intersects(area_px, shapely.box(left, top, right, bottom))
    return [tile for tile, inside in zip(tiles, wanted, strict=True) if inside]

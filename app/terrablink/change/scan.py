"""Running a date's tiles, and keeping every finished tile and date, so that a detection resumes where it stopped."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from terrablink.change import score_maps, tiles
from terrablink.change.checkpoint import Checkpoint, ScoredDate
from terrablink.change.cues.cue import CueLimiter, GridCue
from terrablink.change.preparation import Dates
from terrablink.change.runners import Runner
from terrablink.change.settings import MAX_CUES_PER_DATE
from terrablink.change.tiles import Target, TileResult
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import overviews

HEADROOM = 1.25
"""Beyond the caps on cues: joining objects across tiles drops some, and following them through time reorders them."""

# (most bands, side): tiles are smaller for more bands, to bound memory.
_TILE_PX = ((6, 1024), (32, 512), (128, 256))
_SMALLEST_TILE_PX = 128
_COMPOSITE_TILE_PX = 512  # a composite holds several dates at once


class ScanTask(NamedTuple):
    """One date to score, or one pair of periods."""

    key: str
    """Its name in the checkpoint."""
    score_map: Path
    tile_px: int


class ScoredTiles(NamedTuple):
    """The tiles of a task that the checkpoint lacked. Their results may have yet to come."""

    task: ScanTask
    target: Target
    results: Iterable[tuple[Box, TileResult]]


class Scan:
    """Cues wait on disk until all dates are scored, so a long series needs no more memory than a short one."""

    def __init__(self, dates: Dates, runner: Runner, checkpoint: Checkpoint, tile_px: int | None = None) -> None:
        self.dates, self._runner, self._checkpoint = dates, runner, checkpoint
        self._tile_px = tile_px or _choose_tile_px(dates)
        self._keys = _digest_dates(dates, self._tile_px)
        checkpoint.keep_only(self._keys)
        self._resumed_boxes = checkpoint.tile_boxes()
        self._with_overviews: set[str] = set()
        self._latest: dict[str, ScoredDate] = {}

    def date_task(self, index: int) -> ScanTask:
        return ScanTask(self._keys[index], self._checkpoint.folder / f"{self.dates.ids[index]}.tif", self._tile_px)

    def periods_task(self, before: Iterable[int], after: Iterable[int]) -> ScanTask:
        """Its score map serves only to join its cues."""
        key = f"{self._keys[max(after)]} {list(before)} {list(after)}"
        return ScanTask(key, self._checkpoint.folder / "periods.tif", min(self._tile_px, _COMPOSITE_TILE_PX))

    def is_finished(self, task: ScanTask) -> bool:
        return task.score_map.exists() and self._checkpoint.has_date(task.key)

    def score_tiles(self, task: ScanTask, target: Target, *, wait: bool = False) -> ScoredTiles:
        """Score each tile and cut its cues. Unless told to `wait`, that happens as the results are taken."""
        done = self._resumed_boxes.get(task.key, ())
        boxes = [box for box in tiles.tile_boxes(self.dates.survey.grid, task.tile_px) if box not in done]
        target = replace(target, to_overview=self._claim_overviews(task, target))
        results = self._runner.run(partial(tiles.score_tile, target), boxes)
        return ScoredTiles(task, target, list(results) if wait else results)

    def collect_cues(
        self, scored: ScoredTiles, strongest: CueLimiter, report: Callable[[float], None]
    ) -> list[GridCue]:
        """Keep each tile as it comes, and return the strongest cues of all the task's tiles."""
        task, reader = scored.task, self.dates.reader
        most = int(HEADROOM * MAX_CUES_PER_DATE)
        cues: list[GridCue] = []
        for resumed in self._checkpoint.tile_cues(task.key):
            cues = strongest.keep_strongest(cues + resumed, most)
        done, total = len(self._resumed_boxes.get(task.key, ())), len(tiles.tile_boxes(reader.grid, task.tile_px))
        for box, result in scored.results:
            self._checkpoint.add_tile(task.key, box, result.levels, result.cues)
            for date in scored.target.dates:
                if coarse := result.overviews.get(date.id):
                    reader.store_overview(date, box, coarse)
            if not self.dates.fit_in_cache:
                reader.stack.evict_before(*tiles.spent_after(box, reader.grid))
            cues += result.cues
            if len(cues) > 2 * most:
                cues = strongest.keep_strongest(cues, most)
            done += 1
            report(done / total)
        return strongest.keep_strongest(cues, most)

    def write_score_map(self, task: ScanTask) -> None:
        score_maps.write_score_map(task.score_map, self.dates.survey.grid, self._checkpoint.tile_levels(task.key))

    def keep(self, task: ScanTask, result: ScoredDate) -> None:
        """The latest result stays in memory, and its tiles stand for it on disk. So a pair's is never written."""
        if self._latest:
            self._checkpoint.finish_date(*self._latest.popitem())
        self._latest[task.key] = result

    def load(self, task: ScanTask) -> ScoredDate:
        return self._latest.get(task.key) or self._checkpoint.date(task.key)

    def _claim_overviews(self, task: ScanTask, target: Target) -> frozenset[str]:
        """The first task that decodes a date leaves its overview."""
        if not self.dates.reader.stores_overviews or task.tile_px % overviews.FACTOR:
            return frozenset()
        ids = frozenset({target.after.id, target.comparisons[0].before.id}) - self._with_overviews
        self._with_overviews |= ids
        return ids


def _choose_tile_px(dates: Dates) -> int:
    side = next((side for bands, side in _TILE_PX if dates.reader.band_count <= bands), _SMALLEST_TILE_PX)
    fits_the_largest = side == _TILE_PX[0][1] and max(dates.survey.grid.box.shape) <= side
    return side // 2 if fits_the_largest else side  # so that every core gets a tile


def _digest_dates(dates: Dates, tile_px: int) -> list[str]:
    """For each date, a digest of all that its scores depend on. So mending one file spares the dates before it."""
    survey = dates.survey
    reference = survey.acquisitions[dates.reference]
    common = [survey.grid, survey.area_wkt, dates.settings, dates.layout, tile_px, reference, reference.file_stamps()]
    digest, keys = hashlib.sha256(msgspec.json.encode(common)), []
    for date in dates.reader.observations:
        digest.update(msgspec.json.encode([date.acquisition, date.bands, date.acquisition.file_stamps()]))
        keys.append(digest.hexdigest())
    return keys

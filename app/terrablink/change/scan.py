"""Scoring dates tile by tile, with every finished step kept."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from terrablink.change import comparisons, cue_evidence, score_maps
from terrablink.change.checkpoint import Checkpoint, ScoredDate
from terrablink.change.cues import duplicates
from terrablink.change.cues.cue import GridCue, Strongest
from terrablink.change.large_cues import large_cues
from terrablink.change.pair_model import LOWEST_FLOOR
from terrablink.change.preparation import Dates
from terrablink.change.runners import Runner
from terrablink.change.series.seasons import season_pairs
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE
from terrablink.change.tiles import Target, TileResult, spent_after, tile_boxes
from terrablink.cores import lane, release_freed_memory
from terrablink.imagery.clouds.cloud_mask import suspected_at
from terrablink.imagery.grid import Box
from terrablink.imagery.raster import overviews
from terrablink.progress import Progress

Result = TypeVar("Result")


class Work(NamedTuple):
    """A date that has been fitted, and the results of some of its tiles, which may have yet to come."""

    target: Target
    tiles: Iterable[tuple[Box, TileResult]]


def start_ahead(
    dates: Dates, run: Runner, indexes: Sequence[int], boxes_of: Callable[[int], Sequence[Box]]
) -> Generator[Work | None, None, None]:
    """Each date's work, or None if nothing can be compared with it.

    Many steps of a small date keep only one core busy. So while the caller finishes one, the next is scored, and the
    one after that is aligned and fitted.
    """
    if len(indexes) < 2 or not dates.stay_decoded:
        for index in indexes:
            target = comparisons.target_for(dates, index)
            yield None if target is None else Work(target, run(target, boxes_of(index)))
        return

    def scored(fit: Future[Target | None], boxes: Sequence[Box]) -> Work | None:
        return None if (target := fit.result()) is None else Work(target, list(run(target, boxes)))

    with lane() as fitting, lane() as scoring:
        fits = _one_ahead(fitting.submit(comparisons.target_for, dates, index) for index in indexes)
        jobs = (scoring.submit(scored, fit, boxes_of(index)) for index, fit in zip(indexes, fits, strict=True))
        for job in _one_ahead(jobs):
            yield job.result()


def _one_ahead(jobs: Iterator[Future[Result]]) -> Iterator[Future[Result]]:
    """Each job, once the next has been started."""
    return (job for job, _ in pairwise(chain(jobs, [Future()])))


# Room beyond the caps: joining objects across tiles drops some cues, and following them through time reorders them.
_ROOM = 1.25
_NEARLY_AS_CLEAR = 0.8
_PERIOD_TILE_PX = 512  # a median holds several dates at once

Report = Callable[[float], None]


@dataclass
class Scan:
    dates: Dates
    run: Runner
    unfinished: Checkpoint
    tile_px: int
    strongest: Strongest
    maps: dict[str, Path] = field(default_factory=dict)
    """The score map of each date that could be scored, by acquisition id."""
    _latest: dict[str, ScoredDate] = field(default_factory=dict)
    """The date that was finished last, by job. Its tiles stand for it on disk until another is finished."""

    def cues_of(self, indexes: Sequence[int], progress: Progress) -> list[GridCue]:
        """Of some dates against those before them, and of their seasons against earlier years'.

        Cues wait on disk until all are cut, so that a long series needs no more memory to score than a short one.
        """
        jobs, cues = self._jobs(), list[GridCue]()
        self.unfinished.keep_only(jobs)
        of_dates = list(self._score_dates(jobs, indexes, progress))
        self.dates.align_up_to(len(self.dates) - 1)  # those that no score has needed, as when a run is resumed
        of_seasons = list(self._score_seasons(jobs, indexes, progress))
        if len(self.dates) > 2:
            self.dates.stack.cache.clear()
            release_freed_memory()
        for job in of_dates + of_seasons:
            scored = self._latest.get(job) or self.unfinished.date(job)
            self.strongest.note_dropped(scored.strongest_dropped)
            if job in of_seasons:  # what is suspected between seasons has a cue on its own date
                scored.cues = [replace(cue, seasonal=True) for cue in scored.cues if not cue.suspected]
            cues = self.strongest.of(cues + scored.cues, int(_ROOM * MAX_CUES))
        return cues

    def _score_dates(self, jobs: Sequence[str], indexes: Sequence[int], progress: Progress) -> Iterator[str]:
        """Gives the jobs of those that can be scored."""
        unscored = [index for index in indexes if not self._is_scored(jobs[index], index)]
        begun = start_ahead(self.dates, self.run, unscored, lambda index: self._boxes_left(jobs[index]))
        with closing(begun):
            for done, index in enumerate(indexes):
                report = _reporter(progress, "Scoring", done, len(indexes))
                if index in unscored:
                    if (work := next(begun)) is None:
                        continue
                    self._score_date(jobs[index], work, self._map_path(index), report)
                self.maps[self.dates.acquisitions[index].acquisition.id] = self._map_path(index)
                yield jobs[index]

    def _boxes_left(self, job: str) -> list[Box]:
        done = self.unfinished.tile_boxes(job)
        return [box for box in tile_boxes(self.dates.survey.grid, self.tile_px) if box not in done]

    def _map_path(self, index: int) -> Path:
        return self.unfinished.folder / f"{self.dates.acquisitions[index].acquisition.id}.tif"

    def _is_scored(self, job: str, index: int) -> bool:
        return self._map_path(index).exists() and self.unfinished.has_date(job)

    def _score_seasons(self, jobs: Sequence[str], indexes: Sequence[int], progress: Progress) -> Iterator[str]:
        pairs = list(season_pairs(self.dates, indexes))
        for done, seasons in enumerate(pairs):
            job = f"{jobs[seasons.after[-1]]} {seasons}"
            report = _reporter(progress, "Comparing seasons", done, len(pairs))
            if self.unfinished.has_date(job) or self.between(job, *seasons, report):
                yield job

    def between(self, job: str, before: Sequence[int], after: Sequence[int], report: Report) -> ScoredDate | None:
        """Of one period against another. None if they share no clear ground."""
        dates, (first, second) = self.dates.as_periods(before, after)
        if (target := comparisons.target_for(dates, second, [first])) is None:
            return None
        tile_px = min(self.tile_px, _PERIOD_TILE_PX)
        scan = Scan(dates, self.run, self.unfinished, tile_px, self.strongest, _latest=self._latest)
        work = Work(target, self.run(target, scan._boxes_left(job)))
        return scan._score_date(job, work, self.unfinished.folder / "periods.tif", report)

    def _jobs(self) -> list[str]:
        """For each date, a digest of all that its scores depend on. So mending one file spares the dates before it."""
        dates, jobs = self.dates, []
        reference = [
            (acquisition, acquisition.file_stamps())
            for acquisition in dates.survey.acquisitions
            if acquisition.shift.status == "reference"
        ]
        common = [dates.survey.grid, dates.survey.area_wkt, dates.settings, dates.layout, self.tile_px, reference]
        digest = hashlib.sha256(msgspec.json.encode(common))
        for date in dates.acquisitions:
            digest.update(msgspec.json.encode([date, date.acquisition.file_stamps()]))
            jobs.append(digest.hexdigest())
        return jobs

    def _score_date(self, job: str, work: Work, path: Path, report: Report) -> ScoredDate:
        target = work.target
        strongest = Strongest(target.floor if target.floor > LOWEST_FLOOR else 0.0)
        most, cues, done = int(_ROOM * MAX_CUES_PER_DATE), list[GridCue](), 0
        for found in self.unfinished.tile_cues(job):
            done += 1
            cues = strongest.of(cues + found, most)
        boxes = tile_boxes(self.dates.survey.grid, self.tile_px)
        self.dates.whole_scene.start_date()
        for box, result in work.tiles:
            self.unfinished.add_tile(job, box, result.levels, result.cues)
            self._keep_overviews(box, result)
            self._forget_up_to(box)
            done += 1
            cues += result.cues
            if len(cues) > 2 * most:
                cues = strongest.of(cues, most)
            report(done / len(boxes))
        cues = strongest.of(self._finished(job, strongest.of(cues, most), target, path), MAX_CUES_PER_DATE)
        cue_evidence.frame_wide_cues(self.dates, cues)
        scored = ScoredDate(cues, strongest.strongest_dropped)
        if self._latest:
            self.unfinished.finish_date(*self._latest.popitem())
        self._latest[job] = scored
        return scored

    def _finished(self, job: str, cues: list[GridCue], target: Target, score_map: Path) -> list[GridCue]:
        """What needs the whole scene: joining across tiles, cloud that the sample missed, and large changes."""
        dates, grid = self.dates, self.dates.survey.grid
        after = dates.index_of[target.after.date.acquisition.id]
        earlier = [dates.index_of[comparison.before.date.acquisition.id] for comparison in target.comparisons]
        if dates.whole_scene.costly:  # the holes that the tiles have left are too small for overviews
            release_freed_memory()
        with lane() as beside:
            finding = beside.submit(large_cues, dates, _clearest(dates, earlier), after)
            score_maps.write_score_map(score_map, grid, self.unfinished.tile_levels(job))
            cues = duplicates.join_cues(cues, score_map, grid.box)
            large = finding.result()
        for before in earlier:
            _tag_suspected(dates, before, after, cues)
        for cue in large:
            cues = duplicates.mark_parts(cue, cues)
        return cues

    def _forget_up_to(self, tile: Box) -> None:
        if not self.dates.stay_decoded:
            self.dates.stack.forget(*spent_after(tile, self.dates.survey.grid))

    def _keep_overviews(self, box: Box, result: TileResult) -> None:
        for date, pixels in () if self.tile_px % overviews.FACTOR else result.overviews:
            self.dates.whole_scene.keep(self.dates.source(self.dates.index_of[date.acquisition.id]), box, pixels)


def _reporter(progress: Progress, stage: str, done_steps: int, steps: int) -> Report:
    """For one step of a stage, whose start it reports."""
    progress(stage, done_steps / steps)
    return lambda fraction: progress(stage, (done_steps + fraction) / steps)


def _tag_suspected(dates: Dates, before: int, after: int, cues: Sequence[GridCue]) -> None:
    if its := [cue for cue in cues if not cue.suspected and dates.index_of[cue.before] == before]:
        suspected_clouds = [dates.suspected_cloud(index) for index in (before, after)]
        rows, cols = np.array([(cue.row, cue.col) for cue in its]).T
        for cue, suspected in zip(its, suspected_at(suspected_clouds, rows, cols), strict=True):
            cue.suspected = suspected


def _clearest(dates: Dates, earlier: Sequence[int]) -> int:
    """The latest date that shows nearly as much ground as any. A large change is seen whole only from a clear one."""
    most = max(map(dates.ground_share, earlier))
    return next(index for index in earlier if dates.ground_share(index) >= _NEARLY_AS_CLEAR * most)

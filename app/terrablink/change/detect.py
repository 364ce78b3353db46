"""A whole detection, from a survey to score maps and cues. `detect_changes` lists the steps.

For each date:

1. Prepare it: co-register, mask cloud, and sample its statistics (`preparation`).
2. Fit the detector against the earlier dates (`fitting`).
3. Score each tile and cut its cues (`tiles`), keeping what is finished (`scan`).
4. Finish it: join cues across tiles, and find the large changes (`large_cues`).

Then, for the whole survey:

5. Compare each season with the same one of an earlier year, by the same steps (`series.seasons`).
6. Add the cues of an image model, if there is one (`embedder`, `embedding_cues`).
7. Follow the cues through time, and make one cue of each event (`series`).
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import structs

from terrablink.change import cue_evidence, embedding_cues, fitting, preparation
from terrablink.change.checkpoint import Checkpoint, ScoredDate
from terrablink.change.cues import duplicates
from terrablink.change.cues.cue import CueLimiter, GridCue
from terrablink.change.cues.features.layout import FeatureLayout
from terrablink.change.detectors import get_detector
from terrablink.change.embedder import Embedder, EmbeddingJob
from terrablink.change.large.large_cues import add_large_cue, find_large_cues
from terrablink.change.preparation import Dates
from terrablink.change.runners import LocalRunner, lookahead, open_runner
from terrablink.change.scan import HEADROOM, Scan, ScanTask, ScoredTiles
from terrablink.change.series import events, persistence, seasons, traces
from terrablink.change.settings import MAX_CUES, MAX_CUES_PER_DATE, Settings, compared_acquisitions
from terrablink.change.tiles import Target
from terrablink.cores import background_thread, release_freed_memory
from terrablink.embeddings import model
from terrablink.embeddings.embedding_store import EmbeddingRecord, EmbeddingStore
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clear_dates import select_clearest
from terrablink.imagery.clouds.cloud_mask import CloudMask, classify_suspected
from terrablink.progress import Progress, silent

_NEARLY_AS_CLEAR = 0.8  # of the clearest earlier date's ground, for a later one to be preferred
_MAX_CUES_JOINED = 3 * MAX_CUES  # the strongest so many are joined into events


@dataclass(frozen=True)
class RunOptions:
    """How a detection is run. None of it alters the result."""

    progress: Progress = silent
    scheduler: str | None = None
    tile_px: int | None = None


@dataclass(frozen=True)
class EarlierDetection:
    """A detection of some of the survey's dates, whose work need not be done again."""

    acquisition_ids: Collection[str]
    layout: FeatureLayout
    load_cues: Callable[[Collection[str]], list[GridCue]]
    """Those that first appear on the given acquisitions. They are loaded after scoring, to spare memory."""
    cloud_masks: Mapping[str, CloudMask]
    strongest_dropped: float


@dataclass(frozen=True)
class DetectionResult:
    survey: Survey
    """With every date's shift."""
    layout: FeatureLayout
    cues: list[GridCue]
    cloud_masks: dict[str, CloudMask]
    """By acquisition id, for the dates that have any."""
    score_maps: dict[str, Path]
    """Those that were written, by acquisition id."""
    reused: set[str]
    """The acquisitions whose earlier scores stand."""
    strongest_dropped: float
    """The score of the strongest cue that a cap left out; 0 if none was reached."""
    embeddings: EmbeddingRecord | None
    """Those of an image model. The cues' features do not hold them yet."""


def check_detectable(survey: Survey, settings: Settings) -> None:
    """Refuse at once what cannot be detected."""
    surveys.check_size(survey)
    get_detector(settings.method)
    compared_acquisitions(survey, settings)
    if settings.model:
        model.check_load(survey)


def detect_changes(
    survey: Survey,
    settings: Settings,
    checkpoint: Checkpoint,
    overview_file: Path,
    options: RunOptions,
    earlier: EarlierDetection | None = None,
    embedding_job: EmbeddingJob | None = None,
) -> DetectionResult:
    """Score the dates that `earlier` lacks, or all of them. What the checkpoint holds is not scored again."""
    progress = options.progress
    known_ids, known_masks = _find_known(earlier, survey, settings)
    unscreened = survey.index_of.keys() - known_ids
    with (
        preparation.open_dates(survey, settings, overview_file, known_masks, unscreened, progress) as dates,
        open_runner(dates.reader, dates.pool, options.scheduler) as runner,
    ):
        embedder = Embedder(dates, runner, embedding_job, checkpoint.folder, progress) if embedding_job else None
        reused = _find_reusable(dates, known_ids)
        indexes = [index for index in range(1, len(dates)) if dates.ids[index] not in reused]
        scan = Scan(dates, runner, checkpoint, options.tile_px)

        date_tasks = _score_dates(scan, indexes, progress)
        if not (earlier or date_tasks) and (len(dates) > 1 or fitting.is_all_nodata(dates, 0)):
            raise fitting.explain_no_comparison(dates)
        season_tasks = _score_seasons(scan, indexes, progress)
        strongest = CueLimiter(earlier.strongest_dropped if earlier and reused else 0.0)
        new = _load_cues(scan, list(date_tasks.values()), season_tasks, strongest)

        embeddings = embedder.embed_dates(known_ids) if embedder else None
        if embedding_job and embeddings:
            store = EmbeddingStore(embeddings, survey, embedding_job.folder)
            new += embedding_cues.find_cues(dates, store, list(date_tasks), new, progress)

        old = earlier.load_cues(reused) if earlier and reused else []
        _follow_through_time(dates, new, persistence.find_affected(dates, old, indexes), progress)
        cues = events.merge_events(dates, strongest.keep_strongest(new + old, _MAX_CUES_JOINED))
        cues = strongest.keep_strongest(cues, MAX_CUES)

        return DetectionResult(
            survey=dates.align_survey(),
            layout=dates.layout,
            cues=cues,
            cloud_masks=dates.find_cloud_masks(),
            score_maps={dates.ids[index]: task.score_map for index, task in date_tasks.items()},
            reused=reused,
            strongest_dropped=strongest.strongest_dropped,
            embeddings=embeddings,
        )


def _score_dates(scan: Scan, indexes: Sequence[int], progress: Progress) -> dict[int, ScanTask]:
    """Score each date against those before it. Returns the tasks of those that could be.

    Many steps of a small date keep only one core busy. So in a series, while one date is finished, the next is scored,
    and the one after that is prepared and fitted.
    """
    dates = scan.dates
    tasks = {index: scan.date_task(index) for index in indexes}
    unscored = [index for index, task in tasks.items() if not scan.is_finished(task)]
    resumed = len(indexes) - len(unscored)
    works_ahead = len(unscored) > 1 and dates.fit_in_cache

    def score_tiles(target: Target | None) -> ScoredTiles | None:
        if target is None:
            return None
        return scan.score_tiles(scan.date_task(target.after.index), target, wait=works_ahead)

    if unscored:  # the loop does not come to the date that the first is compared with
        progress("Scoring", resumed / len(indexes))
        dates.prepare(unscored[0] - 1)
    with lookahead(enabled=works_ahead) as ahead:
        prepared = map(dates.prepare, unscored)
        fitted = ahead(map(partial(fitting.fit_date, dates), prepared))
        scored = ahead(map(score_tiles, fitted))
        for done, index in enumerate(unscored, start=resumed):
            report = _start_step(progress, "Scoring", done, len(indexes))
            if tiles := next(scored):
                scan.keep(tiles.task, _finish_date(scan, tiles, report))
            else:
                del tasks[index]
    return tasks


def _finish_date(scan: Scan, tiles: ScoredTiles, report: Callable[[float], None]) -> ScoredDate:
    """Gather the tiles' cues, and take the steps that need the whole scene."""
    dates, target = scan.dates, tiles.target
    strongest = CueLimiter(target.floor if fitting.is_set_by_limit(dates, target.floor) else 0.0)
    cues = scan.collect_cues(tiles, strongest, report)
    if dates.reader.is_large:  # the gaps that the tiles have left in the heap are too small for overviews
        release_freed_memory()

    with background_thread() as beside:
        finding_large = beside.submit(_find_large_changes, dates, target)
        scan.write_score_map(tiles.task)
        cues = duplicates.join_cues(cues, tiles.task.score_map, dates.survey.grid.box)
        large = finding_large.result()

    _tag_missed_cloud(dates, target, cues)
    for cue in large:
        cues = add_large_cue(cue, cues)
    cues = strongest.keep_strongest(cues, MAX_CUES_PER_DATE)
    cue_evidence.frame_wide_cues(dates.reader, cues, target.dates)
    return ScoredDate(cues, strongest.strongest_dropped)


def _find_large_changes(dates: Dates, target: Target) -> list[GridCue]:
    """Since the latest date that shows nearly as much ground as any. A large change is seen whole only from that."""
    earlier = [comparison.before for comparison in target.comparisons]
    clearest = select_clearest({at: date.ground_share for at, date in enumerate(earlier)}, _NEARLY_AS_CLEAR)[0]
    return find_large_cues(dates, dates.complete_cloud_mask(earlier[clearest]), dates.complete_cloud_mask(target.after))


def _tag_missed_cloud(dates: Dates, target: Target, cues: Sequence[GridCue]) -> None:
    """Tag the cues that lie on cloud which was found only after scoring."""
    for comparison in target.comparisons:
        if its := [cue for cue in cues if not cue.suspected and cue.before == comparison.before.id]:
            masks = [dates.complete_cloud_mask(date).cloud_mask for date in (comparison.before, target.after)]
            rows, cols = np.array([(cue.row, cue.col) for cue in its]).T
            for cue, suspected in zip(its, classify_suspected(masks, rows, cols), strict=True):
                cue.suspected = suspected


def _score_seasons(scan: Scan, indexes: Sequence[int], progress: Progress) -> list[ScanTask]:
    """Score the seasons that some dates bear on against earlier years'. Returns the tasks of those that could be."""
    pairs, tasks = list(seasons.pair_seasons(scan.dates, indexes)), []
    for done, (before, after) in enumerate(pairs):
        report = _start_step(progress, "Comparing seasons", done, len(pairs))
        task = scan.periods_task(before, after)
        if scan.is_finished(task) or _score_periods(scan, before, after, report):
            tasks.append(task)
    return tasks


def _score_periods(
    scan: Scan, before: Sequence[int], after: Sequence[int], report: Callable[[float], None]
) -> ScoredDate | None:
    """Score one period's composite against another's. None if they share no clear ground."""
    dates, task = scan.dates, scan.periods_task(before, after)
    earlier, later = dates.prepare_composite(before), dates.prepare_composite(after)
    if (target := fitting.fit_date(dates, later, earlier)) is None:
        return None
    result = _finish_date(scan, scan.score_tiles(task, target), report)
    scan.keep(task, result)
    return result


def _load_cues(
    scan: Scan, date_tasks: Sequence[ScanTask], season_tasks: Sequence[ScanTask], strongest: CueLimiter
) -> list[GridCue]:
    """The strongest of all that were scored."""
    if len(scan.dates) > 2:  # the cues of a series take the decoded chunks' place in memory
        scan.dates.reader.stack.cache.clear()
        release_freed_memory()
    cues: list[GridCue] = []
    for task in (*date_tasks, *season_tasks):
        result = scan.load(task)
        found = result.cues
        if task in season_tasks:  # what is suspected between seasons has a cue on its own date
            found = [structs.replace(cue, seasonal=True) for cue in found if not cue.suspected]
        strongest.note_dropped(result.strongest_dropped)
        cues = strongest.keep_strongest(cues + found, int(HEADROOM * MAX_CUES))
    return cues


def _follow_through_time(dates: Dates, new: list[GridCue], old: list[GridCue], progress: Progress) -> None:
    """Read the cues' places on the dates around them, to see whether they lasted and to date them."""
    if len(dates) > 2 and (cues := new + old):
        read = traces.read_traces(dates, cues, progress)
        persistence.judge_cues(dates, cues, read)  # first, since a change shows best on the dates that found it
        traces.date_cues(dates, cues, read, undated=np.array([cue.seasonal for cue in new] + [False] * len(old)))


def _find_known(
    earlier: EarlierDetection | None, survey: Survey, settings: Settings
) -> tuple[set[str], Mapping[str, CloudMask]]:
    """The acquisitions of an earlier detection, and their cloud masks.

    Where the features differ, as when a new date lacks a band, nothing is known: all cues must be measured alike.
    """
    if earlier is None or earlier.layout != preparation.feature_layout(survey, settings):
        return set(), {}
    ids = set(earlier.acquisition_ids)
    return ids, {one: mask for one, mask in earlier.cloud_masks.items() if one in ids}


def _find_reusable(dates: Dates, known_ids: Collection[str]) -> set[str]:
    """The known acquisitions, but for the first clear one after each new date, which has another to compare with."""
    reusable, follows_a_new_date = set(), False
    for index, acquisition_id in enumerate(dates.ids):
        if acquisition_id not in known_ids:
            follows_a_new_date = True
        elif follows_a_new_date and dates.prepare(index).ground_share:
            follows_a_new_date = False
        else:
            reusable.add(acquisition_id)
    return reusable


def _start_step(progress: Progress, stage: str, done_steps: int, steps: int) -> Callable[[float], None]:
    """Report the start of one step of a stage. Returns what reports the fraction of that step."""
    progress(stage, done_steps / steps)
    return lambda fraction: progress(stage, (done_steps + fraction) / steps)


def compare_periods(dates: Dates, before: Sequence[int], after: Sequence[int], progress: Progress) -> list[GridCue]:
    """The cues between two dates, or the composites of two periods. Large changes that lead come first."""
    if not (before and after and min(before) >= 0 and max(before) < min(after) <= max(after) < len(dates)):
        raise Error("Choose two dates or periods of the project, of which the first ends before the second begins.")
    with TemporaryDirectory() as folder, closing(Checkpoint(Path(folder))) as checkpoint:
        scan = Scan(dates, LocalRunner(dates.reader, dates.pool), checkpoint)
        result = _score_periods(scan, before, after, partial(progress, "Comparing"))
    if result is None:
        raise Error("These two share no clear ground. Choose other dates, or longer periods.")
    return sorted(result.cues, key=lambda cue: (bool(cue.suspected), cue.part, not (cue.large and cue.large.leads)))

"""A whole detection: from a survey to score maps and cues."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from terrablink.change import comparisons, embedding_cues, runners
from terrablink.change.checkpoint import Checkpoint
from terrablink.change.cues.cue import GridCue, Strongest
from terrablink.change.cues.features.layout import FeatureLayout
from terrablink.change.detectors import detector_named
from terrablink.change.embedder import Embedder, EmbeddingJob
from terrablink.change.preparation import Dates, reading
from terrablink.change.registering import register
from terrablink.change.scan import Scan
from terrablink.change.series import events, persistence
from terrablink.change.series.traces import Traces, date_cues
from terrablink.change.settings import MAX_CUES, Settings, compared_acquisitions
from terrablink.embeddings import model
from terrablink.embeddings.embedding_store import EmbeddingRecord, EmbeddingStore
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.clouds.cloud_mask import CloudMask
from terrablink.progress import Progress, silent

# (most bands, side): tiles are smaller for more bands, to bound memory.
_TILE_PX = ((6, 1024), (32, 512), (128, 256))
_SMALLEST_TILE_PX = 128


@dataclass(frozen=True)
class Running:
    """How a detection is run. None of it alters the result."""

    progress: Progress = silent
    scheduler: str | None = None
    tile_px: int | None = None


@dataclass(frozen=True)
class Earlier:
    """A detection of some of the survey's dates, whose work need not be done again."""

    acquisition_ids: Collection[str]
    layout: FeatureLayout
    cues_on: Callable[[Collection[str]], list[GridCue]]
    """Its cues that first appear on the given acquisitions."""
    suspected_clouds: Mapping[str, CloudMask]
    strongest_dropped: float


@dataclass(frozen=True)
class Outcome:
    survey: Survey
    """With every date's shift."""
    layout: FeatureLayout
    cues: list[GridCue]
    suspected_clouds: dict[str, CloudMask]
    """By acquisition id, for the dates that have any."""
    score_maps: dict[str, Path]
    """Those that were written, by acquisition id."""
    reused: set[str]
    """The acquisitions whose earlier scores stand."""
    strongest_dropped: float
    """The score of the strongest cue that a cap left out; 0 if none was reached."""
    embeddings: EmbeddingRecord | None
    """Those of an image model. The cues' features do not hold them yet."""


def check(survey: Survey, settings: Settings) -> None:
    """Refuse at once what cannot be detected."""
    surveys.check_size(survey)
    detector_named(settings.method)
    compared_acquisitions(survey, settings)
    if settings.model:
        model.check_load(survey)


def detect_changes(
    survey: Survey,
    settings: Settings,
    unfinished: Checkpoint,
    overview_file: Path,
    running: Running,
    earlier: Earlier | None = None,
    vision: EmbeddingJob | None = None,
) -> Outcome:
    progress = running.progress
    with reading(survey, settings, overview_file) as dates, _runner(dates, running.scheduler) as run:
        tokeniser = Embedder(dates, run, vision, unfinished.folder, progress) if vision else None
        register(dates, progress)
        if earlier and earlier.layout == dates.layout:
            dates.screening.adopt(
                {dates.index_of[one]: earlier.suspected_clouds.get(one) for one in earlier.acquisition_ids}
            )
        reused = _reusable(dates, earlier)
        indexes = [
            index for index, acquisition in enumerate(survey.acquisitions) if index and acquisition.id not in reused
        ]
        strongest = Strongest(earlier.strongest_dropped if earlier and reused else 0.0)
        scan = Scan(dates, run, unfinished, running.tile_px or _tile_px(dates), strongest)
        new = scan.cues_of(indexes, progress)
        if not (earlier or scan.maps) and (len(dates) > 1 or comparisons.all_nodata(dates, 0)):
            raise comparisons.why_nothing_compares(dates)
        embeddings = tokeniser.record(_unchanged(dates, earlier)) if tokeniser else None
        if vision and embeddings:
            scored = [dates.index_of[acquisition_id] for acquisition_id in scan.maps]
            new += embedding_cues.added_cues(
                dates, EmbeddingStore(embeddings, survey, vision.folder), scored, new, progress
            )
        old = earlier.cues_on(reused) if earlier and reused else []
        _follow(dates, new, persistence.affected_by(indexes, old, dates), progress)
        cues = events.one_per_event(strongest.of(new + old, 3 * MAX_CUES), dates)
        cues = strongest.of(cues, MAX_CUES)
        suspected_clouds = {
            one: found for one, index in dates.index_of.items() if (found := dates.screening.suspected_cloud(index))
        }
    return Outcome(
        dates.survey, dates.layout, cues, suspected_clouds, scan.maps, reused, strongest.strongest_dropped, embeddings
    )


def _follow(dates: Dates, new: list[GridCue], old: list[GridCue], progress: Progress) -> None:
    """Read the cues' places through time, to date them and to see whether they lasted."""
    if len(dates) > 2 and (cues := new + old):
        traces = Traces(dates, cues, progress)
        persistence.judge(dates, cues, traces)  # first, since a change shows best on the dates that found it
        date_cues(dates, cues, traces, np.array([cue.seasonal for cue in new] + [False] * len(old)))


def compare_periods(dates: Dates, before: Sequence[int], after: Sequence[int], progress: Progress) -> list[GridCue]:
    """The cues between two dates, or the medians of two periods. Large changes that lead come first."""
    if not (before and after and min(before) >= 0 and max(before) < min(after) <= max(after) < len(dates)):
        raise Error("Choose two dates or periods of the project, of which the first ends before the second begins.")
    with TemporaryDirectory() as folder, closing(Checkpoint(Path(folder))) as unfinished:
        scan = Scan(dates, runners.local_runner(dates.stack, dates.pool), unfinished, _tile_px(dates), Strongest())
        scored = scan.between("compared", before, after, partial(progress, "Comparing"))
    if scored is None:
        raise Error("These two share no clear ground. Choose other dates, or longer periods.")
    return sorted(scored.cues, key=lambda cue: (bool(cue.suspected), cue.part, not (cue.large and cue.large.leads)))


def _runner(dates: Dates, scheduler: str | None) -> AbstractContextManager[runners.Runner]:
    if scheduler:
        return runners.cluster_runner(dates.stack, scheduler)
    return nullcontext(runners.local_runner(dates.stack, dates.pool))


def _tile_px(dates: Dates) -> int:
    side = next((side for bands, side in _TILE_PX if dates.most_bands <= bands), _SMALLEST_TILE_PX)
    fits_the_largest = side == _TILE_PX[0][1] and max(dates.survey.grid.box.shape) <= side
    return side // 2 if fits_the_largest else side  # so that every core gets a tile


def _unchanged(dates: Dates, earlier: Earlier | None) -> Collection[str]:
    """The known acquisitions, if they are still compared in the same bands."""
    return earlier.acquisition_ids if earlier and earlier.layout == dates.layout else ()


def _reusable(dates: Dates, earlier: Earlier | None) -> set[str]:
    """The known acquisitions, but for the first clear one after each new date, which now has another to compare with.

    Where the features differ, as when a new date lacks a band, nothing is: all cues must be measured alike.
    """
    if earlier is None or earlier.layout != dates.layout:
        return set()
    reusable, follows_a_new_date = set(), False
    for index, acquisition in enumerate(dates.survey.acquisitions):
        if acquisition.id not in earlier.acquisition_ids:
            follows_a_new_date = True
        elif follows_a_new_date and dates.ground_share(index):
            follows_a_new_date = False
        else:
            reusable.add(acquisition.id)
    return reusable

"""A whole detection: from a survey to score maps and cues."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from terrablink.change.clouds.suspicion import Suspicion
from terrablink.change.cues.cue import GridCue, Strongest
from terrablink.change.cues.features.layout import Layout
from terrablink.change.detectors import detector_named
from terrablink.change.pipeline import comparisons, runners, token_cues
from terrablink.change.pipeline.dates import Dates, reading
from terrablink.change.pipeline.registering import register
from terrablink.change.pipeline.scanning import Scan
from terrablink.change.pipeline.series import dating, events, persistence
from terrablink.change.pipeline.series.traces import Traces
from terrablink.change.pipeline.settings import MOST_CUES, Settings, compared_frames
from terrablink.change.pipeline.tokenising import Tokeniser, Vision
from terrablink.change.pipeline.unfinished import Unfinished
from terrablink.change.vision import model
from terrablink.change.vision.archive import Archive, TokenRecord
from terrablink.errors import Error
from terrablink.imagery import survey as surveys
from terrablink.imagery.frames import Survey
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

    frame_ids: Collection[str]
    layout: Layout
    cues_on: Callable[[Collection[str]], list[GridCue]]
    """Its cues that first appear on the given frames."""
    suspicions: Mapping[str, Suspicion]
    strongest_dropped: float


@dataclass(frozen=True)
class Outcome:
    survey: Survey
    """With every date's shift."""
    layout: Layout
    cues: list[GridCue]
    suspicions: dict[str, Suspicion]
    """By frame id, for the dates that have any."""
    score_maps: dict[str, Path]
    """Those that were written, by frame id."""
    reused: set[str]
    """The frames whose earlier scores stand."""
    strongest_dropped: float
    """The score of the strongest cue that a cap left out; 0 if none was reached."""
    tokens: TokenRecord | None
    """Those of an image model. The cues' features do not hold them yet."""


def check(survey: Survey, settings: Settings) -> None:
    """Refuse at once what cannot be detected."""
    surveys.check_size(survey)
    detector_named(settings.method)
    compared_frames(survey, settings)
    if settings.model:
        model.check_load(survey)


def detect_changes(
    survey: Survey,
    settings: Settings,
    unfinished: Unfinished,
    overview_file: Path,
    running: Running,
    earlier: Earlier | None = None,
    vision: Vision | None = None,
) -> Outcome:
    progress = running.progress
    with reading(survey, settings, overview_file) as dates, _runner(dates, running.scheduler) as run:
        tokeniser = Tokeniser(dates, run, vision, unfinished.folder, progress) if vision else None
        register(dates, progress)
        if earlier and earlier.layout == dates.layout:
            dates.screening.adopt({dates.index_of[one]: earlier.suspicions.get(one) for one in earlier.frame_ids})
        reused = _reusable(dates, earlier)
        indexes = [index for index, frame in enumerate(survey.frames) if index and frame.id not in reused]
        strongest = Strongest(earlier.strongest_dropped if earlier and reused else 0.0)
        scan = Scan(dates, run, unfinished, running.tile_px or _tile_px(dates), strongest)
        new = scan.cues_of(indexes, progress)
        if not (earlier or scan.maps) and (len(dates) > 1 or comparisons.all_nodata(dates, 0)):
            raise comparisons.why_nothing_compares(dates)
        tokens = tokeniser.record(_unchanged(dates, earlier)) if tokeniser else None
        if vision and tokens:
            scored = [dates.index_of[frame_id] for frame_id in scan.maps]
            new += token_cues.added_cues(dates, Archive(tokens, survey, vision.folder), scored, new, progress)
        old = earlier.cues_on(reused) if earlier and reused else []
        _follow(dates, new, persistence.affected_by(indexes, old, dates), progress)
        cues = events.one_per_event(strongest.of(new + old, 3 * MOST_CUES), dates)
        cues = strongest.of(cues, MOST_CUES)
        suspicions = {
            one: found for one, index in dates.index_of.items() if (found := dates.screening.suspicion(index))
        }
    return Outcome(dates.survey, dates.layout, cues, suspicions, scan.maps, reused, strongest.strongest_dropped, tokens)


def _follow(dates: Dates, new: list[GridCue], old: list[GridCue], progress: Progress) -> None:
    """Read the cues' places through time, to date them and to see whether they lasted."""
    if len(dates) > 2 and (cues := new + old):
        traces = Traces(dates, cues, progress)
        persistence.judge(dates, cues, traces)  # first, since a change shows best on the dates that found it
        dating.date_cues(dates, cues, traces, np.array([cue.seasonal for cue in new] + [False] * len(old)))


def compare_periods(dates: Dates, before: Sequence[int], after: Sequence[int], progress: Progress) -> list[GridCue]:
    """The cues between two dates, or the medians of two periods. Large changes that lead come first."""
    if not (before and after and min(before) >= 0 and max(before) < min(after) <= max(after) < len(dates)):
        raise Error("Choose two dates or periods of the project, of which the first ends before the second begins.")
    with TemporaryDirectory() as folder, closing(Unfinished(Path(folder))) as unfinished:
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
    """The known frames, if they are still compared in the same bands."""
    return earlier.frame_ids if earlier and earlier.layout == dates.layout else ()


def _reusable(dates: Dates, earlier: Earlier | None) -> set[str]:
    """The known frames, but for the first clear one after each new date, which now has another to compare with.

    Where the features differ, as when a new date lacks a band, nothing is: all cues must be measured alike.
    """
    if earlier is None or earlier.layout != dates.layout:
        return set()
    reusable, follows_a_new_date = set(), False
    for index, frame in enumerate(dates.survey.frames):
        if frame.id not in earlier.frame_ids:
            follows_a_new_date = True
        elif follows_a_new_date and dates.ground_share(index):
            follows_a_new_date = False
        else:
            reusable.add(frame.id)
    return reusable

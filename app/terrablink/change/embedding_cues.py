"""Cues from stored embeddings, and the embeddings of any cue.

Peaks of the distance between two dates' embeddings become cues, unless a cue already peaks beside them. In a series,
an embedding is compared with the last date that showed its ground. The outlines are those of the distance, and so are
rounded. None is added on suspected cloud, or between seasons or periods.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import cue_evidence
from terrablink.change.cues.cue import GridCue, make_peak_points
from terrablink.change.cues.extraction import BESIDE_PX, describe_cues
from terrablink.change.cues.features.embedding import CueEmbeddings
from terrablink.change.preparation import Dates
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import COMPONENTS, EmbeddingStore
from terrablink.embeddings.model import DEEP, SHALLOW
from terrablink.embeddings.patch_grid import EmbeddingPeak, Field, Surface, highest_peaks
from terrablink.imagery.clouds.cloud_mask import classify_suspected
from terrablink.imagery.grid import Box
from terrablink.progress import Progress

_BLOCK_PX = 512


@dataclass(frozen=True)
class EmbeddingCueParams:
    embeddings_per_peak: int = 8
    """At each depth. It keeps about the peaks that lie above the median distance."""
    max_peaks: int = 3000
    """For a date."""
    min_distance: float = 0.5
    """Of the 1.4 between unrelated places. Light and noise alone give less."""
    first_rank: int = 5
    rank_step: int = 3
    """The cues take the scores of the detector's cues at these ranks."""
    weakest_score: float = 0.5
    """For a date on which the detector found nothing."""


PARAMS = EmbeddingCueParams()


def find_cues(
    dates: Dates, store: EmbeddingStore, indexes: Sequence[int], found: Sequence[GridCue], progress: Progress
) -> list[GridCue]:
    """Where the embeddings of some dates changed most, but for the places at which the detector has `found` a cue.

    None is made a part of a large change: within a new suburb, they are its houses.
    """
    cues = []
    for number, index in enumerate(indexes):
        acquisition_id = dates.ids[index]
        own = [cue for cue in found if cue.after == acquisition_id and not cue.seasonal]
        cues += _find_on_date(
            dates, store, index, own, partial(progress, "Comparing embeddings", number / len(indexes))
        )
    return cues


def _find_on_date(
    dates: Dates, store: EmbeddingStore, index: int, found: Sequence[GridCue], report: Callable[[], None]
) -> list[GridCue]:
    """The shallow embeddings' peaks come first. The deep ones' add objects that lie between those."""
    count = min(int(np.prod(store.patch_grid.box.shape)) // PARAMS.embeddings_per_peak + 1, PARAMS.max_peaks)
    cues = list[GridCue]()
    for depth in (SHALLOW, DEEP):
        distance = partial(_distance, store, index, depth)
        peaks = highest_peaks(distance, store.patch_grid, dates.reader.area_px, count, lambda _: report())
        peaks = [peak for peak in peaks if peak.height >= PARAMS.min_distance]
        peaks = _drop_near(cues, _drop_near(found, peaks, BESIDE_PX), store.patch_grid.patch_px / 2)
        by_date = _group_by_earlier_date(store, index, peaks).items()
        own = [cue for before, its in by_date for cue in cut_cues(dates, store, distance, (before, index), its)]
        cues += sorted(own, key=lambda cue: -cue.pair_score)
    _score_by_rank(cues, found)
    return cues


def _distance(store: EmbeddingStore, index: int, depth: int, box: Box) -> Array:
    sides = store.sides_of_date(index, box)
    return embedding_store.distance(sides, depth) * embedding_store.on_the_ground(sides)


def _group_by_earlier_date(
    store: EmbeddingStore, index: int, peaks: Sequence[EmbeddingPeak]
) -> dict[int, list[EmbeddingPeak]]:
    """By the date that each was compared with."""
    patch_px, result = store.patch_grid.patch_px, defaultdict(list)
    for some in _group_by_block(peaks):
        _, rows, cols = np.transpose(some)
        box = store.patch_grid.around(rows, cols)
        compared_with = store.sides_of_date(index, box).before_index
        for peak in some:
            row, col = peak.row // patch_px - box.top, peak.col // patch_px - box.left
            result[int(compared_with[row, col])].append(peak)
    return result


def cut_cues(
    dates: Dates, store: EmbeddingStore, field: Field, pair: tuple[int, int], peaks: Iterable[EmbeddingPeak]
) -> list[GridCue]:
    """Between a pair of dates, outlined by the field whose peaks they are, and with their heights as scores."""
    return [cue for some in _group_by_block(peaks) for cue in _cut_block(dates, store, field, pair, some)]


def _cut_block(
    dates: Dates, store: EmbeddingStore, field: Field, pair: tuple[int, int], peaks: Sequence[EmbeddingPeak]
) -> list[GridCue]:
    """A peak whose own pixel is masked gives no cue."""
    heights, rows, cols = (np.array(column) for column in zip(*peaks, strict=True))
    core = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
    outlines = Surface(field, store.patch_grid, core).outlines(peaks)
    before, after = (dates.complete_cloud_mask(dates.prepare(index)) for index in pair)
    window = cue_evidence.read_window(dates.reader, before, after, core)
    in_window = rows - window.box.top, cols - window.box.left
    cues = describe_cues(window, *in_window, outlines, heights)
    for cue, suspected in zip(cues, classify_suspected([before.cloud_mask, after.cloud_mask], rows, cols), strict=True):
        cue.suspected = suspected
    return list(compress(cues, window.pair.valid[in_window]))


def _group_by_block(peaks: Iterable[EmbeddingPeak]) -> list[list[EmbeddingPeak]]:
    blocks = defaultdict(list)
    for peak in peaks:
        blocks[peak.row // _BLOCK_PX, peak.col // _BLOCK_PX].append(peak)
    return [blocks[key] for key in sorted(blocks)]


def _drop_near(found: Sequence[GridCue], peaks: list[EmbeddingPeak], least_px: float) -> list[EmbeddingPeak]:
    if not (found and peaks):
        return peaks
    places = shapely.points([(peak.col + 0.5, peak.row + 0.5) for peak in peaks])
    taken = set(shapely.STRtree(make_peak_points(found)).query(places, "dwithin", distance=least_px)[0].tolist())
    return [peak for at, peak in enumerate(peaks) if at not in taken]


def _score_by_rank(cues: Sequence[GridCue], found: Sequence[GridCue]) -> None:
    """A distance is no score. So the cues, best first, are dealt in among the detector's, and take their scores."""
    scores = sorted((cue.pair_score for cue in found if not (cue.suspected or cue.large)), reverse=True)
    scores = scores or [PARAMS.weakest_score]
    for rank, cue in enumerate(cues):
        cue.pair_score = scores[min(PARAMS.first_rank + PARAMS.rank_step * rank, len(scores) - 1)]


def embeddings_at(store: EmbeddingStore, pairs: Sequence[tuple[int, int] | None], places_px: Array) -> CueEmbeddings:
    """Of cues, from each one's pair of dates and its (column, row). They are 0 for one that has no pair."""
    before, after = np.zeros((2, len(pairs), COMPONENTS), np.float32)
    result = CueEmbeddings(before, after, np.zeros(len(pairs), np.float32))
    batches: dict[tuple[tuple[int, int], float, float], list[int]] = defaultdict(list)
    for at, (pair, (across, down)) in enumerate(zip(pairs, (places_px // _BLOCK_PX).tolist(), strict=True)):
        if pair:
            batches[pair, down, across].append(at)
    for (pair, _, _), members in batches.items():
        cols, rows = places_px[members].T
        box = store.patch_grid.around(rows, cols)
        sides = store.read_sides(*pair, box)
        for column, side in ((result.before, sides.before), (result.after, sides.after)):
            planes = side.values[:, :, DEEP].transpose(2, 0, 1)
            column[members] = store.patch_grid.at_points(planes, box, rows, cols).T
        result.distance[members] = store.patch_grid.at_points(embedding_store.distance(sides), box, rows, cols)
    return result

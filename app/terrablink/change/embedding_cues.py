"""Cues from stored embeddings, and the embeddings of any cue."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import cue_evidence, tiles
from terrablink.change.cues.cue import GridCue, peaks_of
from terrablink.change.cues.extraction import BESIDE_PX, describe
from terrablink.change.cues.features.embedding import CueEmbeddings
from terrablink.change.cues.pair_window import PairWindow
from terrablink.change.preparation import Dates
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import COMPONENTS, EmbeddingStore
from terrablink.embeddings.model import DEEP, SHALLOW
from terrablink.embeddings.patch_grid import EmbeddingPeak, Field, Surface, highest_peaks
from terrablink.imagery.clouds.cloud_mask import suspected_at
from terrablink.imagery.grid import Box
from terrablink.progress import Progress

_EMBEDDINGS_PER_PEAK = 8  # about the peaks that lie above the median distance
_MAX_PEAKS = 3000  # for a date
_FIRST_RANK, _RANK_STEP = 5, 3
_MIN_DISTANCE = 0.5  # of the 1.4 between unrelated places. Light and noise alone give less
_WEAKEST_SCORE = 0.5  # for a date in which the detector found nothing
_BLOCK_PX = 512


def added_cues(
    dates: Dates, archive: EmbeddingStore, indexes: Sequence[int], found: Sequence[GridCue], progress: Progress
) -> list[GridCue]:
    """Where the embeddings of some dates changed most, but for the places at which the detector has `found` a cue.

    None is made a part of a large change: within a new suburb, they are its houses.
    """
    cues = []
    for number, index in enumerate(indexes):
        acquisition_id = dates.acquisitions[index].acquisition.id
        own = [cue for cue in found if cue.after == acquisition_id and not cue.seasonal]
        cues += _of_date(dates, archive, index, own, partial(progress, "Comparing tokens", number / len(indexes)))
    return cues


def _of_date(
    dates: Dates, archive: EmbeddingStore, index: int, found: Sequence[GridCue], report: Callable[[], None]
) -> list[GridCue]:
    """The shallow embeddings' peaks come first. The deep ones' add objects that lie between those."""
    count = min(int(np.prod(archive.lattice.box.shape)) // _EMBEDDINGS_PER_PEAK + 1, _MAX_PEAKS)
    cues = list[GridCue]()
    for depth in (SHALLOW, DEEP):
        distance = partial(_distance, archive, index, depth)
        peaks = highest_peaks(distance, archive.lattice, dates.area, count, lambda _: report())
        peaks = [peak for peak in peaks if peak.height >= _MIN_DISTANCE]
        peaks = _apart_from(cues, _apart_from(found, peaks, BESIDE_PX), archive.lattice.patch_px / 2)
        by_date = _by_earlier_date(archive, index, peaks).items()
        own = [cue for before, its in by_date for cue in cues_at(dates, archive, distance, (before, index), its)]
        cues += sorted(own, key=lambda cue: -cue.pair_score)
    _score_by_rank(cues, found)
    return cues


def _distance(archive: EmbeddingStore, index: int, depth: int, box: Box) -> Array:
    sides = archive.arriving(index, box)
    return embedding_store.distance(sides, depth) * embedding_store.on_the_ground(sides)


def _by_earlier_date(
    archive: EmbeddingStore, index: int, peaks: Sequence[EmbeddingPeak]
) -> dict[int, list[EmbeddingPeak]]:
    """By the date that each was compared with."""
    patch_px, result = archive.lattice.patch_px, defaultdict(list)
    for some in _by_block(peaks):
        _, rows, cols = np.transpose(some)
        box = archive.lattice.around(rows, cols)
        compared_with = archive.arriving(index, box).before_index
        for peak in some:
            row, col = peak.row // patch_px - box.top, peak.col // patch_px - box.left
            result[int(compared_with[row, col])].append(peak)
    return result


def cues_at(
    dates: Dates, archive: EmbeddingStore, field: Field, pair: tuple[int, int], peaks: Iterable[EmbeddingPeak]
) -> list[GridCue]:
    """Between a pair of dates, outlined by the field whose peaks they are, and with their heights as scores."""
    return [cue for some in _by_block(peaks) for cue in _cues_of_block(dates, archive, field, pair, some)]


def _cues_of_block(
    dates: Dates, archive: EmbeddingStore, field: Field, pair: tuple[int, int], peaks: Sequence[EmbeddingPeak]
) -> list[GridCue]:
    """But for those whose very pixel is masked."""
    heights, rows, cols = (np.array(column) for column in zip(*peaks, strict=True))
    core = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
    outlines = Surface(field, archive.lattice, core).outlines(peaks)
    window = _window_on(dates, pair, core)
    in_window = rows - window.box.top, cols - window.box.left
    cues = describe(window, *in_window, outlines, heights)
    suspected_clouds = suspected_at([dates.suspected_cloud(index) for index in pair], rows, cols)
    for cue, suspected in zip(cues, suspected_clouds, strict=True):
        cue.suspected = suspected
    return list(compress(cues, window.pair.valid[in_window]))


def _window_on(dates: Dates, pair: tuple[int, int], core: Box) -> PairWindow:
    small = cue_evidence.window_around(dates, *pair, core.top, core.left)
    top, left = (edge - edge % tiles.BLOCK_PX for edge in core[:2])
    box = tiles.surrounding(Box(top, left, core.bottom, core.right))
    return replace(small, pair=small.read(box), box=box)


def _by_block(peaks: Iterable[EmbeddingPeak]) -> list[list[EmbeddingPeak]]:
    blocks = defaultdict(list)
    for peak in peaks:
        blocks[peak.row // _BLOCK_PX, peak.col // _BLOCK_PX].append(peak)
    return [blocks[key] for key in sorted(blocks)]


def _apart_from(found: Sequence[GridCue], peaks: list[EmbeddingPeak], least_px: float) -> list[EmbeddingPeak]:
    if not (found and peaks):
        return peaks
    places = shapely.points([(peak.col + 0.5, peak.row + 0.5) for peak in peaks])
    taken = set(shapely.STRtree(peaks_of(found)).query(places, "dwithin", distance=least_px)[0].tolist())
    return [peak for at, peak in enumerate(peaks) if at not in taken]


def _score_by_rank(cues: Sequence[GridCue], found: Sequence[GridCue]) -> None:
    """A distance is no score. So the cues, best first, are dealt in among the detector's, and take their scores."""
    scores = sorted((cue.pair_score for cue in found if not (cue.suspected or cue.large)), reverse=True)
    scores = scores or [_WEAKEST_SCORE]
    for rank, cue in enumerate(cues):
        cue.pair_score = scores[min(_FIRST_RANK + _RANK_STEP * rank, len(scores) - 1)]


def embeddings_at(archive: EmbeddingStore, pairs: Sequence[tuple[int, int] | None], places_px: Array) -> CueEmbeddings:
    """Of cues, from each one's pair of dates and its (column, row). They are 0 for one that has no pair."""
    before, after = np.zeros((2, len(pairs), COMPONENTS), np.float32)
    result = CueEmbeddings(before, after, np.zeros(len(pairs), np.float32))
    batches: dict[tuple[tuple[int, int], float, float], list[int]] = defaultdict(list)
    for at, (pair, (across, down)) in enumerate(zip(pairs, (places_px // _BLOCK_PX).tolist(), strict=True)):
        if pair:
            batches[pair, down, across].append(at)
    for (pair, _, _), members in batches.items():
        cols, rows = places_px[members].T
        box = archive.lattice.around(rows, cols)
        sides = archive.sides(*pair, box)
        for column, side in ((result.before, sides.before), (result.after, sides.after)):
            planes = side.values[:, :, DEEP].transpose(2, 0, 1)
            column[members] = archive.lattice.at_points(planes, box, rows, cols).T
        result.distance[members] = archive.lattice.at_points(embedding_store.distance(sides), box, rows, cols)
    return result

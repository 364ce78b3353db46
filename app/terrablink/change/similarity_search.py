"""Changes that the analyst points at: one that was missed, and others like it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import cue_evidence, embedding_cues, tiles
from terrablink.change.cues.cue import GridCue, Strongest
from terrablink.change.pair import Pair, Radiometry, shared_channels
from terrablink.change.preparation import Dates
from terrablink.change.runners import local_runner
from terrablink.change.tiles import tile_boxes
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import EmbeddingStore
from terrablink.embeddings.patch_grid import EmbeddingPeak, highest_peaks
from terrablink.errors import Error
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import CELL, Box
from terrablink.imagery.pixels import block_mean
from terrablink.progress import Progress

_MIN_MARK_PX = 4  # a smaller mark stands for the 3 x 3 pixels around it
_MIN_LIKENESS = 0.15
_CORE_BLUR_CELLS, _SURROUNDINGS_BLUR_CELLS = 0.6, 3
_APPEARANCE_WEIGHT = 0.2  # of each date's own contrast, beside the change between them
_SAME_PLACE_PX = 4
_MIN_EMBEDDING_SHARE = 0.1  # of an embedding's area
_TILE_PX = 512


def marked_cue(dates: Dates, before: int, after: int, shape_px: shapely.Geometry) -> GridCue:
    """A point or polygon, in grid pixels, measured like any detected change."""
    grid = dates.survey.grid
    whole = shapely.box(0, 0, grid.width, grid.height)
    shape = shapely.make_valid(shape_px) & whole
    if shape.is_empty:
        raise Error("That place is outside the imagery. Mark a change on it.")
    inside = shape.centroid if shape.centroid.intersects(shape) else shape.representative_point()
    row, col = min(int(inside.y), grid.height - 1), min(int(inside.x), grid.width - 1)
    shape = shapely.union_all([part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area])
    if shape.area < _MIN_MARK_PX:
        shape = shapely.box(col - 1, row - 1, col + 2, row + 2) & whole
    cue = cue_evidence.cue_at(dates, before, after, row, col, shape)
    cue_evidence.frame_wide_cues(dates, [cue])
    return cue


def _contrast(values: Array, date: Radiometry, to_channels: Array) -> Array:
    """(channels, rows, columns): each cell against its surroundings."""
    cores = np.stack([blur(block_mean(plane, CELL), _CORE_BLUR_CELLS) for plane in values])
    channels = np.tensordot(to_channels, cores / date.spread[:, None, None], 1)
    return np.stack([core - blur(core, _SURROUNDINGS_BLUR_CELLS) for core in channels])


def _descriptors(pair: Pair, dates: tuple[Radiometry, Radiometry]) -> Array:
    """For each cell: what changed against its surroundings and, at less weight, how it appeared on each date."""
    before, after = map(_contrast, (pair.x, pair.y), dates, shared_channels(dates))
    return np.concatenate([after - before, _APPEARANCE_WEIGHT * before, _APPEARANCE_WEIGHT * after])


@dataclass(frozen=True)
class _Likeness:
    """1 where a cell's descriptor is the example's, and 0.37 where it is off by half that one's size."""

    dates: tuple[Radiometry, Radiometry]
    example: Array

    def __call__(self, pair: Pair) -> Array:
        gap = _descriptors(pair, self.dates) - self.example[:, None, None]
        return np.exp(-4 * np.einsum("p...,p...->...", gap, gap) / (self.example @ self.example + 0.1))


class SimilarityQuery(NamedTuple):
    """A change whose like is sought: the numbers of its dates, its peak pixel and its size."""

    before: int
    after: int
    row: int
    col: int
    area_px: float

    def apart_px(self, place: GridCue | EmbeddingPeak) -> float:
        return float(np.hypot(place.row - self.row, place.col - self.col))


def cues_like(
    dates: Dates, archive: EmbeddingStore | None, example: SimilarityQuery, count: int, progress: Progress
) -> list[GridCue]:
    """The places in the whole scene that changed most as this one did, most alike first.

    An image model's embeddings say which those are, unless the change is too small to show in one.
    """
    report = partial(progress, "Searching the scene")
    shows = archive and example.area_px >= _MIN_EMBEDDING_SHARE * archive.lattice.patch_px**2
    by_embeddings = _alike_in_embeddings(dates, archive, example, count, report) if archive and shows else []
    return by_embeddings or _alike_in_colour(dates, example, count, report)


def _alike_in_embeddings(
    dates: Dates, archive: EmbeddingStore, example: SimilarityQuery, count: int, report: Callable[[float], None]
) -> list[GridCue]:
    lattice, pair = archive.lattice, (example.before, example.after)
    row, col = np.array([[example.row], [example.col]]) + 0.5
    around = lattice.around(row, col)
    own = archive.sides(*pair, around)
    signature = embedding_store.unit(
        lattice.at_points(embedding_store.signature(own).transpose(2, 0, 1), around, row, col)[:, 0]
    )
    if (distance := float(lattice.at_points(embedding_store.distance(own), around, row, col)[0])) <= 0:
        return []

    def likeness(box: Box) -> Array:
        """The cosine of the signatures, lowered where a place changed less than the example did."""
        sides = archive.sides(*pair, box)
        as_changed = np.minimum(embedding_store.distance(sides) / distance, 1)
        return (
            np.maximum(embedding_store.signature(sides) @ signature, 0)
            * as_changed
            * embedding_store.on_the_ground(sides)
        )

    peaks = highest_peaks(likeness, lattice, dates.area, count + 1, report)
    others = [peak for peak in peaks if peak.height >= _MIN_LIKENESS and example.apart_px(peak) > lattice.patch_px]
    cues = embedding_cues.cues_at(dates, archive, likeness, pair, others)
    return Strongest().of([cue for cue in cues if not cue.suspected], count)


def _alike_in_colour(
    dates: Dates, example: SimilarityQuery, count: int, report: Callable[[float], None]
) -> list[GridCue]:
    before, after, row, col, _ = example
    window = cue_evidence.window_around(dates, before, after, row, col)
    cell = (row - window.box.top) // CELL, (col - window.box.left) // CELL
    likeness = _Likeness(window.dates, _descriptors(window.pair, window.dates)[:, *cell])
    comparison = tiles.Comparison(dates.source(before), window.dates, likeness)
    target = tiles.Target(dates.source(after), (comparison,), _MIN_LIKENESS, dates.area)
    boxes, best = tile_boxes(dates.survey.grid, _TILE_PX), list[GridCue]()
    for done, (_, result) in enumerate(local_runner(dates.stack, dates.pool)(target, boxes)):
        report(done / len(boxes))
        others = [cue for cue in result.cues if not cue.suspected and example.apart_px(cue) > _SAME_PLACE_PX]
        best = Strongest().of(best + others, count)
    return best

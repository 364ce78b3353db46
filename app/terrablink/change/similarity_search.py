"""Changes that the analyst points at: one that detection missed, and others like it anywhere in the scene.

With an image model, places are ranked by the cosine between their deep embeddings and the example's. Without one, or
for a change under a tenth of a patch, a detector that scores likeness in colour is run over the tiles.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import cue_evidence, embedding_cues, tiles
from terrablink.change.cues.cue import CueLimiter, GridCue
from terrablink.change.pair import Pair, Radiometry, weigh_shared_channels
from terrablink.change.preparation import Dates
from terrablink.change.runners import LocalRunner
from terrablink.embeddings import embedding_store
from terrablink.embeddings.embedding_store import EmbeddingStore
from terrablink.embeddings.patch_grid import EmbeddingPeak, highest_peaks
from terrablink.errors import Error
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import CELL, Box, Grid
from terrablink.imagery.pixels import block_mean
from terrablink.learning.tables import scale_to_unit_length
from terrablink.progress import Progress

_MIN_MARK_PX = 4  # a smaller mark stands for the 3 x 3 pixels around it
_TILE_PX = 512


@dataclass(frozen=True)
class SimilarityParams:
    min_likeness: float = 0.15
    core_blur_cells: float = 0.6
    surroundings_blur_cells: float = 3
    appearance_weight: float = 0.2
    """Of each date's own contrast, beside the change between them."""
    same_place_px: float = 4
    min_patch_share: float = 0.1
    """A change that covers less of a patch does not show in its embedding."""


PARAMS = SimilarityParams()


def outline_mark(shape_px: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """The valid outline, within the grid, for which a point or polygon stands."""
    whole = shapely.box(0, 0, grid.width, grid.height)
    shape = shapely.make_valid(shape_px) & whole
    if shape.is_empty:
        raise Error("That place is outside the imagery. Mark a change on it.")
    inside = shape.centroid if shape.centroid.intersects(shape) else shape.representative_point()
    row, col = min(int(inside.y), grid.height - 1), min(int(inside.x), grid.width - 1)
    shape = shapely.union_all([part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area])
    return shape if shape.area >= _MIN_MARK_PX else shapely.box(col - 1, row - 1, col + 2, row + 2) & whole


def _contrast(values: Array, date: Radiometry, to_channels: Array) -> Array:
    """(channels, rows, columns): each cell against its surroundings."""
    cores = np.stack([blur(block_mean(plane, CELL), PARAMS.core_blur_cells) for plane in values])
    channels = np.tensordot(to_channels, cores / date.spread[:, None, None], 1)
    return np.stack([core - blur(core, PARAMS.surroundings_blur_cells) for core in channels])


def _descriptors(pair: Pair, dates: tuple[Radiometry, Radiometry]) -> Array:
    """For each cell: what changed against its surroundings and, at less weight, how it appeared on each date."""
    before, after = map(_contrast, (pair.x, pair.y), dates, weigh_shared_channels(dates))
    return np.concatenate([after - before, PARAMS.appearance_weight * before, PARAMS.appearance_weight * after])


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


def find_similar_cues(
    dates: Dates, store: EmbeddingStore | None, example: SimilarityQuery, count: int, progress: Progress
) -> list[GridCue]:
    """The places in the whole scene that changed most as this one did, most alike first.

    An image model's embeddings say which those are, unless the change is too small to show in one.
    """
    report = partial(progress, "Searching the scene")
    shows = store and example.area_px >= PARAMS.min_patch_share * store.patch_grid.patch_px**2
    by_embeddings = _search_embeddings(dates, store, example, count, report) if store and shows else []
    return by_embeddings or _search_colours(dates, example, count, report)


def _search_embeddings(
    dates: Dates, store: EmbeddingStore, example: SimilarityQuery, count: int, report: Callable[[float], None]
) -> list[GridCue]:
    lattice, pair = store.patch_grid, (example.before, example.after)
    row, col = np.array([[example.row], [example.col]]) + 0.5
    around = lattice.around(row, col)
    own = store.read_sides(*pair, around)
    signatures = embedding_store.signature(own).transpose(2, 0, 1)
    signature = scale_to_unit_length(lattice.at_points(signatures, around, row, col)[:, 0])
    if (distance := float(lattice.at_points(embedding_store.distance(own), around, row, col)[0])) <= 0:
        return []

    def likeness(box: Box) -> Array:
        """The cosine of the signatures, lowered where a place changed less than the example did."""
        sides = store.read_sides(*pair, box)
        as_changed = np.minimum(embedding_store.distance(sides) / distance, 1)
        cosine = np.maximum(embedding_store.signature(sides) @ signature, 0)
        return cosine * as_changed * embedding_store.on_the_ground(sides)

    peaks = highest_peaks(likeness, lattice, dates.reader.area_px, count + 1, report)
    others = [
        peak for peak in peaks if peak.height >= PARAMS.min_likeness and example.apart_px(peak) > lattice.patch_px
    ]
    cues = embedding_cues.cut_cues(dates, store, likeness, pair, others)
    return CueLimiter().keep_strongest([cue for cue in cues if not cue.suspected], count)


def _search_colours(
    dates: Dates, example: SimilarityQuery, count: int, report: Callable[[float], None]
) -> list[GridCue]:
    before, after, row, col = dates.prepare(example.before), dates.prepare(example.after), example.row, example.col
    window = cue_evidence.read_window(dates.reader, before, after, Box.of_pixel(row, col))
    cell = (row - window.box.top) // CELL, (col - window.box.left) // CELL
    likeness = _Likeness(window.dates, _descriptors(window.pair, window.dates)[:, *cell])
    target = tiles.Target(after, (tiles.Comparison(before, likeness),), PARAMS.min_likeness, dates.reader.area_px)
    boxes, best = tiles.tile_boxes(dates.survey.grid, _TILE_PX), list[GridCue]()
    results = LocalRunner(dates.reader, dates.pool).run(partial(tiles.score_tile, target), boxes)
    for done, (_, result) in enumerate(results):
        report(done / len(boxes))
        others = [cue for cue in result.cues if not cue.suspected and example.apart_px(cue) > PARAMS.same_place_px]
        best = CueLimiter().keep_strongest(best + others, count)
    return best

"""How the ground within given outlines changed: between which dates, how much, and by what band statistics.

Each outline is sampled at a few hundred pixels, so a parcel costs no more than a house. Values are in robust standard
deviations from their own date's median. An outline's score is

    rms(after - before) * (2 - correlation of the two dates' detail),

so a roof that is only lit differently scores less than one that has lost its shape.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import tiles
from terrablink.change.pair import Radiometry, weigh_shared_channels
from terrablink.change.preparation import Dates, PreparedDate, require_radiometries
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import Box
from terrablink.progress import Progress

TILE_PX = 512
_HALO_PX = 16
_MAX_LATTICE_POINTS = 20_000  # of a long thin outline's bounding box
_LEAST_SCORE = 1e-6  # so that only what was not seen has 0


@dataclass(frozen=True)
class FootprintParams:
    sampled_px: int = 400
    min_sampled_px: int = 9
    """An outline with fewer is also sampled along its edge."""
    min_clear_share: float = 0.5
    """A date that shows less of an outline's part of the grid has not seen it."""
    level_dates: int = 5
    """On each side of a step in a series. Their means say whether it lasted."""
    edge_blur_px: float = 0.7
    fine_blur_px: float = 2
    coarse_blurs_px: tuple[float, float] = (1, 4)
    log_floor: float = 0.02
    """Added before a logarithm, so that noise on a flat roof counts for little."""


PARAMS = FootprintParams()


class FootprintChange(NamedTuple):
    """Arrays with an entry for each outline."""

    pairs: Array
    """The numbers of its dates before and after."""
    scores: Array
    """0 for one that no two dates show."""
    statistics: Array
    """A float32 row."""


class _Samples(NamedTuple):
    """Pixels of the grid, and the outline that each belongs to."""

    owners: Array
    rows: Array
    cols: Array

    def select(self, chosen: Array) -> "_Samples":
        return _Samples(*(column[chosen] for column in self))

    def split_by_tile(self) -> Iterator[tuple[Box, "_Samples"]]:
        """Each tile's samples with a box that holds them, from whose corner they are counted."""
        tile = (self.rows // TILE_PX << 32) + self.cols // TILE_PX
        order = np.argsort(tile, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(tile[order])) + 1):
            owners, rows, cols = self.select(members)
            box = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1).grow(_HALO_PX)
            yield box, _Samples(owners, rows - box.top, cols - box.left)


def measure_footprints(dates: Dates, shapes_px: Array, progress: Progress) -> FootprintChange:
    """Of up to a few thousand polygons, each of which covers some of the grid. They are best given tile by tile."""
    samples, count = _sample(shapes_px, dates.survey.grid.box), len(shapes_px)
    shown = [date for date in map(dates.prepare, range(len(dates))) if date.radiometry]
    steps = np.tile([0, len(shown) - 1], (count, 1))
    weights = np.ones(count)
    if len(shown) > 2:
        levels = []
        for done, date in enumerate(shown):
            progress("Dating the features", done / len(shown))
            levels.append(_measure_levels(dates, date, samples, count))
        for at, series in enumerate(np.stack(levels, axis=1)):
            if len(clear := np.flatnonzero(np.isfinite(series[:, 0]))) > 1:
                after, weights[at] = _find_step(series[clear])
                steps[at] = clear[after - 1 : after + 1]

    scores, statistics = np.zeros(count), [np.zeros(0)] * count
    for step in np.unique(steps, axis=0):
        chosen = np.flatnonzero((steps == step).all(axis=1))
        own = samples.select(np.isin(samples.owners, chosen))
        own = own._replace(owners=np.searchsorted(chosen, own.owners))
        read = partial(_read_pair_planes, dates, shown[step[0]], shown[step[1]])
        scores[chosen], rows = _describe_change(_gather(dates, read, own, len(chosen)))
        for at, row in zip(chosen.tolist(), rows, strict=True):
            statistics[at] = row
    statistics_table = np.c_[statistics, np.log1p(shapely.area(shapes_px))].astype(np.float32)
    return FootprintChange(np.array([date.index for date in shown])[steps], scores * weights, statistics_table)


def _sample(shapes_px: Array, grid_box: Box) -> _Samples:
    """A lattice of pixels within each outline's part of the grid."""
    found = []
    for owner, shape in enumerate(shapely.intersection(shapes_px, shapely.box(*grid_box.bounds))):
        box = Box.around(shape)
        cells = max(shape.area / PARAMS.sampled_px, box.shape[0] * box.shape[1] / _MAX_LATTICE_POINTS)
        step = max(round(cells**0.5), 1)
        rows, cols = np.mgrid[box.top : box.bottom : step, box.left : box.right : step].reshape(2, -1)
        inside = shapely.contains_xy(shape, cols + 0.5, rows + 0.5)
        points = np.c_[cols[inside], rows[inside]]
        if len(points) < PARAMS.min_sampled_px:
            edge = shapely.get_coordinates(shape.segmentize(shape.length / PARAMS.min_sampled_px))
            points = np.r_[points, edge[:: 1 + len(edge) // PARAMS.sampled_px].astype(int)]
        found.append(np.c_[np.full(len(points), owner), points])
    owners, cols, rows = np.concatenate(found).T
    return _Samples(owners, np.minimum(rows, grid_box.bottom - 1), np.minimum(cols, grid_box.right - 1))


class _Values(NamedTuple):
    """(planes, pixels) of the clear samples, and for each outline how many it has and whether those are enough."""

    planes: Array
    owners: Array
    counts: Array
    is_seen: Array

    def mean(self, values: Array) -> Array:
        """(planes, outlines) from (planes, pixels)."""
        sums = [np.bincount(self.owners, plane, len(self.counts)) for plane in np.atleast_2d(values)]
        return np.array(sums) / np.maximum(self.counts, 1)

    def covary(self, one: Array, other: Array) -> Array:
        return self.mean(one * other) - self.mean(one) * self.mean(other)

    def spread(self, values: Array) -> Array:
        return np.sqrt(np.maximum(self.covary(values, values), 0))


def _gather(dates: Dates, read: Callable[[Box], tuple[Array, Array]], samples: _Samples, count: int) -> _Values:
    """`read` gives a box's planes, and where they are clear."""

    def read_tile(tile: tuple[Box, _Samples]) -> tuple[Array, Array]:
        box, (owners, rows, cols) = tile
        planes, clear = read(box)
        kept = clear[rows, cols]
        return planes[:, rows[kept], cols[kept]], owners[kept]

    parts = zip(*dates.pool.map(read_tile, samples.split_by_tile()), strict=True)
    planes, owners = (np.concatenate(part, axis=-1) for part in parts)
    counts = np.bincount(owners, minlength=count)
    return _Values(planes, owners, counts, counts >= PARAMS.min_clear_share * np.bincount(samples.owners))


def _standardise(values: Array, date: Radiometry, to_channels: Array) -> Array:
    return np.tensordot(to_channels, (values - date.median[:, None, None]) / date.spread[:, None, None], 1)


# Dating


def _measure_levels(dates: Dates, date: PreparedDate, samples: _Samples, count: int) -> Array:
    """(outlines, 2 * channels): the means and spreads on one date. NaN for an outline that it does not show."""

    def read(box: Box) -> tuple[Array, Array]:
        assert date.radiometry
        pixels = dates.reader.read(date, box)
        return _standardise(pixels.values, date.radiometry, date.radiometry.to_channels), pixels.clear

    values = _gather(dates, read, samples, count)
    return np.where(values.is_seen, np.r_[values.mean(values.planes), values.spread(values.planes)], np.nan).T


def _find_step(levels: Array) -> tuple[int, float]:
    """The first of (dates, values) after its chief step, and a weight up to 1 for how well that step lasted."""
    after = np.arange(1, len(levels))
    start, stop = np.maximum(after - PARAMS.level_dates, 0), np.minimum(after + PARAMS.level_dates, len(levels))
    sums = np.r_[np.zeros_like(levels[:1]), levels.cumsum(axis=0)]
    earlier = (sums[after] - sums[start]) / (after - start)[:, None]
    later = (sums[stop] - sums[after]) / (stop - after)[:, None]
    jump, lasting = (np.linalg.norm(step, axis=1) + _LEAST_SCORE for step in (np.diff(levels, axis=0), later - earlier))
    best = int((jump * lasting).argmax())
    return best + 1, min(float(lasting[best] / jump[best]) ** 0.5, 1)


# Describing


def _read_pair_planes(dates: Dates, before: PreparedDate, after: PreparedDate, box: Box) -> tuple[Array, Array]:
    """For each date in turn: its channels, its brightness, its fine and its coarse detail, and its edges."""
    pair, both = tiles.read_pair(dates.reader, before, after, box, screened=True), require_radiometries(before, after)
    planes = []
    for values, date, to_channels in zip(pair[:2], both, weigh_shared_channels(both), strict=True):
        channels = _standardise(values, date, to_channels)
        brightness = channels.mean(axis=0)
        fine = brightness - blur(brightness, PARAMS.fine_blur_px)
        coarse = np.subtract(*(blur(brightness, sigma) for sigma in PARAMS.coarse_blurs_px))
        planes += [*channels, brightness, fine, coarse, np.hypot(*np.gradient(blur(brightness, PARAMS.edge_blur_px)))]
    return np.array(planes), pair.valid


def _describe_change(values: _Values) -> tuple[Array, Array]:
    """The scores, and (outlines, statistics)."""

    def log(positive: Array) -> Array:
        return np.log(positive.mean(axis=0) + PARAMS.log_floor)

    (x, x_textures), (y, y_textures) = (np.split(date, [-4]) for date in np.split(values.planes, 2))
    x_colour, y_colour = x - x_textures[0], y - y_textures[0]
    rms = np.sqrt(values.mean((y - x) ** 2).mean(axis=0, keepdims=True))
    spreads = values.spread(x_textures) * values.spread(y_textures)
    correlations = np.clip(values.covary(x_textures, y_textures) / (spreads + _LEAST_SCORE), -1, 1)
    x_edges, y_edges = (log(values.mean(textures[-1])) for textures in (x_textures, y_textures))
    statistics = np.vstack(
        [
            *(values.mean(planes) for planes in (x, y, y - x, y_colour - x_colour)),
            *(log(values.spread(planes)) for planes in (x, y, y - x, x_colour, y_colour, y_colour - x_colour)),
            *(log(rms), x_edges, y_edges, y_edges - x_edges),
            correlations,
        ]
    )
    _, _, coarse_correlation, _ = correlations
    scores = np.maximum(rms[0] * (2 - coarse_correlation), _LEAST_SCORE)
    return np.where(values.is_seen, scores, 0), statistics.T

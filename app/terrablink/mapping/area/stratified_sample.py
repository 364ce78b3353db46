"""The sampling design: a stratified random sample of the seen ground, in an order that can be stopped at any point.

The six strata go by the map's confidence and span all sites. Each gets about Neyman's share of the pixels.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.area.neighbours import outline_overlap
from terrablink.mapping.area.shared_ground import locate_centres
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import FULL_CONFIDENCE, MapTile, Runs
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent

MIN_UNITS_PER_STRATUM = 2
"""For it to have a variance."""

_ON_THE_LATTICE_PX = 1e-3
_BYTE_VALUES = 256
_KEY_THRESHOLDS = np.geomspace(1e-20, 50, 400)


@dataclass(frozen=True)
class SamplingParams:
    boundaries: tuple[float, ...] = (-0.6, -0.35, -0.15, 0.0, 0.3)
    """Between strata, on the map's margin: its confidence, taken as negative outside the group."""
    expected_shares: tuple[float, ...] = (0.004, 0.025, 0.09, 0.28, 0.68, 0.94)
    """About how much of each stratum is truly in the group, as measured on labelled pairs."""
    equal_allocation: float = 0.15
    """The share of the pixels that goes to all strata alike, so that the accuracies rest on enough of them."""


PARAMS = SamplingParams()

FIRST_MAPPED_STRATUM = PARAMS.boundaries.index(0.0) + 1


class Gap(msgspec.Struct, frozen=True, array_like=True):
    """A box that is not all in a population, with the compressed mask of what is."""

    box: Box
    bits: bytes

    @classmethod
    def pack(cls, box: Box, mask: Array) -> "Gap":
        return cls(box, zlib.compress(np.packbits(mask).tobytes()))

    def unpack(self) -> Array:
        bits = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.unpackbits(bits, count=int(np.prod(self.box.shape))).reshape(self.box.shape).view(bool)


class Population(msgspec.Struct, frozen=True):
    """The pixels that a sample was drawn from: all of a grid but for its gaps. It is stored with the sample."""

    grid: Grid
    gaps: tuple[Gap, ...] | None = ()
    """None where they were too large to keep."""

    def limit(self, max_bytes: int) -> "Population":
        return self if sum(len(gap.bits) for gap in self.gaps or ()) <= max_bytes else Population(self.grid, None)

    def box_in(self, grid: Grid) -> Box | None:
        """Where its grid lies in another, which may have been enlarged since. None if it is no part of that."""
        own = self.grid
        col, row = map(float, grid.to_pixel(*own.to_xy(0, 0)))
        box = own.box.move(round(col), round(row))
        far_corner_off = np.subtract(grid.to_pixel(*own.to_xy(own.width, own.height)), (box.right, box.bottom))
        fits = max(abs(col - box.left), abs(row - box.top), *abs(far_corner_off)) < _ON_THE_LATTICE_PX
        return box if own.crs == grid.crs and fits and box.intersect(grid.box) == box else None

    def to_mask(self, grid: Grid, box: Box) -> Array:
        """Of a box of a grid that holds its own."""
        mask, whole = np.zeros(box.shape, bool), self.box_in(grid)
        assert whole and self.gaps is not None
        if not (shared := whole.intersect(box)).is_empty:
            mask[shared.slices_in(box)] = True
        for gap in self.gaps:
            gap_box = gap.box.move(whole.left, whole.top)
            if not (shared := gap_box.intersect(box)).is_empty:
                mask[shared.slices_in(box)] = gap.unpack()[shared.slices_in(gap_box)]
        return mask

    def project(self, grid: Grid, box: Box) -> Array:
        """Which pixels of a box of a neighbouring site's grid have their centres in it."""
        mask, overlap = np.zeros(box.shape, bool), outline_overlap(grid, self.grid)
        if overlap.is_empty or (part := Box.around(overlap).intersect(box)).is_empty:
            return mask
        rows, cols = locate_centres(grid, part, self.grid)
        inside = (rows >= 0) & (rows < self.grid.height) & (cols >= 0) & (cols < self.grid.width)
        if inside.any():
            rows, cols = rows[inside], cols[inside]
            reach = Box(int(rows.min()), int(cols.min()), int(rows.max()) + 1, int(cols.max()) + 1)
            mask[part.slices_in(box)][inside] = self.to_mask(self.grid, reach)[rows - reach.top, cols - reach.left]
        return mask


class SampleDesign(NamedTuple):
    """What is asked of each pixel: did an episode of a group begin in a period, and in none checked before it?"""

    group: int
    period: Period
    first_checked: int
    """The start of the earliest of those periods, or else of its own."""
    already_sampled: tuple[Population, ...] = ()
    """Ground of which that has been asked before, and which is left out."""
    mask_own: Callable[[Box, MapTile], Array] | None = None
    """Where the site has neighbours: the pixels that are asked about here, and not there."""

    def is_mapped(self, tile: MapTile) -> Array:
        """The map's own answer."""
        earlier = self.period._replace(start=self.first_checked, end=self.period.start - 1)
        return tile.has_begun(self.period, self.group) & ~tile.has_begun(earlier, self.group)

    def mask_unsampled(self, class_map: ClassMap, box: Box) -> Array:
        mask = np.ones(box.shape, bool)
        for population in self.already_sampled:
            mask &= ~population.to_mask(class_map.grid, box)
        return mask


class Stratum(NamedTuple):
    area_px: int
    area_m2: float


class SiteStrata(NamedTuple):
    """A site's part of each stratum."""

    strata: Sequence[Stratum]
    weight: float = 1.0
    """How much likelier each of its pixels is to be drawn than the smallest of any site."""


class SampledPixel(NamedTuple):
    site: int
    row: int
    col: int
    stratum: int


class _Reservoir(NamedTuple):
    """Each pixel draws a random key, divided by its weight. Those of a stratum with the lowest are a sample of it."""

    keys: Array
    pixels: Array
    """(pixels, 3): site, row and column."""

    def merge(self, other: "_Reservoir", count: int) -> "_Reservoir":
        keys, pixels = np.r_[self.keys, other.keys], np.r_[self.pixels, other.pixels]
        lowest = np.argsort(keys)[:count]
        return _Reservoir(keys[lowest], pixels[lowest])


class Sampler:
    """Draws one sample over the sites that it is given in turn. It keeps nothing of a site but its strata's sizes."""

    def __init__(self, count: int, seed: int) -> None:
        self._count, self._seed = count, seed
        self._reservoirs = [_Reservoir(np.empty(0), np.empty((0, 3), int))] * len(PARAMS.expected_shares)
        self.sites: list[SiteStrata] = []

    def add_site(
        self, class_map: ClassMap, design: SampleDesign, weight: float = 1.0, progress: Progress = silent
    ) -> Population:
        """In one pass over its map."""
        site, stratum_count = len(self.sites), len(self._reservoirs)

        def sample_block(box: Box, tile: MapTile) -> tuple[Array, list[_Reservoir], Gap | None]:
            mapped = design.is_mapped(tile)
            in_population = (design.period.is_seen(tile.clear_dates) | mapped) & design.mask_unsampled(class_map, box)
            if design.mask_own:
                in_population &= design.mask_own(box, tile)
            stratum, areas_m2 = stratify(tile, mapped), class_map.areas.in_box(box).ravel()
            members = [np.flatnonzero((stratum == number) & in_population) for number in range(stratum_count)]
            rng = np.random.default_rng([self._seed + site, box.top, box.left])
            return (
                np.array([(len(at), areas_m2[at].sum()) for at in members]),
                [draw_from(at, box, rng) for at in members],
                None if in_population.all() else Gap.pack(box, in_population),
            )

        def draw_from(members: Array, box: Box, rng: np.random.Generator) -> _Reservoir:
            keys = draw_lowest_keys(len(members), self._count, weight, rng)
            rows, cols = np.divmod(rng.choice(members, len(keys), replace=False), box.shape[1])
            return _Reservoir(keys, np.c_[np.full_like(rows, site), rows + box.top, cols + box.left])

        sizes, gaps = np.zeros((stratum_count, 2)), list[Gap]()
        for block_sizes, reservoirs, gap in class_map.map_blocks(sample_block, progress, "Drawing a sample"):
            sizes += block_sizes
            pairs = zip(self._reservoirs, reservoirs, strict=True)
            self._reservoirs = [old.merge(new, self._count) for old, new in pairs]
            if gap:
                gaps.append(gap)
        self.sites.append(SiteStrata([Stratum(int(area_px), area_m2) for area_px, area_m2 in sizes.tolist()], weight))
        return Population(class_map.grid, tuple(gaps))

    def list_pixels(self) -> list[SampledPixel]:
        """Every beginning of this list is itself a stratified random sample."""
        waiting = [iter(reservoir.pixels.tolist()) for reservoir in self._reservoirs]
        order = allocate(self.sites, self._count, np.random.default_rng(self._seed))
        return [SampledPixel._make([*next(waiting[stratum]), stratum]) for stratum in order]


def weigh_sites(pixels_m2: Sequence[float]) -> list[float]:
    """Ground is drawn by its area, or by the pixel if some pixels have no known size, which is given as 0."""
    smallest_m2 = min(pixels_m2)
    return [pixel_m2 / smallest_m2 if smallest_m2 else 1.0 for pixel_m2 in pixels_m2]


def draw_lowest_keys(pixel_count: int, count: int, weight: float, rng: np.random.Generator) -> Array:
    """The lowest `count` of so many pixels' exponential keys, without drawing the others (Renyi's representation)."""
    count = min(count, pixel_count)
    return np.cumsum(rng.exponential(size=count) / (pixel_count - np.arange(count))) / weight


def find_chances(sizes_px: Array, weights: Array, count: int) -> Array:
    """For each site, the chance that a pixel of it is among the first `count` of a stratum.

    That is the chance of its key being under the threshold below which so many keys are expected. It goes with the
    weight while few are drawn, and reaches 1 when all are.
    """
    expected_counts = -np.expm1(-np.outer(_KEY_THRESHOLDS, weights)) @ sizes_px
    return -np.expm1(-np.interp(count, expected_counts, _KEY_THRESHOLDS) * weights)


def stratify(tile: MapTile, mapped: Array) -> Array:
    """The stratum of each pixel."""
    margins = (np.arange(_BYTE_VALUES) + 0.5) / FULL_CONFIDENCE
    if_mapped, if_not = (np.digitize(sign * margins, PARAMS.boundaries).astype(np.uint8) for sign in (1, -1))
    return np.where(mapped, cv2.LUT(tile.confidence, if_mapped), cv2.LUT(tile.confidence, if_not))


def allocate(sites: Sequence[SiteStrata], count: int, rng: np.random.Generator) -> list[int]:
    """The stratum of each pixel to check. The first ones open every stratum; then each keeps to its share."""
    expected = np.array(PARAMS.expected_shares)
    by_site_px = np.array([[stratum.area_px for stratum in site.strata] for site in sites])
    sizes_px, weighted_sizes = by_site_px.sum(axis=0), [site.weight for site in sites] @ by_site_px
    neyman = np.sqrt(expected * (1 - expected)) * weighted_sizes
    shares = (1 - PARAMS.equal_allocation) * neyman / max(neyman.sum(), 1) + PARAMS.equal_allocation / len(sizes_px)
    available = np.minimum(sizes_px, count)
    stratum = np.repeat(np.arange(len(available)), available)
    rank = np.concatenate([np.arange(size) for size in available])
    jitter = rng.random(len(rank))
    turn = np.where(rank < MIN_UNITS_PER_STRATUM, -jitter, (rank + jitter) / shares[stratum])
    return stratum[np.argsort(turn)[:count]].tolist()


class UnsampledGround(NamedTuple):
    """Seen ground that no sample was drawn from. Each is its pixels and square metres."""

    seen: Array
    mapped: Array


def measure_unsampled(class_map: ClassMap, design: SampleDesign, progress: Progress = silent) -> UnsampledGround:
    def measure_block(runs: Runs) -> Array:
        seen = runs.decode(design.period.is_seen(runs.tile.clear_dates)) & design.mask_unsampled(class_map, runs.box)
        if design.mask_own:
            seen &= design.mask_own(runs.box, runs.tile.apply(partial(_decode_planes, runs)))
        mapped = seen & runs.decode(design.is_mapped(runs.tile))
        areas_m2 = class_map.areas.in_box(runs.box)
        return np.array([(np.count_nonzero(where), areas_m2.sum(where=where)) for where in (seen, mapped)])

    return UnsampledGround(*np.sum(list(class_map.map_runs(measure_block, progress, "Looking for new ground")), axis=0))


def _decode_planes(runs: Runs, by_run: Array) -> Array:
    return np.repeat(by_run, runs.lengths, axis=-1).reshape(*by_run.shape[:-1], *runs.box.shape)

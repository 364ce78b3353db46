"""A stratified random sample of the seen ground, in an order that can be stopped at any point."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import SURE, MapTile, Period, Runs
from terrablink.progress import Progress, silent

_ON_THE_LATTICE_PX = 1e-3


class Gap(msgspec.Struct, frozen=True, array_like=True):
    """A box that is not all in the ground."""

    box: Box
    bits: bytes

    @classmethod
    def of(cls, box: Box, ground: Array) -> "Gap":
        return cls(box, zlib.compress(np.packbits(ground).tobytes()))

    @property
    def ground(self) -> Array:
        bits = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.unpackbits(bits, count=int(np.prod(self.box.shape))).reshape(self.box.shape).view(bool)


class Ground(msgspec.Struct, frozen=True):
    """All of a grid but for its gaps."""

    grid: Grid
    gaps: tuple[Gap, ...] = ()

    def box_in(self, grid: Grid) -> Box | None:
        """Where its grid lies in another, which may have been enlarged since. None if it is no part of that."""
        own = self.grid
        col, row = map(float, grid.to_pixel(*own.to_xy(0, 0)))
        box = own.box.moved(round(col), round(row))
        step_px = np.subtract(grid.to_pixel(*own.to_xy(own.width, own.height)), (box.right, box.bottom))
        fits = max(abs(col - box.left), abs(row - box.top), *abs(step_px)) < _ON_THE_LATTICE_PX
        return box if own.crs == grid.crs and fits and box.within(grid.box) == box else None

    def mask(self, grid: Grid, box: Box) -> Array:
        """Of a box of a grid that holds its own."""
        mask, whole = np.zeros(box.shape, bool), self.box_in(grid)
        assert whole
        if not (shared := whole.within(box)).empty:
            mask[shared.slices_in(box)] = True
        for gap in self.gaps:
            its = gap.box.moved(whole.left, whole.top)
            if not (shared := its.within(box)).empty:
                mask[shared.slices_in(box)] = gap.ground[shared.slices_in(its)]
        return mask


def outside(grounds: Sequence[Ground], grid: Grid, box: Box) -> Array:
    """The pixels of a box that are in none of them."""
    return ~np.any([np.zeros(box.shape, bool), *(ground.mask(grid, box) for ground in grounds)], axis=0)


_CUTS = (-0.6, -0.35, -0.15, 0.0, 0.3)
"""Between strata, on the map's sureness, which is taken as negative outside the group."""
LIKELY_SHARES = (0.004, 0.025, 0.09, 0.28, 0.68, 0.94)
"""About how much of each stratum is truly in the group, as measured on labelled pairs."""
MIN_CHECKS = 2
"""In each stratum, for it to have a variance."""

_EVEN_SHARE = 0.15  # of the spots go to all strata alike, so that the accuracies rest on enough of them
_BYTE_VALUES = 256


class Stratum(NamedTuple):
    area_px: int
    area_m2: float


class SampledPixel(NamedTuple):
    row: int
    col: int
    stratum: int


class Sample(NamedTuple):
    strata: list[Stratum]
    pixels: list[SampledPixel]
    """Every beginning of this list is itself a stratified random sample."""
    ground: Ground


class Question(NamedTuple):
    """Did an episode of a group begin in a period, on ground that had none in the periods checked before it?"""

    group: int
    period: Period
    first_checked: int
    """The start of the earliest of those periods, or else of its own."""
    sampled: tuple[Ground, ...] = ()
    """The ground of which it has been asked already."""

    def mapped(self, piece: MapTile) -> Array:
        earlier = self.period._replace(start=self.first_checked, end=self.period.start - 1)
        return piece.began(self.period, self.group) & ~piece.began(earlier, self.group)


class _Lots(NamedTuple):
    """Each pixel draws a random lot. Those of a stratum with the lowest are a simple random sample of it."""

    lots: Array
    pixels: Array

    def lowest(self, count: int) -> "_Lots":
        order = np.argsort(self.lots)[:count]
        return _Lots(self.lots[order], self.pixels[order])


def draw_sample(atlas: ClassMap, question: Question, count: int, seed: int, progress: Progress = silent) -> Sample:
    def of_block(box: Box, piece: MapTile) -> tuple[Array, list[_Lots], Gap | None]:
        mapped = question.mapped(piece)
        ground = (question.period.seen(piece.clear) | mapped) & outside(question.sampled, atlas.grid, box)
        stratum, areas_m2 = strata_of(piece, mapped), atlas.areas.in_box(box).ravel()
        members = [np.flatnonzero((stratum == number) & ground) for number in range(len(LIKELY_SHARES))]
        rng = np.random.default_rng([seed, box.top, box.left])
        amounts = np.array([(len(at), areas_m2[at].sum()) for at in members])
        return amounts, [_lots(at, box, count, rng) for at in members], None if ground.all() else Gap.of(box, ground)

    sizes, gaps = np.zeros((len(LIKELY_SHARES), 2)), list[Gap]()
    kept = [_Lots(np.empty(0), np.empty((0, 2), int))] * len(sizes)
    for amounts, drawn, gap in atlas.each_block(of_block, progress, "Drawing a sample"):
        sizes += amounts
        gaps += [gap] if gap else []
        kept = [
            _Lots(np.r_[old.lots, new.lots], np.r_[old.pixels, new.pixels]).lowest(count)
            for old, new in zip(kept, drawn, strict=True)
        ]
    waiting = [iter(one.pixels.tolist()) for one in kept]
    order = order_of_strata(sizes[:, 0].astype(int), count, np.random.default_rng(seed))
    pixels = [SampledPixel._make([*next(waiting[stratum]), stratum]) for stratum in order]
    strata = [Stratum(int(area_px), area_m2) for area_px, area_m2 in sizes.tolist()]
    return Sample(strata, pixels, Ground(atlas.grid, tuple(gaps)))


def unsampled(atlas: ClassMap, question: Question, progress: Progress = silent) -> Array:
    """(2, 2): the pixels and square metres of the seen ground that no sample was drawn from, and of its mapped part."""

    def of_block(runs: Runs) -> Array:
        new = runs.spread(question.period.seen(runs.piece.clear)) & outside(question.sampled, atlas.grid, runs.box)
        areas_m2, mapped = atlas.areas.in_box(runs.box), new & runs.spread(question.mapped(runs.piece))
        return np.array([(np.count_nonzero(where), areas_m2.sum(where=where)) for where in (new, mapped)])

    return np.sum(list(atlas.each_block_of_runs(of_block, progress, "Looking for new ground")), axis=0)


def strata_of(piece: MapTile, mapped: Array) -> Array:
    sureness = (np.arange(_BYTE_VALUES) + 0.5) / SURE
    inside, beyond = (np.digitize(sign * sureness, _CUTS).astype(np.uint8) for sign in (1, -1))
    return np.where(mapped, cv2.LUT(piece.sureness, inside), cv2.LUT(piece.sureness, beyond))


def _lots(members: Array, box: Box, count: int, rng: np.random.Generator) -> _Lots:
    """The lowest `count` of the members' exponential lots, without drawing the others (Renyi's representation)."""
    count = min(count, len(members))
    lots = np.cumsum(rng.exponential(size=count) / (len(members) - np.arange(count)))
    rows, cols = np.divmod(rng.choice(members, count, replace=False), box.shape[1])
    return _Lots(lots, np.c_[rows + box.top, cols + box.left])


def order_of_strata(sizes_px: Array, count: int, rng: np.random.Generator) -> list[int]:
    """The stratum of each spot. The first spots open every stratum; then each keeps to Neyman's share throughout."""
    likely = np.array(LIKELY_SHARES)
    neyman = sizes_px * np.sqrt(likely * (1 - likely))
    shares = (1 - _EVEN_SHARE) * neyman / max(neyman.sum(), 1) + _EVEN_SHARE / len(sizes_px)
    stratum = np.repeat(np.arange(len(sizes_px)), np.minimum(sizes_px, count))
    place = np.concatenate([np.arange(min(size, count)) for size in sizes_px])
    jitter = rng.random(len(place))
    turn = np.where(place < MIN_CHECKS, -jitter, (place + jitter) / shares[stratum])
    return stratum[np.argsort(turn)[:count]].tolist()

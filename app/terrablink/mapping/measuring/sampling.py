"""A stratified random sample of the seen ground, in an order that can be stopped at any point."""

from typing import NamedTuple

import cv2
import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.atlas import Atlas
from terrablink.mapping.measuring.ground import Gap, Ground, outside
from terrablink.mapping.periods import Period
from terrablink.mapping.pieces import SURE, Piece, Runs
from terrablink.progress import Progress, silent

_CUTS = (-0.6, -0.35, -0.15, 0.0, 0.3)
"""Between strata, on the map's sureness, which is taken as negative outside the group."""
LIKELY_SHARES = (0.004, 0.025, 0.09, 0.28, 0.68, 0.94)
"""About how much of each stratum is truly in the group, as measured on labelled pairs."""
LEAST_CHECKS = 2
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

    def mapped(self, piece: Piece) -> Array:
        earlier = self.period._replace(start=self.first_checked, end=self.period.start - 1)
        return piece.began(self.period, self.group) & ~piece.began(earlier, self.group)


class _Lots(NamedTuple):
    """Each pixel draws a random lot. Those of a stratum with the lowest are a simple random sample of it."""

    lots: Array
    pixels: Array

    def lowest(self, count: int) -> "_Lots":
        order = np.argsort(self.lots)[:count]
        return _Lots(self.lots[order], self.pixels[order])


def draw_sample(atlas: Atlas, question: Question, count: int, seed: int, progress: Progress = silent) -> Sample:
    def of_block(box: Box, piece: Piece) -> tuple[Array, list[_Lots], Gap | None]:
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


def unsampled(atlas: Atlas, question: Question, progress: Progress = silent) -> Array:
    """(2, 2): the pixels and square metres of the seen ground that no sample was drawn from, and of its mapped part."""

    def of_block(runs: Runs) -> Array:
        new = runs.spread(question.period.seen(runs.piece.clear)) & outside(question.sampled, atlas.grid, runs.box)
        areas_m2, mapped = atlas.areas.in_box(runs.box), new & runs.spread(question.mapped(runs.piece))
        return np.array([(np.count_nonzero(where), areas_m2.sum(where=where)) for where in (new, mapped)])

    return np.sum(list(atlas.each_block_of_runs(of_block, progress, "Looking for new ground")), axis=0)


def strata_of(piece: Piece, mapped: Array) -> Array:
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
    turn = np.where(place < LEAST_CHECKS, -jitter, (place + jitter) / shares[stratum])
    return stratum[np.argsort(turn)[:count]].tolist()

"""What is settled on a sample before any tile is scored: shifts, pairs of dates and their models."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import msgspec
import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.change import objects, tiles
from terrablink.change.pair import CELL, Pair, Radiometry, planes_of, valid_cells
from terrablink.change.scoring import DEFAULT_METHOD, METHODS, RatioScorer, fit_scorer
from terrablink.errors import Error
from terrablink.imagery import registration, roles, sampling
from terrablink.imagery.frames import Shift, Survey
from terrablink.imagery.grid import Box
from terrablink.imagery.masks import NODATA
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.registration import Look
from terrablink.imagery.stack import Stack
from terrablink.progress import Progress

MOST_CUES_PER_DATE = 10_000
MOST_CUES = 40_000

_LOWEST_SCORE = 0.05
_LEAST_CELLS = 40
_SAMPLE_HALO = 24
_MOST_COMPARISONS = 6
_LOOK_BACK = 60


class Settings(msgspec.Struct, frozen=True):
    method: str = DEFAULT_METHOD
    bands: tuple[str, ...] = ()
    local_adjustment: bool = False
    cloud_masks: bool = True

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise Error(f"There is no method {self.method!r}. Choose from: {', '.join(METHODS)}.")


def looks_of(survey: Survey, settings: Settings) -> list[Look]:
    frames = survey.frames
    bands = roles.compared_bands([f.band_names for f in frames], settings.bands, [f.name for f in frames])
    return [Look(frame, chosen) for frame, chosen in zip(frames, bands, strict=True)]


class Planner:
    def __init__(self, stack: Stack, survey: Survey, settings: Settings, pool: ThreadPoolExecutor) -> None:
        self.stack, self.survey, self.settings, self.pool = stack, survey, settings, pool
        self.looks = looks_of(survey, settings)
        self.area = shapely.from_wkt(survey.area_wkt) if survey.area_wkt else None
        self._parts = sampling.strata(survey.grid.box, max(len(look.bands) for look in self.looks))
        self.radiometry = lru_cache(maxsize=None)(self._radiometry)

    def each(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return list(self.pool.map(function, *arguments))

    def _radiometry(self, index: int) -> tuple[Radiometry, float] | None:
        """A date's statistics and the share of it that is clear. None if nothing is."""
        look = self.looks[index]

        def clear_values(box: Box) -> tuple[Array, float] | None:
            pixels = self.stack.read(replace(look.frame, shift=Shift()), box, look.bands)
            step = 3 if pixels.state.size > 20_000 else 1
            values, clear = pixels.part(*np.s_[::step, ::step]).values, pixels.clear[::step, ::step]
            return (planes_of(values[:, clear]), float(clear.mean())) if clear.any() else None

        found = sampling.gather(self._parts, clear_values, self.pool)
        if not found:
            return None
        names = [look.frame.band_names[band] for band in look.bands]
        samples = np.concatenate([values for values, _ in found], axis=1)
        return Radiometry.of(samples, names), sum(share for _, share in found) / len(self._parts)

    def register(self, progress: Progress) -> Survey:
        """Measure the shift of every frame that has none yet."""
        statuses = [look.frame.shift.status for look in self.looks]
        if "reference" in statuses:
            reference = statuses.index("reference")
        else:
            shares = []
            for index in range(len(self.looks)):
                progress("Reading masks", index / len(self.looks))
                shares.append(found[1] if (found := self.radiometry(index)) else 0.0)
                if max(shares) > 0.7:
                    break
            reference = registration.choose_reference(shares)
        for index, look in enumerate(self.looks):
            if statuses[index] == "pending":
                progress("Measuring shifts", index / len(self.looks))
                if index == reference:
                    shift = replace(look.frame.shift, status="reference")
                elif self.radiometry(index) is None:
                    shift = replace(look.frame.shift, status="unmeasurable")
                else:
                    shift = registration.measure_shift(self.stack, self.looks[reference], look, self.pool)
                self.looks[index] = Look(replace(look.frame, shift=shift), look.bands)
        self.survey = replace(self.survey, frames=tuple(look.frame for look in self.looks))
        return self.survey

    def planes(self, index: int, box: Box) -> Pixels:
        """A box of one date, as the detectors see it."""
        return tiles.as_planes(tiles.read_mirrored(self.stack, self.looks[index], box))

    def dates(self, before: int, after: int) -> tuple[Radiometry, Radiometry] | None:
        first, second = self.radiometry(before), self.radiometry(after)
        return (first[0], second[0]) if first and second else None

    def target(self, index: int) -> tiles.Target | None:
        """How to score a date against the last clear look at each place. None if nothing can be compared."""
        if self.radiometry(index) is None:
            return None
        comparisons: list[tiles.Comparison] = []
        floors, unseen = [], None
        for before in range(index - 1, max(index - _LOOK_BACK, 0) - 1, -1):
            if (dates := self.dates(before, index)) is None:
                continue
            # The sample can miss a small cloud, so the two latest looks are always kept.
            if len(comparisons) >= 2:
                unseen = self._unseen(index, [c.before for c in comparisons]) if unseen is None else unseen
                newly = unseen & self._clear(self.looks[before])
                if len(comparisons) == _MOST_COMPARISONS or unseen.mean() < 1e-3:
                    break
                if newly.sum() < max(0.1 * unseen.sum(), 1e-3 * unseen.size):
                    continue
            if fitted := self._fit(before, index, dates):
                comparisons.append(fitted[0])
                floors.append(fitted[1])
                unseen = None
        return tiles.Target(self.looks[index], tuple(comparisons), floors[0], self.area) if comparisons else None

    def _clear(self, look: Look) -> Array:
        reads = self.each(lambda boxes: self.stack.read(look.frame, boxes[0], look.bands).clear[::2, ::2], self._parts)
        return np.concatenate([clear.ravel() for clear in reads])

    def _unseen(self, index: int, earlier: Sequence[Look]) -> Array:
        return self._clear(self.looks[index]) & ~np.any([self._clear(look) for look in earlier], axis=0)

    def _fit(
        self, before: int, after: int, dates: tuple[Radiometry, Radiometry]
    ) -> tuple[tiles.Comparison, float] | None:
        def window(margin: bool, core: Box) -> tuple[Pair, Array, Box] | None:
            box = tiles.surrounding(core, _SAMPLE_HALO)
            both = [self.planes(index, box) for index in (before, after)]
            if not (both[0].clear & both[1].clear).any():
                return None
            pair = tiles.pair_of(both[0], both[1], dates)
            usable = valid_cells(pair.valid, margin=margin) & tiles.wanted_cells(box, core, None)
            return (pair, usable, tiles.cells_of(core, box)) if usable.any() else None

        grid = self.survey.grid
        least_cells = np.clip(grid.width * grid.height // (2 * CELL**2), 8, _LEAST_CELLS)
        # Two dates seen only in slivers are compared right up to their masks, if there is no other pair to be had.
        for margin in (True, False) if len(self.looks) <= _MOST_COMPARISONS else (True,):
            found = sampling.gather(self._parts, partial(window, margin), self.pool)
            if sum(usable.sum() for _, usable, _ in found) >= least_cells:
                break
        else:
            return None
        pairs, usable, cores = zip(*found, strict=True)
        settings = self.settings
        blank = RatioScorer(dates, settings.method, settings.local_adjustment)
        scorer, scores = fit_scorer(blank, pairs, usable, self.each)
        return tiles.Comparison(self.looks[before], dates, scorer, margin), self._floor(scores, usable, cores)

    def _floor(self, scores: Sequence[Array], usable: Sequence[Array], cores: Sequence[Box]) -> float:
        """The score above which the whole scene should hold a few more cues than are kept."""
        grid = self.survey.grid
        cells = self.area.area / CELL**2 if self.area else grid.width * grid.height / CELL**2
        sampled = sum(core.shape[0] * core.shape[1] for core in cores) * len(self._parts) / len(cores)
        wanted = max(40, int(1.15 * MOST_CUES_PER_DATE * sampled / cells))
        if sampled > 0.9 * cells:
            return _LOWEST_SCORE
        values = np.concatenate([score[cells] for score, cells in zip(scores, usable, strict=True)])
        # No cue has fewer than a few dozen cells near its height, so lower peaks need no tracing.
        least = max(float(np.quantile(values, max(0, 1 - 100 * wanted / len(values)))), _LOWEST_SCORE)
        heights = sorted(
            (
                p.score
                for s, u, c in zip(scores, usable, cores, strict=True)
                for p in objects.find_peaks(s * u, c, least)
            ),
            reverse=True,
        )
        return heights[wanted] if len(heights) > wanted else least

    def all_nodata(self, index: int) -> bool:
        look = self.looks[index]
        states = (self.stack.read(look.frame, boxes[0], look.bands).state for boxes in self._parts)
        return self.radiometry(index) is None and all((state == NODATA).all() for state in states)

    def why_nothing_compares(self) -> Error:
        for index, look in enumerate(self.looks):
            if self.radiometry(index) is None:
                if self.all_nodata(index):
                    return Error(f"{look.frame.name} has no valid pixel in the area. Give another image.")
                return Error(
                    f"{look.frame.name} is all cloud, shadow or snow. Give a clearer date, or turn cloud masks off "
                    "(--no-cloud-masks)."
                )
        first, last = self.looks[0].frame, self.looks[-1].frame
        return Error(
            f"{last.name} shares too few clear pixels with {first.title} to compare. Give images that overlap more."
        )

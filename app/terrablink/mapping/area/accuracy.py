"""Area and accuracy from a reference sample: pixels whose true class an analyst has checked.

The area is the stratified estimator of Olofsson and others (2014). The strata need not be the map's classes
(Stehman, 2014), so a sample stays valid when the map is taught further. An *error matrix* is indexed by the reference
class and then by the map class, where 1 is the group and 0 everything else.

Each end of an interval is a quantile of the strata's Beta distributions, after a part of one more sample unit has gone
against that end, as in Clopper and Pearson's interval. That unit is shared among the strata by how far it would move
the figure in each. So a huge stratum with no Yes widens the upper end, and adds nothing to the lower.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, NoReturn

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.mapping.area.stratified_sample import MIN_UNITS_PER_STRATUM, Stratum
from terrablink.units import Area

_LOW_PERCENT, _HIGH_PERCENT = 2.5, 97.5
_YES = 1
_PX, _M2 = 0, 1


@dataclass(frozen=True)
class IntervalParams:
    draws: int = 20_000
    adverse_units: float = 0.65
    """How much of one more unit goes against each end. tests/benchmarks/interval_coverage.py measures the effect."""
    heavy_share: float = 0.25
    """The share of the area that one answer may not carry until it has been given twice."""


PARAMS = IntervalParams()


class SampleUnit(NamedTuple):
    """A checked pixel."""

    stratum: int
    reference: bool | None
    """Whether it is truly in the group. None where the analyst cannot tell, or two disagree."""
    mapped: bool
    """Whether the map, as it is now, has it in the group."""
    spot_id: str = ""
    confirmed: bool = False


class ReferenceSample(NamedTuple):
    strata: Sequence[Stratum]
    units: Sequence[SampleUnit]
    population: str = ""
    """Samples of one population are of the same ground and dates. The populations add up to the whole."""

    @property
    def shortfall(self) -> int:
        """How many more units it needs to give an estimate."""
        needed = np.minimum([stratum.area_px for stratum in self.strata], MIN_UNITS_PER_STRATUM)
        checked = np.bincount([unit.stratum for unit in self.units], minlength=len(needed))
        return int(np.maximum(needed - checked, 0).sum())

    @property
    def is_usable(self) -> bool:
        return bool(self.units) and not self.shortfall


@dataclass(frozen=True)
class Estimate:
    """Of the ground that was seen. Intervals are of 95%. Each `_m2` is None where pixels have no known size."""

    area_px: float
    area_m2: float | None
    interval_px: tuple[float, float]
    interval_m2: tuple[float, float] | None
    standard_error_px: float
    """Olofsson's. It is too small where a stratum's spots all agree, which the intervals allow for."""
    users_accuracy: float | None
    users_interval: tuple[float, float] | None
    """The share of the mapped area that is truly the group. None if no checked spot is mapped."""
    producers_accuracy: float | None
    producers_interval: tuple[float, float] | None
    """The share of the true area that is mapped. None if no checked spot is truly the group."""
    checked: int
    undecided: int
    """Of those, the spots that nobody could tell, or on which analysts disagree. Intervals allow for either answer."""
    to_confirm: tuple[str, ...]
    """The spots whose answers go against their stratum and alone carry much of the area. Each may be a mistake."""
    taught_since: bool = False
    """The map was taught after the sample was drawn. Teaching at checked spots flatters the accuracies."""
    dates: tuple[int, int] = (0, 1)
    since: datetime | None = None
    until: datetime | None = None
    """The numbers and the times of the first and last images that were checked."""
    all_dates: bool = True
    unchecked: Area = Area(0, None)  # noqa: RUF009 (a tuple)
    """Ground that was seen only after the sample was drawn. It counts as mapped, and the interval takes none or all."""

    @property
    def area(self) -> Area:
        return Area(round(self.area_px), self.area_m2)

    @property
    def interval(self) -> tuple[Area, Area]:
        low_px, high_px = self.interval_px
        low_m2, high_m2 = self.interval_m2 or (None, None)
        return Area(round(low_px), low_m2), Area(round(high_px), high_m2)

    @property
    def whole(self) -> bool:
        """Whether the check covers all the dates, and all the ground that is seen."""
        return self.all_dates and not self.unchecked.px


class _PooledSample(NamedTuple):
    """The strata of several samples, side by side. Those with no ground are left out."""

    sizes: Array
    """(strata, 2): the pixels and square metres for which each stands."""
    unsampled_share: Array
    """Of each stratum: the finite population correction."""
    units: list[SampleUnit]
    """Their `stratum` counts these."""

    def count_units(self, references: Sequence[bool | None]) -> Array:
        """(strata, reference, map) counts of the units, with these reference classes in place of their own."""
        counts = np.zeros((len(self.sizes), 2, 2))
        for unit, reference in zip(self.units, references, strict=True):
            if reference is not None:
                counts[unit.stratum, int(reference), int(unit.mapped)] += 1
        return counts

    def to_error_matrix(self, counts: Array) -> Array:
        """(..., reference, map, 2) pixels and square metres, from (..., strata, reference, map) counts."""
        shares = counts / counts.sum(axis=(-2, -1), keepdims=True)
        return np.tensordot(shares, self.sizes, (-3, 0))


def estimate(samples: Sequence[ReferenceSample], params: IntervalParams = PARAMS) -> Estimate:
    """Independent samples of one population are pooled, each by its number of units."""
    if not (usable := [sample for sample in samples if sample.is_usable]):
        refuse_too_few(samples)
    pooled = _pool(usable)
    counts = _count_with_undecided(pooled)
    matrix = pooled.to_error_matrix(counts)
    area = matrix[_YES].sum(axis=0)
    doubtful = _find_doubtful(pooled, counts, params.heavy_share * area[_PX])

    # The area's interval ignores the map classes, so that further teaching cannot move it.
    unmapped = pooled._replace(units=[unit._replace(mapped=False) for unit in pooled.units])
    smallest = _simulate(unmapped, doubtful, (False, False), params)[:, _YES].sum(axis=1)
    largest = _simulate(unmapped, doubtful, (True, True), params)[:, _YES].sum(axis=1)

    worst = _simulate(pooled, doubtful, (True, False), params)[..., _PX]
    best = _simulate(pooled, doubtful, (False, True), params)[..., _PX]
    matrices = matrix[..., _PX], worst, best
    users, users_interval = _estimate_accuracy(*(one[..., :, _YES] for one in matrices))
    producers, producers_interval = _estimate_accuracy(*(one[..., _YES, :] for one in matrices))

    in_metres = bool(pooled.sizes[:, _M2].any())
    doubtful_units = (unit for unit, is_doubtful in zip(pooled.units, doubtful, strict=True) if is_doubtful)
    return Estimate(
        area_px=float(area[_PX]),
        area_m2=float(area[_M2]) if in_metres else None,
        interval_px=_find_interval(area[_PX], smallest[:, _PX], largest[:, _PX]),
        interval_m2=_find_interval(area[_M2], smallest[:, _M2], largest[:, _M2]) if in_metres else None,
        standard_error_px=_standard_error(pooled, counts),
        users_accuracy=users,
        users_interval=users_interval,
        producers_accuracy=producers,
        producers_interval=producers_interval,
        checked=len(pooled.units),
        undecided=sum(unit.reference is None for unit in pooled.units),
        to_confirm=tuple(unit.spot_id for unit in doubtful_units if unit.reference is not None),
    )


def refuse_too_few(samples: Sequence[ReferenceSample]) -> NoReturn:
    shortfall = max(min(sample.shortfall for sample in samples), 1)
    raise Error(f"Too few spots are checked for an estimate. Check at least {shortfall} more, in the sample's order.")


def _pool(samples: Sequence[ReferenceSample]) -> _PooledSample:
    sizes, unsampled_shares, units = list[Array](), list[float](), list[SampleUnit]()
    for sample in samples:
        weight = len(sample.units) / sum(len(other.units) for other in samples if other.population == sample.population)
        for number, stratum in enumerate(sample.strata):
            if members := [unit._replace(stratum=len(sizes)) for unit in sample.units if unit.stratum == number]:
                sizes.append(weight * np.array(stratum, float))
                unsampled_shares.append(max(1 - len(members) / stratum.area_px, 0))
                units += members
    return _PooledSample(np.array(sizes), np.array(unsampled_shares), units)


def _count_with_undecided(pooled: _PooledSample) -> Array:
    """Undecided units are like the others of their stratum. Where there are no others, half of them are the group."""
    counts = pooled.count_units([unit.reference for unit in pooled.units])
    halves = sum(pooled.count_units([reference] * len(pooled.units)) for reference in (False, True)) / 2
    return np.where(counts.any(axis=(1, 2), keepdims=True), counts, halves)


def _standard_error(pooled: _PooledSample, counts: Array) -> float:
    """Of the area in pixels: Olofsson's equations 10 and 11, with the finite population correction."""
    sample_sizes = counts.sum(axis=(1, 2))
    shares = counts[:, _YES].sum(axis=1) / sample_sizes
    variances = pooled.unsampled_share * shares * (1 - shares) / np.maximum(sample_sizes - 1, 1)
    return float(np.sqrt(variances @ pooled.sizes[:, _PX] ** 2))


def _find_doubtful(pooled: _PooledSample, counts: Array, heavy_px: float) -> list[bool]:
    """For each unit: undecided, or unconfirmed though it stands for over `heavy_px` and most of its stratum differs."""
    sample_sizes = counts.sum(axis=(1, 2))
    is_heavy = pooled.sizes[:, _PX] / sample_sizes > heavy_px
    is_minority = counts.sum(axis=2) <= sample_sizes[:, None] / 2
    needs_confirming = is_heavy[:, None] & is_minority
    return [
        unit.reference is None or bool(needs_confirming[unit.stratum, int(unit.reference)] and not unit.confirmed)
        for unit in pooled.units
    ]


def _simulate(
    pooled: _PooledSample, doubtful: Sequence[bool], adverse: tuple[bool, bool], params: IntervalParams
) -> Array:
    """Random error matrices, with the doubtful units and a part of one more given the `adverse` reference classes.

    Those are for a unit that is not mapped, and for one that is. A stratum that is checked all through does not vary.
    """
    units = zip(pooled.units, doubtful, strict=True)
    counts = pooled.count_units(
        [adverse[int(unit.mapped)] if is_doubtful else unit.reference for unit, is_doubtful in units]
    )
    shares = counts / counts.sum(axis=(1, 2), keepdims=True)
    px_per_unit = pooled.sizes[:, _PX] * pooled.unsampled_share / counts.sum(axis=(1, 2))
    added = np.zeros_like(counts)
    for mapped, reference in enumerate(adverse):
        added[:, int(reference), mapped] = px_per_unit * shares[:, int(not reference), mapped]
    # Omission and commission hurt an accuracy in different ways, so each gets a unit of its own.
    shared_over = (0, 1, 2) if adverse[0] == adverse[1] else (0, 1)
    added /= np.maximum(added.sum(axis=shared_over, keepdims=True), 1e-12)
    gammas = np.random.default_rng(0).gamma(counts + params.adverse_units * added, size=(params.draws, *counts.shape))
    drawn_shares = gammas / gammas.sum(axis=(2, 3), keepdims=True)
    return pooled.to_error_matrix(shares + (drawn_shares - shares) * np.sqrt(pooled.unsampled_share)[:, None, None])


def _estimate_accuracy(areas: Array, worst: Array, best: Array) -> tuple[float | None, tuple[float, float] | None]:
    """From one row or column of the error matrix, and of simulated ones: the share on which map and reference agree."""

    def agreeing_share(of: Array) -> Array:
        return of[..., _YES] / np.maximum(of.sum(axis=-1), 1e-12)

    if not areas.any():
        return None, None
    accuracy = float(agreeing_share(areas))
    return accuracy, _find_interval(accuracy, agreeing_share(worst), agreeing_share(best))


def _find_interval(value: float, low_draws: Array, high_draws: Array) -> tuple[float, float]:
    """It always holds the estimate."""
    low, high = np.percentile(low_draws, _LOW_PERCENT), np.percentile(high_draws, _HIGH_PERCENT)
    return float(min(low, value)), float(max(high, value))

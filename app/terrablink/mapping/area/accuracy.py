"""Area and accuracy from a reference sample: pixels whose true class an analyst has checked.

The area is the stratified estimator of Olofsson and others (2014). The strata need not be the map's classes
(Stehman, 2014), so a sample stays valid when the map is taught further. An *error matrix* is indexed by the reference
class and then by the map class, where 1 is the group and 0 everything else.

Each end of an interval is a quantile of the strata's Beta distributions, after a part of one more sample unit has gone
against that end, as in Clopper and Pearson's interval. That unit is shared among the strata by how far it would move
the figure in each. So a huge stratum with no Yes widens the upper end, and adds nothing to the lower.

Strata span the sites. A pixel is drawn in proportion to its area, so a stratum's units stand for equal ground. Where
they do not, as in a figure in pixels over sites of several pixel sizes, each is weighted by what it stands for, and
together they count as their effective number (Korn and Graubard, 1998).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, NoReturn

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.mapping.area.stratified_sample import MIN_UNITS_PER_STRATUM, SiteStrata, find_chances
from terrablink.units import Area

_LOW_PERCENT, _HIGH_PERCENT = 2.5, 97.5
_YES = 1
_PX, _M2 = 0, 1
_WEIGHT_DECIMALS = 9  # so that equal weights are exactly 1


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
    site: int = 0


class ReferenceSample(NamedTuple):
    sites: Sequence[SiteStrata]
    units: Sequence[SampleUnit]
    population: str = ""
    """Samples of one population are of the same ground and dates. The populations add up to the whole."""

    @property
    def sizes(self) -> Array:
        """(sites, strata, 2) pixels and square metres."""
        return np.array([site.strata for site in self.sites], float)

    @property
    def shortfall(self) -> int:
        """How many more units it needs to give an estimate."""
        needed = np.minimum(self.sizes[..., _PX].sum(axis=0), MIN_UNITS_PER_STRATUM)
        checked = np.bincount([unit.stratum for unit in self.units], minlength=len(needed))
        return int(np.maximum(needed - checked, 0).sum())

    @property
    def is_usable(self) -> bool:
        return bool(self.units) and not self.shortfall


@dataclass(frozen=True)
class Estimate:
    """Of the ground that was seen. Intervals are of 95%. Each `_m2` is None if some pixels have no known size."""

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
    dates_by_site: Mapping[str, tuple[int, int]] = field(default_factory=dict, hash=False)
    """The numbers of the first and last images that were checked, for each site that it is of."""
    since: datetime | None = None
    until: datetime | None = None
    """The earliest and the latest of their times."""
    partly_checked_sites: tuple[str, ...] = ()
    """Those that have other dates too."""
    unchecked_sites: tuple[str, ...] = ()
    """Those that it leaves out: they were added since the sample was drawn, or their part of it has lapsed."""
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
    def all_dates(self) -> bool:
        return not self.partly_checked_sites

    @property
    def whole(self) -> bool:
        """Whether the check covers all the sites and dates, and all the ground that is seen."""
        return self.all_dates and not (self.unchecked_sites or self.unchecked.px)


class _PooledSample(NamedTuple):
    """The strata of several samples, side by side. Those with no ground are left out."""

    sizes: Array
    """The area for which each stands, in pixels or in square metres."""
    unsampled_share: Array
    """Of each stratum: the finite population correction."""
    units: list[SampleUnit]
    """Their `stratum` counts these."""
    weights: list[float]
    """How much each unit counts."""

    def count_units(self, references: Sequence[bool | None]) -> Array:
        """(strata, reference, map) counts of the units, with these reference classes in place of their own."""
        counts = np.zeros((len(self.sizes), 2, 2))
        for unit, weight, reference in zip(self.units, self.weights, references, strict=True):
            if reference is not None:
                counts[unit.stratum, int(reference), int(unit.mapped)] += weight
        return counts

    def to_error_matrix(self, counts: Array) -> Array:
        """(..., reference, map) areas, from (..., strata, reference, map) counts."""
        shares = counts / counts.sum(axis=(-2, -1), keepdims=True)
        return np.tensordot(shares, self.sizes, (-3, 0))


def estimate(samples: Sequence[ReferenceSample], params: IntervalParams = PARAMS) -> Estimate:
    """Independent samples of one population are pooled, each by its number of units."""
    if not (usable := [sample for sample in samples if sample.is_usable]):
        refuse_too_few(samples)
    in_metres = all(sample.sizes[sample.sizes[..., _PX] > 0, _M2].all() for sample in usable)
    pixels = _pool(usable, _PX)
    pooled = _pool(usable, _M2) if in_metres else pixels
    counts, pixel_counts = _count_with_undecided(pooled), _count_with_undecided(pixels)
    matrix = pooled.to_error_matrix(counts)
    doubtful = _find_doubtful(pooled, counts, params.heavy_share * matrix[_YES].sum())

    area_px, interval_px = _estimate_area(pixels, pixel_counts, doubtful, params)
    area_m2, interval_m2 = _estimate_area(pooled, counts, doubtful, params) if in_metres else (None, None)

    worst = _simulate(pooled, doubtful, (True, False), params)
    best = _simulate(pooled, doubtful, (False, True), params)
    matrices = matrix, worst, best
    users, users_interval = _estimate_accuracy(*(one[..., :, _YES] for one in matrices))
    producers, producers_interval = _estimate_accuracy(*(one[..., _YES, :] for one in matrices))

    doubtful_units = (unit for unit, is_doubtful in zip(pooled.units, doubtful, strict=True) if is_doubtful)
    return Estimate(
        area_px=area_px,
        area_m2=area_m2,
        interval_px=interval_px,
        interval_m2=interval_m2,
        standard_error_px=_standard_error(pixels, pixel_counts),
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


def _pool(samples: Sequence[ReferenceSample], measure: int) -> _PooledSample:
    """For a figure in pixels or in square metres."""
    sizes, unsampled_shares, units, weights = list[float](), list[float](), list[SampleUnit](), list[float]()
    for sample in samples:
        share = len(sample.units) / sum(len(other.units) for other in samples if other.population == sample.population)
        site_weights = np.array([site.weight for site in sample.sites])
        for number, by_site in enumerate(sample.sizes.swapaxes(0, 1)):
            if members := [unit._replace(stratum=len(sizes)) for unit in sample.units if unit.stratum == number]:
                sizes.append(share * by_site[:, measure].sum())
                unsampled_shares.append(max(1 - len(members) / by_site[:, _PX].sum(), 0))
                units += members
                weights += _weigh_units(members, by_site[:, _PX], by_site[:, measure], site_weights)
    return _PooledSample(np.array(sizes), np.array(unsampled_shares), units, weights)


def _weigh_units(units: Sequence[SampleUnit], sizes_px: Array, areas: Array, site_weights: Array) -> list[float]:
    """Those of one stratum, from its size at each site. The weights add up to Kish's effective number of units.

    That is worked out from the design, so it allows for heavy pixels that happen not to have been drawn.
    """
    expected_units = sizes_px * find_chances(sizes_px, site_weights, len(units))
    unit_areas = np.divide(areas, expected_units, out=np.zeros_like(areas), where=sizes_px > 0)
    design_effect = expected_units.sum() * (expected_units @ unit_areas**2) / areas.sum() ** 2
    drawn = unit_areas[[unit.site for unit in units]]
    effective_count = max(len(units) / design_effect, 1)
    return np.round(effective_count * drawn / drawn.sum(), _WEIGHT_DECIMALS).tolist()


def _estimate_area(
    pooled: _PooledSample, counts: Array, doubtful: Sequence[bool], params: IntervalParams
) -> tuple[float, tuple[float, float]]:
    """Its interval ignores the map classes, so that further teaching cannot move it."""
    area = float(pooled.to_error_matrix(counts)[_YES].sum())
    unmapped = pooled._replace(units=[unit._replace(mapped=False) for unit in pooled.units])
    smallest = _simulate(unmapped, doubtful, (False, False), params)[:, _YES].sum(axis=1)
    largest = _simulate(unmapped, doubtful, (True, True), params)[:, _YES].sum(axis=1)
    return area, _find_interval(area, smallest, largest)


def _count_with_undecided(pooled: _PooledSample) -> Array:
    """Undecided units are like the others of their stratum. Where there are no others, half of them are the group."""
    counts = pooled.count_units([unit.reference for unit in pooled.units])
    halves = sum(pooled.count_units([reference] * len(pooled.units)) for reference in (False, True)) / 2
    return np.where(counts.any(axis=(1, 2), keepdims=True), counts, halves)


def _standard_error(pooled: _PooledSample, counts: Array) -> float:
    """Of the area: Olofsson's equations 10 and 11, with the finite population correction."""
    sample_sizes = counts.sum(axis=(1, 2))
    shares = counts[:, _YES].sum(axis=1) / sample_sizes
    variances = pooled.unsampled_share * shares * (1 - shares) / np.maximum(sample_sizes - 1, 1)
    return float(np.sqrt(variances @ pooled.sizes**2))


def _find_doubtful(pooled: _PooledSample, counts: Array, heavy_area: float) -> list[bool]:
    """For each unit: undecided, or unconfirmed though it stands for over `heavy_area` and is in a minority."""
    sample_sizes = counts.sum(axis=(1, 2))
    is_minority = counts.sum(axis=2) <= sample_sizes[:, None] / 2

    def is_doubtful(unit: SampleUnit, weight: float) -> bool:
        is_heavy = weight * pooled.sizes[unit.stratum] / sample_sizes[unit.stratum] > heavy_area
        if unit.reference is None:
            return True
        return bool(is_heavy and is_minority[unit.stratum, int(unit.reference)] and not unit.confirmed)

    return list(map(is_doubtful, pooled.units, pooled.weights))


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
    area_per_unit = pooled.sizes * pooled.unsampled_share / counts.sum(axis=(1, 2))
    added = np.zeros_like(counts)
    for mapped, reference in enumerate(adverse):
        added[:, int(reference), mapped] = area_per_unit * shares[:, int(not reference), mapped]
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

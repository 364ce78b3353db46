"""Area and accuracy from checked spots.

The area is the stratified estimator of Olofsson and others (2014). The strata need not be the map's classes
(Stehman, 2014), so a sample stays valid when the map is taught further.

Each end of an interval is a quantile of the strata's Beta distributions, after a part of one more spot has gone
against that end, as in Clopper and Pearson's interval. That spot is shared among the strata by how far it would move
the figure in each. So a huge stratum with no Yes widens the upper end, and adds nothing to the lower.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.mapping.area.stratified_sample import MIN_CHECKS, Stratum
from terrablink.units import Area

_DRAWS = 20_000
_LOW_PERCENT, _HIGH_PERCENT = 2.5, 97.5
_ADVERSE_SPOTS = 0.65
_HEAVY_SHARE = 0.25  # of the area, which one answer alone may not carry until it has been given twice
_NO, _YES = 0, 1


class Check(NamedTuple):
    stratum: int
    truly: bool | None
    """None where the analyst cannot tell, or two disagree."""
    mapped: bool
    """By the map as it is now."""
    spot_id: str = ""
    confirmed: bool = False


class CheckedSample(NamedTuple):
    strata: Sequence[Stratum]
    checks: Sequence[Check]
    part: str = ""
    """Samples of one part are of the same ground and dates. The parts add up to the whole."""

    @property
    def lacking(self) -> int:
        """How many more checks it needs to give an estimate."""
        needed = np.minimum([stratum.area_px for stratum in self.strata], MIN_CHECKS)
        done = np.bincount([check.stratum for check in self.checks], minlength=len(needed))
        return int(np.maximum(needed - done, 0).sum())

    @property
    def usable(self) -> bool:
        return bool(self.checks) and not self.lacking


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
    """The spots whose answers go against their stratum and alone carry much of the area. Intervals allow for a slip."""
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
        (low_px, high_px), (low_m2, high_m2) = self.interval_px, self.interval_m2 or (None, None)
        return Area(round(low_px), low_m2), Area(round(high_px), high_m2)

    @property
    def whole(self) -> bool:
        """Whether the check covers all the dates, and all the ground that is seen."""
        return self.all_dates and not self.unchecked.px


class _Strata(NamedTuple):
    """Those of all samples that have any ground."""

    sizes: Array
    """(strata, 2): the pixels and square metres for which each stands."""
    unchecked: Array
    """The share of each that was not looked at."""
    checks: list[Check]
    """Their `stratum` counts these."""

    def counts(self, answers: Sequence[bool | None]) -> Array:
        """(strata, truly, mapped), with these answers in place of the checks'."""
        counts = np.zeros((len(self.sizes), 2, 2))
        for check, answer in zip(self.checks, answers, strict=True):
            if answer is not None:
                counts[check.stratum, int(answer), int(check.mapped)] += 1
        return counts

    def confusion(self, counts: Array) -> Array:
        """(..., truly, mapped, 2) areas from (..., strata, truly, mapped) counts."""
        shares = counts / counts.sum(axis=(-2, -1), keepdims=True)
        return np.tensordot(shares, self.sizes, (-3, 0))


def estimate(samples: Sequence[CheckedSample]) -> Estimate:
    """Independent samples of one part are pooled, each by its number of checks."""
    if not (usable := [sample for sample in samples if sample.usable]):
        refuse(samples)
    strata = _pooled(usable)
    checks, counts = strata.checks, _best_guess(strata)
    confusion = strata.confusion(counts)
    (area_px, area_m2), spots = confusion[_YES].sum(axis=0).tolist(), counts.sum(axis=(1, 2))
    doubtful = _doubtful(strata, counts, area_px)
    off_the_map = strata._replace(checks=[check._replace(mapped=False) for check in checks])  # so no lesson moves it
    least, most = (_draws(off_the_map, doubtful, (answer, answer))[:, _YES].sum(axis=1) for answer in (False, True))
    wrong, right = (_draws(strata, doubtful, answers)[..., 0] for answers in ((True, False), (False, True)))
    low, high = _interval(least, most)
    shares, in_metres = counts[:, _YES].sum(axis=1) / spots, bool(strata.sizes[:, 1].any())
    variances = strata.unchecked * shares * (1 - shares) / np.maximum(spots - 1, 1)
    users, users_interval = _accuracy(confusion[..., 0], wrong, right, np.s_[..., :, 1])
    producers, producers_interval = _accuracy(confusion[..., 0], wrong, right, np.s_[..., _YES, :])
    return Estimate(
        area_px=area_px,
        area_m2=area_m2 if in_metres else None,
        interval_px=(min(low[0], area_px), max(high[0], area_px)),
        interval_m2=(min(low[1], area_m2), max(high[1], area_m2)) if in_metres else None,
        standard_error_px=float(np.sqrt(variances @ strata.sizes[:, 0] ** 2)),
        users_accuracy=users,
        users_interval=users_interval,
        producers_accuracy=producers,
        producers_interval=producers_interval,
        checked=len(checks),
        undecided=sum(one.truly is None for one in checks),
        to_confirm=tuple(
            one.spot_id for one, doubt in zip(checks, doubtful, strict=True) if doubt and one.truly is not None
        ),
    )


def refuse(samples: Sequence[CheckedSample]) -> NoReturn:
    lacking = max(min(sample.lacking for sample in samples), 1)
    raise Error(f"Too few spots are checked for an estimate. Check at least {lacking} more, in the sample's order.")


def _pooled(samples: Sequence[CheckedSample]) -> _Strata:
    sizes, unchecked, checks = list[Array](), list[float](), list[Check]()
    for sample in samples:
        share = len(sample.checks) / sum(len(other.checks) for other in samples if other.part == sample.part)
        for number, stratum in enumerate(sample.strata):
            if its := [check._replace(stratum=len(sizes)) for check in sample.checks if check.stratum == number]:
                sizes.append(share * np.array(stratum, float))
                unchecked.append(max(1 - len(its) / stratum.area_px, 0))
                checks += its
    return _Strata(np.array(sizes), np.array(unchecked), checks)


def _best_guess(strata: _Strata) -> Array:
    """Undecided spots are like the others of their stratum. Where there are no others, half of them are the group."""
    counts = strata.counts([check.truly for check in strata.checks])
    halves = sum(strata.counts([answer] * len(strata.checks)) for answer in (False, True)) / 2
    return np.where(counts.any(axis=(1, 2), keepdims=True), counts, halves)


def _doubtful(strata: _Strata, counts: Array, area_px: float) -> list[bool]:
    """For each check: undecided, or unconfirmed though it carries much of the area and most of its stratum differs."""
    by_answer, spots = counts.sum(axis=2), counts.sum(axis=(1, 2))
    heavy = strata.sizes[:, 0] / spots > _HEAVY_SHARE * area_px
    suspect = heavy[:, None] & (by_answer <= spots[:, None] / 2)
    return [
        one.truly is None or bool(suspect[one.stratum, int(one.truly)] and not one.confirmed) for one in strata.checks
    ]


def _draws(strata: _Strata, doubtful: Sequence[bool], adverse: tuple[bool, bool]) -> Array:
    """(draws, truly, mapped, 2) areas, with the doubtful spots and one more given the `adverse` answers.

    Those are for a spot that is off the map, and for one that is on it. A stratum that is checked all through has no
    doubt left.
    """
    checks = zip(strata.checks, doubtful, strict=True)
    counts = strata.counts([adverse[int(check.mapped)] if doubt else check.truly for check, doubt in checks])
    shares = counts / counts.sum(axis=(1, 2), keepdims=True)
    spot_px = strata.sizes[:, 0] * strata.unchecked / counts.sum(axis=(1, 2))
    added = np.zeros_like(counts)
    for mapped, answer in enumerate(adverse):
        added[:, int(answer), mapped] = spot_px * shares[:, int(not answer), mapped]
    # An accuracy is hurt off the map and on it in different ways, so each gets a spot of its own.
    added /= np.maximum(added.sum(axis=(0, 1, 2) if adverse[0] == adverse[1] else (0, 1), keepdims=True), 1e-12)
    weights = np.random.default_rng(0).gamma(counts + _ADVERSE_SPOTS * added, size=(_DRAWS, *counts.shape))
    drawn = weights / weights.sum(axis=(2, 3), keepdims=True)
    return strata.confusion(shares + (drawn - shares) * np.sqrt(strata.unchecked)[:, None, None])


def _interval(lower: Array, higher: Array) -> tuple[list[float], list[float]]:
    return np.percentile(lower, _LOW_PERCENT, axis=0).tolist(), np.percentile(higher, _HIGH_PERCENT, axis=0).tolist()


def _accuracy(
    confusion: Array, wrong: Array, right: Array, whole: Any
) -> tuple[float | None, tuple[float, float] | None]:
    """The share of a row or column of the confusion that is both mapped and true."""

    def share(areas: Array) -> Array:
        return areas[..., _YES, 1, None] / np.maximum(areas[whole].sum(axis=-1, keepdims=True), 1e-12)

    if not confusion[whole].any():
        return None, None
    (best,), ((low,), (high,)) = share(confusion).tolist(), _interval(share(wrong), share(right))
    return best, (min(low, best), max(high, best))

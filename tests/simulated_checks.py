"""Checks of simulated maps, whose true area is known."""

from typing import NamedTuple

import numpy as np

from terrablink.mapping.area.accuracy import PARAMS, ReferenceSample, SampleUnit, estimate
from terrablink.mapping.area.stratified_sample import (
    FIRST_MAPPED_STRATUM,
    SiteStrata,
    Stratum,
    allocate,
    draw_lowest_keys,
    weigh_sites,
)

SCENE_PX = 1_000_000


class Site(NamedTuple):
    """A class takes some `share` of it, and the map has `missed` a part of the class."""

    share: float
    missed: float
    area_px: int = SCENE_PX
    pixel_m2: float = 0.0

    def strata(self):
        """Their sizes and true shares."""
        true_px = self.share * self.area_px
        mapped = true_px * (1 - self.missed) * np.array([0.2, 0.8])
        beside = mapped.sum() * np.array([0.48, 0.24, 0.12])
        right, near = (np.array([0.7, 0.95]), np.array([0.03, 0.1, 0.3])) if self.missed else (np.ones(2), np.zeros(3))
        far_px = self.area_px - mapped.sum() - beside.sum()
        left_over = max(true_px - mapped @ right - beside @ near, 0)
        return np.r_[far_px, beside, mapped].astype(int), np.r_[left_over / far_px, near, right]


def unequal_sites(count, share, seed=0):
    """Their ground differs up to tenfold and their pixels' areas a hundredfold, and each has its own share and map."""
    rng = np.random.default_rng(seed)
    pixels_m2 = rng.permutation(np.resize([9.0, 100.0, 900.0], count))
    areas_px = (1e8 * 10 ** rng.random(count) / pixels_m2).astype(int)
    shares = np.minimum(share * rng.gamma(1, size=count), 0.5)
    return list(map(Site, shares, rng.choice([0, 0.2, 0.5], count), areas_px, pixels_m2))


def check(sites, spots, trials, params=PARAMS, *, by_pixel=False):
    """The true pixels and square metres, and each trial's estimate. `by_pixel` draws before the sizes are known."""
    sizes, shares = map(np.array, zip(*(site.strata() for site in sites), strict=True))
    pixels_m2 = np.array([site.pixel_m2 for site in sites])
    weights = weigh_sites(pixels_m2 * (not by_pixel))
    design = [
        SiteStrata([Stratum(size, size * pixel_m2) for size in own], weight)
        for own, pixel_m2, weight in zip(sizes, pixels_m2, weights, strict=True)
    ]
    rng, estimates = np.random.default_rng(0), []
    for _ in range(trials):
        waiting = [iter(order_sites(stratum, weights, spots, rng)) for stratum in sizes.T]
        drawn = [(next(waiting[stratum]), stratum) for stratum in allocate(design, spots, rng)]
        units = [
            SampleUnit(stratum, bool(rng.random() < shares[site, stratum]), stratum >= FIRST_MAPPED_STRATUM, site=site)
            for site, stratum in drawn
        ]
        estimates.append(estimate([ReferenceSample(design, units)], params))
    true_px = (sizes * shares).sum(axis=1)
    return true_px.sum(), true_px @ pixels_m2, estimates


def order_sites(sizes, weights, count, rng):
    """The site of each pixel that one stratum gives."""
    keys = [draw_lowest_keys(size, count, weight, rng) for size, weight in zip(sizes, weights, strict=True)]
    return np.repeat(np.arange(len(keys)), list(map(len, keys)))[np.argsort(np.concatenate(keys))].tolist()


def held(truth, intervals):
    return np.mean([low <= truth <= high for low, high in intervals])


def coverage(share, missed, spots, trials, params=PARAMS):
    """The share of intervals that hold the true area, at one site."""
    true_px, _, estimates = check([Site(share, missed)], spots, trials, params)
    return held(true_px, [one.interval_px for one in estimates])

"""Checks of a simulated map, whose true area is known."""

import numpy as np

from terrablink.mapping.area.accuracy import PARAMS, ReferenceSample, SampleUnit, estimate
from terrablink.mapping.area.stratified_sample import Stratum, allocate

SCENE_PX = 1_000_000
FIRST_MAPPED_STRATUM = 4


def strata(share, missed):
    """Their sizes and true shares, for a class of some `share` of the scene, of which the map has `missed` a part."""
    true_px = share * SCENE_PX
    mapped = true_px * (1 - missed) * np.array([0.2, 0.8])
    beside = mapped.sum() * np.array([0.48, 0.24, 0.12])
    right, near = (np.array([0.7, 0.95]), np.array([0.03, 0.1, 0.3])) if missed else (np.ones(2), np.zeros(3))
    far_px = SCENE_PX - mapped.sum() - beside.sum()
    left_over = max(true_px - mapped @ right - beside @ near, 0)
    return np.r_[far_px, beside, mapped].astype(int), np.r_[left_over / far_px, near, right]


def coverage(share, missed, spots, trials, params=PARAMS):
    """The share of intervals that hold the true area."""
    sizes, shares = strata(share, missed)
    rng, held = np.random.default_rng(0), 0
    for _ in range(trials):
        order = allocate(sizes, spots, rng)
        answers = (rng.random(spots) < shares[order]).tolist()
        units = [SampleUnit(at, yes, at >= FIRST_MAPPED_STRATUM) for at, yes in zip(order, answers, strict=True)]
        low, high = estimate([ReferenceSample([Stratum(size, 0) for size in sizes], units)], params).interval_px
        held += low <= sizes @ shares <= high
    return held / trials

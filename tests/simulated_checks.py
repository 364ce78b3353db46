"""Checks of a simulated map, whose true area is known."""

import numpy as np

from terrablink.mapping.area.accuracy import Check, CheckedSample, estimate
from terrablink.mapping.area.stratified_sample import Stratum, order_of_strata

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


def coverage(share, missed, spots, trials, slips=0.0, seed=0):
    """The share of intervals that hold the truth. A share of the answers are `slips`."""
    (sizes, shares), rng, held = strata(share, missed), np.random.default_rng(seed), 0
    for _ in range(trials):
        order = np.array(order_of_strata(sizes, spots, rng))
        answers = (rng.random(spots) < shares[order]) != (rng.random(spots) < slips)
        checks = [
            Check(at, yes, at >= FIRST_MAPPED_STRATUM) for at, yes in zip(order.tolist(), answers.tolist(), strict=True)
        ]
        low, high = estimate([CheckedSample([Stratum(size, 0) for size in sizes], checks)]).interval_px
        held += low <= sizes @ shares <= high
    return held / trials

"""Moving a map's edges onto the image's, with a guided filter (He, Sun and Tang)."""

import numpy as np

from terrablink.arrays import Array
from terrablink.change.pair import blur
from terrablink.mapping.describing.description import Description

_LEAST_SIGMA_CELLS = 0.5
_FLAT_VARIANCE = 0.13  # a guide that varies less than this has no edge
_UNFILTERED_SHARE = 0.12
_GUIDE_SHARES = (0.47, 0.41)  # the after, and the difference


def snapped(margins: Array, described: Description, sigma_px: float) -> Array:
    """Near each cell, a margin is replaced by its best linear fit to each guide."""
    if (sigma := sigma_px / described.cell_px) < _LEAST_SIGMA_CELLS:
        return margins
    result = margins * np.float32(_UNFILTERED_SHARE)
    means = [blur(margin, sigma) for margin in margins]
    for guide, share in zip(described.guides, _GUIDE_SHARES, strict=True):
        guide_mean = blur(guide, sigma)
        variance = blur(guide * guide, sigma) - guide_mean * guide_mean + _FLAT_VARIANCE
        for margin, mean, total in zip(margins, means, result, strict=True):
            slope = (blur(guide * margin, sigma) - guide_mean * mean) / variance
            total += share * (blur(slope, sigma) * guide + blur(mean - slope * guide_mean, sigma))
    return result

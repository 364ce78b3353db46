"""How rough each date is, and how well their fine detail correlates, near the peak and further out."""

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features.group import PATCH_PX, ZONES, FeatureGroup, Surroundings
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.imagery.filters import blur

_COLUMNS = [f"{what}_{zone}" for what in ("before_texture", "after_texture", "likeness") for zone in ("core", "far")]
_DETAIL_BLUR_PX = 2
_MIN_VARIANCE = 1e-3
_NEAR_AND_FAR = np.c_[(ZONES["core"] + ZONES["ring"]) / 2, ZONES["far"]]


def _detail(cues: Surroundings, at: int) -> Array:
    """(cues, pixels) of one date less its blur.

    The patches are filtered as one wide image; the zones stop short of where they meet.
    """
    date = cues.dates[at]
    (patch,) = cues.patches(at, slice(date.structure, date.structure + 1))
    side_by_side = np.divide(patch.swapaxes(0, 1), date.spread[date.structure], order="C")
    smooth = blur(side_by_side.reshape(PATCH_PX, -1), _DETAIL_BLUR_PX).reshape(side_by_side.shape)
    return np.subtract(side_by_side.swapaxes(0, 1), smooth.swapaxes(0, 1), order="C").reshape(len(cues), -1)


def _measure(cues: Surroundings) -> Array:
    x, y = _detail(cues, 0), _detail(cues, 1)
    xx, yy, xy = (product @ _NEAR_AND_FAR for product in (x * x, y * y, x * y))
    return np.c_[np.log(xx + _MIN_VARIANCE), np.log(yy + _MIN_VARIANCE), xy / np.sqrt(xx * yy + 1e-9)]


GROUP = FeatureGroup("texture", 1, lambda _: _COLUMNS, _measure, weight=0.3)


def likeness(features: CueFeatures, zone: str) -> Array:
    return features[GROUP.name][:, _COLUMNS.index(f"likeness_{zone}")]

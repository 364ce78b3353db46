"""Both dates' channels at the peak and around it.

They are in robust standard deviations from their own date's median, so that they compare between
dates, and between projects whose bands can be compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from terrablink.arrays import Array
from terrablink.change.cues.features.group import ZONES, FeatureGroup, Surroundings
from terrablink.change.cues.features.layout import CueFeatures
from terrablink.change.pair import weigh_shared_channels


def _columns(channels: Sequence[str]) -> list[str]:
    return [f"{date}_{zone}_{channel}" for date in ("before", "after") for zone in ZONES for channel in channels]


def _measure(cues: Surroundings) -> Array:
    halves = []
    for means, date, weights in zip(cues.zone_means, cues.dates, weigh_shared_channels(cues.dates), strict=True):
        scaled = (means - date.median[:, None, None]) / date.spread[:, None, None]
        halves.append(np.tensordot(weights, scaled, 1).transpose(1, 2, 0).reshape(len(cues), -1))
    return np.concatenate(halves, axis=1)


GROUP = FeatureGroup("spectra", 1, _columns, _measure)


class Neighbourhood(NamedTuple):
    """One date's (cues, channels) in each zone."""

    point: Array
    core: Array
    ring: Array
    far: Array


def split_dates(features: CueFeatures, dtype: DTypeLike = np.float32) -> tuple[Neighbourhood, Neighbourhood]:
    shape = len(features.rows), 2, len(ZONES), len(features.layout.channels)
    before, after = features[GROUP.name].astype(dtype).reshape(shape).transpose(1, 2, 0, 3)
    return Neighbourhood(*before), Neighbourhood(*after)

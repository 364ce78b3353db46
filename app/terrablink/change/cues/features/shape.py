"""How large and how long a cue's outline is."""

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features.group import FeatureGroup, Surroundings
from terrablink.change.cues.features.layout import CueFeatures


def _measure(cues: Surroundings) -> Array:
    return np.c_[np.log(cues.areas_px), cues.elongations]


GROUP = FeatureGroup("shape", 1, lambda _: ["log_area", "elongation"], _measure, weight=0.3)


def log_area(features: CueFeatures) -> Array:
    return features[GROUP.name][:, 0]

"""Whether a change lasted: 1, -1, or 0 until later dates have been read."""

import numpy as np

from terrablink.change.cues.features.group import FeatureGroup
from terrablink.change.cues.features.layout import FeatureLayout

GROUP = FeatureGroup("persistence", 1, lambda _: ["persistence"], lambda cues: np.zeros((len(cues), 1)), weight=0.7)


def set_persistence(features: bytes, layout: FeatureLayout, lasted: bool | None) -> bytes:
    """One cue's packed features, with this group's column filled in."""
    row = np.frombuffer(features, np.float32).copy()
    row[layout.span_of(GROUP.name)] = {True: 1, False: -1, None: 0}[lasted]
    return row.tobytes()

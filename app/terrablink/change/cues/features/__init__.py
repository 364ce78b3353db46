"""What is measured of each cue. A group of features is a file here, and a line in `GROUPS`."""

from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features import embedding, log_change, persistence, shape, spectra, texture
from terrablink.change.cues.features.group import FeatureGroup, Surroundings
from terrablink.change.cues.features.layout import FeatureLayout, GroupLayout

GROUPS: list[FeatureGroup] = [spectra.GROUP, log_change.GROUP, texture.GROUP, shape.GROUP, persistence.GROUP]


def layout_for(channels: Sequence[str]) -> FeatureLayout:
    """The columns that this version of Terrablink measures, for these channels."""
    groups = (GroupLayout(group.name, group.version, tuple(group.columns(channels))) for group in GROUPS)
    return FeatureLayout(tuple(channels), tuple(groups))


def usable(stored: FeatureLayout) -> FeatureLayout:
    """The columns that this version uses of a project's: its own, and those of an image model if there was one."""
    own, of_model = layout_for(stored.channels), embedding.group_in(stored)
    return FeatureLayout(own.channels, (*own.groups, of_model)) if of_model else own


def measure(surroundings: Surroundings) -> Array:
    """(cues, columns) float32, as `layout_for` has them."""
    return np.concatenate([group.measure(surroundings) for group in GROUPS], axis=1, dtype=np.float32)

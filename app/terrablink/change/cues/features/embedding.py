"""What an image model saw at each peak. Only a project that has a model has this group, and it comes last.

It is filled in from the stored embeddings once the cues are known, and so is not among `GROUPS`.
"""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features.layout import CueFeatures, FeatureLayout, GroupLayout
from terrablink.embeddings.embedding_store import COMPONENTS, Reduction
from terrablink.embeddings.model import DEEP

NAME, VERSION = "tokens", 1  # stored in projects, as are the columns' names


class CueEmbeddings(NamedTuple):
    """All are 0 for a cue that the model did not see."""

    before: Array
    after: Array
    """(cues, COMPONENTS), from the deep layer."""
    distance: Array
    """(cues,), between the shallow ones."""

    @property
    def seen(self) -> Array:
        return np.logical_and(self.before.any(axis=1), self.after.any(axis=1))

    def rotate(self, source: Reduction, target: Reduction) -> "CueEmbeddings":
        """Rotated into the principal components of another scene, which the same model described."""
        turn = source.axes[DEEP].T @ target.axes[DEEP]
        return CueEmbeddings(self.before @ turn, self.after @ turn, self.distance)


def find_group(layout: FeatureLayout) -> GroupLayout | None:
    return next((group for group in layout.groups if (group.name, group.version) == (NAME, VERSION)), None)


def remove_group(layout: FeatureLayout) -> FeatureLayout:
    return FeatureLayout(layout.channels, tuple(group for group in layout.groups if group.name != NAME))


def add_group(layout: FeatureLayout, reduction: Reduction) -> FeatureLayout:
    """Each scene has components of its own, so their columns are named for it and are never taken for another's."""
    sides = (f"{side}_token_{reduction.id}_{at}" for side in ("before", "after") for at in range(COMPONENTS))
    group = GroupLayout(NAME, VERSION, (*sides, f"token_distance_{reduction.id}"))
    return FeatureLayout(layout.channels, (*remove_group(layout).groups, group))


def of(features: CueFeatures) -> CueEmbeddings | None:
    """The embeddings among some cues' features, if the project has an image model."""
    if find_group(features.layout) is None:
        return None
    columns = features[NAME]
    return CueEmbeddings(columns[:, :COMPONENTS], columns[:, COMPONENTS:-1], columns[:, -1])


def fill_columns(features: CueFeatures, embeddings: CueEmbeddings) -> CueFeatures:
    rows = features.rows.copy()
    rows[:, features.layout.span_of(NAME)] = np.column_stack(embeddings)
    return CueFeatures(features.layout, rows)

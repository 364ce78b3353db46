"""What is measured of each cue. A group of features is a file here and a line in `GROUPS`, or comes from a plug-in."""

from collections.abc import Sequence

import numpy as np

from terrablink.arrays import Array
from terrablink.change.cues.features import embedding, log_change, persistence, shape, spectra, texture
from terrablink.change.cues.features.group import FeatureGroup, Surroundings
from terrablink.change.cues.features.layout import FeatureLayout, GroupLayout
from terrablink.errors import Error
from terrablink.plugins import Registry

GROUPS: list[FeatureGroup] = [spectra.GROUP, log_change.GROUP, texture.GROUP, shape.GROUP, persistence.GROUP]


def _validate_plugin(name: str, group: FeatureGroup) -> None:
    if group.name != name:
        raise Error(f"its group is named {group.name!r}, and must have the name of its entry point")
    if name == embedding.NAME:
        raise Error("Terrablink has a built-in of that name")


_REGISTRY: Registry[FeatureGroup] = Registry(
    "terrablink.cue_features", "cue feature", FeatureGroup, {group.name: group for group in GROUPS}, _validate_plugin
)


def installed_groups() -> list[FeatureGroup]:
    """The built-in groups, and then those of plug-ins."""
    return [*GROUPS, *_REGISTRY.plugins.values()]


def make_layout(channels: Sequence[str]) -> FeatureLayout:
    """The columns that this installation measures, for these channels."""
    groups = []
    for group in installed_groups():
        with _REGISTRY.report_failures(group.name):
            groups.append(GroupLayout(group.name, group.version, tuple(group.columns(channels))))
    return FeatureLayout(tuple(channels), tuple(groups))


def choose_layout(stored: FeatureLayout) -> FeatureLayout:
    """The columns to use for a stored project: those measured here, and those of its image model if it had one."""
    own, of_model = make_layout(stored.channels), embedding.find_group(stored)
    return FeatureLayout(own.channels, (*own.groups, of_model)) if of_model else own


def measure(surroundings: Surroundings) -> Array:
    """(cues, columns) float32, as `make_layout` has them."""
    return np.concatenate([_measure_group(group, surroundings) for group in installed_groups()], axis=1)


def _measure_group(group: FeatureGroup, surroundings: Surroundings) -> Array:
    with _REGISTRY.report_failures(group.name):
        values = np.asarray(group.measure(surroundings), np.float32)
        expected = len(surroundings), len(group.columns(surroundings.dates[0].channels))
        if values.shape != expected:
            raise ValueError(f"it gave values of shape {values.shape}, not {expected}")
        if group.name in _REGISTRY.plugins and not np.isfinite(values).all():
            raise ValueError("it gave values that are not finite")
        return values

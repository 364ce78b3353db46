"""Features that mean the same at every site with the same shared bands, and that its own imagery alone decides.

The cell features are principal components of one scene, so they cannot be compared with another's. These are coarser:

- each date's bands, relative to that date's own median and spread;
- each date's colour as stored: the logarithms of its bands, less their mean;
- the size of the change, relative to the scene's.

None depends on the unit in which values are stored, and none describes a size or a texture. So sites may differ in
their value scales and pixel sizes. The weights were chosen by simulated clicks, as docs/results.md describes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.change.channels import SharedBands
from terrablink.imagery.filters import blur_wide, fill_masked
from terrablink.imagery.reader import mixing
from terrablink.mapping.features.time_series import EpisodeLayer

_PLANES = 4  # more bands are averaged in runs, and fewer are repeated
SHARED_DIMENSIONS = 4 * _PLANES + 1


@dataclass(frozen=True)
class SharedFeatureParams:
    """Saved groups hold features that were made with these, so a change here needs a new `FEATURE_VERSION`."""

    relative_weights: tuple[float, float] = (0.115, 0.18)
    colour_weights: tuple[float, float] = (0.26, 0.4)
    """Of the before and the after."""
    magnitude_weight: float = 0.15
    blur_px: float = 1.5
    saturation_sigmas: float = 5.0
    dark_floor: float = 0.15
    """Added before the logarithm, as a share of the scene's median, so that black ground has no wild colour."""
    fill_cells: float = 6.0


PARAMS = SharedFeatureParams()
FEATURE_VERSION = 2


class SharedPlanes(NamedTuple):
    """A date's planes as other sites have them too. (normalised - black level) * unit is the stored value's root."""

    weights: Array
    """(shared planes, planes)."""
    black_level: Array
    root_unit: Array
    """Each is (shared planes, 1)."""

    @classmethod
    def of(cls, bands: SharedBands | None, black_level: Array, root_unit: Array) -> "SharedPlanes":
        """From those of all its planes, which are all shared if there are no `bands`."""
        weights = bands.weights(len(root_unit)) if bands else np.eye(len(root_unit), dtype=np.float32)
        shares = abs(weights) / abs(weights).sum(axis=1, keepdims=True)
        return cls(weights, weights @ black_level, shares @ root_unit)


class SharedFeatureModel:
    """For one scene. It fits nothing of its own."""

    def __init__(self, before: SharedPlanes, after: SharedPlanes) -> None:
        self._dates = before, after

    def compute(self, layer: EpisodeLayer, cell_px: int, kept: tuple[slice, slice], magnitude: Array) -> Array:
        """(dimensions, cells) of the `kept` cells, whose `magnitude` is given."""
        features = []
        for date, (shared, normalised) in enumerate(zip(self._dates, (layer.before, layer.after), strict=True)):
            filled = fill_masked(normalised, layer.seen, PARAMS.fill_cells, blur_plane=blur_wide)
            planes = np.stack([blur_wide(plane, PARAMS.blur_px / cell_px)[kept].ravel() for plane in filled])
            planes = shared.weights @ planes
            to_planes = mixing(len(planes), _PLANES) / np.float32(np.sqrt(_PLANES))
            relative = np.clip(planes, -PARAMS.saturation_sigmas, PARAMS.saturation_sigmas)
            features.append(PARAMS.relative_weights[date] * to_planes @ relative)
            features.append(PARAMS.colour_weights[date] * to_planes @ _measure_colour(planes, shared))
        return np.vstack([*features, PARAMS.magnitude_weight * magnitude.ravel()]).astype(np.float32, copy=False)


def _measure_colour(normalised: Array, shared: SharedPlanes) -> Array:
    floor = PARAMS.dark_floor * abs(shared.black_level * shared.root_unit).mean() + 1e-6
    logarithms = np.log(np.maximum((normalised - shared.black_level) * shared.root_unit, 0) + floor)
    return logarithms - logarithms.mean(axis=0)

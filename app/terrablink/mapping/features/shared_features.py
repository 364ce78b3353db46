"""Features that mean the same at every site with the same bands, and that a site's own imagery alone decides.

The cell features are principal components of one scene, so they cannot be compared with another's. These are coarser:

- each date's bands, relative to that date's own median and spread;
- each date's colour as stored: the logarithms of its bands, less their mean;
- the size of the change, relative to the scene's.

None depends on the unit in which values are stored, and none describes a size or a texture. So sites may differ in
their value scales and pixel sizes. The weights were chosen by simulated clicks, as docs/results.md describes.
"""

from dataclasses import dataclass

import numpy as np

from terrablink.arrays import Array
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
FEATURE_VERSION = 1


class SharedFeatureModel:
    """For one scene. It fits nothing of its own."""

    def __init__(self, black_levels: tuple[Array, Array], root_units: tuple[Array, Array]) -> None:
        """For the before and the after, (planes, 1): (normalised - black level) * unit is the stored value's root."""
        self._black_levels, self._root_units = black_levels, root_units

    def compute(self, layer: EpisodeLayer, cell_px: int, kept: tuple[slice, slice], magnitude: Array) -> Array:
        """(dimensions, cells) of the `kept` cells, whose `magnitude` is given."""
        features = []
        for date, normalised in enumerate((layer.before, layer.after)):
            filled = fill_masked(normalised, layer.seen, PARAMS.fill_cells, blur_plane=blur_wide)
            planes = np.stack([blur_wide(plane, PARAMS.blur_px / cell_px)[kept].ravel() for plane in filled])
            to_planes = mixing(len(planes), _PLANES) / np.float32(np.sqrt(_PLANES))
            relative = np.clip(planes, -PARAMS.saturation_sigmas, PARAMS.saturation_sigmas)
            features.append(PARAMS.relative_weights[date] * to_planes @ relative)
            features.append(PARAMS.colour_weights[date] * to_planes @ self._measure_colour(planes, date))
        return np.vstack([*features, PARAMS.magnitude_weight * magnitude.ravel()]).astype(np.float32, copy=False)

    def _measure_colour(self, normalised: Array, date: int) -> Array:
        black_level, unit = self._black_levels[date], self._root_units[date]
        floor = PARAMS.dark_floor * abs(black_level * unit).mean() + 1e-6
        logarithms = np.log(np.maximum((normalised - black_level) * unit, 0) + floor)
        return logarithms - logarithms.mean(axis=0)

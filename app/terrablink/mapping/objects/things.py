"""From a mask of one group to the outlines of the things in it.

1. A patch whose outline the imagery's edges bear out is *crisp*. The others are rough, and are smoothed.
2. A watershed splits what touches. Rough regions far smaller than the typical thing are specks, and are left out.
3. A rough region among straight edges is a built thing that the map has only roughly. It gets the rectangle that fits
   the imagery, or is left out if none does. Every other region keeps its shape, cleaned.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.filters import blur, dilate
from terrablink.imagery.pixels import Pixels
from terrablink.imagery.polygons import trace_labels
from terrablink.mapping.objects.edges import Edges
from terrablink.mapping.objects.rectangles import fit_rectangles
from terrablink.mapping.objects.squaring import clean_outlines
from terrablink.mapping.objects.watershed import split_mask


@dataclass(frozen=True)
class ThingParams:
    """Lengths are in radii of the group's typical thing, and areas in squares round such a circle."""

    crisp_support: float = 1.5
    min_crisp_px: int = 12
    smoothing: float = 0.1
    height_smoothing: float = 0.2
    min_area: float = 0.3
    expected_area: float = 1.7
    """A smaller region is taken for a part of a thing of this size."""
    max_fitted_area: float = 4.0
    min_straightness: float = 0.1
    """Of the imagery's edges round a window's rough regions, for those to be of built things."""
    min_score: float = 0.6
    own_bonus: float = 0.0


PARAMS = ThingParams()


class Window(NamedTuple):
    """Some patches of one group and date, and the ground round them."""

    own: Array
    mapped: Array
    """Masks of the patches to be outlined, and of those with their neighbours."""
    taught: Array
    """A mask of the spots that are taught to be in the group. Each is surely on a thing."""
    dates: Sequence[Pixels]
    """The imagery before and after."""


def find_things(window: Window, radius_px: float, *, may_be_built: bool) -> tuple[Array, Array]:
    """Outlines in the window's pixels, which may overlap a little, and each one's confidence from 0 to 1."""
    typical_px = 4 * radius_px**2
    dates = [Edges.measure(pixels, radius_px) for pixels in window.dates]
    depth = _measure_depth(window.mapped) - _measure_depth(~window.mapped)
    cover = np.clip(depth / np.float32(radius_px), -1, 1)

    _, patches = cv2.connectedComponents(window.mapped.view(np.uint8), connectivity=4)
    is_crisp = (_support(patches, dates) >= PARAMS.crisp_support) & (
        np.bincount(patches.ravel()) >= PARAMS.min_crisp_px
    )
    crisp = is_crisp[patches]
    smoothed = blur(cover, PARAMS.smoothing * radius_px) > 0
    ground = np.where(dilate(crisp, 1), window.mapped, smoothed | window.taught & window.mapped)
    height = blur(_measure_depth(ground), PARAMS.height_smoothing * radius_px)
    labels = split_mask(ground, height, np.sqrt(np.maximum(*(edges.energy for edges in dates))))

    def sum_by_region(plane: Array) -> Array:
        return np.bincount(labels[ground], plane[ground], labels.max() + 1)

    areas_px = np.maximum(sum_by_region(ground), 1)
    is_taught, is_crisp = sum_by_region(window.taught) > 0, 2 * sum_by_region(crisp) > areas_px
    is_thing = is_taught | (areas_px >= np.where(is_crisp, PARAMS.min_crisp_px, PARAMS.min_area * typical_px))
    is_thing &= 2 * sum_by_region(window.own) > sum_by_region(window.mapped)
    expected_px = np.maximum(areas_px, PARAMS.expected_area * typical_px)
    scores = sum_by_region(cover) / np.where(is_crisp, areas_px, expected_px) + 0.6 * _support(labels, dates)
    shapes = np.full(len(areas_px), None, object)

    rough = np.flatnonzero(is_thing & ~is_crisp & (areas_px <= PARAMS.max_fitted_area * typical_px))
    if may_be_built and len(rough):
        rows, cols = np.mgrid[: labels.shape[0], : labels.shape[1]]
        middles = (sum_by_region(cols) + 1j * sum_by_region(rows)) / areas_px
        fitted = fit_rectangles(labels, rough, middles[rough], expected_px[rough], cover, dates)
        if fitted.straightness.mean() >= PARAMS.min_straightness:
            is_better = fitted.scores > scores[rough] + PARAMS.own_bonus
            shapes[rough[is_better]], scores[rough[is_better]] = fitted.shapes_px[is_better], fitted.scores[is_better]
            is_thing[rough] = is_taught[rough] | (scores[rough] >= PARAMS.min_score)

    traced, numbers = trace_labels(labels * (is_thing & shapely.is_missing(shapes))[labels])
    shapes[numbers] = clean_outlines(traced)
    return shapes[is_thing], np.tanh(np.maximum(scores[is_thing], 0))


def _measure_depth(mask: Array) -> Array:
    """Each pixel's distance from the nearest one outside the mask."""
    return np.minimum(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), max(mask.shape))


def _support(labels: Array, dates: Sequence[Edges]) -> Array:
    """Of each label's outline, on the date that bears it out best."""
    return np.max([edges.support_regions(labels) for edges in dates], axis=0)

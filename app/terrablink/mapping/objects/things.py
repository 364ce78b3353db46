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
from terrablink.mapping.objects import rectangles
from terrablink.mapping.objects.edges import Edges, Walls
from terrablink.mapping.objects.records import count_alike, measure_radii
from terrablink.mapping.objects.squaring import clean_outlines
from terrablink.mapping.objects.watershed import split_mask

_DRAWS = 200
_RADIUS_STEPS = 8  # to a doubling


@dataclass(frozen=True)
class ThingParams:
    """Lengths are in radii of the group's typical thing, and areas in squares round a circle of that radius."""

    radius_weight: float = 1.5
    typical_quantile: float = 0.65
    """Patches are weighted by a power of their radius, so that neither many specks nor one hall set the typical one."""
    radius_growth: float = 1.2
    """A rough map has less of a thing than there is."""
    min_crowd: float = 2.0
    min_resolved_px: float = 5.5
    """The imagery shows no walls in things of a smaller radius, so they are told by the map alone."""
    min_unresolved_area: float = 0.15
    speck_px: int = 8
    """Among those, a smaller region is a speck. The second holds unless the typical thing is about as small."""
    min_half_width: float = 0.25
    min_half_width_px: float = 2.0
    """A thinner region is a sliver. A crisp one need only have the second."""
    crisp_support: float = 1.6
    min_crisp_px: int = 12
    """A patch with so much support along its outline, and so many pixels, is a thing whatever its size."""
    min_crisp_share: float = 0.2
    """Of a window's map. The few crisp patches of a rough one are such things as cars."""
    smoothing: float = 0.1
    height_smoothing: float = 0.2
    edge_depth: float = 0.5
    """The watershed's height is multiplied by exp(-edge_depth * gradient), so that things part along edges."""
    min_area: float = 0.3
    """A smaller rough region is a speck."""
    expected_area: float = 1.4
    """A smaller one is taken for a part of a thing of this size."""
    max_fitted_area: float = 4.0
    """A larger one keeps its shape."""
    min_straightness: float = 0.1
    """Of the walls round a window's rough regions, for those to be of built things."""
    rectangle_lead: float = 0.2
    """Such a region keeps its shape only if that scores so much more than its rectangle."""
    min_score: float = 0.55
    sure_area: float = 1.0
    """A rough region among built things needs the score of a rectangle, or else this area."""


PARAMS = ThingParams()


class Typical(NamedTuple):
    """What a group's map at one site says of its things."""

    radius_px: float
    """About that of the largest circle within a typical one."""
    may_be_built: bool
    is_crowded: bool
    """Whether it has several patches of about one size. If not, a patch is likelier one large thing than many."""

    @classmethod
    def measure(cls, patches_px: Array, *, may_be_built: bool) -> "Typical":
        """The radius is rounded, so that one more verdict seldom moves it."""
        filled = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(patches_px)))
        rough_px = measure_radii(filled)
        order = np.argsort(rough_px, kind="stable")
        weights = np.cumsum(rough_px[order] ** PARAMS.radius_weight)
        drawn = order[np.searchsorted(weights, (np.arange(_DRAWS) + 0.5) / _DRAWS * weights[-1])]
        sample, times_drawn = np.unique(drawn, return_counts=True)
        radii_px = shapely.length(shapely.maximum_inscribed_circle(filled[sample], tolerance=0.5))
        typical_px = PARAMS.radius_growth * np.quantile(np.repeat(radii_px, times_drawn), PARAMS.typical_quantile)
        radius_px = 2 ** (np.round(_RADIUS_STEPS * np.log2(max(typical_px, 1))) / _RADIUS_STEPS)
        return cls(float(radius_px), may_be_built, count_alike(shapely.area(filled)) >= PARAMS.min_crowd)

    @property
    def area_px(self) -> float:
        return 4 * self.radius_px**2

    @property
    def is_resolved(self) -> bool:
        return self.radius_px >= PARAMS.min_resolved_px

    @property
    def min_area_px(self) -> float:
        """Of a rough region."""
        if self.is_resolved:
            return PARAMS.min_area * self.area_px
        return max(PARAMS.min_unresolved_area * self.area_px, min(PARAMS.speck_px, self.area_px / 2))

    @property
    def min_patch_px(self) -> float:
        """A smaller patch is no thing, unless a spot is taught on it."""
        return min(PARAMS.min_crisp_px, self.min_area_px)


class Window(NamedTuple):
    """Some patches of one group and date, and the ground round them."""

    own: Array
    mapped: Array
    """Masks of the patches to be outlined, and of those with their neighbours."""
    taught: Array
    """A mask of the spots that are taught to be in the group. Each is surely on a thing."""
    dates: Sequence[Pixels]
    """The imagery before and after, or none if the things are too small for it to help."""


def find_things(window: Window, typical: Typical) -> tuple[Array, Array]:
    """Outlines in the window's pixels, which may overlap a little, and each one's confidence from 0 to 1."""
    edges = [Edges.measure(pixels, typical.radius_px) for pixels in window.dates]
    before, after = edges or [Edges.blank(window.mapped.shape)] * 2
    walls = Walls.find(before, after, window.mapped, typical.radius_px)
    depth = _measure_depth(window.mapped) - _measure_depth(~window.mapped)
    cover = np.clip(depth / np.float32(typical.radius_px), -1, 1)
    crisp = _mask_crisp(window.mapped, before, after)
    smoothed = (blur(cover, PARAMS.smoothing * typical.radius_px) > 0) | (window.taught & window.mapped)
    regions = _Regions(_split(np.where(dilate(crisp, 1), window.mapped, smoothed), walls.edges, typical))

    areas_px = regions.areas_px
    is_taught, is_crisp = regions.add_up(window.taught) > 0, 2 * regions.add_up(crisp) > areas_px
    is_large = areas_px >= np.where(is_crisp, typical.min_patch_px, typical.min_area_px)
    is_thing = is_taught | (is_large & (regions.add_up(_mask_wide(regions.labels > 0, crisp, typical)) > 0))
    is_thing &= 2 * regions.add_up(window.own) > regions.add_up(window.mapped)
    expected_px = np.where(is_crisp, areas_px, np.maximum(areas_px, PARAMS.expected_area * typical.area_px))
    support = np.maximum(before.support_regions(regions.labels), after.support_regions(regions.labels))
    scores = regions.add_up(cover) / expected_px + rectangles.PARAMS.wall_weight * support
    shapes = np.full(len(areas_px), None, object)

    rough = np.flatnonzero(is_thing & ~is_crisp & (areas_px <= PARAMS.max_fitted_area * typical.area_px))
    straightness = regions.add_up(abs(walls.turns))[rough].sum() / max(areas_px[rough].sum(), 1)
    if typical.may_be_built and len(rough) and straightness >= PARAMS.min_straightness:
        middles = regions.find_middles()[rough]
        fitted, fits = rectangles.fit_rectangles(regions.labels, rough, middles, expected_px[rough], cover, walls)
        is_better = fits > scores[rough] - PARAMS.rectangle_lead
        shapes[rough[is_better]], scores[rough[is_better]] = fitted[is_better], fits[is_better]
        is_sure = is_taught | (areas_px >= PARAMS.sure_area * typical.area_px)
        is_thing[rough] = is_sure[rough] | (scores[rough] >= PARAMS.min_score)

    keeps_shape = is_thing & shapely.is_missing(shapes)
    traced, numbers = trace_labels(regions.labels * keeps_shape[regions.labels])
    shapes[numbers] = clean_outlines(traced)
    return shapes[is_thing], np.tanh(np.maximum(scores[is_thing], 0))


class _Regions:
    """A label image. What it gives has a value for each label, and first one for the ground that has none."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self._rows, self._cols = np.nonzero(labels)
        self._numbers = labels[self._rows, self._cols]
        self.areas_px = np.maximum(np.bincount(self._numbers, minlength=1), 1)

    def add_up(self, plane: Array) -> Array:
        return np.bincount(self._numbers, plane[self._rows, self._cols], minlength=1)

    def find_middles(self) -> Array:
        """As column + 1j * row."""
        return (np.bincount(self._numbers, self._cols) + 1j * np.bincount(self._numbers, self._rows)) / self.areas_px


def _mask_crisp(mapped: Array, before: Edges, after: Edges) -> Array:
    _, patches = cv2.connectedComponents(mapped.view(np.uint8), connectivity=4)
    support = np.maximum(before.support_regions(patches), after.support_regions(patches))
    is_crisp = (support >= PARAMS.crisp_support) & (np.bincount(patches.ravel()) >= PARAMS.min_crisp_px)
    crisp = is_crisp[patches]
    return crisp & (crisp.sum() >= PARAMS.min_crisp_share * mapped.sum())


def _mask_wide(ground: Array, crisp: Array, typical: Typical) -> Array:
    """The pixels that lie too deep in the ground to be of a sliver."""
    least_px = min(typical.radius_px / 2, PARAMS.min_half_width_px)
    rough_px = max(PARAMS.min_half_width * typical.radius_px, least_px)
    return _measure_depth(ground) >= np.where(crisp, least_px, rough_px)


def _split(ground: Array, edges: Edges, typical: Typical) -> Array:
    sigma = PARAMS.height_smoothing * typical.radius_px
    gradient = np.sqrt(edges.energy) * typical.is_crowded
    height = blur(_measure_depth(ground), sigma) * np.exp(-PARAMS.edge_depth * blur(gradient, sigma))
    return split_mask(ground, height, gradient)


def _measure_depth(mask: Array) -> Array:
    """Each pixel's distance from the nearest one outside the mask."""
    return np.minimum(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), max(mask.shape))

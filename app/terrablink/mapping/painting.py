"""Areas that have a group, laid on boxes of pixels."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from terrablink.arrays import Array
from terrablink.budget import CACHES, Worth
from terrablink.cache import Cache
from terrablink.imagery.grid import Box
from terrablink.mapping.lessons import NO_GROUP, Area, Examples, Lessons

UNPAINTED = 255

_CACHE_BYTES = 16 << 20
_SMALL_FINDING_PX = 100  # smoothing would wear a smaller one away


class Areas:
    """Areas to paint, of which a box's can be found at once."""

    def __init__(self, areas: Sequence[Area]) -> None:
        self._areas = areas
        self._painted: Cache[Array] = CACHES.admit(Cache(_CACHE_BYTES), Worth.COSTLY)
        shapes = np.array([area.shape for area in areas], object)
        self._bounds, self._sizes_px = shapely.bounds(shapes).reshape(-1, 4), shapely.area(shapes)

    def _near(self, box: Box, least_px: float) -> list[Area]:
        left, top, right, bottom = self._bounds.T
        near = (left < box.right) & (right > box.left) & (top < box.bottom) & (bottom > box.top)
        return [self._areas[at] for at in np.flatnonzero(near & (self._sizes_px >= least_px)).tolist()]

    def painted(self, box: Box, side_px: int, least_px: float = 0.0) -> Array | None:
        """The group of each square of `side_px` in `box`, or `UNPAINTED`. None if no area is near."""
        if not self._areas or not (near := self._near(box.scaled(side_px), least_px)):
            return None
        return self._painted.get((box, side_px, least_px), partial(_rasterized, near, box, side_px))

    def group_at(self, row: int, col: int) -> int:
        """Or `UNPAINTED`."""
        near = reversed(self._near(Box(row, col, row + 1, col + 1), 0))
        return next((area.group for area in near if shapely.intersects_xy(area.shape, col + 0.5, row + 0.5)), UNPAINTED)


def _rasterized(areas: Sequence[Area], box: Box, side_px: int) -> Array:
    to_grid = Affine(side_px, 0, side_px * box.left, 0, side_px, side_px * box.top)
    return rasterize(areas, box.shape, fill=UNPAINTED, transform=to_grid, dtype="uint8")


@lru_cache(maxsize=2)
def outlines_of(examples: Examples, *, in_series: bool) -> Areas:
    """Small ones lie on large ones. In a series, the place of an ignored cue may have changed on other dates.

    They are kept, since a click leaves the labels as they were.
    """
    shown = [one for one in examples.all if not (in_series and one.peak.group == NO_GROUP)]
    sizes = shapely.area(np.array([one.outline for one in shown], object))
    return Areas([Area(shown[at].outline, shown[at].peak.group) for at in np.argsort(-sizes, kind="stable")])


def small_findings(lessons: Lessons) -> Areas:
    """Those within which no spot says otherwise."""
    small, tree = _small_findings(lessons.examples)
    spots = np.array(lessons.spots, int).reshape(-1, 3)
    spot, at = tree.query(shapely.points(spots[:, 1::-1] + 0.5), "intersects").tolist()
    overruled = frozenset(one for one, group in zip(at, spots[spot, 2], strict=True) if small[one].group != group)
    return _areas_but(lessons.examples, overruled)


@lru_cache(maxsize=2)
def _small_findings(examples: Examples) -> tuple[list[Area], shapely.STRtree]:
    findings = (one for one in examples.all if one.peak.group != NO_GROUP)
    small = [Area(one.outline, one.peak.group) for one in findings if one.outline.area <= _SMALL_FINDING_PX]
    return small, shapely.STRtree([area.shape for area in small])


@lru_cache(maxsize=2)
def _areas_but(examples: Examples, overruled: frozenset[int]) -> Areas:
    return Areas([area for at, area in enumerate(_small_findings(examples)[0]) if at not in overruled])

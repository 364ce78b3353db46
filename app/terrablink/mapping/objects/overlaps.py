"""How much of one another many outlines cover."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.area.patches import TracedPatch
from terrablink.mapping.objects.records import Segment, TracedObject, list_shapes
from terrablink.mapping.training_samples import EpisodeMatcher


class Overlaps(NamedTuple):
    """The pairs of a shape and another that meet, by their positions."""

    shapes: Array
    others: Array
    at: Array
    other_at: Array
    area_px: Array

    @classmethod
    def find(cls, shapes: Array, others: Array, reach_px: Array | float = 0.0) -> "Overlaps":
        """Pairs that are no further apart than `reach_px` meet too, in no area."""
        at, other_at = shapely.STRtree(others).query(shapes, "dwithin", distance=reach_px)
        touch, area_px = shapely.intersects(shapes[at], others[other_at]), np.zeros(len(at))
        area_px[touch] = shapely.area(shapely.intersection(shapes[at[touch]], others[other_at[touch]]))
        return cls(shapes, others, at, other_at, area_px)

    def select(self, pairs: Array) -> "Overlaps":
        return self._replace(at=self.at[pairs], other_at=self.other_at[pairs], area_px=self.area_px[pairs])

    def measure_cover(self) -> Array:
        """The share of each shape that the others cover."""
        covered_px = np.bincount(self.at, self.area_px, len(self.shapes))
        return np.asarray(np.minimum(covered_px / shapely.area(self.shapes), 1))

    def measure_agreement(self) -> Array:
        """Each shape's best intersection over union with another."""
        united_px = shapely.area(self.shapes[self.at]) + shapely.area(self.others[self.other_at]) - self.area_px
        best = np.zeros(len(self.shapes))
        np.maximum.at(best, self.at, self.area_px / united_px)
        return best

    def find_closest(self) -> Array:
        """For each shape, the other that covers most of it, or else the nearest. It is -1 if it meets none."""
        is_apart, gaps_px = self.measure_cover()[self.at] == 0, np.zeros(len(self.at))
        gaps_px[is_apart] = shapely.distance(self.shapes[self.at[is_apart]], self.others[self.other_at[is_apart]])
        closest_first = np.lexsort((self.other_at, gaps_px, -self.area_px))
        at, firsts = np.unique(self.at[closest_first], return_index=True)
        closest = np.full(len(self.shapes), -1)
        closest[at] = self.other_at[closest_first[firsts]]
        return closest


class DatedShapes(NamedTuple):
    """Objects, patches or segments, as columns."""

    shapes: Array
    groups: Array
    first: Array
    last: Array

    @classmethod
    def of(cls, things: Sequence[TracedObject | TracedPatch | Segment]) -> "DatedShapes":
        numbers = np.array([(one.group, one.first, one.last) for one in things], int).reshape(-1, 3)
        return cls(list_shapes(things), *numbers.T)

    def take(self, positions: Array) -> "DatedShapes":
        return DatedShapes(*(column[positions] for column in self))

    def find_concurrent(self, others: "DatedShapes") -> Overlaps:
        """The overlaps with those of any group that some date shows too."""
        pairs = Overlaps.find(self.shapes, others.shapes)
        return pairs.select(self.take(pairs.at).mask_concurrent(others.take(pairs.other_at)))

    def mask_concurrent(self, others: "DatedShapes") -> Array:
        return np.asarray((self.first <= others.last) & (others.first <= self.last))

    def find_same_change(self, others: "DatedShapes", matcher: EpisodeMatcher, reach_px: Array | float = 0) -> Overlaps:
        """The overlaps with those of the same group that began at about the same time."""
        pairs = Overlaps.find(self.shapes, others.shapes, reach_px)
        own, other = self.take(pairs.at), others.take(pairs.other_at)
        onsets = np.array([matcher.widen(date, date) for date in range(self.first.max(initial=0) + 1)])
        earliest, latest = onsets[own.first].T
        return pairs.select((own.groups == other.groups) & (earliest <= other.first) & (other.first <= latest))

    def suppress_overlaps(self, merit: Array, among: Array, max_share: float) -> Array:
        """The positions, best first, of those in a mask that overlap no better one by over a share of the smaller."""
        tree, areas_px = shapely.STRtree(self.shapes), shapely.area(self.shapes)
        is_open, kept = among.copy(), []
        for at in np.argsort(-merit, kind="stable"):
            if is_open[at]:
                kept.append(at)
                rivals = tree.query(self.shapes[at])
                rivals = rivals[is_open[rivals] & self.take(at).mask_concurrent(self.take(rivals))]
                shared_px = shapely.area(shapely.intersection(self.shapes[at], self.shapes[rivals]))
                is_open[rivals] = shared_px <= max_share * np.minimum(areas_px[at], areas_px[rivals])
        return np.array(kept, int)

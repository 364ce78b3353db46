"""A segmenting model's outlines, as objects beside a map that may have changed since. No model is needed here.

A segment stays while the map and the analyst bear it out. The ground that the model has examined gives no plain
objects but those that it kept, and ground that was mapped later has plain objects of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.area.patches import TracedPatch
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.objects.findings import Statements, settle_overlaps
from terrablink.mapping.objects.overlaps import DatedShapes
from terrablink.mapping.objects.records import Segment, Segmentation, TracedObject
from terrablink.mapping.training_samples import ANY_DATE, EpisodeMatcher, TrainingSamples


@dataclass(frozen=True)
class SegmentParams:
    """A side is that of a square with an outline's area."""

    reach: float = 1.5
    """How far from its group's map a segment may lie, in sides."""
    on_the_map: float = 0.25
    faded: float = 0.25
    """A segment that had the first share of its ground mapped goes when less than the second share of that is left."""
    edge: float = 0.1
    """A spot of something else that is so near its edge, in sides, says only that the edge is a little off."""
    same_ground: float = 0.5


PARAMS = SegmentParams()


def measure_sides(shapes: Array) -> Array:
    return np.asarray(np.sqrt(shapely.area(shapes)))


def apply_segments(
    objects: Sequence[TracedObject], patches: Sequence[TracedPatch], segments: Segmentation, class_map: ClassMap
) -> list[TracedObject]:
    """A site's counted objects, with the segments in place of plain ones. `patches` are the same groups' map."""
    training, matcher = class_map.training, EpisodeMatcher(class_map.times)
    findings, plain = [one for one in objects if one.confirmed], [one for one in objects if not one.confirmed]
    borne_out = _select_borne_out(segments, DatedShapes.of([*objects, *patches]), training, matcher)
    segmented = []
    for group in np.intersect1d([one.group for one in borne_out], training.taught_groups).tolist():
        statements = Statements(training, group, [one for one in findings if one.group == group], matcher)
        segmented += statements.trim([one for one in borne_out if one.group == group])
    shapes = DatedShapes.of(plain)
    is_new, is_kept = ~mask_within(shapes, segments.examined, matcher), mask_within(shapes, segments.kept, matcher)
    is_taught = np.isin(np.arange(len(plain)), _find_unexplained_spots(shapes, DatedShapes.of(segmented), training))
    staying = [plain[at] for at in np.flatnonzero(is_new | is_kept | is_taught)]
    return [*findings, *settle_overlaps(staying, preferred=segmented)]


def mask_within(shapes: DatedShapes, ground: Sequence[Segment], matcher: EpisodeMatcher) -> Array:
    """Those that lie mostly on some ground of their own change."""
    return np.asarray(shapes.find_same_change(DatedShapes.of(ground), matcher).measure_cover() > PARAMS.same_ground)


def _select_borne_out(
    segments: Segmentation, mapped: DatedShapes, training: TrainingSamples, matcher: EpisodeMatcher
) -> list[TracedObject]:
    """Each lasts as long as the closest mapped ground of its change, and is as sure as it is mapped."""
    shapes = DatedShapes.of(segments.outlined)
    near = shapes.find_same_change(mapped, matcher, PARAMS.reach * measure_sides(shapes.shapes))
    share_then = shapes.find_same_change(DatedShapes.of(segments.examined), matcher).measure_cover()
    share_now, closest = near.measure_cover(), near.find_closest()
    has_faded = (share_then >= PARAMS.on_the_map) & (share_now < PARAMS.faded * share_then)
    holding = np.flatnonzero((closest >= 0) & ~has_faded)
    dated = shapes.take(holding)._replace(last=np.maximum(mapped.last[closest[holding]], shapes.first[holding]))
    _, is_denied = mask_taught(dated, training)
    columns = (column[~is_denied].tolist() for column in (*dated, share_now[holding]))
    return [
        TracedObject(group, first, last, shape_px, 0.0, "segmented", confidence=share)
        for shape_px, group, first, last, share in zip(*columns, strict=True)
    ]


# Taught spots


def _find_spots(shapes: DatedShapes, training: TrainingSamples) -> tuple[Array, Array, Array]:
    """For each spot that is about a shape: the shape's position, the spot's, and whether their groups agree.

    Another grade of the same things agrees. A spot of something else counts only well within the shape's edge.
    """
    rows, cols, groups, on, until, _ = training.spot_table.T
    points = np.asarray(shapely.points(cols + 0.5, rows + 0.5))
    at, spot = shapely.STRtree(points).query(shapes.shapes, "intersects")
    holders = shapes.take(at)
    agrees = groups[spot] == holders.groups
    for family in training.families:
        agrees |= np.isin(groups[spot], family) & np.isin(holders.groups, family)
    is_shown = (on[spot] == ANY_DATE) | ((holders.first - 1 <= on[spot]) & (on[spot] <= holders.last))
    depths_px = shapely.distance(shapely.boundary(holders.shapes), points[spot])
    is_deep = depths_px > PARAMS.edge * measure_sides(holders.shapes)
    counts = is_shown & (holders.first <= until[spot]) & (agrees | is_deep)
    return at[counts], spot[counts], agrees[counts]


def mask_taught(shapes: DatedShapes, training: TrainingSamples) -> tuple[Array, Array]:
    """Which were last taught to be in their own group, and which to be something else."""
    at, spot, agrees = _find_spots(shapes, training)
    last_denied, last_agreed = last_spots = np.full((2, len(shapes.shapes)), -1)
    np.maximum.at(last_spots, (agrees.astype(int), at), spot)
    return last_agreed > last_denied, last_denied > last_agreed


def _find_unexplained_spots(plain: DatedShapes, segmented: DatedShapes, training: TrainingSamples) -> Array:
    """The positions of the plain objects that hold a spot of their group which no segment holds."""
    at, spot, agrees = _find_spots(plain, training)
    _, explained, _ = _find_spots(segmented, training)
    return np.asarray(at[agrees & ~np.isin(spot, explained)])

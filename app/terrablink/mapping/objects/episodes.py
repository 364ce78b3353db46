"""Objects in time. A series dates each pixel by itself, so that one thing is traced as several patches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import shapely
from scipy.cluster.hierarchy import DisjointSet

from terrablink.mapping.area.patches import TracedPatch
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import Runs
from terrablink.mapping.objects.overlaps import DatedShapes
from terrablink.mapping.objects.records import TracedObject, list_shapes
from terrablink.mapping.periods import find_last_clear_before
from terrablink.mapping.training_samples import EpisodeMatcher
from terrablink.progress import silent

_STRAY_SHARE = 0.15  # a patch under this share of one that it touches is only a misdated part of that


def are_concurrent(one: TracedPatch | TracedObject, other: TracedPatch | TracedObject) -> bool:
    """Whether some date shows both."""
    return max(one.first, other.first) <= min(one.last, other.last)


def join_dates(patches: Sequence[TracedPatch], matcher: EpisodeMatcher) -> list[TracedPatch]:
    """Join the patches that touch and began at about one time. The whole has the group and dates of its largest part.

    What came, went and came again stays apart, since a date lies between the two.
    """
    if len({(patch.group, patch.first, patch.last) for patch in patches}) < 2:
        return list(patches)
    patches = sorted(patches, key=lambda patch: -patch.shape_px.area)
    shapes, widen = list_shapes(patches), cache(matcher.widen)
    areas_px = shapely.area(shapes).tolist()
    wholes, largest = DisjointSet(range(len(patches))), list(range(len(patches)))
    touching = shapely.STRtree(shapes).query(shapes, "intersects")
    for one, other in sorted(touching[:, touching[0] < touching[1]].T.tolist()):
        larger, smaller = sorted([largest[wholes[one]], largest[wholes[other]]])
        main, part = patches[larger], patches[smaller]
        earliest, latest = widen(main.first, main.first)
        is_near = earliest <= part.first <= latest or areas_px[smaller] < _STRAY_SHARE * areas_px[larger]
        if is_near and max(main.first, part.first) <= min(main.last, part.last) + 1:
            wholes.merge(one, other)
            largest[wholes[one]] = larger

    joined = []
    for members in sorted(map(sorted, wholes.subsets())):
        shape_px = shapely.simplify(shapely.union_all(shapes[members]), 0) if len(members) > 1 else shapes[members[0]]
        joined.append(
            patches[members[0]]._replace(shape_px=shape_px, area_m2=sum(patches[at].area_m2 for at in members))
        )
    return joined


def date_objects(
    objects: Sequence[TracedObject], onsets: Sequence[tuple[int, int]], patches: Sequence[TracedPatch]
) -> list[TracedObject]:
    """Give one group's objects the dates that most of their mapped ground has.

    `onsets` has the earliest and latest dates on which each may have begun. One with no such ground keeps its own.
    """
    votes: dict[int, dict[tuple[int, int], float]] = defaultdict(lambda: defaultdict(float))
    for at, patch, area_px in _find_mapped_ground(objects, patches):
        earliest, latest = onsets[at]
        if earliest <= patch.first <= latest:
            votes[at][patch.first, patch.last] += area_px
    dated = list(objects)
    for at, by_dates in votes.items():
        first, last = max(sorted(by_dates), key=by_dates.__getitem__)
        dated[at] = objects[at]._replace(first=first, last=last)
    return dated


def grade_objects(objects: Sequence[TracedObject], patches: Sequence[TracedPatch]) -> list[TracedObject]:
    """Put each in the group that most of its mapped ground is in. One with no such ground stays in its own."""
    votes: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for at, patch, area_px in _find_mapped_ground(objects, patches):
        votes[at][patch.group] += area_px
    groups = {at: max(sorted(by_group), key=by_group.__getitem__) for at, by_group in votes.items()}
    return [one._replace(group=groups.get(at, one.group)) for at, one in enumerate(objects)]


def _find_mapped_ground(
    objects: Sequence[TracedObject], patches: Sequence[TracedPatch]
) -> Iterator[tuple[int, TracedPatch, float]]:
    """The position of an object, a patch that it overlaps on some date, and the area that they share."""
    pairs = DatedShapes.of(objects).find_concurrent(DatedShapes.of(patches))
    for at, patch_number, area_px in zip(pairs.at.tolist(), pairs.other_at, pairs.area_px, strict=True):
        if area_px:
            yield at, patches[patch_number], area_px


def find_befores(objects: Sequence[TracedObject], class_map: ClassMap) -> list[TracedObject]:
    """Fill in `before`, since the date just before an object's first may show only cloud."""
    if len(class_map.times) == 2 or not objects:
        return list(objects)
    middles = shapely.point_on_surface(list_shapes(objects))
    cols, rows = shapely.get_coordinates(middles).astype(int).T
    firsts, befores = np.array([one.first for one in objects]), np.zeros(len(objects), int)

    def look_up(runs: Runs) -> None:
        box = runs.box
        at = np.flatnonzero((box.top <= rows) & (rows < box.bottom) & (box.left <= cols) & (cols < box.right))
        pixels = (rows[at] - box.top) * box.shape[1] + cols[at] - box.left
        clear_dates = runs.tile.clear_dates[:, np.searchsorted(np.cumsum(runs.lengths), pixels, "right")]
        befores[at] = find_last_clear_before(clear_dates, firsts[at])

    list(class_map.map_runs(look_up, silent, "Dating", near=shapely.multipoints(middles)))
    return [one._replace(before=before) for one, before in zip(objects, befores.tolist(), strict=True)]

"""A site's objects: the analyst's findings as they are, and what the map proposes beside them."""

from collections.abc import Collection

import numpy as np
import shapely

from terrablink.change.series.dating import STILL
from terrablink.mapping.area.patches import trace_patches
from terrablink.mapping.area.shared_ground import SharedGround
from terrablink.mapping.objects.records import TracedObject
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent


def trace_objects(
    ground: SharedGround, groups: Collection[int], period: Period, progress: Progress = silent
) -> list[TracedObject]:
    """Those that began in the period, without the ones that belong to a neighbouring site."""
    class_map, areas = ground.source.class_map, ground.source.areas
    assert class_map
    found = []
    for cue in class_map.training.cues.all:
        if cue.group in groups and cue.id and period.holds(np.array(cue.dates[0])):
            last = STILL if cue.lasted else cue.dates[1]
            area_m2 = areas.of_shape(cue.outline)
            found.append(TracedObject(cue.group, cue.dates[0], last, cue.outline, area_m2, cue.origin, cue.id))
    for group, shape_px in ground.source.segments.all:
        if group in groups:
            found.append(TracedObject(group, 1, STILL, shape_px, areas.of_shape(shape_px), "segmented"))
    findings = shapely.STRtree([one.shape_px for one in found])
    for patch in trace_patches(ground, groups, period, progress):
        if not len(findings.query(patch.shape_px, "intersects")):
            found.append(TracedObject(*patch, origin="proposed"))
    return found

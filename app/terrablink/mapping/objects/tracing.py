"""A site's objects: the analyst's findings as they are, and what the map proposes beside them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.change.series.dating import STILL
from terrablink.mapping.area.patches import trace_patches
from terrablink.mapping.area.shared_ground import SharedGround
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent


class TracedObject(NamedTuple):
    """One thing of a group, with the numbers of the first and last dates that show it. The last may be `STILL`."""

    group: int
    first: int
    last: int
    shape_px: shapely.Polygon | shapely.MultiPolygon
    area_m2: float
    origin: str
    """A finding has that of its cue. Otherwise it is "proposed" by the map, "segmented" by a model, or "forced"."""
    cue_id: str = ""
    """Of a finding."""

    @property
    def confirmed(self) -> bool:
        return bool(self.cue_id) or self.origin == "forced"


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
    findings = shapely.STRtree([one.shape_px for one in found])
    for patch in trace_patches(ground, groups, period, progress):
        if not len(findings.query(patch.shape_px, "intersects")):
            found.append(TracedObject(*patch, origin="proposed"))
    return found

"""Findings with the outlines and areas that the map gives them, so that one thing has one area."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from terrablink.export.listing import CueRecord
from terrablink.imagery import vectors
from terrablink.project import Days, Maps, Patch, Project

MAX_LISTED = 300

_TOUCHING_PX = 0.01


def as_mapped(project: Project, maps: Maps, findings: Sequence[CueRecord], period: Days | None) -> list[CueRecord]:
    """Each of those that are listed gets the patches of its group and its dates that it overlaps.

    One that has been taught away keeps its outline, and has no area.
    """
    listed, grid = findings[:MAX_LISTED], maps.survey.grid
    if not listed:
        return []
    patches = maps.patches({entry.fields.group for entry in listed}, period=period)
    outlines = vectors.to_pixels(np.array([entry.outline for entry in listed], object), grid.crs, grid)
    tree, index_of = shapely.STRtree([patch.shape_px for patch in patches]), maps.survey.index_of
    dates = [cue.first_dates(index_of) for cue in project.stored_cues(entry.fields.id for entry in listed)]
    own: dict[int, list[Patch]] = defaultdict(list)
    for at, other in tree.query(shapely.buffer(outlines, -_TOUCHING_PX), "intersects").T.tolist():
        patch, (earliest, latest) = patches[other], dates[at]
        if patch.group == listed[at].fields.group and earliest <= index_of[patch.first_acquisition] <= latest:
            own[at].append(patch)
    return [_with_patches(entry, own[at], maps) for at, entry in enumerate(listed)] + list(findings[MAX_LISTED:])


def _with_patches(entry: CueRecord, patches: Sequence[Patch], maps: Maps) -> CueRecord:
    area_m2 = sum(patch.area_m2 or 0 for patch in patches) if maps.areas.known else None
    fields = replace(entry.fields, area_m2=area_m2, area_px=sum(patch.area_px for patch in patches))
    outline = vectors.to_map(shapely.union_all([patch.shape_px for patch in patches]), maps.survey.grid)
    return replace(entry, fields=fields, outline=outline if patches else entry.outline)

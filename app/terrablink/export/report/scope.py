"""The groups, dates and findings that a report is about."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import shapely

from terrablink.errors import Error
from terrablink.export.cue_records import CueRecord, list_records
from terrablink.export.report import Wishes, choose_groups
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.raster.datasets import DatasetPool
from terrablink.project import Days, Group, Patch, Project, SiteMaps, find_acquisitions_within

MAX_LISTED = 300
"""Of the findings in a report's table."""

_TOUCHING_PX = 0.01  # outlines that only share an edge do not overlap


@dataclass(frozen=True)
class Scope:
    """A report's options, resolved against its project."""

    groups: list[Group]
    period: Days | None
    """None if it leaves out no date."""
    firsts: dict[int, Acquisition]
    """The acquisitions in which a reported change may be first present, by their index in the survey."""
    acquisitions: tuple[Acquisition, ...]
    """Those, and the one before them."""
    findings: list[CueRecord]
    """With the outlines and areas that the map gives them, if there is one."""
    has_imagery: bool
    maps: SiteMaps | None
    """None without the imagery, or with nothing to map."""

    @classmethod
    def of(cls, project: Project, wishes: Wishes) -> "Scope":
        acquisitions = project.site().survey.acquisitions
        groups = choose_groups(project, wishes.groups)
        firsts = {at: acquisitions[at] for at in find_acquisitions_within(acquisitions, wishes.period)}
        period = wishes.period if len(firsts) < len(acquisitions) - 1 else None
        names = {group.name for group in groups}
        acquisition_ids = {acquisition.id for acquisition in firsts.values()}
        findings = [record for record in list_records(project, findings_only=True) if record.fields.group in names]
        if period:
            findings = [record for record in findings if project.cue(record.fields.id).after_frame in acquisition_ids]
        has_imagery = not project.missing_imagery() and _are_servers_reachable(acquisitions)
        maps = project.maps().at() if has_imagery and groups else None
        if maps:
            maps.require_unchanged()
            findings = _match_to_map(project, maps, findings, period)
        compared = acquisitions[min(firsts) - 1 : max(firsts) + 1]
        return cls(groups, period, firsts, compared, findings, has_imagery, maps)

    @property
    def names(self) -> list[str]:
        return [group.name for group in self.groups]

    @property
    def dated(self) -> bool:
        return all(acquisition.when for acquisition in self.acquisitions)


def format_day(acquisition: Acquisition) -> str:
    """As "1 June 2023". An image without a date goes by its name."""
    return f"{acquisition.when.day} {acquisition.when:%B %Y}" if acquisition.when else acquisition.title


def _are_servers_reachable(acquisitions: Sequence[Acquisition]) -> bool:
    """An expired token must not keep the findings from being reported."""
    addresses = (next(acquisition.addresses()) for acquisition in acquisitions)
    try:
        with closing(DatasetPool()) as datasets:
            for address in (one for one in addresses if one.remote):
                with datasets.open(address):
                    pass
    except Error:
        return False
    return True


def _match_to_map(
    project: Project, maps: SiteMaps, findings: Sequence[CueRecord], period: Days | None
) -> list[CueRecord]:
    """Give each listed finding the outline and area of the map's patches of its group and dates that it overlaps.

    So a change has one area throughout the report. A finding that the map lacks keeps its outline, and has no area.
    """
    listed, grid = findings[:MAX_LISTED], maps.survey.grid
    if not listed:
        return []
    patches = project.maps().trace_patches({record.fields.group for record in listed}, period=period)
    outlines = vectors.to_pixels(np.array([record.outline for record in listed], object), grid.crs, grid)
    tree, index_of = shapely.STRtree([patch.shape_px for patch in patches]), maps.survey.index_of
    dates = [cue.first_dates(index_of) for cue in project.stored_cues(record.fields.id for record in listed)]
    own: dict[int, list[Patch]] = defaultdict(list)
    for at, other in tree.query(shapely.buffer(outlines, -_TOUCHING_PX), "intersects").T.tolist():
        patch, (earliest, latest) = patches[other], dates[at]
        if patch.group == listed[at].fields.group and earliest <= index_of[patch.first_acquisition] <= latest:
            own[at].append(patch)
    return [_replace_by_patches(record, own[at], maps) for at, record in enumerate(listed)] + list(
        findings[MAX_LISTED:]
    )


def _replace_by_patches(record: CueRecord, patches: Sequence[Patch], maps: SiteMaps) -> CueRecord:
    area_m2 = sum(patch.area_m2 or 0 for patch in patches) if maps.areas.known else None
    fields = replace(record.fields, area_m2=area_m2, area_px=sum(patch.area_px for patch in patches))
    outline = vectors.to_map(shapely.union_all([patch.shape_px for patch in patches]), maps.survey.grid)
    return replace(record, fields=fields, outline=outline if patches else record.outline)

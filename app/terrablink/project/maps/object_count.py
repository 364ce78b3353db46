"""Gathering the objects of all sites, to list them or to count them. Both give the same objects."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.mapping.area.shared_ground import Periods, SharedGround
from terrablink.mapping.area.totals import OUTSIDE
from terrablink.mapping.objects.census import Census, Verdict
from terrablink.mapping.objects.records import TracedObject, list_shapes
from terrablink.mapping.objects.seams import merge_sites
from terrablink.mapping.objects.tracing import judge_groups, trace_objects
from terrablink.progress import Progress
from terrablink.project.maps.mosaic import Mosaic

ObjectsBySite = Mapping[str, Sequence[TracedObject]]

_NUDGE_PX = np.array([1e-6, 2e-6])  # takes a middle off the border between two zones


class SiteObjects:
    """Some groups' objects, as one site after another is added."""

    def __init__(self, mosaic: Mosaic, groups: Sequence[int], periods: Periods) -> None:
        self._mosaic, self._groups, self._periods = mosaic, groups, periods
        self._verdicts: dict[str, dict[int, Verdict]] = {}
        self._traced: dict[str, dict[int, list[TracedObject]]] = defaultdict(dict)

    def judge(self, ground: SharedGround, progress: Progress, census: Census | None = None) -> list[int]:
        """Give the groups that are counted at the site."""
        self._verdicts[ground.source.site] = judge_groups(ground, progress, census)
        return self._list_counted_at(ground.source.site)

    def _list_counted_at(self, site: str) -> list[int]:
        return [group for group, verdict in self._verdicts[site].items() if verdict.counted and group in self._groups]

    def trace(self, ground: SharedGround, groups: Collection[int], progress: Progress) -> None:
        """At a site that has been judged."""
        site, class_map = ground.source.site, ground.source.class_map
        assert class_map
        found = trace_objects(ground, groups, class_map.all_dates, progress)
        self._traced[site] |= {group: [one for one in found if one.group == group] for group in groups}

    def forget(self, site: str) -> None:
        """One that failed part of the way."""
        self._verdicts.pop(site, None)

    def list_counted(self) -> list[int]:
        """The groups that are counted at the sites which have most of their ground."""

        def is_counted(group: int) -> bool:
            verdicts = [of_site[group] for of_site in self._verdicts.values() if group in of_site]
            return bool(verdicts) and sum((one.area_px + 1) * (1 if one.counted else -1) for one in verdicts) > 0

        return list(filter(is_counted, self._groups))

    def list_untraced(self, groups: Collection[int]) -> dict[str, list[int]]:
        """By site, those of some groups that it has, and that have not been traced there."""
        untraced = {
            site: [group for group in groups if group in verdicts and group not in self._traced[site]]
            for site, verdicts in self._verdicts.items()
        }
        return {site: missing for site, missing in untraced.items() if missing}

    def finish(self) -> dict[str, list[TracedObject]]:
        """Those that began in the period, each at one site only."""
        mosaic, periods = self._mosaic, self._periods
        traced = {site: [one for found in self._traced[site].values() for one in found] for site in self._verdicts}
        counted = {site: self._list_counted_at(site) for site in self._verdicts}
        merged = merge_sites(traced, counted, mosaic.surveys, mosaic.areas, mosaic.neighbours)
        return {site: select_objects(merged, {site: periods[site]})[site] for site in merged}


def select_objects(by_site: ObjectsBySite, periods: Periods) -> dict[str, list[TracedObject]]:
    """Those that began in a period, at the sites that it has."""
    return {
        site: [one for one in by_site.get(site, ()) if period.start <= one.first <= period.end]
        for site, period in periods.items()
    }


def count_objects(by_site: ObjectsBySite, groups: Sequence[int]) -> Array:
    """(groups, 2): how many each has, and how many of those are confirmed."""
    counts, row_of = np.zeros((len(groups), 2), int), {group: row for row, group in enumerate(groups)}
    for objects in by_site.values():
        for one in objects:
            counts[row_of[one.group]] += 1, one.confirmed
    return counts


def count_by_zone(
    by_site: ObjectsBySite, groups: Sequence[int], zones_px: Mapping[str, Mapping[int, shapely.Geometry]], zones: int
) -> Array:
    """(zones + 1, groups, 2), with the objects outside all zones last. An object is in the zones of its middle."""
    counts = np.zeros((zones + 1, len(groups), 2), int)
    for site, objects in by_site.items():
        middles = shapely.points(shapely.get_coordinates(shapely.centroid(list_shapes(objects))) + _NUDGE_PX)
        tree, outside = shapely.STRtree(middles), set(range(len(objects)))
        for zone, shape_px in zones_px.get(site, {}).items():
            inside = tree.query(shape_px, "contains").tolist()
            counts[zone] += count_objects({site: [objects[at] for at in inside]}, groups)
            outside -= set(inside)
        counts[OUTSIDE] += count_objects({site: [objects[at] for at in outside]}, groups)
    return counts

"""Listing once the objects that several sites show, and joining those that a site's edge cuts."""

from collections.abc import Container, Mapping, Sequence

import shapely
from scipy.cluster.hierarchy import DisjointSet

from terrablink.imagery.acquisitions import Survey
from terrablink.mapping.area.neighbours import Neighbours, rank_grid
from terrablink.mapping.area.patches import find_touching, move_patches
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.objects.records import TracedObject, sort_objects
from terrablink.mapping.objects.squaring import clean_outline
from terrablink.mapping.periods import Calendar

_SAME_THING = 0.3  # of the smaller of two outlines. Two sites' images may lie a little apart.
_EDGE_PX = 1.5

_Key = tuple[str, int]
"""A site, and a position among its objects."""


def merge_sites(
    by_site: Mapping[str, Sequence[TracedObject]],
    counted: Mapping[str, Container[int]],
    surveys: Mapping[str, Survey],
    areas: Mapping[str, PixelAreas],
    neighbours: Neighbours,
) -> dict[str, list[TracedObject]]:
    """A thing stays at the site where it is confirmed, or else is whole, or else was seen first, or else is largest.

    If it is whole at none, its parts are joined. `counted` has the groups that are counted at each site.
    """
    merger = _Merger(by_site, counted, surveys, areas)
    for site in by_site:
        for other in neighbours.find_near(site):
            if other in by_site and site < other:
                merger.pair_up(site, other)
    return merger.finish()


class _Merger:
    def __init__(
        self,
        by_site: Mapping[str, Sequence[TracedObject]],
        counted: Mapping[str, Container[int]],
        surveys: Mapping[str, Survey],
        areas: Mapping[str, PixelAreas],
    ) -> None:
        self._by_site, self._counted, self._surveys, self._areas = by_site, counted, surveys, areas
        self._calendars = {site: Calendar.of(surveys[site].acquisitions) for site in by_site}
        self._pairs: list[tuple[float, _Key, _Key]] = []

    def _get(self, key: _Key) -> TracedObject:
        return self._by_site[key[0]][key[1]]

    def _move(self, key: _Key, site: str) -> shapely.Geometry:
        return move_patches([self._get(key)], self._surveys[key[0]].grid, self._surveys[site].grid)[0]

    def _is_extent(self, key: _Key) -> bool:
        return self._get(key).group not in self._counted[key[0]]

    def _may_go_on(self, key: _Key) -> bool:
        inner = shapely.box(*self._surveys[key[0]].grid.box.bounds).buffer(-_EDGE_PX)
        return self._is_extent(key) or not inner.covers(self._get(key).shape_px)

    def _find_times(self, key: _Key) -> tuple[float, float, float]:
        """When it was last absent, and first and last seen."""
        one, (earliest, latest) = self._get(key), self._calendars[key[0]]
        return earliest[one.first - 1], latest[one.first], latest[min(one.last, len(latest) - 1)]

    def pair_up(self, site: str, other: str) -> None:
        """Find the objects of two sites that are of one thing."""
        by_site, surveys = self._by_site, self._surveys
        for at, other_at in find_touching(by_site[site], surveys[site].grid, by_site[other], surveys[other].grid):
            keys = (site, at), (other, other_at)
            one, twin = map(self._get, keys)
            absent, _, last = zip(*map(self._find_times, keys), strict=True)
            if one.group != twin.group or max(absent) >= min(last):
                continue
            moved = self._move(keys[1], site)
            share = (one.shape_px & moved).area / max(min(one.shape_px.area, moved.area), 1e-9)
            is_cut = all(map(self._may_go_on, keys)) and not (one.confirmed and twin.confirmed)
            if share >= _SAME_THING or (is_cut and not (self._is_extent(keys[0]) and one.confirmed != twin.confirmed)):
                self._pairs.append((-share, *keys))

    def _rank(self, key: _Key) -> tuple[object, ...]:
        one, (_, first, _) = self._get(key), self._find_times(key)
        is_cut = self._may_go_on(key)
        grid = self._surveys[key[0]].grid
        return not one.confirmed, is_cut, first, -one.area_m2 if is_cut else 0, rank_grid(grid), key

    def finish(self) -> dict[str, list[TracedObject]]:
        """A site's counted things were told apart there, so no two of them become one. Nor do two of its findings."""
        things: DisjointSet = DisjointSet(key for _, *keys in self._pairs for key in keys)

        def list_distinct(key: _Key) -> set[str]:
            return {one[0] for one in things.subset(key) if self._get(one).confirmed or not self._is_extent(one)}

        for _, key, other in sorted(self._pairs):
            if not list_distinct(key) & list_distinct(other):
                things.merge(key, other)
        merged = {
            site: [one for at, one in enumerate(objects) if (site, at) not in things]
            for site, objects in self._by_site.items()
        }
        for keys in things.subsets():
            best, *others = sorted(keys, key=self._rank)
            merged[best[0]].append(self._join(best, others))
        return {site: sort_objects(objects) for site, objects in merged.items()}

    def _join(self, key: _Key, others: Sequence[_Key]) -> TracedObject:
        best, site = self._get(key), key[0]
        if best.confirmed or not others or not self._may_go_on(key):
            return best
        whole = shapely.union_all([best.shape_px, *(self._move(other, site) for other in others)])
        if not self._is_extent(key):
            whole = clean_outline(whole.buffer(_EDGE_PX, join_style="mitre").buffer(-_EDGE_PX, join_style="mitre"))
        return best._replace(shape_px=shapely.simplify(whole, 0), area_m2=self._areas[site].of_shape(whole))

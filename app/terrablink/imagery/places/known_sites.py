"""Telling which of a project's sites some new imagery belongs to."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Grid
from terrablink.imagery.places.grouping import PARAMS, SceneGroup, measure_seam, share_passes, share_smaller
from terrablink.imagery.places.scenes import SceneHeader
from terrablink.imagery.sites import fold_name


def list_grids(survey: Survey) -> list[Grid]:
    return list(dict.fromkeys(granule.grid for acquisition in survey.acquisitions for granule in acquisition.granules))


class KnownSites:
    """The sites of a project, by the footprints of their images. An area of interest does not move a site."""

    def __init__(self, surveys: Mapping[str, Survey], outlines: Mapping[Grid, shapely.Geometry]) -> None:
        self.surveys = surveys
        self._by_folded_name = {fold_name(site): site for site in surveys}
        self._by_file = {file: site for site, survey in surveys.items() for file in _list_images(survey)}
        parts = {
            site: [outlines[grid] for grid in list_grids(one) if grid in outlines] for site, one in surveys.items()
        }
        self._placed = [site for site in surveys if parts[site]]
        self._shapes = np.array([shapely.union_all(parts[site]) for site in self._placed], object)
        self._index = shapely.STRtree(self._shapes)

    def find_same(self, group: SceneGroup, name: str = "") -> str | None:
        """The site that a group shows as a whole: one that has its files, its footprint, or its name on its ground."""
        with_its_files = {self._by_file.get(scene.file.address.file, "") for scene in group.dated} - {""}
        named = self._by_folded_name.get(fold_name(name))
        if group.footprint is None:
            is_unlike = named in self._placed and not all(map(_may_be_placed, group.dated))
            return min(with_its_files, default=None if is_unlike else named)
        near, _ = self._find_near(group)
        larger = np.maximum(shapely.area(self._shapes[near]), group.footprint.area)
        shares = shapely.area(shapely.intersection(self._shapes[near], group.footprint)) / larger
        evidence = {
            (site := self._placed[at]): (site in with_its_files, site == named, share)
            for at, share in zip(near, shares, strict=True)
        }
        best = max(evidence, key=evidence.__getitem__, default=None)
        return best if best and evidence[best] >= (False, False, PARAMS.same_ground) else None

    def find_covering(self, group: SceneGroup) -> list[str]:
        """The sites that take a footprint's dates: its own, or else all that it lies within or holds."""
        if same := self.find_same(group):
            return [same]
        near, shares = self._find_near(group)
        return [self._placed[at] for at in near[shares >= PARAMS.same_ground]]

    def find_extended(self, group: SceneGroup) -> str | None:
        """The neighbour that a footprint is more of, since it has only one date or was seen in the same passes."""
        near, shares = self._find_near(group)
        for at in near[np.argsort(-shares, kind="stable")]:
            site = self._placed[at]
            days = _list_days(self.surveys[site])
            if not group.can_be_compared or (days and share_passes(days, group.days)):
                return site
        return None

    def is_continued_by(self, site: str, group: SceneGroup) -> bool:
        """Whether images with no footprint are more dates of a project's only site.

        They are, unless they lie in another folder and are a before and an after, or repeat days that the site has.
        """
        if not group.can_be_compared:
            return True
        survey, file = self.surveys[site], group.dated[0].file
        if survey.grid.is_georeferenced:
            return False
        latest = survey.acquisitions[-1].granules[0].bands[0].address
        if latest.path.parent == file.path.parent:
            return True
        is_pair = any(scene.is_named_in_order for scene in group.dated)
        return not (is_pair or group.days & _list_days(survey))

    def _find_near(self, group: SceneGroup) -> tuple[Array, Array]:
        """The positions of the sites that touch a group, and how much of the smaller footprint each shares."""
        if group.footprint is None:
            return np.zeros(0, int), np.zeros(0)
        near = np.sort(self._index.query(group.footprint, "dwithin", distance=measure_seam(group.footprint)))
        return near, share_smaller(group.footprint, self._shapes[near])


def _list_days(survey: Survey) -> frozenset[date]:
    return frozenset(acquisition.when.date() for acquisition in survey.acquisitions if acquisition.when)


def _may_be_placed(scene: SceneHeader) -> bool:
    """Whether it has coordinates, or is too damaged to tell."""
    return scene.grid is None or scene.grid.is_georeferenced


def _list_images(survey: Survey) -> set[str]:
    """The files of its bands, but for archives, which may hold many sites."""
    granules = (granule for acquisition in survey.acquisitions for granule in acquisition.granules)
    return {band.address.file for granule in granules for band in granule.bands if not band.address.member}

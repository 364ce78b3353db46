"""Sorting the files that a user gave into places: new sites, and more imagery of known ones.

One header of each product is read for that. A place's files are read in full only when its turn comes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

import shapely

from terrablink.imagery import survey as surveys
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.addresses import Address
from terrablink.imagery.delivery import intake
from terrablink.imagery.delivery.intake import Delivery
from terrablink.imagery.inputs import Input, expand_found
from terrablink.imagery.places import grouping
from terrablink.imagery.places.grouping import SceneGroup
from terrablink.imagery.places.known_sites import KnownSites, list_grids
from terrablink.imagery.places.names import name_places
from terrablink.imagery.places.scenes import Kind, SceneHeader, are_pictures, read_scenes
from terrablink.imagery.sites import make_distinct
from terrablink.imagery.sources.files import File
from terrablink.progress import Progress, silent


@dataclass(frozen=True)
class Place:
    """The files of one site."""

    name: str
    files: list[File]
    is_known: bool = False
    """Whether a project has the site already, under this name."""
    can_be_compared: bool = True
    """False if it seems to have a single date."""
    footprint: shapely.Geometry | None = None
    """In longitude and latitude, if it is known to lie on the Earth."""

    @property
    def addresses(self) -> list[Address]:
        return [file.address for file in self.files]

    def read_delivery(self, progress: Progress = silent) -> Delivery:
        return intake.read_files(self.files, progress)

    def read_survey(self, progress: Progress = silent, dem: Input | None = None) -> Survey:
        return surveys.make_survey(self.read_delivery(progress), dem)


def find_places(
    inputs: Iterable[Input],
    known: Mapping[str, Survey] | None = None,
    *,
    dem: Input | None = None,
    progress: Progress = silent,
) -> list[Place]:
    """The places that some files, folders, archives or addresses show, each whole. `known` are a project's sites.

    Unless at least two places have dates to compare, all the files are one place, whose reading says what is wrong.
    """
    with intake.open_datasets() as datasets:
        sorter = _Sorter(intake.list_images(datasets, inputs, dem), known or {}, progress)
        groups, strays = sorter.gather(grouping.join_neighbours(sorter.by_ground))
        if not _are_several(groups):
            groups, strays = [grouping.join_groups([*groups, SceneGroup(strays)])], []
        names = name_places(groups) if all(group.dated for group in groups) else [""]
        unmatched, matches = set(sorter.known.surveys), []
        for group, name in zip(groups, names, strict=True):
            site = sorter.known.find_same(group, name)
            matches.append(_Match(group, site if site in unmatched else None, name))
            unmatched.discard(site or "")
        return sorter.make_places(matches, strays)


def sort_into_sites(inputs: Iterable[Input], known: Mapping[str, Survey], progress: Progress = silent) -> list[Place]:
    """Sort imagery into more dates of a project's sites, and new places. A wide scene may go to several sites."""
    with intake.open_datasets() as datasets:
        return _sort_additions(_Sorter(intake.list_images(datasets, inputs), known, progress))


def sort_found(
    by_folder: Mapping[Path, Sequence[Path]], known: Mapping[str, Survey], progress: Progress = silent
) -> list[Place]:
    """The same for only these files of these folders."""
    with intake.open_datasets() as datasets:
        files = expand_found(datasets, by_folder)
        return _sort_additions(_Sorter(files, known, progress)) if files else []


class _Match(NamedTuple):
    group: SceneGroup
    site: str | None
    """The known site that it belongs to."""
    name: str = ""
    """What it would be called as a new one."""


def _are_several(groups: Sequence[SceneGroup]) -> bool:
    """Pictures with no georeferencing beside a single place that has it are photographs or renderings of that."""
    whole = [group for group in groups if group.can_be_compared]
    if sum(group.footprint is not None for group in whole) == 1:
        whole = [group for group in whole if group.footprint or not are_pictures(group.dated)]
    return len(whole) > 1


def _sort_additions(sorter: "_Sorter") -> list[Place]:
    known = sorter.known
    covering = {group: known.find_covering(group) for group in sorter.by_ground}
    placed = [group for group, sites in covering.items() if sites]
    rest = grouping.join_neighbours([group for group, sites in covering.items() if not sites])
    groups, strays = sorter.gather([*placed, *rest])
    only_site = next(iter(known.surveys)) if len(known.surveys) == 1 else None

    matches = [_Match(group, site) for old, group in zip(placed, groups, strict=False) for site in covering[old]]
    new_names = name_places(groups, _list_folders(known.surveys.values()))
    for group, name, new_name in list(zip(groups, name_places(groups), new_names, strict=True))[len(placed) :]:
        site = known.find_extended(group) if group.footprint else known.find_same(group, name)
        if site is None and only_site and (not group.footprint or not group.can_be_compared):
            is_picture_of_it = bool(placed) and are_pictures(group.dated)
            site = only_site if is_picture_of_it or known.is_continued_by(only_site, group) else None
        matches.append(_Match(group, site, new_name))
    if only_site and all(match.site for match in matches):
        return [Place(only_site, sorter.files, is_known=True)]
    return sorter.make_places(matches, strays)


def _list_folders(known: Iterable[Survey]) -> set[PurePath]:
    """Those that hold the first image of any of these sites, and all those above."""
    return {folder for survey in known for folder in survey.acquisitions[0].granules[0].bands[0].address.path.parents}


class _Sorter:
    """Some files as scenes, with the footprints of those and of a project's sites."""

    def __init__(self, files: list[File], known: Mapping[str, Survey], progress: Progress) -> None:
        self.files = files
        self._scenes = read_scenes(files, progress)
        grids = [scene.grid for scene in self._scenes if scene.grid]
        self._outlines = grouping.outline_grids([*grids, *(grid for one in known.values() for grid in list_grids(one))])
        self._is_on_earth = any(grid.on_earth for grid in self._outlines)
        self.known = KnownSites(known, self._outlines)
        placed = [scene for scene in self._scenes if scene.kind is Kind.IMAGE and scene.grid in self._outlines]
        self.by_ground = grouping.group_by_ground(placed, self._outlines)
        """The images that have footprints, in a group for each."""

    def gather(self, placed: Sequence[SceneGroup]) -> tuple[list[SceneGroup], list[SceneHeader]]:
        """The `placed` groups with the images that lie among theirs, then the groups of the images that have no
        footprint. Also the scenes that are in none: masks, heights, and pictures that are compared with nothing.
        """
        unplaced = [scene for scene in self._scenes if scene.is_a_date and scene.grid not in self._outlines]
        groups, left = grouping.attach_by_name(placed, unplaced)
        strays = [scene for scene in self._scenes if not scene.is_a_date]
        for group in grouping.group_by_name(left):
            if placed and not group.can_be_compared and not group.days and are_pictures(group.scenes):
                strays += group.scenes
            else:
                groups.append(group)
        return groups, strays

    def make_places(self, matches: Sequence[_Match], strays: Sequence[SceneHeader]) -> list[Place]:
        """A place for each known site and each new group, in the order of their files."""
        new_names = iter(make_distinct((match.name for match in matches if not match.site), self.known.surveys))
        by_name = defaultdict(list)
        for match in matches:
            by_name[match.site or next(new_names)].append(match.group)
        groups = self._attach_strays(list(map(grouping.join_groups, by_name.values())), strays)
        position = {file: at for at, file in enumerate(self.files)}
        places = [
            Place(
                name,
                sorted({file for scene in group.scenes for file in scene.files}, key=position.__getitem__),
                is_known=name in self.known.surveys,
                can_be_compared=group.can_be_compared,
                footprint=group.footprint if self._is_on_earth else None,
            )
            for name, group in zip(by_name, groups, strict=True)
        ]
        first_images = {
            name: position[group.dated[0].file] for name, group in zip(by_name, groups, strict=True) if group.dated
        }
        return sorted(places, key=lambda place: first_images.get(place.name, 0))

    def _attach_strays(self, groups: list[SceneGroup], strays: Sequence[SceneHeader]) -> list[SceneGroup]:
        """Heights go to every place that they touch. A mask goes to those that it covers, or else by its folder."""
        index = shapely.STRtree([group.footprint for group in groups])
        attached, unplaced = defaultdict(list), []
        for scene in strays:
            outline = self._outlines.get(scene.grid) if scene.grid else None
            near = index.query(outline, "intersects").tolist() if outline else []
            if scene.kind is not Kind.HEIGHTS:
                shares = {at: grouping.share_smaller(outline, groups[at].footprint) for at in near}
                near = [at for at in near if shares[at] >= grouping.PARAMS.same_ground]
            for at in near:
                attached[at].append(scene)
            if not near:
                unplaced.append(scene)
        groups = [SceneGroup([*group.scenes, *attached[at]], group.footprint) for at, group in enumerate(groups)]
        return grouping.attach_by_name(groups, unplaced)[0]

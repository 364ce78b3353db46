"""Which scenes show one place: by their footprints where they have any, and else by their folders and names."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import chain

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import footprints
from terrablink.imagery.filters import blur
from terrablink.imagery.grid import Grid
from terrablink.imagery.places.scenes import Kind, SceneHeader
from terrablink.imagery.sources.files import File


@dataclass(frozen=True)
class PlaceParams:
    same_ground: float = 0.6
    """Footprints that share this much of the smaller are of one place. Neighbouring tiles share less."""
    same_folder_ground: float = 0.2
    """The same for images that no provider knows and that lie in one folder, such as flights that each strayed."""
    seam: float = 0.01
    """Of a footprint's side. Tiles this close are neighbours."""
    max_mosaic_px: float = 2e9
    """About 16 Sentinel-2 tiles. The tiles of a larger mosaic are sites of their own."""
    detail_blur_px: float = 4
    min_correlation: float = 0.25
    """Of the detail in coarse samples of two images with no georeferencing, for them to show one place."""


PARAMS = PlaceParams()

_TOO_SMALL = np.finfo(float).tiny


@dataclass(frozen=True, eq=False)
class SceneGroup:
    """Scenes that show one place, as far as is known yet."""

    scenes: list[SceneHeader]
    footprint: shapely.Geometry | None = None

    @cached_property
    def dated(self) -> list[SceneHeader]:
        """Its images, without masks and the like."""
        return [scene for scene in self.scenes if scene.is_a_date]

    @cached_property
    def days(self) -> frozenset[date]:
        return frozenset(day for scene in self.scenes for day in scene.days)

    @cached_property
    def looks(self) -> frozenset[Hashable]:
        return frozenset(look for scene in self.scenes for look in scene.looks)

    @property
    def can_be_compared(self) -> bool:
        return len(self.looks) > 1

    @cached_property
    def folders(self) -> frozenset[tuple[str, ...]]:
        return frozenset(scene.folders for scene in self.dated)

    @cached_property
    def words(self) -> frozenset[str]:
        """Those that are in the names of all its images."""
        return frozenset.intersection(*(frozenset(scene.words) for scene in self.dated)) if self.dated else frozenset()

    @property
    def size_px(self) -> int:
        """Of its largest image."""
        return max((scene.grid.width * scene.grid.height for scene in self.scenes if scene.grid), default=0)


def join_groups(groups: Sequence[SceneGroup]) -> SceneGroup:
    outlines = [group.footprint for group in groups if group.footprint]
    scenes = [scene for group in groups for scene in group.scenes]
    return SceneGroup(scenes, shapely.union_all(outlines) if outlines else None)


def outline_grids(grids: Iterable[Grid]) -> dict[Grid, shapely.Geometry]:
    """The grids' footprints in longitude and latitude. If none lies on the Earth, they are in their own coordinates."""
    placed = [grid for grid in dict.fromkeys(grids) if grid.is_georeferenced]
    if on_earth := [grid for grid in placed if grid.on_earth]:
        outlines = {grid: footprints.outline_grid_on_earth(grid) for grid in on_earth}
    else:
        outlines = {grid: footprints.outline_grid(grid) for grid in placed}
    return {grid: outline for grid, outline in outlines.items() if outline.is_valid and outline.area > 0}


def share_smaller(one: shapely.Geometry | Array, others: shapely.Geometry | Array) -> Array:
    """The fraction of the smaller of each two footprints that both cover."""
    smaller = np.maximum(np.minimum(shapely.area(one), shapely.area(others)), _TOO_SMALL)
    return shapely.area(shapely.intersection(one, others)) / smaller


def measure_seam(footprint: shapely.Geometry | Array) -> Array:
    return PARAMS.seam * np.sqrt(shapely.area(footprint))


def share_passes(days: frozenset[date], others: frozenset[date]) -> bool:
    """Whether two footprints were seen together: on two days, on all the days of one, or both on unknown days."""
    if not (days and others):
        return days == others
    return len(days & others) >= min(2, len(days), len(others))


# By footprint


def group_by_ground(scenes: Sequence[SceneHeader], outlines: dict[Grid, shapely.Geometry]) -> list[SceneGroup]:
    """Gather the images of each footprint. Each footprint, the largest first, takes those that lie within it."""
    if not scenes:
        return []
    by_grid: dict[Grid, list[SceneHeader]] = defaultdict(list)
    for scene in scenes:
        assert scene.grid
        by_grid[scene.grid].append(scene)
    alike = [SceneGroup(its, outlines[grid]) for grid, its in by_grid.items()]
    shapes = np.array([group.footprint for group in alike])
    index, is_free = shapely.STRtree(shapes), np.ones(len(alike), bool)
    members = []
    for at in np.argsort(-shapely.area(shapes), kind="stable").tolist():
        if is_free[at]:
            near = np.sort(index.query(shapes[at]))
            near = near[is_free[near]]
            within = near[(near == at) | (share_smaller(shapes[at], shapes[near]) >= PARAMS.same_ground)]
            is_free[within] = False
            members.append(within.tolist())
    return [join_groups([alike[at] for at in positions]) for positions in sorted(members)]


def join_neighbours(groups: list[SceneGroup]) -> list[SceneGroup]:
    """Join the footprints that make one series or one mosaic."""
    if len(groups) < 2:
        return groups
    groups = _join_linked(groups, _are_one_series)
    groups = _join_lone_dates(groups)
    mosaics = _link(groups, _find_pairs(groups, lambda one, other: share_passes(one.days, other.days)))
    joined = []
    for tiles in mosaics:
        is_too_large = sum(tile.size_px for tile in tiles) > PARAMS.max_mosaic_px
        joined += tiles if is_too_large else [join_groups(tiles)]
    return joined


def _are_one_series(one: SceneGroup, other: SceneGroup) -> bool:
    """Two that have one date each need each other. Others must lie in one folder and share much ground."""
    if not (one.can_be_compared or other.can_be_compared):
        return True
    if one.folders.isdisjoint(other.folders) or any(scene.is_claimed for scene in (*one.scenes, *other.scenes)):
        return False
    return bool(share_smaller(one.footprint, other.footprint) >= PARAMS.same_folder_ground)


def _join_lone_dates(groups: list[SceneGroup]) -> list[SceneGroup]:
    """Give each footprint that has one date to the neighbour that it overlaps most."""
    best: dict[int, tuple[float, int]] = {}
    for at, other in _find_pairs(groups, lambda one, _: not one.can_be_compared):
        choice = float(share_smaller(groups[at].footprint, groups[other].footprint)), other
        best[at] = max(best.get(at, choice), choice)
    return list(map(join_groups, _link(groups, [(at, other) for at, (_, other) in best.items()])))


def _join_linked(groups: list[SceneGroup], belong: Callable[[SceneGroup, SceneGroup], bool]) -> list[SceneGroup]:
    return list(map(join_groups, _link(groups, _find_pairs(groups, belong))))


def _find_pairs(
    groups: Sequence[SceneGroup], belong: Callable[[SceneGroup, SceneGroup], bool]
) -> list[tuple[int, int]]:
    """The positions of the neighbours that belong together, both ways round."""
    shapes = np.array([group.footprint for group in groups])
    pairs = shapely.STRtree(shapes).query(shapes, "dwithin", distance=measure_seam(shapes)).T.tolist()
    return [(at, other) for at, other in pairs if at != other and belong(groups[at], groups[other])]


def _link(groups: Sequence[SceneGroup], pairs: Sequence[tuple[int, int]]) -> list[list[SceneGroup]]:
    """The connected components, in the order of their first members."""
    from scipy.sparse import coo_array  # slow to import, and most imagery is of one footprint
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.array(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), (starts, ends)), shape=(len(groups), len(groups)))
    components = defaultdict(list)
    for group, label in zip(groups, connected_components(graph, directed=False)[1], strict=True):
        components[label].append(group)
    return list(components.values())


# By folder and name


def attach_by_name(
    groups: Sequence[SceneGroup], scenes: Iterable[SceneHeader]
) -> tuple[list[SceneGroup], list[SceneHeader]]:
    """Give scenes with no footprint to the groups in whose folders they lie. Returns those, and the scenes left."""
    by_folder, by_word = defaultdict(set), defaultdict(set)
    for at, group in enumerate(groups):
        for folder in group.folders:
            by_folder[folder].add(at)
        for word in group.words:
            by_word[word].add(at)

    def find_group(scene: SceneHeader) -> int | None:
        above = (scene.folders[:depth] for depth in range(len(scene.folders), 0, -1))
        found = next((by_folder[folder] for folder in above if folder in by_folder), set())
        for word in scene.words if len(found) > 1 else ():  # several places share the folder
            found = (by_word[word] & found) or found
        return next(iter(found)) if len(found) == 1 else None

    attached: dict[int | None, list[SceneHeader]] = defaultdict(list)
    for scene in scenes:
        attached[find_group(scene)].append(scene)
    grown = [SceneGroup([*group.scenes, *attached[at]], group.footprint) for at, group in enumerate(groups)]
    return grown, attached[None]


def group_by_name(scenes: Sequence[SceneHeader]) -> list[SceneGroup]:
    """Group images that have no footprint by their folders, and pairs that share a folder by their names."""
    in_folders = _group_by(scenes, lambda scene: scene.folders)
    groups: list[SceneGroup] = []
    for group in chain.from_iterable(map(_split_pairs, in_folders)):
        if groups and _continues_series(groups[-1], group):
            group = join_groups([groups.pop(), group])
        groups.append(group)
    return groups


def _group_by(scenes: Iterable[SceneHeader], key: Callable[[SceneHeader], Hashable]) -> list[SceneGroup]:
    found = defaultdict(list)
    for scene in scenes:
        found[key(scene)].append(scene)
    return list(map(SceneGroup, found.values()))


def _split_pairs(group: SceneGroup) -> list[SceneGroup]:
    """Tell paris_before and paris_after from rome_before and rome_after, or before/1 and after/1 from the others."""
    pairs = _group_by(group.scenes, lambda scene: tuple(scene.words) if scene.is_named_in_order else None)
    whole = [pair for pair in pairs if pair.can_be_compared and pair.scenes[0].is_named_in_order]
    return pairs if len(whole) > 1 else [group]


def _continues_series(earlier: SceneGroup, later: SceneGroup) -> bool:
    """Whether a folder holds more dates of the place in the folder before it."""
    if any(scene.is_named_in_order for scene in (*earlier.scenes, *later.scenes)):
        return False
    names = {scene.file.name for scene in earlier.scenes}
    if earlier.days & later.days or any(scene.file.name in names and not scene.days for scene in later.scenes):
        return False
    last, first = earlier.scenes[-1], later.scenes[0]
    return Kind.DAMAGED not in (last.kind, first.kind) and show_same_ground(last.file, first.file)


def show_same_ground(file: File, other: File) -> bool:
    """Whether two images with no georeferencing look alike, in coarse samples of their first bands."""
    try:
        first, second = (np.nan_to_num(abs(one.sample).astype(np.float32)) for one in (file, other))
    except Error:
        return False
    if first.shape != second.shape:
        return False
    first, second = (plane - blur(plane, PARAMS.detail_blur_px) for plane in (first, second))
    spread = float(first.std()) * float(second.std())
    return spread > 0 and float(np.mean(first * second)) / spread >= PARAMS.min_correlation

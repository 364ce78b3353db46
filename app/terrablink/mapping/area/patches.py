"""A map as polygons: one for each connected patch of one group with one first and one last date."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.polygons import trace_labels
from terrablink.mapping.area.neighbours import Neighbours, move_shapes, outline_grid, rank_grid
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.area.shared_ground import Claims, SharedGround
from terrablink.mapping.map_tiles import Runs
from terrablink.mapping.objects.records import TracedObject, list_shapes
from terrablink.mapping.periods import Calendar, Period
from terrablink.progress import Progress, silent

MAX_EDGE_PX = 64
"""A longer edge would bend in another projection."""

_SEAM_PX = 0.75  # two grids' pixels may leave a gap of half a diagonal between them


class TracedPatch(NamedTuple):
    """Its shape is valid and follows the pixels' edges, so that its area is the raster's."""

    group: int
    first: int
    last: int
    shape_px: shapely.Polygon | shapely.MultiPolygon
    area_m2: float


def trace_patches(
    ground: SharedGround,
    groups: Collection[int],
    period: Period,
    progress: Progress = silent,
    *,
    with_twins: bool = False,
) -> list[TracedPatch]:
    """A site's, without the changes that belong to a neighbour; or `with_twins`, only those that it sees otherwise."""

    def trace_block(runs: Runs, claims: Claims) -> tuple[Box, list[TracedPatch]]:
        runs = claims.restore_twins(runs) if with_twins else runs
        return runs.box, list(trace_runs(runs, groups, period, ground.source.areas))

    return join_blocks(ground.map_runs(trace_block, progress, "Tracing"))


def join_blocks(blocks: Iterable[tuple[Box, list[TracedPatch]]]) -> list[TracedPatch]:
    """The patches of some blocks, joined where the seams cut them."""
    whole: list[TracedPatch] = []
    cut: dict[tuple[int, int, int], list[TracedPatch]] = defaultdict(list)
    for box, found in blocks:
        for patch, (left, top, right, bottom) in zip(found, shapely.bounds(list_shapes(found)).tolist(), strict=True):
            at_a_seam = top == box.top or left == box.left or bottom == box.bottom or right == box.right
            (cut[patch.group, patch.first, patch.last] if at_a_seam else whole).append(patch)
    for parts in cut.values():
        whole += _join_across_seams(parts)
    return sort_patches(whole)


def sort_patches(patches: Iterable[TracedPatch]) -> list[TracedPatch]:
    """By group and date, and then the largest first."""
    return sorted(patches, key=lambda patch: (patch.group, patch.first, -patch.shape_px.area))


def trace_runs(runs: Runs, groups: Collection[int], period: Period, areas: PixelAreas) -> Iterator[TracedPatch]:
    tile = runs.tile
    chosen = np.isin(tile.group, list(groups)) & period.holds(tile.first)
    if not chosen.any():
        return
    episodes = np.c_[tile.group[chosen], tile.first[chosen], tile.last[chosen]]
    kinds, kind_of = np.unique(episodes, return_inverse=True, axis=0)
    numbers = np.zeros(chosen.shape, np.int32)
    numbers[chosen] = kind_of.ravel() + 1
    areas_m2 = areas.in_box(runs.box)
    for plane in map(runs.decode, _separate_layers(numbers)):
        shapes, kind_numbers = trace_labels(plane, (runs.box.left, runs.box.top))
        middles = shapely.get_coordinates(shapely.centroid(shapes)).astype(int) - (runs.box.left, runs.box.top)
        sizes_m2 = shapely.area(shapes) * areas_m2[middles[:, 1], middles[:, 0]]  # a pixel's is linear in its place
        for kind, shape, area_m2 in zip(kinds[kind_numbers - 1].tolist(), shapes, sizes_m2.tolist(), strict=True):
            yield TracedPatch._make([*kind, shape, area_m2])


def _separate_layers(numbers: Array) -> list[Array]:
    """From (episodes, runs) to layers in which each number lies in one alone, so that its patches are whole."""
    if len(numbers) == 1:
        return [numbers[0]]
    layers: list[Array] = []
    for number in np.unique(numbers[numbers > 0]):
        members = (numbers == number).any(axis=0)
        if (layer := next((layer for layer in layers if not layer[members].any()), None)) is None:
            layers.append(layer := np.zeros(len(members), np.int32))
        layer[members] = number
    return layers


def _join_across_seams(parts: list[TracedPatch]) -> list[TracedPatch]:
    """Parts of one group and date, joined where the blocks' seams cut them."""
    shapes = np.array([part.shape_px for part in parts], object)
    joined = shapely.simplify(shapely.get_parts(shapely.union_all(shapes)), 0)
    owner, part = shapely.STRtree(shapely.point_on_surface(shapes)).query(joined, predicate="contains")
    areas_m2 = np.bincount(owner, np.array([one.area_m2 for one in parts])[part]).tolist()
    return [parts[0]._replace(shape_px=shape, area_m2=area) for shape, area in zip(joined, areas_m2, strict=True)]


# Seams between sites

_Key = tuple[str, int]
"""A site, and a position among its patches."""


def join_across_sites(
    by_site: Mapping[str, list[TracedPatch]], surveys: Mapping[str, Survey], neighbours: Neighbours
) -> dict[str, list[TracedPatch]]:
    """Make one patch of the parts of a change that lie at several sites. It has the site and dates of the largest.

    Each part joins the largest one that it touches at another site, of its group and of about its date.
    """

    def size(key: _Key) -> tuple[float, tuple[float, ...], _Key]:
        site, at = key
        return by_site[site][at].area_m2, rank_grid(surveys[site].grid), key

    joins: dict[_Key, _Key] = {}
    for site in by_site:
        for other in (name for name in neighbours.find_near(site) if name in by_site and site < name):
            for at, other_at in _find_parts(by_site[site], surveys[site], by_site[other], surveys[other]):
                smaller, larger = sorted([(site, at), (other, other_at)], key=size)
                joins[smaller] = max(joins.get(smaller, larger), larger, key=size)

    parts: dict[_Key, list[_Key]] = defaultdict(list)
    for key, largest in joins.items():
        while largest in joins:
            largest = joins[largest]
        parts[largest].append(key)

    def join(site: str, at: int) -> TracedPatch:
        patch, grid = by_site[site][at], surveys[site].grid
        if not (others := [(by_site[name][number], surveys[name].grid) for name, number in parts.get((site, at), ())]):
            return patch
        shapes = [patch.shape_px, *(move_patches([part], its_grid, grid)[0] for part, its_grid in others)]
        area_m2 = patch.area_m2 + sum(part.area_m2 for part, _ in others)
        return patch._replace(shape_px=shapely.simplify(shapely.union_all(shapes), 0), area_m2=area_m2)

    return {
        site: sort_patches(join(site, at) for at in range(len(patches)) if (site, at) not in joins)
        for site, patches in by_site.items()
    }


def move_patches(patches: Sequence[TracedPatch | TracedObject], source: Grid, target: Grid) -> Array:
    return move_shapes(shapely.segmentize([patch.shape_px for patch in patches], MAX_EDGE_PX), source, target)


def _find_near(patches: Sequence[TracedPatch | TracedObject], grid: Grid, other: Grid) -> Array:
    """The positions of the patches that may reach another grid."""
    reach_px = _SEAM_PX * max(other.pixel_size / grid.pixel_size, 1)
    tree = shapely.STRtree([patch.shape_px for patch in patches])
    return tree.query(outline_grid(grid, other) or shapely.box(*grid.box.bounds), "dwithin", distance=reach_px)


def find_touching(
    own: Sequence[TracedPatch | TracedObject],
    grid: Grid,
    theirs: Sequence[TracedPatch | TracedObject],
    their_grid: Grid,
) -> list[list[int]]:
    """Pairs of positions of two sites' outlines that touch."""
    if not (own and theirs):
        return []
    if rank_grid(grid) < rank_grid(their_grid):  # the coarser grid is the measure
        return [pair[::-1] for pair in find_touching(theirs, their_grid, own, grid)]
    near, their_near = _find_near(own, grid, their_grid), _find_near(theirs, their_grid, grid)
    if not (len(near) and len(their_near)):
        return []
    tree = shapely.STRtree(move_patches([theirs[number] for number in their_near], their_grid, grid))
    at, other = tree.query([own[number].shape_px for number in near], "dwithin", distance=_SEAM_PX)
    return list(np.c_[near[at], their_near[other]].tolist())


def _find_parts(
    own: list[TracedPatch], survey: Survey, theirs: list[TracedPatch], their_survey: Survey
) -> list[list[int]]:
    """Pairs of positions of patches that touch, are of one group, and may have begun at one time."""
    calendar, their_calendar = Calendar.of(survey.acquisitions), Calendar.of(their_survey.acquisitions)

    def are_one_change(one: TracedPatch, twin: TracedPatch) -> bool:
        absent = max(calendar.earliest[one.first - 1], their_calendar.earliest[twin.first - 1])
        present = min(calendar.latest[one.first], their_calendar.latest[twin.first])
        return one.group == twin.group and absent < present

    touching = find_touching(own, survey.grid, theirs, their_survey.grid)
    return [pair for pair in touching if are_one_change(own[pair[0]], theirs[pair[1]])]

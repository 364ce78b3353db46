"""A map as polygons: one for each connected patch of one group with one first and one last date."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import shapely
from rasterio import features
from shapely import affinity

from terrablink.arrays import Array
from terrablink.imagery.grid import Box
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.mapping.class_map import ClassMap
from terrablink.mapping.map_tiles import Runs
from terrablink.mapping.periods import Period
from terrablink.progress import Progress, silent


class TracedPatch(NamedTuple):
    """Its shape is valid and follows the pixels' edges, so that members area is the raster's."""

    group: int
    first: int
    last: int
    shape_px: shapely.Polygon
    area_m2: float


def trace_patches(
    class_map: ClassMap, groups: Collection[int], period: Period, progress: Progress = silent
) -> list[TracedPatch]:
    """By group and date, and then the largest first."""

    def trace_block(runs: Runs) -> tuple[Box, list[TracedPatch]]:
        return runs.box, list(_trace_runs(runs, groups, period, class_map.areas))

    whole: list[TracedPatch] = []
    cut: dict[tuple[int, int, int], list[TracedPatch]] = defaultdict(list)
    for box, found in class_map.map_runs(trace_block, progress, "Tracing"):
        for patch in found:
            left, top, right, bottom = patch.shape_px.bounds
            at_a_seam = top == box.top or left == box.left or bottom == box.bottom or right == box.right
            (cut[patch.group, patch.first, patch.last] if at_a_seam else whole).append(patch)
    for parts in cut.values():
        whole += _join_across_seams(parts)
    return sorted(whole, key=lambda patch: (patch.group, patch.first, -patch.shape_px.area))


def _trace_runs(runs: Runs, groups: Collection[int], period: Period, areas: PixelAreas) -> Iterator[TracedPatch]:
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
        for shape, number in features.shapes(plane, plane > 0, connectivity=4):
            shell, *holes = shape["coordinates"]
            outline = shapely.Polygon(shell, holes)
            col, row = map(int, outline.centroid.coords[0])
            area_m2 = outline.area * float(areas_m2[row, col])  # a pixel's area is linear in members place
            group, first, last = kinds[int(number) - 1].tolist()
            yield TracedPatch(group, first, last, affinity.translate(outline, runs.box.left, runs.box.top), area_m2)


def _separate_layers(numbers: Array) -> list[Array]:
    """From (episodes, runs) to layers in which each number lies in one alone, so that members patches are whole."""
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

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
from terrablink.mapping.features.feature_cache import to_grid
from terrablink.mapping.map_tiles import Period, Runs
from terrablink.progress import Progress, silent


class Traced(NamedTuple):
    """Its shape is valid and follows the pixels' edges, so that its area is the raster's."""

    group: int
    first: int
    last: int
    shape_px: shapely.Polygon
    area_m2: float


def trace(atlas: ClassMap, groups: Collection[int], period: Period, progress: Progress = silent) -> list[Traced]:
    """By group and date, and then the largest first."""

    def of_block(runs: Runs) -> tuple[Box, list[Traced]]:
        return runs.box, list(_in_block(runs, groups, period, atlas.areas))

    whole: list[Traced] = []
    cut: dict[tuple[int, int, int], list[Traced]] = defaultdict(list)
    for box, found in atlas.each_block_of_runs(of_block, progress, "Tracing"):
        for patch in found:
            left, top, right, bottom = patch.shape_px.bounds
            at_a_seam = top == box.top or left == box.left or bottom == box.bottom or right == box.right
            (cut[patch[:3]] if at_a_seam else whole).append(patch)
    for parts in cut.values():
        whole += _joined(parts)
    return sorted(whole, key=lambda patch: (patch.group, patch.first, -patch.shape_px.area))


def _in_block(runs: Runs, groups: Collection[int], period: Period, areas: PixelAreas) -> Iterator[Traced]:
    piece = runs.piece
    wanted = np.isin(piece.group, list(groups)) & period.holds(piece.first)
    if not wanted.any():
        return
    kinds, kind_of = np.unique(np.c_[piece.group[wanted], piece.first[wanted], piece.last[wanted]], False, True, axis=0)
    numbers = np.zeros(wanted.shape, np.int32)
    numbers[wanted] = kind_of.ravel() + 1
    areas_m2, origin = areas.in_box(runs.box), to_grid(0, runs.box)
    for plane in map(runs.spread, _apart(numbers)):
        for shape, number in features.shapes(plane, plane > 0, connectivity=4):
            shell, *holes = shape["coordinates"]
            outline = shapely.Polygon(shell, holes)
            col, row = map(int, outline.centroid.coords[0])
            area_m2 = outline.area * float(areas_m2[row, col])  # a pixel's area is linear in its place
            group, first, last = kinds[int(number) - 1].tolist()
            yield Traced(group, first, last, affinity.translate(outline, origin.c, origin.f), area_m2)


def _apart(numbers: Array) -> list[Array]:
    """From (episodes, runs) to layers in which each number lies in one alone, so that its patches are whole."""
    if len(numbers) == 1:
        return [numbers[0]]
    layers: list[Array] = []
    for number in np.unique(numbers[numbers > 0]):
        its = (numbers == number).any(axis=0)
        if (layer := next((layer for layer in layers if not layer[its].any()), None)) is None:
            layers.append(layer := np.zeros(len(its), np.int32))
        layer[its] = number
    return layers


def _joined(parts: list[Traced]) -> list[Traced]:
    """Parts of one group and date, joined where the blocks' seams cut them."""
    shapes = np.array([part.shape_px for part in parts], object)
    joined = shapely.simplify(shapely.get_parts(shapely.union_all(shapes)), 0)
    owner, part = shapely.STRtree(shapely.point_on_surface(shapes)).query(joined, predicate="contains")
    areas_m2 = np.bincount(owner, np.array([one.area_m2 for one in parts])[part]).tolist()
    return [parts[0]._replace(shape_px=shape, area_m2=area) for shape, area in zip(joined, areas_m2, strict=True)]

"""Cutting and joining outlines. They are in their grid's CRS, and a vertex that remains keeps every digit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree
from shapely import ops

from terrablink.arrays import Array
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid


@dataclass(frozen=True)
class ShapeParams:
    min_piece_px: float = 0.5
    min_piece_share: float = 0.05
    """Of the second largest piece. Anything smaller is a tooth that the line has grazed, and stays on its neighbour."""
    bridged_gap_px: float = 2.0
    """Joined outlines that are nearer than this become one polygon."""
    tolerance_px: float = 1e-3
    """Far above rounding, and far below anything that is drawn."""


PARAMS = ShapeParams()


def cut_outline(outline: shapely.Geometry, line: shapely.Geometry, grid: Grid) -> list[shapely.Geometry]:
    """Two pieces or more, largest first, that together are the outline.

    A part that the line does not cross stays with the nearest piece. A line between parts separates them.
    """
    if not isinstance(line, shapely.LineString) or not np.isfinite(shapely.get_coordinates(line)).all():
        raise Error("An object is split along a line. Give one of two points or more, in its site's CRS.")
    line = shapely.force_2d(line)
    of_parts = [list(ops.split(part, line).geoms) if line.length else [part] for part in shapely.get_parts(outline)]
    pieces = [piece for of_part in of_parts if len(of_part) > 1 for piece in of_part]
    whole_parts = [of_part[0] for of_part in of_parts if len(of_part) == 1]
    if len(whole_parts) > 1 and not pieces and line.length:
        pieces, whole_parts = _sort_to_sides(whole_parts, line), []
    pieces.sort(key=lambda piece: -piece.area)
    min_area = PARAMS.min_piece_px * abs(grid.transform.determinant)
    if len(pieces) < 2 or pieces[1].area < min_area:
        raise Error("That line does not cut the object in two. Draw it right across, from outside to outside.")
    count = sum(piece.area >= max(min_area, PARAMS.min_piece_share * pieces[1].area) for piece in pieces)
    return sorted(_attach_to_nearest(pieces[:count], pieces[count:] + whole_parts), key=lambda piece: -piece.area)


def _sort_to_sides(parts: Sequence[shapely.Geometry], line: shapely.LineString) -> list[shapely.Geometry]:
    sides = ops.split(shapely.MultiPolygon(parts).convex_hull, line).geoms
    side_of = _find_nearest(list(sides), shapely.point_on_surface(parts))
    return [shapely.union_all(np.array(parts, object)[side_of == side]) for side in np.unique(side_of)]


def _attach_to_nearest(pieces: list[shapely.Geometry], loose: list[shapely.Geometry]) -> list[shapely.Geometry]:
    owners, others = _find_nearest(pieces, loose), np.array(loose, object)
    return [shapely.union_all([piece, *others[owners == at]]) for at, piece in enumerate(pieces)]


def _find_nearest(targets: Sequence[shapely.Geometry], shapes: Sequence[shapely.Geometry]) -> Array:
    return np.asarray(shapely.STRtree(targets).nearest(np.array(shapes, object)))


def join_outlines(outlines: Sequence[shapely.Geometry], grid: Grid) -> shapely.Geometry:
    """Their union, with narrow gaps between them closed and no vertex left at a seam. Distant ones stay parts."""
    union_px = shapely.union_all(vectors.to_pixels(np.array(outlines, object), None, grid))
    joined_px = shapely.union_all([union_px, *_find_bridges(union_px)]).simplify(PARAMS.tolerance_px)
    corners = shapely.get_coordinates(outlines)
    known = KDTree(np.c_[grid.to_pixel(*corners.T)])

    def to_map(points_px: Array) -> Array:
        distances_px, nearest = known.query(points_px)
        return np.where(distances_px[:, None] < PARAMS.tolerance_px, corners[nearest], np.c_[grid.to_xy(*points_px.T)])

    return shapely.transform(joined_px, to_map)


def _find_bridges(union_px: shapely.Geometry) -> list[shapely.Geometry]:
    """The narrow ground that touches two parts or more, grown a little so that it overlaps them."""
    parts = shapely.get_parts(union_px)
    if len(parts) < 2:
        return []
    reach_px = PARAMS.bridged_gap_px / 2
    closed = union_px.buffer(reach_px, join_style="mitre").buffer(-reach_px, join_style="mitre")
    overlap_px = PARAMS.tolerance_px / 10
    # Rounding leaves threads along every edge, which would link notches to gaps. Shrinking breaks them.
    narrows = shapely.get_parts((closed - union_px).buffer(-overlap_px / 10, join_style="mitre"))
    grown = shapely.buffer(narrows, overlap_px, join_style="mitre")
    touching, _ = shapely.STRtree(parts).query(grown, "intersects")
    return list(grown[np.bincount(touching, minlength=len(grown)) > 1])

"""The quadtree of a grid's tiles, and which of them a view needs."""

from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.imagery.grid import Box, Grid
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

SIDE = 256
"""Of a tile, in texels."""

FINEST_LEVEL = -8
"""Its texels are smaller than the screen's pixels at the closest zoom."""

_MAX_TEXEL_PX = 1.5  # on the screen; a tile with larger texels is split
_MAX_TILES = 160
_LEVELS_ABOVE_ROOT = 4  # for the ground beyond the grid
_QUARTERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
_SAMPLE_STEPS = np.linspace(0, 1, 5)  # along each side of a tile


class Tile(NamedTuple):
    """A texel is `2 ** level` of the grid's pixels wide."""

    level: int
    row: int
    col: int

    @property
    def box(self) -> Box:
        return Box(self.row, self.col, self.row + 1, self.col + 1).scale(SIDE)

    @property
    def span_px(self) -> float:
        return _to_span_px(self.level)

    def ancestor(self, level: int) -> "Tile":
        return Tile(level, self.row >> level - self.level, self.col >> level - self.level)

    def coarsen_to(self, level: int) -> "Tile":
        """Its ancestor at a level, or itself if it is no finer."""
        return self.ancestor(level) if level > self.level else self

    def slices_in(self, ancestor: "Tile", ancestor_side: int = SIDE) -> tuple[slice, slice]:
        """The texels of an ancestor that it covers, of which there is at least one."""
        parts = 2 ** (ancestor.level - self.level)
        top = self.row % parts * ancestor_side // parts
        left = self.col % parts * ancestor_side // parts
        side = max(ancestor_side // parts, 1)
        return slice(top, top + side), slice(left, left + side)

    def touches(self, grid: Grid) -> bool:
        span_px = self.span_px
        return 0 <= self.row * span_px < grid.height and 0 <= self.col * span_px < grid.width

    def lies_within(self, grid: Grid) -> bool:
        span_px = self.span_px
        return 0 < (self.row + 1) * span_px <= grid.height and 0 < (self.col + 1) * span_px <= grid.width


def find_root_tile(grid: Grid) -> Tile:
    return Tile(max(0, int(np.ceil(np.log2(max(grid.box.shape) / SIDE)))), 0, 0)


def select_tiles(
    camera: Camera, terrain: Terrain, finest: int = 0, density: float = 1.0, max_depth: float = np.inf
) -> dict[Tile, float]:
    """The tiles that cover the view, coarse ones first, each with the size of its texels on the screen.

    `density` is the device's pixels for one of the camera's. No ground shows beyond `max_depth`.
    """
    unit_texel_px = density * camera.focal_px * terrain.pixel_size  # of level 0, from a distance of 1
    farthest = _measure_farthest_ground(camera)
    # No tile is coarser than suits the farthest ground, so the levels above that are passed over.
    suited = np.ceil(np.log2(_MAX_TEXEL_PX * farthest / unit_texel_px))
    root_level = find_root_tile(terrain.grid).level
    level = int(np.clip(suited, finest, root_level + _LEVELS_ABOVE_ROOT * terrain.is_extended))
    cells = _find_cells_within(farthest, camera, terrain, level)
    found: dict[Tile, float] = {}
    while len(cells):
        points = _sample_ground(terrain, cells, level)
        seen = ~_is_out_of_view(camera, terrain, points, level, max_depth)
        texel_px = unit_texel_px * 2.0**level / _measure_nearest_distance(camera, points)
        split = seen & (texel_px > _MAX_TEXEL_PX) & (level > finest)
        split &= len(found) + seen.sum() + 2 * split.sum() <= _MAX_TILES * density**2
        if level > root_level:  # the imagery has no tile coarser than its root
            split |= seen & ~cells.any(axis=1)
        kept = seen & ~split
        for (row, col), size in zip(cells[kept].tolist(), texel_px[kept].tolist(), strict=True):
            found[Tile(level, row, col)] = size
        level -= 1
        cells = _list_children(cells[split], terrain.bounds, level)
    return found


def _to_span_px(level: int) -> float:
    return SIDE * 2.0**level


def _measure_farthest_ground(camera: Camera) -> float:
    """How far from the eye the view's corner meets the level of the lowest ground."""
    to_corner = np.arctan(np.hypot(*camera.size) / 2 / camera.focal_px)
    return camera.eye[2] / max(np.cos(np.radians(min(camera.tilt, 90)) + to_corner), 1e-3)


def _find_cells_within(distance: float, camera: Camera, terrain: Terrain, level: int) -> Array:
    """(cells, 2) rows and columns of the tiles of a level that may lie so near the eye."""
    centre = terrain.to_pixel(camera.eye)[::-1]
    reach = terrain.to_pixel_span(np.sqrt(max(distance**2 - camera.eye[2] ** 2, 0)))
    top, left, bottom, right = terrain.bounds
    corners = np.clip([centre - reach, centre + reach], (top, left), (bottom - 1, right - 1))
    first, last = (corners // _to_span_px(level)).astype(int)
    return np.argwhere(np.ones(last - first + 1)) + first


def _sample_ground(terrain: Terrain, cells: Array, level: int) -> Array:
    """(cells, samples, 3) points spread over each tile."""
    rows = np.minimum((cells[:, 0, None, None] + _SAMPLE_STEPS[:, None]) * _to_span_px(level), terrain.bounds.bottom)
    cols = np.minimum((cells[:, 1, None, None] + _SAMPLE_STEPS) * _to_span_px(level), terrain.bounds.right)
    return terrain.to_world(cols, rows).reshape(len(cells), -1, 3)


def _is_out_of_view(camera: Camera, terrain: Terrain, points: Array, level: int, max_depth: float) -> Array:
    """Whether all of a tile's samples lie beyond one side of the view, or beyond its end."""
    # Between the samples the ground may rise or fall by about as much again.
    relief = np.ptp(points[..., 2], axis=1)[:, None, None]
    slack = relief / 2 + 0.02 * min(terrain.top, _to_span_px(level) * terrain.pixel_size)
    local = (points - camera.eye) @ camera.axes.T
    sideways = local[..., :2]
    depth = local[..., 2:]
    reach = depth * (np.array(camera.size) / 2 / camera.focal_px) + slack
    is_beyond = (sideways > reach).all(axis=1) | (sideways < -reach).all(axis=1) | (depth > max_depth).all(axis=1)
    return is_beyond.any(axis=1)


def _measure_nearest_distance(camera: Camera, points: Array) -> Array:
    """From the eye to each tile's bounding box."""
    nearest = np.clip(camera.eye, points.min(axis=1), points.max(axis=1))
    return np.maximum(np.linalg.norm(nearest - camera.eye, axis=1), 1e-9)


def _list_children(cells: Array, bounds: Box, level: int) -> Array:
    """Those at `level` that begin before the bounds end."""
    children = (2 * cells[:, None] + _QUARTERS).reshape(-1, 2)
    return children[(children * _to_span_px(level) < (bounds.bottom, bounds.right)).all(axis=1)]

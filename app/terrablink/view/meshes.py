"""The ground as pyvista meshes, a tile at a time."""

import numpy as np
import pyvista  # its Plotter and Texture would add half a second to the start, so they are not used

from terrablink.arrays import Array
from terrablink.view.quadtree import Tile
from terrablink.view.terrain import Terrain

_MAX_CELLS = 32
_FINE_SPACING_PX = 8  # heights closer than this belong to a small scene, which can afford twice the cells


def tile_mesh(terrain: Terrain, tile: Tile) -> tuple[pyvista.PolyData, Array]:
    """The mesh, and its origin: points are relative to it, since float32 cannot hold map coordinates."""
    rows, cols = _lattice(terrain, tile)
    points = terrain.to_world(cols, rows[:, None])
    uv = np.stack(np.meshgrid(cols / tile.span_px - tile.col, rows / tile.span_px - tile.row), axis=-1)
    if not terrain.flat:
        # The scene's own rim has no neighbour, and so needs no skirt.
        sides = [_inner_ends(rows, terrain.grid.height), _inner_ends(cols, terrain.grid.width)]
        points = _with_skirt(points, sides)
        uv = np.pad(uv, [*sides, (0, 0)], "edge")
    origin = points[0, 0].copy()
    vertices = (points - origin).reshape(-1, 3).astype(np.float32)
    mesh = pyvista.PolyData.from_regular_faces(vertices, _triangles(*points.shape[:2]), deep=True)
    mesh.active_texture_coordinates = uv.reshape(-1, 2).astype(np.float32)
    return mesh, origin


def _lattice(terrain: Terrain, tile: Tile) -> tuple[Array, Array]:
    """The rows and the columns of a tile's vertices, in the grid's pixels. They stop at the grid's edge."""
    most = 2 * _MAX_CELLS if terrain.spacing_px < _FINE_SPACING_PX else _MAX_CELLS
    cells = 1 if terrain.flat else int(np.clip(tile.span_px / terrain.spacing_px, 1, most))
    steps = np.arange(cells + 1) / cells
    rows = np.unique(np.minimum((tile.row + steps) * tile.span_px, terrain.grid.height))
    cols = np.unique(np.minimum((tile.col + steps) * tile.span_px, terrain.grid.width))
    return rows, cols


def _inner_ends(axis_px: Array, length_px: int) -> tuple[int, int]:
    return int(axis_px[0] > 0), int(axis_px[-1] < length_px)


def _with_skirt(points: Array, sides: list[tuple[int, int]]) -> Array:
    """A skirt hangs from the chosen sides, and hides the crack beside a coarser neighbour."""
    steepest_step = max(float(abs(np.diff(points[..., 2], axis=axis)).max()) for axis in (0, 1))
    skirted = np.pad(points, [*sides, (0, 0)], "edge")
    skirted[..., 2] -= np.pad(np.zeros(points.shape[:2]), sides, constant_values=2 * steepest_step)
    return skirted


def _triangles(row_count: int, col_count: int) -> Array:
    """(triangles, 3) vertex numbers, two triangles to a cell."""
    vertex = np.arange(row_count * col_count).reshape(row_count, col_count)
    top_left, top_right = vertex[:-1, :-1], vertex[:-1, 1:]
    low_left, low_right = vertex[1:, :-1], vertex[1:, 1:]
    return np.stack([top_left, top_right, low_right, top_left, low_right, low_left], axis=-1).reshape(-1, 3)

"""Which tiles a view needs."""

from typing import NamedTuple

import numpy as np

from terrablink.imagery.grid import Box, Grid
from terrablink.view.camera import Camera
from terrablink.view.terrain import Terrain

SIDE = 256
_MOST_TEXEL_PX = 1.5
_MOST_TILES = 160
_STEPS = np.linspace(0, 1, 5)


class Tile(NamedTuple):
    """A texel is `2 ** level` of the grid's pixels wide."""

    level: int
    row: int
    col: int

    @property
    def box(self) -> Box:
        return Box(self.row, self.col, self.row + 1, self.col + 1).scaled(SIDE)

    @property
    def span_px(self) -> float:
        return SIDE * 2.0**self.level

    def ancestor(self, level: int) -> "Tile":
        return Tile(level, self.row >> level - self.level, self.col >> level - self.level)


def root_of(grid: Grid) -> Tile:
    return Tile(max(0, int(np.ceil(np.log2(max(grid.box.shape) / SIDE)))), 0, 0)


def visible_tiles(camera: Camera, terrain: Terrain, finest: int = 0, density: float = 1.0) -> dict[Tile, float]:
    """The tiles that cover the view, coarse ones first, each with the size of its texels on the screen.

    `density` is the device's pixels for one of the camera's.
    """
    grid, level = terrain.grid, root_of(terrain.grid).level
    # No tile is coarser than suits the farthest ground, so the levels above that are passed over.
    farthest = camera.eye[2] / max(
        np.cos(np.radians(min(camera.tilt, 90)) + np.arctan(np.hypot(*camera.size) / 2 / camera.focal_px)), 1e-3
    )
    level = int(
        np.clip(
            np.ceil(np.log2(_MOST_TEXEL_PX * farthest / (density * camera.focal_px * terrain.pixel_size))),
            finest,
            level,
        )
    )
    centre, reach = (
        terrain.to_pixel(camera.eye)[::-1],
        terrain.most_pixels(np.sqrt(max(farthest**2 - camera.eye[2] ** 2, 0))),
    )
    first, last = (
        np.clip(centre + sign * reach, 0, np.subtract(grid.box.shape, 1)) // (SIDE * 2.0**level) for sign in (-1, 1)
    )
    cells = np.argwhere(np.ones((last - first + 1).astype(int))) + first.astype(int)
    found: dict[Tile, float] = {}
    half = np.array(camera.size) / 2 / camera.focal_px
    while len(cells):
        span = SIDE * 2.0**level
        rows = np.minimum((cells[:, 0, None, None] + _STEPS[:, None]) * span, grid.height)
        cols = np.minimum((cells[:, 1, None, None] + _STEPS) * span, grid.width)
        points = terrain.to_world(cols, rows).reshape(len(cells), -1, 3)
        # Between the samples the ground may rise or fall by about as much again.
        slack = np.ptp(points[..., 2], axis=1)[:, None, None] / 2 + 0.02 * min(terrain.top, span * terrain.pixel_size)
        local = (points - camera.eye) @ camera.axes.T
        reach = local[..., 2:] * half + slack
        outside = (local[..., :2] > reach).all(axis=1).any(axis=1) | (local[..., :2] < -reach).all(axis=1).any(axis=1)
        low, high = points.min(axis=1), points.max(axis=1)
        nearest = np.linalg.norm(np.clip(camera.eye, low, high) - camera.eye, axis=1)
        texel = density * camera.focal_px * terrain.pixel_size * 2.0**level / np.maximum(nearest, 1e-9)
        split = ~outside & (texel > _MOST_TEXEL_PX) & (level > finest)
        split &= len(found) + (~outside).sum() + 2 * split.sum() <= _MOST_TILES * density**2
        kept = ~outside & ~split
        found |= {
            Tile(level, *cell): size for cell, size in zip(cells[kept].tolist(), texel[kept].tolist(), strict=True)
        }
        if not split.any():
            break
        cells = (2 * cells[split, None] + [[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(-1, 2)
        cells, level = cells[(cells * span / 2 < grid.box.shape).all(axis=1)], level - 1
    return found

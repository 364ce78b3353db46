"""The ground: a grid's pixels laid out in metres east and north of its centre, at their heights."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np
from affine import Affine
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.raster.stack import Stack

_MAX_NODES = 1024
_MARGIN_SIDES = 16  # of the extended ground, in lengths of the grid's longer side
_MAX_MARGIN_M = 1_000_000  # further off, the grid's projection may fold or fail
_SINKING_SHARE = 0.4  # of that side, within which the extended ground has sunk
_SIGHT_SHARES = np.geomspace(0.02, 1, 10)  # where a line of sight is tried, on its way up to the highest ground
_MAX_SIGHT_LINES = 1500
_SIGHT_SLACK = 0.5  # in node spacings: meshes are coarser than the nodes, so ground this little higher hides nothing


def measure_margin_px(grid: Grid) -> int:
    """How far the extended ground reaches beyond a grid."""
    return int(min(_MARGIN_SIDES * max(grid.box.shape), _MAX_MARGIN_M / grid.pixel_size))


@dataclass(frozen=True, eq=False)
class Terrain:
    """`nodes` are heights at every `spacing_px`-th pixel corner. Meshes and picks use the same ones."""

    grid: Grid
    nodes: Array = field(default_factory=lambda: np.zeros((2, 2), np.float32))
    spacing_px: int = 0
    exaggeration: float = 1.0
    is_extended: bool = False
    """Whether there is ground beyond the grid, for layers and a basemap. It sinks to the level of the lowest."""

    @classmethod
    def read(cls, stack: Stack, survey: Survey) -> "Terrain":
        """From the survey's DEM. Without one the ground is flat."""
        grid = survey.grid
        side = max(grid.box.shape)
        spacing = 4 if side <= 512 else max(8, 2 ** int(np.ceil(np.log2(side / _MAX_NODES))))
        lattice = grid.transform @ Affine.scale(spacing) @ Affine.translation(-0.5, -0.5)
        heights = stack.read_heights(
            survey, Grid.of(grid.crs, lattice, grid.width // spacing + 2, grid.height // spacing + 2)
        )
        if (void := np.isnan(heights)).all():
            return cls(grid)
        # A void takes the nearest known height, so that it makes no pit.
        _, nearest = cv2.distanceTransformWithLabels(
            void.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        return cls(grid, heights[~void][nearest - 1], spacing)

    def exaggerate(self, factor: float) -> "Terrain":
        return replace(self, exaggeration=factor)

    def extend(self, is_extended: bool) -> "Terrain":
        return self if is_extended == self.is_extended else replace(self, is_extended=is_extended)

    @cached_property
    def bounds(self) -> Box:
        """Of all the ground, in the grid's pixels."""
        return self.grid.box.grow(measure_margin_px(self.grid) if self.is_extended else 0)

    @cached_property
    def relief_bounds(self) -> Box:
        """Beyond these, the ground is level."""
        return self.grid.box.grow(int(np.ceil(_SINKING_SHARE * max(self.grid.box.shape))))

    @property
    def flat(self) -> bool:
        return not self.spacing_px

    @cached_property
    def matrix(self) -> Array:
        """(2, 2), from columns and rows to east and north."""
        return self.grid.ground_matrix()

    @cached_property
    def pixel_size(self) -> float:
        return self.grid.pixel_size

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def _lowest(self) -> float:
        return float(self.nodes.min())

    @cached_property
    def top(self) -> float:
        """The ground's z runs from 0 to this."""
        return (float(self.nodes.max()) - self._lowest) * self.exaggeration

    @cached_property
    def extent(self) -> Array:
        """From west to east, and from south to north."""
        return abs(self.matrix) @ [self.grid.width, self.grid.height]

    def height_m(self, col: ArrayLike, row: ArrayLike) -> Array:
        """The DEM's height, bilinear between the nodes and not exaggerated."""
        if self.flat:
            return np.zeros(np.broadcast(col, row).shape)
        # The position among the nodes. fmax also takes NaN to the edge.
        node_row, node_col = (
            np.fmin(np.fmax(np.divide(position_px, self.spacing_px), 0), node_count - 1.000001)
            for position_px, node_count in zip((row, col), self.nodes.shape, strict=True)
        )
        top, left = node_row.astype(int), node_col.astype(int)
        upper, lower = (
            self.nodes[line, left] + (self.nodes[line, left + 1] - self.nodes[line, left]) * (node_col - left)
            for line in (top, top + 1)
        )
        return upper + (lower - upper) * (node_row - top)

    def to_world(self, col: ArrayLike, row: ArrayLike) -> Array:
        """(..., 3) points on the ground."""
        u, v = np.subtract(col, self.grid.width / 2), np.subtract(row, self.grid.height / 2)
        (a, b), (c, d) = self.matrix.tolist()
        points = np.zeros((*np.broadcast(u, v).shape, 3))
        points[..., 0], points[..., 1] = a * u + b * v, c * u + d * v
        if not self.flat:
            points[..., 2] = (self.height_m(col, row) - self._lowest) * self.exaggeration
            if self.is_extended:
                points[..., 2] *= self._measure_share_of_height(u, v)
        return points

    def _measure_share_of_height(self, u: Array, v: Array) -> Array:
        """At columns and rows from the grid's centre: 1 on the grid, and falling smoothly to 0 beyond it."""
        beyond_px = np.hypot(np.fmax(abs(u) - self.grid.width / 2, 0), np.fmax(abs(v) - self.grid.height / 2, 0))
        return (1 + np.cos(np.pi * np.minimum(beyond_px / -self.relief_bounds.top, 1))) / 2

    def to_pixel(self, world: Array) -> Array:
        """(..., 2) columns and rows under (..., 3) points."""
        return world[..., :2] @ self._inverse.T + [self.grid.width / 2, self.grid.height / 2]

    def to_pixel_span(self, distance: float) -> Array:
        """The most rows and columns that a distance on the ground can span."""
        return distance * np.hypot(*self._inverse.T)[::-1]

    def drop_to_ground(self, world: Array) -> Array:
        """The points of the ground straight below (..., 3) points."""
        pixel = self.to_pixel(world)
        return self.to_world(pixel[..., 0], pixel[..., 1])

    @cached_property
    def _max_slope(self) -> float:
        down, across = (float(abs(np.diff(self.nodes, axis=axis)).max()) for axis in (0, 1))
        return float(np.hypot(down, across)) * self.exaggeration / (self.spacing_px * self.pixel_size)

    def hides(self, points: Array, eye: Array) -> Array:
        """Which of (points, 3) on the ground lie behind a ridge.

        The points follow lines, so of many only a sample is tested, and the neighbours share its answer.
        """
        if self.flat or not len(points):
            return np.zeros(len(points), bool)
        stride = 1 + len(points) // _MAX_SIGHT_LINES
        tried = points[::stride]
        sights = eye - tried
        shallow = np.flatnonzero(sights[:, 2] < self._max_slope * np.hypot(sights[:, 0], sights[:, 1]))
        starts, sights = tried[shallow], sights[shallow]
        to_the_top = np.minimum((self.top - starts[:, 2]) / np.maximum(sights[:, 2], 1e-9), 1)
        along = starts + (_SIGHT_SHARES[:, None] * to_the_top)[..., None] * sights
        buried = self.drop_to_ground(along)[..., 2] - along[..., 2]
        hidden = np.zeros(len(tried), bool)
        hidden[shallow] = (buried > _SIGHT_SLACK * self.spacing_px * self.pixel_size).any(axis=0)
        return np.repeat(hidden, stride)[: len(points)]

    def intersect_ray(self, origin: Array, direction: Array) -> Array | None:
        """Where a ray first meets the ground, which runs on level beyond the grid."""
        if self.flat or not self.top:
            return origin - direction * origin[2] / direction[2] if direction[2] < -1e-6 else None
        falling = direction[2] < -1e-6
        near = max(0.0, (self.top - origin[2]) / direction[2]) if falling else 0.0
        reach = near + 2 * float(np.hypot(*self.extent)) + self.top
        far = min(-origin[2] / direction[2] * (1 + 1e-9), reach) if falling else reach
        across = (far - near) * np.hypot(*direction[:2]) / (self.spacing_px * self.pixel_size)
        # Step along the ray, and then twice more within the step that crosses the ground.
        for count in (int(np.clip(2 * across, 16, 4096)), 32, 32):
            steps = np.linspace(near, far, count)
            points = origin + steps[:, None] * direction
            below = np.flatnonzero(points[:, 2] <= self.drop_to_ground(points)[:, 2])
            if not len(below):
                return origin - direction * origin[2] / direction[2] if falling else None
            near = steps[max(below[0] - 1, 0)]
            far = steps[below[0]]
        return origin + far * direction

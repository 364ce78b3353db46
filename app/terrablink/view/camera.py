"""A camera that moves like a globe viewer's. Screen positions are in pixels from the top left."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from terrablink.arrays import Array
from terrablink.view.terrain import Terrain

FIELD_OF_VIEW = 30.0
MAX_TILT = 78.0
_MAX_ZOOM = 96.0  # screen pixels for one of the grid's
_FIT_MARGIN = 1.08
_FRAMED_SHARE = 0.82  # of the view, which leaves its edges to the dates and legends
_MAX_FITS_AWAY = 4  # the farthest distance, as a multiple of the one that shows the whole scene
_CLEARANCE = 0.05  # of the eye above the ground, as a share of the distance
_MIN_DIP = 0.02  # along a ray nearer the horizon than this, the ground would run away from a drag


@dataclass(frozen=True)
class Camera:
    """It looks at `target` from `distance`. Tilt 0 is straight down, and heading 0 has north up."""

    target: tuple[float, float, float]
    distance: float
    heading: float = 0.0
    tilt: float = 0.0
    size: tuple[int, int] = (800, 600)

    @classmethod
    def fitting(cls, terrain: Terrain, size: tuple[int, int], tilt: float = 0.0) -> "Camera":
        centre = terrain.to_world(terrain.grid.width / 2, terrain.grid.height / 2)
        camera = cls(_triple(centre), 1.0, 0.0, tilt, size)
        return replace(
            camera, distance=_FIT_MARGIN * camera.focal_px * float(np.max(terrain.extent / size)) + terrain.top
        )

    @property
    def focal_px(self) -> float:
        return self.size[1] / 2 / float(np.tan(np.radians(FIELD_OF_VIEW / 2)))

    @cached_property
    def axes(self) -> Array:
        """Rows: right, up and forward."""
        h, t = np.radians([self.heading, self.tilt])
        ahead = np.array([np.sin(h), np.cos(h), 0])
        sky = np.array([0, 0, 1])
        right = [np.cos(h), -np.sin(h), 0]
        return np.array([right, ahead * np.cos(t) + sky * np.sin(t), ahead * np.sin(t) - sky * np.cos(t)])

    @cached_property
    def eye(self) -> Array:
        return self.target - self.distance * self.axes[2]

    def project(self, points: Array) -> tuple[Array, Array]:
        """(..., 2) screen positions, NaN behind the camera; and the points' depths."""
        local = (points - self.eye) @ self.axes.T
        depth = local[..., 2]
        scale = self.focal_px / np.where(depth > 1e-9, depth, np.nan)
        return np.stack([self.size[0] / 2 + local[..., 0] * scale, self.size[1] / 2 - local[..., 1] * scale], -1), depth

    def sees(self, screen: Array, margin: float = 0) -> Array:
        return (abs(screen[..., 0] - self.size[0] / 2) <= self.size[0] / 2 + margin) & (
            abs(screen[..., 1] - self.size[1] / 2) <= self.size[1] / 2 + margin
        )

    def may_see(self, centres: Array, radii: Array) -> Array:
        """False for the spheres that lie wholly out of view."""
        local = (centres - self.eye) @ self.axes.T
        slopes = np.divide(self.size, 2 * self.focal_px)
        outside = (abs(local[:, :2]) - local[:, 2:] * slopes) / np.hypot(1, slopes)
        return outside.max(axis=1) <= radii

    def ray(self, x: float, y: float) -> Array:
        direction = np.array([x - self.size[0] / 2, self.size[1] / 2 - y, self.focal_px]) @ self.axes
        return direction / np.linalg.norm(direction)

    def pick(self, terrain: Terrain, x: float, y: float) -> Array | None:
        return terrain.hit(self.eye, self.ray(x, y))

    def zoom(self, terrain: Terrain) -> float:
        """Screen pixels for one of the grid's, at the target."""
        return self.focal_px * terrain.pixel_size / self.distance

    def looking_at(self, terrain: Terrain, col: float, row: float, span_px: float) -> "Camera":
        """Centred on a pixel, with `span_px` of them across the shorter side."""
        distance = self.focal_px * span_px * terrain.pixel_size / min(self.size)
        return replace(self, target=_triple(terrain.to_world(col, row)), distance=distance).above(terrain)

    def backed_off(self, terrain: Terrain, pixels: Array) -> "Camera":
        """Just far enough from its target to show (points, 2) columns and rows, with a margin."""
        local = (terrain.to_world(*pixels.T) - self.target) @ self.axes.T
        slopes = _FRAMED_SHARE * np.divide(self.size, 2 * self.focal_px)
        needed = float((abs(local[:, :2]) / slopes - local[:, 2:]).max())
        return replace(self, distance=needed).above(terrain) if needed > self.distance else self

    def dragged(self, terrain: Terrain, grabbed: Array, x: float, y: float) -> "Camera":
        """Slid sideways until the grabbed point is under the cursor."""
        direction = self.ray(x, y)
        if direction[2] > -_MIN_DIP or grabbed[2] >= self.eye[2]:
            return self
        under_cursor = self.eye + direction * (grabbed[2] - self.eye[2]) / direction[2]
        overshoot = self.distance * (0.15 + np.sin(np.radians(self.tilt)) / 2)  # how far past the scene's edge
        limit = np.maximum(np.r_[terrain.extent / 2 + overshoot, np.inf], np.abs(self.target))
        target = np.clip(self.target + grabbed - under_cursor, -limit, limit)
        return replace(self, target=_triple(target)).above(terrain)

    def zoomed(self, terrain: Terrain, factor: float, x: float, y: float) -> "Camera":
        """`factor` times closer to the ground under the cursor, which stays there."""
        anchor = self.pick(terrain, x, y)
        anchor = np.array(self.target) if anchor is None else anchor
        nearest = self.focal_px * terrain.pixel_size / _MAX_ZOOM
        farthest = max(_MAX_FITS_AWAY * Camera.fitting(terrain, self.size).distance, self.distance)
        factor = float(np.clip(factor, self.distance / farthest, max(1, np.linalg.norm(anchor - self.eye) / nearest)))
        moved = replace(self, target=_triple(anchor + (self.target - anchor) / factor), distance=self.distance / factor)
        return moved.above(terrain).anchored(terrain)

    def anchored(self, terrain: Terrain) -> "Camera":
        """The same view, with its target on the ground, so that it turns about what is in the middle."""
        ground = terrain.hit(self.eye, self.axes[2])
        if ground is None:
            return self
        return replace(self, target=_triple(ground), distance=max(float(np.linalg.norm(ground - self.eye)), 1e-6))

    def turned(self, terrain: Terrain, heading: float, tilt: float) -> "Camera":
        """By these degrees more. It stops tilting where it would touch the ground."""
        wanted = float(np.clip(self.tilt + tilt, 0, MAX_TILT))
        for attempt in np.arange(wanted, 0, -1.0):
            camera = replace(self, heading=(self.heading + heading) % 360, tilt=float(attempt))
            if camera.above(terrain) is camera:
                return camera
        return replace(self, heading=(self.heading + heading) % 360, tilt=0.0).above(terrain)

    def above(self, terrain: Terrain) -> "Camera":
        """Lifted, if need be, clear of the ground."""
        lift = terrain.under(self.eye)[2] + _CLEARANCE * self.distance - self.eye[2]
        return self if lift <= 0 else replace(self, target=_triple(np.add(self.target, [0, 0, lift])))

    def towards(self, end: "Camera", fraction: float) -> "Camera":
        """A point of the flight to `end`, which rises with the distance to cover."""
        if fraction >= 1:
            return end
        eased = fraction * fraction * (3 - 2 * fraction)
        start = np.array(self.target)
        stop = np.array(end.target)
        apart = float(np.linalg.norm(stop - start))
        rise = 4 * eased * (1 - eased) * max(0.0, 1.2 * apart - max(self.distance, end.distance))
        return Camera(
            _triple(start + (stop - start) * eased),
            self.distance * (end.distance / self.distance) ** eased + rise,
            self.heading + ((end.heading - self.heading + 180) % 360 - 180) * eased,
            self.tilt + (end.tilt - self.tilt) * eased,
            end.size,
        )


def _triple(point: ArrayLike) -> tuple[float, float, float]:
    x, y, z = np.asarray(point, float).tolist()
    return x, y, z

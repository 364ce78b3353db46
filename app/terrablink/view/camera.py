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
_TILTED_FIT_MARGIN = 1.08
_FRAMED_SHARE = 0.82  # of the view, which leaves its edges to the dates and legends
_MAX_FITS_AWAY = 4  # the farthest distance, as a multiple of the one that shows the whole scene
_NEARLY = 0.95
_CLEARANCE = 0.05  # of the eye above the ground, as a share of the distance
_MIN_DIP = 0.02  # along a ray nearer the horizon than this, the ground would run away from a drag
_RIM = np.array([[0, 0], [0.5, 0], [1, 0], [1, 0.5], [1, 1], [0.5, 1], [0, 1], [0, 0.5]])  # in shares of the view
_MAX_FOOTPRINT_REACH = 2.0  # times the distance. Ground beyond that is a backdrop, which may end.
_RELIEF_ROUNDS = 3  # of following the rim's rays to the ground's height
_MAX_CLOSING_IN = 2.5
_SLIDE_SHARES = np.linspace(1, 0, 33)


@dataclass(frozen=True)
class Camera:
    """It looks at `target` from `distance`. Tilt 0 is straight down, and heading 0 has north up.

    It never changes: a method that moves it returns a new camera. Angles are in degrees.
    """

    target: tuple[float, float, float]
    distance: float
    heading: float = 0.0
    tilt: float = 0.0
    size: tuple[int, int] = (800, 600)

    @classmethod
    def fit(cls, terrain: Terrain, size: tuple[int, int], tilt: float = 0.0) -> "Camera":
        """A camera that shows the whole scene."""
        centre = terrain.to_world(terrain.grid.width / 2, terrain.grid.height / 2)
        camera = cls(_to_tuple(centre), 1.0, 0.0, tilt, size)
        ground_per_screen_px = float(np.max(terrain.extent / size))
        margin = _TILTED_FIT_MARGIN if tilt else 1.0
        return replace(camera, distance=margin * camera.focal_px * ground_per_screen_px + terrain.top)

    @property
    def focal_px(self) -> float:
        return self.size[1] / 2 / float(np.tan(np.radians(FIELD_OF_VIEW / 2)))

    @cached_property
    def axes(self) -> Array:
        """Rows: right, up and forward."""
        heading, tilt = np.radians([self.heading, self.tilt])
        ahead = np.array([np.sin(heading), np.cos(heading), 0])
        sky = np.array([0, 0, 1])
        right = [np.cos(heading), -np.sin(heading), 0]
        return np.array([right, ahead * np.cos(tilt) + sky * np.sin(tilt), ahead * np.sin(tilt) - sky * np.cos(tilt)])

    @cached_property
    def eye(self) -> Array:
        return self.target - self.distance * self.axes[2]

    def project(self, points: Array) -> tuple[Array, Array]:
        """(..., 2) screen positions, NaN behind the camera; and the points' depths."""
        right, up, depth = self._to_local(points)
        scale = self.focal_px / np.where(depth > 1e-9, depth, np.nan)
        return np.stack([self.size[0] / 2 + right * scale, self.size[1] / 2 - up * scale], -1), depth

    def _to_local(self, points: Array) -> Array:
        """(3, ...) distances along the axes. Each lies together in memory, which is several times quicker."""
        local = self.axes @ points.reshape(-1, 3).T - (self.axes @ self.eye)[:, None]
        return local.reshape(3, *points.shape[:-1])

    def sees(self, screen: Array, margin: float | Array = 0) -> Array:
        """Which of (..., 2) screen positions lie in the view, or within `margin` of it."""
        across, down = (abs(screen[..., axis] - side / 2) <= side / 2 + margin for axis, side in enumerate(self.size))
        return np.asarray(across & down)

    def may_see(self, centres: Array, radii: Array) -> Array:
        """False for the spheres that lie wholly out of view."""
        local = self._to_local(centres)
        slopes = np.divide(self.size, 2 * self.focal_px)[:, None]
        outside = (abs(local[:2]) - local[2] * slopes) / np.hypot(1, slopes)
        return outside.max(axis=0) <= radii

    def cast_ray(self, x: float, y: float) -> Array:
        """The unit direction from the eye through a screen position."""
        direction = np.array([x - self.size[0] / 2, self.size[1] / 2 - y, self.focal_px]) @ self.axes
        return direction / np.linalg.norm(direction)

    def pick(self, terrain: Terrain, x: float, y: float) -> Array | None:
        """The point of the ground at a screen position. None in the sky."""
        return terrain.intersect_ray(self.eye, self.cast_ray(x, y))

    def zoom(self, terrain: Terrain) -> float:
        """Screen pixels for one of the grid's, at the target."""
        return self.focal_px * terrain.pixel_size / self.distance

    def look_at(self, terrain: Terrain, col: float, row: float, span_px: float) -> "Camera":
        """Centre on a pixel, with `span_px` of them across the shorter side."""
        distance = self.focal_px * span_px * terrain.pixel_size / min(self.size)
        return replace(self, target=_to_tuple(terrain.to_world(col, row)), distance=distance).lift_above(terrain)

    def back_off(self, terrain: Terrain, pixels: Array) -> "Camera":
        """Move just far enough from the target to show (points, 2) columns and rows, with a margin."""
        local = (terrain.to_world(*pixels.T) - self.target) @ self.axes.T
        slopes = _FRAMED_SHARE * np.divide(self.size, 2 * self.focal_px)
        needed = float((abs(local[:, :2]) / slopes - local[:, 2:]).max())
        return replace(self, distance=needed).lift_above(terrain) if needed > self.distance else self

    def _find_footprint(self, terrain: Terrain, relief_rounds: int) -> Array:
        """The columns and rows under the view's rim. With no rounds, the ground is taken to be level."""
        offsets = (_RIM - 0.5) * self.size * (1, -1) / self.focal_px
        rays = np.c_[offsets, np.ones(len(_RIM))] @ self.axes
        dips = np.maximum(-rays[:, 2], _MIN_DIP)
        heights = np.full(len(_RIM), self.target[2])
        for _ in range(relief_rounds + 1):
            depths = np.clip((self.eye[2] - heights) / dips, 0, _MAX_FOOTPRINT_REACH * self.distance)
            points = self.eye + depths[:, None] * rays
            heights = terrain.drop_to_ground(points)[:, 2]
        return terrain.to_pixel(points)

    def close_in(self, terrain: Terrain) -> "Camera":
        """Move near enough to the target for a small scene to be able to fill the view."""
        spans_px = np.ptp(self._find_footprint(terrain, 0), axis=0)
        excess = float(np.max(spans_px / (terrain.grid.width, terrain.grid.height)))
        if excess <= 1:
            return self
        return replace(self, distance=self.distance / min(excess, _MAX_CLOSING_IN)).lift_above(terrain)

    def slide_onto_scene(self, terrain: Terrain, pixels: Array) -> "Camera":
        """Slide until no edge of the scene shows, or as far as keeps (points, 2) columns and rows in view."""
        kept = terrain.to_world(*pixels.T)
        # Ahead first, since a tilted view is narrower at its foot, and that decides how far it can slide sideways.
        axes = np.argsort(abs(self.axes[0, :2] @ terrain.matrix))
        camera = self
        for _ in range(1 if terrain.flat else 2):  # a slide brings ground of other heights under the rim
            footprint = camera._find_footprint(terrain, 0 if terrain.flat else _RELIEF_ROUNDS)
            least_px = -footprint.min(axis=0)
            most_px = (terrain.grid.width, terrain.grid.height) - footprint.max(axis=0)
            shift_px = np.where(least_px > most_px, (least_px + most_px) / 2, np.clip(0, least_px, most_px))
            if not shift_px.any():
                break
            for along_axis in np.diag(shift_px)[axes]:
                camera = camera._slide(np.r_[terrain.matrix @ along_axis, 0], kept)
        return camera.lift_above(terrain)

    def _slide(self, shift: Array, kept: Array) -> "Camera":
        """By as much of `shift` as leaves the points `kept` in view."""
        screen, _ = self.project(kept - _SLIDE_SHARES[:, None, None] * shift)
        share = _SLIDE_SHARES[self.sees(screen, margin=0.5).all(axis=1)].max(initial=0)
        return replace(self, target=_to_tuple(self.target + share * shift))

    def drag(self, terrain: Terrain, grabbed: Array, x: float, y: float) -> "Camera":
        """Slide sideways until the grabbed point is under the cursor."""
        direction = self.cast_ray(x, y)
        if direction[2] > -_MIN_DIP or grabbed[2] >= self.eye[2]:
            return self
        under_cursor = self.eye + direction * (grabbed[2] - self.eye[2]) / direction[2]
        overshoot = self.distance * (0.15 + np.sin(np.radians(self.tilt)) / 2)  # how far past the scene's edge
        limit = np.maximum(np.r_[terrain.extent / 2 + overshoot, np.inf], np.abs(self.target))
        target = np.clip(self.target + grabbed - under_cursor, -limit, limit)
        return replace(self, target=_to_tuple(target)).lift_above(terrain)

    def zoom_by(self, terrain: Terrain, factor: float, x: float, y: float) -> "Camera":
        """Move `factor` times closer to the ground under the cursor, which stays there."""
        anchor = self.pick(terrain, x, y)
        anchor = np.array(self.target) if anchor is None else anchor
        nearest = self.focal_px * terrain.pixel_size / _MAX_ZOOM
        farthest = max(self._find_farthest(terrain), self.distance)
        max_factor = max(1, float(np.linalg.norm(anchor - self.eye)) / nearest)
        factor = float(np.clip(factor, self.distance / farthest, max_factor))
        target = anchor + (self.target - anchor) / factor
        moved = replace(self, target=_to_tuple(target), distance=self.distance / factor)
        return moved.lift_above(terrain).anchor(terrain)

    def _find_farthest(self, terrain: Terrain) -> float:
        return _MAX_FITS_AWAY * Camera.fit(terrain, self.size).distance

    def is_zoomed_out(self, terrain: Terrain) -> bool:
        """Whether it is about as far away as `zoom_by` goes."""
        return self.distance >= _NEARLY * self._find_farthest(terrain)

    def anchor(self, terrain: Terrain) -> "Camera":
        """Keep the view, and move its target onto the ground, so that it turns about what is in the middle."""
        ground = terrain.intersect_ray(self.eye, self.axes[2])
        if ground is None:
            return self
        return replace(self, target=_to_tuple(ground), distance=max(float(np.linalg.norm(ground - self.eye)), 1e-6))

    def turn(self, terrain: Terrain, heading: float, tilt: float) -> "Camera":
        """Turn and tilt by these degrees. It stops tilting where it would touch the ground."""
        wanted = float(np.clip(self.tilt + tilt, 0, MAX_TILT))
        for attempt in np.arange(wanted, 0, -1.0):
            camera = replace(self, heading=(self.heading + heading) % 360, tilt=float(attempt))
            if camera.lift_above(terrain) is camera:
                return camera
        return replace(self, heading=(self.heading + heading) % 360, tilt=0.0).lift_above(terrain)

    def lift_above(self, terrain: Terrain) -> "Camera":
        """Rise clear of the ground. If it is clear already, this same camera is returned."""
        lift = terrain.drop_to_ground(self.eye)[2] + _CLEARANCE * self.distance - self.eye[2]
        return self if lift <= 0 else replace(self, target=_to_tuple(np.add(self.target, [0, 0, lift])))

    def fly_towards(self, end: "Camera", fraction: float) -> "Camera":
        """The camera at a fraction of the flight to `end`, which rises with the distance to cover."""
        if fraction >= 1:
            return end
        eased = fraction * fraction * (3 - 2 * fraction)  # smoothstep
        start = np.array(self.target)
        stop = np.array(end.target)
        apart = float(np.linalg.norm(stop - start))
        rise = 4 * eased * (1 - eased) * max(0.0, 1.2 * apart - max(self.distance, end.distance))
        return Camera(
            _to_tuple(start + (stop - start) * eased),
            self.distance * (end.distance / self.distance) ** eased + rise,
            self.heading + ((end.heading - self.heading + 180) % 360 - 180) * eased,
            self.tilt + (end.tilt - self.tilt) * eased,
            end.size,
        )


def _to_tuple(point: ArrayLike) -> tuple[float, float, float]:
    x, y, z = np.asarray(point, float).tolist()
    return x, y, z

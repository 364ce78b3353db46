"""The Earth as a globe: an orthographic camera, its flights, and outlines as points on the unit sphere."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.imagery.grid import wrap_longitude
from terrablink.view.continents import read_continents

MAX_RADIUS_PX = 1e6
"""Nearer than this, a coast's corners would lie farther off the screen than a painter can reach."""

_STEP_DEGREES = 1.0
_CELL_DEGREES = 30
_WHOLE_GLOBE = 0.45  # its radius, as a share of the view's shorter side
_MAX_LATITUDE = 89.0


def to_vectors(lon_lat: Array) -> Array:
    """(points, 2) degrees as (points, 3) unit vectors."""
    lon, lat = np.radians(lon_lat).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def _to_lon_lat(vector: Array) -> tuple[float, float]:
    x, y, z = vector
    return float(np.degrees(np.arctan2(y, x))), float(np.degrees(np.arctan2(z, np.hypot(x, y))))


class Lines(NamedTuple):
    """Lines or rings on the unit sphere, one after another."""

    points: Array
    line: Array
    """Each point's line, counted from 0."""

    @classmethod
    def of(cls, lines: Iterable[shapely.Geometry]) -> "Lines":
        lon_lat, line = shapely.get_coordinates(shapely.segmentize(list(lines), _STEP_DEGREES), return_index=True)
        return cls(to_vectors(lon_lat), line)

    @classmethod
    def around(cls, area: shapely.Geometry | Array) -> "Lines":
        """The rings of polygons in longitude and latitude."""
        return cls.of(shapely.get_rings(shapely.get_parts(area)))

    @property
    def joined(self) -> Array:
        """Whether each point is of the same line as the one before."""
        return np.diff(self.line, prepend=-1) == 0


class Cap(NamedTuple):
    """A round part of the sphere."""

    middle: Array
    angle: float
    """From the middle to the edge, in radians."""

    @classmethod
    def around(cls, points: Array) -> "Cap":
        total = np.unique(points, axis=0).sum(axis=0)  # a ring gives its first corner twice
        length = np.linalg.norm(total)
        middle = total / length if length > 1e-9 else points[0]
        longest_chord = np.linalg.norm(points - middle, axis=1).max()
        return cls(middle, float(2 * np.arcsin(min(longest_chord / 2, 1))))


def _list_cells() -> list[shapely.Geometry]:
    corners = product(range(-180, 180, _CELL_DEGREES), range(-90, 90, _CELL_DEGREES))
    return [shapely.box(lon, lat, lon + _CELL_DEGREES, lat + _CELL_DEGREES) for lon, lat in corners]


@cache
def outline_land() -> Lines:
    """In pieces so small that none which shows reaches round to the middle of the far side."""
    return Lines.around(shapely.intersection(read_continents(), _list_cells()))


@cache
def outline_graticule() -> Lines:
    meridians = ([(lon, -90), (lon, 90)] for lon in range(-180, 180, _CELL_DEGREES))
    parallels = ([(-180, lat), (180, lat)] for lat in range(_CELL_DEGREES - 90, 90, _CELL_DEGREES))
    return Lines.of(map(shapely.LineString, (*meridians, *parallels)))


@dataclass(frozen=True)
class GlobeCamera:
    """It looks straight down on a place, with north up. Screen positions are in pixels from the middle of the view."""

    lon: float
    lat: float
    radius_px: float

    @classmethod
    def framing(cls, cap: Cap, side_px: float, share: float) -> "GlobeCamera":
        """With the cap across that share of a view's shorter side."""
        extent = np.sin(np.clip(cap.angle, 1e-9, np.pi / 2))
        return cls(*_to_lon_lat(cap.middle), share * side_px / 2 / extent).limit(side_px)

    def limit(self, side_px: float) -> "GlobeCamera":
        """No farther than where the whole globe shows, and not over a pole."""
        lat = float(np.clip(self.lat, -_MAX_LATITUDE, _MAX_LATITUDE))
        radius_px = float(np.clip(self.radius_px, _WHOLE_GLOBE * side_px, MAX_RADIUS_PX))
        return GlobeCamera(float(wrap_longitude(np.asarray(self.lon), 0)), lat, radius_px)

    @property
    def _axes(self) -> Array:
        """Right, down and towards the viewer."""
        return to_vectors(np.array([(self.lon + 90, 0), (self.lon, self.lat - 90), (self.lon, self.lat)]))

    def project(self, points: Array) -> tuple[Array, Array]:
        """The screen positions of unit vectors, and which are on the near side. The others are put on the limb."""
        turned = points @ self._axes.T
        on_disc, is_near = turned[:, :2], turned[:, 2] >= 0
        on_disc[~is_near] /= np.linalg.norm(on_disc[~is_near], axis=1, keepdims=True) + 1e-12
        return on_disc * self.radius_px, is_near

    def drag(self, by_px: Array) -> "GlobeCamera":
        """The ground in the middle follows the cursor."""
        right, down = np.degrees(by_px / self.radius_px)
        return replace(self, lon=self.lon - right / max(np.cos(np.radians(self.lat)), 0.2), lat=self.lat + down)

    def zoom(self, factor: float, towards_px: Array) -> "GlobeCamera":
        """What lies at a screen position stays there, as nearly as north can stay up."""
        zoomed = replace(self, radius_px=self.radius_px * factor)
        on_disc = towards_px / self.radius_px
        if on_disc @ on_disc >= 1:
            return zoomed
        ground = np.r_[on_disc, np.sqrt(1 - on_disc @ on_disc)] @ self._axes
        for _ in range(3):
            zoomed = zoomed.drag(towards_px - zoomed.project(ground[None])[0][0])
        return zoomed

    def fly_towards(self, end: "GlobeCamera", progress: float, side_px: float) -> "GlobeCamera":
        """Part of the way through a flight, which rises until both ends are in view."""
        ends = to_vectors(np.array([(self.lon, self.lat), (end.lon, end.lat)]))
        cruise = GlobeCamera.framing(Cap.around(ends), side_px, 0.8)
        start_zoom, end_zoom = np.log([self.radius_px, end.radius_px])
        top_zoom = min(np.log(cruise.radius_px), start_zoom, end_zoom)
        # Zooming and turning take their time by how far each goes, so the turn is made high up.
        rise, descent = start_zoom - top_zoom, end_zoom - top_zoom
        climbed, turned = np.cumsum([rise, 2.0]) / (rise + 2.0 + descent)
        eased = progress * progress * (3 - 2 * progress)
        zoom = np.interp(eased, [0, climbed, turned, 1], [start_zoom, top_zoom, top_zoom, end_zoom])
        share = float(np.interp(eased, [climbed, turned], [0, 1]))
        lon = self.lon + share * (float(wrap_longitude(np.asarray(end.lon), self.lon)) - self.lon)
        return GlobeCamera(lon, self.lat + share * (end.lat - self.lat), float(np.exp(zoom)))

"""The locator map: where a report's sites lie, among continents that need no connection.

It is in plain longitude and latitude, narrowed so that shapes are true in its middle.
"""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.export.report.graticule import choose_degree_step, format_degrees
from terrablink.export.report.site_map import format_svg_path
from terrablink.formats.text import load_template
from terrablink.imagery.grid import wrap_longitude
from terrablink.units import choose_scale_length, format_length
from terrablink.view.continents import read_continents

_WIDTH, _MAX_HEIGHT, _MIN_HEIGHT = 1400, 760, 600
_MARGIN = 1.3  # the map's span over that of its sites
_MIN_COAST_DEGREES = 8  # on a narrower map the coarse coasts would put sites in the sea
_MAX_SCALED_DEGREES = 25  # of latitude; on a taller map no one scale is true
_METRES_PER_DEGREE = 111_195
_INSET_WIDTH, _INSET_DEGREES = 300, 80
_MAX_NAMED, _MAX_NAME_LETTERS = 16, 18
_MAX_ALL_LABELLED, _LABELLED_OF_MORE = 150, 60
_RADIUS, _SMALL_RADIUS = 9, 5
_FONT = 21
_LEADERS = (0, 26, 56)  # the lengths that are tried
_TEXT_ANCHORS = {-1: "end", 0: "middle", 1: "start"}  # by the side of its pin that a label is on
_DIRECTIONS = np.radians([0, 180, -90, 90, -45, -135, 45, 135])


class Pin(NamedTuple):
    """A site on the locator map."""

    number: int
    name: str
    colour: str
    footprint: shapely.Geometry
    lon_lat: tuple[float, float]
    anchor: str
    """The id of its section or its row."""


class _Label(NamedTuple):
    pin: Pin
    text: str
    x: float
    y: float
    text_anchor: str
    leader: str
    """An SVG path from the pin, or empty if it stands beside it."""


@dataclass(frozen=True)
class Locator:
    svg: str
    unlabelled: int
    """How many pins have no label."""
    has_coasts: bool


@dataclass(frozen=True)
class _View:
    """A part of the Earth on a picture. Its longitudes run on across the antimeridian."""

    lon: float
    lat: float
    px_per_lon: float
    px_per_lat: float
    width: int
    height: int

    @classmethod
    def around(cls, lon: float, lat: float, span: tuple[float, float], width: int, heights: tuple[int, int]) -> "_View":
        """It holds a span of longitude and latitude, and nothing beyond the poles or twice."""
        lon_span, lat_span = min(span[0], 360), min(span[1], 180)
        narrowing = math.cos(math.radians(min(abs(lat), 80)))
        px_per_lat = min(width / (lon_span * narrowing), heights[1] / lat_span)
        px_per_lon = max(px_per_lat * narrowing, width / 360)
        height = min(max(lat_span * px_per_lat, heights[0]), 180 * px_per_lat)
        farthest_lat = 90 - height / px_per_lat / 2
        return cls(lon, float(np.clip(lat, -farthest_lat, farthest_lat)), px_per_lon, px_per_lat, width, round(height))

    @property
    def degrees(self) -> tuple[float, float]:
        return self.width / self.px_per_lon, self.height / self.px_per_lat

    def place(self, lon: float, lat: float) -> tuple[float, float]:
        east = float(wrap_longitude(np.array(lon), self.lon)) - self.lon
        x, y = self.width / 2 + east * self.px_per_lon, self.height / 2 - (lat - self.lat) * self.px_per_lat
        return round(x, 1), round(y, 1)

    def trace(self, shape: shapely.Geometry) -> str:
        """What shows of polygons that are cut at the antimeridian, as an SVG path."""
        paths = []
        for turn in (-360, 0, 360):
            left = self.width / 2 + (turn - self.lon) * self.px_per_lon
            top = self.height / 2 + self.lat * self.px_per_lat
            placed = affinity.affine_transform(shape, [self.px_per_lon, 0, 0, -self.px_per_lat, left, top])
            paths.append(format_svg_path(shapely.clip_by_rect(placed, -2, -2, self.width + 2, self.height + 2)))
        return "".join(paths)


def draw_locator(pins: Sequence[Pin]) -> Locator:
    """The first pins lie on top, and are the first to get a label."""
    view = _frame_pins(pins)
    has_coasts = min(view.degrees) >= _MIN_COAST_DEGREES
    large = len(pins) if len(pins) <= _MAX_ALL_LABELLED else _LABELLED_OF_MORE
    radii = [_RADIUS] * large + [_SMALL_RADIUS] * (len(pins) - large)
    points = np.array([view.place(*pin.lon_lat) for pin in pins])
    labels = list(_place_labels(pins[:large], points[:large], view))
    is_regional = view.degrees[1] <= _MAX_SCALED_DEGREES
    svg = load_template("report-locator.svg").render(
        view=view,
        land=view.trace(read_continents()) if has_coasts else None,
        meridians=list(_list_meridians(view)),
        parallels=list(_list_parallels(view)),
        footprints=[(view.trace(pin.footprint), pin.colour) for pin in reversed(pins)],
        pins=list(zip(pins, points.tolist(), radii, strict=True))[::-1],
        labels=labels,
        font=_FONT,
        scale=_choose_scale_bar(view) if is_regional else None,
        inset=_draw_inset(view) if view.degrees[0] < _INSET_DEGREES / 2 else None,
    )
    return Locator(svg, len(pins) - len(labels), has_coasts)


def _frame_pins(pins: Sequence[Pin]) -> _View:
    """It spans the shortest arc of longitude that holds them all."""
    corners = shapely.get_coordinates([pin.footprint for pin in pins])
    lons = np.unique(corners[:, 0])
    gaps = np.diff(lons, append=lons[0] + 360)
    lon_span = 360 - gaps.max()
    middle_lon = float(wrap_longitude(lons[gaps.argmax()] - lon_span / 2, 0))
    south, north = corners[:, 1].min(), corners[:, 1].max()
    span = _MARGIN * lon_span, _MARGIN * (north - south)
    return _View.around(middle_lon, (south + north) / 2, span, _WIDTH, (_MIN_HEIGHT, _MAX_HEIGHT))


def _draw_inset(view: _View) -> tuple[_View, str, str]:
    """A small view of the land round a narrow one, and SVG paths of that land and of the narrow one's frame."""
    inset = _View.around(view.lon, view.lat, (_INSET_DEGREES, 1), _INSET_WIDTH, (_INSET_WIDTH * 2 // 3,) * 2)
    x, y = inset.place(view.lon, view.lat)
    across, down = np.maximum(np.multiply(view.degrees, (inset.px_per_lon, inset.px_per_lat)) / 2, _SMALL_RADIUS)
    frame = shapely.clip_by_rect(
        shapely.box(x - across, y - down, x + across, y + down), 0, 0, inset.width, inset.height
    )
    return inset, inset.trace(read_continents()), format_svg_path(frame)


def _choose_scale_bar(view: _View) -> tuple[float, str]:
    metres_per_px = _METRES_PER_DEGREE / view.px_per_lat
    length_m = choose_scale_length(view.width / 5 * metres_per_px)
    return round(length_m / metres_per_px, 1), format_length(length_m)


# The graticule


def _list_meridians(view: _View) -> Iterator[tuple[float, str]]:
    step = choose_degree_step(view.degrees[0] / 4)
    for lon in wrap_longitude(_list_round_degrees(view.lon, view.degrees[0], step), 0).tolist():
        yield view.place(lon, view.lat)[0], format_degrees(lon, step, "EW")


def _list_parallels(view: _View) -> Iterator[tuple[float, str]]:
    step = choose_degree_step(view.degrees[1] / 2)
    for lat in _list_round_degrees(view.lat, view.degrees[1], step).tolist():
        yield view.place(view.lon, lat)[1], format_degrees(lat, step, "NS")


def _list_round_degrees(middle: float, span: float, step: float) -> Array:
    """None lies at the very edge, where its label would be cut."""
    return step * np.arange(math.ceil((middle - 0.46 * span) / step), math.floor((middle + 0.46 * span) / step) + 1)


# Labels


def _place_labels(pins: Sequence[Pin], points: Array, view: _View) -> Iterator[_Label]:
    """Each goes to the nearest place at which it hides no pin and no other label. Without one it is left out."""
    taken = np.c_[points - _RADIUS, points + _RADIUS]
    for pin, point in zip(pins, points, strict=True):
        text = f"{pin.number} {_shorten(pin.name)}" if len(pins) <= _MAX_NAMED else str(pin.number)
        half = np.array([_estimate_width(text) / 2 + 3, _FONT / 2 + 1])
        for leader, direction in product(_LEADERS, _DIRECTIONS):
            step = np.array([math.cos(direction), math.sin(direction)])
            side = np.sign(step.round(3))
            near = point + side * (_RADIUS + 2) + step * leader
            middle = near + side * half
            low, high = middle - half, middle + half
            is_inside = (low >= 0).all() and (high <= (view.width, view.height)).all()
            if is_inside and not ((low < taken[:, 2:]) & (high > taken[:, :2])).all(axis=1).any():
                taken = np.r_[taken, [[*low, *high]]]
                path = "M{:.1f},{:.1f} {:.1f},{:.1f}".format(*point, *near) if leader else ""
                x, y = near[0] + side[0] * 3, middle[1]
                yield _Label(pin, text, round(x, 1), round(y, 1), _TEXT_ANCHORS[int(side[0])], path)
                break


def _shorten(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LETTERS else name[: _MAX_NAME_LETTERS - 1] + "…"


def _estimate_width(text: str) -> float:
    """The reader's fonts are not known."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    capitals = sum(map(str.isupper, text))
    return _FONT * (0.66 * len(text) + 0.34 * wide + 0.12 * capitals)

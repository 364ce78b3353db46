"""The coordinate grid on a picture: latitude and longitude, or without a CRS the world file's units or pixels.

Lines are contours of the picture's own coordinates, so they are right in any projection, however it is turned.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, cast

import contourpy
import numpy as np

from terrablink.arrays import Array
from terrablink.export.pictures import PictureFrame
from terrablink.imagery.grid import Grid, wrap_longitude
from terrablink.units import choose_scale_length

_LATTICE_STEPS = 33
_LARGE_STEPS_DEGREES = (60, 30, 15, 10)
_MIN_SPACING_PX, _MAX_SPACING_PX = 200, 290  # of the picture; lines are up to 2.5 times closer
_HALF_LETTER_PX = 6
_MIN_SLOPE = 0.5  # to an edge. A line that only grazes it is labelled on the other.


class EdgeLabel(NamedTuple):
    at_px: float
    label: str


@dataclass(frozen=True)
class Graticule:
    path: str
    """All of its lines, in SVG."""
    bottom: list[EdgeLabel]
    left: list[EdgeLabel]
    units: str


class _Line(NamedTuple):
    label: str
    points: Array


def draw_graticule(grid: Grid, frame: PictureFrame) -> Graticule:
    x, y = np.meshgrid(np.linspace(0, frame.width, _LATTICE_STEPS), np.linspace(0, frame.height, _LATTICE_STEPS))
    col, row = ~frame.from_grid @ (x, y)
    if grid.geod:
        lon, lat = grid.to_lon_lat(col, row)
        lines = [*_trace_meridians(x, y, lon), *_trace_parallels(x, y, lat)]
        units = "latitude and longitude" + (" (WGS 84)" if grid.on_earth else "")
    else:
        lines = [line for values in grid.to_xy(col, row) for line in _trace_plain(x, y, values)]
        units = "the imagery's own map units" if grid.is_georeferenced else "pixels"
    path = "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.points) for line in lines)
    bottom, left = _place_ticks(lines, 0, frame.height, frame.width), _place_ticks(lines, 1, 0, frame.height)
    return Graticule(path, bottom, left, units)


def choose_degree_step(widest: float) -> float:
    """The largest round step that is no wider."""
    return next((step for step in _LARGE_STEPS_DEGREES if step <= widest), None) or choose_scale_length(widest)


def format_degrees(degrees: float, step: float, sides: str) -> str:
    """With the decimals that a step needs. `sides` is "EW" or "NS"."""
    size = round(abs(degrees), 9)
    return f"{size:.0f}°" if size in (0, 180) else f"{_format_multiple(size, step)}°{sides[degrees < 0]}"


def _format_multiple(value: float, step: float) -> str:
    return f"{value:z,.{max(0, -math.floor(math.log10(step)))}f}"


def _trace_meridians(x: Array, y: Array, lon: Array) -> Iterator[_Line]:
    """Each is traced in the half of the globe round itself, which has no antimeridian in it."""
    step = _choose_step(x, y, lon, choose_degree_step)
    unwrapped = wrap_longitude(lon, np.nan_to_num(lon[_LATTICE_STEPS // 2, _LATTICE_STEPS // 2]))
    for meridian in _list_multiples(unwrapped, step):
        near = wrap_longitude(lon, meridian)
        label = format_degrees(float(wrap_longitude(meridian, 0)), step, "EW")
        yield from _trace(x, y, np.where(abs(near - meridian) < 90, near, np.nan), meridian, label)


def _trace_parallels(x: Array, y: Array, lat: Array) -> Iterator[_Line]:
    step = _choose_step(x, y, lat, choose_degree_step)
    for parallel in _list_multiples(np.clip(lat, -90, 90), step):
        yield from _trace(x, y, lat, parallel, format_degrees(float(parallel), step, "NS"))


def _trace_plain(x: Array, y: Array, values: Array) -> Iterator[_Line]:
    step = _choose_step(x, y, values, choose_scale_length)
    for value in _list_multiples(values, step):
        yield from _trace(x, y, values, value, _format_multiple(value, step))


def _choose_step(x: Array, y: Array, values: Array, round_down: Callable[[float], float]) -> float:
    """By the median slope, on which a jump at the antimeridian or a pole has no effect."""
    slopes = np.hypot(*np.gradient(values, y[:, 0], x[0]))
    slopes = slopes[slopes > 0]
    spacing_px = np.clip(min(x.max(), y.max()) / 2, _MIN_SPACING_PX, _MAX_SPACING_PX)
    return round_down(float(np.median(slopes) * spacing_px)) if slopes.size else 1.0


def _list_multiples(values: Array, step: float) -> Array:
    """Within the range of those that have a place on the ground."""
    if not (known := values[np.isfinite(values)]).size:
        return known
    return step * np.arange(math.ceil(known.min() / step), math.floor(known.max() / step) + 1)


def _trace(x: Array, y: Array, values: Array, level: float, label: str) -> Iterator[_Line]:
    contours = contourpy.contour_generator(x, y, values, line_type="Separate").lines(level)
    return (_Line(label, points) for points in cast(list[Array], contours))


def _place_ticks(lines: list[_Line], axis: int, edge_px: float, length_px: float) -> list[EdgeLabel]:
    """For the lines that end on an edge along an axis. A label is left out rather than cut or overprinted."""
    on_edge = []
    for line in lines:
        for end, inner in (line.points[:2], line.points[:-3:-1]):
            heading = abs(inner - end)
            if abs(end[1 - axis] - edge_px) < 0.01 and heading[1 - axis] >= _MIN_SLOPE * heading[axis]:
                on_edge.append(EdgeLabel(round(float(end[axis]), 1), line.label))
    ticks, free_from_px = [], 0.0
    for tick in sorted(on_edge):
        half_px = _HALF_LETTER_PX * len(tick.label)
        if free_from_px + half_px <= tick.at_px <= length_px - half_px:
            ticks.append(tick)
            free_from_px = tick.at_px + half_px
    return ticks

"""The report's map: the mapped ground and the findings on the later image, with a scale bar and north.

It is SVG, which both a browser and the PDF show. The SVG holds no text of the user's.
"""

import base64
import io
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from terrablink.arrays import Array
from terrablink.export.pictures import ColourImagery, PictureFrame, paint
from terrablink.export.report.scope import Scope, format_day
from terrablink.formats.text import load_template, parse_colour
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Grid
from terrablink.project import NOT_SEEN, Project, SiteMaps
from terrablink.units import choose_scale_length, format_length

_LONGEST_PX = 1400
_JPEG_QUALITY = 85
_FILL_OPACITY = 0.22
_LINE_PX = 3
_HATCH_PX, _HATCH_LINE_PX = 14, 3
_HATCH_COLOUR = "#b8c0cc"
_NO_IMAGE_GREY = 70
_MAX_NUMBERED = 40
_SCALE_SHARE = 0.25  # of the map's width, at the most
# From early to late. All are light enough to show on forest and water.
_YEAR_COLOURS = ("#7b8cff", "#2fc4f2", "#3ddc97", "#e8e337", "#ffa51f", "#ff5540", "#ff5fd0", "#c58bff")


class LegendKey(NamedTuple):
    name: str
    colour: str
    sign: str
    """One of "outline", "hatch" and "marker"."""


class Marker(NamedTuple):
    number: int | None
    x: float
    y: float
    colour: str


@dataclass(frozen=True)
class SiteMap:
    svg: str
    aspect: float
    """Its width over its height."""
    legend: list[LegendKey]
    caption: str


def choose_year_colours(scope: Scope) -> dict[str, str]:
    """A colour for each year, where one group leaves colour free to tell the years apart. Otherwise empty."""
    years = list(dict.fromkeys(f"{acquisition.when:%Y}" for acquisition in scope.firsts.values() if acquisition.when))
    if len(scope.groups) != 1 or not scope.dated or not 1 < len(years) <= len(_YEAR_COLOURS):
        return {}
    step = max(1, (len(_YEAR_COLOURS) - 2) // (len(years) - 1))
    return dict(zip(years, _YEAR_COLOURS[::step], strict=False))


def draw_site_map(project: Project, scope: Scope, pictures: ColourImagery | None) -> SiteMap:
    grid = project.site().survey.grid
    frame = PictureFrame.of(grid, grid.box, _LONGEST_PX)
    if pictures:
        acquisition = pictures.choose_later_acquisition(list(scope.firsts.values()), scope.maps)
        picture, caption = pictures.render(acquisition, frame), _write_caption(scope, acquisition)
    else:
        picture = np.full((frame.height, frame.width, 3), _NO_IMAGE_GREY, np.uint8)
        caption = "The findings' places and outlines. The imagery was not at hand."
    legend = _paint_maps(picture, frame, scope, scope.maps) if scope.maps else _list_finding_keys(scope)
    markers = _place_markers(scope, grid, frame)
    if markers:
        numbered = f" (the first {_MAX_NUMBERED} are numbered)" if len(markers) > _MAX_NUMBERED else ""
        legend.append(LegendKey(f"Finding{numbered}", "#ffffff", "marker"))
    outlines = [] if scope.maps else [(to_svg_path(one.outline, grid, frame), one.colour) for one in scope.findings]
    drawn = render_svg(
        "report-map",
        encode_jpeg(picture),
        frame=frame,
        outlines=outlines,
        markers=markers,
        scale=choose_scale_bar(project, frame, _SCALE_SHARE),
        north=measure_north_degrees(grid, frame),
    )
    return SiteMap(drawn, frame.width / frame.height, legend, caption)


def _write_caption(scope: Scope, acquisition: Acquisition) -> str:
    caption = (
        f"On the image of {format_day(acquisition)}" if acquisition.when else f"On the later image, {acquisition.title}"
    )
    if acquisition != scope.acquisitions[-1]:
        caption += ", the latest with a good view. A change that came after it is outlined but does not show"
    if scope.maps and scope.dated:
        return f"Changes from {format_day(scope.acquisitions[0])} to {format_day(scope.acquisitions[-1])}. {caption}."
    return f"{caption}."


def _paint_maps(picture: Array, frame: PictureFrame, scope: Scope, maps: SiteMaps) -> list[LegendKey]:
    """Hatch what was not seen and outline what was mapped, in place. Returns the keys of what shows."""
    tile = frame.read_map(maps)
    period = maps.period(scope.period)
    numbers = [maps.get_number(name) for name in scope.names]
    legend = []
    if (unseen := frame.warp(tile.to_classes(period, numbers), 0) == NOT_SEEN).any():
        rows, cols = np.indices(unseen.shape, sparse=True)
        picture[unseen & ((rows + cols) % _HATCH_PX < _HATCH_LINE_PX)] = parse_colour(_HATCH_COLOUR)
    for key, group, firsts in _list_map_layers(scope):
        began = ((tile.group == maps.get_number(group)) & np.isin(tile.first, firsts)).any(axis=0)
        if (where := frame.warp(began.view(np.uint8), 0).view(bool)).any():
            paint(picture, where, key.colour, _FILL_OPACITY, _LINE_PX)
            legend.append(key)
    return [*legend, LegendKey("Not seen", _HATCH_COLOUR, "hatch")] if unseen.any() else legend


def _list_map_layers(scope: Scope) -> list[tuple[LegendKey, str, list[int]]]:
    """What is drawn in one colour: a group, and the numbers of the dates on which it was first present."""
    if not (colours := choose_year_colours(scope)):
        return [
            (LegendKey(group.name, group.colour, "outline"), group.name, list(scope.firsts)) for group in scope.groups
        ]
    name, years = scope.groups[0].name, {at: f"{acquisition.when:%Y}" for at, acquisition in scope.firsts.items()}
    return [
        (LegendKey(f"{name}, {year}", colour, "outline"), name, [at for at in years if years[at] == year])
        for year, colour in colours.items()
    ]


def _list_finding_keys(scope: Scope) -> list[LegendKey]:
    return list(dict.fromkeys(LegendKey(record.fields.group, record.colour, "outline") for record in scope.findings))


def _place_markers(scope: Scope, grid: Grid, frame: PictureFrame) -> list[Marker]:
    """The first findings come last, and so lie on top."""
    markers = []
    for number, record in enumerate(scope.findings, 1):
        x, y = frame.from_grid @ tuple(map(float, grid.to_pixel(record.fields.x, record.fields.y)))
        markers.append(Marker(number if number <= _MAX_NUMBERED else None, round(x, 1), round(y, 1), record.colour))
    return markers[::-1]


# Drawing, for the findings' chips too


def to_svg_path(outline: shapely.Geometry, grid: Grid, frame: PictureFrame) -> str:
    """An outline in the project's CRS, as an SVG path on the frame."""
    on_frame = affinity.affine_transform(vectors.to_pixels(outline, grid.crs, grid), frame.from_grid.to_shapely())
    rings = shapely.get_rings(shapely.get_parts(on_frame.simplify(0.5)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) + "Z" for ring in rings)


def choose_scale_bar(project: Project, frame: PictureFrame, max_share: float) -> tuple[float, str]:
    """Its length on the frame, and its label. It is true at the scene's centre."""
    grid = project.site().survey.grid
    pixel_m = grid.pixel_size if grid.geod else project.site().pixel_size
    per_frame_px = (pixel_m or 1) / frame.zoom
    length = choose_scale_length(max_share * frame.width * per_frame_px)
    label = format_length(length, "m" if pixel_m else "px")
    return length / per_frame_px, label


def measure_north_degrees(grid: Grid, frame: PictureFrame) -> float | None:
    """True north at the centre, clockwise from the top of the frame. None where it is not known."""
    if grid.geod is None:
        return None
    steps = [(frame.width / 2, frame.height / 2 - up) for up in (0, frame.height / 100)]
    lon, lat = grid.to_lon_lat(*np.transpose([~frame.from_grid @ step for step in steps]))
    azimuth_of_up = grid.geod.inv(lon[0], lat[0], lon[1], lat[1])[0]
    return round(-azimuth_of_up, 1) if math.isfinite(azimuth_of_up) else None


def encode_jpeg(picture: Array) -> bytes:
    # Without subsampling, since thin coloured lines would smear.
    Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return jpeg.getvalue()


def render_svg(name: str, jpeg: bytes, **values: Any) -> str:
    address = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    return load_template(f"{name}.svg").render(picture=address, **values)

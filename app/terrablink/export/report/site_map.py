"""The report's map of a site: the mapped ground and the findings on the later image, with a scale bar and north.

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
from terrablink.export.report.scope import Scope, SiteScope, format_day, format_span
from terrablink.formats.text import load_template, parse_colour
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Grid
from terrablink.project import NOT_SEEN, Site, SiteMaps
from terrablink.units import choose_scale_length, format_length

_JPEG_QUALITY = 85
_FILL_OPACITY = 0.22
_LINE_PX = 3
_HATCH_PX, _HATCH_LINE_PX = 14, 3
_HATCH_COLOUR = "#b8c0cc"
_NO_IMAGE_GREY = 70
_MAX_DOTS = 300  # more findings would hide the map, which outlines them all the same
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
    years = scope.years
    if len(scope.groups) != 1 or not 1 < len(years) <= len(_YEAR_COLOURS):
        return {}
    step = max(1, (len(_YEAR_COLOURS) - 2) // (len(years) - 1))
    return dict(zip(years, _YEAR_COLOURS[::step], strict=False))


@dataclass(frozen=True)
class MapStyle:
    longest_px: int
    max_numbered: int
    anchor: str
    """What comes before a finding's number in the address of its row."""


def draw_site_map(
    scope: Scope, own: SiteScope, maps: SiteMaps | None, pictures: ColourImagery | None, style: MapStyle
) -> SiteMap:
    grid = own.site.survey.grid
    frame = PictureFrame.of(grid, grid.box, style.longest_px)
    if pictures:
        acquisition = pictures.choose_later_acquisition(list(own.firsts.values()), maps)
        picture, caption = pictures.render(acquisition, frame), _write_caption(own, acquisition, mapped=bool(maps))
    else:
        picture = np.full((frame.height, frame.width, 3), _NO_IMAGE_GREY, np.uint8)
        caption = "The findings' places and outlines. The imagery was not at hand."
    legend = _paint_maps(picture, frame, scope, own, maps) if maps else _list_finding_keys(own)
    markers = _place_markers(own, frame, style.max_numbered)
    if markers:
        numbered = f" (the first {style.max_numbered} are numbered)" if len(own.findings) > style.max_numbered else ""
        legend.append(LegendKey(f"Finding{numbered}", "#ffffff", "marker"))
    outlines = [] if maps else [(to_svg_path(one.outline, grid, frame), one.colour) for one in own.findings]
    drawn = render_svg(
        "report-map",
        encode_jpeg(picture),
        frame=frame,
        outlines=outlines,
        markers=markers,
        anchor=style.anchor,
        scale=choose_scale_bar(own.site, frame, _SCALE_SHARE),
        north=measure_north_degrees(grid, frame),
    )
    return SiteMap(drawn, frame.width / frame.height, legend, caption)


def _write_caption(own: SiteScope, acquisition: Acquisition, *, mapped: bool) -> str:
    caption = (
        f"On the image of {format_day(acquisition)}" if acquisition.when else f"On the later image, {acquisition.title}"
    )
    if acquisition != own.acquisitions[-1]:
        caption += ", the latest with a good view. A change that came after it is outlined but does not show"
    if mapped and own.dated:
        return f"Changes from {format_span(own.acquisitions)}. {caption}."
    return f"{caption}."


def _paint_maps(picture: Array, frame: PictureFrame, scope: Scope, own: SiteScope, maps: SiteMaps) -> list[LegendKey]:
    """Hatch what was not seen and outline what was mapped, in place. Returns the keys of what shows."""
    tile = frame.read_map(maps)
    period = maps.period(own.period)
    numbers = [maps.get_number(name) for name in scope.names]
    legend = []
    if (unseen := frame.warp(tile.to_classes(period, numbers), 0) == NOT_SEEN).any():
        rows, cols = np.indices(unseen.shape, sparse=True)
        picture[unseen & ((rows + cols) % _HATCH_PX < _HATCH_LINE_PX)] = parse_colour(_HATCH_COLOUR)
    for key, group, firsts in _list_map_layers(scope, own):
        began = ((tile.group == maps.get_number(group)) & np.isin(tile.first, firsts)).any(axis=0)
        if (where := frame.warp(began.view(np.uint8), 0).view(bool)).any():
            paint(picture, where, key.colour, _FILL_OPACITY, _LINE_PX)
            legend.append(key)
    return [*legend, LegendKey("Not seen", _HATCH_COLOUR, "hatch")] if unseen.any() else legend


def _list_map_layers(scope: Scope, own: SiteScope) -> list[tuple[LegendKey, str, list[int]]]:
    """What is drawn in one colour: a group, and the numbers of the dates on which it was first present."""
    if not (colours := choose_year_colours(scope)):
        return [
            (LegendKey(group.name, group.colour, "outline"), group.name, list(own.firsts)) for group in scope.groups
        ]
    name, years = scope.groups[0].name, {at: f"{acquisition.when:%Y}" for at, acquisition in own.firsts.items()}
    return [
        (LegendKey(f"{name}, {year}", colour, "outline"), name, [at for at in years if years[at] == year])
        for year, colour in colours.items()
    ]


def _list_finding_keys(own: SiteScope) -> list[LegendKey]:
    return list(dict.fromkeys(LegendKey(record.fields.group, record.colour, "outline") for record in own.findings))


def _place_markers(own: SiteScope, frame: PictureFrame, max_numbered: int) -> list[Marker]:
    """The first findings come last, and so lie on top."""
    grid, markers = own.site.survey.grid, []
    for number, record in enumerate(own.findings[: max_numbered if len(own.findings) > _MAX_DOTS else None], 1):
        x, y = frame.from_grid @ tuple(map(float, grid.to_pixel(record.fields.x, record.fields.y)))
        markers.append(Marker(number if number <= max_numbered else None, round(x, 1), round(y, 1), record.colour))
    return markers[::-1]


# Drawing, for the findings' chips too


def to_svg_path(outline: shapely.Geometry, grid: Grid, frame: PictureFrame) -> str:
    """An outline in the site's CRS, as an SVG path on the frame."""
    on_frame = affinity.affine_transform(vectors.to_pixels(outline, grid.crs, grid), frame.from_grid.to_shapely())
    return format_svg_path(on_frame)


def format_svg_path(polygons: shapely.Geometry) -> str:
    rings = shapely.get_rings(shapely.get_parts(polygons.simplify(0.5)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) + "Z" for ring in rings)


def choose_scale_bar(site: Site, frame: PictureFrame, max_share: float) -> tuple[float, str]:
    """Its length on the frame, and its label. It is true at the scene's centre."""
    pixel_m = measure_pixel_m(site)
    per_frame_px = (pixel_m or 1) / frame.zoom
    length = choose_scale_length(max_share * frame.width * per_frame_px)
    label = format_length(length, "m" if pixel_m else "px")
    return length / per_frame_px, label


def measure_pixel_m(site: Site) -> float | None:
    """The side of a pixel on the ground, if that is known."""
    grid = site.survey.grid
    return grid.pixel_size if grid.geod else site.pixel_size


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

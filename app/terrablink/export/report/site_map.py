"""The report's map of a site: mapped ground and findings on an image, with a coordinate grid, a scale bar and north.

It is SVG, which both a browser and the PDF show.
"""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from terrablink.arrays import Array
from terrablink.export.cue_records import CueRecord
from terrablink.export.pictures import BLANK_GREY, ColourImagery, PictureFrame, paint
from terrablink.export.report.changes import MapPicture
from terrablink.export.report.graticule import draw_graticule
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
_MAX_DOTS = 300  # more findings would hide the map, which outlines them all the same
_MAX_OUTLINES = 1000
_MIN_RADIUS_PX = 4
_NUMBER_RADIUS_PX = 17
_NUMBER_OFFSETS_PX = [(far * x, far * y) for far in (34, 62) for x, y in ((1, -1), (-1, -1), (1, 1), (-1, 1))]
_SCALE_SHARE = 0.3  # of a picture's width, at the most
# From early to late. All are light enough to show on forest and water.
_YEAR_COLOURS = ("#7b8cff", "#2fc4f2", "#3ddc97", "#e8e337", "#ffa51f", "#ff5540", "#ff5fd0", "#c58bff")


class LegendKey(NamedTuple):
    name: str
    colour: str
    sign: str
    """One of "outline", "hatch" and "marker"."""


class Marker(NamedTuple):
    """A finding's place, and that of its number if it has one."""

    at: tuple[float, float]
    number: int | None = None
    number_at: tuple[float, float] | None = None
    anchor: str = ""
    """The id of its row."""


class Panel(NamedTuple):
    """One image of a map, with what is drawn over it."""

    picture: Array
    acquisition: Acquisition | None
    title: str = ""
    outlines: Sequence[tuple[str, str]] = ()
    """SVG paths and their colours."""
    markers: Sequence[Marker] = ()


@dataclass(frozen=True)
class SiteMap:
    svg: str
    aspect: float
    """Of its pictures: their width over their height."""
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
    """The whole site, on the later image."""
    grid = own.site.survey.grid
    frame = PictureFrame.of(grid, grid.box, style.longest_px)
    acquisition, picture = None, np.full((frame.height, frame.width, 3), BLANK_GREY, np.uint8)
    if pictures:
        acquisition = pictures.choose_later_acquisition(list(own.firsts.values()), maps)
        picture = pictures.render(acquisition, frame)
    outlines: list[tuple[str, str]] = []
    if maps:
        mapped = MapPicture.read(maps, frame, scope.names, list(own.firsts))
        hatching = _hatch_unseen(picture, mapped, scope, own, maps)
        legend = [*paint_map(picture, mapped, scope, own, maps, _FILL_OPACITY, _LINE_PX), *hatching]
    else:
        outlines, legend = outline_findings(own.findings, grid, frame)
    markers = _place_markers(own, frame, style)
    if markers and maps:
        legend.append(LegendKey("Finding", "#ffffff", "marker"))
    panel = Panel(picture, acquisition, outlines=outlines, markers=markers)
    caption = _write_caption(own, acquisition)
    if outlines and len(outlines) < len(own.findings):
        caption += f" The first {len(outlines):,} are outlined."
    return draw_panels(own.site, frame, [panel], legend, caption)


def draw_panels(
    site: Site, frame: PictureFrame, panels: Sequence[Panel], legend: list[LegendKey], caption: str
) -> SiteMap:
    """Pictures of one frame, side by side. The caption gains a sentence on the grid."""
    graticule = draw_graticule(site.survey.grid, frame)
    svg = load_template("report-map.svg").render(
        frame=frame,
        panels=[(panel, to_data_url(encode_jpeg(panel.picture))) for panel in panels],
        graticule=graticule,
        scale=choose_scale_bar(site, frame, _SCALE_SHARE),
        north=measure_north_degrees(site.survey.grid, frame),
        radius=_NUMBER_RADIUS_PX,
    )
    return SiteMap(svg, len(panels) * frame.width / frame.height, legend, f"{caption} Grid: {graticule.units}.".strip())


def _write_caption(own: SiteScope, acquisition: Acquisition | None) -> str:
    span = f"Changes from {format_span(own.acquisitions)}" if own.dated else "The changes"
    if acquisition is None:
        return f"{span}."
    image = f"the image of {format_day(acquisition)}" if acquisition.when else f"the image “{acquisition.title}”"
    if acquisition == own.acquisitions[-1]:
        return f"{span}, on {image}."
    return f"{span}, on {image}, the latest with a good view. Any later change is outlined but does not show in it."


def _hatch_unseen(picture: Array, mapped: MapPicture, scope: Scope, own: SiteScope, maps: SiteMaps) -> list[LegendKey]:
    """In place. Returns its key, if any ground was not seen."""
    classes = mapped.tile.to_classes(maps.period(own.period), [maps.get_number(name) for name in scope.names])
    if not (unseen := mapped.frame.warp(classes, 0) == NOT_SEEN).any():
        return []
    rows, cols = np.indices(unseen.shape, sparse=True)
    picture[unseen & ((rows + cols) % _HATCH_PX < _HATCH_LINE_PX)] = parse_colour(_HATCH_COLOUR)
    return [LegendKey("Not seen", _HATCH_COLOUR, "hatch")]


def paint_map(
    picture: Array, mapped: MapPicture, scope: Scope, own: SiteScope, maps: SiteMaps, fill_opacity: float, line_px: int
) -> list[LegendKey]:
    """Outline what was mapped, in place. Returns the keys of what shows."""
    frame, tile, legend = mapped.frame, mapped.tile, []
    # Where cells are smaller than the picture's pixels, taking the nearest would pass over some.
    interpolation = cv2.INTER_LINEAR if frame.zoom * 2**frame.level < math.sqrt(2) else cv2.INTER_NEAREST
    for key, group, firsts in _list_map_layers(scope, own):
        began = ((tile.group == maps.get_number(group)) & np.isin(tile.first, firsts)).any(axis=0)
        if began.any() and (where := frame.warp(began * np.uint8(255), 0, interpolation) > 0).any():
            paint(picture, where, key.colour, fill_opacity, line_px)
            legend.append(key)
    return legend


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


def outline_findings(
    records: Sequence[CueRecord], grid: Grid, frame: PictureFrame
) -> tuple[list[tuple[str, str]], list[LegendKey]]:
    """A `Panel`'s outlines and their keys, for what no map shows."""
    outlines = [(to_svg_path(record.outline, grid, frame), record.colour) for record in records[:_MAX_OUTLINES]]
    return outlines, list(dict.fromkeys(LegendKey(one.fields.group, one.colour, "outline") for one in records))


def _place_markers(own: SiteScope, frame: PictureFrame, style: MapStyle) -> list[Marker]:
    """A number stands off to a side at which it hides no finding and no other number. Without one it is left out."""
    grid = own.site.survey.grid
    records = own.findings[: style.max_numbered if len(own.findings) > _MAX_DOTS else None]
    on_grid = (tuple(map(float, grid.to_pixel(record.fields.x, record.fields.y))) for record in records)
    points = np.reshape([frame.from_grid @ position for position in on_grid], (-1, 2)).round(1)
    markers, numbers = [Marker(tuple(point)) for point in points.tolist()], np.zeros((0, 2))
    for index, point in enumerate(points[: style.max_numbered]):
        for place in (point + _NUMBER_OFFSETS_PX).round(1):
            to_edge_px = min(*place, *((frame.width, frame.height) - place))
            to_finding_px = np.linalg.norm(points - place, axis=1).min()
            to_number_px = np.linalg.norm(numbers - place, axis=1).min(initial=np.inf) - _NUMBER_RADIUS_PX
            if min(to_edge_px, to_finding_px, to_number_px) > _NUMBER_RADIUS_PX:
                numbers, anchor = np.r_[numbers, [place]], f"{style.anchor}{index + 1}"
                markers[index] = Marker(markers[index].at, index + 1, tuple(place.tolist()), anchor)
                break
    return markers


# Drawing, for the findings' chips too


def to_svg_path(outline: shapely.Geometry, grid: Grid, frame: PictureFrame) -> str:
    """An outline in the site's CRS, as an SVG path on the frame. One too small to see becomes a ring."""
    on_frame = affinity.affine_transform(vectors.to_pixels(outline, grid.crs, grid), frame.from_grid.to_shapely())
    is_speck = shapely.minimum_bounding_radius(on_frame) < _MIN_RADIUS_PX
    return format_svg_path(on_frame.centroid.buffer(_MIN_RADIUS_PX) if is_speck else on_frame)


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


def to_data_url(data: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

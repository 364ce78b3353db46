"""Where: the mapped ground and the findings, on the later image."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity

from terrablink.arrays import Array
from terrablink.export.pictures import ColourImagery, PictureFrame, paint
from terrablink.export.report.drawings import jpeg_of, svg
from terrablink.export.report.scope import Scope
from terrablink.export.report.words import day
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Acquisition
from terrablink.imagery.grid import Grid
from terrablink.project import NOT_SEEN, Maps, Project

_LONGEST_PX = 1400
_FILL_OPACITY = 0.22
_LINE_PX = 3
_HATCH_PX, _HATCH_LINE_PX = 14, 3
_HATCH_COLOUR = "#b8c0cc"
_NO_IMAGE_GREY = 70
_MAX_NUMBERED = 40
_SCALE_SHARE = 0.25  # of the map's width, at the most
# From early to late. All are light enough to show on forest and water.
_YEAR_COLOURS = ("#7b8cff", "#2fc4f2", "#3ddc97", "#e8e337", "#ffa51f", "#ff5540", "#ff5fd0", "#c58bff")


class Key(NamedTuple):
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
    legend: list[Key]
    caption: str


def year_colours(scope: Scope) -> dict[str, str]:
    """A colour for each year, where one group leaves colour free to tell the years apart. Otherwise empty."""
    years = list(dict.fromkeys(f"{acquisition.when:%Y}" for acquisition in scope.firsts.values() if acquisition.when))
    if len(scope.groups) != 1 or not scope.dated or not 1 < len(years) <= len(_YEAR_COLOURS):
        return {}
    step = max(1, (len(_YEAR_COLOURS) - 2) // (len(years) - 1))
    return dict(zip(years, _YEAR_COLOURS[::step], strict=False))


def site_map(project: Project, scope: Scope, pictures: ColourImagery | None) -> SiteMap:
    grid = project.survey.grid
    sheet = PictureFrame.of(grid, grid.box, _LONGEST_PX)
    if pictures:
        acquisition = pictures.later_acquisition(list(scope.firsts.values()), scope.maps)
        picture, caption = pictures.picture(acquisition, sheet), _caption(scope, acquisition)
    else:
        picture = np.full((sheet.height, sheet.width, 3), _NO_IMAGE_GREY, np.uint8)
        caption = "The findings' places and outlines. The imagery was not at hand."
    legend = _paint_maps(picture, sheet, scope, scope.maps) if scope.maps else _finding_keys(scope)
    markers = _markers(scope, grid, sheet)
    if markers:
        numbered = f" (the first {_MAX_NUMBERED} are numbered)" if len(markers) > _MAX_NUMBERED else ""
        legend.append(Key(f"Finding{numbered}", "#ffffff", "marker"))
    outlines = [] if scope.maps else [(path_of(e.outline, grid, sheet), e.colour) for e in scope.findings]
    drawn = svg(
        "report-map",
        jpeg_of(picture),
        sheet=sheet,
        outlines=outlines,
        markers=markers,
        scale=scale_bar(project, sheet, _SCALE_SHARE),
        north=north_degrees(grid, sheet),
    )
    return SiteMap(drawn, sheet.width / sheet.height, legend, caption)


def _caption(scope: Scope, acquisition: Acquisition) -> str:
    said = f"On the image of {day(acquisition)}" if acquisition.when else f"On the later image, {acquisition.title}"
    if acquisition != scope.acquisitions[-1]:
        said += ", the latest with a good view. A change that came after it is outlined but does not show"
    if scope.maps and scope.dated:
        return f"Changes from {day(scope.acquisitions[0])} to {day(scope.acquisitions[-1])}. {said}."
    return f"{said}."


def _paint_maps(picture: Array, sheet: PictureFrame, scope: Scope, maps: Maps) -> list[Key]:
    piece, legend = sheet.piece(maps), []
    period, numbers = maps.period(scope.period), [maps.number_of(name) for name in scope.names]
    if (unseen := sheet.laid(piece.classes(period, numbers), 0) == NOT_SEEN).any():
        rows, cols = np.indices(unseen.shape, sparse=True)
        picture[unseen & ((rows + cols) % _HATCH_PX < _HATCH_LINE_PX)] = list(bytes.fromhex(_HATCH_COLOUR[1:]))
    for key, group, firsts in _layers(scope):
        began = ((piece.group == maps.number_of(group)) & np.isin(piece.first, firsts)).any(axis=0)
        if (where := sheet.laid(began.view(np.uint8), 0).view(bool)).any():
            paint(picture, where, key.colour, _FILL_OPACITY, _LINE_PX)
            legend.append(key)
    return [*legend, Key("Not seen", _HATCH_COLOUR, "hatch")] if unseen.any() else legend


def _layers(scope: Scope) -> list[tuple[Key, str, list[int]]]:
    """What is drawn in one colour: a group, and the numbers of the dates on which it was first present."""
    if not (colours := year_colours(scope)):
        return [(Key(group.name, group.colour, "outline"), group.name, list(scope.firsts)) for group in scope.groups]
    name, years = scope.groups[0].name, {at: f"{acquisition.when:%Y}" for at, acquisition in scope.firsts.items()}
    return [
        (Key(f"{name}, {year}", colour, "outline"), name, [at for at in years if years[at] == year])
        for year, colour in colours.items()
    ]


def _finding_keys(scope: Scope) -> list[Key]:
    return list(dict.fromkeys(Key(entry.fields.group, entry.colour, "outline") for entry in scope.findings))


def _markers(scope: Scope, grid: Grid, sheet: PictureFrame) -> list[Marker]:
    """The first findings come last, and so lie on top."""
    markers = []
    for number, entry in enumerate(scope.findings, 1):
        x, y = sheet.from_grid @ tuple(map(float, grid.to_pixel(entry.fields.x, entry.fields.y)))
        markers.append(Marker(number if number <= _MAX_NUMBERED else None, round(x, 1), round(y, 1), entry.colour))
    return markers[::-1]


def path_of(outline: shapely.Geometry, grid: Grid, sheet: PictureFrame) -> str:
    """An outline in the project's CRS, as an SVG path on the sheet."""
    on_sheet = affinity.affine_transform(vectors.to_pixels(outline, grid.crs, grid), sheet.from_grid.to_shapely())
    rings = shapely.get_rings(shapely.get_parts(on_sheet.simplify(0.5)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) + "Z" for ring in rings)


def scale_bar(project: Project, sheet: PictureFrame, most_share: float) -> tuple[float, str]:
    """Its length on the sheet, and its label: 1, 2 or 5 times a power of ten. It is true at the scene's centre."""
    grid = project.survey.grid
    pixel_m = grid.pixel_size if grid.geod else project.pixel_size
    per_sheet_px = (pixel_m or 1) / sheet.zoom
    most = most_share * sheet.width * per_sheet_px
    power = 10.0 ** math.floor(math.log10(most))
    length = power * next((step for step in (5, 2) if step * power <= most), 1)
    label = f"{length:,g} px" if not pixel_m else f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
    return length / per_sheet_px, label


def north_degrees(grid: Grid, sheet: PictureFrame) -> float | None:
    """True north at the centre, clockwise from the top of the sheet. None where it is not known."""
    if grid.geod is None:
        return None
    steps = [(sheet.width / 2, sheet.height / 2 - up) for up in (0, sheet.height / 100)]
    lon, lat = grid.to_lon_lat(*np.transpose([~sheet.from_grid @ step for step in steps]))
    azimuth_of_up = grid.geod.inv(lon[0], lat[0], lon[1], lat[1])[0]
    return round(-azimuth_of_up, 1) if math.isfinite(azimuth_of_up) else None

"""The before and after on a report's first page."""

from dataclasses import dataclass

import shapely
from shapely import affinity

from terrablink.export.pictures import ColourImagery, PictureFrame
from terrablink.export.report.changes import Bracket, MapPicture, bracket_changes, frame_changes
from terrablink.export.report.scope import Scope, SiteScope, format_day
from terrablink.export.report.site_map import (
    Panel,
    SiteMap,
    draw_panels,
    encode_jpeg,
    format_svg_path,
    outline_findings,
    paint_map,
    to_data_url,
)
from terrablink.formats.text import load_template
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, SiteMaps
from terrablink.view.style import Style, choose_bands

_PANEL_PX = 700
_LINE_PX = 3
_INSET_PX, _MIN_MARK_PX = 240, 16
_MAX_KEYS = 10
_NOTABLY_MISSED = 0.05


@dataclass(frozen=True)
class BeforeAndAfter:
    site: str
    """Its name, in a report of several."""
    map: SiteMap
    inset: str
    """For a close-up, an SVG of the whole scene that marks where it lies."""


def draw_comparison(
    project: Project, scope: Scope, own: SiteScope, maps: SiteMaps | None, pictures: ColourImagery
) -> BeforeAndAfter:
    """The changes are outlined on the later image, and not tinted, so that the reader can judge them."""
    survey = own.site.survey
    frame = frame_changes(own, maps, scope.names, _PANEL_PX)
    mapped = MapPicture.read(maps, frame, scope.names, list(own.firsts)) if maps else None
    bracket = bracket_changes(project, pictures.reader, own, frame, mapped)
    before = _render_panel(pictures, frame, "Before", survey.acquisitions[bracket.before])
    after = _render_panel(pictures, frame, "After", survey.acquisitions[bracket.after])
    unmapped = [record for record in own.select_within(frame.box) if not (maps and record.is_finding)]
    outlines, legend = outline_findings(unmapped, survey.grid, frame)
    after = after._replace(outlines=outlines)
    if maps and mapped:
        legend[:0] = paint_map(after.picture, mapped, scope, own, maps, 0, _LINE_PX)
    is_close_up = frame.box != survey.grid.box
    sentences = _describe_outlines(scope, bracket, is_close_up=is_close_up) if legend else []
    if len(legend) > _MAX_KEYS:
        sentences.append("The full key is under the map.")
    if _is_false_colour(survey.acquisitions[bracket.after]):
        sentences.append("The images are in false colour.")
    drawn = draw_panels(own.site, frame, [before, after], legend[:_MAX_KEYS], " ".join(sentences))
    inset = _draw_inset(pictures, survey.acquisitions[bracket.after], frame) if is_close_up else ""
    return BeforeAndAfter(own.site.name if scope.has_several else "", drawn, inset)


def _render_panel(pictures: ColourImagery, frame: PictureFrame, role: str, acquisition: Acquisition) -> Panel:
    is_named = acquisition.title.casefold() != role.casefold()
    title = f"{role}: {format_day(acquisition)}" if is_named else role
    return Panel(pictures.render(acquisition, frame), acquisition, title)


def _describe_outlines(scope: Scope, bracket: Bracket, *, is_close_up: bool) -> list[str]:
    place = "site" if scope.has_several else "area"
    subject = f"A detail of the {place}, marked on the small map" if is_close_up else f"The whole {place}"
    sentences = [f"{subject}, with the changes outlined on the later image."]
    return [*sentences, "Some of them show only on other dates."] if bracket.missed > _NOTABLY_MISSED else sentences


def _is_false_colour(acquisition: Acquisition) -> bool:
    bands = choose_bands(acquisition, Style())
    return len(set(bands)) > 1 and not band_roles.is_natural_colour(acquisition.band_names, bands)


def _draw_inset(pictures: ColourImagery, acquisition: Acquisition, detail: PictureFrame) -> str:
    grid = pictures.reader.grid
    frame = PictureFrame.of(grid, grid.box, _INSET_PX)
    to_inset = (frame.from_grid @ ~detail.from_grid).to_shapely()
    shown = affinity.affine_transform(shapely.box(0, 0, detail.width, detail.height), to_inset)
    mark = shown | shown.centroid.buffer(_MIN_MARK_PX / 2, cap_style="square")
    picture = to_data_url(encode_jpeg(pictures.render(acquisition, frame)))
    return load_template("report-inset.svg").render(
        frame=frame, side=_INSET_PX, picture=picture, mark=format_svg_path(mark)
    )

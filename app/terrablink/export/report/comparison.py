"""The before and after on a report's first page."""

from dataclasses import dataclass, replace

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
from terrablink.imagery.acquisitions import Acquisition
from terrablink.project import Project, SiteMaps

_PANEL_PX = 700
_LINE_PX = 2
_INSET_PX, _MIN_MARK_PX = 240, 16
_MAX_KEYS = 10
_NOTABLY_MISSED = 0.05


@dataclass(frozen=True)
class Comparison:
    map: SiteMap
    inset: str
    """For a close-up, an SVG of the whole scene that marks where it lies."""


def draw_comparison(
    project: Project, scope: Scope, own: SiteScope, maps: SiteMaps | None, pictures: ColourImagery
) -> Comparison:
    """The changes are outlined on the later image, and not tinted, so that the reader can judge them."""
    survey = own.site.survey
    frame = frame_changes(own, maps, scope.names, _PANEL_PX)
    mapped = MapPicture.read(maps, frame, scope.names, list(own.firsts)) if maps else None
    bracket = bracket_changes(project, pictures.reader, own, frame, mapped)
    before = _render_panel(pictures, frame, "Before", survey.acquisitions[bracket.before])
    after = _render_panel(pictures, frame, "After", survey.acquisitions[bracket.after])
    if maps and mapped:
        legend = paint_map(after.picture, mapped, scope, own, maps, 0, _LINE_PX)
    else:
        outlines, legend = outline_findings(own, frame)
        after = after._replace(outlines=outlines)
    is_close_up = frame.box != survey.grid.box
    caption = _write_caption(scope, own, bracket, is_close_up=is_close_up, is_outlined=bool(legend))
    drawn = draw_panels(own.site, frame, [before, after], legend[:_MAX_KEYS], caption)
    if len(legend) > _MAX_KEYS:
        drawn = replace(drawn, caption=f"{drawn.caption} The full key is under the map.")
    return Comparison(drawn, _draw_inset(pictures, survey.acquisitions[bracket.after], frame) if is_close_up else "")


def _render_panel(pictures: ColourImagery, frame: PictureFrame, role: str, acquisition: Acquisition) -> Panel:
    title = f"{role}: {format_day(acquisition)}" if acquisition.when else role
    return Panel(pictures.render(acquisition, frame), acquisition, title)


def _write_caption(scope: Scope, own: SiteScope, bracket: Bracket, *, is_close_up: bool, is_outlined: bool) -> str:
    place = own.site.name if scope.has_several else "the area"
    if is_close_up:
        subject = f"A detail of {place}, marked on the small map"
    else:
        subject = f"The site {place}" if scope.has_several else "The whole area"
    if not is_outlined:
        return f"{subject}, before and after." if scope.has_several else ""
    sentences = [f"{subject}, with the changes outlined on the later image."]
    if bracket.missed > _NOTABLY_MISSED:
        sentences.append("Some of them show only on other dates.")
    return " ".join(sentences)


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

"""The outlines that analysts have given to cues. They are in the log, and hold over the stored ones."""

import shapely
from msgspec.structs import replace

from terrablink.imagery import vectors
from terrablink.mapping.area.pixel_areas import PixelAreas
from terrablink.project.log.event_log import Log
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import Edit

_CRS_SEPARATOR = " "


def encode_outline(edit: Edit, outline: shapely.Geometry, crs: str | None) -> Edit:
    """The value has the outline as hexadecimal WKB and then its CRS, since a site may get another."""
    return replace(edit, value=f"{outline.wkb_hex}{_CRS_SEPARATOR}{crs or ''}")


def read_edited_outline(log: Log, cue_id: str, detection: Detection) -> shapely.Geometry | None:
    """In the site's CRS. None if the cue has not been reshaped."""
    if not (value := log.value("outline", cue_id)):
        return None
    wkb, _, crs = str(value).partition(_CRS_SEPARATOR)
    outline, grid = shapely.from_wkb(wkb), detection.survey.grid
    if not (crs and grid.crs) or crs == grid.crs:
        return outline
    return vectors.to_map(vectors.to_pixels(outline, crs, grid), grid)


def apply_edited_outline(log: Log, cue: StoredCue, detection: Detection) -> StoredCue:
    """A cue with the outline that it was given, if any, and with the area and a peak to match."""
    if (outline := read_edited_outline(log, cue.id, detection)) is None:
        return cue
    areas = PixelAreas(detection.survey.grid, detection.pixel_size_m)
    outline_px = vectors.to_pixels(outline, None, areas.grid)
    peak = shapely.Point(cue.x, cue.y)
    x, y = (peak if outline.contains(peak) else outline.point_on_surface()).coords[0]
    area_m2 = areas.of_shape(outline_px) if areas.known else None
    return cue._replace(outline=outline.wkb, x=x, y=y, area_px=outline_px.area, area_m2=area_m2)

"""The outlines that analysts have given to cues. They are in the log, and hold over the stored ones."""

from collections.abc import Sequence

import numpy as np
import shapely
from msgspec.structs import replace

from terrablink.arrays import Array
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid
from terrablink.project.log.event_log import Log
from terrablink.project.storage.coordinates import measure_pixels_m2
from terrablink.project.storage.cue_table import fill_in_area
from terrablink.project.storage.records import Detection, StoredCue
from terrablink.project.storage.stored_events import Edit

_CRS_SEPARATOR = " "


def encode_outline(edit: Edit, outline: shapely.Geometry, crs: str | None) -> Edit:
    """The value has the outline as hexadecimal WKB and then its CRS, since a site may get another."""
    return replace(edit, value=f"{outline.wkb_hex}{_CRS_SEPARATOR}{crs or ''}")


def apply_edited_outlines(log: Log, cues: Sequence[StoredCue], detection: Detection) -> list[StoredCue]:
    """Some of a site's cues with the outlines that they were given, if any, and with areas and peaks to match."""
    grid, result = detection.survey.grid, list(cues)
    values = {at: str(value) for at, cue in enumerate(cues) if (value := log.value("outline", cue.id))}
    if not values:
        return result
    outlines = decode_outlines(list(values.values()), grid)
    peaks = shapely.points([(cues[at].x, cues[at].y) for at in values])
    peaks = np.where(shapely.contains(outlines, peaks), peaks, shapely.point_on_surface(outlines))
    outlines_px = vectors.to_pixels(outlines, None, grid)
    areas_px = shapely.area(outlines_px)
    areas_m2 = areas_px * measure_pixels_m2(grid, *shapely.get_coordinates(shapely.centroid(outlines_px)).T)
    columns = shapely.to_wkb(outlines), shapely.get_coordinates(peaks).tolist(), areas_px.tolist(), areas_m2.tolist()
    for at, wkb, (x, y), area_px, area_m2 in zip(values, *columns, strict=True):
        known_m2 = area_m2 if np.isfinite(area_m2) else None
        reshaped = cues[at]._replace(outline=wkb, x=x, y=y, area_px=area_px, area_m2=known_m2)
        result[at] = fill_in_area(reshaped, detection)
    return result


def decode_outlines(values: Sequence[str], grid: Grid) -> Array:
    """In the grid's CRS."""
    wkbs, _, systems = np.array([value.partition(_CRS_SEPARATOR) for value in values], object).T
    outlines = shapely.from_wkb(wkbs)
    for crs in set(systems) - {"", grid.crs} if grid.crs else ():
        outlines[systems == crs] = vectors.to_map(vectors.to_pixels(outlines[systems == crs], crs, grid), grid)
    return outlines

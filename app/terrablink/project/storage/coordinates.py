"""Converting cues between a grid's pixels, where they are detected, and map coordinates, where they are stored."""

import hashlib
from collections.abc import Sequence
from numbers import Real

import msgspec
import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change.cues.cue import GridCue, parse_outlines
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.grid import Grid, reproject
from terrablink.project.storage.records import OWN_OUTLINES, Detection, StoredCue

_ID_DIGITS = 13
_MIN_PIXEL_M, _MAX_PIXEL_M = 1e-9, 1e7
_PIXEL_DECIMALS = 4


def measure_pixels_m2(grid: Grid, col: Array, row: Array) -> Array:
    """The area of the pixel at each place, on the ellipsoid. NaN if the grid has no CRS."""
    if (geod := grid.geod) is None:
        return np.full(len(col), np.nan)

    def step_to(other_col: Array, other_row: Array) -> tuple[Array, Array]:
        ends = (axis.tolist() for axis in (*grid.to_lon_lat(col, row), *grid.to_lon_lat(other_col, other_row)))
        bearing, _, length_m = geod.inv(*ends)
        return np.radians(bearing), np.asarray(length_m)

    across_bearing, across_m = step_to(col + 1, row)
    down_bearing, down_m = step_to(col, row + 1)
    return abs(across_m * down_m * np.sin(down_bearing - across_bearing))


def check_pixel_size(size_m: float | None, grid: Grid) -> float | None:
    if size_m is None:
        return None
    if grid.geod:
        raise Error("This imagery has a CRS, which gives the size of its pixels. Leave the pixel size out.")
    return check_metres(size_m)


def check_metres(size_m: float) -> float:
    if not (isinstance(size_m, Real) and _MIN_PIXEL_M <= size_m <= _MAX_PIXEL_M):
        raise Error(f"A pixel cannot be {size_m!r} m wide. Give its side in metres, such as 0.5.")
    return float(size_m)


def _make_cue_id(cue: GridCue, x: float, y: float, drawn: bytes | None, subfolder: str) -> str:
    """A digest of its site, place and dates, so that copies agree. With the letter, a spreadsheet sees text."""
    key = f"{x:.11g} {y:.11g} {cue.before} {cue.after} {drawn.hex() if drawn else bool(cue.large)}{subfolder}"
    return "c" + hashlib.sha256(key.encode()).hexdigest()[:_ID_DIGITS]


def to_stored_cues(cues: Sequence[GridCue], detection: Detection, origin: str = "detected") -> list[StoredCue]:
    """Convert cues to stored ones. Of detected ones that share a peak pixel and dates, and so an id, one is kept."""
    if not cues:
        return []
    survey, grid = detection.survey, detection.survey.grid
    when = {
        acquisition.id: acquisition.when.isoformat() if acquisition.when else None
        for acquisition in survey.acquisitions
    }
    col, row = np.array([(cue.col, cue.row) for cue in cues]).T + 0.5
    xs, ys = (axis.tolist() for axis in grid.to_xy(col, row))
    shapes = parse_outlines(cues)
    outlines = shapely.to_wkb(vectors.to_map(shapes, grid))
    areas_px = shapely.area(shapes)
    areas_m2 = areas_px * measure_pixels_m2(grid, *shapely.get_coordinates(shapely.centroid(shapes)).T)
    stored = [
        StoredCue(
            id=_make_cue_id(cue, xs[at], ys[at], outlines[at] if origin in OWN_OUTLINES else None, detection.subfolder),
            origin=origin,
            site=detection.site,
            features=cue.features,
            before_frame=cue.before,
            after_frame=cue.after,
            before=when[cue.before],
            after=when[cue.after],
            x=xs[at],
            y=ys[at],
            score=cue.score,
            pair_score=cue.pair_score,
            lasted=cue.lasted,
            area_px=float(areas_px[at]),
            area_m2=float(areas_m2[at]) if np.isfinite(areas_m2[at]) else None,
            suspected=cue.suspected,
            part=cue.part,
            large=msgspec.json.encode(cue.large) if cue.large else None,
            seasonal=cue.seasonal,
            until_frame=cue.until,
            outline=outlines[at],
            chips=cue.chips,
            chip_span_px=cue.chip_span_px,
        )
        for at, cue in enumerate(cues)
    ]
    if origin in OWN_OUTLINES:
        return stored
    first = {cue.id: cue for cue in reversed(stored)}
    return [cue for cue in stored if first[cue.id] is cue]


def to_grid_cues(cues: Sequence[StoredCue], grid: Grid) -> list[GridCue]:
    """Convert stored cues to the grid's pixels, dropping those that lie outside it."""
    return [
        GridCue(
            before=cue.before_frame,
            after=cue.after_frame,
            row=int(row),
            col=int(col),
            pair_score=cue.pair_score,
            outline=outline.wkb,
            features=cue.features,
            chips=cue.chips,
            chip_span_px=cue.chip_span_px,
            lasted=None if cue.lasted is None else bool(cue.lasted),
            weight=cue.weight,
            part=bool(cue.part),
            suspected=cue.suspected,
            large=cue.traits,
            seasonal=bool(cue.seasonal),
            until=cue.until_frame,
        )
        for cue, (col, row), outline in zip(cues, peaks_px(cues, grid), outlines_px(cues, grid), strict=True)
        if grid.holds(col, row)
    ]


def peaks_px(cues: Sequence[StoredCue], grid: Grid) -> Array:
    """(cues, 2) columns and rows; NaN for an example."""
    x, y = np.array([(cue.x, cue.y) for cue in cues], float).reshape(-1, 2).T
    return np.c_[grid.to_pixel(x, y)]


def outlines_px(cues: Sequence[StoredCue], grid: Grid) -> Array:
    """The cues' outlines in the grid's pixels; None for an example."""
    shapes = vectors.to_pixels(shapely.from_wkb(np.array([cue.outline for cue in cues], object)), None, grid)
    # Corners that meet must still do so after the way to the map and back.
    shapes = shapely.transform(shapes, lambda points: points.round(_PIXEL_DECIMALS))
    broken = ~(shapely.is_valid(shapes) | shapely.is_missing(shapes))
    shapes[broken] = shapely.make_valid(shapes[broken], method="structure", keep_collapsed=False)
    return shapes


def reproject_cues(cues: Sequence[StoredCue], source: Grid, target: Grid, name: str) -> list[StoredCue]:
    """Reproject the cues of another detection from the CRS of `source` to that of `target`."""
    if source.crs == target.crs and source.is_georeferenced == target.is_georeferenced:
        return list(cues)
    if any(cue.x is not None for cue in cues) and not (source.on_earth and target.on_earth):
        raise Error(f"The labels of {name} cannot be placed on this imagery: only one of the two is georeferenced.")

    def reproject_points(points: Array) -> Array:
        return np.c_[reproject(points[:, 0], points[:, 1], source.crs, target.crs)]

    def reproject_cue(cue: StoredCue) -> StoredCue:
        x, y = reproject_points(np.array([[cue.x, cue.y]], float))[0].tolist()
        return cue._replace(x=x, y=y, outline=shapely.transform(shapely.from_wkb(cue.outline), reproject_points).wkb)

    return [cue if cue.x is None else reproject_cue(cue) for cue in cues]

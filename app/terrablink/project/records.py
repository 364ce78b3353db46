"""Between changes in grid pixels and stored cues on the map."""

import hashlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import shapely

from terrablink.arrays import Array
from terrablink.change import features
from terrablink.change.cues import Change
from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.frames import Survey
from terrablink.imagery.grid import Grid, reproject
from terrablink.learning.ward import ward_tree
from terrablink.project.store import Record

_SAME_PLACE_PX = 3.0
_CROWDING_PX = 10.0


def _pixel_areas_m2(grid: Grid, col: Array, row: Array) -> list[float | None]:
    if (geod := grid.geod) is None:
        return [None] * len(col)
    origin = grid.to_lon_lat(col, row)
    (bearing, _, across), (other, _, down) = (
        map(np.asarray, geod.inv(*(axis.tolist() for axis in (*origin, *grid.to_lon_lat(*step)))))
        for step in ((col + 1, row), (col, row + 1))
    )
    return [a if np.isfinite(a) else None for a in abs(across * down * np.sin(np.radians(other - bearing))).tolist()]


def to_records(changes: Sequence[Change], survey: Survey, origin: str = "detected") -> list[Record]:
    if not changes:
        return []
    grid, when = survey.grid, {f.id: f.when.isoformat() if f.when else None for f in survey.frames}
    col, row = np.array([(change.col, change.row) for change in changes]).T + 0.5
    corners = [change.corners for change in changes]
    owners = np.repeat(np.arange(len(corners)), [len(points) for points in corners])
    outlines = shapely.polygons(shapely.linearrings(np.concatenate(corners).astype(float), indices=owners))
    # A traced outline can touch itself where an object is one cell wide.
    pinched = ~shapely.is_valid(outlines)
    outlines[pinched] = shapely.buffer(shapely.make_valid(outlines[pinched]), 0.01, join_style="bevel")
    xs, ys = (axis.tolist() for axis in grid.to_xy(col, row))
    columns = (
        shapely.area(outlines).tolist(),
        _pixel_areas_m2(grid, col, row),
        shapely.to_wkb(vectors.to_map(outlines, grid)),
    )
    records = []
    for c, x, y, area_px, pixel_m2, outline in zip(changes, xs, ys, *columns, strict=True):
        key = f"{x:.11g} {y:.11g} {c.before} {c.after} {origin == 'marked' and outline.hex()}"
        # The letter keeps spreadsheets from reading an id as a number.
        cue_id = "c" + hashlib.sha256(key.encode()).hexdigest()[:13]
        dates = c.before, c.after, when[c.before], when[c.after]
        sizes = area_px, pixel_m2 and area_px * pixel_m2
        pictures = outline, c.chips, c.chip_span_px
        records.append(
            Record(cue_id, origin, *dates, x, y, c.score, c.pair_score, c.lasted, *sizes, 0, 0, c.features, *pictures)
        )
    return records


def to_changes(records: Sequence[Record], grid: Grid) -> list[Change]:
    outlines = vectors.to_pixels(shapely.from_wkb([record.outline for record in records]), None, grid)
    changes = []
    for r, (col, row), outline in zip(records, _pixels(records, grid).tolist(), outlines, strict=True):
        corners = np.round(shapely.get_coordinates(shapely.get_geometry(outline, 0))[:-1]).astype(np.int32)
        change = Change(
            r.before_frame,
            r.after_frame,
            int(row),
            int(col),
            r.pair_score,
            corners.tobytes(),
            r.features,
            r.chips,
            r.chip_span_px,
        )
        change.lasted, change.weight = (
            None if r.lasted is None else bool(r.lasted),
            r.score / r.pair_score if r.pair_score else 1,
        )
        changes.append(change)
    return changes


def _pixels(records: Sequence[Record], grid: Grid) -> Array:
    xy = np.array([(record.x, record.y) for record in records], float).reshape(-1, 2)
    return np.c_[grid.to_pixel(xy[:, 0], xy[:, 1])]


def in_crs(records: Sequence[Record], source: Grid, target: Grid, name: str) -> list[Record]:
    """Records of another detection, on this one's map."""
    if source.crs == target.crs and source.placed == target.placed:
        return list(records)
    if any(r.x is not None for r in records) and not (source.on_earth and target.on_earth):
        raise Error(f"The labels of {name} cannot be placed on this imagery: only one of the two is georeferenced.")

    def moved(points: Array) -> Array:
        return np.c_[reproject(points[:, 0], points[:, 1], source.crs, target.crs)]

    def one(record: Record) -> Record:
        x, y = moved(np.array([[record.x, record.y]], float))[0].tolist()
        return record._replace(x=x, y=y, outline=shapely.transform(shapely.from_wkb(record.outline), moved).wkb)

    return [record if record.x is None else one(record) for record in records]


def matches(wanted: Sequence[Record], among: Sequence[Record], grid: Grid) -> list[int | None]:
    """For each wanted record, the position of the one that stands for the same change, if any. One to one."""
    by_id = {record.id: at for at, record in enumerate(among)}
    found = [by_id.get(record.id) for record in wanted]
    taken, places = set(found), _pixels(among, grid)
    for at, (record, place) in enumerate(zip(wanted, _pixels(wanted, grid), strict=True)):
        if found[at] is None and record.x is not None and record.origin != "marked" and len(among):
            distances = np.nan_to_num(np.hypot(*(places - place).T), nan=np.inf)
            near = np.flatnonzero(distances <= max(_SAME_PLACE_PX, np.sqrt(record.area_px) / 2))
            for other in near[np.argsort(distances[near])].tolist():
                them = among[other]
                same_dates = (them.before_frame, them.after_frame) == (record.before_frame, record.after_frame)
                same_dates |= (them.before, them.after) == (record.before, record.after) and None not in (
                    them.before,
                    them.after,
                )
                if other not in taken and same_dates and them.origin != "marked":
                    found[at] = other
                    taken.add(other)
                    break
    return found


def keeping(
    touched: Sequence[Record], fresh: Sequence[Record], grid: Grid, fixed: Collection[str] = ()
) -> list[Record]:
    """`fresh`, with every cue that an analyst has touched still there under its id and at its place.

    One that was found again takes the new measurements. Records whose id is in `fixed` never give way.
    """
    result = list(fresh)
    for old, at in zip(touched, matches(touched, fresh, grid), strict=True):
        if at is None or (fresh[at].id in fixed and fresh[at].id != old.id):
            result.append(old)
        else:
            result[at] = fresh[at]._replace(id=old.id, x=old.x, y=old.y)
    return result


def feature_rows(records: Sequence[Record]) -> Array:
    return np.frombuffer(b"".join(record.features for record in records), "<f4").reshape(-1, len(features.NAMES))


def _rarity_and_crowding(records: Sequence[Record], rows: Array, grid: Grid) -> tuple[Array, Array]:
    from scipy.spatial import KDTree

    scores = np.array([record.score for record in records])
    places = np.nan_to_num(_pixels(records, grid), nan=-1e6)
    distances, near = KDTree(places).query(places, list(range(1, min(12, len(places)) + 1)))
    # How close a stronger cue lies: often it is another part of the same site.
    crowding = np.where(scores[near] > scores[:, None], np.exp(-0.5 * (distances / _CROWDING_PX) ** 2), 0).max(axis=1)
    # In a series, cloud that no mask caught is rare too. What did not last is not promoted for that.
    lasting = np.array([r.score / r.pair_score if r.pair_score else 1 for r in records])
    return features.rarity(rows) * lasting**2, crowding


def related(records: Sequence[Record], grid: Grid) -> tuple[list[Record], Array, Array]:
    """The records with their rarity and crowding filled in, and their tree's parent and length arrays."""
    if not records:
        return [], np.zeros(0, int), np.zeros(0)
    rows = feature_rows(records)
    with ThreadPoolExecutor(1) as beside:
        tree = beside.submit(ward_tree, features.spaces(rows).grouping)
        filled = zip(records, *(column.tolist() for column in _rarity_and_crowding(records, rows, grid)), strict=True)
        return [r._replace(rarity=a, crowding=b) for r, a, b in filled], *tree.result()

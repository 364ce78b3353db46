"""From what the user gave to acquisitions on one grid."""

from collections.abc import Iterable, Sequence

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.affinity import translate

from terrablink.errors import Error
from terrablink.imagery import band_roles
from terrablink.imagery.acquisitions import MAX_ACQUISITIONS, Acquisition, Granule, Survey, identified, in_time_order
from terrablink.imagery.delivery import ancillary, intake, passes
from terrablink.imagery.delivery.intake import Delivery, read_delivery, read_dem
from terrablink.imagery.delivery.products import Record
from terrablink.imagery.grid import Box, Grid
from terrablink.imagery.inputs import Input
from terrablink.imagery.shift import Shift
from terrablink.progress import Progress, silent

MAX_PIXELS = 20_000_000_000
_AREA_MARGIN_PX = 16
_SLIVER_PX = 4
ORIGIN_STEP_PX = 16
"""A grid that is enlarged moves its origin by whole steps, so that squares of this side stay on their ground."""


def read_survey(inputs: Iterable[Input], *, dem: Input | None = None, progress: Progress = silent) -> Survey:
    """Understand files, product folders, archives and addresses. Only metadata and small samples are read."""
    delivery = read_delivery(inputs, progress, dem)
    record = delivery.record
    acquisitions = passes.acquisitions_of(delivery.products, record, must_differ=True)
    acquisitions = intake.with_borrowed_crs(
        acquisitions, [granule.grid for acquisition in acquisitions for granule in acquisition.granules], record
    )
    survey = survey_of(identified(acquisitions))
    if dem is not None:
        survey = _draped(survey, ancillary.tiles_of(read_dem(dem), record))
    elif delivery.heights:
        try:
            survey = _draped(survey, ancillary.tiles_of(delivery.heights, record))
        except Error as error:
            record.remarks.append(str(error))
    return _with_record(on_terrain(survey), record, survey.acquisitions)


def _with_record(survey: Survey, record: Record, sorted_acquisitions: Sequence[Acquisition]) -> Survey:
    notes = dict.fromkeys([*survey.notes, *record.notes(sorted_acquisitions)])
    left_out = dict.fromkeys([*survey.left_out, *record.left_out(survey.acquisitions)])
    return replace(survey, notes=tuple(notes), left_out=tuple(left_out))


def with_dem(survey: Survey, dem: Input) -> Survey:
    """`dem` is a file, or a folder of tiles."""
    record = Record()
    return _with_record(_draped(survey, ancillary.tiles_of(read_dem(dem), record)), record, [])


def _draped(survey: Survey, dems: Sequence[Acquisition]) -> Survey:
    def is_under(tile: Granule) -> bool:
        return tile.grid.placed == survey.grid.placed and _touches(survey.grid, tile.grid)

    tiles = [dem.granules[0] for dem in dems]
    if not any(map(is_under, tiles)):
        raise Error(f"The DEM {dems[0].name} does not overlap the imagery. Give one of the same area, or none.")
    first, *others = sorted(tiles, key=is_under, reverse=True)  # the rest stay, for the grid may grow
    return replace(survey, dem=first, more_dem=tuple(others), dem_simulated=any(dem.simulated for dem in dems))


def on_terrain(survey: Survey) -> Survey:
    """The survey with its RPCs evaluated on its DEM. If that moves any image, shifts must be measured again."""
    acquisitions = tuple(intake.on_terrain(acquisition, survey.dem_tiles) for acquisition in survey.acquisitions)
    return (
        survey
        if acquisitions == survey.acquisitions
        else replace(survey, acquisitions=tuple(_unregistered(acquisitions)))
    )


def survey_of(acquisitions: Sequence[Acquisition]) -> Survey:
    ordered = _checked(acquisitions)
    return Survey(tuple(ordered), _common_grid(ordered))


def with_acquisitions(survey: Survey, acquisitions: Sequence[Acquisition]) -> Survey:
    """The survey, on its own grid, after dates were corrected or dropped."""
    if not acquisitions:
        raise Error("That is the last image. Open others instead.")
    ordered = _checked(acquisitions)
    if not any(acquisition.shift.status == "reference" for acquisition in ordered):
        ordered = _unregistered(ordered)
    return replace(survey, acquisitions=tuple(ordered))


def with_band_names(acquisition: Acquisition, text: str) -> Acquisition:
    """The acquisition with its bands named as the user typed them, parted by commas."""
    typed = [name.strip() for name in text.replace(";", ",").split(",")]
    names = [role or name for role, name in zip(band_roles.roles_from_names(typed), typed, strict=True)]
    if len(set(names) - {""}) != len(names) or len(names) != len(acquisition.band_names):
        raise Error(
            f"{acquisition.name} has {len(acquisition.band_names)} bands. Give each its own name, as: "
            f"{', '.join(acquisition.band_names[:14])}."
        )
    granules = (
        replace(p, bands=tuple(replace(b, name=n) for b, n in zip(p.bands, names, strict=True)))
        for p in acquisition.granules
    )
    return replace(acquisition, granules=tuple(granules))


def _unregistered(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """A shift is measured against one reference and on one grid, and holds for no other."""
    return [replace(acquisition, shift=Shift(nudge_px=acquisition.shift.nudge_px)) for acquisition in acquisitions]


def unlimited(survey: Survey) -> Survey:
    return replace(
        survey,
        acquisitions=tuple(_unregistered(survey.acquisitions)),
        grid=_common_grid(survey.acquisitions),
        area_wkt=None,
    )


def read_dates(inputs: Iterable[Input], progress: Progress = silent) -> Delivery:
    """What the user gave, to extend a survey with."""
    return read_delivery(inputs, progress)


def _with_additions(survey: Survey, found: Delivery) -> tuple[list[Acquisition], list[Acquisition]]:
    """All the acquisitions in time order, and those of them that are new or have gained a granule."""
    known, new = passes.sorted_into(survey.acquisitions, found.products, found.record)
    grids = [granule.grid for acquisition in survey.acquisitions for granule in acquisition.granules]
    grown = [
        acquisition for acquisition, before in zip(known, survey.acquisitions, strict=True) if acquisition is not before
    ]
    fresh = intake.with_borrowed_crs([*grown, *identified(new, known)], grids, found.record)
    if not fresh:
        raise Error(f"{found.products[0].acquisition.name} is already in the project. Give a new date.")
    fresh = [intake.on_terrain(acquisition, survey.dem_tiles) for acquisition in fresh]
    by_id = {acquisition.id: acquisition for acquisition in (*known, *fresh)}
    return _checked(list(by_id.values())), fresh


def extended(survey: Survey, found: Delivery) -> Survey:
    """The survey with more dates, and late granules of its own. Images that it already has are passed over."""
    acquisitions, fresh = _with_additions(survey, found)
    survey = _with_record(survey, found.record, fresh)
    for acquisition in fresh:
        if not any(_touches(survey.grid, granule.grid) for granule in acquisition.granules):
            raise Error(f"{acquisition.name} does not overlap the project's area. Give an image of the same place.")
    return _enlarged(replace(survey, acquisitions=tuple(acquisitions)))


def _enlarged(survey: Survey) -> Survey:
    """The survey on a grid that also holds the ground that its dates have come to share."""
    area = shapely.from_wkt(survey.given_area_wkt or survey.area_wkt) if survey.area_wkt else None
    shared = _seen_twice(_covers(survey.grid, survey.acquisitions))
    box = _box_to_hold(survey.grid.box, shared if area is None else shared & area)
    if box == survey.grid.box:
        return survey
    # The reference stays, or the ground would move under the labels.
    acquisitions = [f if f.shift.status == "reference" else _unregistered([f])[0] for f in survey.acquisitions]
    survey = replace(survey, acquisitions=tuple(acquisitions), grid=survey.grid.cropped(box))
    return survey if area is None else _with_area(survey, translate(area, -box.left, -box.top))


def _box_to_hold(box: Box, ground: shapely.Geometry) -> Box:
    """`box` starts at 0, 0. A sliver of new ground is not worth scoring every date again."""
    if ground.area == 0:
        return box
    left, top, right, bottom = (round(edge) for edge in ground.bounds)
    wanted = Box(min(top, 0), min(left, 0), max(bottom, box.bottom), max(right, box.right))
    if wanted.within(box.grown(_SLIVER_PX)) == wanted:
        return box
    return wanted._replace(
        top=wanted.top // ORIGIN_STEP_PX * ORIGIN_STEP_PX, left=wanted.left // ORIGIN_STEP_PX * ORIGIN_STEP_PX
    )


def _with_area(survey: Survey, area_px: shapely.Geometry) -> Survey:
    within = area_px & shapely.box(0, 0, survey.grid.width, survey.grid.height)
    return replace(survey, area_wkt=within.wkt, given_area_wkt=area_px.wkt)


def limited_to(survey: Survey, area_px: shapely.Geometry, name: str = "The area") -> Survey:
    """The survey cut down to an area given in its grid's pixels."""
    area = shapely.make_valid(area_px) & shapely.box(0, 0, survey.grid.width, survey.grid.height)
    if area.area == 0:
        raise Error(f"{name} holds no polygon that overlaps the imagery. Give an area within it.")
    left, top, right, bottom = (int(edge) for edge in area.bounds)
    box = Box(top, left, bottom, right).grown(_AREA_MARGIN_PX).within(survey.grid.box)
    cropped = replace(survey, acquisitions=tuple(_unregistered(survey.acquisitions)), grid=survey.grid.cropped(box))
    return _with_area(cropped, translate(shapely.make_valid(area_px), -box.left, -box.top))


def check_size(survey: Survey) -> None:
    grid = survey.grid
    if grid.width * grid.height > MAX_PIXELS:
        raise Error(
            f"{survey.acquisitions[0].name} and the other dates share {grid.width:,} x {grid.height:,} pixels, past "
            f"the limit of {MAX_PIXELS:,}. Limit the area with --aoi."
        )


def _touches(grid: Grid, other: Grid) -> bool:
    return _footprint(grid, other) is not None


def _checked(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    if len(acquisitions) > MAX_ACQUISITIONS:
        raise Error(f"There are {len(acquisitions):,} dates, past the limit of {MAX_ACQUISITIONS:,}. Give fewer.")
    first = acquisitions[0].granules[0].grid
    for acquisition in acquisitions[1:]:
        grid, names = acquisition.granules[0].grid, f"{acquisitions[0].name} and {acquisition.name}"
        if grid.placed != first.placed:
            raise Error(f"Only one of {names} is georeferenced. Georeference the other, or add its world file.")
        ratios = np.array([grid.width / first.width, grid.height / first.height])
        if not grid.placed and np.all(abs(np.log(ratios)) > np.log(1.15)):
            raise Error(
                f"{names} differ in size and have no georeferencing, so their scales are unknown. "
                "Give them world files, or bring them to one size."
            )
    return in_time_order(acquisitions)


def _footprint(grid: Grid, other: Grid) -> shapely.Geometry | None:
    """The part of `grid`, in its pixels, that `other` covers. Tried from both sides, for either may be tiny."""
    points = []
    col, row = grid.to_pixel(*other.to_xy(*other.lattice(33)), other.crs)
    inside = grid.holds(col, row)
    points.append(np.c_[col[inside], row[inside]])
    col, row = grid.lattice(129)
    inside = other.holds(*other.to_pixel(*grid.to_xy(col, row), grid.crs))
    points.append(np.c_[col[inside], row[inside]])
    hull = shapely.multipoints(np.concatenate(points)).convex_hull
    return hull if hull.area > 0 else None


def _common_grid(acquisitions: Sequence[Acquisition]) -> Grid:
    """The first acquisition's lattice, as coarse as the middle acquisition's, over ground that two dates share."""
    lattice = acquisitions[0].granules[0].grid
    sizes = sorted(acquisition.granules[0].grid.pixel_size for acquisition in acquisitions)
    if (ratio := sizes[len(sizes) // 2] / lattice.pixel_size) > 1.3 or ratio < 1 / 1.3:
        lattice = lattice.coarser(round(ratio, 3))
    covers = _covers(lattice, acquisitions)
    twice = _seen_twice(covers)
    for acquisition, cover in reversed(list(zip(acquisitions, covers, strict=True))):
        if (cover & twice).area < 1:
            other = acquisitions[0] if acquisition is not acquisitions[0] else acquisitions[-1]
            raise Error(f"{acquisition.name} does not overlap {other.name}. Give images of the same place.")
    left, top, right, bottom = (round(edge) for edge in twice.bounds)
    return lattice.cropped(Box(top, left, max(bottom, top + 1), max(right, left + 1)))


def _covers(lattice: Grid, acquisitions: Sequence[Acquisition]) -> list[shapely.Geometry]:
    """Each acquisition's ground, in the pixels of `lattice`."""
    outlines = {
        grid: _outline(lattice, grid) for grid in {p.grid for acquisition in acquisitions for p in acquisition.granules}
    }
    return [
        shapely.union_all([outlines[granule.grid] for granule in acquisition.granules]) for acquisition in acquisitions
    ]


def _seen_twice(covers: Sequence[shapely.Geometry]) -> shapely.Geometry:
    seen, twice = covers[0], covers[0] if len(covers) == 1 else shapely.Polygon()
    for cover in covers[1:]:
        twice, seen = twice | (seen & cover), seen | cover
    return twice


def _outline(lattice: Grid, grid: Grid) -> shapely.Geometry:
    """A granule's outline in the pixels of `lattice`, which it may reach beyond."""
    if grid == lattice:
        return shapely.box(0, 0, grid.width, grid.height)
    col, row = lattice.to_pixel(*grid.to_xy(*grid.lattice(17)), grid.crs)
    steps = np.hypot(np.diff(col), np.diff(row))
    # Far from its centre a projection tears or folds; then only what the lattice itself holds counts.
    if not np.isfinite(steps).all() or steps.max() > 4 * np.median(steps):
        return _footprint(lattice, grid) or shapely.Polygon()
    return shapely.multipoints(np.c_[col.ravel(), row.ravel()]).convex_hull

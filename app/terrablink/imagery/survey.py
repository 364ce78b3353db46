"""Making and editing a survey: acquisitions in time order, the grid that they are compared on, a DEM and an area."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.affinity import translate

from terrablink.errors import Error
from terrablink.imagery import band_roles, footprints
from terrablink.imagery.acquisitions import MAX_ACQUISITIONS, Acquisition, Granule, Survey, assign_ids, sort_by_time
from terrablink.imagery.delivery import ancillary, passes
from terrablink.imagery.delivery.ignored_files import IntakeReport, join_names
from terrablink.imagery.delivery.intake import Delivery, read_delivery, read_dem
from terrablink.imagery.delivery.products import Product
from terrablink.imagery.grid import Box, Grid, parse_crs
from terrablink.imagery.inputs import Input
from terrablink.imagery.shift import Shift
from terrablink.progress import Progress, silent

MAX_PIXELS = 20_000_000_000
ORIGIN_STEP_PX = 16
"""A grid that is enlarged moves its origin by whole steps, so that squares of this side stay on their ground."""

_AREA_MARGIN_PX = 16
_SLIVER_PX = 4
_MAX_PIXEL_SIZE_RATIO = 1.3  # within this, the first date's pixels are kept, which spares it a resampling
_MAX_UNPLACED_SIZE_RATIO = 1.15


def read_survey(inputs: Iterable[Input], *, dem: Input | None = None, progress: Progress = silent) -> Survey:
    """Read files, product folders, archives and addresses into a survey. Only metadata and small samples are read."""
    return make_survey(read_delivery(inputs, progress, dem), dem)


def make_survey(delivery: Delivery, dem: Input | None = None) -> Survey:
    """Group a delivery into dates, and choose their grid. Without `dem`, any DEM among the images is used."""
    report = delivery.report
    acquisitions = passes.group_into_acquisitions(delivery.products, report, must_differ=True)
    acquisitions = _borrow_crs(acquisitions, acquisitions, report)
    acquisitions = _check_and_sort(assign_ids(acquisitions))
    survey = Survey(tuple(acquisitions), _choose_grid(acquisitions))
    if dem is not None:
        survey = _attach_dem(survey, read_dem(dem), report)
    elif delivery.dems:
        try:
            survey = _attach_dem(survey, delivery.dems, report)
        except Error as error:  # a DEM that merely lay among the images is no reason to refuse them
            report.remarks.append(str(error))
    survey = place_on_terrain(survey)
    return _attach_report(survey, report, survey.acquisitions)


def check_size(survey: Survey) -> None:
    grid = survey.grid
    if grid.width * grid.height > MAX_PIXELS:
        raise Error(
            f"{survey.acquisitions[0].name} and the other dates share {grid.width:,} x {grid.height:,} pixels, past "
            f"the limit of {MAX_PIXELS:,}. Limit the area with --aoi."
        )


def _check_and_sort(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """Refuse acquisitions that cannot share a grid, and put the others in time order."""
    if len(acquisitions) > MAX_ACQUISITIONS:
        raise Error(f"There are {len(acquisitions):,} dates, past the limit of {MAX_ACQUISITIONS:,}. Give fewer.")
    first = acquisitions[0].granules[0].grid
    for acquisition in acquisitions[1:]:
        grid = acquisition.granules[0].grid
        names = f"{acquisitions[0].name} and {acquisition.name}"
        if grid.is_georeferenced != first.is_georeferenced:
            raise Error(f"Only one of {names} is georeferenced. Georeference the other, or add its world file.")
        ratios = np.array([grid.width / first.width, grid.height / first.height])
        if not grid.is_georeferenced and np.all(abs(np.log(ratios)) > np.log(_MAX_UNPLACED_SIZE_RATIO)):
            raise Error(
                f"{names} differ in size and have no georeferencing, so their scales are unknown. "
                "Give them world files, or bring them to one size."
            )
    return sort_by_time(acquisitions)


def _choose_grid(acquisitions: Sequence[Acquisition]) -> Grid:
    """The first acquisition's grid, at the median pixel size, cut to the ground that at least two dates cover."""
    grid = acquisitions[0].granules[0].grid
    sizes = sorted(acquisition.granules[0].grid.pixel_size for acquisition in acquisitions)
    ratio = sizes[len(sizes) // 2] / grid.pixel_size
    if max(ratio, 1 / ratio) > _MAX_PIXEL_SIZE_RATIO:
        grid = grid.coarsen(round(ratio, 3))
    outlines = footprints.outline_acquisitions(grid, acquisitions)
    shared = footprints.find_covered_twice(outlines)
    for acquisition, outline in reversed(list(zip(acquisitions, outlines, strict=True))):
        if (outline & shared).area < 1:
            other = acquisitions[0] if acquisition is not acquisitions[0] else acquisitions[-1]
            raise Error(f"{acquisition.name} does not overlap {other.name}. Give images of the same place.")
    left, top, right, bottom = (round(edge) for edge in shared.bounds)
    return grid.crop(Box(top, left, max(bottom, top + 1), max(right, left + 1)))


def _attach_report(survey: Survey, report: IntakeReport, new_acquisitions: Sequence[Acquisition]) -> Survey:
    notes = dict.fromkeys([*survey.notes, *report.notes(new_acquisitions)])
    left_out = dict.fromkeys([*survey.left_out, *report.ignored_files(survey.acquisitions)])
    return replace(survey, notes=tuple(notes), left_out=tuple(left_out))


def _forget_shift(acquisition: Acquisition) -> Acquisition:
    """Keep only the user's nudge. A measured shift holds for one reference date and one grid."""
    return replace(acquisition, shift=Shift(nudge_px=acquisition.shift.nudge_px))


# A missing CRS


_NO_CRS = "came with no CRS"


def has_borrowed_crs(survey: Survey) -> bool:
    return any(_NO_CRS in note for note in survey.notes)


def _borrow_crs(
    acquisitions: Sequence[Acquisition], lenders: Sequence[Acquisition], report: IntakeReport
) -> list[Acquisition]:
    """Give each acquisition that has coordinates but no CRS the CRS of a lender that those coordinates overlap."""
    grids = dict.fromkeys(granule.grid for lender in lenders for granule in lender.granules if granule.grid.crs)
    lacking = [one for one in acquisitions if any(map(_lacks_crs, one.granules))]
    if not (grids and lacking):
        return list(acquisitions)
    borrowed = {acquisition: _find_crs(acquisition, list(grids)) for acquisition in lacking}
    crs_names = sorted({parse_crs(crs).name for crs in borrowed.values()})
    report.remarks.append(
        f"{join_names([acquisition.name for acquisition in lacking])} {_NO_CRS}. The coordinates agree with "
        f"another date's, so {join_names(crs_names)} is used."
    )
    return [_set_crs(one, borrowed[one]) if one in borrowed else one for one in acquisitions]


def _lacks_crs(granule: Granule) -> bool:
    return granule.grid.is_georeferenced and granule.grid.crs is None


def _find_crs(acquisition: Acquisition, lenders: Sequence[Grid]) -> str:
    own_grids = [granule.grid for granule in acquisition.granules if _lacks_crs(granule)]
    for lender in lenders:
        if lender.crs and any(footprints.have_overlap(grid, lender) for grid in own_grids):
            return lender.crs
    raise Error(
        f"{acquisition.name} has no CRS, and its coordinates are not those of the other dates. "
        "Put its CRS in a .prj file of the same name."
    )


def _set_crs(acquisition: Acquisition, crs: str) -> Acquisition:
    granules = (
        replace(one, grid=replace(one.grid, crs=crs)) if _lacks_crs(one) else one for one in acquisition.granules
    )
    return replace(acquisition, granules=tuple(granules))


# The DEM


def replace_dem(survey: Survey, dem: Input) -> Survey:
    """Replace the survey's DEM with a file, or a folder of tiles."""
    report = IntakeReport()
    survey = _attach_dem(survey, read_dem(dem), report)
    return _attach_report(survey, report, [])


class SharedDem:
    """A DEM that was given for several sites. It is read once, and each site takes the tiles that lie under it."""

    def __init__(self, dem: Input) -> None:
        self._tiles = read_dem(dem)
        on_earth = (tile.grid if tile.grid.on_earth else None for tile in self._tiles)
        self._index = shapely.STRtree([grid and footprints.outline_grid_on_earth(grid) for grid in on_earth])

    def attach(self, survey: Survey) -> Survey:
        """A site that it does not reach stays as it is, with a note."""
        report, tiles = IntakeReport(), self._tiles
        if survey.grid.on_earth:
            tiles = [tiles[at] for at in sorted(self._index.query(footprints.outline_grid_on_earth(survey.grid)))]
        if survey.grid.is_georeferenced and any(_lies_under(survey, tile.granule) for tile in tiles):
            survey = place_on_terrain(_attach_dem(survey, tiles, report))
        else:
            report.remarks.append("The DEM does not reach this site.")
        return _attach_report(survey, report, [])


def place_on_terrain(survey: Survey) -> Survey:
    """Evaluate the survey's RPCs on its DEM. If that moves any image, every shift is to be measured again."""
    acquisitions = tuple(_attach_terrain(acquisition, survey.dem_tiles) for acquisition in survey.acquisitions)
    if acquisitions == survey.acquisitions:
        return survey
    return replace(survey, acquisitions=tuple(map(_forget_shift, acquisitions)))


def _lies_under(survey: Survey, tile: Granule) -> bool:
    return tile.grid.is_georeferenced == survey.grid.is_georeferenced and footprints.touches(survey.grid, tile.grid)


def _attach_dem(survey: Survey, products: Sequence[Product], report: IntakeReport) -> Survey:
    is_under_imagery = partial(_lies_under, survey)
    dems = ancillary.make_dem_tiles(products, report)
    tiles = [dem.granules[0] for dem in dems]
    if not any(map(is_under_imagery, tiles)):
        raise Error(f"The DEM {dems[0].name} does not overlap the imagery. Give one of the same area, or none.")
    first, *others = sorted(tiles, key=is_under_imagery, reverse=True)  # all are kept, since the grid may grow
    return replace(survey, dem=first, more_dem=tuple(others), dem_simulated=any(dem.simulated for dem in dems))


def _attach_terrain(acquisition: Acquisition, dem_tiles: Sequence[Granule]) -> Acquisition:
    """Give each granule that RPCs place the DEM tiles under it."""
    granules = []
    for granule in acquisition.granules:
        if granule.by_rpcs:
            terrain = tuple(tile for tile in dem_tiles if footprints.have_overlap(granule.grid, tile.grid))
            granule = replace(granule, terrain=terrain)
        granules.append(granule)
    return replace(acquisition, granules=tuple(granules))


# Adding dates


def read_new_dates(inputs: Iterable[Input], progress: Progress = silent) -> Delivery:
    """Read what the user gave, to extend a survey with."""
    return read_delivery(inputs, progress)


def brings_dates(survey: Survey, delivery: Delivery) -> bool:
    """Whether a delivery holds any date or granule that the survey lacks."""
    known, new = passes.add_to_acquisitions(survey.acquisitions, delivery.products, IntakeReport())
    return bool(new) or tuple(known) != survey.acquisitions


def extend_survey(survey: Survey, delivery: Delivery) -> Survey:
    """Add a delivery's new dates, and late granules of known dates. Images that the survey has are skipped."""
    report = delivery.report
    known, new = passes.add_to_acquisitions(survey.acquisitions, delivery.products, report)
    grown = [after for after, before in zip(known, survey.acquisitions, strict=True) if after is not before]
    changed = _borrow_crs([*grown, *assign_ids(new, known)], survey.acquisitions, report)
    if not changed:
        raise Error(f"{delivery.products[0].acquisition.name} is already in the project. Give a new date.")
    changed = [_attach_terrain(acquisition, survey.dem_tiles) for acquisition in changed]
    by_id = {acquisition.id: acquisition for acquisition in (*known, *changed)}
    acquisitions = _check_and_sort(list(by_id.values()))
    for acquisition in changed:
        if not any(footprints.touches(survey.grid, granule.grid) for granule in acquisition.granules):
            raise Error(f"{acquisition.name} does not overlap the project's area. Give an image of the same place.")
    survey = _attach_report(survey, report, changed)
    return _enlarge_grid(replace(survey, acquisitions=tuple(acquisitions)))


def _enlarge_grid(survey: Survey) -> Survey:
    """Grow the grid to hold the ground that two dates have come to cover."""
    area = shapely.from_wkt(survey.given_area_wkt or survey.area_wkt) if survey.area_wkt else None
    shared = footprints.find_covered_twice(footprints.outline_acquisitions(survey.grid, survey.acquisitions))
    box = _grow_box(survey.grid.box, shared if area is None else shared & area)
    if box == survey.grid.box:
        return survey
    # The reference stays, or the ground would move under the labels.
    acquisitions = (one if one.shift.status == "reference" else _forget_shift(one) for one in survey.acquisitions)
    survey = replace(survey, acquisitions=tuple(acquisitions), grid=survey.grid.crop(box))
    return survey if area is None else _set_area(survey, translate(area, -box.left, -box.top))


def _grow_box(box: Box, ground: shapely.Geometry) -> Box:
    """Grow a box that starts at 0, 0 to hold `ground`, unless by a sliver, which is not worth scoring again."""
    if ground.area == 0:
        return box
    left, top, right, bottom = (round(edge) for edge in ground.bounds)
    wanted = Box(min(top, 0), min(left, 0), max(bottom, box.bottom), max(right, box.right))
    if wanted.intersect(box.grow(_SLIVER_PX)) == wanted:
        return box
    return wanted._replace(
        top=wanted.top // ORIGIN_STEP_PX * ORIGIN_STEP_PX, left=wanted.left // ORIGIN_STEP_PX * ORIGIN_STEP_PX
    )


# The user's corrections


def replace_acquisitions(survey: Survey, acquisitions: Sequence[Acquisition]) -> Survey:
    """Replace the acquisitions after dates were corrected or dropped. The grid stays."""
    if not acquisitions:
        raise Error("That is the last image. Open others instead.")
    ordered = _check_and_sort(acquisitions)
    if not any(acquisition.shift.status == "reference" for acquisition in ordered):
        ordered = list(map(_forget_shift, ordered))
    return replace(survey, acquisitions=tuple(ordered))


def rename_bands(acquisition: Acquisition, text: str) -> Acquisition:
    """Rename an acquisition's bands as the user typed them, separated by commas."""
    names = band_roles.replace_with_roles([name.strip() for name in text.replace(";", ",").split(",")])
    if len(set(names) - {""}) != len(names) or len(names) != len(acquisition.band_names):
        raise Error(
            f"{acquisition.name} has {len(acquisition.band_names)} bands. Give each its own name, as: "
            f"{', '.join(acquisition.band_names[:14])}."
        )
    return replace(acquisition, granules=tuple(granule.with_band_names(names) for granule in acquisition.granules))


def limit_to_area(survey: Survey, area_px: shapely.Geometry, name: str = "The area") -> Survey:
    """Limit the survey to an area of interest, given in its grid's pixels."""
    area_px = shapely.make_valid(area_px)
    on_grid = area_px & shapely.box(*survey.grid.box.bounds)
    if on_grid.area == 0:
        raise Error(f"{name} holds no polygon that overlaps the imagery. Give an area within it.")
    left, top, right, bottom = (int(edge) for edge in on_grid.bounds)
    box = Box(top, left, bottom, right).grow(_AREA_MARGIN_PX).intersect(survey.grid.box)
    acquisitions = tuple(map(_forget_shift, survey.acquisitions))
    cropped = replace(survey, acquisitions=acquisitions, grid=survey.grid.crop(box))
    return _set_area(cropped, translate(area_px, -box.left, -box.top))


def remove_area_limit(survey: Survey) -> Survey:
    """Remove the survey's area of interest."""
    acquisitions = tuple(map(_forget_shift, survey.acquisitions))
    return replace(survey, acquisitions=acquisitions, grid=_choose_grid(survey.acquisitions), area_wkt=None)


def _set_area(survey: Survey, area_px: shapely.Geometry) -> Survey:
    on_grid = area_px & shapely.box(*survey.grid.box.bounds)
    return replace(survey, area_wkt=on_grid.wkt, given_area_wkt=area_px.wkt)

"""Finding the cues of a sheet's rows by site, place and dates, where the project lacks their ids.

That is so after it was detected again, and for a sheet that was exported from a colleague's detection.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import shapely

from terrablink.errors import Error
from terrablink.imagery import footprints, vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.dates import find_date
from terrablink.imagery.grid import LON_LAT, Grid, reproject
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.sheets.sheet_file import Sheet, SheetRow
from terrablink.project.storage import cue_matching, relocation
from terrablink.project.storage.records import Detection, StoredCue

_CUE_ID = re.compile(r"c[0-9a-f]{13}")
_MIN_SHARE_KNOWN = 0.25  # of a site's ids in a sheet; another site without georeferencing shares a few by chance
_POINT_RADIUS_PX = 1.5  # stands for the outline of a row that has none


@dataclass
class UnmatchedRows:
    """What became of the rows whose ids the project lacks. Each is keyed by the sheet's id."""

    matched: dict[str, str] = field(default_factory=dict)
    """The id of the cue at the same place and dates."""
    marked_again: dict[str, StoredCue] = field(default_factory=dict)
    """A cue that was measured anew from the imagery."""
    lost: dict[str, str] = field(default_factory=dict)
    """Why neither could be done."""


class _LocatedRow(NamedTuple):
    """An unmatched row that gives a place and two dates in one site's imagery."""

    cue: StoredCue
    outline_px: shapely.Geometry
    before: int
    after: int


def resolve_unmatched_rows(journal: Journal, sheet: Sheet) -> UnmatchedRows:
    """Match each row with an unknown id by place and dates, or else measure it anew. It stores nothing."""
    found = UnmatchedRows()
    unknown = {row.id: row for row in sheet.rows if not journal.has_cue(row.id)}
    if not unknown:
        return found
    finder = _SiteFinder(journal, sheet)
    places: dict[str, list[_LocatedRow]] = {}
    for row in unknown.values():
        if not _CUE_ID.fullmatch(row.id):
            found.lost[row.id] = "there is no such cue" if row.id else "it has no id"
        elif located := finder.locate(row):
            places[row.id] = located
        else:
            found.lost[row.id] = "there is no such cue, and the row gives no place and dates in this imagery"
    matches = dict(_match_at_each_site(journal, sheet, (one.cue for located in places.values() for one in located)))
    for row_id, located in places.items():
        if match := next(filter(None, (matches.get((one.cue.site, row_id)) for one in located)), None):
            found.matched[row_id] = match
        elif cue := next(filter(None, (_mark_again(journal, one) for one in located)), None):
            found.marked_again[row_id] = cue
        else:
            found.lost[row_id] = "the cue is gone, and its imagery cannot be read to mark it again"
    return found


def _match_at_each_site(
    journal: Journal, sheet: Sheet, wanted: Iterable[StoredCue]
) -> Iterator[tuple[tuple[str, str], str]]:
    """The site and id of each wanted cue that has a match, with the id of that match."""
    by_site = defaultdict(list)
    for cue in wanted:
        by_site[cue.site].append(cue)
    # A cue that has a row of its own was another change when the sheet was exported.
    known = {journal.table.own_id(one) for one in sheet.ids}
    for site, cues in by_site.items():
        free = [cue for cue in journal.shown_cues(site) if cue.id not in known]
        matches = cue_matching.matches(cues, free, journal.get_detection(site).survey.grid)
        yield from (((site, cue.id), free[at].id) for cue, at in zip(cues, matches, strict=True) if at is not None)


class _SiteFinder:
    """Tells at which of a project's sites a row may lie. The sheet may call them by other names, or by none."""

    def __init__(self, journal: Journal, sheet: Sheet) -> None:
        self._detections = list(journal.detections.values())
        self._on_earth = {one.site: one for one in self._detections if one.survey.grid.on_earth}
        self._footprints = shapely.STRtree([footprints.outline_on_earth(one.survey) for one in self._detections])
        self._proven = {name: _prove_site(journal, ids) for name, ids in sheet.ids_by_site.items()}

    def locate(self, row: SheetRow) -> list[_LocatedRow]:
        """The row at each site that has its place and dates, the likeliest first.

        Without georeferencing a name proves nothing, so such a site must be proven by the ids of its other rows.
        """
        only = self._detections[0].site if len(self._detections) == 1 else ""
        likely = [self._proven[row.site], self._on_earth.get(only or row.site), *self._find_by_place(row)]
        candidates = {detection.site: detection for detection in likely if detection}
        return [located for detection in candidates.values() if (located := _locate_row(row, detection))]

    def _find_by_place(self, row: SheetRow) -> list[Detection]:
        place = _read_point(row, "lon", "lat")
        if place is None and row.shape and row.crs:
            inside = shapely.get_coordinates(row.shape.representative_point())
            place = shapely.points(*reproject(inside[:, 0], inside[:, 1], row.crs, LON_LAT))[0]
        return [self._detections[at] for at in sorted(self._footprints.query(place))]


def _prove_site(journal: Journal, ids: set[str]) -> Detection | None:
    """The site of some rows, if enough of their ids are known, and all at one site."""
    counts = Counter(journal.get_cue(one).site for one in ids if journal.has_cue(one))
    if len(counts) != 1 or counts.total() < _MIN_SHARE_KNOWN * len(ids):
        return None
    return journal.get_detection(next(iter(counts)))


def _locate_row(row: SheetRow, detection: Detection) -> _LocatedRow | None:
    survey = detection.survey
    grid = survey.grid
    before = _find_acquisition(row, "before", survey)
    after = _find_acquisition(row, "after", survey)
    outline_px = _read_outline_px(row, grid)
    peak_px = _read_peak_px(row, grid) or (outline_px and outline_px.representative_point())
    if before is None or after is None or before >= after or not (peak_px and _is_on_grid(peak_px, grid)):
        return None
    if outline_px is None or not shapely.dwithin(outline_px, peak_px, _POINT_RADIUS_PX):
        outline_px = peak_px.buffer(_POINT_RADIUS_PX, cap_style="square")
    first, second = survey.acquisitions[before], survey.acquisitions[after]
    peak = vectors.to_map(peak_px, grid)
    cue = StoredCue(
        id=row.id,
        origin="marked" if row.cells.get("origin") == "marked" else "detected",
        features=b"",
        before_frame=first.id,
        after_frame=second.id,
        before=first.when.isoformat() if first.when else None,
        after=second.when.isoformat() if second.when else None,
        x=peak.x,
        y=peak.y,
        area_px=outline_px.area,
        site=detection.site,
        outline=vectors.to_map(outline_px, grid).wkb,
    )
    return _LocatedRow(cue, outline_px, before, after)


def _find_acquisition(row: SheetRow, column: str, survey: Survey) -> int | None:
    """The index of a row's "before" or "after" date. The image's name is tried first: no spreadsheet reformats it."""
    images = row.cells.get(f"{column}_image", "").split("; ")
    when = find_date(row.cells.get(column, ""))
    named = [at for at, acquisition in enumerate(survey.acquisitions) if acquisition.name in images]
    dated = [at for at, acquisition in enumerate(survey.acquisitions) if when and acquisition.when == when]
    return next((fitting[0] for fitting in (named, dated) if len(fitting) == 1), None)


def _read_outline_px(row: SheetRow, grid: Grid) -> shapely.Geometry | None:
    shape, crs = row.shape, row.crs
    if shape is None:
        shape, crs = shapely.from_wkt(row.cells.get("wkt") or None, on_invalid="ignore"), LON_LAT
    if shape is None or not shape.area:
        return None
    placed = vectors.to_pixels(shape, crs if grid.on_earth else None, grid)
    return placed if placed.is_valid else None


def _read_peak_px(row: SheetRow, grid: Grid) -> shapely.Point | None:
    """Degrees come first, since a new detection may be in another CRS."""
    if grid.on_earth and (in_degrees := _read_point(row, "lon", "lat")):
        return vectors.to_pixels(in_degrees, LON_LAT, grid)
    on_the_map = _read_point(row, "x", "y")
    return on_the_map and vectors.to_pixels(on_the_map, None, grid)


def _read_point(row: SheetRow, *columns: str) -> shapely.Point | None:
    with suppress(KeyError, ValueError):
        return shapely.Point([float(row.cells[column].replace(",", ".")) for column in columns])
    return None


def _is_on_grid(point_px: shapely.Point, grid: Grid) -> bool:
    return 0 <= point_px.x < grid.width and 0 <= point_px.y < grid.height


def _mark_again(journal: Journal, located: _LocatedRow) -> StoredCue | None:
    detection = journal.get_detection(located.cue.site)
    if relocation.list_missing(detection.survey):
        return None
    with suppress(Error):
        searcher = Searcher(detection, journal.store.suspected_clouds(detection.site), journal.path)
        marked = searcher.mark(located.outline_px, located.before, located.after)
        return marked._replace(id=located.cue.id, x=located.cue.x, y=located.cue.y)
    return None

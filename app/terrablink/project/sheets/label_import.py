"""Importing the groups, interests and notes of an edited export into a project.

A row whose id the project no longer has, because it was detected again, is matched by its place and dates.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import shapely

from terrablink.errors import Error
from terrablink.imagery import vectors
from terrablink.imagery.acquisitions import Survey
from terrablink.imagery.dates import find_date
from terrablink.imagery.grid import LON_LAT, Grid
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.sheets.cell_edits import GroupRequest, RowChecker, plan_regrouping
from terrablink.project.sheets.sheet_file import Sheet, SheetRow, read_sheet
from terrablink.project.sheets.stamps import RegisterHistory, import_memo_key
from terrablink.project.storage import cue_matching, relocation
from terrablink.project.storage.records import StoredCue
from terrablink.project.storage.stored_events import Edit
from terrablink.units import format_count

_MAX_NAMED = 10  # for one reason; the rest are counted

_CUE_ID = re.compile(r"c[0-9a-f]{13}")
_MIN_SHARE_KNOWN = 0.25  # of a sheet's ids; another site without georeferencing shares a few by chance
_POINT_RADIUS_PX = 1.5  # stands for the outline of a row that has none


@dataclass
class ImportReport:
    """What an import changed, and what it passed over."""

    labelled: list[str] = field(default_factory=list)
    noted: list[str] = field(default_factory=list)
    by_interest: list[str] = field(default_factory=list)
    """The ids of the cues that got another group, another note, or another interest with their whole group."""
    remarks: list[str] = field(default_factory=list)
    """Sentences on groups, and on cues that had to be found again."""
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """Where in the sheet, and why."""

    @property
    def changed(self) -> int:
        """The number of cues that changed."""
        return len({*self.labelled, *self.noted, *self.by_interest})

    def __str__(self) -> str:
        """A summary line, then the remarks and what was passed over."""
        kinds = {"label": self.labelled, "note": self.noted, "interest": self.by_interest}
        parts = ", ".join(format_count(len(ids), kind) for kind, ids in kinds.items() if ids)
        summary = f"{format_count(self.changed, 'cue')} changed ({parts})" if self.changed else "Nothing changed"
        if self.passed_over:
            summary += f"; {len(self.passed_over):,} passed over"
        places = defaultdict(list)
        for where, reason in self.passed_over:
            places[reason].append(where)
        refusals = [f"Passed over {_join_places(wheres)}: {reason}." for reason, wheres in places.items()]
        return "\n".join([f"{summary}.", *self.remarks, *refusals])


def _join_places(places: list[str]) -> str:
    more = len(places) - _MAX_NAMED
    return ", ".join(places[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


@dataclass
class _UnmatchedRows:
    """What became of the rows whose ids the project lacks. Each is keyed by the sheet's id."""

    matched: dict[str, str] = field(default_factory=dict)
    """The id of the cue at the same place and dates."""
    marked_again: dict[str, StoredCue] = field(default_factory=dict)
    """A cue that was measured anew from the imagery."""
    lost: dict[str, str] = field(default_factory=dict)
    """Why neither could be done."""


class _LocatedRow(NamedTuple):
    """An unmatched row that gives a place and two dates in this imagery."""

    cue: StoredCue
    outline_px: shapely.Geometry
    before: int
    after: int


def import_labels(journal: Journal, path: Path) -> ImportReport:
    """Apply a sheet's groups, interests and notes as one undoable step. Any error changes nothing at all."""
    sheet = read_sheet(path)
    _require_consistent_rows(sheet)
    journal.refresh()
    # Matching rows may read imagery, which is too slow to do under the write lock.
    revision = journal.revision
    unmatched = _resolve_unmatched_rows(journal, sheet)
    _require_this_site(journal, sheet, unmatched)
    report = ImportReport(passed_over=list(sheet.unread))
    with journal.transaction():
        journal.require_revision(revision)
        if unmatched.marked_again:
            journal.store.add_cues(list(unmatched.marked_again.values()))
        journal.refresh()
        if edits := _make_edits(journal, sheet, unmatched, report):
            event = journal.log.new_event(journal.analyst, "import", edits)
            journal.store.append([event])
            journal.store.set_memo(import_memo_key(event.id), sheet.name.encode(errors="replace"))
    journal.refresh()
    return report


def _require_consistent_rows(sheet: Sheet) -> None:
    first_texts: dict[tuple[str, str], str] = {}
    for row in sheet.rows:
        for column, text in (("group", row.group.casefold()), ("interest", row.interest), ("note", row.note)):
            if row.id and text and first_texts.setdefault((row.id, column), text) != text:
                raise Error(
                    f"{sheet.name}, {row.where}: The cue {row.id} is there twice, with another {column} each time. "
                    "Keep one."
                )


def _resolve_unmatched_rows(journal: Journal, sheet: Sheet) -> _UnmatchedRows:
    """Match each row with an unknown id by place and dates, or else measure it anew. It stores nothing."""
    survey = journal.get_detection().survey
    found = _UnmatchedRows()
    located_rows = []
    known = {journal.table.own_id(one) for one in sheet.ids if one in journal.table}
    same_site = survey.grid.on_earth or len(known) >= _MIN_SHARE_KNOWN * len(sheet.ids)
    for row in {row.id: row for row in sheet.rows if row.id not in journal.table}.values():
        if not _CUE_ID.fullmatch(row.id):
            found.lost[row.id] = "there is no such cue" if row.id else "it has no id"
        elif same_site and (located := _locate_row(row, survey)):
            located_rows.append(located)
        else:
            found.lost[row.id] = "there is no such cue, and the row gives no place and dates in this imagery"
    if not located_rows:
        return found
    # A cue that has a row of its own was another change when the sheet was exported.
    free = [cue for cue in journal.shown_cues(journal.get_detection().site) if cue.id not in known]
    has_imagery = not relocation.list_missing(survey)
    matches = cue_matching.matches([located.cue for located in located_rows], free, survey.grid)
    for located, at in zip(located_rows, matches, strict=True):
        if at is not None:
            found.matched[located.cue.id] = free[at].id
        elif has_imagery and (cue := _mark_again(journal, located)):
            found.marked_again[cue.id] = cue
        else:
            found.lost[located.cue.id] = "the cue is gone, and its imagery cannot be read to mark it again"
    return found


def _locate_row(row: SheetRow, survey: Survey) -> _LocatedRow | None:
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
    in_degrees, on_the_map = (("lon", "lat"), LON_LAT), (("x", "y"), None)
    for columns, crs in [in_degrees, on_the_map] if grid.on_earth else [on_the_map]:
        with suppress(KeyError, ValueError):
            x, y = (float(row.cells[column].replace(",", ".")) for column in columns)
            return vectors.to_pixels(shapely.Point(x, y), crs, grid)
    return None


def _is_on_grid(point_px: shapely.Point, grid: Grid) -> bool:
    return 0 <= point_px.x < grid.width and 0 <= point_px.y < grid.height


def _mark_again(journal: Journal, located: _LocatedRow) -> StoredCue | None:
    with suppress(Error):
        searcher = Searcher(
            journal.get_detection(), journal.store.suspected_clouds(journal.get_detection().site), journal.path
        )
        marked = searcher.mark(located.outline_px, located.before, located.after)
        return marked._replace(id=located.cue.id, x=located.cue.x, y=located.cue.y)
    return None


def _require_this_site(journal: Journal, sheet: Sheet, unmatched: _UnmatchedRows) -> None:
    names_a_cue = any(cue_id in journal.table for cue_id in sheet.ids)
    if sheet.ids and not (names_a_cue or unmatched.matched or unmatched.marked_again):
        raise Error(
            f"{sheet.name} names no cue of {journal.path.name}, nor any that can be found again in its imagery. "
            "Check that it was exported from this project."
        )


def _make_edits(journal: Journal, sheet: Sheet, unmatched: _UnmatchedRows, report: ImportReport) -> list[Edit]:
    requests, notes = _check_rows(journal, sheet, unmatched, report)
    report.noted += notes
    edits = _make_group_edits(journal, requests, report)
    edits += [journal.cue_edit("note", cue_id, note) for cue_id, note in notes.items()]
    edited = {*report.labelled, *report.noted}
    hidden = [one for one in sorted(edited) if not journal.cue_labels.shown[journal.table.row_of(one)]]
    edits += [journal.cue_edit("shown", cue_id, True) for cue_id in hidden]
    if matched := edited.intersection(unmatched.matched.values()):
        report.remarks.append(f"Found {format_count(len(matched), 'cue')} again by place and dates.")
    if unmatched.marked_again:
        report.remarks.append(
            f"Marked {format_count(len(unmatched.marked_again), 'cue')} that the detection no longer has."
        )
    return edits


def _check_rows(
    journal: Journal, sheet: Sheet, unmatched: _UnmatchedRows, report: ImportReport
) -> tuple[dict[str, GroupRequest], dict[str, str]]:
    """The accepted group requests and notes, by cue id. Refused cells go in the report."""
    history = RegisterHistory(journal, sheet.name)
    requests: dict[str, GroupRequest] = {}
    notes: dict[str, str] = {}
    for row in sheet.rows:
        where = f"{row.where} ({row.id})" if row.id else row.where
        if row.id in unmatched.lost:
            report.passed_over.append((where, unmatched.lost[row.id]))
            continue
        cue_id = unmatched.matched.get(row.id) or journal.table.own_id(row.id)
        accepted = RowChecker(journal, history, row, cue_id).check()
        report.passed_over += [(f"the {column} in {where}", reason) for column, reason in accepted.refusals.items()]
        if accepted.group or accepted.interest:
            request = GroupRequest(accepted.group, accepted.interest, row.interest)
            requests[cue_id] = _join_requests(request, requests.get(cue_id))
        if accepted.note:
            notes[cue_id] = accepted.note
    return requests, notes


def _join_requests(request: GroupRequest, earlier: GroupRequest | None) -> GroupRequest:
    """Combine the requests of two rows of one cue."""
    return GroupRequest(*(new or old for new, old in zip(request, earlier or request, strict=True)))


def _make_group_edits(journal: Journal, requests: Mapping[str, GroupRequest], report: ImportReport) -> list[Edit]:
    plan = plan_regrouping(journal, requests)
    edits = []
    for name, interest in plan.interests.items():
        if known := journal.groups.find(name):
            report.remarks.append(f"Set the interest of the whole group {known.name!r} to {interest}.")
            report.by_interest += [
                one for one in requests if one not in plan.moves and journal.groups.of_cue(one) == known
            ]
        else:
            report.remarks.append(f"Made the group {name!r}, with the interest {interest}.")
        edits += journal.groups.ensure(name, interest)[1]
    for cue_id, name in plan.moves.items():
        edits += journal.label_edits([cue_id], name, None)
        report.labelled.append(cue_id)
    for name, count in Counter(plan.moves[cue_id] for cue_id in plan.split_off).items():
        report.remarks.append(
            f"Put {format_count(count, 'cue')} in {name!r}, since an interest is that of a whole group."
        )
    return edits

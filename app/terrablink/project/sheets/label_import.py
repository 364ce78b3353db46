"""Taking a sheet's edits into a project, also those of rows whose cue has been replaced since the export."""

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
from terrablink.imagery.dates import date_in
from terrablink.imagery.grid import LON_LAT, Grid
from terrablink.project.log.journal import Journal
from terrablink.project.log.marked_cues import Searcher
from terrablink.project.sheets.cell_edits import Judge, Wish, regrouping
from terrablink.project.sheets.sheet_file import Sheet, SheetRow, read_sheet
from terrablink.project.sheets.stamps import Past, import_memo
from terrablink.project.storage import cue_matching, relocation
from terrablink.project.storage.events import Edit
from terrablink.project.storage.records import StoredCue

_MAX_NAMED = 10  # for one reason; the rest are counted


@dataclass
class ImportReport:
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
        """How many cues."""
        return len({*self.labelled, *self.noted, *self.by_interest})

    def __str__(self) -> str:
        """The first line sums it up."""
        kinds = {"label": self.labelled, "note": self.noted, "interest": self.by_interest}
        parts = ", ".join(counted(len(ids), kind) for kind, ids in kinds.items() if ids)
        summary = f"{counted(self.changed, 'cue')} changed ({parts})" if self.changed else "Nothing changed"
        if self.passed_over:
            summary += f"; {len(self.passed_over):,} passed over"
        places = defaultdict(list)
        for where, reason in self.passed_over:
            places[reason].append(where)
        refusals = [f"Passed over {_listed(wheres)}: {reason}." for reason, wheres in places.items()]
        return "\n".join([f"{summary}.", *self.remarks, *refusals])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(places: list[str]) -> str:
    more = len(places) - _MAX_NAMED
    return ", ".join(places[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


_CUE_ID = re.compile(r"c[0-9a-f]{13}")
_MIN_SHARE_KNOWN = 0.25  # of a sheet's ids; another site without georeferencing shares a few by chance
_POINT_RADIUS_PX = 1.5  # stands for the outline of a row that has none


@dataclass
class Found:
    """Each by the id that the sheet has."""

    matched: dict[str, str] = field(default_factory=dict)
    revived: dict[str, StoredCue] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """With the reason."""


class _Stray(NamedTuple):
    cue: StoredCue
    outline_px: shapely.Geometry
    before: int
    after: int


def find_unmatched_rows(journal: Journal, sheet: Sheet) -> Found:
    """Match each by place and dates, or else measure it anew as a marked cue. It stores nothing."""
    survey, found, strays = journal.detection.survey, Found(), []
    known = {journal.table.own_id(one) for one in sheet.ids if one in journal.table}
    same_site = survey.grid.on_earth or len(known) >= _MIN_SHARE_KNOWN * len(sheet.ids)
    for row in {row.id: row for row in sheet.rows if row.id not in journal.table}.values():
        if not _CUE_ID.fullmatch(row.id):
            found.lost[row.id] = "there is no such cue" if row.id else "it has no id"
        elif same_site and (stray := _stray(row, survey)):
            strays.append(stray)
        else:
            found.lost[row.id] = "there is no such cue, and the row gives no place and dates in this imagery"
    if not strays:
        return found
    # A cue that has a row of its own was another change when the sheet was exported.
    cues = zip(journal.store.cues(), journal.verdicts.shown, strict=True)
    free = [cue for cue, shown in cues if shown and cue.id not in known]
    at_hand = not relocation.missing(survey)
    for stray, at in zip(strays, cue_matching.matches([one.cue for one in strays], free, survey.grid), strict=True):
        if at is not None:
            found.matched[stray.cue.id] = free[at].id
        elif at_hand and (cue := _revived(journal, stray)):
            found.revived[cue.id] = cue
        else:
            found.lost[stray.cue.id] = "the cue is gone, and its imagery cannot be read to mark it again"
    return found


def _revived(journal: Journal, stray: _Stray) -> StoredCue | None:
    with suppress(Error):
        searcher = Searcher(journal.detection, journal.store.suspected_clouds(), journal.path)
        marked = searcher.mark(stray.outline_px, stray.before, stray.after)
        return marked._replace(id=stray.cue.id, x=stray.cue.x, y=stray.cue.y)
    return None


def _stray(row: SheetRow, survey: Survey) -> _Stray | None:
    grid, before, after = survey.grid, _acquisition_at(row, "before", survey), _acquisition_at(row, "after", survey)
    outline_px = _outline_px(row, grid)
    peak_px = _peak_px(row, grid) or (outline_px and outline_px.representative_point())
    if before is None or after is None or before >= after or not (peak_px and _on_grid(peak_px, grid)):
        return None
    if outline_px is None or not shapely.dwithin(outline_px, peak_px, _POINT_RADIUS_PX):
        outline_px = peak_px.buffer(_POINT_RADIUS_PX, cap_style="square")
    first, second, peak = survey.acquisitions[before], survey.acquisitions[after], vectors.to_map(peak_px, grid)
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
    return _Stray(cue, outline_px, before, after)


def _acquisition_at(row: SheetRow, column: str, survey: Survey) -> int | None:
    """By the image's name, which no spreadsheet reformats, and by the date where that does not tell."""
    images, when = row.cells.get(f"{column}_image", "").split("; "), date_in(row.cells.get(column, ""))
    named = [at for at, acquisition in enumerate(survey.acquisitions) if acquisition.name in images]
    dated = [at for at, acquisition in enumerate(survey.acquisitions) if when and acquisition.when == when]
    return next((fitting[0] for fitting in (named, dated) if len(fitting) == 1), None)


def _on_grid(point_px: shapely.Point, grid: Grid) -> bool:
    return 0 <= point_px.x < grid.width and 0 <= point_px.y < grid.height


def _peak_px(row: SheetRow, grid: Grid) -> shapely.Point | None:
    """Degrees come first, since a new detection may be in another CRS."""
    for columns, crs in [(("lon", "lat"), LON_LAT)] * grid.on_earth + [(("x", "y"), None)]:
        with suppress(KeyError, ValueError):
            x, y = (float(row.cells[column].replace(",", ".")) for column in columns)
            return vectors.to_pixels(shapely.Point(x, y), crs, grid)
    return None


def _outline_px(row: SheetRow, grid: Grid) -> shapely.Geometry | None:
    shape, crs = row.shape, row.crs
    if shape is None:
        shape, crs = shapely.from_wkt(row.cells.get("wkt") or None, on_invalid="ignore"), LON_LAT
    if shape is None or not shape.area:
        return None
    placed = vectors.to_pixels(shape, crs if grid.on_earth else None, grid)
    return placed if placed.is_valid else None


def import_labels(journal: Journal, path: Path) -> ImportReport:
    """Apply a sheet's groups, interests and notes as one undoable step. Any error changes nothing at all."""
    sheet = read_sheet(path)
    _require_agreement(sheet)
    journal.refresh()
    # Finding strays may read imagery, which is too slow to do under the write lock.
    revision, strays = journal.revision, find_unmatched_rows(journal, sheet)
    _require_this_site(journal, sheet, strays)
    report = ImportReport(passed_over=list(sheet.unread))
    try:
        with journal.store.transaction():
            if journal.store.revision != revision:
                raise Error(f"{journal.path.name} has just been changed by another program. Try again.")
            if strays.revived:
                journal.store.add_cues(list(strays.revived.values()))
            journal.refresh()
            if edits := _edits(journal, sheet, strays, report):
                event = journal.log.new_event(journal.analyst, "import", edits)
                journal.store.append([event])
                journal.store.set_memo(import_memo(event.id), sheet.name.encode(errors="replace"))
    except BaseException:
        journal.forget_the_unstored()
        raise
    journal.refresh()
    return report


def _require_agreement(sheet: Sheet) -> None:
    said: dict[tuple[str, str], str] = {}
    for row in sheet.rows:
        for column, text in (("group", row.group.casefold()), ("interest", row.interest), ("note", row.note)):
            if row.id and text and said.setdefault((row.id, column), text) != text:
                raise Error(
                    f"{sheet.name}, {row.where}: The cue {row.id} is there twice, with another {column} each time. "
                    "Keep one."
                )


def _require_this_site(journal: Journal, sheet: Sheet, strays: Found) -> None:
    if sheet.ids and not (strays.matched or strays.revived or any(one in journal.table for one in sheet.ids)):
        raise Error(
            f"{sheet.name} names no cue of {journal.path.name}, nor any that can be found again in its imagery. "
            "Check that it was exported from this project."
        )


def _edits(journal: Journal, sheet: Sheet, strays: Found, report: ImportReport) -> list[Edit]:
    wishes, notes = _judged(journal, sheet, strays, report)
    report.noted += notes
    edits = _group_edits(journal, wishes, report)
    edits += [journal.cue_edit("note", cue_id, note) for cue_id, note in notes.items()]
    edited = {*report.labelled, *report.noted}
    hidden = [one for one in sorted(edited) if not journal.verdicts.shown[journal.table.row_of(one)]]
    edits += [journal.cue_edit("shown", cue_id, True) for cue_id in hidden]
    if matched := edited.intersection(strays.matched.values()):
        report.remarks.append(f"Found {counted(len(matched), 'cue')} again by place and dates.")
    if strays.revived:
        report.remarks.append(f"Marked {counted(len(strays.revived), 'cue')} that the detection no longer has.")
    return edits


def _judged(
    journal: Journal, sheet: Sheet, strays: Found, report: ImportReport
) -> tuple[dict[str, Wish], dict[str, str]]:
    """What is taken, by cue: wishes for its group, and notes. What is not goes in the report."""
    past, wishes, notes = Past(journal, sheet.name), dict[str, Wish](), dict[str, str]()
    for row in sheet.rows:
        where = f"{row.where} ({row.id})" if row.id else row.where
        if row.id in strays.lost:
            report.passed_over.append((where, strays.lost[row.id]))
            continue
        cue_id = strays.matched.get(row.id) or journal.table.own_id(row.id)
        taken = Judge(journal, past, row, cue_id).judgement()
        report.passed_over += [(f"the {column} in {where}", reason) for column, reason in taken.refusals.items()]
        if taken.group or taken.interest:
            wishes[cue_id] = _joined(Wish(taken.group, taken.interest, row.interest), wishes.get(cue_id))
        if taken.note:
            notes[cue_id] = taken.note
    return wishes, notes


def _joined(wish: Wish, earlier: Wish | None) -> Wish:
    """A cue may have several rows."""
    return Wish(*(new or old for new, old in zip(wish, earlier or wish, strict=True)))


def _group_edits(journal: Journal, wishes: Mapping[str, Wish], report: ImportReport) -> list[Edit]:
    plan, edits = regrouping(journal, wishes), []
    for name, interest in plan.interests.items():
        if known := journal.groups.find(name):
            report.remarks.append(f"Set the interest of the whole group {known.name!r} to {interest}.")
            report.by_interest += [
                one for one in wishes if one not in plan.moves and journal.groups.of_cue(one) == known
            ]
        else:
            report.remarks.append(f"Made the group {name!r}, with the interest {interest}.")
        edits += journal.groups.ensure(name, interest)[1]
    for cue_id, name in plan.moves.items():
        edits += journal.label_edits([cue_id], name, None)
        report.labelled.append(cue_id)
    for name, count in Counter(plan.moves[cue_id] for cue_id in plan.apart).items():
        report.remarks.append(f"Put {counted(count, 'cue')} in {name!r}, since an interest is that of a whole group.")
    return edits

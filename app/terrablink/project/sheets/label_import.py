"""Importing the groups, interests and notes of an edited export into a project."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from terrablink.errors import Error
from terrablink.project.log.journal import Journal
from terrablink.project.sheets.cell_edits import GroupRequest, RowChecker, plan_regrouping
from terrablink.project.sheets.sheet_file import Sheet, SheetRow, read_sheet
from terrablink.project.sheets.stamps import RegisterHistory, import_memo_key
from terrablink.project.sheets.unmatched_rows import UnmatchedRows, resolve_unmatched_rows
from terrablink.project.storage.stored_events import Edit
from terrablink.units import format_count

_MAX_NAMED = 10  # for one reason; the rest are counted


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


def import_labels(journal: Journal, path: Path) -> ImportReport:
    """Apply a sheet's groups, interests and notes as one undoable step. Any error changes nothing at all."""
    sheet = read_sheet(path)
    _require_consistent_rows(sheet)
    journal.refresh()
    _drop_proposed_groups(journal, sheet)
    # Matching rows may read imagery, which is too slow to do under the write lock.
    revision = journal.revision
    unmatched = resolve_unmatched_rows(journal, sheet)
    _require_this_project(journal, sheet, unmatched)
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


def _drop_proposed_groups(journal: Journal, sheet: Sheet) -> None:
    """An objects' file gives each proposal the group that proposes it. That is no label, until it is edited."""

    def is_unedited(row: SheetRow) -> bool:
        if not (row.is_proposal and journal.has_cue(row.id)):
            return row.is_proposal
        proposer = journal.get_cue(row.id).proposed_as
        names = history.all_group_values("name", [proposer])
        return not proposer or row.group.casefold() in map(str.casefold, names)

    history = RegisterHistory(journal, sheet.name)
    rows = (replace(row, group="", interest="") if is_unedited(row) else row for row in sheet.rows)
    sheet.rows = [row for row in rows if row.group or row.interest or row.note]


def _require_this_project(journal: Journal, sheet: Sheet, unmatched: UnmatchedRows) -> None:
    names_a_cue = any(map(journal.has_cue, sheet.ids))
    if sheet.ids and not (names_a_cue or unmatched.matched or unmatched.marked_again):
        raise Error(
            f"{sheet.name} names no cue of {journal.path.name}, nor any that can be found again in its imagery. "
            "Check that it was exported from this project."
        )


def _make_edits(journal: Journal, sheet: Sheet, unmatched: UnmatchedRows, report: ImportReport) -> list[Edit]:
    requests, notes = _check_rows(journal, sheet, unmatched, report)
    report.noted += notes
    edits = _make_group_edits(journal, requests, report)
    edits += [journal.cue_edit("note", cue_id, note) for cue_id, note in notes.items()]
    edited = {*report.labelled, *report.noted}
    hidden = [one for one in sorted(edited) if not journal.is_shown(one)]
    edits += [journal.cue_edit("shown", cue_id, True) for cue_id in hidden]
    if matched := edited.intersection(unmatched.matched.values()):
        report.remarks.append(f"Found {format_count(len(matched), 'cue')} again by place and dates.")
    if unmatched.marked_again:
        report.remarks.append(
            f"Marked {format_count(len(unmatched.marked_again), 'cue')} that the detection no longer has."
        )
    return edits


def _check_rows(
    journal: Journal, sheet: Sheet, unmatched: UnmatchedRows, report: ImportReport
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

"""Deciding which cells of an imported row are accepted, and turning rows' interests into groups' interests.

An old sheet must not undo newer work. So a cell is accepted only if it was edited, and the project has not changed that
value since the export. A row's stamp tells both exactly. Without a stamp, any value that the cue has ever had counts as
old.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from terrablink.project.log.groups import INTERESTS, MAX_NAME_LETTERS, Groups
from terrablink.project.log.journal import Journal
from terrablink.project.sheets.sheet_file import SheetRow
from terrablink.project.sheets.stamps import (
    CellStamp,
    RegisterHistory,
    Stamp,
    find_originals,
    is_copy,
    may_be_cut,
    normalise_text,
    text_digest,
)

_ADJECTIVES = {"ignore": "ignored"}
_LONGEST_ENDING = len(" (important) 999")

_NOT_EDITED = "the project has changed it since the export"
_EDITED_IN_BOTH = "it was edited in the sheet, but the project has changed it since the export too"
_IMPORTED_BEFORE = "it was taken from this sheet before, and has been changed since"
_OUTDATED_INTEREST = "the group that the cue joins had that interest earlier, and has another now"
_RESPELT = "it is the project's own, as a spreadsheet or a shapefile would respell it or cut it short"
_UNSTAMPED = "the cue had that value earlier; to go back to it, edit a fresh export and keep its stamp column"


class GroupRequest(NamedTuple):
    """The group and interest that a sheet asks for one cue. Either may be empty."""

    group: str
    interest: str
    shown_interest: str
    """The interest in its row, edited or not. A new group starts with that."""


@dataclass
class AcceptedCells:
    """A row's cells that are to be imported. Refused and unchanged ones are empty."""

    group: str = ""
    interest: str = ""
    note: str = ""
    refusals: dict[str, str] = field(default_factory=dict)
    """The reasons, by column."""


class RowChecker:
    """Checks one row against the project. Each `_refusal` method gives the reason to refuse a cell, or None."""

    def __init__(self, journal: Journal, history: RegisterHistory, row: SheetRow, cue_id: str) -> None:
        self._journal, self._history, self._row, self._cue_id = journal, history, row, cue_id
        self._stamp = Stamp.read(row.stamp, row.id)
        self._group = journal.groups.of_cue(cue_id)

    def check(self) -> AcceptedCells:
        result = AcceptedCells()
        self._check_group(result)
        self._check_interest(result)
        self._check_note(result)
        return result

    def _check_group(self, result: AcceptedCells) -> None:
        if not self._row.group or (self._group and self._names_group(self._group.name)):
            return
        if reason := self._group_refusal():
            result.refusals["group"] = reason
        else:
            result.group = self._row.group

    def _check_interest(self, result: AcceptedCells) -> None:
        final_group = self._journal.groups.find(result.group) if result.group else self._group
        if not self._row.interest or (final_group and final_group.interest == self._row.interest):
            return
        reason = self._interest_refusal(result)
        # A row that was moved to another group keeps its exported interest, which is not worth a message.
        is_unremarkable = "group" in result.refusals or (result.group and reason != _OUTDATED_INTEREST)
        if not reason:
            result.interest = self._row.interest
        elif not is_unremarkable:
            result.refusals["interest"] = reason

    def _check_note(self, result: AcceptedCells) -> None:
        note, present = self._row.note, self._journal.note_of(self._cue_id)
        if not note or normalise_text(note) == normalise_text(present):
            return
        reason = _RESPELT if is_copy(note, present) else self._note_refusal()
        if reason:
            result.refusals["note"] = reason
        else:
            result.note = note

    def _names_group(self, name: str) -> bool:
        """Whether the row would put its cue in a group of this name."""
        row, name = self._row, name.casefold()
        return is_copy(row.group.casefold(), name) or name == name_split_group(row.group, row.interest).casefold()

    def _group_refusal(self) -> str | None:
        def among(keys: Sequence[str]) -> bool:
            return any(map(self._names_group, self._history.all_group_values("name", keys)))

        names = self._history.all_group_values("name", self._history.all_values("label", self._cue_id))
        spellings = [self._row.group, *filter(self._names_group, names)]
        exported = self._stamp.group if self._stamp else None
        return self._cell_refusal("label", self._cue_id, exported, [name.casefold() for name in spellings], among)

    def _note_refusal(self) -> str | None:
        note = self._row.note
        spellings = [note, *find_originals(note, self._history.all_values("note", self._cue_id))]
        exported = self._stamp.note if self._stamp else None
        if exported and may_be_cut(note) and len(spellings) > 1:
            return _NOT_EDITED  # what was cut off may have been more notes, so the stamp cannot confirm it
        return self._cell_refusal(
            "note", self._cue_id, exported, spellings, lambda notes: bool(find_originals(note, notes))
        )

    def _interest_refusal(self, accepted: AcceptedCells) -> str | None:
        """An interest belongs to the group, so a newer label of the cue also refuses it."""
        interest, stamp = self._row.interest, self._stamp
        labels = self._history.all_values("label", self._cue_id)
        if labels and stamp and text_digest(interest) == stamp.interest.text:
            return _NOT_EDITED
        if self._has_outdated_interest(accepted):
            return _OUTDATED_INTEREST
        if not labels:
            return None
        had_it = interest in self._history.all_group_values("interest", labels)
        if stamp is None:
            return _UNSTAMPED if had_it or accepted.refusals else None
        moves_by_this_sheet = self._history.imported_since("label", self._cue_id, stamp.group)
        if moves_by_this_sheet is None:
            return _EDITED_IN_BOTH
        if accepted.group or self._group is None:
            return None
        if moves_by_this_sheet:  # the stamp is of the group that the cue has left
            return _IMPORTED_BEFORE if had_it else None
        return self._cell_refusal("interest", self._group.key, stamp.interest, [interest], lambda had: interest in had)

    def _has_outdated_interest(self, accepted: AcceptedCells) -> bool:
        """Whether the row joins a group with the interest which that group had earlier."""
        joined = self._journal.groups.find(accepted.group) if accepted.group else None
        return joined is not None and self._row.interest in self._history.all_group_values("interest", [joined.key])

    def _cell_refusal(
        self,
        register: str,
        key: str,
        exported: CellStamp | None,
        spellings: Sequence[str],
        is_among: Callable[[Sequence[str]], bool],
    ) -> str | None:
        """The rule for any cell. `spellings` are the texts that it may have had before other programs saved it."""
        earlier_values = self._history.all_values(register, key)
        if not earlier_values:
            return None  # there is no work to undo
        if exported is None:
            return _UNSTAMPED if is_among(earlier_values) else None
        if exported.text in map(text_digest, spellings):
            return _NOT_EDITED
        imported = self._history.imported_since(register, key, exported)
        if imported is None:
            return _EDITED_IN_BOTH
        return _IMPORTED_BEFORE if is_among(imported) else None


@dataclass
class Regrouping:
    """The changes to groups and labels that meet a sheet's requests."""

    interests: dict[str, str] = field(default_factory=dict)
    """The interest of each group that is new or changes it, by name."""
    moves: dict[str, str] = field(default_factory=dict)
    """The name of the new group of each cue that moves."""
    split_off: list[str] = field(default_factory=list)
    """The cues that move only because their interest differs from their group's."""


def plan_regrouping(journal: Journal, requests: Mapping[str, GroupRequest]) -> Regrouping:
    """A group's interest changes only if all its cues ask for it. Otherwise those that ask are split off."""
    result = Regrouping(moves={cue_id: request.group for cue_id, request in requests.items() if request.group})
    unasked = GroupRequest("", "", "")
    for name, members in _members_after_moves(journal, requests).items():
        asked = {cue_id: requests.get(cue_id, unasked) for cue_id in members}
        known = journal.groups.find(name) if name else None
        interest = _choose_interest(known.interest if known else None, list(asked.values())) if name else None
        if interest and (known is None or interest != known.interest):
            result.interests[name] = interest
        for cue_id, request in asked.items():
            if request.interest and request.interest != interest:
                split_off = _find_free_name(journal.groups, name_split_group(name, request.interest), request.interest)
                result.moves[cue_id] = split_off
                result.split_off.append(cue_id)
                if not journal.groups.find(split_off):
                    result.interests[split_off] = request.interest
    return result


def _members_after_moves(journal: Journal, requests: Mapping[str, GroupRequest]) -> dict[str, list[str]]:
    """The cues of each group once the sheet's moves are made. Those with an interest but no group are under ""."""
    labelled = (journal.table.ids[row] for row in journal.cue_labels.labelled)
    spellings = {group.name.casefold(): group.name for group in journal.groups.all}
    members = defaultdict(list)
    for cue_id in dict.fromkeys([*requests, *labelled]):
        current = journal.groups.of_cue(cue_id)
        name = (requests[cue_id].group if cue_id in requests else "") or (current.name if current else "")
        members[spellings.setdefault(name.casefold(), name)].append(cue_id)
    return members


def _choose_interest(present: str | None, requests: list[GroupRequest]) -> str:
    asked = {request.interest for request in requests}
    if present is None:  # the highest, so that no finding drops out unseen
        return max((request.shown_interest or "neutral" for request in requests), key=INTERESTS.__getitem__)
    if present in asked or "" in asked:
        return present
    return max(asked, key=INTERESTS.__getitem__)


def _find_free_name(groups: Groups, name: str, interest: str) -> str:
    """Number the name if an analyst has given the group of that name another interest."""
    free, number = name, 1
    while (taken := groups.find(free)) and taken.interest != interest:
        number += 1
        free = f"{name} {number}"
    return free


def name_split_group(group: str, interest: str) -> str:
    """Name the group for cues whose interest differs from their group's, such as "roof (ignored)"."""
    adjective = _ADJECTIVES.get(interest, interest)
    return f"{group[: MAX_NAME_LETTERS - _LONGEST_ENDING].rstrip()} ({adjective})" if group else adjective

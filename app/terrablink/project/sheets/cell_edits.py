"""Which cells of a row are taken, and how the interests of rows become those of groups.

A cell is taken only if it cannot be an old value coming back, and no newer work is known to stand in its way.
With a stamp both are known exactly: it was edited, and the project has not set it since the export.
Without one, every value that the cue has ever had counts as old.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from terrablink.project.log.groups import INTERESTS, MAX_NAME_LETTERS, Groups
from terrablink.project.log.journal import Journal
from terrablink.project.sheets.sheet_file import SheetRow
from terrablink.project.sheets.stamps import (
    Exported,
    Past,
    Stamp,
    is_copy,
    may_be_cut,
    originals_of,
    plain,
    text_digest,
)

_ADJECTIVES = {"ignore": "ignored"}
_LONGEST_ENDING = len(" (important) 999")


class Wish(NamedTuple):
    """What a sheet asks for one cue. Either may be empty."""

    group: str
    interest: str
    shown_interest: str
    """What its row shows, edited or not. A new group starts with that."""


@dataclass
class Regrouping:
    interests: dict[str, str] = field(default_factory=dict)
    """By name, of the groups that are new or change theirs."""
    moves: dict[str, str] = field(default_factory=dict)
    """A group's name for each cue."""
    apart: list[str] = field(default_factory=list)
    """The cues among those that go apart from their group."""


def name_apart(group: str, interest: str) -> str:
    """Of the group for cues that differ from the rest of theirs in interest, such as "roof (ignored)"."""
    adjective = _ADJECTIVES.get(interest, interest)
    return f"{group[: MAX_NAME_LETTERS - _LONGEST_ENDING].rstrip()} ({adjective})" if group else adjective


def regrouping(journal: Journal, wishes: Mapping[str, Wish]) -> Regrouping:
    """A group's interest changes only if all its cues ask for it. Otherwise those that ask go apart."""
    result = Regrouping(moves={cue_id: wish.group for cue_id, wish in wishes.items() if wish.group})
    unasked = Wish("", "", "")
    for name, members in _members(journal, wishes).items():
        asked = {cue_id: wishes.get(cue_id, unasked) for cue_id in members}
        known = journal.groups.find(name) if name else None
        interest = _interest_of(known.interest if known else None, list(asked.values())) if name else None
        if interest and (known is None or interest != known.interest):
            result.interests[name] = interest
        for cue_id, wish in asked.items():
            if wish.interest and wish.interest != interest:
                apart = _free_name(journal.groups, name_apart(name, wish.interest), wish.interest)
                result.moves[cue_id] = apart
                result.apart.append(cue_id)
                if not journal.groups.find(apart):
                    result.interests[apart] = wish.interest
    return result


def _members(journal: Journal, wishes: Mapping[str, Wish]) -> dict[str, list[str]]:
    """The cues of each group once the sheet's moves are made. Those with an interest but no group are under ""."""
    labelled = (journal.table.ids[row] for row in journal.verdicts.labelled)
    spellings = {group.name.casefold(): group.name for group in journal.groups.all}
    members = defaultdict(list)
    for cue_id in dict.fromkeys([*wishes, *labelled]):
        now = journal.groups.of_cue(cue_id)
        name = (wishes[cue_id].group if cue_id in wishes else "") or (now.name if now else "")
        members[spellings.setdefault(name.casefold(), name)].append(cue_id)
    return members


def _interest_of(present: str | None, wishes: list[Wish]) -> str:
    asked = {wish.interest for wish in wishes}
    if present is None:  # the highest, so that no finding drops out unseen
        return max((wish.shown_interest or "neutral" for wish in wishes), key=INTERESTS.__getitem__)
    if present in asked or "" in asked:
        return present
    return max(asked, key=INTERESTS.__getitem__)


def _free_name(groups: Groups, name: str, interest: str) -> str:
    """An analyst may have given the group of this name another interest."""
    free, number = name, 1
    while (taken := groups.find(free)) and taken.interest != interest:
        number += 1
        free = f"{name} {number}"
    return free


_OLDER = "the project has changed it since the export"
_BOTH = "it was edited in the sheet, but the project has changed it since the export too"
_AGAIN = "it was taken from this sheet before, and has been changed since"
_SET_BACK = "the group that the cue joins had that interest earlier, and has another now"
_RESPELT = "it is the project's own, as a spreadsheet or a shapefile would respell it or cut it short"
_UNSTAMPED = "the cue had that value earlier; to go back to it, edit a fresh export and keep its stamp column"


@dataclass
class Judgement:
    """The cells to take; the others are empty."""

    group: str = ""
    interest: str = ""
    note: str = ""
    refusals: dict[str, str] = field(default_factory=dict)
    """The reasons, by column."""


class Judge:
    """Of one row. Each `_against` method gives the reason not to take a cell, or None."""

    def __init__(self, journal: Journal, past: Past, row: SheetRow, cue_id: str) -> None:
        self._journal, self._past, self._row, self._cue_id = journal, past, row, cue_id
        self._stamp = Stamp.read(row.stamp, row.id)
        self._group = journal.groups.of_cue(cue_id)

    def judgement(self) -> Judgement:
        result = Judgement()
        self._judge_group(result)
        self._judge_interest(result)
        self._judge_note(result)
        return result

    def _judge_group(self, result: Judgement) -> None:
        if not self._row.group or (self._group and self._names_group(self._group.name)):
            return
        if reason := self._against_group():
            result.refusals["group"] = reason
        else:
            result.group = self._row.group

    def _judge_interest(self, result: Judgement) -> None:
        ends_in = self._journal.groups.find(result.group) if result.group else self._group
        if not self._row.interest or (ends_in and ends_in.interest == self._row.interest):
            return
        reason = self._against_interest(result)
        # It is no news that a row with another group still has the interest that it was exported with.
        expected = "group" in result.refusals or (result.group and reason != _SET_BACK)
        if not reason:
            result.interest = self._row.interest
        elif not expected:
            result.refusals["interest"] = reason

    def _judge_note(self, result: Judgement) -> None:
        note, present = self._row.note, self._journal.note_of(self._cue_id)
        if not note or plain(note) == plain(present):
            return
        if reason := _RESPELT if is_copy(note, present) else self._against_note():
            result.refusals["note"] = reason
        else:
            result.note = note

    def _names_group(self, name: str) -> bool:
        """Whether the row, taken as it is, would put its cue in a group of this name."""
        row, name = self._row, name.casefold()
        return is_copy(row.group.casefold(), name) or name == name_apart(row.group, row.interest).casefold()

    def _against_group(self) -> str | None:
        def among(keys: Sequence[str]) -> bool:
            return any(map(self._names_group, self._past.ever_of_groups("name", keys)))

        names = self._past.ever_of_groups("name", self._past.ever("label", self._cue_id))
        spellings = [self._row.group, *filter(self._names_group, names)]
        exported = self._stamp.group if self._stamp else None
        return self._against("label", self._cue_id, exported, [name.casefold() for name in spellings], among)

    def _against_note(self) -> str | None:
        note = self._row.note
        spellings = [note, *originals_of(note, self._past.ever("note", self._cue_id))]
        exported = self._stamp.note if self._stamp else None
        if exported and may_be_cut(note) and len(spellings) > 1:
            return _OLDER  # what was cut off may have been more notes, so the stamp cannot confirm it
        return self._against("note", self._cue_id, exported, spellings, lambda notes: bool(originals_of(note, notes)))

    def _against_interest(self, so_far: Judgement) -> str | None:
        """An interest is the group's, so newer work on the cue's label stands in its way too."""
        interest, stamp, labels = self._row.interest, self._stamp, self._past.ever("label", self._cue_id)
        if labels and stamp and text_digest(interest) == stamp.interest.text:
            return _OLDER
        if self._would_set_back(so_far):
            return _SET_BACK
        if not labels:
            return None
        had_it = interest in self._past.ever_of_groups("interest", labels)
        if stamp is None:
            return _UNSTAMPED if had_it or so_far.refusals else None
        moves_by_this_sheet = self._past.imported_since("label", self._cue_id, stamp.group)
        if moves_by_this_sheet is None:
            return _BOTH
        if so_far.group or self._group is None:
            return None
        if moves_by_this_sheet:  # the stamp is of the group that the cue has left
            return _AGAIN if had_it else None
        return self._against("interest", self._group.key, stamp.interest, [interest], lambda had: interest in had)

    def _would_set_back(self, so_far: Judgement) -> bool:
        """Whether the row joins a group with the interest which that group had earlier."""
        joined = self._journal.groups.find(so_far.group) if so_far.group else None
        return joined is not None and self._row.interest in self._past.ever_of_groups("interest", [joined.key])

    def _against(
        self,
        register: str,
        key: str,
        exported: Exported | None,
        spellings: Sequence[str],
        is_among: Callable[[Sequence[str]], bool],
    ) -> str | None:
        """The rule for any cell. `spellings` are the texts that it may have had before other programs saved it."""
        ever = self._past.ever(register, key)
        if not ever:
            return None  # there is no work to undo
        if exported is None:
            return _UNSTAMPED if is_among(ever) else None
        if exported.text in map(text_digest, spellings):
            return _OLDER
        imported = self._past.imported_since(register, key, exported)
        if imported is None:
            return _BOTH
        return _AGAIN if is_among(imported) else None

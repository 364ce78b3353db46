"""Telling an edited cell of an export from an old one.

Each exported row has a stamp, with digests of its cells and of the events that had set them. Text is compared loosely,
since spreadsheets reformat numbers and dates, and shapefiles cut text short.
"""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from terrablink.project.log.journal import Journal

_FIELD_WIDTHS = (80, 254)  # GDAL's default for a shapefile's text, and the format's limit
_WIDTH_SLACK = 4  # a cut falls between characters, and space at the end is dropped
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ANY_DATE = re.compile(r"\d+[-./]\d+[-./]\d+")
_CENTURY = 100

_DIGITS = 6
_DIGESTS = 7  # two for each cell, and a check
_STAMP = re.compile(rf"s[0-9a-f]{{{_DIGITS * _DIGESTS}}}")


class CellStamp(NamedTuple):
    """Two digests of one exported cell."""

    text: str
    version: str
    """The digest of the ids of the events that had set it."""

    @classmethod
    def of(cls, text: str, event_ids: Iterable[str]) -> "CellStamp":
        return cls(text_digest(text), _digest(*event_ids))


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:_DIGITS]


class Stamp(NamedTuple):
    """The stamps of a row's three editable cells."""

    group: CellStamp
    interest: CellStamp
    note: CellStamp

    def encode(self, cue_id: str) -> str:
        """As text. The first letter keeps spreadsheets from seeing a number, and the last digest ties it to its cue."""
        body = "".join((*self.group, *self.interest, *self.note))
        return f"s{body}{_digest(cue_id, body)}"

    @classmethod
    def read(cls, text: str, cue_id: str) -> "Stamp | None":
        """None if it is missing, damaged, or copied from another row."""
        if not _STAMP.fullmatch(text):
            return None
        parts = [text[at : at + _DIGITS] for at in range(1, len(text), _DIGITS)]
        stamp = cls(CellStamp(*parts[0:2]), CellStamp(*parts[2:4]), CellStamp(*parts[4:6]))
        return stamp if stamp.encode(cue_id) == text else None


class RegisterValue(NamedTuple):
    """One event's value for one register."""

    event_id: str
    value: str
    undone: bool


class RegisterHistory:
    """Every value that each register has had, and which of them came from earlier imports of one sheet."""

    def __init__(self, journal: Journal, sheet_name: str = "") -> None:
        self._journal = journal
        log = journal.log
        self._values: dict[tuple[str, str], list[RegisterValue]] = defaultdict(list)
        for event in log.events:
            for edit in event.edits:
                one = RegisterValue(event.id, str(edit.value or ""), event.id in log.undone)
                self._values[edit.field, edit.key].append(one)
        imports = (event.id for event in log.events if event.action == "import")
        self._earlier_imports = {
            one for one in imports if journal.store.memo(import_memo_key(one)) == sheet_name.encode(errors="replace")
        }
        """The ids of the events that imported this sheet."""

    def stamp(self, cue_id: str) -> str:
        group = self._journal.groups.of_cue(cue_id)
        interests = self._current_values("interest", group.key) if group else []
        return Stamp(
            group=CellStamp.of(
                group.name.casefold() if group else "", _event_ids(self._current_values("label", cue_id))
            ),
            interest=CellStamp.of(group.interest if group else "", _event_ids(interests)),
            note=CellStamp.of(self._journal.note_of(cue_id), _event_ids(self._current_values("note", cue_id))),
        ).encode(cue_id)

    def _current_values(self, field: str, key: str) -> list[RegisterValue]:
        return [one for one in self._values[field, key] if not one.undone]

    def imported_since(self, field: str, key: str, exported: CellStamp) -> list[str] | None:
        """The values that this sheet has given a register since its export. None if anything else has set it."""
        earlier, imported = self._current_values(field, key), []
        while _digest(*_event_ids(earlier)) != exported.version:
            if not earlier or earlier[-1].event_id not in self._earlier_imports:
                return None
            imported.append(earlier.pop().value)
        return imported

    def all_values(self, field: str, key: str) -> list[str]:
        """Every value that a register has had, except undone imports of this sheet, which may be imported again."""
        values = self._values[field, key]
        return [one.value for one in values if not (one.undone and one.event_id in self._earlier_imports)]

    def all_group_values(self, field: str, keys: Iterable[str]) -> list[str]:
        """Every name or interest that the cues of these groups can have shown."""
        return list({value for key in self._add_merged_keys(keys) for value in self.all_values(field, key)})

    def _add_merged_keys(self, keys: Iterable[str]) -> set[str]:
        found: set[str] = set()
        waiting = list(keys)
        while waiting:
            if (key := waiting.pop()) and key not in found:
                found.add(key)
                waiting += [*self.all_values("merged", key), self._journal.groups.with_key(key).key]
        return found


def _event_ids(values: Sequence[RegisterValue]) -> list[str]:
    return [one.event_id for one in values]


def import_memo_key(event_id: str) -> str:
    """The key under which a project keeps the name of the file that an event imported."""
    return f"imported:{event_id}"


def text_digest(text: str) -> str:
    return _digest(normalise_text(text))


def normalise_text(text: str) -> str:
    """Remove the differences that no editor intends: line ends, runs of space, and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_copy(cell: str, text: str) -> bool:
    """Whether `cell` is `text`, or what a spreadsheet or a shapefile makes of it."""
    cut = may_be_cut(cell)
    cell, text = normalise_text(cell), normalise_text(text)
    return _matches(cell, text, cut=cut) or _is_reformatted(cell, text)


def _matches(cell: str, text: str, *, cut: bool) -> bool:
    return (len(cell) == len(text) or (cut and len(cell) < len(text))) and _has_same_letters(cell, text)


def _has_same_letters(cell: str, text: str) -> bool:
    """Up to the end of the shorter. A code page writes "?" for a letter that it lacks."""
    return all(letter == own or (letter == "?" and not own.isascii()) for letter, own in zip(cell, text, strict=False))


def _is_reformatted(cell: str, text: str) -> bool:
    """A spreadsheet writes numbers and dates in its own way."""
    if _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(text):
        return float(cell.replace(",", ".")) == float(text.replace(",", "."))
    if _ISO_DATE.fullmatch(text) and _ANY_DATE.fullmatch(cell) and len(cell) <= len(text):
        return _date_parts(cell) == _date_parts(text)
    return False


def _date_parts(text: str) -> list[int]:
    return sorted(int(part) % _CENTURY for part in re.findall(r"\d+", text))


def find_originals(cell: str, texts: Sequence[str]) -> list[str]:
    """The texts of which `cell` is a copy: single ones, or several in a row, as analysts' notes are exported."""
    cut = may_be_cut(cell)
    cell = normalise_text(cell)
    candidates = {normalise_text(text) for text in texts} - {""}
    found = [candidate for candidate in candidates if _is_reformatted(cell, candidate)]
    beginnings = {0: ""}  # by their length
    while beginnings:
        beginning = beginnings.pop(min(beginnings))
        rest = cell[len(beginning) :]
        for candidate in candidates:
            if _matches(rest, candidate, cut=cut):
                found.append(beginning + candidate)
            elif len(candidate) < len(rest) and _has_same_letters(rest, f"{candidate} "):
                beginnings[len(beginning) + len(candidate) + 1] = f"{beginning}{candidate} "
    return found


def may_be_cut(cell: str) -> bool:
    """Whether it is as long as a shapefile's field."""
    lengths = len(cell), len(cell.encode(errors="replace")), len(cell) + cell.count("\n")
    return any(width - _WIDTH_SLACK <= length <= width + 1 for width in _FIELD_WIDTHS for length in lengths)

"""Telling an edited cell from an old one, by its row's stamp and by what the project has ever said of its cue."""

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


def plain(text: str) -> str:
    """Without the differences that no editor means: line ends, runs of space, and composed accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_copy(cell: str, text: str) -> bool:
    """Whether `cell` is `text`, or what a spreadsheet or a shapefile makes of it."""
    cut, cell, text = may_be_cut(cell), plain(cell), plain(text)
    return _fills(cell, text, cut=cut) or _reformatted(cell, text)


def originals_of(cell: str, texts: Sequence[str]) -> list[str]:
    """The texts of which `cell` is a copy: single ones, or several in a row, as analysts' notes are exported."""
    cut, cell, pieces = may_be_cut(cell), plain(cell), {plain(text) for text in texts} - {""}
    found = [piece for piece in pieces if _reformatted(cell, piece)]
    beginnings = {0: ""}  # by their length
    while beginnings:
        beginning = beginnings.pop(min(beginnings))
        rest = cell[len(beginning) :]
        for piece in pieces:
            if _fills(rest, piece, cut=cut):
                found.append(beginning + piece)
            elif len(piece) < len(rest) and _same_letters(rest, f"{piece} "):
                beginnings[len(beginning) + len(piece) + 1] = f"{beginning}{piece} "
    return found


def _fills(cell: str, text: str, *, cut: bool) -> bool:
    return (len(cell) == len(text) or (cut and len(cell) < len(text))) and _same_letters(cell, text)


def may_be_cut(cell: str) -> bool:
    """Whether it is as long as a shapefile's field."""
    lengths = len(cell), len(cell.encode(errors="replace")), len(cell) + cell.count("\n")
    return any(width - _WIDTH_SLACK <= length <= width + 1 for width in _FIELD_WIDTHS for length in lengths)


def _same_letters(cell: str, text: str) -> bool:
    """As far as both go. A code page writes "?" for a letter that it lacks."""
    return all(letter == own or (letter == "?" and not own.isascii()) for letter, own in zip(cell, text, strict=False))


def _reformatted(cell: str, text: str) -> bool:
    """A spreadsheet writes numbers and dates in its own way."""
    if _NUMBER.fullmatch(cell) and _NUMBER.fullmatch(text):
        return float(cell.replace(",", ".")) == float(text.replace(",", "."))
    if _ISO_DATE.fullmatch(text) and _ANY_DATE.fullmatch(cell) and len(cell) <= len(text):
        return _date_parts(cell) == _date_parts(text)
    return False


def _date_parts(text: str) -> list[int]:
    return sorted(int(part) % _CENTURY for part in re.findall(r"\d+", text))


_DIGITS = 6
_DIGESTS = 7  # two for each cell, and a check
_STAMP = re.compile(rf"s[0-9a-f]{{{_DIGITS * _DIGESTS}}}")


def digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:_DIGITS]


def text_digest(text: str) -> str:
    return digest(plain(text))


class Exported(NamedTuple):
    """One cell, as two digests."""

    text: str
    version: str
    """Of the ids of the events that had set it."""

    @classmethod
    def of(cls, text: str, event_ids: Iterable[str]) -> "Exported":
        return cls(text_digest(text), digest(*event_ids))


class Stamp(NamedTuple):
    group: Exported
    interest: Exported
    note: Exported

    def written(self, cue_id: str) -> str:
        """The letter keeps spreadsheets from seeing a number. The last digest ties it to its cue."""
        body = "".join((*self.group, *self.interest, *self.note))
        return f"s{body}{digest(cue_id, body)}"

    @classmethod
    def read(cls, text: str, cue_id: str) -> "Stamp | None":
        """None if it is missing, damaged, or copied from another row."""
        if not _STAMP.fullmatch(text):
            return None
        parts = [text[at : at + _DIGITS] for at in range(1, len(text), _DIGITS)]
        stamp = cls(Exported(*parts[0:2]), Exported(*parts[2:4]), Exported(*parts[4:6]))
        return stamp if stamp.written(cue_id) == text else None


class RegisterValue(NamedTuple):
    """One event's value for one register."""

    event_id: str
    value: str
    undone: bool


def import_memo(event_id: str) -> str:
    """The key under which a project keeps the name of the file that an event imported."""
    return f"imported:{event_id}"


class Past:
    def __init__(self, journal: Journal, sheet_name: str = "") -> None:
        self._journal, log = journal, journal.log
        self._settings: dict[tuple[str, str], list[RegisterValue]] = defaultdict(list)
        for event in log.events:
            for edit in event.edits:
                setting = RegisterValue(event.id, str(edit.value or ""), event.id in log.undone)
                self._settings[edit.field, edit.key].append(setting)
        imports = (event.id for event in log.events if event.action == "import")
        self._own = {
            one for one in imports if journal.store.memo(import_memo(one)) == sheet_name.encode(errors="replace")
        }
        """The earlier imports of this sheet."""

    def stamp(self, cue_id: str) -> str:
        group = self._journal.groups.of_cue(cue_id)
        interests = self._standing("interest", group.key) if group else []
        return Stamp(
            group=Exported.of(group.name.casefold() if group else "", _ids(self._standing("label", cue_id))),
            interest=Exported.of(group.interest if group else "", _ids(interests)),
            note=Exported.of(self._journal.note_of(cue_id), _ids(self._standing("note", cue_id))),
        ).written(cue_id)

    def _standing(self, field: str, key: str) -> list[RegisterValue]:
        return [setting for setting in self._settings[field, key] if not setting.undone]

    def imported_since(self, field: str, key: str, exported: Exported) -> list[str] | None:
        """The values that this sheet has given a register since its export. None if anything else has set it."""
        earlier, imported = self._standing(field, key), []
        while digest(*_ids(earlier)) != exported.version:
            if not earlier or earlier[-1].event_id not in self._own:
                return None
            imported.append(earlier.pop().value)
        return imported

    def ever(self, field: str, key: str) -> list[str]:
        """Every value that a register has had, but for those of this sheet that were undone: it may come again."""
        settings = self._settings[field, key]
        return [setting.value for setting in settings if not (setting.undone and setting.event_id in self._own)]

    def ever_of_groups(self, field: str, keys: Iterable[str]) -> list[str]:
        """Every name or interest that the cues of these groups can have shown."""
        return list({value for key in self._with_merged(keys) for value in self.ever(field, key)})

    def _with_merged(self, keys: Iterable[str]) -> set[str]:
        found: set[str] = set()
        waiting = list(keys)
        while waiting:
            if (key := waiting.pop()) and key not in found:
                found.add(key)
                waiting += [*self.ever("merged", key), self._journal.groups.with_key(key).key]
        return found


def _ids(settings: Sequence[RegisterValue]) -> list[str]:
    return [setting.event_id for setting in settings]

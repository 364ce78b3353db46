"""Reading an edited export (CSV, GeoPackage, GeoJSON or shapefile) as rows of text."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import shapely

from terrablink.errors import Error
from terrablink.files import read_text
from terrablink.formats.text import unescape_formula
from terrablink.imagery import vectors
from terrablink.project.log.groups import check_interest, clean_name
from terrablink.project.log.journal import MAX_NOTE_LETTERS
from terrablink.project.sheets.stamps import Stamp, text_digest

_MAX_BYTES = 500 << 20
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_DELIMITERS = ",;\t|"
_EDITABLE = ("group", "interest", "note")
_OTHER_TITLES = {"cue_id": "id", "cue id": "id", "cue": "id", "label": "group", "notes": "note"}
_SHAPEFILE_TITLES = {"before_ima": "before_image", "after_imag": "after_image"}

SHEET_TITLES = ("confirmed", *_OTHER_TITLES, *_SHAPEFILE_TITLES)
"""Columns that mean something to an import, though an export of cues has none of them."""


@dataclass(frozen=True)
class SheetRow:
    where: str
    """Such as "line 3"."""
    id: str
    group: str
    interest: str
    note: str
    stamp: str
    cells: dict[str, str]
    """Every cell, by column name."""
    shape: shapely.Geometry | None = None
    crs: str | None = None

    @property
    def is_proposal(self) -> bool:
        """Whether it is a row of an objects' file that has been left as not confirmed."""
        return self.cells.get("confirmed", "").casefold() == "no"

    @property
    def site(self) -> str:
        return self.cells.get("site", "")


@dataclass
class Sheet:
    name: str
    rows: list[SheetRow] = field(default_factory=list)
    """The rows that have a group, an interest or a note."""
    ids: set[str] = field(default_factory=set)
    """The cue ids of all rows, edited or not."""
    ids_by_site: dict[str, set[str]] = field(default_factory=dict)
    """The same, by the text in the column `site`. That is empty if there is no such column."""
    unread: list[tuple[str, str]] = field(default_factory=list)
    """Where something could not be read, and why."""

    def add(self, where: str, cells: dict[str, str], shape: Any = None, crs: str | None = None) -> None:
        cells = {column: text.strip().replace("\r\n", "\n") for column, text in cells.items()}
        cue_id, group, interest, note, stamp = (cells.get(column, "") for column in ("id", *_EDITABLE, "stamp"))
        self.ids |= {cue_id.lower()} - {""}
        self.ids_by_site.setdefault(cells.get("site", ""), set()).update({cue_id.lower()} - {""})
        try:
            if len(note) > MAX_NOTE_LETTERS:
                raise Error(f"The note is past the limit of {MAX_NOTE_LETTERS:,} characters.")
            group = group and clean_name(group)
            interest = interest and check_interest(interest.lower())
        except Error as error:
            raise Error(f"{self.name}, {where}: {error}") from error
        if group or interest or note:
            self.rows.append(SheetRow(where, cue_id.lower(), group, interest, note, stamp.lower(), cells, shape, crs))


def read_sheet(path: Path) -> Sheet:
    if not path.is_file():
        raise Error(f"{path} does not exist. Check the path.")
    if path.stat().st_size > _MAX_BYTES:
        raise Error(f"{path.name} is past the limit of {_MAX_BYTES >> 20} MB. Keep only the edited rows.")
    return _read_delimited(path) if path.suffix.lower() in _TEXT_SUFFIXES else _read_vector_file(path)


def _column_name(title: str) -> str:
    word = title.strip().casefold()
    return _OTHER_TITLES.get(word) or _SHAPEFILE_TITLES.get(word, word)


def _is_header(columns: list[str]) -> bool:
    return "id" in columns and any(column in columns for column in _EDITABLE)


def _require_distinct(columns: list[str], name: str) -> None:
    if twice := [column for column in ("id", *_EDITABLE) if columns.count(column) > 1]:
        raise Error(f"{name} has two columns for {twice[0]}. Remove one.")


def _read_delimited(path: Path) -> Sheet:
    sheet = Sheet(path.name)
    lines = io.StringIO(read_text(path), newline="").readlines()
    header, delimiter, start = _find_header(lines, path.name)
    _require_distinct(header, path.name)
    for number, cells in _read_cells(lines, delimiter, start, path.name):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise Error(f"{path.name}, line {number}, has more cells than the header. Put quotes round its text.")
        if [_column_name(cell) for cell in cells] != header:  # sheets that were pasted together repeat it
            sheet.add(f"line {number}", dict(zip(header, map(unescape_formula, cells), strict=False)))
    return sheet


def _find_header(lines: list[str], name: str) -> tuple[list[str], str, int]:
    """The header's columns, the delimiter, and the header's line number."""
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS if len(line) < csv.field_size_limit() else "":
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if _is_header(columns := [_column_name(title) for title in titles]):
                return columns, delimiter, number
    raise Error(f"{name} has no header with the columns id and group. Start from a Terrablink export.")


def _read_cells(lines: list[str], delimiter: str, start: int, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield start + reader.line_num, cells
    except csv.Error as error:
        raise Error(f"{name}, line {start + reader.line_num}, is not valid CSV ({error}). Check its quotes.") from error


def _read_vector_file(path: Path) -> Sheet:
    sheet = Sheet(path.name)
    layers = [layer for layer in vectors.read_layers(path) if _is_header([*map(_column_name, layer.columns)])]
    if not layers:
        raise Error(f"{path.name} has no layer with the fields id and group. Start from a Terrablink export.")
    # The user's own layers may have an id and a note too.
    exported = [
        layer for layer in layers if layer.name == "cues" or "stamp" in map(_column_name, layer.columns)
    ] or layers
    for layer in layers:
        if any(layer is other for other in exported):
            _add_layer(sheet, layer, f"{layer.name}, feature" if len(exported) > 1 else "feature")
        else:
            sheet.unread.append((f"layer {layer.name}", "it is not an export of cues"))
    if {"cues", "findings"} <= {layer.name for layer in exported}:
        sheet.rows = _join_duplicate_rows(sheet.rows)
    return sheet


def _join_duplicate_rows(rows: list[SheetRow]) -> list[SheetRow]:
    """A GeoPackage has each finding in two layers, and either may be edited. Edits that clash stay two rows."""
    joined: dict[tuple[str, str], SheetRow] = {}
    apart = []
    for row in rows:
        first = joined.setdefault((row.id, row.stamp), row)
        if first is not row:
            if both := _join_rows(first, row):
                joined[row.id, row.stamp] = both
            else:
                apart.append(row)
    return [*joined.values(), *apart]


def _join_rows(one: SheetRow, other: SheetRow) -> SheetRow | None:
    """One row with the edits of both, or None if they clash."""
    stamp = Stamp.read(one.stamp, one.id)
    cells: dict[str, Any] = {}
    for column in _EDITABLE:
        texts = {getattr(row, column) for row in (one, other)} - {""}
        if len(texts) > 1 and stamp:
            spelt = str.casefold if column == "group" else str
            texts = {text for text in texts if text_digest(spelt(text)) != getattr(stamp, column).text}
        if len(texts) > 1 or not one.id:
            return None
        cells[column] = texts.pop() if texts else ""
    return replace(one, **cells)


def _add_layer(sheet: Sheet, layer: vectors.VectorLayer, feature: str) -> None:
    columns = [_column_name(title) for title in layer.columns]
    _require_distinct(columns, sheet.name)
    sheet.unread += [(f"{feature} {number}", fault) for number, fault in layer.faults.items()]
    for at, values in enumerate(zip(*layer.columns.values(), strict=True)):
        shape = layer.shapes[at] if len(layer.shapes) else None
        sheet.add(f"{feature} {at + 1}", dict(zip(columns, map(_cell_text, values), strict=True)), shape, layer.crs)


def _cell_text(value: Any) -> str:
    missing = value is None or (isinstance(value, float) and value != value)
    return "" if missing else str(value)

"""Text formats in which the user's words must stay words: markup from templates, and CSV for spreadsheets."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

# XML cannot hold these characters at all, escaped or not.
_FORBIDDEN_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Leading apostrophes count, so that text which starts with one survives the round trip.
_FORMULA = re.compile(r"'*[\s]*[=+\-@]|'*[\t\r]")


def load_template(name: str) -> "jinja2.Template":
    """The template `resources/NAME.jinja`. Every value that it is given is escaped."""
    return _make_environment().get_template(f"{name}.jinja")


@cache
def _make_environment() -> "jinja2.Environment":
    import jinja2  # opening a project does not need it

    return jinja2.Environment(
        loader=jinja2.PackageLoader("terrablink", "resources"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: _FORBIDDEN_IN_XML.sub("\ufffd", value) if type(value) is str else value,
    )


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write rows so that a spreadsheet runs none of their text as a formula."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:  # Excel knows UTF-8 by the byte order mark
        writer = csv.writer(file)
        for row in rows:
            writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """The inverse of `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def parse_colour(colour: str) -> tuple[int, int, int]:
    """The red, green and blue bytes of "#rrggbb"."""
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue

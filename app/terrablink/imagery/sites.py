"""The names of sites: checking those that users give, and making them from folders and files."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import PurePath

from terrablink.errors import Error
from terrablink.imagery.acquisitions import Survey

UNNAMED = "site"
MAX_NAME_LETTERS = 100

_ROOM_FOR_A_NUMBER = 8


def name_site(survey: Survey, project: PurePath | None = None) -> str:
    """The name of the folder that holds all of a survey's images, or of the project, if it has fetched them."""
    folders = {address.path.parent for acquisition in survey.acquisitions for address in acquisition.addresses()}
    with suppress(ValueError):  # of paths on two drives
        shared = PurePath(os.path.commonpath(folders))
        return _clean(project.stem if project and shared.is_relative_to(project) else shared.name)
    return UNNAMED


def fold_name(name: str) -> str:
    """The same for names that a reader, or a file system, would take for one."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def check_names(names: Iterable[object]) -> None:
    """Refuse names that cannot be shown, or that cannot be told apart."""
    seen: dict[str, str] = {}
    for name in names:
        if not isinstance(name, str):
            raise Error(f"A site's name must be text, and {name!r} is not. Put it in quotes.")
        if not name.strip():
            raise Error("A site's name is empty. Give each site a name.")
        if len(name) > MAX_NAME_LETTERS:
            raise Error(f"The name {name[:20]!r}… is past the limit of {MAX_NAME_LETTERS} characters. Shorten it.")
        if not all(map(_can_be_shown, name)):
            raise Error(f"The name {name!r} holds a line break or a control character. Take it out.")
        if (folded := fold_name(name)) in seen:
            raise Error(f"Two sites are named {seen[folded]!r} and {name!r}, which read alike. Rename one.")
        seen[folded] = name


def make_distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Clean and shorten names, and number those that repeat or are `taken`: "farm", "farm 2"."""
    used = set(map(fold_name, taken))
    numbers: dict[str, count[int]] = {}
    distinct = []
    for name in map(_clean, names):
        numbered = name
        while fold_name(numbered) in used:
            number = next(numbers.setdefault(name, count(2)))
            numbered = f"{name[: MAX_NAME_LETTERS - _ROOM_FOR_A_NUMBER]} {number}"
        used.add(fold_name(numbered))
        distinct.append(numbered)
    return distinct


def _clean(name: str) -> str:
    shown = "".join(letter if _can_be_shown(letter) else " " for letter in name)
    return " ".join(shown.split())[:MAX_NAME_LETTERS].strip() or UNNAMED


def _can_be_shown(letter: str) -> bool:
    """It is no control character or line break, nor a byte of a file's name that is not text."""
    return unicodedata.category(letter) not in ("Cc", "Cs", "Zl", "Zp")

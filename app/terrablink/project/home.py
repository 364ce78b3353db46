"""The user's own folder: preferences, consent to addresses and models, and the projects that were given no name."""

import getpass
import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import msgspec
import platformdirs

from terrablink.files import replacing
from terrablink.imagery import addresses
from terrablink.imagery.addresses import Address

_MAX_RECENT = 12


class Visit(msgspec.Struct, frozen=True):
    """When a project was last open, and a line on what it then held."""

    day: date
    contents: str


class Preferences(msgspec.Struct):
    analyst: str = ""
    recent: list[str] = []
    visits: dict[str, Visit] = {}
    """By the path of a recent project."""
    hints_done: list[str] = []
    given_addresses: list[str] = []
    """Digests of the web addresses that this user gave. Others, which a colleague's project may name, are not
    contacted.
    """
    given_models: list[str] = []
    """Digests of the models that this user named or accepted."""
    segmenter: str = ""
    """The segmenting model that this user chose for the window."""
    saved_as: dict[str, str] = {}
    """For each unnamed project that was saved under a name, the path of that copy."""
    export_folder: str = ""


def folder() -> Path:
    chosen = os.environ.get("TERRABLINK_HOME") or platformdirs.user_data_dir("terrablink", appauthor=False)
    return Path(chosen).absolute()


def preferences() -> Preferences:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder() / "preferences.json").read_bytes(), type=Preferences)
    return Preferences()


def save(new: Preferences) -> None:
    folder().mkdir(parents=True, exist_ok=True)
    with replacing(folder() / "preferences.json") as draft:
        draft.write_bytes(msgspec.json.encode(new))


def analyst() -> str:
    with suppress(OSError, KeyError):
        return preferences().analyst or getpass.getuser()
    return "analyst"


def remember(project: Path) -> None:
    known = preferences()
    _keep_recent(known, [str(project), *(path for path in known.recent if path != str(project))][:_MAX_RECENT])


def forget(project: Path) -> None:
    """Take a project off the list of recent ones."""
    known = preferences()
    _keep_recent(known, [path for path in known.recent if path != str(project)])


def _keep_recent(known: Preferences, paths: list[str]) -> None:
    for path in set(known.recent) - set(paths):
        known.visits.pop(path, None)
        thumbnail_file(Path(path)).unlink(missing_ok=True)
    known.recent = paths
    save(known)


def recent(*, with_gone: bool = False) -> list[Path]:
    """The latest first. Those that have been moved or deleted are left out, unless `with_gone`."""
    known = preferences()
    paths = [Path(path) for path in known.recent if path not in known.saved_as]
    return paths if with_gone else [path for path in paths if path.is_dir()]


def today() -> date:
    return datetime.now().astimezone().date()


def note_visit(project: Path, contents: str) -> None:
    known = preferences()
    known.visits[str(project)] = Visit(today(), contents)
    save(known)


def thumbnail_file(project: Path) -> Path:
    return folder() / "thumbnails" / f"{_digest(str(project))[:16]}.jpg"


def note_hints_done(hints: Iterable[str]) -> None:
    known = preferences()
    known.hints_done = sorted({*known.hints_done, *hints})
    save(known)


def remember_export(target: Path) -> None:
    known = preferences()
    known.export_folder = str(target.absolute().parent)
    save(known)


def export_folder() -> Path | None:
    """Where the user last chose to write a file, if that is still there."""
    last = preferences().export_folder
    return Path(last) if last and Path(last).is_dir() else None


def log_file() -> Path:
    return folder() / "terrablink.log"


def is_unnamed(project: Path) -> bool:
    return folder() / "projects" in project.absolute().parents


def note_saved_as(project: Path, copy: Path) -> None:
    """Make the images that led to the unnamed `project` lead to `copy`."""
    known = preferences()
    starts = [unnamed for unnamed, saved in known.saved_as.items() if saved == str(project)]
    if is_unnamed(project):
        starts.append(str(project))
    known.saved_as |= dict.fromkeys(starts, str(copy))
    save(known)


def saved_as(unnamed: Path) -> Path | None:
    """The path under which an unnamed project was saved. It may have been moved or deleted since."""
    saved = preferences().saved_as.get(str(unnamed))
    return Path(saved) if saved else None


def forget_saved_as(unnamed: Path) -> None:
    known = preferences()
    known.saved_as.pop(str(unnamed), None)
    save(known)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def allow(files: Iterable[str]) -> None:
    """Record that this user gave these files or addresses. Only those on a network need it."""
    known = preferences()
    if new := {_digest(file) for file in files if Address(file).is_networked} - set(known.given_addresses):
        known.given_addresses += sorted(new)
        save(known)


def allowed(address: str) -> bool:
    return _digest(address) in preferences().given_addresses or addresses.is_in_environment(address)


def allow_model(name: str) -> None:
    if not allows_model(name):
        known = preferences()
        known.given_models.append(_digest(name))
        save(known)


def allows_model(name: str) -> bool:
    return _digest(name) in preferences().given_models


def choose_segmenter(name: str) -> None:
    known = preferences()
    known.segmenter = name
    save(known)


def unnamed_project(name: str, identity: str) -> Path:
    """The path for a project with no name. The same `identity` always gives the same one, and so the same labels."""
    plain = "".join(letter if letter.isalnum() or letter in "-_" else " " for letter in name).strip()[:40]
    return folder() / "projects" / _digest(identity)[:12] / f"{plain or 'untitled'}.blink"

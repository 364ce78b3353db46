"""The layout of a project's folder, and how a detection locks it and writes to it."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from terrablink.change import checkpoint, score_maps
from terrablink.change.checkpoint import Checkpoint
from terrablink.errors import Cancelled, Error
from terrablink.files import writing
from terrablink.project.storage.records import SITES, Detection
from terrablink.project.storage.store import Store

DATABASE = "project.sqlite"
SCORES = "scores"
EMBEDDINGS = "tokens"
CACHE = "cache"
FETCHED = "fetched"
UNFINISHED = "unfinished"
SAVED_SEARCH = "search.json"
LOCK = "detection.lock"
_SITES_BEGUN = "unfinished-sites"
"""Marks the folder as a project while none of its named sites is done."""

_MAX_SUBFOLDER_LETTERS = 24


def overview_file(project: Path) -> Path:
    return project / CACHE / "overviews.sqlite"


def find_score_maps(detection: Detection, project: Path) -> dict[str, Path]:
    """The file of each of a site's scored dates, by acquisition id."""
    scores = detection.find_folder(project) / SCORES
    return {acquisition_id: scores / Path(name).name for acquisition_id, name in detection.score_maps.items()}


def name_subfolder(site: str) -> str:
    """A folder name for a site that any file system takes, and that no other site's name gives."""
    letters = re.sub(r"[^a-z0-9]+", "-", site.casefold()).strip("-")[:_MAX_SUBFOLDER_LETTERS]
    return f"{letters or 'site'}-{hashlib.sha256(site.encode(errors='replace')).hexdigest()[:8]}"


def join_subfolder(project: Path, subfolder: str) -> Path:
    """The folder of a site's files. That of a site with no subfolder is the project's own."""
    return project / SITES / subfolder if subfolder else project


def find_site_folder(project: Path, site: str) -> Path:
    """The folder that a new site of this name will have."""
    return join_subfolder(project, name_subfolder(site))


def is_finished(project: Path) -> bool:
    return (project / DATABASE).exists()


def is_project(path: str | os.PathLike[str]) -> bool:
    """Whether the path is a project, finished or not, or the database within one."""
    path = Path(path)
    return path.name == DATABASE or is_finished(path) or _is_begun(path)


def _is_begun(path: Path) -> bool:
    return (path / UNFINISHED / checkpoint.FILE).exists() or (path / _SITES_BEGUN).exists()


def _is_vacant(path: Path) -> bool:
    """Whether a folder holds only what comes before a detection: overviews and fetched scenes."""
    overviews = overview_file(path)
    ours = {overviews, overviews.parent, Path(f"{overviews}-journal"), path / LOCK, path / ".DS_Store"}
    for site in (path, *(path / SITES).glob("*")):
        if (site / FETCHED / SAVED_SEARCH).exists():
            ours |= {site.parent, site, site / FETCHED, *(site / FETCHED).rglob("*")}
    return path.is_dir() and all(inner in ours for inner in path.rglob("*"))


def _has_fetched_scenes(path: Path) -> bool:
    return any((path / FETCHED).glob("*/*.tif")) or any((path / SITES).glob(f"*/{FETCHED}/*/*.tif"))


def find_finished_project(path: str | os.PathLike[str]) -> Path:
    """The folder of the project at this path. It raises `Error` if there is no finished one."""
    folder = Path(path).expanduser().absolute()
    folder = folder.parent if folder.name == DATABASE else folder
    if is_finished(folder):
        return folder
    if (folder / UNFINISHED).exists() or (folder / _SITES_BEGUN).exists():
        raise Error(f"The detection into {folder.name} did not finish. Run it again to resume it.")
    if _has_fetched_scenes(folder):
        raise Error(f"The search into {folder.name} did not finish. Run it again to resume it.")
    problem = "is not a project" if folder.exists() else "does not exist"
    raise Error(f"{folder} {problem}. Make one with `terrablink detect`.")


@contextmanager
def lock_project(path: Path) -> Iterator[None]:
    """Hold the project's lock, which allows one detection at a time. A new folder that stays unused is removed."""
    if is_finished(path):
        Store(path / DATABASE, "read").close()  # refuses a newer format before anything is written
    elif path.exists() and not (is_project(path) or _is_vacant(path)):
        raise Error(f"{path} exists and is not a project. Choose a new name, such as site.blink.")
    new = not path.exists()
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise Error(f"Another detection is writing to {path.name}. Wait for it, or stop it.") from error
    try:
        yield
    finally:
        lock.release()
        if new and not (is_project(path) or _has_fetched_scenes(path)):
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def expect_sites(path: Path) -> Iterator[None]:
    """Mark a locked folder as a project until it has a database, so that a run that is stopped before then resumes."""
    if not is_finished(path):
        with writing(path):
            (path / _SITES_BEGUN).touch()
    try:
        yield
    finally:
        with suppress(OSError):  # only if it is empty
            (path / SITES).rmdir()
        if is_finished(path) or not (path / SITES).exists():
            with suppress(OSError):
                (path / _SITES_BEGUN).unlink()


def remove_unused_site(site_folder: Path) -> None:
    """Delete the folder of a site that was never stored, unless it holds work to resume or a search."""
    if not ((site_folder / UNFINISHED).exists() or (site_folder / FETCHED).exists()):
        shutil.rmtree(site_folder, ignore_errors=True)


def discard_checkpoint(site_folder: Path) -> None:
    shutil.rmtree(site_folder / UNFINISHED, ignore_errors=True)


@contextmanager
def open_checkpoint(path: Path) -> Iterator[Checkpoint]:
    """Open a detection's checkpoint. Whatever stops the detection, its finished tiles stay for the next run."""
    with writing(path):
        unfinished = Checkpoint(path / UNFINISHED)
    try:
        with writing(path):
            yield unfinished
    except (Cancelled, KeyboardInterrupt):
        raise
    except Exception as error:
        if unfinished.empty:
            unfinished.discard()
        elif isinstance(error, Error):
            raise Error(f"{error} What was scored is kept, and the next run resumes from there.") from error
        raise
    else:
        unfinished.discard()
    finally:
        unfinished.close()


def _move_map(source: Path, target: Path) -> None:
    score_maps.coarse_path(source).replace(score_maps.coarse_path(target))
    source.replace(target)


@contextmanager
def add_score_maps(path: Path, maps: Mapping[str, Path]) -> Iterator[dict[str, str]]:
    """Move score maps into the project, and back if what follows fails. Gives their names by acquisition id.

    The names are new, so that the project's present maps stay whole until the commit.
    """
    moved: dict[str, Path] = {}
    (path / SCORES).mkdir(exist_ok=True)
    try:
        for acquisition_id, file in maps.items():
            _move_map(file, target := path / SCORES / f"{acquisition_id}-{uuid.uuid4().hex[:8]}.tif")
            moved[acquisition_id] = target
        yield {acquisition_id: target.name for acquisition_id, target in moved.items()}
    except Error:  # an interrupt may have come just after the commit, which then needs the maps where they are
        for acquisition_id, target in moved.items():
            with suppress(OSError):
                _move_map(target, maps[acquisition_id])
        raise


def remove_unused_score_maps(path: Path, names: Mapping[str, str]) -> None:
    """Delete the score maps that are not among `names`."""
    used = {name.partition(".")[0] for name in names.values()}
    for file in (path / SCORES).glob(f"{'[0-9a-f]' * 12}-*.tif"):
        if file.name.partition(".")[0] not in used:
            with suppress(OSError):
                file.unlink()

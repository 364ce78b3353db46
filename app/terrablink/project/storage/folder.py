"""What lies where in a project's folder."""

import os
from pathlib import Path

from terrablink.change.pipeline import unfinished
from terrablink.errors import Error

DATABASE = "project.sqlite"
SCORES = "scores"
TOKENS = "tokens"
CACHE = "cache"
FETCHED = "fetched"
UNFINISHED = "unfinished"
SAVED_SEARCH = "search.json"
LOCK = "detection.lock"


def overview_file(project: Path) -> Path:
    return project / CACHE / "overviews.sqlite"


def is_finished(project: Path) -> bool:
    return (project / DATABASE).exists()


def is_project(path: str | os.PathLike[str]) -> bool:
    """Finished or not; or the database within one."""
    path = Path(path)
    return path.name == DATABASE or is_finished(path) or (path / UNFINISHED / unfinished.FILE).exists()


def is_vacant(path: Path) -> bool:
    """Empty, but for the overviews that a window makes while the imagery is explored, and for fetched scenes."""
    overviews = overview_file(path)
    ours = {overviews, overviews.parent, Path(f"{overviews}-journal"), path / LOCK, path / ".DS_Store"}
    if (path / FETCHED / SAVED_SEARCH).exists():
        ours |= {path / FETCHED, *(path / FETCHED).rglob("*")}
    return path.is_dir() and all(inner in ours for inner in path.rglob("*"))


def has_fetched(path: Path) -> bool:
    return any((path / FETCHED).glob("*/*.tif"))


def finished_project(path: str | os.PathLike[str]) -> Path:
    """The folder of the project that the user means."""
    folder = Path(path).expanduser().absolute()
    folder = folder.parent if folder.name == DATABASE else folder
    if is_finished(folder):
        return folder
    if (folder / UNFINISHED).exists():
        raise Error(f"The detection into {folder.name} did not finish. Run it again to resume it.")
    if has_fetched(folder):
        raise Error(f"The search into {folder.name} did not finish. Run it again to resume it.")
    problem = "is not a project" if folder.exists() else "does not exist"
    raise Error(f"{folder} {problem}. Make one with `terrablink detect`.")

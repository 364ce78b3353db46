"""Where an export may go: over the project's own unedited exports, and never over its imagery."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from terrablink.errors import Error
from terrablink.formats.destination import Destination, list_parts
from terrablink.project import Project, home, require_unprotected


def make_destination(
    project: Project, target: Path, layers: Sequence[str] = (), *, overwrite: bool, for_any_project: bool = False
) -> Destination:
    """What is written `for_any_project` holds no labels, so any of the user's projects may replace it."""
    for part in list_parts(target):
        require_unprotected(part, (site.survey for site in project.sites()))
    receipts = _Receipts(project, for_any_project=for_any_project)
    return Destination(target, layers, overwrite=overwrite, receipts=receipts)


class _Receipts:
    """The digests of a project's exports, by which an unedited one is recognised.

    They are kept in the project, and in the user's home folder if that is read-only or they are `for_any_project`.
    """

    def __init__(self, project: Project, *, for_any_project: bool) -> None:
        self._project = project
        self._for_any_project = for_any_project
        self._home_folder = home.folder() / "exported"

    def __contains__(self, digest: str) -> bool:
        return bool(self._project.memo(f"exported:{digest}")) or (self._home_folder / digest).exists()

    def add(self, digest: str) -> None:
        try:
            self._project.set_memo(f"exported:{digest}", b"1")
        except Error:
            self._add_to_home(digest)
        if self._for_any_project:
            self._add_to_home(digest)

    def _add_to_home(self, digest: str) -> None:
        with suppress(OSError):  # the next export then asks before it replaces the file
            self._home_folder.mkdir(parents=True, exist_ok=True)
            (self._home_folder / digest).touch()

"""Helping the analyst to find a project's imagery."""

from functools import partial
from pathlib import Path, PureWindowsPath

from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.imagery.addresses import Address, keep_all
from terrablink.project import Project, home
from terrablink.ui.models.display import Display
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs

_MAX_LISTED = 8


class MissingImagery:
    def __init__(self, window: QWidget, session: Session, display: Display) -> None:
        self._window = window
        self._session = session
        self._display = display

    def find(self) -> None:
        project = self._session.project
        if project is None or not (missing := project.missing_imagery()):
            self._session.announced.emit("All of the imagery is at hand.")
        elif addresses := [file for file in missing if Address(file).networked and not home.allowed(file)]:
            self._ask_to_fetch(project, addresses)
        else:
            self._ask_for_folder(missing)

    def relink(self, folder: Path) -> None:
        self._session.act(lambda project: project.relink(folder), "Found the imagery")

    def take_tokens(self, text: str) -> None:
        """Signed addresses, of images or of their folders, parted by spaces."""
        if not all(Address(address).remote for address in text.split()):
            raise Error("Give addresses that start with https://, each with its token.")
        keep_all(text.split())
        if survey := self._display.survey:
            self._display.load(survey, self._display.project)

    def _ask_to_fetch(self, project: Project, addresses: list[str]) -> None:
        def fetch() -> None:
            home.allow(addresses)
            self._display.load(project.survey, project)

        lines = addresses[:_MAX_LISTED]
        if len(addresses) > _MAX_LISTED:
            lines.append("…")
        text = "This project's imagery is on a network, at addresses that you did not give:\n\n" + "\n".join(lines)
        dialogs.confirm(self._window, text, "Fetch it", fetch)

    def _ask_for_folder(self, missing: list[str]) -> None:
        text = (
            f"{len(missing)} of this project's files are not at hand, such as {PureWindowsPath(missing[0]).name}. "
            "You can still review and label by the chips."
        )
        ask = partial(dialogs.ask_folder, self._window, "The folder that holds the imagery", self.relink)
        dialogs.confirm(self._window, text, "Find them…", ask)

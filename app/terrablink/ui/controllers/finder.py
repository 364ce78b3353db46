"""From a search's ticked scenes to a project, with consent to whatever is billed."""

from functools import partial

from PySide6.QtWidgets import QWidget

from terrablink import catalogue
from terrablink.catalogue import Results
from terrablink.ui.models.viewport import Viewport
from terrablink.ui.projects.controller import Projects
from terrablink.ui.projects.find_dialog import FindDialog
from terrablink.ui.widgets import dialogs


class Finder:
    def __init__(self, window: QWidget, viewport: Viewport, projects: Projects) -> None:
        self._window = window
        self._viewport = viewport
        self._projects = projects
        self._dialog: FindDialog | None = None

    def show(self) -> None:
        if self._dialog is None:
            self._dialog = FindDialog(self._window, self._viewport)
            self._dialog.fetch_wanted.connect(partial(self._ask_consent, self._dialog))
        self._dialog.show()
        self._dialog.raise_()
        self._dialog.activateWindow()

    def close(self) -> None:
        if self._dialog:
            self._dialog.reject()

    def _ask_consent(self, dialog: FindDialog, ticked: Results) -> None:
        def fetch() -> None:
            dialog.accept()
            self._projects.open_found(ticked, requester_pays=ticked.requester_pays, ask=dialog.check_dates.isChecked())

        if not ticked.requester_pays:
            fetch()
            return
        size = catalogue.size_text(sum(scene.size_bytes for scene in ticked.scenes if scene.requester_pays))
        text = (
            f"About {size} of this imagery lies in a requester-pays bucket. Reading it is billed to your AWS account."
        )
        dialogs.confirm(dialog, text, "Fetch and pay", fetch, risky=True)

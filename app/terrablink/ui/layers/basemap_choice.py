"""This user's basemap, and its dialog. Its address may hold a key, so it is kept in their own folder alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QDialogButtonBox, QFormLayout, QLineEdit, QWidget

from terrablink.errors import Error
from terrablink.files import replacing
from terrablink.project import home
from terrablink.ui.models.display import Display
from terrablink.ui.widgets import controls, dialogs
from terrablink.view.basemap import Basemap
from terrablink.view.layer_overlay import ShownLayer

NOT_ON_EARTH = "This imagery has no CRS that places it on the Earth, so no basemap can lie under it."

_FILE = "basemap.json"
_OWNER_ONLY = 0o600


class BasemapSettings(msgspec.Struct, frozen=True):
    address: str = ""
    credit: str = ""
    visible: bool = True
    over_imagery: bool = False
    opacity_under: float = 0.7
    """Less than whole, so that a pale map does not outshine the imagery."""
    opacity_over: float = 0.5

    @property
    def opacity(self) -> float:
        return self.opacity_over if self.over_imagery else self.opacity_under

    def __repr__(self) -> str:
        return f"BasemapSettings(credit={self.credit!r})"


class BasemapChoice(QObject):
    """It serves every project. There is none, and nothing is fetched, until the user gives an address."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, display: Display, parent: QObject) -> None:
        super().__init__(parent)
        self._display = display
        self.settings = BasemapSettings()
        self.basemap: Basemap | None = None
        self._trouble = ""
        self._is_saved = True
        with suppress(OSError, msgspec.DecodeError, Error):
            settings = msgspec.json.decode((home.folder() / _FILE).read_bytes(), type=BasemapSettings)
            self.basemap, self.settings = Basemap(settings.address), settings
        display.survey_changed.connect(self.changed)

    @property
    def is_on_earth(self) -> bool:
        return self._display.survey is None or self._display.survey.grid.on_earth

    @property
    def shown(self) -> ShownLayer | None:
        is_shown = self.settings.visible and self.is_on_earth
        return ShownLayer(self.basemap, self.settings.opacity) if self.basemap and is_shown else None

    @property
    def problem(self) -> str:
        if not (self.basemap and self.settings.visible):
            return ""
        return self._trouble if self.is_on_earth else NOT_ON_EARTH

    def give(self, address: str, credit: str) -> None:
        basemap = Basemap(address)
        if not credit.strip():
            raise Error("Give the credit that the map's provider asks for. It shows on the view, and in figures.")
        self.settings = replace(self.settings, address=address.strip(), credit=" ".join(credit.split()), visible=True)
        self._replace(basemap)

    def retry(self) -> None:
        self._replace(Basemap(self.settings.address))

    def remove(self) -> None:
        self.settings = BasemapSettings()
        self._replace(None)

    def _replace(self, basemap: Basemap | None) -> None:
        if self.basemap:
            self.basemap.close()
        self.basemap, self._trouble = basemap, ""
        self.restyle()
        self.save()

    def restyle(self, **changes: Any) -> None:
        self.settings = replace(self.settings, **changes)
        self._is_saved = False
        self.changed.emit()

    def set_opacity(self, opacity: float) -> None:
        self.restyle(**{"opacity_over" if self.settings.over_imagery else "opacity_under": opacity})

    def follow_server(self, is_view_complete: Callable[[], bool]) -> None:
        """Tell once that the server has failed, or has had no tile for the whole of a view."""
        if not (basemap := self.basemap):
            return
        refusal = "" if basemap.has_tiles else basemap.refusal
        trouble = basemap.failure or (refusal if refusal and (self._trouble or is_view_complete()) else "")
        if trouble != self._trouble:
            is_news, self._trouble = not self._trouble, trouble
            self.changed.emit()
            if is_news:
                self.failed.emit(f"The basemap's server {trouble}")

    def save(self) -> None:
        if self._is_saved:
            return
        self._is_saved = True
        with suppress(Error, OSError):  # it then lasts until the window closes
            home.folder().mkdir(parents=True, exist_ok=True)
            with replacing(home.folder() / _FILE) as draft:
                draft.touch(_OWNER_ONLY)
                draft.write_bytes(msgspec.json.encode(self.settings))

    def close(self) -> None:
        self.save()
        if self.basemap:
            self.basemap.close()


def ask_basemap(parent: QWidget, choice: BasemapChoice) -> None:
    if not choice.is_on_earth:
        raise Error(NOT_ON_EARTH)
    address, credit = QLineEdit(choice.settings.address), QLineEdit(choice.settings.credit)
    address.setPlaceholderText("https://tiles.example.org/{z}/{x}/{y}.png")
    credit.setPlaceholderText("© The map's makers")
    fields = QWidget()
    form = QFormLayout(fields)
    form.setContentsMargins(0, 0, 0, 0)
    form.addRow("XYZ address", address)
    form.addRow("Credit", credit)
    advice = "The server sees which places you look at. The address stays on this computer, and goes in no project."
    problem = controls.make_label(role="problem", wrap=True)
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
    dialog = dialogs.make_dialog(
        parent, "Basemap", fields, controls.make_label(advice, "quiet", wrap=True), problem, buttons
    )

    def submit() -> None:
        try:
            choice.give(address.text(), credit.text())
        except Error as error:
            problem.setText(str(error))
            problem.show()
        else:
            dialog.accept()

    buttons.accepted.connect(submit)
    buttons.rejected.connect(dialog.reject)
    problem.hide()
    dialog.setMinimumWidth(520)
    dialog.open()

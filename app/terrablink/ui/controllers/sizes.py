"""Asking for the least size of a patch, and for the size of a plain image's pixels."""

import numpy as np
from PySide6.QtWidgets import QWidget

from terrablink.errors import Error
from terrablink.project import Area
from terrablink.ui.models.session import Session
from terrablink.ui.widgets import dialogs
from terrablink.units import HECTARE, PIXEL, SQUARE_METRE, Unit

_MIN_PIXEL_FOR_HECTARES_M2 = 25


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = np.nan
    if not 0 <= number < np.inf:
        raise Error("Give a number that is not negative, such as 0.5.")
    return number


def _units(pixel: Area) -> list[Unit]:
    """The most suitable first."""
    if pixel.m2 is None:
        return [PIXEL]
    return [HECTARE, SQUARE_METRE, PIXEL] if pixel.m2 >= _MIN_PIXEL_FOR_HECTARES_M2 else [SQUARE_METRE, HECTARE, PIXEL]


class Sizes:
    def __init__(self, window: QWidget, session: Session) -> None:
        self._window = window
        self._session = session

    def ask_least_patch(self) -> None:
        project = self._session.project
        if not (project and (maps := self._session.maps)):
            return
        pixel = Area(1, maps.areas.middle_pixel_m2 if maps.areas.known else None)
        units = {unit.name: unit for unit in _units(pixel)}

        def answer(text: str, unit_name: str) -> None:
            amount, unit = _number(text), units[unit_name]
            size = {"area_px": amount} if unit.m2 is None else {"area_m2": amount * unit.m2}
            said = f"Patches under {amount:,g} {unit.symbol} are left out" if amount else "Patches of any size count"
            self._session.teach(lambda project: project.set_least_patch(**size), said)

        now = f"{_units(pixel)[0].amount(project.least_patch):.4g}"
        prompt = "Leave smaller patches out of every map and total. 0 keeps them all."
        dialogs.ask_text(self._window, "Least patch", prompt, answer, now, list(units))

    def ask_pixel_size(self) -> None:
        def answer(text: str, _: str) -> None:
            if project := self._session.project:
                project.set_pixel_size(_number(text) if text.strip() else None)
                self._session.relist()

        size_m = self._session.project.pixel_size if self._session.project else None
        prompt = "The side of one pixel on the ground, in metres. Leave it empty to measure in pixels."
        dialogs.ask_text(self._window, "Pixel size", prompt, answer, f"{size_m:g}" if size_m else "")

"""The Material Design icons that qtawesome ships.

Only its font is used. Importing it would wrap every class of Qt, which slows the start and stays in memory.
"""

import importlib.util
import json
from functools import cache
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPainter, QPixmap

from terrablink.errors import Error
from terrablink.ui.widgets.colours import ACCENT, LINE, TEXT

_SIDE_PX = 80  # enough for a dense screen
_GLYPH_PX = 70


def _font_file(pattern: str) -> Path:
    spec = importlib.util.find_spec("qtawesome")
    if spec and spec.origin and (found := sorted(Path(spec.origin).with_name("fonts").glob(pattern))):
        return found[-1]
    raise Error("The viewer cannot find its icons, which come with qtawesome. Reinstall Terrablink.")


@cache
def _font() -> QFont:
    number = QFontDatabase.addApplicationFontFromData(_font_file("materialdesignicons6-*.ttf").read_bytes())
    font = QFont(QFontDatabase.applicationFontFamilies(number))
    font.setPixelSize(_GLYPH_PX)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    return font


@cache
def _code_points() -> dict[str, str]:
    """In hexadecimal, by the icon's name."""
    return json.loads(_font_file("materialdesignicons6-*.json").read_bytes())


def _drawn(name: str, colour: QColor) -> QPixmap:
    pixmap = QPixmap(_SIDE_PX, _SIDE_PX)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setFont(_font())
        painter.setPen(colour)
        painter.drawText(pixmap.rect(), Qt.AlignmentFlag.AlignCenter, chr(int(_code_points()[name], 16)))
    return pixmap


def icon(name: str, checked_name: str = "") -> QIcon:
    made = QIcon()
    made.addPixmap(_drawn(name, TEXT), QIcon.Mode.Normal, QIcon.State.Off)
    made.addPixmap(_drawn(checked_name or name, ACCENT), QIcon.Mode.Normal, QIcon.State.On)
    made.addPixmap(_drawn(name, LINE.lighter(140)), QIcon.Mode.Disabled, QIcon.State.Off)
    return made
